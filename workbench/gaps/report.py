"""One report of probes and a golden set: its alerts, and its files."""

import datetime
import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from workbench._core.html import shortened
from workbench._core.inputs import bytes_of
from workbench._core.outputs import write_output
from workbench.config.gaps import GapSettings
from workbench.errors import InputError
from workbench.gaps import report_html
from workbench.gaps.golden import GoldenComparison, is_regression
from workbench.gaps.probe import CaseResult, ProbeResult

FORMAT = 1
_MOST_PRINTED = 20
_OPENINGS = {".html": report_html.OPENING, ".json": '{"workbench_gaps"', ".prom": "# HELP workbench_"}
Pathlike = str | os.PathLike[str]


def check_name(path: Path) -> str:
    if path.suffix.lower() not in _OPENINGS:
        raise InputError(f"a report is saved as {', '.join(_OPENINGS)}, not as {path.name}")
    return path.suffix.lower()


def _drift_alert(probe: ProbeResult, limits: GapSettings, before: ProbeResult | None) -> str | None:
    """Two runs are compared only on the terms that both asked, since the glossary may have changed."""
    shared = [term for term in probe.good if term in before.good] if before else []
    if before and shared:
        earlier, now = (fmean(run.good[term] for term in shared) for run in (before, probe))
        if earlier - now > limits.coverage_drop + 1e-9:
            return f"term coverage fell from {earlier:.1%} to {now:.1%}"
    if probe.score < limits.coverage:
        return f"term coverage is {probe.score:.1%}, under the limit of {limits.coverage:.0%}"
    return None


def alert_of(probe: ProbeResult, limits: GapSettings, before: ProbeResult | None, paired: bool) -> str | None:
    """`before` is an earlier run. If `paired`, any probe that has become worse on the same cases is a regression."""
    if probe.alert:
        return probe.alert
    if probe.name == "bleed" and probe.score > limits.bleed:
        return f"bleed is {probe.score:.1%}, over the limit of {limits.bleed:.0%}"
    if probe.name in ("determinism", "hops") and probe.score < (least := getattr(limits, probe.name)):
        return f"{probe.name} is {probe.score:.1%}, under the limit of {least:.0%}"
    if probe.name == "drift" and (alert := _drift_alert(probe, limits, before)):
        return alert
    if len(probe.errors) > max(1, limits.drop * probe.count):
        return f"the subject raised {len(probe.errors)} exceptions in the {probe.name} probe"
    gains = (
        [good - before.good[case] for case, good in probe.good.items() if case in before.good]
        if before and paired
        else []
    )
    lost, won = sum(gain < 0 for gain in gains), sum(gain > 0 for gain in gains)
    if before and gains and is_regression(lost, won, -sum(gains) / len(gains), limits.drop):
        return f"{probe.name} went from {before.score:.1%} to {probe.score:.1%} ({lost} cases worse, {won} better)"
    return None


@dataclass(repr=False)
class GapReport:
    """`probes` are in the order in which they ran. The last of each name is the one that counts; earlier ones are
    shown beside it, as before and after."""

    probes: list[ProbeResult] = field(default_factory=list)
    comparison: GoldenComparison | None = None

    @property
    def latest(self) -> dict[str, ProbeResult]:
        return {probe.name: probe for probe in self.probes}

    @property
    def alerts(self) -> list[str]:
        own = [probe.alert for probe in self.latest.values() if probe.alert]
        return own + (self.comparison.alerts if self.comparison else [])

    def only(self, name: str) -> "GapReport":
        return replace(self, probes=[probe for probe in self.probes if probe.name == name], comparison=None)

    def save(self, file: Pathlike) -> Path:
        """By its ending: .html is a page that needs nothing else, .json a baseline, and .prom Prometheus metrics."""
        path, forms = Path(file), {".html": self._page, ".json": self._json, ".prom": self._metrics}
        suffix = check_name(path)
        write_output(path, forms[suffix](), (suffix,), _OPENINGS[suffix])
        return path

    def _page(self) -> str:
        return report_html.whole(self._repr_html_(), datetime.datetime.now().astimezone())

    def _json(self) -> str:
        rows = self.comparison.rows if self.comparison else []
        data = {"workbench_gaps": FORMAT, "probes": [probe.to_dict() for probe in self.probes], "golden": rows}
        return json.dumps(data)

    def _metrics(self) -> str:
        from prometheus_client import CollectorRegistry, Gauge, generate_latest

        registry = CollectorRegistry()

        def gauge(name: str, about: str, *labels: str) -> Any:
            return Gauge(f"workbench_{name}", about, labels, registry=registry)

        scores = gauge("gaps_score", "A probe's score, and the ends of its 95% interval.", "probe", "value")
        figures = gauge("gaps_figure", "A probe's further figures.", "probe", "figure")
        for name, probe in self.latest.items():
            for part in ("score", "low", "high"):
                scores.labels(name, part).set(getattr(probe, part))
            for figure, value in probe.figures.items():
                figures.labels(name, figure).set(value)
        golden = gauge("golden", "A mean over the golden set.", "metric", "config")
        for metric in self.comparison.metrics if self.comparison else ():
            golden.labels(metric.name, "old").set(metric.old)
            golden.labels(metric.name, "new").set(metric.new)
        errors = gauge("gaps_errors", "How many exceptions the subject raised in a probe.", "probe")
        for name, probe in self.latest.items():
            errors.labels(name).set(len(probe.errors))
        gauge("gaps_alerts", "How many alerts and regressions there are.").set(len(self.alerts))
        return generate_latest(registry).decode()

    def _repr_html_(self) -> str:
        return report_html.body(self.probes, self.comparison, self.alerts)

    def __repr__(self) -> str:
        lines = []
        for probe in self.probes:
            lines.append(f"{'FAIL' if probe.alert else 'ok  '}  {probe}")
            # A golden set's failed questions include those with an error.
            lines += _listed(probe.failed if probe.name == "golden" else probe.failed + probe.errors)
        if self.comparison:
            lines.append(f"{'FAIL' if self.comparison.alerts else 'ok  '}  {self.comparison}")
            lines += _listed(self.comparison.failed)
        return "\n".join([*lines, *(f"alert: {alert}" for alert in self.alerts)]) or "Nothing has been measured."


def _listed(examples: list[CaseResult]) -> list[str]:
    lines = []
    for one in examples[:_MOST_PRINTED]:
        answer = shortened(one.answer or "(no answer)", 80)
        lines.append(f"      {shortened(one.asked, 80)} → {answer} [{shortened(one.finding, 160)}]")
    if len(examples) > _MOST_PRINTED:
        lines.append(f"      and {len(examples) - _MOST_PRINTED} more, which a saved report lists")
    return lines


def read_probes(file: Pathlike) -> list[ProbeResult]:
    try:
        data = json.loads(bytes_of(Path(file)))
        if data["workbench_gaps"] > FORMAT:
            raise InputError(f"{file} comes from a newer release: upgrade to read it")
        return [ProbeResult.from_dict(probe) for probe in data["probes"]]
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise InputError(f"{file} is no saved report: write one with --save FILE.json") from None
