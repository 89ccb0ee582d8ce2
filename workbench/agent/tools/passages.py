"""Passages as a reader gets them: one alone, or two that a mention links."""

from dataclasses import replace

from workbench.agent.evidence import Evidence
from workbench.agent.tools.context import Case
from workbench.retrieval.index import QUALIFIER, label_of
from workbench.retrieval.search import Passage
from workbench.text.sentences import Range, search_terms, sentences, trimmed

Chain = tuple[Passage, ...]

JOINT = "\n\n"


def terms_of(chain: Chain) -> set[str]:
    return {term for passage in chain for term in passage.section.terms.split()}


def text_of(chain: Chain) -> str:
    return JOINT.join(label_of(passage.document, passage.section) + passage.body for passage in chain)


def prose_of(passage: Passage) -> Range:
    """The section without the heading that opens it, which is no answer."""
    opening, _, rest = passage.body.partition("\n")
    wrapped = len(opening) > 50 and not rest.startswith("\n")  # the start of a sentence, taken for a title
    headed = rest.strip() and (opening.startswith("#") or (opening.strip() == passage.title and not wrapped))
    return trimmed(passage.document.text, passage.section.start + (len(opening) if headed else 0), passage.section.end)


def best_sentence(question: str, text: str, start: int = 0, end: int | None = None) -> Range:
    """The one that has the most words of the question."""
    asked = set(search_terms(question))
    return max(sentences(text, start, end), key=lambda span: len(asked & set(search_terms(text[slice(*span)]))))


def chains_of(question: str, passages: list[Passage]) -> list[Chain]:
    """Two linked passages are read as one, and not alone, if each has words of the question that the other lacks."""
    asked, pairs = set(search_terms(question)), list[Chain]()
    linked = [(one.via, one) for one in passages if one.via]
    linked += [(one, other) for one in passages[:2] for other in passages[:2] if _naming(one, other)]
    for pair in linked:
        covered = [len(asked & terms_of(chain)) for chain in (pair, pair[:1], pair[1:])]
        if covered[0] > max(covered[1:]) and not any({*map(id, pair)} == {*map(id, other)} for other in pairs):
            pairs.append(pair)
    pairs.sort(key=lambda pair: -len(asked & terms_of(pair)))
    pairs = [pair for pair in pairs[:2] if len(asked & terms_of(pair)) == len(asked & terms_of(pairs[0]))]
    return [*pairs, *((one,) for one in passages if not any(one is part for pair in pairs for part in pair))]


def _naming(one: Passage, other: Passage) -> Range | None:
    """Where the first passage names the subject of the second."""
    if other.link and other.via is one and other.link.document is one.document:
        return other.link.start, other.link.end
    if one.link and one.via is other and one.link.document is one.document:
        return one.link.start, one.link.end
    name = QUALIFIER.sub("", other.title)
    at = one.document.text.find(name, one.section.start, one.section.end) if name and one.title != other.title else -1
    return (at, at + len(name)) if at >= 0 else None


def hops_of(case: Case, question: str, chain: Chain, last: Passage, cited: Evidence) -> list[Evidence]:
    """For two passages: the sentence of the other one that fits the question, the one that links them, the answer's."""
    if len(chain) == 1:
        return [cited]
    other = chain[chain[0] is last]
    evidence = [case.quote(other.document, *best_sentence(question, other.document.text, *prose_of(other)))]
    for one, two, relation in ((other, last, "names"), (last, other, "is named by")):
        if span := _naming(one, two):
            link = replace(case.quote(one.document, *span, sentence=True), hop=(other.title, relation, last.title))
            return [*(first for first in evidence if first.quote != link.quote), link, cited]
    return [*evidence, cited]
