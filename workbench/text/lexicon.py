"""The word lists of English and Chinese, which are read from english.toml and chinese.toml."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

# Each word of the first set is an opposite of each word of the second.
Antonyms = tuple[frozenset[str], frozenset[str]]


@dataclass(frozen=True)
class Lexicon:
    """The word lists of one language. The comments in the TOML files explain each list further.

    Attributes:
        classes: For each listed word or phrase, its `Term.kind` and its `Term.key`.
        measures: For each word that is a unit only after a number, the key of that unit.
        light: Generic words that do not narrow a request, such as "want" and "need".
        mention: Words which show that a question is about a word, such as "meaning".
        verbatim: Words which show that every word of a question has to stay the same.
        contrasts: Families of function words. Each family maps a word to the number of its meaning.
        opposites: Words with opposite meanings.
        negating_prefixes: Prefixes such as "un".
        opposed_prefixes: Prefixes with opposite meanings, such as "im" and "ex".
        noun_synonyms: For each listed noun or phrase, the first of its synonyms.
        redundant_compounds: Chinese words whose second character adds no meaning.
        particles: Chinese particles.
        actor_endings: The last characters of Chinese words for people and organisations.
        raw: The whole contents of the file.
    """

    classes: dict[str, tuple[str, str]]
    measures: dict[str, str]
    light: frozenset[str]
    mention: frozenset[str]
    verbatim: frozenset[str]
    contrasts: list[dict[str, int]]
    opposites: list[Antonyms]
    negating_prefixes: list[str]
    opposed_prefixes: list[Antonyms]
    noun_synonyms: dict[str, str]
    redundant_compounds: frozenset[str]
    particles: frozenset[str]
    actor_endings: tuple[str, ...]
    raw: dict[str, Any]

    def kind_of(self, word: str) -> str | None:
        """Return the `Term.kind` of a lower-case word, or None if the word is not listed."""
        entry = self.classes.get(word)
        return entry[0] if entry else None


def _parse_synonyms(lines: list[str]) -> dict[str, str]:
    """Map each word of a line to the first word of that line. An underscore joins the words of a phrase."""
    synonyms = {}
    for line in lines:
        words = [word.replace("_", " ") for word in line.split()]
        for word in words:
            synonyms[word] = words[0]
    return synonyms


def _parse_antonyms(lines: list[str]) -> list[Antonyms]:
    antonyms = []
    for line in lines:
        left, right = line.split("|")
        antonyms.append((frozenset(left.split()), frozenset(right.split())))
    return antonyms


def _parse_contrast(line: str) -> dict[str, int]:
    return {word: number for number, words in enumerate(line.split("|")) for word in words.split()}


@cache
def lexicon(language: str) -> Lexicon:
    """Return the lexicon of "english" or "chinese"."""
    raw = tomllib.loads(Path(__file__).with_name(f"{language}.toml").read_text(encoding="utf-8"))
    classes: dict[str, tuple[str, str]] = {}
    for kind in ("filler", "link", "direction"):
        classes |= {word: (kind, word) for word in _parse_synonyms(raw.get(kind, "").split())}
    for kind in ("negation", "ask", "person", "modal", "bound", "date", "unit"):
        classes |= {word: (kind, key) for word, key in _parse_synonyms(raw[kind]).items()}
    classes |= {word: ("word", key) for word, key in _parse_synonyms(raw.get("synonyms", [])).items()}
    return Lexicon(
        classes=classes,
        measures=_parse_synonyms(raw["measure"]),
        light=frozenset(raw["light"].split()),
        mention=frozenset(raw["mention"].split()),
        verbatim=frozenset(raw["verbatim"].split()),
        contrasts=[_parse_contrast(line) for line in raw["contrasts"]],
        opposites=_parse_antonyms(raw["opposites"]),
        negating_prefixes=raw["negating_prefixes"].split(),
        opposed_prefixes=_parse_antonyms(raw["opposed_prefixes"]),
        noun_synonyms=_parse_synonyms(raw.get("noun_synonyms", [])),
        redundant_compounds=frozenset(raw.get("redundant_compounds", "").split()),
        particles=frozenset(raw.get("particles", "").split()),
        actor_endings=tuple(raw.get("actor_endings", "").split()),
        raw=raw,
    )


@cache
def number_words() -> dict[str, int]:
    """Return the value of each English number word, such as "five", "forty" and "million"."""
    lists = lexicon("english").raw["numbers"]
    ones = {word: value for value, word in enumerate(lists["ones"].split())}
    tens = {word: 10 * value for value, word in enumerate(lists["tens"].split(), 2)}
    return ones | tens | dict(lists["scales"])
