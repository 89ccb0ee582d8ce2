"""The context gate, which decides whether a question needs the conversation history."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.config.conversation import GateSettings
from workbench.conversation.classifier import Features, features, read_classifier, tokens_of
from workbench.conversation.cues import cues, normalise_for_cues
from workbench.models.chat import Message, to_messages
from workbench.text.normalize import has_chinese, language_of
from workbench.text.sentences import search_terms

WEIGHTS = Path(__file__).with_name("gate.safetensors")
_MAX_MESSAGE_CHARACTERS = 600
_MAX_QUESTION_CHARACTERS = 400
_NAME_TAGS = ("nr", "ns", "nt", "nz", "en")  # These are jieba's tags for proper nouns and English words.
_UNKNOWN_WORD_FREQUENCY = 5e-7


class GateDecision(NamedTuple):
    """What the gate decided. It is true as a boolean if the history is needed.

    Attributes:
        needed: Whether the history is kept.
        probability: The probability that the question needs the history.
        reason: Why, in words.
    """

    needed: bool
    probability: float
    reason: str

    def __bool__(self) -> bool:
        return self.needed


def needs_history(question: str, history: Sequence[Message | str], gate: GateSettings | None = None) -> GateDecision:
    """Decide whether a question needs the conversation so far. When in doubt, it does.

    Args:
        question: The new question.
        history: The earlier messages, oldest first, as chat messages or as texts.
        gate: Settings such as those from `train_gate`. The default is the built-in gate.

    Returns:
        A decision that is true if the history is needed.

    Raises:
        ConfigError: The gate's weights cannot be read.
    """
    gate = gate or GateSettings()
    messages = to_messages(history)
    if not all(map(_is_text_message, messages)):
        return GateDecision(True, 1.0, "the history holds more than text")
    is_supported_language = language_of(question) == "english" or has_chinese(question)
    if len(question) > _MAX_QUESTION_CHARACTERS or not is_supported_language:
        return GateDecision(True, 1.0, "the gate reads only short questions in English and Chinese")
    normalised = normalise_for_cues(question)
    for pattern in cues("stays").values():
        if match := pattern.search(normalised):
            return GateDecision(True, 1.0, f"“{match[0].strip(', ?')}” refers to the conversation")

    classifier = read_classifier(gate.weights or WEIGHTS)
    sample = gate_features(question, messages)
    probability = classifier.probability(sample)
    threshold = classifier.threshold(sample.language) if gate.doubt is None else gate.doubt
    if probability >= threshold:
        return GateDecision(True, probability, "it may be a follow-up")
    return GateDecision(False, probability, "it stands alone")


def _is_text_message(message: Message) -> bool:
    return isinstance(message, dict) and isinstance(message.get("content"), str) and message.get("role") != "tool"


def gate_features(question: str, history: Sequence[Message]) -> Features:
    """Return what the gate's classifier sees. Exported weights depend on these features and on their order."""
    normalised = normalise_for_cues(question)
    terms = set(search_terms(normalised))
    second_last_terms = _message_terms(history[-2]) if len(history) >= 2 else set()
    last_terms = _message_terms(history[-1]) if history else set()
    new_terms = terms - second_last_terms - last_terms
    follows_question = bool(history) and str(history[-1].get("content")).rstrip().endswith(("?", "？"))
    extra = [
        *(float(bool(pattern.search(normalised))) for pattern in cues("gate").values()),
        math.log(1 + len(tokens_of(normalised))) - 2,
        math.log(1 + len(new_terms)) - 1,
        len(terms & second_last_terms) / max(len(terms), 1),
        len(terms & last_terms) / max(len(terms), 1),
        float(follows_question),
        float(follows_question and not normalised.endswith("?")),
        *_specificity(normalised),
    ]
    return features(question, extra)


def _message_terms(message: Message) -> set[str]:
    opening = str(message.get("content"))[:_MAX_MESSAGE_CHARACTERS]
    return set(search_terms(normalise_for_cues(opening)))


def _specificity(question: str) -> list[float]:
    """Measure the number of names and the rarity of the three rarest words.

    A question that stands alone names its subject, and subjects tend to be names or rare words.
    """
    import wordfreq

    if has_chinese(question):
        import rjieba

        tagged = [(word, tag) for word, tag in rjieba.tag(question) if word.isalnum()]
        words = [word for word, _ in tagged]
        name_count = sum(tag[:2] in _NAME_TAGS for _, tag in tagged)
        frequencies = wordfreq.get_frequency_dict("zh", "small")
    else:
        words = re.findall(r"[a-z]+", question.lower())
        name_count = len(re.findall(r"(?<=[\w,] )(?!I\b)[A-Z]", question))
        frequencies = wordfreq.get_frequency_dict("en", "small")
    rarities = [-math.log10(frequencies.get(word, _UNKNOWN_WORD_FREQUENCY)) - 3 for word in words]
    rarest = [*sorted(rarities, reverse=True), 0.0, 0.0, 0.0][:3]
    return [min(name_count, 2) / 2, *(max(rarity, 0) / 2 for rarity in rarest)]
