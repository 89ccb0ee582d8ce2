"""Static output for the cache: an answer with its status line, the explanation of a lookup, and stored entries."""

import json
import time
from datetime import datetime
from functools import cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt

from workbench._core.html import FAINT, QUIET, RIGHT, WRONG, quiet, shortened, table
from workbench.cache.decision_record import CandidateReview, DecisionStep
from workbench.cache.invalidation import StoredEntry
from workbench.cache.result import Result
from workbench.notebook import display
from workbench.notebook.display import Bundle, counted, dotted, duration
from workbench.text.checks import highlight_differences

_BADGES = {"Hit": ("●", RIGHT), "Miss": ("○", QUIET), "Stale": ("▲", WRONG)}
_STAGE_LABELS = {
    "similarity": "Similar enough?",
    "checks": "Same key details?",
    "meaning": "Same meaning?",
    "judge": "Judge model agrees?",
}
# The timed steps of a request, by the name of their span.
STEP_LABELS = {
    "exact": "exact lookup",
    "embed": "embedding",
    "search": "vector search",
    "decide": "comparing questions",
    "answer": "new answer",
}
_LATEST_TIMESTAMP = 2.5e11  # A `datetime` ends with the year 9999.


@cache
def _markdown() -> MarkdownIt:
    # Raw HTML is off. So are images, because loading one would send its host whatever a model put in the address.
    return MarkdownIt("js-default", {"html": False}).disable("image")


def _badge(status: str) -> str:
    sign, colour = _BADGES[status]
    return f'<b><span style="color:{colour}">{sign}</span> {status}</b>'


def partial_answer(text: str, state: str) -> Bundle:
    """Return the part of a new answer that has arrived so far, with a line that gives its state."""
    return display.bundle(_markdown().render(text) + quiet(f"{_badge('Miss')} · {state}"), f"{text}\n[{state}]")


def answer(result: Result, folder: str | None) -> Bundle:
    """Return an answer with a line that says where it came from. The line names the cache's `folder`, if given."""
    text, html = _render_answer(result.answer)
    status = "Hit" if result.hit else "Miss"
    if result.stale:
        status = "Stale"
    parts = [result.reason, *_cost_notes(result)]
    if result.stored and result.expires and result.lifetime:
        parts.append(f"cached for {display.rounded_duration(result.expires - time.time())}")
    parts += _context_notes(result)
    if folder:
        parts.append(f"the cache is in {display.relative_path(folder)}")
    line = dotted(*parts)
    html += quiet(f"{_badge(status)} · {escape(line)}") + display.details(_answer_details(result))
    return display.bundle(html, f"{text}\n[{status} · {line}]", "wb-answer")


def _render_answer(value: Any) -> tuple[str, str]:
    """Return an answer as plain text and as HTML. Text is Markdown, and any other value is shown as JSON."""
    if isinstance(value, str):
        return value, _markdown().render(value)
    try:
        text = json.dumps(value, ensure_ascii=False, indent=2)
    except (TypeError, ValueError):
        text = repr(value)
    return text, f"<pre>{escape(text)}</pre>"


def _cost_notes(result: Result) -> list[str]:
    """Say what a miss cost, or which question a hit matched and what it saved."""
    tokens = result.cost.input_tokens + result.cost.output_tokens
    if not result.hit:
        return [f"a new answer took {duration(result.seconds)} and {counted(tokens, 'token')}"]
    notes = [f"matched “{shortened(result.matched or '')}”"]
    if tokens:
        notes.append(f"saved {duration(result.cost.seconds)} and {counted(tokens, 'token')}")
    return notes


def _context_notes(result: Result) -> list[str]:
    """Say what the context gate decided, and what went wrong with memory or live facts."""
    notes = []
    for span in result.trace.children:
        if span.name not in ("gate", "memory", "live facts"):
            continue
        if error := span.attributes.get("error"):
            notes.append(error)
        elif dropped := span.attributes.get("constraints_dropped"):
            notes.append(f"{counted(dropped, 'remembered constraint')} did not fit into the prompt")
        elif span.name == "gate":
            notes.append(span.attributes.get("output", ""))
    return notes


def _answer_details(result: Result) -> list[str]:
    if result.hit:
        lines = [f"A hit: the answer came from the cache, in {duration(result.seconds)}."]
    else:
        lines = ["A miss: no cached answer could be used, so your model or function was called."]
    if result.reviews:
        # The reviews end with the match. On a miss, the first one is of the closest question.
        candidate = result.reviews[-1] if result.hit else result.reviews[0]
        lines.append(f"Compared with the cached question “{shortened(candidate.question)}”.")
        lines += _scores(candidate)
    lines.append("Run %semcache explain to see each step of the decision for the last question.")
    if result.hit:
        lines.append("To replace this answer, run the cell again with --refresh.")
    return lines


def _scores(candidate: CandidateReview) -> list[str]:
    """Return the scores and thresholds behind each stage's finding."""
    return [f"{_stage_label(step)} {step.detail}" for step in candidate.steps if step.detail]


def _stage_label(step: DecisionStep) -> str:
    sign = "✓" if step.passed else "✗"
    return f"{sign} {_STAGE_LABELS.get(step.stage, step.stage)}"


def explanation(result: Result) -> Bundle:
    """Return each cached question that a lookup considered, what each stage found, and the time of each step."""
    status = "Hit" if result.hit else "Miss"
    headline = f"for “{shortened(result.question)}”: {result.reason}"
    html = f"<div>{_badge(status)} {escape(headline)}</div>"
    lines = [f"{status} {headline}"]
    for candidate in result.reviews:
        candidate_html, candidate_lines = _candidate(result.question, candidate)
        html += candidate_html
        lines += candidate_lines
    notes = []
    if result.reviews:
        notes.append("A cached answer is used only if every step passes. The words that differ are highlighted.")
    elif result.matched:
        notes.append(f"Matched “{shortened(result.matched)}”.")
    times = [f"{STEP_LABELS.get(span.name, span.name)} {duration(span.seconds)}" for span in result.trace.children]
    if times:
        notes.append(f"Time: {dotted(*times)}")
    return display.bundle(html + display.small_print(notes), "\n".join(lines + notes))


def _candidate(question: str, candidate: CandidateReview) -> tuple[str, list[str]]:
    """Return the comparison with one cached question, as HTML and as lines of plain text."""
    asked, cached = highlight_differences(question, candidate.question)
    rows = [("Your question", display.highlighted(asked), ""), ("Cached question", display.highlighted(cached), "")]
    lines = [f"Cached question: {candidate.question}"]
    for step in candidate.steps:
        findings = [str(difference) for difference in step.differences] or [step.finding]
        label = _stage_label(step)
        elapsed = duration(step.seconds) if step.seconds else ""
        rows.append((f"<b>{label}</b>", "<br>".join(map(escape, findings)), f'<span style="{FAINT}">{elapsed}</span>'))
        lines.append(f"  {label} {dotted(*findings, step.detail, elapsed)}")
    html = table(rows)
    if scores := _scores(candidate):
        html += display.details(scores)
    colour = RIGHT if candidate.accepted else QUIET
    return f'<div style="border-left:3px solid {colour};padding-left:10px;margin:8px 0">{html}</div>', lines


def describe_entry(entry: StoredEntry) -> str:
    """Return one line with an entry's dates, owner, keys, tags and scores."""
    parts = [f"stored {local_time(entry.created)}"]
    parts.append(f"expires {local_time(entry.expires)}" if entry.expires else "never expires")
    if entry.user:
        parts.append(f"user {entry.user}")
    if entry.model:
        parts.append(f"model {entry.model}")
    parts += [f"key {key}" for key in entry.keys]
    parts += [f"tag {tag}" for tag in entry.tags]
    if entry.confidence is not None:
        parts.append(f"confidence {entry.confidence:.2f}")
    if entry.similarity is not None:
        parts.append(f"similarity {entry.similarity:.2f}")
    return dotted(*parts)


def local_time(timestamp: float) -> str:
    """Return a Unix time as a local date and time, to the minute."""
    return f"{datetime.fromtimestamp(min(timestamp, _LATEST_TIMESTAMP)):%Y-%m-%d %H:%M}"
