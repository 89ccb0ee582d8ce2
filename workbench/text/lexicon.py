"""The closed word classes of English and Chinese, read from the files beside this one."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

Poles = tuple[frozenset[str], frozenset[str]]


@dataclass(frozen=True)
class Lexicon:
    classes: dict[str, tuple[str, str]]  # word or phrase -> its class, and the name of its group
    measures: dict[str, str]
    light: frozenset[str]
    mention: frozenset[str]
    verbatim: frozenset[str]
    contrasts: list[dict[str, int]]  # for each family, word -> the number of its sense
    opposites: list[Poles]
    negating_prefixes: list[str]
    opposed_prefixes: list[Poles]
    noun_synonyms: dict[str, str]  # noun or phrase -> the name of its group
    redundant_compounds: frozenset[str]
    particles: frozenset[str]
    actor_endings: tuple[str, ...]
    raw: dict[str, Any]


def _groups(lines: list[str]) -> dict[str, str]:
    groups = [[word.replace("_", " ") for word in line.split()] for line in lines]
    return {word: group[0] for group in groups for word in group}


def _poles(lines: list[str]) -> list[Poles]:
    sides = [line.split("|") for line in lines]
    return [(frozenset(one.split()), frozenset(other.split())) for one, other in sides]


@cache
def lexicon(language: str) -> Lexicon:
    """The lexicon of "english" or "chinese"."""
    raw = tomllib.loads(Path(__file__).with_name(f"{language}.toml").read_text(encoding="utf-8"))
    classes: dict[str, tuple[str, str]] = {}
    for kind in ("filler", "link", "direction"):
        classes |= {word: (kind, word) for word in _groups(raw.get(kind, "").split())}
    for kind in ("negation", "ask", "person", "modal", "bound", "date", "unit"):
        classes |= {word: (kind, group) for word, group in _groups(raw[kind]).items()}
    classes |= {word: ("word", group) for word, group in _groups(raw.get("synonyms", [])).items()}
    return Lexicon(
        classes,
        _groups(raw["measure"]),
        frozenset(raw["light"].split()),
        frozenset(raw["mention"].split()),
        frozenset(raw["verbatim"].split()),
        [{word: at for at, sense in enumerate(line.split("|")) for word in sense.split()} for line in raw["contrasts"]],
        _poles(raw["opposites"]),
        raw["negating_prefixes"].split(),
        _poles(raw["opposed_prefixes"]),
        _groups(raw.get("noun_synonyms", [])),
        frozenset(raw.get("redundant_compounds", "").split()),
        frozenset(raw.get("particles", "").split()),
        tuple(raw.get("actor_endings", "").split()),
        raw,
    )


@cache
def number_words() -> dict[str, int]:
    raw = lexicon("english").raw["numbers"]
    ones = {word: value for value, word in enumerate(raw["ones"].split())}
    return ones | {word: 10 * value for value, word in enumerate(raw["tens"].split(), 2)} | dict(raw["scales"])
