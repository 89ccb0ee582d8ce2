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

# This is part of each file's stamp. Raise it whenever reading or splitting a file would give something else.
PARSER_VERSION = 3
_CHUNKS_PER_BATCH = 1024
_DIGEST_BYTES = 12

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


def _to_json(value: Any) -> Any:
    """Convert what `json` cannot write by itself: a grid, a set of names or a date."""
    if isinstance(value, Grid):
        attributes = [getattr(value, field.name) for field in fields(Grid) if field.name != "spans"]
        spans = [[*position, *span] for position, span in value.spans.items()]
        return [*attributes, spans]
    if isinstance(value, frozenset):
        return sorted(value)
    return value.isoformat()


def _grid_from_json(saved: list[Any]) -> Grid:
    saved_cells, *attributes, spans = saved
    cells = []
    for saved_cell in saved_cells:
        cell = Cell(*saved_cell)
        cells.append(cell._replace(box=Box(*cell.box)) if cell.box else cell)
    grid = Grid(cells, *attributes)
    grid.spans = {(row, column): (start, end) for row, column, start, end in spans}
    return grid


def _document_from_json(saved: list[Any]) -> Document:
    document = Document(*saved)
    document.sections = [Section(*section) for section in document.sections]
    document.words = [Word(start, end, Box(*box)) for start, end, box in document.words]
    document.blocks = [Block(*block) for block in document.blocks]
    document.grids = [_grid_from_json(grid) for grid in document.grids]  # type: ignore[arg-type]
    document.permission = tuple(map(frozenset, document.permission))
    if document.date:
        document.date = date.fromisoformat(str(document.date))
    return document


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=_DIGEST_BYTES).digest()


def _batches(paths: list[str], texts: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """Group files so that each group but the last has at least `_CHUNKS_PER_BATCH` chunks."""
    batches: list[list[str]] = []
    chunk_count = 0
    for path in paths:
        if not batches or chunk_count >= _CHUNKS_PER_BATCH:
            batches.append([])
            chunk_count = 0
        batches[-1].append(path)
        chunk_count += len(texts[path])
    return batches


class IndexStore:
    """Stores parsed files and vectors in `index.sqlite` in a folder."""

    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "index.sqlite", MIGRATIONS, "index", durable=False)

    def get_file(self, path: str, stamp: str) -> LoadedFile | None:
        """Return a file as it was parsed before, or None if its stamp or the way of parsing has changed."""
        with self._database as connection:
            query = "SELECT parsed FROM files WHERE path = ? AND stamp = ?"
            rows = connection.execute(query, (path, f"{PARSER_VERSION} {stamp}")).fetchall()
        if not rows:
            return None
        documents, *rest = json.loads(rows[0][0])
        return LoadedFile([_document_from_json(saved) for saved in documents], *rest)

    def put_file(self, path: str, stamp: str, loaded: LoadedFile) -> None:
        """Store a parsed file in place of any earlier version."""
        documents = [[getattr(document, name) for name in _FIELDS] for document in loaded.documents]
        parsed = json.dumps([documents, loaded.notes, loaded.withheld, loaded.linked], default=_to_json)
        with self._database as connection:
            connection.execute(
                "INSERT OR REPLACE INTO files VALUES (?, ?, ?)", (path, f"{PARSER_VERSION} {stamp}", parsed)
            )

    def remove_deleted_files(self, present: Iterable[str]) -> None:
        """Delete the text and vectors of files that no longer exist. Paths in `present` are known to exist."""
        with self._database.transaction() as connection:
            rows = connection.execute("SELECT path FROM files UNION SELECT path FROM vectors")
            unlisted = {path for (path,) in rows}.difference(present)
            gone = [(path,) for path in unlisted if not Path(path).exists()]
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
        digests = {path: [_digest(text) for text in chunks] for path, chunks in texts.items()}
        vector_of, stale_paths = self._stored_vectors(space, digests)
        # Each batch is stored at once, so that an interrupt loses little work.
        for batch in progress(_batches(stale_paths, texts), "Indexing"):
            new_texts = {}
            for path in batch:
                for digest, text in zip(digests[path], texts[path], strict=True):
                    if digest not in vector_of:
                        new_texts[digest] = text
            for digest, vector in zip(new_texts, embed(list(new_texts.values())), strict=True):
                vector_of[digest] = vector.tobytes()
            rows = []
            for path in batch:
                file_vectors = b"".join(vector_of[digest] for digest in digests[path])
                rows.append((path, space, b"".join(digests[path]), file_vectors))
            with self._database.transaction() as connection:
                connection.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)
        ordered = [vector_of[digest] for file_digests in digests.values() for digest in file_digests]
        return np.frombuffer(b"".join(ordered), np.float16).reshape(len(ordered), -1)

    def _stored_vectors(self, space: str, digests: Mapping[str, list[bytes]]) -> tuple[dict[bytes, bytes], list[str]]:
        """Return the stored vectors of these files by the digests of their chunks, and the files that have changed."""
        vector_of = {}
        stale_paths = []
        query = "SELECT digests, vectors FROM vectors WHERE path = ? AND space = ?"
        with self._database as connection:
            for path, file_digests in digests.items():
                stored_digests, stored_vectors = connection.execute(query, (path, space)).fetchone() or (b"", b"")
                count = len(stored_digests) // _DIGEST_BYTES
                vector_bytes = len(stored_vectors) // max(1, count)
                for number in range(count):
                    digest = stored_digests[number * _DIGEST_BYTES : (number + 1) * _DIGEST_BYTES]
                    vector_of[digest] = stored_vectors[number * vector_bytes : (number + 1) * vector_bytes]
                if stored_digests != b"".join(file_digests):
                    stale_paths.append(path)
        return vector_of, stale_paths

    def close(self) -> None:
        """Close the database."""
        self._database.close()
