"""A question with all three layers of its key: its wording, its business keys, and the versions of their state."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

from workbench.cache.decision import LONGEST_COMPARED, Decider
from workbench.cache.kinds import LIFETIMES, Keys
from workbench.cache.scope import Scope, ScopeArguments, digest, scope_of
from workbench.cache.store import Neighbour, marks_of
from workbench.cache.versions import UnknownVersion, Versions
from workbench.config.schema import Config
from workbench.config.state import Lifetime
from workbench.errors import InputError
from workbench.inputs import check_question, id_text
from workbench.text.normal import normalise
from workbench.tracing import Span


class Setup(NamedTuple):
    """Swapped whole, so that a lookup never sees half of a change of settings."""

    config: Config
    decider: Decider
    digest: bytes
    versions: Versions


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
    if ttl is not None and (isinstance(ttl, bool) or not (isinstance(ttl, int | float) and ttl > 0)):
        raise InputError(f"ttl should be a positive number of seconds, not {ttl!r}")
    if lifetime not in (None, *LIFETIMES):
        raise InputError(f"lifetime should be one of {', '.join(LIFETIMES)}, not {lifetime!r}")
    return Terms(ttl, lifetime, texts_of("a tag", tags), check_share("confidence", confidence))


def texts_of(name: str, given: Any) -> tuple[str, ...]:
    """One id or several."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(id_text(name, one) or "" for one in (given if several else [given]) if one is not None)


def check_share(name: str, value: float | None) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 <= value <= 1):
        raise InputError(f"{name} should be between 0 and 1, not {value!r}")
    return value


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
    general: str = ""
    state: str = ""
    barred: tuple[str, str] | None = None
    lapsed: tuple[str, str] | None = None
    near: list[Neighbour] = field(default_factory=list)

    @classmethod
    def of(
        cls, question: str, setup: Setup, scope: Scope | ScopeArguments, threshold: float | None = None
    ) -> "Request":
        trace = Span("lookup", {"input": check_question(question)})
        scope = scope if isinstance(scope, Scope) else scope_of(scope)
        keys = setup.decider.kinds.keys(question, scope.key)
        made = cls(
            question, setup, scope, digest(normalise(question)), keys, trace, check_share("threshold", threshold)
        )
        if policy := setup.decider.policy(question, only="never"):
            made.barred = "policy", f"the policy “{policy.name}” says never to cache this"
            return made
        try:
            made.general, made.state = made.versions_now()
        except UnknownVersion as error:
            made.barred = "version", str(error)
        if made.general:
            made.scope = scope._replace(digest=digest(scope.digest.hex() + made.general))
        return made

    def versions_now(self) -> tuple[str, str]:
        return self.setup.versions.now(self.setup.config.cache, self.keys.keys)

    @property
    def embedded(self) -> str | None:
        """The text behind its vector, if it has one."""
        return (self.keys.template or self.question) if len(self.question) <= LONGEST_COMPARED else None

    def marks(self, tags: tuple[str, ...]) -> tuple[str, ...]:
        """All by which an invalidation may name its answer."""
        scope = self.scope
        return (*marks_of(self.keys.keys, tags), f"model:{scope.model}", f"user:{scope.user}", scope_mark(scope))


def scope_mark(scope: Scope) -> str:
    return f"scope:{scope.digest.hex()}"
