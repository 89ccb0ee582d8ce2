"""A cache's lookups and savings over time."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import plotly.graph_objects as go

from workbench._core.html import QUIET, RIGHT, SAFE, WRONG
from workbench.charts.style import figure

# A colour and a hatching, so that the series differ without colour too.
_LOOKS = {"exact": (RIGHT, ""), "reworded": ("#7fb2f0", "/"), "joined": (SAFE, "."), "miss": (QUIET, "x")}


def _over_time(traces: list[Any], starts: Sequence[int], step: int, y: str) -> Any:
    ends = [datetime.fromtimestamp(moment) for moment in (starts[0], starts[-1] + step)]
    for trace in traces:
        trace.x = [datetime.fromtimestamp(start + step / 2) for start in starts]
    unit, count = next(
        (unit, step // size) for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)) if step >= size
    )
    each = f"{y} per {unit if count == 1 else f'{count} {unit}s'}"
    chart = figure(traces, barmode="stack", bargap=0.1, height=240, showlegend=True, yaxis_title=each)
    chart.update_layout(margin={"t": 30, "b": 58}, hovermode="x unified", hoverlabel={"bgcolor": "white"})
    return chart.update_xaxes(range=ends, title="local time").update_yaxes(rangemode="nonnegative")


def lookup_chart(starts: Sequence[int], step: int, series: Mapping[str, Sequence[float]]) -> Any:
    """`series` has exact, reworded, joined, miss and stale. Stale answers are among the hits."""
    traces = [
        go.Bar(
            y=series[name],
            name=name,
            marker={"color": colour, "pattern": {"shape": shape, "fillmode": "overlay", "size": 5}},
        )
        for name, (colour, shape) in _LOOKS.items()
    ]
    stale = [count or None for count in series["stale"]]
    marker = {"color": WRONG, "symbol": "triangle-up", "size": 8}
    traces += [go.Scatter(y=stale, name="stale", mode="markers", marker=marker)] * any(stale)
    return _over_time(traces, starts, step, "lookups")


def savings_chart(starts: Sequence[int], step: int, tokens: Sequence[float]) -> Any:
    return _over_time([go.Bar(y=tokens, name="tokens saved", marker_color=RIGHT)], starts, step, "tokens")
