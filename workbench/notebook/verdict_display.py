"""Static output for the agent: a verdict with its quotes, and the lists of tools, sources and reviews."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from workbench._core.html import FAINT, QUIET, RIGHT, WRONG, shortened
from workbench.agent.arbiter import CandidateValue, ResolvedFact
from workbench.agent.configuration import RuleSet
from workbench.agent.evidence import CALCULATION, Evidence, Value, format_value
from workbench.agent.review_store import Rates
from workbench.agent.tools.decorator import Tool
from workbench.agent.verdict import Verdict
from workbench.config.agent import Intent
from workbench.notebook import display
from workbench.notebook.display import Bundle, counted, dotted, duration
from workbench.retrieval.corpus import CorpusSnapshot
from workbench.retrieval.documents import Document
from workbench.text.sentences import occurrences
from workbench.tracing import Span


class Badge(NamedTuple):
    """How a verdict's status is shown."""

    sign: str
    label: str
    colour: str


_STATUS_BADGES = {
    "verified": Badge("✓", "Verified", RIGHT),
    "manual_review": Badge("▲", "For review", WRONG),
    "needs_clarification": Badge("?", "Needs clarification", QUIET),
}
_REVIEW_BADGES = {
    "accepted": Badge("✓", "Accepted", RIGHT),
    "overturned": Badge("✗", "Overturned", WRONG),
    "disputed": Badge("▲", "Disputed", WRONG),
}
_PROPOSAL_LABELS = {"overturned": "Overturned answer", "accepted": "Accepted answer"}
_MAX_FILES = 30
_MAX_CANDIDATES = 4
_MAX_QUOTES = 6
_MAX_HINTS = 5


def badge(verdict: Verdict) -> Badge:
    """Return the badge that every display uses for a verdict's status and review state."""
    if verdict.status == "verified" and verdict.review_state == "accepted":
        return Badge("✓", "Verified and accepted", RIGHT)
    return _REVIEW_BADGES.get(verdict.review_state, _STATUS_BADGES[verdict.status])


def proposal_line(verdict: Verdict) -> str | None:
    """Return the answer that was not verified, after a label that says why it is shown."""
    if not verdict.proposal:
        return None
    return f"{_PROPOSAL_LABELS.get(verdict.review_state, 'Unverified answer')}: {verdict.proposal}"


def reason_repeats_review(verdict: Verdict) -> bool:
    """Return whether the verdict's reason only says what its `review_summary` says."""
    return verdict.review is not None and verdict.reason_before_review is not None


def objection(verdict: Verdict) -> str | None:
    """Return the review state if it keeps the evidence from counting, and otherwise None."""
    return verdict.review_state if verdict.review_state in ("overturned", "disputed") else None


def production_call(path: Path, rules: RuleSet) -> str:
    """Return the line of Python that loads an export of these rules."""
    arguments = [repr(str(path))]
    if needed := rules.needed_program_tools():
        arguments.append(f"tools=[{', '.join(needed)}]")
    if rules.settings.tools:
        arguments.append("trust_code=True")
    return f"Agent.from_yaml({', '.join(arguments)})"


def source_metadata(evidence: Evidence) -> str:
    """Return the date and the authority of the evidence's source, as far as they are declared."""
    parts = []
    if evidence.timeless:
        parts.append("never out of date")
    elif evidence.date:
        parts.append(f"dated {evidence.date}")
    if evidence.authority:
        parts.append(f"authority {evidence.authority:g}")
    return dotted(*parts)


def quote_text(evidence: Evidence) -> str:
    """Return the quote. That of a calculation is followed by its inputs."""
    inputs = ", ".join(f"{name} = {format_value(value)}" for name, value in evidence.inputs.items())
    return f"{evidence.quote}, with {inputs}" if inputs else evidence.quote


def verdict_card(verdict: Verdict, classes: str = "") -> Bundle:
    """Return a verdict: the answer, its status, the quotes, and what to do next. Scores are under "Details"."""
    sign, label, colour = badge(verdict)
    headline = None
    status_parts = []
    if verdict.status == "verified":
        headline = verdict.answer
        status_parts.append("the sources support this answer")
    elif verdict.status == "needs_clarification":
        headline = verdict.reason
        status_parts.append("ask again with this detail")
    elif not reason_repeats_review(verdict):
        status_parts.append(verdict.reason)
    if verdict.cached:
        status_parts.append("from the cache")
    status_line = dotted(*status_parts, proposal_line(verdict))
    notes = [verdict.review_summary, *_reviewer_hints(verdict), *verdict.notes, _next_step(verdict)]
    shown_notes = [note for note in notes if note]

    html = []
    lines = []
    if headline:
        html.append(f'<div style="font-size:1.15em;white-space:pre-wrap">{escape(headline)}</div>')
        lines.append(headline)
    html.append(f'<div style="margin-top:4px"><b><span style="color:{colour}">{sign}</span> {label}</b> ')
    if status_line:
        html.append(f'<span style="{FAINT}">· {escape(status_line)}</span>')
    html.append("</div>")
    html += [_fact_html(fact, verdict) for fact in verdict.facts.values()]
    html.append(display.small_print(shown_notes))
    html.append(display.details(_verdict_details(verdict)))
    lines.append(f"[{dotted(label, status_line, f'verdict {verdict.id}' if verdict.id else None)}]")
    lines += [f"  {evidence.place}: {shortened(quote_text(evidence), 300)}" for evidence in verdict.evidence]
    return display.bundle("".join(html), "\n".join(lines + shown_notes), f"wb-verdict {classes}")


def _next_step(verdict: Verdict) -> str | None:
    """Say how to review a verdict that waits for a person."""
    if verdict.status != "manual_review" or verdict.review is not None or not verdict.id:
        return None
    return (
        f"A person should check this. Run %agent trace {verdict.id} to read the evidence and record the right answer."
    )


def _verdict_details(verdict: Verdict) -> list[str]:
    number = f"Verdict {verdict.id}" if verdict.id else None
    intent = f"handled by the intent “{verdict.intent.name}”" if verdict.intent else None
    lines = [dotted(number, intent, f"took {duration(verdict.trace.seconds)}")]
    if verdict.detail:
        lines.append(verdict.detail)
    candidates = [candidate for fact in verdict.facts.values() for candidate in fact.candidates[:_MAX_CANDIDATES]]
    for candidate in candidates:
        tools = " and ".join(dict.fromkeys(claim.tool for claim in candidate.claims))
        lines.append(
            f"“{shortened(format_value(candidate.value))}” has the score {candidate.score:.2f}. Found by: {tools}."
        )
    if candidates and verdict.arbiter:
        lines.append(
            "A score is the tool's confidence, from 0 to 1, and is lower for an older source. "
            f"An answer needs {verdict.arbiter.threshold:g} to be verified."
        )
    return lines


def _reviewer_hints(verdict: Verdict) -> list[str]:
    """Return the claims that were rejected, and the closest passages where no answer was found."""
    hints = []
    for claim in verdict.claims:
        if claim.problem:
            if claim.problem not in verdict.reason:
                hints.append(f"The answer of the tool “{claim.tool}” was rejected: {claim.problem}.")
        elif not verdict.facts[claim.fact].candidates and claim.finding.evidence:
            passage = claim.finding.evidence[-1]
            hints.append(f"Closest passage: “{shortened(passage.quote, 300)}” ({passage.place})")
    return list(dict.fromkeys(hints))[:_MAX_HINTS]


def _fact_html(fact: ResolvedFact, verdict: Verdict) -> str:
    """Return the values that the sources give for a fact, side by side."""
    if not fact.candidates:
        return ""
    prefix = f"{fact.name}: " if len(verdict.facts) > 1 else ""
    columns = []
    for rank, candidate in enumerate(fact.candidates[:_MAX_CANDIDATES]):
        if fact.problem or objection(verdict):
            columns.append(_candidate_html(prefix, candidate, WRONG))
        elif rank == 0:
            columns.append(_candidate_html(prefix, candidate, RIGHT))
        else:
            columns.append(_candidate_html(prefix, candidate, QUIET, "not used: another source ranks higher"))
    style = "display:flex;flex-wrap:wrap;gap:8px 18px;margin:8px 0;overflow-wrap:anywhere"
    return f'<div style="{style}">{"".join(columns)}</div>'


def _candidate_html(prefix: str, candidate: CandidateValue, colour: str, remark: str = "") -> str:
    """Return one value with the quotes that support it."""
    title = f"{escape(prefix)}<b>{escape(shortened(format_value(candidate.value)))}</b>"
    if remark:
        title += f' <span style="{FAINT}">· {remark}</span>'
    by_location = {}
    for claim in candidate.claims:
        for evidence in claim.finding.evidence:
            by_location[evidence.source, evidence.row, evidence.start] = evidence
    quotes = "".join(_quote_html(evidence, candidate.value) for evidence in list(by_location.values())[:_MAX_QUOTES])
    style = f"flex:1 1 260px;min-width:0;border-left:3px solid {colour};padding-left:10px"
    return f'<div style="{style}"><div>{title}</div>{quotes}</div>'


def _quote_html(evidence: Evidence, value: Value) -> str:
    """Return a quote and its source. The value is highlighted, unless it is the whole quote."""
    text = shortened(quote_text(evidence), 700)
    start, end = (0, 0) if evidence.source == CALCULATION else next(occurrences(format_value(value), text), (0, 0))
    is_part = end > 0 and end - start < len(text)
    quote = display.highlighted([(text[:start], False), (text[start:end], is_part), (text[end:], False)])
    source = dotted(evidence.place, evidence.heading, source_metadata(evidence))
    return f'<div style="margin:3px 0">{quote}{display.small_print([source])}</div>'


def timeline_table(trace: Span, classes: str = "") -> Bundle:
    """Return the time of a request and of each of its steps."""
    return display.rows([(span.name, duration(span.seconds)) for span in (trace, *trace.children)], classes=classes)


def tools_table(tools: Mapping[str, Tool], intents: Sequence[Intent]) -> Bundle:
    """Return the agent's tools, and the tools that each intent uses."""
    lines = []
    for tool in tools.values():
        limits = dotted(f"timeout {tool.timeout:g} s", "safe to retry" if tool.idempotent else None)
        lines.append((tool.name, tool.summary, limits))
    notes = []
    for intent in intents:
        names = dict.fromkeys(step.use for step in intent.tools)
        notes.append(f"The intent {intent.name} uses: {', '.join(names)}")
    return display.rows(lines, notes)


def sources_table(contents: CorpusSnapshot) -> Bundle:
    """Return the agent's sources, with the size of each and what is declared about it."""
    files: dict[str, list[Document]] = {}
    for document in contents.documents:
        files.setdefault(document.source, []).append(document)
    lines = []
    for path, documents in list(files.items())[:_MAX_FILES]:
        first = documents[0]
        size = counted(len(documents), "row") if first.row else counted(len(first.sections), "section")
        lines.append((Path(path).name, size, _document_metadata(first)))
    lines += [(Path(name).name, "read at each question", "") for name in (*contents.databases, *contents.fetchers)]
    notes = []
    if len(files) > _MAX_FILES:
        notes.append(f"… and {counted(len(files) - _MAX_FILES, 'more file')}.")
    if not lines:
        notes.append("There are no sources yet. Add some with %agent sources PATH.")
    return display.rows(lines, [*notes, *contents.notes()[:_MAX_FILES]])


def _document_metadata(document: Document) -> str:
    readers = [f"for {', '.join(sorted(names)) or 'nobody'}" for names in document.permission]
    return dotted(
        document.role,
        f"dated {document.date}" if document.date else None,
        "never out of date" if document.timeless else None,
        f"authority {document.authority:g}" if document.authority else None,
        " and ".join(readers),
    )


def review_table(rates: Rates, waiting: Sequence[Verdict]) -> Bundle:
    """Return how many verdicts went to review and were overturned, and those that still wait for a person."""

    def share(rate: float | None, part: int, whole: int) -> str:
        return "none yet" if rate is None else f"{rate:.0%} ({part:,} of {whole:,})"

    lines = [
        ("Verdicts", f"{rates.verdicts:,}, of which {rates.verified:,} verified"),
        ("Sent to review", share(rates.review_rate, rates.for_review, rates.verdicts)),
        ("Overturned by a reviewer", share(rates.overturn_rate, rates.overturned, rates.reviewed)),
    ]
    for verdict in waiting:
        lines.append((f"Verdict {verdict.id} waits", f"{shortened(verdict.question)} ({shortened(verdict.reason)})"))
    notes = [f"To review one, run %agent trace {waiting[0].id}."] if waiting else []
    return display.rows(lines, notes)
