"""What users hand over: files, questions and ids."""

import hashlib
from pathlib import Path
from typing import Any

from workbench._core import limits
from workbench.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "big5", "cp1252"]


def bytes_of(path: Path, most: int = limits.FILE) -> bytes:
    try:
        limits.check_size(path.name, size := path.stat().st_size, most, "bytes")
        with path.open("rb") as file:
            data = file.read(-1 if size else most + 1)  # a pipe or a device has no size
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    limits.check_size(path.name, len(data), most, "bytes")
    return data


def decoded(data: bytes, name: str) -> str:
    import charset_normalizer

    # Best first, but UTF-8 before all: a short text with one rare character looks tidier as something else.
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0)
    best = min(readings, key=lambda one: one.encoding != "utf_8" or b"\0" in data, default=None)
    text = str(best or "").lstrip("\ufeff")
    if best is None or "\0" in text:
        raise InputError(f"{name} holds NUL or other bytes that are no text; save it in UTF-8")
    return text


def check_question(question: object) -> str:
    if not isinstance(question, str):
        raise InputError(f"the question should be text, not {type(question).__name__}")
    if len(question) > limits.QUESTION:
        limits.check_size("the question", len(question), limits.QUESTION, "characters")
    if not question.strip():
        raise InputError("the question is empty")
    return check_text("the question", question)


def check_text(name: str, text: str) -> str:
    """Return `text`, or raise `InputError` if it cannot be stored as UTF-8."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{name} holds half of a character (a lone surrogate)") from None
    return text


def id_text(field: str, value: Any) -> str | None:
    """Ids come as text, numbers, UUIDs or dates. An object with no text of its own would give its address."""
    if value is None:
        return None
    if isinstance(value, str):
        return check_text(field, value)
    if str(value) == object.__repr__(value):
        raise InputError(f"{field} should be text or a number, not a {type(value).__name__}")
    return check_text(field, str(value))


def checksum(path: Path) -> str:
    """SHA-256 over a file, or over all files of a folder in the order of their names."""
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*"), key=Path.as_posix) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as data:
                hashlib.file_digest(data, lambda: digest)
    return digest.hexdigest()
