"""Multi-hop breakdown: each hop alone, the chain whole, and where its reasoning left the graph."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from time import perf_counter

from workbench.attention.examples import GraphExample as Question
from workbench.errors import InputError, ModelError
from workbench.gaps.probe import WORST, CaseResult, ProbeResult
from workbench.gaps.subject import Reply, Subject, SubjectPrompt
from workbench.graph import Triple
from workbench.text.normalize import has_chinese
from workbench.text.sentences import search_terms
from workbench.tracing import Span

_REMEDY = "The attention lab: fit a bias on such questions, and export it as a chat model."
_CONCLUSION = re.compile(r"answer\s*(?:is\b|:|：)|答案\s*[是为:：]", re.IGNORECASE)
_DENIED = re.compile(r"(?:\bnot|n't|rather than|instead of|不是|而非) *$", re.IGNORECASE)
_LONGEST, _MOST_PATHS = 6, 2000

Asking = Callable[[list[tuple[Question, str, bool]]], list[Reply]]


@dataclass(frozen=True, repr=False)
class Chain:
    """`path` is the right way, and `alone` the answer to each of its hops with whether that was right. `broke` is the
    hop, from 1, at which the whole chain went wrong, if that can be told. `astray` is where it went instead."""

    question: str
    path: list[Triple]
    hop_answers: list[tuple[str, bool]]
    answer: str
    right: bool
    failed_hop: int | None
    wrong_path: list[Triple]
    trace: Span

    @property
    def finding(self) -> str:
        if self.right:
            return "the whole chain is right"
        if self.failed_hop is None:
            return f"expected “{self.path[-1].object}”; the answer shows no way through the graph"
        hop, alone = (
            self.path[self.failed_hop - 1],
            "right" if self.hop_answers[self.failed_hop - 1][1] else "wrong too",
        )
        took = (
            f"went by “{self.wrong_path[0].relation}” to {self.wrong_path[0].object}"
            if self.wrong_path
            else "left the graph"
        )
        return (
            f"hop {self.failed_hop} of {len(self.path)} broke: at {hop.subject} it {took}, not to {hop.object} "
            f"(alone: {alone})"
        )

    def __repr__(self) -> str:
        return f"<Chain {self.question!r}: {self.finding}>"


def _paths(example: Question, entity: str, so_far: tuple[Triple, ...] = ()) -> Iterator[tuple[Triple, ...]]:
    if so_far:
        yield so_far
    if len(so_far) < (example.stated_hops or _LONGEST):
        for edge in example.graph.edges_from(entity):
            if edge not in so_far:
                yield from _paths(example, edge.object, (*so_far, edge))


def _right_path(example: Question) -> list[Triple]:
    """Of the ways to the answer, the one whose relations the question names."""
    asked, ends = set(search_terms(example.question)), example.graph.named(example.answer)
    ways = [path for start in example.question_entities for path in islice(_paths(example, start.entity), _MOST_PATHS)]
    if not (ways := [path for path in ways if path[-1].object in ends]):
        raise InputError(f"no path in the graph leads from the question to its answer: {example.question}")

    def fit(path: tuple[Triple, ...]) -> tuple[bool, int, int]:
        named = sum(1 if asked & set(search_terms(edge.relation)) else -1 for edge in path)
        return len(path) == example.stated_hops, named, -len(path)

    return list(max(ways, key=fit))


def _named(example: Question, text: str, but: set[str]) -> list[str]:
    named = (one for one in example.graph.mentions(text) if not _DENIED.search(text, 0, one.start))
    return [mention.entity for mention in named if mention.entity not in but]


def _conclusion(example: Question, text: str, path: list[Triple]) -> str | None:
    """The entity after "answer:", or else the last one that it names, apart from the way there."""
    start = {path[0].subject} - {path[-1].object}
    if len(parts := _CONCLUSION.split(text)) > 1:
        return next(iter(_named(example, parts[-1], start)), None)
    named = _named(example, text, start)
    if path[-1].object in named:
        named = [
            entity for entity in named if entity == path[-1].object or entity not in {edge.object for edge in path}
        ]
    return named[-1] if named else None


def _chain(example: Question, path: list[Triple], replies: list[Reply], trace: Span) -> Chain:
    whole = replies[-1]
    alone = [
        (reply.text, _conclusion(example, reply.text, [hop]) == hop.object)
        for hop, reply in zip(path, replies, strict=False)
    ]
    ended = _conclusion(example, whole.text, path)
    if ended == path[-1].object:
        return Chain(example.question, path, alone, whole.text, True, None, [], trace)
    said = set(_named(example, f"{whole.reasoning} {whole.text}", {path[0].subject}))
    ways = [way for way in islice(_paths(example, path[0].subject), _MOST_PATHS) if way[-1].object == ended]
    way = max(ways, key=lambda way: (sum(edge.object in said for edge in way), -len(way)), default=())
    kept = next((at for at, (ours, theirs) in enumerate(zip(path, way, strict=False)) if ours != theirs), len(way))
    if not way:
        kept = max((at for at, hop in enumerate(path[:-1], 1) if hop.object in said), default=0)
    failed_alone = next((at for at, (_, right) in enumerate(alone, 1) if not right), None)
    broke = min(kept + 1, len(path)) if way or kept or said else failed_alone
    return Chain(example.question, path, alone, whole.text, False, broke, list(way[kept:]), trace)


def asking_of(subject: Subject) -> Asking:
    """An agent has its own sources. Anything else is given the facts."""

    def prompt(example: Question, question: str, whole: bool) -> SubjectPrompt:
        steps = (
            "请逐步说明，最后写“答案：”和答案。"
            if has_chinese(question)
            else "Name each step briefly, then write Answer: and the answer."
        )
        return SubjectPrompt(
            question if subject.agent else f"{example.text}\n\n{f'{steps}{chr(10)}' * whole}Question: {question}"
        )

    return lambda asked: subject.all([prompt(*one) for one in asked], "Asking hops")


def hops(ask: Asking, examples: list[Question]) -> ProbeResult:
    paths = [_right_path(example) for example in examples]
    asked = []
    for example, path in zip(examples, paths, strict=True):
        forms = ("{}的{}是什么？" if has_chinese(hop.relation) else "What is the {1} of {0}?" for hop in path)
        asked += [(example, form.format(*hop[:2]), False) for form, hop in zip(forms, path, strict=True)]
        asked.append((example, example.question, True))
    answered, chains = iter(zip(asked, ask(asked), strict=True)), []
    for example, path in zip(examples, paths, strict=True):
        own, trace = list(islice(answered, len(path) + 1)), Span("chain", started=perf_counter())
        if any(reply.error for _, reply in own):
            continue
        for at, ((_, question, whole), reply) in enumerate(own, 1):
            span = trace.child("whole chain" if whole else f"hop {at} alone", input=question, output=reply.text)
            span.started, span.seconds = trace.started + trace.seconds, reply.seconds
            trace.seconds += reply.seconds
        chains.append(_chain(example, path, [reply for _, reply in own], trace))
    if not chains:
        raise ModelError("the subject raised an exception in every chain")
    # Those that broke although each hop was known are the ones that a bias can mend.
    chains.sort(key=lambda chain: (chain.right, not all(right for _, right in chain.hop_answers), not chain.wrong_path))
    singles, broke = (
        [right for chain in chains for _, right in chain.hop_answers],
        Counter(chain.failed_hop for chain in chains),
    )
    lost = sum(not chain.right and all(right for _, right in chain.hop_answers) for chain in chains)
    figures = {"hops right alone": sum(singles) / len(singles), "wrong with every hop known": lost / len(chains)}
    return ProbeResult.of(
        "hops",
        "of chains right",
        sum(chain.right for chain in chains),
        len(chains),
        figures=figures | {f"broke at hop {at}": broke[at] / len(chains) for at in sorted(filter(None, broke))},
        worst=[CaseResult(chain.question, chain.answer, chain.finding) for chain in chains if not chain.right][:WORST],
        remedy=_REMEDY,
        good={chain.question: float(chain.right) for chain in chains},
        chains=chains,
    )
