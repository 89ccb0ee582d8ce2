"""Static displays. Each has an HTML and a plain-text form, and all user text passes through `escape`."""

import json
import time
from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

from IPython.display import display
from markdown_it import MarkdownIt

from workbench._core.html import FAINT, QUIET, RIGHT, WRONG, quiet, shortened, table
from workbench.cache.decision_record import CandidateReview
from workbench.cache.result import Result
from workbench.text.checks import Highlighted, highlight_differences

Bundle = dict[str, str]

_MARK = "background-color:rgba(232,113,10,.25);color:inherit;font-weight:600;border-radius:2px"
_COLOURS = {True: RIGHT, False: QUIET}
_STALE = f'<b><span style="color:{WRONG}">▲</span> Stale</b>'


@cache
def _markdown() -> MarkdownIt:
    # No raw HTML, and no images: loading one would tell its host what a model was led to put in the address.
    return MarkdownIt("js-default", {"html": False}).disable("image")


def show(bundle: Bundle, handle: Any = None) -> Any:
    if handle is None:
        return display(bundle, raw=True, display_id=True)
    handle.update(bundle, raw=True)
    return handle


def bundle(html: str, text: str, classes: str = "") -> Bundle:
    return {
        "text/html": f'<div class="wb-output mathjax_ignore tex2jax_ignore {classes}">{html}</div>',
        "text/plain": text,
    }


def note(text: str) -> Bundle:
    return bundle(quiet(escape(text)), text)


def rows(lines: Iterable[Sequence[str]], notes: Iterable[str] = (), classes: str = "", gap: str = "  ") -> Bundle:
    """A plain table whose first column is bold."""
    lines, notes = list(lines), list(notes)
    html = table([f"<b>{escape(first)}</b>", *map(escape, rest)] for first, *rest in lines)
    text = [*(gap.join(filter(None, line)) for line in lines), *notes]
    return bundle(html + "".join(quiet(escape(note)) for note in notes), "\n".join(text), classes)


def marks(pieces: Highlighted) -> str:
    return "".join(
        f'<span style="{_MARK}">{escape(text)}</span>' if differs else escape(text) for text, differs in pieces
    )


def duration(seconds: float) -> str:
    milliseconds = seconds * 1000
    return (
        f"{seconds:,.1f} s"
        if seconds >= 1
        else f"{milliseconds:.{2 if milliseconds < 1 else 1 if milliseconds < 10 else 0}f} ms"
    )


def span_of(seconds: float) -> str:
    units = (("day", 86_400), ("hour", 3600), ("minute", 60))
    unit, size = next((unit for unit in units if seconds + 1 >= unit[1]), ("second", 1))
    return f"{round(seconds / size)} {unit}{'s' * (round(seconds / size) != 1)}"


def place(where: str) -> str:
    return str(Path(where).relative_to(Path.cwd()) if Path(where).is_relative_to(Path.cwd()) else where)


def _badge(hit: bool) -> str:
    return f'<b><span style="color:{_COLOURS[hit]}">{"●" if hit else "○"}</span> {"Hit" if hit else "Miss"}</b>'


def unfinished(text: str, state: str) -> Bundle:
    return bundle(_markdown().render(text) + quiet(f"{_badge(False)} · {state}"), f"{text}\n[{state}]")


def answer(result: Result, folder: str | None) -> Bundle:
    if isinstance(result.answer, str):
        text, body = result.answer, _markdown().render(result.answer)
    else:
        try:
            text = json.dumps(result.answer, ensure_ascii=False, indent=2)
        except (TypeError, ValueError):
            text = repr(result.answer)
        body = f"<pre>{escape(text)}</pre>"
    facts, tokens = [result.reason], result.cost.input_tokens + result.cost.output_tokens
    if result.hit:
        facts += [f"matched “{shortened(result.matched or '')}”", duration(result.seconds)]
        facts += [f"saved {duration(result.cost.seconds)} and {tokens:,} tokens"] if tokens else []
    else:
        facts.append(f"{duration(result.seconds)}, {tokens:,} tokens")
    if result.stored and result.expires and result.lifetime:
        facts.append(f"kept for {span_of(result.expires - time.time())}")
    for span in result.trace.children:
        if span.name in ("gate", "memory", "live facts"):
            lost = span.attributes.get("constraints_dropped")
            said = span.attributes.get("error") or (lost and f"{lost} constraints did not fit the budget")
            facts += filter(None, [said or (span.attributes.get("output") if span.name == "gate" else None)])
    line = " · ".join(facts + ([f"cache in {place(folder)}"] if folder else []))
    status = quiet(f"{_STALE if result.stale else _badge(result.hit)} · {escape(line)}")
    return bundle(
        body + status, f"{text}\n[{'Stale' if result.stale else 'Hit' if result.hit else 'Miss'} · {line}]", "wb-answer"
    )


def _review(question: str, review: CandidateReview) -> tuple[str, list[str]]:
    asked, stored = highlight_differences(question, review.question)
    rows = [("asked", marks(asked), ""), ("stored", marks(stored), "")]
    lines = [f"stored: {review.question}"]
    for step in review.steps:
        findings = [str(difference) for difference in step.differences] or [step.finding]
        name, took = f"{'✓' if step.passed else '✗'} {step.stage}", duration(step.seconds) if step.seconds else ""
        rows.append((f"<b>{name}</b>", "<br>".join(map(escape, findings)), f'<span style="{FAINT}">{took}</span>'))
        lines.append(f"  {name}: {'; '.join(findings)} {took}")
    edge = f"border-left:3px solid {_COLOURS[review.accepted]};padding-left:10px;margin:8px 0"
    return f'<div style="{edge}">{table(rows)}</div>', lines


def explanation(result: Result) -> Bundle:
    html = [f"<div>{_badge(result.hit)} for “{escape(shortened(result.question))}”: {escape(result.reason)}</div>"]
    lines = [f"{'Hit' if result.hit else 'Miss'} for “{shortened(result.question)}”: {result.reason}"]
    for review in result.reviews:
        block, text = _review(result.question, review)
        html.append(block)
        lines += text
    stages = " · ".join(f"{span.name} {duration(span.seconds)}" for span in result.trace.children)
    ending = [f"Matched “{shortened(result.matched)}”."] if result.matched and not result.reviews else []
    ending += [f"Time: {stages}"] if stages else []
    return bundle("".join(html) + "".join(quiet(escape(line)) for line in ending), "\n".join(lines + ending))


def settings(yaml: str, folder: Path | str) -> Bundle:
    lines = (
        f'<span style="opacity:.6">{escape(line)}</span>' if line.lstrip().startswith("#") else escape(line)
        for line in yaml.splitlines()
    )
    html = quiet(escape(f"Folder: {folder}")) + "<pre>" + "\n".join(lines) + "</pre>"
    return bundle(html, f"Folder: {folder}\n{yaml}")
