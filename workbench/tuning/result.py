"""What tuning found, and the ways to take it further."""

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
_ASSUMES = "The labels are right, and are a random sample of traffic that does not change. "
_ASSUMES_OF = {
    "pairs": "Each pair is a question and the stored question nearest to it; pairs are independent.",
    "log": "Errors on distinct wordings are independent, and the cache is about as full as in the replay.",
}


@dataclass(frozen=True, repr=False)
class Tuning:
    """`point` is the chosen threshold on `curve`; `before` is how the starting settings did on the same labels."""

    start: Config
    curve: Curve
    point: OperatingPoint
    before: OperatingPoint
    labels: int
    max_wrong: float
    notes: tuple[str, ...]
    more_labels: int = 0  # about this many more are needed before anything can be certified

    @property
    def threshold(self) -> float:
        return self.point.threshold

    @property
    def certified(self) -> bool:
        return self.point.certified

    @property
    def config(self) -> Config:
        figures = {
            "labels": self.labels,
            "tested_on": self.point.requests,
            "hits": self.point.hits,
            "wrong_hits": self.point.wrong,
            "max_wrong": self.max_wrong,
            "confidence": CONFIDENCE,
            "certified": self.certified,
            "assumes": _ASSUMES + _ASSUMES_OF["pairs" if self.curve.labels.pairs else "log"],
        }
        return self.start.changed({"cache": with_threshold(self.curve.settings, self.threshold), "tuning": figures})

    def at(self, threshold: float) -> Tuning:
        """The same tuning with another threshold of its grid chosen. Nothing is computed again."""
        if threshold not in self.curve.points:
            raise InputError(f"threshold {threshold} was not tried: choose one from 0.50 to 1.00, in steps of 0.01")
        return replace(self, point=self.curve.points[threshold])

    def export(self, file: str | os.PathLike[str]) -> Path:
        """Write the settings as YAML, and any learned weights beside the file.

        An existing file gets the tuned decision. It keeps its policies, its other settings and its comments.
        """
        return write_tuned(self.config, file)

    def onto(self, config: Config) -> Config:
        """`config` with the tuned decision. All else stays: its versions, lifetimes, gate, faults and the rest."""
        tuned = self.config
        return config.changed(
            {f"cache.{name}": getattr(tuned.cache, name) for name in DECISION_FIELDS} | {"tuning": tuned.tuning}
        )

    def apply(self, cache: SemanticCache) -> None:
        """The cache also keeps its judge and its own policies, which the figures then do not describe."""
        cache.config = self.onto(cache.config).with_rules_of(cache.config)

    def decisions(self) -> Any:
        """A DataFrame of the tested labels in the order asked, and what happens to each at this threshold."""
        import pandas as pd

        outcomes = self.curve.outcomes[self.threshold]
        table = pd.DataFrame(outcomes.rows).drop(columns="fresh")
        table.loc[table["hit"] & ~outcomes.hit, "reason"] = f"the {self.curve.scale} is below the threshold"
        return table.assign(hit=outcomes.hit)

    @property
    def verdict(self) -> str:
        bound = f"at most {self.max_wrong * 100:g}% of hits are wrong, with {CONFIDENCE:.0%} confidence"
        return f"Certified: {bound}." if self.certified else f"Not certified: these labels do not show that {bound}."

    def __repr__(self) -> str:
        return "\n".join(
            [
                f"Threshold {self.threshold:.2f} ({self.curve.scale}): {self.point}.",
                f"Before tuning: {self.before}.",
                self.verdict,
                *(f"- {note}" for note in self.notes),
            ]
        )
