"""Whether an answer says what an expected answer says: right, wrong or unsure.

The expected answer decides how the two are compared. "Yes" and "No" are compared with the answer's polarity, a value
or a short phrase with what the answer asserts, and a longer text by entailment.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Literal

from workbench.config.models import EntailmentSettings
from workbench.models.answer_similarity import contradicts, similarity
from workbench.models.embedder import Embedders
from workbench.models.entailment import load_entailment_model
from workbench.text.clauses import Sentence, abstains, cue, is_negated, is_unfavourable, plain, sentences_of, stance_of
from workbench.text.english import as_statement
from workbench.text.lexical_match import admits_ignorance
from workbench.text.mentions import Mention, ambiguity, content_words, find_word, names_something_else, shared_terms
from workbench.text.normalize import has_chinese
from workbench.text.polarity import denies_topic, echoed_polarity, explanation_of, stated_polarities
from workbench.text.quantities import Quantity, quantities_in
from workbench.text.sentences import Range, occurrences, search_terms
from workbench.text.terms import Term
from workbench.text.tokenize import tokenize

Outcome = Literal["right", "wrong", "unsure"]

_BEST_FIRST: tuple[Outcome, ...] = ("right", "unsure", "wrong")
_MAX_PHRASE_WORDS = 6  # An expected answer with more content words is compared as sentences.
_MAX_SENTENCES = 60
_ENTAILED = 0.85
_CONTRADICTED = 0.9
_RELATED = 0.5  # Below this similarity two texts are about different things.
_SAME_SENTENCE = 0.6  # A sentence with this share of the expected terms is about the same fact.
_FIRST_PERSON = re.compile(r"\b(?:i|we|sorry|please)\b|我|抱歉|请", re.IGNORECASE)
_STANCE_REASONS = {
    "denied": "it denies the expected answer",
    "former": "it gives the expected answer as an earlier state",
}


@dataclass(frozen=True)
class AnswerMatch:
    """The outcome of a comparison, and the reason for it in words.

    "unsure" means that the answer does not commit itself, or that the comparison cannot tell. Callers should count it
    neither as agreement nor as disagreement.
    """

    outcome: Outcome
    reason: str


class AnswerMatcher:
    """Compares answers by meaning, in English and Chinese.

    The models load on first use. The entailment model reads only English, so a Chinese answer in other words than
    the expected ones is "unsure".

    Args:
        embedders: Tell an unrelated answer from a possible rewording.
        entailment: The entailment model.
    """

    def __init__(self, embedders: Embedders, entailment: EntailmentSettings) -> None:
        self._embedders = embedders
        self._entailment = entailment

    def match(self, answer: str, expected: str, question: str = "") -> AnswerMatch:
        """Compare an answer with one expected answer.

        Args:
            answer: The text to judge.
            expected: A value, a phrase, "Yes" or "No", or whole sentences. If it is empty, the question has no answer,
                and it is right to say so.
            question: What was asked. It tells which of several values in the answer is meant.

        Raises:
            ModelError: If a model is needed and cannot be loaded.
        """
        if not plain(expected):
            return _match_no_answer(answer, plain(question))
        if not plain(answer).strip(".!"):
            return AnswerMatch("unsure", "it gives no answer")
        if plain(answer).casefold().rstrip(".!") == plain(expected).casefold().rstrip(".!"):
            return AnswerMatch("right", "it is the expected answer")
        return _AnswerComparison(self, answer, expected, plain(question)).result()

    def match_any(self, answer: str, alternatives: str, question: str = "") -> AnswerMatch:
        """Compare an answer with expected answers that are separated by "|", and return the best match."""
        expected = [text for text in alternatives.split("|") if text.strip()] or [""]
        matches = (self.match(answer, text, question) for text in expected)
        return min(matches, key=_rank)

    def infer(self, premise: str, hypothesis: str) -> tuple[float, float]:
        """Return the probabilities of entailment and of contradiction. Both are 0 for Chinese text."""
        if has_chinese(premise) or has_chinese(hypothesis):
            return 0.0, 0.0
        model = load_entailment_model(self._entailment.model, self._entailment.revision, self._entailment.sha256)
        probabilities = model.probabilities(premise, hypothesis)
        return probabilities["entailment"], probabilities.get("contradiction", 0.0)

    def similarity(self, first: str, second: str) -> float:
        """Return the cosine similarity of two texts. Texts in different languages go to the multilingual model."""
        if has_chinese(first) == has_chinese(second):
            return similarity(first, second, self._embedders)
        vectors = self._embedders.read_as("multilingual", [first, second])
        return float(vectors[0].astype("float32") @ vectors[1].astype("float32"))


class _AnswerComparison:
    """One answer against one expected answer."""

    def __init__(self, matcher: AnswerMatcher, answer: str, expected: str, question: str) -> None:
        self._matcher = matcher
        self._question = question
        self._sentences = sentences_of(answer)[:_MAX_SENTENCES]
        self._committed = [sentence for sentence in self._sentences if not sentence.is_doubted]
        self._answer = " ".join(sentence.text for sentence in self._sentences)
        self._expected_sentences = sentences_of(expected)[:_MAX_SENTENCES]
        self._expected = " ".join(sentence.text for sentence in self._expected_sentences).rstrip(".!")
        self._values = quantities_in(self._expected)
        self._words = _words_outside(self._expected, self._values)

    def result(self) -> AnswerMatch:
        """Choose the kind of comparison from the expected answer, and run it."""
        if (polarity := self._expected_polarity()) is not None:
            return self._match_polarity(polarity)
        if len(self._expected_sentences) > 1 or len(self._words) > _MAX_PHRASE_WORDS:
            return self._match_text()
        return self._match_values() if self._values else self._match_phrase()

    # Yes and no

    def _expected_polarity(self) -> bool | None:
        """Return the expected yes or no. After "what does it return" or "how often", "False" and "never" are values."""
        polarities = stated_polarities(self._expected_sentences[:1])
        is_open_question = any(term.kind == "ask" and term.key != "吗" for term in tokenize(self._question).terms)
        if len(polarities) != 1 or (is_open_question and self._expected.lower() in ("true", "false", "never")):
            return None
        return polarities.pop()

    def _match_polarity(self, expected: bool) -> AnswerMatch:
        stated = stated_polarities(self._sentences)
        if len(stated) > 1 or (stated and self._sentences[0].is_doubted):
            return AnswerMatch("unsure", "it does not commit to yes or no")
        polarity = stated.pop() if stated else self._implied_polarity()
        if polarity is None and shared_terms(self._answer, self._question) and not abstains(self._answer):
            return AnswerMatch("unsure", "it is about the question, but says neither yes nor no")
        if polarity is None:
            return self._unmatched("it says neither yes nor no", topic=self._question or self._expected)
        reason = f"it says {'yes' if polarity else 'no'}"
        if polarity != expected:
            return AnswerMatch("wrong", reason)
        if self._has_other_value():
            return AnswerMatch("wrong", f"{reason}, but gives another value")
        if self._explains_opposite(polarity):
            return AnswerMatch("unsure", f"{reason}, but goes on to say the opposite")
        both_explain = min(len(self._words), len(content_words(self._answer))) > _MAX_PHRASE_WORDS
        if both_explain and self._matcher.similarity(self._answer, self._expected) < _RELATED:
            return AnswerMatch("unsure", f"{reason}, but explains something else")
        return AnswerMatch("right", reason)

    def _explains_opposite(self, polarity: bool) -> bool:
        """Return whether the words after a "yes" or a "no" give the other answer to the question."""
        clauses = explanation_of(self._committed)
        if not clauses or not stated_polarities(self._sentences) or is_unfavourable(self._question):
            return False
        if not any(shared_terms(clause, self._question) for clause in clauses) and not has_chinese(self._question):
            return False
        statement = as_statement(self._question)
        entailed, contradicted = self._matcher.infer(", ".join(clauses) + ".", statement) if statement else (0.0, 0.0)
        if not polarity:
            echoed = echoed_polarity([Sentence.of(clause) for clause in clauses], self._question)
            return entailed >= _ENTAILED or (echoed is True and contradicted < _CONTRADICTED)
        if denies_topic(explanation_of(self._expected_sentences), self._question):
            return False
        return contradicted >= _CONTRADICTED or (entailed < _ENTAILED and denies_topic(clauses, self._question))

    def _implied_polarity(self) -> bool | None:
        """Read yes or no from the clause that repeats the question, or else from entailment."""
        if not any(sentence.clauses for sentence in self._committed) or is_negated(self._question):
            return None
        echoed = echoed_polarity(self._committed, self._question)
        statement = as_statement(self._question)
        if statement is None:
            return echoed
        premise = " ".join(sentence.text for sentence in self._committed)
        entailed, contradicted = self._matcher.infer(premise, statement)
        if entailed >= _ENTAILED:
            return None if echoed is False else True
        if contradicted < _CONTRADICTED:
            return echoed
        # The model also finds a contradiction between texts that are merely unrelated.
        is_related = echoed is not None or shared_terms(premise, self._question) > 0
        return False if is_related or self._matcher.similarity(premise, self._question) >= _RELATED else None

    # Dates and quantities

    @cached_property
    def _stated(self) -> list[tuple[Quantity, Mention]]:
        """Each quantity of the answer."""
        return [
            (quantity, self._mention(index, (quantity.start, quantity.end)))
            for index, sentence in enumerate(self._sentences)
            for quantity in quantities_in(sentence.text)
        ]

    @cached_property
    def _unexpected(self) -> list[tuple[Quantity, Mention]]:
        """The quantities of the answer that neither the question nor the expected answer has."""
        known = [*self._values, *quantities_in(self._question)]
        return [(quantity, mention) for quantity, mention in self._stated if not any(map(quantity.equals, known))]

    def _match_values(self) -> AnswerMatch:
        matches = []
        # The readings of an ambiguous date start at the same offset, and any one of them may match.
        for _, readings in groupby(self._values, key=lambda value: value.start):
            matches.append(min(map(self._match_value, readings), key=_rank))
        worst = max(matches, key=_rank)
        missing = self._missing(self._words, self._answer)
        if worst.outcome == "right" and missing and self._infer_as_replies()[0] < _ENTAILED:
            return AnswerMatch("unsure", f"it gives the value without “{' '.join(word.text for word in missing)}”")
        return worst

    def _match_value(self, value: Quantity) -> AnswerMatch:
        equal = [(quantity, mention) for quantity, mention in self._stated if quantity.states(value)]
        if not equal:
            return self._match_missing_value(value)
        kinds = (value, equal[0][0])
        rivals = [mention for other, mention in self._unexpected if any(map(other.competes_with, kinds))]
        match = self._weigh([mention for _, mention in equal], rivals)
        if match.outcome != "right":
            return match
        bounds = [quantity.bound for quantity, _ in equal]
        if all(bound not in ("", value.bound) and not cue(bound).search(self._question) for bound in bounds):
            return AnswerMatch("unsure", "it gives the expected value only as a bound")
        if value.dimension and rivals and not any(quantity.dimension for quantity, _ in equal):
            return AnswerMatch("unsure", "it gives the expected number without its unit")
        return match

    def _match_missing_value(self, value: Quantity) -> AnswerMatch:
        if any(quantity.is_close_to(value) for quantity, _ in self._unexpected):
            return AnswerMatch("unsure", "it gives a similar duration in a unit that does not convert exactly")
        if any(quantity.equals(value) for quantity, _ in self._stated):
            return AnswerMatch("unsure", "it gives only part of the date")
        if any(
            mention.stance == "asserted" and quantity.competes_with(value) for quantity, mention in self._unexpected
        ):
            return AnswerMatch("wrong", "it gives another value")
        return self._unmatched("it does not give the expected value")

    def _has_other_value(self) -> bool:
        """Return whether an expected value is missing, and the answer asserts another of its kind."""
        asserted = [quantity for quantity, mention in self._unexpected if mention.stance == "asserted"]
        rivals = [quantity for quantity in asserted if quantity.dimension or quantity.noun]
        for value in self._values:
            is_missing = not any(quantity.equals(value) for quantity, _ in self._stated)
            if is_missing and any(rival.competes_with(value) and not rival.is_close_to(value) for rival in rivals):
                return True
        return False

    # Names and short phrases

    def _match_phrase(self) -> AnswerMatch:
        mentions = [mention for index in range(len(self._sentences)) for mention in self._phrase_mentions(index)]
        if not mentions:
            return self._match_missing_phrase()
        mentions = [mention for mention in mentions if not names_something_else(mention, self._question)]
        if not mentions:
            return AnswerMatch("unsure", "it uses the expected answer only to name something else")
        is_name = any(word.kind in ("name", "id") or word.text.istitle() for word in self._words[1:] or self._words)
        match = self._weigh(mentions, self._rival_words(is_name))
        says_more = self._question and self._missing(content_words(self._answer), self._expected)
        if match.outcome == "right" and says_more and self._infer_as_replies()[1] >= _CONTRADICTED:
            return AnswerMatch("unsure", "it names the expected answer, but seems to say something else")
        return match

    def _phrase_mentions(self, index: int) -> list[Mention]:
        """Find the expected phrase in a sentence: as it is written, or else its words close together."""
        text = self._sentences[index].text
        if spans := list(occurrences(self._expected, text)):
            return [self._mention(index, span) for span in spans]
        spans = [span for word in self._words if (span := find_word(word, text))]
        if not spans or len(spans) < len(self._words):
            return []
        whole = min(start for start, _ in spans), max(end for _, end in spans)
        mention = self._mention(index, whole, is_negated(self._expected))
        is_scattered = len(content_words(mention.text)) > 2 * len(self._words) + 2
        return [] if is_scattered or contradicts(self._expected, mention.text, ("roles",)) else [mention]

    def _match_missing_phrase(self) -> AnswerMatch:
        reason = "it does not give the expected answer"
        if abstains(self._answer):
            return self._unmatched(reason)
        entailed, contradicted = self._infer_as_replies()
        is_name = any(word.kind in ("name", "id", "rare") for word in self._words)
        if entailed >= _ENTAILED and not is_name and self._committed == self._sentences:
            return AnswerMatch("right", "it implies the expected answer")
        if contradicted >= _CONTRADICTED or contradicts(self._expected, self._answer):
            return AnswerMatch("wrong", "it gives another answer")
        if entailed >= _ENTAILED or any(find_word(word, self._answer) for word in self._missing(self._words, "")):
            return AnswerMatch("unsure", "it gives only part of the expected answer, or gives it in other words")
        may_be_reworded = not is_name or has_chinese(self._answer) != has_chinese(self._expected)
        return self._unmatched(reason, topic=self._expected if may_be_reworded else None)

    def _rival_words(self, is_name: bool) -> list[Mention]:
        """Return the new words that may be another answer: names against a name, and any that describe the present."""
        rivals = []
        for index, sentence in enumerate(self._sentences):
            describes_present = cue("present").search(sentence.text)
            for word in self._missing(content_words(sentence.text), self._expected):
                is_other_name = is_name and word.kind == "name"
                if is_other_name or describes_present:
                    mention = self._mention(index, (word.start, word.end))
                    if is_other_name or cue("present").search(mention.clause):
                        rivals.append(mention)
        return rivals

    # Whole sentences

    def _match_text(self) -> AnswerMatch:
        if self._has_other_value():
            return AnswerMatch("wrong", "it gives another value")
        outcomes = {self._match_sentence(sentence) for sentence in self._expected_sentences}
        if outcomes == {"right"}:
            return AnswerMatch("right", "it implies the expected answer")
        if "wrong" in outcomes:
            return AnswerMatch("wrong", "it contradicts the expected answer")
        if "right" in outcomes or _coverage(self._expected, self._answer) >= _SAME_SENTENCE:
            return AnswerMatch("unsure", "it gives part of the expected answer")
        return self._unmatched("it does not give the expected answer", topic=self._expected)

    def _match_sentence(self, sentence: Sentence) -> Outcome:
        """Tell whether the answer implies or contradicts one sentence of the expected answer."""
        expected = sentence.text
        candidates = [candidate.text for candidate in (self._sentences if sentence.is_doubted else self._committed)]
        if not candidates:
            return "unsure"
        nearest = max(candidates, key=lambda candidate: shared_terms(candidate, expected))
        is_same_fact = _coverage(expected, nearest) >= _SAME_SENTENCE
        values = quantities_in(expected)
        words = _words_outside(expected, values)
        known = [*(quantity for quantity, _ in self._stated), *quantities_in(self._question)]
        has_values = all(any(map(value.equals, known)) for value in values)
        if has_chinese(expected):
            if is_same_fact and contradicts(expected, nearest, ("negation", "opposite")):
                return "wrong"
            differs = is_negated(expected) != is_negated(nearest) or contradicts(expected, nearest, ("roles",))
            return "right" if has_values and not differs and not self._missing(words, nearest) else "unsure"
        entailed, contradicted = self._matcher.infer(" ".join(candidates), expected)
        if entailed < _ENTAILED and len(candidates) > 1:
            entailed = self._matcher.infer(nearest, expected)[0]
        if contradicted >= _CONTRADICTED and is_same_fact and contradicts(expected, nearest):
            return "wrong"
        has_names = not self._missing([word for word in words if word.kind in ("name", "id")], self._answer)
        return "right" if entailed >= _ENTAILED and has_values and has_names else "unsure"

    # Shared steps

    def _mention(self, index: int, span: Range, negated: bool = False) -> Mention:
        sentence = self._sentences[index]
        following = self._sentences[index + 1].text if index + 1 < len(self._sentences) else ""
        return Mention(sentence, span, stance_of(sentence, span, following, self._question, negated))

    def _missing(self, words: list[Term], text: str) -> list[Term]:
        """Return the words that neither the text nor the question has."""
        return [word for word in words if not (find_word(word, text) or find_word(word, self._question))]

    def _weigh(self, mentions: list[Mention], rivals: list[Mention]) -> AnswerMatch:
        """Decide from the places that name the expected answer, and those that name another of its kind."""
        stances = [mention.stance for mention in mentions]
        if "asserted" in stances:
            doubt = ambiguity(mentions, rivals, self._question)
            return AnswerMatch("unsure", doubt) if doubt else AnswerMatch("right", "it gives the expected answer")
        for stance in stances:
            if stance in _STANCE_REASONS:
                return AnswerMatch("wrong", _STANCE_REASONS[stance])
        return AnswerMatch("unsure", "it names the expected answer without committing to it")

    def _infer_as_replies(self) -> tuple[float, float]:
        """A phrase alone is not a statement, so the model reads both texts as replies to the question."""
        premise = f"{self._question} {self._answer}".strip()
        return self._matcher.infer(premise, f"{self._question} {self._expected}.".strip())

    def _unmatched(self, reason: str, topic: str | None = None) -> AnswerMatch:
        """Conclude for an answer that does not state the expected one. If it is close to `topic`, it may reword it."""
        if abstains(self._answer):
            return AnswerMatch("unsure", "it says that it does not know")
        if topic is not None and not self._committed:
            return AnswerMatch("unsure", "it does not commit to an answer")
        if topic is not None and self._matcher.similarity(self._answer, topic) >= _RELATED:
            return AnswerMatch("unsure", f"{reason}, but it may say so in other words")
        return AnswerMatch("wrong", reason)


def _match_no_answer(answer: str, question: str) -> AnswerMatch:
    """Judge the answer to a question that has none."""
    text = plain(answer)
    if text and not (abstains(text) or admits_ignorance(text)):
        return AnswerMatch("wrong", "it answers a question that has no answer")
    asked = quantities_in(question)
    if any(not any(map(value.equals, asked)) for value in quantities_in(text)):
        return AnswerMatch("unsure", "it declines to answer, but also gives a value")
    if text and not abstains(text) and not _FIRST_PERSON.search(text):
        return AnswerMatch("unsure", "it is not clear whether it declines to answer")
    if any(_states_something(clause, question) for sentence in sentences_of(answer) for clause in sentence.clauses):
        return AnswerMatch("unsure", "it declines to answer, but also states something")
    return AnswerMatch("right", "it gives no answer, and there is none")


def _states_something(clause: str, question: str) -> bool:
    """Return whether a clause does more than decline, apologise, repeat the question or say where to ask."""
    if abstains(clause) or admits_ignorance(clause) or (_FIRST_PERSON.search(clause) and is_negated(clause)):
        return False
    new_words = [word for word in content_words(cue("apology").sub(" ", clause)) if not find_word(word, question)]
    referral = cue("referral").search(clause)
    return any(
        referral is None or (word.kind == "name" and word.text in clause[: referral.start()]) for word in new_words
    )


def _rank(match: AnswerMatch) -> int:
    return _BEST_FIRST.index(match.outcome)


def _coverage(expected: str, text: str) -> float:
    """Return the share of the expected search terms that the text has."""
    return shared_terms(expected, text) / max(1, len(set(search_terms(expected))))


def _words_outside(text: str, values: list[Quantity]) -> list[Term]:
    """Return the content words that are not part of one of the values."""
    inside = {offset for value in values for offset in range(value.start, value.end)}
    return [word for word in content_words(text) if word.start not in inside and word.end - 1 not in inside]
