"""The tuner widget: the kernel's side."""

from collections.abc import Mapping
from typing import Any

import traitlets

from workbench.cache.cache import SemanticCache
from workbench.cache.stores.labels import LabelBook, Pair
from workbench.config.cache import DECISION_FIELDS, PolicySettings
from workbench.config.exporting import existing_config, write_tuned
from workbench.config.root import Config
from workbench.errors import InputError
from workbench.notebook import display
from workbench.notebook.session import live_cache
from workbench.notebook.widgets import tuner_views
from workbench.notebook.widgets.base import Widget, source
from workbench.notebook.widgets.labelling import Labelling
from workbench.tuning.curve import threshold_of
from workbench.tuning.labels import Labels, read_labels
from workbench.tuning.patterns import PatternMap, find_patterns
from workbench.tuning.pollution import pollution
from workbench.tuning.result import Tuning
from workbench.tuning.sampling import sample_pairs
from workbench.tuning.tune import tune

_TYPICAL_TOKENS = (500, 300)
# The tuner chooses the threshold and the weights. It takes the rest of the decision from the live cache.
_FOLLOWED = tuple(name for name in DECISION_FIELDS if name not in ("threshold", "learned", "policies"))


def _describe(config: Config) -> str:
    certified = config.tuning is not None and config.tuning.certified
    return f"at {threshold_of(config.cache):.2f}{'' if certified else ' (not certified)'}"


class Tuner(Widget):
    """Tune `cache`, by default the notebook's, on labels, on an unlabelled log, or with None on its own history.

    `tuning` is the result at the slider's threshold.
    """

    _esm = source("parts.js", "threshold.js", "labelling.js", "probing.js", "tuner.js")
    _css = source("widget.css", "tuner.css")

    threshold = traitlets.Float(0.0).tag(sync=True)
    price = traitlets.Float(0.0).tag(sync=True)
    curve = traitlets.Dict().tag(sync=True)
    labelling = traitlets.Dict().tag(sync=True)
    patterns = traitlets.Dict().tag(sync=True)
    policies = traitlets.Dict().tag(sync=True)
    pollution = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        labels: Any = None,
        cache: SemanticCache | None = None,
        *,
        max_wrong: float = 0.05,
        columns: Mapping[str, str] | str | None = None,
        learn: bool = True,
        fine_tune: bool = False,
    ) -> None:
        self._cache = cache
        self._start = self.cache.config
        self._last_seen = self._start.cache
        self._chosen_policies: dict[
            str, PolicySettings | None
        ] = {}  # By pattern, until they are applied. None is no policy.
        self._dropped_policies: set[str] = set()
        self._chosen_threshold: float | None = None
        self._options: dict[str, Any] = {"max_wrong": max_wrong, "learn": learn, "fine_tune": fine_tune}
        given = None if labels is None else read_labels(labels, columns)
        self._questions = given.texts if given else self.cache.store.questions()
        self._given = given if given and given.labelled else None
        self._book = LabelBook(self.cache.folder)
        self._round = None if self._given else Labelling(sample_pairs(self._questions, self._start.cache), self._book)
        self._found: PatternMap | None = None
        self._marked = self._marked_pairs()
        self._tuned = self._tune(self._start, self._marked)
        super().__init__()
        self.price = self._price()
        self._publish(self._tuned.threshold if self._tuned else self._start.cache.threshold)

    @property
    def cache(self) -> SemanticCache:
        return self._cache or live_cache()

    @property
    def tuning(self) -> Tuning:
        """The result at the slider's threshold, for the newest labels. Raises `InputError` if there are none."""
        self._update()
        if self._tuned is None:
            raise InputError("there are no labels yet: mark some pairs first")
        return self._tuned.at(self.threshold)

    def _price(self) -> float:
        """Dollars for one answer: the mean of those that hits have saved, or a typical one's."""
        totals = self.cache.stats()
        hits = totals.exact_hits + totals.semantic_hits
        tokens = [count / hits for count in totals.saved[1:]] if any(totals.saved[1:]) else _TYPICAL_TOKENS
        return float(f"{self._start.chat.price(*tokens):.2g}")

    def _marked_pairs(self) -> list[Pair]:
        return [] if self._given else self._book.pairs()

    def _tune(self, start: Config, marked: list[Pair]) -> Tuning | None:
        labels = self._given or Labels("your labels", marked, [])
        return tune(labels, config=start, **self._options) if labels.size else None

    def _present_start(self) -> Config:
        """Return the settings to tune from: the live cache's changes since the tuner opened, and the chosen policies.

        What Apply itself changed is left out, because weights must not be tested on the labels that fitted them.
        """
        live = self.cache.config.cache
        changes = {
            name: getattr(live, name) for name in _FOLLOWED if getattr(live, name) != getattr(self._last_seen, name)
        }
        if "embedders" in changes:
            changes["learned"] = None
        policies = [policy for policy in live.policies if policy.name not in self._chosen_policies]
        changes["policies"] = policies + [policy for policy in self._chosen_policies.values() if policy]
        return self._start.with_settings(changes)

    def _update(self) -> None:
        """Tune again if the labels or the settings have changed."""
        start = self._present_start()
        marked = self._marked_pairs()
        if marked == self._marked and start == self._start:
            return
        before = self._tuned
        self._tuned = self._tune(start, marked)
        self._start = start
        self._marked = marked
        self._last_seen = self.cache.config.cache
        if self._tuned is None:
            self._publish(start.cache.threshold)
            return
        if before is None or before.curve.scale != self._tuned.curve.scale:
            self._chosen_threshold = None  # A number on the other scale means something else.
        elif self.threshold != before.threshold:
            self._chosen_threshold = self.threshold
        elif self.threshold != self._chosen_threshold:
            self._chosen_threshold = None  # The user went back to the recommended one.
        wanted = self._tuned.threshold if self._chosen_threshold is None else self._chosen_threshold
        self._publish(min(self._tuned.curve.points, key=lambda threshold: abs(threshold - wanted)))

    def _publish(self, threshold: float) -> None:
        with self.hold_sync():
            self.policies = {policy.name: policy.treat for policy in self._start.cache.policies}
            self.labelling = self._round.view() if self._round else {}
            self.curve = tuner_views.threshold_view(self._tuned) if self._tuned else {}
            self.threshold = threshold
            self.pollution = {}
        self._redraw_static()

    def _static(self) -> display.Bundle:
        return tuner_views.static_view(self._tuned.at(self.threshold) if self._tuned else None, self.marker)

    def __repr__(self) -> str:
        return f"<Tuner at threshold {self.threshold:.2f}>"

    def _receive(self, widget: object, message: dict[str, Any], buffers: object) -> None:
        self.threshold = message.pop("threshold", self.threshold)
        super()._receive(widget, message, buffers)

    def _config(self) -> Config:
        """Return the live cache's settings with the tuned decision, for the newest labels."""
        self._update()
        if self._tuned:
            return self._tuned.at(self.threshold).onto(self.cache.config)
        return self.cache.config.with_settings({"policies": self._start.cache.policies})

    def _do_apply(self) -> str:
        self.cache.config = self._config()
        self._last_seen = self.cache.config.cache
        self._chosen_policies.clear()
        self._redraw_static()
        return f"Applied. The live cache now decides {_describe(self.cache.config)}."

    def _do_export(self, file: str) -> str:
        config = self._config()
        path = write_tuned(config, file.strip() or "semcache.yaml", self._dropped_policies)
        self._redraw_static()
        weights = " and its weights beside it" if config.cache.learned else ""
        return f"Wrote {path}{weights}. It decides {_describe(existing_config(path) or config)}."

    def _do_retune(self) -> None:
        self._update()

    def _do_mark(self, at: int, same: bool | None) -> None:
        if self._round:
            self._round.mark(at, same)
            self.labelling = self._round.view()

    def _do_undo(self) -> None:
        if self._round:
            self._round.undo()
            self.labelling = self._round.view()

    def _do_prelabel(self) -> str | None:
        if not self._round:
            return None
        try:
            added = self._round.prelabel(self.cache.chat()[0])
        finally:
            self.labelling = self._round.view()
        return f"The model labelled {added} pairs. Its labels can train, but only yours can certify."

    def _do_patterns(self) -> None:
        self._found = find_patterns(self._questions, self._start)
        self.patterns = tuner_views.patterns_view(self._found)

    def _do_policy(self, at: int, treat: Any) -> str | None:
        if not self._found:
            return None
        pattern = self._found.patterns[at]
        self._chosen_policies[pattern.name] = pattern.policy(treat) if treat else None
        if not treat:
            self._dropped_policies.add(pattern.name)
        before = self._tuned
        self._update()
        message = "The figures now include this policy. Apply or export to use it."
        if before and self._tuned and before.curve.scale != self._tuned.curve.scale:
            message += f" The threshold is now on the {self._tuned.curve.scale}, so it is the recommended one again."
        return message

    def _do_pollution(self) -> None:
        found = pollution(self._questions, self._config())
        self.pollution = {**tuner_views.pollution_view(found), "threshold": self.threshold}
