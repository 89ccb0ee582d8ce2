"""The index on disk: parsed files and their vectors. All of it can be made again from the sources."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from workbench._core.progress import progress
from workbench._core.sqlite import Database, Migrations
from workbench._core.vectors import Vectors
from workbench.retrieval.documents import Document, Section
from workbench.retrieval.loading import LoadedFile
from workbench.retrieval.structure import Block, Box, Cell, Grid, Word

# Part of each file's stamp. Raise it whenever reading or splitting a file would give something else.
RECIPE = 3
_BATCH = 1024
_DIGEST = 12

MIGRATIONS: Migrations = [
    (
        "files and their vectors",
        [
            "CREATE TABLE files (path TEXT PRIMARY KEY, stamp TEXT NOT NULL, parsed TEXT NOT NULL)",
            """CREATE TABLE vectors (
                path TEXT NOT NULL, space TEXT NOT NULL, digests BLOB NOT NULL, vectors BLOB NOT NULL,
                PRIMARY KEY (path, space))""",
        ],
    )
]
_FIELDS = [field.name for field in fields(Document)]


def _plain(value: Any) -> Any:
    if isinstance(value, Grid):
        spans = [[*position, *span] for position, span in value.spans.items()]
        return [*(getattr(value, field.name) for field in fields(Grid)[:-1]), spans]
    return sorted(value) if isinstance(value, frozenset) else value.isoformat()


def _grid(saved: list[Any]) -> Grid:
    cells, *attributes, spans = saved
    grid = Grid([Cell(*cell)._replace(box=cell[-1] and Box(*cell[-1])) for cell in cells], *attributes)
    grid.spans = {(row, column): (start, end) for row, column, start, end in spans}
    return grid


def _document(saved: list[Any]) -> Document:
    document = Document(*saved)
    document.sections = [Section(*section) for section in document.sections]
    document.words = [Word(start, end, Box(*box)) for start, end, box in document.words]
    document.blocks = [Block(*block) for block in document.blocks]
    document.grids = [_grid(grid) for grid in document.grids]  # type: ignore[arg-type]
    document.permission = tuple(map(frozenset, document.permission))
    document.date = document.date and date.fromisoformat(str(document.date))
    return document


class IndexStore:
    """Stores parsed files and vectors in `index.sqlite` in a folder."""

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "index.sqlite", MIGRATIONS, "index", durable=False)

    def recall(self, path: str, stamp: str) -> LoadedFile | None:
        """Return a file as it was parsed before, or None if its stamp or the way of parsing has changed."""
        with self._database as connection:
            query = "SELECT parsed FROM files WHERE path = ? AND stamp = ?"
            rows = connection.execute(query, (path, f"{RECIPE} {stamp}")).fetchall()
        if not rows:
            return None
        documents, *rest = json.loads(rows[0][0])
        return LoadedFile([_document(saved) for saved in documents], *rest)

    def keep(self, path: str, stamp: str, read: LoadedFile) -> None:
        """Store a parsed file in place of any earlier version."""
        documents = [[getattr(document, name) for name in _FIELDS] for document in read.documents]
        parsed = json.dumps([documents, read.notes, read.withheld, read.linked], default=_plain)
        with self._database as connection:
            connection.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", (path, f"{RECIPE} {stamp}", parsed))

    def forget_deleted(self, present: Iterable[str]) -> None:
        """Delete the text and vectors of files that no longer exist. Paths in `present` are known to exist."""
        with self._database.transaction() as connection:
            known = {
                row[0] for row in connection.execute("SELECT path FROM files UNION SELECT path FROM vectors")
            }.difference(present)
            gone = [(path,) for path in known if not Path(path).exists()]
            connection.executemany("DELETE FROM files WHERE path = ?", gone)
            connection.executemany("DELETE FROM vectors WHERE path = ?", gone)

    def vectors(
        self, space: str, texts: Mapping[str, Sequence[str]], embed: Callable[[Sequence[str]], list[Vectors]]
    ) -> Vectors:
        """Return the vectors of all chunks, in order. Only chunks whose text is new are embedded.

        Args:
            space: The name under which vectors of this embedder are stored.
            texts: The chunks of each file, by path.
            embed: Gives one vector for each text.
        """
        known: dict[bytes, bytes] = {}
        digests = {
            path: [hashlib.blake2b(text.encode(errors="replace"), digest_size=_DIGEST).digest() for text in chunks]
            for path, chunks in texts.items()
        }
        stale = []
        with self._database as connection:
            for path, wanted in digests.items():
                query = "SELECT digests, vectors FROM vectors WHERE path = ? AND space = ?"
                listed, data = connection.execute(query, (path, space)).fetchone() or (b"", b"")
                size = len(data) // max(1, len(listed) // _DIGEST)
                for at in range(len(listed) // _DIGEST):
                    known[listed[at * _DIGEST : (at + 1) * _DIGEST]] = data[at * size : (at + 1) * size]
                if listed != b"".join(wanted):
                    stale.append(path)
        batches: list[list[str]] = [[]]
        count = 0
        for path in stale:  # stored batch by batch, so that an interrupt loses little
            batches[-1].append(path)
            count += len(texts[path])
            if count >= _BATCH:
                batches.append([])
                count = 0
        for batch in progress(list(filter(None, batches)), "Indexing"):
            pairs = (pair for path in batch for pair in zip(digests[path], texts[path], strict=True))
            new = {digest: text for digest, text in pairs if digest not in known}
            known.update(zip(new, (vector.tobytes() for vector in embed(list(new.values()))), strict=True))
            rows = [
                (path, space, b"".join(digests[path]), b"".join(map(known.__getitem__, digests[path])))
                for path in batch
            ]
            with self._database.transaction() as connection:
                connection.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)
        ordered = [known[digest] for wanted in digests.values() for digest in wanted]
        return np.frombuffer(b"".join(ordered), np.float16).reshape(len(ordered), -1)

    def close(self) -> None:
        """Close the database."""
        self._database.close()
