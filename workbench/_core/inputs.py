"""Reading and validating user input: files, text encodings, questions and ids."""

import hashlib
from pathlib import Path
from typing import Any

from workbench._core import limits
from workbench.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "big5", "cp1252"]


def bytes_of(path: Path, max_bytes: int = limits.FILE) -> bytes:
    """Return the content of a file. Raise `InputError` if it cannot be read, or is larger than `max_bytes`."""
    try:
        size = path.stat().st_size
        limits.check_size(path.name, size, max_bytes, "bytes")
        with path.open("rb") as file:
            data = file.read(-1 if size else max_bytes + 1)  # A pipe or a device reports no size.
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    limits.check_size(path.name, len(data), max_bytes, "bytes")
    return data


def decoded(data: bytes, name: str) -> str:
    """Detect the encoding of the file `name` and return its text. Raise `InputError` if it is not text."""
    import charset_normalizer

    candidates = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0)
    best = candidates.best()
    # Valid UTF-8 always wins, because a short text with one rare character can score better in another encoding.
    # NUL bytes are the exception, since they point to UTF-16.
    if b"\0" not in data:
        best = next((candidate for candidate in candidates if candidate.encoding == "utf_8"), best)
    text = str(best or "").lstrip("\ufeff")
    if best is None or "\0" in text:
        raise InputError(f"{name} holds NUL or other bytes that are no text; save it in UTF-8")
    return text


def check_question(question: object) -> str:
    """Return the question. Raise `InputError` if it is not text, is empty or is too long."""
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
    """Return an id as text. It may be a string, a number, a UUID or a date.

    Raises:
        InputError: The value has no `str` of its own, so its text would be only its memory address.
    """
    if value is None:
        return None
    if isinstance(value, str):
        return check_text(field, value)
    if str(value) == object.__repr__(value):
        raise InputError(f"{field} should be text or a number, not a {type(value).__name__}")
    return check_text(field, str(value))


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file, or of all files of a folder in the order of their names."""
    digest = hashlib.sha256()
    files = sorted(path.rglob("*"), key=Path.as_posix) if path.is_dir() else [path]
    for file in files:
        if file.is_file():
            with file.open("rb") as data:
                hashlib.file_digest(data, lambda: digest)
    return digest.hexdigest()
