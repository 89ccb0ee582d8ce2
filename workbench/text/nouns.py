"""The check for English questions in which one noun takes the place of another.

Embedders and entailment models give related nouns (profit and revenue, price and cost) the scores of synonyms. So a
noun names a different thing unless it is a listed synonym or another spelling of the same word.
"""

import re
from functools import lru_cache
from itertools import pairwise

from workbench.text import english
from workbench.text.alignment import Alignment, Sides
from workbench.text.lexicon import lexicon
from workbench.text.terms import CONTENT, Term

_SUBJECTS = frozenset({"i", "we", "you", "he", "she", "they", "who"})
_DETERMINERS = frozenset({"a", "an", "the", "my", "our", "your", "his", "her", "their", "its", "'s"})
_PARTICLES = frozenset({"up", "down", "off"})
_GENERIC_SUBJECT = "people"  # It does not narrow a question such as "why do people get migraines".
_AUXILIARIES = frozenset({"do", "does", "did", "will"})
# British endings and their American spellings.
_SPELLINGS = [
    (re.compile(british), american)
    for british, american in (
        (r"(?<=\w{3})our", "or"),
        (r"(?<=[tb])re$", "er"),
        (r"(?<=\w{3})is(?=ation|er?$)", "iz"),
        (r"(?<=\w{3})ence$", "ense"),
        (r"ogue$", "og"),
        (r"amme$", "am"),
        (r"(?<=\w{3})ll(?=er$|ation|ing$|ment)", "l"),
    )
]


def check_nouns(pair: Alignment) -> Sides | None:
    """Return the nouns of each question that the other lacks, if both questions have such nouns."""
    words_a, words_b = pair.unmatched_keywords
    if pair.texts[0].chinese or not (words_a and words_b):
        return None
    meanings_a = _meanings(words_a)
    meanings_b = _meanings(words_b)
    terms_a = pair.texts[0].terms
    terms_b = pair.texts[1].terms
    nouns_a = [word for word in words_a if meanings_a[word] not in (*meanings_b.values(), _GENERIC_SUBJECT)]
    nouns_b = [word for word in words_b if meanings_b[word] not in (*meanings_a.values(), _GENERIC_SUBJECT)]
    nouns_a = [word for word in nouns_a if _is_noun(word, terms_a, terms_b)]
    nouns_b = [word for word in nouns_b if _is_noun(word, terms_b, terms_a)]
    return (nouns_a, nouns_b) if nouns_a and nouns_b else None


def _meanings(words: list[Term]) -> dict[Term, str]:
    """Give each word a key that its synonyms and other spellings share. A listed phrase gives its key to both words."""
    synonyms = lexicon("english").noun_synonyms
    meanings = {word: synonyms.get(word.key) or _american_spelling(word.key) for word in words}
    for first, second in pairwise(words):
        if group := synonyms.get(f"{first.key} {second.key}"):
            meanings[first] = group
            meanings[second] = group
    return meanings


def _american_spelling(word: str) -> str:
    for british, american in _SPELLINGS:
        word = british.sub(american, word)
    return word


def _is_noun(word: Term, question: list[Term], other_question: list[Term]) -> bool:
    """Take a word for a noun unless the dictionary or its place in the question rules that out."""
    written = word.text.lower()
    parts_of_speech = _parts_of_speech(written)
    if parts_of_speech and "NOUN" not in parts_of_speech and not written.endswith("ing"):
        return False
    if "VERB" not in parts_of_speech:
        return True
    index = question.index(word)
    if _is_used_as_verb(question, index):
        return False
    subject = _subject_after_do(question, index)
    # In "does the plan include tax" the verb has come already, and only a parser could tell that from "does the Pro
    # plan cost". Such a word counts as a verb only if the other question is built differently.
    is_ambiguous = any("VERB" in _parts_of_speech(term.text.lower()) for term in subject[1:])
    if is_ambiguous and any(term.key in _AUXILIARIES for term in other_question):
        return True
    return not subject


@lru_cache(maxsize=65_536)
def _parts_of_speech(word: str) -> frozenset[str]:
    """Return the universal part-of-speech tags that a word can have. An unknown word has none."""
    import lemminflect

    return frozenset(lemminflect.getAllLemmas(word))


def _is_used_as_verb(question: list[Term], index: int) -> bool:
    """Whether the neighbours of a word show that it is used as a verb."""
    word = question[index]
    before = question[index - 1] if index else None
    after = question[index + 1] if index + 1 < len(question) else None
    if before is not None:
        previous = before.text.lower().rpartition(" ")[2]  # The last word of a phrase such as "how do I".
        if previous in _DETERMINERS:
            return False
        if previous in _SUBJECTS or before.kind == "modal" or before.text.lower() == "how to":
            return True
        if previous == "to" and after is not None and after.kind in CONTENT and word.text.lower() == word.key:
            return True
    if english.is_past(word) or (after is not None and after.key in _PARTICLES):
        return True
    if after is not None and (after.text.lower() in _DETERMINERS - {"'s"} or after.text.lower() in ("me", "it", "us")):
        # It takes an object, unless a clause follows, as in "the total cost a user pays".
        return before is None or before.kind not in CONTENT
    return False


def _subject_after_do(question: list[Term], index: int) -> list[Term]:
    """Return the words between "does" and what may be their verb, such as "rice" in "how long does rice last"."""
    if index + 1 < len(question) and question[index + 1].kind in CONTENT:
        return []
    start = index
    while start and question[start - 1].kind in CONTENT:
        start -= 1
    subject = question[start:index]
    while start and question[start - 1].text.lower() in _DETERMINERS:
        start -= 1
    return subject if start and question[start - 1].key in _AUXILIARIES else []
