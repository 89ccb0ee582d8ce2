"""The widget of `%agent tune`: sliders for the agent's settings, and their effect on labelled questions."""

from typing import Any, NamedTuple

import traitlets

from workbench._core.html import shortened
from workbench.agent.agent import Agent
from workbench.charts.style import to_json_values
from workbench.charts.verdicts import verdict_chart
from workbench.notebook import display, verdict_display
from workbench.notebook.widgets.base import BaseWidget, read_static
from workbench.tuning.agent import grade_verdict, tune_agent


class _Slider(NamedTuple):
    setting: str
    label: str
    minimum: float
    maximum: float
    step: float
    help: str


# The sliders of each section of the agent's settings.
_SLIDERS = {
    "arbiter": [
        _Slider("threshold", "Threshold", 0.4, 1, 0.01, "The score that an answer needs to be verified."),
        _Slider("margin", "Lead in a conflict", 0, 0.5, 0.01, "How far the better of two answers must be ahead."),
        _Slider("half_life_days", "Half-life in days", 15, 3650, 5, "The age at which a source's score is halved."),
    ],
    "retrieval": [
        _Slider("passages", "Passages read", 1, 10, 1, "How many passages are searched for the answer."),
        _Slider("rerank", "Passages reranked", 0, 40, 1, "How many search results a slower, better model sorts."),
        _Slider("hops", "Links followed", 0, 3, 1, "How many mentions in a row are followed to other documents."),
        _Slider("bm25", "Keyword search", 0, 2, 0.1, "The weight of keyword search (BM25). 0 turns it off."),
        _Slider("vectors", "Vector search", 0, 2, 0.1, "The weight of search by meaning. 0 turns it off."),
        _Slider("graph", "Graph search", 0, 2, 0.1, "The weight of links between documents. 0 turns it off."),
    ],
}
_MAX_LISTED = 40


class AgentTuner(BaseWidget):
    """Sliders for an agent's settings, with the number of right, wrong and reviewed answers that they give.

    Args:
        agent: The agent to tune. It changes only when the user presses Apply.
        labels: A file, DataFrame or list with `question` and `answer`. By default the reviewed verdicts are used.

    Attributes:
        tuning: The result for the current position of the sliders.

    Raises:
        InputError: If there are no labels, or they cannot be read.
    """

    _esm = read_static("common.js", "agent_tuner.js")
    _css = read_static("widget.css", "tuner.css")

    view = traitlets.Dict().tag(sync=True)

    def __init__(self, agent: Agent, labels: Any = None) -> None:
        self.tuning = tune_agent(agent, labels)
        self._initial_settings = self.tuning.settings
        self._curve = self.tuning.curve()
        self._curve_key = self._current_curve_key()
        super().__init__()
        self._publish()

    def _current_curve_key(self) -> object:
        """Return what the curve depends on: the reviews, and every setting except the threshold."""
        return self.tuning.settings.with_settings({"threshold": 1}), self.tuning.agent.journal.reviews()

    def _publish(self) -> None:
        tuning = self.tuning
        verdicts = tuning.verdicts
        counts = tuning.counts
        questions: dict[str, list[dict[str, str]]] = {"wrong": [], "reviews": [], "right": []}
        for label, verdict in zip(tuning.labels, verdicts, strict=True):
            actual = f"answered “{verdict.answer}”" if verdict.answer else verdict.reason
            if verdict.review_state != "unreviewed":
                actual = f"{verdict_display.badge(verdict).label}: {actual}"
            expected = f"expected “{label.answer}”" if label.answer else "expected no answer"
            detail = shortened(f"{expected}; {actual}", 300)
            questions[grade_verdict(label, verdict)].append({"question": label.question, "detail": detail})
        self.view = {
            "counts": {
                **counts._asdict(),
                "bound": counts.wrong_at_most,
                "moved": tuning.settings != self._initial_settings,
                "overturned": sum(bool(verdict_display.objection(verdict)) for verdict in verdicts),
            },
            "sliders": {section: self._slider_views(section) for section in _SLIDERS},
            "figure": to_json_values(verdict_chart(self._curve, tuning.settings.arbiter.threshold)),
            "listed": {grade: questions[grade][:_MAX_LISTED] for grade in ("wrong", "reviews")},
        }

    def _slider_views(self, section: str) -> list[dict[str, Any]]:
        settings = getattr(self.tuning.settings, section)
        return [{**slider._asdict(), "value": getattr(settings, slider.setting)} for slider in _SLIDERS[section]]

    def _static_view(self) -> display.Bundle:
        names = ("Verified and right", "Verified and wrong", "For review")
        lines = [(name, f"{count:,}") for name, count in zip(names, self.tuning.counts, strict=True)]
        sliders = [slider for section in _SLIDERS for slider in self._slider_views(section)]
        settings = display.dotted(*(f"{slider['label']}: {slider['value']:g}" for slider in sliders))
        return display.rows(lines, [settings], self.marker)

    def _do_set(self, settings: dict[str, Any]) -> None:
        self.tuning = self.tuning.at(**settings)
        curve_key = self._current_curve_key()
        if curve_key != self._curve_key:
            self._curve = self.tuning.curve()
            self._curve_key = curve_key
        self._publish()

    def _do_apply(self, settings: dict[str, Any]) -> str:
        self._do_set(settings)
        self.tuning.apply()
        self._redraw_static_view()
        return "Applied. The agent now uses these settings." + self._note_on_changes()

    def _do_export(self, settings: dict[str, Any], file: str) -> str:
        self._do_set(settings)
        self._redraw_static_view()
        path = self.tuning.export(file.strip() or "agent.yaml")
        call = verdict_display.production_call(path, self.tuning.rules)
        return f"Wrote {path}. Load the agent that is shown here with {call}." + self._note_on_changes()

    def _note_on_changes(self) -> str:
        if not self.tuning.agent_has_changed:
            return ""
        return " The notebook's agent now has other rules or sources. To tune those, run this cell again."

    def __repr__(self) -> str:
        return f"<AgentTuner at {self.tuning!r}>"
