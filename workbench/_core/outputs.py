"""Writing a result file without destroying what the user had there."""

import os
import shutil
from itertools import count
from pathlib import Path

from workbench._core.progress import announce
from workbench.errors import InputError


def check_output(path: Path, suffixes: tuple[str, ...]) -> None:
    """Refuse to replace a file of another kind, which is nearly always a slip such as naming the input twice."""
    if path.exists() and path.suffix.lower() not in suffixes:
        raise InputError(f"{path} exists and is not a {suffixes[0]} file, so it was left alone: choose another name")


def write_output(
    path: Path, text: str | bytes, suffixes: tuple[str, ...], signature: str | None = None, *, backup: bool = True
) -> None:
    """Write a file completely or not at all. An existing file keeps its permissions, and a link stays a link.

    An existing file is first copied to NAME.bak, unless it starts with `signature` or `backup` is false.

    Raises:
        InputError: The file cannot be written, or it exists and has none of the `suffixes`.
    """
    check_output(path, suffixes)
    data = text.encode() if isinstance(text, str) else text
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        old = path.read_bytes() if path.exists() else b""
        loses_content = not data.startswith(old)
        has_signature = signature and old.startswith(signature.encode())
        if backup and loses_content and not has_signature:
            _back_up(path)
        try:
            draft.write_bytes(data)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _back_up(path: Path) -> None:
    """Copy a file to the first free name of NAME.bak, NAME.bak1, NAME.bak2 and so on."""
    names = (Path(f"{path}.bak{number or ''}") for number in count())
    copy = next(name for name in names if not name.exists())
    shutil.copy(path, copy)
    announce(f"Kept the earlier {path.name} as {copy.name}.")
