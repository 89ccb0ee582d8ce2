"""`SemanticCache`: the one face of lookups, asking and upkeep."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Self, Unpack

from workbench.cache import feedback, keeping, rechecking, upkeep
from workbench.cache.asking import Asker
from workbench.cache.chores import Chores
from workbench.cache.decision import Decider, compare
from workbench.cache.desk import Desk
from workbench.cache.labels import Pair
from workbench.cache.lookup import Finder
from workbench.cache.places import copy_entries, open_store
from workbench.cache.report import Report, report
from workbench.cache.request import PutArguments, Request, Setup, terms_of
from workbench.cache.result import Result
from workbench.cache.scope import ScopeArguments, digest, scope_of
from workbench.cache.sources import AnswerSource, Source, configured
from workbench.cache.store import Totals
from workbench.cache.streams import AsyncStream, Stream
from workbench.cache.upkeep import Stored, Which
from workbench.cache.versions import Versions
from workbench.cache.wishes import Wishes
from workbench.config.schema import Config
from workbench.conversation.chat import Conversation
from workbench.conversation.context import Contexts
from workbench.conversation.live import Lookup, with_fact
from workbench.errors import InputError, warn_once
from workbench.models.chat import ChatModel
from workbench.models.choice import chat_model
from workbench.progress import progress


class AskArguments(PutArguments, total=False):
    threshold: float | None
    refresh: bool
    fallback: Any
    chat: Conversation | None
    bypass: str | None
    verify: Callable[[], bool] | None


class SemanticCache:
    """A cache of answers in a folder or at a redis:// URL, which threads and processes may share.

    Keywords change settings: `SemanticCache("cache", threshold=0.9, capacity=10_000)`. Methods take the scope as
    keywords: model, system, params, history, user, key and version. Only questions of one scope are ever compared.
    """

    def __init__(self, folder: str | os.PathLike[str], config: Config | None = None, **settings: Any) -> None:
        self._versions, self.lookups = Versions(), dict[str, Lookup]()
        self.config = (config or Config()).with_settings(settings)
        self.store = open_store(folder)
        self.place = self.store.place
        self.folder = Path(".semcache/_redis" if self.store.relay else self.place).absolute()  # for what stays local
        self._finder, self._chores = Finder(self.store), Chores()
        self.desk = Desk(self.store, self._finder, self._chores)

    @classmethod
    def from_yaml(
        cls, file: str | os.PathLike[str], folder: str | os.PathLike[str], *, trust_code: bool = False
    ) -> Self:
        """Open a cache in `folder` that decides as the exported one did.

        A file that names a version function or a lookup as `module:function` is refused with a `ConfigError`, unless
        `trust_code` is True.
        """
        from workbench.config.files import read_config

        return cls(folder, read_config(file, trust_code=trust_code))

    @property
    def config(self) -> Config:
        return self.setup.config

    @config.setter
    def config(self, config: Config) -> None:
        versions = dict.fromkeys(self._versions.functions) | config.cache.versions
        decider = Decider(config.cache.model_copy(update={"versions": versions}))
        settings = decider.settings.model_copy(update={"embedders": decider.embedders.refs})
        pinned = config.model_copy(update={"cache": settings})
        contexts = Contexts(config.conversation, self.lookups, decider.embedders.one)
        self.setup = Setup(pinned, decider, digest(settings.decision()), self._versions, contexts)

    def configure(self, **settings: Any) -> None:
        """Change settings from now on. Entries stay."""
        self.config = self.config.with_settings(settings)

    def track(self, kind: str, function: Callable[..., Any]) -> None:
        """`function(id)` gives the present version of a key such as order:48213; if it fails, a lookup misses.

        The functions of the kinds "knowledge" and "model" take nothing, and their version holds for every entry.
        """
        self._versions.track(kind, function)
        if kind.casefold() not in (known := self.setup.decider.kinds.key_kinds) and kind.casefold()[:-1] in known:
            warn_once(f"no rule finds keys of the kind “{kind}”: did you mean “{kind[:-1]}”?")
        self.config = self.config

    def live_fact(
        self, name: str, lookup: Lookup, triggers: str | Iterable[str] = (), source: str | None = None
    ) -> None:
        """When a question has one of the trigger words, `lookup(question)` gives a value that enters the prompt and
        becomes the state version. Without triggers, this gives its function to a fact that the settings name."""
        self.config = with_fact(self.config, name, lookup, triggers, source)
        self.lookups[name] = lookup

    def export(self, file: str | os.PathLike[str]) -> Path:
        """Write the settings as YAML. An existing file keeps its other sections and its comments."""
        from workbench.config.exporting import write_config

        return write_config(self.config, file)

    def prepare(self) -> None:
        """Download and load now the models that lookups would otherwise load on first use."""
        decider = self.setup.decider
        for asked, stored in (("How do I pay?", "What is the way to pay?"), ("怎么付款", "如何付款")):
            decider.embedders.one(asked)
            compare(asked, stored)  # loads the language's dictionaries
        decider.meaning.verifier.entails("How do I pay?", "How can I pay?")

    def get(self, question: str, *, threshold: float | None = None, **scope: Unpack[ScopeArguments]) -> Result:
        """Look a question up. `threshold` replaces the least similarity for this call."""
        request = Request.of(question, self.setup, scope, threshold)
        return self._finder.note(request, self._finder.find(request))

    def explain(self, question: str, *, threshold: float | None = None, **scope: Unpack[ScopeArguments]) -> Result:
        """The same as `get`, but it leaves no mark, and a wording that was accepted before is reviewed afresh."""
        return self._finder.find(Request.of(question, self.setup, scope, threshold), remember=False)

    def put(self, question: str, answer: Any, **options: Unpack[PutArguments]) -> bool:
        """Store text or a JSON value, durably. False under a never-cache policy, or if its version is unknown."""
        return bool(self.put_many([(question, answer)], **options))

    def put_many(self, rows: Iterable[Any], **options: Unpack[PutArguments]) -> int:
        """Store (question, answer) pairs, all or none, embedded on all cores. Returns how many were stored."""
        given: Any = dict(options)
        terms, scope, setup = terms_of(given), scope_of(given), self.setup
        pairs = list(rows.itertuples(index=False) if hasattr(rows, "itertuples") else rows)
        for number, row in enumerate(pairs, 1):
            if isinstance(row, str | dict) or not hasattr(row, "__len__") or len(row) != 2:
                raise InputError(f"row {number} is not a (question, answer) pair")
        read = progress(pairs, "Reading") if len(pairs) > 10_000 else pairs
        return keeping.put(
            self.store, [(Request.of(text, setup, given, scope=scope), answer) for text, answer in read], terms
        )

    def ask(self, question: str, answer_fn: AnswerSource = None, **options: Unpack[AskArguments]) -> Result:
        """Answer from the cache, or else from `answer_fn`, and store that. Askers at the same time share one call.

        `answer_fn` takes the question, and may be async or a generator. It may also be a chat model, or None for
        the configured one. An answer that raised, was cut short, was empty or was abandoned is not stored.
        `refresh` computes a new answer and replaces the entry that would have been served.
        """
        return Stream(self.asker(question, answer_fn, options, whole=True)).result

    def stream(self, question: str, answer_fn: AnswerSource = None, **options: Unpack[AskArguments]) -> Stream:
        """`ask`, piece by piece."""
        return Stream(self.asker(question, answer_fn, options, whole=False))

    async def aask(self, question: str, answer_fn: AnswerSource = None, **options: Unpack[AskArguments]) -> Result:
        """`ask` for asyncio. It never blocks the loop."""
        stream = AsyncStream(self.asker(question, answer_fn, options, whole=True))
        async for _ in stream:
            pass
        return stream.result

    def astream(self, question: str, answer_fn: AnswerSource = None, **options: Unpack[AskArguments]) -> AsyncStream:
        """`stream` for asyncio."""
        return AsyncStream(self.asker(question, answer_fn, options, whole=False))

    def asker(self, question: str, source: AnswerSource, options: Mapping[str, Any], **more: Any) -> Asker:
        given: Any = dict(options)
        if chat := given.pop("chat", None):
            if not isinstance(chat, Conversation):
                raise InputError(f"chat should be a Conversation, not a {type(chat).__name__}")
            given |= {"user": chat.check_user(given.get("user"), given.get("tenant")), "tenant": chat.tenant}
        terms, threshold, refresh = terms_of(given), given.pop("threshold", None), given.pop("refresh", False)
        fallback, setup = given.pop("fallback", None), self.setup
        more |= {"bypass": given.pop("bypass", None), "verify": given.pop("verify", None)}
        wishes = Wishes(terms, threshold, refresh, fallback and chat_model(fallback), chat=chat, **more)
        return Asker(self.desk, setup, question, Source.of(source, given, setup.config.chat), wishes)

    def chat(
        self, source: ChatModel | None = None, /, **scope: Unpack[ScopeArguments]
    ) -> tuple[ChatModel, ScopeArguments]:
        """A chat model, by default the configured one, and its scope with the configured prompt and parameters."""
        return configured(self.config.chat, source, scope)

    def entries(self, most: int | None = 100, **which: Unpack[Which]) -> list[Stored]:
        """Live entries of every scope: the newest first, or with `like` the most similar."""
        return [Stored.of(*row) for row in islice(upkeep.select(self.store, self.setup, which, time.time()), most)]

    def invalidate(self, *, dry_run: bool = False, **which: Unpack[Which]) -> list[Stored]:
        """Delete the entries that meet all that is given, in every scope, and return them. Answers that are being
        computed for them will not be stored. With `dry_run`, only return them."""
        return upkeep.invalidate(self.store, self.setup, which, dry_run)

    def feedback(self, result: Result, right: bool) -> str:
        """A person's word on an answer. A wrong one is not served like that again. Returns what was done."""
        return feedback.feedback(self.store, self.setup, result, right)

    def recheck(
        self, agent: rechecking.Sources, *, renew: bool | Callable[[str], Any] = False, **which: Unpack[Which]
    ) -> rechecking.Recheck:
        """Drop the entries that an agent's sources no longer bear out. With `renew`, answer those afresh: by the
        agent, or by this function of the question."""
        return rechecking.recheck(self.store, self.setup, agent, renew, which)

    def labels(self) -> list[Pair]:
        """Those from feedback and from the tuner, as `tune` takes them."""
        return self.store.labels()

    def copy_to(self, place: str | os.PathLike[str], *, tenant: Any = None) -> int:
        """Copy the live entries and the labels to a folder or a Redis URL. Returns how many entries there were."""
        return copy_entries(self.store, place, self.setup, tenant)

    def stats(self) -> Totals:
        """Live entries, and the lookups, hits and savings of all processes since the history was last cleared."""
        return self.store.totals(time.time())

    def report(self, hours: float = 24) -> Report:
        """The last hours of all processes, over time, with alerts."""
        troubles = [f"{name} keeps failing" for name, breaker in list(self.desk.breakers.items()) if breaker.open]
        troubles += ["vector searches are slow or fail: exact matches only"] * self._finder.searches.open
        return report(self.store, self.config, hours, troubles)

    def wait(self) -> None:
        """Until refreshes, audits, prefetches and index builds in the background are done."""
        self._chores.wait()
        self.store.prepare()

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
        return f"<SemanticCache in {self.place}>"
