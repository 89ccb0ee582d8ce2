"""Rule-based checks that find the differences in meaning between two similar questions.

Each check takes an alignment. It returns the terms that differ, or None if it finds nothing. `CHECKS` lists all
checks, with the reason that a user reads when one of them causes a miss.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Indel

from workbench.text import english
from workbench.text.alignment import Alignment, Sides, align
from workbench.text.function_words import check_function_words, check_mentioned_words
from workbench.text.nouns import check_nouns
from workbench.text.opposites import are_opposites
from workbench.text.roles import check_roles
from workbench.text.terms import CONTENT, Term
from workbench.text.tokenize import TokenizedText

# The models are not trusted to read the whole of a question that has more terms than this.
_MAX_TERMS = 48
_MAX_REPLACED_WORDS = 3
_MAX_QUOTED_CHARACTERS = 40
_LOOKALIKE_SIMILARITY = 0.85

# A text in pieces. Each piece comes with whether it is highlighted.
Highlighted = list[tuple[str, bool]]


class DifferenceCheck(NamedTuple):
    """One check: the reason that users read, and the function that finds the differing terms."""

    reason: str
    find: Callable[[Alignment], Sides | None]


@dataclass(frozen=True, slots=True)
class Difference:
    """A difference between two questions. Its `str` is the reason that users read.

    Attributes:
        check: The name in `CHECKS` of the check that found it.
        a: The differing terms of the first question. There may be none.
        b: The differing terms of the second question. There may be none.
    """

    check: str
    a: tuple[Term, ...]
    b: tuple[Term, ...]

    def __str__(self) -> str:
        reason = CHECKS[self.check].reason
        words_a = _quote(self.a)
        words_b = _quote(self.b)
        if words_a and words_b:
            return f"{reason} ({words_a} vs. {words_b})"
        if words_a or words_b:
            return f"{reason} (only one has {words_a or words_b})"
        return reason


def _quote(terms: tuple[Term, ...]) -> str:
    text = " ".join(word for term in terms for word in term.text.split())
    if len(text) > _MAX_QUOTED_CHARACTERS:
        text = text[: _MAX_QUOTED_CHARACTERS - 1] + "…"
    return f"“{text}”" if text else ""


def _terms_of_kind(pair: Alignment, kind: str) -> Sides:
    terms_a = [term for term in pair.a if term.kind == kind]
    terms_b = [term for term in pair.b if term.kind == kind]
    return terms_a, terms_b


def _keys(terms: list[Term]) -> set[str]:
    return {term.key for term in terms}


def _check_unmatched(kind: str) -> Callable[[Alignment], Sides | None]:
    """Return a check that every term of one kind has a match in the other question."""

    def check(pair: Alignment) -> Sides | None:
        sides = pair.unmatched(kind)
        return sides if any(sides) else None

    return check


def _check_language(pair: Alignment) -> Sides | None:
    return ([], []) if pair.texts[0].chinese != pair.texts[1].chinese else None


def _check_length(pair: Alignment) -> Sides | None:
    is_too_long = max(len(pair.a), len(pair.b)) > _MAX_TERMS
    return (pair.only_a, pair.only_b) if is_too_long and not pair.same_words else None


def _check_code(pair: Alignment) -> Sides | None:
    """Find a difference in quoted text, in code, in symbols, or in capitals that matter."""
    literals_a = pair.texts[0].literals
    literals_b = pair.texts[1].literals
    if [term.key for term in literals_a] != [term.key for term in literals_b]:
        if pair.only_a or pair.only_b:
            return pair.only_a, pair.only_b
        return literals_a, literals_b
    for index_a, index_b in pair.pairs:
        term_a = pair.a[index_a]
        term_b = pair.b[index_b]
        differs_in_case = term_a.text != term_b.text and term_a.text.lower() == term_b.text.lower()
        if differs_in_case and _case_matters(term_a, term_b, pair):
            return [term_a], [term_b]
    sides = pair.unmatched("code")
    return sides if any(sides) else None


def _case_matters(term_a: Term, term_b: Term, pair: Alignment) -> bool:
    """Whether two spellings that differ only in their capitals mean different things.

    Typing everything in lower case means nothing. Two different uses of capitals do (Mb and MB), and so does any
    capital in code.
    """
    is_content_a = term_a.kind in CONTENT
    is_content_b = term_b.kind in CONTENT
    if " " in term_a.text or not (is_content_a and is_content_b):
        return is_content_a != is_content_b and len(term_a.text) > 1  # "It" is not "IT".
    if term_a.kind == "code" or (term_a.kind == "id" and len(term_a.text) > 8):
        return True
    is_inside_question = term_a.start > 0 and term_b.start > 0
    if len(term_a.text) <= 2 and is_inside_question:
        if pair.texts[0].chinese or not any(map(_is_all_lower_case, pair.texts)):
            return True
        return any(term.kind == "code" for term in pair.a)
    if term_a.text.islower() or term_b.text.islower():
        # A very short question has no context that tells Turkey from turkey.
        both_use_capitals = all(text.terms[0].text[0].isupper() for text in pair.texts)
        return both_use_capitals and is_inside_question and sum(term.kind in CONTENT for term in pair.a) <= 2
    return len(term_a.text) <= 4 or not (term_a.text.isupper() or term_b.text.isupper())


def _is_all_lower_case(text: TokenizedText) -> bool:
    return all(term.text == term.text.lower() for term in text.terms)


def _check_opposites(pair: Alignment) -> Sides | None:
    terms_a = []
    terms_b = []
    for term_a in pair.only_a:
        for term_b in pair.only_b:
            if are_opposites(term_a.key, term_b.key) and _share_context(pair, term_a, term_b):
                terms_a.append(term_a)
                terms_b.append(term_b)
    if not terms_a:
        return None
    return list(dict.fromkeys(terms_a)), list(dict.fromkeys(terms_b))


def _share_context(pair: Alignment, term_a: Term, term_b: Term) -> bool:
    """Words such as "in" and "out" occur everywhere. They count as opposites only next to the same word."""
    if "link" not in (term_a.kind, term_b.kind):
        return True
    return not _keys_around(pair.a, term_a).isdisjoint(_keys_around(pair.b, term_b))


def _keys_around(terms: list[Term], term: Term) -> set[str]:
    index = terms.index(term)
    return _keys(terms[max(index - 2, 0) : index + 2])


def _check_tense(pair: Alignment) -> Sides | None:
    text_a, text_b = pair.texts
    if text_a.tense and text_b.tense:
        # "Has arrived" means "arrived", but what "has not arrived" may still come. "Won't start" is "doesn't start".
        both_negated = all(_terms_of_kind(pair, "negation"))
        equivalent = {"present", "future"} if both_negated else {"perfect", "past"}
        if text_a.tense == text_b.tense or {text_a.tense, text_b.tense} in ({"perfect", "present"}, equivalent):
            return None
        return _first_auxiliary(text_a), _first_auxiliary(text_b)

    # At most one question has an auxiliary verb, so the forms of the main verbs decide.
    tense = text_a.tense or text_b.tense
    if tense not in ("past", "perfect"):
        for index_a, index_b in pair.pairs:
            if english.is_past(pair.a[index_a]) != english.is_past(pair.b[index_b]):
                return [pair.a[index_a]], [pair.b[index_b]]
    without_auxiliary = pair.b if text_a.tense else pair.a
    if tense == "future" or (tense == "past" and not any(map(english.is_past, without_auxiliary))):
        return [], []
    return None


def _first_auxiliary(text: TokenizedText) -> list[Term]:
    return [term for term in text.terms if english.tense([term]) == text.tense][:1]


def _check_question_words(pair: Alignment) -> Sides | None:
    terms_a, terms_b = _terms_of_kind(pair, "ask")
    return None if _question_words_agree(pair, _keys(terms_a), _keys(terms_b)) else (terms_a, terms_b)


def _question_words_agree(pair: Alignment, words_a: set[str], words_b: set[str]) -> bool:
    text_a, text_b = pair.texts
    if text_a.chinese:
        from workbench.text import chinese

        return chinese.question_types(text_a.terms) == chinese.question_types(text_b.terms)
    if words_a == words_b:
        return True
    if not (words_a and words_b):
        without_question_word = text_b if words_a else text_a
        return not english.is_yes_no_question(without_question_word.terms)

    # "What" can replace any other question word ("what is the height", "how tall"). The entailment model decides.
    differing = words_a ^ words_b
    if "what" not in differing:
        return False
    if "why" not in differing:
        return True
    # To replace "why", it needs a word such as "cause" or "reason".
    keywords_a, keywords_b = pair.unmatched_keywords
    return bool(keywords_b if "why" in words_a else keywords_a)


def _check_person(pair: Alignment) -> Sides | None:
    """Find different pronouns. Only "I" and "you" may be added or left out."""
    terms_a, terms_b = _terms_of_kind(pair, "person")
    only_a = _keys(terms_a)
    only_b = _keys(terms_b)
    shared = only_a & only_b
    only_a -= shared
    only_b -= shared
    if (only_a and only_b) or (only_a | only_b) - {"i", "you", "我"}:
        return terms_a, terms_b
    return None


def _check_modal_verbs(pair: Alignment) -> Sides | None:
    sides = pair.unmatched("modal")
    return sides if all(sides) else None


def _check_conditions(pair: Alignment) -> Sides | None:
    """Find a limiting word such as "only", or extra keywords, in one of the questions."""
    limits = pair.unmatched("bound")
    if any(limits):
        return limits
    keywords_a, keywords_b = pair.unmatched_keywords
    for keywords, other_terms in ((keywords_a, pair.only_b), (keywords_b, pair.only_a)):
        # Each keyword needs a word in the other question that it could reword. A rewording may be one word longer.
        counterparts = sum(term.kind in ("word", "rare", "ask") for term in other_terms)
        allowed = counterparts + 1 if counterparts else 0
        if len(keywords) > allowed:
            return keywords_a, keywords_b
    return None


def _check_wording(pair: Alignment) -> Sides | None:
    keywords_a, keywords_b = pair.unmatched_keywords
    return (keywords_a, keywords_b) if max(len(keywords_a), len(keywords_b)) > _MAX_REPLACED_WORDS else None


# The differences are reported in this order, with the most informative first. Settings refer to checks by these names.
CHECKS = {
    "language": DifferenceCheck("the questions are in different languages", _check_language),
    "unseen": DifferenceCheck("the questions differ, and are too long to compare by meaning", _check_length),
    "id": DifferenceCheck("an identifier differs", _check_unmatched("id")),
    "number": DifferenceCheck("a number differs", _check_unmatched("number")),
    "date": DifferenceCheck("a date differs", _check_unmatched("date")),
    "unit": DifferenceCheck("a unit differs", _check_unmatched("unit")),
    "code": DifferenceCheck("code, a symbol or quoted text differs", _check_code),
    "negation": DifferenceCheck("a negative word differs", _check_unmatched("negation")),
    "opposite": DifferenceCheck("the questions use words with opposite meanings", _check_opposites),
    "name": DifferenceCheck("a name differs", _check_unmatched("name")),
    "rare_term": DifferenceCheck("a technical or uncommon word differs", _check_unmatched("rare")),
    "roles": DifferenceCheck("the word order or the direction differs", check_roles),
    "question_word": DifferenceCheck("the questions ask for different kinds of answer", _check_question_words),
    "tense": DifferenceCheck("the questions are about different times: past, present or future", _check_tense),
    "person": DifferenceCheck("the questions are about different people", _check_person),
    "modal": DifferenceCheck("a word such as “can”, “should” or “must” differs", _check_modal_verbs),
    "mention": DifferenceCheck("the exact words matter here, and they differ", check_mentioned_words),
    "small_word": DifferenceCheck("a small change of wording may change the meaning", check_function_words),
    "condition": DifferenceCheck("one question adds a condition", _check_conditions),
    "noun": DifferenceCheck("the questions name different things", check_nouns),
    "wording": DifferenceCheck("too many words differ", _check_wording),
}


def differences(pair: Alignment) -> Iterator[Difference]:
    """Run the checks one by one, and yield each difference that they find.

    Questions that are too long, or in different languages, cannot be compared further, so the checks stop there.
    """
    for name, check in CHECKS.items():
        if sides := check.find(pair):
            yield Difference(name, tuple(sides[0]), tuple(sides[1]))
            if name in ("language", "unseen"):
                return


def highlight_differences(a: str, b: str) -> tuple[Highlighted, Highlighted]:
    """Split two texts into pieces for display, and highlight the pieces in which they differ."""
    pair = align(a, b)
    terms_a = list(pair.only_a)
    terms_b = list(pair.only_b)
    for difference in differences(pair):
        terms_a += difference.a
        terms_b += difference.b
    return _highlight(a, terms_a), _highlight(b, terms_b)


def _highlight(text: str, terms: list[Term]) -> Highlighted:
    offsets = {offset for term in terms for offset in range(term.start, term.end)}
    # A space between two highlighted words is highlighted too.
    offsets |= {offset + 1 for offset in offsets if offset + 2 in offsets and text[offset + 1 : offset + 2] == " "}
    pieces = []
    for is_highlighted, run in groupby(range(len(text)), key=lambda offset: offset in offsets):
        pieces.append(("".join(text[offset] for offset in run), is_highlighted))
    return pieces


def looks_alike(pair: Alignment) -> bool:
    """Whether one question is a small edit of the other. Such an edit was probably made on purpose."""
    edits = sum(term.kind not in ("link", "person", "modal") for term in pair.only_a + pair.only_b)
    if edits <= 2:
        return True
    keys_a = "".join(term.key for term in pair.a)
    keys_b = "".join(term.key for term in pair.b)
    return Indel.normalized_similarity(keys_a, keys_b) >= _LOOKALIKE_SIMILARITY


def negates_shared_word(pair: Alignment) -> bool:
    """Whether only one question negates a word that both have, as in "cancel" and "do not want to cancel"."""
    generic = pair.lexicon.light
    for terms, unmatched in ((pair.a, pair.only_a), (pair.b, pair.only_b)):
        for negation in unmatched:
            if negation.kind != "negation":
                continue
            following = terms[terms.index(negation) :]
            negated = next((term for term in following if term.kind in CONTENT and term.key not in generic), None)
            if negated and negated not in unmatched:
                return True
    return False
