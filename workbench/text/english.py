"""English word classes: contractions, lemmas, ordinals, names, rare words, tense and the passive voice."""

import re
from functools import cache, lru_cache

import simplemma
import wordfreq

from workbench.text.lexicon import lexicon
from workbench.text.normalize import has_chinese
from workbench.text.terms import Term, join_phrases

# On the Zipf scale this is under 3 per million words. Names of drugs and products, and jargon, are this rare.
_RARE_BELOW = 3.4
_MAX_WORD_LENGTH = 64
_CONTRACTION = re.compile(r"(.+?)(n't|'\w+)")
# After these words, 's means "is". After others it is the possessive.
_CONTRACTS_WITH_IS = frozenset({"what", "who", "where", "when", "why", "how", "it", "that", "there", "he", "she"})
_PRONOUNS_IN_REPLY = {"i": "you", "me": "you", "my": "your", "you": "we", "your": "our"}
_FORMS_OF_BE = frozenset({"am", "is", "are", "was", "were", "be", "been"})
_COMPARATIVE_ENDINGS = ("er", "est", "orse", "orst", "ore", "ost", "ess", "east")
_ORDINAL_SUFFIXES = {1: "st", 2: "nd", 3: "rd"}


def split(text: str, start: int) -> list[Term]:
    """Return the terms of one written word that begins at offset `start`. "Don't" gives two terms."""
    lists = lexicon("english").raw
    lower = text.lower()
    if lower in lists["respellings"]:
        parts = lists["respellings"][lower].split()
    elif "'" in lower and (contraction := _CONTRACTION.fullmatch(lower)):
        stem, suffix = contraction.groups()
        means_is = suffix == "'s" and stem in _CONTRACTS_WITH_IS
        parts = [text[: len(stem)], "is" if means_is else lists["contractions"].get(suffix, suffix)]
    else:
        parts = [text]
    end = start + len(text)
    return [Term(part, part.lower(), "word", start, end) for part in parts]


def symbol(text: str, start: int) -> list[Term]:
    """Return the terms of a symbol or a command-line flag. "&" and units such as "$" are words. The rest is code."""
    if text == "&" or is_unit(text):
        return split(text, start)
    return [Term(text, text, "code", start, start + len(text))]


def is_unit(word: str) -> bool:
    """Whether a word can be a unit, such as "kg"."""
    english = lexicon("english")
    lower = word.lower()
    return lower in english.measures or english.kind_of(lower) == "unit"


def lemma(word: str) -> str:
    """Return the dictionary form of a word. It has a capital if the word is known only as a name."""
    if has_chinese(word) or len(word) > _MAX_WORD_LENGTH:
        return word
    return simplemma.lemmatize(word, "en")


@lru_cache(maxsize=65_536)
def _key_and_kind(word: str) -> tuple[str, str]:
    """Classify a lower-case word without looking at its context."""
    if has_chinese(word):
        return word, "word"
    dictionary_form = lemma(word)
    key = dictionary_form.lower()
    kind, listed_key = lexicon("english").classes.get(key, ("word", key))
    if kind in ("unit", "date"):
        return listed_key, kind
    if dictionary_form != key:
        return key, "name"
    if len(word) > _MAX_WORD_LENGTH:
        return key, "rare"
    if max(wordfreq.zipf_frequency(form, "en", wordlist="small") for form in {word, key}) < _RARE_BELOW:
        return key, "rare"
    if word.endswith(_COMPARATIVE_ENDINGS):  # "Good", "better" and "best" need three different keys.
        return word, "word"
    return key, "word"


def classify(terms: list[Term]) -> list[Term]:
    """Give each Latin-script word of a question its kind and key, and put a passive clause into active order."""
    english = lexicon("english")
    terms = _mark_ordinals(join_phrases(_mark_names(terms), english.classes, " "))
    has_several_questions = sum(term.kind == "ask" for term in terms) > 1 or is_yes_no_question(terms)
    for index, term in enumerate(terms):
        if _is_pronoun_one(terms, index):
            terms[index] = term._replace(key="one", kind="word")
        elif term.kind == "word":
            key, kind = _key_and_kind(term.key)
            if index and terms[index - 1].kind == "number" and key in english.measures:
                key = english.measures[key]
                kind = "unit"
            terms[index] = term._replace(key=key, kind=kind)
        elif term.kind == "name":
            key, kind = _key_and_kind(term.key)
            if kind in ("unit", "date"):
                terms[index] = term._replace(key=key, kind=kind)
        elif term.key == "when" and has_several_questions and _next_kind(terms, index) == "person":
            terms[index] = term._replace(kind="link")  # "Why was I charged when I paid" does not ask when.
        elif term.key == "a" and _next_kind(terms, index) in (None, "link", "pause", "code"):
            terms[index] = term._replace(kind="name")  # It is not an article in "vitamin a" or "a + b".
    return _to_active_voice(terms)


def _next_kind(terms: list[Term], index: int) -> str | None:
    return terms[index + 1].kind if index + 1 < len(terms) else None


def _mark_names(terms: list[Term]) -> list[Term]:
    """Recognise names by their capitals, unless the whole text is in capitals."""
    if all(term.text.isupper() for term in terms if term.kind == "word"):
        return terms
    marked = []
    starts_sentence = True
    for term in terms:
        is_name = term.kind == "word" and _is_name(term, starts_sentence)
        marked.append(term._replace(kind="name") if is_name else term)
        starts_sentence = term.kind == "pause" and term.text in ".?!:"
    return marked


def _is_name(term: Term, starts_sentence: bool) -> bool:
    if term.text == term.key or term.text in ("I", "OK"):
        return False
    if len(term.text) > 1 and not term.text.istitle():
        return True
    if starts_sentence:
        return False
    return term.key in ("a", "may", "will") or term.key not in lexicon("english").classes


def _mark_ordinals(terms: list[Term]) -> list[Term]:
    """Turn "third" into 3rd. After a number, "second" is a unit instead."""
    ordinals = lexicon("english").raw["numbers"]["ordinals"].split()
    marked: list[Term] = []
    for term in terms:
        if term.kind == "word" and term.key in ordinals and not (marked and marked[-1].kind == "number"):
            number = ordinals.index(term.key) + 1
            suffix = _ORDINAL_SUFFIXES.get(number, "th")
            term = term._replace(key=f"{number}{suffix}", kind="number")
        marked.append(term)
    return marked


def _is_pronoun_one(terms: list[Term], index: int) -> bool:
    """Whether a term is the "one" of "which one" or "one of them", which is not a number."""
    return terms[index].text.lower() == "one" and _next_kind(terms, index) in (None, "link", "pause", "filler")


def is_past(term: Term) -> bool:
    """Whether a word is a past form or a past participle, such as "paid"."""
    word = term.text.lower()
    return term.kind in ("word", "rare") and word != term.key and not word.endswith(("s", "ing", "men", "ren"))


def _may_be_participle(term: Term) -> bool:
    # Many participles are spelt like the verb or have a lemma of their own: "cut", "hit", "left", "found".
    return is_past(term) or (term.kind == "word" and term.key.endswith(("t", "d")) and len(term.key) <= 5)


def _to_active_voice(terms: list[Term]) -> list[Term]:
    """Put "is X trusted by Y" into the order of "does Y trust X", so that roles can be compared by position."""
    first_be = next((index for index, term in enumerate(terms) if term.key in _FORMS_OF_BE), len(terms))
    for index in range(first_be + 1, len(terms) - 2):
        verb = terms[index]
        if terms[index + 1].key != "by" or not _may_be_participle(verb):
            continue
        start = index
        while start and terms[start - 1].kind not in ("ask", "modal", "pause", "link", "negation"):
            start -= 1
        end = index + 2
        while end < len(terms) and terms[end].kind not in ("pause", "link", "date", "bound"):
            end += 1
        active_subject = terms[index + 2 : end]
        active_object = terms[start:index]
        return [*terms[:start], *active_subject, verb, *active_object, *terms[end:]]
    return terms


@cache
def _auxiliary_tenses() -> dict[str, str]:
    return {word: tense for tense, words in lexicon("english").raw["tenses"].items() for word in words.split()}


def tense(terms: list[Term]) -> str | None:
    """Return the tense of the first auxiliary verb, or None if there is no such verb."""
    tenses = _auxiliary_tenses()
    for term in terms:
        if term.key in tenses and term.kind != "name":
            return tenses[term.key]
    return None


def is_yes_no_question(terms: list[Term]) -> bool:
    """Whether the answer is yes or no. This is true of "Can I cancel?", but not of "Can you explain this?"."""
    if len(terms) < 2:
        return False
    if terms[0].kind == "modal":
        return terms[1].key != "you"
    return terms[0].key in _auxiliary_tenses()


def as_statement(question: str) -> str | None:
    """Turn "Can I get a refund?" into "You can get a refund.", or return None if it is not a yes-or-no question.

    Without a parser the end of a longer subject is not known, so the auxiliary verb is then left out: "The shop open
    on Sunday." An entailment model still reads that.
    """
    question_words = question.rstrip("?. ").split()
    if len(question_words) < 2:
        return None
    auxiliary = question_words[0].lower()
    if lexicon("english").kind_of(auxiliary) != "modal" and auxiliary not in _auxiliary_tenses():
        return None
    words = [_PRONOUNS_IN_REPLY.get(word.lower(), word) for word in question_words[1:]]
    if question_words[1].lower() in ("i", "we", "you", "he", "she", "it", "they", "there"):
        words.insert(1, "are" if auxiliary == "am" else auxiliary)
    statement = " ".join(words)
    return f"{statement[0].upper()}{statement[1:]}."
