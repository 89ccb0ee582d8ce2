"""Fits the classifiers of `workbench.cache.classifiers`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from training.examples import answer_examples, question_examples
from workbench.cache.classifiers import ANSWER_BUCKETS, ANSWER_KINDS, answer_features
from workbench.models.linear import feature_matrix
from workbench.text.normalize import Language

LANGUAGES: dict[str, Language] = {"english": "english", "chinese": "multilingual"}


def fit_answers() -> NDArray[np.float16]:
    """Fit the logistic regression for answers, and return its weights: a row for each bucket, then the bias."""
    examples = answer_examples()
    features = [answer_features(example.text) for example in examples]
    table = feature_matrix(features, ANSWER_BUCKETS, 1.0, [np.ones(1, np.float32)] * len(features))
    model = LogisticRegression(C=0.5, fit_intercept=False, max_iter=500)
    model.fit(table, [ANSWER_KINDS.index(example.kind) for example in examples])
    return np.ascontiguousarray(model.coef_.T, np.float16)


def fit_all() -> dict[str, NDArray[Any]]:
    """Fit every model, and return the tensors by the names that the classifiers load them with."""
    from training.network import fit_questions  # Only this function needs PyTorch, which is slow to import.

    tensors: dict[str, NDArray[Any]] = {"answers": fit_answers()}
    for file_name, language in LANGUAGES.items():
        for name, tensor in fit_questions(question_examples(file_name), language).items():
            tensors[f"{language}.{name}"] = tensor
    return tensors
