"""A report as HTML. Styles are inline and there is no script, so it reads the same in a notebook and as a file."""

import datetime
from collections.abc import Sequence
from html import escape

from workbench._core.html import QUIET, RIGHT, WRONG, quiet, shortened, table
from workbench.gaps.golden import GoldenComparison, Metric
from workbench.gaps.probe import CaseResult, ProbeResult

OPENING = "<!doctype html><!-- semcache-workbench report -->"
_TITLES = {
    "determinism": "Determinism",
    "bleed": "Context bleed",
    "drift": "Domain drift",
    "hops": "Multi-hop breakdown",
    "golden": "Golden set",
}
_PLAIN_FIGURES = ("mean similarity", "meanings for each prompt")
_PATTERNS = 10


def _section(title: str, alert: bool, *parts: str) -> str:
    mark = f'<span style="color:{WRONG}">▲</span> ' * alert
    edge = f"border-left:3px solid {WRONG if alert else RIGHT};padding:2px 0 2px 12px;margin:14px 0"
    return f'<div style="{edge}"><div style="font-weight:600;font-size:1.1em">{mark}{title}</div>{"".join(parts)}</div>'


def _interval(probe: ProbeResult) -> str:
    """A bar from 0% to 100%, with the interval shaded and the score marked."""
    colour = WRONG if probe.alert else RIGHT
    edges = (probe.low, probe.score - 0.008, probe.score + 0.008, probe.high)
    ends = [0.0, *(min(max(edge, 0), 1) for edge in sorted(edges)), 1.0]
    fills = [f"{QUIET}33", f"{colour}66", colour, f"{colour}66", f"{QUIET}33"]
    parts = (
        f'<span style="display:inline-block;height:10px;width:{(b - a) * 120:.1f}px;background-color:{fill}"></span>'
        for a, b, fill in zip(ends, ends[1:], fills, strict=False)
    )
    return f'<span style="white-space:nowrap">{"".join(parts)}</span>'


def _examples(examples: Sequence[CaseResult], title: str) -> str:
    items = "".join(
        f'<div style="margin:6px 0"><b>{escape(shortened(one.asked, 200))}</b><br>'
        f"{escape(shortened(one.answer or '(no answer)', 400))}"
        f"{quiet(escape(one.finding))}</div>"
        for one in examples
    )
    return (
        f'<details><summary style="cursor:pointer;display:list-item">{title}</summary>{items}</details>'
        if examples
        else ""
    )


def _probe(runs: Sequence[ProbeResult]) -> str:
    last = runs[-1]
    scores = table(
        [
            f"<b>{run.score:.0%}</b> {escape(run.measure)}",
            _interval(run),
            escape(f"{run.low:.0%} to {run.high:.0%}, of {run.count:,} · {shortened(run.subject, 110)}"),
        ]
        for run in runs
    )
    figures = (f"{name} {value:{'.2f' if name in _PLAIN_FIGURES else '.0%'}}" for name, value in last.figures.items())
    facts = " · ".join(f"{name}: {value}" for name, value in last.facts.items())
    remedy = f"<div><b>Remedy.</b> {escape(last.remedy)}</div>" if last.worst else ""
    if last.failed:
        worst = _examples(last.failed, f"Questions that failed ({len(last.failed):,})")
    else:
        worst = _examples(last.worst, "Worst examples")
    if last.name != "golden":
        worst += _examples(last.errors, f"Exceptions, which are left out of the score ({len(last.errors):,})")
    notes = quiet(escape(facts)) if facts else ""
    return _section(
        _TITLES[last.name], bool(last.alert), scores, f"<div>{escape(' · '.join(figures))}</div>", worst, remedy, notes
    )


def _metric(metric: Metric, k: int) -> list[str]:
    form = {"seconds": ".3f", "dollars": ".5f", "relevance": ".2f"}.get(metric.name, ".0%")
    name = {"recall": f"recall@{k}", "seconds": "seconds an answer", "dollars": "dollars an answer"}.get(
        metric.name, metric.name
    )
    change = f"{metric.new - metric.old:+z{form}} ({metric.low:+z{form}} to {metric.high:+z{form}})"
    return [
        name,
        f"{metric.old:{form}}",
        f"{metric.new:{form}}",
        change,
        f"{metric.won} / {metric.lost} of {metric.pairs}",
    ]


def _golden(found: GoldenComparison) -> str:
    rows = [[f"<b>{head}</b>" for head in ("", "old", "new", "change, with 95% interval", "better / worse")]]
    for at, metric in enumerate(found.metrics):
        if not at or found.metrics[at - 1].stage != metric.stage:
            rows.append([f"<b>{metric.stage.capitalize()}</b>", "", "", "", ""])
        rows.append(_metric(metric, found.k))
    parts = [
        quiet(escape("old: {} · new: {}".format(*found.names))),
        table(rows),
        _examples(found.worst, "Questions that got worse"),
        _examples(found.failed, f"Questions that the new subject failed ({len(found.failed):,})"),
    ]
    if judged := found.judged:
        first, longer = ("unknown" if share is None else f"{share:.0%}" for share in judged[-2:])
        said = (
            f"In both orders, {judged.judge} prefers the old answer {judged.old_wins} times and the new one "
            f"{judged.new_wins} times; {judged.undecided} are undecided. Position bias: {first} of its verdicts go to "
            f"the answer shown first (50% is none). Length bias: {longer} go to the longer one."
        )
        parts.append(f"<div><b>Judge.</b> {escape(said)}</div>")
    if traffic := found.traffic:
        unlike = sorted(traffic.patterns, key=lambda row: -abs(row[1] - row[2]))[:_PATTERNS]
        lines = [[escape(name), f"{real:.0%}", f"{ours:.0%}"] for name, real, ours in unlike]
        parts.append(
            f"<div><b>Against real traffic.</b> {traffic.distance:.0%} of the set would have to "
            "change to match the log.</div>"
        )
        parts.append(table([["<b>pattern</b>", "<b>log</b>", "<b>golden set</b>"], *lines]))
    return _section("Golden set, old and new", bool(found.alerts), *parts)


def body(probes: Sequence[ProbeResult], comparison: GoldenComparison | None, alerts: Sequence[str]) -> str:
    lines = [f'<div><b><span style="color:{WRONG}">▲</span> {escape(alert)}</b></div>' for alert in alerts]
    head = "".join(lines) or f'<div><b><span style="color:{RIGHT}">✓</span> No alert</b></div>'
    runs = ([probe for probe in probes if probe.name == name] for name in _TITLES)
    sections = [*(_probe(own) for own in runs if own), *([_golden(comparison)] if comparison else [])]
    inner = head + "".join(sections) if sections else quiet("Nothing has been measured.")
    return (
        f'<div class="wb-output wb-report mathjax_ignore tex2jax_ignore" style="overflow-wrap:break-word">{inner}</div>'
    )


def whole(inner: str, made: datetime.datetime) -> str:
    style = (
        ":root{color-scheme:light dark}body{max-width:60em;margin:2em auto;padding:0 1em;font:15px/1.5 "
        "system-ui,sans-serif}"
    )
    return (
        f'{OPENING}<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>Gaps report</title><style>{style}</style><h1>Gaps report</h1>"
        f"{quiet(f'{made:%Y-%m-%d %H:%M %Z}')}{inner}</html>"
    )
