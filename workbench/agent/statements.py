"""A document as a list of statements, each with the dates and quantities that it states."""

import calendar
import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import NamedTuple

from workbench.agent.vocabulary import DATE_MARK, plain_form, read_vocabulary
from workbench.text.numbers import numbers_in
from workbench.text.sentences import Range, search_terms, sentences, trimmed
from workbench.text.values import dates_in

WORDS, FORMS = read_vocabulary("outdated.toml")

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_OR_YEAR = re.compile(
    rf"(?:\b(?P<name>{'|'.join(_MONTHS)})[a-z]*\.?,? )?(?<![\d$€£¥.,])(?<!act of )(?P<year>(?:19|20)\d\d)(?![.,]?\d)"
    rf"(?! ?(?:{WORDS['money'].pattern}))(?: ?年(?: ?(?P<month>1[0-2]|0?[1-9]) ?月)?)?"
)
# A short line ends a statement even without a full stop, as a banner or a field does. A longer one is wrapped text.
_SHORT_LINE = re.compile(r"^.{1,60}\n(?![ \t]*[a-z][^:\n]*$)", re.MULTILINE)
_MARKUP = re.compile(r"[*_`]+")
_UNIT = re.compile(r" ?-?(?:working |business |calendar |个)?(%|[a-z]+|工作日|小时|[^\W\d])?")
_NOT_A_SUBJECT = ["status", "former", "changed", "update", "correction", "present", "past", "document", "generic"]
_NOT_A_SUBJECT += ["above", "below", "everything", "money", "free", "pointer", "filler", "month", "agreement"]
_NO_SUBJECT = re.compile("|".join(WORDS[name].pattern for name in _NOT_A_SUBJECT))


class Period(NamedTuple):
    """The first and the last day of a date, a month or a year."""

    first: datetime.date
    last: datetime.date


class StatedQuantity(NamedTuple):
    """A number and its unit. All currencies have the unit "money", and a bare number has an empty one."""

    number: Decimal
    unit: str


@dataclass(frozen=True)
class DocumentStatement:
    """A sentence, a heading or a short line, and its offsets in the document."""

    text: str
    start: int = 0
    end: int = 0
    _found: dict[str, bool] = field(default_factory=dict, init=False, compare=False, repr=False)

    @cached_property
    def _dated(self) -> tuple[str, list[Period]]:
        return _mark_dates(plain_form(_MARKUP.sub(" ", self.text)))

    @property
    def plain(self) -> str:
        """The text in `plain_form`, with `DATE_MARK` in the place of each date."""
        return self._dated[0]

    @property
    def periods(self) -> list[Period]:
        """The period for each `DATE_MARK`."""
        return self._dated[1]

    @cached_property
    def quantities(self) -> set[StatedQuantity]:
        """The numbers that are not part of a date."""
        plain = self.plain
        found = set()
        for number, start, end in numbers_in(plain):
            if plain.startswith("one of ", start):
                continue
            word = next(_UNIT.finditer(plain, end))[1] or ""
            unit = "".join(search_terms(word)) or word.strip("abcdefghijklmnopqrstuvwxyz")
            has_symbol = re.search("[$€£¥]", plain[max(0, start - 2) : end + 2])
            if has_symbol or WORDS["money"].match(plain[end:].lstrip()):
                unit = "money"
            found.add(StatedQuantity(number, unit))
        return found

    @property
    def is_heading(self) -> bool:
        """Whether the statement is a Markdown heading, as loaders write headings."""
        return self.text.startswith("#")

    def has(self, name: str) -> bool:
        """Return whether the statement has one of the words or forms that outdated.toml lists under a name."""
        if name not in self._found:
            self._found[name] = (WORDS.get(name) or FORMS[name]).search(self.plain) is not None
        return self._found[name]

    def period_before(self, offset: int) -> Period:
        """Return the period of the last date before an offset in `plain`."""
        return self.periods[self.plain.count(DATE_MARK, 0, offset) - 1]


def subject_terms(plain: str) -> set[str]:
    """Return the search terms that say what a text is about: not numbers, nor words that only announce a change."""
    for _, start, end in reversed(list(numbers_in(plain))):
        plain = f"{plain[:start]} {plain[end:]}"
    return set(search_terms(_NO_SUBJECT.sub(" ", plain)))


@lru_cache(maxsize=64)
def statements_of(text: str) -> list[DocumentStatement]:
    """Split the text of a document into statements, in order."""
    return [DocumentStatement(text[start:end], start, end) for start, end in _spans(text) if start < end]


def _spans(text: str) -> Iterator[Range]:
    for start, end in sentences(text):
        for line in _SHORT_LINE.finditer(text, start, end):
            yield trimmed(text, start, line.end())
            start = line.end()
        yield trimmed(text, start, end)


def _mark_dates(text: str) -> tuple[str, list[Period]]:
    if not re.search(r"\d\d|年", text):
        return text, []
    # A date such as 5/8/19 has two readings, and its period covers both.
    spans: dict[Range, list[datetime.date]] = {}
    for day, start, end in dates_in(text):
        spans.setdefault((start, end), []).append(day)
    for found in _MONTH_OR_YEAR.finditer(text):
        if not any(start < found.end() and found.start() < end for start, end in spans):
            year = int(found["year"])
            month = _MONTHS.index(found["name"]) + 1 if found["name"] else int(found["month"] or 0)
            last_day = datetime.date(year, month or 12, calendar.monthrange(year, month or 12)[1])
            spans[found.span()] = [datetime.date(year, month or 1, 1), last_day]
    parts = []
    periods = []
    position = 0
    for (start, end), days in sorted(spans.items()):
        parts.append(text[position:start] + DATE_MARK)
        periods.append(Period(min(days), max(days)))
        position = end
    return "".join(parts) + text[position:], periods
