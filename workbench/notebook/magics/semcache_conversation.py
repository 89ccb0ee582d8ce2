"""The `%semcache` commands that control what enters a prompt: `memory`, `gate` and `fact`."""

import argparse

from workbench.conversation.conversation import Conversation
from workbench.errors import InputError
from workbench.notebook import display
from workbench.notebook.cache_display import local_time
from workbench.notebook.magics.arguments import MagicParser, late_bound_function, reject_unfilled
from workbench.notebook.session import Session


def add_memory_command(parser: MagicParser) -> None:
    """Add the `memory` command, which `%semcache` and `%agent` share."""
    add = parser.add_command(_memory, "memory", "List, correct or delete the facts remembered from conversations.")
    add("--user", help="the user whose facts these are")
    add("--chat", metavar="NAME", help="a conversation that has no user")
    add("--correct", nargs=2, metavar=("ID", "TEXT"), help="replace a fact by this text, given in quotation marks")
    add("--delete", metavar="ID", help="the number of the fact to delete, or the word all")


def add_commands(parser: MagicParser) -> None:
    """Add this module's commands to `%semcache`."""
    add_memory_command(parser)
    add = parser.add_command(
        _gate, "gate", "Set the context gate, which leaves the history out when a question does not need it."
    )
    add("labels", help="on, off, or training data: a file or variable with the columns question, history and needs")
    add = parser.add_command(
        _fact, "fact", "Add a live fact: if a question has a trigger word, your function's result enters the prompt."
    )
    add("function", help="the name of a function that takes the question")
    add("triggers", nargs="+", metavar="WORD", help="the trigger words")
    add("--name", help="what the prompt calls the value (default: the function's name)")
    add("--source", help="where the value comes from")


def _fact_id(text: str) -> int:
    if not text.isdecimal():
        raise InputError(f"{text!r} is not the number of a fact")
    return int(text)


def _find_conversation(options: argparse.Namespace, session: Session) -> Conversation:
    """Return a conversation of the given user, or else the newest one that has no user and the given name."""
    if options.user is not None:
        return Conversation(session.cache.folder, user=options.user)
    for key, chat in reversed(session.chats.items()):
        if key.user is None and options.chat in (None, key.name):
            return chat.conversation
    raise InputError("say whose memory: --user NAME, or --chat NAME for a conversation that has no user")


def _memory(options: argparse.Namespace, session: Session) -> display.Bundle:
    reject_unfilled(options, "user")
    for chat in session.chats.values():
        chat.conversation.wait()
    conversation = _find_conversation(options, session)
    if options.correct:
        fact_id, text = options.correct
        conversation.correct(_fact_id(fact_id), text)
    if options.delete:
        conversation.forget(None if options.delete == "all" else _fact_id(options.delete))
    lines = []
    for fact in conversation.facts():
        summary = f"{fact.slot}: {fact.value}" if fact.value else fact.slot
        origin = f"{fact.conversation}, turn {fact.turn}"
        metadata = display.dotted(origin, local_time(fact.time), f"confidence {fact.confidence:.2f}")
        lines.append((str(fact.id), summary, fact.text, metadata))
    if not lines:
        return display.note("Nothing is remembered.")
    return display.rows(lines, ['To change a fact, add --correct NUMBER "TEXT" or --delete NUMBER.'])


def _gate(options: argparse.Namespace, session: Session) -> display.Bundle:
    if options.labels in ("on", "off"):
        session.cache.configure(gate=options.labels == "on")
        return display.note(f"The context gate is {options.labels}.")
    from workbench.conversation.gate_training import train_gate

    trained = train_gate(session.resolve(options.labels))
    session.cache.configure(gate=trained.gate)
    return display.note(f"{trained} It is now on.")


def _fact(options: argparse.Namespace, session: Session) -> display.Bundle:
    function = late_bound_function(options.function, session.variables)
    name = options.name or options.function.replace("_", " ")
    session.cache.live_fact(name, function, options.triggers, options.source)
    triggers = ", ".join(options.triggers)
    return display.note(f"The result of {options.function} now enters the prompt of questions that have: {triggers}.")
