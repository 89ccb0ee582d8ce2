"""Reading without a span model, for Chinese: the one date or quantity in the sentence that answers."""

import math
import re

import rjieba

from workbench.agent.tools.confidence import DISSENT
from workbench.agent.tools.context import Case
from workbench.agent.tools.counting import miscount
from workbench.text.normalize import narrow, simplified
from workbench.text.sentences import search_terms, sentences
from workbench.text.values import NUMERAL

_NUMBER = rf"(?:\d[\d,]*(?:\.\d+)?\s*[万亿千]?|{NUMERAL}+)"
_DAY = rf"{_NUMBER}\s*年(?:\s*{_NUMBER}\s*月)?(?:\s*{_NUMBER}\s*日)?|{_NUMBER}\s*月\s*{_NUMBER}\s*日"
# What a question asks for, and how such an answer is written. {} is the measure word that the question used.
_KINDS = [
    (r"哪一?年|什么时候|何时|哪一?天|几月几[日号]", rf"(?=\d{{4}}|{NUMERAL}{{4}}|{_NUMBER}\s*月)(?:{_DAY})"),
    (r"多久|多长时间", rf"(?!\d{{4}}){_NUMBER}\s*个?(?:工作日|自然日|小时|分钟|星期|[天日周月年秒])"),
    (r"多少钱|(?:费用?|价格?|金额?)(?:是|为)?多少", rf"{_NUMBER}\s*(?:元|美元|欧元|英镑|块)"),
    (r"百分之[几多]|百分比|比例", rf"{_NUMBER}\s*%|百分之{_NUMBER}"),
    (r"(?:多少|几)(个?工作日|个?小时|分钟|公里|个月|[^\W\d_的是])", rf"{_NUMBER}\s*{{0}}"),
]


def stated_figure(case: Case, question: str, text: str, has: set[str]) -> tuple[int, int, float] | None:
    """Its offsets, and how clearly its sentence is the one. None if that sentence has no such figure, or several."""
    asked = simplified(narrow(question))
    kind = next(((found, written) for asks, written in _KINDS if (found := re.search(asks, asked))), None)
    spans = list(sentences(text))
    if kind is None or not spans:
        return None
    sought = re.compile(
        rf"(?<![\d第.])(?<!{NUMERAL})(?:{kind[1].replace('{0}', re.escape(''.join(kind[0].groups())))})"
    )
    fits = {span: case.relevance(question, text[slice(*span)]) for span in spans}
    start, end = max(fits, key=fits.__getitem__)
    rivals = (fit for span, fit in fits.items() if span[0] != start and sought.search(narrow(text[slice(*span)])))
    lead = fits[start, end] - max(rivals, default=-math.inf)
    sentence = narrow(text[start:end])
    figures = [found for found in sought.finditer(sentence) if "".join(found[0].split()) not in "".join(asked.split())]
    counting = [found for found in figures if not miscount(question, sentence, *found.span())]
    figures = counting or figures
    if len({found[0] for found in figures}) != 1:
        return None
    terms = set(search_terms(asked.replace(kind[0][0], " ")))
    # Another verb is often a rewording. Another noun or unit is another question.
    lacking = [word for word, tag in rjieba.tag(asked) if word in terms - has and (tag[0] in "nmqt" or word[0] == "每")]
    shared = len(terms & set(search_terms(sentence))) / max(1, len(terms))
    return (
        start + figures[0].start(),
        start + figures[0].end(),
        min(1.0, 0.3 + 0.8 * shared, 0.4 + lead / 10, DISSENT if lacking else 1.0),
    )
