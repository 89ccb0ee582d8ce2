"""The clauses of an answer, and whether the answer asserts, denies or doubts each of them."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from workbench.text.english import is_past
from workbench.text.normalize import has_chinese, narrow, simplified
from workbench.text.sentences import Range, sentences
from workbench.text.terms import CONTENT
from workbench.text.tokenize import tokenize

Stance = Literal["asserted", "denied", "former", "doubted"]

_PUNCTUATION = re.compile(
    r"(?<!\d)[,:]|[,:](?!\d)|[;()—]|\s[-–]\s|\sand(?=\s(?:I|it|they|we|you|he|she|there|is|are|now)\b)"
    r"|\sand(?=\s(?:\w+\s){1,3}(?:is|are|was|were|costs?|takes?)\b)"
)
_MARKDOWN = re.compile(r"[*`]+|(?<!\w)_+|(?<!_)_++(?!\w)")
# An abstention has the speaker or the source, then a negation, then a word of knowing or saying.
_ABSTENTION = re.compile(
    r"\b(?:i|we)(?:'m|'re| am| are| do| did| can| could| have| was| were)?(?: really)? ?(?:not|n't|'t|unable)\b"
    r".{0,24}\b(?:know|sure|certain|aware|say|tell|find|answer|confirm|verify|determine|recall|remember|information)"
    r"|\b(?:context|passage|document|source|text|handbook)s? (?:\w+ ){0,2}(?:do|does|did) ?(?:not|n't) "
    r"(?:\w+ )?(?:say|state|mention|specify|contain|provide|include|give)"
    r"|\bno (?:\w+ )?(?:idea|information|record|mention)\b|^(?:not sure|unknown|don't know|n/a)\b"
    r"|\bnot (?:known|stated|mentioned|specified)\b"
    r"|不知道|不太?清楚|不了解|(?:无法|不能)(?:确定|确认|回答|得知|判断)|(?:没有?|未)(?:提到|提及|找到|说明|相关)",
    re.IGNORECASE,
)
_FROM = re.compile(r"(?:\bfrom (?:\w+ )?|[从由])$", re.IGNORECASE)
_TO = re.compile(r" (?:up |down )?to |\w{0,3}[到至为成]", re.IGNORECASE)
_ASKS_FOR_START = re.compile(
    r"\b(?:from|start|begin|open|min|least|lowest|range|between|hours)|[从起]|开始|最[低少]|范围", re.IGNORECASE
)
_CHINESE_NEGATORS = ("不", "没", "未", "无", "非")


@cache
def answer_words() -> dict[str, Any]:
    """Return the contents of answers.toml."""
    return tomllib.loads(Path(__file__).with_name("answers.toml").read_text(encoding="utf-8"))


def any_of(phrases: Iterable[str]) -> str:
    """Return a pattern for any of the phrases, the longest first. English ones match only as whole words."""
    patterns = []
    for phrase in sorted(phrases, key=len, reverse=True):
        pattern = re.escape(phrase).replace("_", r"[\s-]")
        if phrase[0].isalpha() and phrase.isascii():
            pattern = rf"(?<![a-z]){pattern}(?![a-z])"
        patterns.append(pattern)
    return f"(?:{'|'.join(patterns)})"


@cache
def cue(name: str) -> re.Pattern[str]:
    """Return the pattern for one class of cue words in answers.toml."""
    return re.compile(any_of(answer_words()["cues"][name].split()), re.IGNORECASE)


def plain(text: str) -> str:
    """Return the text without Markdown emphasis, full-width forms, traditional characters and extra white space."""
    return " ".join(simplified(narrow(_MARKDOWN.sub("", text))).split())


def abstains(text: str) -> bool:
    """Whether the text says that the speaker or the source does not have the answer."""
    return _ABSTENTION.search(text) is not None


def _is_doubted(text: str) -> bool:
    return text.endswith("?") or abstains(text) or cue("doubt").search(text) is not None


def is_negated(text: str) -> bool:
    """Whether the text has an odd number of negations."""
    terms = tokenize(text).terms
    count = sum(term.kind == "negation" for term in terms)
    if has_chinese(text):
        from workbench.text import chinese

        compounds = (term.key for term in terms if term.kind == "word" and term.key.startswith(_CHINESE_NEGATORS))
        count += sum(chinese.is_negated_verb(word) for word in compounds)
    return count % 2 == 1


def is_unfavourable(text: str) -> bool:
    """Whether the text is negated, or refuses something without a negation, as "Dogs are banned" does."""
    return is_negated(text) or cue("refusal").search(text) is not None


@dataclass(frozen=True)
class Sentence:
    """One sentence in plain form, with the offsets at which its clauses start and end."""

    text: str
    boundaries: tuple[int, ...]

    @classmethod
    def of(cls, written: str) -> "Sentence":
        """Divide a sentence into clauses."""
        text = plain(written)
        cuts = {match.end() for match in _PUNCTUATION.finditer(text)}
        for name in ("conjunctions", "exclusions"):
            cuts |= {match.start() for match in cue(name).finditer(text)}
        return cls(text, tuple(sorted({0, *cuts, len(text)})))

    @property
    def clauses(self) -> list[str]:
        """The text of each clause, without the punctuation around it."""
        parts = (self.text[start:end].strip(" ,:;()—–-.!\"'") for start, end in pairwise(self.boundaries))
        return [part for part in parts if part]

    @property
    def is_doubted(self) -> bool:
        """Whether the sentence is a question, a guess or an admission of ignorance."""
        return _is_doubted(self.text)

    def clause_around(self, span: Range) -> Range:
        """Return the offsets of the clauses that a span touches."""
        start = max(cut for cut in self.boundaries if cut <= span[0])
        end = min(cut for cut in self.boundaries if cut >= span[1])
        return start, end


def sentences_of(text: str) -> list[Sentence]:
    """Divide a text into sentences. Each line of a list or table is one."""
    return [Sentence.of(line[start:end]) for line in text.splitlines() for start, end in sentences(line)]


def stance_of(sentence: Sentence, span: Range, following: str, question: str, negated: bool = False) -> Stance:
    """Tell what a sentence says about the value or phrase at `span`.

    Args:
        sentence: The sentence that has the span.
        span: Offsets into `sentence.text`.
        following: The next sentence, which may take this one back.
        question: The question that is answered. A negation or a past state that it asks about is no denial.
        negated: Whether the phrase is expected in a negated clause.
    """
    start, end = sentence.clause_around(span)
    before = sentence.text[start : span[0]]
    after = sentence.text[span[1] : end]
    clause = sentence.text[start:end]
    later = f"{sentence.text[end:]} {following}"
    # An admission of ignorance covers the rest of its sentence, but not the words that lead up to it in its clause.
    if admission := _ABSTENTION.search(after):
        after = after[: admission.start()]
    if _is_doubted(sentence.text[: span[1]] + after + sentence.text[end:]):
        return "doubted"
    if cue("exclusions").match(before.lstrip()) or cue("retraction").search(f"{after} {later}"):
        return "denied"
    # A negation inside the span belongs to the phrase itself, as in the name of a song.
    is_denied = not is_negated(clause) if negated else is_negated(f"{before} it {after}")
    if is_denied and not is_negated(question) and not cue("limits").search(f"{before} {after}"):
        # A negation far after the span may be about something else.
        is_near = negated or is_negated(f"{before} it {_opening(after)}")
        return "denied" if is_near else "doubted"
    if cue("refusal").search(f"{before} {_opening(after)}") and not is_unfavourable(question):
        return "doubted"
    if tokenize(question).tense == "past" or cue("former").search(question):
        return "asserted"
    if cue("former").search(f"{before} {after}"):
        return "former"
    if _FROM.search(before) and _TO.match(after) and not _ASKS_FOR_START.search(question):
        has_changed = cue("present").search(clause) or "了" in after or any(map(is_past, tokenize(before).terms))
        return "former" if has_changed else "doubted"  # Otherwise it may be only the start of a range.
    is_past_state = tokenize(clause).tense == "past" and not cue("present").search(clause)
    has_ended = cue("present").search(later) or re.search(r"\buntil\b", clause, re.IGNORECASE)
    return "former" if is_past_state and has_ended else "asserted"


def _opening(text: str) -> str:
    """Return the text up to the end of its second content word."""
    ends = [term.end for term in tokenize(text).terms if term.kind in CONTENT]
    return text[: ends[1]] if len(ends) > 1 else text
