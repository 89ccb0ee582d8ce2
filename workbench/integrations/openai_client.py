"""`wrap_openai`: the official client, with its chat completions cached."""

import inspect
import os
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from typing import Any, Self, TypeVar, cast

import openai
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from workbench._core.fingerprint import fingerprint
from workbench._core.object_state import NoStableContent, api_client_state
from workbench.cache.cache import SemanticCache
from workbench.errors import InputError, ModelUnavailable, warn_once
from workbench.integrations.openai_protocol import Cacheable, Shapes, cacheable, wants_usage
from workbench.models.chat import ChatModel, Message, Usage, estimate_usage
from workbench.models.remote import finished, name_at

C = TypeVar("C", openai.OpenAI, openai.AsyncOpenAI)

_TRANSPORT = ("timeout", "extra_headers", "extra_query")


class _Overlay:
    """An object with some attributes replaced."""

    def __init__(self, below: Any, **own: Any) -> None:
        vars(self).update(own, _below=below)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._below, name)

    def __fingerprint__(self) -> object:
        """A function that uses the wrapped client is identified as if it used the client itself."""
        return self._below

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _Chunks(_Overlay):
    def __iter__(self) -> Any:
        return self._below

    def __next__(self) -> Any:
        return next(self._below)

    def __aiter__(self) -> Any:
        return self._below

    def __anext__(self) -> Any:
        return anext(self._below)


class _Through(ChatModel):
    """One request, made with the user's own client. `response` is the endpoint's own, if it was not streamed."""

    def __init__(self, client: Any, body: Mapping[str, Any], aside: Mapping[str, Any]) -> None:
        self.name, self._client, self._aside = name_at(body["model"], str(client.base_url)), client, aside
        self._fixed = {name: body[name] for name in ("model", "stream", *_TRANSPORT) if name in body}
        self._fixed |= {"stream_options": {"include_usage": True}} if wants_usage(body) else {}
        self.response: Any = None
        self._text = ""
        self._reason: str | None = None
        self._last: Any = None

    def _create(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Any:
        return self._client.chat.completions.create(
            messages=messages, extra_body={**params, **self._aside}, **self._fixed
        )

    def _read(self, part: Any) -> list[str]:
        self._last = part if part.usage or not (self._last and self._last.usage) else self._last
        choice = next(iter(part.choices or ()), None)
        said = choice and (getattr(choice, "delta", None) or choice.message)
        if choice is None or not said:
            return []
        self._reason = "content_filter" if said.refusal else self._reason or choice.finish_reason
        self._text += (text := said.content or said.refusal or "")
        return [text] if text else []

    def _usage(self, messages: Sequence[Message]) -> Usage:
        if self._reason is None:
            raise ModelUnavailable(f"{self.name} stopped before the answer was finished")
        used = self._last.usage
        counted = Usage(used.prompt_tokens, used.completion_tokens) if used else estimate_usage(messages, self._text)
        return finished(counted, self._reason, self._last.model)

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[Any, None, None]:
        if isinstance(returned := self._create(messages, params), ChatCompletion):
            self.response = returned
            yield from self._read(returned)
        else:
            with returned:
                yield from (text for chunk in returned for text in self._read(chunk))
        yield self._usage(messages)

    async def _async(self, messages: Sequence[Message], params: Mapping[str, Any]) -> AsyncIterator[Any]:
        if isinstance(returned := await self._create(messages, params), ChatCompletion):
            self.response = returned
            for text in self._read(returned):
                yield text
        else:
            async with returned:
                async for text in (text async for chunk in returned for text in self._read(chunk)):
                    yield text
        yield self._usage(messages)

    def pieces(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Any:
        self._text, self._reason = "", None
        return (self._async if isinstance(self._client, openai.AsyncOpenAI) else self.stream)(messages, params)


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


def _account(client: Any, body: Mapping[str, Any]) -> dict[str, Any]:
    """Return all that may tell the endpoint who is calling, apart from its address. It is empty for nobody."""
    try:
        account = api_client_state(client)
    except NoStableContent:
        return {"client": client}
    if not client.base_url.userinfo and not client.base_url.query:
        del account["base_url"]
    # The key in the environment is the notebook's too, so that answers which were warmed there are served here.
    if account.get("api_key") in ("none", os.environ.get("OPENAI_API_KEY", "none")):
        del account["api_key"]
    return account | {name: dict(body[name]) for name in ("extra_headers", "extra_query") if body.get(name)}


def _prepared(client: Any, given: dict[str, Any], options: Any) -> tuple[Cacheable, _Through, Any, Shapes] | None:
    body = {name: value for name, value in given.items() if not isinstance(value, openai.NotGiven | openai.Omit)}
    body |= body.pop("extra_body", None) or {}
    if isinstance(body.get("messages"), list | tuple):
        body["messages"] = [one.to_dict() if hasattr(one, "to_dict") else one for one in body["messages"]]
    if (asked := cacheable({name: value for name, value in body.items() if name not in _TRANSPORT})) is None:
        return None
    scope = {**asked.scope, **options, **({"user": asked.scope["user"]} if asked.scope["user"] is not None else {})}
    headers = {**client._custom_headers, **(body.get("extra_headers") or {})}
    if any(name.lower() == "cache-control" and "no-store" in str(value).lower() for name, value in headers.items()):
        return None
    model = _Through(client, body, asked.aside)
    account = _account(client, body)
    taken = fingerprint(None, account)
    if taken.problem:
        warn_once(f"wrap_openai does not cache this client's answers, because {taken.problem}")
        return None
    if account:
        model.name += f"#{taken.digest}"
    own_check = scope.get("verify")
    scope["verify"] = lambda: (
        fingerprint(None, _account(client, body)).name == taken.name and (own_check is None or own_check())
    )
    return asked, model, scope, Shapes(body["model"])


def wrap_openai(client: C, cache: SemanticCache, **options: Any) -> C:
    """`chat.completions.create` goes through the cache, and all else straight to the client.

    Answers are shared only between calls with the same address, credentials, organisation, project, headers and query.
    A client whose credentials cannot be identified is not cached, and a warning on the `workbench` logger says so.

    `options` are those of `ask`, such as ttl. One call adds its own with `semcache={"key": ..., "version": ...}`.
    """
    if not (isinstance(client, openai.OpenAI | openai.AsyncOpenAI) and isinstance(cache, SemanticCache)):
        raise InputError("wrap_openai takes an OpenAI or AsyncOpenAI client, and a SemanticCache")

    def create(*, semcache: Mapping[str, Any] | None = None, **given: Any) -> Any:
        caller = _with_fixed_credentials(client)
        if (prepared := _prepared(caller, given, {**options, **(semcache or {})})) is None:
            return caller.chat.completions.create(**given)
        asked, model, scope, shapes = prepared
        if not given.get("stream"):
            result = cache.ask(asked.question, model, **scope)
            return model.response or ChatCompletion.construct(**shapes.completion(result))

        def chunks() -> Iterator[Any]:
            with closing(cache.stream(asked.question, model, **scope)) as stream:
                first = next(stream, "")
                yield None  # as far as this in `create`, which is where the client raises
                yield ChatCompletionChunk.construct(**shapes.piece(first, True))
                yield from (ChatCompletionChunk.construct(**shapes.piece(piece, False)) for piece in stream)
                yield from (
                    ChatCompletionChunk.construct(**one) for one in shapes.endings(stream.result, wants_usage(given))
                )

        next(begun := chunks())
        return _Chunks(begun)

    async def acreate(*, semcache: Mapping[str, Any] | None = None, **given: Any) -> Any:
        caller = await _with_fixed_credentials_async(client)
        if (prepared := _prepared(caller, given, {**options, **(semcache or {})})) is None:
            return await caller.chat.completions.create(**given)
        asked, model, scope, shapes = prepared
        if not given.get("stream"):
            result = await cache.aask(asked.question, model, **scope)
            return model.response or ChatCompletion.construct(**shapes.completion(result))

        async def chunks() -> Any:
            async with aclosing(cache.astream(asked.question, model, **scope)) as stream:
                first = await anext(stream, "")
                yield None
                yield ChatCompletionChunk.construct(**shapes.piece(first, True))
                async for piece in stream:
                    yield ChatCompletionChunk.construct(**shapes.piece(piece, False))
                for one in shapes.endings(stream.result, wants_usage(given)):
                    yield ChatCompletionChunk.construct(**one)

        await anext(begun := chunks())
        return _Chunks(begun, close=begun.aclose)

    def with_options(**changes: Any) -> Any:
        return wrap_openai(client.with_options(**changes), cache, **options)

    completions = _Overlay(
        client.chat.completions, create=acreate if isinstance(client, openai.AsyncOpenAI) else create
    )
    return cast("C", _Overlay(client, chat=_Overlay(client.chat, completions=completions), with_options=with_options))
