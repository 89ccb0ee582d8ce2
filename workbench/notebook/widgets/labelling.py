"""The state of the tuner's Label tab: the pairs that wait for a label, and the undo history."""

from typing import NamedTuple

from workbench._core.progress import progress
from workbench.cache.stores.labels import PERSON, LabelBook, Pair
from workbench.models.chat import ChatModel
from workbench.notebook.widgets.tuner_views import View, pair_view
from workbench.tuning.sampling import PairToLabel, prelabel

# The browser holds this many pairs in advance, so that quick keystrokes never wait for the kernel.
_PREFETCHED = 12
_PRELABEL_BATCH = 20

_LabelsByPair = dict[tuple[str, str], Pair]


class _UndoRecord(NamedTuple):
    """A pair that was labelled or skipped. `replaced` is the label that it had before, such as a model's."""

    position: int
    skipped: bool
    replaced: Pair | None


class LabellingQueue:
    """Offers pairs of questions one by one, and saves each label at once."""

    def __init__(self, pairs: list[PairToLabel], label_book: LabelBook) -> None:
        self._pairs = pairs
        self._label_book = label_book
        self._history: list[_UndoRecord] = []

    def _saved_labels(self) -> _LabelsByPair:
        return {(label.a, label.b): label for label in self._label_book.pairs()}

    def _waiting(self, labels: _LabelsByPair) -> dict[int, PairToLabel]:
        """Return the pairs that no person has labelled or skipped, by their position."""
        handled = {record.position for record in self._history}
        labelled = {questions for questions, label in labels.items() if label.labelled_by == PERSON}
        return {
            position: pair
            for position, pair in enumerate(self._pairs)
            if position not in handled and (pair.a, pair.b) not in labelled
        }

    def mark(self, position: int, same: bool | None) -> None:
        """Save the label of the pair at this position. None skips the pair."""
        pair = self._pairs[position]
        replaced = self._saved_labels().get((pair.a, pair.b))
        if same is not None:
            self._label_book.add(Pair(pair.a, pair.b, same, PERSON, pair.drawn))
        self._history.append(_UndoRecord(position, same is None, replaced))

    def undo(self) -> None:
        """Offer the last pair again, with the label that it had before."""
        if not self._history:
            return
        record = self._history.pop()
        if not record.skipped:
            pair = self._pairs[record.position]
            self._label_book.remove(pair.a, pair.b)
            if record.replaced:
                self._label_book.add(record.replaced)

    def prelabel(self, model: ChatModel) -> int:
        """Have the model label the next pairs that have no label. Return how many it labelled."""
        labels = self._saved_labels()
        unlabelled = [pair for pair in self._waiting(labels).values() if (pair.a, pair.b) not in labels]
        added = 0
        for pair in progress(unlabelled[:_PRELABEL_BATCH], "Labelling"):
            if label := prelabel(pair, model):
                self._label_book.add(label)
                added += 1
        return added

    def view(self) -> View:
        """Return the next pairs and the counts, for the browser."""
        labels = self._saved_labels()
        waiting = self._waiting(labels)
        model_labels = {questions: label.same for questions, label in labels.items() if label.labelled_by != PERSON}
        queue = []
        for position, pair in list(waiting.items())[:_PREFETCHED]:
            model_says = model_labels.get((pair.a, pair.b))
            queue.append(pair_view(pair.a, pair.b, position=position, drawn=pair.drawn, model_says=model_says))
        return {
            "queue": queue,
            "left": len(waiting),
            "done": len(self._history),
            "marked": len(labels) - len(model_labels),
            "certifying": sum(label.may_certify for label in labels.values()),
            "by_model": len(model_labels),
        }
