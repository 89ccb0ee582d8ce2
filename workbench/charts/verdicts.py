"""The agent tuner's chart: right, wrong and reviewed verdicts at each threshold."""

from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from workbench._core.html import QUIET, RIGHT, WRONG
from workbench.charts.style import figure


def verdict_chart(curve: Mapping[float, Sequence[int]], threshold: float) -> Any:
    """Return a line for each kind of verdict, and a vertical line at `threshold`.

    Args:
        curve: The numbers of right, wrong and reviewed verdicts at each threshold.
    """
    kinds = [
        ("verified and right", RIGHT, "solid"),
        ("verified and wrong", WRONG, "dash"),
        ("for review", QUIET, "dot"),
    ]
    lines = [
        go.Scatter(
            x=list(curve),
            y=[counts[index] for counts in curve.values()],
            name=name,
            mode="lines",
            line={"color": colour, "dash": dash},
        )
        for index, (name, colour, dash) in enumerate(kinds)
    ]
    chart = figure(lines, xaxis_title="threshold: the score that an answer needs", yaxis_title="questions")
    return chart.update_yaxes(rangemode="tozero").add_vline(threshold, line={"color": QUIET, "width": 2})
