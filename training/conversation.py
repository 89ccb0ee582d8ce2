"""Fits the context gate, and the classifier that finds lasting statements for the conversation memory."""

import json
from pathlib import Path

from training.examples import FOLDER
from workbench.conversation import fact_extraction, gate
from workbench.conversation.classifier import Classifier, features
from workbench.conversation.gate_training import fit_built_in_gate

_STATEMENT_RECALL = 0.985


def fit_conversation() -> dict[Path, Classifier]:
    """Fit both classifiers, and return each by the file that its weights belong in."""
    lines = (FOLDER / "statements.jsonl").read_text(encoding="utf-8").splitlines()
    examples = [(features(row["text"]), row["lasting"], 1.0) for row in map(json.loads, lines)]
    statement_classifier, _ = Classifier.fit(examples, _STATEMENT_RECALL)
    return {gate.WEIGHTS: fit_built_in_gate(), fact_extraction.WEIGHTS: statement_classifier}
