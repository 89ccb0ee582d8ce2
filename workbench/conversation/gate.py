"""The context gate: does a question need the conversation so far?"""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.config.conversation import GateSettings
from workbench.conversation.classifier import Features, features, read_classifier, tokens_of
from workbench.conversation.cues import cues, plain
from workbench.models.chat import Message, to_messages
from workbench.text.normalize import has_chinese, language_of
from workbench.text.sentences import search_terms

WEIGHTS = Path(__file__).with_name("gate.safetensors")
_READ = 600  # characters of each of the last two messages
_LONGEST = 400


class GateDecision(NamedTuple):
    """True if the history is needed. `probability` is that it is."""

    needed: bool
    probability: float
    reason: str

    def __bool__(self) -> bool:
        return self.needed


def gate_features(question: str, history: Sequence[Message]) -> Features:
    asked = plain(question)
    openings = [plain(str(message.get("content"))[:_READ]) for message in history[-2:]]
    was_asked = bool(history) and str(history[-1].get("content")).rstrip().endswith(("?", "？"))
    terms, theirs = set(search_terms(asked)), [set(search_terms(text)) for text in ["", "", *openings][-2:]]
    new = terms - theirs[0] - theirs[1]
    length = len(tokens_of(asked))
    measures = [
        *(float(bool(pattern.search(asked))) for pattern in cues("gate").values()),
        math.log(1 + length) - 2,
        math.log(1 + len(new)) - 1,
        *(len(terms & own) / max(len(terms), 1) for own in theirs),
        float(was_asked),
        float(was_asked and not asked.endswith("?")),
        *_specificity(asked),
    ]
    return features(question, measures)


def _specificity(asked: str) -> list[float]:
    """A question that stands alone names its subject, and subjects are rarer words."""
    import wordfreq

    if has_chinese(asked):
        import rjieba

        tagged = [(word, tag) for word, tag in rjieba.tag(asked) if word.isalnum()]
        names = sum(tag[:2] in ("nr", "ns", "nt", "nz", "en") for _, tag in tagged)
        known, words = wordfreq.get_frequency_dict("zh", "small"), [word for word, _ in tagged]
    else:
        names = len(re.findall(r"(?<=[\w,] )(?!I\b)[A-Z]", asked))
        known, words = wordfreq.get_frequency_dict("en", "small"), re.findall(r"[a-z]+", asked.lower())
    rarity = sorted((-math.log10(known.get(word, 5e-7)) - 3 for word in words), reverse=True) + [0.0] * 3
    return [min(names, 2) / 2, *(max(one, 0) / 2 for one in rarity[:3])]


def needs_history(question: str, history: Sequence[Message | str], gate: GateSettings | None = None) -> GateDecision:
    """When in doubt, the history is needed."""
    gate, messages = gate or GateSettings(), to_messages(history)
    if not all(
        isinstance(one, dict) and isinstance(one.get("content"), str) and one.get("role") != "tool" for one in messages
    ):
        return GateDecision(True, 1.0, "the history holds more than text")
    if len(question) > _LONGEST or (language_of(question) != "english" and not has_chinese(question)):
        return GateDecision(True, 1.0, "the gate reads only short questions in English and Chinese")
    if found := next(filter(None, (cue.search(plain(question)) for cue in cues("stays").values())), None):
        return GateDecision(True, 1.0, f"“{found[0].strip(', ?')}” refers to the conversation")
    classifier, seen = read_classifier(gate.weights or WEIGHTS), gate_features(question, messages)
    chance = classifier.probability(seen)
    needed = chance >= (classifier.threshold(seen.language) if gate.doubt is None else gate.doubt)
    return GateDecision(needed, chance, "it may be a follow-up" if needed else "it stands alone")
