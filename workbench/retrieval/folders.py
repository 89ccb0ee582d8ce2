"""Finding the files of a source folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from workbench.retrieval import loading, records

_KNOWN_SUFFIXES = (*loading.SUFFIXES, *loading.OTHER_DOCUMENTS, *records.SQLITE_SUFFIXES)
_IGNORED_FOLDERS = ("node_modules", "__pycache__")
_DATABASE_PARTS = tuple(suffix + part for suffix in records.SQLITE_SUFFIXES for part in ("-wal", "-shm", "-journal"))
# The end of "Apache-2.0" or "README.Debian" is no file type.
_FILE_TYPE = re.compile(r"\.(?:\d?[a-z][a-z\d]*|[A-Z][A-Z\d]{1,3})$")
_LICENCE = re.compile(r"(?:licen[cs]e|copying|notice|readme)\.[A-Z]", re.IGNORECASE | re.ASCII)


class FoundFile(NamedTuple):
    """A path in a source. If it is not to be read, `skipped` says what kind of thing it is, in the plural."""

    path: str
    skipped: str | None = None


def files_of(path: str) -> Iterator[FoundFile]:
    """Yield all that a folder and its subfolders hold, except hidden files. A path that is no folder is always read."""
    if not Path(path).is_dir():
        yield FoundFile(path)
        return
    pending = [path]
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError:
            yield FoundFile(folder, "folders that cannot be opened")
            continue
        subfolders = []
        for entry in entries:
            if entry.name.startswith((".", "~$")) or entry.name in _IGNORED_FOLDERS:
                continue
            if entry.is_dir(follow_symlinks=False):
                subfolders.append(entry.path)
            elif not entry.name.lower().endswith(_DATABASE_PARTS):
                yield FoundFile(entry.path, _reason_to_skip(entry))
        pending += reversed(subfolders)


def _reason_to_skip(entry: os.DirEntry[str]) -> str | None:
    try:
        if not entry.is_file():
            return "links to folders" if entry.is_dir() else "broken links and special files"
    except OSError:
        return "broken links and special files"
    if entry.name.lower().endswith(_KNOWN_SUFFIXES) or not _FILE_TYPE.search(entry.name):
        return None
    is_licence = _LICENCE.match(entry.name) and entry.name.rpartition(".")[2].isupper()
    return None if is_licence else "files of other types"
