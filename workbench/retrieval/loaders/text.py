"""Plain text. It is kept as it is, so offsets in the document are offsets in the file."""

import re
from collections.abc import Iterator
from itertools import groupby

from workbench.retrieval.builder import Body
from workbench.retrieval.structure import Block, BlockKind

_LINE = re.compile(r"[^\n]+|(?<=\n)(?=\n)")
_CELL_GAP = re.compile(r"[|│\t\u3000]|  ")
_RULE = re.compile(r"[-=+|:─┼├┤ \t]+")
_LONGEST_CELL = 40
TYPED_TABLE = "the text is laid out as a table whose columns could not be read"


def load_text(text: str) -> Body:
    """Split text into paragraphs. Lines that are laid out as a table become a block that is marked uncertain."""
    return Body(text, list(text_blocks(text, 0, len(text))))


def text_blocks(text: str, start: int, end: int, kind: BlockKind = "paragraph") -> Iterator[Block]:
    """Yield the blocks of `kind` between blank lines in a span of text, and the typed tables among them."""
    for is_filled, group in groupby(_LINE.finditer(text, start, end), lambda line: bool(line[0].strip())):
        if not is_filled:
            continue
        lines = list(group)
        position = lines[0].start()
        for first, last in _typed_tables(lines) if len(lines) > 1 else ():
            if first > position:
                yield Block(kind, position, first - 1)
            yield Block("table", first, last, uncertain=TYPED_TABLE)
            position = last + 1
        if position < lines[-1].end():
            yield Block(kind, position, lines[-1].end())


def _typed_tables(lines: list[re.Match[str]]) -> Iterator[tuple[int, int]]:
    """Yield runs of lines with short cells, in which some line has three or more. Two columns are read safely."""
    counted = ((line, _count_cells(line[0])) for line in lines)
    for has_cells, group in groupby(counted, lambda pair: pair[1] > 1):
        run = list(group)
        if has_cells and len(run) > 1 and any(count > 2 for _, count in run):
            yield run[0][0].start(), run[-1][0].end()


def _count_cells(line: str) -> int:
    if _RULE.fullmatch(line):
        return 2
    cells = [cell.strip() for cell in _CELL_GAP.split(line) if cell.strip()]
    is_barred = line.count("|") > 1 and line.lstrip().startswith("|")
    is_prose = any(len(cell) > _LONGEST_CELL for cell in cells) or any(cell.endswith(".") for cell in cells[:-1])
    return len(cells) if is_barred or not is_prose else 0
