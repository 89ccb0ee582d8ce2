"""The public retrieval sets as folders of files, which is how users bring them."""

import re
from pathlib import Path
from typing import NamedTuple

from common import rows_of


class Question(NamedTuple):
    text: str
    files: set[str]  # the stems of the files that hold its answer
    answers: list[str]


def lay_out(data: Path, name: str, scratch: Path) -> tuple[Path, list[Question]]:
    if name == "hotpotqa":
        rows = rows_of(data / "multihop" / "hotpotqa.jsonl")
        texts = {part["title"]: part["text"] for row in rows for part in row["context"]}
        ids = {title: f"p{at}" for at, title in enumerate(texts)}
        documents = [{"id": ids[title], "title": title, "text": text} for title, text in texts.items()]
        questions = [
            Question(row["question"], {ids[title] for title, _ in row["supporting_facts"]}, [row["answer"]])
            for row in rows
        ]
    else:
        documents, wanted = rows_of(data / "retrieval" / name / "corpus.jsonl"), {}
        for row in rows_of(data / "retrieval" / name / "qrels.jsonl"):
            wanted.setdefault(row["query_id"], set()).add(row["doc_id"])
        queries = rows_of(data / "retrieval" / name / "queries.jsonl")
        questions = [Question(row["text"], wanted[row["id"]], row.get("answers", [])) for row in queries]
    folder = scratch / name
    if not folder.exists():
        folder.mkdir(parents=True)
        for document in documents:
            text = f"# {document['title'].replace('_', ' ')}\n\n{document['text']}\n"
            (folder / f"{document['id']}.md").write_text(text, encoding="utf-8")
    return folder, questions


def is_right(answer: str, wanted: list[str]) -> bool:
    """A short span that contains a gold answer or lies inside one, apart from case, punctuation and articles."""

    def plain(text: str) -> str:
        words = re.sub(r"\b(a|an|the)\b", " ", re.sub(r"[^\w\s]", "", text.lower())).split()
        return f" {' '.join(words)} " if text.isascii() else "".join(words)

    def inside(short: str, long: str) -> bool:
        if short.isascii() and long.isascii():
            return bool(plain(short).strip()) and plain(short) in plain(long)
        return plain(short).replace(" ", "") in plain(long).replace(" ", "")

    return len(answer.split()) <= 30 and any(inside(answer, gold) or inside(gold, answer) for gold in wanted)
