"""What the policy table says of a question: its business keys, and how long its answer lasts."""

import re
import tomllib
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, get_args

from workbench import limits
from workbench.config.base import validated
from workbench.config.schema import Cache, Policy
from workbench.config.state import Lifetime
from workbench.rules import Matcher
from workbench.text.normal import narrow, simplified
from workbench.vectors import Vectors

LIFETIMES: tuple[Lifetime, ...] = get_args(Lifetime)
_DIGIT = re.compile(r"\d")
_SIGN = re.compile(r"(?:\s*(?:#|\b(?:no|nr|num|number|id)\b\.?|编号|号码|号)\s*:?)+\s*$", re.IGNORECASE)
_ANOTHER = re.compile(
    r"(?: ?(?:,|&|and|or|和|与|及|或|跟))+ ?#?((?=[A-Za-z-]*\d)[A-Za-z\d-]{3,})(?!\.?\d|(?<!\d{4}),\d)"
)
_LISTED = re.compile(r"(?<=\d)[、，](?=\d)")  # narrowed, it would pass for a thousands separator
_LONGEST_TEMPLATE = 2000  # past what is ever embedded or compared
_ANY_ID = "12345"
_ENDS = 300  # a long prompt asks at its start or its end; what stands between is material


class Keys(NamedTuple):
    """`subject` names the keys that rules found. `template` is what is embedded in place of a question with a key."""

    keys: tuple[str, ...] = ()
    subject: str = ""
    template: str | None = None
    plain: str | None = None  # what is compared: "order 7" for "order #7" and "order no. 7"
    too_many: bool = False


_NONE = Keys()


@cache
def _builtin() -> list[Policy]:
    data = tomllib.loads(Path(__file__).with_name("kinds.toml").read_text(encoding="utf-8"))

    def when(patterns: list[str]) -> dict[str, list[str]]:
        return {"patterns": [re.sub(r"\{([a-z_]+)\}", lambda word: data["words"][word[1]], one) for one in patterns]}

    return [
        validated(Policy, {"name": name, field: name, "when": when(patterns)})
        for field in ("key", "lifetime")
        for name, patterns in data[f"{field}s"].items()
    ]


class Kinds:
    def __init__(self, settings: Cache, embed: Callable[[str], Vectors]) -> None:
        self._settings = settings
        self.table = [(policy, Matcher(policy.when, embed)) for policy in settings.policies]
        self._builtin = [(policy, Matcher(policy.when, embed)) for policy in _builtin() if settings.builtin_policies]
        self.has_own_lifetimes = any(policy.lifetime for policy in settings.policies)
        self._own_keys = [row for row in self.table if row[0].key]
        self._lifetime_of_short = lru_cache(maxsize=1024)(self._lifetime)  # one request asks several times
        self._all_keys = self._own_keys + [row for row in self._builtin if row[0].key]

    def keys(self, question: str, given: str | None = None) -> Keys:
        """The keys in a question, such as order:48213, and the one that the caller gave."""
        rules = self._all_keys if _DIGIT.search(question) else self._own_keys
        if not rules and given is None:
            return _NONE
        text = simplified(narrow(_LISTED.sub("&", question)))
        found: dict[tuple[int, int], str] = {}
        for policy, rule in rules:
            for start, end in rule.spans(text)[: limits.KEYS + 1]:
                while (
                    start < end
                    and len(found) <= limits.KEYS
                    and not any(start < until and since < end for since, until in found)
                ):
                    found[start, end] = f"{policy.key}:{text[start:end]}"
                    if (more := _ANOTHER.match(text, end)) and abs(len(more[1]) - (end - start)) <= 1:
                        start, end = more.span(1)
        if not found and given is None:
            return _NONE
        if len(found) > limits.KEYS:
            return Keys(too_many=True)
        plain = text
        for start, end in sorted(found, reverse=True) if len(text) <= _LONGEST_TEMPLATE else ():
            sign = _SIGN.search(text, max(0, start - 24), start)
            cut, gap = (sign.start(), " ") if sign else (start, "")
            text, plain = text[:cut] + gap + _ANY_ID + text[end:], plain[:cut] + gap + plain[start:]
        if given and _DIGIT.search(own := given.rpartition(":")[2]):
            text = re.sub(rf"(?<![A-Za-z\d]){re.escape(own)}(?![A-Za-z\d])", _ANY_ID, text)
        keys = dict.fromkeys([*([] if given is None else [given]), *found.values()])
        return Keys(
            tuple(keys), " ".join(sorted({key.casefold() for key in found.values()})), text, plain if found else None
        )

    @property
    def key_kinds(self) -> set[str]:
        return {(policy.key or "").casefold() for policy, _ in self._all_keys}

    def are_tracked(self, keys: Iterable[str]) -> bool:
        """Whether the settings name a version for each. A customer only says whose the others are."""
        tracked = {kind.casefold() for kind in self._settings.versions}
        return {key.partition(":")[0].casefold() for key in keys} - {"customer"} <= tracked

    def lifetime(self, question: str) -> Lifetime | None:
        """The shortest that the user's policies give it, or else the shortest that the built-in ones do."""
        return (self._lifetime_of_short if len(question) <= _LONGEST_TEMPLATE else self._lifetime)(question)

    def _lifetime(self, question: str) -> Lifetime | None:
        ends = (question,) if len(question) <= 2 * _ENDS else (question[:_ENDS], question[-_ENDS:])
        for table, texts in ((self.table, (question,)), (self._builtin, [" ".join(end.split()) for end in ends])):
            found = [policy.lifetime for policy, rule in table if policy.lifetime and any(map(rule.matches, texts))]
            if found:
                return min(found, key=LIFETIMES.index)
        return None

    def seconds(self, lifetime: Lifetime | None) -> float | None:
        """How long an entry of a class lives. One that changes never outlives `ttl`."""
        ttl, lifetimes = self._settings.ttl, self._settings.lifetimes
        if lifetime is None or lifetime == "static":
            return lifetimes.static if lifetime else ttl
        own = lifetimes.slow if lifetime == "slow" else lifetimes.fast
        return min(own, ttl or own)
