"""Reading a function's bytecode for the variables, attributes and modules that it refers to."""

import dis
import functools
import re
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

_ATTRIBUTE_ACCESS = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR")


class CodeReferences(NamedTuple):
    """The names that a piece of code mentions.

    Attributes:
        globals: The global variables that it reads.
        imports: The modules that it imports. Each has a leading dot for each relative level.
        names: The names of all its globals, attributes and imports.
        strings: Its string constants.
        passed_names: The variables and attributes that it uses as whole values, as `config` in `render(config)`.
            In `config.PRICE`, only `PRICE` is used so.
    """

    globals: tuple[str, ...]
    imports: tuple[str, ...]
    names: frozenset[str]
    strings: frozenset[str]
    passed_names: frozenset[str]


@functools.lru_cache(maxsize=1024)
def code_references(code: CodeType) -> CodeReferences:
    """Return the names in a function's code, with those of the functions and comprehensions inside it."""
    global_names = set()
    imports = set()
    instructions = [instruction for instruction in dis.get_instructions(code) if instruction.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            global_names.add(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            level = instructions[index - 2].argval
            imports.add("." * level + instruction.argval)
    names = set(code.co_names)
    strings = {constant for constant in code.co_consts if isinstance(constant, str)}
    passed_names = _passed_names(instructions)
    for inner in (code_references(constant) for constant in code.co_consts if isinstance(constant, CodeType)):
        global_names.update(inner.globals)
        imports.update(inner.imports)
        names |= inner.names
        strings |= inner.strings
        passed_names |= inner.passed_names
    # After `import settings as config`, passing `config` on is passing `settings` on.
    for instruction, following in pairwise(instructions):
        is_import = instruction.opname in ("IMPORT_NAME", "IMPORT_FROM") and following.opname.startswith("STORE_")
        if is_import and not passed_names.isdisjoint(_names_in(following)):
            passed_names.update(instruction.argval.split("."))
    if not names.isdisjoint({"query", "eval"}):  # pandas looks up the variables in "price < @limit" by itself.
        global_names.update(name for text in strings for name in re.findall(r"@(\w+)", text))
    return CodeReferences(
        globals=tuple(sorted(global_names)),
        imports=tuple(sorted(imports)),
        names=frozenset(names),
        strings=frozenset(strings),
        passed_names=frozenset(passed_names),
    )


def _passed_names(instructions: list[dis.Instruction]) -> set[str]:
    """Return the names that are loaded for another purpose than to access one of their attributes."""
    passed_names: set[str] = set()
    for instruction, following in pairwise(instructions):
        if "LOAD_" not in instruction.opname or instruction.opname in ("LOAD_CONST", "LOAD_CLOSURE"):
            continue
        names = _names_in(instruction)
        passed_names.update(names[:-1] if following.opname in _ATTRIBUTE_ACCESS else names)
    return passed_names


def _names_in(instruction: dis.Instruction) -> list[str]:
    """Return the names that an instruction takes. Since Python 3.13, one instruction may handle two variables."""
    arguments = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
    return [argument for argument in arguments if isinstance(argument, str)]
