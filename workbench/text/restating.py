"""Whether free text gives an expected answer, and whether it stays within what a source says."""

from workbench.text.prose import occurrences, search_terms, sentences
from workbench.text.values import dates_in, numbers_in
from workbench.text.wording import read


def numbers(text: str) -> set[object]:
    return {found.value for found in numbers_in(text)}


def _kinds(text: str, kind: str) -> set[str]:
    parts = (text[start:end][:600] for start, end in sentences(text))
    return {term.key for part in parts for term in read(part).terms if term.kind == kind}


def states(text: str, expected: str) -> bool:
    """As it stands, as the same date, or with all of its numbers and units and most of its words. A sentence that
    denies it does not count."""
    denies = bool(_kinds(expected, "negation"))
    parts = [text[start:end] for start, end in sentences(text)]
    text = " ".join(part for part in parts if denies or not _denies(part, expected))
    if next(occurrences(expected, text), None):
        return True
    if days := {found.value for found in dates_in(expected)}:
        return days <= {found.value for found in dates_in(text)}
    if not (numbers(expected) <= numbers(text) and _kinds(expected, "unit") <= _kinds(text, "unit")):
        return False
    words = {term.key for term in read(expected[:600]).terms if term.kind in ("word", "name", "rare", "id")}
    wanted, said = set(search_terms(" ".join(words))), set(search_terms(text))
    return len(wanted & said) >= 0.8 * len(wanted) if wanted else bool(numbers(expected))


def _denies(sentence: str, expected: str) -> bool:
    """A negation just before the expected words."""
    found = next(occurrences(expected, sentence), None)
    before = sentence[max(0, found[0] - 16) : found[0]].replace("，", ",").rpartition(",")[2] if found else ""
    return bool(before.strip() and _kinds(before, "negation"))


def is_supported(sentence: str, source: str) -> bool:
    """Its numbers, and three quarters of its words, are the source's."""
    words = set(search_terms(sentence))
    return numbers(sentence) <= numbers(source) and len(words & set(search_terms(source))) >= 0.75 * len(words)
