"""A question with all three layers of its key: its wording, its business keys, and the versions of their state."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

from workbench import limits
from workbench.cache.decision import LONGEST_COMPARED, Decider
from workbench.cache.kinds import LIFETIMES, Keys
from workbench.cache.scope import OF_FACTS, Scope, ScopeArguments, digest, narrowed, scope_of, tenancy
from workbench.cache.store import Neighbour, marks_of
from workbench.cache.versions import UnknownVersion, Versions
from workbench.config.schema import Config
from workbench.config.state import Lifetime
from workbench.conversation.context import Contexts
from workbench.errors import InputError
from workbench.inputs import check_question, id_text
from workbench.text.normal import normalise
from workbench.text.prose import sentences
from workbench.tracing import Span


class Setup(NamedTuple):
    """Swapped whole, so that a lookup never sees half of a change of settings."""

    config: Config
    decider: Decider
    digest: bytes
    versions: Versions
    contexts: Contexts


class PutArguments(ScopeArguments, total=False):
    ttl: float | None
    lifetime: Lifetime | None
    tags: str | Iterable[Any] | None
    confidence: float | None


class Terms(NamedTuple):
    """How the caller wants an answer kept."""

    ttl: float | None = None
    lifetime: Lifetime | None = None
    tags: tuple[str, ...] = ()
    confidence: float | None = None


def terms_of(options: dict[str, Any]) -> Terms:
    """Takes them out of `options`."""
    ttl, lifetime, tags, confidence = (options.pop(name, None) for name in Terms._fields)
    if ttl is not None and (isinstance(ttl, bool) or not (isinstance(ttl, Real) and float(ttl) > 0)):
        raise InputError(f"ttl should be a positive number of seconds, not {ttl!r}")
    if lifetime not in (None, *LIFETIMES):
        raise InputError(f"lifetime should be one of {', '.join(LIFETIMES)}, not {lifetime!r}")
    return Terms(
        None if ttl is None else float(ttl),
        lifetime,
        texts_of("a tag", tags) + texts_of("a tag", tenancy(options.get("tenant"))),
        check_share("confidence", confidence),
    )


def texts_of(name: str, given: Any) -> tuple[str, ...]:
    """One id or several."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(id_text(name, one) or "" for one in (given if several else [given]) if one is not None)


def check_share(name: str, value: float | None) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 <= value <= 1):
        raise InputError(f"{name} should be between 0 and 1, not {value!r}")
    return None if value is None else float(value)


@dataclass(slots=True)
class Request:
    """`barred` is a cause and a reason why it can be neither looked up nor stored. `near` is what its search found,
    and `lapsed` why an entry that it met no longer holds."""

    question: str
    setup: Setup
    scope: Scope
    wording: bytes
    keys: Keys
    trace: Span
    threshold: float | None = None
    earlier: tuple[str, ...] = ()  # the user's last messages, whose keys and liveness a follow-up shares
    general: str = ""
    state: str = ""
    barred: tuple[str, str] | None = None
    lapsed: tuple[str, str] | None = None
    verify: Callable[[], bool] | None = None
    near: list[Neighbour] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        question: str,
        setup: Setup,
        given: ScopeArguments,
        threshold: float | None = None,
        trace: Span | None = None,
        scope: Scope | None = None,
    ) -> "Request":
        trace = trace or Span("lookup", {"input": check_question(question)})
        scope, earlier = scope or scope_of(given), _last_said(given.get("history"))
        keys = setup.decider.kinds.keys(question, scope.key)
        if earlier and not keys.subject:
            inherited = next(filter(None, (setup.decider.kinds.keys(text).keys for text in earlier)), ())
            keys = keys._replace(keys=(*keys.keys, *inherited))
        made = cls(
            question,
            setup,
            scope,
            digest(normalise(question)),
            keys,
            trace,
            check_share("threshold", threshold),
            earlier,
        )
        if policy := setup.decider.policy(question, only="never"):
            made.barred = "policy", f"the policy “{policy.name}” says never to cache this"
            return made
        if keys.too_many:
            made.barred = "long", f"it names more than {limits.KEYS} business keys, so it is not cached"
            return made
        try:
            made.general, made.state = made.versions_now()
        except UnknownVersion as error:
            made.barred = "version", str(error)
        made.scope = narrowed(narrowed(scope, made.general), tenancy(given.get("tenant")))
        return made

    def versions_now(self) -> tuple[str, str]:
        return self.setup.versions.now(self.setup.config.cache, self.keys.keys)

    @property
    def versioned(self) -> bool:
        """Whether a version stands for all that it asks about."""
        of_facts = (self.scope.version or "").startswith(OF_FACTS)
        if self.scope.version is not None and not of_facts:
            return True
        tracked = self.setup.decider.kinds.are_tracked(key for key in self.keys.keys if key != self.scope.key)
        return tracked and (bool(self.state) or (of_facts and self._facts_suffice()))

    def _facts_suffice(self) -> bool:
        """A live fact stands only for the sentence that triggered it."""
        parts = (self.question[start:end] for start, end in sentences(self.question))
        return all(
            self.setup.contexts.triggers(one) for one in parts if self.setup.decider.kinds.lifetime(one) == "live"
        )

    def lifetime(self) -> Lifetime | None:
        """A follow-up is as short-lived as the question before it."""
        found = filter(None, map(self.setup.decider.kinds.lifetime, self.earlier[:1]))
        own = self.setup.decider.kinds.lifetime(self.question)
        return min(
            (*(one for one in found if one in ("live", "fast")), *filter(None, [own])),
            key=LIFETIMES.index,
            default=None,
        )

    @property
    def embedded(self) -> str | None:
        """The text behind its vector, if it has one."""
        return (self.keys.template or self.question) if len(self.question) <= LONGEST_COMPARED else None

    def marks(self, tags: tuple[str, ...]) -> tuple[str, ...]:
        """All by which an invalidation may name its answer."""
        return (*marks_of(self.keys.keys, tags), *scope_marks(self.scope))


def _last_said(history: Any) -> tuple[str, ...]:
    """Newest first."""
    said = (
        one.get("content") for one in reversed(history or ()) if isinstance(one, Mapping) and one.get("role") == "user"
    )
    return tuple(text[-LONGEST_COMPARED:] for text in islice(said, 3) if isinstance(text, str))


def scope_mark(scope: Scope) -> str:
    return f"scope:{scope.digest.hex()}"


def scope_marks(scope: Scope) -> tuple[str, ...]:
    return f"model:{scope.model}", f"user:{scope.user}", scope_mark(scope)
