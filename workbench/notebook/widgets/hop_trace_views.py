"""A verdict and its trace as the plain values that the hop trace widget draws."""

import json
from collections.abc import Iterator
from typing import Any

from workbench._core.html import shortened
from workbench.agent.arbiter import MIN_CONFIDENCE
from workbench.agent.evidence import Claim, Evidence, format_value
from workbench.agent.verdict import Verdict
from workbench.gaps.hops import Chain
from workbench.notebook import verdict_display
from workbench.notebook.display import duration
from workbench.retrieval.documents import short_name
from workbench.tracing import Span

_MOST_PATHS, _MOST_SPANS = 12, 80


def shown_claims(verdict: Verdict) -> list[tuple[Claim, str, str]]:
    """Each claim with its tone and a word on its standing: leaders first, then rivals, then the rest."""
    ranked = []
    for fact in verdict.facts.values():
        for at, position in enumerate(fact.candidates):
            problem = fact.problem or (None if at else verdict_display.objection(verdict))
            tone = "wrong" if problem else "quiet" if at else "right"
            ranked += [(claim, tone, problem or ("outranked" if at else "holds")) for claim in position.claims]
        for claim in (claim for claim in verdict.claims if claim.fact == fact.name):
            if not any(claim.tool == other.tool and _spots(claim) == _spots(other) for other, _, _ in ranked):
                ranked.append((claim, "wrong" if claim.problem else "quiet", _why_not_counted(claim)))
    ranked.sort(key=lambda row: _is_only_a_passage(row[0]))
    return ranked[:_MOST_PATHS]


def _is_only_a_passage(claim: Claim) -> bool:
    """A reader that finds no answer still gives the closest passage, for the reviewer."""
    return bool(claim.finding.doubt) and claim.finding.confidence == 0


def _why_not_counted(claim: Claim) -> str:
    if claim.problem or claim.finding.doubt:
        return claim.problem or claim.finding.doubt or ""
    return "not in force" if claim.notices and claim.finding.confidence >= MIN_CONFIDENCE else "too weak to count"


def _spots(claim: Claim) -> object:
    return claim.fact, claim.finding.value, [(one.source, one.row, one.start) for one in claim.finding.evidence]


def paths_view(verdict: Verdict) -> list[dict[str, Any]]:
    """One path for each claim, from the question to the value. A step leads to its `node` along its `edge`."""
    paths = []
    for number, (claim, tone, word) in enumerate(shown_claims(verdict)):
        finding, steps = claim.finding, list[dict[str, Any]]()
        for at, one in enumerate(finding.evidence):
            if one.hop and not steps:
                steps.append({"edge": claim.tool, "node": one.hop[0], "cites": [number, at]})
            if one.hop:
                steps.append({"edge": one.hop[1], "node": one.hop[2], "cites": [number, at]})
            elif not steps or not finding.evidence[at - 1].hop:
                node = one.title if len(finding.evidence) > 1 else short_name(one.source, one.table, one.row)
                steps.append({"edge": "and" if steps else claim.tool, "node": node, "cites": [number, at]})
        last = [number, len(finding.evidence) - 1] if finding.evidence else None
        if finding.broke:
            steps = steps or [{"edge": claim.tool, "node": finding.broke[0]}]
            steps.append({"edge": finding.broke[1], "node": "not found", "broken": True})
        elif not _is_only_a_passage(claim) and not (steps and finding.evidence[-1].hop):
            edge = "gives" if claim.fact == "answer" else claim.fact
            steps.append(
                {
                    "edge": edge,
                    "node": format_value(finding.value) or "nothing",
                    "cites": last,
                    "broken": bool(claim.problem),
                }
            )
        for step in steps:
            step["node"] = shortened(step["node"], 200)
        paths.append({"steps": steps, "tone": tone, "word": word})
    silent = {span.name: span for span in verdict.trace.children if "gives" in span.attributes}
    for name, span in silent.items():
        if not span.attributes.get("output") and ("error" in span.attributes or not verdict.claims):
            step = {"edge": name, "node": "failed" if "error" in span.attributes else "nothing found", "broken": True}
            paths.append(
                {
                    "steps": [step],
                    "tone": "wrong" if verdict.answer is None else "quiet",
                    "word": span.attributes.get("error", ""),
                }
            )
    return paths


def chain_view(chain: Chain) -> dict[str, Any]:
    """The right path, and the one that the answer took. Each hop opens what was said when it was asked alone."""
    start, right = {"edge": "names", "node": chain.path[0].subject}, list[dict[str, Any]]()
    for at, hop in enumerate(chain.path):
        right.append({"edge": hop.relation, "node": hop.object, "cites": [0, at]})
    paths = [{"steps": [start, *right], "tone": "right", "word": "the answer" if chain.right else "the right answer"}]
    if chain.failed_hop:
        taken = [
            {"edge": edge.relation, "node": edge.object, "broken": not at} for at, edge in enumerate(chain.wrong_path)
        ]
        lost = [{"edge": chain.path[chain.failed_hop - 1].relation, "node": "not followed", "broken": True}]
        steps = [start, *right[: chain.failed_hop - 1], *(taken or lost)]
        paths.append({"steps": steps, "tone": "wrong", "word": f"hop {chain.failed_hop} broke"})
    evidence = [
        {"place": f"Hop {at} alone: {span.attributes['input']}", "before": "", "quote": said, "after": "", "pdf": False}
        | {"facts": ["right" if good else f"wrong: it is {hop.object}"]}
        for at, (hop, (said, good), span) in enumerate(
            zip(chain.path, chain.hop_answers, chain.trace.children, strict=False), 1
        )
    ]
    badge, tone = ("✓ Right", "right") if chain.right else ("✗ Broke", "wrong")
    said = {"answer": shortened(chain.answer, 300), "reason": chain.finding}
    return {"badge": badge, "tone": tone, "paths": paths, "evidence": [evidence], **said}


def evidence_view(claim: Claim, evidence: Evidence, word: str) -> dict[str, Any]:
    factors = ", ".join(f"{name} {share:.2f}" for name, share in claim.finding.factors.items())
    span = "not found" if evidence.start is None else f"characters {evidence.start} to {evidence.end}"
    facts = [
        f"{claim.tool}: {word}",
        f"confidence {claim.finding.confidence:.2f}" + f" ({factors})" * ("confidence" not in claim.finding.factors),
        verdict_display.standing(evidence),
        evidence.hash and f"{span} · SHA-256 {evidence.hash[:12]} · read {evidence.time:%Y-%m-%d %H:%M} UTC",
    ]
    return {
        "place": " · ".join(filter(None, [evidence.place, evidence.heading])),
        "before": evidence.before,
        "quote": verdict_display.quoted(evidence)[:4000],
        "after": evidence.after,
        "facts": list(filter(None, facts)),
        "pdf": bool(evidence.boxes),
    }


def _rows(span: Span, origin: float, depth: int) -> Iterator[dict[str, Any]]:
    said = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        for name, value in span.attributes.items()
    }
    yield {
        "name": span.name + "".join(f" ({word})" for word in ("retry", "rereading", "resumed") if word in said),
        "depth": depth,
        "from": span.started - origin,
        "seconds": span.seconds,
        "took": duration(span.seconds),
        "failed": "error" in said,
        "facts": [[name.replace("_", " "), shortened(text, 900)] for name, text in said.items()],
    }
    for child in span.children:
        yield from _rows(child, origin, depth + 1)


def timeline_view(trace: Span) -> dict[str, Any]:
    tokens, dollars = int(trace.total("input_tokens") + trace.total("output_tokens")), trace.total("dollars")
    stages = [
        f"{name} {duration(seconds)}"
        for name, seconds in trace.to_first_token().items()
        if seconds >= trace.seconds / 100
    ]
    totals = [duration(trace.seconds), f"{tokens:,} tokens" * bool(tokens), f"${dollars:.4f}" * bool(dollars)]
    summary = [" · ".join(filter(None, totals)), f"To the first token: {', '.join(stages)}" * bool(stages)]
    found = [
        one
        for span in trace.walk()
        if span.name == "search"
        for one in span.attributes.get("output", [])
        if isinstance(one, dict)
    ]
    if names := [name for one in found for name in one["found_by"] if name != "reranker"]:
        summary.append(
            f"Of {len(found)} passages: "
            + ", ".join(f"{name} found {names.count(name)}" for name in dict.fromkeys(names))
        )
    return {"rows": list(_rows(trace, trace.started, 0))[:_MOST_SPANS], "summary": list(filter(None, summary))}
