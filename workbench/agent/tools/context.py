"""What a tool is given: the question, and the sources that this user may read."""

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

_NAME = re.compile(r"(?<=[\w,;:)] )(?<![.?!] )[\"“]?([A-Z][\w&-]+)|(?<![\w.])(\d[\d,.]*\d|\d)")


def names_and_numbers(question: str) -> set[str]:
    """As search terms. A question in capitals or in title case has no names that can be told."""
    found = [name or number for name, number in _NAME.findall(question)]
    if not re.search(r"\b[a-z]{2}", question) and question.isascii():
        found = [word for word in found if word[0].isdigit()]
    return {term for word in found for term in search_terms(word)}


@dataclass(frozen=True)
class Case:
    """`known` holds the slots, the facts that earlier tools settled, `question`, `user` and `today`.

    `rereading` is set when the tool is run again because the place of its evidence was disputed.
    """

    known: Mapping[str, Value]
    settings: AgentSettings
    contents: CorpusSnapshot
    only: Filter
    index: Callable[[], Index]
    retrievers: Mapping[str, Retriever] = field(default_factory=dict)
    model: ChatModel | None = None
    span: Span = field(default_factory=lambda: Span("tool"))
    rereading: bool = False

    def __post_init__(self) -> None:
        # An owner column that any rule declares holds for every tool, and for search.
        lookups = [step.args for intent in self.settings.intents for step in intent.tools if step.use == "lookup"]
        owned = {(plain_name(args.get("table")), plain_name(args["owner"])) for args in lookups if args.get("owner")}
        if owned:
            object.__setattr__(self, "only", self.only._replace(user=self.user, owner_columns=tuple(sorted(owned))))

    @property
    def _permitted(self) -> Filter:
        """The filter that admits all that this user may read, whatever the question's own filters are."""
        return Filter(self.only.names, user=self.only.user, owner_columns=self.only.owner_columns)

    @property
    def question(self) -> str:
        return format_value(self.known["question"])

    @property
    def user(self) -> str | None:
        return format_value(self.known["user"]) or None

    def documents(self, role: str | None = None, *, filtered: bool = True) -> list[Document]:
        """The files and rows that have this role; by default those that have none.

        The question's filters apply only to those, and only if `filtered`. Permissions always do.
        """
        only = self.only if role is None and filtered else self._permitted
        return [one for one in self.contents.documents if one.role == role and only.admits(one)]

    def named(self, documents: list[Document], vocabulary: str, *, parties: bool = True) -> list[Document]:
        """Those whose title or file name has each word of the question that is not in `vocabulary`, so that "the Acme
        lease" is not answered from another contract. Failing that, with `parties`, names may stand in the text."""
        wanted = other_terms(self.question, vocabulary)
        names = {name for name in names_and_numbers(self.question) if parties and not name[0].isdigit()}

        untitled = [
            (one, wanted and wanted & other_terms(self.question, f"{one.title} {one.name}")) for one in documents
        ]

        def mentions(document: Document, term: str) -> bool:
            return term in names and any(f" {term} " in f" {section.terms} " for section in document.sections)

        return [one for one, terms in untitled if not terms] or [
            one for one, terms in untitled if all(mentions(one, term) for term in terms)
        ]

    def rows(self, table: str, key: object, by: str | None = None) -> list[Document]:
        """The rows whose column `by`, by default the key column, holds `key`. Their cells are in `.fields`."""
        return [row for row in self.contents.rows(table, str(key), by) if self._permitted.admits(row)]

    def search(self, question: str | None = None, k: int | None = None) -> list[Passage]:
        if not self.contents.documents:
            return []
        asked = question or self.question
        with self.span.child("search", input=asked) as span:
            found = Search(self.index(), self.settings, self.retrievers, asked, self.only, span)
            return found.best(k or self.settings.retrieval.passages)

    def relevance(self, question: str, text: str) -> float:
        """The cross-encoder's logit: above zero, the text more likely answers the question than not."""
        return search.relevance(question, text, self.settings)

    def read(self, question: str, document: Document, start: int, end: int) -> Range | None:
        """The span of this English text that the first reader finds likeliest. It is a pointer, and no evidence."""
        found = span_reader(self.settings.models.readers[0]).read(question, document.text[start:end])
        return (start + found.start, start + found.end) if found else None

    def complete(self, model: ChatModel, prompt: str, most: int) -> str:
        """A model's answer, with its tokens noted in the trace."""
        with self.span.child("model", model=model.name, input=prompt) as span:
            text, usage = complete(model, prompt, most)
            span.attributes.update(output=text, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
            paid = usage.input_tokens * self.settings.prices[0] + usage.output_tokens * self.settings.prices[1]
            span.attributes["dollars"] = 0.0 if isinstance(model, LocalModel) else paid / 1e6
        return text

    def quote(self, document: Document, start: int, end: int, *, sentence: bool = False) -> Evidence:
        """Evidence for a span of `document.text`, or for the whole sentences around it."""
        return Evidence.at(document, *(sentence_around(document.text, start, end) if sentence else (start, end)))

    def cite(
        self, source: str | Document | Passage, quote: str, *, page: int | None = None, clause: object = None
    ) -> Evidence:
        """Evidence for a quotation from a file, named as in "terms.md". If it is not there, the arbiter refuses it."""
        number = None if clause is None else clause_number(str(clause))
        if clause is not None and number is None:
            raise InputError(f"{clause!r} is no clause number")
        if isinstance(source, Document | Passage):
            documents = [source.document if isinstance(source, Passage) else source]
        else:
            only = self._permitted._replace(source=str(source))
            documents = [one for one in self.contents.documents if only.admits(one)]
        if not documents:
            raise InputError(UNKNOWN_SOURCE)
        found = [Evidence.at(one, *span) for one in documents for span in occurrences(quote, one.text)]
        if not found:
            first = documents[0]
            return Evidence(first.source, quote, first.hash, table=first.table, row=first.row)
        on_page = [one for one in found if page is None or page in (box.page for box in one.boxes)]
        placed = [one for one in on_page if number is None or same_clause(number, one.clause or "")]
        best = (placed or found)[0]
        return replace(best, page=page if page and best.boxes else best.page, clause=number or best.clause)
