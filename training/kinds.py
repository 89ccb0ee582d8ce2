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
MODELS = (*LANGUAGES, "answers")


def fit_answers() -> NDArray[np.float16]:
    """Fit the logistic regression for answers, and return its weights: a row for each bucket, then the bias."""
    examples = answer_examples()
    features = [answer_features(example.text) for example in examples]
    table = feature_matrix(features, ANSWER_BUCKETS, 1.0, [np.ones(1, np.float32)] * len(features))
    model = LogisticRegression(C=2, class_weight="balanced", fit_intercept=False, max_iter=500)
    model.fit(table, [ANSWER_KINDS.index(example.kind) for example in examples])
    return np.ascontiguousarray(model.coef_.T, np.float16)


def fit_model(model: str) -> dict[str, NDArray[Any]]:
    """Fit one of `MODELS`, and return its tensors by the names that the classifiers load them with."""
    if model == "answers":
        return {"answers": fit_answers()}
    from training.network import fit_questions  # Only the questions need PyTorch, which is slow to import.

    language = LANGUAGES[model]
    tensors = fit_questions(question_examples(model), language)
    return {f"{language}.{name}": tensor for name, tensor in tensors.items()}
