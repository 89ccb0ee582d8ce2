"""The cache policy: whether an answer may be stored, how long it lives, and when it may be served.

Lookups, writes and replays all use these rules.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import islice
from numbers import Real
from typing import Any, Literal, NamedTuple, get_args

from workbench._core import limits
from workbench._core.inputs import check_question, id_text
from workbench._core.vectors import Vectors
from workbench.cache.classifiers import QuestionKind, classify_answer, classify_question
from workbench.cache.keys import DIGIT, NO_KEYS, BusinessKeys, KeyExtractor
from workbench.cache.request import LONGEST_COMPARED, AnsweredBy, MissCause, Request, WriteOptions
from workbench.cache.scope import FACTS_VERSION_PREFIX, Owner, ScopeArguments, digest, narrowed, scope_of, tenant_tag
from workbench.cache.stores.base import Entry
from workbench.cache.versions import UnknownVersion, VersionTracker
from workbench.config.cache import CacheSettings, Lifetime, PolicySettings, Treatment
from workbench.config.models import EmbedderSettings
from workbench.errors import InputError
from workbench.models.embedder import Embedders
from workbench.rules import Matcher
from workbench.text.normalize import language_of, normalise
from workbench.text.sentences import sentences
from workbench.tracing import Span

LIFETIMES: tuple[Lifetime, ...] = get_args(Lifetime)
NO_WRITE_OPTIONS = WriteOptions()

# A question's class is a kind that the classifier knows, or a longer lifetime that a policy gives.
QuestionClass = QuestionKind | Literal["slow", "static"]
_SHORT_LIVED: tuple[QuestionClass, ...] = ("action", "random", "live", "personal", "recent")
_NEED_A_VERSION: tuple[QuestionClass, ...] = ("live", "personal")
_STRICTEST_FIRST: tuple[QuestionClass, ...] = (*_SHORT_LIVED, "slow", "static", "ordinary")
_CLASS_OF_LIFETIME: dict[Lifetime, QuestionClass] = {
    "live": "live",
    "fast": "recent",
    "slow": "slow",
    "static": "static",
}
_TREATMENTS: tuple[Treatment | None, ...] = ("never", "strict", None, "loose")
_DEFAULT_EMBEDDERS = EmbedderSettings()
_LONGEST_MEMOISED = 2000

LIVE = MissCause("live", "it is about live state, which changes with time. Give a ttl or a version to store it")
_PERSONAL = MissCause("personal", "it is about the asker's own personal data. Give a user, key or version to store it")
_ACTION = MissCause("action", "it asks for an action, which has to run each time")
_RANDOM = MissCause("random", "it asks for a new or random result each time")
_FAILURE = MissCause("failure", "the answer is an error message, which reports a failure")
EXPIRED = MissCause("expired", "the stored answer has expired")
_TOO_OLD = MissCause("expired", "the question is about now, and the nearest answer may be older than that allows")
OTHER_FUNCTION = MissCause(
    "function", "another function computed the stored answer. Give both calls the same model= to share answers"
)
_WHY_SHORT_LIVED = {
    "action": "it asks for an action",
    "live": "it is about live state",
    "personal": "it is about the asker's own personal data",
    "recent": "it is about recent things, which change with time",
}


class Retention(NamedTuple):
    """What the policy says about storing one answer.

    Attributes:
        entry_class: What the entry records: a `QuestionClass`, or "explicit" if the caller gave a ttl or a lifetime.
        lifetime: The lifetime class that the result reports.
        seconds: How long the entry lives, or None for no limit.
        not_stored: Why `ask` does not store the answer, or share the call. `put` stores it anyway.
        note: Why the entry is short-lived, if it is.
    """

    entry_class: str
    lifetime: Lifetime | None
    seconds: float | None
    not_stored: MissCause | None = None
    note: str | None = None


class CachePolicy:
    """Applies the user's policies and the built-in classifiers.

    Args:
        settings: The cache's settings.
        embedders: The embedders that the classifier and `like` rules use.
        versions: Gives the present versions. Without it, nothing has a version.
        triggers_live_fact: Tells whether a sentence triggers a live fact, which then acts as its version.
    """

    def __init__(
        self,
        settings: CacheSettings,
        embedders: Embedders,
        versions: VersionTracker | None = None,
        triggers_live_fact: Callable[[str], bool] = lambda sentence: False,
    ) -> None:
        self._settings = settings
        self._embedders = embedders
        has_versions = settings.versions or settings.knowledge_version or settings.model_version
        self._versions = versions if has_versions else None
        self._triggers_live_fact = triggers_live_fact
        self._extractor = KeyExtractor(settings.policies, settings.builtin_policies)
        self.key_kinds = self._extractor.kinds
        rules = [(policy, Matcher(policy.when, embedders.one)) for policy in settings.policies]
        self._lifetime_rules = [(policy.lifetime, rule) for policy, rule in rules if policy.lifetime]
        treating = ((policy, rule) for policy, rule in rules if policy.treat)
        self._treatment_rules = sorted(treating, key=lambda row: _TREATMENTS.index(row[0].treat))
        self._memoised_class = lru_cache(maxsize=8192)(self._embed_and_classify)

    # Describing a request.

    def classify(
        self,
        question: str,
        arguments: ScopeArguments,
        write: WriteOptions = NO_WRITE_OPTIONS,
        threshold: float | None = None,
        answered_by: AnsweredBy = "caller",
        function: str | None = None,
        trace: Span | None = None,
    ) -> Request:
        """Find a question's scope, business keys and versions, and whether it may be cached at all.

        Raises:
            InputError: The question, the scope or the threshold is invalid.
        """
        trace = trace or Span("lookup", {"input": check_question(question)})
        scope = scope_of(arguments)
        tenant = id_text("tenant", arguments.get("tenant"))
        earlier = _last_user_messages(arguments.get("history"))
        keys = self.keys(question, scope.key)
        if earlier and not keys.subject:
            inherited = next(filter(None, (self.keys(text).keys for text in earlier)), ())
            keys = keys._replace(keys=(*keys.keys, *inherited))
        global_version = ""
        state = ""
        uncacheable = None
        if never := self.matching_policy(question, only="never"):
            uncacheable = MissCause("policy", f"the policy “{never.name}” says never to cache this")
        elif keys.too_many:
            uncacheable = MissCause("long", f"it names more than {limits.KEYS} business keys, so it is not cached")
        elif self._versions:
            try:
                global_version, state = self._versions.current(keys.keys)
            except UnknownVersion as error:
                uncacheable = MissCause("version", str(error))
        return Request(
            question=question,
            question_digest=digest(normalise(question)),
            scope=narrowed(narrowed(scope, global_version), tenant_tag(tenant)),
            owner=None if scope.user is None else Owner(scope.user, tenant),
            keys=keys,
            previous_question=earlier[0] if earlier else None,
            global_version=global_version,
            state=state,
            write=write,
            threshold=check_share("threshold", threshold),
            answered_by=answered_by,
            function=function,
            uncacheable=uncacheable,
            trace=trace,
        )

    def keys(self, question: str, given: str | None = None) -> BusinessKeys:
        """Return the business keys in a question, together with the key that the caller has `given`."""
        if given is None and not self._extractor.own_rules and not DIGIT.search(question):
            return NO_KEYS  # Every built-in rule needs a digit.
        return self._extractor.extract(question, given)

    def matching_policy(self, question: str, only: Treatment | None = None) -> PolicySettings | None:
        """Return the strictest of the user's policies with a treatment that covers a question."""
        for policy, rule in self._treatment_rules:
            if only in (None, policy.treat) and rule.matches(question):
                return policy
        return None

    def treatment(self, *questions: str) -> Treatment | None:
        """Return the strictest treatment among those of the questions."""
        if not self._treatment_rules:
            return None
        policies = map(self.matching_policy, questions)
        return min((policy.treat if policy else None for policy in policies), key=_TREATMENTS.index)

    def question_class(self, question: str, vector: Vectors | None = None, quick: bool = False) -> QuestionClass:
        """Return the class that the user's policies give a question, or else the classifier's.

        Args:
            question: The question.
            vector: Its embedding, if the caller has it.
            quick: Whether to do without an embedding, which is less accurate.
        """
        if vector is None and not quick and len(question) <= _LONGEST_MEMOISED:
            try:
                return self._memoised_class(question)
            except Exception:  # A broken embedder must not stop an answer.
                return self._classify(question, None)
        return self._classify(question, None if vector is None else lambda _: vector)

    def _embed_and_classify(self, question: str) -> QuestionClass:
        return self._classify(question, self._embedders.one)

    def _classify(self, question: str, embed: Callable[[str], Vectors] | None) -> QuestionClass:
        if own := self._class_by_policy(question):
            return own
        if not self._settings.builtin_policies:
            return "ordinary"
        language = language_of(question)
        if getattr(self._settings.embedders, language).model != getattr(_DEFAULT_EMBEDDERS, language).model:
            embed = None  # The classifier was trained on the vectors of the default embedders.
        return classify_question(self.keys(question).template or question, embed)

    def _class_by_policy(self, question: str) -> QuestionClass | None:
        classes = [_CLASS_OF_LIFETIME[lifetime] for lifetime, rule in self._lifetime_rules if rule.matches(question)]
        return min(classes, key=_STRICTEST_FIRST.index, default=None)

    def _request_class(self, request: Request, vector: Vectors | None = None, quick: bool = False) -> QuestionClass:
        if request.write.lifetime:
            return _CLASS_OF_LIFETIME[request.write.lifetime]
        classes = [self.question_class(request.question, vector, quick)]
        if request.previous_question:
            previous = self.question_class(request.previous_question, quick=quick)
            classes += [previous] if previous in _SHORT_LIVED else []
        return min((_class_for(request, found) for found in classes), key=_STRICTEST_FIRST.index)

    # Versions.

    def is_versioned(self, request: Request) -> bool:
        """Return whether a version stands for everything that the request asks about."""
        if _has_given_version(request):
            return True
        by_live_facts = request.scope.version is not None
        if not self.are_tracked(key for key in request.keys.keys if key != request.scope.key):
            return False
        return bool(request.state) or (by_live_facts and self._live_facts_cover(request.question))

    def _live_facts_cover(self, question: str) -> bool:
        """A live fact stands only for the sentence that triggered it."""
        texts = (question[start:end] for start, end in sentences(question))
        return all(self._triggers_live_fact(text) for text in texts if self.question_class(text) in _NEED_A_VERSION)

    def are_tracked(self, keys: Iterable[str]) -> bool:
        """Return whether the settings track a version for each key. A customer key only says whose the others are."""
        tracked = {kind.casefold() for kind in self._settings.versions}
        return {key.partition(":")[0].casefold() for key in keys} - {"customer"} <= tracked

    def versions_changed(self, request: Request) -> bool:
        """Return whether a version has changed since the request was made. Raises `UnknownVersion`."""
        if not self._versions:
            return False
        return self._versions.current(request.keys.keys) != (request.global_version, request.state)

    # Storing.

    def retention(self, request: Request, vector: Vectors | None = None, quick: bool = False) -> Retention:
        """Return whether and for how long an answer to the request is stored. See `question_class` for the options."""
        write = request.write
        if write.ttl:
            return Retention("explicit", write.lifetime, write.ttl)
        question_class = self._request_class(request, vector, quick)
        retention = self._retention_of_class(request, question_class)
        return retention._replace(entry_class="explicit", note=None) if write.lifetime else retention

    def would_store(self, question: str, vector: Vectors | None) -> bool:
        """Return whether `ask` would store a chat model's answer, if each tracked key had a version. For replays."""
        request = self.classify(question, {}, answered_by="model")
        if request.keys.keys and self._settings.versions:
            request = request._replace(state="tracked")
        return not self.retention(request, vector).not_stored

    def _retention_of_class(self, request: Request, question_class: QuestionClass) -> Retention:
        if question_class == "ordinary":
            return Retention(question_class, None, self._seconds(None))
        if question_class == "slow" or question_class == "static":
            return Retention(question_class, question_class, self._seconds(question_class))
        lifetime: Lifetime = "live" if question_class == "live" else "fast"
        versioned = question_class in _NEED_A_VERSION and self.is_versioned(request)
        # A version that is tracked only for a key which the question does not name may not cover the answer.
        if versioned and (request.scope.version is not None or request.keys.keys != (request.scope.key,)):
            return Retention(question_class, "live", self._seconds(None))
        by_function = request.answered_by == "function"
        has_owner = request.scope.user or request.keys.keys or _has_given_version(request)
        not_stored = None
        if question_class == "random":
            not_stored = _RANDOM
        elif question_class == "action" and by_function:
            not_stored = _ACTION
        elif question_class == "personal" and by_function and not has_owner:
            not_stored = _PERSONAL
        elif question_class == "live" and not versioned:
            not_stored = LIVE
        note = _WHY_SHORT_LIVED.get(question_class)
        return Retention(question_class, lifetime, self._seconds("fast"), not_stored, note)

    def retention_of_answer(self, retention: Retention, answer: Any) -> Retention:
        """Restrict a question's retention if the answer is an error message or a refusal."""
        if retention.entry_class == "explicit" or retention.not_stored:
            return retention
        kind = classify_answer(answer)
        if kind == "failure":
            return retention._replace(not_stored=_FAILURE)
        if kind == "refusal":
            note = "the answer is a refusal, or says that it does not know"
            return retention._replace(lifetime="fast", seconds=self._seconds("fast"), note=note)
        return retention

    def _seconds(self, lifetime: Lifetime | None) -> float | None:
        """Return how long an entry of a lifetime class lives. Only a static one outlives the `ttl` setting."""
        ttl = self._settings.ttl
        lifetimes = self._settings.lifetimes
        if lifetime is None:
            return ttl
        if lifetime == "static":
            return lifetimes.static
        seconds = lifetimes.slow if lifetime == "slow" else lifetimes.fast
        return min(seconds, ttl or seconds)

    # Serving.

    def check_entry(
        self, request: Request, entry: Entry, answer: Any, same_question: bool, now: float
    ) -> MissCause | None:
        """Return why an unexpired entry that matches may not answer the request, or None if it may."""
        age = now - entry.created
        if request.function and entry.function not in (None, request.function):
            return OTHER_FUNCTION
        if self._lifetime_rules and self._outlived_later_policy(request, entry, age):
            return EXPIRED
        uses_classifiers = request.answered_by != "caller" and not (request.write.ttl or request.write.lifetime)
        if uses_classifiers and entry.lifetime is None:
            # Release 0.3 stored answers that are not stored today, and recorded no class.
            retention = self.retention_of_answer(self.retention(request), answer)
            if retention.not_stored or (retention.note and age >= (retention.seconds or 0)):
                return retention.not_stored or EXPIRED
        if uses_classifiers and (not same_question or entry.lifetime in ("explicit", "action")):
            not_stored = self.retention(request).not_stored
            if not_stored in (_ACTION, _RANDOM):
                return not_stored
        return None if same_question else self.check_rewording(request, entry.question, age)

    def check_rewording(self, request: Request, stored_question: str, age: float) -> MissCause | None:
        """A short-lived question must not inherit the long life of a rewording that is not short-lived."""
        if request.write.ttl and age < request.write.ttl:
            return None
        asked = _class_for(request, self.question_class(request.question))
        if asked not in _SHORT_LIVED or asked == self.question_class(stored_question):
            return None
        retention = self._retention_of_class(request, asked)
        if retention.not_stored:
            return _TOO_OLD if retention.not_stored is LIVE else retention.not_stored
        return None if asked == "live" or age < (retention.seconds or float("inf")) else _TOO_OLD

    def _outlived_later_policy(self, request: Request, entry: Entry, age: float) -> bool:
        """An entry obeys a stricter policy that the user added later, unless its lifetime was given explicitly."""
        if entry.lifetime == "explicit" or self.is_versioned(request):
            return False
        question_class = self._class_by_policy(entry.question)
        if question_class in (None, "static", entry.lifetime):
            return False
        return question_class == "live" or age >= (self._seconds("slow" if question_class == "slow" else "fast") or 0)


def _has_given_version(request: Request) -> bool:
    """Return whether the caller gave a version, as opposed to one that only live facts have made."""
    return request.scope.version is not None and not request.scope.version.startswith(FACTS_VERSION_PREFIX)


def _class_for(request: Request, question_class: QuestionClass) -> QuestionClass:
    """With `get` and `put`, the caller decides what may be reused, and only the passing of time matters."""
    if request.answered_by == "caller" and question_class in ("action", "random", "personal"):
        return "ordinary"
    return question_class


def _last_user_messages(history: Any) -> tuple[str, ...]:
    """Return the ends of the user's last three messages, newest first."""
    if not history:
        return ()
    messages = (message for message in reversed(history) if isinstance(message, Mapping))
    contents = (message.get("content") for message in messages if message.get("role") == "user")
    return tuple(text[-LONGEST_COMPARED:] for text in islice(contents, 3) if isinstance(text, str))


def pop_write_options(arguments: dict[str, Any]) -> WriteOptions:
    """Remove ttl, lifetime, tags and confidence from keyword arguments, and return them validated.

    Raises:
        InputError: One of them is invalid.
    """
    ttl = arguments.pop("ttl", None)
    lifetime = arguments.pop("lifetime", None)
    is_number = isinstance(ttl, Real) and not isinstance(ttl, bool)
    if ttl is not None and not (is_number and (0 < ttl < 1e300 or ttl == math.inf)):
        raise InputError(f"ttl should be a positive number of seconds, not {ttl!r}")
    if lifetime not in (None, *LIFETIMES):
        raise InputError(f"lifetime should be one of {', '.join(LIFETIMES)}, not {lifetime!r}")
    tags = id_texts("a tag", arguments.pop("tags", None)) + id_texts("a tag", tenant_tag(arguments.get("tenant")))
    confidence = check_share("confidence", arguments.pop("confidence", None))
    return WriteOptions(None if ttl is None else float(ttl), lifetime, tags, confidence)


def id_texts(name: str, given: Any) -> tuple[str, ...]:
    """Return one id or several as texts, without any that are None."""
    if given is None:
        return ()
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(id_text(name, value) or "" for value in values if value is not None)


def check_share(name: str, value: float | None) -> float | None:
    """Return a number between 0 and 1 as a float. Raises `InputError` for any other value but None."""
    if value is None:
        return None
    if not (isinstance(value, Real) and 0 <= value <= 1):
        raise InputError(f"{name} should be between 0 and 1, not {value!r}")
    return float(value)
