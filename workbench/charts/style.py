"""The style that all charts share. Backgrounds are transparent and text is mid-grey, to suit light and dark themes."""

import json
from typing import Any

import plotly.graph_objects as go

from workbench._core.html import QUIET

GRID = "rgba(138, 143, 152, 0.2)"
# The margins are fixed, so that a widget can lay its own threshold line over the plot area.
MARGIN = {"l": 52, "r": 12, "t": 52, "b": 40, "autoexpand": False}


def figure(traces: list[Any], **layout: Any) -> Any:
    """Return a plotly figure of these traces in the shared style, which `layout` can override."""
    axis = {"gridcolor": GRID, "ticklabelstandoff": 4, "zeroline": False, "fixedrange": True, "title": {"standoff": 6}}
    base = go.Layout(
        template="none",
        height=250,
        margin=MARGIN,
        paper_bgcolor="rgba(0,0,0,0)",
        plot_bgcolor="rgba(0,0,0,0)",
        font={"size": 11, "color": QUIET, "family": "system-ui, sans-serif"},
        legend={"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"},
        xaxis=axis,
        yaxis=axis,
    )
    return go.Figure(traces, base).update_layout(**layout)


def to_json_values(chart: Any) -> Any:
    """Return a figure as dicts and lists, which a widget can send to the browser."""
    return json.loads(chart.to_json())
