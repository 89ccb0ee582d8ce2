"""`@cached(cache)`, for any function that takes a question."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing
from typing import Any, TypeVar, Unpack, cast

from workbench.cache.scope import digest
from workbench.cache.semantic import AskArguments, SemanticCache
from workbench.errors import InputError
from workbench.models.fingerprint import identity, running

F = TypeVar("F", bound=Callable[..., Any])

_SCOPE = ("user", "key", "version", "tenant")


def cached(cache: SemanticCache, question: str | None = None, **options: Unpack[AskArguments]) -> Callable[[F], F]:
    """`question` names the parameter that is compared by meaning: by default the first after `self`.

    All other arguments, and the function's code, have to be the same for a hit. Parameters named user, key, version
    or tenant are that part of the scope. The function may be plain, async, or a generator of either kind.
    """
    if not isinstance(cache, SemanticCache):
        raise InputError("write @cached(cache), with a SemanticCache")

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        name = question or next((name for name in signature.parameters if name not in ("self", "cls")), None)
        if name is None or name not in signature.parameters:
            raise InputError(f"{function.__name__} has no parameter {question or 'for the question'}")

        def asked(*given: Any, **named: Any) -> tuple[str, Callable[[str], Any], Any, Any]:
            bound = signature.bind(*given, **named)
            bound.apply_defaults()
            others = {one: value for one, value in bound.arguments.items() if one != name}
            scope = {one: others[one] for one in _SCOPE if one in others}
            # An object's text may not tell two apart, and a client's key is no part of a digest: both count here.
            others = {
                one: (value, digest(str(getattr(value, "api_key", ""))))
                for one, value in others.items()
                if one not in scope or not isinstance(value, str | int | None)
            }
            whole = functools.partial(function, **others)
            model = f"{function.__name__}#{identity(whole).partition('#')[2]}"
            return bound.arguments[name], lambda _: function(*given, **named), options | scope | {"model": model}, whole

        def plain(*given: Any, **named: Any) -> Any:
            text, call, scope, whole = asked(*given, **named)
            with running(whole):
                return cache.ask(text, lambda text: _once(call(text)), **scope).answer

        async def awaiting(*given: Any, **named: Any) -> Any:
            text, call, scope, whole = asked(*given, **named)
            with running(whole):
                return (await cache.aask(text, call, **scope)).answer

        def streaming(*given: Any, **named: Any) -> Iterator[Any]:
            text, call, scope, whole = asked(*given, **named)
            with running(whole), closing(cache.stream(text, lambda text: map(_boxed, call(text)), **scope)) as stream:
                for piece in stream:
                    yield from _unboxed(piece)

        async def async_streaming(*given: Any, **named: Any) -> AsyncIterator[Any]:
            text, call, scope, whole = asked(*given, **named)
            with running(whole):
                async with aclosing(
                    cache.astream(text, lambda text: (_boxed(one) async for one in call(text)), **scope)
                ) as stream:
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


def _once(returned: Any) -> Iterator[Any]:
    """A plain function's value is one answer, even if it can be iterated."""
    yield returned


def _boxed(piece: Any) -> Any:
    """Text is stored joined. Other pieces are marked, so that a hit yields them one by one again."""
    return piece if isinstance(piece, str) else {"piece": piece}


def _unboxed(stored: Any) -> list[Any]:
    return [one if isinstance(one, str) else one["piece"] for one in (stored if isinstance(stored, list) else [stored])]
