"""Small edits that change a question although its content words stay: "pay for" and "pay with".

Models take little notice of these. So where nothing weightier differs, the edit is taken to be the point.
"""

from itertools import pairwise

from workbench.text import english
from workbench.text.alignment import Alignment, Sides
from workbench.text.terms import CONTENT, Term
from workbench.text.tokenize import TokenizedText

# In longer text the context settles what a preposition means.
_SHORT = 7


def pointed_edit(pair: Alignment) -> Sides | None:
    edits = (_degree,) if any(pair.unmatched_keywords) else (_contrast, _main_verb, _article, _list_comma, _participle)
    return next(filter(None, (edit(pair) for edit in edits)), None)


def mentioned_words(pair: Alignment) -> Sides | None:
    """Where the words are the subject ("what rhymes with big"), or are all small, they have to be the very same."""
    words = pair.lexicon
    keys = {term.key for term in pair.a + pair.b}
    if keys & words.verbatim or not any(term.kind in CONTENT for term in pair.a + pair.b):
        sides = [_after_opening(wording.terms) for wording in pair.texts]
    elif keys & words.mention:
        sides = [
            [t for t in side if t.kind in CONTENT and t.key not in words.mention | words.light]
            for side in (pair.a, pair.b)
        ]
    else:
        return None
    a, b = ([term.spelling for term in side] for side in sides)
    if a == b:
        return None
    return [t for t in sides[0] if t.spelling not in b], [t for t in sides[1] if t.spelling not in a]


def _after_opening(terms: list[Term]) -> list[Term]:
    """Without "Please can you", if any content follows it."""
    first = next((at for at, term in enumerate(terms) if term.kind in CONTENT), 0)
    start = first if terms and terms[first].key.isascii() else 0
    return [term for term in terms[start:] if term.kind != "pause"]


def _participle(pair: Alignment) -> Sides | None:
    """Charging and charged."""
    if pair.only_a or pair.only_b:
        return None
    for x, y in ((pair.a[i], pair.b[j]) for i, j in pair.pairs):
        if english.is_past(x) != english.is_past(y) and any(term.text.endswith("ing") for term in (x, y)):
            return [x], [y]
    return None


def _degree(pair: Alignment) -> Sides | None:
    """High and higher; boring and bored."""

    def related(x: Term, y: Term) -> bool:
        participles = any(p.text.endswith("ing") and q.text == p.text[:-3] + "ed" for p, q in ((x, y), (y, x)))
        return participles or english.lemma(x.key) == english.lemma(y.key)

    a, b = pair.unmatched_keywords
    return next((([x], [y]) for x in a for y in b if related(x, y)), None)


def _contrast(pair: Alignment) -> Sides | None:
    if pair.shared_content > _SHORT or len(pair.only_a) + len(pair.only_b) > 4:
        return None
    for family in pair.lexicon.contrasts:
        a, b = ([term for term in side if term.key in family] for side in (pair.only_a, pair.only_b))
        if a and b and {family[term.key] for term in a}.isdisjoint(family[term.key] for term in b):
            return a, b
    return None


def _main_verb(pair: Alignment) -> Sides | None:
    """Find a Chinese function word that was put between "how" and its verb: 怎么备份数据 and 怎么用备份的数据."""
    for (i, j), (k, m) in pairwise(pair.pairs):
        between = pair.a[i + 1 : k], pair.b[j + 1 : m]
        if pair.a[i].key == "怎么" and j < m and [term.key for side in between for term in side] in (["用"], ["叫"]):
            return between
    return None


def _articles(wording: TokenizedText) -> dict[str, Term]:
    return {word.key: term for term, word in pairwise(wording.terms) if term.key in ("a", "an", "the")}


def _article(pair: Alignment) -> Sides | None:
    """A moon and the moon; an iron and iron."""
    if pair.only_a or pair.only_b or pair.shared_content > 3:
        return None
    a, b = map(_articles, pair.texts)
    for noun in sorted(a.keys() | b.keys()):
        sides = [a[noun]] if noun in a else [], [b[noun]] if noun in b else []
        kinds = sorted("the" if term.key == "the" else "a" for side in sides for term in side)
        # People drop articles when they type in haste, so a missing one counts only in a finished sentence.
        finished = all(wording.terms[-1].kind == "pause" for wording in pair.texts)
        if kinds == ["a", "the"] or (kinds == ["a"] and finished and pair.shared_content <= 2):
            return sides
    return None


def _list_comma(pair: Alignment) -> Sides | None:
    """Chocolate, milk and eggs, against chocolate milk and eggs."""
    for (i, j), (k, m) in pairwise(p for p in pair.pairs if pair.a[p[0]].kind != "pause"):
        gaps = pair.a[i + 1 : k] + pair.b[j + 1 : m]
        if len(gaps) == 1 and {pair.a[i].kind, pair.a[k].kind} == {"word"}:
            listing = gaps[0].text == "," and any(term.key in ("and", "or") for term in pair.a[k : k + 3])
            if listing or gaps[0].text == "、":
                return pair.a[i : k + 1], pair.b[j : m + 1]
    return None
