"""Learning from labels: a calibrated scorer for each language, and the checks that the labels allow to relax."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from workbench._core.vectors import unit
from workbench.cache.decision import Decider
from workbench.cache.scorer import Adapter, Doubles, Floats, Scorer, to_bytes
from workbench.config.base import validated
from workbench.config.cache import LearnedSettings
from workbench.errors import ModelError
from workbench.models.hub import home
from workbench.tuning.labels import Labels
from workbench.tuning.relaxed_checks import relax_checks
from workbench.tuning.replay import EmbeddedQuestions
from workbench.tuning.training import train_adapter

MIN_LABELS_PER_LANGUAGE = 45
_FOLDS = 3
_MIN_PAIRS_PER_CLASS = 3
_FEATURE_SCALE = 10  # Similarities lie close together, so without this the L2 penalty would flatten the score.
_MAX_ROWS_PER_FOLD = 2000
_MIN_REACH = 0.4  # Below this similarity, unrelated questions would count as resembling the labels.
_INITIAL_THRESHOLD = 0.9
_LANGUAGE_NAMES = {"english": "English", "multilingual": "Chinese and other scripts"}


class _ScoredPair(NamedTuple):
    """Two labelled questions, with their features from an adapter that was trained on neither."""

    asked: str
    stored: str
    same: bool
    features: Doubles


def in_language(labels: Labels, questions: EmbeddedQuestions, language: str) -> Labels:
    """Return the rows whose questions all have an embedding in this language."""

    def is_usable(text: str) -> bool:
        return questions[text].language == language and questions[text].vector is not None

    return labels.subset(index for index in range(labels.size) if all(map(is_usable, labels.texts_in_row(index))))


def learn(
    labels: Labels, questions: EmbeddedQuestions, decider: Decider, max_wrong: float
) -> tuple[LearnedSettings | None, list[str]]:
    """Train a scorer for each language that has enough labels, and save the weights.

    Returns:
        The learned settings, or None if no language has enough labels; and a note on each thing that was learned.

    Raises:
        ModelError: The weights cannot be saved.
    """
    scorers = {}
    notes = []
    likely_hits = []
    for language, language_name in _LANGUAGE_NAMES.items():
        language_labels = in_language(labels, questions, language)
        if language_labels.size < MIN_LABELS_PER_LANGUAGE:
            continue
        fitted = _fit_scorer(language_labels, questions, decider)
        if fitted is None:
            continue
        scorer, ranked_pairs = fitted
        scorers[language] = scorer
        likely_hits += [(pair.asked, pair.stored, pair.same) for pair in _likely_hits(ranked_pairs, max_wrong)]
        note = f"{language_name}: learned from {language_labels.size:,} labels which questions mean the same"
        notes.append(f"{note}." if scorer.bias.size else f"{note}, using only their similarity.")
    if not scorers:
        return None, []

    relaxations = relax_checks(likely_hits, decider, max_wrong)
    path, sha256 = _save_weights(to_bytes(scorers))
    learned = {
        "weights": str(path),
        "sha256": sha256,
        "threshold": _INITIAL_THRESHOLD,
        "relaxed": relaxations.checks,
        "same_words": relaxations.same_words,
    }
    return validated(LearnedSettings, learned), notes + relaxations.notes


def _save_weights(weights: bytes) -> tuple[Path, str]:
    """Return the file and its checksum."""
    sha256 = hashlib.sha256(weights).hexdigest()
    path = home() / "learned" / f"{sha256[:16]}.safetensors"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_bytes() != weights:
            path.write_bytes(weights)
    except OSError as error:
        raise ModelError(f"cannot write to {path.parent}: {error.strerror}; set WORKBENCH_HOME to move it") from None
    return path, sha256


def _fit_scorer(
    labels: Labels, questions: EmbeddedQuestions, decider: Decider
) -> tuple[Scorer, list[_ScoredPair]] | None:
    """Return the scorer and the pairs that calibrated it, the highest score first; or None if a class is too rare."""
    # All rows that start with the same wording go into the same fold.
    wordings = [questions[labels.texts_in_row(index)[0]].normalised for index in range(labels.size)]
    _, wording_ids = np.unique(wordings, return_inverse=True)
    folds = np.random.default_rng(0).permutation(labels.size)[wording_ids] % _FOLDS
    pairs: list[_ScoredPair] = []
    for fold in range(_FOLDS):
        training_labels = labels.subset(np.flatnonzero(folds != fold).tolist())
        validation_labels = labels.subset(np.flatnonzero(folds == fold).tolist())
        adapter = train_adapter(training_labels, questions)
        pairs += _score_pairs(validation_labels, questions, adapter, decider)
    same = np.array([pair.same for pair in pairs], bool)
    if min(same.sum(), (~same).sum()) < _MIN_PAIRS_PER_CLASS:
        return None

    features = np.array([pair.features for pair in pairs]) * _FEATURE_SCALE
    model = LogisticRegression(max_iter=1000).fit(features, same)
    precision_with_adapter = average_precision_score(same, model.decision_function(features))
    precision_of_similarity = average_precision_score(same, features[:, 0])
    if precision_with_adapter > precision_of_similarity:
        adapter = train_adapter(labels, questions)
    else:
        # An adapter without hidden units changes nothing, so only the plain similarity is calibrated.
        adapter = Adapter(adapter.inner[:, :0], adapter.bias[:0], adapter.outer[:0], adapter.groups[:0])
        features[:, 1:] = 0
        model.fit(features, same)

    calibration = np.append(model.coef_[0] * _FEATURE_SCALE, model.intercept_).astype(np.float32)
    ranking = np.argsort(-model.decision_function(features), kind="stable")
    anchors, reach = _covered_region(questions.matrix(dict.fromkeys(labels.texts)))
    scorer = Scorer(**vars(adapter), calibration=calibration, anchors=anchors, reach=reach)
    return scorer, [pairs[index] for index in ranking]


def _score_pairs(labels: Labels, questions: EmbeddedQuestions, adapter: Adapter, decider: Decider) -> list[_ScoredPair]:
    """Compute the features of the labelled pairs, or of the pairs that a cache would compare in a log."""
    labels = labels.subset(range(min(labels.size, _MAX_ROWS_PER_FOLD)))
    texts = labels.texts
    if len(texts) < 2:
        return []
    vectors = questions.matrix(texts)
    views = adapter.view(vectors)
    if labels.pairs:
        index_pairs = [(2 * row + 1, 2 * row, pair.same) for row, pair in enumerate(labels.pairs)]
    else:
        index_pairs = _pairs_in_log(labels, vectors, views, decider.settings.candidates)

    asked_indices = [asked for asked, _, _ in index_pairs]
    stored_indices = [stored for _, stored, _ in index_pairs]
    similarities = (vectors[asked_indices] * vectors[stored_indices]).sum(axis=1).tolist()
    all_features = adapter.features(views[asked_indices], views[stored_indices], similarities)
    pairs = []
    for (asked, stored, same), features in zip(index_pairs, all_features, strict=True):
        if questions[texts[asked]].normalised != questions[texts[stored]].normalised:
            pairs.append(_ScoredPair(texts[asked], texts[stored], same, features))
    return pairs


def _pairs_in_log(labels: Labels, vectors: Floats, views: Floats, candidates: int) -> list[tuple[int, int, bool]]:
    """Pair each question with the best and the worst of its candidates among the earlier questions.

    The worst one provides negative examples even when the groups are far apart.
    """
    pairs = []
    for asked in range(1, len(vectors)):
        nearest = np.argsort(-(vectors[:asked] @ vectors[asked]))[:candidates]
        ranked = nearest[np.argsort(-(views[nearest] @ views[asked]))]
        for stored in {int(ranked[0]), int(ranked[-1])}:
            pairs.append((asked, stored, labels.log[asked].group == labels.log[stored].group))
    return pairs


def _covered_region(vectors: Floats) -> tuple[Floats, Floats]:
    """Return the questions' cluster centres, and the similarity to a centre that 97% of held-out questions reach."""
    is_held_out = np.arange(len(vectors)) % 5 == 0
    cluster_count = int(np.clip(len(vectors) // 10, 1, 256))
    clusters = KMeans(cluster_count, n_init=1, max_iter=20, random_state=0).fit(vectors[~is_held_out][:20_000])
    anchors = unit(clusters.cluster_centers_).astype(np.float32)
    similarities = (vectors[is_held_out] @ anchors.T).max(axis=1)
    reach = max(np.quantile(similarities, 0.03), _MIN_REACH)
    return anchors, np.array([reach], np.float32)


def _likely_hits(ranked_pairs: list[_ScoredPair], max_wrong: float) -> list[_ScoredPair]:
    """Return the longest prefix of the ranking whose share of wrong pairs is within the bound."""
    wrong_share = np.cumsum([not pair.same for pair in ranked_pairs]) / np.arange(1, len(ranked_pairs) + 1)
    within_bound = np.flatnonzero(wrong_share <= max_wrong)
    return ranked_pairs[: within_bound[-1] + 1] if within_bound.size else []
