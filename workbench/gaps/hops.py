"""The probe for multi-hop reasoning: each hop is asked alone and then the whole question, to find the failing hop."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from workbench._core.progress import progress
from workbench.attention.examples import GraphExample
from workbench.errors import InputError, ModelError
from workbench.gaps.probe import MAX_WORST_CASES, CaseResult, ProbeResult
from workbench.gaps.subject import Subject, SubjectPrompt, SubjectReply
from workbench.graph import Triple
from workbench.text.normalize import has_chinese
from workbench.text.sentences import search_terms
from workbench.tracing import Span

if TYPE_CHECKING:
    from workbench.attention.bias import Bias
    from workbench.attention.lab import AttentionLab

_REMEDY = "In the attention lab, fit a bias on questions like these, and export it as a chat model."
_FINAL_ANSWER = re.compile(r"answer\s*(?:is\b|:|：)|答案\s*[是为:：]", re.IGNORECASE)
_NEGATION_BEFORE = re.compile(r"(?:\bnot|n't|rather than|instead of|不是|而非) *$", re.IGNORECASE)
_ENGLISH_INSTRUCTION = "Name each step briefly, then write Answer: and the answer.\n"
_CHINESE_INSTRUCTION = "请逐步说明，最后写“答案：”和答案。\n"
_MAX_HOPS = 6
_MAX_PATHS = 2000


class HopQuestion(NamedTuple):
    """The question for one hop of an example or, if `is_whole`, the example's own multi-hop question."""

    example: GraphExample
    question: str
    is_whole: bool


@dataclass(frozen=True, repr=False)
class Chain:
    """How the subject answered one multi-hop question.

    Attributes:
        question: The whole question.
        path: The triples that lead to the right answer.
        hop_answers: For each hop of `path`, the answer when it was asked alone, and whether that was right.
        answer: The answer to the whole question.
        right: Whether that answer is right.
        failed_hop: The number, from 1, of the hop that went wrong. None if none did, or if that cannot be told.
        wrong_path: The triples that the subject followed from that hop on.
        trace: The questions, answers and times.
    """

    question: str
    path: list[Triple]
    hop_answers: list[tuple[str, bool]]
    answer: str
    right: bool
    failed_hop: int | None
    wrong_path: list[Triple]
    trace: Span

    @property
    def knows_every_hop(self) -> bool:
        """Whether each hop was answered correctly when it was asked alone."""
        return all(is_right for _, is_right in self.hop_answers)

    @property
    def finding(self) -> str:
        """What went wrong, in words."""
        if self.right:
            return "the whole chain is right"
        if self.failed_hop is None:
            return f"expected “{self.path[-1].object}”; the answer follows no path through the graph"
        hop = self.path[self.failed_hop - 1]
        _, is_right_alone = self.hop_answers[self.failed_hop - 1]
        mistake = "left the graph"
        if self.wrong_path:
            mistake = f"followed “{self.wrong_path[0].relation}” to {self.wrong_path[0].object}"
        return (
            f"the chain broke at hop {self.failed_hop} of {len(self.path)}: from {hop.subject} the answer {mistake} "
            f"instead of going to {hop.object} (asked alone, this hop is {'right' if is_right_alone else 'also wrong'})"
        )

    def __repr__(self) -> str:
        return f"<Chain {self.question!r}: {self.finding}>"


def ask_subject(subject: Subject, questions: list[HopQuestion]) -> list[SubjectReply]:
    """Ask a subject. An agent uses its own sources, and any other subject gets the facts in its prompt."""
    prompts = []
    for example, question, is_whole in questions:
        if subject.agent:
            prompts.append(SubjectPrompt(question))
            continue
        instruction = ""
        if is_whole:
            instruction = _CHINESE_INSTRUCTION if has_chinese(question) else _ENGLISH_INSTRUCTION
        prompts.append(SubjectPrompt(f"{example.text}\n\n{instruction}Question: {question}"))
    return subject.ask_all(prompts, "Asking hops")


def ask_lab(lab: "AttentionLab", bias: "Bias | None", questions: list[HopQuestion]) -> list[SubjectReply]:
    """Ask the model of an attention lab, under a bias if there is one."""
    replies = []
    for example, question, _ in progress(questions, "Asking hops"):
        started = perf_counter()
        answer = lab.answer(question, example.graph, bias=bias, text=example.text if example.prose else None)
        replies.append(SubjectReply(answer.text, perf_counter() - started))
    return replies


def measure_hops(ask: Callable[[list[HopQuestion]], list[SubjectReply]], examples: list[GraphExample]) -> ProbeResult:
    """Measure the share of multi-hop questions that are answered correctly. `ask` gives a reply to each question.

    Raises:
        InputError: If the graph of an example has no path to its answer.
        ModelError: If the subject raised an exception in every example.
    """
    paths = [_correct_path(example) for example in examples]
    questions = []
    for example, path in zip(examples, paths, strict=True):
        questions += [HopQuestion(example, _question_for(hop), is_whole=False) for hop in path]
        questions.append(HopQuestion(example, example.question, is_whole=True))
    all_replies = iter(ask(questions))

    chains = []
    for example, path in zip(examples, paths, strict=True):
        replies = list(islice(all_replies, len(path) + 1))
        if not any(reply.error for reply in replies):
            chains.append(_analyse(example, path, replies))
    if not chains:
        raise ModelError("the subject raised an exception in every chain")
    # A bias can fix the chains that failed although each hop was known, so those come first.
    chains.sort(key=lambda chain: (chain.right, not chain.knows_every_hop, not chain.wrong_path))

    failed = [chain for chain in chains if not chain.right]
    single_hops = [is_right for chain in chains for _, is_right in chain.hop_answers]
    figures = {
        "hops right alone": sum(single_hops) / len(single_hops),
        "wrong with every hop known": sum(chain.knows_every_hop for chain in failed) / len(chains),
    }
    failures_by_hop = Counter(chain.failed_hop for chain in chains if chain.failed_hop)
    for hop_number, count in sorted(failures_by_hop.items()):
        figures[f"broke at hop {hop_number}"] = count / len(chains)
    return ProbeResult.from_counts(
        "hops",
        "of multi-hop questions right",
        len(chains) - len(failed),
        len(chains),
        figures=figures,
        worst=[CaseResult(chain.question, chain.answer, chain.finding) for chain in failed[:MAX_WORST_CASES]],
        remedy=_REMEDY,
        good={chain.question: float(chain.right) for chain in chains},
        chains=chains,
    )


def _question_for(hop: Triple) -> str:
    if has_chinese(hop.relation):
        return f"{hop.subject}的{hop.relation}是什么？"
    return f"What is the {hop.relation} of {hop.subject}?"


def _paths_from(example: GraphExample, entity: str, prefix: tuple[Triple, ...] = ()) -> Iterator[tuple[Triple, ...]]:
    """Yield each path from an entity that uses no edge twice, depth first."""
    if prefix:
        yield prefix
    if len(prefix) < (example.stated_hops or _MAX_HOPS):
        for edge in example.graph.edges_from(entity):
            if edge not in prefix:
                yield from _paths_from(example, edge.object, (*prefix, edge))


def _paths_between(example: GraphExample, start: str, ends: list[str]) -> list[tuple[Triple, ...]]:
    return [path for path in islice(_paths_from(example, start), _MAX_PATHS) if path[-1].object in ends]


def _correct_path(example: GraphExample) -> list[Triple]:
    """Among the paths to the answer, return the one whose relations the question names."""
    answers = list(example.graph.named(example.answer))
    paths = [path for start in example.question_entities for path in _paths_between(example, start.entity, answers)]
    if not paths:
        raise InputError(f"no path in the graph leads from the question to its answer: {example.question}")
    question_terms = set(search_terms(example.question))

    def rank(path: tuple[Triple, ...]) -> tuple[bool, int, int]:
        named = sum(not question_terms.isdisjoint(search_terms(edge.relation)) for edge in path)
        unnamed = len(path) - named
        return len(path) == example.stated_hops, named - unnamed, -len(path)

    return list(max(paths, key=rank))


def _entities_in(example: GraphExample, text: str, excluded: set[str]) -> list[str]:
    """Return the entities that a text names and does not negate, in order."""
    return [
        mention.entity
        for mention in example.graph.mentions(text)
        if mention.entity not in excluded and not _NEGATION_BEFORE.search(text, 0, mention.start)
    ]


def _final_entity(example: GraphExample, text: str, path: list[Triple]) -> str | None:
    """Return the entity that a text gives as its answer: the one after "Answer:", or else the last that it names."""
    expected = path[-1].object
    excluded = {path[0].subject} - {expected}
    parts = _FINAL_ANSWER.split(text)
    if len(parts) > 1:
        entities = _entities_in(example, parts[-1], excluded)
        return entities[0] if entities else None
    entities = _entities_in(example, text, excluded)
    if expected in entities:  # The text may give its answer first, and the steps after it.
        steps = {edge.object for edge in path} - {expected}
        entities = [entity for entity in entities if entity not in steps]
    return entities[-1] if entities else None


def _analyse(example: GraphExample, path: list[Triple], replies: list[SubjectReply]) -> Chain:
    """Score the replies to each hop and to the whole question, and find the hop that went wrong."""
    *hop_replies, whole = replies
    hop_answers = [
        (reply.text, _final_entity(example, reply.text, [hop]) == hop.object)
        for hop, reply in zip(path, hop_replies, strict=True)
    ]
    trace = _trace(example, path, replies)
    final_entity = _final_entity(example, whole.text, path)
    if final_entity == path[-1].object:
        return Chain(example.question, path, hop_answers, whole.text, True, None, [], trace)

    # The subject probably took the path to its answer that has most of the entities that it names.
    start = path[0].subject
    mentioned = set(_entities_in(example, f"{whole.reasoning} {whole.text}", {start}))
    candidates = _paths_between(example, start, [] if final_entity is None else [final_entity])
    taken = max(
        candidates, key=lambda edges: (sum(edge.object in mentioned for edge in edges), -len(edges)), default=()
    )
    correct_hops = _count_correct_hops(path, taken, mentioned)
    failed_hop: int | None
    if taken or mentioned:
        failed_hop = min(correct_hops + 1, len(path))
    else:  # The answer shows nothing, so the first hop that fails alone is blamed.
        failed_hop = next((number for number, (_, is_right) in enumerate(hop_answers, 1) if not is_right), None)
    return Chain(example.question, path, hop_answers, whole.text, False, failed_hop, list(taken[correct_hops:]), trace)


def _count_correct_hops(path: list[Triple], taken: tuple[Triple, ...], mentioned: set[str]) -> int:
    """Count the hops before the first mistake, from the path that was taken or else from the entities mentioned."""
    if not taken:
        return max((number for number, hop in enumerate(path[:-1], 1) if hop.object in mentioned), default=0)
    for index, (correct_edge, taken_edge) in enumerate(zip(path, taken, strict=False)):
        if correct_edge != taken_edge:
            return index
    return len(taken)


def _trace(example: GraphExample, path: list[Triple], replies: list[SubjectReply]) -> Span:
    """Lay the replies of one chain end to end as spans."""
    steps = [(f"hop {number} alone", _question_for(hop)) for number, hop in enumerate(path, 1)]
    steps.append(("whole chain", example.question))
    trace = Span("chain", started=perf_counter())
    for (name, question), reply in zip(steps, replies, strict=True):
        span = trace.child(name, input=question, output=reply.text)
        span.started = trace.started + trace.seconds
        span.seconds = reply.seconds
        trace.seconds += reply.seconds
    return trace
