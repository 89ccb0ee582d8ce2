"""`SemanticCache`: the exact tier, then the nearest candidates in the scope, then the decision."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import aclosing, closing
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, Self, Unpack

from workbench.cache.answers import Draft, Stream, encode
from workbench.cache.decision import LONGEST_COMPARED, Candidate, Decider, compare
from workbench.cache.result import Result
from workbench.cache.scope import Scope, ScopeArguments, digest, scope_of
from workbench.cache.sqlite import SqliteStore
from workbench.cache.store import Cost, Entry, Lookup, NewEntry, Search, Store, Totals
from workbench.config.schema import Config
from workbench.errors import InputError, StoreError
from workbench.inputs import check_question
from workbench.models.chat import ChatModel
from workbench.text.normal import language_of, normalise
from workbench.tracing import Span

AnswerSource = Callable[[str], Any] | ChatModel | None
_FREE = Cost()


class _Setup(NamedTuple):
    """Swapped whole, so that a lookup never sees half of a change of settings."""

    config: Config
    decider: Decider
    digest: bytes


class SemanticCache:
    """A cache of answers in a folder, which threads and processes may share.

    Keywords change settings: `SemanticCache("cache", threshold=0.9, capacity=10_000)`. Methods take the scope as
    keywords: model, system, params, history, user, key and version. Only questions of one scope are ever compared.
    """

    def __init__(self, folder: str | os.PathLike[str], config: Config | None = None, **settings: Any) -> None:
        self.config = (config or Config()).with_settings(settings)
        self.folder = Path(folder).expanduser().absolute()
        self.store: Store = SqliteStore(self.folder)

    @classmethod
    def from_yaml(cls, file: str | os.PathLike[str], folder: str | os.PathLike[str]) -> Self:
        """A cache in `folder` that decides as the exported one did."""
        from workbench.config.files import read_config

        return cls(folder, read_config(file))

    @property
    def config(self) -> Config:
        return self._setup.config

    @config.setter
    def config(self, config: Config) -> None:
        decider = Decider(config.cache)
        settings = config.cache.model_copy(update={"embedders": decider.embedders.refs})
        self._setup = _Setup(config.model_copy(update={"cache": settings}), decider, digest(settings.decision()))

    def configure(self, **settings: Any) -> None:
        """Change settings from now on. Entries stay."""
        self.config = self.config.with_settings(settings)

    def export(self, file: str | os.PathLike[str]) -> Path:
        from workbench.config.files import write_config

        return write_config(self.config, file)

    def prepare(self) -> None:
        """Download and load now the models that lookups would otherwise load on first use."""
        decider = self._setup.decider
        for asked, stored in (("How do I pay?", "What is the way to pay?"), ("怎么付款", "如何付款")):
            decider.embedders.one(asked)
            compare(asked, stored)  # loads the language's dictionaries
        decider.meaning.verifier.entails("How do I pay?", "How can I pay?")

    def get(self, question: str, *, threshold: float | None = None, **scope: Unpack[ScopeArguments]) -> Result:
        """Look a question up. `threshold` replaces the least similarity for this call."""
        return self._note(self._find(question, scope_of(scope), threshold, remember=True))

    def explain(self, question: str, *, threshold: float | None = None, **scope: Unpack[ScopeArguments]) -> Result:
        """The same as `get`, but it leaves no mark, and a wording that was accepted before is reviewed afresh."""
        return self._find(question, scope_of(scope), threshold, remember=False)

    def put(self, question: str, answer: Any, *, ttl: float | None = None, **scope: Unpack[ScopeArguments]) -> bool:
        """Store text or a JSON value, durably. False if a policy says that this question is never cached."""
        return bool(self._store([(question, answer)], scope_of(scope), ttl))

    def put_many(self, rows: Iterable[Any], *, ttl: float | None = None, **scope: Unpack[ScopeArguments]) -> int:
        """Store (question, answer) pairs, all or none, embedded on all cores. Returns how many were stored."""
        pairs = list(rows.itertuples(index=False) if hasattr(rows, "itertuples") else rows)
        for number, row in enumerate(pairs, 1):
            if isinstance(row, str | dict) or not hasattr(row, "__len__") or len(row) != 2:
                raise InputError(f"row {number} is not a (question, answer) pair")
        return self._store(pairs, scope_of(scope), ttl)

    def ask(self, question: str, answer_fn: AnswerSource = None, **options: Any) -> Result:
        """Answer from the cache, or else from `answer_fn`, and store that. Takes the options of `stream`."""
        return self.stream(question, answer_fn, **options).result

    def stream(
        self,
        question: str,
        answer_fn: AnswerSource = None,
        *,
        ttl: float | None = None,
        threshold: float | None = None,
        refresh: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> Stream:
        """`ask`, piece by piece.

        `answer_fn` takes the question, and may be async or a generator. It may also be a chat model, or None for
        the configured one. An answer that raised, was cut short, was empty or was abandoned is not stored.
        `refresh` computes a new answer and replaces the entry that would have been served.
        """
        from workbench.models.function import pieces_of

        call, where = self._source(question, answer_fn, scope, ttl)
        found = self._consult(question, where, threshold, refresh)

        def run() -> Generator[Any, None, Result]:
            if found.hit:
                yield found.answer
                return found
            with found.trace.child("answer") as span, closing(pieces_of(call())) as pieces:
                draft = Draft(question, span)
                yield from filter(draft.add, pieces)
            return self._keep(found, draft, where, ttl)

        return Stream(found.hit, run())

    async def aask(
        self,
        question: str,
        answer_fn: AnswerSource = None,
        *,
        ttl: float | None = None,
        threshold: float | None = None,
        refresh: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> Result:
        """`ask` for asyncio. It never blocks the loop."""
        import asyncio

        from workbench.models.function import async_pieces_of

        call, where = self._source(question, answer_fn, scope, ttl)
        found = await asyncio.to_thread(self._consult, question, where, threshold, refresh)
        if found.hit:
            return found
        draft = Draft(question, found.trace.child("answer"))
        async with aclosing(async_pieces_of(call)) as pieces:
            async for piece in pieces:
                draft.add(piece)
        return await asyncio.to_thread(self._keep, found, draft, where, ttl)

    def stats(self) -> Totals:
        """Live entries, and the lookups, hits and savings of all processes since the history was last cleared."""
        return self.store.totals(time.time())

    def clear(self, *, history: bool = False) -> int:
        """Delete all entries, and with `history` the remembered lookups too. Labels stay. Returns the count."""
        return self.store.clear(history)

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self.stats().entries

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<SemanticCache in {self.folder}>"

    def _find(self, question: str, scope: Scope, threshold: float | None, remember: bool) -> Result:
        check_question(question)
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise InputError(f"threshold should be between 0 and 1, not {threshold!r}")
        config, decider, settings = self._setup
        with Span("lookup", {"input": question}) as trace:
            if policy := decider.policy(question, only="never"):
                return Result(question, False, f"the policy “{policy.name}” says never to cache this", trace)
            now, wording = time.time(), digest(normalise(question))
            with trace.child("exact"):
                known = self.store.exact(scope, wording, settings if remember else b"", now)
            if known and known[1] is None:
                return _hit(question, known[0], "the same question", trace, "exact", 1.0)
            if (
                known
                and known[1] is not None
                and known[1] >= (config.cache.threshold if threshold is None else threshold)
            ):
                return _hit(question, known[0], "a rewording that was accepted before", trace, "exact", known[1])
            if len(question) > LONGEST_COMPARED:
                return Result(question, False, "a prompt this long has to repeat exactly, and this one is new", trace)
            language, embedders = language_of(question), decider.embedders
            with trace.child("embed"):
                search = Search(
                    language,
                    embedders.of(language).space,
                    embedders.one(question),
                    config.cache.candidates,
                    embedders.many,
                )
            with trace.child("search") as span:
                near = self.store.nearest(scope, search, now)
                span.attributes["output"] = [entry.question for entry, _ in near]
            with trace.child("decide") as span:
                candidates = [Candidate(entry.question, vector, entry.answer) for entry, vector in near]
                decision = decider.decide(question, search.vector, candidates, threshold)
                span.attributes["output"] = decision.reason
            if not (match := decision.match):
                similarity = decision.reviews[0].similarity if decision.reviews else None
                return Result(question, False, decision.reason, trace, similarity=similarity, reviews=decision.reviews)
            entry = near[match.place].entry
            if remember:
                self.store.accept(scope, wording, settings, entry.id, match.similarity)
            hit = _hit(question, entry, decision.reason, trace, "semantic", match.similarity)
            return replace(hit, reviews=decision.reviews)

    def _note(self, found: Result) -> Result:
        # Only a never-cache policy turns a question away before the exact tier. Its text stays off the disk.
        text = found.question if found.trace.children and len(found.question) <= LONGEST_COMPARED else ""
        lookup = Lookup(time.time(), text, found.tier, found.entry if found.hit else None, found.seconds, found.cost)
        self.store.record(lookup, self.config.cache.history)
        return found

    def _consult(self, question: str, scope: Scope, threshold: float | None, refresh: bool) -> Result:
        found = self._find(question, scope, threshold, remember=True)
        if refresh:
            found = Result(question, False, "a fresh answer was asked for", found.trace, entry=found.entry)
        return self._note(found)

    def _source(
        self, question: str, source: AnswerSource, scope: ScopeArguments, ttl: float | None
    ) -> tuple[Callable[[], Any], Scope]:
        """How to get a fresh answer, and the scope that it belongs to."""
        _check_ttl(ttl)
        if source is None:
            source, scope = self.chat(**scope)
        if not isinstance(source, ChatModel):
            if not callable(source):
                raise InputError(f"answer_fn should be a function or a chat model, not a {type(source).__name__}")
            return lambda: source(question), scope_of(scope)
        system = [{"role": "system", "content": scope["system"]}] if scope.get("system") else []
        messages = [*system, *(scope.get("history") or []), {"role": "user", "content": question}]
        return lambda: source.stream(messages, scope.get("params") or {}), scope_of({**scope, "model": source.name})

    def chat(
        self, source: ChatModel | None = None, /, **scope: Unpack[ScopeArguments]
    ) -> tuple[ChatModel, ScopeArguments]:
        """A chat model, by default the configured one, and its scope with the configured prompt and parameters."""
        from workbench.models.choice import chat_model

        chat = self.config.chat
        model = source or chat_model(chat.changed({"model": scope["model"]}) if scope.get("model") else chat)
        system = chat.system if scope.get("system") is None else scope["system"]
        return model, {
            **scope,
            "model": model.name,
            "system": system,
            "params": {**chat.params, **(scope.get("params") or {})},
        }

    def _keep(self, miss: Result, draft: Draft, scope: Scope, ttl: float | None) -> Result:
        """Store a fresh answer if it is fit to be. The caller gets it either way."""
        answer, cost, problem = draft.finish()
        stored = False
        if not problem:
            try:
                with miss.trace.child("store"):
                    stored = bool(self._store([(miss.question, answer)], scope, ttl, cost, miss.entry))
            except (InputError, StoreError) as error:
                problem = str(error)
        draft.span.attributes["dollars"] = self.config.chat.price(cost.input_tokens, cost.output_tokens)
        miss.trace.attributes["output"] = answer if isinstance(answer, str) else repr(answer)
        miss.trace.end()
        reason = f"{miss.reason}; not stored: {problem}" if problem else miss.reason
        return replace(miss, answer=answer, cost=cost, stored=stored, reason=reason, entry=None)

    def _store(
        self, pairs: list[Any], scope: Scope, ttl: float | None, cost: Cost = _FREE, replaces: int | None = None
    ) -> int:
        _check_ttl(ttl)
        config, decider, _ = self._setup
        rows = [(check_question(question), encode(answer)) for question, answer in pairs]
        rows = [row for row in rows if not decider.policy(row[0], only="never")]
        compared = [question for question, _ in rows if len(question) <= LONGEST_COMPARED]
        vectors = dict(zip(compared, decider.embedders.many(compared), strict=True))
        now, lifetime = time.time(), ttl or config.cache.ttl
        entries = []
        for question, answer in rows:
            language = language_of(question) if question in vectors else None
            space = decider.embedders.of(language).space if language else ""
            wording, expires = digest(normalise(question)), lifetime and now + lifetime
            entries.append(
                NewEntry(wording, question, answer, language or "", space, vectors.get(question), expires, cost)
            )
        self.store.put(scope, entries, config.cache.capacity, now, replaces)
        return len(entries)


def _hit(question: str, entry: Entry, reason: str, trace: Span, tier: Any, similarity: float) -> Result:
    answer = trace.attributes["output"] = json.loads(entry.answer)
    return Result(
        question, True, reason, trace, answer, entry.question, similarity, tier, (), entry.cost, False, entry.id
    )


def _check_ttl(ttl: object) -> None:
    if ttl is not None and not (isinstance(ttl, int | float) and ttl > 0):
        raise InputError(f"ttl should be a positive number of seconds, not {ttl!r}")
