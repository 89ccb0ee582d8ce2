"""The scatter plot of questions, coloured by the pattern (cluster) that they belong to."""

from collections.abc import Mapping, Sequence
from html import escape
from statistics import median
from typing import Any

import plotly.graph_objects as go
from plotly.colors import qualitative

from workbench._core.html import QUIET
from workbench.charts.style import figure


def pattern_map(positions: Mapping[str, tuple[float, float]], patterns: Sequence[Sequence[str]]) -> Any:
    """Return a dot for each question. The patterns are numbered from 1, so that the map can be read without colour.

    Args:
        positions: The coordinates of each question.
        patterns: The questions of each pattern.
    """

    def dots(texts: Sequence[str], colour: str, opacity: float) -> Any:
        return go.Scatter(
            x=[positions[text][0] for text in texts],
            y=[positions[text][1] for text in texts],
            hovertext=[escape(text[:90], quote=False) for text in texts],  # Plotly reads HTML tags in labels.
            hoverinfo="text",
            mode="markers",
            marker={"color": colour, "size": 6, "opacity": opacity},
        )

    clustered = {text for texts in patterns for text in texts}
    traces = [dots([text for text in positions if text not in clustered], QUIET, 0.35)]
    traces += [dots(texts, qualitative.Safe[index % 10], 0.75) for index, texts in enumerate(patterns)]
    numbers = [
        {"x": median(trace.x), "y": max(trace.y), "text": f"<b>{number}</b>", "showarrow": False, "yshift": 9}
        for number, trace in enumerate(traces[1:], 1)
    ]
    hidden = {"visible": False}
    margin = {"l": 8, "r": 8, "t": 8, "b": 8}
    return figure(traces, height=380, showlegend=False, xaxis=hidden, yaxis=hidden, margin=margin, annotations=numbers)
