"""What the tuner widget shows, as plain data for the browser and as HTML for a notebook with no kernel."""

from html import escape
from typing import Any

import numpy as np

from workbench._core.html import quiet, table
from workbench.cache.request import LONGEST_COMPARED
from workbench.charts.pattern_map import pattern_map
from workbench.charts.style import MARGIN, plain
from workbench.charts.thresholds import AXIS, outcome_chart, score_chart
from workbench.notebook import display
from workbench.text.checks import highlight_differences
from workbench.tuning.patterns import PatternMap
from workbench.tuning.pollution import Pollution
from workbench.tuning.replay import Outcomes
from workbench.tuning.result import Tuning

_SHOWN = 4

View = dict[str, Any]


def pair_view(stored: str, asked: str, **facts: Any) -> View:
    a, b = highlight_differences(stored[:LONGEST_COMPARED], asked[:LONGEST_COMPARED])
    return {"a": a, "b": b, **facts}


def _around(outcomes: Outcomes, order: Any, threshold: float) -> dict[str, list[int]]:
    """The rows to show. `order` sorts them by score. Wrong hits are rare and matter most, so two go first."""
    hit, same, over = outcomes.hit[order], outcomes.same[order], outcomes.score[order] >= threshold
    above = dict.fromkeys([*order[hit & ~same][:2].tolist(), *order[hit][:_SHOWN].tolist()])
    stopped = [order[~hit & over & which][::-1][: _SHOWN // 2].tolist() for which in (~same, same)]
    return {
        "above": list(above)[:_SHOWN],
        "below": order[~over][::-1][:_SHOWN].tolist(),
        "stopped": stopped[0] + stopped[1],
    }


def threshold_view(tuning: Tuning) -> View:
    """All that the slider can show, so that it asks nothing of the kernel. The size does not grow with the labels."""
    curve, pairs, points = tuning.curve, dict[tuple[int, int], View](), []
    orders: dict[int, Any] = {}
    for threshold, point in curve.points.items():
        outcomes = curve.outcomes[threshold]
        if (run := id(outcomes.rows)) not in orders:
            scored = np.flatnonzero(~np.isnan(outcomes.score))
            orders[run] = scored[np.argsort(outcomes.score[scored], kind="stable")]
        lists = {}
        for side, places in _around(outcomes, orders[run], threshold).items():
            for place in places:
                if (run, place) not in pairs:
                    row = outcomes.rows[place]
                    pairs[run, place] = pair_view(
                        row.stored or "", row.asked, same=row.same, score=row.score, reason=row.reason, at=len(pairs)
                    )
            lists[side] = [pairs[run, place]["at"] for place in places]
        points.append({**point._asdict(), "right_rate": point.right_rate, "wrong_rate": point.wrong_rate, **lists})
    certified = [threshold for threshold, point in curve.points.items() if point.certified]
    outcomes = curve.outcomes[tuning.threshold]
    scored = ~np.isnan(outcomes.score)
    rates = [[point[name] for point in points] for name in ("threshold", "right_rate", "wrong_rate")]
    return {
        "source": curve.labels.source,
        "labels": tuning.labels,
        "scale": curve.scale,
        "max_wrong": tuning.max_wrong,
        "recommended": tuning.threshold,
        "before": tuning.before.right_rate,
        "notes": tuning.notes,
        "points": points,
        "pairs": list(pairs.values()),
        "axis": {"range": AXIS, "margin": MARGIN},
        "charts": [
            plain(score_chart(outcomes.score[scored], outcomes.same[scored], curve.scale, certified)),
            plain(outcome_chart(rates[0], rates[1], rates[2], tuning.max_wrong, curve.scale, certified)),
        ],
    }


def patterns_view(found: PatternMap) -> View:
    return {
        "map": plain(pattern_map(found.places, [pattern.questions for pattern in found.patterns])),
        "patterns": [{"name": p.name, "size": len(p.questions), "example": p.examples[0]} for p in found.patterns],
    }


def pollution_view(found: Pollution) -> View:
    stopped = {probe.kind: probe for probe in found.probes if not probe.hit}
    return {
        "counts": found.counts,
        "hits": [pair_view(p.question, p.lookalike, kind=p.kind, reason=p.reason) for p in found.hits[:20]],
        "stopped": [pair_view(p.question, p.lookalike, kind=p.kind, reason=p.reason) for p in stopped.values()],
    }


def static_view(tuning: Tuning | None, marker: str) -> display.Bundle:
    if tuning is None:
        text = "Threshold tuner: no pairs were labelled yet. Run this cell to mark some."
        return display.bundle(quiet(text), text, marker)
    rows = [[f"<b>{name}</b>" for name in ("threshold", "right hits, of requests", "wrong, of hits", "")]]
    for threshold, point in tuning.curve.points.items():
        if threshold == tuning.threshold or round(threshold * 100) % 10 == 0:
            remarks = ", ".join(["chosen"] * (threshold == tuning.threshold) + ["certified"] * point.certified)
            rows.append(
                [
                    f"{threshold:.2f}",
                    f"{point.right_rate:.1%}",
                    f"{point.wrong_rate:.1%} ({point.wrong:,} of {point.hits:,})",
                    remarks,
                ]
            )
    first, *rest = str(tuning).splitlines()
    html = f"<div><b>Threshold tuner.</b> {escape(first)}</div>{table(rows)}"
    return display.bundle(html + "".join(quiet(escape(line)) for line in rest), str(tuning), marker)
