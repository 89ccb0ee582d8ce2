"""Converts a verdict, a chain and a trace to the values that the hop trace widget draws.

A path leads from the question to a value. Each of its steps has an `edge` and the `node` that the edge leads to. A step
may have `cites`, the indexes of the claim and of the evidence that a click on it opens. A path's `tone` is its colour
("right", "wrong" or "quiet"), and its `remark` is written at its end.
"""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from workbench._core.html import RIGHT, WRONG, shortened
from workbench.agent.arbiter import MIN_CONFIDENCE
from workbench.agent.evidence import Claim, Evidence, format_value
from workbench.agent.verdict import Verdict
from workbench.gaps.hops import Chain
from workbench.notebook import verdict_display
from workbench.notebook.display import dotted, duration
from workbench.retrieval.documents import short_name
from workbench.tracing import Span

_MAX_PATHS = 12
_MAX_SPANS = 80
_TONES = {RIGHT: "right", WRONG: "wrong"}

_View = dict[str, Any]


class ShownClaim(NamedTuple):
    """A claim with the colour of its path, and a remark on whether it counted."""

    claim: Claim
    tone: str
    remark: str


def verdict_view(verdict: Verdict) -> _View:
    """Return a verdict's badge, answer, paths and evidence."""
    sign, label, colour = verdict_display.badge(verdict)
    claims = shown_claims(verdict)
    paths = [
        {"steps": _claim_steps(claim, index), "tone": tone, "remark": remark}
        for index, (claim, tone, remark) in enumerate(claims)
    ]
    evidence = []
    for claim, _, remark in claims:
        evidence.append([_evidence_view(claim, quote, remark) for quote in claim.finding.evidence])
    return {
        "badge": f"{sign} {label}",
        "tone": _TONES.get(colour, "quiet"),
        "answer": verdict.answer or verdict_display.proposal_line(verdict),
        "reason": "" if verdict_display.reason_repeats_review(verdict) else verdict.reason,
        "detail": verdict.detail,
        "notes": [note for note in (verdict.review_summary, *verdict.notes) if note],
        "paths": paths + _paths_of_silent_tools(verdict),
        "evidence": evidence,
        "reviewed": verdict.review is not None,
    }


def shown_claims(verdict: Verdict) -> list[ShownClaim]:
    """Return the claims to draw: for each fact the leading ones, then their rivals, then those that did not count."""
    rows: list[ShownClaim] = []
    objection = verdict_display.objection(verdict)
    for fact in verdict.facts.values():
        for rank, candidate in enumerate(fact.candidates):
            if fact.problem:
                rows += [ShownClaim(claim, "wrong", fact.problem) for claim in candidate.claims]
            elif rank > 0:
                rows += [ShownClaim(claim, "quiet", "another source ranks higher") for claim in candidate.claims]
            elif objection:
                rows += [ShownClaim(claim, "wrong", objection) for claim in candidate.claims]
            else:
                rows += [ShownClaim(claim, "right", "supported") for claim in candidate.claims]
        for claim in verdict.claims:
            if claim.fact == fact.name and all(_identity(claim) != _identity(row.claim) for row in rows):
                rows.append(ShownClaim(claim, "wrong" if claim.problem else "quiet", _why_not_counted(claim)))
    rows.sort(key=lambda row: _is_only_a_passage(row.claim))
    return rows[:_MAX_PATHS]


def _is_only_a_passage(claim: Claim) -> bool:
    """Return whether a reader found no answer, and gave only the closest passage for the reviewer."""
    return bool(claim.finding.doubt) and claim.finding.confidence == 0


def _why_not_counted(claim: Claim) -> str:
    if reason := claim.problem or claim.finding.doubt:
        return reason
    if claim.notices and claim.finding.confidence >= MIN_CONFIDENCE:
        return "the source does not apply today"
    return "too uncertain to count"


def _identity(claim: Claim) -> object:
    """Return what stays the same when the arbiter copies a claim."""
    locations = [(evidence.source, evidence.row, evidence.start) for evidence in claim.finding.evidence]
    return claim.tool, claim.fact, claim.finding.value, locations


def _claim_steps(claim: Claim, claim_index: int) -> list[_View]:
    """Return the steps of a claim's path: its evidence, and then its value or the hop that was not found."""
    finding = claim.finding
    steps: list[_View] = []
    for index, evidence in enumerate(finding.evidence):
        cites = [claim_index, index]
        if evidence.hop:
            subject, relation, target = evidence.hop
            if not steps:
                steps.append({"edge": claim.tool, "node": subject, "cites": cites})
            steps.append({"edge": relation, "node": target, "cites": cites})
        elif not steps or not finding.evidence[index - 1].hop:
            has_several_quotes = len(finding.evidence) > 1
            node = evidence.title if has_several_quotes else short_name(evidence.source, evidence.table, evidence.row)
            steps.append({"edge": "and" if steps else claim.tool, "node": node, "cites": cites})

    ends_with_hop = bool(steps and finding.evidence[-1].hop)
    if finding.broke:
        subject, relation = finding.broke
        if not steps:
            steps.append({"edge": claim.tool, "node": subject})
        steps.append({"edge": relation, "node": "not found", "broken": True})
    elif not _is_only_a_passage(claim) and not ends_with_hop:
        steps.append(
            {
                "edge": "gives" if claim.fact == "answer" else claim.fact,
                "node": format_value(finding.value) or "nothing",
                "cites": [claim_index, len(finding.evidence) - 1] if finding.evidence else None,
                "broken": bool(claim.problem),
            }
        )
    for step in steps:
        step["node"] = shortened(step["node"], 200)
    return steps


def _paths_of_silent_tools(verdict: Verdict) -> list[_View]:
    """Return a path for each tool that failed and, if there is no claim at all, for each that found nothing."""
    tool_spans = {span.name: span for span in verdict.trace.children if "gives" in span.attributes}
    tone = "wrong" if verdict.answer is None else "quiet"
    paths = []
    for name, span in tool_spans.items():
        failed = "error" in span.attributes
        if not span.attributes.get("output") and (failed or not verdict.claims):
            step = {"edge": name, "node": "failed" if failed else "nothing found", "broken": True}
            paths.append({"steps": [step], "tone": tone, "remark": span.attributes.get("error", "")})
    return paths


def _evidence_view(claim: Claim, evidence: Evidence, remark: str) -> _View:
    """Return a quote with its context. The widget keeps `details` folded."""
    confidence = f"The tool's confidence, from 0 to 1: {claim.finding.confidence:.2f}"
    if claim.finding.factors and "confidence" not in claim.finding.factors:
        factors = ", ".join(f"{name} {value:.2f}" for name, value in claim.finding.factors.items())
        confidence += f" ({factors})"
    details = [confidence]
    if evidence.date and not evidence.timeless:
        details.append(f"Freshness, which falls from 1 as the source gets older: {evidence.freshness:.2f}")
    if evidence.hash:
        location = "not found" if evidence.start is None else f"characters {evidence.start} to {evidence.end}"
        details.append(dotted(location, f"SHA-256 {evidence.hash[:12]}", f"read {evidence.time:%Y-%m-%d %H:%M} UTC"))
    return {
        "heading": dotted(evidence.place, evidence.heading),
        "before": evidence.before,
        "quote": verdict_display.quote_text(evidence)[:4000],
        "after": evidence.after,
        "summary": dotted(f"Found by the tool “{claim.tool}”: {remark}", verdict_display.source_metadata(evidence)),
        "details": details,
        "pdf": bool(evidence.boxes),
    }


def chain_view(chain: Chain) -> _View:
    """Return the right path, and the one that the model took. Each hop opens the answer to that hop alone."""
    start = {"edge": "names", "node": chain.path[0].subject}
    hops = [{"edge": hop.relation, "node": hop.object, "cites": [0, index]} for index, hop in enumerate(chain.path)]
    paths = [{"steps": [start, *hops], "tone": "right", "remark": "the answer" if chain.right else "the right answer"}]
    if chain.failed_hop:
        broken_index = chain.failed_hop - 1
        detour = [
            {"edge": edge.relation, "node": edge.object, "broken": index == 0}
            for index, edge in enumerate(chain.wrong_path)
        ]
        if not detour:
            detour = [{"edge": chain.path[broken_index].relation, "node": "not followed", "broken": True}]
        remark = f"the model went wrong at hop {chain.failed_hop}"
        paths.append({"steps": [start, *hops[:broken_index], *detour], "tone": "wrong", "remark": remark})
    evidence = []
    single_hops = zip(chain.path, chain.hop_answers, chain.trace.children, strict=False)
    for number, (hop, (answer, is_right), span) in enumerate(single_hops, 1):
        evidence.append(
            {
                "heading": f"Hop {number}, asked alone: {span.attributes['input']}",
                "quote": answer,
                "summary": "This is right." if is_right else f"This is wrong. The right answer is {hop.object}.",
            }
        )
    return {
        "badge": "✓ Right" if chain.right else "✗ Wrong",
        "tone": "right" if chain.right else "wrong",
        "answer": shortened(chain.answer, 300),
        "reason": chain.finding,
        "paths": paths,
        "evidence": [evidence],
    }


def timeline_view(trace: Span) -> _View:
    """Return a row for each span of the trace, and lines that sum it up."""
    tokens = int(trace.total("input_tokens") + trace.total("output_tokens"))
    dollars = trace.total("dollars")
    totals = [f"In total {duration(trace.seconds)}"]
    if tokens:
        totals.append(f"{tokens:,} tokens")
    if dollars:
        totals.append(f"${dollars:.4f}")
    summary = [dotted(*totals)]
    noticeable = trace.seconds / 100
    steps = [f"{name} {duration(seconds)}" for name, seconds in trace.to_first_token().items() if seconds >= noticeable]
    if steps:
        summary.append(f"To the first token: {', '.join(steps)}")
    if search_summary := _search_summary(trace):
        summary.append(search_summary)
    return {"rows": list(_span_rows(trace, trace.started, 0))[:_MAX_SPANS], "summary": summary}


def _search_summary(trace: Span) -> str | None:
    """Say how many of the passages each search method found."""
    passages = []
    for span in trace.walk():
        if span.name == "search":
            passages += [passage for passage in span.attributes.get("output", []) if isinstance(passage, dict)]
    methods = Counter(method for passage in passages for method in passage["found_by"] if method != "reranker")
    if not methods:
        return None
    return f"Of {len(passages)} passages: " + ", ".join(f"{name} found {count}" for name, count in methods.items())


def _span_rows(span: Span, origin: float, depth: int) -> Iterator[_View]:
    attributes = []
    for name, value in span.attributes.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        attributes.append([name.replace("_", " "), shortened(text, 900)])
    flags = [f"({flag})" for flag in ("retry", "rereading", "resumed") if flag in span.attributes]
    yield {
        "name": " ".join([span.name, *flags]),
        "depth": depth,
        "from": span.started - origin,
        "seconds": span.seconds,
        "took": duration(span.seconds),
        "failed": "error" in span.attributes,
        "attributes": attributes,
    }
    for child in span.children:
        yield from _span_rows(child, origin, depth + 1)
