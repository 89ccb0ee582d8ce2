"""The agent answers questions from sources, and verifies each answer against its evidence.

Start reading at `agent.py` for the public class, and at `pipeline.py` for the way of one question.
The names that are exported here are those that the tools of a pack need.
"""

from workbench.agent.evidence import Evidence
from workbench.agent.tools.context import Case
from workbench.retrieval.documents import Document
from workbench.retrieval.search import Passage
from workbench.text.numbers import numbers_in
from workbench.text.sentences import sentence_around, sentences
from workbench.text.values import dates_in

__all__ = ["Case", "Document", "Evidence", "Passage", "dates_in", "numbers_in", "sentence_around", "sentences"]
