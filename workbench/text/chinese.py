"""Chinese words: segmentation, closed classes, and numbers in characters."""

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


def _segments(run: str) -> Iterator[tuple[str, str]]:
    """Words and their parts of speech. A long numeral stays whole."""
    for at, part in enumerate(_LONG_NUMERAL.split(run)):
        # Dictionary words only: guessed ones glue a word to its neighbour, differently in each question.
        yield from [(part, "m")] if at % 2 else rjieba.tag(part, False)


def split(run: str, start: int) -> list[Term]:
    """A run of Chinese characters as classified terms, in simplified script."""
    words = lexicon("chinese")
    terms: list[Term] = []
    for word, tag in _segments(simplified(run).replace("〇", "零")):
        end = start + len(word)
        numeral = _NUMERAL.fullmatch(word) if tag in ("m", "mq") and word not in words.classes else None
        if numeral and (value := chinese_number(numeral[2])) is not None:
            cut = start + numeral.end(2)
            terms.append(Term(word[: numeral.end(2)], f"{numeral[1]}{int(value)}", "number", start, cut))
            if numeral[3]:
                terms.append(Term(numeral[3], numeral[3], "word", cut, end))
        elif word == "才能":  # "only then can", far more often than "talent"
            terms += [Term("才", "才", "word", start, start + 1), Term("能", "能", "word", start + 1, end)]
        else:
            named = tag in ("nr", "ns", "nt") and word not in words.classes and len(word) > 1
            terms.append(Term(word, word, "name" if named else "word", start, end))
        start = end
    return join_phrases(terms, words.classes, "")


def mark_predicates(terms: list[Term]) -> list[Term]:
    """Reclassify the words whose function depends on their place in the clause.

    A "how" with nothing after it asks for an opinion (礼品卡怎么样), and before a verb it asks for a method. A
    function word that is all that follows "how" is the main verb (礼品卡怎么用).
    """
    marked = list(terms)
    for at, term in enumerate(terms):
        if term.kind != "ask" or term.key != "怎么":
            continue
        clause = takewhile(lambda later: later.kind != "pause", terms[at + 1 : at + 5])
        following = [later for later in clause if later.key not in lexicon("chinese").particles]
        if not following:
            marked[at] = term._replace(key="怎么样")
        elif all(later.kind in ("link", "filler") for later in following):
            place = terms.index(following[0], at)
            marked[place] = following[0]._replace(kind="word")
    return marked


def is_verb(word: str) -> bool:
    """Whether the dictionary lists this as one word, and as a verb that is not also used as a noun."""
    return [tag for _, tag in rjieba.tag(word, False)] == ["v"]


def may_take_object(term: Term) -> bool:
    """Whether a term may be a verb. The dictionary tags many verbs as nouns (联系), so nouns are not ruled out."""
    return term.kind == "word" and any(tag[0] in "vnli" for _, tag in rjieba.tag(term.key, False))


def is_negated_verb(word: str) -> bool:
    """Whether a word that starts with a negator is a negated verb (不在), and not a word of its own (不锈钢, 未来)."""
    whole = [tag for _, tag in rjieba.tag(word, False)]
    rest = [tag for _, tag in rjieba.tag(word[1:], False)]
    return bool(rest) and (whole == ["v"] or (whole[0][0] in "vdl" and rest[0][0] in "vp"))


def is_actor(word: str) -> bool:
    """Whether a word names a person or an organisation. Chinese marks most of these by their last morpheme."""
    is_pronoun = any(tag == "r" for _, tag in rjieba.tag(word, False))  # 哪家 means "which one".
    return word.endswith(lexicon("chinese").actor_endings) and not is_pronoun


def mark_units(terms: list[Term]) -> list[Term]:
    measures = lexicon("chinese").measures
    return [
        term._replace(key=measures[term.key], kind="unit")
        if at and terms[at - 1].kind == "number" and term.key in measures
        else term
        for at, term in enumerate(terms)
    ]


def tense(terms: list[Term]) -> str | None:
    """了 marks the past only next to what is asked: "发货了吗" and "买了什么", but not "忘了怎么办"."""
    keys = [term.key for term in terms]
    if "吗" in keys:
        return "past" if "了" in keys[-4:] and not any(term.kind == "modal" for term in terms) else "present"
    if before := [key for key, following in pairwise(keys) if following in ("什么", "哪些", "谁", "多少", "多久")]:
        return "past" if "了" in before else "present"
    return None


def asks(terms: list[Term]) -> set[str]:
    """What a question asks for, where other words of it decide that."""
    keys = {term.key for term in terms}
    found = {term.key for term in terms if term.kind == "ask"}
    read = {"什么意思": "什么"}
    if "是" not in keys:
        read["什么"] = "哪些"  # "注意什么" asks for a list, and "是什么" for a definition
    if any("费" in key or "价" in key for key in keys):
        read["多少"] = "多少钱"
    return {read.get(key, key) for key in found - {"吗"} or found}
