"""`tune`: the setting with the most hits whose share of wrong hits is shown to be under a bound."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.cache.decision import Decider
from workbench.config.cache import DECISION_FIELDS, CacheSettings
from workbench.config.loading import config_of
from workbench.config.root import Config
from workbench.errors import InputError
from workbench.models.embedder import Embedders
from workbench.tuning.bound import check_bound, hits_needed
from workbench.tuning.curve import Curve, threshold_of, trace_curve
from workbench.tuning.labels import Labels, read_labels
from workbench.tuning.replay import EmbeddedQuestions, OperatingPoint, operating_point, replay_labels
from workbench.tuning.result import CONFIDENCE, Tuning

FEWEST_TO_LEARN = 200
# A log is replayed once for each threshold. Beyond this length, more of it adds time and little certainty.
_LONGEST_TEST = 3000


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
    """Tune on a path, a DataFrame or rows: pairs (`a, b, same`) or a log (`text, group`).

    `config` gives the settings to start from. `learn=False` moves the similarity threshold only. `fine_tune=True`
    trains the whole embedder as well as the adapter. If no setting can be certified, the start is kept.
    `trust_code=True` allows a `config` file that names Python code.
    """
    check_bound(max_wrong)
    given = read_labels(labels, columns)
    if not given.labelled:
        raise InputError(
            f"{given.source} has no labels: add or name a `group` column, or mark pairs with %semcache tune"
        )
    if fine_tune and not (learn and given.size >= FEWEST_TO_LEARN):
        raise InputError(f"fine-tuning needs learning to be on, and at least {FEWEST_TO_LEARN} labels")
    start = config_of(config, trust_code=trust_code)
    embedders = Embedders(start.cache.embedders)
    begun = start.cache.changed({"embedders": embedders.refs})
    plain = begun.changed({"learned": None, "threshold": max(begun.threshold, CacheSettings().threshold)})
    questions = EmbeddedQuestions(given.texts, embedders, begun)

    trusted = [at for at in range(given.size) if given.log or given.pairs[at].may_certify]
    learning = learn and given.size >= FEWEST_TO_LEARN and bool(trusted)
    risk = (1 - CONFIDENCE) / (1 + learning + bool(begun.learned))
    bound = (max_wrong, risk) if trusted else None
    held_out = _hold_out(given, trusted, questions) if learning else []
    # The plain threshold fits nothing, so every trusted label may test it.
    tested = given.only(
        held_out if learning and given.log and given.size > _LONGEST_TEST else trusted or range(given.size)
    )
    curves = [trace_curve(plain, tested, questions, embedders, bound)]
    if begun.learned:
        curves.insert(0, trace_curve(begun, tested, questions, embedders, bound))
    kept = curves[0]
    notes: list[str] = []
    if learning:
        fitting = given.only(sorted(set(range(given.size)) - set(held_out)))
        learned, notes = _learned_curve(
            plain, fitting, given.only(held_out), questions, embedders, (max_wrong, risk), fine_tune
        )
        curves += [learned] if learned else []

    def before(curve: Curve) -> OperatingPoint:
        if curve.labels is kept.labels:
            return kept.points[threshold_of(kept.settings)]
        return operating_point(
            replay_labels(Decider(kept.settings, embedders), curve.labels, questions), threshold_of(kept.settings)
        )

    # Curves may rest on different labels, so each is judged by its gain over the start on its own.
    offers = [(curve, best, before(curve)) for curve in curves if (best := curve.best())]
    offers = [offer for offer in offers if not _worse(offer[1], offer[2])]
    if offers:
        curve, point, was = max(offers, key=lambda offer: offer[1].right_rate - offer[2].right_rate)
        if curve is not curves[-1] or not notes:
            notes = ["Learning was tried, and certified no more hits than this."] if learning else []
        return Tuning(start, curve, point, was, given.size, max_wrong, (*notes, *_remarks(given, curve, begun)))
    more, why = _shortfall(curves, given.size, bool(trusted), max_wrong, risk)
    return Tuning(
        start, kept, before(kept), before(kept), given.size, max_wrong, (why, *_remarks(given, kept, begun)), more
    )


def unfitted(config: Config) -> Config:
    """Return the default settings with the decision of `config`, but without any exported weights.

    Those weights may have been fitted to the labels that are about to test them, which would certify too much.
    """
    defaults = Config()
    changes = {f"cache.{name}": getattr(config.cache, name) for name in DECISION_FIELDS if name != "learned"}
    if any(ref.sha256 for _, ref in config.cache.embedders):
        del changes["cache.embedders"]
    if config.cache.entailment.sha256:
        del changes["cache.entailment"]
    return defaults.changed(changes)


def _worse(point: OperatingPoint, before: OperatingPoint) -> bool:
    return point.right_rate < before.right_rate and point.wrong_rate >= before.wrong_rate


def _hold_out(labels: Labels, trusted: list[int], questions: EmbeddedQuestions) -> list[int]:
    """Half of the trusted labels, at random. All copies of a wording, or of a pair, fall on one side."""
    copies: dict[frozenset[str], list[int]] = {}
    for at in trusted:
        texts = labels.pairs[at][:2] if labels.pairs else labels.log[at][:1]
        copies.setdefault(frozenset(questions[text].wording for text in texts), []).append(at)
    groups, wanted = (
        list(copies.values()),
        min(len(trusted), labels.size // 2, _LONGEST_TEST if labels.log else labels.size),
    )
    held: list[int] = []
    for drawn in np.random.default_rng(0).permutation(len(groups)):
        if len(held) < wanted:
            held += groups[drawn]
    return sorted(held)


def _learned_curve(
    settings: CacheSettings,
    fitting: Labels,
    held_out: Labels,
    questions: EmbeddedQuestions,
    embedders: Embedders,
    bound: tuple[float, float],
    fine_tune: bool,
) -> tuple[Curve | None, list[str]]:
    from workbench.tuning import learning, training

    notes = []
    if fine_tune:
        # The score must be calibrated on labels that the embedder has not seen.
        half, fitting = fitting.only(range(0, fitting.size, 2)), fitting.only(range(1, fitting.size, 2))
        for language, ref in settings.embedders:
            if (own := learning.in_language(half, questions, language)).size >= learning.FEWEST:
                settings = settings.changed({f"embedders.{language}": training.fine_tuned(ref, own)})
                notes.append(f"Fine-tuned the {language} embedder on {own.size:,} labels.")
        embedders = Embedders(settings.embedders)
        questions = EmbeddedQuestions(fitting.texts + held_out.texts, embedders, settings)
    learned, choices = learning.learn(fitting, questions, Decider(settings, embedders), bound[0])
    if learned is None:
        return None, []
    return trace_curve(settings.changed({"learned": learned}), held_out, questions, embedders, bound), notes + choices


def _shortfall(curves: list[Curve], labels: int, trusted: bool, max_wrong: float, risk: float) -> tuple[int, str]:
    """How many more labels it would take, if none of their hits were wrong, and a note that says so."""
    kept = "The starting settings are kept."
    if any(curve.best() for curve in curves):
        return 0, f"No certified setting does better than the start. {kept}"
    counts = {count for curve in curves for count in curve.evidence if count[0]} if trusted else set()
    if not counts:
        more = hits_needed(0, max_wrong, risk)
        cause = (
            "No rewording among the labels hits" if trusted else "Only a person's labels on random pairs can certify"
        )
        return more, f"{cause}: at least {more:,} more labels are needed, on pairs that hit. {kept}"
    # A longer log has more requests and also a fuller cache, so its hits grow faster than its length.
    growth = 1.5 if curves[0].labels.log else 1.0
    factor = min(hits_needed(wrong, max_wrong, risk) / hits for hits, wrong in counts) ** (1 / growth)
    more = max(1, math.ceil(labels * (factor - 1)))
    hopeless = all(wrong > max_wrong * hits for hits, wrong in counts)
    cause = "No setting is safe: each has too many wrong hits" if hopeless else "Too few labels"
    return more, f"{cause}. It takes about {more:,} more labels, with no further wrong hit. {kept}"


def _remarks(given: Labels, curve: Curve, settings: CacheSettings) -> list[str]:
    remarks = []
    if curve.labels.size < given.size:
        remarks.append(f"Figures are from {curve.labels.size:,} of {given.size:,} labels, which fitted nothing.")
    if settings.judge:
        remarks.append(
            "The judge needs stored answers, so these figures are without it. It can only turn a hit into a miss."
        )
    return remarks
