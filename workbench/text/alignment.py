"""Word alignment: which terms of two questions correspond, and which have no match."""

from dataclasses import dataclass

from rapidfuzz.distance import LCSseq

from workbench.text.lexicon import Lexicon, lexicon
from workbench.text.terms import CONTENT, Term
from workbench.text.tokenize import TokenizedText, tokenize

# Some terms of the first question, and some terms of the second.
Sides = tuple[list[Term], list[Term]]


@dataclass(frozen=True, slots=True)
class Alignment:
    """Two questions, with their terms matched by key.

    Attributes:
        texts: Both questions with all their terms.
        a: The terms of the first question, without fillers such as "please" and "the".
        b: The same for the second question.
        pairs: For each matched term, its index in `a` and its index in `b`. They are in the order of `a`.
        only_a: The terms of `a` that have no match, without punctuation.
        only_b: The same for `b`.
    """

    texts: tuple[TokenizedText, TokenizedText]
    a: list[Term]
    b: list[Term]
    pairs: list[tuple[int, int]]
    only_a: list[Term]
    only_b: list[Term]

    @property
    def lexicon(self) -> Lexicon:
        """The lexicon for the language of the first question."""
        return lexicon("chinese" if self.texts[0].chinese else "english")

    @property
    def shared_content(self) -> int:
        """The number of content terms that both questions have."""
        return sum(self.a[index].kind in CONTENT for index, _ in self.pairs)

    def unmatched(self, kind: str) -> Sides:
        """Return each question's terms of one kind that have no match."""
        terms_a = [term for term in self.only_a if term.kind == kind]
        terms_b = [term for term in self.only_b if term.kind == kind]
        return terms_a, terms_b

    @property
    def unmatched_keywords(self) -> Sides:
        """The ordinary words without a match that narrow a request. "Deleted" does that, and "want" does not."""
        generic = self.lexicon.light
        words_a = [term for term in self.only_a if term.kind == "word" and term.key not in generic]
        words_b = [term for term in self.only_b if term.kind == "word" and term.key not in generic]
        return words_a, words_b

    @property
    def same_words(self) -> bool:
        """Whether both have the same words in the same order and form, apart from fillers and punctuation."""
        words_a = [term for term in self.a if term.kind != "pause"]
        words_b = [term for term in self.b if term.kind != "pause"]
        return len(words_a) == len(words_b) and all(map(_is_same_form, words_a, words_b))


def _is_same_form(first: Term, second: Term) -> bool:
    if first.key != second.key:
        return False
    can_inflect = first.kind in ("word", "rare", "name", "person") and first.key.isascii()
    return not can_inflect or first.text.lower() == second.text.lower()


def align(first: str, second: str) -> Alignment:
    """Tokenise two questions and match their terms."""
    texts = tokenize(first), tokenize(second)
    terms_a = [term for term in texts[0].terms if term.kind != "filler"]
    terms_b = [term for term in texts[1].terms if term.kind != "filler"]
    alignment = _match(texts, terms_a, terms_b)

    # Word boundaries vary, in Chinese and in "Wi-Fi" or "log in". If only they differ, compare characters instead.
    kinds = ("word", "name") if texts[0].chinese else ("word", "name", "rare", "link")
    unmatched_a = [term for term in alignment.only_a if term.kind in kinds]
    unmatched_b = [term for term in alignment.only_b if term.kind in kinds]
    letters_a = "".join(term.spelling for term in unmatched_a)
    letters_b = "".join(term.spelling for term in unmatched_b)
    if not letters_a or letters_a != letters_b:
        return alignment
    if any(term.key == "re" for term in unmatched_a + unmatched_b):  # "Re-sign" is not "resign".
        return alignment
    return _match(texts, _split_into_characters(terms_a, unmatched_a), _split_into_characters(terms_b, unmatched_b))


def _split_into_characters(terms: list[Term], selected: list[Term]) -> list[Term]:
    """Replace each selected term with one term for each of its characters."""
    result: list[Term] = []
    for term in terms:
        if term in selected:
            result += [term._replace(text=character, key=character, kind="word") for character in term.spelling]
        else:
            result.append(term)
    return result


def _match(texts: tuple[TokenizedText, TokenizedText], terms_a: list[Term], terms_b: list[Term]) -> Alignment:
    # The longest common subsequence comes first, so that a repeated word is matched in its proper place.
    blocks = LCSseq.editops([term.key for term in terms_a], [term.key for term in terms_b]).as_matching_blocks()
    a_to_b = {block.a + step: block.b + step for block in blocks for step in range(block.size)}

    # Then the words that moved are matched.
    matched_b = set(a_to_b.values())
    available: dict[str, list[int]] = {}
    for index, term in enumerate(terms_b):
        if index not in matched_b and term.kind != "pause":
            available.setdefault(term.key, []).append(index)
    for index, term in enumerate(terms_a):
        if index not in a_to_b and available.get(term.key):
            a_to_b[index] = available[term.key].pop(0)

    matched_b = set(a_to_b.values())
    only_a = [term for index, term in enumerate(terms_a) if index not in a_to_b and term.kind != "pause"]
    only_b = [term for index, term in enumerate(terms_b) if index not in matched_b and term.kind != "pause"]
    return Alignment(texts, terms_a, terms_b, sorted(a_to_b.items()), only_a, only_b)
