"""Chinese word segmentation and word classes. Importing this module loads the segmenter, so callers do it lazily."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

import rjieba

from workbench.text.lexicon import lexicon
from workbench.text.normalize import simplified
from workbench.text.numbers import chinese_number
from workbench.text.terms import Term, join_phrases

_DIGIT = "[零一二两三四五六七八九十百千万亿]"
_NUMERAL = re.compile(f"(第?)({_DIGIT}+)(.*)")
_LONG_NUMERAL = re.compile(f"(第?{_DIGIT}{{3,}})")
# These are jieba's part-of-speech tags for numerals, and for the names of people, places and organisations.
_NUMERAL_TAGS = ("m", "mq")
_NAME_TAGS = ("nr", "ns", "nt")
_QUESTION_WORDS = ("什么", "哪些", "谁", "多少", "多久")


def _segment(text: str) -> Iterator[tuple[str, str]]:
    """Yield each word with its part of speech. A long numeral stays whole."""
    for index, part in enumerate(_LONG_NUMERAL.split(text)):
        if index % 2:
            yield part, "m"
        else:
            # Use only dictionary words. Guessing joins a word to its neighbour, differently in each question.
            yield from rjieba.tag(part, False)


def _tags(word: str) -> list[str]:
    return [tag for _, tag in rjieba.tag(word, False)]


def split(text: str, start: int) -> list[Term]:
    """Segment Chinese characters that begin at offset `start` into classified terms, in simplified script."""
    classes = lexicon("chinese").classes
    terms: list[Term] = []
    for word, tag in _segment(simplified(text).replace("〇", "零")):
        end = start + len(word)
        numeral = _NUMERAL.fullmatch(word) if tag in _NUMERAL_TAGS and word not in classes else None
        if numeral and (value := chinese_number(numeral[2])) is not None:
            ordinal_prefix, _, measure_word = numeral.groups()
            number_end = start + numeral.end(2)
            terms.append(Term(word[: numeral.end(2)], f"{ordinal_prefix}{int(value)}", "number", start, number_end))
            if measure_word:
                terms.append(Term(measure_word, measure_word, "word", number_end, end))
        elif word == "才能":  # This means "only then can" far more often than "talent".
            terms.append(Term("才", "才", "word", start, start + 1))
            terms.append(Term("能", "能", "word", start + 1, end))
        else:
            is_name = tag in _NAME_TAGS and word not in classes and len(word) > 1
            terms.append(Term(word, word, "name" if is_name else "word", start, end))
        start = end
    return join_phrases(terms, classes, "")


def mark_predicates(terms: list[Term]) -> list[Term]:
    """Reclassify the words whose function depends on their place in the clause.

    A "how" with nothing after it asks for an opinion (礼品卡怎么样), and before a verb it asks for a method. A
    function word that is all that follows "how" is the main verb (礼品卡怎么用).
    """
    marked = list(terms)
    for index, term in enumerate(terms):
        if term.kind != "ask" or term.key != "怎么":
            continue
        clause = takewhile(lambda later: later.kind != "pause", terms[index + 1 : index + 5])
        following = [later for later in clause if later.key not in lexicon("chinese").particles]
        if not following:
            marked[index] = term._replace(key="怎么样")
        elif all(later.kind in ("link", "filler") for later in following):
            verb = following[0]
            marked[terms.index(verb, index)] = verb._replace(kind="word")
    return marked


def mark_units(terms: list[Term]) -> list[Term]:
    """Classify each measure word that follows a number as a unit."""
    measures = lexicon("chinese").measures
    marked = list(terms)
    for index, (previous, term) in enumerate(pairwise(terms), 1):
        if previous.kind == "number" and term.key in measures:
            marked[index] = term._replace(key=measures[term.key], kind="unit")
    return marked


def is_verb(word: str) -> bool:
    """Whether the dictionary lists this as one word, and as a verb that is not also used as a noun."""
    return _tags(word) == ["v"]


def may_take_object(term: Term) -> bool:
    """Whether a term may be a verb. The dictionary tags many verbs as nouns (联系), so nouns are not ruled out."""
    return term.kind == "word" and any(tag[0] in "vnli" for tag in _tags(term.key))


def is_negated_verb(word: str) -> bool:
    """Whether a word that starts with a negator is a negated verb (不在), and not a word of its own (不锈钢, 未来)."""
    word_tags = _tags(word)
    rest_tags = _tags(word[1:])
    if not rest_tags:
        return False
    return word_tags == ["v"] or (word_tags[0][0] in "vdl" and rest_tags[0][0] in "vp")


def is_actor(word: str) -> bool:
    """Whether a word names a person or an organisation. Chinese marks most of these by their last character."""
    is_pronoun = "r" in _tags(word)  # 哪家 means "which one".
    return word.endswith(lexicon("chinese").actor_endings) and not is_pronoun


def tense(terms: list[Term]) -> str | None:
    """Return "past" or "present", or None if the text does not show its tense.

    了 marks the past only next to the question word: in "发货了吗" and "买了什么", but not in "忘了怎么办".
    """
    keys = [term.key for term in terms]
    if "吗" in keys:
        is_past = "了" in keys[-4:] and not any(term.kind == "modal" for term in terms)
        return "past" if is_past else "present"
    before_question_word = [key for key, next_key in pairwise(keys) if next_key in _QUESTION_WORDS]
    if not before_question_word:
        return None
    return "past" if "了" in before_question_word else "present"


def question_types(terms: list[Term]) -> set[str]:
    """Return the question words of a text, each in a standard form for the kind of answer that it asks for."""
    keys = {term.key for term in terms}
    standard_forms = {"什么意思": "什么"}
    if "是" not in keys:
        standard_forms["什么"] = "哪些"  # "注意什么" asks for a list, and "是什么" asks for a definition.
    if any("费" in key or "价" in key for key in keys):
        standard_forms["多少"] = "多少钱"
    question_words = {term.key for term in terms if term.kind == "ask"}
    if len(question_words) > 1:
        question_words.discard("吗")  # Next to another question word, 吗 does not ask for yes or no.
    return {standard_forms.get(word, word) for word in question_words}
