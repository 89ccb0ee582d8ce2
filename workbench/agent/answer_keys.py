"""Keys that tell whether two answers may be the same value in another spelling, as "8 euros" and "€8.00" are.

A review keeps only digests of an answer, so the answers themselves cannot be compared. Each key is a kind, a colon
and a digest.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import date

from workbench.retrieval.documents import content_hash
from workbench.text.normalize import narrow, simplified
from workbench.text.quantities import Quantity, quantities_in

_WORD = re.compile(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+")
_ARTICLE_OR_TITLE = re.compile(
    r"\b(the|an?(?= )|of|and|mrs?|ms|miss|dr|prof|professor)\b|先生|女士|小姐|老师|博士|教授|经理"
)
_COMPARED_LETTERS = 4  # Endings and most variant spellings differ only after this many letters.
_SECONDS_IN_DAY = 86400


def answer_keys(answer: str) -> list[str]:
    """Return the keys of an answer, sorted."""
    parts = _parts(simplified(narrow(answer)))
    return sorted({f"{kind}:{content_hash(part)[:16]}" for kind, part in parts})


def may_be_same_answer(first: list[str], second: list[str]) -> bool:
    """Return whether two lists of keys may stand for one value. Entries that are not keys are ignored.

    Quantities are compared by amount, or by number if one has no unit. Other answers may be the same if one
    abbreviates the other: "M. Silva" may be "Marta Silva", and "Tom Silva" is not.
    """

    def of_kind(kind: str) -> tuple[set[str], set[str]]:
        prefix = f"{kind}:"
        return {key for key in first if key.startswith(prefix)}, {key for key in second if key.startswith(prefix)}

    for kind in ("amount", "number"):
        if all(of_kind(kind)):
            return one_contains_the_other(*of_kind(kind))
    if set.intersection(*of_kind("letters")):
        return True
    return bool(set.intersection(*of_kind("word"))) and one_contains_the_other(*of_kind("initial"))


def one_contains_the_other(first: Iterable[str], second: Iterable[str]) -> bool:
    """Return whether the smaller collection is a subset of the larger one, and is not empty."""
    smaller, larger = sorted((set(first), set(second)), key=len)
    return bool(smaller) and smaller <= larger


def _parts(answer: str) -> Iterator[tuple[str, str]]:
    for quantity in quantities_in(answer):
        yield "number", str(quantity.number.normalize())
        for amount in _amounts(quantity):
            yield "amount", amount
    decomposed = unicodedata.normalize("NFKD", answer.casefold())
    unaccented = "".join(character for character in decomposed if not unicodedata.combining(character))
    words = _WORD.findall(_ARTICLE_OR_TITLE.sub(" ", unaccented))
    if words:
        yield "letters", "".join(words)
    if len(words) > 2:
        yield "letters", "".join(word[0] for word in words)
    for word in words:
        yield "word", word[:_COMPARED_LETTERS]
        yield "initial", word[0]


def _amounts(quantity: Quantity) -> Iterator[str]:
    """Yield the amount with its dimension. A month may be 30 days, and a date may be written without its year."""
    amount = quantity.amount
    dimension = quantity.dimension
    if dimension in ("date", "month_day"):
        yield date.fromordinal(int(amount)).strftime("%m-%d")
    if dimension in ("months", "working_days"):
        days = amount
        if dimension == "months":
            days = amount * 30 + int(amount / 12) * 5  # A year has five days more than twelve such months.
        yield f"{(days * _SECONDS_IN_DAY).normalize()} seconds"
    elif dimension not in ("", "month_day"):
        yield f"{amount.normalize()} {dimension}"
