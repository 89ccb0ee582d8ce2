"""The state of the objects that the pickle reduce protocol cannot describe, or describes with unstable details.

A type that is not listed here is taken apart as pickle would, and is unidentifiable if that fails. So a missing entry
costs a cache hit and never gives a wrong answer. Types are listed by name, so that no library is imported.
"""

import copyreg
import functools
import gc
import secrets
import sys
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

StateReader = Callable[[Any], Mapping[str, Any]]

# An API client's attributes that say how a request travels, and not who makes it.
_CLIENT_TRANSPORT = frozenset(
    {
        "timeout",
        "max_retries",
        "_on_retry",
        "_on_call_finished",
        "_platform",
        "_version",
        "_default_stream_cls",
        "_base_url_was_default",
        "_strict_response_validation",
    }
)
_CLIENT_CREDENTIAL_SOURCES = ("_api_key_provider", "_azure_ad_token_provider", "_workload_identity_auth", "_provider")
_HTTP_CLIENT_VOLATILE = frozenset({"_state", "_timeout", "_cookies", "_transport", "_mounts"})
_LANGCHAIN_OBSERVERS = frozenset({"cache", "callbacks", "verbose", "tags", "metadata", "rate_limiter"})
_IMMUTABLE_SCALARS = frozenset({str, bytes, int, float, complex, bool, type(None)})
_tls_tokens = WeakKeyDictionary[Any, str]()


class NoStableContent(Exception):
    """An object cannot be identified by its content. The message says why."""


def attributes_of(value: Any) -> dict[str, Any]:
    """Return an object's attributes and slots, without those that a library's `cached_property` has filled in."""
    kind = type(value)
    attributes = dict(object.__getattribute__(value, "__dict__")) if kind.__dictoffset__ else {}
    for name in list(attributes):
        lazy = getattr(kind, name, None)
        if type(lazy) is functools.cached_property and "-packages" in _file_of(lazy.func):
            del attributes[name]
    for name in copyreg._slotnames(kind):  # type: ignore[attr-defined]
        try:
            attributes[name] = object.__getattribute__(value, name)
        except AttributeError:
            continue
    return attributes


def _file_of(function: Any) -> str:
    return str(getattr(getattr(function, "__code__", None), "co_filename", ""))


def mutable_cached_results(function: Any) -> list[tuple[Any, Any]]:
    """Return the (arguments, result) entries of a `functools.lru_cache` whose results a caller could have modified.

    The cache has no public accessor, so this reads what it shows the garbage collector: its type, then a key, a result
    and a link type for each entry of a bounded cache, and then its dict.

    Raises:
        NoStableContent: The cache does not have this layout.
    """
    referents = gc.get_referents(function)
    bounded_results = {}
    position = 1
    while type(referents[position + 2]) is type and referents[position + 2].__name__ == "_lru_list_elem":
        bounded_results[id(referents[position])] = referents[position + 1]
        position += 3
    cache = referents[position]
    info = function.cache_info()
    if type(cache) is not dict or len(cache) != info.currsize:
        raise NoStableContent("its cached results cannot be read")
    # The dict has the order of insertion, which unlike the order of use does not change with each call.
    entries = list(cache.items()) if info.maxsize is None else [(key, bounded_results[id(key)]) for key in cache]
    return [(key, result) for key, result in entries if not _is_immutable(result)]


def _is_immutable(value: Any) -> bool:
    if type(value) in (tuple, frozenset):
        return all(map(_is_immutable, value))
    return type(value) in _IMMUTABLE_SCALARS


def state_reader(kind: type) -> StateReader | None:
    """Return the function that gives the state of a type's instances by name, or None if the type has none.

    A class can define its own as a method `__fingerprint__`, which returns all that shapes its answers.
    """
    if hasattr(kind, "__fingerprint__"):
        return lambda value: {"__fingerprint__()": value.__fingerprint__()}
    for base in kind.__mro__:
        if reader := _READERS.get(f"{base.__module__.partition('.')[0]}.{base.__name__}"):
            return reader
    return None


def api_client_state(client: Any) -> dict[str, Any]:
    """Return the address, credentials and other settings of an OpenAI client, without those that are empty.

    Raises:
        NoStableContent: The client fetches its credential for each request, so its account is unknown.
    """
    attributes = attributes_of(client)
    if any(attributes.get(name) is not None for name in _CLIENT_CREDENTIAL_SOURCES):
        raise NoStableContent("it fetches its credential for each request")
    state = {name: value for name, value in attributes.items() if name not in _CLIENT_TRANSPORT and value}
    state = {name: value for name, value in state.items() if not name.endswith("_base_url")}
    state["base_url"] = str(client.base_url)
    if _is_built_by_sdk(client._client):
        del state["_client"]
    return state


def _is_built_by_sdk(http_client: Any) -> bool:
    """The default HTTP client of an SDK carries no credential, and its cookies are only a load balancer's."""
    return type(http_client).__name__.endswith("HttpxClientWrapper") and http_client.auth is None


def _http_client_state(client: Any) -> dict[str, Any]:
    if client.auth is not None and type(client.auth).__name__ != "BasicAuth":
        raise NoStableContent("it computes its credential for each request")
    transports = [client._transport, *client._mounts.values()]
    uses_tls = client.base_url.scheme != "http"
    state = {name: value for name, value in attributes_of(client).items() if name not in _HTTP_CLIENT_VOLATILE}
    return state | {
        "_headers": client.headers.raw,
        "cookies": [(cookie.domain, cookie.path, cookie.name, cookie.value) for cookie in client.cookies.jar],
        "mounts": [pattern.pattern for pattern in client._mounts],
        "transports": [_route(transport, uses_tls) for transport in transports],
    }


def _route(transport: Any, uses_tls: bool) -> Any:
    """Describe where an httpx transport sends its requests, without its open connections."""
    if type(transport).__name__ not in ("HTTPTransport", "AsyncHTTPTransport"):
        return transport
    pool = vars(transport._pool)
    route = {name: value for name, value in pool.items() if name.startswith(("_proxy", "_uds", "_local_address"))}
    if uses_tls:
        # Python cannot read a client certificate back from a TLS context. So only the very same context is equal.
        route["tls"] = _tls_tokens.setdefault(pool["_ssl_context"], secrets.token_hex())
    return route


def _pydantic_state(model: Any) -> dict[str, Any]:
    attributes = attributes_of(model)
    attributes.pop("__pydantic_fields_set__", None)
    private = attributes.pop("__pydantic_private__", None) or {}
    return attributes | private


def _language_model_state(model: Any) -> dict[str, Any]:
    state = {name: value for name, value in _pydantic_state(model).items() if name not in _LANGCHAIN_OBSERVERS}
    if type(model).__module__.startswith("langchain_core.language_models.fake"):
        state.pop("i", None)  # A fake model's place in its list of responses stands for a real model's randomness.
    return state


def _frame_state(frame: Any) -> dict[str, Any]:
    """Go column by column, because pandas regroups its internal blocks when a frame is merely read."""
    columns = [column.array for _, column in frame.items()]
    extras = {name: getattr(frame, name, None) for name in frame._metadata}
    return extras | {"index": frame.index, "columns": frame.columns, "attrs": frame.attrs, "data": columns}


def _tensor_state(tensor: Any) -> dict[str, Any]:
    if tensor.device.type != "cpu":
        raise NoStableContent("it would have to be copied from its device on each call")
    data = tensor.detach().contiguous().flatten().view(sys.modules["torch"].uint8).numpy()
    return {"dtype": str(tensor.dtype), "shape": tuple(tensor.shape), "data": data.tobytes()}


def _context_variable_state(variable: Any) -> dict[str, Any]:
    try:
        return {"name": variable.name, "get()": variable.get()}
    except LookupError:
        return {"name": variable.name}


def _stream_state(stream: Any) -> dict[str, Any]:
    if stream not in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        raise NoStableContent("it is an open file")
    return {}


def _named(*names: str) -> StateReader:
    return lambda value: {name: getattr(value, name) for name in names}


# These decide when and where code runs, or receive its output. They hold nothing that an answer is made from.
_STATELESS = (
    "_thread.lock",
    "_thread.RLock",
    "threading.Condition",
    "threading.Semaphore",
    "asyncio.Lock",
    "asyncio.Semaphore",
    "concurrent.ThreadPoolExecutor",
    "loguru.Logger",
    "workbench.LangChainCache",
)
_READERS: dict[str, StateReader] = {
    **dict.fromkeys(_STATELESS, _named()),
    "logging.Logger": _named("name"),
    "builtins.method": _named("__func__", "__self__"),
    "builtins.staticmethod": _named("__func__"),
    "builtins.classmethod": _named("__func__"),
    "builtins.property": _named("fget", "fset"),
    "builtins.mappingproxy": lambda proxy: {"copy()": dict(proxy)},
    "builtins.memoryview": lambda view: {"format": view.format, "shape": view.shape, "data": view.tobytes()},
    **dict.fromkeys(
        ("builtins.dict_keys", "builtins.dict_values", "builtins.dict_items"), lambda view: {"items": list(view)}
    ),
    "functools.cached_property": _named("func"),
    "enum.Enum": _named("_name_", "_value_"),
    "weakref.ReferenceType": lambda reference: {"target": reference()},
    "_contextvars.ContextVar": _context_variable_state,
    "_thread._local": lambda local: dict(vars(local)),
    "_io.TextIOWrapper": _stream_state,
    "ipykernel.OutStream": _stream_state,
    "pydantic.BaseModel": _pydantic_state,
    "pandas.DataFrame": _frame_state,
    "torch.Tensor": _tensor_state,
    "httpx.BaseClient": _http_client_state,
    "httpx2.BaseClient": _http_client_state,
    "openai.BaseClient": api_client_state,
    "anthropic.BaseClient": api_client_state,
    "langchain_core.BaseLanguageModel": _language_model_state,
    "workbench.SemanticCache": _named("place"),
}
