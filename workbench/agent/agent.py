"""`Agent`: intent, then evidence, then a verdict."""

from __future__ import annotations

import csv
import datetime
import io
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from workbench._core.inputs import check_question, id_text
from workbench._core.outputs import write_output
from workbench.agent import saved_traces
from workbench.agent.configuration import AgentConfiguration, RuleSet
from workbench.agent.evidence import Value
from workbench.agent.follow_ups import Completed, completed
from workbench.agent.packs import located, source_of, write_pack
from workbench.agent.pipeline import Asking, filter_of
from workbench.agent.review_store import Journal, Rates
from workbench.agent.reviews import Reviews, new_review
from workbench.agent.tools.context import Case
from workbench.agent.tools.decorator import Tool
from workbench.agent.verdict import Verdict
from workbench.agent.verification import EvidenceVerifier, spellings
from workbench.cache.recheck import Support
from workbench.config.agent import AgentSettings, SourceSettings
from workbench.config.base import validated
from workbench.conversation.conversation import Conversation
from workbench.errors import InputError
from workbench.graph import Triple, read_triples
from workbench.models.chat import ChatModel
from workbench.models.resolve import chat_model
from workbench.retrieval.corpus import Corpus, CorpusSnapshot
from workbench.retrieval.documents import content_hash
from workbench.retrieval.index import Index
from workbench.retrieval.index_store import IndexStore
from workbench.retrieval.records import Fetch
from workbench.retrieval.search import Passage, Retriever
from workbench.text.lexical_match import numbers, states
from workbench.tracing import Span

LONGEST_QUESTION = 10_000
Pathlike = str | os.PathLike[str]


class Agent:
    """Answers from sources, and calls an answer verified only when rules find it supported. Threads may share one.

    `pack` is a folder or YAML file of rules. `sources` are files and folders, or dicts with `path` and declarations.
    The index, verdicts and reviews are kept in `folder`, by default under .semcache/ in the working directory.
    `model` is a chat model that reads too. Further keywords change settings, as in `threshold=0.8`.
    A YAML file that names a Python file of tools is refused unless `trust_code` is True. A folder is always trusted.
    """

    def __init__(
        self,
        pack: Pathlike | None = None,
        sources: Any = None,
        *,
        tools: Iterable[Tool] = (),
        triples: Any = None,
        functions: Mapping[str, Fetch] | None = None,
        retrievers: Mapping[str, Retriever] | None = None,
        model: str | ChatModel | Callable[..., Any] | None = None,
        folder: Pathlike | None = None,
        trust_code: bool = False,
        **settings: Any,
    ) -> None:
        self.configuration, self.retrievers = AgentConfiguration(), dict(retrievers or {})
        self.configuration.use(tools)
        self.configuration.functions.update(functions or {})
        self.model = None if model is None or isinstance(model, str) else chat_model(model)
        if pack is not None:
            self.load(pack, trust_code=trust_code)
        self.configure(**settings, **({"chat": model} if isinstance(model, str) else {}))
        given = _sources(sources, {})
        self.configuration.add(given)
        self.folder = Path(located(folder or _default_folder(self.configuration.rules().pack.file), Path.cwd()))
        self._shelf, self.journal = IndexStore(self.folder), Journal(self.folder)
        self._library, self._lock = Corpus(self._shelf), threading.Lock()
        self._index: Index | None = None
        if triples is not None:
            self.add_triples(triples)
        self._check(given)

    @classmethod
    def from_yaml(cls, file: Pathlike, sources: Any = None, *, trust_code: bool = False, **options: Any) -> Self:
        """An agent that decides as the exported one did. `sources` are added to those that the file names."""
        return cls(file, sources, trust_code=trust_code, **options)

    @property
    def settings(self) -> AgentSettings:
        return self.configuration.rules().settings

    @property
    def tools(self) -> Mapping[str, Tool]:
        return self.configuration.rules().tools

    def load(self, pack: Pathlike, *, trust_code: bool = False) -> None:
        """Use this pack in place of the present one. Added sources and changed settings stay."""
        self.configuration.load(pack, trust_code)

    def configure(self, **settings: Any) -> None:
        self.configuration.change(settings)

    def add_sources(self, sources: Any, **declared: Any) -> None:
        """`declared` holds for all of them: title, date, timeless, authority, permission or role."""
        given = _sources(sources, declared)
        known = {source.path for source in self.settings.sources}
        self.configuration.add(given)
        try:
            self._check(given)
        except BaseException:
            for source in (source for source in given if source.path not in known):
                self.configuration.remove(source.path)
            raise

    def add_function(self, name: str, fetch: Fetch, **declared: Any) -> None:
        """A live table: `fetch(key)` gives a dict, text or None. It is called again to check what a tool cites."""
        source = validated(SourceSettings, {"path": name, **declared})
        self.configuration.functions[name] = fetch
        self.configuration.add([source])

    def add_triples(self, triples: Any, **declared: Any) -> None:
        """Rows, a file or a networkx graph. They are written to a table in the folder, which evidence then cites."""
        table = io.StringIO()
        csv.writer(table).writerows([Triple._fields, *read_triples(triples)])
        if isinstance(triples, str | os.PathLike) and not str(triples).lower().endswith(".json"):
            return self.add_sources(triples, **declared)
        file = self.folder / f"triples-{content_hash(table.getvalue())[:8]}.csv"
        if not file.exists():
            write_output(file, table.getvalue(), (".csv",))
        return self.add_sources(file, **declared)

    def remove_source(self, path: Pathlike) -> None:
        if not (self.configuration.remove(str(path)) or self.configuration.remove(located(path, Path.cwd()))):
            raise InputError(f"{path} is not among the sources that were added")

    def contents(self, *, now: bool = False) -> CorpusSnapshot:
        """The sources as they are: `.documents`, and `.notes()` on what could not be read."""
        return self._library.contents(self.settings.sources, self.configuration.functions, now=now)

    def ask(
        self, question: str, *, user: Any = None, refresh: bool = False, chat: Conversation | None = None, **only: Any
    ) -> Verdict:
        """Filters are `title`, `source`, `after` and `before`. `refresh` passes over a cached verdict. In a `chat`,
        a follow-up is completed from the earlier turns and the user's memory."""
        asking, verdict = self._current(question, user, only, chat, self.journal, refresh)
        verdict = asking.recorded(verdict, self.journal)
        if chat:
            chat.add(verdict.question, verdict.answer or verdict.reason)
        return verdict

    def _current(
        self, question: str, user: Any, only: Mapping[str, Any], chat: Conversation | None = None, *kept: Any
    ) -> tuple[Asking, Verdict]:
        """A large folder is not looked over before every question, but what a verdict cites always is."""
        for last in (False, True):
            asking = self.pipeline(question, user, only, chat=chat)
            verdict = asking.verdict(*kept)
            if last or not self._library.outdated(
                one.source for claim in verdict.claims for one in claim.finding.evidence
            ):
                break
            self.contents(now=True)
        return asking, verdict

    def pipeline(
        self,
        question: str,
        user: Any,
        only: Mapping[str, Any],
        rules: RuleSet | None = None,
        chat: Conversation | None = None,
    ) -> Asking:
        if len(check_question(question)) > LONGEST_QUESTION:
            raise InputError(f"the question is longer than {LONGEST_QUESTION:,} characters")
        rules, name = rules or self.configuration.rules(), chat.check_user(user) if chat else id_text("user", user)
        contents = self._library.contents(rules.settings.sources, self.configuration.functions)
        reader = rules.settings.models.chat
        trace = Span("ask")
        known: dict[str, Value] = {"question": question, "user": name, "today": datetime.date.today()}
        whole = Completed(question)
        if chat:
            with trace.child("memory", input=question) as span:
                whole = completed(question, chat, rules.intents, known, span)
                known["question"] = span.attributes["output"] = whole.question
        case = Case(
            known,
            rules.settings,
            contents,
            filter_of(rules.names_of(name), only),
            lambda: self._index_of(contents, rules),
            self.retrievers,
            self.model or (chat_model(reader) if reader else None),
        )
        return Asking(rules, case, lambda: self.reviews(rules), self.configuration.problem, trace, whole, question)

    def search(self, question: str, k: int = 5, *, user: Any = None, **only: Any) -> list[Passage]:
        """The best `k` sections that the user may read."""
        if not (isinstance(k, int) and k > 0):
            raise InputError(f"k should be a positive whole number, not {k!r}")
        passages = self.pipeline(question, user, only).case.search(k=k)
        if self._library.outdated(passage.source for passage in passages):
            self.contents(now=True)
            return self.pipeline(question, user, only).case.search(k=k)
        return passages

    def recheck(self, verdict: Verdict | Pathlike) -> Verdict:
        """As `workbench.recheck`, but with this agent's functions, permissions and declarations, and as of today."""
        before = verdict if isinstance(verdict, Verdict) else saved_traces.load(verdict)
        names = self.configuration.rules().names_of(id_text("user", before.known["user"]))
        today = replace(before, known={**before.known, "today": datetime.date.today()})
        now = saved_traces.compared(before, today.arbitrated(checker=EvidenceVerifier(self.contents(now=True), names)))
        if any(
            old.finding.evidence and not new.finding.evidence
            for old, new in zip(before.claims, now.claims, strict=True)
        ):
            now = replace(now, trace=Span("recheck"))  # the old one tells of what this user may no longer read
            return self.reviews().applied_to(now)
        now = self.reviews().applied_to(now)
        return now if before.journal_folder == str(self.folder) else saved_traces.stricter_review(before, now)

    def supports(self, question: str, answer: str, user: Any = None) -> Support:
        """What the sources say now, and whether `answer` states the same facts. Nothing is recorded."""
        if len(question) > LONGEST_QUESTION:
            return Support(None, False)
        for source in self.settings.sources:
            if source.path not in self.configuration.functions and not Path(source.path).exists():
                raise InputError(f"the source {source.path} is not there: put it back, or remove it from the agent")
        verdict = self._current(question, user, {})[1]
        if verdict.status != "verified" or not verdict.intent:
            return Support(None, False)
        needs, quoted = (
            verdict.intent.needs(),
            " ".join([question, verdict.answer or "", *(one.quote for one in verdict.evidence)]),
        )
        stated = (
            any(states(answer, name) for name in spellings(fact.value, needs[fact.name]))
            for fact in verdict.facts.values()
        )
        agrees = answer == verdict.answer or (all(stated) and numbers(answer) <= numbers(quoted))
        return Support(verdict.answer, agrees)

    def version(self) -> str:
        """Return a text that changes with the sources and the overturns: `cache.track("knowledge", agent.version)`."""
        return self.contents().version() + self.reviews().version()

    def reviews(self, rules: RuleSet | None = None) -> Reviews:
        """Return the reviews in force: those in the settings, by default the present ones, and in the journal."""
        return Reviews((rules or self.configuration.rules()).settings.reviews, self.journal.reviews())

    def verdict(self, verdict: Verdict | int) -> Verdict:
        """Return one of this agent's verdicts, given as itself or by its id, in its present review state.

        Raises `InputError` if the journal does not hold it. So do `accept`, `overturn` and `withdraw_review`.
        """
        if isinstance(verdict, int):
            verdict = self.journal.verdict(verdict)
        elif not (isinstance(verdict, Verdict) and self.journal.holds(verdict)):
            raise InputError("give a verdict of this agent, or its id")
        return self.reviews().applied_to(verdict)

    def accept(self, verdict: Verdict | int, answer: str | None = None, *, reviewer: str | None = None) -> Verdict:
        """Record that a person agrees with the answer, with the proposal, or that there is no answer.

        `answer` is kept. If it differs from the agent's answer, this is an overturn. An overturned verdict stays
        overturned: use `withdraw_review` to undo that. Returns the verdict in its new review state.
        """
        return self._review(verdict, True, answer, reviewer)

    def overturn(self, verdict: Verdict | int, answer: str | None = None, *, reviewer: str | None = None) -> Verdict:
        """Record that the answer is wrong, and optionally the right one. Returns the verdict in its new review state.

        That answer from that evidence is not verified again, for any user or any rewording of the question.
        `answer` and `reviewer` are shown only to the user who asked.
        """
        return self._review(verdict, False, answer, reviewer)

    def _review(self, given: Verdict | int, accepted: bool, answer: str | None, reviewer: str | None) -> Verdict:
        verdict = self.verdict(given)
        review = new_review(verdict, accepted=accepted, answer=answer, reviewer=id_text("reviewer", reviewer))
        self.journal.add_review(verdict, review)
        return self.verdict(verdict)

    def withdraw_review(self, verdict: Verdict | int) -> Verdict:
        """Delete the reviews of this answer to this question, and return the verdict without them.

        Raises `InputError`, and deletes nothing, if one of them comes from a YAML file.
        """
        verdict = self.verdict(verdict)
        own = [stored for stored, match in self.reviews().matching(verdict) if match == "same"]
        if any(stored.id is None for stored in own):
            raise InputError("this review comes from the agent's YAML file: delete it there, under `reviews:`")
        self.journal.delete_reviews(own)
        return self.verdict(verdict)

    def waiting(self, most: int = 100) -> list[Verdict]:
        """Return the verdicts that were sent to review and still need one, newest first."""
        return self.journal.waiting(most, self.reviews())

    def stats(self) -> Rates:
        """Return the counts of verdicts and reviews, with `review_rate` and `overturn_rate`."""
        return self.journal.rates()

    def erase_user(self, user: Any) -> int:
        """Delete all that the journal holds about a user, and return the number of their verdicts.

        An answer that was overturned for this user stays unverified for others, as "disputed". Saved traces and
        exported files are not changed. Raises `InputError` if no user is given.
        """
        name = id_text("user", user)
        if not name:
            raise InputError("give the user to erase")
        return self.journal.erase_user(name)

    def export(self, file: Pathlike, rules: RuleSet | None = None) -> Path:
        """Write the rules, sources, settings and overturns as the `agent:` section of a YAML file. Returns its path.

        `rules` is an earlier state of this agent to write instead, as a tuning holds one.
        """
        rules = rules or self.configuration.rules()
        added = {"program_tools": rules.needed_program_tools(), "reviews": self.reviews(rules).for_export()}
        return write_pack(rules.settings.model_copy(update=added), file)

    def close(self) -> None:
        self._shelf.close()
        self.journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Agent with {len(self.settings.intents)} intents and {len(self.settings.sources)} sources>"

    def _index_of(self, contents: CorpusSnapshot, rules: RuleSet) -> Index:
        with self._lock:
            index = self._index
            if index is None or index.contents is not contents or index.embedders.refs != rules.embedders.refs:
                index = self._index = Index(contents, rules.embedders, self._shelf)
            return index

    def _check(self, sources: list[SourceSettings]) -> None:
        """A file that was named and cannot be read is an error. One in a folder is left out, with a note."""
        contents = self.contents(now=True)
        for source in sources:
            file = contents.files.get(source.path)
            if file and not file.read.documents:
                raise InputError(file.read.notes[0])


def _sources(given: Any, declared: Mapping[str, Any]) -> list[SourceSettings]:
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    return [source_of(one, declared) for one in (given if several else [] if given is None else [given])]


def _default_folder(pack: Path | None) -> Path:
    """It does not depend on the sources, so that reviews are not left behind when one is added."""
    return Path(".semcache", "_agents", pack.parent.name if pack else "_default")
