"""`Case`, the context that a tool is given: the question, and the sources that this user may read."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from workbench._core.tables import plain_name
from workbench.agent.evidence import Evidence, Value, format_value
from workbench.agent.verification import UNKNOWN_SOURCE, same_clause
from workbench.config.agent import AgentSettings
from workbench.errors import InputError
from workbench.models.chat import ChatModel, complete
from workbench.models.local import LocalModel
from workbench.models.span_reader import span_reader
from workbench.retrieval import search
from workbench.retrieval.corpus import CorpusSnapshot
from workbench.retrieval.documents import Document
from workbench.retrieval.index import Index
from workbench.retrieval.metadata import Filter
from workbench.retrieval.search import Passage, Retriever, Search
from workbench.text.sentences import Range, occurrences, other_terms, search_terms, sentence_around
from workbench.text.values import clause_number
from workbench.tracing import Span

_NAME_OR_NUMBER = re.compile(r"(?<=[\w,;:)] )(?<![.?!] )[\"“]?([A-Z][\w&-]+)|(?<![\w.])(\d[\d,.]*\d|\d)")


def names_and_numbers(question: str) -> set[str]:
    """Return the proper names and the numbers in a question, as search terms."""
    words = [name or number for name, number in _NAME_OR_NUMBER.findall(question)]
    if question.isascii() and not re.search(r"\b[a-z]{2}", question):
        # In a question in capitals or in title case, a capital letter does not mark a name.
        words = [word for word in words if word[0].isdigit()]
    return {term for word in words for term in search_terms(word)}


@dataclass(frozen=True)
class Case:
    """The first argument of every tool.

    Attributes:
        known: The slots, the facts that earlier tools found, `question`, `user` and `today`.
        settings: The agent's settings.
        contents: All sources. Permissions are not applied to it, so use `documents`, `rows` and `search`.
        filter: The user's permissions and the question's filters.
        index: Returns the search index.
        retrievers: The user's own rankings.
        model: The chat model, if the agent has one.
        span: Where the tool's steps are traced.
        rereading: Whether the tool runs again because the page or clause of its evidence was disputed.
    """

    known: Mapping[str, Value]
    settings: AgentSettings
    contents: CorpusSnapshot
    filter: Filter
    index: Callable[[], Index]
    retrievers: Mapping[str, Retriever] = field(default_factory=dict)
    model: ChatModel | None = None
    span: Span = field(default_factory=lambda: Span("tool"))
    rereading: bool = False

    def __post_init__(self) -> None:
        # An owner column that any rule declares holds for every tool, and for search.
        owner_columns = set()
        for intent in self.settings.intents:
            for step in intent.tools:
                if step.use == "lookup" and step.args.get("owner"):
                    owner_columns.add((plain_name(step.args.get("table")), plain_name(step.args["owner"])))
        if owner_columns:
            restricted = self.filter._replace(user=self.user, owner_columns=tuple(sorted(owner_columns)))
            object.__setattr__(self, "filter", restricted)

    @property
    def _permission_filter(self) -> Filter:
        """The filter that admits all that this user may read, whatever the question's own filters are."""
        return Filter(self.filter.names, user=self.filter.user, owner_columns=self.filter.owner_columns)

    @property
    def question(self) -> str:
        """The question, after it was completed from the conversation."""
        return format_value(self.known["question"])

    @property
    def user(self) -> str | None:
        """The user who asks, if one was given."""
        return format_value(self.known["user"]) or None

    def documents(self, role: str | None = None, *, filtered: bool = True) -> list[Document]:
        """Return the files and rows that this user may read.

        Args:
            role: The role that they have to have. By default, those with no role are returned.
            filtered: Whether the question's filters apply. They never apply to documents with a role.
        """
        admits = self.filter.admits if role is None and filtered else self._permission_filter.admits
        return [document for document in self.contents.documents if document.role == role and admits(document)]

    def named(self, documents: list[Document], vocabulary: str, *, parties: bool = True) -> list[Document]:
        """Return the documents that the question names, so that "the Acme lease" is not answered from another one.

        Args:
            documents: The documents to choose from.
            vocabulary: The words that a question may have without naming a document. Each other word of the question
                has to be in a document's title or file name.
            parties: Whether a proper name may stand in the text instead, if no title fits.
        """
        naming_terms = other_terms(self.question, vocabulary)
        if not naming_terms:
            return list(documents)
        proper_names = {name for name in names_and_numbers(self.question) if parties and not name[0].isdigit()}

        def terms_not_in_title(document: Document) -> set[str]:
            return naming_terms & other_terms(self.question, f"{document.title} {document.name}")

        def names_party(document: Document, term: str) -> bool:
            return term in proper_names and any(f" {term} " in f" {section.terms} " for section in document.sections)

        unmatched = [(document, terms_not_in_title(document)) for document in documents]
        if by_title := [document for document, terms in unmatched if not terms]:
            return by_title
        return [document for document, terms in unmatched if all(names_party(document, term) for term in terms)]

    def rows(self, table: str, key: object, by: str | None = None) -> list[Document]:
        """Return the rows that this user may read and whose column `by`, by default the key column, holds `key`.

        A row's cells are in `.fields`.

        Raises:
            InputError: No source has such a table, or the table has no such column.
        """
        return [row for row in self.contents.rows(table, str(key), by) if self._permission_filter.admits(row)]

    def search(self, question: str | None = None, k: int | None = None) -> list[Passage]:
        """Return the passages that this user may read and that fit a question, best first.

        Args:
            question: What to search for, by default the user's question.
            k: The greatest number of passages, by default the setting `passages`.
        """
        if not self.contents.documents:
            return []
        query = question or self.question
        with self.span.child("search", input=query) as span:
            hybrid_search = Search(self.index(), self.settings, self.retrievers, query, self.filter, span)
            return hybrid_search.best(k or self.settings.retrieval.passages)

    def relevance(self, question: str, text: str) -> float:
        """Return the reranker's logit. Above zero, the text more likely answers the question than not."""
        return search.relevance(question, text, self.settings)

    def read(self, question: str, document: Document, start: int, end: int) -> Range | None:
        """Let the first reading model answer a question from the English text `document.text[start:end]`.

        Returns:
            The offsets of the answer in the document, or None. Pass them to `quote` to get evidence.
        """
        answer = span_reader(self.settings.models.readers[0]).read(question, document.text[start:end])
        return (start + answer.start, start + answer.end) if answer else None

    def complete(self, model: ChatModel, prompt: str, most: int) -> str:
        """Return a chat model's answer of at most `most` tokens, and record its tokens and cost in the trace."""
        with self.span.child("model", model=model.name, input=prompt) as span:
            text, usage = complete(model, prompt, most)
            span.attributes.update(output=text, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
            input_price, output_price = self.settings.prices
            dollars = (usage.input_tokens * input_price + usage.output_tokens * output_price) / 1e6
            span.attributes["dollars"] = 0.0 if isinstance(model, LocalModel) else dollars
        return text

    def quote(self, document: Document, start: int, end: int, *, sentence: bool = False) -> Evidence:
        """Return evidence for `document.text[start:end]`, or with `sentence` for the whole sentences around it."""
        if sentence:
            start, end = sentence_around(document.text, start, end)
        return Evidence.from_span(document, start, end)

    def cite(
        self, source: str | Document | Passage, quote: str, *, page: int | None = None, clause: object = None
    ) -> Evidence:
        """Return evidence for a quotation. If the source does not have it, the arbiter rejects the evidence.

        Args:
            source: A document, a passage, or a file's name such as "terms.md".
            quote: The quotation. Case and spacing may differ from the source.
            page: The page on which the tool found it. It is checked against the source.
            clause: The clause in which the tool found it, such as "Section 12". It is checked too.

        Raises:
            InputError: The user can read no such source, or `clause` is not a clause number.
        """
        number = None
        if clause is not None:
            number = clause_number(str(clause))
            if number is None:
                raise InputError(f"{clause!r} is not a clause number")
        documents = self._documents_for(source)
        if not documents:
            raise InputError(UNKNOWN_SOURCE)
        matches = [
            Evidence.from_span(document, start, end)
            for document in documents
            for start, end in occurrences(quote, document.text)
        ]
        if not matches:
            first = documents[0]
            return Evidence(first.source, quote, first.hash, table=first.table, row=first.row)

        def is_at_stated_location(evidence: Evidence) -> bool:
            on_page = page is None or any(box.page == page for box in evidence.boxes)
            return on_page and (number is None or same_clause(number, evidence.clause or ""))

        best = next((evidence for evidence in matches if is_at_stated_location(evidence)), matches[0])
        # The evidence keeps the location that the tool stated, so that verification notices a wrong one.
        return replace(best, page=page if page and best.boxes else best.page, clause=number or best.clause)

    def _documents_for(self, source: str | Document | Passage) -> list[Document]:
        if isinstance(source, Passage):
            return [source.document]
        if isinstance(source, Document):
            return [source]
        file_filter = self._permission_filter._replace(source=str(source))
        return [document for document in self.contents.documents if file_filter.admits(document)]
