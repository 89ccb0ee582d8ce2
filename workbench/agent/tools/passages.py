"""Prepares passages for the readers. A chain is one passage, or two that a mention links for a two-hop question."""

from dataclasses import replace

from workbench.agent.evidence import Evidence
from workbench.agent.tools.context import Case
from workbench.retrieval.index import QUALIFIER, label_of
from workbench.retrieval.search import Passage
from workbench.text.sentences import Range, search_terms, sentences, trimmed

Chain = tuple[Passage, ...]

PASSAGE_SEPARATOR = "\n\n"
_MAX_TITLE_LENGTH = 50
_MAX_PAIRS = 2


def chain_terms(chain: Chain) -> set[str]:
    """Return the search terms of all passages in a chain."""
    return {term for passage in chain for term in passage.section.terms.split()}


def chain_text(chain: Chain) -> str:
    """Return the passages of a chain as one text, each after its title and headings."""
    return PASSAGE_SEPARATOR.join(label_of(passage.document, passage.section) + passage.body for passage in chain)


def prose_span(passage: Passage) -> Range:
    """Return the offsets of a passage without its opening heading, which cannot be an answer."""
    first_line, _, rest = passage.body.partition("\n")
    # A loader can mistake the first line of a wrapped sentence for the title.
    is_wrapped = len(first_line) > _MAX_TITLE_LENGTH and not rest.startswith("\n")
    is_title = first_line.strip() == passage.title and not is_wrapped
    start = passage.section.start
    if rest.strip() and (first_line.startswith("#") or is_title):
        start += len(first_line)
    return trimmed(passage.document.text, start, passage.section.end)


def best_sentence(question: str, text: str, start: int = 0, end: int | None = None) -> Range:
    """Return the offsets of the sentence that has the most words of the question."""
    question_terms = set(search_terms(question))

    def shared_terms(span: Range) -> int:
        return len(question_terms & set(search_terms(text[slice(*span)])))

    return max(sentences(text, start, end), key=shared_terms)


def build_chains(question: str, passages: list[Passage]) -> list[Chain]:
    """Group passages into chains. Two linked ones form a pair if each has words of the question that the other lacks.

    The pairs come first. A passage that is in a pair is not also returned alone.
    """
    question_terms = set(search_terms(question))

    def coverage(chain: Chain) -> int:
        return len(question_terms & chain_terms(chain))

    linked = [(passage.via, passage) for passage in passages if passage.via]
    linked += [(first, second) for first in passages[:2] for second in passages[:2] if _mention_span(first, second)]
    pairs: list[Chain] = []
    for pair in linked:
        is_duplicate = any(set(map(id, pair)) == set(map(id, other)) for other in pairs)
        if not is_duplicate and coverage(pair) > max(coverage(pair[:1]), coverage(pair[1:])):
            pairs.append(pair)
    best_coverage = max(map(coverage, pairs), default=0)
    pairs = [pair for pair in pairs if coverage(pair) == best_coverage][:_MAX_PAIRS]
    paired = {id(passage) for pair in pairs for passage in pair}
    return pairs + [(passage,) for passage in passages if id(passage) not in paired]


def chain_evidence(
    case: Case, question: str, chain: Chain, answer_passage: Passage, answer_evidence: Evidence
) -> list[Evidence]:
    """Return the evidence for each hop of a chain, with the answer's last.

    For a pair, that is the other passage's sentence that fits the question, the sentence that links the two
    passages, and the sentence that states the answer.
    """
    if len(chain) == 1:
        return [answer_evidence]
    other = chain[1] if chain[0] is answer_passage else chain[0]
    first_hop = case.quote(other.document, *best_sentence(question, other.document.text, *prose_span(other)))
    for naming, named, relation in ((other, answer_passage, "names"), (answer_passage, other, "is named by")):
        if span := _mention_span(naming, named):
            link = case.quote(naming.document, *span, sentence=True)
            link = replace(link, hop=(other.title, relation, answer_passage.title))
            if link.quote == first_hop.quote:
                return [link, answer_evidence]
            return [first_hop, link, answer_evidence]
    return [first_hop, answer_evidence]


def _mention_span(naming: Passage, named: Passage) -> Range | None:
    """Return where the first passage names the subject of the second, if it does."""
    if named.link and named.via is naming and named.link.document is naming.document:
        return named.link.start, named.link.end
    if naming.link and naming.via is named and naming.link.document is naming.document:
        return naming.link.start, naming.link.end
    name = QUALIFIER.sub("", named.title)
    if not name or naming.title == named.title:
        return None
    start = naming.document.text.find(name, naming.section.start, naming.section.end)
    return (start, start + len(name)) if start >= 0 else None
