"""A report as HTML. Styles are inline and there is no script, so it reads the same in a notebook and as a file."""

import datetime
from collections.abc import Sequence
from html import escape
from itertools import groupby, pairwise

from workbench._core.html import QUIET, RIGHT, WRONG, quiet, shortened, table
from workbench.gaps.golden import GoldenComparison, MetricChange
from workbench.gaps.judge import JudgeResult
from workbench.gaps.probe import CaseResult, ProbeResult
from workbench.gaps.traffic import TrafficComparison

FILE_HEADER = "<!doctype html><!-- semcache-workbench report -->"
_TITLES = {
    "determinism": "Determinism",
    "bleed": "Context bleed",
    "drift": "Domain drift",
    "hops": "Multi-hop breakdown",
    "golden": "Golden set",
}
# The names of figures are saved in reports and metrics. Those that need more words on screen have a label here.
_FIGURE_LABELS = {
    "identical alone": "identical when asked alone",
    "identical in batches": "identical when asked in batches",
    "bled from a history": "affected by an unrelated history",
    "bled from a passage": "affected by an unrelated passage",
    "bled from what was never said": "invented something that was never said",
    "hops right alone": "single hops answered correctly",
    "wrong with every hop known": "wrong although every single hop was right",
}
_FIGURES_WITHOUT_PERCENT = ("mean similarity", "meanings for each prompt")
_METRIC_FORMATS = {"seconds": ".3f", "dollars": ".5f", "relevance": ".2f"}
_MAX_PATTERNS = 10
_BAR_PIXELS = 120
_MARKER_HALF_WIDTH = 0.008  # This is a share of the bar's width.
_WARNING_SIGN = f'<span style="color:{WRONG}">▲</span> '
_PAGE_STYLE = (
    ":root{color-scheme:light dark}body{max-width:60em;margin:2em auto;padding:0 1em;font:15px/1.5 "
    "system-ui,sans-serif}"
)


def page(body_html: str, created: datetime.datetime) -> str:
    """Wrap the result of `body` in a complete HTML page."""
    timestamp = quiet(f"{created:%Y-%m-%d %H:%M %Z}")
    return (
        f'{FILE_HEADER}<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>Gaps report</title><style>{_PAGE_STYLE}</style><h1>Gaps report</h1>{timestamp}{body_html}</html>"
    )


def body(probes: Sequence[ProbeResult], comparison: GoldenComparison | None, alerts: Sequence[str]) -> str:
    """Render the alerts, a section for each probe that has run, and the comparison."""
    sections = []
    for name in _TITLES:
        if runs := [probe for probe in probes if probe.name == name]:
            sections.append(_probe_section(runs))
    if comparison:
        sections.append(_comparison_section(comparison))
    content = _alert_lines(alerts) + "".join(sections) if sections else quiet("Nothing has been measured.")
    classes = "wb-output wb-report mathjax_ignore tex2jax_ignore"
    return f'<div class="{classes}" style="overflow-wrap:break-word">{content}</div>'


def _alert_lines(alerts: Sequence[str]) -> str:
    if not alerts:
        return f'<div><b><span style="color:{RIGHT}">✓</span> No alert</b></div>'
    return "".join(f"<div><b>{_WARNING_SIGN}{escape(alert)}</b></div>" for alert in alerts)


def _section(title: str, has_alert: bool, parts: list[str]) -> str:
    if has_alert:
        title = _WARNING_SIGN + title
    style = f"border-left:3px solid {WRONG if has_alert else RIGHT};padding:2px 0 2px 12px;margin:14px 0"
    return f'<div style="{style}"><div style="font-weight:600;font-size:1.1em">{title}</div>{"".join(parts)}</div>'


def _case_list(cases: Sequence[CaseResult], title: str) -> str:
    """Render cases as a list that opens on a click. Without cases, render nothing."""
    if not cases:
        return ""
    items = "".join(
        f'<div style="margin:6px 0"><b>{escape(shortened(case.asked, 200))}</b><br>'
        f"{escape(shortened(case.answer or '(no answer)', 400))}"
        f"{quiet(escape(case.finding))}</div>"
        for case in cases
    )
    return f'<details><summary style="cursor:pointer;display:list-item">{title}</summary>{items}</details>'


def _probe_section(runs: Sequence[ProbeResult]) -> str:
    """Render the scores of all runs of one probe, and the details of the last run."""
    last = runs[-1]
    figures = " · ".join(_figure(name, value) for name, value in last.figures.items())
    parts = [table(map(_score_row, runs)), f"<div>{escape(figures)}</div>"]
    if last.failed:
        parts.append(_case_list(last.failed, f"Questions that failed ({len(last.failed):,})"))
    else:
        parts.append(_case_list(last.worst, "Worst examples"))
    if last.name != "golden":
        parts.append(_case_list(last.errors, f"Exceptions, which are left out of the score ({len(last.errors):,})"))
    if last.worst:
        parts.append(f"<div><b>What to try.</b> {escape(last.remedy)}</div>")
    if last.facts:
        parts.append(quiet(escape(" · ".join(f"{name}: {value}" for name, value in last.facts.items()))))
    return _section(_TITLES[last.name], bool(last.alert), parts)


def _figure(name: str, value: float) -> str:
    number_format = ".2f" if name in _FIGURES_WITHOUT_PERCENT else ".0%"
    return f"{_FIGURE_LABELS.get(name, name)}: {value:{number_format}}"


def _score_row(run: ProbeResult) -> list[str]:
    interval = f"95% interval {run.low:.0%} to {run.high:.0%}, from {run.count:,} cases"
    return [
        f"<b>{run.score:.0%}</b> {escape(run.measure)}",
        _interval_bar(run),
        escape(f"{interval} · {shortened(run.subject, 110)}"),
    ]


def _interval_bar(probe: ProbeResult) -> str:
    """Draw a bar from 0% to 100%, with the interval shaded and the score marked."""
    colour = WRONG if probe.alert else RIGHT
    edges = sorted([probe.low, probe.score - _MARKER_HALF_WIDTH, probe.score + _MARKER_HALF_WIDTH, probe.high])
    edges = [0.0, *(min(max(edge, 0), 1) for edge in edges), 1.0]
    fills = [f"{QUIET}33", f"{colour}66", colour, f"{colour}66", f"{QUIET}33"]
    segments = []
    for (start, end), fill in zip(pairwise(edges), fills, strict=True):
        style = f"display:inline-block;height:10px;width:{(end - start) * _BAR_PIXELS:.1f}px;background-color:{fill}"
        segments.append(f'<span style="{style}"></span>')
    return f'<span style="white-space:nowrap">{"".join(segments)}</span>'


def _comparison_section(comparison: GoldenComparison) -> str:
    rows = [[f"<b>{heading}</b>" for heading in ("", "old", "new", "change, with 95% interval", "better / worse")]]
    for stage, metrics in groupby(comparison.metrics, key=lambda metric: metric.stage):
        rows.append([f"<b>{stage.capitalize()}</b>", "", "", "", ""])
        rows += [_metric_row(metric, comparison.k) for metric in metrics]
    old_name, new_name = comparison.names
    parts = [
        quiet(escape(f"old: {old_name} · new: {new_name}")),
        table(rows),
        _case_list(comparison.worst, "Questions that got worse"),
        _case_list(comparison.failed, f"Questions that the new subject failed ({len(comparison.failed):,})"),
    ]
    if comparison.judged:
        parts.append(_judge_summary(comparison.judged))
    if comparison.traffic:
        parts.append(_traffic_summary(comparison.traffic))
    return _section("Golden set, old and new", bool(comparison.alerts), parts)


def _metric_row(metric: MetricChange, k: int) -> list[str]:
    labels = {"recall": f"recall@{k}", "seconds": "seconds per answer", "dollars": "dollars per answer"}
    plain = _METRIC_FORMATS.get(metric.name, ".0%")
    signed = f"+z{plain}"
    return [
        labels.get(metric.name, metric.name),
        f"{metric.old:{plain}}",
        f"{metric.new:{plain}}",
        f"{metric.new - metric.old:{signed}} ({metric.low:{signed}} to {metric.high:{signed}})",
        f"{metric.won} / {metric.lost} of {metric.pairs}",
    ]


def _judge_summary(result: JudgeResult) -> str:
    first = "unknown" if result.first is None else f"{result.first:.0%}"
    longer = "unknown" if result.longer is None else f"{result.longer:.0%}"
    text = (
        f"In both orders, {result.judge} prefers the old answer {result.old_wins} times and the new one "
        f"{result.new_wins} times; {result.undecided} are undecided. Position bias: {first} of its votes go to "
        f"the answer shown first (50% means no bias). Length bias: {longer} go to the longer answer."
    )
    return f"<div><b>Judge.</b> {escape(text)}</div>"


def _traffic_summary(traffic: TrafficComparison) -> str:
    most_different = sorted(traffic.patterns, key=lambda share: -abs(share.log - share.golden))[:_MAX_PATTERNS]
    rows = [["<b>pattern</b>", "<b>log</b>", "<b>golden set</b>"]]
    rows += [[escape(share.name), f"{share.log:.0%}", f"{share.golden:.0%}"] for share in most_different]
    text = f"{traffic.distance:.0%} of the golden set would have to change to match the log."
    return f"<div><b>Compared with real traffic.</b> {text}</div>{table(rows)}"
