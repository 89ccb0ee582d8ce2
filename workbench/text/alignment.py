"""Which terms of two questions correspond, and which are left over."""

from dataclasses import dataclass

from rapidfuzz.distance import LCSseq

from workbench.text.lexicon import Lexicon, lexicon
from workbench.text.terms import CONTENT, Term
from workbench.text.tokenize import TokenizedText, tokenize

Sides = tuple[list[Term], list[Term]]


@dataclass(frozen=True, slots=True)
class Alignment:
    """`a` and `b` are the terms without fillers. `pairs` holds positions in both, in the order of `a`."""

    texts: tuple[TokenizedText, TokenizedText]
    a: list[Term]
    b: list[Term]
    pairs: list[tuple[int, int]]
    only_a: list[Term]
    only_b: list[Term]

    @property
    def lexicon(self) -> Lexicon:
        return lexicon("chinese" if self.texts[0].chinese else "english")

    @property
    def shared_content(self) -> int:
        """How many content terms both questions have."""
        return sum(self.a[i].kind in CONTENT for i, _ in self.pairs)

    def left_over(self, kind: str) -> Sides:
        return [t for t in self.only_a if t.kind == kind], [t for t in self.only_b if t.kind == kind]

    @property
    def unmatched_keywords(self) -> Sides:
        """The left-over ordinary words that narrow a request, as "deleted" does and "want" does not."""
        light = self.lexicon.light
        a, b = ([term for term in side if term.key not in light] for side in self.left_over("word"))
        return a, b

    @property
    def same_words(self) -> bool:
        """The same words in the same order and form, apart from fillers and punctuation."""
        a, b = ([term for term in side if term.kind != "pause"] for side in (self.a, self.b))
        return len(a) == len(b) and all(_same_form(x, y) for x, y in zip(a, b, strict=True))


def _same_form(x: Term, y: Term) -> bool:
    inflects = x.kind in ("word", "rare", "name", "person") and x.key.isascii()
    return x.key == y.key and (not inflects or x.text.lower() == y.text.lower())


def align(first: str, second: str) -> Alignment:
    wordings = tokenize(first), tokenize(second)
    a, b = ([term for term in wording.terms if term.kind != "filler"] for wording in wordings)
    aligned = _match(wordings, a, b)
    # Word boundaries shift, in Chinese and in "Wi-Fi" or "log in". Where only they differ, compare characters.
    kinds = ("word", "name") if wordings[0].chinese else ("word", "name", "rare", "link")
    loose = [[term for term in side if term.kind in kinds] for side in (aligned.only_a, aligned.only_b)]
    spelt = ["".join(term.spelling for term in side) for side in loose]
    if spelt[0] and spelt[0] == spelt[1] and all(term.key != "re" for term in loose[0] + loose[1]):  # re-sign, resign
        return _match(wordings, _spelt_out(a, loose[0]), _spelt_out(b, loose[1]))
    return aligned


def _spelt_out(terms: list[Term], which: list[Term]) -> list[Term]:
    return [
        piece
        for term in terms
        for piece in ([term._replace(text=c, key=c, kind="word") for c in term.spelling] if term in which else [term])
    ]


def _match(wordings: tuple[TokenizedText, TokenizedText], a: list[Term], b: list[Term]) -> Alignment:
    """The longest common subsequence first, so that a repeated word pairs with its twin; then what moved."""
    blocks = LCSseq.editops([term.key for term in a], [term.key for term in b]).as_matching_blocks()
    partner = {block.a + step: block.b + step for block in blocks for step in range(block.size)}
    taken = set(partner.values())
    free: dict[str, list[int]] = {}
    for j, term in enumerate(b):
        if j not in taken and term.kind != "pause":
            free.setdefault(term.key, []).append(j)
    for i, term in enumerate(a):
        if i not in partner and free.get(term.key):
            partner[i] = free[term.key].pop(0)
    taken = set(partner.values())
    return Alignment(
        wordings,
        a,
        b,
        sorted(partner.items()),
        [term for i, term in enumerate(a) if i not in partner and term.kind != "pause"],
        [term for j, term in enumerate(b) if j not in taken and term.kind != "pause"],
    )
