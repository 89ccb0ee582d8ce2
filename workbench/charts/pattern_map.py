"""The map of question patterns."""

from collections.abc import Mapping, Sequence
from html import escape
from statistics import median
from typing import Any

import plotly.graph_objects as go
from plotly.colors import qualitative

from workbench._core.html import QUIET
from workbench.charts.style import figure


def pattern_map(places: Mapping[str, tuple[float, float]], patterns: Sequence[Sequence[str]]) -> Any:
    """Each pattern carries its number, counted from 1, so the map reads without colour."""

    def dots(texts: Sequence[str], colour: str, opacity: float) -> Any:
        return go.Scatter(
            x=[places[text][0] for text in texts],
            y=[places[text][1] for text in texts],
            hovertext=[escape(text[:90], quote=False) for text in texts],  # plotly reads tags in labels
            hoverinfo="text",
            mode="markers",
            marker={"color": colour, "size": 6, "opacity": opacity},
        )

    clustered = {text for texts in patterns for text in texts}
    traces = [dots([text for text in places if text not in clustered], QUIET, 0.35)]
    traces += [dots(texts, qualitative.Safe[at % 10], 0.75) for at, texts in enumerate(patterns)]
    numbers = [
        {"x": median(trace.x), "y": max(trace.y), "text": f"<b>{number}</b>", "showarrow": False, "yshift": 9}
        for number, trace in enumerate(traces[1:], 1)
    ]
    hidden, margin = {"visible": False}, dict.fromkeys("lrtb", 8)
    return figure(traces, height=380, showlegend=False, xaxis=hidden, yaxis=hidden, margin=margin, annotations=numbers)
