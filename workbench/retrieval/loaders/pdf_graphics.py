"""What a PDF page draws besides text: straight lines, filled rectangles and pictures."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

# A filled rectangle up to this thickness, in points, is seen as a line.
_MAX_THICKNESS = 2.5
# A path with more segments is a drawing.
_MAX_SEGMENTS = 5000
_MAX_FORM_DEPTH = 15
# PDFium converts positions to whole pixels, so ask for a large picture.
_PRECISION = 100

Point = tuple[float, float]


class RulingLine(NamedTuple):
    """A horizontal or vertical line: its position on one axis, and its extent on the other."""

    position: float
    start: float
    end: float


class Cover(NamedTuple):
    """An opaque filled rectangle. It hides what was drawn before it, that is, with a lower `order`."""

    left: float
    top: float
    right: float
    bottom: float
    order: int


@dataclass
class PageGraphics:
    """The graphics of a page, in points from its top left corner as it is shown.

    Attributes:
        to_shown: Maps the page's own space to the page as it is shown, after cropping and rotation.
        picture_area: The area that pictures take, in square points.
        text_order: The place in the drawing order of each text object, by its address.
    """

    to_shown: Any
    horizontal: list[RulingLine] = field(default_factory=list)
    vertical: list[RulingLine] = field(default_factory=list)
    covers: list[Cover] = field(default_factory=list)
    picture_area: float = 0.0
    text_order: dict[int, int] = field(default_factory=dict)


def address_of(handle: Any) -> int:
    """Return a number that identifies a PDFium object, or 0 for no object."""
    return ctypes.addressof(handle.contents) if handle else 0


def read_graphics(page: Any) -> PageGraphics:
    """Collect the graphics of a PDFium page. A strike-out annotation counts as a horizontal line."""
    graphics = PageGraphics(_shown_matrix(page))
    handles = [raw.FPDFPage_GetObject(page, index) for index in range(raw.FPDFPage_CountObjects(page))]
    for order, (handle, kind, outer) in enumerate(_objects(handles, graphics.to_shown)):
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            graphics.text_order[address_of(handle)] = order
        elif kind == raw.FPDF_PAGEOBJ_PATH:
            _add_path(graphics, handle, _matrix_of(handle).multiply(outer), order)
        elif kind == raw.FPDF_PAGEOBJ_IMAGE:
            matrix = _matrix_of(handle).multiply(outer)
            graphics.picture_area += abs(matrix.a * matrix.d - matrix.b * matrix.c)
    graphics.horizontal += _strike_out_annotations(page, graphics.to_shown)
    graphics.horizontal.sort()
    graphics.vertical.sort()
    return graphics


def _shown_matrix(page: Any) -> Any:
    width, height = (round(side * _PRECISION) for side in page.get_size())
    points = []
    for x, y in ((0, 0), (1000, 0), (0, 1000)):
        left = ctypes.c_int()
        top = ctypes.c_int()
        raw.FPDF_PageToDevice(page, 0, 0, width, height, 0, x, y, left, top)
        points.append((left.value / _PRECISION, top.value / _PRECISION))
    origin, *axes = points
    return pdfium.PdfMatrix(*((point[axis] - origin[axis]) / 1000 for point in axes for axis in (0, 1)), *origin)


def _matrix_of(handle: Any) -> Any:
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(handle, matrix)
    return pdfium.PdfMatrix.from_raw(matrix)


def _objects(handles: list[Any], outer: Any, depth: int = 0) -> Iterator[tuple[Any, int, Any]]:
    """Yield each object in drawing order, with its kind and the matrix of the forms around it."""
    for handle in handles:
        kind = raw.FPDFPageObj_GetType(handle)
        if kind != raw.FPDF_PAGEOBJ_FORM:
            yield handle, kind, outer
        elif depth < _MAX_FORM_DEPTH:
            inner = [raw.FPDFFormObj_GetObject(handle, index) for index in range(raw.FPDFFormObj_CountObjects(handle))]
            yield from _objects(inner, _matrix_of(handle).multiply(outer), depth + 1)


def _subpaths(handle: Any, matrix: Any) -> list[list[Point]]:
    """Return the points of each subpath. The control points of a curve count as points."""
    count = raw.FPDFPath_CountSegments(handle)
    subpaths: list[list[Point]] = []
    x = ctypes.c_float()
    y = ctypes.c_float()
    for index in range(count if count <= _MAX_SEGMENTS else 0):
        segment = raw.FPDFPath_GetPathSegment(handle, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        if not subpaths or raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_MOVETO:
            subpaths.append([])
        subpaths[-1].append(matrix.on_point(x.value, y.value))
        if raw.FPDFPathSegment_GetClose(segment):
            subpaths[-1].append(subpaths[-1][0])
    return subpaths


def _add_path(graphics: PageGraphics, handle: Any, matrix: Any, order: int) -> None:
    fill_mode = ctypes.c_int()
    is_stroked = ctypes.c_int()
    raw.FPDFPath_GetDrawMode(handle, fill_mode, is_stroked)
    subpaths = _subpaths(handle, matrix)
    for points in subpaths:
        if is_stroked.value:
            for pair in pairwise(points):
                _add_if_line(graphics, _bounds(pair))
        if fill_mode.value and not _add_if_line(graphics, _bounds(points)):
            is_rectangle = len(subpaths) == 1 and len(set(points)) == 4
            if is_rectangle and not raw.FPDFPageObj_HasTransparency(handle):
                graphics.covers.append(Cover(*_bounds(points), order))


def _bounds(points: list[Point] | tuple[Point, ...]) -> tuple[float, float, float, float]:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _add_if_line(graphics: PageGraphics, bounds: tuple[float, float, float, float]) -> bool:
    left, top, right, bottom = bounds
    if bottom - top <= _MAX_THICKNESS < right - left:
        graphics.horizontal.append(RulingLine((top + bottom) / 2, left, right))
    elif right - left <= _MAX_THICKNESS < bottom - top:
        graphics.vertical.append(RulingLine((left + right) / 2, top, bottom))
    return min(right - left, bottom - top) <= _MAX_THICKNESS


def _strike_out_annotations(page: Any, to_shown: Any) -> list[RulingLine]:
    rules = []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_STRIKEOUT:
            for quad_index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
                quad = raw.FS_QUADPOINTSF()
                raw.FPDFAnnot_GetAttachmentPoints(annotation, quad_index, quad)
                corners = [(quad.x1, quad.y1), (quad.x2, quad.y2), (quad.x3, quad.y3), (quad.x4, quad.y4)]
                left, top, right, bottom = _bounds([to_shown.on_point(*corner) for corner in corners])
                rules.append(RulingLine((top + bottom) / 2, left, right))
        raw.FPDFPage_CloseAnnot(annotation)
    return rules
