"""A round of labelling: the pairs still to mark, and the way back."""

from typing import NamedTuple

from workbench._core.progress import progress
from workbench.cache.stores.labels import PERSON, LabelBook, Pair
from workbench.models.chat import ChatModel
from workbench.notebook.widgets.tuner_views import View, pair_view
from workbench.tuning.sampling import PairToLabel, prelabel

# The browser holds this many pairs ahead, so that quick keystrokes never wait for the kernel.
_AHEAD = 12
_PRELABELS = 20


class _Step(NamedTuple):
    """A pair that was marked or skipped. `replaced` is the label that the mark replaced, such as a model's."""

    at: int
    skipped: bool
    replaced: Pair | None


class Labelling:
    def __init__(self, offers: list[PairToLabel], book: LabelBook) -> None:
        self._offers, self._book = offers, book
        self._done: list[_Step] = []

    def _waiting(self, labels: dict[tuple[str, str], Pair]) -> list[int]:
        passed = {step.at for step in self._done}
        marked = {key for key, pair in labels.items() if pair.labelled_by == PERSON}
        return [at for at, offer in enumerate(self._offers) if at not in passed and offer[:2] not in marked]

    def _labels(self) -> dict[tuple[str, str], Pair]:
        return {pair[:2]: pair for pair in self._book.pairs()}

    def mark(self, at: int, same: bool | None) -> None:
        """Saved at once. None skips the pair."""
        offer = self._offers[at]
        replaced = self._labels().get(offer[:2])
        if same is not None:
            self._book.add(Pair(offer.a, offer.b, same, PERSON, offer.drawn))
        self._done.append(_Step(at, same is None, replaced))

    def undo(self) -> None:
        """Offer the last pair again, with the label that it had before."""
        if not self._done:
            return
        step = self._done.pop()
        if not step.skipped:
            self._book.remove(*self._offers[step.at][:2])
            if step.replaced:
                self._book.add(step.replaced)

    def prelabel(self, model: ChatModel) -> int:
        labels = self._labels()
        bare = [self._offers[at] for at in self._waiting(labels) if self._offers[at][:2] not in labels][:_PRELABELS]
        added = 0
        for offer in progress(bare, "Labelling"):
            if pair := prelabel(offer, model):
                self._book.add(pair)
                added += 1
        return added

    def view(self) -> View:
        labels = self._labels()
        waiting = self._waiting(labels)
        opinions = {key: pair.same for key, pair in labels.items() if pair.labelled_by != PERSON}
        ahead = [(at, self._offers[at]) for at in waiting[:_AHEAD]]
        return {
            "queue": [pair_view(o.a, o.b, at=at, drawn=o.drawn, model_says=opinions.get(o[:2])) for at, o in ahead],
            "left": len(waiting),
            "done": len(self._done),
            "marked": len(labels) - len(opinions),
            "certifying": sum(pair.may_certify for pair in labels.values()),
            "by_model": len(opinions),
        }
