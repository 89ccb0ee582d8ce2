"""The chart of an attention experiment: the accuracy under each condition, by hop count."""

from collections.abc import Sequence
from html import escape
from typing import Any

import plotly.graph_objects as go

from workbench._core.html import QUIET, RIGHT
from workbench.charts.style import MARGIN, figure

_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x")
# The share of a condition's row over which its markers are spread.
_ROW_SPREAD = 0.7


def condition_chart(scores: Sequence[tuple[str, str, float, float, float]]) -> Any:
    """Return a row of markers for each condition. The first condition is highlighted.

    Args:
        scores: Tuples of a condition, a hop count or "all", an accuracy, and the two ends of its interval.
    """
    conditions = list(dict.fromkeys(condition for condition, *_ in scores))
    hop_counts = list(dict.fromkeys(hops for _, hops, *_ in scores if hops != "all")) or ["all"]
    traces = []
    for index, hops in enumerate(hop_counts):
        names, _, accuracies, lows, highs = zip(*(score for score in scores if score[1] == hops), strict=True)
        above = [abs(high - accuracy) for high, accuracy in zip(highs, accuracies, strict=True)]
        below = [abs(accuracy - low) for low, accuracy in zip(lows, accuracies, strict=True)]
        colours = [RIGHT if name == conditions[0] else QUIET for name in names]
        offset = (index - (len(hop_counts) - 1) / 2) * _ROW_SPREAD / len(hop_counts)
        traces.append(
            go.Scatter(
                x=accuracies,
                y=[conditions.index(name) + offset for name in names],
                name=hops if hops == "all" else f"{hops} hops",
                mode="markers",
                marker={"symbol": _SYMBOLS[index % len(_SYMBOLS)], "size": 8, "color": colours},
                error_x={"array": above, "arrayminus": below, "color": QUIET, "thickness": 1, "width": 0},
                hovertemplate="%{x:.0%}",
            )
        )
    return figure(
        traces,
        height=90 + 38 * len(conditions),
        margin=MARGIN | {"l": 185, "t": 30},
        xaxis={"title": "right answers, with 95% confidence intervals", "tickformat": ".0%", "range": [-0.02, 1.02]},
        yaxis={
            "tickvals": list(range(len(conditions))),
            "ticktext": [escape(name, quote=False) for name in conditions],  # Plotly reads HTML tags in labels.
            "autorange": "reversed",
            "showgrid": False,
        },
    )
