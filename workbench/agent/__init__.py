"""The agent: intent, evidence, verdict. The names here are those that a pack's tools need."""

from workbench.agent.evidence import Evidence
from workbench.agent.tools.context import Case
from workbench.retrieval.documents import Document
from workbench.retrieval.search import Passage
from workbench.text.sentences import sentence_around, sentences
from workbench.text.values import dates_in, numbers_in

__all__ = ["Case", "Document", "Evidence", "Passage", "dates_in", "numbers_in", "sentence_around", "sentences"]
