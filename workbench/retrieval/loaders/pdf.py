"""PDF files."""

from workbench.retrieval.builder import Body
from workbench.retrieval.pdf import read_pdf


def load_pdf(data: bytes, name: str) -> Body:
    """Read a PDF's text with the position of each word. Raises `InputError` if the file is no readable PDF."""
    text, words, notes = read_pdf(data, name)
    return Body(text, words=words, notes=notes)
