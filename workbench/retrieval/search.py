"""A search: filter, rank three ways, fuse by reciprocal rank, rerank, and follow mentions."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench._core.concurrency import Job, parallel_map
from workbench.config.agent import AgentSettings
from workbench.errors import first_line
from workbench.models.reranker import reranker
from workbench.retrieval.documents import Document, Section
from workbench.retrieval.index import Index, Mask, highest, label_of
from workbench.retrieval.metadata import Filter
from workbench.text.sentences import main_language, search_terms
from workbench.tracing import Span

# Given a question, the files that answer it, best first.
Retriever = Callable[[str], Iterable[Any]]

_RANK_OFFSET = 10
_SEEDS = 2  # how many of the best passages have their mentions followed
_FOLLOWED = 3  # how many linked passages are added
# Links are scored in BM25's units.
_WHOLE = 0.3  # the weight of the whole question, beside the words that the seed lacks
_NAMED = 3.0  # the bonus for being named
_FADING = 0.7  # the factor for each later seed


class Link(NamedTuple):
    """The place where one of two passages names the subject of the other."""

    document: Document
    entity: str
    start: int
    end: int


@dataclass(frozen=True, slots=True, repr=False)
class Passage:
    """A section that a search found.

    Attributes:
        ranks: Its place in each ranking that found it, from 1.
        relevance: The reranker's logit, if it was reranked.
        via: The passage whose mention led here, if one did.
        link: Where that mention stands.
    """

    document: Document
    section: Section
    ranks: dict[str, int] = field(default_factory=dict)
    relevance: float | None = None
    via: "Passage | None" = None
    link: Link | None = None

    @property
    def source(self) -> str:
        """The path of the passage's file."""
        return self.document.source

    @property
    def title(self) -> str:
        """The title of the passage's document."""
        return self.document.title

    @property
    def body(self) -> str:
        """The section's own text, without the headings above it."""
        return self.document.text[self.section.start : self.section.end]

    @property
    def text(self) -> str:
        """The section, under any headings above it that it does not repeat."""
        heading = self.section.heading
        body = self.body
        return body if heading in body.partition("\n")[0] else f"{heading}\n{body}"

    def __repr__(self) -> str:
        return f"<Passage of {self.document.name}: {' '.join(self.text.split()):.70}>"


def allowed_in(index: Index, only: Filter) -> Mask:
    """Return a flag for each section of the index that a filter admits."""
    return index.mask(only._replace(names=only.names & index.restrictions))


def relevance(question: str, text: str, settings: AgentSettings) -> float:
    """Return the reranker's logit. Above zero, the text more likely answers the question than not."""
    english = main_language(question) == main_language(text) == "english"
    return reranker(settings.models.reranker if english else settings.models.multilingual_reranker).relevance(
        question, text
    )


def _fused(rankings: Mapping[str, list[int]], weights: Mapping[str, float]) -> list[int]:
    scores: dict[int, float] = {}
    for name, ranking in rankings.items():
        for rank, section in enumerate(ranking, 1):
            scores[section] = scores.get(section, 0.0) + weights.get(name, 1.0) / (_RANK_OFFSET + rank)
    return sorted(scores, key=lambda section: -scores[section])


@dataclass
class Search:
    """One search for one question. `only` filters before any ranking, and `trace` records each step."""

    index: Index
    settings: AgentSettings
    retrievers: Mapping[str, Retriever]
    question: str
    only: Filter
    trace: Span

    @cached_property
    def _terms(self) -> list[str]:
        return search_terms(self.question)

    @cached_property
    def _scores(self) -> NDArray[np.float32]:
        return self.index.word_scores(self._terms)

    def best(self, count: int) -> list[Passage]:
        """Return up to `count` passages, best first."""
        self._allowed = allowed_in(self.index, self.only)
        if not self._allowed.any():
            return []
        chosen = self.settings.retrieval
        weights = {"bm25": chosen.bm25, "vectors": chosen.vectors, "graph": chosen.graph}
        rankings = self._rankings(weights)
        order = _fused(rankings, weights)
        logits = self._reranked(order[: chosen.rerank])
        if logits:
            rankings["reranker"] = sorted(logits, key=lambda section: -logits[section])
            order = _fused({"fused": order, "reranker": rankings["reranker"]}, weights)

        def passage(at: int, **path: Any) -> Passage:
            ranks = {name: ranking.index(at) + 1 for name, ranking in rankings.items() if at in ranking}
            return Passage(*self.index.sections[at], ranks, logits.get(at), **path)

        passages = self._followed(order[: max(count, _SEEDS)], rankings.get("graph", []), passage)[:count]
        self.trace.attributes["output"] = [
            {"source": found.document.name, "found_by": [*found.ranks, *(["mention"] if found.via else [])]}
            for found in passages
        ]
        return passages

    def _rankings(self, weights: Mapping[str, float]) -> dict[str, list[int]]:
        """Run the rankings side by side. One that fails or is late is left out, and its span says why."""
        calls: dict[str, Callable[[], list[int]]] = {
            "bm25": lambda: highest(self._scores * self._allowed),
            "vectors": partial(self.index.by_meaning, self.question, self._allowed),
            "graph": self._by_graph,
            **{name: partial(self._by_files, retriever) for name, retriever in self.retrievers.items()},
        }
        spans = {name: self.trace.child(name) for name in calls if weights.get(name, 1)}
        jobs = {
            name: Job(partial(span.timing, calls[name]), self.settings.retrieval.timeout)
            for name, span in spans.items()
        }
        rankings = {}
        for name, job in jobs.items():
            try:
                rankings[name] = job.result()
                spans[name].attributes["output"] = f"{len(rankings[name])} sections"
            except Exception as error:
                spans[name].fail(f"dropped out: {first_line(error)}")
        return rankings

    def _by_graph(self) -> list[int]:
        return [hop.section for hop in self.index.hops(self.index.mentions(self.question), self._scores, self._allowed)]

    def _by_files(self, retriever: Retriever) -> list[int]:
        scores = self._scores
        found = []
        for name in retriever(self.question):
            inside = (self._allowed & allowed_in(self.index, self.only._replace(source=str(name)))).nonzero()[0]
            found += [int(inside[scores[inside].argmax()])] if len(inside) else []
        return list(dict.fromkeys(found))

    def _reranked(self, sections: list[int]) -> dict[int, float]:
        if not sections:
            return {}
        pairs = [self.index.sections[at] for at in sections]
        texts = [
            label_of(document, section) + document.text[section.start : section.end] for document, section in pairs
        ]
        with self.trace.child("rerank", input=f"{len(texts)} sections") as span:
            try:
                logits = parallel_map(lambda text: relevance(self.question, text, self.settings), texts)
            except Exception as error:
                span.fail(f"dropped out: {first_line(error)}")
                return {}
        return dict(zip(sections, logits, strict=True))

    def _followed(self, order: list[int], named: list[int], passage: Callable[..., Passage]) -> list[Passage]:
        """A second hop shares few words with the question, so no ranking finds it. But a mention links it to one of
        the best passages, and it has the words of the question that this passage lacks."""
        chosen = self.settings.retrieval
        found = {at: passage(at) for at in order[:_SEEDS]}
        seeds = list(found.values())
        for _ in range(chosen.hops if chosen.graph else 0):
            links = [link for at, seed in enumerate(seeds) for link in self._links(seed, named, _FADING**at)]
            seeds = []
            for _, at, path in sorted(links, key=lambda link: -link[0]):
                if at not in found and len(seeds) < _FOLLOWED:
                    found[at] = passage(at, **path)
                    seeds.append(found[at])
        return [*found.values(), *(passage(at) for at in order if at not in found)]

    def _links(self, seed: Passage, named: list[int], weight: float) -> Iterator[tuple[float, int, dict[str, Any]]]:
        """The sections that the seed names, that name the seed, or that the question names, each with a score."""
        index = self.index
        home = seed.document
        has = set(seed.section.terms.split())
        lacking = index.word_scores([term for term in self._terms if term not in has]) * self._allowed
        scores = (lacking + _WHOLE * self._scores) * weight
        for hop in index.hops(index.mentions(home.text, seed.section.start, seed.section.end), scores, self._allowed):
            if hop.mention.entity != home.title:
                yield (
                    scores[hop.section] + _NAMED * weight,
                    hop.section,
                    {"via": seed, "link": Link(home, *hop.mention)},
                )
        naming = index.word_scores(search_terms(home.title))
        for at in highest((lacking + naming) * (lacking > 0) * (naming > 0), 8):
            document, section = index.sections[at]
            mentions = index.mentions(document.text, section.start, section.end)
            mention = next((mention for mention in mentions if mention.entity == home.title), None)
            if mention and document.title != home.title:
                yield scores[at], at, {"via": seed, "link": Link(document, *mention)}
        yield from ((scores[at] + _NAMED * weight, at, {}) for at in named if lacking[at] > 0)
