"""The checks: each names one way in which two aligned questions can ask different things."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

from rapidfuzz.distance import Indel

from workbench.text import english
from workbench.text.alignment import Alignment, Sides, align
from workbench.text.function_words import mentioned_words, pointed_edit
from workbench.text.nouns import swapped_nouns
from workbench.text.opposites import opposed
from workbench.text.roles import traded_roles
from workbench.text.terms import CONTENT, Term

# The longest question, in terms, that the models are trusted to read whole.
WINDOW = 48
_MOST_SUBSTITUTED = 3

Highlighted = list[tuple[str, bool]]


@dataclass(frozen=True, slots=True)
class Difference:
    """What a check found: the words on each side that it could not account for."""

    check: str
    a: tuple[Term, ...]
    b: tuple[Term, ...]

    def __str__(self) -> str:
        a, b = (_quoted(side) for side in (self.a, self.b))
        words = f"{a} against {b}" if a and b else f"only one has {a or b}"
        return f"{CHECKS[self.check][0]} ({words})" if a or b else CHECKS[self.check][0]


def _quoted(terms: tuple[Term, ...]) -> str:
    text = " ".join(" ".join(term.text for term in terms).split())
    return f"“{text if len(text) <= 40 else text[:39] + '…'}”" if text else ""


def _unmatched(kind: str) -> Callable[[Alignment], Sides | None]:
    def check(pair: Alignment) -> Sides | None:
        sides = pair.left_over(kind)
        return sides if any(sides) else None

    return check


def _all_of(pair: Alignment, kind: str) -> Sides:
    return [t for t in pair.a if t.kind == kind], [t for t in pair.b if t.kind == kind]


def _keys(terms: list[Term]) -> set[str]:
    return {term.key for term in terms}


def _language(pair: Alignment) -> Sides | None:
    return ([], []) if pair.texts[0].chinese != pair.texts[1].chinese else None


def _unseen(pair: Alignment) -> Sides | None:
    too_long = max(len(pair.a), len(pair.b)) > WINDOW
    return (pair.only_a, pair.only_b) if too_long and not pair.same_words else None


def _code(pair: Alignment) -> Sides | None:
    a, b = (wording.material for wording in pair.texts)
    if [term.key for term in a] != [term.key for term in b]:
        return (pair.only_a, pair.only_b) if pair.only_a or pair.only_b else (a, b)
    for i, j in pair.pairs:
        x, y = pair.a[i], pair.b[j]
        if x.text != y.text and x.text.lower() == y.text.lower() and _case_matters(x, y, pair):
            return [x], [y]
    return _unmatched("code")(pair)


def _case_matters(x: Term, y: Term, pair: Alignment) -> bool:
    """Typing all in lower case is no signal. Two uses of capitals are one (Mb and MB), as is any in code or a sign."""
    closed = [term.kind not in CONTENT for term in (x, y)]
    if " " in x.text or any(closed):
        return closed[0] != closed[1] and len(x.text) > 1  # "it" and "IT"
    if x.kind == "code" or (x.kind == "id" and len(x.text) > 8):
        return True
    if len(x.text) <= 2 and x.start and y.start:
        careless = any(all(term.text == term.text.lower() for term in wording.terms) for wording in pair.texts)
        return pair.texts[0].chinese or not careless or any(term.kind == "code" for term in pair.a)
    if x.text.islower() or y.text.islower():
        # In a few words there is no context to tell Turkey from turkey.
        careful = all(wording.terms[0].text[0].isupper() for wording in pair.texts)
        return careful and bool(x.start and y.start) and sum(term.kind in CONTENT for term in pair.a) <= 2
    return len(x.text) <= 4 or not (x.text.isupper() or y.text.isupper())


def _opposite(pair: Alignment) -> Sides | None:
    found = [(x, y) for x in pair.only_a for y in pair.only_b if opposed(x.key, y.key) and _in_one_place(pair, x, y)]
    return (list(dict.fromkeys(x for x, _ in found)), list(dict.fromkeys(y for _, y in found))) if found else None


def _in_one_place(pair: Alignment, x: Term, y: Term) -> bool:
    """Words such as "in" and "out" turn up anywhere. They oppose each other only beside the same word."""
    if "link" not in (x.kind, y.kind):
        return True
    i, j = pair.a.index(x), pair.b.index(y)
    return not _keys(pair.a[max(i - 2, 0) : i + 2]).isdisjoint(_keys(pair.b[max(j - 2, 0) : j + 2]))


def _tense(pair: Alignment) -> Sides | None:
    a, b = (wording.tense for wording in pair.texts)
    if a and b:
        # "Has arrived" is "arrived", but "has not arrived" still may. "Won't start" is "doesn't start".
        alike = {"present", "future"} if all(_all_of(pair, "negation")) else {"perfect", "past"}
        if a == b or {a, b} in ({"perfect", "present"}, alike):
            return None
        verbs = [[t for t in w.terms if english.tense([t]) == w.tense][:1] for w in pair.texts]
        return verbs[0], verbs[1]
    for i, j in pair.pairs:
        x, y = pair.a[i], pair.b[j]
        if english.is_past(x) != english.is_past(y) and (a or b) not in ("past", "perfect"):
            return [x], [y]
    # With no auxiliary on one side, the other's past or future needs a past verb to answer to.
    plain = pair.b if a else pair.a
    if (a or b) == "future" or ((a or b) == "past" and not any(map(english.is_past, plain))):
        return [], []
    return None


def _question_word(pair: Alignment) -> Sides | None:
    a, b = _all_of(pair, "ask")
    x, y = _keys(a), _keys(b)
    if pair.texts[0].chinese:
        from workbench.text import chinese

        agree = chinese.asks(pair.texts[0].terms) == chinese.asks(pair.texts[1].terms)
    elif x and y:
        # "What" can stand for any of the others ("what is the height", "how tall"): entailment settles it.
        # For "why" it needs a word such as "cause" or "reason" beside it.
        agree = x == y or ("what" in x ^ y and ("why" not in x ^ y or bool(pair.unmatched_keywords["why" in x])))
    else:
        agree = x == y or not english.asks_yes_or_no(pair.texts[1 if x else 0].terms)
    return None if agree else (a, b)


def _person(pair: Alignment) -> Sides | None:
    a, b = _all_of(pair, "person")
    x, y = _keys(a), _keys(b)
    return (a, b) if (x - y and y - x) or (x ^ y) - {"i", "you", "我"} else None


def _modal(pair: Alignment) -> Sides | None:
    a, b = pair.left_over("modal")
    return (a, b) if a and b else None


def _condition(pair: Alignment) -> Sides | None:
    if any(sides := pair.left_over("bound")):
        return sides
    a, b = pair.unmatched_keywords
    for more, others in ((a, pair.only_b), (b, pair.only_a)):
        # Each word needs something on the other side that it could be a rewording of.
        room = sum(term.kind in ("word", "rare", "ask") for term in others)
        if len(more) > (room + 1 if room else 0):
            return a, b
    return None


def _wording(pair: Alignment) -> Sides | None:
    a, b = pair.unmatched_keywords
    return (a, b) if max(len(a), len(b)) > _MOST_SUBSTITUTED else None


# In the order of reporting: the most telling finding comes first.
CHECKS: dict[str, tuple[str, Callable[[Alignment], Sides | None]]] = {
    "language": ("the languages differ", _language),
    "unseen": ("the texts differ and are too long for the models to read whole", _unseen),
    "id": ("an identifier differs", _unmatched("id")),
    "number": ("a number differs", _unmatched("number")),
    "date": ("a date differs", _unmatched("date")),
    "unit": ("a unit differs", _unmatched("unit")),
    "code": ("code, a symbol or quoted text differs", _code),
    "negation": ("one is negated", _unmatched("negation")),
    "opposite": ("they use opposites", _opposite),
    "name": ("a name differs", _unmatched("name")),
    "rare_term": ("a rare term differs", _unmatched("rare")),
    "roles": ("the roles or the direction differ", traded_roles),
    "question_word": ("they ask for different things", _question_word),
    "tense": ("the tense differs", _tense),
    "person": ("they are about different people", _person),
    "modal": ("one asks what can be and the other what should or must", _modal),
    "mention": ("the words themselves are the subject, and they differ", mentioned_words),
    "small_word": ("a small word changes the question", pointed_edit),
    "condition": ("one adds a condition", _condition),
    "noun": ("one noun stands in place of another", swapped_nouns),
    "wording": ("too many words differ", _wording),
}


def differences(pair: Alignment) -> Iterator[Difference]:
    """All that the checks find, lazily. A difference of language or in unread text leaves nothing else to compare."""
    for name, (_, check) in CHECKS.items():
        if sides := check(pair):
            yield Difference(name, tuple(sides[0]), tuple(sides[1]))
            if name in ("language", "unseen"):
                return


def highlight_differences(a: str, b: str) -> tuple[Highlighted, Highlighted]:
    """Both texts in pieces, each with whether it is part of what differs."""
    pair = align(a, b)
    found = list(differences(pair))
    sides = (
        [*pair.only_a, *(term for d in found for term in d.a)],
        [*pair.only_b, *(term for d in found for term in d.b)],
    )
    pieces = []
    for text, terms in zip((a, b), sides, strict=True):
        inside = {at for term in terms for at in range(term.start, term.end)}
        inside |= {at + 1 for at in inside if at + 2 in inside and text[at + 1 : at + 2] == " "}
        runs = groupby(enumerate(text), key=lambda item: item[0] in inside)
        pieces.append([("".join(character for _, character in run), differs) for differs, run in runs])
    return pieces[0], pieces[1]


def looks_alike(pair: Alignment) -> bool:
    """Whether one question is a small edit of the other, so that the edit is probably the point."""
    a, b = (sum(term.kind not in ("link", "person", "modal") for term in side) for side in (pair.only_a, pair.only_b))
    return (
        a + b <= 2 or Indel.normalized_similarity(*("".join(t.key for t in side) for side in (pair.a, pair.b))) >= 0.85
    )


def negates_shared_word(pair: Alignment) -> bool:
    """Whether a left-over negation governs a word that both have, as in "cancel" and "do not want to cancel"."""
    light = pair.lexicon.light
    for side, loose in ((pair.a, pair.only_a), (pair.b, pair.only_b)):
        for negation in (term for term in loose if term.kind == "negation"):
            following = (t for t in side[side.index(negation) :] if t.kind in CONTENT and t.key not in light)
            if (governed := next(following, None)) and governed not in loose:
                return True
    return False
