"""English words: contractions, lemmas, numbers in words, names, rarity, tense and voice."""

import re
from functools import cache, lru_cache

import simplemma
import wordfreq

from workbench.text.lexicon import lexicon
from workbench.text.normalize import has_chinese
from workbench.text.terms import Term, join_phrases

# On the Zipf scale: under 3 per million words, which is where drugs, products and jargon live.
_RARE_BELOW = 3.4
_LONGEST_WORD = 64
_CONTRACTED = re.compile(r"(.+?)(n't|'\w+)")
_HIDES_IS = frozenset({"what", "who", "where", "when", "why", "how", "it", "that", "there", "he", "she"})
_AS_REPLY = {"i": "you", "me": "you", "my": "your", "you": "we", "your": "our"}
_BE = frozenset({"am", "is", "are", "was", "were", "be", "been"})


def split(text: str, start: int) -> list[Term]:
    """One written word as terms: "don't" is two."""
    raw, lower, end = lexicon("english").raw, text.lower(), start + len(text)
    if lower in raw["respellings"]:
        parts = raw["respellings"][lower].split()
    elif "'" in lower and (found := _CONTRACTED.fullmatch(lower)):
        tail = "is" if found[2] == "'s" and found[1] in _HIDES_IS else raw["contractions"].get(found[2], found[2])
        parts = [text[: len(found[1])], tail]
    else:
        parts = [text]
    return [Term(part, part.lower(), "word", start, end) for part in parts]


def symbol(text: str, start: int) -> list[Term]:
    """A sign or a command-line flag. "$" and "&" are words; the rest is code."""
    if text == "&" or is_unit(text):
        return split(text, start)
    return [Term(text, text, "code", start, start + len(text))]


def is_unit(word: str) -> bool:
    words = lexicon("english")
    return word.lower() in words.measures or words.classes.get(word.lower(), ("",))[0] == "unit"


def lemma(word: str) -> str:
    """The dictionary form, which has a capital if the word is known only as a name."""
    return word if has_chinese(word) or len(word) > _LONGEST_WORD else simplemma.lemmatize(word, "en")


@lru_cache(maxsize=65_536)
def _look_up(word: str) -> tuple[str, str]:
    """A lower-case word's lemma and class."""
    if has_chinese(word):
        return word, "word"
    words = lexicon("english")
    key = lemma(word).lower()
    kind, group = words.classes.get(key, ("word", key))
    if kind in ("unit", "date"):
        return group, kind
    if lemma(word) != key:
        return key, "name"
    if len(word) > _LONGEST_WORD:
        return key, "rare"
    if max(wordfreq.zipf_frequency(form, "en", wordlist="small") for form in {word, key}) < _RARE_BELOW:
        return key, "rare"
    # "Better" is not "good", and "best" is neither: comparatives keep their own key.
    return (word if word.endswith(("er", "est", "orse", "orst", "ore", "ost", "ess", "east")) else key), "word"


def _read_ordinals(terms: list[Term]) -> list[Term]:
    """Turn "third" into 3rd. After a number, "second" is a unit instead."""
    ordinals = lexicon("english").raw["numbers"]["ordinals"].split()
    read: list[Term] = []
    for term in terms:
        if term.kind == "word" and term.key in ordinals and not (read and read[-1].kind == "number"):
            place = ordinals.index(term.key) + 1
            suffix = {1: "st", 2: "nd", 3: "rd"}.get(place, "th")
            term = term._replace(key=f"{place}{suffix}", kind="number")
        read.append(term)
    return read


def _is_pronoun_one(terms: list[Term], at: int) -> bool:
    """Whether a term is the "one" of "which one" or "one of them", which counts nothing."""
    if terms[at].text.lower() != "one":
        return False
    return at + 1 == len(terms) or terms[at + 1].kind in ("link", "pause", "filler")


def classify(terms: list[Term]) -> list[Term]:
    """Give every Latin-script word of a question its class and key."""
    words = lexicon("english")
    shouting = all(term.text.isupper() for term in terms if term.kind == "word")
    opening = {0} | {at + 1 for at, term in enumerate(terms) if term.kind == "pause" and term.text in ".?!:"}
    marked = [
        term._replace(kind="name") if term.kind == "word" and not shouting and _is_name(term, at in opening) else term
        for at, term in enumerate(terms)
    ]
    read = _read_ordinals(join_phrases(marked, words.classes, " "))
    asks_twice = _asks_twice(read)
    for at, term in enumerate(read):
        if _is_pronoun_one(read, at):
            read[at] = term._replace(key="one", kind="word")
        elif term.kind == "word":
            key, kind = _look_up(term.key)
            if at and read[at - 1].kind == "number" and key in words.measures:
                key, kind = words.measures[key], "unit"
            read[at] = term._replace(key=key, kind=kind)
        elif term.kind == "name":
            key, kind = _look_up(term.key)
            if kind in ("unit", "date"):
                read[at] = term._replace(key=key, kind=kind)
        elif term.key == "when" and read[at + 1 : at + 2] and read[at + 1].kind == "person" and asks_twice:
            read[at] = term._replace(kind="link")  # "why was I charged when I paid" does not ask when
        elif term.key == "a" and (at + 1 == len(read) or read[at + 1].kind in ("link", "pause", "code")):
            read[at] = term._replace(kind="name")  # no article: "vitamin a", "a + b"
    return _active(read)


def _asks_twice(terms: list[Term]) -> bool:
    return sum(term.kind == "ask" for term in terms) > 1 or asks_yes_or_no(terms)


def _is_name(term: Term, opens_sentence: bool) -> bool:
    if term.text == term.key or term.text in ("I", "OK"):
        return False
    if len(term.text) > 1 and not term.text.istitle():
        return True
    return not opens_sentence and (term.key in ("a", "may", "will") or term.key not in lexicon("english").classes)


def is_past(term: Term) -> bool:
    """Whether a word is a past form or participle, such as "paid"."""
    word = term.text.lower()
    return term.kind in ("word", "rare") and word != term.key and not word.endswith(("s", "ing", "men", "ren"))


def _may_be_participle(term: Term) -> bool:
    # Many are spelt like the verb or have a lemma of their own: "cut", "hit", "left", "found".
    return is_past(term) or (term.kind == "word" and term.key.endswith(("t", "d")) and len(term.key) <= 5)


def _active(terms: list[Term]) -> list[Term]:
    """Put "is X trusted by Y" into the order of "does Y trust X", so that roles compare by position."""
    first_be = next((at for at, term in enumerate(terms) if term.key in _BE), len(terms))
    for at, verb in enumerate(terms[:-2]):
        if terms[at + 1].key == "by" and _may_be_participle(verb) and first_be < at:
            first, last = at, at + 2
            while first and terms[first - 1].kind not in ("ask", "modal", "pause", "link", "negation"):
                first -= 1
            while last < len(terms) and terms[last].kind not in ("pause", "link", "date", "bound"):
                last += 1
            return [*terms[:first], *terms[at + 2 : last], verb, *terms[first:at], *terms[last:]]
    return terms


@cache
def _auxiliaries() -> dict[str, str]:
    return {word: tense for tense, words in lexicon("english").raw["tenses"].items() for word in words.split()}


def tense(terms: list[Term]) -> str | None:
    """The tense of the first auxiliary verb, if there is one."""
    auxiliaries = _auxiliaries()
    return next((auxiliaries[term.key] for term in terms if term.key in auxiliaries and term.kind != "name"), None)


def asks_yes_or_no(terms: list[Term]) -> bool:
    """True of "Can I cancel?", but not of the request "Can you explain this?"."""
    if len(terms) < 2 or (terms[0].kind == "modal" and terms[1].key == "you"):
        return False
    return terms[0].kind == "modal" or terms[0].key in _auxiliaries()


def as_statement(question: str) -> str | None:
    """Turn "Can I get a refund?" into "You can get a refund.", or return None if it is not a yes-or-no question.

    Without a parser the end of a longer subject is not known, so the auxiliary verb is then left out: "The shop open
    on Sunday." An entailment model still reads that.
    """
    auxiliary, *rest = question.rstrip("?. ").split() or [""]
    auxiliary = auxiliary.lower()
    is_modal = lexicon("english").classes.get(auxiliary, ("",))[0] == "modal"
    if not rest or not (is_modal or auxiliary in _auxiliaries()):
        return None
    words = [_AS_REPLY.get(word.lower(), word) for word in rest]
    if rest[0].lower() in ("i", "we", "you", "he", "she", "it", "they", "there"):
        words.insert(1, "are" if auxiliary == "am" else auxiliary)
    statement = " ".join(words)
    return f"{statement[0].upper()}{statement[1:]}."
