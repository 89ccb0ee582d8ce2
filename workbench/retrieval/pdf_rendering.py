"""Opening a PDF, and drawing one of its pages."""

import io
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pypdfium2 as pdfium

from workbench.errors import InputError, first_line

_PDFIUM = threading.RLock()  # the library is not thread-safe


@contextmanager
def open_pdf(data: bytes, name: str) -> Iterator[Any]:
    """Open a PDF with PDFium, which no other thread may use until the block ends.

    Raises:
        InputError: If the file, or a page that the block reads, is not readable.
    """
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(data)) as document:
            yield document
    except pdfium.PdfiumError as error:
        raise InputError(f"{name} is not a readable PDF: {first_line(error)}") from None


def page_picture(data: bytes, name: str, number: int) -> tuple[bytes, float, float]:
    """Return a page as PNG, with its width and height in points. Pages count from 1."""
    with open_pdf(data, Path(name).name) as document:
        page = document[number - 1]
        picture = io.BytesIO()
        page.render(scale=1100 / max(page.get_size())).to_pil().save(picture, "png", compress_level=1)
        width, height = page.get_size()
        return picture.getvalue(), width, height
