"""What Word, PowerPoint and Excel files share: a ZIP archive of XML parts."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from zipfile import ZipFile

from lxml import etree

from workbench._core import limits
from workbench.errors import InputError, first_line

_CUSTOM_PROPERTIES = "docProps/custom.xml"
_MIN_COLOUR_DIFFERENCE = 48  # in one channel, out of 255


@contextmanager
def opened_archive(data: bytes, name: str, kind: str) -> Iterator[ZipFile]:
    """Open an Office file. Any failure inside the block becomes an `InputError` that names the file.

    Args:
        kind: What the file should be, such as "Word file", for the message.
    """
    try:
        with ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # It warns of features that hold no text.
            unpacked = sum(part.file_size for part in archive.infolist())
            limits.check_size(name, unpacked, limits.UNPACKED, "bytes unpacked")
            yield archive
    except InputError:
        raise
    except Exception as error:  # A damaged file fails in zipfile, the XML parser or the library, each in its own way.
        raise InputError(f"{name} is not a readable {kind} ({first_line(error)}); it may have a password") from None


def parse_part(data: bytes) -> Any:
    """Parse an XML part without resolving entities."""
    return etree.fromstring(data, etree.XMLParser(resolve_entities=False))


def custom_properties(archive: ZipFile) -> list[tuple[str, Any]]:
    """Return the names and values under File > Info > Properties > Advanced Properties > Custom."""
    if _CUSTOM_PROPERTIES not in archive.namelist():
        return []
    return [
        (entry.get("name", ""), "".join(entry.itertext())) for entry in parse_part(archive.read(_CUSTOM_PROPERTIES))
    ]


def look_alike(first: str, second: str) -> bool:
    """Return whether text in one RRGGBB colour cannot be read on the other. An unknown colour is like no other."""
    if not all(re.fullmatch("[0-9A-Fa-f]{6}", colour) for colour in (first, second)):
        return False
    channels = zip(bytes.fromhex(first), bytes.fromhex(second), strict=True)
    return all(abs(one - other) < _MIN_COLOUR_DIFFERENCE for one, other in channels)


def left_out_notes(name: str, counts: dict[str, int]) -> list[str]:
    """Return one note on all parts of a file that were left out, given the count of each kind, or no note."""
    parts = [f"{count:,} {kind}{'s' if count > 1 else ''}" for kind, count in counts.items() if count]
    return [f"{name}: left out {', '.join(parts)}"] if parts else []
