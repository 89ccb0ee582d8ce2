"""Static displays of the agent. All user text passes through `escape`."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from workbench._core.html import QUIET, RIGHT, WRONG, quiet, shortened
from workbench.agent.arbiter import CandidateValue, ResolvedFact
from workbench.agent.configuration import RuleSet
from workbench.agent.evidence import CALCULATION, Evidence, Value, format_value
from workbench.agent.review_store import Rates
from workbench.agent.tools.decorator import Tool
from workbench.agent.verdict import Verdict
from workbench.config.agent import Intent
from workbench.notebook.display import Bundle, bundle, duration, marks, rows
from workbench.retrieval.corpus import CorpusSnapshot
from workbench.retrieval.documents import Document
from workbench.text.sentences import occurrences
from workbench.tracing import Span

BADGES = {
    "verified": ("✓", "Verified", RIGHT),
    "manual_review": ("▲", "For review", WRONG),
    "needs_clarification": ("?", "Needs clarification", QUIET),
}
_REVIEW_BADGES = {
    "accepted": ("✓", "Accepted", RIGHT),
    "overturned": ("✗", "Overturned", WRONG),
    "disputed": ("▲", "Disputed", WRONG),
}
_MOST_FILES = 30


def badge(verdict: Verdict) -> tuple[str, str, str]:
    """Return the sign, label and colour that every display uses for a verdict's status and review state."""
    if verdict.status == "verified" and verdict.review_state == "accepted":
        return "✓", "Verified and accepted", RIGHT
    return _REVIEW_BADGES.get(verdict.review_state, BADGES[verdict.status])


def proposal_line(verdict: Verdict) -> str | None:
    """Return the answer that was not verified, after a word that says why it is shown."""
    word = {"overturned": "overturned answer", "accepted": "accepted answer"}.get(verdict.review_state, "proposed")
    return f"{word}: {verdict.proposal}" if verdict.proposal else None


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


def standing(evidence: Evidence) -> str:
    """What is declared about the source, where it is anything."""
    dated = [f"dated {evidence.date}, freshness {evidence.freshness:.2f}"] if evidence.date else []
    ranked = [f"authority {evidence.authority:g}"] if evidence.authority else []
    return " · ".join((["timeless"] if evidence.timeless else dated) + ranked)


def quoted(evidence: Evidence) -> str:
    given = ", ".join(f"{name} = {format_value(value)}" for name, value in evidence.inputs.items())
    return f"{evidence.quote}, with {given}" if given else evidence.quote


def _citation(evidence: Evidence, value: Value) -> str:
    text = shortened(quoted(evidence), 700)
    start, end = next(occurrences(format_value(value), text), (0, 0)) if evidence.source != CALCULATION else (0, 0)
    body = marks([(text[:start], False), (text[start:end], end - start < len(text) and end > 0), (text[end:], False)])
    place = " · ".join(filter(None, [evidence.place, evidence.heading, standing(evidence)]))
    return f'<div style="margin:3px 0">{body}{quiet(escape(place))}</div>'


def _cited(position: CandidateValue) -> list[Evidence]:
    every = (one for claim in position.claims for one in claim.finding.evidence)
    return list({(one.source, one.row, one.start): one for one in every}.values())


def _side(name: str, position: CandidateValue, colour: str) -> str:
    tools = " and ".join(dict.fromkeys(claim.tool for claim in position.claims))
    title = f"{escape(name)}<b>{escape(shortened(format_value(position.value)))}</b>"
    head = (
        f'<div>{title} <span style="opacity:.72;font-size:.88em">· {position.score:.2f} · {escape(tools)}</span></div>'
    )
    quotes = "".join(_citation(one, position.value) for one in _cited(position)[:6])
    return (
        f'<div style="flex:1 1 260px;min-width:0;border-left:3px solid {colour};padding-left:10px">{head}{quotes}</div>'
    )


def _fact(fact: ResolvedFact, named: bool, objected: bool) -> str:
    """Positions that conflict stand side by side."""
    name = f"{fact.name}: " if named else ""
    colours = (
        [BADGES["manual_review"][2]] * 4
        if fact.problem or objected
        else [BADGES["verified"][2], *[BADGES["needs_clarification"][2]] * 3]
    )
    sides = "".join(_side(name, position, colour) for position, colour in zip(fact.candidates, colours, strict=False))
    return (
        f'<div style="display:flex;flex-wrap:wrap;gap:8px 18px;margin:8px 0;overflow-wrap:anywhere">{sides}</div>'
        * bool(sides)
    )


def leads(verdict: Verdict) -> list[str]:
    """For a reviewer who has no position to look at: the refused claims, and the weak ones."""
    lines = []
    for claim in (claim for claim in verdict.claims if claim.problem or not verdict.facts[claim.fact].candidates):
        last = claim.finding.evidence[-1] if claim.finding.evidence else None
        if claim.problem:
            lines += [f"Refused from {claim.tool}: {claim.problem}."] * (claim.problem not in verdict.reason)
        elif last:
            lines.append(f"Closest passage: “{shortened(last.quote, 300)}” ({last.place})")
    return list(dict.fromkeys(lines))[:5]


def verdict(found: Verdict, classes: str = "") -> Bundle:
    sign, label, colour = badge(found)
    lead = (
        found.answer if found.status == "verified" else found.reason if found.status == "needs_clarification" else None
    )
    facts = [found.reason] * (found.status == "manual_review" and not reason_repeats_review(found))
    facts += filter(None, [proposal_line(found)])
    facts += [f"intent {found.intent.name}"] if found.intent else []
    facts += ["cached"] * found.cached + [duration(found.trace.seconds)] + [f"verdict {found.id}"] * bool(found.id)
    notes = [*filter(None, [found.review_summary]), *leads(found), *found.notes]
    html = f'<div style="font-size:1.15em;white-space:pre-wrap">{escape(lead)}</div>' if lead else ""
    html += f'<div style="margin-top:4px"><b><span style="color:{colour}">{sign}</span> {label}</b> '
    html += f'<span style="opacity:.72;font-size:.88em">· {escape(" · ".join(facts))}</span></div>'
    html += "".join(_fact(fact, len(found.facts) > 1, bool(objection(found))) for fact in found.facts.values())
    html += "".join(quiet(escape(note)) for note in notes)
    quotes = [f"  {one.place}: {shortened(quoted(one), 300)}" for one in found.evidence]
    text = [*filter(None, [lead]), f"[{label} · {' · '.join(facts)}]", *quotes, *notes]
    return bundle(html, "\n".join(text), f"wb-verdict {classes}")


def timeline(trace: Span, classes: str = "") -> Bundle:
    return rows(((span.name, duration(span.seconds)) for span in (trace, *trace.children)), classes=classes)


def tools(known: Mapping[str, Tool], intents: Sequence[Intent]) -> Bundle:
    lines = [
        (tool.name, tool.summary, f"{tool.timeout:g} s{', idempotent' * tool.idempotent}") for tool in known.values()
    ]
    uses = [
        f"Intent {intent.name}: {', '.join(dict.fromkeys(step.use for step in intent.tools))}" for intent in intents
    ]
    return rows(lines, uses)


def sources(contents: CorpusSnapshot) -> Bundle:
    files: dict[str, list[Document]] = {}
    for document in contents.documents:
        files.setdefault(document.source, []).append(document)
    lines = []
    for path, documents in list(files.items())[:_MOST_FILES]:
        first = documents[0]
        count, unit = (len(documents), "row") if first.row else (len(first.sections), "section")
        readers = " and ".join(f"for {', '.join(sorted(names)) or 'nobody'}" for names in first.permission)
        said = [
            first.role,
            first.date,
            first.timeless and "timeless",
            first.authority and f"authority {first.authority:g}",
            readers,
        ]
        lines.append(
            (Path(path).name, f"{count:,} {unit}{'s' * (count != 1)}", " · ".join(str(one) for one in said if one))
        )
    lines += [(Path(name).name, "read live", "") for name in (*contents.databases, *contents.fetchers)]
    more = [f"… and {len(files) - _MOST_FILES:,} more files."] * (len(files) > _MOST_FILES)
    none = ["There are no sources yet: add some with %agent sources PATH."] * (not lines)
    return rows(lines, [*more, *none, *contents.notes()[:_MOST_FILES]])


def rates(found: Rates, waiting: Sequence[Verdict]) -> Bundle:
    def share(rate: float | None, part: int, whole: int) -> str:
        return "none yet" if rate is None else f"{rate:.0%} ({part:,} of {whole:,})"

    lines = [
        ("Verdicts", f"{found.verdicts:,}, of which {found.verified:,} verified"),
        ("Sent to review", share(found.review_rate, found.for_review, found.verdicts)),
        ("Overturned", share(found.overturn_rate, found.overturned, found.reviewed)),
        *((f"Waiting: {one.id}", f"{shortened(one.question)} ({shortened(one.reason)})") for one in waiting),
    ]
    return rows(lines)
