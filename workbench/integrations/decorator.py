"""The decorator `@cached(cache)`, which caches any function that takes a question."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import aclosing, closing
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack, cast

from workbench._core.fingerprint import InputsChanged, fingerprint
from workbench.cache.cache import SemanticCache
from workbench.cache.request import AskArguments
from workbench.errors import InputError, warn_once

F = TypeVar("F", bound=Callable[..., Any])

_SCOPE_PARAMETERS = ("user", "key", "version", "tenant")
_ADVICE = "If this value does not shape the answer, name it in @cached(..., ignore=[...])."


def cached(
    cache: SemanticCache, question: str | None = None, *, ignore: Collection[str] = (), **options: Unpack[AskArguments]
) -> Callable[[F], F]:
    """Cache a function's answers. The function may be plain, async, or a generator of either kind.

    A hit needs the same code, the same other arguments, and the same values in the variables that the function reads.
    If one of these cannot be identified by its content, or changes during the call, the answer is not stored, and a
    warning on the `workbench` logger names the value.

    Args:
        cache: The cache that holds the answers.
        question: The parameter that is compared by meaning. By default it is the first after `self`.
        ignore: Names of arguments, variables and attributes that do not shape the answer, such as a call counter.
        options: Keywords of `SemanticCache.ask`. The function's own parameters named user, key, version or tenant
            become that part of the scope.

    Returns:
        A decorator. The decorated function keeps its signature, and returns the answer itself, not a `Result`.

    Raises:
        InputError: `cache` is not a cache, or the function has no parameter for the question.
    """
    if not isinstance(cache, SemanticCache):
        raise InputError("write @cached(cache), with a SemanticCache")
    ignored = (ignore,) if isinstance(ignore, str) else tuple(ignore)

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        candidates = (name for name in signature.parameters if name not in ("self", "cls"))
        parameter = question or next(candidates, None)
        if parameter is None or parameter not in signature.parameters:
            raise InputError(f"{function.__name__} has no parameter {question or 'for the question'}")
        target = _CachedFunction(cache, function, signature, parameter, ignored, options)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            text, call, keywords = target.prepare(args, kwargs)
            return target.cache.ask(text, lambda _: _as_one_piece(call()), **keywords).answer

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            text, call, keywords = target.prepare(args, kwargs)
            result = await target.cache.aask(text, lambda _: call(), **keywords)
            return result.answer

        def generator_wrapper(*args: Any, **kwargs: Any) -> Iterator[Any]:
            text, call, keywords = target.prepare(args, kwargs)
            with closing(target.cache.stream(text, lambda _: map(_encode_item, call()), **keywords)) as stream:
                for piece in stream:
                    yield from _decode_items(piece)

        async def async_generator_wrapper(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            text, call, keywords = target.prepare(args, kwargs)
            stream = target.cache.astream(text, lambda _: (_encode_item(item) async for item in call()), **keywords)
            async with aclosing(stream):
                async for piece in stream:
                    for item in _decode_items(piece):
                        yield item

        chosen: Callable[..., Any] = wrapper
        if inspect.isasyncgenfunction(function):
            chosen = async_generator_wrapper
        elif inspect.isgeneratorfunction(function):
            chosen = generator_wrapper
        elif inspect.iscoroutinefunction(function):
            chosen = async_wrapper
        return cast("F", functools.wraps(function)(chosen))

    return decorate


@dataclass(frozen=True)
class _CachedFunction:
    """A decorated function with the decorator's settings."""

    cache: SemanticCache
    function: Callable[..., Any]
    signature: inspect.Signature
    question_parameter: str
    ignore: tuple[str, ...]
    options: Mapping[str, Any]

    def __fingerprint__(self) -> object:
        """For a function that calls this one, it makes no difference where the answers are cached."""
        return self.function

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, Callable[[], Any], dict[str, Any]]:
        """Return the question of one call, a function that makes the call, and the keywords for `ask`."""
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = dict(bound.arguments)
        text = arguments.pop(self.question_parameter)
        scope = {name: arguments[name] for name in _SCOPE_PARAMETERS if arguments.get(name) is not None}
        # The scope holds an id as text, which may not tell two objects apart. So those are hashed as well.
        hashed = {name: value for name, value in arguments.items() if type(scope.get(name)) not in (str, int)}
        inputs = fingerprint(self.function, hashed, self.ignore)
        keywords = {**self.options, **scope, **inputs.ask_options()}

        def verify() -> bool:
            if change := inputs.change():
                self._warn(change)
                raise InputsChanged(change)
            user_check = self.options.get("verify")
            return user_check is None or bool(user_check())

        if inputs.problem:
            self._warn(inputs.problem)
        else:
            keywords["verify"] = verify
        return text, functools.partial(self.function, *args, **kwargs), keywords

    def _warn(self, reason: str) -> None:
        warn_once(f"an answer of {self.function.__name__}() was not cached, because {reason}. {_ADVICE}")


def _as_one_piece(value: Any) -> Iterator[Any]:
    """Keep the cache from reading a plain function's return value as a stream, if that value is an iterator."""
    yield value


def _encode_item(item: Any) -> Any:
    """Wrap what a generator yields, so that a hit can yield the items one by one again. Text is stored joined."""
    return item if isinstance(item, str) else {"piece": item}


def _decode_items(stored: Any) -> list[Any]:
    """Return the items in one streamed piece, or in the list of pieces that a hit gives."""
    pieces = stored if isinstance(stored, list) else [stored]
    return [piece if isinstance(piece, str) else piece["piece"] for piece in pieces]
