"""The widget of `%semcache tune`: choose a threshold, label pairs, set policies, and apply or export the result."""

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
from workbench.notebook.widgets.base import BaseWidget, read_static
from workbench.notebook.widgets.labelling import LabellingQueue
from workbench.tuning.curve import threshold_of
from workbench.tuning.labels import Labels, read_labels
from workbench.tuning.patterns import PatternMap, find_patterns
from workbench.tuning.pollution import pollution
from workbench.tuning.result import Tuning
from workbench.tuning.sampling import sample_pairs
from workbench.tuning.tune import tune

_TYPICAL_INPUT_TOKENS = 500
_TYPICAL_OUTPUT_TOKENS = 300
# The tuner chooses the threshold and the weights. It takes the other decision settings from the live cache.
_INHERITED_SETTINGS = tuple(name for name in DECISION_FIELDS if name not in ("threshold", "learned", "policies"))


def _describe_threshold(config: Config) -> str:
    text = f"the threshold {threshold_of(config.cache):.2f}"
    if config.tuning is None or not config.tuning.certified:
        text += ", which is not certified to keep wrong hits under your limit"
    return text


class Tuner(BaseWidget):
    """Shows the right and wrong hits at each threshold, and applies or exports the one that the user chooses.

    Args:
        labels: A file, DataFrame or list of labelled questions. With an unlabelled log, or with None for the cache's
            own history, the user labels pairs in the widget.
        cache: The cache to tune, by default the notebook's. It changes only when the user presses Apply.
        max_wrong: The largest share of hits that may be wrong.
        columns: The names of the columns, by role: `a`, `b` and `same`, or `text` and `group`.
        learn: Whether to train a score on the labels. Otherwise only the similarity threshold is chosen.
        fine_tune: Whether to train the embedding model too, which takes minutes.

    Attributes:
        threshold: The position of the slider.

    Raises:
        InputError: If the labels cannot be read.
    """

    _esm = read_static("common.js", "tuner_threshold.js", "tuner_labelling.js", "tuner_patterns.js", "tuner.js")
    _css = read_static("widget.css", "tuner.css")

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
        self._base_config = self.cache.config
        self._last_live_settings = self._base_config.cache
        # The policies that have been chosen but not yet applied, by pattern. None means no policy.
        self._chosen_policies: dict[str, PolicySettings | None] = {}
        self._dropped_policies: set[str] = set()
        self._chosen_threshold: float | None = None
        self._tune_options: dict[str, Any] = {"max_wrong": max_wrong, "learn": learn, "fine_tune": fine_tune}
        data = None if labels is None else read_labels(labels, columns)
        self._questions = data.texts if data else self.cache.store.questions()
        self._fixed_labels = data if data and data.labelled else None
        self._label_book = LabelBook(self.cache.folder)
        self._queue = None
        if not self._fixed_labels:
            self._queue = LabellingQueue(sample_pairs(self._questions, self._base_config.cache), self._label_book)
        self._clusters: PatternMap | None = None
        self._tuned_pairs = self._user_pairs()
        self._result = self._tune(self._base_config, self._tuned_pairs)
        super().__init__()
        self.price = self._price_per_answer()
        self._publish(self._result.threshold if self._result else self._base_config.cache.threshold)

    @property
    def cache(self) -> SemanticCache:
        """The cache that is being tuned."""
        return self._cache or live_cache()

    @property
    def tuning(self) -> Tuning:
        """The result at the slider's threshold, for the newest labels. Raises `InputError` if there are none."""
        self._retune_if_changed()
        if self._result is None:
            raise InputError("there are no labels yet: label some pairs in the Label tab first")
        return self._result.at(self.threshold)

    def _price_per_answer(self) -> float:
        """Return the dollars that a hit has saved on average, or else the price of a typical answer."""
        totals = self.cache.stats()
        hits = totals.exact_hits + totals.semantic_hits
        saved = totals.saved
        if saved.input_tokens or saved.output_tokens:
            price = self._base_config.chat.price(saved.input_tokens / hits, saved.output_tokens / hits)
        else:
            price = self._base_config.chat.price(_TYPICAL_INPUT_TOKENS, _TYPICAL_OUTPUT_TOKENS)
        return float(f"{price:.2g}")

    def _user_pairs(self) -> list[Pair]:
        """Return the labels that are saved with the cache, unless the tuner was given a labelled file."""
        return [] if self._fixed_labels else self._label_book.pairs()

    def _tune(self, config: Config, pairs: list[Pair]) -> Tuning | None:
        labels = self._fixed_labels or Labels("your labels", pairs, [])
        return tune(labels, config=config, **self._tune_options) if labels.size else None

    def _current_base_config(self) -> Config:
        """Return the settings to tune from: the live cache's changes since the tuner opened, and the chosen policies.

        What Apply itself changed is left out, because weights must not be tested on the labels that trained them.
        """
        live = self.cache.config.cache
        changes = {}
        for name in _INHERITED_SETTINGS:
            if getattr(live, name) != getattr(self._last_live_settings, name):
                changes[name] = getattr(live, name)
        if "embedders" in changes:
            changes["learned"] = None
        policies = [policy for policy in live.policies if policy.name not in self._chosen_policies]
        changes["policies"] = policies + [policy for policy in self._chosen_policies.values() if policy]
        return self._base_config.with_settings(changes)

    def _retune_if_changed(self) -> None:
        """Tune again if the labels or the settings have changed. A threshold that the user chose is kept."""
        config = self._current_base_config()
        pairs = self._user_pairs()
        if pairs == self._tuned_pairs and config == self._base_config:
            return
        previous = self._result
        self._result = self._tune(config, pairs)
        self._base_config = config
        self._tuned_pairs = pairs
        self._last_live_settings = self.cache.config.cache
        if self._result is None:
            self._publish(config.cache.threshold)
            return
        if previous is None or previous.curve.scale != self._result.curve.scale:
            self._chosen_threshold = None  # A number on the other scale means something else.
        elif self.threshold != previous.threshold:
            self._chosen_threshold = self.threshold
        elif self.threshold != self._chosen_threshold:
            self._chosen_threshold = None  # The user went back to the recommended one.
        wanted = self._result.threshold if self._chosen_threshold is None else self._chosen_threshold
        self._publish(min(self._result.curve.points, key=lambda threshold: abs(threshold - wanted)))

    def _publish(self, threshold: float) -> None:
        with self.hold_sync():
            self.policies = {policy.name: policy.treat for policy in self._base_config.cache.policies}
            self.labelling = self._queue.view() if self._queue else {}
            self.curve = tuner_views.threshold_view(self._result) if self._result else {}
            self.threshold = threshold
            self.pollution = {}
        self._redraw_static_view()

    def _static_view(self) -> display.Bundle:
        return tuner_views.static_view(self._result.at(self.threshold) if self._result else None, self.marker)

    def __repr__(self) -> str:
        return f"<Tuner at threshold {self.threshold:.2f}>"

    def _receive(self, widget: object, message: dict[str, Any], buffers: object) -> None:
        # A message carries the slider's position, because it can arrive before the change of the trait does.
        self.threshold = message.pop("threshold", self.threshold)
        super()._receive(widget, message, buffers)

    def _tuned_config(self) -> Config:
        """Return the live cache's settings with the tuned decision, for the newest labels."""
        self._retune_if_changed()
        if self._result:
            return self._result.at(self.threshold).onto(self.cache.config)
        return self.cache.config.with_settings({"policies": self._base_config.cache.policies})

    def _do_apply(self) -> str:
        self.cache.config = self._tuned_config()
        self._last_live_settings = self.cache.config.cache
        self._chosen_policies.clear()
        self._redraw_static_view()
        threshold = _describe_threshold(self.cache.config)
        return f"Applied. The cache now uses {threshold}. Press Export to keep it beyond a kernel restart."

    def _do_export(self, file: str) -> str:
        config = self._tuned_config()
        path = write_tuned(config, file.strip() or "semcache.yaml", self._dropped_policies)
        self._redraw_static_view()
        written = f"{path} and its weights beside it" if config.cache.learned else str(path)
        return f"Wrote {written}. It uses {_describe_threshold(existing_config(path) or config)}."

    def _do_retune(self) -> None:
        self._retune_if_changed()

    def _do_mark(self, position: int, same: bool | None) -> None:
        if self._queue:
            self._queue.mark(position, same)
            self.labelling = self._queue.view()

    def _do_undo(self) -> None:
        if self._queue:
            self._queue.undo()
            self.labelling = self._queue.view()

    def _do_prelabel(self) -> str | None:
        if not self._queue:
            return None
        try:
            model, _ = self.cache.chat()
            added = self._queue.prelabel(model)
        finally:
            self.labelling = self._queue.view()
        pairs = display.counted(added, "pair")
        return f"The model labelled {pairs}. They help training, but only your own labels can certify a threshold."

    def _do_patterns(self) -> None:
        self._clusters = find_patterns(self._questions, self._base_config)
        self.patterns = tuner_views.patterns_view(self._clusters)

    def _do_policy(self, position: int, treat: Any) -> str | None:
        """Give the pattern at this position a policy. An empty `treat` removes its policy."""
        if not self._clusters:
            return None
        pattern = self._clusters.patterns[position]
        self._chosen_policies[pattern.name] = pattern.policy(treat) if treat else None
        if not treat:
            self._dropped_policies.add(pattern.name)
        previous = self._result
        self._retune_if_changed()
        message = "The figures now include this policy. Apply or export to use it."
        if previous and self._result and previous.curve.scale != self._result.curve.scale:
            message += f" The threshold now applies to the {self._result.curve.scale}, so it was reset."
        return message

    def _do_pollution(self) -> None:
        result = pollution(self._questions, self._tuned_config())
        self.pollution = {**tuner_views.pollution_view(result), "threshold": self.threshold}
