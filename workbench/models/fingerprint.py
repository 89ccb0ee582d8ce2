"""A digest of all that can be seen to shape a function's answers, stable across restarts.

It covers the function's code, defaults and closure, the globals that it reads, and the same again for the user's
own functions, classes, modules and objects among those. Library code counts by name. A variable that the code
itself changes, such as a counter or a log, is its state and is left out.
"""

import dataclasses
import dis
import functools
import hashlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_LIBRARIES = tuple({sysconfig.get_path(part) for part in ("stdlib", "purelib", "platlib")})
_PLAIN = (str, bytes, int, float, complex, type(None), range, slice, PurePath, Decimal, date, time, timedelta, Enum)
_MUTATORS = frozenset({"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "put"})
_DEEPEST = 40


def identity(function: object) -> str:
    """The function's name and digest, as in `answer#3fa2...`."""
    walk = _Walk(frozenset())
    parts = list(walk.parts(function, 0))
    if walk.written:
        parts = list(_Walk(frozenset(walk.written)).parts(function, 0))
    digest = hashlib.blake2b("\0".join(parts).encode(errors="backslashreplace"), digest_size=12).hexdigest()
    return f"{getattr(function, '__name__', type(function).__name__)}#{digest}"


def _is_users(module_name: str | None) -> bool:
    if module_name is None or module_name == "__main__" or module_name not in sys.modules:
        return True
    file = getattr(sys.modules[module_name], "__file__", None)
    return bool(file) and not str(file).startswith(_LIBRARIES) and "-packages" not in str(file)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[list[str], set[str]]:
    """The globals that code reads, and the variables and attributes that it writes or fills."""
    read, written = set(), set()
    for part in _codes(code):
        last_load: dict[tuple[int | None, int | None], str] = {}  # by where its expression starts in the source
        for step in dis.get_instructions(part):
            start = (step.positions.lineno, step.positions.col_offset) if step.positions else (None, None)
            attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                read.add(step.argval)
            if step.opname == "STORE_SUBSCR" or (attribute and step.argval in _MUTATORS):
                written.add(last_load.get(start, ""))
            elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                last_load[start] = "" if step.argval in part.co_cellvars else step.argval
            elif attribute:
                last_load[start] = f".{step.argval}"
            elif step.opname == "STORE_GLOBAL" or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars):
                written.add(step.argval)
            elif step.opname == "STORE_ATTR" and last_load.get(start) == f".{step.argval}":
                written.add(f".{step.argval}")  # `self.calls += 1`, which reads what it writes
    return sorted(read), written


class _Walk:
    def __init__(self, state: frozenset[str]) -> None:
        self._state = state
        self._seen: dict[int, object] = {}
        self._attributes: set[str] = set()
        self.written: set[str] = set()

    def parts(self, value: Any, depth: int) -> Iterator[str]:
        if isinstance(value, _PLAIN):
            yield repr(value)
            return
        yield type(value).__qualname__
        if depth > _DEEPEST or (id(value) in self._seen and not isinstance(value, tuple | frozenset | ModuleType)):
            return
        self._seen[id(value)] = value
        for inner in self._inside(value):
            yield from self.parts(inner, depth + 1)

    def _inside(self, value: Any) -> Iterator[Any]:
        if isinstance(value, FunctionType):
            yield from self._function(value)
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_names, value.co_consts)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, property | functools.cached_property):
            yield value.fget if isinstance(value, property) else value.func
        elif isinstance(value, Mapping):
            yield from (part for item in value.items() for part in item)
        elif isinstance(value, list | tuple):
            yield from value
        elif isinstance(value, set | frozenset):
            yield from sorted(map(identity, value))
        elif isinstance(value, re.Pattern):
            yield from (value.pattern, value.flags)
        elif isinstance(value, ModuleType):
            yield value.__name__
            if _is_users(value.__name__):
                used = {name: item for name, item in vars(value).items() if name in self._attributes}
                yield from self._fields({name: item for name, item in used.items() if id(item) not in self._seen})
        elif isinstance(value, type):
            yield value.__qualname__
            for base in (base for base in value.__mro__ if _is_users(base.__module__)):
                own = {k: v for k, v in vars(base).items() if isinstance(v, FunctionType) or not k.startswith("__")}
                yield from self._fields(own)
        else:
            yield from self._object(value)

    def _function(self, function: FunctionType) -> Iterator[Any]:
        code = function.__code__
        cells = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not bound yet
                cells[name] = cell.cell_contents
        if not _is_users(function.__globals__.get("__name__")):
            yield function.__qualname__
            yield from (inner for inner in cells.values() if callable(inner))  # a decorator's wrapper holds the user's
            return
        read, written = _names(code)
        self.written |= written
        self._attributes.update(name for part in _codes(code) for name in part.co_names)
        yield from (code, function.__defaults__, function.__kwdefaults__)
        variables = {name: function.__globals__[name] for name in read if name in function.__globals__} | cells
        for name, value in variables.items():
            # A module's `update` or a client's `add` is a call like any other: only data can be state.
            if name not in self._state or not isinstance(value, (*_PLAIN, list, dict, set)):
                yield value

    def _object(self, value: Any) -> Iterator[Any]:
        kind = type(value)
        yield kind
        if inspect.isbuiltin(value):
            yield from (value.__qualname__, None if isinstance(value.__self__, ModuleType) else value.__self__)
        elif kind.__module__.startswith("pandas") and hasattr(value, "to_csv"):
            yield value.to_csv()
        elif kind.__module__ == "numpy" and hasattr(value, "tobytes"):
            yield value.tolist() if value.dtype == object else hashlib.blake2b(value.tobytes()).digest()
        elif dataclasses.is_dataclass(value):
            yield from self._fields(
                {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
            )
        elif _is_users(kind.__module__) or hasattr(kind, "model_fields"):
            yield from self._fields(getattr(value, "__dict__", {}))
        elif (wrapped := inspect.getattr_static(value, "__wrapped__", None)) is not None:
            yield value.__wrapped__ if isinstance(value, staticmethod | classmethod) else wrapped
        else:
            # Another library's object, such as a client: its public text settings, but not its running state.
            public = getattr(value, "__dict__", {}).items()
            yield from self._fields(
                {k: v for k, v in public if isinstance(v, str) and not re.search("^_|key|token", k)}
            )

    def _fields(self, fields: Mapping[str, Any]) -> Iterator[Any]:
        for name in sorted(fields):
            if f".{name}" not in self._state:
                yield from (name, fields[name])
