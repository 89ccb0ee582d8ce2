"""The cache tuner's charts: a histogram of the scores, and the hit rates at each threshold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray

from workbench._core.html import QUIET, RIGHT, SAFE, WRONG
from workbench.charts.style import figure

AXIS = (0.4, 1.0)
_BINS = np.linspace(*AXIS, 31)


def _shade_certified(chart: Any, axis_title: str, certified: Sequence[float]) -> Any:
    """Shade each run of neighbouring certified thresholds, which are 0.01 apart, and set up the x axis."""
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
    return chart.update_xaxes(range=AXIS, title_text=axis_title, dtick=0.1)


def score_chart(scores: NDArray[np.float64], same: NDArray[np.bool_], scale: str, certified: Sequence[float]) -> Any:
    """Return a histogram of the scores of same and different pairs. Scores below the axis count in its first bar.

    Args:
        same: For each score, whether its two questions have the same answer.
        scale: The name of the score.
        certified: The thresholds to shade.
    """
    bin_centres = (_BINS[:-1] + 0.01).round(3).tolist()
    bars = []
    for name, mask, colour, hatching in (("same answer", same, RIGHT, ""), ("different answer", ~same, WRONG, "/")):
        counts, _ = np.histogram(np.clip(scores[mask], *AXIS), _BINS)
        marker = {"color": colour, "pattern": {"shape": hatching, "fillmode": "overlay", "size": 4}}
        bars.append(go.Bar(x=bin_centres, y=counts.tolist(), name=name, marker=marker))
    tallest = max(max(bar.y) for bar in bars)
    axis = {"title_text": "pairs", "range": [0, max(5, tallest) * 1.12]}
    return _shade_certified(figure(bars, barmode="group", bargap=0.12, yaxis=axis), scale, certified)


def outcome_chart(
    thresholds: Sequence[float],
    right: Sequence[float],
    wrong: Sequence[float],
    max_wrong: float,
    scale: str,
    certified: Sequence[float],
) -> Any:
    """Return lines of the right and the wrong hits at each threshold.

    Args:
        right: The share of requests that get a right hit.
        wrong: The share of hits that are wrong.
        max_wrong: The user's limit on `wrong`.
        scale: The name of the score.
        certified: The thresholds to shade.
    """
    lines = [
        go.Scatter(
            x=thresholds, y=right, mode="lines", name="requests with a right hit", line={"color": RIGHT, "width": 2.5}
        ),
        go.Scatter(
            x=thresholds,
            y=wrong,
            mode="lines",
            name="hits that are wrong",
            line={"color": WRONG, "width": 2.5, "dash": "dot"},
        ),
        go.Scatter(
            x=AXIS,
            y=[max_wrong] * 2,
            mode="lines",
            name="your limit",
            line={"color": QUIET, "width": 1, "dash": "dash"},
        ),
    ]
    top = min(1.02, max(*right, *wrong, max_wrong) * 1.18)
    axis = {"tickformat": ".0%", "range": [-top / 50, top], "title_text": "share"}
    return _shade_certified(figure(lines, yaxis=axis), f"threshold on {scale}", certified)
