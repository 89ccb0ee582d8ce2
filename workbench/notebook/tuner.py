"""The tuner widget: the kernel's side."""

from collections.abc import Mapping
from typing import Any

import traitlets

from workbench.cache.labels import LabelBook
from workbench.cache.semantic import SemanticCache
from workbench.config.exporting import write_tuned
from workbench.config.schema import Config, Policy
from workbench.errors import InputError
from workbench.notebook import displays, tuner_views
from workbench.notebook.labelling import Labelling
from workbench.notebook.session import live_cache
from workbench.notebook.widget import Widget, source
from workbench.tuning.labels import Labels, read_labels
from workbench.tuning.offers import offers
from workbench.tuning.patterns import PatternMap, find_patterns
from workbench.tuning.pollution import pollution
from workbench.tuning.result import Tuning
from workbench.tuning.tuner import tune

_TYPICAL_TOKENS = (500, 300)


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
        self._cache, self._start = cache, (cache or live_cache()).config
        self._options: dict[str, Any] = {"max_wrong": max_wrong, "learn": learn, "fine_tune": fine_tune}
        given = None if labels is None else read_labels(labels, columns)
        self._questions = given.texts if given else self.cache.store.questions()
        self._given = given if given and given.labelled else None
        self._book = LabelBook(self.cache.folder)
        self._round = None if self._given else Labelling(offers(self._questions, self._start.cache), self._book)
        self._found: PatternMap | None = None
        self._tuned = self._tune()
        super().__init__()
        self.price = self._price()
        self._publish()

    @property
    def cache(self) -> SemanticCache:
        return self._cache or live_cache()

    @property
    def tuning(self) -> Tuning:
        if self._tuned is None:
            raise InputError("there are no labels yet: mark some pairs first")
        return self._tuned.at(self.threshold)

    def _price(self) -> float:
        """Dollars for one answer: the mean of those that hits have saved, or a typical one's."""
        totals = self.cache.stats()
        hits = totals.exact_hits + totals.semantic_hits
        tokens = [count / hits for count in totals.saved[1:]] if any(totals.saved[1:]) else _TYPICAL_TOKENS
        return float(f"{self._start.chat.price(*tokens):.2g}")

    def _tune(self) -> Tuning | None:
        labels = self._given or Labels("your labels", self._book.pairs(), [])
        return tune(labels, config=self._start, **self._options) if labels.size else None

    def _publish(self) -> None:
        with self.hold_sync():
            self.policies = {policy.name: policy.treat for policy in self._start.cache.policies}
            self.labelling = self._round.view() if self._round else {}
            self.curve = tuner_views.threshold_view(self._tuned) if self._tuned else {}
            self.threshold = self._tuned.threshold if self._tuned else self._start.cache.threshold
            self.pollution = {}
        self._redraw_static()

    def _static(self) -> displays.Bundle:
        return tuner_views.static_view(self.tuning if self._tuned else None, self.marker)

    def __repr__(self) -> str:
        return f"<Tuner at threshold {self.threshold:.2f}>"

    def _receive(self, widget: object, message: dict[str, Any], buffers: object) -> None:
        self.threshold = message.pop("threshold", self.threshold)
        super()._receive(widget, message, buffers)

    def _config(self) -> Config:
        return (
            self.tuning.onto(self.cache.config)
            if self._tuned
            else self.cache.config.changed({"cache.policies": self._start.cache.policies})
        )

    def _do_apply(self) -> str:
        self.cache.config = self._config()
        self._redraw_static()
        return f"Applied. The live cache now decides at {self.threshold:.2f}{self._caveat()}."

    def _do_export(self, file: str) -> str:
        config = self._config()
        path = write_tuned(config, file.strip() or "semcache.yaml")
        self._redraw_static()
        return f"Wrote {path}{' and its weights beside it' if config.cache.learned else ''}{self._caveat()}."

    def _caveat(self) -> str:
        return "" if self._tuned and self.tuning.certified else " (not certified)"

    def _do_retune(self) -> None:
        self._tuned = self._tune()
        self._publish()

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
        others: list[Policy] = [policy for policy in self._start.cache.policies if policy.name != pattern.name]
        self._start = self._start.with_settings({"policies": others + ([pattern.policy(treat)] if treat else [])})
        self._do_retune()
        return "The figures now include this policy. Apply or export to use it."

    def _do_pollution(self) -> None:
        found = pollution(self._questions, self._config())
        self.pollution = {**tuner_views.pollution_view(found), "threshold": self.threshold}
