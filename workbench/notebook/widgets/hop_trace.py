"""The hop trace widget: the kernel's side."""

from pathlib import Path
from typing import Any

import traitlets

from workbench._core.html import RIGHT, WRONG
from workbench._core.inputs import bytes_of
from workbench.agent import saved_traces
from workbench.agent.agent import Agent
from workbench.agent.verdict import Verdict
from workbench.errors import InputError
from workbench.gaps.hops import Chain
from workbench.notebook import display, verdict_display
from workbench.notebook.widgets import hop_trace_views
from workbench.notebook.widgets.base import Widget, source
from workbench.retrieval.documents import content_hash
from workbench.tracing import Span


class HopTrace(Widget):
    """The path, evidence and timeline of a verdict, a probe's chain, or a cache result's timeline.

    A verdict is shown in its present review state. If `agent` gave the verdict, it can be reviewed here.
    """

    _esm = source("parts.js", "hops.js", "hop_trace.js")
    _css = source("widget.css", "hop_trace.css")

    view = traitlets.Dict().tag(sync=True)

    def __init__(self, run: Any, agent: Agent | None = None) -> None:
        if not isinstance(getattr(run, "trace", None), Span):
            raise InputError(f"a trace comes from a verdict or a cache's result, not from a {type(run).__name__}")
        self._agent = None
        if isinstance(run, Verdict) and agent is not None and agent.journal.holds(run):
            self._agent = agent
            run = agent.verdict(run)
        elif isinstance(run, Verdict):
            run = saved_traces.with_later_reviews(run)
        self.run = run
        super().__init__()
        self._publish()

    def _publish(self) -> None:
        run, view = (
            self.run,
            dict[str, Any](question=self.run.question, timeline=hop_trace_views.timeline_view(self.run.trace)),
        )
        if isinstance(run, Chain):
            self.view = view | hop_trace_views.chain_view(run)
            return
        if not isinstance(run, Verdict):
            self.view = view | {
                "badge": "● Hit" if run.hit else "○ Miss",
                "tone": "right" if run.hit else "quiet",
                "reason": run.reason,
            }
            return
        claims = hop_trace_views.shown_claims(run)
        sign, label, colour = verdict_display.badge(run)
        proposal = verdict_display.proposal_line(run)
        self.view = view | {
            "badge": f"{sign} {label}",
            "tone": {RIGHT: "right", WRONG: "wrong"}.get(colour, "quiet"),
            "answer": run.answer or (proposal and proposal[0].upper() + proposal[1:]),
            "reason": "" if verdict_display.reason_repeats_review(run) else run.reason,
            "notes": [*filter(None, [run.review_summary]), *run.notes],
            "paths": hop_trace_views.paths_view(run),
            "evidence": [
                [hop_trace_views.evidence_view(claim, one, word) for one in claim.finding.evidence]
                for claim, _, word in claims
            ],
            "reviewable": self._agent is not None and run.status != "needs_clarification",
            "reviewed": run.review is not None,
        }

    def _static(self) -> display.Bundle:
        if isinstance(self.run, Verdict):
            return verdict_display.verdict(self.run, self.marker)
        if isinstance(self.run, Chain):
            return display.rows([(self.run.question, self.run.answer)], [self.run.finding], self.marker)
        return verdict_display.timeline(self.run.trace, self.marker)

    def _do_page(self, cites: list[int]) -> None:
        """Sent as a message, so that no notebook saves the picture."""
        from workbench.retrieval.pdf_rendering import page_picture

        evidence = hop_trace_views.shown_claims(self.run)[cites[0]][0].finding.evidence[cites[1]]
        data = bytes_of(Path(evidence.source))
        if content_hash(data) != evidence.hash:
            raise InputError(f"{Path(evidence.source).name} has changed since it was quoted, so the page is not shown")
        pages = list(dict.fromkeys(box.page for box in evidence.boxes))
        pictures = [page_picture(data, evidence.source, page) for page in pages]
        drawn = [
            {"page": page, "size": size, "boxes": [box[1:] for box in evidence.boxes if box.page == page]}
            for page, (_, *size) in zip(pages, pictures, strict=True)
        ]
        self.send({"is": "pages", "cites": cites, "pages": drawn}, [picture for picture, _, _ in pictures])

    def _do_review(self, accepted: bool, answer: str = "") -> str | None:
        if self._agent is None:
            return None
        before = self._agent.verdict(self.run)
        record = self._agent.accept if accepted else self._agent.overturn
        self._show(record(self.run, answer))
        outcome = "Saved."
        if accepted and before.review_state == "overturned":
            outcome = "This answer stays overturned. To undo that, press Withdraw review."
        elif accepted and self.run.review_state == "overturned":
            outcome = "Saved as an overturn, because your answer differs from the agent's."
        rates = self._agent.stats()
        overturned = f"{rates.overturned} of {rates.reviewed} reviewed were overturned"
        return f"{outcome} {rates.review_rate:.0%} of verdicts go to review; {overturned}."

    def _do_withdraw(self) -> str | None:
        if self._agent is None:
            return None
        self._show(self._agent.withdraw_review(self.run))
        return "The review was withdrawn."

    def _show(self, verdict: Verdict) -> None:
        self.run = verdict
        self._publish()
        self._redraw_static()

    def __repr__(self) -> str:
        return f"<HopTrace of {self.run!r}>"
