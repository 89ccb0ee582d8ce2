"""Questions and table labels as sequences of terms, and finding a label in a question."""

import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import simplemma

from workbench.text.normalize import HAN, has_chinese, narrow, simplified
from workbench.text.sentences import search_terms

# How closely a term of the question matches a term of a label.
SAME_WORD = 8
SAME_LEMMA = 7
SAME_STEM = 4
SAME_MEASURE = 2
QUESTION_WORD = 1

# The strength of the match for each position in the question that a label accounts for.
Coverage = dict[int, int]

_LETTER = rf"[^\W_{HAN}]"
# A version such as "v0.10.x", a decimal, "C++" and "65+" are single terms, so that no part of one can match.
_TOKEN = re.compile(
    rf"[{HAN}]|(?:(?<![\w)%])[-−](?=\d))?{_LETTER}+(?:(?:(?<=\d)[.:]|\.(?=\d)|(?<=\d),(?=\d{{3}})){_LETTER}+)*"
    r"(?:[+#]+|(?<=\b[A-Z])[-−](?!\w))?|[^\w\s.,:;?!'\"()\[\]/\\|*`–—…《》【】-]"
)
_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_VERSION_PREFIX = re.compile(r"^v(?=\d)")
_REMARK = re.compile(r"\(([^()]*)\)")
_FOOTNOTE_MARK = re.compile(r" \[\w{1,3}\]|[†‡]")
_ALTERNATIVES = re.compile(r" / | or |、|或")
_INVERTED = re.compile(
    r"\bwhom? (do|does|did)\b(?!.*\bto\W*$)|\bwhom?\b.*\b(by\b|(of|for)\W*$)|[谁誰]的", re.IGNORECASE
)
_DIRECTIONS = ("to", "from", "per", "by")
_LONGEST_PHRASE = 5
_LONGEST_LABEL = 200


@dataclass(frozen=True, slots=True)
class TableTerm:
    """A word, a number, a Chinese character, or a phrase from table_words.toml.

    Attributes:
        text: The term in lower case.
        lemma: Its dictionary form.
        classes: The word lists that hold it, such as "neutral".
        measures: The measures that it names or asks for, such as "price".
        is_capitalised: Whether it starts with a capital letter although it is not the first word.
    """

    text: str
    lemma: str
    stem: str
    classes: frozenset[str]
    measures: frozenset[str]
    is_capitalised: bool


@cache
def table_words() -> dict[str, Any]:
    """Return the contents of table_words.toml."""
    return tomllib.loads(files(__package__).joinpath("table_words.toml").read_text(encoding="utf-8"))


@cache
def _phrases() -> dict[tuple[str, ...], tuple[set[str], set[str]]]:
    """Return the classes and the measures of each listed phrase."""
    lists = [(words, name, "") for name, words in table_words().items() if isinstance(words, str)]
    for name, measure in table_words()["measures"].items():
        lists.append((measure.get("words", ""), "measure", name))
        lists.append((measure.get("asks", ""), "asks", name))
    phrases: dict[tuple[str, ...], tuple[set[str], set[str]]] = {}
    for words, word_class, measure_name in lists:
        for phrase in words.split():
            key = tuple(phrase) if has_chinese(phrase) else tuple(map(_lemma, phrase.split("_")))
            classes, measures = phrases.setdefault(key, (set(), set()))
            classes.add(word_class)
            measures.update(filter(None, [measure_name]))
    return phrases


@lru_cache(maxsize=50_000)
def _lemma(word: str) -> str:
    if not (word.isascii() and word.isalpha() and len(word) > 1):
        return _VERSION_PREFIX.sub("", word)
    return str(simplemma.lemmatize(word, lang="en")).lower()


@lru_cache(maxsize=50_000)
def terms_in(text: str) -> tuple[TableTerm, ...]:
    """Split English or Chinese text into terms, without linking words such as "the"."""
    tokens = _TOKEN.findall(_CAMEL_CASE.sub(" ", simplified(narrow(text))))
    lemmas = [_lemma(token.casefold()) for token in tokens]
    terms = []
    start = 0
    while start < len(tokens):
        ends = range(min(len(tokens), start + _LONGEST_PHRASE), start, -1)
        end = next((end for end in ends if tuple(lemmas[start:end]) in _phrases()), start + 1)
        classes, measures = _phrases().get(tuple(lemmas[start:end]), (set(), set()))
        word = " ".join(tokens[start:end]).casefold()
        is_capitalised = start > 0 and tokens[start][0].isupper() and tokens[start] != "I"
        is_letter = len(word) == 1 and (is_capitalised or (word == "a" and _ends_phrase(lemmas[end : end + 1])))
        if "linking" not in classes or is_letter:
            lemma = " ".join(lemmas[start:end])
            stem = "".join(search_terms(word)) if word.isascii() and word.isalpha() else ""
            terms.append(TableTerm(word, lemma, stem or lemma, frozenset(classes), frozenset(measures), is_capitalised))
        start = end
    return tuple(terms)


def _ends_phrase(following: Sequence[str]) -> bool:
    """Return whether no noun can follow, so that the "a" before is a letter, as in "plan a for students"."""
    return not following or (len(following[0]) > 1 and not search_terms(following[0]))


def label_terms(label: str) -> tuple[TableTerm, ...]:
    """Return all terms of a label but its footnote marks."""
    return terms_in(_FOOTNOTE_MARK.sub("", label[:_LONGEST_LABEL]))


class TableQuestion:
    """A question whose terms are matched with the labels of tables.

    Args:
        text: The question.

    Attributes:
        is_inverted: Whether the person that it names may hold the role, as in "Who does Ann manage?". The column
            "Manager" in Ann's row does not answer that.
        has_case: Whether capital letters can mark names, which they cannot in a question in title case.
    """

    def __init__(self, text: str) -> None:
        self.terms = terms_in(text)
        self.is_inverted = _INVERTED.search(text) is not None
        self.has_case = any(word.islower() for word in text.split())

    @property
    def is_polar(self) -> bool:
        """Whether the question asks for yes or no."""
        if any(term.classes & {"asks", "request"} for term in self.terms):
            return False
        return any(
            "polar" in term.classes and (position == 0 or has_chinese(term.text))
            for position, term in enumerate(self.terms)
        )

    def find(self, label: str, taken: Collection[int] = (), *, least: int = QUESTION_WORD) -> Coverage:
        """Find a whole label in the question.

        The question may leave out a remark in brackets, and a category word such as "ticket" in "Child ticket".

        Args:
            label: The text of a cell.
            taken: Positions in the question that another label accounts for already.
            least: The weakest match of a term that counts.

        Returns:
            The positions that state the label. It is empty if the question does not name the label.
        """
        for name, remarks in _readings(label):
            if coverage := self._find_terms(name, taken, least):
                for remark in remarks:
                    coverage |= self._find_run(remark, {*taken, *coverage}, least)
                return coverage
        return {}

    def _find_terms(self, label: Sequence[TableTerm], taken: Collection[int], least: int) -> Coverage:
        if all("neutral" in term.classes for term in label):
            return self._find_common_words(label, taken)
        if coverage := self._find_run(label, taken, least):
            return coverage
        for piece in _movable_pieces(label):
            found = self._find_run(piece, {*taken, *coverage}, least)
            if not found:
                return {}
            coverage |= found
        return coverage

    def _find_common_words(self, label: Sequence[TableTerm], taken: Collection[int]) -> Coverage:
        """Match a label such as "May" or "Value" firmly only where the question capitalises it."""
        lower_case = [position for position, term in enumerate(self.terms) if not term.is_capitalised]
        if coverage := self._find_run(label, {*taken, *lower_case}, SAME_WORD):
            return coverage
        is_noun = all(search_terms(term.text) for term in label)
        return dict.fromkeys(self._find_run(label, taken, SAME_LEMMA), SAME_MEASURE) if is_noun else {}

    def _find_run(self, label: Sequence[TableTerm], taken: Collection[int], least: int) -> Coverage:
        """Return the best place where the question has these terms next to each other and in order."""
        best: Coverage = {}
        for start in range(len(self.terms) - len(label) + 1):
            coverage = {}
            for position, term in enumerate(label, start):
                strength = 0 if position in taken else _strength(self.terms[position], term)
                if strength < least:
                    break
                coverage[position] = strength
            if len(coverage) == len(label) and sum(coverage.values()) > sum(best.values()):
                best = coverage
        return best


def _strength(asked: TableTerm, term: TableTerm) -> int:
    if asked.text == term.text:
        return SAME_WORD
    if asked.lemma == term.lemma:
        return SAME_LEMMA
    # A capitalised word is a name: "Accountant" is not "Accounting", but "manages" asks for the "Manager".
    if asked.stem == term.stem and not asked.is_capitalised:
        return SAME_STEM
    if asked.measures & term.measures:
        return QUESTION_WORD if "asks" in asked.classes else SAME_MEASURE
    return 0


@lru_cache(maxsize=50_000)
def _readings(label: str) -> list[tuple[tuple[TableTerm, ...], list[tuple[TableTerm, ...]]]]:
    """Return the ways to name a label, the fullest first, each with the remarks that the question may add."""
    if len(label) > _LONGEST_LABEL:
        return []
    plain = _FOOTNOTE_MARK.sub("", label).replace("（", "(").replace("）", ")")
    remarks = [terms_in(remark) for remark in _REMARK.findall(plain)]
    name = _REMARK.sub(" ", plain) if terms_in(_REMARK.sub(" ", plain)) else plain
    one_word = name.lower() if _CAMEL_CASE.search(name) else name
    names = [terms_in(text) for text in dict.fromkeys([name, one_word, *_ALTERNATIVES.split(name)])]
    for terms in list(names):
        essential = tuple(term for term in terms if "category" not in term.classes)
        if essential != terms and not _has_code(essential):
            names.append(essential)
    return [(terms, remarks) for terms in names if terms]


def _has_code(terms: Sequence[TableTerm]) -> bool:
    """Return whether a number or a single letter is among the terms, as in "Zone 1" and "Plan B"."""
    return any(re.search(r"\d|^[a-z]$", term.text) for term in terms)


def _movable_pieces(label: Sequence[TableTerm]) -> Iterator[list[TableTerm]]:
    """Cut a label where a question may reorder it: "Release date" is named by "When was it released?"."""
    if _has_code(label) or any(term.text in _DIRECTIONS for term in label):
        return
    characters: list[TableTerm] = []
    for term in label:
        if has_chinese(term.text) and not term.measures:
            characters.append(term)
            continue
        if characters:
            yield characters
            characters = []
        yield [term]
    if characters:
        yield characters
