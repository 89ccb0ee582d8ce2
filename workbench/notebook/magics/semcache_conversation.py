"""The `%semcache` commands for what enters a prompt: memory, the gate and live facts."""

import argparse
from datetime import datetime

from workbench.conversation.conversation import Conversation
from workbench.errors import InputError
from workbench.notebook import display
from workbench.notebook.magics.arguments import Parser, literal, variable
from workbench.notebook.session import Session


def add_memory_command(parser: Parser) -> None:
    add = parser.command(
        _memory, "memory", "List, correct or delete what is remembered of a user, or of a conversation."
    )
    add("--user")
    add("--chat", metavar="NAME", help="a conversation that has no user")
    add("--correct", nargs=2, metavar=("ID", "TEXT"), help="put this text, in quotation marks, in a fact's place")
    add("--delete", metavar="ID", help="a fact's number, or all")


def add_commands(parser: Parser) -> None:
    add_memory_command(parser)
    add = parser.command(_gate, "gate", "Turn the context gate on or off, or train it on your labels and turn it on.")
    add("labels", help="on, off, or a file or variable with question, history and needs")
    add = parser.command(
        _fact, "fact", "Add a live fact: trigger words call your function, and its value enters the prompt."
    )
    add("function", help="called with the question")
    add("triggers", nargs="+", metavar="WORD")
    add("--name", help="what the prompt calls the value; default: the function's name")
    add("--source", help="where it comes from")


def _number(text: str) -> int:
    if not text.isdecimal():
        raise InputError(f"{text!r} is not the number of a fact")
    return int(text)


def _memory(options: argparse.Namespace, live: Session) -> display.Bundle:
    options.format = False
    literal(options, "user")
    for known in live.chats.values():
        known.conversation.wait()
    if options.user is not None:
        chat = Conversation(live.folder, user=options.user)
    elif own := [one for (name, user, _), one in live.chats.items() if user is None and options.chat in (None, name)]:
        chat = own[-1].conversation
    else:
        raise InputError("say whose memory: --user NAME, or --chat NAME for a conversation that has no user")
    if options.correct:
        chat.correct(_number(options.correct[0]), options.correct[1])
    if options.delete:
        chat.forget(None if options.delete == "all" else _number(options.delete))
    lines = [
        (
            str(fact.id),
            f"{fact.slot}: {fact.value}" if fact.value else fact.slot,
            fact.text,
            f"{fact.conversation}, turn {fact.turn} · "
            f"{datetime.fromtimestamp(fact.time):%Y-%m-%d %H:%M} · {fact.confidence:.2f}",
        )
        for fact in chat.facts()
    ]
    return display.rows(lines, ["The last figure is the confidence." if lines else "Nothing is remembered."])


def _gate(options: argparse.Namespace, live: Session) -> display.Bundle:
    if options.labels in ("on", "off"):
        live.cache.configure(gate=options.labels == "on")
        return display.note(f"The context gate is {options.labels}.")
    from workbench.conversation.gate_training import train_gate

    trained = train_gate(live.named(options.labels))
    live.cache.configure(gate=trained.gate)
    return display.note(f"{trained} It is now on.")


def _fact(options: argparse.Namespace, live: Session) -> display.Bundle:
    function, namespace = options.function, live.shell.user_ns
    if not callable(variable(function, namespace)):
        raise InputError(f"{function} is no function")
    name = options.name or function.replace("_", " ")
    live.cache.live_fact(
        name, lambda question: variable(function, namespace)(question), options.triggers, options.source
    )
    return display.note(f"{function} is now called for: {', '.join(options.triggers)}.")
