"""Finds the notebook that this kernel serves, and its cache folder, even after the notebook is renamed."""

import hashlib
import http.client
import json
import os
import re
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

ROOT = ".semcache"
_RECORD_FILE = "notebook.json"


def current_notebook() -> Path | None:
    """Return the path of this kernel's notebook, or None where it is unknown, as in VS Code, a console or nbclient."""
    if notebook := _notebook_from_server():
        return notebook
    name = os.environ.get("JPY_SESSION_NAME", "")
    with suppress(psutil.Error):
        if psutil.Process(os.getppid()).environ().get("JPY_SESSION_NAME") == name:
            return None  # The variable was inherited from another notebook, which started this kernel's parent.
    for path in (Path(name), Path(Path(name).name)):
        if _is_notebook(path):
            return path.absolute()
    return None


def _is_notebook(path: Path) -> bool:
    return path.suffix == ".ipynb" and path.is_file()


def _notebook_from_server() -> Path | None:
    """Ask the Jupyter server that started this kernel, because JPY_SESSION_NAME is out of date after a rename."""
    from ipykernel.connect import get_connection_file
    from jupyter_core.paths import jupyter_runtime_dir

    with suppress(OSError, ValueError, KeyError, TypeError, RuntimeError, http.client.HTTPException):
        server = json.loads(Path(jupyter_runtime_dir(), f"jpserver-{os.getppid()}.json").read_bytes())
        url = urlsplit(server["url"])
        if url.scheme != "http":
            return None
        with closing(http.client.HTTPConnection(url.netloc, timeout=2)) as connection:
            connection.request("GET", f"{url.path}api/sessions", headers={"Authorization": f"token {server['token']}"})
            sessions = json.load(connection.getresponse())
        for session in sessions:
            path = Path(server["root_dir"], session["path"])
            if session["kernel"]["id"] in get_connection_file() and _is_notebook(path):
                return path
    return None


def _cell_ids(notebook: Path) -> list[str]:
    """Return the id of each saved cell. In an old notebook without ids, a digest of the cell's text stands in."""
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        return [cell.get("id") or hashlib.sha256(repr(cell["source"]).encode()).hexdigest() for cell in cells]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []


def folder_for(notebook: Path | None, directory: Path) -> Path:
    """Return the cache folder of a notebook, or the shared one in `directory` if the notebook is unknown.

    Each folder has a record of its notebook's inode, cells and name. It belongs to the notebook in the directory that
    fits the record best. A notebook that owns no folder gets the path of a new one.
    """
    if notebook is None:
        return directory / ROOT / "_directory"
    root = notebook.parent / ROOT
    records: dict[Path, Any] = {}
    for file in sorted(root.glob(f"*/{_RECORD_FILE}")):
        with suppress(OSError, ValueError):
            records[file.parent] = json.loads(file.read_bytes())
    inodes = {other.name: other.stat().st_ino for other in notebook.parent.glob("*.ipynb") if other.is_file()}
    recorded_names = {record["name"] for record in records.values()}

    @cache
    def cells_of(name: str) -> set[str]:
        return set(_cell_ids(notebook.with_name(name)))

    def match(name: str, record: Any) -> tuple[bool, ...]:
        """Return the evidence that a file is the recorded notebook, the strongest first."""
        same_inode = inodes[name] == record["inode"]
        same_name = name == record["name"]
        same_cells = not cells_of(name).isdisjoint(record["cells"])
        return (
            same_inode and (same_name or same_cells),
            same_name and same_cells,  # Written anew, as by git.
            same_inode,  # Renamed, and saved with other cells than the record has.
            same_cells and name not in recorded_names,  # Moved by copying.
            same_name,  # The weakest, because each new notebook is named Untitled.
        )

    candidates = {}
    for folder, record in records.items():
        evidence = match(notebook.name, record)
        is_certain = evidence[0]
        if is_certain or (any(evidence) and all(match(name, record) <= evidence for name in inodes)):
            candidates[folder] = evidence
    if candidates:
        return max(candidates, key=lambda folder: candidates[folder])
    stem = re.sub(r"[^\w.-]+", "-", notebook.stem).strip("._") or "notebook"
    names = (stem, *(f"{stem}-{number}" for number in range(2, len(records) + 3)))
    return next(root / name for name in names if root / name not in records)


def remember(notebook: Path, folder: Path, running_cell: str | None = None) -> None:
    """Record the notebook as it is now, so that it can be recognised after a rename.

    `running_cell` is the id of the cell that is being run, which may not have been saved yet.
    """
    with suppress(OSError):  # If it has just been renamed, the existing record is the one to recognise it by.
        cells = _cell_ids(notebook)
        if running_cell:
            cells.append(running_cell)
        record = {"name": notebook.name, "inode": notebook.stat().st_ino, "cells": cells}
        temporary = folder / f"{_RECORD_FILE}.{os.getpid()}"
        temporary.write_text(json.dumps(record))
        temporary.replace(folder / _RECORD_FILE)
