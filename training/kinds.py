"""Fits the classifiers of `workbench.cache.classifiers`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from training.examples import answer_examples, question_examples
from workbench.cache.classifiers import ANSWER_KINDS, BUCKETS, QUESTION_KINDS, answer_features, question_features
from workbench.config import parts
from workbench.models.embed import Embedders
from workbench.models.linear import feature_matrix
from workbench.text.normal import Language
from workbench.vectors import Vectors

LANGUAGES: dict[str, Language] = {"english": "english", "chinese": "multilingual"}

# The larger a feature's scale is, the less its weight is penalised.
_WORD_SCALE = 0.4
_EMBEDDING_SCALE = 3.0
_INVERSE_PENALTY = 3.0


def fit(
    features: Sequence[list[int]], labels: Sequence[int], vectors: Sequence[Vectors] | None = None
) -> NDArray[np.float16]:
    """Fit one model, and return its weights: a row for each bucket, for each embedding dimension and for the bias."""
    dense = _EMBEDDING_SCALE * np.array(vectors or [[]] * len(features), np.float32)
    model = LogisticRegression(C=_INVERSE_PENALTY, max_iter=500)
    model.fit(feature_matrix(features, BUCKETS, _WORD_SCALE, list(dense)), labels)
    weights = model.coef_.T
    rows = [_WORD_SCALE * weights[:BUCKETS], _EMBEDDING_SCALE * weights[BUCKETS:], model.intercept_]
    return np.ascontiguousarray(np.vstack(rows), np.float16)


def fit_answers() -> NDArray[np.float16]:
    """Fit the model that tells answers from failures and refusals."""
    examples = answer_examples()
    features = [answer_features(example.text) for example in examples]
    return fit(features, [ANSWER_KINDS.index(example.kind) for example in examples])


def fit_all() -> dict[str, NDArray[np.float16]]:
    """Fit every model, and return the weights by the names that the classifiers load them with."""
    embedders = Embedders(parts.Embedders())
    models = {"answers": fit_answers()}
    for name, language in LANGUAGES.items():
        examples = question_examples(name)
        features = [question_features(example.text) for example in examples]
        labels = [QUESTION_KINDS.index(example.kind) for example in examples]
        vectors = embedders.read_as(language, [example.text for example in examples])
        models[f"{language}.words"] = fit(features, labels)
        models[f"{language}.embedded"] = fit(features, labels, vectors)
    return models
