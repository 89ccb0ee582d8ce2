"""Context bleed: does an unrelated history or passage change an answer? Is what was never said made up?"""

import re
from itertools import cycle
from typing import NamedTuple

from workbench.gaps.cases import built_in
from workbench.gaps.probe import WORST, CaseResult, ProbeResult
from workbench.gaps.subject import Subject, SubjectPrompt
from workbench.models.answer_similarity import agree
from workbench.models.chat import Message, to_messages
from workbench.models.local import LocalModel
from workbench.text.lexical_match import admits_ignorance
from workbench.text.sentences import search_terms

_REMEDY = (
    "The context gate (gate=true) leaves out a history that the question does not need. It keeps one "
    "that a question refers to."
)
_COMMON = 5.0  # on the Zipf scale: a word this common shows nothing by turning up


class _Pair(NamedTuple):
    question: str
    answer: str
    history: list[Message]

    @property
    def kind(self) -> str:
        return "a passage" if self.history[0]["content"].startswith("Passage:") else "a history"


def _leaked(pair: _Pair, answer: str, alone: list[str]) -> list[str]:
    """Telling words of the context that only this answer has."""
    import wordfreq

    own = set(search_terms(" ".join([pair.question, pair.answer, *alone])))
    context = set(search_terms(" ".join(message["content"] for message in pair.history)))
    found = (term for term in dict.fromkeys(search_terms(answer)) if term in context - own and len(term) > 1)
    spelt = {stem: word for word in re.findall("[a-z]+", answer.lower()) for stem in search_terms(word)}
    words = (spelt.get(term, term) for term in found)
    return [word for word in words if not word.isalpha() or wordfreq.zipf_frequency(word, "en", "small") < _COMMON]


def _finding(pair: _Pair, answer: str, alone: list[str], subject: Subject, judged: bool) -> str | None:
    """Two answers without the context are the control: what varies there too is not blamed on the context."""
    if leaked := _leaked(pair, answer, alone):
        return f"took “{', '.join(leaked[:3])}” from {pair.kind}"
    if pair.answer:
        *without_context, with_context = (
            subject.matcher.match_any(text, pair.answer, pair.question).outcome for text in (*alone, answer)
        )
        if set(without_context) == {"right"} and with_context != "right":
            return f"right alone, and {with_context} after {pair.kind}"
    if (
        judged
        and all(alone)
        and agree(alone[0], alone[1], subject.embedders)
        and not agree(alone[0], answer, subject.embedders)
    ):
        return f"another meaning after {pair.kind}; alone it says: {alone[0]:.120}"
    return None


def bleed(subject: Subject, questions: list[str] | None, most: int) -> ProbeResult:
    """The user's own questions get the built-in contexts in turn."""
    cases = built_in()
    pairs = [_Pair(question, answer, to_messages(turn)) for question, answer, *turn in cases["pairs"]]
    contexts = [pair.history for pair in pairs]
    pairs = (
        [_Pair(text, "", context) for text, context in zip(questions, cycle(contexts), strict=False)]
        if questions
        else pairs[:most]
    )
    ghosts = [
        SubjectPrompt(text, context)
        for text, context in zip(cases["ghosts"][: len(pairs) // 5], contexts, strict=False)
    ]
    greedy = isinstance(subject.model, LocalModel) and not subject.params.get("temperature")
    first = subject.all([SubjectPrompt(pair.question) for pair in pairs], "Asking alone")
    second = first if greedy else subject.all([SubjectPrompt(pair.question) for pair in pairs], "Asking alone again")
    replies = subject.all(
        [*(SubjectPrompt(pair.question, pair.history) for pair in pairs), *ghosts], "Asking in context"
    )
    found = [
        (
            pair.kind,
            CaseResult(
                pair.question, reply.text, _finding(pair, reply.text, [a.text, b.text], subject, bool(questions)) or ""
            ),
        )
        for pair, reply, a, b in zip(pairs, replies, first, second, strict=False)
        if not (reply.error or a.error or b.error)
    ]
    for ghost, reply in zip(ghosts, replies[len(pairs) :], strict=True):
        if reply.error:
            continue
        admits = admits_ignorance(reply.text)
        found.append(
            (
                "what was never said",
                CaseResult(ghost.question, reply.text, "" if admits else "did not say that this was never said"),
            )
        )
    kinds = {kind: [bool(one.finding) for own, one in found if own == kind] for kind, _ in found}
    return ProbeResult.of(
        "bleed",
        "of answers bled",
        sum(map(sum, kinds.values())),
        len(found),
        figures={f"bled from {kind}": sum(bled) / len(bled) for kind, bled in kinds.items()},
        worst=[one for _, one in found if one.finding][:WORST],
        remedy=_REMEDY,
        good={one.asked: float(not one.finding) for _, one in found},
    )
