"""PDF files, read as a person sees their pages."""

from collections.abc import Iterator
from dataclasses import dataclass

from workbench._core.progress import progress
from workbench.errors import InputError
from workbench.retrieval.builder import Body, BodyBuilder
from workbench.retrieval.grids import make_grid
from workbench.retrieval.loaders.pdf_aligned_tables import with_aligned_tables
from workbench.retrieval.loaders.pdf_graphics import PageGraphics, read_graphics
from workbench.retrieval.loaders.pdf_group_labels import with_spanning_labels
from workbench.retrieval.loaders.pdf_layout import Line, TextRun, columns_of, lines_of, runs_of
from workbench.retrieval.loaders.pdf_ruled_tables import ruled_tables
from workbench.retrieval.loaders.pdf_text import ParagraphWriter, PdfPage
from workbench.retrieval.loaders.pdf_words import PageWord, TypedWordReader, scanned_words
from workbench.retrieval.pdf_rendering import open_pdf

# A scan may carry a line of real text, such as a page number.
_MAX_CHARACTERS_ON_SCAN = 100
_MIN_PICTURE_SHARE = 0.2
# Running headers and page numbers stand in this share of the page's height, at its top and its bottom.
_MARGIN = 0.07


@dataclass
class _PlacedLine:
    """A line of text, or a table, with what is known of its surroundings."""

    page: PdfPage
    runs: Line
    right_edge: float
    in_margin: bool = False
    stands_alone: bool = False


def load_pdf(data: bytes, name: str) -> Body:
    """Read the paragraphs and tables of a PDF, with the position of each word.

    Columns are read one after the other. Text that is struck out or cannot be seen is left out. A page that is only a
    picture goes through Tesseract, and gets a note if that fails.

    Raises:
        InputError: If the file is no readable PDF.
    """
    lines: list[_PlacedLine] = []
    unread: dict[str, list[str]] = {}
    with open_pdf(data, name) as document:
        for number in progress(range(1, len(document) + 1), f"Reading {name}"):
            page = document[number - 1]
            width, height = page.get_size()
            graphics = read_graphics(page)
            is_scan = graphics.picture_area > _MIN_PICTURE_SHARE * width * height
            words = TypedWordReader(page, graphics, is_scan=is_scan).words()
            if is_scan and sum(len(word.text) for word in words) < _MAX_CHARACTERS_ON_SCAN:
                try:
                    words = scanned_words(page) or words
                except InputError as error:
                    unread.setdefault(str(error), []).append(str(number))
            lines += _read_page(number, words, graphics, height)
    notes = [f"{name}, page {', '.join(pages)}: {cause}" for cause, pages in unread.items()]
    return _write(_with_continued_tables(lines)).build(notes=notes)


def _read_page(number: int, words: list[PageWord], graphics: PageGraphics, height: float) -> Iterator[_PlacedLine]:
    page = PdfPage(number, [word for word in words if word.is_upright])
    tables = list(ruled_tables(page, words, graphics))
    in_tables = {word for table in tables for word in table.words}
    free = [word for word in words if word not in in_tables]
    for column in columns_of([*runs_of([word for word in free if word.is_upright]), *tables]):
        right_edge = max(run.right for run in column)
        for line in with_aligned_tables(page, lines_of(column)):
            in_margin = line[0].bottom < _MARGIN * height or line[0].top > (1 - _MARGIN) * height
            yield _PlacedLine(page, line, right_edge, in_margin)
    # Turned text, such as a watermark, is kept in the order of the file.
    if turned := [word for word in free if not word.is_upright]:
        yield _PlacedLine(page, [TextRun(turned)], 0, in_margin=True, stands_alone=True)


def _with_continued_tables(lines: list[_PlacedLine]) -> Iterator[_PlacedLine]:
    """Append a table that starts a page with no header to the table that ends the page before."""
    last: _PlacedLine | None = None
    for line in lines:
        run = line.runs[0]
        if run.cells and last and last.page is not line.page and _continues(last.runs[0], run):
            table = last.runs[0]
            height = max(cell.row + cell.row_span for cell in table.cells)
            table.cells += [cell._replace(row=cell.row + height) for cell in run.cells]
            continue
        if run.cells or not line.in_margin:
            last = line if run.cells else None
        yield line


def _continues(table: TextRun, rest: TextRun) -> bool:
    first = make_grid(table.cells)
    second = make_grid(rest.cells)
    same_columns = first.width == second.width and abs(table.left - rest.left) < 2 * table.size
    return same_columns and first.header_rows > 0 and second.header_rows == 0 and not rest.uncertain


def _write(lines: Iterator[_PlacedLine]) -> BodyBuilder:
    builder = BodyBuilder()
    writer = ParagraphWriter()

    def add_paragraphs() -> None:
        for text, words in writer.take():
            builder.add("paragraph", text, words=words)

    for line in list(lines):
        run = line.runs[0]
        if run.cells or line.stands_alone:
            add_paragraphs()
        if run.cells:
            builder.add_table(with_spanning_labels(make_grid(run.cells, uncertain=run.uncertain)))
        else:
            writer.add_line(line.page, line.runs, line.right_edge)
        if line.stands_alone:
            add_paragraphs()
    add_paragraphs()
    return builder
