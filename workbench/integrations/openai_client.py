"""`wrap_openai`, which caches the chat completions of the official `openai` client."""

import inspect
import os
from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from contextlib import aclosing, closing
from typing import Any, NamedTuple, Self, TypeVar, cast
from weakref import WeakKeyDictionary

import openai
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from workbench._core.fingerprint import fingerprint
from workbench._core.object_state import NoStableContent, api_client_state
from workbench.cache.cache import SemanticCache
from workbench.errors import InputError, warn_once
from workbench.integrations.openai_protocol import CompletionBuilder, parse_cacheable, wants_usage
from workbench.models.chat import ChatModel, Message
from workbench.models.openai_chunks import ChunkReader
from workbench.models.remote import scoped_model_name

ClientT = TypeVar("ClientT", openai.OpenAI, openai.AsyncOpenAI)

# These arguments of `create` configure the HTTP request, and are not part of its body.
_TRANSPORT_ARGUMENTS = ("timeout", "extra_headers", "extra_query")
_PLACEHOLDER_KEY = "none"

# The value that OPENAI_API_KEY had when each cache was first wrapped. A client with that key shares its answers with
# the notebook and `warm`, which use the same key. A later value may belong to another account.
_default_api_keys: WeakKeyDictionary[SemanticCache, str] = WeakKeyDictionary()


def wrap_openai(client: ClientT, cache: SemanticCache, **options: Any) -> ClientT:
    """Return a client whose `chat.completions.create` goes through the cache. Everything else is unchanged.

    Answers are shared only between calls with the same address, credentials, organisation, project, headers and query.
    A client whose credentials cannot be identified is not cached, and a warning on the `workbench` logger says so.
    Requests with tools, images or several choices are not cached either.

    Args:
        client: An `OpenAI` or `AsyncOpenAI` client.
        cache: The cache that holds the answers.
        options: Keywords of `SemanticCache.ask`, such as ttl. A single call can add its own, as in
            `create(..., semcache={"key": "order:48213", "version": 7})`.

    Raises:
        InputError: `client` or `cache` has the wrong type.
    """
    if not (isinstance(client, openai.OpenAI | openai.AsyncOpenAI) and isinstance(cache, SemanticCache)):
        raise InputError("wrap_openai takes an OpenAI or AsyncOpenAI client, and a SemanticCache")
    default_api_key = _default_api_keys.setdefault(cache, os.environ.get("OPENAI_API_KEY", _PLACEHOLDER_KEY))

    def create(*, semcache: Mapping[str, Any] | None = None, **arguments: Any) -> Any:
        fixed_client = _with_fixed_credentials(client)
        call = _prepare_call(fixed_client, arguments, {**options, **(semcache or {})}, default_api_key)
        if call is None:
            return fixed_client.chat.completions.create(**arguments)
        if not arguments.get("stream"):
            result = cache.ask(call.question, call.model, **call.options)
            return call.model.response or ChatCompletion.construct(**call.builder.completion(result))
        chunks = _stream_chunks(cache, call, wants_usage(arguments))
        next(chunks)
        return _ChunkStream(chunks)

    async def async_create(*, semcache: Mapping[str, Any] | None = None, **arguments: Any) -> Any:
        fixed_client = await _with_fixed_credentials_async(client)
        call = _prepare_call(fixed_client, arguments, {**options, **(semcache or {})}, default_api_key)
        if call is None:
            return await fixed_client.chat.completions.create(**arguments)
        if not arguments.get("stream"):
            result = await cache.aask(call.question, call.model, **call.options)
            return call.model.response or ChatCompletion.construct(**call.builder.completion(result))
        chunks = _stream_chunks_async(cache, call, wants_usage(arguments))
        await anext(chunks)
        return _ChunkStream(chunks, close=chunks.aclose)

    def with_options(**changes: Any) -> Any:
        return wrap_openai(client.with_options(**changes), cache, **options)

    is_async = isinstance(client, openai.AsyncOpenAI)
    completions = _Proxy(client.chat.completions, create=async_create if is_async else create)
    chat = _Proxy(client.chat, completions=completions)
    return cast("ClientT", _Proxy(client, chat=chat, with_options=with_options))


class _Proxy:
    """Behaves as the wrapped object does, except for the attributes that it overrides."""

    def __init__(self, wrapped: Any, **overrides: Any) -> None:
        self._wrapped = wrapped
        vars(self).update(overrides)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name)

    def __fingerprint__(self) -> object:
        """A function that uses the wrapped client is identified as if it used the client itself."""
        return self._wrapped

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _ChunkStream(_Proxy):
    """A plain or async generator of chunks that is also a context manager, as the client's own streams are."""

    def __iter__(self) -> Any:
        return self._wrapped

    def __next__(self) -> Any:
        return next(self._wrapped)

    def __aiter__(self) -> Any:
        return self._wrapped

    def __anext__(self) -> Any:
        return anext(self._wrapped)


class _ClientModel(ChatModel):
    """A chat model that makes one request with the user's own client.

    Attributes:
        response: The endpoint's own response after a call that was not streamed. The caller gets it unchanged.
    """

    def __init__(self, client: Any, body: Mapping[str, Any], unscoped_fields: Mapping[str, Any]) -> None:
        self.name = scoped_model_name(body["model"], str(client.base_url))
        self.response: ChatCompletion | None = None
        self._client = client
        self._unscoped_fields = unscoped_fields
        self._arguments = {name: body[name] for name in ("model", "stream", *_TRANSPORT_ARGUMENTS) if name in body}
        if wants_usage(body):
            self._arguments["stream_options"] = {"include_usage": True}

    def pieces(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Any:
        if isinstance(self._client, openai.AsyncOpenAI):
            return self._stream_async(messages, params)
        return self.stream(messages, params)

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[Any, None, None]:
        reader = ChunkReader()
        reply = self._create(messages, params)
        if isinstance(reply, ChatCompletion):
            self.response = reply
            if text := reader.read(reply):
                yield text
        else:
            with reply:
                for chunk in reply:
                    if text := reader.read(chunk):
                        yield text
        yield reader.finish(messages, self.name)

    async def _stream_async(self, messages: Sequence[Message], params: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        reader = ChunkReader()
        reply = await self._create(messages, params)
        if isinstance(reply, ChatCompletion):
            self.response = reply
            if text := reader.read(reply):
                yield text
        else:
            async with reply:
                async for chunk in reply:
                    if text := reader.read(chunk):
                        yield text
        yield reader.finish(messages, self.name)

    def _create(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Any:
        extra_body = {**params, **self._unscoped_fields}
        return self._client.chat.completions.create(messages=messages, extra_body=extra_body, **self._arguments)


class _CachedCall(NamedTuple):
    """One call of `create` as the arguments of `SemanticCache.ask`, with the builder of its response."""

    question: str
    model: _ClientModel
    options: dict[str, Any]
    builder: CompletionBuilder


def _prepare_call(
    client: Any, arguments: Mapping[str, Any], options: Mapping[str, Any], default_api_key: str
) -> _CachedCall | None:
    """Translate the arguments of `create` for the cache. Return None if the call cannot be cached."""
    body = _request_body(arguments)
    request = parse_cacheable({name: value for name, value in body.items() if name not in _TRANSPORT_ARGUMENTS})
    if request is None or _forbids_storing(client, body):
        return None

    account = _account(client, body, default_api_key)
    account_fingerprint = fingerprint(None, account)
    if account_fingerprint.problem:
        warn_once(f"wrap_openai does not cache this client's answers, because {account_fingerprint.problem}")
        return None
    model = _ClientModel(client, body, request.unscoped_fields)
    if account:
        model.name += f"#{account_fingerprint.digest}"

    def verify() -> bool:
        """An answer is not stored if the client's credentials changed during the call."""
        if fingerprint(None, _account(client, body, default_api_key)).name != account_fingerprint.name:
            return False
        user_check = options.get("verify")
        return user_check is None or bool(user_check())

    ask_options = {**request.scope, **options, "verify": verify}
    if request.scope["user"] is not None:  # The request's user takes precedence over the wrapper's.
        ask_options["user"] = request.scope["user"]
    return _CachedCall(request.question, model, ask_options, CompletionBuilder(body["model"]))


def _request_body(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `create` as plain values, with `extra_body` merged in."""
    body = {name: value for name, value in arguments.items() if not isinstance(value, openai.NotGiven | openai.Omit)}
    body |= body.pop("extra_body", None) or {}
    messages = body.get("messages")
    if isinstance(messages, list | tuple):
        body["messages"] = [message.to_dict() if hasattr(message, "to_dict") else message for message in messages]
    return body


def _forbids_storing(client: Any, body: Mapping[str, Any]) -> bool:
    headers = {**client._custom_headers, **(body.get("extra_headers") or {})}
    return any(name.lower() == "cache-control" and "no-store" in str(value).lower() for name, value in headers.items())


def _account(client: Any, body: Mapping[str, Any], default_api_key: str) -> dict[str, Any]:
    """Return everything that may tell the endpoint who is calling. It is empty for the default account."""
    try:
        account = api_client_state(client)
    except NoStableContent:
        return {"client": client}  # Taking its fingerprint fails too, and gives the reason for the warning.
    if not client.base_url.userinfo and not client.base_url.query:
        del account["base_url"]  # The model's name holds it already.
    if account.get("api_key") in (_PLACEHOLDER_KEY, default_api_key):
        del account["api_key"]
    for name in ("extra_headers", "extra_query"):
        if body.get(name):
            account[name] = dict(body[name])
    return account


def _credential_functions(client: Any) -> dict[str, Callable[[], Any]]:
    """Return the functions that give a client's key or token, by the name of their option."""
    functions = {name: getattr(client, f"_{name}_provider", None) for name in ("api_key", "azure_ad_token")}
    return {name: function for name, function in functions.items() if function is not None}


def _with_fixed_credentials(client: Any) -> Any:
    """Fetch the credential once, so that the request is sent with the same one that its scope is made from."""
    credentials = {name: function() for name, function in _credential_functions(client).items()}
    return client.with_options(**credentials) if credentials else client


async def _with_fixed_credentials_async(client: Any) -> Any:
    credentials = {}
    for name, function in _credential_functions(client).items():
        credential = function()
        credentials[name] = await credential if inspect.isawaitable(credential) else credential
    return client.with_options(**credentials) if credentials else client


def _stream_chunks(cache: SemanticCache, call: _CachedCall, include_usage: bool) -> Generator[Any, None, None]:
    """Yield None when the answer has started, and then its chunks.

    `create` consumes the None. A failed request then raises in `create`, as it does with the unwrapped client.
    """
    with closing(cache.stream(call.question, call.model, **call.options)) as stream:
        first_piece = next(stream, "")
        yield None
        yield ChatCompletionChunk.construct(**call.builder.text_chunk(first_piece, first=True))
        for piece in stream:
            yield ChatCompletionChunk.construct(**call.builder.text_chunk(piece))
        for chunk in call.builder.closing_chunks(stream.result, include_usage):
            yield ChatCompletionChunk.construct(**chunk)


async def _stream_chunks_async(
    cache: SemanticCache, call: _CachedCall, include_usage: bool
) -> AsyncGenerator[Any, None]:
    """Do `_stream_chunks` for an async client."""
    async with aclosing(cache.astream(call.question, call.model, **call.options)) as stream:
        first_piece = await anext(stream, "")
        yield None
        yield ChatCompletionChunk.construct(**call.builder.text_chunk(first_piece, first=True))
        async for piece in stream:
            yield ChatCompletionChunk.construct(**call.builder.text_chunk(piece))
        for chunk in call.builder.closing_chunks(stream.result, include_usage):
            yield ChatCompletionChunk.construct(**chunk)
