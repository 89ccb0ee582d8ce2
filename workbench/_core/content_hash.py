"""Hashing Python values by their content.

Like joblib, this takes an object apart with the pickle reduce protocol, so it needs no rule for each type. Unlike
joblib, it follows the user's functions, classes and modules into their code and the variables that they name. Code of
installed libraries counts by its name. Nothing is ever unpickled.
"""

import copyreg
import functools
import hashlib
import importlib.util
import io
import marshal
import os
import pickle
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from workbench._core.code_references import CodeReferences, code_references
from workbench._core.object_state import NoStableContent, attributes_of, mutable_cached_results, state_reader
from workbench.errors import first_line

_LIBRARY_FOLDERS = (
    *{sysconfig.get_path(part) for part in ("stdlib", "purelib", "platlib")},
    str(Path(__file__).parents[1]) + os.sep,
)
_SCALARS = frozenset({str, bytes, int, float, complex, bool, type(None), type(...)})
_IMMUTABLE_TYPE_FLAG = 1 << 8
_MARSHAL_VERSION = 2  # Later versions write differently for strings that happen to be shared or interned.
_PICKLE_PROTOCOL = 4
_SHORT_LIST = 32
_MAX_VALUES = 1_000_000
_MAX_BYTES = 2**30
_CLASS_DATA = ("__doc__", "__annotations__", "__pydantic_fields__")  # These become prompts and output schemas.
_LRU_CACHE = type(functools.cache(len))
# These library functions return the running thread, task or process, on which any code can set attributes.
_CONTEXT_FUNCTIONS = (
    ("threading", "current_thread"),
    ("threading", "currentThread"),
    ("threading", "main_thread"),
    ("asyncio", "current_task"),
    ("multiprocessing", "current_process"),
)


class UnidentifiableValue(Exception):
    """A value cannot be identified by its content. The message names the value."""


class _Visit(NamedTuple):
    """A value that has been met. Holding the value keeps its id from being used again."""

    value: object
    path: str
    digest: bytes | None


class _Namespace(NamedTuple):
    """The attributes of a module or a function. Only those that the user's code can read are hashed."""

    owner: str
    attributes: Mapping[str, Any]
    is_user_code: bool


class ContentHasher:
    """Hashes one call. An instance is used once.

    Args:
        ignore: The names of arguments, variables and attributes that are left out.
        user_package: A package that counts as the user's code even if it is installed.

    Attributes:
        variables: The digest of each variable and argument that was met, the innermost first.
    """

    def __init__(self, ignore: Collection[str], user_package: str | None) -> None:
        self.variables: dict[str, bytes] = {}
        self._ignore = frozenset(ignore)
        self._user_package = None if user_package in {*sys.stdlib_module_names, "workbench"} else user_package
        self._visits: dict[int, _Visit] = {}
        self._namespaces: list[_Namespace] = []
        self._names: set[str] = set()
        self._passed_names: set[str] = set()
        # The names by which code reached each module, by the id of its namespace. None is for any other way.
        self._module_names: dict[int, set[str | None]] = {}
        self._code_strings: set[str] = set()
        self._data_strings: set[str] = set()
        self._libraries: set[str] = set()
        self._in_argument = False
        self._values = 0
        self._bytes = 0

    def hash_call(self, target: object, label: str, arguments: Mapping[str, Any]) -> bytes:
        """Return the digest of a function, its arguments, and the modules and environment variables that they use.

        Raises:
            UnidentifiableValue: One of these cannot be identified by its content.
        """
        digests = [self._hash(target, label)]
        with self._within_argument(True):
            digests.append(self._hash_variables(arguments))
        digests.append(self._hash_namespaces())
        digests.append(self._hash(self._environment(), "os.environ"))
        return _combine("call", digests)

    def _hash(self, value: Any, path: str, name_in_code: str | None = None) -> bytes:
        """Return the digest of a value. `path` is what messages call it, and `name_in_code` is what the code does."""
        kind = type(value)
        self._values += 1
        if self._values > _MAX_VALUES or self._bytes > _MAX_BYTES:
            raise UnidentifiableValue(f"`{path}` makes the inputs too large to hash on each call")
        if kind in _SCALARS:
            if kind is str and value.isidentifier():
                self._data_strings.add(value)
            return self._hash_scalars(value)
        if issubclass(kind, ModuleType):
            self._module_names.setdefault(id(vars(value)), set()).add(name_in_code)
        if visit := self._visits.get(id(value)):
            return self._hash_again(visit)
        self._visits[id(value)] = _Visit(value, path, None)
        try:
            digest = self._hash_content(value, path)
        except UnidentifiableValue:
            raise
        except Exception as error:  # An object's own reduce method may raise anything.
            detail = f": {first_line(error)}" if isinstance(error, NoStableContent | RecursionError) else ""
            message = f"`{path}` ({kind.__module__}.{kind.__qualname__}) cannot be identified by its content{detail}"
            raise UnidentifiableValue(message) from None
        self._visits[id(value)] = _Visit(value, path, digest)
        return digest

    def _hash_again(self, visit: _Visit) -> bytes:
        """Two objects with equal content can still be different keys of a dict, so such an object counts by place."""
        if visit.digest is None:
            return _combine(f"cycle {visit.path}", [])
        kind = type(visit.value)
        is_code = issubclass(kind, type | FunctionType | ModuleType | Enum)
        if kind.__eq__ is object.__eq__ and not is_code:
            return _combine(f"same as {visit.path}", [visit.digest])
        return visit.digest

    def _hash_scalars(self, value: Any) -> bytes:
        data = marshal.dumps(value, _MARSHAL_VERSION)
        self._bytes += len(data)
        return hashlib.sha256(data).digest()

    def _hash_content(self, value: Any, path: str) -> bytes:
        # `isinstance` is avoided here, because a proxy object would answer it by loading what it stands for.
        kind = type(value)
        if kind in (list, tuple, dict) and len(value) > _SHORT_LIST and (data := _plain_pickle(value)):
            return _combine("plain data", [self._hash_scalars(data)])
        if kind is list or kind is tuple:
            return _combine(kind.__name__, [self._hash(item, f"{path}[{index}]") for index, item in enumerate(value)])
        if kind is dict:
            return self._hash_items(value.items(), path)
        if kind is set or kind is frozenset:
            return _combine(kind.__name__, sorted(self._hash(item, f"{path}{{}}") for item in value))
        if kind is CodeType:
            shape = (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags)
            names = (value.co_names, value.co_varnames, value.co_freevars)
            steps = self._hash_scalars((value.co_code, value.co_exceptiontable, shape, names))
            return _combine("code", [steps, self._hash(value.co_consts, path)])
        if kind is FunctionType:
            with self._within_argument(False):
                return self._hash_function(value, path)
        if issubclass(kind, type):
            with self._within_argument(False):
                return self._hash_class(value)
        if issubclass(kind, ModuleType):
            return self._hash_module(value)
        if kind is object and self._in_argument:
            raise NoStableContent("it has none")
        if value is os.environ:
            self._names.add("environ")
            return _combine("environment", [])
        return _combine("object", [self._hash(kind, path), *self._hash_state(value, path)])

    def _hash_items(self, items: Iterable[tuple[Any, Any]], path: str) -> bytes:
        digests = []
        for index, (key, item) in enumerate(items):
            # A key may be a secret, and paths appear in messages.
            digests.append(self._hash(key, f"{path}.keys()[{index}]"))
            digests.append(self._hash(item, f"{path}.values()[{index}]"))
        return _combine("items", digests)

    def _hash_variables(self, variables: Mapping[str, Any], prefix: str = "", *, named_by_code: bool = False) -> bytes:
        digests = []
        for name in sorted(variables.keys() - self._ignore):
            digest = self._hash(variables[name], prefix + name, name if named_by_code else None)
            self.variables.setdefault(prefix + name, digest)
            digests.append(_combine(name, [digest]))
        return _combine("variables", digests)

    def _hash_state(self, value: Any, path: str) -> Iterator[bytes]:
        kind: Any = type(value)
        is_user_code = not kind.__flags__ & _IMMUTABLE_TYPE_FLAG and self._is_user_module(kind.__module__)
        if reader := state_reader(kind):
            yield self._hash_variables(reader(value), f"{path}.")
            return
        reduced = _reduce(value)
        if isinstance(reduced, str):  # The object is a global of its module, as a function under `lru_cache` is.
            yield _combine(f"{getattr(value, '__module__', None)}.{reduced}", [])
            yield self._hash(getattr(value, "__wrapped__", None), path)
            if kind is _LRU_CACHE:
                yield from self._hash_cached_results(value, path)
            if is_user_code:
                yield self._hash_variables(attributes_of(value), f"{path}.")
            return
        build, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        yield self._hash((build, arguments, list(items or ())), path)
        yield self._hash_items(pairs or (), path)
        has_default_state = kind.__getstate__ is object.__getstate__ and not _has_custom_reduce(kind)
        if not has_default_state:
            yield self._hash(state, path)
        # A user's `__getstate__` often drops just the connection or the key that tells two objects apart.
        if has_default_state or is_user_code:
            yield self._hash_variables(attributes_of(value), f"{path}.")

    def _hash_cached_results(self, function: Any, path: str) -> list[bytes]:
        """Hash the results that a user's memoised function holds, since a caller may have modified them."""
        is_library_function = not self._is_user_module(function.__module__) and _is_importable(function)
        if is_library_function:
            return []
        digests = [self._hash(entry, f"{path}()") for entry in mutable_cached_results(function)]
        return sorted(digests)

    def _hash_function(self, function: FunctionType, path: str) -> bytes:
        code = function.__code__
        namespace = function.__globals__
        closure = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable is not bound yet.
                closure[name] = cell.cell_contents
        defaults = (function.__defaults__, function.__kwdefaults__)
        self._namespaces.append(_Namespace(function.__name__, vars(function), is_user_code=True))
        if not self._is_user_module(namespace.get("__name__")):
            name = self._library_name(namespace["__name__"], code.co_qualname)
            if not self._is_user_module(function.__module__) and _is_importable(function):
                return _combine(name, [self._hash_scalars(function.__qualname__)])
            # The function was made at run time. A decorator's wrapper is one, and holds the user's function.
            return _combine(name, [self._hash_variables(closure, f"{path}."), self._hash(defaults, path)])
        references = code_references(code)
        self._names |= references.names
        self._passed_names |= references.passed_names
        self._code_strings |= references.strings
        if dynamic := {"eval", "exec", "globals"}.intersection(references.globals) - namespace.keys():
            raise NoStableContent(f"it calls {min(dynamic)}(), which can read any variable")
        variables = {name: namespace[name] for name in references.globals if name in namespace} | closure
        self._check_reads_no_context(references, variables.values())
        digests = [self._hash((code, defaults), path), self._hash_variables(variables, named_by_code=True)]
        for name in references.imports:
            for module in self._imported(name, namespace.get("__package__")):
                digests.append(self._hash(module, path, name_in_code=module.__name__.rpartition(".")[2]))
        return _combine("function", digests)

    def _check_reads_no_context(self, references: CodeReferences, variables: Iterable[Any]) -> None:
        """Raise `NoStableContent` if code asks for the running thread, task or process.

        Their attributes cannot be hashed, because the fingerprint may be taken in another thread than the call runs in.
        """
        variable_ids = set(map(id, variables))
        for module_name, name in _CONTEXT_FUNCTIONS:
            module = sys.modules.get(module_name)
            if module is None or name in self._ignore or name not in vars(module):
                continue
            has_module = module_name in references.names or id(module) in variable_ids
            if (has_module and name in references.names) or id(vars(module)[name]) in variable_ids:
                raise NoStableContent(f"it calls {module_name}.{name}(), whose attributes can hold any value")

    def _imported(self, name: str, package: str | None) -> list[ModuleType]:
        """Return the user's modules that an import inside a function binds, if they are loaded."""
        name = importlib.util.resolve_name(name, package)
        top = name.partition(".")[0]
        self._libraries.add(top)
        return [sys.modules[module] for module in (top, name) if module in sys.modules and self._is_user_module(module)]

    def _hash_class(self, kind: type) -> bytes:
        is_compiled = kind.__flags__ & _IMMUTABLE_TYPE_FLAG
        if is_compiled or (not self._is_user_module(kind.__module__) and _is_importable(kind)):
            return _combine(self._library_name(kind.__module__, kind.__qualname__), [])
        members = {
            name: member
            for name, member in vars(kind).items()
            if not name.startswith(("__", "_abc_"))
            or type(member) in (FunctionType, classmethod, staticmethod)
            or (name in _CLASS_DATA and member)
        }
        bases = self._hash(kind.__bases__, f"{kind.__name__}.__bases__")
        return _combine(f"class {kind.__qualname__}", [bases, self._hash_variables(members, f"{kind.__name__}.")])

    def _hash_module(self, module: ModuleType) -> bytes:
        name = module.__name__
        if self._is_user_module(name):
            self._namespaces.append(_Namespace(name, vars(module), is_user_code=True))
        elif name.partition(".")[0] not in sys.stdlib_module_names:
            self._namespaces.append(_Namespace(name, vars(module), is_user_code=False))
        return _combine(self._library_name(name, ""), [])

    def _hash_namespaces(self) -> bytes:
        """Hash the attributes of modules and functions that the user's code names.

        An attribute can lead to more code, which names more attributes, so this repeats until none is new.
        """
        hashed: dict[tuple[int, str, bool], bytes] = {}
        while True:
            count = len(hashed)
            for index, (owner, attributes, is_user_code) in enumerate(self._namespaces):
                is_passed_on = is_user_code and self._is_passed_on(attributes)
                for name in sorted(self._used_attributes(attributes, is_user_code, is_passed_on)):
                    if (index, name, is_passed_on) not in hashed:
                        variable = {name: attributes[name]}
                        digest = self._hash_variables(variable, f"{owner}.", named_by_code=not is_passed_on)
                        hashed[index, name, is_passed_on] = digest
            if len(hashed) == count:
                return _combine("namespaces", hashed.values())

    def _is_passed_on(self, namespace: Mapping[str, Any]) -> bool:
        """Return whether a module is used as a value. Then code that is not seen here can read any of its variables."""
        names = self._module_names.get(id(namespace), set())
        return None in names or not names.isdisjoint(self._passed_names)

    def _used_attributes(self, namespace: Mapping[str, Any], is_user_code: bool, is_passed_on: bool) -> set[str]:
        named = namespace.keys() & self._names
        if is_user_code:
            is_module = "__name__" in namespace
            reads_any_name = is_passed_on or not self._names.isdisjoint({"getattr", "vars", "__dict__"})
            if is_module and reads_any_name:
                return named | {name for name in namespace if not name.startswith("__")}
            return named
        # Of a library, only data counts: the settings that it holds as text, and objects such as `flask.g`.
        settings = {name for name, value in namespace.items() if type(value) is str and not name.startswith("_")}
        return settings | {name for name in named if not _is_library_code(namespace[name])}

    def _environment(self) -> dict[str, str]:
        """Return the environment variables that the code names, and those of the libraries that it uses."""
        libraries = self._libraries - sys.stdlib_module_names - {"workbench"}
        prefixes = tuple(f"{library.upper()}_" for library in libraries)
        names = {name for name in os.environ if name.startswith(prefixes)}
        if not self._names.isdisjoint({"environ", "getenv"}):
            # A name may be put together, as in f"{tenant}_KEY".
            fragments = [text for text in self._code_strings if len(text) > 2]
            names.update(name for name in os.environ if any(text in name for text in fragments))
            names.update(self._data_strings.intersection(os.environ) - {"_"})
        return {name: os.environ[name] for name in sorted(names - self._ignore)}

    def _library_name(self, module: str, name: str) -> str:
        """Note that a library is used, since it may read its own environment variables, and return the full name."""
        self._libraries.add(module.partition(".")[0])
        return f"{module}:{name}"

    def _is_user_module(self, module_name: str | None) -> bool:
        """Return whether a module is the user's code, rather than an installed library."""
        if module_name is None or module_name == "__main__" or module_name.partition(".")[0] == self._user_package:
            return True
        module = sys.modules.get(module_name) or sys.modules.get(module_name.partition(".")[0])
        if module is None:
            return True
        if module_name.partition(".")[0] in sys.stdlib_module_names and "__file__" not in vars(module):
            return False
        location = vars(module).get("__file__") or next(iter(vars(module).get("__path__") or ()), "")
        return not location.startswith(_LIBRARY_FOLDERS) and "-packages" not in location

    @contextmanager
    def _within_argument(self, within: bool) -> Iterator[None]:
        before = self._in_argument
        self._in_argument = within
        try:
            yield
        finally:
            self._in_argument = before


class _PlainPickler(pickle.Pickler):
    """A pickler that refuses all but scalars, lists, tuples and dicts."""

    def reducer_override(self, value: Any) -> Any:
        raise ValueError("not plain data")


def _plain_pickle(value: Any) -> bytes | None:
    """Serialise plain data much faster than a walk in Python. Return None if it holds anything else."""
    output = io.BytesIO()
    pickler = _PlainPickler(output, protocol=3)  # Later protocols write sets by themselves, in no stable order.
    pickler.fast = True  # Without a memo, the bytes do not depend on which equal strings are shared.
    try:
        pickler.dump(value)
    except ValueError:
        return None
    return output.getvalue()


def _combine(label: str, digests: Iterable[bytes]) -> bytes:
    return hashlib.sha256(marshal.dumps((label, b"".join(digests)), _MARSHAL_VERSION)).digest()


def _reduce(value: Any) -> Any:
    """Take an object apart as pickle would. This raises for files, sockets, connections and generators."""
    kind: Any = type(value)
    reducer = copyreg.dispatch_table.get(kind)
    return reducer(value) if reducer else kind.__reduce_ex__(value, _PICKLE_PROTOCOL)


def _has_custom_reduce(kind: Any) -> bool:
    is_default = kind.__reduce_ex__ is object.__reduce_ex__ and kind.__reduce__ is object.__reduce__
    return not is_default or kind in copyreg.dispatch_table


def _is_importable(value: Any) -> bool:
    """Return whether a function or class is what its module and qualified name lead to."""
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return getattr(found, "__func__", found) is value


def _is_library_code(value: Any) -> bool:
    """Libraries load submodules and functions lazily, so these may not count by their presence."""
    kind = type(value)
    is_proxy = isinstance(vars(kind).get("__class__"), property) or "__getattr__" in vars(kind)
    return issubclass(kind, ModuleType) or (callable(value) and not is_proxy)
