"""The report of all probes and golden sets, and its files: HTML, JSON and Prometheus metrics."""

import datetime
import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench._core.html import shortened
from workbench._core.inputs import bytes_of
from workbench._core.outputs import write_output
from workbench.errors import InputError
from workbench.gaps import report_html
from workbench.gaps.golden import GoldenComparison
from workbench.gaps.probe import CaseResult, ProbeResult

FORMAT = 1
_MAX_PRINTED_CASES = 20
# How each kind of report begins. Any other existing file is copied before it is overwritten.
_FILE_HEADERS = {".html": report_html.FILE_HEADER, ".json": '{"workbench_gaps"', ".prom": "# HELP workbench_"}
Pathlike = str | os.PathLike[str]


def check_name(path: Path) -> str:
    """Return the suffix of a report's file in lower case. Raise InputError if no report is saved with that suffix."""
    if path.suffix.lower() not in _FILE_HEADERS:
        raise InputError(f"a report is saved as {', '.join(_FILE_HEADERS)}, not as {path.name}")
    return path.suffix.lower()


@dataclass(repr=False)
class GapReport:
    """All that has been measured. It shows as text in a terminal, and as HTML in a notebook.

    Attributes:
        probes: The results in the order in which they ran. The last result of each probe is the one that counts, and
            earlier ones are shown next to it.
        comparison: The last comparison of two subjects on a golden set, or None.
    """

    probes: list[ProbeResult] = field(default_factory=list)
    comparison: GoldenComparison | None = None

    @property
    def latest(self) -> dict[str, ProbeResult]:
        """The last result of each probe, by the probe's name."""
        return {probe.name: probe for probe in self.probes}

    @property
    def alerts(self) -> list[str]:
        """The alerts of the latest results and of the comparison. The list is empty if all is well."""
        alerts = [probe.alert for probe in self.latest.values() if probe.alert]
        if self.comparison:
            alerts += self.comparison.alerts
        return alerts

    def only(self, name: str) -> "GapReport":
        """Return a report that has only the results of one probe, such as "drift"."""
        return replace(self, probes=[probe for probe in self.probes if probe.name == name], comparison=None)

    def save(self, file: Pathlike) -> Path:
        """Write the report to a file.

        Args:
            file: Its suffix selects the format: .html for a self-contained page, .json for a baseline that later runs
                can be compared with, or .prom for Prometheus metrics.

        Returns:
            The path of the file.

        Raises:
            InputError: If the suffix is another one, or if the file cannot be written.
        """
        path = Path(file)
        suffix = check_name(path)
        render = {".html": self._to_html, ".json": self._to_json, ".prom": self._to_prometheus}[suffix]
        write_output(path, render(), (suffix,), _FILE_HEADERS[suffix])
        return path

    def _to_html(self) -> str:
        return report_html.page(self._repr_html_(), datetime.datetime.now().astimezone())

    def _to_json(self) -> str:
        rows = self.comparison.rows if self.comparison else []
        data = {"workbench_gaps": FORMAT, "probes": [probe.to_dict() for probe in self.probes], "golden": rows}
        return json.dumps(data)

    def _to_prometheus(self) -> str:
        from prometheus_client import CollectorRegistry, Gauge, generate_latest

        registry = CollectorRegistry()

        def gauge(name: str, description: str, *labels: str) -> Any:
            return Gauge(f"workbench_{name}", description, labels, registry=registry)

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
            lines += _case_lines(probe.failed if probe.name == "golden" else probe.failed + probe.errors)
        if self.comparison:
            lines.append(f"{'FAIL' if self.comparison.alerts else 'ok  '}  {self.comparison}")
            lines += _case_lines(self.comparison.failed)
        lines += [f"alert: {alert}" for alert in self.alerts]
        return "\n".join(lines) or "Nothing has been measured."


def _case_lines(cases: list[CaseResult]) -> list[str]:
    lines = []
    for case in cases[:_MAX_PRINTED_CASES]:
        answer = shortened(case.answer or "(no answer)", 80)
        lines.append(f"      {shortened(case.asked, 80)} → {answer} [{shortened(case.finding, 160)}]")
    if len(cases) > _MAX_PRINTED_CASES:
        lines.append(f"      and {len(cases) - _MAX_PRINTED_CASES} more, which a saved report lists")
    return lines


def read_probes(file: Pathlike) -> list[ProbeResult]:
    """Read the results from a report that was saved as JSON.

    Raises:
        InputError: If the file is not such a report, or comes from a newer release.
    """
    try:
        data = json.loads(bytes_of(Path(file)))
        if data["workbench_gaps"] > FORMAT:
            raise InputError(f"{file} comes from a newer release: upgrade to read it")
        return [ProbeResult.from_dict(probe) for probe in data["probes"]]
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise InputError(f"{file} is not a saved report: write one with --save FILE.json") from None
