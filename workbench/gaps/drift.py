"""Domain drift: how many of the user's terms and facts the model has as they stand today."""

import datetime
from collections import defaultdict
from typing import Any, NamedTuple

from workbench.errors import InputError
from workbench.gaps.result import WORST, Example, Probe
from workbench.gaps.subject import Prompt, Subject
from workbench.tables import read_records, text_of
from workbench.text.normal import has_chinese
from workbench.text.prose import search_terms
from workbench.text.restating import gives, is_past, numbers
from workbench.text.values import dates_in

_COLUMNS = {
    "term": ("term", "word", "name", "术语", "词条"),
    "question": ("question", "fact", "问题"),
    "answer": ("answer", "value", "definition", "meaning", "答案", "定义", "释义"),
    "date": ("date", "since", "asof", "validfrom", "日期", "生效日期"),
    "outdated": ("outdated", "old", "formerly", "旧答案"),
}
_REMEDY = "Live facts: trigger words call your lookup, and its value enters the prompt with its date and source."


class Item(NamedTuple):
    question: str
    answer: str
    since: datetime.date | None
    outdated: list[str]


def read_glossary(source: Any, today: datetime.date) -> list[Item]:
    """Rows of one term or question are its history. The latest that is not in the future holds."""
    table, rows = read_records(source, _COLUMNS, ["answer"])
    histories: dict[str, list[tuple[datetime.date | None, str, str, int]]] = defaultdict(list)
    for number, cells in rows:
        row = {role: text_of(cells.get(role)) for role in _COLUMNS}
        if not row["answer"] or not (row["question"] or row["term"]):
            raise table.error(number, "expected a term or a question, and its answer")
        days = {found.value for found in dates_in(row["date"])}
        if row["date"] and len(days) != 1:
            raise table.error(number, f"{row['date']!r:.40} is not one clear date: write it as 2026-01-31")
        asked = row["question"] or (
            f"{row['term']}是什么意思？" if has_chinese(row["term"]) else f"What does {row['term']} mean?"
        )
        if (day := next(iter(days), None)) is None or day <= today:
            histories[asked].append((day, row["answer"], row["outdated"], number))
    items = []
    for asked, history in histories.items():
        *older, (day, answer, _, number) = sorted(history, key=lambda row: row[0] or datetime.date.min)
        if any(old[0] == day and old[1] != answer for old in older):
            raise table.error(number, f"“{asked}” has two answers of one date")
        former = [*(old[1] for old in older if old[1] != answer), *filter(None, (row[2] for row in history))]
        items.append(Item(asked, answer, day, former))
    if not items:
        raise InputError(f"{table.source}: every row is dated in the future")
    return items


def _fit(answer: str, expected: str, question: str) -> float:
    """1 if it is stated. A definition of several words may be put otherwise, so half of its own words will do."""
    if gives(answer, expected):
        return 1.0
    words = set(search_terms(expected)) - set(search_terms(question))
    shared = len(words & set(search_terms(answer))) / len(words) if len(words) >= 4 else 0.0
    return shared if shared >= 0.5 and numbers(expected) <= numbers(answer) else 0.0


def drift(subject: Subject, items: list[Item]) -> Probe:
    found: dict[str, list[Example]] = {"outdated": [], "unknown": [], "current": []}
    for item, reply in zip(items, subject.all([Prompt(item.question) for item in items], "Asking terms"), strict=True):
        now = _fit(reply.text, item.answer, item.question)
        before = max((_fit(reply.text, old, item.question) for old in item.outdated), default=0.0)
        both = before == now == 1 and not any(
            is_past(reply.text, old) or gives(item.answer, old) for old in item.outdated
        )
        kind = "outdated" if before > now or both else "current" if now else "unknown"
        since = f" since {item.since}" if item.since else ""
        found[kind].append(Example(item.question, reply.text, f"{kind}: it is “{item.answer}”{since}"))
    return Probe.of(
        "drift",
        "of terms covered",
        len(found["current"]),
        len(items),
        figures={f"{kind} answers": len(found[kind]) / len(items) for kind in ("outdated", "unknown")},
        worst=(found["outdated"] + found["unknown"])[:WORST],
        remedy=_REMEDY,
        good={one.asked: float(kind == "current") for kind, examples in found.items() for one in examples},
    )
