"""The one decision function. Lookups, the tuner and replays all call `Decider.decide`."""

from collections.abc import Sequence
from functools import lru_cache
from time import perf_counter
from typing import NamedTuple

import numpy as np

from workbench._core.vectors import Vectors, cosines
from workbench.cache.decision_record import CandidateReview, Decision, DecisionStep
from workbench.cache.meaning import MeaningChecker, ask_judge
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
_WEIGHT_BONUS = 0.05  # Among close candidates, confidence and recency make up for at most this much similarity.
_MAX_ADAPTED_VECTORS = 16_384
_WAIVED_WHEN_LOOSE = frozenset({"small_word", "condition", "noun", "wording", "modal", "tense", "person"})
_VALUE_CHECKS = frozenset({"id", "number", "date", "unit", "name", "rare_term", "code"})
_VALUE_TERMS = _VALUE_CHECKS | {"rare"}


class Candidate(NamedTuple):
    """A stored question that may answer. Only the judge reads `answer`, and `weight` is confidence x recency."""

    question: str
    vector: Vectors
    answer: str | None = None
    weight: float = 1.0


class Comparison(NamedTuple):
    """Two aligned questions, the differences that the checks `found`, and whether most of their words are the same."""

    pair: Alignment
    found: tuple[Difference, ...]
    looks_alike: bool

    @property
    def is_plain(self) -> bool:
        """Whether only filler words and punctuation differ."""
        return not self.found and self.pair.same_words


@lru_cache(maxsize=32_768)
def compare(asked: str, stored: str) -> Comparison:
    """Align two questions, and run all checks on them."""
    pair = align(asked, stored)
    return Comparison(pair, tuple(differences(pair)), looks_alike(pair))


def is_pointed(difference: Difference, comparison: Comparison) -> bool:
    """Return whether a difference is probably deliberate.

    It is if the rest of the questions is nearly the same, if one value takes the place of another, or if one question
    negates a word of the other.
    """
    if comparison.looks_alike:
        return True
    if difference.check in _VALUE_CHECKS:
        sides = (comparison.pair.only_a, comparison.pair.only_b)
        return all(any(term.kind in _VALUE_TERMS for term in side) for side in sides)
    return difference.check == "negation" and negates_shared_word(comparison.pair)


def _only_waived_terms_differ(comparison: Comparison) -> bool:
    """Return whether only values or opposites that tuning waived differ. The entailment model would object to them."""
    waived = {
        term
        for difference in comparison.found
        if difference.check in _VALUE_CHECKS or difference.check == "opposite"
        for term in difference.a + difference.b
    }
    return bool(waived) and waived.issuperset(comparison.pair.only_a + comparison.pair.only_b)


class Decider:
    """Decides whether a stored question may answer a new one.

    Args:
        settings: The cache's settings.
        embedders: Embedders to share. By default those of the settings are loaded.
        policy: A policy to share. By default it is made from the settings.
    """

    def __init__(
        self, settings: CacheSettings, embedders: Embedders | None = None, policy: CachePolicy | None = None
    ) -> None:
        self.settings = settings
        self.embedders = embedders or Embedders(settings.embedders)
        self.policy = policy or CachePolicy(settings, self.embedders)
        self.meaning = MeaningChecker(settings, self.embedders)
        self._scorers = read_scorers(settings.learned.weights) if settings.learned else {}
        self._adapted_vectors: dict[str, Floats] = {}

    def decide(
        self, question: str, vector: Vectors, candidates: Sequence[Candidate], threshold: float | None = None
    ) -> Decision:
        """Review the candidates, best first, until one passes every stage.

        Only one candidate is ever given to a model: if the likeliest fails there, the others are no safer.

        Args:
            question: The question that is asked.
            vector: Its embedding.
            candidates: The nearest stored questions.
            threshold: The least similarity, in place of the setting.
        """
        if not candidates:
            return Decision(())
        threshold = self.settings.threshold if threshold is None else threshold
        similarities = cosines(np.array([candidate.vector for candidate in candidates]), vector)
        scores = self._learned_scores(question, vector, candidates, similarities)
        reviews: list[CandidateReview] = []
        for place in self._best_first(candidates, similarities, scores, threshold):
            candidate = candidates[place]
            similarity = similarities[place]
            treatment = self.policy.treatment(question, candidate.question)
            score = None
            if scores and treatment not in ("strict", "never"):
                # A question with the same words needs no score, and must not miss because of one.
                same_words = similarity >= self.settings.close and compare(question, candidate.question).is_plain
                score = None if same_words else scores[place]
            runner_up = max(similarities[:place] + similarities[place + 1 :], default=-1.0)
            steps = [self._similarity_step(similarity, runner_up, score, treatment, threshold)]
            if steps[0].passed:
                steps += self._verification_steps(question, candidate, similarity, treatment, learned=score is not None)
            reviews.append(CandidateReview(place, candidate.question, similarity, score, tuple(steps)))
            asked_a_model = len(steps) > 2
            rest_are_less_similar = len(steps) == 1 and scores is None
            if steps[-1].passed or asked_a_model or rest_are_less_similar:
                break
        return Decision(tuple(reviews))

    def _best_first(
        self, candidates: Sequence[Candidate], similarities: list[float], scores: list[float] | None, threshold: float
    ) -> list[int]:
        ranks = list(scores or similarities)
        if len({candidate.weight for candidate in candidates}) > 1:
            close = max(self.settings.close, threshold)
            for place, candidate in enumerate(candidates):
                if similarities[place] >= close:
                    ranks[place] += _WEIGHT_BONUS * candidate.weight
        return sorted(range(len(candidates)), key=lambda place: -ranks[place])

    def _learned_scores(
        self, question: str, vector: Vectors, candidates: Sequence[Candidate], similarities: list[float]
    ) -> list[float] | None:
        scorer = self._scorers.get(language_of(question))
        if scorer is None or not scorer.covers(vector):
            return None
        adapted = np.array([self._adapted(scorer, candidate.question, candidate.vector) for candidate in candidates])
        return scorer.probabilities(adapted, self._adapted(scorer, question, vector), similarities)

    def _adapted(self, scorer: Scorer, text: str, vector: Vectors) -> Floats:
        if (adapted := self._adapted_vectors.get(text)) is None:
            # Threads share this dict without a lock, which a cache that reorders its items would need.
            if len(self._adapted_vectors) > _MAX_ADAPTED_VECTORS:
                self._adapted_vectors.clear()
            adapted = scorer.view(vector.astype(np.float32))
            self._adapted_vectors[text] = adapted
        return adapted

    def _similarity_step(
        self, similarity: float, runner_up: float, score: float | None, treatment: Treatment | None, threshold: float
    ) -> DecisionStep:
        settings = self.settings
        if treatment == "strict":
            threshold = max(threshold, settings.close)
        detail = f"similarity {similarity:.2f}, at least {threshold:g} needed"
        failure = None
        if treatment == "never":
            failure = "a policy says that the nearest question is never served from the cache"
        elif similarity < threshold:
            failure = "no stored question is similar enough"
        elif score is not None and settings.learned:
            detail += f"; learned score {score:.2f}, at least {settings.learned.threshold:g} needed"
            if score < settings.learned.threshold:
                failure = "by what tuning has learned, the nearest question is a different one"
        elif similarity < settings.close and treatment != "loose" and similarity - runner_up < settings.margin:
            detail += f"; the next question has {runner_up:.2f}, and a lead of {settings.margin:g} is needed"
            failure = "several stored questions are loosely similar, and none stands out"
        return DecisionStep("similarity", failure is None, failure or "it is similar enough", detail=detail)

    def _verification_steps(
        self, question: str, candidate: Candidate, similarity: float, treatment: Treatment | None, learned: bool
    ) -> list[DecisionStep]:
        started = perf_counter()
        asked = self.policy.keys(question).plain or question
        stored = self.policy.keys(candidate.question).plain or candidate.question
        comparison = compare(asked, stored)
        blocking = tuple(
            difference
            for difference in comparison.found
            if not self._is_waived(difference, comparison, treatment, learned)
        )
        if blocking:
            return [DecisionStep("checks", False, str(blocking[0]), perf_counter() - started, blocking)]

        relaxed = self.settings.learned.relaxed if learned and self.settings.learned else {}
        if _only_waived_terms_differ(comparison) or ("entailment" in relaxed and not comparison.looks_alike):
            steps = [DecisionStep("checks", True, "a rewording, by what tuning has learned", perf_counter() - started)]
        elif comparison.is_plain:
            steps = [DecisionStep("checks", True, "the same words", perf_counter() - started)]
        else:
            finding = "no number, name, negation or role differs"
            steps = [DecisionStep("checks", True, finding, perf_counter() - started)]
            started = perf_counter()
            close = learned or similarity >= self.settings.close
            passed, finding, detail = self.meaning.same(asked, stored, comparison.pair, close, treatment)
            steps.append(DecisionStep("meaning", passed, finding, perf_counter() - started, detail=detail))

        if steps[-1].passed and self.settings.judge and candidate.answer is not None:
            started = perf_counter()
            passed, finding, _ = ask_judge(self.settings.judge, asked, candidate.question, candidate.answer)
            steps.append(DecisionStep("judge", passed, finding, perf_counter() - started))
        return steps

    def _is_waived(
        self, difference: Difference, comparison: Comparison, treatment: Treatment | None, learned: bool
    ) -> bool:
        if treatment == "loose" and difference.check in _WAIVED_WHEN_LOOSE:
            return True
        if not (learned and self.settings.learned):
            return False
        if difference.check == "opposite":
            words = {term.key for term in difference.a + difference.b}
            return any(words == set(pair) for pair in self.settings.learned.same_words)
        for check, relaxation in self.settings.learned.relaxed.items():
            if check == difference.check:
                return relaxation == "skip" or not is_pointed(difference, comparison)
        return False
