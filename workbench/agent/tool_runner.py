"""Runs the tools of an intent in parallel and under time limits, and verifies what they find."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from workbench._core.concurrency import Job
from workbench.agent.arbiter import fill_template, find_location_dispute, resolve_fact
from workbench.agent.evidence import Claim, Finding, Value, format_value
from workbench.agent.review_store import Journal
from workbench.agent.tools.context import Case
from workbench.agent.tools.decorator import Tool
from workbench.agent.verification import EvidenceVerifier
from workbench.config.agent import Intent, ToolStep
from workbench.errors import WorkbenchError, first_line
from workbench.tracing import Span


class _ToolCall(NamedTuple):
    """One step that is about to run.

    Attributes:
        number: The position of the step among the intent's tools.
        key: Identifies the step and its inputs in the journal.
    """

    number: int
    key: str
    case: Case


class ToolRunner:
    """Runs the tools of one intent for one question.

    Args:
        intent: The intent, whose `tools` are the steps to run.
        tools: The available tools by name.
        case: What the tools are given.
        trace: The span under which each step is recorded.
        journal: Keeps each step's findings until the run ends, so that an interrupted run can resume.
        run_key: Identifies this run in the journal.
    """

    def __init__(
        self, intent: Intent, tools: Mapping[str, Tool], case: Case, trace: Span, journal: Journal | None, run_key: str
    ) -> None:
        self._steps = intent.tools
        self._requirements = intent.needs()
        self._tools = tools
        self._case = case
        self._trace = trace
        self._journal = journal
        self._run_key = run_key
        self._known = dict(case.known)
        self._verifier = EvidenceVerifier(case.contents, case.filter.names)
        self._saved_findings = journal.finished(run_key) if journal else {}
        self._claims_by_step: dict[int, list[Claim]] = {}

    def run(self) -> tuple[Claim, ...]:
        """Run each step as soon as the facts that it needs are resolved, and return the verified claims."""
        pending = list(range(len(self._steps)))
        while pending:
            open_facts = self._facts_from(pending)
            ready = [number for number in pending if not self._dependencies(number) & open_facts]
            pending = [number for number in pending if number not in ready]
            self._run_in_parallel(ready)
            for fact in open_facts - self._facts_from(pending):
                self._rerun_if_disputed(fact)
                if pending:
                    self._known[fact] = self._value_of(fact)
        return self._claims()

    def _claims(self) -> tuple[Claim, ...]:
        return tuple(claim for number in sorted(self._claims_by_step) for claim in self._claims_by_step[number])

    def _facts_from(self, numbers: list[int]) -> set[str]:
        return {self._steps[number].gives for number in numbers}

    def _dependencies(self, number: int) -> set[str]:
        """Return the facts of earlier steps that a step needs."""
        step = self._steps[number]
        inputs = set(step.reads())
        if step.use in self._tools:
            inputs.update(self._tools[step.use].parameters)
        earlier_facts = self._requirements.keys() - {later.gives for later in self._steps[number:]}
        return inputs & earlier_facts

    def _value_of(self, fact: str) -> Value:
        today: Any = self._known["today"]
        return resolve_fact(fact, self._claims(), self._requirements[fact], today, self._case.settings.arbiter).value

    def _rerun_if_disputed(self, fact: str) -> None:
        """If tools disagree about the page or clause of a fact, run the idempotent ones among them once more."""
        claims = [claim for claim in self._claims() if claim.fact == fact]
        dispute = find_location_dispute(claims, self._requirements[fact])
        if dispute is None:
            return
        numbers = [
            number
            for number, step in enumerate(self._steps)
            if step.gives == fact and step.use in dispute.tools and self._tools[step.use].idempotent
        ]
        self._run_in_parallel(numbers, rereading=True)

    def _run_in_parallel(self, numbers: list[int], rereading: bool = False) -> None:
        running = []
        for number in numbers:
            step = self._steps[number]
            span = self._trace.child(step.use, gives=step.gives)
            if rereading:
                span.attributes["rereading"] = True
            dependencies = sorted(self._dependencies(number))
            missing = [name for name in dependencies if self._known[name] is None]
            key = f"{number} {rereading} {[self._known[name] for name in dependencies]}"
            if missing:
                span.fail(f"not run: {missing[0]} is missing")
            elif step.use not in self._tools:
                span.fail("there is no such tool")
            elif key in self._saved_findings:
                span.attributes["resumed"] = True
                self._verify(number, span, self._saved_findings[key])
            else:
                call = _ToolCall(number, key, replace(self._case, known=dict(self._known), rereading=rereading))
                running.append((call, span, self._start(call, span)))

        for call, span, job in running:
            step = self._steps[call.number]
            failure = self._wait(call.number, span, job)
            # A ValueError means that the input is wrong, so a second attempt would fail too.
            if failure and self._tools[step.use].idempotent and not isinstance(failure, ValueError):
                retry_span = self._trace.child(step.use, gives=step.gives, retry=True)
                self._wait(call.number, retry_span, self._start(call, retry_span))

    def _start(self, call: _ToolCall, span: Span) -> Job[list[Finding]]:
        tool = self._tools[self._steps[call.number].use]
        return Job(partial(self._call_tool, call, span), tool.timeout)

    def _call_tool(self, call: _ToolCall, span: Span) -> list[Finding]:
        step = self._steps[call.number]
        tool = self._tools[step.use]
        arguments = _arguments(step, tool, call.case.known)
        span.attributes["input"] = {name: str(value) for name, value in arguments.items()} or call.case.question
        # The tool writes to a span of its own. That is attached only if the tool returns in time, so that a tool
        # which has timed out cannot alter the trace later.
        tool_span = Span(span.name)
        try:
            findings = span.timing(partial(tool.run, replace(call.case, span=tool_span), arguments))
        finally:
            if "error" not in span.attributes:
                span.children = tool_span.children
        if self._journal and "error" not in span.attributes:
            self._journal.finish(self._run_key, call.key, findings)
        return findings

    def _wait(self, number: int, span: Span, job: Job[list[Finding]]) -> Exception | None:
        """Wait for a step and verify its findings. Return the exception if the tool failed or timed out."""
        try:
            findings = job.result()
        except Exception as error:
            if isinstance(error, WorkbenchError | TimeoutError):
                span.fail(first_line(error))
            else:
                span.fail(f"{type(error).__name__}: {first_line(error)}")
            return error
        self._verify(number, span, findings)
        return None

    def _verify(self, number: int, span: Span, findings: list[Finding]) -> None:
        step = self._steps[number]
        claims = []
        with self._trace.child("check"):
            for finding in findings:
                claim = self._verifier.verify(Claim(step.gives, step.use, finding), self._requirements[step.gives])
                claims.append(self._verifier.with_notices(claim, self._case.question))
        self._claims_by_step[number] = claims
        span.attributes["output"] = [
            f"refused: {claim.problem}" if claim.problem else format_value(claim.finding.value) for claim in claims
        ]


def _arguments(step: ToolStep, tool: Tool, known: Mapping[str, Value]) -> dict[str, Any]:
    """Return a tool's arguments: the known values that its parameters name, and the step's own `args`."""
    arguments: dict[str, Any] = {name: known[name] for name in tool.parameters if name in known}
    for name, value in step.args.items():
        # An expression reads its variables by name. If a slot were filled in as text, it could add to the expression.
        arguments[name] = value if name == "expression" else _fill_placeholders(value, known)
    return arguments


def _fill_placeholders(value: Any, known: Mapping[str, Value]) -> Any:
    if isinstance(value, list):
        return [_fill_placeholders(item, known) for item in value]
    if isinstance(value, str):
        return fill_template(value, known)
    return value
