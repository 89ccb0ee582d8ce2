"""The unit of comparison: a piece of a question, with its class and a key that ignores spelling."""

from typing import NamedTuple

CONTENT = frozenset({"word", "name", "rare", "number", "id", "code", "date", "unit"})


class Term(NamedTuple):
    """`start` and `end` are offsets into the question. Terms with equal keys mean the same.

    `kind` is a class of the lexicon, or one of word, name, rare, number, id, code and pause.
    """

    text: str
    key: str
    kind: str
    start: int
    end: int

    @property
    def spelling(self) -> str:
        """As written, apart from capitals and traditional characters."""
        return self.text.lower() if self.key.isascii() else self.key


def merged(run: list[Term], key: str, kind: str, gap: str = " ") -> Term:
    """One term for several in a row."""
    return Term(gap.join(term.text for term in run), key, kind, run[0].start, run[-1].end)


def join_phrases(terms: list[Term], classes: dict[str, tuple[str, str]], gap: str) -> list[Term]:
    """Give each word, or longest run of words, that the lexicon lists its class."""
    joined: list[Term] = []
    at = 0
    while at < len(terms):
        found, size, phrase = None, 1, ""
        for count, term in enumerate(terms[at : at + 5], 1):
            if term.kind not in ("word", "name"):
                break
            phrase = f"{phrase}{gap}{term.key}" if phrase else term.key
            # A name is no closed word ("US" is not "us"), but may be part of a phrase ("US dollars").
            if phrase in classes and (term.kind == "word" or count > 1):
                found, size = classes[phrase], count
        joined.append(merged(terms[at : at + size], found[1], found[0], gap) if found else terms[at])
        at += size
    return joined
