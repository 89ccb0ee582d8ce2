"""From a file to documents: one for its running text, and one for each row of its tables of records."""

import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from workbench._core.inputs import bytes_of, decoded
from workbench.errors import InputError
from workbench.graph import Triple, triple_columns
from workbench.retrieval import chunking
from workbench.retrieval.builder import Body
from workbench.retrieval.documents import Document, content_hash
from workbench.retrieval.doubts import mark_doubts, scale_note, table_notes
from workbench.retrieval.loaders.json_data import load_json, load_json_lines
from workbench.retrieval.loaders.sheets import RecordTable, load_separated
from workbench.retrieval.loaders.text import TYPED_TABLE, load_text
from workbench.retrieval.metadata import describe, split_front_matter
from workbench.retrieval.permissions import (
    Permission,
    Withheld,
    declared_permission,
    names_permission,
    states_permission,
)
from workbench.retrieval.restricted_rows import typed_table_restricts_rows
from workbench.retrieval.rows import table_documents

_MARKDOWN = (".md", ".markdown", ".mdx")
_HTML = (".html", ".htm", ".xhtml")
_CODE = (".py", ".js", ".ts", ".tsx", ".java", ".go", ".rs", ".c", ".h", ".cpp", ".cs", ".rb", ".php", ".sh", ".sql")
_TEXT = (".txt", ".text", ".adoc", ".org", ".tex")
_SEPARATED = (".csv", ".tsv")
_JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm")
_BINARY = (".pdf", ".docx", ".pptx")
SUFFIXES = (*_MARKDOWN, *_HTML, *_CODE, *_TEXT, *_SEPARATED, *_JSON_LINES, *_WORKBOOKS, *_BINARY, ".rst", ".json")
# Documents in formats that have no loader.
OTHER_DOCUMENTS = (".doc", ".ppt", ".xls", ".odt", ".ods", ".odp", ".rtf", ".epub")

_ROW_PERMISSIONS = "a table in it seems to restrict its rows, which works only in a CSV, Excel or JSON file"
_TITLE_LINE = re.compile(
    r"\s*+(?:#+ +|[Tt]itle: *)?([^\n]{0,199}[^\n,;:.。，：？]|"
    r"[^\n]{1,60}(?:Jr|Inc|Ltd|Co|\b[A-Z])\.)[ \t]*+\n(?=\s*+[^a-z\s])"
)
_NO_DOCUMENT = re.compile(rb"(?!\xff\xfe|\xfe\xff).{0,1000}?(?:\0|-----BEGIN [A-Z ]*PRIVATE KEY)", re.DOTALL)
# Text that is copied from a PDF has these in place of the ordinary Chinese characters that look the same.
_LOOK_ALIKES = {
    code: unicodedata.normalize("NFKC", chr(code)) for code in (*range(0x2F00, 0x2FD6), *range(0xF900, 0xFADA))
}


@dataclass
class LoadedFile:
    """The outcome of reading one file.

    Attributes:
        notes: One sentence for each part of the file that was left out.
        withheld: Whether the file or some of its rows may be restricted, to whom is not known. Its notes and its
            name are then for the owner only.
        linked: The other files that the outcome depends on, which are a page's style sheets, with their stamps.
    """

    documents: list[Document]
    notes: list[str]
    withheld: bool = False
    linked: dict[str, str] = field(default_factory=dict)

    def has_stale_links(self) -> bool:
        """Return whether one of the linked files has changed since it was read."""
        return any(stamp_of(path) != stamp for path, stamp in self.linked.items())


def stamp_of(path: str) -> str:
    """Return text that changes whenever the file does. It is empty if there is no file."""
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each file would triple the time of a scan
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def read_file(path: Path) -> LoadedFile:
    """Read a file by its suffix. One with an unknown suffix is read as plain text.

    Raises:
        InputError: If nothing in the file can be used.
        Withheld: If it is not known who may read the file.
    """
    suffix = path.suffix.lower()
    if suffix in OTHER_DOCUMENTS:
        raise InputError(f"{path.name} is of a kind that cannot be read: save it as docx, pptx, xlsx, PDF or text")
    data = bytes_of(path)
    read = LoadedFile([], [])
    body, tables, source = _load(path, data, _sheet_reader(path, read.linked))
    permission = declared_permission(body.metadata, path.name, is_data=suffix == ".json")
    openings = () if permission or suffix in (*_CODE, ".json") else (source, body.text)
    if any(states_permission(opening.lstrip()) for opening in openings):
        raise _misplaced_permission(path)
    typed_tables = (body.text[block.start : block.end] for block in body.blocks if block.uncertain == TYPED_TABLE)
    if any(map(typed_table_restricts_rows, typed_tables)):
        raise Withheld(f"{path.name}: {_ROW_PERMISSIONS}")
    read.notes += body.notes
    if body.withheld_rows:
        read.notes.append(f"{path.name}: {_ROW_PERMISSIONS}; rows left out: {body.withheld_rows:,}")
        read.withheld = True
    if body.text.strip():
        read.documents.append(_text_document(path, data, body, permission, read.notes))
    for table in tables:
        heading = ". ".join(filter(None, (table.name if table.name != path.stem else "", table.caption)))
        rows, notes, problems = table_documents(str(path), table, heading)
        for row in rows:
            row.permission += permission
        read.documents += rows
        read.notes += notes + problems
        read.withheld = read.withheld or bool(problems)
    if not read.documents:
        empty = f"{path.name}: no rows" if tables else f"{path.name} holds no text"
        raise (Withheld if read.withheld or permission else InputError)(read.notes[-1] if read.notes else empty)
    scale = scale_note(table.caption for table in tables)
    scale = scale or scale_note(dict.fromkeys(text for document in read.documents for text in table_notes(document)))
    for document in read.documents if suffix not in _CODE else ():
        mark_doubts(document, scale)
    return read


def triple_of(document: Document) -> Triple | None:
    """Return the fact that a row states, if its table has a subject, a relation and an object."""
    places = triple_columns(list(document.fields)) if document.fields else None
    cells = list(document.fields.values())
    if not places or not all(cells[place] for place in places):
        return None
    return Triple(*(" ".join(cells[place].split()) for place in places))


def _load(path: Path, data: bytes, read_sheet: Callable[[str], str | None]) -> tuple[Body, list[RecordTable], str]:
    """Return a file's text, its tables of records, and the source text in which a permission may be misplaced.

    Loaders with a large library are imported when they are first needed.
    """
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        from workbench.retrieval.loaders.workbook import load_workbook

        book = load_workbook(data, path.name, path.stem)
        return Body("", metadata=book.metadata, notes=book.notes), book.tables, ""
    if suffix in _BINARY:
        return _binary_loader(suffix)(data, path.name), [], ""
    if suffix not in SUFFIXES and _NO_DOCUMENT.match(data):
        raise InputError(f"{path.name} is a binary file or a private key, and no document")
    text = re.sub(r"\r\n?", "\n", decoded(data, path.name))
    text = text if text.isascii() else text.translate(_LOOK_ALIKES)
    if suffix in _SEPARATED:
        return Body(""), load_separated(text, path.name, path.stem), ""
    if suffix in _JSON_LINES:
        return Body(""), load_json_lines(text, path.name, path.stem), ""
    if suffix == ".json":
        return *load_json(text, path.name, path.stem), ""
    if suffix in _CODE:
        return Body(text), [], ""
    content, front_matter = split_front_matter(text, path.name)
    body = _load_markup(content, path, read_sheet)
    if suffix in _MARKDOWN and any(names_permission(name) for name, _ in body.metadata):
        raise _misplaced_permission(path)
    body.metadata = (body.metadata if suffix not in _MARKDOWN else []) + front_matter
    return body, [], "" if any(names_permission(name) for name, _ in body.metadata) else text


def _binary_loader(suffix: str) -> Callable[[bytes, str], Body]:
    if suffix == ".docx":
        from workbench.retrieval.loaders.word import load_word

        return load_word
    if suffix == ".pptx":
        from workbench.retrieval.loaders.slides import load_slides

        return load_slides
    from workbench.retrieval.loaders.pdf import load_pdf

    return load_pdf


def _load_markup(text: str, path: Path, read_sheet: Callable[[str], str | None]) -> Body:
    suffix = path.suffix.lower()
    try:
        if suffix in _HTML:
            from workbench.retrieval.loaders.html import load_html

            return load_html(text, read_sheet)
        if suffix in _MARKDOWN:
            from workbench.retrieval.loaders.markdown import load_markdown

            return load_markdown(text, read_sheet)
        if suffix == ".rst":
            from workbench.retrieval.loaders.rst import load_rst

            return load_rst(text, path.name)
    except RecursionError:
        raise InputError(f"{path.name} is nested too deeply") from None
    return load_text(text)


def _sheet_reader(page: Path, linked: dict[str, str]) -> Callable[[str], str | None]:
    """Return a function that reads the style sheets beside a page and records their paths. Nothing is downloaded."""

    def read_sheet(address: str) -> str | None:
        try:
            parts = urlsplit(address)
            sheet = page.parent / unquote(parts.path).lstrip("/")
            if parts.scheme or parts.netloc or sheet.suffix.lower() != ".css":
                return None
            linked[str(sheet)] = stamp_of(str(sheet))
            return decoded(bytes_of(sheet), sheet.name) if sheet.is_file() else None
        except (InputError, OSError, ValueError):
            return None

    return read_sheet


def _misplaced_permission(path: Path) -> Withheld:
    places = dict.fromkeys(_HTML, "a <meta> tag") | dict.fromkeys(_BINARY, "a custom document property")
    places[".pdf"] = "the declaration of the source"
    place = places.get(path.suffix.lower(), "YAML front matter on its first lines")
    return Withheld(f"{path.name} seems to declare a permission, which counts only in {place}")


def _text_document(path: Path, data: bytes, body: Body, permission: Permission, notes: list[str]) -> Document:
    suffix = path.suffix.lower()
    document = Document(str(path), content_hash(data), body.text, permission=permission)
    document.blocks = body.blocks
    document.grids = body.grids
    document.words = body.words
    if suffix in _CODE:
        headings = chunking.code_headings(body.text, is_python=suffix == ".py")
        document.title = path.name
    else:
        marked = chunking.marked_headings(body.blocks)
        headings = marked or chunking.plain_headings(body.text)
        stem = path.stem if suffix in SUFFIXES else path.name
        document.title = (suffix != ".json" and _title(body, marked)) or stem.replace("_", " ")
        document.clauses = chunking.clauses_in(body.text, headings)
    scalars: list[tuple[str, Any]] = [(name, value) for name, value in body.metadata if isinstance(value, str)]
    if suffix == ".json":  # Its other keys are data, which the text already holds.
        describe(document, (pair for pair in scalars if pair[0] in ("title", "as_of")))
    else:
        notes += describe(document, body.metadata)
        document.front_matter = dict(scalars)
    document.sections = chunking.sections_of(body.text, headings, document.title)
    return document


def _title(body: Body, marked: list[chunking.Heading]) -> str | None:
    """Return a heading that opens the document, or a first line that is no sentence and no part of a table."""
    if marked and not body.text[: marked[0].start].strip():
        return marked[0].text
    opening = _TITLE_LINE.match(body.text)
    if opening is None or (body.grids and body.grids[0].start <= opening.start(1) and not body.grids[0].caption):
        return None
    return opening[1].strip()
