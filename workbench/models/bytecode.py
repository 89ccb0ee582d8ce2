"""What a function's code refers to, read from its bytecode."""

import dis
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_MUTATORS = frozenset({"append", "appendleft", "extend", "insert", "add", "update"})


class Uses(NamedTuple):
    """`reads` and `writes` count variables by name and attributes by `.name`. An update in place is one of each."""

    globals: list[str]
    imports: list[str]
    environment: list[str]
    reads: Counter[str]
    writes: Counter[str]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


@lru_cache(maxsize=1024)
def uses_of(code: CodeType) -> Uses:
    names, imports, texts = set(), [], []
    reads, writes = Counter[str](), Counter[str]()
    for part in _codes(code):
        texts += [constant for constant in part.co_consts if isinstance(constant, str)]
        loaded: dict[tuple[int | None, int | None], str] = {}  # by where its expression starts in the source
        for step in dis.get_instructions(part):
            start = (step.positions.lineno, step.positions.col_offset) if step.positions else (None, None)
            attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
            if step.opname == "STORE_SUBSCR" or (attribute and step.argval in _MUTATORS):
                writes[loaded.get(start, "")] += 1
            if attribute or step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
                loaded[start] = f".{step.argval}" if attribute else step.argval
                reads[loaded[start]] += 1
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                imports.append(step.argval)
            elif step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"):
                name = f".{step.argval}" if step.opname == "STORE_ATTR" else step.argval
                writes[name] += loaded.get(start) == name  # `calls += 1`, but not a plain assignment
    if ".query" in reads or ".eval" in reads:
        names.update(name for text in texts for name in re.findall(r"@(\w+)", text))  # pandas looks these up itself
    reads_environment = not {".environ", ".getenv", "environ", "getenv"}.isdisjoint(reads)
    variables = [text for text in texts if reads_environment and text.isidentifier()]
    return Uses(sorted(names), imports, variables, reads, +writes)
