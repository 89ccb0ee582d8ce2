"""Hybrid search: filter, rank by BM25, vectors and graph, fuse by reciprocal rank, rerank, and follow mentions."""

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
from workbench.retrieval.index import Index, Mask, label_of, top_sections
from workbench.retrieval.metadata import Filter
from workbench.text.sentences import main_language, search_terms
from workbench.tracing import Span

# A retriever takes a question, and returns the names of the files that answer it, best first.
Retriever = Callable[[str], Iterable[Any]]

_RANK_OFFSET = 10  # This is the constant k of reciprocal rank fusion.

# Mentions are followed from the best passages, which are called seeds. Links are scored in the units of BM25.
_SEED_COUNT = 2
_LINKS_PER_HOP = 3
_BACKLINK_CANDIDATES = 8
_WHOLE_QUESTION_WEIGHT = 0.3  # The words of the question that the seed lacks have the weight 1.
_MENTION_BONUS = 3.0
_SEED_DECAY = 0.7  # The links of each later seed are multiplied by this.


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


class _ScoredLink(NamedTuple):
    """A section that may be the next hop. `via` and `link` are None if the question itself names the section."""

    score: float
    section_id: int
    via: Passage | None = None
    link: Link | None = None


def relevance(question: str, text: str, settings: AgentSettings) -> float:
    """Return the reranker's logit. Above zero, the text more likely answers the question than not."""
    english = main_language(question) == main_language(text) == "english"
    model = settings.models.reranker if english else settings.models.multilingual_reranker
    return reranker(model).relevance(question, text)


def _reciprocal_rank_fusion(rankings: Mapping[str, list[int]], weights: Mapping[str, float]) -> list[int]:
    scores: dict[int, float] = {}
    for name, ranking in rankings.items():
        for rank, section_id in enumerate(ranking, 1):
            scores[section_id] = scores.get(section_id, 0.0) + weights.get(name, 1.0) / (_RANK_OFFSET + rank)
    return sorted(scores, key=lambda section_id: -scores[section_id])


@dataclass
class Search:
    """One search for one question. `filter` is applied before any ranking, and `trace` records each step."""

    index: Index
    settings: AgentSettings
    retrievers: Mapping[str, Retriever]
    question: str
    filter: Filter
    trace: Span
    _rankings: dict[str, list[int]] = field(default_factory=dict)
    _logits: dict[int, float] = field(default_factory=dict)

    @cached_property
    def _terms(self) -> list[str]:
        return search_terms(self.question)

    @cached_property
    def _bm25_scores(self) -> NDArray[np.float32]:
        return self.index.bm25_scores(self._terms)

    @cached_property
    def _allowed(self) -> Mask:
        return self.index.allowed_sections(self.filter)

    def best(self, count: int) -> list[Passage]:
        """Return up to `count` passages, best first."""
        if not self._allowed.any():
            return []
        settings = self.settings.retrieval
        weights = {"bm25": settings.bm25, "vectors": settings.vectors, "graph": settings.graph}
        self._rankings = self._rank(weights)
        order = _reciprocal_rank_fusion(self._rankings, weights)
        self._logits = self._rerank(order[: settings.rerank])
        if self._logits:
            reranked = sorted(self._logits, key=lambda section_id: -self._logits[section_id])
            self._rankings["reranker"] = reranked
            order = _reciprocal_rank_fusion({"fused": order, "reranker": reranked}, weights)
        passages = self._follow_links(order[: max(count, _SEED_COUNT)])[:count]
        self.trace.attributes["output"] = [_describe(passage) for passage in passages]
        return passages

    def _passage(self, section_id: int, via: Passage | None = None, link: Link | None = None) -> Passage:
        document, section = self.index.sections[section_id]
        ranks = {name: ids.index(section_id) + 1 for name, ids in self._rankings.items() if section_id in ids}
        return Passage(document, section, ranks, self._logits.get(section_id), via, link)

    # Ranking.

    def _rank(self, weights: Mapping[str, float]) -> dict[str, list[int]]:
        """Run the rankings in parallel. One that fails or is late is left out, and its span says why."""
        rankers: dict[str, Callable[[], list[int]]] = {
            "bm25": lambda: top_sections(self._bm25_scores * self._allowed),
            "vectors": partial(self.index.vector_search, self.question, self._allowed),
            "graph": self._rank_by_graph,
        }
        for name, retriever in self.retrievers.items():
            rankers[name] = partial(self._rank_by_retriever, retriever)
        spans = {name: self.trace.child(name) for name in rankers if weights.get(name, 1)}
        timeout = self.settings.retrieval.timeout
        jobs = {name: Job(partial(span.timing, rankers[name]), timeout) for name, span in spans.items()}
        rankings = {}
        for name, job in jobs.items():
            try:
                rankings[name] = job.result()
                spans[name].attributes["output"] = f"{len(rankings[name])} sections"
            except Exception as error:
                spans[name].fail(f"left out of the search: {first_line(error)}")
        return rankings

    def _rank_by_graph(self) -> list[int]:
        """Rank the sections about the entities that the question names."""
        mentions = self.index.mentions(self.question)
        return [linked.section for linked in self.index.linked_sections(mentions, self._bm25_scores, self._allowed)]

    def _rank_by_retriever(self, retriever: Retriever) -> list[int]:
        """Take the best section, by BM25, of each file that the user's retriever returns."""
        scores = self._bm25_scores
        ranking = []
        for name in retriever(self.question):
            in_file = self.index.allowed_sections(self.filter._replace(source=str(name)))
            section_ids = np.flatnonzero(self._allowed & in_file)
            if len(section_ids):
                ranking.append(int(section_ids[scores[section_ids].argmax()]))
        return list(dict.fromkeys(ranking))

    def _rerank(self, section_ids: list[int]) -> dict[int, float]:
        """Return the reranker's logit for each section, or none at all if the reranker fails."""
        if not section_ids:
            return {}
        texts = []
        for section_id in section_ids:
            document, section = self.index.sections[section_id]
            texts.append(label_of(document, section) + document.text[section.start : section.end])
        with self.trace.child("rerank", input=f"{len(texts)} sections") as span:
            try:
                logits = parallel_map(lambda text: relevance(self.question, text, self.settings), texts)
            except Exception as error:
                span.fail(f"left out of the search: {first_line(error)}")
                return {}
        return dict(zip(section_ids, logits, strict=True))

    # Following mentions.

    def _follow_links(self, order: list[int]) -> list[Passage]:
        """Return the seeds, then the passages that they link to, and then the rest of the ranking.

        A second hop shares few words with the question, so no ranking finds it. But a mention links it to one of the
        best passages, and it has the words of the question which that passage lacks.
        """
        settings = self.settings.retrieval
        chosen = {section_id: self._passage(section_id) for section_id in order[:_SEED_COUNT]}
        seeds = list(chosen.values())
        for _ in range(settings.hops if settings.graph else 0):
            links: list[_ScoredLink] = []
            for rank, seed in enumerate(seeds):
                links += self._links_from(seed, _SEED_DECAY**rank)
            seeds = []
            for _score, section_id, via, link in sorted(links, key=lambda scored: -scored.score):
                if section_id not in chosen and len(seeds) < _LINKS_PER_HOP:
                    chosen[section_id] = self._passage(section_id, via, link)
                    seeds.append(chosen[section_id])
        rest = [self._passage(section_id) for section_id in order if section_id not in chosen]
        return [*chosen.values(), *rest]

    def _links_from(self, seed: Passage, weight: float) -> Iterator[_ScoredLink]:
        """Yield the sections that the seed names, those that name the seed, and those that the question names."""
        index = self.index
        seed_terms = set(seed.section.terms.split())
        missing_terms = [term for term in self._terms if term not in seed_terms]
        missing_scores = index.bm25_scores(missing_terms) * self._allowed
        scores = (missing_scores + _WHOLE_QUESTION_WEIGHT * self._bm25_scores) * weight
        bonus = _MENTION_BONUS * weight

        mentions = index.mentions(seed.document.text, seed.section.start, seed.section.end)
        for mention, section_id in index.linked_sections(mentions, scores, self._allowed):
            if mention.entity != seed.title:
                yield _ScoredLink(scores[section_id] + bonus, section_id, seed, Link(seed.document, *mention))

        title_scores = index.bm25_scores(search_terms(seed.title))
        has_both = (missing_scores > 0) & (title_scores > 0)
        for section_id in top_sections((missing_scores + title_scores) * has_both, _BACKLINK_CANDIDATES):
            document, section = index.sections[section_id]
            if document.title == seed.title:
                continue
            for mention in index.mentions(document.text, section.start, section.end):
                if mention.entity == seed.title:
                    yield _ScoredLink(scores[section_id], section_id, seed, Link(document, *mention))
                    break

        for section_id in self._rankings.get("graph", []):
            if missing_scores[section_id] > 0:
                yield _ScoredLink(scores[section_id] + bonus, section_id)


def _describe(passage: Passage) -> dict[str, Any]:
    """Return what the trace shows of a passage."""
    found_by = list(passage.ranks)
    if passage.via:
        found_by.append("mention")
    return {"source": passage.document.name, "found_by": found_by}
