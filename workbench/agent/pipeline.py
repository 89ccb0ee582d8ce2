"""The pipeline of one question: match the intent, try the verdict cache, run the tools, arbitrate, and record."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from workbench._core.fingerprint import Fingerprint, fingerprint
from workbench.agent.arbiter import RULES_VERSION
from workbench.agent.configuration import RuleSet
from workbench.agent.evidence import Value, format_value
from workbench.agent.follow_ups import ResolvedQuestion
from workbench.agent.intents import IntentMatch
from workbench.agent.review_matching import SEARCH_INTENT
from workbench.agent.review_store import Journal, run_key
from workbench.agent.reviews import Reviews
from workbench.agent.tool_runner import ToolRunner
from workbench.agent.tools.context import Case
from workbench.agent.verdict import Verdict
from workbench.agent.verification import EvidenceVerifier
from workbench.config.agent import Intent
from workbench.config.base import validated
from workbench.errors import StoreError
from workbench.text.normalize import has_chinese, normalise
from workbench.tracing import Span

_MAX_SOURCE_NOTES = 10


@dataclass
class QuestionPipeline:
    """Takes one question to its verdict. `Agent.pipeline` makes one.

    Attributes:
        case: The question, and the sources that the user may read.
        reviews: Returns the reviews in force.
        pack_problem: Why an edited pack could not be loaded, if it could not.
        resolved: The question after it was completed from the conversation.
        original_question: The question as the user typed it.
    """

    rules: RuleSet
    case: Case
    reviews: Callable[[], Reviews]
    pack_problem: str | None
    trace: Span
    resolved: ResolvedQuestion
    original_question: str
    _run_key: str = ""
    _fingerprints: list[Fingerprint] = field(default_factory=list)

    def verdict(self, journal: Journal | None = None, refresh: bool = False) -> Verdict:
        """Return the verdict in its review state. It is not recorded.

        Args:
            journal: Where cached verdicts and the steps of interrupted runs are found. Without it, all tools run.
            refresh: Whether to ignore a cached verdict.
        """
        verdict = self._decide(journal, refresh)
        return self.reviews().applied_to(verdict)

    def record(self, verdict: Verdict, journal: Journal) -> Verdict:
        """Store the verdict, and return it with its notes and its id. It is not cached if a step failed."""
        failures = [
            f"{span.name}: {span.attributes['error']}" for span in self.trace.walk() if "error" in span.attributes
        ]
        notes = [note for note in (self._conversation_note(verdict), self.pack_problem) if note]
        notes += dict.fromkeys(failures)
        notes += self.case.contents.notes(self.case.filter.names)[:_MAX_SOURCE_NOTES]
        cacheable = verdict.with_review(None).status == "verified" and not failures
        if cacheable and not verdict.cached and (reason := self._reason_not_to_cache()):
            cacheable = False
            notes.append(f"not cached: {reason}")
        verdict = replace(verdict, notes=tuple(notes))
        self.trace.attributes["output"] = {"status": verdict.status, "answer": verdict.answer}
        self.trace.end()
        try:
            return journal.record(verdict, self._run_key, cache=cacheable)
        except StoreError as error:
            return replace(verdict, notes=(*notes, f"not recorded: {error}"))

    def _decide(self, journal: Journal | None, refresh: bool) -> Verdict:
        trace = self.trace
        trace.attributes["input"] = self.case.question
        with trace.child("intent") as span:
            intent, slots, clarification = self._match_intent()
            slot_texts = {name: str(value) for name, value in slots.items()}
            span.attributes["output"] = {"intent": intent.name if intent else None, **slot_texts}
        known = {**self.case.known, **slots}
        if clarification or intent is None:
            return Verdict("needs_clarification", clarification or "", known, trace, intent=intent)

        if missing := self.rules.missing_tools(intent):
            # This verdict has no arbiter settings, so arbitrating it again leaves it as it is.
            reason = f"the tool {missing[0]} was not passed to this agent: add tools=[{', '.join(missing)}]"
            return Verdict("manual_review", reason, known, trace, intent=intent)

        undecided = Verdict("manual_review", "", known, trace, intent=intent, arbiter=self.rules.settings.arbiter)
        if journal:
            self._fingerprints = self._fingerprint_user_code(intent)
            self._run_key = self._make_run_key(slots)
            if any(code.problem for code in self._fingerprints):
                journal = None  # The code cannot be identified, so no result of an earlier run can be trusted.
            elif not refresh and (cached := self._cached_verdict(journal, undecided)):
                return cached

        case = replace(self.case, known=known)
        claims = ToolRunner(intent, self.rules.tools, case, trace, journal, self._run_key).run()
        with trace.child("arbitrate"):
            return replace(undecided, claims=claims).arbitrated()

    # Matching the intent.

    def _match_intent(self) -> IntentMatch:
        """Match the rules. If none fits, fall back to searching the sources."""
        if self.resolved.clarification:
            return IntentMatch(None, {}, self.resolved.clarification)
        case = self.case
        match = self.rules.intents.match(case.question, case.known, self.resolved.earlier_texts)
        if match.intent or match.clarification:
            return match
        tools = []
        if case.contents.has_prose:
            tools.append("read")
        if case.contents.has_triples:
            tools.append("walk")
        if case.contents.has_prose and case.model:
            tools.append("ask_model")
        if tools:
            return IntentMatch(_search_intent(*tools), {})
        return IntentMatch(None, {}, self._no_intent_message())

    def _no_intent_message(self) -> str:
        topics = ", ".join(intent.name.replace("_", " ") for intent in self.rules.intents.intents)
        if has_chinese(self.case.question):
            advice = f"可以问：{topics}。" if topics else "请先添加文档。"
            return f"没有规则匹配这个问题，也没有可检索的文档。{advice}"
        advice = f"You can ask about: {topics}." if topics else "Add a source first."
        return f"No rule fits this question, and there are no documents to search. {advice}"

    def _conversation_note(self, verdict: Verdict) -> str | None:
        """Say what the conversation added, so that the user sees how the question was understood."""
        question = self.case.question
        additions = []
        if question != self.original_question:
            additions.append(f"“{question}”")
        if self.resolved.earlier_texts:
            stated = {*self.case.known, *self.rules.intents.match(question, self.case.known).slots}
            for name, value in verdict.known.items():
                if name not in stated:
                    additions.append(f"{name} = {format_value(value)}")
        return f"From the conversation: {', '.join(additions)}" if additions else None

    # The verdict cache.

    def _fingerprint_user_code(self, intent: Intent) -> list[Fingerprint]:
        """Identify the user's code that can shape this verdict: tools, retrievers and a model that is a function."""
        user_tools = {**self.rules.pack.tools, **self.rules.program_tools}
        tool_names = dict.fromkeys(step.use for step in intent.tools)
        functions = [user_tools[name].function for name in tool_names if name in user_tools]
        fingerprints = [fingerprint(function) for function in (*functions, *self.case.retrievers.values())]
        if self.case.model and (model_fingerprint := self.case.model.fingerprint()):
            fingerprints.append(model_fingerprint)
        return fingerprints

    def _make_run_key(self, slots: Mapping[str, Value]) -> str:
        """Return a key of all that a verdict depends on: the request, and the versions of rules, code and sources."""
        case = self.case
        # The filter's first field is a set, which has to be sorted to give a stable text.
        principals, *conditions = case.filter
        request = (normalise(case.question), slots, case.user, sorted(principals), tuple(conditions))
        code_versions = [code.name for code in self._fingerprints]
        model_name = case.model.name if case.model else None
        versions = (self.rules.version, case.contents.version(), code_versions, model_name)
        return run_key(case.user, repr((request, RULES_VERSION, versions)))

    def _reason_not_to_cache(self) -> str | None:
        """Name a value that the user's code reads and that cannot be identified, or that changed during the run."""
        for code in self._fingerprints:
            if reason := code.problem or code.change():
                return reason
        return None

    def _cached_verdict(self, journal: Journal, undecided: Verdict) -> Verdict | None:
        """Reuse cached claims. They are verified again, so a verdict cannot outlive its evidence or its freshness."""
        with self.trace.child("cache", output="miss") as span:
            stored = journal.cached(self._run_key)
            if stored is None:
                return None
            verifier = EvidenceVerifier(self.case.contents, self.case.filter.names)
            verdict = replace(undecided, claims=stored.claims, cached=True).arbitrated(verifier=verifier)
            same_problems = [claim.problem for claim in verdict.claims] == [claim.problem for claim in stored.claims]
            if not same_problems or verdict.status != "verified":
                return None
            span.attributes["output"] = "hit"
            return verdict


@cache
def _search_intent(*tools: str) -> Intent:
    """Return the intent that answers any question with these built-in tools."""
    return validated(Intent, {"name": SEARCH_INTENT, "when": {"patterns": ["."]}, "tools": list(tools)})
