"""How many questions and answers of each kind the cache would keep for over an hour.

The file is JSONL with `text`, `kind` and `language`. A question's kind is "changing", "personal", "action", "random"
or "ordinary". An answer's kind is "failure", "refusal" or "answer".
"""

import argparse
from collections import defaultdict
from pathlib import Path

from common import header, row, rows_of, share
from workbench.cache.classifiers import ANSWER_KINDS, classify_answer, classify_question
from workbench.config.models import EmbedderSettings
from workbench.models.embedder import Embedders


def main() -> None:
    """Print, for each kind and language, the share that is classified as an ordinary question or a real answer."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="the labelled questions and answers")
    groups = defaultdict(list)
    for example in rows_of(parser.parse_args().file):
        groups[example["kind"], example["language"]].append(example["text"])

    embed = Embedders(EmbedderSettings()).one
    header("kind", "language", "kept for over an hour", "the same with a custom embedder")
    for (kind, language), texts in sorted(groups.items()):
        if kind in ANSWER_KINDS:
            kept = sum(classify_answer(text) == "answer" for text in texts)
            kept_by_words = kept
        else:
            kept = sum(classify_question(text, embed) == "ordinary" for text in texts)
            kept_by_words = sum(classify_question(text) == "ordinary" for text in texts)
        row(kind, language, share(kept, len(texts)), share(kept_by_words, len(texts)))


if __name__ == "__main__":
    main()
