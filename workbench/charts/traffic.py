"""The dashboard's charts: a cache's lookups and savings over time."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import plotly.graph_objects as go

from workbench._core.html import QUIET, RIGHT, SAFE, WRONG
from workbench.charts.style import figure

# The label, colour and hatching of each series. The hatching tells them apart without colour.
_SERIES_STYLES = {
    "exact": ("repeated", RIGHT, ""),
    "semantic": ("reworded", "#7fb2f0", "/"),
    "joined": ("shared a call", SAFE, "."),
    "miss": ("miss", QUIET, "x"),
}


def _period_name(seconds: int) -> str:
    """Return a name such as "hour" or "15 minutes"."""
    for unit, unit_seconds in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        count = seconds // unit_seconds
        if count:
            return unit if count == 1 else f"{count} {unit}s"
    return f"{seconds} seconds"


def _time_chart(traces: list[Any], starts: Sequence[int], step: int, quantity: str) -> Any:
    for trace in traces:
        trace.x = [datetime.fromtimestamp(start + step / 2) for start in starts]
    y_title = f"{quantity} per {_period_name(step)}"
    chart = figure(traces, barmode="stack", bargap=0.1, height=240, showlegend=True, yaxis_title=y_title)
    chart.update_layout(margin={"t": 30, "b": 58}, hovermode="x unified", hoverlabel={"bgcolor": "white"})
    time_range = [datetime.fromtimestamp(starts[0]), datetime.fromtimestamp(starts[-1] + step)]
    return chart.update_xaxes(range=time_range, title="local time").update_yaxes(rangemode="nonnegative")


def lookup_chart(starts: Sequence[int], step: int, series: Mapping[str, Sequence[float]]) -> Any:
    """Return stacked bars of the hits and misses in each period.

    Args:
        starts: The start of each period, as a Unix time.
        step: The length of a period in seconds.
        series: The counts of "exact", "semantic", "joined", "miss" and "stale". Stale answers also count as hits.
    """
    traces = []
    for name, (label, colour, hatching) in _SERIES_STYLES.items():
        pattern = {"shape": hatching, "fillmode": "overlay", "size": 5}
        traces.append(go.Bar(y=series[name], name=label, marker={"color": colour, "pattern": pattern}))
    if any(series["stale"]):
        marker = {"color": WRONG, "symbol": "triangle-up", "size": 8}
        stale = [count or None for count in series["stale"]]  # None draws no marker.
        traces.append(go.Scatter(y=stale, name="stale", mode="markers", marker=marker))
    return _time_chart(traces, starts, step, "questions")


def savings_chart(starts: Sequence[int], step: int, tokens: Sequence[float]) -> Any:
    """Return bars of the tokens saved in each period. `starts` and `step` are as in `lookup_chart`."""
    return _time_chart([go.Bar(y=tokens, name="tokens saved", marker_color=RIGHT)], starts, step, "tokens")
