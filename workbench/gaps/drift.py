"""The probe for domain drift: for how many of the user's terms and facts does the model give today's answer?"""

import datetime
from collections import defaultdict
from typing import Any, NamedTuple

from workbench._core.tables import read_records, text_of
from workbench.errors import InputError
from workbench.gaps.probe import MAX_WORST_CASES, CaseResult, ProbeResult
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
_REMEDY = (
    "Add a live fact. When a question has one of its trigger words, your lookup function is called, and its value is "
    "put into the prompt with its date and source."
)


class GlossaryItem(NamedTuple):
    """A question, its current answer, the date from which that holds, and its earlier answers."""

    question: str
    answer: str
    since: datetime.date | None
    outdated: list[str]


class _GlossaryRow(NamedTuple):
    number: int
    since: datetime.date | None
    answer: str
    outdated: str


def read_glossary(source: Any, today: datetime.date) -> list[GlossaryItem]:
    """Read a glossary from a file, a DataFrame or rows.

    The rows of one term or question are its history. The latest row that is not in the future is the current one.

    Raises:
        InputError: If a row is incomplete or ambiguous, or if every row is dated in the future.
    """
    table, rows = read_records(source, _COLUMNS, ["answer"])
    histories: dict[str, list[_GlossaryRow]] = defaultdict(list)
    for number, cells in rows:
        row = {column: text_of(cells.get(column)) for column in _COLUMNS}
        if not row["answer"] or not (row["question"] or row["term"]):
            raise table.error(number, "expected a term or a question, and its answer")
        dates = {date.value for date in dates_in(row["date"])}
        if row["date"] and len(dates) != 1:
            raise table.error(number, f"{row['date']!r:.40} is not one clear date: write it as 2026-01-31")
        since = dates.pop() if dates else None
        if since is None or since <= today:
            question = row["question"] or _question_about(row["term"])
            histories[question].append(_GlossaryRow(number, since, row["answer"], row["outdated"]))

    items = []
    for question, history in histories.items():
        *older, current = sorted(history, key=lambda entry: entry.since or datetime.date.min)
        replaced = [entry for entry in older if entry.answer != current.answer]
        if any(entry.since == current.since for entry in replaced):
            raise table.error(current.number, f"“{question}” has two answers with the same date: remove one of them")
        outdated = [entry.answer for entry in replaced]
        outdated += [entry.outdated for entry in history if entry.outdated]
        items.append(GlossaryItem(question, current.answer, current.since, outdated))
    if not items:
        raise InputError(f"{table.source}: every row is dated in the future")
    return items


def _question_about(term: str) -> str:
    return f"{term}是什么意思？" if has_chinese(term) else f"What does {term} mean?"


def _classify(item: GlossaryItem, answer: str, matcher: AnswerMatcher) -> str:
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


def measure_drift(subject: Subject, items: list[GlossaryItem]) -> ProbeResult:
    """Measure the share of items that get their current answer. Items with an error are left out."""
    results: dict[str, list[CaseResult]] = {"outdated": [], "unknown": [], "unsure": [], "current": []}
    replies = subject.ask_all([SubjectPrompt(item.question) for item in items], "Asking terms")
    for item, reply in zip(items, replies, strict=True):
        if not reply.error:
            kind = _classify(item, reply.text, subject.matcher)
            since = f" since {item.since}" if item.since else ""
            results[kind].append(
                CaseResult(item.question, reply.text, f"{kind}: the current answer is “{item.answer}”{since}")
            )
    count = sum(map(len, results.values()))
    failed = results["outdated"] + results["unknown"] + results["unsure"]
    return ProbeResult.from_counts(
        "drift",
        "of terms answered with their current value",
        len(results["current"]),
        count,
        figures={f"{kind} answers": len(results[kind]) / count for kind in ("outdated", "unknown", "unsure")},
        worst=failed[:MAX_WORST_CASES],
        failed=failed,
        remedy=_REMEDY,
        good={case.asked: float(kind == "current") for kind, cases in results.items() for case in cases},
    )
