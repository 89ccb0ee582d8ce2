"""Running an intent's tools: side by side, under time limits, each finding checked as it arrives."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from workbench._core.concurrency import Job
from workbench.agent.arbiter import dispute, fill_template, resolve_fact
from workbench.agent.evidence import Claim, Finding, Value, format_value
from workbench.agent.review_store import Journal
from workbench.agent.tools.context import Case
from workbench.agent.tools.decorator import Tool
from workbench.agent.verification import EvidenceVerifier
from workbench.config.agent import Intent, ToolStep
from workbench.errors import WorkbenchError, first_line
from workbench.tracing import Span


def _arguments(step: ToolStep, used: Tool, known: Mapping[str, Value]) -> dict[str, Any]:
    def fill(given: Any) -> Any:
        if isinstance(given, list):
            return list(map(fill, given))
        return fill_template(given, known) if isinstance(given, str) else given

    # An expression reads its variables by name. Filled in as text, a slot could add to the expression.
    given = {name: value if name == "expression" else fill(value) for name, value in step.args.items()}
    return {name: known[name] for name in used.parameters if name in known} | given


@dataclass
class Gathering:
    """With a journal, each tool's findings are kept until the run ends, so that an interrupted run can resume."""

    intent: Intent
    tools: Mapping[str, Tool]
    case: Case
    trace: Span
    journal: Journal | None = None
    run: str = ""
    _claims: dict[int, list[Claim]] = field(default_factory=dict)

    def claims(self) -> tuple[Claim, ...]:
        self._needs, self._known = self.intent.needs(), dict(self.case.known)
        self._finished = self.journal.finished(self.run) if self.journal else {}
        self._checker = EvidenceVerifier(self.case.contents, self.case.only.names)
        steps, waiting = self.intent.tools, list(range(len(self.intent.tools)))
        while waiting:
            open_facts = {steps[at].gives for at in waiting}
            ready = [at for at in waiting if not self._reads(at) & open_facts]
            waiting = [at for at in waiting if at not in ready]
            self._wave(ready)
            for fact in open_facts - {steps[at].gives for at in waiting}:
                self._settle(fact, bool(waiting))
        return self._all()

    def _all(self) -> tuple[Claim, ...]:
        return tuple(claim for at in sorted(self._claims) for claim in self._claims[at])

    def _reads(self, at: int) -> set[str]:
        """The facts of earlier tools that this one needs."""
        steps, used = self.intent.tools, self.tools.get(self.intent.tools[at].use)
        earlier = self._needs.keys() - {step.gives for step in steps[at:]}
        return {*steps[at].reads(), *(used.parameters if used else ())} & earlier

    def _settle(self, fact: str, needed: bool) -> None:
        if disputed := dispute([claim for claim in self._all() if claim.fact == fact], self._needs[fact]):
            mine = [(at, step) for at, step in enumerate(self.intent.tools) if step.gives == fact]
            self._wave([at for at, step in mine if step.use in disputed[0] and self.tools[step.use].idempotent], True)
        if needed:
            today: Any = self._known["today"]
            self._known[fact] = resolve_fact(
                fact, self._all(), self._needs[fact], today, self.case.settings.arbiter
            ).value

    def _wave(self, places: list[int], rereading: bool = False) -> None:
        started = []
        for at in places:
            step = self.intent.tools[at]
            span = self.trace.child(step.use, gives=step.gives, **({"rereading": True} if rereading else {}))
            key = f"{at} {rereading} {[self._known[name] for name in sorted(self._reads(at))]}"
            if missing := [name for name in self._reads(at) if self._known[name] is None]:
                span.fail(f"not run: {min(missing)} is missing")
            elif step.use not in self.tools:
                span.fail("there is no such tool")
            elif key in self._finished:
                span.attributes["resumed"] = True
                self._take(at, span, self._finished[key])
            else:
                call = partial(self._call, step, key, replace(self.case, known=dict(self._known), rereading=rereading))
                started.append((at, span, call, Job(partial(call, span), self.tools[step.use].timeout)))
        for at, span, call, job in started:
            used = self.tools[self.intent.tools[at].use]
            failure = self._collect(at, span, job)
            if failure and used.idempotent and not isinstance(failure, ValueError):
                again = self.trace.child(span.name, gives=span.attributes["gives"], retry=True)
                self._collect(at, again, Job(partial(call, again), used.timeout))

    def _call(self, step: ToolStep, key: str, case: Case, span: Span) -> list[Finding]:
        used = self.tools[step.use]
        arguments = _arguments(step, used, case.known)
        span.attributes["input"] = {name: str(value) for name, value in arguments.items()} or case.question
        # Steps are attached only once the tool is back in time, so one that was given up on cannot alter the trace.
        own = Span(span.name)
        try:
            findings = span.timing(partial(used.run, replace(case, span=own), arguments))
        finally:
            if "error" not in span.attributes:
                span.children = own.children
        if self.journal and "error" not in span.attributes:
            self.journal.finish(self.run, key, findings)
        return findings

    def _collect(self, at: int, span: Span, job: Job[list[Finding]]) -> Exception | None:
        try:
            findings = job.result()
        except Exception as error:
            ours = isinstance(error, WorkbenchError | TimeoutError)
            span.fail(first_line(error) if ours else f"{type(error).__name__}: {first_line(error)}")
            return error
        self._take(at, span, findings)
        return None

    def _take(self, at: int, span: Span, findings: list[Finding]) -> None:
        step = self.intent.tools[at]
        with self.trace.child("check"):
            claims = [Claim(step.gives, step.use, finding) for finding in findings]
            checked = [self._checker.checked(claim, self._needs[step.gives]) for claim in claims]
            self._claims[at] = [self._checker.with_notices(claim, self.case.question) for claim in checked]
        said = (claim.problem and f"refused: {claim.problem}" for claim in self._claims[at])
        span.attributes["output"] = [
            problem or format_value(one.value) for problem, one in zip(said, findings, strict=True)
        ]
