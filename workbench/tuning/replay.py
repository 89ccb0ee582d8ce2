"""Labels put through the real decision function: each pair in an empty cache, or a log from an empty cache."""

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

_UNMATCHED = Decision(())
_NEVER, _LIVE = "a policy says never to cache this", "it is about live state without a version, or wants a new result"


class Asked(NamedTuple):
    wording: str
    language: str
    vector: Vectors | None
    subject: str  # its business keys: only questions with the same ones are compared
    live: bool  # `ask` stores no answer to it, for example because it is about live state


class EmbeddedQuestions(dict[str, Asked]):
    """Each text normalised and embedded once, however many settings are tried on it."""

    def __init__(self, texts: Iterable[str], embedders: Embedders, settings: CacheSettings) -> None:
        policy = CachePolicy(settings, embedders)
        keyed = {text: policy.keys(text) for text in dict.fromkeys(texts)}
        compared = {text: keys.template or text for text, keys in keyed.items() if len(text) <= LONGEST_COMPARED}
        vectors = dict(zip(compared, embedders.many(list(compared.values())), strict=True))
        for text, keys in keyed.items():
            live = not policy.would_store(text, vectors.get(text))
            self[text] = Asked(normalise(text), language_of(text), vectors.get(text), keys.subject, live)


class Outcome(NamedTuple):
    """One request. `stored` is the question that answered it or came closest, and `same` is their label.

    `score` is on the scale being tuned, and NaN where that scale had no say. `fresh` is false for a repeated wording,
    which is no new evidence.
    """

    asked: str
    stored: str | None
    hit: bool
    same: bool
    score: float
    fresh: bool
    reason: str


@dataclass(frozen=True)
class Outcomes:
    rows: list[Outcome]
    hit: NDArray[np.bool_]
    same: NDArray[np.bool_]
    score: NDArray[np.float64]
    fresh: NDArray[np.bool_]

    @classmethod
    def of(cls, rows: list[Outcome]) -> "Outcomes":
        hit, same, score, fresh = (np.array([row[at] for row in rows], kind) for at, kind in enumerate("??d?", 2))
        return cls(rows, hit, same, score, fresh)

    @property
    def hits(self) -> int:
        return int(self.hit.sum())

    @property
    def wrong(self) -> int:
        return int((self.hit & ~self.same).sum())


def _outcome(asked: str, decision: Decision, decider: Decider, fresh: bool) -> Outcome:
    review = decision.match or next(iter(decision.reviews), None)
    if review is None:
        return Outcome(asked, None, False, False, np.nan, fresh, decision.reason)
    score = review.score if decider.settings.learned else review.similarity
    return Outcome(
        asked, review.question, review.accepted, False, np.nan if score is None else score, fresh, decision.reason
    )


def replay_pairs(decider: Decider, pairs: Sequence[tuple[str, str, bool]], questions: EmbeddedQuestions) -> Outcomes:
    """Store `a` in an empty cache, and ask `b`."""
    rows, seen = [], set()
    for a, b, same in progress(pairs, "Deciding pairs"):
        stored, asked = questions[a], questions[b]
        wordings = frozenset((stored.wording, asked.wording))
        fresh = wordings not in seen and len(wordings) == 2
        seen.add(wordings)
        if decider.policy.matching_policy(a, only="never") or decider.policy.matching_policy(b, only="never"):
            outcome = Outcome(b, a, False, same, np.nan, fresh, _NEVER)
        elif len(wordings) == 1:
            outcome = Outcome(b, a, True, same, np.nan, fresh, "the same question")
        elif stored.subject != asked.subject:
            outcome = Outcome(b, a, False, same, np.nan, fresh, "the business key differs")
        elif asked.live and not stored.live:
            outcome = Outcome(b, a, False, same, np.nan, fresh, _LIVE)
        elif stored.vector is None or asked.vector is None or stored.language != asked.language:
            outcome = _outcome(b, _UNMATCHED, decider, fresh)
        else:
            outcome = _outcome(b, decider.decide(b, asked.vector, [Candidate(a, stored.vector)]), decider, fresh)
        rows.append(outcome._replace(stored=a, same=same))
    return Outcomes.of(rows)


def replay_log(decider: Decider, log: Iterable[LoggedQuestion], questions: EmbeddedQuestions) -> Outcomes:
    """Ask in order from an empty cache, and store each miss. A hit is right when the two groups agree."""
    indexes: dict[tuple[str, str], VectorIndex] = {}
    entries: list[Candidate] = []
    exact: dict[str, str] = {}
    groups: dict[str | None, str | None] = {}
    rows = []
    for text, group in log:
        wording, language, vector, subject, live = questions[text]
        if live or decider.policy.matching_policy(text, only="never"):
            rows.append(Outcome(text, None, False, False, np.nan, False, _LIVE if live else _NEVER))
            continue
        if wording in exact:
            outcome = Outcome(text, exact[wording], True, False, np.nan, False, "a repeated wording")
        elif vector is None:
            outcome = _outcome(text, _UNMATCHED, decider, True)
        else:
            if (language, subject) not in indexes:
                indexes[language, subject] = VectorIndex(len(vector))
            near = [entries[place] for place in indexes[language, subject].nearest(vector, decider.settings.candidates)]
            outcome = _outcome(text, decider.decide(text, vector, near), decider, True)
            if not outcome.hit:
                indexes[language, subject].add([len(entries)], vector[None])
                entries.append(Candidate(text, vector))
        if not outcome.hit:
            groups[text] = group
        exact[wording] = outcome.stored if outcome.hit and outcome.stored else text
        rows.append(outcome._replace(same=outcome.stored is not None and groups[outcome.stored] == group))
    return Outcomes.of(rows)


def replay_labels(decider: Decider, labels: Labels, questions: EmbeddedQuestions | None = None) -> Outcomes:
    questions = questions or EmbeddedQuestions(labels.texts, decider.embedders, decider.settings)
    if labels.pairs:
        return replay_pairs(decider, [pair[:3] for pair in labels.pairs], questions)
    return replay_log(decider, progress(labels.log, "Replaying"), questions)


class OperatingPoint(NamedTuple):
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
            f"right hits on {self.right_rate:.1%} of {self.requests:,} requests, "
            f"{self.wrong:,} of {self.hits:,} hits wrong ({self.wrong_rate:.1%})"
        )


def operating_point(outcomes: Outcomes, threshold: float) -> OperatingPoint:
    return OperatingPoint(threshold, len(outcomes.rows), outcomes.hits, outcomes.wrong)
