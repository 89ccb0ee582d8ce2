"""Fits the prompt-injection classifier. Run `python -m training.injection` in the repository root.

The examples in injection.jsonl are model-written and model-labelled. About two thirds are composed from templates.
"""

import json

from training.examples import FOLDER
from workbench.agent.injection import WEIGHTS, command_features, parts_of
from workbench.conversation.classifier import Classifier


def fit_injection() -> Classifier:
    """Fit the classifier to all examples. The agent uses fixed probabilities, and not the fitted thresholds."""
    rows = map(json.loads, (FOLDER / "injection.jsonl").read_text(encoding="utf-8").splitlines())
    examples = [(command_features(parts_of(row["text"])[0]), row["injection"], 1.0) for row in rows]
    classifier, _ = Classifier.fit(examples, recall=0.9)
    return classifier


if __name__ == "__main__":
    WEIGHTS.write_bytes(fit_injection().to_bytes())
