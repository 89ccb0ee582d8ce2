"""Replaying labels through the cache's real decision function, without a store or a model.

Each pair is replayed in an empty cache. A log is replayed in order, starting from an empty cache. A replay assumes
that a chat model answers the misses.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench._core.progress import progress
from workbench._core.vectors import VectorIndex, Vectors
from workbench.cache.decision import Candidate, Decider
from workbench.cache.decision_record import Decision
from workbench.cache.policy import CachePolicy
from workbench.cache.request import LONGEST_COMPARED
from workbench.config.cache import CacheSettings
from workbench.models.embedder import Embedders
from workbench.text.normalize import language_of, normalise
from workbench.tuning.labels import Labels, LoggedQuestion

_NO_CANDIDATES = Decision(())
_NEVER_CACHED = "a policy says never to cache this"
_NOT_STORED = "it is about live state without a version, or wants a new result"


class EmbeddedQuestion(NamedTuple):
    """What a replay needs to know about one question.

    Attributes:
        normalised: The text that an exact match compares.
        language: Selects the embedder.
        vector: The embedding, or None if the question is too long to compare.
        subject: Its business keys. Only questions with the same keys are compared.
        is_storable: Whether `ask` would store an answer to it.
    """

    normalised: str
    language: str
    vector: Vectors | None
    subject: str
    is_storable: bool


class EmbeddedQuestions(dict[str, EmbeddedQuestion]):
    """Questions by their text. Each is normalised and embedded once, however many settings are tried on it."""

    def __init__(self, texts: Iterable[str], embedders: Embedders, settings: CacheSettings) -> None:
        policy = CachePolicy(settings, embedders)
        keys_by_text = {text: policy.keys(text) for text in dict.fromkeys(texts)}
        comparable = [text for text in keys_by_text if len(text) <= LONGEST_COMPARED]
        masked = [keys_by_text[text].template or text for text in comparable]
        vectors = dict(zip(comparable, embedders.many(masked), strict=True))
        for text, keys in keys_by_text.items():
            vector = vectors.get(text)
            is_storable = policy.would_store(text, vector)
            self[text] = EmbeddedQuestion(normalise(text), language_of(text), vector, keys.subject, is_storable)

    def matrix(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """Return the embeddings of these questions, one in each row. They must all have the same language."""
        return np.array([self[text].vector for text in texts], np.float32)


class Outcome(NamedTuple):
    """What happened to one request.

    Attributes:
        asked: The question.
        stored: The stored question that answered it or came closest.
        hit: Whether the cache answered it.
        same: Whether the labels say that `asked` and `stored` are the same.
        score: The score that the tuned threshold applies to, or NaN if that score played no part.
        is_new: False for a repeated wording, which is no new evidence.
        reason: Why it was a hit or a miss.
    """

    asked: str
    stored: str | None
    hit: bool = False
    same: bool = False
    score: float = np.nan
    is_new: bool = False
    reason: str = ""


@dataclass(frozen=True)
class Outcomes:
    """The outcomes of a replay, as rows and as one array for each field that is counted.

    For pairs, a higher threshold updates only the array `hit`, so that array takes precedence over the rows.
    """

    rows: list[Outcome]
    hit: NDArray[np.bool_]
    same: NDArray[np.bool_]
    score: NDArray[np.float64]
    is_new: NDArray[np.bool_]

    @classmethod
    def from_rows(cls, rows: list[Outcome]) -> "Outcomes":
        """Build the arrays from the rows."""
        return cls(
            rows,
            hit=np.array([row.hit for row in rows], bool),
            same=np.array([row.same for row in rows], bool),
            score=np.array([row.score for row in rows], float),
            is_new=np.array([row.is_new for row in rows], bool),
        )

    @property
    def hits(self) -> int:
        """The number of hits."""
        return int(self.hit.sum())

    @property
    def wrong(self) -> int:
        """The number of wrong hits."""
        return int((self.hit & ~self.same).sum())


class OperatingPoint(NamedTuple):
    """The totals at one threshold. `wrong` is the number of `hits` that are wrong."""

    threshold: float
    requests: int
    hits: int
    wrong: int
    certified: bool = False

    @property
    def right_rate(self) -> float:
        """Right hits as a share of all requests."""
        return (self.hits - self.wrong) / max(self.requests, 1)

    @property
    def wrong_rate(self) -> float:
        """Wrong hits as a share of hits."""
        return self.wrong / max(self.hits, 1)

    def __str__(self) -> str:
        return (
            f"{self.right_rate:.1%} of {self.requests:,} requests get a right answer from the cache; "
            f"{self.wrong:,} of {self.hits:,} hits are wrong ({self.wrong_rate:.1%})"
        )


def operating_point(outcomes: Outcomes, threshold: float) -> OperatingPoint:
    """Return the totals of a replay at `threshold`."""
    return OperatingPoint(threshold, len(outcomes.rows), outcomes.hits, outcomes.wrong)


def replay_labels(decider: Decider, labels: Labels, questions: EmbeddedQuestions | None = None) -> Outcomes:
    """Replay pairs or a log. The questions are embedded here unless `questions` already holds them."""
    questions = questions or EmbeddedQuestions(labels.texts, decider.embedders, decider.settings)
    if labels.pairs:
        return replay_pairs(decider, [(pair.a, pair.b, pair.same) for pair in labels.pairs], questions)
    return replay_log(decider, progress(labels.log, "Replaying"), questions)


def replay_pairs(decider: Decider, pairs: Sequence[tuple[str, str, bool]], questions: EmbeddedQuestions) -> Outcomes:
    """For each `(a, b, same)`, store `a` in an empty cache and ask `b`."""
    rows = []
    seen = set()
    for a, b, same in progress(pairs, "Deciding pairs"):
        wordings = frozenset((questions[a].normalised, questions[b].normalised))
        is_new = len(wordings) == 2 and wordings not in seen
        seen.add(wordings)
        outcome = _decide_pair(decider, a, b, questions)
        rows.append(outcome._replace(stored=a, same=same, is_new=is_new))
    return Outcomes.from_rows(rows)


def _decide_pair(decider: Decider, a: str, b: str, questions: EmbeddedQuestions) -> Outcome:
    stored = questions[a]
    asked = questions[b]
    if decider.policy.matching_policy(a, only="never") or decider.policy.matching_policy(b, only="never"):
        return Outcome(b, a, reason=_NEVER_CACHED)
    if stored.normalised == asked.normalised:
        return Outcome(b, a, hit=True, reason="the same question")
    if stored.subject != asked.subject:
        return Outcome(b, a, reason="the business key differs")
    if stored.is_storable and not asked.is_storable:
        return Outcome(b, a, reason=_NOT_STORED)
    if stored.vector is None or asked.vector is None or stored.language != asked.language:
        return _outcome_of(b, _NO_CANDIDATES, decider)
    return _outcome_of(b, decider.decide(b, asked.vector, [Candidate(a, stored.vector)]), decider)


def replay_log(decider: Decider, log: Iterable[LoggedQuestion], questions: EmbeddedQuestions) -> Outcomes:
    """Ask the questions in order, and store each miss. A hit is right if the two questions have the same group."""
    indexes: dict[tuple[str, str], VectorIndex] = {}
    entries: list[Candidate] = []
    exact_matches: dict[str, str] = {}
    group_of_entry: dict[str, str | None] = {}
    rows = []
    for text, group in log:
        question = questions[text]
        if not question.is_storable:
            rows.append(Outcome(text, None, reason=_NOT_STORED))
            continue
        if decider.policy.matching_policy(text, only="never"):
            rows.append(Outcome(text, None, reason=_NEVER_CACHED))
            continue

        if question.normalised in exact_matches:
            outcome = Outcome(text, exact_matches[question.normalised], hit=True, reason="a repeated wording")
        elif question.vector is None:
            outcome = _outcome_of(text, _NO_CANDIDATES, decider)
        else:
            partition = (question.language, question.subject)
            if partition not in indexes:
                indexes[partition] = VectorIndex(len(question.vector))
            nearest = indexes[partition].nearest(question.vector, decider.settings.candidates)
            decision = decider.decide(text, question.vector, [entries[entry_id] for entry_id in nearest])
            outcome = _outcome_of(text, decision, decider)
            if not outcome.hit:
                indexes[partition].add([len(entries)], question.vector[None])
                entries.append(Candidate(text, question.vector))

        if outcome.hit and outcome.stored:
            exact_matches[question.normalised] = outcome.stored
        else:
            exact_matches[question.normalised] = text
            group_of_entry[text] = group
        same = outcome.stored is not None and group_of_entry[outcome.stored] == group
        rows.append(outcome._replace(same=same))
    return Outcomes.from_rows(rows)


def _outcome_of(asked: str, decision: Decision, decider: Decider) -> Outcome:
    review = decision.match or next(iter(decision.reviews), None)
    if review is None:
        return Outcome(asked, None, is_new=True, reason=decision.reason)
    score = review.score if decider.settings.learned else review.similarity
    if score is None:
        score = np.nan
    return Outcome(asked, review.question, hit=review.accepted, score=score, is_new=True, reason=decision.reason)
