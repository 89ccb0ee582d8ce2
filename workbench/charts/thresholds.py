"""The two charts of a threshold: how scores are spread, and what each threshold gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray

from workbench._core.html import QUIET, RIGHT, SAFE, WRONG
from workbench.charts.style import figure

AXIS = (0.4, 1.0)
_BINS = np.linspace(*AXIS, 31)


def _shaded(chart: Any, scale: str, certified: Sequence[float]) -> Any:
    runs: list[list[float]] = []
    for threshold in sorted(certified):
        if not runs or threshold - runs[-1][-1] > 0.011:
            runs.append([])
        runs[-1].append(threshold)
    shade = {
        "type": "rect",
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "fillcolor": SAFE,
        "opacity": 0.14,
        "line_width": 0,
        "layer": "below",
    }
    for run in runs:
        chart.add_shape(x0=run[0] - 0.005, x1=run[-1] + 0.005, **shade)
    if runs:
        chart.add_annotation(
            x=runs[0][0], y=1, yref="paper", text="certified", showarrow=False, xanchor="left", yanchor="top", xshift=4
        )
    return chart.update_xaxes(range=AXIS, title_text=scale, dtick=0.1)


def score_chart(scores: NDArray[np.float64], same: NDArray[np.bool_], scale: str, certified: Sequence[float]) -> Any:
    """Scores below the axis are counted in its first bar."""
    bars = [
        go.Bar(
            x=(_BINS[:-1] + 0.01).round(3).tolist(),
            y=np.histogram(np.clip(scores[which], *AXIS), _BINS)[0].tolist(),
            name=name,
            marker={"color": colour, "pattern": {"shape": shape, "fillmode": "overlay", "size": 4}},
        )
        for name, which, colour, shape in (("same", same, RIGHT, ""), ("different", ~same, WRONG, "/"))
    ]
    axis = {"title_text": "pairs", "range": [0, max(5, *(max(bar.y) for bar in bars)) * 1.12]}
    return _shaded(figure(bars, barmode="group", bargap=0.12, yaxis=axis), scale, certified)


def outcome_chart(
    thresholds: Sequence[float],
    right: Sequence[float],
    wrong: Sequence[float],
    max_wrong: float,
    scale: str,
    certified: Sequence[float],
) -> Any:
    """`right` is a share of requests and `wrong` a share of hits."""
    lines = [
        go.Scatter(
            x=thresholds, y=right, mode="lines", name="right hits, of requests", line={"color": RIGHT, "width": 2.5}
        ),
        go.Scatter(
            x=thresholds,
            y=wrong,
            mode="lines",
            name="wrong, of hits",
            line={"color": WRONG, "width": 2.5, "dash": "dot"},
        ),
        go.Scatter(
            x=AXIS, y=[max_wrong] * 2, mode="lines", name="bound", line={"color": QUIET, "width": 1, "dash": "dash"}
        ),
    ]
    top = min(1.02, max(*right, *wrong, max_wrong) * 1.18)
    axis = {"tickformat": ".0%", "range": [-top / 50, top], "title_text": "share"}
    return _shaded(figure(lines, yaxis=axis), f"threshold on {scale}", certified)
