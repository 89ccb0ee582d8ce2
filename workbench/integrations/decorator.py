"""`@cached(cache)`, for any function that takes a question."""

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

_SCOPE = ("user", "key", "version", "tenant")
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

    Raises:
        InputError: `cache` is not a cache, or the function has no parameter for the question.
    """
    if not isinstance(cache, SemanticCache):
        raise InputError("write @cached(cache), with a SemanticCache")
    ignored = (ignore,) if isinstance(ignore, str) else tuple(ignore)

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        name = question or next((name for name in signature.parameters if name not in ("self", "cls")), None)
        if name is None or name not in signature.parameters:
            raise InputError(f"{function.__name__} has no parameter {question or 'for the question'}")
        target = _CachedFunction(cache, function, signature, name, ignored, options)

        def plain(*args: Any, **kwargs: Any) -> Any:
            text, call, keywords = target.prepare(args, kwargs)
            return target.cache.ask(text, lambda _: _once(call()), **keywords).answer

        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            text, call, keywords = target.prepare(args, kwargs)
            return (await target.cache.aask(text, lambda _: call(), **keywords)).answer

        def streaming(*args: Any, **kwargs: Any) -> Iterator[Any]:
            text, call, keywords = target.prepare(args, kwargs)
            with closing(target.cache.stream(text, lambda _: map(_boxed, call()), **keywords)) as stream:
                for piece in stream:
                    yield from _unboxed(piece)

        async def async_streaming(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            text, call, keywords = target.prepare(args, kwargs)
            stream = target.cache.astream(text, lambda _: (_boxed(one) async for one in call()), **keywords)
            async with aclosing(stream):
                async for piece in stream:
                    for one in _unboxed(piece):
                        yield one

        kinds = (
            (inspect.isasyncgenfunction, async_streaming),
            (inspect.isgeneratorfunction, streaming),
            (inspect.iscoroutinefunction, awaiting),
        )
        return cast("F", functools.wraps(function)(next((own for test, own in kinds if test(function)), plain)))

    return decorate


@dataclass(frozen=True)
class _CachedFunction:
    """A decorated function with the decorator's settings."""

    cache: SemanticCache
    function: Callable[..., Any]
    signature: inspect.Signature
    question: str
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
        text = arguments.pop(self.question)
        scope = {name: arguments[name] for name in _SCOPE if arguments.get(name) is not None}
        # The scope holds an id as text, which may not tell two objects apart. So those are hashed as well.
        hashed = {name: value for name, value in arguments.items() if type(scope.get(name)) not in (str, int)}
        taken = fingerprint(self.function, hashed, self.ignore)
        keywords = {**self.options, **scope, **taken.ask_options()}

        def verify() -> bool:
            if change := taken.change():
                self._warn(change)
                raise InputsChanged(change)
            own_check = self.options.get("verify")
            return own_check is None or bool(own_check())

        if taken.problem:
            self._warn(taken.problem)
        else:
            keywords["verify"] = verify
        return text, functools.partial(self.function, *args, **kwargs), keywords

    def _warn(self, reason: str) -> None:
        warn_once(f"an answer of {self.function.__name__}() was not cached, because {reason}. {_ADVICE}")


def _once(returned: Any) -> Iterator[Any]:
    """A plain function's value is one answer, even if it can be iterated."""
    yield returned


def _boxed(piece: Any) -> Any:
    """Text is stored joined. Other pieces are marked, so that a hit yields them one by one again."""
    return piece if isinstance(piece, str) else {"piece": piece}


def _unboxed(stored: Any) -> list[Any]:
    return [one if isinstance(one, str) else one["piece"] for one in (stored if isinstance(stored, list) else [stored])]
