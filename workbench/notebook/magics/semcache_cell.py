"""`%%semcache`: the cell is a prompt, and the output is its answer."""

import argparse
import inspect
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache
from time import monotonic
from typing import Any, cast

from IPython.display import display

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
from workbench.notebook import display as displays
from workbench.notebook.magics.arguments import Parser, assignments, check_name, filled, literal, variable
from workbench.notebook.session import Session, session

_REDRAW_AFTER = 0.08


@cache
def _parser() -> Parser:
    parser = Parser("%%semcache", description="Answer the cell's text from the cache, or else from a model.")
    add = parser.add_argument
    add("--model", help="a transformers name, openai:NAME, a name at --base-url, or a function of the messages")
    add("--base-url", metavar="URL", help="an OpenAI-compatible endpoint")
    add("--system", metavar="TEXT", help="the system prompt")
    add("--param", action="append", default=[], metavar="NAME=VALUE", help="such as temperature=0.7; may be repeated")
    add("--call", metavar="FUNC", help="cache your own function or chain instead of a model")
    add("--ignore", action="append", default=[], metavar="NAME", help="a variable that does not shape FUNC's answers")
    add("--chat", metavar="NAME", help="continue the conversation of this name")
    add("--user", help="share answers only with this user")
    add("--key", help="a business key, such as order:48213")
    add("--version", help="the version of the state behind the answer")
    add("--ttl", type=float, metavar="SECONDS", help="how long a new answer lives")
    add("--lifetime", choices=LIFETIMES, help="the same by class, in place of what the policies say")
    add("--tag", action="append", default=[], help="a name to invalidate a new answer by; may be repeated")
    add("--fallback", metavar="MODEL", help="answers if the model is down")
    add("--threshold", type=float, help="the least similarity, for this cell")
    add("--refresh", action="store_true", help="get a new answer, and replace the cached one")
    add("--format", action="store_true", help="fill {name} from the notebook, in the prompt and the options")
    add("-o", "--output", metavar="VAR", help="put the answer in a variable")
    add("--result", metavar="VAR", help="put the whole result in a variable: hit, reason, matched and more")
    return parser


def ask(line: str, cell: str) -> None:
    options, live = _parser().read(line), session()
    namespace = live.shell.user_ns
    live.open_any_cache()
    check_name(options.output)
    check_name(options.result)
    for name in ("user", "key", "version"):
        literal(options, name)
    question = cell.removesuffix("\n")
    if options.format:
        question = filled(question, namespace)
        for name in ("model", "base_url", "system", "user", "key", "version", "chat"):
            setattr(options, name, getattr(options, name) and filled(getattr(options, name), namespace))
    if not question.strip():
        raise InputError("the cell is empty: write the prompt on the lines below %%semcache")

    given = ScopeArguments(
        system=options.system,
        params=assignments(options.param),
        history=[],
        user=options.user,
        key=options.key,
        version=options.version,
    )
    source, scope = answer_source(options, live, given)
    wishes: Any = {name: getattr(options, name) for name in ("ttl", "lifetime", "threshold", "refresh")}
    wishes["tags"] = [filled(tag, namespace) if options.format else tag for tag in options.tag]
    wishes["fallback"] = options.fallback and _model(options.fallback, options.base_url, live, options.ignore)
    with live.turn("semcache", options.chat, options.user, question) as chat:
        stream = live.cache.stream(question, source, chat=chat, **wishes, **scope)
        result = _show(stream, live)
    live.cache.store.flush()
    live.last = result, stream.scope
    namespace.update(
        {name: value for name, value in ((options.output, result.answer), (options.result, result)) if name}
    )


def answer_source(options: argparse.Namespace, live: Session, scope: ScopeArguments) -> tuple[Any, ScopeArguments]:
    """What `--call`, or `--model` and `--base-url`, name, and the scope of its answers."""
    ignore = getattr(options, "ignore", [])
    if options.call:
        return _function(options, live, scope, ignore)
    return live.cache.chat(_model(options.model, options.base_url, live, ignore), **scope)


def _model(model: str | None, base_url: str | None, live: Session, ignore: list[str]) -> ChatModel:
    own = live.shell.user_ns.get(model)
    if isinstance(own, ChatModel):
        return own
    if callable(own):
        return FunctionModel(own, ignore)
    changes = {name: value for name, value in (("model", model), ("base_url", base_url)) if value}
    chat = live.cache.config.chat
    return chat_model(chat.changed(changes) if changes else chat)


def _function(
    options: argparse.Namespace, live: Session, scope: ScopeArguments, ignore: list[str]
) -> tuple[Any, ScopeArguments]:
    if options.model or options.base_url:
        raise InputError("--call takes the place of a model: leave out --model and --base-url")
    target = variable(options.call, live.shell.user_ns)
    function = target if callable(target) else getattr(target, "invoke", None)
    if not callable(function):
        raise InputError(f"{options.call} is a {type(target).__name__}, which cannot be called")
    named: list[str] = []

    def arguments(scope: ScopeArguments) -> dict[str, Any]:
        return {**(scope["params"] or {})} | {
            name: value for name, value in scope.items() if name in named and value is not None
        }

    with suppress(ValueError):  # some built-in functions have no signature
        signature = inspect.signature(function)
        named += list(signature.parameters)[1:]
        try:
            signature.bind("", **arguments(scope))
        except TypeError as error:
            raise ModelError(f"{options.call} cannot be called with the question: {error}") from None

    def answer(question: str, scope: ScopeArguments) -> Iterator[Any]:
        yield from pieces_of(function(question, **arguments(scope)))

    return ScopedFunction(answer), cast("ScopeArguments", scope | fingerprint(function, ignore=ignore).ask_options())


def _show(stream: Stream, live: Session) -> Result:
    """Draw the answer as it comes. A hit is drawn once."""
    handle, text, drawn = None, "", 0.0
    try:
        with closing(stream):
            for piece in () if stream.hit else stream:
                text += piece if isinstance(piece, str) else ""
                if text and monotonic() - drawn > _REDRAW_AFTER and hasattr(live.shell, "kernel"):
                    handle, drawn = displays.show(displays.unfinished(text, "answering …"), handle), monotonic()
            result = stream.result
    except BaseException:
        if handle:
            displays.show(displays.unfinished(text, "stopped before the end; not stored"), handle)
        raise
    first = live.last is None
    displays.show(displays.answer(result, live.cache.place if first else None), handle)
    if result.hit and hasattr(live.shell, "kernel"):
        from workbench.notebook.widgets.feedback import Feedback

        display(Feedback(live.cache, result))
    return result
