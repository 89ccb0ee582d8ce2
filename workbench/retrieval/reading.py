"""From a file to documents: one for a file of text, and one for each row of a table."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from workbench import tables
from workbench.errors import InputError
from workbench.graph import Triple, triple_columns
from workbench.inputs import bytes_of, decoded
from workbench.retrieval import splitting
from workbench.retrieval.documents import Document, content_hash
from workbench.retrieval.metadata import Withheld, describe, describe_row, names_permission

_MARKDOWN = (".md", ".markdown", ".mdx")
_HTML = (".html", ".htm", ".xhtml")
_CODE = (".py", ".js", ".ts", ".tsx", ".java", ".go", ".rs", ".c", ".h", ".cpp", ".cs", ".rb", ".php", ".sh", ".sql")
SUFFIXES = (*_MARKDOWN, *_HTML, *_CODE, *tables.SUFFIXES, ".txt", ".rst", ".pdf")

_FRONT_MATTER = re.compile(
    r"\s*---[ \t]*\n(?=(?:\s*#.*\n)*\s*[^\s:：]+[^\n:：]*[:：])"
    r"(?:(.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z))?",
    re.DOTALL,
)
_TITLE_LINE = re.compile(
    r"\s*(?:#+ +|[Tt]itle: *)?([^\n]{0,199}[^\n,;:.。，：？]|"
    r"[^\n]{1,60}(?:Jr|Inc|Ltd|Co|\b[A-Z])\.)[ \t]*\n+(?=\s*[^a-z\s])"
)

_PERMISSION = re.compile(
    r"""^\W*(permissions?|allowed.?users|acl|权限)["']?\s*[:=：]|<meta[^>]*name=\W?(permissions?|readers|acl)\b""",
    re.IGNORECASE | re.MULTILINE,
)
_TABLE = re.compile(r"^(.*\|.*)\n *\|? *:?-+:? *(?:\| *:?-+:? *)+\|? *\n((?:.*\|.*(?:\n|\Z))+)", re.MULTILINE)
_STRUCK = re.compile(r"~~[^~\n]+~~")


class Read(NamedTuple):
    """`withheld` is set for a file that may be restricted, to whom is unknown. Not even its name is for users."""

    documents: list[Document]
    notes: list[str]
    withheld: bool = False


def read_file(path: Path) -> Read:
    """Raises `InputError` if nothing in it can be used."""
    suffix = path.suffix.lower()
    if suffix in tables.SUFFIXES:
        return Read(_rows(path), [])
    data = bytes_of(path)
    document, notes = Document(str(path), content_hash(data), ""), list[str]()
    if suffix == ".pdf":
        from workbench.retrieval.loaders.pdf import load_pdf

        body = load_pdf(data, path.name)
        document.text, document.words, notes = body.text, body.words, body.notes
        document.blocks, document.grids = body.blocks, body.grids
    else:
        document.text = re.sub(r"\r\n?", "\n", decoded(data, path.name))
    said: Mapping[Any, Any] = {}
    opening = "" if suffix in _CODE else document.text[:1000]
    if suffix in _HTML:
        from workbench.retrieval.html import read_html

        document.text, said = read_html(document.text)
    elif suffix not in (*_CODE, ".pdf"):
        document.text, said = _front_matter(document.text, path.name)
    if suffix in (*_MARKDOWN, *_HTML):
        document.text = _TABLE.sub(_spelt_out, _STRUCK.sub(lambda found: " " * len(found[0]), document.text))
    if not document.text.strip():
        raise InputError(notes[0] if notes else f"{path.name} holds no text")
    if suffix in _CODE:
        headings, document.title = splitting.code_headings(document.text, suffix == ".py"), path.name
    else:
        marked = splitting.markdown_headings(document.text) if suffix in (*_MARKDOWN, *_HTML) else []
        marked += [splitting.Heading(b.start, b.level, b.label) for b in document.blocks if b.kind == "heading"]
        headings = marked or splitting.plain_headings(document.text)
        document.title = _title(document.text, marked) or path.stem.replace("_", " ")
        document.clauses = splitting.clauses_in(document.text, headings)
    notes += describe(document, said)
    if _PERMISSION.search(opening) and not names_permission(said):
        where = "a <meta> tag" if suffix in _HTML else "YAML front matter on its first lines"
        raise Withheld(f"{path.name} seems to declare a permission, which counts only in {where}")
    document.sections = splitting.sections_of(document.text, headings, document.title)
    return Read([document], notes)


def _spelt_out(table: re.Match[str]) -> str:
    """A reader loses count of columns, so each cell gets a line with its row's and its column's name."""
    rows = [
        [cell.strip() for cell in line.strip().strip("|").split("|")] for line in (table[1], *table[2].splitlines())
    ]
    cells = ((row[0], name, cell) for row in rows[1:] for name, cell in zip_longest(rows[0][1:], row[1:], fillvalue=""))
    return "".join(f"- {first}, {name}: {cell}\n" for first, name, cell in cells if cell)


def _title(text: str, marked: list[splitting.Heading]) -> str | None:
    """A heading that opens the document, or a first line that is no sentence."""
    if marked and not text[: marked[0].start].strip():
        return marked[0].text
    opening = _TITLE_LINE.match(text)
    return opening[1].strip() if opening else None


def _front_matter(text: str, name: str) -> tuple[str, Mapping[Any, Any]]:
    """Front matter that cannot be read may hold a permission, so the whole file is refused."""
    if not (found := _FRONT_MATTER.match(text)):
        return text, {}
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        said = YAML(typ="base").load(found[1] or "")
    except (YAMLError, RecursionError):
        said = None
    if not isinstance(said, dict):
        raise Withheld(f"{name}: its front matter should be `key: value` lines of YAML between two lines of ---")
    # Blanked and not removed, so that offsets are those of the file.
    return re.sub(r"[^\n]", " ", found[0]) + text[found.end() :], said


def row_document(source: str, table: str, key: str, fields: Mapping[str, Any]) -> Document:
    """A row reads as one "column: value" line for each cell, or as its `text` column if it has one."""
    cells = {name: tables.text_of(value) for name, value in fields.items()}
    listed = "\n".join(f"{name}: {value}" for name, value in cells.items() if value)
    places = triple_columns(list(cells))
    stated = places and " ".join(list(cells.values())[at] for at in places)
    text = stated or cells.get("text") or listed
    document = Document(source, content_hash(listed), text, table=table, row=key, fields=cells)
    describe_row(document)
    return document


def triple_of(document: Document) -> Triple | None:
    places = triple_columns(list(document.fields)) if document.fields else None
    cells = list(document.fields.values())
    return (
        Triple(*(" ".join(cells[at].split()) for at in places)) if places and all(cells[at] for at in places) else None
    )


def _rows(path: Path) -> list[Document]:
    table = tables.read_table(path, lambda names: sum(map(bool, names)) > 1)
    columns = [name or f"column {at}" for at, name in enumerate(table.columns, 1)]
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise InputError(f"{path.name} has two columns named {repeated[0]}")
    keys = [tables.text_of(cells[0]) for _, cells in table.rows]
    if len(set(keys)) < len(keys) or not all(0 < len(key) <= 80 for key in keys) or triple_columns(columns):
        keys = [str(at) for at in range(1, len(keys) + 1)]
    documents = []
    for key, (_, cells) in zip(keys, table.rows, strict=True):
        document = row_document(str(path), path.stem, key, dict(zip(columns, cells, strict=True)))
        document.sections = splitting.sections_of(document.text, [], document.title)
        documents.append(document)
    return documents
