"""Accuracy under each condition of an experiment, by hop count."""

from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from workbench._core.html import QUIET, RIGHT
from workbench.charts.style import MARGIN, figure

_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x")


def condition_chart(scores: Sequence[tuple[str, str, float, float, float]]) -> Any:
    """Each score is a condition, a hop count, an accuracy and its interval. The first condition stands out."""
    conditions = list(dict.fromkeys(score[0] for score in scores))
    counts = [hops for hops in dict.fromkeys(score[1] for score in scores) if hops != "all"] or ["all"]
    traces = []
    for at, hops in enumerate(counts):
        names, _, shares, lows, highs = zip(*(score for score in scores if score[1] == hops), strict=True)
        above, below = ([abs(end - share) for end, share in zip(ends, shares, strict=True)] for ends in (highs, lows))
        colours = [RIGHT if name == conditions[0] else QUIET for name in names]
        traces.append(
            go.Scatter(
                x=shares,
                y=[conditions.index(name) + (at - (len(counts) - 1) / 2) * 0.7 / len(counts) for name in names],
                name=hops if hops == "all" else f"{hops} hops",
                mode="markers",
                marker={"symbol": _SYMBOLS[at % len(_SYMBOLS)], "size": 8, "color": colours},
                error_x={"array": above, "arrayminus": below, "color": QUIET, "thickness": 1, "width": 0},
                hovertemplate="%{x:.0%}",
            )
        )
    names_as_text = [name.replace("&", "&amp;").replace("<", "&lt;") for name in conditions]
    return figure(
        traces,
        height=90 + 38 * len(conditions),
        margin=MARGIN | {"l": 185, "t": 30},
        xaxis={"title": "exact matches, with 95% intervals", "tickformat": ".0%", "range": [-0.02, 1.02]},
        yaxis={
            "tickvals": list(range(len(conditions))),
            "ticktext": names_as_text,
            "autorange": "reversed",
            "showgrid": False,
        },
    )
