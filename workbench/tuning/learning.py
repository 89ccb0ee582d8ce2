"""Fitting a scorer for each language, and finding the checks that the labels show to be too strict."""

import hashlib
from collections import defaultdict
from typing import Any, NamedTuple, get_args

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from workbench._core.progress import progress
from workbench._core.vectors import unit
from workbench.cache.decision import Decider, compare, is_pointed
from workbench.cache.scorer import Adapter, Doubles, Floats, Scorer, to_bytes
from workbench.config.base import validated
from workbench.config.cache import LearnedSettings, RelaxableCheck
from workbench.errors import ModelError
from workbench.models.hub import home
from workbench.tuning.labels import Labels
from workbench.tuning.replay import EmbeddedQuestions
from workbench.tuning.training import train_adapter

_FOLDS = 3
_SPREAD = 10  # similarities lie close together, and the penalty on weights would flatten the score
FEWEST = 45
_MOST_QUERIES = 2000
_MOST_ENTAILED = 300
_LEAST_REACH = 0.4  # below this, unrelated questions would count as resembling the labels
_NAMES = {"english": "English", "multilingual": "Chinese and other scripts"}


class Scored(NamedTuple):
    """Two labelled questions, compared by an adapter that saw neither."""

    asked: str
    stored: str
    same: bool
    features: Doubles


def in_language(labels: Labels, questions: EmbeddedQuestions, language: str) -> Labels:
    rows = [list(pair[:2]) for pair in labels.pairs] or [[row.text] for row in labels.log]
    usable = (
        all(questions[t].language == language and questions[t].vector is not None for t in texts) for texts in rows
    )
    return labels.only([place for place, fits in enumerate(usable) if fits])


def learn(
    labels: Labels, questions: EmbeddedQuestions, decider: Decider, max_wrong: float
) -> tuple[LearnedSettings | None, list[str]]:
    """What was learned, if the labels allow it, and a note on each choice."""
    scorers, notes, likely = {}, [], []
    for language, name in _NAMES.items():
        own = in_language(labels, questions, language)
        if own.size >= FEWEST and (fitted := _fit(own, questions, decider)):
            scorers[language], ranked = fitted
            fits = (
                "an adapter and a calibrated score"
                if scorers[language].bias.size
                else "a calibrated score; an adapter did not help"
            )
            notes.append(f"{name}: fitted {fits} ({own.size:,} labels).")
            likely += _likely_hits(ranked, max_wrong)
    if not scorers:
        return None, []
    relaxed, same_words, reasons = _relaxations(likely, decider, max_wrong)
    weights = to_bytes(scorers)
    sha256 = hashlib.sha256(weights).hexdigest()
    path = home() / "learned" / f"{sha256[:16]}.safetensors"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_bytes() != weights:
            path.write_bytes(weights)
    except OSError as error:
        raise ModelError(f"cannot write to {path.parent}: {error.strerror}; set WORKBENCH_HOME to move it") from None
    learned = {"weights": str(path), "sha256": sha256, "threshold": 0.9, "relaxed": relaxed, "same_words": same_words}
    return validated(LearnedSettings, learned), notes + reasons


def _matrix(texts: list[str], questions: EmbeddedQuestions) -> Floats:
    return np.array([questions[text].vector for text in texts], np.float32)


def _fit(labels: Labels, questions: EmbeddedQuestions, decider: Decider) -> tuple[Scorer, list[Scored]] | None:
    """The scorer, and the pairs that calibrated it, likeliest first."""
    wordings = [questions[row[0]].wording for row in labels.pairs or labels.log]
    folds = np.random.default_rng(0).permutation(len(wordings))[np.unique(wordings, return_inverse=True)[1]] % _FOLDS
    scored: list[Scored] = []
    for fold in range(_FOLDS):
        adapter = train_adapter(labels.only(np.flatnonzero(folds != fold).tolist()), questions)
        scored += _score(labels.only(np.flatnonzero(folds == fold).tolist()), questions, adapter, decider)
    same = np.array([pair.same for pair in scored])
    if min(same.sum(), (~same).sum()) < 3:
        return None
    features = np.array([pair.features for pair in scored]) * _SPREAD
    model = LogisticRegression(max_iter=1000).fit(features, same)
    if average_precision_score(same, model.decision_function(features)) > average_precision_score(same, features[:, 0]):
        adapter = train_adapter(labels, questions)
    else:
        adapter = Adapter(adapter.inner[:, :0], adapter.bias[:0], adapter.outer[:0], adapter.groups[:0])
        features[:, 1:] = 0
        model.fit(features, same)
    calibration = np.append(model.coef_[0] * _SPREAD, model.intercept_).astype(np.float32)
    ranked = [scored[place] for place in np.argsort(-model.decision_function(features), kind="stable")]
    anchors, reach = _region(_matrix(list(dict.fromkeys(labels.texts)), questions))
    return Scorer(**vars(adapter), calibration=calibration, anchors=anchors, reach=reach), ranked


def _score(labels: Labels, questions: EmbeddedQuestions, adapter: Adapter, decider: Decider) -> list[Scored]:
    """The labelled pairs or, of a log, each question with the earlier ones that a cache would have weighed."""
    texts = labels.texts[: 2 * _MOST_QUERIES if labels.pairs else _MOST_QUERIES]
    if len(texts) < 2:
        return []
    plain = _matrix(texts, questions)
    views = adapter.view(plain)
    pairs = [(2 * at + 1, 2 * at, pair.same) for at, pair in enumerate(labels.pairs[:_MOST_QUERIES])]
    for at in range(1, len(texts) if labels.log else 0):
        near = np.argsort(-(plain[:at] @ plain[at]))[: decider.settings.candidates]
        best = near[np.argsort(-(views[near] @ views[at]))]
        # The likeliest candidate, and the least likely, so that both kinds are seen even where groups are far apart.
        pairs += [
            (at, other, labels.log[at].group == labels.log[other].group) for other in {int(best[0]), int(best[-1])}
        ]
    asked, stored = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    features = adapter.features(views[asked], views[stored], (plain[asked] * plain[stored]).sum(axis=1).tolist())
    return [
        Scored(texts[i], texts[j], same, row)
        for (i, j, same), row in zip(pairs, features, strict=True)
        if questions[texts[i]].wording != questions[texts[j]].wording
    ]


def _region(vectors: Floats) -> tuple[Floats, Floats]:
    """Centres of the questions, and how near to one all but 3% of unseen questions of that kind come."""
    unseen = np.arange(len(vectors)) % 5 == 0
    count = int(np.clip(len(vectors) // 10, 1, 256))
    centres = KMeans(count, n_init=1, max_iter=20, random_state=0).fit(vectors[~unseen][:20_000]).cluster_centers_
    anchors = unit(centres).astype(np.float32)
    reach = max(np.quantile((vectors[unseen] @ anchors.T).max(axis=1), 0.03), _LEAST_REACH)
    return anchors, np.array([reach], np.float32)


def _likely_hits(ranked: list[Scored], max_wrong: float) -> list[Scored]:
    """The longest run from the top whose share of wrong pairs is within the bound."""
    share = np.cumsum([not pair.same for pair in ranked]) / np.arange(1, len(ranked) + 1)
    within = np.flatnonzero(share <= max_wrong)
    return ranked[: within[-1] + 1] if within.size else []


def _relaxations(
    likely: list[Scored], decider: Decider, max_wrong: float
) -> tuple[dict[str, str], list[Any], list[str]]:
    """A check is kept for look-alikes only if it mostly stops right hits elsewhere. It is skipped only if the labels
    hold many look-alikes that differ in nothing else and are the same. Opposites are waived two words at a time."""
    stopped: dict[tuple[Any, str], list[bool]] = defaultdict(list)
    entailed = 0
    for asked, stored, same, *_ in progress(
        [likely[place] for place in np.random.default_rng(0).permutation(len(likely))], "Weighing the checks"
    ):
        comparison = compare(asked, stored)
        for difference in comparison.found:
            if difference.check == "opposite":
                if comparison.looks_alike and len(comparison.found) == 1:
                    stopped[tuple(sorted(term.key for term in difference.a + difference.b)), "words"].append(same)
            elif not is_pointed(difference, comparison):
                stopped[difference.check, "lookalikes"].append(same)
            elif len(comparison.found) == 1:
                stopped[difference.check, "skip"].append(same)
        if not comparison.looks_alike and entailed < _MOST_ENTAILED:
            entailed += 1
            if not decider.meaning.same(asked, stored, comparison.pair, True, None)[0]:
                stopped["entailment", "lookalikes"].append(same)
    relaxed, same_words, notes = {}, [], {}
    for (what, level), sames in sorted(stopped.items(), key=lambda item: (item[0][1], -len(item[1]))):
        right, wrong_share = sum(sames), 1 - sum(sames) / len(sames)
        tally = f"of {len(sames)} likely hits that it stopped, {right} were right"
        if level == "words" and right >= 5 and right == len(sames):
            same_words.append(what)
            notes[what] = f"“{what[0]}” and “{what[1]}” are no longer opposites: {tally}."
        elif level == "lookalikes" and what in get_args(RelaxableCheck) and right >= 5 and wrong_share <= 2 * max_wrong:
            relaxed[what] = level
            notes[what] = f"The {what} check now stops only look-alikes: {tally}."
        elif (
            level == "skip"
            and what in get_args(RelaxableCheck)
            and right >= max(10, len(likely) // 20)
            and wrong_share <= max_wrong
        ):
            relaxed[what] = level
            notes[what] = f"The {what} check is skipped: {tally}."
    return relaxed, same_words, list(notes.values())
