"""Word files (docx) as they read with all tracked changes accepted."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import docx
from docx.oxml.ns import qn

from workbench.retrieval.builder import COVERED, Body, BodyBuilder, InlineText
from workbench.retrieval.grids import make_grid
from workbench.retrieval.loaders.office import custom_properties, left_out_notes, look_alike, opened_archive, parse_part
from workbench.retrieval.loaders.word_numbering import ListNumbering
from workbench.retrieval.permissions import Withheld
from workbench.retrieval.restricted_rows import restricts_rows
from workbench.retrieval.structure import Cell

_VALUE = qn("w:val")
_OFF = ("0", "false", "off")
# Text under these is deleted, is a copy for older programs, or is no part of the running text.
_NOT_READ = {"del", "moveFrom", "Fallback", "pPr", "rPr", "sdtPr", "rt", "tcPr"}
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_MATH_PREFIXES = {"sup": "^", "sub": "_", "den": "/"}
_UNREAD_OBJECTS = {"chart": "chart", "relIds": "diagram", "altChunk": "embedded file", "OLEObject": "embedded file"}
_HEADING_STYLE = re.compile(r"heading (\d)|title", re.IGNORECASE)
_MAX_COLUMNS = 1000
_HIGHLIGHTS = {"black": "000000", "blue": "0000FF", "cyan": "00FFFF", "green": "00FF00", "magenta": "FF00FF"}
_HIGHLIGHTS |= {"red": "FF0000", "yellow": "FFFF00", "white": "FFFFFF", "darkBlue": "000080", "darkCyan": "008080"}
_HIGHLIGHTS |= {"darkGreen": "008000", "darkMagenta": "800080", "darkRed": "800000", "darkYellow": "808000"}
_HIGHLIGHTS |= {"darkGray": "808080", "lightGray": "C0C0C0"}


def load_word(data: bytes, name: str) -> Body:
    """Read a Word file without its deleted, struck-out and hidden text.

    Page headers come first and page footers last. A footnote follows the block that refers to it.

    Raises:
        InputError: If the file is no readable Word file.
    """
    with opened_archive(data, name, "Word file") as archive:
        reader = _WordReader(docx.Document(io.BytesIO(data)))
        if reader.has_restricted_inner_table():
            raise Withheld(f"{name}: a table inside a table seems to restrict its rows; move it to a CSV or Excel file")
        reader.read()
        return reader.builder.build(metadata=custom_properties(archive), notes=left_out_notes(name, reader.left_out))


def _local_name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _settings(element: Any) -> dict[str, Any]:
    """Return the children of a properties element by name."""
    return {} if element is None else {_local_name(child): child for child in element}


def _value(settings: dict[str, Any], name: str, default: str = "") -> str:
    return str(settings[name].get(_VALUE, default)) if name in settings else default


def _is_on(settings: dict[str, Any], name: str) -> bool:
    return name in settings and settings[name].get(_VALUE) not in _OFF


def _children(parent: Any, *names: str) -> Iterator[Any]:
    """Yield the children with these names, also from inside content controls and tracked insertions."""
    for child in parent:
        if _local_name(child) in names:
            yield child
        elif _local_name(child) in ("sdt", "sdtContent", "customXml", "ins", "moveTo"):
            yield from _children(child, *names)


class _WordReader:
    def __init__(self, document: Any) -> None:
        self.builder = BodyBuilder()
        self.left_out: Counter[str] = Counter()
        self._document = document
        self._styles = {style.get(qn("w:styleId")): style for style in document.styles.element.iter(qn("w:style"))}
        self._style_settings: dict[tuple[str, str], dict[str, Any]] = {}
        self._parts: dict[str, list[Any]] = {}
        for relation in document.part.rels.values():
            kind = relation.reltype.rpartition("/")[2]
            if kind in ("footnotes", "endnotes", "numbering") and not relation.is_external:
                self._parts[kind] = list(parse_part(relation.target_part.blob))
        self._notes = {
            (_local_name(note), note.get(qn("w:id"))): note
            for kind in ("footnotes", "endnotes")
            for note in self._parts.get(kind, ())
        }
        self._note_count = 0
        self._numbering = ListNumbering(self._parts.get("numbering", []))
        self._cited_notes: list[tuple[str, Any]] = []
        self._text_boxes: list[Any] = []
        self._doubt: str | None = None

    def has_restricted_inner_table(self) -> bool:
        """Return whether a table that is read as the text of another table's cell has a permission column."""
        for table in self._document.element.body.xpath(".//w:tr[count(w:tc) > 1]//w:tbl"):
            rows = (_children(row, "tc") for row in _children(table, "tr"))
            texts = [["".join(text.text or "" for text in cell.iter(qn("w:t"))) for cell in row] for row in rows]
            if restricts_rows(texts):
                return True
        return False

    def read(self) -> None:
        body = self._document.element.body
        self._read_margins(body, "w:headerReference")
        self._read_blocks(body)
        self._read_margins(body, "w:footerReference")

    def _read_margins(self, body: Any, tag: str) -> None:
        parts = dict.fromkeys(reference.get(qn("r:id")) for reference in body.iter(qn(tag)))
        texts = (self._text_of(self._document.part.related_parts[part].element) for part in parts)
        for text in dict.fromkeys(texts):
            self.builder.add("paragraph", text.strip(), uncertain=self._doubt)
        self._finish_block()

    def _read_blocks(self, parent: Any) -> None:
        for element in _children(parent, "p", "tbl", "altChunk"):
            if _local_name(element) == "p":
                self._read_paragraph(element)
            elif _local_name(element) == "tbl":
                self._read_table(element)
            else:
                self.left_out["embedded file"] += 1
            self._finish_block()

    def _finish_block(self) -> None:
        """Add the footnotes and text boxes that the last block holds."""
        while self._cited_notes:
            cited = self._cited_notes
            self._cited_notes = []
            for label, note in cited:
                self.builder.add("footnote", self._text_of(note).strip(), label=label, uncertain=self._doubt)
        self._doubt = None
        text_boxes = self._text_boxes
        self._text_boxes = []
        for text_box in text_boxes:
            self._read_blocks(text_box)

    def _of_style(self, style_id: str, tag: str) -> dict[str, Any]:
        """Return a style's paragraph or run settings, with those of the styles that it is based on."""
        if (style_id, tag) not in self._style_settings:
            self._style_settings[style_id, tag] = {}  # This ends a cycle of styles.
            style = _settings(self._styles.get(style_id))
            inherited = self._of_style(_value(style, "basedOn"), tag) if "basedOn" in style else {}
            self._style_settings[style_id, tag] = inherited | _settings(style.get(tag))
        return self._style_settings[style_id, tag]

    def _read_paragraph(self, paragraph: Any) -> None:
        direct_settings = _settings(paragraph.find(qn("w:pPr")))
        style_id = _value(direct_settings, "pStyle")
        settings = self._of_style(style_id, "pPr") | direct_settings
        text = self._text_of(paragraph).strip()
        label = None
        if "numPr" in settings and not {"del", "moveFrom"} & _settings(direct_settings.get("rPr")).keys():
            numbering = _settings(self._of_style(style_id, "pPr").get("numPr")) | _settings(
                direct_settings.get("numPr")
            )
            label = self._numbering.next_label(_value(numbering, "numId"), int(_value(numbering, "ilvl", "0")))
        heading = _HEADING_STYLE.fullmatch(_value(_settings(self._styles.get(style_id)), "name"))
        level = int(heading[1] or 0) + 1 if heading else int(_value(settings, "outlineLvl", "9")) + 2
        if level < 11 and text and len(text) < 200:
            text = " ".join([label or "", *text.split()]).strip()
            self.builder.add("heading", text, level=min(level, 6), uncertain=self._doubt)
        else:
            kind = "paragraph" if label is None else "list item"
            self.builder.add(kind, text, label=label or "", uncertain=self._doubt)  # type: ignore[arg-type]

    def _read_table(self, table: Any) -> None:
        rows = [row for row in _children(table, "tr") if "del" not in _settings(row.find(qn("w:trPr")))]
        if all(len(list(_children(row, "tc"))) == 1 for row in rows):  # One column is a frame around text.
            for element in (cell for row in rows for cell in _children(row, "tc")):
                self._read_blocks(element)
            return
        cells: list[Cell] = []
        above: dict[int, int] = {}  # For each column, the index of the last cell that starts in it.
        header_rows = 0
        for row, element in enumerate(rows):
            row_settings = _settings(element.find(qn("w:trPr")))
            header_rows += header_rows == row and _is_on(row_settings, "tblHeader")
            column = min(int(_value(row_settings, "gridBefore", "0")), _MAX_COLUMNS)
            for cell in _children(element, "tc"):
                settings = _settings(cell.find(qn("w:tcPr")))
                span = min(max(1, int(_value(settings, "gridSpan", "1"))), _MAX_COLUMNS)
                if "vMerge" in settings and _value(settings, "vMerge") != "restart" and column in above:
                    merged = cells[above[column]]
                    cells[above[column]] = merged._replace(row_span=row - merged.row + 1)
                elif "hMerge" in settings and _value(settings, "hMerge") != "restart" and column and cells:
                    cells[-1] = cells[-1]._replace(column_span=cells[-1].column_span + span)
                else:
                    above[column] = len(cells)
                    text = "" if "cellDel" in settings else self._text_of(cell)
                    cells.append(Cell(row, column, text, 1, span, _is_bold(cell)))
                column += span
        if table.find(f".//{qn('w:tbl')}") is not None:
            self._doubt = "a cell of the table holds another table"
        self.builder.add_table(make_grid(cells, header_rows=header_rows or None, uncertain=self._doubt))

    def _text_of(self, element: Any) -> str:
        line = InlineText()
        self._write(element, line, {})
        return line.take()

    def _write(self, element: Any, line: InlineText, inherited: dict[str, Any]) -> None:
        name = _local_name(element)
        if name in _NOT_READ:
            return
        if name == "r":
            self._write_run(element, line, inherited)
        else:
            if name == "p":
                inherited = self._of_style(_value(_settings(element.find(qn("w:pPr"))), "pStyle"), "rPr")
            line.add(_MATH_PREFIXES.get(name, ""))
            for child in element:
                self._write(child, line, inherited)
            if name == "p":
                line.add("\n")

    def _write_run(self, run: Any, line: InlineText, inherited: dict[str, Any]) -> None:
        direct_settings = _settings(run.find(qn("w:rPr")))
        settings = inherited | self._of_style(_value(direct_settings, "rStyle"), "rPr") | direct_settings
        if _is_on(settings, "vanish"):
            return
        if _is_on(settings, "strike") or _is_on(settings, "dstrike"):
            line.add_gap()
            return
        if (run.findtext(qn("w:t")) or "").strip() and _is_blacked_out(run, settings):
            line.add(COVERED)
            return
        alignment = _value(settings, "vertAlign")
        is_raised = alignment == "superscript" or re.fullmatch(r"[4-9]|[1-9]\d", _value(settings, "position"))
        for child in run:
            name = _local_name(child)
            if name == "t" and (is_raised or alignment == "subscript"):
                line.add_script(child.text or "", raised=bool(is_raised))
            elif name == "t":
                line.add(child.text or "")
                if (child.text or "").strip() and _is_faint(run, settings):
                    self._doubt = "its text is white or too small to see"
            elif name in _CHARACTERS:
                line.add(_CHARACTERS[name])
            elif name in ("footnoteReference", "endnoteReference"):
                self._cite_note(name.removesuffix("Reference"), child.get(qn("w:id")), line)
            elif name == "commentReference":
                self.left_out["comment"] += 1
            elif name != "rPr":
                self._find_objects(child, line, settings)

    def _cite_note(self, kind: str, note_id: str, line: InlineText) -> None:
        if (note := self._notes.pop((kind, note_id), None)) is not None:
            self._note_count += 1
            self._cited_notes.append((str(self._note_count), note))
            line.add_script(str(self._note_count), raised=True, is_footnote=True)

    def _find_objects(self, element: Any, line: InlineText, settings: dict[str, Any]) -> None:
        """Look through a drawing for text boxes and watermarks, and count the objects that cannot be read."""
        name = _local_name(element)
        properties = element.find(qn("wp:docPr"))
        if name == "Fallback" or (properties is not None and properties.get("hidden") in ("1", "true")):
            return
        if name == "txbxContent":
            self._text_boxes.append(element)
        elif name == "textpath":
            line.add(f" {element.get('string', '')} ")
        elif name == "rubyBase":
            self._write(element, line, settings)
        elif name in _UNREAD_OBJECTS:
            self.left_out[_UNREAD_OBJECTS[name]] += 1
        else:
            for child in element:
                self._find_objects(child, line, settings)


def _is_bold(cell: Any) -> bool:
    runs = [run for run in cell.iter(qn("w:r")) if run.find(qn("w:t")) is not None]
    return bool(runs) and all(_is_on(_settings(run.find(qn("w:rPr"))), "b") for run in runs)


def _shading(settings: dict[str, Any]) -> str:
    """Return the colour of the shading as RRGGBB, or an empty text if there is none."""
    if "shd" not in settings:
        return ""
    if _value(settings, "shd") == "solid":
        return str(settings["shd"].get(qn("w:color"), "auto")).replace("auto", "000000")
    return str(settings["shd"].get(qn("w:fill"), "")).replace("auto", "")


def _is_blacked_out(run: Any, settings: dict[str, Any]) -> bool:
    """Return whether a run has the colour of its highlight, or of the shading behind it."""
    colour = _value(settings, "color", "auto")
    if background := _HIGHLIGHTS.get(_value(settings, "highlight")) or _shading(settings):
        return look_alike(colour.replace("auto", "000000"), background)
    if colour == "auto":  # Word shows such text in white on a dark paragraph or cell.
        return False
    around = (element.find(f"{element.tag}Pr") for element in run.iterancestors(qn("w:p"), qn("w:tc")))
    return look_alike(colour, next(filter(None, map(_shading, map(_settings, around))), ""))


def _is_faint(run: Any, settings: dict[str, Any]) -> bool:
    """Return whether a run is tiny, or is white with no shading, table or text box behind it."""
    if _value(settings, "sz") in ("1", "2", "3", "4"):  # in half points
        return True
    if _value(settings, "color").upper() != "FFFFFF" or {"shd", "highlight"} & settings.keys():
        return False
    paragraph = next(run.iterancestors(qn("w:p")))
    is_shaded = "shd" in _settings(paragraph.find(qn("w:pPr")))
    return not is_shaded and next(run.iterancestors(qn("w:tc"), qn("w:txbxContent")), None) is None
