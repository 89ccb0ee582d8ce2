"""A digest of all that can be seen to shape a function's answers, stable across restarts.

It covers the function's code, defaults and closure and the globals that it reads, and the same again for the user's
own functions, classes, modules and objects among those. Library code counts by name, and a library's objects by
their public attributes. What the function does to its own data by running is not an edit.
"""

import dataclasses
import functools
import hashlib
import importlib.util
import inspect
import os
import re
import sys
import sysconfig
import threading
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from string import Template
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from workbench.models.bytecode import uses_of

_LIBRARIES = (
    *{sysconfig.get_path(part) for part in ("stdlib", "purelib", "platlib")},
    str(Path(__file__).parents[1]) + os.sep,
)
_PLAIN = (str, bytes, int, float, complex, type(None), range, slice, PurePath, Decimal, date, time, timedelta, Enum)
# A new key gives the same answers.
_PRIVATE = re.compile(r"^_|api.?key|secret|password|(^|_)token$", re.IGNORECASE)
_DEEPEST = 60

_after_running: dict[str, str] = {}


def _digest(function: object) -> str:
    walk = _Walk(frozenset())
    parts = list(walk.parts(function, 0))
    if write_only := frozenset(name for name, writes in walk.writes.items() if writes >= walk.reads[name]):
        parts = list(_Walk(write_only).parts(function, 0))
    digest = hashlib.blake2b("\0".join(parts).encode(errors="backslashreplace"), digest_size=12).hexdigest()
    return f"{getattr(function, '__name__', type(function).__name__)}#{digest}"


def identity(function: object) -> str:
    """The function's name and digest, as in `answer#3fa2...`."""
    digest = _digest(function)
    return _after_running.get(digest, digest)


@contextmanager
def running(function: object) -> Iterator[None]:
    """Whatever the block changes, such as a counter or a lazily built index, leaves the identity as it was."""
    before = identity(function)
    try:
        yield
    finally:
        _after_running[_digest(function)] = before


def _is_users_file(file: object) -> bool:
    return (
        isinstance(file, str) and file.endswith(".py") and not file.startswith(_LIBRARIES) and "-packages" not in file
    )


def _is_users(module_name: str | None) -> bool:
    if module_name is None or module_name == "__main__" or module_name not in sys.modules:
        return True
    return _is_users_file(getattr(sys.modules[module_name], "__file__", None))


class _Walk:
    """`unread` names counters and logs: variables, or attributes with a leading dot, that are only ever added to."""

    def __init__(self, unread: frozenset[str]) -> None:
        self._unread = unread
        self._seen: dict[int, object] = {}
        self.reads, self.writes = Counter[str](), Counter[str]()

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
            yield from (part for item in ([] if value is os.environ else list(value.items())) for part in item)
        elif isinstance(value, list | tuple | deque):
            yield from [repr(value)] if len(value) > 32 and all(type(item) is float for item in value) else value
        elif isinstance(value, set | frozenset):
            yield from sorted(repr(item) if isinstance(item, _PLAIN) else type(item).__qualname__ for item in value)
        elif isinstance(value, ContextVar):
            yield value.get(None)
        elif isinstance(value, threading.local):
            yield from self._fields(vars(value))
        elif isinstance(value, re.Pattern):
            yield from (value.pattern, value.flags)
        elif isinstance(value, ModuleType):
            yield value.__name__
            if _is_users(value.__name__):
                used = {name: item for name, item in vars(value).items() if f".{name}" in self.reads}
                yield from self._fields({name: item for name, item in used.items() if id(item) not in self._seen})
        elif isinstance(value, type):
            yield value.__qualname__
            for base in (base for base in value.__mro__ if _is_users(base.__module__)):
                own = {k: v for k, v in vars(base).items() if isinstance(v, FunctionType) or not k.startswith("__")}
                yield from self._fields(own)
        else:
            yield from self._object(value)

    def _function(self, function: FunctionType) -> Iterator[Any]:
        code, names = function.__code__, function.__globals__
        cells = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not bound yet
                cells[name] = cell.cell_contents
        if not _is_users(names.get("__name__")):
            yield function.__qualname__
            yield from (inner for inner in cells.values() if callable(inner))  # a decorator's wrapper holds the user's
            return
        uses = uses_of(code)
        self.reads += uses.reads
        self.writes += uses.writes
        yield from (code, function.__defaults__, function.__kwdefaults__)
        for name, value in ({name: names[name] for name in uses.globals if name in names} | cells).items():
            # A module's `update` or a client's `add` is a call like any other: only data can be a log.
            if name not in self._unread or not isinstance(value, (*_PLAIN, list, dict, set, deque)):
                yield value
        yield from (os.environ.get(name) for name in uses.environment if not _PRIVATE.search(name))
        for name in uses.imports:
            with suppress(ImportError, ValueError, OSError):
                # The file too: after a restart the module is not loaded until the function has run.
                spec = importlib.util.find_spec(name if name in sys.modules else name.partition(".")[0])
                if spec and spec.origin and _is_users_file(spec.origin):
                    yield from (Path(spec.origin).read_bytes(), sys.modules.get(name))

    def _object(self, value: Any) -> Iterator[Any]:
        kind = type(value)
        package, attributes = kind.__module__.partition(".")[0], getattr(value, "__dict__", {})
        yield kind
        if inspect.isbuiltin(value):
            yield from (value.__qualname__, None if isinstance(value.__self__, ModuleType) else value.__self__)
        elif package == "pandas" and hasattr(value, "to_csv"):
            yield value.to_csv()
        elif package == "numpy" and hasattr(value, "tobytes"):
            yield value.tolist() if value.dtype == object else hashlib.blake2b(value.tobytes()).digest()
        elif dataclasses.is_dataclass(value):
            yield from self._fields(
                {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
            )
        elif _is_users(kind.__module__) or isinstance(value, SimpleNamespace | Template):
            yield from self._fields(attributes)
        elif "__wrapped__" in attributes or isinstance(value, staticmethod | classmethod):
            yield value.__wrapped__
        elif package not in sys.stdlib_module_names and not kind.__module__.startswith("workbench.cache."):
            # A logger, lock, stream or cache shapes no answer.
            lazy = {name for name in attributes if isinstance(getattr(kind, name, None), functools.cached_property)}
            yield from self._fields({k: v for k, v in attributes.items() if k not in lazy and not _PRIVATE.search(k)})

    def _fields(self, fields: Mapping[str, Any]) -> Iterator[Any]:
        for name in sorted(fields):
            if f".{name}" not in self._unread:
                yield from (name, fields[name])
