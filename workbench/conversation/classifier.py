"""A small classifier of short texts: logistic regression on hashed words, an embedding, and given measures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from workbench._core.vectors import unit
from workbench.config.models import EmbedderSettings
from workbench.errors import ConfigError, first_line
from workbench.models.embedder import Embedders, OnnxEmbedder, embedding_input
from workbench.models.linear import feature_matrix, hash_features, ngrams, tokenize
from workbench.text.normalize import Language, language_of

_BUCKETS = 2**13
_LONGEST = 400
_EMBEDDING_SCALE, _WORD_SCALE, _STRENGTH = 2.0, 0.5, 3.0
_FOLDS = 5


class Features(NamedTuple):
    language: Language
    words: list[int]
    measures: NDArray[np.float32]


@cache
def _embedders() -> Embedders:
    """Always the default ones, which the weights belong to."""
    return Embedders(EmbedderSettings())


def tokens_of(text: str) -> list[str]:
    return tokenize(text[:_LONGEST])


def features(text: str, measures: Sequence[float] = ()) -> Features:
    words = hash_features(ngrams(tokens_of(text)), _BUCKETS)
    language = language_of(text[:_LONGEST])
    encoded = cast("OnnxEmbedder", _embedders().of(language)).tokens(embedding_input(text[:_LONGEST]))
    return Features(language, words, np.concatenate([*_pooled(encoded), [*measures, 1]], dtype=np.float32))


def _pooled(tokens: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """The mean tells the topic. Whether a sentence is whole shows more in the spread of its tokens, and in its ends."""
    mean, lengths = tokens.mean(axis=0), np.linalg.norm(tokens, axis=1)
    spread, ends = [mean, tokens.max(axis=0) - mean, tokens.std(axis=0)], tokens[[0, 1, -2, -1]] - mean
    sizes = [(length := np.linalg.norm(mean)) / 3, lengths.max() / 5, length / lengths.mean() * 3]
    return [
        *(_EMBEDDING_SCALE * unit(np.array(spread)).astype(np.float32)),
        *unit(ends).astype(np.float32),
        np.array(sizes),
    ]


@dataclass(frozen=True)
class Classifier:
    """For each language the weights, and as `LANGUAGE.threshold` the least probability that counts as a yes."""

    tensors: dict[str, NDArray[np.float32]]

    def probability(self, seen: Features) -> float:
        weights = self.tensors[seen.language]
        logit = _WORD_SCALE * weights[seen.words].sum() + weights[_BUCKETS:] @ seen.measures
        return float(1 / (1 + np.exp(-logit)))

    def threshold(self, language: Language) -> float:
        return float(self.tensors[f"{language}.threshold"][0])

    @classmethod
    def fit(cls, examples: Sequence[tuple[Features, bool, float]], recall: float) -> tuple[Self, list[float]]:
        """From (features, label, weight). Each threshold lets `recall` of the cross-validated positives through.
        Also returns those probabilities."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import StratifiedKFold, cross_val_predict

        tensors, held_out = dict[str, NDArray[np.float32]](), np.zeros(len(examples))
        for language in sorted({seen.language for seen, _, _ in examples}):
            places = [at for at, example in enumerate(examples) if example[0].language == language]
            own, labels, weights = zip(*(examples[at] for at in places), strict=True)
            table = feature_matrix([seen.words for seen in own], _BUCKETS, _WORD_SCALE, [seen.measures for seen in own])
            model = LogisticRegression(
                C=_STRENGTH, fit_intercept=False, solver="liblinear", dual=True, max_iter=2000, tol=0.01, random_state=0
            )
            folds, given = StratifiedKFold(_FOLDS, shuffle=True, random_state=0), {"sample_weight": np.array(weights)}
            held_out[places] = cross_val_predict(model, table, labels, cv=folds, method="predict_proba", params=given)[
                :, 1
            ]
            least = np.quantile(held_out[places][np.array(labels)], 1 - recall)
            tensors[language] = model.fit(table, labels, **given).coef_[0].astype(np.float32)
            tensors[f"{language}.threshold"] = np.array([least], np.float32)
        return cls(tensors), held_out.tolist()

    def to_bytes(self) -> bytes:
        return save(self.tensors, {"format": "1"})


@cache
def read_classifier(file: str | Path) -> Classifier:
    try:
        tensors = load_file(file)
        return Classifier(
            {name: tensors[name] for own in ("english", "multilingual") for name in (own, f"{own}.threshold")}
        )
    except (OSError, KeyError, SafetensorError) as error:
        raise ConfigError(f"cannot read the weights {Path(file).name}: {first_line(error)}") from None
