"""`Tuning`, the result of `tune`. It can be inspected, applied to a cache, or exported."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.config.cache import DECISION_FIELDS
from workbench.config.exporting import write_tuned
from workbench.config.root import Config
from workbench.errors import InputError
from workbench.tuning.curve import Curve, with_threshold
from workbench.tuning.replay import OperatingPoint

if TYPE_CHECKING:
    from workbench.cache.cache import SemanticCache

CONFIDENCE = 0.95
_GENERAL_ASSUMPTIONS = "The labels are right, and are a random sample of traffic that does not change."
_PAIR_ASSUMPTIONS = "Each pair is a question and the stored question nearest to it; pairs are independent."
_LOG_ASSUMPTIONS = "Errors on distinct wordings are independent, and the cache is about as full as in the replay."


@dataclass(frozen=True, repr=False)
class Tuning:
    """The tuned settings at one threshold, and how they perform on the labels. Print it for a summary.

    Attributes:
        start: The settings that tuning started from.
        curve: The results at every threshold.
        point: The results at the chosen threshold.
        before: The results of the starting settings on the same labels.
        labels: How many labels were given.
        max_wrong: The bound on the share of hits that are wrong.
        notes: What tuning changed, or why it changed nothing.
        more_labels: About how many more labels are needed before any setting can be certified.
    """

    start: Config
    curve: Curve
    point: OperatingPoint
    before: OperatingPoint
    labels: int
    max_wrong: float
    notes: tuple[str, ...]
    more_labels: int = 0

    @property
    def threshold(self) -> float:
        """The chosen threshold. It applies to the learned score if there is one, and otherwise to the similarity."""
        return self.point.threshold

    @property
    def certified(self) -> bool:
        """Whether the labels show with 95% confidence that at most `max_wrong` of the hits are wrong."""
        return self.point.certified

    @property
    def config(self) -> Config:
        """The tuned settings, with a record of these results."""
        assumptions = _PAIR_ASSUMPTIONS if self.curve.labels.pairs else _LOG_ASSUMPTIONS
        record = {
            "labels": self.labels,
            "tested_on": self.point.requests,
            "hits": self.point.hits,
            "wrong_hits": self.point.wrong,
            "max_wrong": self.max_wrong,
            "confidence": CONFIDENCE,
            "certified": self.certified,
            "assumes": f"{_GENERAL_ASSUMPTIONS} {assumptions}",
        }
        return self.start.changed({"cache": with_threshold(self.curve.settings, self.threshold), "tuning": record})

    def at(self, threshold: float) -> Tuning:
        """Return the same tuning with another threshold chosen. Nothing is computed again.

        Raises:
            InputError: The threshold is not one of 0.50, 0.51, … 1.00.
        """
        if threshold not in self.curve.points:
            raise InputError(f"threshold {threshold} was not tried: choose one from 0.50 to 1.00, in steps of 0.01")
        return replace(self, point=self.curve.points[threshold])

    def export(self, file: str | os.PathLike[str]) -> Path:
        """Write the settings as YAML, and any learned weights beside the file. Return the file's path.

        An existing file gets the settings that decide a hit. It keeps its policies, other settings and comments.

        Raises:
            InputError: The file cannot be written, or cannot be edited without a loss.
        """
        return write_tuned(self.config, file)

    def onto(self, config: Config) -> Config:
        """Return `config` with the tuned settings that decide a hit. All its other settings stay."""
        tuned = self.config
        changes = {f"cache.{name}": getattr(tuned.cache, name) for name in DECISION_FIELDS}
        return config.changed({**changes, "tuning": tuned.tuning})

    def apply(self, cache: SemanticCache) -> None:
        """Give a running cache the tuned settings that decide a hit.

        The cache keeps its judge and its own policies, even if the results here were measured without them.
        """
        cache.config = self.onto(cache.config).with_rules_of(cache.config)

    def decisions(self) -> Any:
        """Return a DataFrame of what happens to each tested label at this threshold, in the order asked.

        Its columns are `asked`, `stored` (the matching or nearest stored question), `hit`, `same` (the label),
        `score` and `reason`.
        """
        import pandas as pd

        outcomes = self.curve.outcomes[self.threshold]
        table = pd.DataFrame(outcomes.rows).drop(columns="is_new")
        table.loc[table["hit"] & ~outcomes.hit, "reason"] = f"the {self.curve.scale} is below the threshold"
        return table.assign(hit=outcomes.hit)

    @property
    def verdict(self) -> str:
        """One sentence that says whether this threshold is certified."""
        bound = f"at most {self.max_wrong * 100:g}% of hits are wrong, with {CONFIDENCE:.0%} confidence"
        if self.certified:
            return f"Certified: the labels show that {bound}."
        return f"Not certified: these labels do not show that {bound}."

    def __repr__(self) -> str:
        lines = [
            f"With a threshold of {self.threshold:.2f} on the {self.curve.scale}, {self.point}.",
            f"Before tuning, {self.before}.",
            self.verdict,
            *(f"- {note}" for note in self.notes),
        ]
        return "\n".join(lines)
