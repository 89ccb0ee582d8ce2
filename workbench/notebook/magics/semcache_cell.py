"""The cell magic `%%semcache`: the cell is a prompt, and the output is its answer."""

import argparse
import inspect
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache
from time import monotonic
from typing import Any, cast

from workbench._core.fingerprint import fingerprint
from workbench.cache.policy import LIFETIMES
from workbench.cache.result import Result
from workbench.cache.scope import ScopeArguments
from workbench.cache.streams import Stream
from workbench.cache.upstream import ScopedFunction
from workbench.errors import InputError, ModelError
from workbench.models.chat import ChatModel
from workbench.models.function import FunctionModel
from workbench.models.resolve import chat_model
from workbench.models.streaming import pieces_of
from workbench.notebook import cache_display, display
from workbench.notebook.magics.arguments import (
    MagicParser,
    check_variable_name,
    fill_options,
    fill_placeholders,
    parse_settings,
    read_variable,
    reject_unfilled,
)
from workbench.notebook.session import LastAsk, Session, current_session

_REDRAW_SECONDS = 0.08


@cache
def _parser() -> MagicParser:
    parser = MagicParser("%%semcache", description="Answer the cell's text from the cache, or else from a model.")
    add = parser.add_argument
    add("--model", help="a Hugging Face model, openai:NAME, a model at --base-url, or your function of the messages")
    add("--base-url", metavar="URL", help="an OpenAI-compatible endpoint")
    add("--system", metavar="TEXT", help="the system prompt")
    add("--param", action="append", default=[], metavar="NAME=VALUE", help="such as temperature=0.7; may be repeated")
    add("--call", metavar="FUNC", help="cache your own function or chain instead of a model")
    add(
        "--ignore",
        action="append",
        default=[],
        metavar="NAME",
        help="a variable that FUNC uses but that does not affect its answers, such as a log; may be repeated",
    )
    add("--chat", metavar="NAME", help="start or continue the conversation of this name")
    add("--user", help="use and store only this user's answers")
    add("--key", help="the record that the question is about, such as order:48213")
    add("--version", help="the version of the data behind the answer; answers for other versions are not used")
    add("--ttl", type=float, metavar="SECONDS", help="how long a new answer stays cached")
    add("--lifetime", choices=LIFETIMES, help="how long a new answer stays cached, as a lifetime class")
    add("--tag", action="append", default=[], help="tag a new answer, for `invalidate --tag`; may be repeated")
    add("--fallback", metavar="MODEL", help="the model to use if the first one is down")
    add("--threshold", type=float, help="the lowest similarity, from 0 to 1, that may be a hit in this cell")
    add("--refresh", action="store_true", help="get a new answer, and replace the cached one")
    add("--format", action="store_true", help="replace {name} in the prompt and the options by that variable's value")
    add("-o", "--output", metavar="VAR", help="put the answer in a variable")
    add("--result", metavar="VAR", help="put the whole result in a variable: hit, reason, matched and more")
    return parser


def run(line: str, cell: str) -> None:
    """Answer the text of the cell, with the options in `line`."""
    options = _parser().parse_line(line)
    session = current_session()
    session.ensure_cache()
    check_variable_name(options.output)
    check_variable_name(options.result)
    reject_unfilled(options, "user", "key", "version")
    question = cell.removesuffix("\n")
    if options.format:
        question = fill_placeholders(question, session.variables)
        fill_options(options, session.variables, "model", "base_url", "system", "user", "key", "version", "chat")
        options.tag = [fill_placeholders(tag, session.variables) for tag in options.tag]
    if not question.strip():
        raise InputError("the cell is empty: write the prompt on the lines below %%semcache")

    requested_scope = ScopeArguments(
        system=options.system,
        params=parse_settings(options.param),
        history=[],
        user=options.user,
        key=options.key,
        version=options.version,
    )
    upstream, scope = resolve_upstream(options, session, requested_scope)
    ask_options: dict[str, Any] = {name: getattr(options, name) for name in ("ttl", "lifetime", "threshold", "refresh")}
    ask_options["tags"] = options.tag
    if options.fallback:
        ask_options["fallback"] = _chat_model(options.fallback, options, session)
    with session.turn("semcache", options.chat, options.user, question) as chat:
        stream = session.cache.stream(question, upstream, chat=chat, **ask_options, **scope)
        result = _show_answer(stream, session)
    session.cache.store.flush()
    session.last_ask = LastAsk(result, stream.scope)
    session.assign(options.output, result.answer)
    session.assign(options.result, result)


def resolve_upstream(
    options: argparse.Namespace, session: Session, scope: ScopeArguments
) -> tuple[Any, ScopeArguments]:
    """Return the function or model that answers on a miss, and the scope of its answers.

    `options` needs `call`, `model`, `base_url` and `ignore`.
    """
    if options.call:
        return _user_function(options, session, scope)
    return session.cache.chat(_chat_model(options.model, options, session), **scope)


def _chat_model(name: str | None, options: argparse.Namespace, session: Session) -> ChatModel:
    """Return the model that a variable holds, or the model of this name, or by default the configured one."""
    value = session.variables.get(name) if name else None
    if isinstance(value, ChatModel):
        return value
    if callable(value):
        return FunctionModel(value, options.ignore)
    changes = {}
    if name:
        changes["model"] = name
    if options.base_url:
        changes["base_url"] = options.base_url
    settings = session.cache.config.chat
    return chat_model(settings.changed(changes) if changes else settings)


def _user_function(options: argparse.Namespace, session: Session, scope: ScopeArguments) -> tuple[Any, ScopeArguments]:
    """Wrap the function of `--call`, and add its fingerprint to the scope."""
    if options.model or options.base_url:
        raise InputError("--call takes the place of a model: leave out --model and --base-url")
    target = read_variable(options.call, session.variables)
    function = target if callable(target) else getattr(target, "invoke", None)
    if not callable(function):
        raise InputError(f"{options.call} is a {type(target).__name__}, which cannot be called")
    parameter_names: list[str] = []

    def keyword_arguments(scope: ScopeArguments) -> dict[str, Any]:
        """Return each `--param`, and the parts of the scope that the function has a parameter for."""
        wanted = {name: value for name, value in scope.items() if name in parameter_names and value is not None}
        return {**(scope["params"] or {}), **wanted}

    with suppress(ValueError):  # Some built-in functions have no signature.
        signature = inspect.signature(function)
        parameter_names += list(signature.parameters)[1:]
        try:
            signature.bind("", **keyword_arguments(scope))
        except TypeError as error:
            raise ModelError(f"{options.call} cannot be called with the question: {error}") from None

    def answer(question: str, scope: ScopeArguments) -> Iterator[Any]:
        yield from pieces_of(function(question, **keyword_arguments(scope)))

    function_scope = fingerprint(function, ignore=options.ignore).ask_options()
    return ScopedFunction(answer), cast("ScopeArguments", scope | function_scope)


def _show_answer(stream: Stream, session: Session) -> Result:
    """Show a new answer while it arrives, or a cached one at once with its feedback buttons."""
    handle = None
    text = ""
    last_drawn = 0.0
    try:
        with closing(stream):
            for piece in () if stream.hit else stream:
                if isinstance(piece, str):
                    text += piece
                if text and monotonic() - last_drawn > _REDRAW_SECONDS and display.can_redraw():
                    handle = display.show(cache_display.partial_answer(text, "answering …"), handle)
                    last_drawn = monotonic()
            result = stream.result
    except BaseException:
        if handle:
            display.show(cache_display.partial_answer(text, "stopped before the end; not stored"), handle)
        raise
    is_first_answer = session.last_ask is None
    display.show(cache_display.answer(result, session.cache.place if is_first_answer else None), handle)
    if result.hit and display.can_redraw():
        from workbench.notebook.widgets.feedback import FeedbackButtons

        display.show_widget(FeedbackButtons(session.cache, result))
    return result
