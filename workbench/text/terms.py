"""`Term`, the token by which questions are compared."""

from typing import NamedTuple

# The kinds of terms that carry meaning. All other kinds are function words or punctuation.
CONTENT = frozenset({"word", "name", "rare", "number", "id", "code", "date", "unit"})

_MAX_PHRASE_WORDS = 5


class Term(NamedTuple):
    """A word, phrase, number or symbol of a text.

    Attributes:
        text: The term as it is written.
        key: A form that ignores spelling and inflection. Terms with equal keys mean the same.
        kind: One of `CONTENT`, or "pause" for punctuation, or a class of the lexicon: "filler" (please, the), "link"
            (prepositions and conjunctions), "direction", "negation", "ask" (question words), "person" (pronouns),
            "modal" (can, must) or "bound" (only, all, at least).
        start: The offset of its first character in the text.
        end: The offset after its last character.
    """

    text: str
    key: str
    kind: str
    start: int
    end: int

    @property
    def spelling(self) -> str:
        """The term as written, but in lower case or in simplified characters."""
        return self.text.lower() if self.key.isascii() else self.key


def join_phrases(terms: list[Term], classes: dict[str, tuple[str, str]], separator: str) -> list[Term]:
    """Replace each word or phrase that the lexicon lists with one classified term. The longest phrase wins.

    Args:
        terms: The terms of a text.
        classes: The kind and the key of each listed word or phrase.
        separator: What stands between the words of a phrase: a space in English, and nothing in Chinese.
    """
    joined: list[Term] = []
    index = 0
    while index < len(terms):
        entry = None
        length = 1
        phrase = ""
        for count, term in enumerate(terms[index : index + _MAX_PHRASE_WORDS], 1):
            if term.kind not in ("word", "name"):
                break
            phrase = f"{phrase}{separator}{term.key}" if phrase else term.key
            # A name is not a function word ("US" is not "us"), but it may be part of a phrase ("US dollars").
            if phrase in classes and (term.kind == "word" or count > 1):
                entry = classes[phrase]
                length = count
        if entry:
            kind, key = entry
            words = terms[index : index + length]
            joined.append(Term(separator.join(word.text for word in words), key, kind, words[0].start, words[-1].end))
        else:
            joined.append(terms[index])
        index += length
    return joined
