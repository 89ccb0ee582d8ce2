"""`SemanticCache`, the public class of the cache."""

from __future__ import annotations

import copy
import os
import time
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any, Self, Unpack

from workbench._core.inputs import check_question
from workbench._core.progress import progress
from workbench.cache import invalidation
from workbench.cache.ask import AskPipeline, Question, SharedState
from workbench.cache.background import BackgroundTasks, preview
from workbench.cache.copying import copy_entries
from workbench.cache.decision import Decider, compare
from workbench.cache.feedback import apply_feedback
from workbench.cache.invalidation import EntryCriteria, StoredEntry
from workbench.cache.policy import CachePolicy, pop_write_options
from workbench.cache.recheck import AnswerChecker, RecheckReport, recheck_entries
from workbench.cache.report import Report, report
from workbench.cache.request import AskArguments, AskOptions, LoadShedder, PutArguments
from workbench.cache.result import Result
from workbench.cache.scope import ScopeArguments, scope_of
from workbench.cache.singleflight import SingleFlight
from workbench.cache.stores.base import Totals
from workbench.cache.stores.factory import open_store
from workbench.cache.stores.labels import Pair
from workbench.cache.streams import AsyncStream, Stream
from workbench.cache.upstream import AnswerSource, Upstream, configured_model
from workbench.cache.versions import VersionTracker
from workbench.cache.write import PendingAnswer
from workbench.config.root import Config
from workbench.conversation.conversation import Conversation
from workbench.conversation.live_facts import Lookup, with_fact
from workbench.conversation.prompt import ContextBuilder
from workbench.errors import InputError, warn_once
from workbench.models.chat import ChatModel
from workbench.models.embedder import Embedders
from workbench.models.resolve import chat_model

_ROWS_WITH_PROGRESS = 10_000


class SemanticCache:
    """A cache that answers a question, or a rewording of it, with a stored answer.

    Threads and processes may share it, also across a fork. Questions are compared only within one scope, which the
    keywords of `ask` describe.

    Args:
        folder: A folder, which is created if necessary, or a redis:// or rediss:// URL.
        config: The settings. The defaults are safe and need no tuning.
        settings: Changes to the settings by name, such as `threshold=0.9` or `capacity=10_000`.

    Attributes:
        place: The folder or the URL, without any password.
        folder: The local folder for what is not kept in Redis, such as memory.
        store: The storage backend.
        version_functions: The functions that `track` registered, by kind of key.
        lookups: The functions that `live_fact` registered, by name.

    Raises:
        ConfigError: A setting is unknown or invalid.
        StoreError: The folder or the server cannot be used.
    """

    def __init__(self, folder: str | os.PathLike[str], config: Config | None = None, **settings: Any) -> None:
        config = (config or Config()).with_settings(settings)
        self.version_functions: dict[str, Callable[..., Any]] = {}
        self.lookups: dict[str, Lookup] = {}
        self.store = open_store(folder)
        self.place = self.store.place
        self.folder = Path(".semcache/_redis" if self.store.relay else self.place).absolute()
        self._shared = SharedState(self.store, SingleFlight(self.store))
        self._background = BackgroundTasks()
        self.config = config

    @classmethod
    def from_yaml(
        cls, file: str | os.PathLike[str], folder: str | os.PathLike[str], *, trust_code: bool = False
    ) -> Self:
        """Open a cache in `folder` that decides as the one that exported `file` did.

        Raises:
            ConfigError: The file is invalid, or it names code as `module:function` and `trust_code` is False.
        """
        from workbench.config.loading import read_config

        return cls(folder, read_config(file, trust_code=trust_code))

    # Asking and storing.

    def ask(self, question: str, answer_fn: AnswerSource = None, **options: Unpack[AskArguments]) -> Result:
        """Answer from the cache. On a miss, call `answer_fn` and store its answer.

        Equivalent requests that arrive at the same time share one call. An answer is not stored if it is empty,
        incomplete or an error message, or if the question is about live state, asks for an action or for a random
        result, or is about the asker's own data without a `user`, `key` or `version`. The result says why.

        Args:
            question: The question, in English or Chinese.
            answer_fn: A function of the question, which may be async or a generator; or a chat model; or None for the
                configured chat model. The answer must be text or a JSON value.
            model: The name of what answers. Without it, only the same function gets the answer again.
            system: The system prompt.
            params: Generation parameters, such as the temperature.
            history: The earlier messages of the conversation.
            user: The only user who may get this answer.
            tenant: The only tenant who may get this answer.
            key: A business key that the answer is about, such as "order:48213".
            version: The version of the state behind the answer. Another version is a miss.
            ttl: The seconds that the answer lives. With it, any kind of question and answer is stored.
            lifetime: A lifetime class in place of the detected one: "live", "fast", "slow" or "static".
            tags: One or more tags by which the entry can be invalidated.
            confidence: How far the answer is trusted, from 0 to 1.
            threshold: The least similarity for this call, in place of the setting.
            refresh: Whether to compute a new answer, which replaces the one that would have been served.
            fallback: A chat model that answers if the first one is unavailable.
            chat: A `Conversation` that supplies the history and the user, and records this turn.
            bypass: A reason to call `answer_fn` without looking anything up or storing anything.
            verify: A function that is called before the answer is stored. If it returns False, nothing is stored.

        Returns:
            A `Result` with the `answer`, whether it was a `hit`, and the `reason`.

        Raises:
            InputError: The question or an option is invalid.
            ModelError: The chat model failed. An exception from `answer_fn` is raised as it is.
        """
        pipeline = self._pipeline
        return pipeline.ask(_question(pipeline, question, answer_fn, options))

    def stream(self, question: str, answer_fn: AnswerSource = None, **options: Unpack[AskArguments]) -> Stream:
        """Do `ask`, and return an iterator over the pieces of the answer. Its `result` is the `Result`."""
        pipeline = self._pipeline
        return Stream(pipeline, _question(pipeline, question, answer_fn, options, streaming=True))

    async def aask(self, question: str, answer_fn: AnswerSource = None, **options: Unpack[AskArguments]) -> Result:
        """Do `ask` without blocking the event loop."""
        stream = self.open_stream(question, answer_fn, options, streaming=False)
        async for _ in stream:
            pass
        return stream.result

    def astream(self, question: str, answer_fn: AnswerSource = None, **options: Unpack[AskArguments]) -> AsyncStream:
        """Do `stream` for `async for`."""
        return self.open_stream(question, answer_fn, options, streaming=True)

    def get(self, question: str, *, threshold: float | None = None, **scope: Unpack[ScopeArguments]) -> Result:
        """Look a question up, and compute nothing.

        Args:
            question: The question.
            threshold: The least similarity for this call, in place of the setting.
            scope: model, system, params, history, user, tenant, key and version, as for `ask`.

        Returns:
            A `Result`, whose `answer` is None on a miss. A fault in the cache is a miss with the cause "fault".

        Raises:
            InputError: The question or an option is invalid.
        """
        pipeline = self._pipeline
        request = pipeline.policy.classify(question, scope, threshold=threshold)
        return pipeline.lookup.record(request, pipeline.lookup.find(request))

    def explain(self, question: str, *, threshold: float | None = None, **scope: Unpack[ScopeArguments]) -> Result:
        """Do `get` without recording anything. A rewording that was accepted before is decided again."""
        pipeline = self._pipeline
        return pipeline.lookup.find(pipeline.policy.classify(question, scope, threshold=threshold), read_only=True)

    def put(self, question: str, answer: Any, **options: Unpack[PutArguments]) -> bool:
        """Store an answer durably, even for a question that `ask` would not store.

        Args:
            question: The question.
            answer: Text or a JSON value.
            options: The scope, ttl, lifetime, tags and confidence, as for `ask`.

        Returns:
            True, or False if a policy says never to cache the question or its version is unknown.

        Raises:
            InputError: The question, the answer or an option is invalid.
            StoreError: The answer could not be written.
        """
        return bool(self.put_many([(question, answer)], **options))

    def put_many(self, rows: Iterable[Any], **options: Unpack[PutArguments]) -> int:
        """Do `put` for (question, answer) pairs or a two-column DataFrame, all or none. Return how many were stored."""
        pipeline = self._pipeline
        scope: Any = dict(options)
        write = pop_write_options(scope)
        if not isinstance(rows, Iterable):
            raise InputError(f"rows should be (question, answer) pairs, not {type(rows).__name__}")
        pairs = list(rows.itertuples(index=False) if hasattr(rows, "itertuples") else rows)
        if not pairs:
            scope_of(scope)  # An invalid scope is an error even without rows.
        for number, row in enumerate(pairs, 1):
            if isinstance(row, str | dict) or not hasattr(row, "__len__") or len(row) != 2:
                raise InputError(f"row {number} is not a (question, answer) pair")
        listed = progress(pairs, "Reading") if len(pairs) > _ROWS_WITH_PROGRESS else pairs
        return pipeline.writer.put([(pipeline.policy.classify(text, scope, write), answer) for text, answer in listed])

    # Settings.

    @property
    def config(self) -> Config:
        """The settings, with the embedders pinned to their present revisions. It can be assigned."""
        return self._pipeline.config

    @config.setter
    def config(self, config: Config) -> None:
        embedders = Embedders(config.cache.embedders)
        versions = dict.fromkeys(self.version_functions) | config.cache.versions
        settings = config.cache.model_copy(update={"versions": versions, "embedders": embedders.refs})
        config = config.model_copy(update={"cache": settings})
        contexts = ContextBuilder(config.conversation, self.lookups, embedders.one)
        policy = CachePolicy(settings, embedders, VersionTracker(config, self.version_functions), contexts.triggers)
        decider = Decider(settings, embedders, policy)
        # One assignment replaces everything, so that a request never sees half of a change.
        self._pipeline = AskPipeline(self._shared, config, decider, contexts, self._background.after_answer)

    @property
    def decider(self) -> Decider:
        """The decision function under the present settings, with its embedders and its policy."""
        return self._pipeline.decider

    def configure(self, **settings: Any) -> None:
        """Change settings by name from now on. The entries stay. Raises `ConfigError` for an invalid setting."""
        self.config = self.config.with_settings(settings)

    def track(self, kind: str, function: Callable[..., Any]) -> None:
        """Register the function that gives the present version of a kind of business key.

        Args:
            kind: The kind of key, such as "order" for "order:48213". The versions of "knowledge" and "model" hold for
                every entry, and their functions take no argument.
            function: A plain or async function of the id. If it fails, returns None or takes longer than
                `faults.version`, the lookup is a miss and nothing is stored.
        """
        if not (isinstance(kind, str) and kind and ":" not in kind and callable(function)):
            raise InputError('track takes a kind of key and a function of the id, as in track("order", version_of)')
        self.version_functions[kind.casefold()] = function
        known = self._pipeline.policy.key_kinds
        if kind.casefold() not in known and kind.casefold()[:-1] in known:
            warn_once(f"no rule finds keys of the kind “{kind}”: did you mean “{kind[:-1]}”?")
        self.config = self.config

    def live_fact(
        self, name: str, lookup: Lookup, triggers: str | Iterable[str] = (), source: str | None = None
    ) -> None:
        """Register a value that is looked up for each question with a trigger word, and put into the prompt.

        Args:
            name: What the prompt calls the fact.
            lookup: A function of the question. Its value also becomes the version of the answer.
            triggers: The trigger words. Without any, `lookup` is given to a fact that the settings name.
            source: Where the value comes from, for the prompt.
        """
        self.config = with_fact(self.config, name, lookup, triggers, source)
        self.lookups[name] = lookup

    def export(self, file: str | os.PathLike[str]) -> Path:
        """Write the settings as YAML, and return the path. An existing file keeps its other sections and comments."""
        from workbench.config.exporting import write_config

        return write_config(self.config, file)

    def prepare(self) -> None:
        """Download and load now the models that lookups would otherwise load on first use."""
        decider = self.decider
        for asked, stored in (("How do I pay?", "What is the way to pay?"), ("怎么付款", "如何付款")):
            decider.embedders.one(asked)
            decider.policy.question_class(asked)
            compare(asked, stored)  # This loads the language's dictionaries.
        decider.meaning.verifier.entails("How do I pay?", "How can I pay?")

    # Inspecting, correcting and deleting.

    def entries(self, most: int | None = 100, **criteria: Unpack[EntryCriteria]) -> list[StoredEntry]:
        """Return at most `most` live entries, selected as for `invalidate`: the newest, or the most similar, first."""
        if most is not None and not (isinstance(most, Integral) and most >= 0):
            raise InputError(f"most should be a whole number, or None for all entries, not {most!r}")
        selected = invalidation.select(self.store, self.decider, criteria, time.time())
        return [StoredEntry.of(*row) for row in islice(selected, most)]

    def invalidate(self, *, dry_run: bool = False, **criteria: Unpack[EntryCriteria]) -> list[StoredEntry]:
        """Delete the entries of any scope that meet all the criteria, and return them.

        Answers that are being computed for them will not be stored.

        Args:
            dry_run: Whether to return the entries without deleting them.
            key: A business key, or a bare id.
            tag: A tag.
            model: A model's name.
            user: A user. If nothing else is given, the user's questions also leave the history.
            tenant: A tenant.
            entry: An entry's id, or a list of ids.
            containing: Text in the question or the answer.
            like: A question. It selects the entries that are at least `similarity` similar to it.
            similarity: The least similarity for `like`. The default is 0.8.

        Raises:
            InputError: No criterion is given, or one is empty or unknown.
            StoreError: The store could not be changed.
        """
        return invalidation.invalidate(self.store, self.decider, criteria, dry_run)

    def erase_user(self, user: Any, tenant: Any = None) -> int:
        """Delete everything about a user: entries, history, remembered facts, and labels with their questions.

        Args:
            user: The value that was given as `user`.
            tenant: The user's tenant. Without it, users of this name are erased in every tenant.

        Returns:
            The number of entries that were deleted.
        """
        return invalidation.erase_user(self.store, self.decider, self.folder, user, tenant)

    def feedback(self, result: Result, right: bool) -> str:
        """Rate a result, and return a sentence that says what was done.

        An answer that is marked wrong is not served or stored for that question again. A rated rewording also becomes
        a label for tuning.
        """
        return apply_feedback(self.store, self.decider, result, right)

    def recheck(
        self, agent: AnswerChecker, *, renew: bool | Callable[[str], Any] = False, **criteria: Unpack[EntryCriteria]
    ) -> RecheckReport:
        """Delete the entries that an agent's sources no longer support.

        Args:
            agent: An `Agent`.
            renew: True to store the agent's answer in place of a deleted one, or a function of the question whose
                answer is stored if the sources support it.
            criteria: Which entries to check, as for `invalidate`. The default is all.
        """
        return recheck_entries(self.store, self.decider, agent, renew, criteria)

    def labels(self) -> list[Pair]:
        """Return the labels from feedback and from the tuner, in the form that `tune` takes."""
        return self.store.labels()

    def copy_to(self, place: str | os.PathLike[str], *, tenant: Any = None) -> int:
        """Copy the live entries and the labels to a folder or a Redis URL, and return the number of entries.

        A newer answer in the target stays. With `tenant`, the entries belong to that tenant there.
        """
        return copy_entries(self.store, place, self.decider, tenant)

    def stats(self) -> Totals:
        """Return the live entries, and the lookups, hits and savings of all processes since the history was cleared."""
        return self.store.totals(time.time())

    def report(self, hours: float = 24) -> Report:
        """Return the figures of all processes for the last `hours`, over time and with alerts."""
        troubles = [f"{name} keeps failing" for name in self._shared.breakers.open_names()]
        if self._shared.searches.breaker.open:
            troubles.append("vector searches are slow or fail: exact matches only")
        return report(self.store, self.config, hours, troubles)

    def wait(self) -> None:
        """Wait until the refreshes, audits, prefetches and index builds in the background are done."""
        self._background.wait()
        self.store.wait_for_indexes()

    def clear(self, *, history: bool = False) -> int:
        """Delete all entries and return their number. `history` deletes the recorded lookups too. Labels stay."""
        return self.store.clear(history)

    def close(self) -> None:
        """Write the buffered statistics, and close the store."""
        self.store.close()

    # The interface for servers, framework integrations and warming.

    def chat(
        self, source: ChatModel | None = None, /, **scope: Unpack[ScopeArguments]
    ) -> tuple[ChatModel, ScopeArguments]:
        """Return a chat model, by default the configured one, and its scope with the configured prompt and params."""
        return configured_model(self.config.chat, source, scope)

    def with_config(self, config: Config) -> Self:
        """Return a cache with other settings that shares this one's store, running calls and circuit breakers."""
        other = copy.copy(self)
        other.config = config
        return other

    def open_stream(
        self,
        question: str,
        answer_fn: AnswerSource,
        options: Mapping[str, Any],
        *,
        streaming: bool,
        load: LoadShedder | None = None,
    ) -> AsyncStream:
        """Do `astream` for a server. Without `streaming`, a miss yields no pieces. `load` sheds work in an overload."""
        pipeline = self._pipeline
        return AsyncStream(pipeline, _question(pipeline, question, answer_fn, options, streaming=streaming, load=load))

    def reserve(self, question: str, **options: Unpack[PutArguments]) -> PendingAnswer:
        """Look a question up for a framework that calls its chat model itself, and stores the answer later."""
        pipeline = self._pipeline
        scope: Any = dict(options)
        write = pop_write_options(scope)
        request = pipeline.policy.classify(question, scope, write, answered_by="model")
        return PendingAnswer(pipeline.writer, request, pipeline.lookup.record(request, pipeline.lookup.find(request)))

    def preview(self, question: str, answer_fn: AnswerSource, **options: Unpack[PutArguments]) -> tuple[Result, bool]:
        """Return what `ask` would find, and whether it would store a new answer. Nothing is called or recorded."""
        pipeline = self._pipeline
        return preview(pipeline, _question(pipeline, question, answer_fn, options, background=True))

    def fill(self, question: str, answer_fn: AnswerSource, **options: Unpack[PutArguments]) -> Result:
        """Do `ask` ahead of any user. The lookup is not counted in the statistics."""
        pipeline = self._pipeline
        return pipeline.ask(_question(pipeline, question, answer_fn, options, background=True))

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


def _question(
    pipeline: AskPipeline, text: str, source: AnswerSource, keywords: Mapping[str, Any], **internal: Any
) -> Question:
    """Split the keywords of `ask` into the options and the scope."""
    scope: Any = dict(keywords)
    if chat := scope.pop("chat", None):
        if not isinstance(chat, Conversation):
            raise InputError(f"chat should be a Conversation, not a {type(chat).__name__}")
        scope["user"] = chat.check_user(scope.get("user"), scope.get("tenant"))
        scope["tenant"] = chat.tenant
    fallback = scope.pop("fallback", None)
    options = AskOptions(
        write=pop_write_options(scope),
        threshold=scope.pop("threshold", None),
        refresh=scope.pop("refresh", False),
        fallback=fallback and chat_model(fallback),
        chat=chat,
        bypass=scope.pop("bypass", None),
        verify=scope.pop("verify", None),
        **internal,
    )
    return Question(text, Upstream.of(source, scope, pipeline.config.chat, check_question(text)), options)
