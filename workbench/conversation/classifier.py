"""A small text classifier: logistic regression on hashed n-grams, an embedding, and hand-made features.

The context gate, fact extraction and prompt-injection detection each have their own weights for it. Users export
weights that they have trained, so the features and their order are part of a stored format.
"""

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

_HASH_BUCKETS = 2**13
_MAX_CHARACTERS = 400
_EMBEDDING_SCALE = 2.0
_NGRAM_SCALE = 0.5
_INVERSE_REGULARISATION = 3.0
_FOLDS = 5


class Features(NamedTuple):
    """What the classifier sees of one text.

    Attributes:
        language: Selects the weights.
        ngram_buckets: The hash bucket of each n-gram.
        dense: The pooled embedding, the caller's extra features, and a constant 1 for the intercept.
    """

    language: Language
    ngram_buckets: list[int]
    dense: NDArray[np.float32]


TrainingExample = tuple[Features, bool, float]  # The features, the label, and the example's weight.


@cache
def _default_embedders() -> Embedders:
    """The weights were trained on the default embedders, so those are used whatever the settings say."""
    return Embedders(EmbedderSettings())


def tokens_of(text: str) -> list[str]:
    """Return the tokens of the part of a text that the classifier reads."""
    return tokenize(text[:_MAX_CHARACTERS])


def features(text: str, extra: Sequence[float] = ()) -> Features:
    """Return the features of a text, including the `extra` ones that the caller has computed."""
    text = text[:_MAX_CHARACTERS]
    ngram_buckets = hash_features(ngrams(tokenize(text)), _HASH_BUCKETS)
    language = language_of(text)
    embedder = cast("OnnxEmbedder", _default_embedders().of(language))
    token_vectors = embedder.tokens(embedding_input(text))
    dense = np.concatenate([*_pool(token_vectors), [*extra, 1]], dtype=np.float32)
    return Features(language, ngram_buckets, dense)


def _pool(token_vectors: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """The mean gives the topic. Whether a sentence is complete shows more in its tokens' spread, and in its ends."""
    mean = token_vectors.mean(axis=0)
    statistics = np.array([mean, token_vectors.max(axis=0) - mean, token_vectors.std(axis=0)])
    ends = token_vectors[[0, 1, -2, -1]] - mean
    mean_norm = np.linalg.norm(mean)
    token_norms = np.linalg.norm(token_vectors, axis=1)
    norms = [mean_norm / 3, token_norms.max() / 5, mean_norm / token_norms.mean() * 3]
    return [
        *(_EMBEDDING_SCALE * unit(statistics).astype(np.float32)),
        *unit(ends).astype(np.float32),
        np.array(norms),
    ]


@dataclass(frozen=True)
class Classifier:
    """A binary classifier. `tensors` holds each language's weights, and its threshold as `LANGUAGE.threshold`."""

    tensors: dict[str, NDArray[np.float32]]

    def probability(self, sample: Features) -> float:
        """Return the probability that the text is a positive."""
        weights = self.tensors[sample.language]
        logit = _NGRAM_SCALE * weights[sample.ngram_buckets].sum() + weights[_HASH_BUCKETS:] @ sample.dense
        return float(1 / (1 + np.exp(-logit)))

    def threshold(self, language: Language) -> float:
        """Return the minimum probability that counts as a positive."""
        return float(self.tensors[f"{language}.threshold"][0])

    @classmethod
    def fit(cls, examples: Sequence[TrainingExample], recall: float) -> tuple[Self, list[float]]:
        """Fit weights for each language, with a threshold that reaches `recall` in cross-validation.

        Returns:
            The classifier, and the cross-validated probability of each example.
        """
        tensors: dict[str, NDArray[np.float32]] = {}
        probabilities = np.zeros(len(examples))
        languages = [sample.language for sample, _, _ in examples]
        for language in sorted(set(languages)):
            indices = [index for index, other in enumerate(languages) if other == language]
            subset = [examples[index] for index in indices]
            weights, cross_validated = _fit_language(subset)
            is_positive = np.array([label for _, label, _ in subset])
            threshold = np.quantile(cross_validated[is_positive], 1 - recall)
            probabilities[indices] = cross_validated
            tensors[language] = weights
            tensors[f"{language}.threshold"] = np.array([threshold], np.float32)
        return cls(tensors), probabilities.tolist()

    def to_bytes(self) -> bytes:
        """Return the weights in the safetensors format."""
        return save(self.tensors, {"format": "1"})


def _fit_language(examples: list[TrainingExample]) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Return the fitted weights, and the cross-validated probability of each example."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    samples, labels, example_weights = zip(*examples, strict=True)
    buckets = [sample.ngram_buckets for sample in samples]
    matrix = feature_matrix(buckets, _HASH_BUCKETS, _NGRAM_SCALE, [sample.dense for sample in samples])
    model = LogisticRegression(
        C=_INVERSE_REGULARISATION,
        fit_intercept=False,
        solver="liblinear",
        dual=True,
        max_iter=2000,
        tol=0.01,
        random_state=0,
    )
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    fit_arguments = {"sample_weight": np.array(example_weights)}
    probabilities = cross_val_predict(model, matrix, labels, cv=folds, method="predict_proba", params=fit_arguments)
    model.fit(matrix, labels, **fit_arguments)
    return model.coef_[0].astype(np.float32), probabilities[:, 1].astype(np.float64)


@cache
def read_classifier(file: str | Path) -> Classifier:
    """Load a classifier from a safetensors file. Raises `ConfigError` if the file is unreadable or incomplete."""
    names = ("english", "english.threshold", "multilingual", "multilingual.threshold")
    try:
        tensors = load_file(file)
        return Classifier({name: tensors[name] for name in names})
    except (OSError, KeyError, SafetensorError) as error:
        raise ConfigError(f"cannot read the weights {Path(file).name}: {first_line(error)}") from None
