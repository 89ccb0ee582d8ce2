"""The one decision function. Lookups, the tuner and replays all call `Decider.decide`."""

from collections.abc import Sequence
from functools import lru_cache
from time import perf_counter
from typing import NamedTuple

import numpy as np

from workbench._core.vectors import Vectors, cosines
from workbench.cache.decision_record import Decision, Review, Step
from workbench.cache.meaning import Meaning, judged
from workbench.cache.policy import CachePolicy
from workbench.cache.scorer import Floats, Scorer, read_scorers
from workbench.config.cache import CacheSettings, Treatment
from workbench.models.embedder import Embedders
from workbench.text.alignment import Alignment, align
from workbench.text.checks import Difference, differences, looks_alike, negates_shared_word
from workbench.text.normalize import language_of

# Raise this whenever the checks become stricter. It is part of the digest under which matches are remembered, so a
# match that older checks accepted is decided again.
CHECKS_VERSION = 2
_WEIGHT = 0.05  # the most similarity that trust and recency make up for, among close candidates
_WAIVED_WHEN_LOOSE = frozenset({"small_word", "condition", "noun", "wording", "modal", "tense", "person"})
_VALUES = frozenset({"id", "number", "date", "unit", "name", "rare_term", "code"})
_VALUE_TERMS = _VALUES | {"rare"}


class Candidate(NamedTuple):
    question: str
    vector: Vectors
    answer: str | None = None  # only the judge reads it
    weight: float = 1.0  # confidence x recency; 1 for a new entry that nobody has rated


class Comparison(NamedTuple):
    pair: Alignment
    found: tuple[Difference, ...]
    looks_alike: bool

    @property
    def is_plain(self) -> bool:
        return not self.found and self.pair.same_words


@lru_cache(maxsize=32_768)
def compare(asked: str, stored: str) -> Comparison:
    pair = align(asked, stored)
    return Comparison(pair, tuple(differences(pair)), looks_alike(pair))


def is_pointed(difference: Difference, comparison: Comparison) -> bool:
    """Whether a difference is probably the point: the rest is nearly the same, one value stands against another,
    or one question denies what the other says."""
    sides = comparison.pair.only_a, comparison.pair.only_b
    rivals = difference.check in _VALUES and all(any(term.kind in _VALUE_TERMS for term in side) for side in sides)
    return comparison.looks_alike or rivals or (difference.check == "negation" and negates_shared_word(comparison.pair))


def _excused(comparison: Comparison) -> bool:
    """Whether all that differs are values or opposites that the labels waived. A model would object again."""
    waived = {term for d in comparison.found if d.check in _VALUES or d.check == "opposite" for term in d.a + d.b}
    return bool(waived) and waived.issuperset(comparison.pair.only_a + comparison.pair.only_b)


class Decider:
    def __init__(
        self, settings: CacheSettings, embedders: Embedders | None = None, policy: CachePolicy | None = None
    ) -> None:
        self.settings = settings
        self.embedders = embedders or Embedders(settings.embedders)
        self.meaning = Meaning(settings, self.embedders)
        self._scorers = read_scorers(settings.learned.weights) if settings.learned else {}
        self._views: dict[str, Floats] = {}
        self.policy = policy or CachePolicy(settings, self.embedders)

    def decide(
        self, question: str, vector: Vectors, candidates: Sequence[Candidate], threshold: float | None = None
    ) -> Decision:
        """Review the candidates, best first, until one passes every stage.

        Only one candidate is ever put to a model: if the likeliest fails there, the others are no safer.
        """
        if not candidates:
            return Decision(())
        similarities = cosines(np.array([candidate.vector for candidate in candidates]), vector)
        scores = self._scores(question, vector, candidates, similarities)
        close = max(self.settings.close, self.settings.threshold if threshold is None else threshold)
        weighed = len({candidate.weight for candidate in candidates}) > 1
        ranks = [
            rank + _WEIGHT * candidate.weight * (weighed and similarity >= close)
            for rank, similarity, candidate in zip(scores or similarities, similarities, candidates, strict=True)
        ]
        reviews: list[Review] = []
        for place in sorted(range(len(candidates)), key=lambda place: -ranks[place]):
            stored, similarity = candidates[place], similarities[place]
            treat = self.policy.treatment(question, stored.question)
            # The same words need no score, and must not be lost to one.
            plain = similarity >= self.settings.close and scores and compare(question, stored.question).is_plain
            score = scores[place] if scores and not plain and treat not in ("strict", "never") else None
            rival = max(similarities[:place] + similarities[place + 1 :], default=-1.0)
            steps = [self._near_enough(similarity, rival, score, treat, threshold)]
            if steps[0].passed:
                steps += self._verify(question, stored, similarity, treat, learned=score is not None)
            reviews.append(Review(place, stored.question, similarity, score, tuple(steps)))
            if steps[-1].passed or len(steps) > 2 or (len(steps) == 1 and scores is None):
                break
        return Decision(tuple(reviews))

    def _scores(
        self, question: str, vector: Vectors, candidates: Sequence[Candidate], similarities: list[float]
    ) -> list[float] | None:
        scorer = self._scorers.get(language_of(question))
        if scorer is None or not scorer.covers(vector):
            return None
        views = np.array([self._view(scorer, candidate.question, candidate.vector) for candidate in candidates])
        return scorer.probabilities(views, self._view(scorer, question, vector), similarities)

    def _view(self, scorer: Scorer, text: str, vector: Vectors) -> Floats:
        if (view := self._views.get(text)) is None:
            if len(self._views) > 16_384:
                self._views.clear()
            view = self._views[text] = scorer.view(vector.astype(np.float32))
        return view

    def _near_enough(
        self, similarity: float, rival: float, score: float | None, treat: Treatment | None, threshold: float | None
    ) -> Step:
        settings = self.settings
        least = settings.threshold if threshold is None else threshold
        least = max(least, settings.close) if treat == "strict" else least
        if treat == "never":
            refusal = "a policy says that the nearest question is never served from the cache"
        elif similarity < least:
            refusal = f"no stored question is similar enough ({similarity:.2f}, {least:g} needed)"
        elif score is not None and settings.learned:
            needed = settings.learned.threshold
            if score >= needed:
                return Step("similarity", True, f"learned score {score:.2f}, similarity {similarity:.2f}")
            refusal = f"the learned score is too low ({score:.2f}, {needed:g} needed)"
        elif similarity < settings.close and treat != "loose" and similarity - rival < settings.margin:
            refusal = (
                f"several stored questions are loosely similar, and none stands out ({similarity:.2f}, {rival:.2f})"
            )
        else:
            return Step("similarity", True, f"similarity {similarity:.2f}")
        return Step("similarity", False, refusal)

    def _verify(
        self, asked: str, stored: Candidate, similarity: float, treat: Treatment | None, learned: bool
    ) -> list[Step]:
        started = perf_counter()
        asked, theirs = (self.policy.keys(text).plain or text for text in (asked, stored.question))
        comparison = compare(asked, theirs)
        found = tuple(d for d in comparison.found if not self._waived(d, comparison, treat, learned))
        if found:
            return [Step("checks", False, str(found[0]), perf_counter() - started, found)]
        relaxed = self.settings.learned.relaxed if learned and self.settings.learned else {}
        trusted = _excused(comparison) or ("entailment" in relaxed and not comparison.looks_alike)
        settled = trusted or comparison.is_plain
        finding = (
            "a rewording, by the learned score" if trusted else "the same words" if settled else "no telling difference"
        )
        steps = [Step("checks", True, finding, perf_counter() - started)]
        if not settled:
            started, close = perf_counter(), learned or similarity >= self.settings.close
            passed, finding = self.meaning.same(asked, theirs, comparison.pair, close, treat)
            steps.append(Step("meaning", passed, finding, perf_counter() - started))
        if steps[-1].passed and self.settings.judge and stored.answer is not None:
            started = perf_counter()
            passed, finding = judged(self.settings.judge, asked, stored.question, stored.answer)
            steps.append(Step("judge", passed, finding, perf_counter() - started))
        return steps

    def _waived(self, difference: Difference, comparison: Comparison, treat: Treatment | None, learned: bool) -> bool:
        if treat == "loose" and difference.check in _WAIVED_WHEN_LOOSE:
            return True
        if not (learned and self.settings.learned):
            return False
        if difference.check == "opposite":
            words = {term.key for term in difference.a + difference.b}
            return any(words == set(pair) for pair in self.settings.learned.same_words)
        level = next(
            (level for check, level in self.settings.learned.relaxed.items() if check == difference.check), None
        )
        return level == "skip" or (level == "lookalikes" and not is_pointed(difference, comparison))
