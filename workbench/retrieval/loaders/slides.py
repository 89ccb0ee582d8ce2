"""PowerPoint files (pptx): what the audience sees, slide by slide."""

import io
from collections import Counter
from collections.abc import Iterable
from typing import Any

import pptx
from pptx.oxml.ns import qn
from pptx.shapes.group import GroupShape

from workbench.retrieval.builder import COVERED, Body, BodyBuilder, InlineText
from workbench.retrieval.grids import make_grid
from workbench.retrieval.loaders.office import custom_properties, left_out_notes, look_alike, opened_archive
from workbench.retrieval.structure import Cell


def load_slides(data: bytes, name: str) -> Body:
    """Read a presentation. Each slide is a section under its title.

    Hidden slides, hidden shapes, shapes beside the slide, speaker notes and charts are left out, with a note.

    Raises:
        InputError: If the file is no readable PowerPoint file.
    """
    builder = BodyBuilder()
    left_out: Counter[str] = Counter()
    with opened_archive(data, name, "PowerPoint file") as archive:
        presentation = pptx.Presentation(io.BytesIO(data))
        for number, slide in enumerate(presentation.slides, 1):
            if slide.element.get("show") in ("0", "false"):
                left_out["hidden slide"] += 1
                continue
            speaker_notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
            left_out["speaker note"] += bool(speaker_notes and speaker_notes.text.strip())
            shapes = [shape for shape in slide.shapes if _is_on_slide(shape, presentation)]
            left_out["hidden shape"] += len(slide.shapes) - len(shapes)
            title = slide.shapes.title
            has_title = title is not None and title in shapes and not _is_hidden(title)
            heading = " ".join(" ".join(_paragraphs(title.element)).split()) if title and has_title else ""
            builder.add("heading", heading or f"Slide {number}", level=2)
            _add_shapes(builder, (shape for shape in shapes if shape != title), left_out)
        return builder.build(metadata=custom_properties(archive), notes=left_out_notes(name, left_out))


def _is_hidden(shape: Any) -> bool:
    return next(shape.element.iter(qn("p:cNvPr"))).get("hidden") in ("1", "true")


def _is_on_slide(shape: Any, presentation: Any) -> bool:
    if None in (shape.left, shape.top, shape.width, shape.height, presentation.slide_width):
        return True
    is_within_width = -shape.width <= shape.left < presentation.slide_width
    return bool(is_within_width and -shape.height <= shape.top < presentation.slide_height)


def _add_shapes(builder: BodyBuilder, shapes: Iterable[Any], left_out: Counter[str]) -> None:
    ordered = sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0))
    # Text boxes that are lined up in rows of three or more imitate a table, and their order does not show its columns.
    tops = Counter(shape.top for shape in ordered if shape.has_text_frame and shape.text_frame.text.strip())
    lined_up = {top for top, count in tops.items() if count > 2}
    for shape in ordered:
        if _is_hidden(shape):
            left_out["hidden shape"] += 1
        elif isinstance(shape, GroupShape):
            _add_shapes(builder, shape.shapes, left_out)
        elif shape.has_text_frame:
            doubt = "its text boxes are laid out as a table" if len(lined_up) > 1 and shape.top in lined_up else None
            paragraphs = _paragraphs(shape.element)
            for text in paragraphs:
                builder.add("list item" if len(paragraphs) > 1 else "paragraph", text, uncertain=doubt)
        elif getattr(shape, "has_table", False):
            builder.add_table(make_grid(_cells(shape.table)))
        elif shape.element.tag == qn("p:graphicFrame"):
            left_out["chart" if shape.has_chart else "diagram"] += 1


def _cells(table: Any) -> list[Cell]:
    cells = []
    for row, entries in enumerate(table.rows):
        for column, cell in enumerate(entries.cells):
            if not cell.is_spanned:
                text = " ".join(_paragraphs(cell.text_frame._txBody))
                is_header = row == 0 and table.first_row
                cells.append(Cell(row, column, text, cell.span_height, cell.span_width, is_header))
    return cells


def _is_blacked_out(run: Any) -> bool:
    """Return whether a run has the colour of its highlight. A colour from the theme is taken to be black."""
    highlight = run.find(f"{qn('a:rPr')}/{qn('a:highlight')}/{qn('a:srgbClr')}")
    if highlight is None:
        return False
    colour = run.find(f"{qn('a:rPr')}/{qn('a:solidFill')}/{qn('a:srgbClr')}")
    return look_alike("000000" if colour is None else colour.get("val", ""), highlight.get("val", ""))


def _paragraphs(element: Any) -> list[str]:
    texts = []
    for paragraph in element.iter(qn("a:p")):
        line = InlineText()
        for run in paragraph.iterchildren(qn("a:r"), qn("a:fld"), qn("a:br")):
            text = "\n" if run.tag == qn("a:br") else run.findtext(qn("a:t")) or ""
            properties = run.find(qn("a:rPr"))
            attributes = {} if properties is None else properties.attrib
            baseline = float(attributes.get("baseline", "0").rstrip("%"))
            if attributes.get("strike", "noStrike") != "noStrike":
                line.add_gap()
            elif text.strip() and _is_blacked_out(run):
                line.add(COVERED)
            elif baseline:
                line.add_script(text, raised=baseline > 0)
            else:
                line.add(text)
        texts.append(line.take().strip())
    return [text for text in texts if text]
