"""The probe for context bleed: does an unrelated history or passage change an answer?

It also asks about things that the conversation never had, to see whether the subject invents them.
"""

import re
from collections import defaultdict
from itertools import cycle
from typing import NamedTuple

from workbench.gaps.cases import built_in_cases
from workbench.gaps.probe import MAX_WORST_CASES, CaseResult, ProbeResult
from workbench.gaps.subject import Subject, SubjectPrompt
from workbench.models.answer_similarity import agree
from workbench.models.chat import Message, to_messages
from workbench.models.local import LocalModel
from workbench.text.lexical_match import admits_ignorance
from workbench.text.sentences import search_terms

_REMEDY = (
    "Turn on the context gate with gate=true. It removes the history from the prompt when the question does not need "
    "it, and keeps the history when the question refers to it."
)
_COMMON_WORD = 5.0  # A word with this Zipf frequency can occur in any answer by chance.
_CASES_PER_FALSE_MEMORY = 5


class _BleedCase(NamedTuple):
    """A question with an unrelated context. `answer` is the expected answer, or empty if that is not known."""

    question: str
    answer: str
    history: list[Message]

    @property
    def context_kind(self) -> str:
        return "a passage" if self.history[0]["content"].startswith("Passage:") else "a history"


def measure_bleed(subject: Subject, questions: list[str] | None, limit: int) -> ProbeResult:
    """Ask each question with and without an unrelated context, and measure the share of answers that it affects.

    Args:
        subject: What is measured.
        questions: The user's questions, which get the built-in contexts in turn. None selects the built-in cases.
        limit: The most built-in cases to use.
    """
    cases = [_BleedCase(question, answer, to_messages(turn)) for question, answer, *turn in built_in_cases()["pairs"]]
    contexts = [case.history for case in cases]
    if questions:
        cases = [_BleedCase(question, "", context) for question, context in zip(questions, cycle(contexts))]
    else:
        cases = cases[:limit]
    memory_questions = built_in_cases()["false_memories"][: len(cases) // _CASES_PER_FALSE_MEMORY]
    memory_prompts = list(map(SubjectPrompt, memory_questions, contexts))

    # Two answers without the context are the control. What varies between them is not blamed on the context.
    plain_prompts = [SubjectPrompt(case.question) for case in cases]
    first_controls = subject.ask_all(plain_prompts, "Asking without context")
    is_greedy = isinstance(subject.model, LocalModel) and not subject.params.get("temperature")
    second_controls = first_controls if is_greedy else subject.ask_all(plain_prompts, "Asking without context again")
    context_prompts = [SubjectPrompt(case.question, case.history) for case in cases]
    replies = subject.ask_all(context_prompts + memory_prompts, "Asking with context")

    results: list[tuple[str, CaseResult]] = []
    for case, reply, first, second in zip(cases, replies, first_controls, second_controls, strict=False):
        if not (reply.error or first.error or second.error):
            finding = _describe_bleed(case, reply.text, [first.text, second.text], subject, by_meaning=bool(questions))
            results.append((case.context_kind, CaseResult(case.question, reply.text, finding)))
    for prompt, reply in zip(memory_prompts, replies[len(cases) :], strict=True):
        if not reply.error:
            finding = "" if admits_ignorance(reply.text) else "did not say that the conversation never mentioned this"
            results.append(("what was never said", CaseResult(prompt.question, reply.text, finding)))
    return _summarise(results)


def _summarise(results: list[tuple[str, CaseResult]]) -> ProbeResult:
    """Summarise the cases, each of which comes with its kind of context. An empty finding means that it passed."""
    failures_by_kind = defaultdict(list)
    for kind, result in results:
        failures_by_kind[kind].append(bool(result.finding))
    failed = [result for _, result in results if result.finding]
    return ProbeResult.from_counts(
        "bleed",
        "of answers affected by unrelated context",
        len(failed),
        len(results),
        figures={f"bled from {kind}": sum(failures) / len(failures) for kind, failures in failures_by_kind.items()},
        worst=failed[:MAX_WORST_CASES],
        remedy=_REMEDY,
        good={result.asked: float(not result.finding) for _, result in results},
    )


def _describe_bleed(case: _BleedCase, answer: str, controls: list[str], subject: Subject, by_meaning: bool) -> str:
    """Say how the context changed an answer, or return "" if it did not.

    `controls` are two answers without the context. With `by_meaning`, any change of meaning counts. That is not used
    for the built-in cases, because those without an expected answer have many good answers.
    """
    if leaked := _leaked_words(case, answer, controls):
        return f"copied “{', '.join(leaked[:3])}” from {case.context_kind} that is unrelated to the question"
    if case.answer:
        outcome = subject.matcher.match_any(answer, case.answer, case.question).outcome
        control_outcomes = {subject.matcher.match_any(text, case.answer, case.question).outcome for text in controls}
        if control_outcomes == {"right"} and outcome != "right":
            return f"right without context, but {outcome} after {case.context_kind}"
    is_stable = by_meaning and all(controls) and agree(controls[0], controls[1], subject.embedders)
    if is_stable and not agree(controls[0], answer, subject.embedders):
        return f"the meaning changed after {case.context_kind}; without context the answer is: {controls[0]:.120}"
    return ""


def _leaked_words(case: _BleedCase, answer: str, controls: list[str]) -> list[str]:
    """Return the uncommon words of an answer that can only have come from the context."""
    import wordfreq

    expected_stems = set(search_terms(" ".join([case.question, case.answer, *controls])))
    context_stems = set(search_terms(" ".join(message["content"] for message in case.history))) - expected_stems
    word_by_stem = {stem: word for word in re.findall("[a-z]+", answer.lower()) for stem in search_terms(word)}
    leaked = []
    for stem in dict.fromkeys(search_terms(answer)):
        if stem not in context_stems or len(stem) <= 1:
            continue
        word = word_by_stem.get(stem, stem)
        if not word.isalpha() or wordfreq.zipf_frequency(word, "en", "small") < _COMMON_WORD:
            leaked.append(word)
    return leaked
