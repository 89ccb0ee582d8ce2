"""Converts a tuning to the values that the tuner widget draws, and to HTML for a notebook with no kernel."""

from html import escape
from typing import Any

import numpy as np

from workbench._core.html import table
from workbench.cache.request import LONGEST_COMPARED
from workbench.charts.pattern_map import pattern_map
from workbench.charts.style import MARGIN, to_json_values
from workbench.charts.thresholds import AXIS, outcome_chart, score_chart
from workbench.notebook import display
from workbench.text.checks import highlight_differences
from workbench.tuning.patterns import PatternMap
from workbench.tuning.pollution import Pollution
from workbench.tuning.replay import Outcomes
from workbench.tuning.result import Tuning

_EXAMPLES_PER_LIST = 4
_MAX_POLLUTION_HITS = 20

View = dict[str, Any]


def pair_view(stored: str, asked: str, **fields: Any) -> View:
    """Return two questions with the words that differ marked, together with the other fields."""
    a, b = highlight_differences(stored[:LONGEST_COMPARED], asked[:LONGEST_COMPARED])
    return {"a": a, "b": b, **fields}


def _example_rows(outcomes: Outcomes, order: Any, threshold: float) -> dict[str, list[int]]:
    """Return the indexes of the rows to show for a threshold. `order` sorts the rows by rising score."""
    is_hit = outcomes.hit[order]
    is_same = outcomes.same[order]
    is_above = outcomes.score[order] >= threshold
    # Wrong hits are rare and matter most, so two of them come first.
    wrong_hits = order[is_hit & ~is_same][:2].tolist()
    weakest_hits = order[is_hit][:_EXAMPLES_PER_LIST].tolist()
    is_stopped = ~is_hit & is_above
    half = _EXAMPLES_PER_LIST // 2
    rightly_stopped = order[is_stopped & ~is_same][::-1][:half].tolist()
    wrongly_stopped = order[is_stopped & is_same][::-1][:half].tolist()
    return {
        "above": list(dict.fromkeys(wrong_hits + weakest_hits))[:_EXAMPLES_PER_LIST],
        "below": order[~is_above][::-1][:_EXAMPLES_PER_LIST].tolist(),
        "stopped": rightly_stopped + wrongly_stopped,
    }


class _ExamplePairs:
    """Collects the example pairs of all thresholds, so that each pair is sent to the browser only once."""

    def __init__(self) -> None:
        self.views: list[View] = []
        # Several thresholds may share one replay. A replay is identified by its list of rows.
        self._orders: dict[int, Any] = {}
        self._positions: dict[tuple[int, int], int] = {}

    def add(self, outcomes: Outcomes, threshold: float) -> dict[str, list[int]]:
        """Add the examples of a threshold, and return their positions in `views`, for each list."""
        replay = id(outcomes.rows)
        if replay not in self._orders:
            scored = np.flatnonzero(~np.isnan(outcomes.score))
            self._orders[replay] = scored[np.argsort(outcomes.score[scored], kind="stable")]
        lists = _example_rows(outcomes, self._orders[replay], threshold)
        return {name: [self._position(outcomes, index) for index in indexes] for name, indexes in lists.items()}

    def _position(self, outcomes: Outcomes, index: int) -> int:
        key = (id(outcomes.rows), index)
        if key not in self._positions:
            row = outcomes.rows[index]
            self._positions[key] = len(self.views)
            self.views.append(pair_view(row.stored or "", row.asked, same=row.same, score=row.score, reason=row.reason))
        return self._positions[key]


def threshold_view(tuning: Tuning) -> View:
    """Return all that the slider can show, so that it never waits for the kernel. More labels do not make it larger."""
    curve = tuning.curve
    examples = _ExamplePairs()
    points = []
    for threshold, point in curve.points.items():
        lists = examples.add(curve.outcomes[threshold], threshold)
        points.append({**point._asdict(), "right_rate": point.right_rate, "wrong_rate": point.wrong_rate, **lists})
    return {
        "source": curve.labels.source,
        "labels": tuning.labels,
        "scale": curve.scale,
        "max_wrong": tuning.max_wrong,
        "recommended": tuning.threshold,
        "before": tuning.before.right_rate,
        "notes": tuning.notes,
        "points": points,
        "pairs": examples.views,
        "axis": {"range": AXIS, "margin": MARGIN},
        "charts": _threshold_charts(tuning),
    }


def _threshold_charts(tuning: Tuning) -> list[Any]:
    curve = tuning.curve
    certified = [threshold for threshold, point in curve.points.items() if point.certified]
    outcomes = curve.outcomes[tuning.threshold]
    is_scored = ~np.isnan(outcomes.score)
    scores = score_chart(outcomes.score[is_scored], outcomes.same[is_scored], curve.scale, certified)
    rates = outcome_chart(
        list(curve.points),
        [point.right_rate for point in curve.points.values()],
        [point.wrong_rate for point in curve.points.values()],
        tuning.max_wrong,
        curve.scale,
        certified,
    )
    return [to_json_values(scores), to_json_values(rates)]


def patterns_view(clusters: PatternMap) -> View:
    """Return the map of the questions, and the name, size and an example of each pattern."""
    return {
        "map": to_json_values(pattern_map(clusters.places, [pattern.questions for pattern in clusters.patterns])),
        "patterns": [
            {"name": pattern.name, "size": len(pattern.questions), "example": pattern.examples[0]}
            for pattern in clusters.patterns
        ],
    }


def pollution_view(result: Pollution) -> View:
    """Return the counts of a pollution test, the look-alikes that hit, and one of each kind that did not."""

    def views(probes: Any) -> list[View]:
        return [pair_view(probe.question, probe.lookalike, kind=probe.kind, reason=probe.reason) for probe in probes]

    stopped_by_kind = {probe.kind: probe for probe in result.probes if not probe.hit}
    return {
        "counts": result.counts,
        "hits": views(result.hits[:_MAX_POLLUTION_HITS]),
        "stopped": views(stopped_by_kind.values()),
    }


def static_view(tuning: Tuning | None, marker: str) -> display.Bundle:
    """Return a table of the hit rates at the chosen threshold and at every tenth."""
    if tuning is None:
        text = "Threshold tuner: no pairs have been labelled yet. Run this cell to label some."
        return display.bundle(display.small_print([text]), text, marker)
    rows = [[f"<b>{name}</b>" for name in ("threshold", "requests with a right hit", "hits that are wrong", "")]]
    for threshold, point in tuning.curve.points.items():
        is_chosen = threshold == tuning.threshold
        if is_chosen or round(threshold * 100) % 10 == 0:
            wrong = f"{point.wrong_rate:.1%} ({point.wrong:,} of {point.hits:,})"
            remarks = display.dotted("chosen" if is_chosen else None, "certified" if point.certified else None)
            rows.append([f"{threshold:.2f}", f"{point.right_rate:.1%}", wrong, remarks])
    headline, *notes = str(tuning).splitlines()
    html = f"<div><b>Threshold tuner.</b> {escape(headline)}</div>{table(rows)}{display.small_print(notes)}"
    return display.bundle(html, str(tuning), marker)
