"""Three rankings of the same sections: by words, by meaning, and by the relation graph."""

import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from workbench._core.concurrency import time_limit_paused
from workbench._core.vectors import VectorIndex
from workbench.graph import EntityMention, RelationGraph
from workbench.models.embedder import Embedders
from workbench.retrieval.corpus import CorpusSnapshot
from workbench.retrieval.documents import Document, Section
from workbench.retrieval.index_store import IndexStore
from workbench.retrieval.loading import triple_of
from workbench.retrieval.metadata import Filter
from workbench.text.normalize import Language
from workbench.text.sentences import main_language, search_terms

T = TypeVar("T")
Mask = NDArray[np.bool_]  # one flag for each section

DEPTH = 50
_NAME_GOES_ON = re.compile(r"(?<=[a-z]) [A-Z][a-z]")
QUALIFIER = re.compile(r"\s*[(（][^()（）]*[)）]$")
# An entry often opens with the name of its subject: "Ada Lovelace (1815-1852) was …".
_SUBJECT = re.compile(
    r"""\s*"?((?:[A-Z\d][^\s,("]*+ ?(?:(?:of|the|and|de|van|von) )*){2,6}?)"""
    r'"?,? ?(?:\(|(?:is|was|are|were) (?:an?|the) )'
)


class LinkedSection(NamedTuple):
    """A passage names an entity, and so leads to a section about it."""

    mention: EntityMention
    section: int


class Index:
    """The BM25 index, the vector indexes and the graph of one state of the sources.

    Each is built when it is first needed. A section is identified by its position in `sections`.

    Attributes:
        mask: Given a `Filter`, returns a flag for each section that it admits.
    """

    def __init__(self, contents: CorpusSnapshot, embedders: Embedders, shelf: IndexStore) -> None:
        self.contents = contents
        self.embedders = embedders
        self._shelf = shelf
        documents = contents.documents
        self.sections = [(document, section) for document in documents for section in document.sections]
        sizes = np.array([len(document.sections) for document in documents], np.intp)

        def mask(only: Filter) -> Mask:
            return np.repeat(np.array([only.admits(document) for document in documents], bool), sizes)

        self.mask = lru_cache(maxsize=64)(mask)
        self._parts: dict[object, Any] = {}
        self._lock = threading.RLock()

    def _part(self, name: object, build: Callable[[], T]) -> T:
        if name not in self._parts:
            with time_limit_paused(), self._lock:
                if name not in self._parts:
                    self._parts[name] = build()
        part: T = self._parts[name]
        return part

    @cached_property
    def restrictions(self) -> frozenset[str]:
        """Every name that a permission lists. Users who have the same ones of these see the same sections."""
        return frozenset().union(*(names for document in self.contents.documents for names in document.permission))

    def word_scores(self, terms: list[str]) -> NDArray[np.float32]:
        """Return the BM25 score of each section for these search terms."""
        ranker = self._part("bm25", self._bm25)
        known = ranker.get_tokens_ids(terms)
        return ranker.get_scores_from_ids(known) if known else np.zeros(len(self.sections), np.float32)

    def _bm25(self) -> Any:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # it turns its own debug messages on
        ranker = bm25s.BM25(k1=1.2)
        ranker.index([section.terms.split() or ["_"] for _, section in self.sections], show_progress=False)
        return ranker

    def by_meaning(self, question: str, allowed: Mask) -> list[int]:
        """Return the allowed sections whose chunks are most similar to a question, best first."""
        found = []
        for language, (owners, index) in self.spaces(main_language(question)):
            vector = self.embedders.read_as(language, [question])[0]
            near = index.scored(vector, 2 * DEPTH, None if allowed.all() else allowed[owners])
            found += [(-similarity, int(owners[chunk])) for chunk, similarity in near]
        return list(dict.fromkeys(section for _, section in sorted(found)))[:DEPTH]

    def spaces(self, asked_in: Language) -> Iterator[tuple[Language, tuple[NDArray[np.intp], VectorIndex]]]:
        """Yield, for each language of the sources, the embedder to use, each chunk's section, and the vector index.

        The English embedder is used only if both the question and the sections are in English.
        """
        for written_in in self._part("languages", lambda: sorted(set(self._languages))):
            language: Language = "english" if asked_in == written_in == "english" else "multilingual"
            yield language, self._part((language, written_in), lambda: self._embedded(language, written_in))  # noqa: B023

    @cached_property
    def _languages(self) -> list[Language]:
        return [main_language(document.text[section.start : section.end]) for document, section in self.sections]

    def _embedded(self, language: Language, written_in: Language) -> tuple[NDArray[np.intp], VectorIndex]:
        texts: dict[str, list[str]] = {}
        owners = []
        for at, (document, section) in enumerate(self.sections):
            if self._languages[at] == written_in:
                label = label_of(document, section)
                texts.setdefault(document.source, []).extend(label + document.text[a:b] for a, b in section.chunks)
                owners += [at] * len(section.chunks)
        space = f"{self.embedders.of(language).space} {written_in}"
        vectors = self._shelf.vectors(space, texts, lambda batch: self.embedders.read_as(language, batch))
        index = VectorIndex(vectors.shape[1])
        index.add(list(range(len(vectors))), vectors)
        return np.array(owners, np.intp), index

    @property
    def graph(self) -> RelationGraph:
        """The graph of titles and triples. The `sections` of a node are about it; the `rows` of an edge state it."""
        return self._part("graph", self._graph)

    @cached_property
    def relations(self) -> dict[tuple[str, ...], str]:
        """The name of each relation, by its search terms."""
        return {tuple(search_terms(name)): name for name in sorted({triple.relation for triple in self.graph.triples})}

    def _graph(self) -> RelationGraph:
        graph = RelationGraph()
        for at, (document, section) in enumerate(self.sections):
            if triple := triple_of(document):
                graph.add(*triple)
                graph.network.edges[triple.subject, triple.object, triple.relation].setdefault("rows", []).append(at)
            if entity := triple.subject if triple else document.title:
                first = not triple and section is document.sections[0]
                graph.add_entity(entity, _other_names(document) if first else ())
                graph.network.nodes[entity].setdefault("sections", []).append(at)
        return graph

    def mentions(self, text: str, start: int = 0, end: int | None = None) -> Iterator[EntityMention]:
        """Yield where a text names an entity. "Love" is named neither by "love" nor by "Love Actually"."""
        for mention in self.graph.mentions(text, start, end):
            spelt = text[mention.start : mention.end]
            common = spelt.islower() and not mention.entity.islower() and not text.islower()
            if search_terms(spelt) and (" " in spelt or not (common or _NAME_GOES_ON.match(text, mention.end))):
                yield mention

    def hops(
        self, mentions: Iterable[EntityMention], scores: NDArray[np.floating], allowed: Mask
    ) -> list[LinkedSection]:
        """Return for each entity the allowed section about it that has the highest score, best first."""
        found: dict[int, LinkedSection] = {}
        for mention in mentions:
            about = np.array(self.graph.network.nodes[mention.entity].get("sections", []), np.intp)
            if len(about := about[allowed[about]]):
                best = int(about[scores[about].argmax()])
                found.setdefault(best, LinkedSection(mention, best))
        return sorted(found.values(), key=lambda hop: -scores[hop.section])


def highest(scores: NDArray[np.floating], count: int = DEPTH) -> list[int]:
    """Return up to `count` sections with a score above zero, best first."""
    some = np.flatnonzero(scores > 0)
    best = some[np.argpartition(-scores[some], count)[:count]] if len(some) > count else some
    return list(best[np.lexsort((best, -scores[best]))].tolist())


def _other_names(document: Document) -> list[str]:
    names = [QUALIFIER.sub("", document.title)]
    body = document.text.lstrip("# \n")
    # Under a long title stands an article about a topic, whose first words name nothing in particular.
    for opening in (body, body.partition("\n")[2]) if len(document.title.split()) <= 3 else ():
        if subject := _SUBJECT.match(opening[:200]):
            names.append(subject[1].strip())
    return [name for name in names if name != document.title]


def label_of(document: Document, section: Section) -> str:
    """Return the title and headings that a model reads before a passage, so that it knows what the passage is about."""
    return "".join(f"{part}. " for part in (document.title, section.heading) if part)
