"""The stages that ask a model: do the words that are left over keep the meaning?"""

from functools import cached_property

from workbench._core.vectors import cosines
from workbench.config.cache import CacheSettings, Treatment
from workbench.config.models import EndpointSettings
from workbench.errors import WorkbenchError
from workbench.models.chat import yes_or_no
from workbench.models.embedder import Embedders
from workbench.models.entailment import EntailmentModel, load_entailment_model
from workbench.text.alignment import Alignment
from workbench.text.lexicon import lexicon
from workbench.text.normalize import language_of, narrow
from workbench.text.opposites import has_antonym

# Least similarity of the differing words alone. The multilingual model puts all short words close together.
_SYNONYMS = 0.6
_CHINESE_SYNONYMS = 0.955
_LOOSE = 0.5
_JUDGE = """A user asked: {stored}
The answer was: {answer}

Now a user asks: {asked}
Is that same answer correct and complete for the new question? Reply with one word, Yes or No."""

Verdict = tuple[bool, str]


class Meaning:
    def __init__(self, settings: CacheSettings, embedders: Embedders) -> None:
        self._settings, self._embedders = settings, embedders

    @cached_property
    def verifier(self) -> EntailmentModel:
        ref = self._settings.entailment
        return load_entailment_model(ref.model, ref.revision, ref.sha256)

    def same(self, asked: str, stored: str, pair: Alignment, close: bool, treat: Treatment | None) -> Verdict:
        if treat == "strict" and any(pair.unmatched_keywords):
            return False, "the words differ, and a strict policy allows no rewording"
        if language_of(asked) == "english":
            return self._entailed(narrow(asked), narrow(stored), pair, close, treat)
        if treat == "loose" and close:
            return True, "a close match, under a loose policy"
        return self._synonymous(pair)

    def _likeness(self, a: str, b: str) -> float:
        return cosines(self._embedders.one(a)[None], self._embedders.one(b))[0]

    def _entailed(self, asked: str, stored: str, pair: Alignment, close: bool, treat: Treatment | None) -> Verdict:
        bars = self._settings.entailment
        swapped = [" ".join(term.key for term in side if term.kind == "word") for side in (pair.only_a, pair.only_b)]
        if treat != "loose" and not (close or pair.only_a or pair.only_b or pair.same_words):
            # The same lemmas, yet the embedder sees a change: a window and Windows.
            return False, "the form or order of the words seems to change their meaning"
        if treat == "loose":
            bar = _LOOSE
        elif not any(pair.unmatched_keywords):
            bar = bars.grammar if close and treat != "strict" else bars.reworded
        elif close or not all(swapped) or self._likeness(*swapped) >= _SYNONYMS:
            bar = bars.swapped if len(pair.only_a) == len(pair.only_b) == 1 else bars.reworded
        else:
            bar = bars.distant
        # The shorter question seldom implies the longer, so that direction goes first and often settles it.
        shorter, longer = sorted((asked, stored), key=lambda text: (len(text), text))
        found = self.verifier.entails(shorter, longer)
        if treat == "loose" and found < bar:
            found = self.verifier.entails(longer, shorter)
        elif treat != "loose" and found >= bar:
            found = min(found, self.verifier.entails(longer, shorter))
        if found >= bar:
            return True, f"a rewording (entailment {found:.2f})"
        return False, f"the meaning may differ (entailment {found:.3f}, {bar:g} needed)"

    def _synonymous(self, pair: Alignment) -> Verdict:
        """No small entailment model reads Chinese. One word may differ, if it is a longer form of the same word."""
        left = pair.unmatched_keywords
        if not any(left):
            return True, "the same content words"
        a, b = ("".join(term.key for term in side) for side in left)
        short, long = sorted((a, b), key=len)
        if pair.texts[0].chinese and _is_longer_form(short, long) and self._likeness(a, b) >= _CHINESE_SYNONYMS:
            return True, f"a rewording (“{a}” for “{b}”)"
        return False, f"a word differs (“{a}” against “{b}”)"


def _is_longer_form(short: str, long: str) -> bool:
    """Whether one more character leaves a Chinese word's meaning as it is.

    A verb may gain a complement (看, 看到). A noun usually becomes another noun (订单, 订单号), and the embedder does
    not notice, so the character has to complete a compound that is listed as redundant.
    """
    from workbench.text import chinese

    if not short or short not in long or len(long) != len(short) + 1 or has_antonym(long.replace(short, "", 1)):
        return False
    if long.startswith(short) and long[-2:] in lexicon("chinese").redundant_compounds:
        return True
    return chinese.is_verb(short) and chinese.is_verb(long)


def judged(judge: EndpointSettings, asked: str, stored: str, answer: str) -> Verdict:
    """One token from a chat model. A judge that cannot answer refuses."""
    from workbench.models.resolve import chat_model

    try:
        agreed = yes_or_no(chat_model(judge), _JUDGE.format(stored=stored, answer=answer, asked=asked))
    except WorkbenchError as error:
        return False, f"the judge gave no verdict: {error}"
    if agreed:
        return True, "a rewording that the judge accepts"
    return False, "the judge does not find that the stored answer serves this question"
