"""Training the gate on a user's labels."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from workbench._core.outputs import write_output
from workbench._core.progress import progress
from workbench._core.tables import parse_boolean, read_records, text_of
from workbench.config.conversation import GateSettings
from workbench.conversation import gate
from workbench.conversation.classifier import Classifier, Features
from workbench.errors import InputError
from workbench.models.chat import Message, to_messages
from workbench.models.hub import home

_COLUMNS = {
    "question": ("question", "text", "query", "message", "问题"),
    "history": ("history", "context", "previous", "conversation", "历史", "上文"),
    "needs": ("needs", "needshistory", "followup", "isfollowup", "label", "需要上文", "追问", "标签"),
}
_GATE_RECALL = 0.996
_OWN_WEIGHT = 3.0


@dataclass(frozen=True, repr=False)
class GateTraining:
    """The counts are (right, of), for the user's labels, each judged by a model that was not fitted to it."""

    gate: GateSettings
    kept: tuple[int, int]
    dropped: tuple[int, int]

    def __repr__(self) -> str:
        return (
            "Cross-validated on your labels, the gate keeps the history for {:,} of {:,} follow-ups, "
            "and drops it for {:,} of {:,} questions that stand alone.".format(*self.kept, *self.dropped)
        )


def read_gate_labels(source: Any) -> list[tuple[str, list[Message], bool]]:
    table, rows = read_records(source, _COLUMNS, list(_COLUMNS))
    labels = []
    for number, row in rows:
        needs, history = parse_boolean(row["needs"]), row["history"]
        if needs is None or not text_of(row["question"]):
            raise table.error(number, "expected a question, and yes or no for whether it needs the history")
        try:
            listed = isinstance(history, str) and history.lstrip().startswith(('["', "[{", "[]"))
            turns = json.loads(history) if listed else history if isinstance(history, list) else [text_of(history)]
            labels.append((text_of(row["question"]), to_messages(turns), needs))
        except (ValueError, InputError):
            raise table.error(number, "the history should be text, or a JSON list of texts or messages") from None
    return labels


def _examples(source: Any, weight: float = 1) -> list[tuple[Features, bool, float]]:
    labels = progress(read_gate_labels(source), "Reading the built-in examples" if weight == 1 else "Reading labels")
    return [(gate.gate_features(question, history), needs, weight) for question, history, needs in labels]


def train_gate(labels: Any) -> GateTraining:
    """Fit to a file, DataFrame or rows with `question`, `history` and `needs`, on top of the built-in examples."""
    own = _examples(labels, _OWN_WEIGHT)
    classifier, chances = Classifier.fit(own + _examples(gate.WEIGHTS.with_suffix(".jsonl"), 1), _GATE_RECALL)
    sha256 = hashlib.sha256(data := classifier.to_bytes()).hexdigest()
    write_output(file := home() / "learned" / f"gate.{sha256[:16]}.safetensors", data, (".safetensors",))
    kept = [
        (needs, chance >= classifier.threshold(seen.language))
        for (seen, needs, _), chance in zip(own, chances, strict=False)
    ]
    counts = ((kept.count((needs, needs)), sum(one[0] == needs for one in kept)) for needs in (True, False))
    return GateTraining(GateSettings(weights=str(file), sha256=sha256), *counts)


def fit_built_in_gate() -> Classifier:
    """Fit the gate to the built-in examples alone. They ship with the package because `train_gate` adds to them."""
    return Classifier.fit(_examples(gate.WEIGHTS.with_suffix(".jsonl"), 1), _GATE_RECALL)[0]
