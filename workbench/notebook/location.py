"""Which notebook this kernel serves, and the cache folder that belongs to it through renames."""

import http.client
import json
import os
import re
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

ROOT = ".semcache"
_OWNER = "notebook.json"


def current_notebook() -> Path | None:
    """None where it cannot be told, as in VS Code, a console or nbclient."""
    if found := _ask_server():
        return found
    name = os.environ.get("JPY_SESSION_NAME", "")
    with suppress(psutil.Error):
        if psutil.Process(os.getppid()).environ().get("JPY_SESSION_NAME") == name:
            return None  # inherited from the notebook that started this kernel's parent
    return next((path.absolute() for path in (Path(name), Path(Path(name).name)) if _is_notebook(path)), None)


def _is_notebook(path: Path) -> bool:
    return path.suffix == ".ipynb" and path.is_file()


def _ask_server() -> Path | None:
    """JPY_SESSION_NAME is stale after a rename. The Jupyter server that started this kernel knows better."""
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
        mine = (Path(server["root_dir"], s["path"]) for s in sessions if s["kernel"]["id"] in get_connection_file())
        return next(filter(_is_notebook, mine), None)
    return None


def _cell_ids(notebook: Path) -> list[str]:
    try:
        return [cell["id"] for cell in json.loads(notebook.read_bytes())["cells"] if "id" in cell]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def folder_for(notebook: Path | None, directory: Path) -> Path:
    """A notebook is recognised by its file, then by its name, and then by its cells if the old name is gone."""
    if notebook is None:
        return directory / ROOT / "_directory"
    root, owners = notebook.parent / ROOT, dict[Path, Any]()
    for record in sorted(root.glob(f"*/{_OWNER}")):
        with suppress(OSError, ValueError):
            owners[record.parent] = json.loads(record.read_bytes())
    files = {other.name: other.stat().st_ino for other in notebook.parent.glob("*.ipynb") if other.is_file()}
    inode, cells = files[notebook.name], _cell_ids(notebook)

    def claim(owner: Any) -> tuple[bool, bool, bool]:
        named, shares_cells = owner["name"] == notebook.name, not set(cells).isdisjoint(owner["cells"])
        # A new file can be given a deleted one's inode. Inheriting that cache does less harm than losing one.
        same_file = owner["inode"] == inode and (
            named or shares_cells or not owner["cells"] or owner["name"] not in files
        )
        renamed = [name for name, other in files.items() if other == owner["inode"] and name != notebook.name]
        moved_on = any(not set(_cell_ids(notebook.with_name(name))).isdisjoint(owner["cells"]) for name in renamed)
        return same_file, named and not moved_on, shares_cells and owner["name"] not in files and not moved_on

    claims = {folder: claim(owner) for folder, owner in owners.items()}
    if any(map(any, claims.values())):
        return max(claims, key=claims.__getitem__)
    stem = re.sub(r"[^\w.-]+", "-", notebook.stem).strip("._") or "notebook"
    names = (stem, *(f"{stem}-{number}" for number in range(2, len(owners) + 3)))
    return next(root / name for name in names if root / name not in owners)


def remember(notebook: Path, folder: Path) -> None:
    """Note the notebook as it is now, so that it can be recognised after a rename."""
    with suppress(OSError):  # renamed since: the record that stands is the one to recognise it by
        owner = {"name": notebook.name, "inode": notebook.stat().st_ino, "cells": _cell_ids(notebook)}
        draft = folder / f"{_OWNER}.{os.getpid()}"
        draft.write_text(json.dumps(owner))
        draft.replace(folder / _OWNER)
