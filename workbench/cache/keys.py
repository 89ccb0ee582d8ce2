"""Finding business keys, such as order:48213, in a question."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from workbench._core import limits
from workbench.config.base import validated
from workbench.config.cache import PolicySettings
from workbench.rules import Matcher
from workbench.text.normalize import narrow, simplified

DIGIT = re.compile(r"\d")
_NUMBER_SIGN = re.compile(r"(?:\s*(?:#|\b(?:no|nr|num|number|id)\b\.?|编号|号码|号)\s*:?)+\s*$", re.IGNORECASE)
_NEXT_IN_LIST = re.compile(
    r"(?: ?(?:,|&|and|or|和|与|及|或|跟))+ ?#?((?=[A-Za-z-]*\d)[A-Za-z\d-]{3,})(?!\.?\d|(?<!\d{4}),\d)"
)
_CHINESE_LIST_COMMA = re.compile(r"(?<=\d)[、，](?=\d)")  # In half width it would look like a thousands separator.
_LONGEST_TEMPLATE = 2000  # A longer text is never embedded or compared.
_PLACEHOLDER_ID = "12345"


class BusinessKeys(NamedTuple):
    """The business keys of a question.

    Attributes:
        keys: The key that the caller gave, and those that rules found.
        subject: The keys that rules found, as one text. Only questions with the same subject are compared.
        template: The question with a placeholder for each id. It is embedded in place of the question.
        plain: The question without number signs, as it is compared: "order 7" for "order #7".
        too_many: Whether the question names more keys than the limit.
    """

    keys: tuple[str, ...] = ()
    subject: str = ""
    template: str | None = None
    plain: str | None = None
    too_many: bool = False


NO_KEYS = BusinessKeys()


class KeyExtractor:
    """Applies the key rules of the user's policies, and then the built-in ones if `builtin` is true."""

    def __init__(self, policies: Iterable[PolicySettings], builtin: bool) -> None:
        self.own_rules = [(policy.key, Matcher(policy.when)) for policy in policies if policy.key]
        self._all_rules = self.own_rules + (_builtin_rules() if builtin else [])
        self.kinds = {kind.casefold() for kind, _ in self._all_rules}

    def extract(self, question: str, given: str | None = None) -> BusinessKeys:
        """Return the keys in a question, together with the key that the caller has `given`."""
        text = simplified(narrow(_CHINESE_LIST_COMMA.sub("&", question)))
        found = _find_keys(text, self._all_rules if DIGIT.search(question) else self.own_rules)
        if not found and given is None:
            return NO_KEYS
        if len(found) > limits.KEYS:
            return BusinessKeys(too_many=True)
        template = text
        plain = text
        for start, end in sorted(found, reverse=True) if len(text) <= _LONGEST_TEMPLATE else ():
            sign = _NUMBER_SIGN.search(template, max(0, start - 24), start)
            cut = sign.start() if sign else start
            gap = " " if sign else ""
            template = template[:cut] + gap + _PLACEHOLDER_ID + template[end:]
            plain = plain[:cut] + gap + plain[start:]
        if given and DIGIT.search(given_id := given.rpartition(":")[2]):
            template = re.sub(rf"(?<![A-Za-z\d]){re.escape(given_id)}(?![A-Za-z\d])", _PLACEHOLDER_ID, template)
        keys = dict.fromkeys([*([] if given is None else [given]), *found.values()])
        subject = " ".join(sorted({key.casefold() for key in found.values()}))
        return BusinessKeys(tuple(keys), subject, template, plain if found else None)


def _find_keys(text: str, rules: list[tuple[str, Matcher]]) -> dict[tuple[int, int], str]:
    """Return the keys by the position of their id. Ids of similar length that are listed after one have its kind."""
    found: dict[tuple[int, int], str] = {}

    def is_free(start: int, end: int) -> bool:
        return start < end and not any(start < other_end and other_start < end for other_start, other_end in found)

    for kind, rule in rules:
        for start, end in rule.spans(text)[: limits.KEYS + 1]:
            while len(found) <= limits.KEYS and is_free(start, end):
                found[start, end] = f"{kind}:{text[start:end]}"
                following = _NEXT_IN_LIST.match(text, end)
                if following and abs(len(following[1]) - (end - start)) <= 1:
                    start, end = following.span(1)
    return found


@cache
def _builtin_rules() -> list[tuple[str, Matcher]]:
    data = tomllib.loads(Path(__file__).with_name("keys.toml").read_text(encoding="utf-8"))
    rules = []
    for kind, patterns in data["keys"].items():
        when = {"patterns": [pattern.replace("{id}", data["id"]) for pattern in patterns]}
        rules.append((kind, Matcher(validated(PolicySettings, {"name": kind, "key": kind, "when": when}).when)))
    return rules
