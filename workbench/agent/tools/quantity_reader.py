"""Reads Chinese without a span model: it finds the one date or quantity in the sentence that fits best."""

import math
import re
from typing import NamedTuple

import rjieba

from workbench.agent.tools.confidence import DOUBT_FACTOR
from workbench.agent.tools.context import Case
from workbench.agent.tools.counting import miscount
from workbench.text.normalize import narrow, simplified
from workbench.text.numbers import NUMERAL
from workbench.text.sentences import search_terms, sentences

_NUMBER = rf"(?:\d[\d,]*(?:\.\d+)?\s*[万亿千]?|{NUMERAL}+)"
_DAY = rf"{_NUMBER}\s*年(?:\s*{_NUMBER}\s*月)?(?:\s*{_NUMBER}\s*日)?|{_NUMBER}\s*月\s*{_NUMBER}\s*日"
# Each pair is what a question asks for, and how such an answer is written. {0} is the question's measure word.
_QUESTION_KINDS = [
    (r"哪一?年|什么时候|何时|哪一?天|几月几[日号]", rf"(?=\d{{4}}|{NUMERAL}{{4}}|{_NUMBER}\s*月)(?:{_DAY})"),
    (r"多久|多长时间", rf"(?!\d{{4}}){_NUMBER}\s*个?(?:工作日|自然日|小时|分钟|星期|[天日周月年秒])"),
    (r"多少钱|(?:费用?|价格?|金额?)(?:是|为)?多少", rf"{_NUMBER}\s*(?:元|美元|欧元|英镑|块)"),
    (r"百分之[几多]|百分比|比例", rf"{_NUMBER}\s*%|百分之{_NUMBER}"),
    (r"(?:多少|几)(个?工作日|个?小时|分钟|公里|个月|[^\W\d_的是])", rf"{_NUMBER}\s*{{0}}"),
]
# The first letters of jieba's tags for nouns, numbers, measure words and times.
_CONTENT_TAGS = "nmqt"


class QuantityAnswer(NamedTuple):
    """The offsets of a date or quantity in a text, and the confidence that its sentence is the right one."""

    start: int
    end: int
    confidence: float


def read_quantity(case: Case, question: str, text: str, text_terms: set[str]) -> QuantityAnswer | None:
    """Find the answer in the most relevant sentence. Return None if it has no fitting quantity, or several."""
    plain_question = simplified(narrow(question))
    kind = _question_kind(plain_question)
    spans = list(sentences(text))
    if kind is None or not spans:
        return None
    question_words, answer_pattern = kind

    logits = {span: case.relevance(question, text[slice(*span)]) for span in spans}
    start, end = max(logits, key=lambda span: logits[span])
    sentence = narrow(text[start:end])
    compact_question = "".join(plain_question.split())
    matches = [
        match for match in answer_pattern.finditer(sentence) if "".join(match[0].split()) not in compact_question
    ]
    matches = [match for match in matches if not miscount(question, sentence, *match.span())] or matches
    if len({match[0] for match in matches}) != 1:
        return None

    rival_logits = [
        logit
        for (rival_start, rival_end), logit in logits.items()
        if rival_start != start and answer_pattern.search(narrow(text[rival_start:rival_end]))
    ]
    lead = logits[start, end] - max(rival_logits, default=-math.inf)
    question_terms = set(search_terms(plain_question.replace(question_words, " ")))
    coverage = len(question_terms & set(search_terms(sentence))) / max(1, len(question_terms))
    confidence = min(1.0, 0.3 + 0.8 * coverage, 0.4 + lead / 10)
    # Another verb is often a rewording, but another noun or unit makes another question.
    missing = question_terms - text_terms
    if any(
        word in missing and (tag[0] in _CONTENT_TAGS or word[0] == "每") for word, tag in rjieba.tag(plain_question)
    ):
        confidence = min(confidence, DOUBT_FACTOR)
    return QuantityAnswer(start + matches[0].start(), start + matches[0].end(), confidence)


def _question_kind(question: str) -> tuple[str, re.Pattern[str]] | None:
    """Return the words that ask for a date or quantity, and the pattern of a fitting answer."""
    for question_pattern, answer_pattern in _QUESTION_KINDS:
        if match := re.search(question_pattern, question):
            answer = answer_pattern.replace("{0}", re.escape("".join(match.groups())))
            return match[0], re.compile(rf"(?<![\d第.])(?<!{NUMERAL})(?:{answer})")
    return None
