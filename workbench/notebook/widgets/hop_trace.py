"""The widget of `%agent trace`: how an answer was reached, with its evidence, its timeline and the review buttons."""

from pathlib import Path
from typing import Any

import traitlets

from workbench._core.inputs import bytes_of
from workbench.agent.agent import Agent
from workbench.agent.trace_writer import with_later_reviews
from workbench.agent.verdict import Verdict
from workbench.errors import InputError
from workbench.gaps.hops import Chain
from workbench.notebook import display, verdict_display
from workbench.notebook.widgets import hop_trace_views
from workbench.notebook.widgets.base import BaseWidget, read_static
from workbench.retrieval.documents import content_hash
from workbench.tracing import Span


class HopTrace(BaseWidget):
    """Shows the steps from a question to its answer, the quote behind each step, and a timeline.

    Args:
        run: A verdict, which is shown in its current review state; a chain of `%gaps hops`; or a cache's result.
        agent: If this agent gave the verdict, the user can accept or overturn it in the widget.

    Raises:
        InputError: If `run` has no trace.
    """

    _esm = read_static("common.js", "hop_tree.js", "hop_trace.js")
    _css = read_static("widget.css", "hop_trace.css")

    view = traitlets.Dict().tag(sync=True)

    def __init__(self, run: Any, agent: Agent | None = None) -> None:
        if not isinstance(getattr(run, "trace", None), Span):
            raise InputError(f"a trace comes from a verdict or a cache's result, not from a {type(run).__name__}")
        self._agent = None
        if isinstance(run, Verdict) and agent is not None and agent.journal.holds(run):
            self._agent = agent
            run = agent.verdict(run)
        elif isinstance(run, Verdict):
            run = with_later_reviews(run)
        self.run = run
        super().__init__()
        self._publish()

    def _publish(self) -> None:
        run = self.run
        if isinstance(run, Verdict):
            view = hop_trace_views.verdict_view(run)
            view["reviewable"] = self._agent is not None and run.status != "needs_clarification"
        elif isinstance(run, Chain):
            view = hop_trace_views.chain_view(run)
        elif run.hit:
            view = {"badge": "● Hit", "tone": "right", "reason": run.reason}
        else:
            view = {"badge": "○ Miss", "tone": "quiet", "reason": run.reason}
        self.view = {"question": run.question, "timeline": hop_trace_views.timeline_view(run.trace), **view}

    def _static_view(self) -> display.Bundle:
        if isinstance(self.run, Verdict):
            return verdict_display.verdict_card(self.run, self.marker)
        if isinstance(self.run, Chain):
            return display.rows([(self.run.question, self.run.answer)], [self.run.finding], self.marker)
        return verdict_display.timeline_table(self.run.trace, self.marker)

    def _do_page(self, cites: list[int]) -> None:
        """Send the PDF pages of a quote as a message, so that the pictures are not saved with the notebook."""
        from workbench.retrieval.pdf_rendering import page_picture

        claim_index, evidence_index = cites
        evidence = hop_trace_views.shown_claims(self.run)[claim_index].claim.finding.evidence[evidence_index]
        path = Path(evidence.source)
        data = bytes_of(path)
        if content_hash(data) != evidence.hash:
            raise InputError(f"{path.name} has changed since it was quoted, so the page is not shown")
        pages = []
        pictures = []
        for page in dict.fromkeys(box.page for box in evidence.boxes):
            picture, width, height = page_picture(data, evidence.source, page)
            boxes = [(box.left, box.top, box.right, box.bottom) for box in evidence.boxes if box.page == page]
            pages.append({"page": page, "size": [width, height], "boxes": boxes})
            pictures.append(picture)
        self.send({"is": "pages", "cites": cites, "pages": pages}, pictures)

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
        return f"{outcome} So far, {rates.overturned} of {rates.reviewed} reviewed verdicts were overturned."

    def _do_withdraw(self) -> str | None:
        if self._agent is None:
            return None
        self._show(self._agent.withdraw_review(self.run))
        return "The review was withdrawn."

    def _show(self, verdict: Verdict) -> None:
        self.run = verdict
        self._publish()
        self._redraw_static_view()

    def __repr__(self) -> str:
        return f"<HopTrace of {self.run!r}>"
