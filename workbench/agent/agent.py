"""`Agent`, the public class: its sources, questions, reviews and exports."""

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
from workbench.agent.follow_ups import ResolvedQuestion, resolve_follow_up
from workbench.agent.packs import absolute_path, parse_sources, write_pack
from workbench.agent.pipeline import QuestionPipeline
from workbench.agent.review_store import Journal, Rates
from workbench.agent.reviews import Reviews, new_review, stricter_review
from workbench.agent.tools.context import Case
from workbench.agent.tools.decorator import Tool
from workbench.agent.verdict import Verdict
from workbench.agent.verification import EvidenceVerifier, parse_value, spellings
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
from workbench.retrieval.metadata import Filter
from workbench.retrieval.records import Fetch
from workbench.retrieval.search import Passage, Retriever
from workbench.text.lexical_match import numbers, states
from workbench.tracing import Span

MAX_QUESTION_LENGTH = 10_000
Pathlike = str | os.PathLike[str]

_FILTERS = ("title", "source", "after", "before")


class Agent:
    """Answers questions from sources, and calls an answer verified only when its evidence passes the rules.

    Threads may share one agent.

    Args:
        pack: A folder or a YAML file of rules. Without one, every question is answered by searching the sources.
        sources: Files and folders. Each is a path, or a dict with `path` and what `add_sources` lets you declare.
        tools: Functions that are decorated with `@tool`.
        triples: A relation graph, as `add_triples` takes it.
        functions: Functions that act as tables, by the names that the pack lists among its sources.
        retrievers: Further rankings by name. Each takes a question, and returns file names with the best first.
        model: A chat model that also reads the passages: a name, a `ChatModel` or a function.
        folder: Where the index, the verdicts and the reviews are kept. By default it is under `.semcache/`.
        trust_code: Whether a YAML file may run the Python file of tools that it names. A folder is always trusted.
        **settings: Changes to the settings, as in `threshold=0.8`.

    Raises:
        ConfigError: The pack or a setting is invalid.
        InputError: A source does not exist, or a file that was named cannot be read.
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
        self.retrievers = dict(retrievers or {})
        self.configuration = AgentConfiguration()
        self.configuration.use(tools)
        self.configuration.functions.update(functions or {})
        self.model: ChatModel | None = None
        if isinstance(model, str):
            settings["chat"] = model  # A name is a setting, so that it is exported.
        elif model is not None:
            self.model = chat_model(model)
        if pack is not None:
            self.load(pack, trust_code=trust_code)
        self.configure(**settings)
        new_sources = parse_sources(sources, {})
        self.configuration.add_sources(new_sources)

        folder = folder or _default_folder(self.configuration.rules().pack.file)
        self.folder = Path(absolute_path(folder, Path.cwd()))
        self._index_store = IndexStore(self.folder)
        self.journal = Journal(self.folder)
        self._corpus = Corpus(self._index_store)
        self._index: Index | None = None
        self._index_lock = threading.Lock()
        if triples is not None:
            self.add_triples(triples)
        self._check_readable(new_sources)

    @classmethod
    def from_yaml(cls, file: Pathlike, sources: Any = None, *, trust_code: bool = False, **options: Any) -> Self:
        """Return an agent that decides as the exported one did.

        `sources` are added to those that the file names. The other arguments and the errors are those of `Agent`.
        """
        return cls(file, sources, trust_code=trust_code, **options)

    # Rules and settings.

    @property
    def settings(self) -> AgentSettings:
        """The present settings, including the intents and the sources."""
        return self.configuration.rules().settings

    @property
    def tools(self) -> Mapping[str, Tool]:
        """All tools by name: the built-in ones, the pack's and the program's."""
        return self.configuration.rules().tools

    def load(self, pack: Pathlike, *, trust_code: bool = False) -> None:
        """Use another pack. Sources that were added and settings that were changed stay.

        Args:
            pack: A folder or a YAML file of rules.
            trust_code: Whether a YAML file may run the Python file of tools that it names.

        Raises:
            ConfigError: The pack is invalid. The present one stays in use.
        """
        self.configuration.load(pack, trust_code)

    def configure(self, **settings: Any) -> None:
        """Change settings, as in `configure(threshold=0.8)`. Raises `ConfigError` for an unknown or invalid one."""
        self.configuration.change_settings(settings)

    def export(self, file: Pathlike, rules: RuleSet | None = None) -> Path:
        """Write the rules, sources, settings and overturns as the `agent:` section of a YAML file.

        Args:
            file: The YAML file. Its other sections are kept.
            rules: An earlier state of this agent to write instead, such as the one that a tuning holds.

        Returns:
            The path of the file.
        """
        rules = rules or self.configuration.rules()
        additions = {"program_tools": rules.needed_program_tools(), "reviews": self.reviews(rules).for_export()}
        return write_pack(rules.settings.model_copy(update=additions), file)

    # Sources.

    def add_sources(self, sources: Any, **declared: Any) -> None:
        """Add files and folders.

        Args:
            sources: A path, a dict that has `path`, or a list of these.
            **declared: What holds for all of them: `title`, `date`, `timeless`, `authority`, `permission` or `role`.

        Raises:
            InputError: A path does not exist, or a file that was named cannot be read. No new source is then added.
        """
        new_sources = parse_sources(sources, declared)
        existing_paths = {source.path for source in self.settings.sources}
        self.configuration.add_sources(new_sources)
        try:
            self._check_readable(new_sources)
        except BaseException:
            for source in new_sources:
                if source.path not in existing_paths:
                    self.configuration.remove_source(source.path)
            raise

    def add_function(self, name: str, fetch: Fetch, **declared: Any) -> None:
        """Add a function that acts as a live table.

        Args:
            name: The name of the table.
            fetch: Takes a key, and returns a dict, a text or None. It is called again to check what a tool cites.
            **declared: The same as for `add_sources`.
        """
        source = validated(SourceSettings, {"path": name, **declared})
        self.configuration.functions[name] = fetch
        self.configuration.add_sources([source])

    def add_triples(self, triples: Any, **declared: Any) -> None:
        """Add a relation graph.

        Args:
            triples: Rows of subject, relation and object, a file, or a networkx graph. Unless they are a table file
                already, they are written to a CSV file in the agent's folder, which the evidence then cites.
            **declared: The same as for `add_sources`.

        Raises:
            InputError: The triples cannot be read.
        """
        rows = read_triples(triples)
        if isinstance(triples, str | os.PathLike) and not str(triples).lower().endswith(".json"):
            self.add_sources(triples, **declared)
            return
        table = io.StringIO()
        csv.writer(table).writerows([Triple._fields, *rows])
        file = self.folder / f"triples-{content_hash(table.getvalue())[:8]}.csv"
        if not file.exists():
            write_output(file, table.getvalue(), (".csv",))
        self.add_sources(file, **declared)

    def remove_source(self, path: Pathlike) -> None:
        """Remove a file, folder or function that was added. Raises `InputError` if it was not."""
        # A function is known by its name, and a file by its absolute path.
        for name in (str(path), absolute_path(path, Path.cwd())):
            if self.configuration.remove_source(name):
                return
        raise InputError(f"{path} is not among the sources that were added")

    def contents(self, *, now: bool = False) -> CorpusSnapshot:
        """Return the sources as they are, with `.documents`, and `.notes()` on what could not be read.

        Args:
            now: Whether to scan every file for changes, even if there are many and the last scan was recent.
        """
        return self._corpus.contents(self.settings.sources, self.configuration.functions, now=now)

    def version(self) -> str:
        """Return a text that changes with the sources and the overturns: `cache.track("knowledge", agent.version)`."""
        return self.contents().version() + self.reviews().version()

    # Questions.

    def ask(
        self,
        question: str,
        *,
        user: Any = None,
        refresh: bool = False,
        chat: Conversation | None = None,
        **filters: Any,
    ) -> Verdict:
        """Answer a question from the sources, and record the verdict.

        Args:
            question: The question, in English or Chinese.
            user: Who is asking. Only the sources that this user may read are used.
            refresh: Whether to run the tools even if a verdict is cached.
            chat: A conversation. A follow-up is completed from its earlier turns and from the user's memory.
            **filters: Limits on the documents: `title`, `source`, `after` and `before`.

        Returns:
            The verdict. It has an `answer` only if its `status` is "verified". Otherwise, read its `reason`.

        Raises:
            InputError: The question is empty or too long, or a filter is invalid.
        """
        pipeline, verdict = self._run(question, user, filters, chat, self.journal, refresh)
        verdict = pipeline.record(verdict, self.journal)
        if chat:
            chat.add(verdict.question, verdict.answer or verdict.reason)
        return verdict

    def search(self, question: str, k: int = 5, *, user: Any = None, **filters: Any) -> list[Passage]:
        """Return the passages that fit a question, best first. Each has `.source` and `.text`.

        Args:
            question: The question.
            k: The greatest number of passages to return.
            user: Who is asking. Only the sources that this user may read are searched.
            **filters: The same as for `ask`.

        Raises:
            InputError: The question, `k` or a filter is invalid.
        """
        if not (isinstance(k, int) and k > 0):
            raise InputError(f"k should be a positive whole number, not {k!r}")
        passages = self.pipeline(question, user, filters).case.search(k=k)
        if self._corpus.has_changed(passage.source for passage in passages):
            self.contents(now=True)
            passages = self.pipeline(question, user, filters).case.search(k=k)
        return passages

    def recheck(self, verdict: Verdict | Pathlike) -> Verdict:
        """Check a verdict's evidence again, as of today and with this agent's functions, permissions and declarations.

        Args:
            verdict: A verdict, or a file that `Verdict.save` wrote.

        Returns:
            The new verdict. It is verified only if the old one was, and with the same answer.

        Raises:
            InputError: The file cannot be read, or is not a saved trace.
        """
        original = verdict if isinstance(verdict, Verdict) else saved_traces.load(verdict)
        principals = self.configuration.rules().principals(id_text("user", original.known["user"]))
        verifier = EvidenceVerifier(self.contents(now=True), principals)
        as_of_today = replace(original, known={**original.known, "today": datetime.date.today()})
        rechecked = saved_traces.without_upgrade(original, as_of_today.arbitrated(verifier=verifier))
        claim_pairs = zip(original.claims, rechecked.claims, strict=True)
        if any(old.finding.evidence and not new.finding.evidence for old, new in claim_pairs):
            # The old trace shows text that this user may no longer read.
            return self.reviews().applied_to(replace(rechecked, trace=Span("recheck")))
        rechecked = self.reviews().applied_to(rechecked)
        if original.journal_folder == str(self.folder):
            return rechecked
        return stricter_review(original, rechecked)

    def supports(self, question: str, answer: str, user: Any = None) -> Support:
        """Return what the sources say now, and whether a cached answer states the same facts. Nothing is recorded.

        Raises:
            InputError: A source no longer exists.
        """
        if len(question) > MAX_QUESTION_LENGTH:
            return Support(None, False)
        for source in self.settings.sources:
            if source.path not in self.configuration.functions and not Path(source.path).exists():
                raise InputError(f"the source {source.path} is not there: put it back, or remove it from the agent")
        _, verdict = self._run(question, user, {})
        if verdict.status != "verified" or not verdict.intent:
            return Support(None, False)
        if answer == verdict.answer:
            return Support(verdict.answer, True)
        requirements = verdict.intent.needs()
        for fact in verdict.facts.values():
            if not any(states(answer, name) for name in spellings(fact.value, requirements[fact.name])):
                return Support(verdict.answer, False)
        supported_text = " ".join([question, verdict.answer or "", *(evidence.quote for evidence in verdict.evidence)])
        return Support(verdict.answer, numbers(answer) <= numbers(supported_text))

    def pipeline(
        self,
        question: str,
        user: Any,
        filters: Mapping[str, Any],
        rules: RuleSet | None = None,
        chat: Conversation | None = None,
    ) -> QuestionPipeline:
        """Prepare a question without running it. The tuner and the probes use this to ask without recording.

        `rules` replaces the present rules. The other arguments and the errors are those of `ask`.
        """
        if len(check_question(question)) > MAX_QUESTION_LENGTH:
            raise InputError(f"the question is longer than {MAX_QUESTION_LENGTH:,} characters")
        rule_set = rules or self.configuration.rules()
        user_name = chat.check_user(user) if chat else id_text("user", user)
        contents = self._corpus.contents(rule_set.settings.sources, self.configuration.functions)
        trace = Span("ask")
        known: dict[str, Value] = {"question": question, "user": user_name, "today": datetime.date.today()}
        resolved = ResolvedQuestion(question)
        if chat:
            with trace.child("memory", input=question) as span:
                resolved = resolve_follow_up(question, chat, rule_set.intents, known, span)
                known["question"] = resolved.question
                span.attributes["output"] = resolved.question
        case = Case(
            known=known,
            settings=rule_set.settings,
            contents=contents,
            filter=_parse_filters(rule_set.principals(user_name), filters),
            index=lambda: self._index_for(contents, rule_set),
            retrievers=self.retrievers,
            model=self._chat_model(rule_set),
        )
        return QuestionPipeline(
            rules=rule_set,
            case=case,
            reviews=lambda: self.reviews(rule_set),
            pack_problem=self.configuration.problem,
            trace=trace,
            resolved=resolved,
            original_question=question,
        )

    def _run(
        self,
        question: str,
        user: Any,
        filters: Mapping[str, Any],
        chat: Conversation | None = None,
        journal: Journal | None = None,
        refresh: bool = False,
    ) -> tuple[QuestionPipeline, Verdict]:
        """Run the pipeline, and run it once more if a cited file has changed.

        A large folder is not scanned before every question, but the files that a verdict cites always are.
        """
        pipeline = self.pipeline(question, user, filters, chat=chat)
        verdict = pipeline.verdict(journal, refresh)
        cited = (evidence.source for claim in verdict.claims for evidence in claim.finding.evidence)
        if self._corpus.has_changed(cited):
            self.contents(now=True)
            pipeline = self.pipeline(question, user, filters, chat=chat)
            verdict = pipeline.verdict(journal, refresh)
        return pipeline, verdict

    # Reviews.

    def reviews(self, rules: RuleSet | None = None) -> Reviews:
        """Return the reviews in force: those in the settings, by default the present ones, and in the journal."""
        rules = rules or self.configuration.rules()
        return Reviews(rules.settings.reviews, self.journal.reviews())

    def verdict(self, verdict: Verdict | int) -> Verdict:
        """Return one of this agent's verdicts, given as itself or by its id, in its present review state.

        Raises:
            InputError: The journal does not hold the verdict.
        """
        if isinstance(verdict, int):
            verdict = self.journal.verdict(verdict)
        elif not (isinstance(verdict, Verdict) and self.journal.holds(verdict)):
            raise InputError("give a verdict of this agent, or its id")
        return self.reviews().applied_to(verdict)

    def accept(self, verdict: Verdict | int, answer: str | None = None, *, reviewer: str | None = None) -> Verdict:
        """Record that a person agrees with the answer, with the proposal, or that there is no answer.

        An overturned verdict stays overturned. Use `withdraw_review` to undo an overturn.

        Args:
            verdict: A verdict of this agent, or its id.
            answer: The reviewer's own answer. If it differs from the agent's, the review is an overturn.
            reviewer: The reviewer's name.

        Returns:
            The verdict in its new review state.

        Raises:
            InputError: The journal does not hold the verdict.
        """
        return self._add_review(verdict, True, answer, reviewer)

    def overturn(self, verdict: Verdict | int, answer: str | None = None, *, reviewer: str | None = None) -> Verdict:
        """Record that the answer is wrong.

        That answer from that evidence is not verified again, for any user or any rewording of the question.

        Args:
            verdict: A verdict of this agent, or its id.
            answer: The right answer. Like `reviewer`, it is shown only to the user who asked.
            reviewer: The reviewer's name.

        Returns:
            The verdict in its new review state.

        Raises:
            InputError: The journal does not hold the verdict.
        """
        return self._add_review(verdict, False, answer, reviewer)

    def _add_review(self, verdict: Verdict | int, accepted: bool, answer: str | None, reviewer: str | None) -> Verdict:
        verdict = self.verdict(verdict)
        review = new_review(verdict, accepted=accepted, answer=answer, reviewer=id_text("reviewer", reviewer))
        self.journal.add_review(verdict, review)
        return self.verdict(verdict)

    def withdraw_review(self, verdict: Verdict | int) -> Verdict:
        """Delete the reviews of this answer to this question, and return the verdict without them.

        Raises:
            InputError: The journal does not hold the verdict, or a review comes from a YAML file. Nothing is deleted.
        """
        verdict = self.verdict(verdict)
        reviews = [stored for stored, match in self.reviews().matching(verdict) if match == "same"]
        if any(stored.id is None for stored in reviews):
            raise InputError("this review comes from the agent's YAML file: delete it there, under `reviews:`")
        self.journal.delete_reviews(reviews)
        return self.verdict(verdict)

    def waiting(self, most: int = 100) -> list[Verdict]:
        """Return up to `most` verdicts that were sent to review and still need one, newest first."""
        return self.journal.waiting(most, self.reviews())

    def stats(self) -> Rates:
        """Return the counts of verdicts and reviews, with `review_rate` and `overturn_rate`."""
        return self.journal.rates()

    def erase_user(self, user: Any) -> int:
        """Delete all that the journal holds about a user, and return the number of their verdicts.

        An answer that was overturned for this user stays unverified for others, as "disputed". Saved traces and
        exported files are not changed.

        Raises:
            InputError: No user is given.
        """
        name = id_text("user", user)
        if not name:
            raise InputError("give the user to erase")
        return self.journal.erase_user(name)

    # Resources.

    def close(self) -> None:
        """Close the index and the journal. A `with` block does this at its end."""
        self._index_store.close()
        self.journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Agent with {len(self.settings.intents)} intents and {len(self.settings.sources)} sources>"

    def _chat_model(self, rules: RuleSet) -> ChatModel | None:
        if self.model:
            return self.model
        name = rules.settings.models.chat
        return chat_model(name) if name else None

    def _index_for(self, contents: CorpusSnapshot, rules: RuleSet) -> Index:
        """Return the search index, and make a new one if the sources or the embedders have changed."""
        with self._index_lock:
            index = self._index
            if index is None or index.contents is not contents or index.embedders.refs != rules.embedders.refs:
                index = Index(contents, rules.embedders, self._index_store)
                self._index = index
            return index

    def _check_readable(self, sources: list[SourceSettings]) -> None:
        """Raise `InputError` if a file that was named cannot be read. One in a folder is only left out, with a note."""
        contents = self.contents(now=True)
        for source in sources:
            file = contents.files.get(source.path)
            if file and not file.loaded.documents:
                raise InputError(file.loaded.notes[0])


def _parse_filters(principals: frozenset[str], filters: Mapping[str, Any]) -> Filter:
    """Validate the filter keywords of a question, and combine them with the user's permissions."""
    if unknown := filters.keys() - set(_FILTERS):
        raise InputError(f"unknown argument {min(unknown)!r}; the filters are {', '.join(_FILTERS)}")
    conditions: dict[str, Any] = {name: str(value) for name, value in filters.items() if value is not None}
    for name in ("after", "before"):
        if name in conditions:
            conditions[name] = parse_value(conditions[name], "date")
    return Filter(principals, **conditions)


def _default_folder(pack_file: Path | None) -> Path:
    """Name the folder after the pack and not after the sources, so that adding a source keeps the reviews."""
    return Path(".semcache", "_agents", pack_file.parent.name if pack_file else "_default")
