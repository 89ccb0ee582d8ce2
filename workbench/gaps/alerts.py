"""The rules for when a probe's result raises an alert, and for when a change is a regression."""

from statistics import fmean

from workbench._core.stats import sign_test
from workbench.config.gaps import GapSettings
from workbench.gaps.probe import ProbeResult

_SIGNIFICANCE = 0.05
_ROUNDING_ERROR = 1e-9


def is_regression(worse: int, better: int, decrease: float, max_decrease: float) -> bool:
    """Whether a score fell by more than is allowed, or fell significantly by a one-sided sign test.

    Args:
        worse: The number of cases that got worse.
        better: The number of cases that got better.
        decrease: How far the mean score fell. It is negative if the score rose.
        max_decrease: The largest decrease that is allowed.
    """
    if decrease <= 0:
        return False
    return decrease > max_decrease + _ROUNDING_ERROR or sign_test(worse, better) < _SIGNIFICANCE


def probe_alert(probe: ProbeResult, limits: GapSettings, earlier: ProbeResult | None, is_baseline: bool) -> str | None:
    """Return the first alert that a result raises, or None.

    Args:
        probe: The new result.
        limits: The limits from the settings.
        earlier: An earlier result of the same probe, if there is one.
        is_baseline: Whether `earlier` is from a baseline that the user named. Then any regression raises an alert.
    """
    if probe.alert:
        return probe.alert
    if probe.name == "bleed" and probe.score > limits.bleed:
        return f"bleed is {probe.score:.1%}, over the limit of {limits.bleed:.0%}"
    minimum = {"determinism": limits.determinism, "hops": limits.hops}.get(probe.name, 0.0)
    if probe.score < minimum:
        return f"{probe.name} is {probe.score:.1%}, under the limit of {minimum:.0%}"
    if probe.name == "drift" and (alert := _drift_alert(probe, limits, earlier)):
        return alert
    if len(probe.errors) > max(1, limits.drop * probe.count):
        return f"the subject raised {len(probe.errors)} exceptions in the {probe.name} probe"
    if earlier and is_baseline:
        return _regression_alert(probe, limits, earlier)
    return None


def _drift_alert(probe: ProbeResult, limits: GapSettings, earlier: ProbeResult | None) -> str | None:
    # Two runs are compared only on the terms that both asked, because the glossary may have changed.
    if earlier and (shared := [term for term in probe.good if term in earlier.good]):
        old_coverage = fmean(earlier.good[term] for term in shared)
        new_coverage = fmean(probe.good[term] for term in shared)
        if old_coverage - new_coverage > limits.coverage_drop + _ROUNDING_ERROR:
            return f"term coverage fell from {old_coverage:.1%} to {new_coverage:.1%}"
    if probe.score < limits.coverage:
        return f"term coverage is {probe.score:.1%}, under the limit of {limits.coverage:.0%}"
    return None


def _regression_alert(probe: ProbeResult, limits: GapSettings, baseline: ProbeResult) -> str | None:
    gains = [score - baseline.good[case] for case, score in probe.good.items() if case in baseline.good]
    worse = sum(gain < 0 for gain in gains)
    better = sum(gain > 0 for gain in gains)
    if not gains or not is_regression(worse, better, -sum(gains) / len(gains), limits.drop):
        return None
    return f"{probe.name} went from {baseline.score:.1%} to {probe.score:.1%} ({worse} cases worse, {better} better)"
