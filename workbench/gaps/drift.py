"""Domain drift: how many of the user's terms and facts the model has as they stand today."""

import datetime
from collections import defaultdict
from typing import Any, NamedTuple

from workbench._core.tables import read_records, text_of
from workbench.errors import InputError
from workbench.gaps.probe import WORST, CaseResult, ProbeResult
from workbench.gaps.subject import Subject, SubjectPrompt
from workbench.models.answer_match import AnswerMatcher
from workbench.text.clauses import abstains
from workbench.text.normalize import has_chinese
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


def _classify(item: Item, answer: str, matcher: AnswerMatcher) -> str:
    """Return "current", "outdated", "unsure" or "unknown" for the answer to one item."""
    current = matcher.match_any(answer, item.answer, item.question).outcome
    # An earlier answer that is part of the present one, as "30 days" is of "30 days or store credit", shows nothing.
    earlier = [old for old in item.outdated if matcher.match_any(item.answer, old, item.question).outcome != "right"]
    is_outdated = any(matcher.match_any(answer, old, item.question).outcome == "right" for old in earlier)
    if is_outdated:
        return "unsure" if current == "right" else "outdated"
    if current == "right":
        return "current"
    return "unsure" if current == "unsure" and answer and not abstains(answer) else "unknown"


def drift(subject: Subject, items: list[Item]) -> ProbeResult:
    """Ask each item, and measure the share that is answered as it stands today. Items with an error are left out."""
    found: dict[str, list[CaseResult]] = {"outdated": [], "unknown": [], "unsure": [], "current": []}
    replies = subject.all([SubjectPrompt(item.question) for item in items], "Asking terms")
    for item, reply in zip(items, replies, strict=True):
        if not reply.error:
            kind = _classify(item, reply.text, subject.matcher)
            since = f" since {item.since}" if item.since else ""
            found[kind].append(CaseResult(item.question, reply.text, f"{kind}: it is “{item.answer}”{since}"))
    count = sum(map(len, found.values()))
    failed = found["outdated"] + found["unknown"] + found["unsure"]
    return ProbeResult.of(
        "drift",
        "of terms covered",
        len(found["current"]),
        count,
        figures={f"{kind} answers": len(found[kind]) / count for kind in ("outdated", "unknown", "unsure")},
        worst=failed[:WORST],
        failed=failed,
        remedy=_REMEDY,
        good={one.asked: float(kind == "current") for kind, examples in found.items() for one in examples},
    )
