"""Wrong verdicts against reviews, as the arbiter's threshold moves."""

from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from workbench._core.html import QUIET, RIGHT, WRONG
from workbench.charts.style import figure


def verdict_chart(curve: Mapping[float, Sequence[int]], threshold: float) -> Any:
    """`curve` gives the counts of right, wrong and reviewed verdicts at each threshold."""
    kinds = [
        ("verified and right", RIGHT, "solid"),
        ("verified and wrong", WRONG, "dash"),
        ("for review", QUIET, "dot"),
    ]
    lines = [
        go.Scatter(
            x=list(curve),
            y=[counts[at] for counts in curve.values()],
            name=name,
            mode="lines",
            line={"color": colour, "dash": dash},
        )
        for at, (name, colour, dash) in enumerate(kinds)
    ]
    chart = figure(lines, xaxis_title="threshold on freshness x confidence", yaxis_title="questions")
    return chart.update_yaxes(rangemode="tozero").add_vline(threshold, line={"color": QUIET, "width": 2})
