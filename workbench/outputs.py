"""Writing a result file without destroying what the user had there."""

import os
import shutil
from itertools import count
from pathlib import Path

from workbench.errors import InputError
from workbench.progress import announce


def check_output(path: Path, suffixes: tuple[str, ...]) -> None:
    """Refuse to replace a file of another kind, which is nearly always a slip such as naming the input twice."""
    if path.exists() and path.suffix.lower() not in suffixes:
        raise InputError(f"{path} exists and is not a {suffixes[0]} file, so it was left alone: choose another name")


def write_output(path: Path, text: str | bytes, suffixes: tuple[str, ...], signature: str | None = None) -> None:
    """Write all or nothing. A file that is there is kept as NAME.bak, unless `signature` shows it to be our own."""
    check_output(path, suffixes)
    draft, data = path.parent / f".{path.name}.{os.getpid()}", text.encode() if isinstance(text, str) else text
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        old = path.read_bytes() if path.exists() else b""
        if not data.startswith(old) and not (signature and old.startswith(signature.encode())):
            names = (Path(f"{path}.bak{number or ''}") for number in count())
            backup = shutil.copyfile(path, next(name for name in names if not name.exists()))
            announce(f"Kept the earlier {path.name} as {backup.name}.")
        try:
            draft.write_bytes(data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
