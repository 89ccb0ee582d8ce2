"""One question's way from intent to verdict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from workbench._core.fingerprint import Fingerprint, fingerprint
from workbench.agent.arbiter import RULES_VERSION
from workbench.agent.configuration import RuleSet
from workbench.agent.evidence import format_value
from workbench.agent.follow_ups import Completed
from workbench.agent.intents import Anchor
from workbench.agent.review_matching import SEARCH_INTENT
from workbench.agent.review_store import Journal, run_key
from workbench.agent.reviews import Reviews
from workbench.agent.tool_runner import Gathering
from workbench.agent.tools.context import Case
from workbench.agent.verdict import Verdict
from workbench.agent.verification import EvidenceVerifier, parse_value
from workbench.config.agent import Intent
from workbench.config.base import validated
from workbench.errors import InputError, StoreError
from workbench.retrieval.metadata import Filter
from workbench.text.normalize import has_chinese, normalise
from workbench.tracing import Span

_FILTERS = ("title", "source", "after", "before")


def filter_of(names: frozenset[str], only: Mapping[str, Any]) -> Filter:
    if unknown := only.keys() - {*_FILTERS}:
        raise InputError(f"unknown argument {min(unknown)!r}; the filters are {', '.join(_FILTERS)}")
    given: dict[str, Any] = {name: str(value) for name, value in only.items() if value is not None}
    days: dict[str, Any] = {name: parse_value(given[name], "date") for name in ("after", "before") if name in given}
    return Filter(names, **given | days)


@cache
def _searching(*tools: str) -> Intent:
    return validated(Intent, {"name": SEARCH_INTENT, "when": {"patterns": ["."]}, "tools": list(tools)})


@dataclass
class Asking:
    rules: RuleSet
    case: Case
    reviews: Callable[[], Reviews]
    problem: str | None
    trace: Span
    completed: Completed
    typed: str  # the question before it was completed
    _run: str = ""
    _fingerprints: list[Fingerprint] = field(default_factory=list)

    def verdict(self, journal: Journal | None = None, refresh: bool = False) -> Verdict:
        """Return the verdict in its review state. Without a journal, no cached verdict or finished step is used."""
        verdict = self._arbitrated(journal, refresh)
        return self.reviews().applied_to(verdict)

    def _arbitrated(self, journal: Journal | None, refresh: bool) -> Verdict:
        case, trace = self.case, self.trace
        trace.attributes["input"] = case.question
        with trace.child("intent") as span:
            intent, slots, unclear = self._anchor()
            span.attributes["output"] = {"intent": intent and intent.name} | {k: str(v) for k, v in slots.items()}
        known = {**case.known, **slots}
        if unclear or intent is None:
            return Verdict("needs_clarification", unclear or "", known, trace, intent=intent)
        verdict = Verdict("manual_review", "", known, trace, intent=intent, arbiter=self.rules.settings.arbiter)
        if missing := self.rules.missing_tools(intent):
            # With no arbiter's rules, judging the verdict again leaves it as it is.
            reason = f"the tool {missing[0]} was not passed to this agent: add tools=[{', '.join(missing)}]"
            return replace(verdict, reason=reason, arbiter=None)
        if journal:
            self._fingerprints = self._take_fingerprints(intent)
            self._run = self._key(slots)
            if any(taken.problem for taken in self._fingerprints):
                journal = None  # nothing that an earlier run found can be trusted to be the same
            elif not refresh and (cached := self._cached(journal, verdict)):
                return cached
        claims = Gathering(intent, self.rules.tools, replace(case, known=known), trace, journal, self._run).claims()
        with trace.child("arbitrate"):
            return replace(verdict, claims=claims).arbitrated()

    def _anchor(self) -> Anchor:
        case = self.case
        if self.completed.unclear:
            return Anchor(None, {}, self.completed.unclear)
        anchor = self.rules.intents.anchor(case.question, case.known, self.completed.earlier)
        if anchor.intent or anchor.unclear:
            return anchor
        prose, triples = case.contents.kinds
        if prose or triples:
            tools = ["read"] * prose + ["walk"] * triples + ["ask_model"] * bool(prose and case.model)
            return Anchor(_searching(*tools), {})
        known = ", ".join(intent.name.replace("_", " ") for intent in self.rules.intents.intents)
        if has_chinese(case.question):
            return Anchor(None, {}, "没有规则匹配这个问题，也没有可检索的文档。" + f"可以问：{known}。" * bool(known))
        return Anchor(
            None,
            {},
            "No rule fits this question, and there are no documents to search."
            + f" You can ask about: {known}." * bool(known),
        )

    def _take_fingerprints(self, intent: Intent) -> list[Fingerprint]:
        """Identify the user's code that can shape this verdict: tools, retrievers and a model that is a function."""
        own_tools = {**self.rules.pack.tools, **self.rules.program_tools}
        used = dict.fromkeys(step.use for step in intent.tools)
        functions = [own_tools[name].function for name in used if name in own_tools]
        taken = [fingerprint(function) for function in (*functions, *self.case.retrievers.values())]
        if self.case.model and (of_model := self.case.model.fingerprint()):
            taken.append(of_model)
        return taken

    def _key(self, slots: Mapping[str, Any]) -> str:
        """All that a verdict depends on: the question, the user, and the versions of the rules, tools and sources."""
        case = self.case
        asked = (normalise(case.question), slots, case.user, sorted(case.only.names), case.only[1:])
        code = [taken.name for taken in self._fingerprints]
        versions = (self.rules.version, case.contents.version(), code, case.model and case.model.name)
        return run_key(case.user, repr((asked, RULES_VERSION, versions)))

    def _reason_not_to_cache(self) -> str | None:
        """Name a value that the user's code reads and that cannot be identified, or that changed during the run."""
        return next(filter(None, (taken.problem or taken.change() for taken in self._fingerprints)), None)

    def _cached(self, journal: Journal, fresh: Verdict) -> Verdict | None:
        """A cached verdict is checked again like any other, so it cannot outlive its evidence or its freshness."""
        with self.trace.child("cache", output="miss") as span:
            if before := journal.cached(self._run):
                checker = EvidenceVerifier(self.case.contents, self.case.only.names)
                now = replace(fresh, claims=before.claims, cached=True).arbitrated(checker=checker)
                same = [claim.problem for claim in now.claims] == [claim.problem for claim in before.claims]
                if same and now.status == "verified":
                    span.attributes["output"] = "hit"
                    return now
        return None

    def _recalled(self, verdict: Verdict) -> str | None:
        """What the conversation added, so that the user sees how the question was read."""
        question, known = self.case.question, self.case.known
        own = self.rules.intents.anchor(question, known).slots if self.completed.earlier else verdict.known
        taken = [
            f"{name} = {format_value(value)}" for name, value in verdict.known.items() if name not in {*own, *known}
        ]
        read = [f"“{question}”"] * (question != self.typed) + taken
        return f"From the conversation: {', '.join(read)}" if read else None

    def recorded(self, verdict: Verdict, journal: Journal) -> Verdict:
        """Store the verdict, and return it with its notes and id. One that met a fault is not cached."""
        faults = [
            f"{span.name}: {span.attributes['error']}" for span in self.trace.walk() if "error" in span.attributes
        ]
        unread = self.case.contents.notes(self.case.only.names)
        notes = (*filter(None, [self._recalled(verdict), self.problem]), *dict.fromkeys(faults), *unread[:10])
        cacheable = verdict.with_review(None).status == "verified" and not faults
        if cacheable and not verdict.cached and (reason := self._reason_not_to_cache()):
            cacheable = False
            notes = (*notes, f"not cached: {reason}")
        verdict = replace(verdict, notes=notes)
        self.trace.attributes["output"] = {"status": verdict.status, "answer": verdict.answer}
        self.trace.end()
        try:
            return journal.record(verdict, self._run, cache=cacheable)
        except StoreError as error:
            return replace(verdict, notes=(*notes, f"not recorded: {error}"))
