"""The agent's tuner widget: the kernel's side."""

from typing import Any

import traitlets

from workbench._core.html import shortened
from workbench.agent.agent import Agent
from workbench.charts.style import plain
from workbench.charts.verdicts import verdict_chart
from workbench.notebook import display, verdict_display
from workbench.notebook.widgets.base import Widget, source
from workbench.tuning.agent import grade_verdict, tune_agent

# The setting, its label, and the slider's least, most and step.
_SLIDERS: dict[str, list[tuple[str, str, float, float, float]]] = {
    "arbiter": [
        ("threshold", "Threshold", 0.4, 1, 0.01),
        ("margin", "Margin in a conflict", 0, 0.5, 0.01),
        ("half_life_days", "Half-life in days", 15, 3650, 5),
    ],
    "retrieval": [
        ("passages", "Passages read", 1, 10, 1),
        ("rerank", "Passages reranked", 0, 40, 1),
        ("hops", "Hops", 0, 3, 1),
        ("bm25", "Weight of BM25", 0, 2, 0.1),
        ("vectors", "Weight of vectors", 0, 2, 0.1),
        ("graph", "Weight of the graph", 0, 2, 0.1),
    ],
}
_MOST_LISTED = 40


class AgentTuner(Widget):
    """Sliders over labelled questions, by default the reviewed ones. `tuning` is the result where they stand."""

    _esm = source("parts.js", "agent_tuner.js")
    _css = source("widget.css", "tuner.css")

    view = traitlets.Dict().tag(sync=True)

    def __init__(self, agent: Agent, labels: Any = None) -> None:
        self.tuning = tune_agent(agent, labels)
        self._start = self.tuning.settings
        self._curve = self.tuning.curve()
        self._curve_inputs = self._inputs_of_curve()
        super().__init__()
        self._publish()

    def _inputs_of_curve(self) -> object:
        """The curve covers every threshold, so it depends on the other settings and on the reviews."""
        return self.tuning.settings.with_settings({"threshold": 1}), self.tuning.agent.journal.reviews()

    def _publish(self) -> None:
        tuning = self.tuning
        shown = tuning.verdicts
        counts = tuning.counts
        listed: dict[str, list[dict[str, str]]] = {"wrong": [], "reviews": [], "right": []}
        for label, verdict in zip(tuning.labels, shown, strict=True):
            said = f"answered “{verdict.answer}”" if verdict.answer else verdict.reason
            if verdict.review_state != "unreviewed":
                said = f"{verdict_display.badge(verdict)[1]}: {said}"
            wanted = f"expected “{label.answer}”" if label.answer else "expected no answer"
            listed[grade_verdict(label, verdict)].append(
                {"question": label.question, "detail": shortened(f"{wanted}; {said}", 300)}
            )
        self.view = {
            "counts": {
                **counts._asdict(),
                "bound": counts.wrong_at_most,
                "moved": tuning.settings != self._start,
                "overturned": sum(bool(verdict_display.objection(verdict)) for verdict in shown),
            },
            "sliders": {
                section: [[*slider, getattr(getattr(tuning.settings, section), slider[0])] for slider in sliders]
                for section, sliders in _SLIDERS.items()
            },
            "figure": plain(verdict_chart(self._curve, tuning.settings.arbiter.threshold)),
            "listed": {kind: listed[kind][:_MOST_LISTED] for kind in ("wrong", "reviews")},
        }

    def _static(self) -> display.Bundle:
        names = ("Verified and right", "Verified and wrong", "For review")
        lines = [(name, f"{count:,}") for name, count in zip(names, self.tuning.counts, strict=True)]
        settings = [f"{slider[1]}: {slider[-1]:g}" for sliders in self.view["sliders"].values() for slider in sliders]
        return display.rows(lines, [" · ".join(settings)], self.marker)

    def _do_set(self, settings: dict[str, Any]) -> None:
        self.tuning = self.tuning.at(**settings)
        if (inputs := self._inputs_of_curve()) != self._curve_inputs:
            self._curve = self.tuning.curve()
            self._curve_inputs = inputs
        self._publish()

    def _do_apply(self, settings: dict[str, Any]) -> str:
        self._do_set(settings)
        self.tuning.apply()
        self._redraw_static()
        return "Applied. The agent now decides by these settings." + self._note_on_changes()

    def _do_export(self, settings: dict[str, Any], file: str) -> str:
        self._do_set(settings)
        self._redraw_static()
        path = self.tuning.export(file.strip() or "agent.yaml")
        call = verdict_display.production_call(path, self.tuning.rules)
        return f"Wrote {path}. Load the agent that is shown here with {call}." + self._note_on_changes()

    def _note_on_changes(self) -> str:
        if not self.tuning.agent_has_changed:
            return ""
        return " The notebook's agent now has other rules or sources. To tune those, run this cell again."

    def __repr__(self) -> str:
        return f"<AgentTuner at {self.tuning!r}>"
