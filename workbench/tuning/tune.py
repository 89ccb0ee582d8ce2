"""`tune`, which finds the settings with the most right hits whose share of wrong hits is certified to be low."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from workbench.cache.decision import Decider
from workbench.config.cache import DECISION_FIELDS, CacheSettings
from workbench.config.loading import config_of
from workbench.config.root import Config
from workbench.errors import InputError
from workbench.models.embedder import Embedders
from workbench.tuning.bound import check_bound, hits_needed
from workbench.tuning.curve import Curve, ErrorBound, measure_curve, threshold_of
from workbench.tuning.labels import Labels, read_labels
from workbench.tuning.replay import EmbeddedQuestions, OperatingPoint, operating_point, replay_labels
from workbench.tuning.result import CONFIDENCE, Tuning

MIN_LABELS_TO_LEARN = 200
# A log is replayed once for each threshold. Beyond this length, more of it adds time and little certainty.
_MAX_TEST_LOG_LENGTH = 3000
_SETTINGS_KEPT = "Your settings were not changed."


class _Choice(NamedTuple):
    """The best certified point of a curve, and how the starting settings do on the same labels."""

    curve: Curve
    point: OperatingPoint
    before: OperatingPoint


def tune(
    labels: Any,
    max_wrong: float = 0.05,
    *,
    config: Config | str | os.PathLike[str] | None = None,
    columns: Mapping[str, str] | str | None = None,
    learn: bool = True,
    fine_tune: bool = False,
    trust_code: bool = False,
) -> Tuning:
    """Find the settings with the most right hits, while at most `max_wrong` of the hits are wrong.

    The bound holds with 95% confidence. If no setting can be certified, the starting settings are kept.

    Args:
        labels: A path, a DataFrame or rows, holding pairs (`a, b, same`) or a log (`text, group`).
        max_wrong: The bound on the share of hits that are wrong.
        config: The settings to start from, as a YAML file or as `cache.config`.
        columns: The column for each role, such as "a=NAME,b=NAME,same=NAME". Common names are recognised without it.
        learn: Whether to train a scorer on half of the labels, if there are at least 200. With False, only the
            similarity threshold is tuned.
        fine_tune: Whether to fine-tune the embedder too, which takes minutes.
        trust_code: Whether a `config` file may name Python code.

    Returns:
        The result, which can be printed, applied to a cache or exported.

    Raises:
        InputError: The labels cannot be read, or an argument is invalid.
        ConfigError: The `config` file is invalid.
    """
    check_bound(max_wrong)
    data = read_labels(labels, columns)
    if not data.labelled:
        raise InputError(
            f"{data.source} has no labels: add or name a `group` column, or mark pairs with %semcache tune"
        )
    if fine_tune and not (learn and data.size >= MIN_LABELS_TO_LEARN):
        raise InputError(f"fine-tuning needs learning to be on, and at least {MIN_LABELS_TO_LEARN} labels")

    start = config_of(config, trust_code=trust_code)
    embedders = Embedders(start.cache.embedders)
    start_settings = start.cache.changed({"embedders": embedders.refs})
    similarity_floor = max(start_settings.threshold, CacheSettings().threshold)
    unlearned_settings = start_settings.changed({"learned": None, "threshold": similarity_floor})
    questions = EmbeddedQuestions(data.texts, embedders, start_settings)

    # Split the labels. Only a log, or a person's labels on random pairs, may certify.
    certifying = [index for index in range(data.size) if data.log or data.pairs[index].may_certify]
    will_learn = learn and data.size >= MIN_LABELS_TO_LEARN and bool(certifying)
    held_out = _hold_out(data, certifying, questions) if will_learn else []
    if will_learn and data.log and data.size > _MAX_TEST_LOG_LENGTH:
        test_labels = data.subset(held_out)
    else:
        # The similarity threshold is not trained, so the training labels may test it too.
        test_labels = data.subset(certifying or range(data.size))

    # Measure up to three curves, which share the risk. The first is always that of the starting settings.
    untrained = [start_settings, unlearned_settings] if start_settings.learned else [unlearned_settings]
    curve_count = len(untrained) + int(will_learn)
    bound = ErrorBound(max_wrong, (1 - CONFIDENCE) / curve_count)
    curves = [
        measure_curve(settings, test_labels, questions, embedders, bound if certifying else None)
        for settings in untrained
    ]
    learned_curve = None
    learning_notes: list[str] = []
    if will_learn:
        training_labels = data.subset(sorted(set(range(data.size)) - set(held_out)))
        learned_curve, learning_notes = _learn_curve(
            unlearned_settings, training_labels, data.subset(held_out), questions, embedders, bound, fine_tune
        )
    if learned_curve:
        curves.append(learned_curve)

    choice = _choose(curves, questions, embedders)
    more_labels = 0
    notes = []
    if choice is None:
        unchanged = curves[0].points[threshold_of(curves[0].settings)]
        choice = _Choice(curves[0], unchanged, unchanged)
        more_labels, explanation = _explain_no_change(curves, data.size, bool(certifying), bound)
        notes = [explanation]
    elif choice.curve is learned_curve:
        notes = learning_notes
    elif will_learn:
        notes = ["Training a scorer on the labels was tried too, but it did not give more certified hits."]
    notes += _notes_on_testing(data, choice.curve, start_settings)
    return Tuning(start, choice.curve, choice.point, choice.before, data.size, max_wrong, tuple(notes), more_labels)


def without_trained_weights(config: Config) -> Config:
    """Return the default settings with those of `config` that decide a hit, but without any exported weights.

    Those weights may have been trained on the labels that are about to test them, which would certify too much.
    """
    changes = {f"cache.{name}": getattr(config.cache, name) for name in DECISION_FIELDS if name != "learned"}
    if any(ref.sha256 for _, ref in config.cache.embedders):
        del changes["cache.embedders"]
    if config.cache.entailment.sha256:
        del changes["cache.entailment"]
    return Config().changed(changes)


def _hold_out(labels: Labels, certifying: list[int], questions: EmbeddedQuestions) -> list[int]:
    """Draw about half of the labels for testing. All copies of a wording, or of a pair, fall on the same side."""
    copies: dict[frozenset[str], list[int]] = defaultdict(list)
    for index in certifying:
        wordings = frozenset(questions[text].normalised for text in labels.texts_in_row(index))
        copies[wordings].append(index)
    groups = list(copies.values())
    wanted = min(len(certifying), labels.size // 2)
    if labels.log:
        wanted = min(wanted, _MAX_TEST_LOG_LENGTH)
    held_out: list[int] = []
    for group_index in np.random.default_rng(0).permutation(len(groups)):
        if len(held_out) >= wanted:
            break
        held_out += groups[group_index]
    return sorted(held_out)


def _learn_curve(
    settings: CacheSettings,
    training_labels: Labels,
    test_labels: Labels,
    questions: EmbeddedQuestions,
    embedders: Embedders,
    bound: ErrorBound,
    fine_tune: bool,
) -> tuple[Curve | None, list[str]]:
    """Train a scorer, and return its curve and notes on what was learned. The curve is None if nothing was."""
    from workbench.tuning import learning, training  # These import torch, which is slow.

    notes = []
    if fine_tune:
        # The scorer must be calibrated on labels that the embedder has not seen.
        embedder_labels = training_labels.subset(range(0, training_labels.size, 2))
        training_labels = training_labels.subset(range(1, training_labels.size, 2))
        for language, ref in settings.embedders:
            language_labels = learning.in_language(embedder_labels, questions, language)
            if language_labels.size >= learning.MIN_LABELS_PER_LANGUAGE:
                settings = settings.changed(
                    {f"embedders.{language}": training.fine_tune_embedder(ref, language_labels)}
                )
                notes.append(f"Fine-tuned the {language} embedder on {language_labels.size:,} labels.")
        embedders = Embedders(settings.embedders)
        questions = EmbeddedQuestions(training_labels.texts + test_labels.texts, embedders, settings)
    learned, scorer_notes = learning.learn(training_labels, questions, Decider(settings, embedders), bound.max_wrong)
    if learned is None:
        return None, []
    curve = measure_curve(settings.changed({"learned": learned}), test_labels, questions, embedders, bound)
    return curve, notes + scorer_notes


def _choose(curves: list[Curve], questions: EmbeddedQuestions, embedders: Embedders) -> _Choice | None:
    """Return the certified point that gains the most right hits over the first curve's starting threshold.

    Curves may have been tested on different labels, so each is compared with the start on its own labels.
    """
    start = curves[0]
    start_threshold = threshold_of(start.settings)
    choices = []
    for curve in curves:
        point = curve.best()
        if point is None:
            continue
        if curve.labels is start.labels:
            before = start.points[start_threshold]
        else:
            outcomes = replay_labels(Decider(start.settings, embedders), curve.labels, questions)
            before = operating_point(outcomes, start_threshold)
        is_worse = point.right_rate < before.right_rate and point.wrong_rate >= before.wrong_rate
        if not is_worse:
            choices.append(_Choice(curve, point, before))
    return max(choices, key=lambda choice: choice.point.right_rate - choice.before.right_rate, default=None)


def _explain_no_change(curves: list[Curve], label_count: int, can_certify: bool, bound: ErrorBound) -> tuple[int, str]:
    """Return how many more labels would certify a setting if none of their hits were wrong, and a note for the user."""
    if any(curve.best() for curve in curves):
        return 0, f"No certified setting is better than the one that you started with. {_SETTINGS_KEPT}"

    counts = {(hits, wrong) for curve in curves for hits, wrong in curve.evidence if hits}
    if not can_certify or not counts:
        more = hits_needed(0, bound.max_wrong, bound.risk)
        if can_certify:
            cause = "None of the reworded questions in the labels is a hit, so there is nothing to measure."
        else:
            cause = "Only pairs that were drawn at random and labelled by a person can certify a setting."
        return more, f"{cause} Add at least {more:,} more labels, on pairs that are hits. {_SETTINGS_KEPT}"

    hit_factor = min(hits_needed(wrong, bound.max_wrong, bound.risk) / hits for hits, wrong in counts)
    # A longer log has more requests and also a fuller cache, so its hits grow faster than its length.
    growth_exponent = 1.5 if curves[0].labels.log else 1.0
    more = max(1, math.ceil(label_count * (hit_factor ** (1 / growth_exponent) - 1)))
    if all(wrong > bound.max_wrong * hits for hits, wrong in counts):
        cause = "No setting is safe, because each has too many wrong hits. Check those labels first."
    else:
        cause = "There are too few labels to certify a setting."
    advice = f"About {more:,} more labels would be enough, if none of them is a wrong hit."
    return more, f"{cause} {advice} {_SETTINGS_KEPT}"


def _notes_on_testing(labels: Labels, curve: Curve, settings: CacheSettings) -> list[str]:
    notes = []
    if curve.labels.size < labels.size:
        notes.append(
            f"These results were measured on {curve.labels.size:,} of your {labels.size:,} labels. "
            "Those labels were not used to train these settings."
        )
    if settings.judge:
        notes.append(
            "These results were measured without the judge, because it needs stored answers. "
            "The judge can only turn a hit into a miss."
        )
    return notes
