"""Training the context gate on a user's labels."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from workbench._core.outputs import write_output
from workbench._core.progress import progress
from workbench._core.tables import parse_boolean, read_records, text_of
from workbench.config.conversation import GateSettings
from workbench.conversation import gate
from workbench.conversation.classifier import Classifier, TrainingExample
from workbench.errors import InputError
from workbench.models.chat import Message, to_messages
from workbench.models.hub import home

_COLUMNS = {
    "question": ("question", "text", "query", "message", "问题"),
    "history": ("history", "context", "previous", "conversation", "历史", "上文"),
    "needs": ("needs", "needshistory", "followup", "isfollowup", "label", "需要上文", "追问", "标签"),
}
_RECALL = 0.996
_USER_LABEL_WEIGHT = 3.0


@dataclass(frozen=True, repr=False)
class GateTraining:
    """A trained gate, and how it does on the user's labels in cross-validation.

    Attributes:
        gate: The value for the setting `gate`.
        kept: For how many follow-ups it keeps the history, and how many follow-ups there are.
        dropped: For how many stand-alone questions it drops the history, and how many of those there are.
    """

    gate: GateSettings
    kept: tuple[int, int]
    dropped: tuple[int, int]

    def __repr__(self) -> str:
        kept, follow_ups = self.kept
        dropped, stand_alone = self.dropped
        return (
            f"Cross-validated on your labels, the gate keeps the history for {kept:,} of {follow_ups:,} follow-ups, "
            f"and drops it for {dropped:,} of {stand_alone:,} questions that stand alone."
        )


def train_gate(labels: Any) -> GateTraining:
    """Train the context gate on your labels, together with the built-in examples.

    Args:
        labels: A path, a DataFrame or rows, with the columns `question`, `history` and `needs`. A history is text, or
            a JSON list of texts or messages. `needs` is yes if the question needs that history, and no otherwise.

    Returns:
        The result. Pass its `gate` as the cache's setting `gate`.

    Raises:
        InputError: The labels cannot be read, or the weights cannot be saved.
    """
    user_examples = _read_examples(labels, _USER_LABEL_WEIGHT, "Reading labels")
    classifier, probabilities = Classifier.fit(user_examples + _built_in_examples(), _RECALL)

    weights = classifier.to_bytes()
    sha256 = hashlib.sha256(weights).hexdigest()
    path = home() / "learned" / f"gate.{sha256[:16]}.safetensors"
    write_output(path, weights, (".safetensors",))

    follow_up_is_kept = []
    stand_alone_is_dropped = []
    for (sample, needs, _), probability in zip(user_examples, probabilities, strict=False):
        keeps_history = probability >= classifier.threshold(sample.language)
        if needs:
            follow_up_is_kept.append(keeps_history)
        else:
            stand_alone_is_dropped.append(not keeps_history)
    return GateTraining(
        gate=GateSettings(weights=str(path), sha256=sha256),
        kept=(sum(follow_up_is_kept), len(follow_up_is_kept)),
        dropped=(sum(stand_alone_is_dropped), len(stand_alone_is_dropped)),
    )


def fit_built_in_gate() -> Classifier:
    """Fit the gate to the built-in examples alone. They ship with the package because `train_gate` adds to them."""
    classifier, _ = Classifier.fit(_built_in_examples(), _RECALL)
    return classifier


def read_gate_labels(source: Any) -> list[tuple[str, list[Message], bool]]:
    """Return each label's question, its history, and whether it needs that. Raises `InputError` for a bad row."""
    table, rows = read_records(source, _COLUMNS, list(_COLUMNS))
    labels = []
    for row_number, row in rows:
        question = text_of(row["question"])
        needs = parse_boolean(row["needs"])
        if needs is None or not question:
            raise table.error(row_number, "expected a question, and yes or no for whether it needs the history")
        try:
            history = to_messages(_parse_history(row["history"]))
        except (ValueError, InputError):
            raise table.error(row_number, "the history should be text, or a JSON list of texts or messages") from None
        labels.append((question, history, needs))
    return labels


def _parse_history(cell: Any) -> Any:
    if isinstance(cell, list):
        return cell
    if isinstance(cell, str) and cell.lstrip().startswith(('["', "[{", "[]")):
        return json.loads(cell)
    return [text_of(cell)]


def _built_in_examples() -> list[TrainingExample]:
    return _read_examples(gate.WEIGHTS.with_suffix(".jsonl"), 1, "Reading the built-in examples")


def _read_examples(source: Any, weight: float, progress_title: str) -> list[TrainingExample]:
    labels = progress(read_gate_labels(source), progress_title)
    return [(gate.gate_features(question, history), needs, weight) for question, history, needs in labels]
