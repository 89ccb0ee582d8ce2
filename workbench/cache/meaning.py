"""The last stages of the decision, in which a model says whether two questions mean the same."""

from functools import cached_property
from typing import NamedTuple

from workbench._core.vectors import cosines
from workbench.config.cache import CacheSettings, Treatment
from workbench.config.models import EndpointSettings
from workbench.errors import WorkbenchError
from workbench.models.chat import yes_or_no
from workbench.models.embedder import Embedders
from workbench.models.entailment import EntailmentModel, load_entailment_model
from workbench.models.resolve import chat_model
from workbench.text.alignment import Alignment
from workbench.text.lexicon import lexicon
from workbench.text.normalize import language_of, narrow
from workbench.text.opposites import has_antonym

# The least similarity of the differing words alone. The multilingual model puts all short words close together.
_ENGLISH_SYNONYMS = 0.6
_CHINESE_SYNONYMS = 0.955
_LOOSE_ENTAILMENT = 0.5
_JUDGE_PROMPT = """A user asked: {stored}
The answer was: {answer}

Now a user asks: {asked}
Is that same answer correct and complete for the new question? Reply with one word, Yes or No."""


class MeaningOutcome(NamedTuple):
    """Whether two questions mean the same, why in plain words, and the scores behind that."""

    same: bool
    finding: str
    detail: str = ""


class MeaningChecker:
    """Compares the meaning of two questions that have passed the checks."""

    def __init__(self, settings: CacheSettings, embedders: Embedders) -> None:
        self._settings = settings
        self._embedders = embedders

    @cached_property
    def verifier(self) -> EntailmentModel:
        """The entailment model for English, which is loaded on first use."""
        model = self._settings.entailment
        return load_entailment_model(model.model, model.revision, model.sha256)

    def same(
        self, asked: str, stored: str, pair: Alignment, close: bool, treatment: Treatment | None
    ) -> MeaningOutcome:
        """Compare two aligned questions. `close` says that their similarity or learned score is high."""
        if treatment == "strict" and any(pair.unmatched_keywords):
            return MeaningOutcome(False, "the words differ, and a strict policy allows no rewording")
        if language_of(asked) == "english":
            return self._by_entailment(narrow(asked), narrow(stored), pair, close, treatment)
        if treatment == "loose" and close:
            return MeaningOutcome(True, "a close match, under a loose policy")
        return self._by_content_words(pair)

    def _similarity(self, first: str, second: str) -> float:
        return cosines(self._embedders.one(first)[None], self._embedders.one(second))[0]

    def _by_entailment(
        self, asked: str, stored: str, pair: Alignment, close: bool, treatment: Treatment | None
    ) -> MeaningOutcome:
        loose = treatment == "loose"
        if not (loose or close or pair.only_a or pair.only_b or pair.same_words):
            # The lemmas are the same, yet the embedder sees a change, as between a window and Windows.
            return MeaningOutcome(False, "the form or order of the words seems to change their meaning")
        needed = _LOOSE_ENTAILMENT if loose else self._entailment_needed(pair, close, treatment)
        # The shorter question seldom implies the longer, so that direction goes first and often decides.
        shorter, longer = sorted((asked, stored), key=lambda text: (len(text), text))
        entailment = self.verifier.entails(shorter, longer)
        if loose and entailment < needed:
            entailment = self.verifier.entails(longer, shorter)
        elif not loose and entailment >= needed:
            entailment = min(entailment, self.verifier.entails(longer, shorter))
        detail = f"entailment {entailment:.3f}, at least {needed:g} needed"
        if entailment >= needed:
            return MeaningOutcome(True, "a rewording with the same meaning", detail)
        return MeaningOutcome(False, "a similar question is stored, but its meaning may differ", detail)

    def _entailment_needed(self, pair: Alignment, close: bool, treatment: Treatment | None) -> float:
        """The more two questions differ, the surer the model has to be."""
        thresholds = self._settings.entailment
        if not any(pair.unmatched_keywords):
            return thresholds.grammar if close and treatment != "strict" else thresholds.reworded
        replaced = [" ".join(term.key for term in side if term.kind == "word") for side in (pair.only_a, pair.only_b)]
        if close or not all(replaced) or self._similarity(*replaced) >= _ENGLISH_SYNONYMS:
            return thresholds.swapped if len(pair.only_a) == len(pair.only_b) == 1 else thresholds.reworded
        return thresholds.distant

    def _by_content_words(self, pair: Alignment) -> MeaningOutcome:
        """No small entailment model reads Chinese. One word may differ, if it is a longer form of the same word."""
        if not any(pair.unmatched_keywords):
            return MeaningOutcome(True, "the same content words")
        first, second = ("".join(term.key for term in side) for side in pair.unmatched_keywords)
        is_longer_form = pair.texts[0].chinese and _is_longer_form(*sorted((first, second), key=len))
        if is_longer_form and self._similarity(first, second) >= _CHINESE_SYNONYMS:
            return MeaningOutcome(True, f"a rewording (“{first}” for “{second}”)")
        return MeaningOutcome(False, f"a word differs (“{first}” vs. “{second}”)")


def _is_longer_form(short: str, long: str) -> bool:
    """Return whether one more character leaves a Chinese word's meaning as it is.

    A verb may gain a complement (看, 看到). A noun usually becomes another noun (订单, 订单号), and the embedder does
    not notice, so the character has to complete a compound that is listed as redundant.
    """
    from workbench.text import chinese

    if not short or short not in long or len(long) != len(short) + 1 or has_antonym(long.replace(short, "", 1)):
        return False
    if long.startswith(short) and long[-2:] in lexicon("chinese").redundant_compounds:
        return True
    return chinese.is_verb(short) and chinese.is_verb(long)


def ask_judge(judge: EndpointSettings, asked: str, stored: str, answer: str) -> MeaningOutcome:
    """Ask a chat model for one token on whether the stored answer serves the new question. No reply is a no."""
    try:
        agreed = yes_or_no(chat_model(judge), _JUDGE_PROMPT.format(stored=stored, answer=answer, asked=asked))
    except WorkbenchError as error:
        return MeaningOutcome(False, f"the judge gave no verdict: {error}")
    if agreed:
        return MeaningOutcome(True, "a rewording that the judge accepts")
    return MeaningOutcome(False, "the judge does not find that the stored answer serves this question")
