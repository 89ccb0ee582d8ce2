"""The search index over the sections of all documents: BM25, vectors and the relation graph."""

import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache, partial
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
# A mask has one flag for each section.
Mask = NDArray[np.bool_]

RANKING_LENGTH = 50
# This matches a remark in brackets at the end of a title, as in "Mercury (planet)".
QUALIFIER = re.compile(r"\s*[(（][^()（）]*[)）]$")
_NAME_CONTINUES = re.compile(r"(?<=[a-z]) [A-Z][a-z]")
# An entry often opens with the name of its subject: "Ada Lovelace (1815-1852) was …".
_SUBJECT = re.compile(
    r"""\s*"?((?:[A-Z\d][^\s,("]*+ ?(?:(?:of|the|and|de|van|von) )*){2,6}?)"""
    r'"?,? ?(?:\(|(?:is|was|are|were) (?:an?|the) )'
)
_MAX_WORDS_IN_A_NAME = 3


class LinkedSection(NamedTuple):
    """The mention of an entity in a text, and the id of a section about that entity."""

    mention: EntityMention
    section: int


class _ChunkIndex(NamedTuple):
    """The vectors of chunks, and for each chunk the id of its section."""

    vectors: VectorIndex
    section_ids: NDArray[np.intp]


class Index:
    """The BM25 index, the vector indexes and the graph of one snapshot of the sources.

    Each is built when it is first needed. A section's id is its position in `sections`.
    """

    def __init__(self, contents: CorpusSnapshot, embedders: Embedders, store: IndexStore) -> None:
        self.contents = contents
        self.embedders = embedders
        self._store = store
        documents = contents.documents
        self.sections = [(document, section) for document in documents for section in document.sections]
        section_counts = np.array([len(document.sections) for document in documents], np.intp)

        # This function does not refer to the index, so an old index is freed without waiting for garbage collection.
        def mask(document_filter: Filter) -> Mask:
            admitted = np.array([document_filter.admits(document) for document in documents], bool)
            return np.repeat(admitted, section_counts)

        self._mask = lru_cache(maxsize=64)(mask)
        self._parts: dict[object, Any] = {}
        self._lock = threading.RLock()

    def _build_once(self, name: object, build: Callable[[], T]) -> T:
        """Return a part of the index. Building it does not count against the time limit of a tool."""
        if name not in self._parts:
            with time_limit_paused(), self._lock:
                if name not in self._parts:
                    self._parts[name] = build()
        part: T = self._parts[name]
        return part

    # Permissions and filters.

    def allowed_sections(self, document_filter: Filter) -> Mask:
        """Return a flag for each section that a filter admits."""
        # Names that no permission lists make no difference. Without them, many users share one cached mask.
        return self._mask(document_filter._replace(names=document_filter.names & self._names_in_permissions))

    @cached_property
    def _names_in_permissions(self) -> frozenset[str]:
        return frozenset().union(*(names for document in self.contents.documents for names in document.permission))

    # BM25.

    def bm25_scores(self, terms: list[str]) -> NDArray[np.float32]:
        """Return the BM25 score of each section for these search terms."""
        ranker = self._build_once("bm25", self._build_bm25)
        token_ids = ranker.get_tokens_ids(terms)
        return ranker.get_scores_from_ids(token_ids) if token_ids else np.zeros(len(self.sections), np.float32)

    def _build_bm25(self) -> Any:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # The library turns its own debug messages on.
        ranker = bm25s.BM25(k1=1.2)
        ranker.index([section.terms.split() or ["_"] for _, section in self.sections], show_progress=False)
        return ranker

    # Vectors.

    def vector_search(self, question: str, allowed: Mask) -> list[int]:
        """Return the allowed sections whose chunks are most similar to a question, best first."""
        question_language = main_language(question)
        scored = []
        for text_language in self._build_once("languages", lambda: sorted(set(self._section_languages))):
            # The English embedder is used only if both the question and the sections are in English.
            embedder: Language = "english" if question_language == text_language == "english" else "multilingual"
            chunks = self._build_once((embedder, text_language), partial(self._embed_chunks, embedder, text_language))
            vector = self.embedders.read_as(embedder, [question])[0]
            allowed_chunks = None if allowed.all() else allowed[chunks.section_ids]
            for chunk, similarity in chunks.vectors.scored(vector, 2 * RANKING_LENGTH, allowed_chunks):
                scored.append((-similarity, int(chunks.section_ids[chunk])))
        return list(dict.fromkeys(section_id for _, section_id in sorted(scored)))[:RANKING_LENGTH]

    @cached_property
    def _section_languages(self) -> list[Language]:
        return [main_language(document.text[section.start : section.end]) for document, section in self.sections]

    def _embed_chunks(self, embedder: Language, text_language: Language) -> _ChunkIndex:
        """Index the chunks of all sections that are written in one language."""
        texts_by_file: dict[str, list[str]] = {}
        section_ids = []
        for section_id, (document, section) in enumerate(self.sections):
            if self._section_languages[section_id] != text_language:
                continue
            label = label_of(document, section)
            texts = [label + document.text[start:end] for start, end in section.chunks]
            texts_by_file.setdefault(document.source, []).extend(texts)
            section_ids += [section_id] * len(texts)
        space = f"{self.embedders.of(embedder).space} {text_language}"
        vectors = self._store.vectors(space, texts_by_file, lambda batch: self.embedders.read_as(embedder, batch))
        index = VectorIndex(vectors.shape[1])
        index.add(list(range(len(vectors))), vectors)
        return _ChunkIndex(index, np.array(section_ids, np.intp))

    # The graph.

    @property
    def graph(self) -> RelationGraph:
        """The graph of titles and triples. The `sections` of a node are about it; the `rows` of an edge state it."""
        return self._build_once("graph", self._build_graph)

    @cached_property
    def relations(self) -> dict[tuple[str, ...], str]:
        """The name of each relation, by its search terms."""
        names = sorted({triple.relation for triple in self.graph.triples})
        return {tuple(search_terms(name)): name for name in names}

    def _build_graph(self) -> RelationGraph:
        graph = RelationGraph()
        for section_id, (document, section) in enumerate(self.sections):
            aliases = []
            if triple := triple_of(document):
                graph.add(*triple)
                edge = graph.network.edges[triple.subject, triple.object, triple.relation]
                edge.setdefault("rows", []).append(section_id)
                entity = triple.subject
            else:
                entity = document.title
                if entity and section is document.sections[0]:
                    aliases = _title_aliases(document)
            if entity:
                graph.add_entity(entity, aliases)
                graph.network.nodes[entity].setdefault("sections", []).append(section_id)
        return graph

    def mentions(self, text: str, start: int = 0, end: int | None = None) -> Iterator[EntityMention]:
        """Yield where a text names an entity. "Love" is named neither by "love" nor by "Love Actually"."""
        for mention in self.graph.mentions(text, start, end):
            words = text[mention.start : mention.end]
            if not search_terms(words):
                continue
            is_common_word = words.islower() and not mention.entity.islower() and not text.islower()
            if " " in words or not (is_common_word or _NAME_CONTINUES.match(text, mention.end)):
                yield mention

    def linked_sections(
        self, mentions: Iterable[EntityMention], scores: NDArray[np.floating], allowed: Mask
    ) -> list[LinkedSection]:
        """Return for each mentioned entity the allowed section about it that has the highest score, best first."""
        by_section: dict[int, LinkedSection] = {}
        for mention in mentions:
            section_ids = np.array(self.graph.network.nodes[mention.entity].get("sections", []), np.intp)
            section_ids = section_ids[allowed[section_ids]]
            if len(section_ids):
                best = int(section_ids[scores[section_ids].argmax()])
                by_section.setdefault(best, LinkedSection(mention, best))
        return sorted(by_section.values(), key=lambda linked: -scores[linked.section])


def top_sections(scores: NDArray[np.floating], count: int = RANKING_LENGTH) -> list[int]:
    """Return the ids of up to `count` sections with a score above zero, best first. In a tie, the lower id is first."""
    section_ids = np.flatnonzero(scores > 0)
    if len(section_ids) > count:
        section_ids = section_ids[np.argpartition(-scores[section_ids], count)[:count]]
    order = np.lexsort((section_ids, -scores[section_ids]))
    return list(section_ids[order].tolist())


def label_of(document: Document, section: Section) -> str:
    """Return the title and headings that a model reads before a passage, so that it knows what the passage is about."""
    return "".join(f"{part}. " for part in (document.title, section.heading) if part)


def _title_aliases(document: Document) -> list[str]:
    """Return other names for a document's subject: its title without a qualifier, and the name that opens its text."""
    names = [QUALIFIER.sub("", document.title)]
    # A long title belongs to an article about a topic, whose first words name nothing in particular.
    if len(document.title.split()) <= _MAX_WORDS_IN_A_NAME:
        text = document.text.lstrip("# \n")
        after_first_line = text.partition("\n")[2]
        for opening in (text, after_first_line):
            if subject := _SUBJECT.match(opening[:200]):
                names.append(subject[1].strip())
    return [name for name in names if name != document.title]
