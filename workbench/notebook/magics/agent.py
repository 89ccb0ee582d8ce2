"""The magics `%agent QUESTION`, `%%agent` and `%agent COMMAND`."""

import argparse
import re
from functools import cache
from pathlib import Path

from workbench.agent import saved_traces
from workbench.agent.verdict import Verdict
from workbench.config.loading import SUFFIXES, TRUST_CODE_HELP, to_yaml
from workbench.config.root import Config
from workbench.errors import InputError
from workbench.notebook import display, verdict_display
from workbench.notebook.magics import semcache_conversation
from workbench.notebook.magics.arguments import (
    MagicParser,
    check_variable_name,
    fill_options,
    fill_placeholders,
    given_options,
    parse_settings,
    reject_unfilled,
)
from workbench.notebook.session import Session, current_session

_SOURCE_FILTERS = ("user", "source", "title", "after", "before")
_VERDICT_HELP = "a verdict's number, a variable or a saved file (default: the last verdict)"
# Longer text is not looked up as a file name, because the system would refuse it.
_MAX_PATH_LENGTH = 200


@cache
def _question_parser() -> MagicParser:
    parser = MagicParser("%agent", description="Ask the agent. Options come first, and the rest is the question.")
    add = parser.add_argument
    add("--user", help="use only the sources that this user may read")
    add("--chat", metavar="NAME", help="start or continue the conversation of this name")
    add("--source", metavar="FILE", help="search only this file")
    add("--title", metavar="TEXT", help="search only documents whose title contains this text")
    add("--after", metavar="DAY", help="search only documents dated this day or later")
    add("--before", metavar="DAY", help="search only documents dated this day or earlier")
    add("--refresh", action="store_true", help="answer again, even if a verdict is cached")
    add("--format", action="store_true", help="replace {name} in the question and the options by that variable's value")
    add("-o", "--output", metavar="VAR", help="put the verdict in a variable")
    return parser


@cache
def _command_parser() -> MagicParser:
    description = (
        "Ask with `%agent QUESTION`. If it reads like a command, write `%agent ask QUESTION`; see `%agent ask --help`."
    )
    parser = MagicParser("%agent", description=description)
    add = parser.add_command(_load, "load", "Use a pack: a folder of rules and tools for one domain.")
    add("pack", help="a folder that has agent.yaml, or a YAML file")
    add("--trust-code", action="store_true", help=TRUST_CODE_HELP)

    add = parser.add_command(_sources, "sources", "Add files and folders to answer from, or list the current ones.")
    add("paths", nargs="*", metavar="PATH")
    add("--authority", type=float, help="if sources disagree, the one with the higher number wins (default 0)")
    add("--date", metavar="DAY", help="the date of the source; an older source is trusted less")
    add("--timeless", action="store_true", default=None, help="the source never goes out of date")
    add("--permission", metavar="NAME,…", help="the users and groups who may read it")
    add("--role", help="the kind of source, for a pack's rules, such as law")
    add("--title", help="the title to cite it by")
    add("--remove", action="store_true", help="stop using these paths")

    semcache_conversation.add_memory_command(parser)
    parser.add_command(_tools, "tools", "List the tools, and the kinds of question (intents) that use them.")

    add = parser.add_command(_trace, "trace", "Show how the agent reached a verdict, and accept or overturn it.")
    add("verdict", nargs="?", help=_VERDICT_HELP)
    add("--save", metavar="FILE", help="write the trace as JSON instead")

    add = parser.add_command(_recheck, "recheck", "Check a verdict against the sources as they are now.")
    add("verdict", nargs="?", help=_VERDICT_HELP)

    parser.add_command(_stats, "stats", "Show how many verdicts needed a review, and which still wait for one.")

    add = parser.add_command(_tune, "tune", "Open the tuner, to trade wrong answers against manual reviews.")
    add("labels", nargs="?", help="a file or variable with question and answer (default: the reviewed verdicts)")
    add("-o", "--output", metavar="VAR", help="put the widget in a variable; VAR.tuning is its result")

    add = parser.add_command(_config, "config", "Show the settings, or change them until the kernel restarts.")
    add("settings", nargs="*", metavar="NAME=VALUE", help="such as threshold=0.8 or chat=openai:gpt-4o-mini")

    add = parser.add_command(_export, "export", "Write the rules and settings as YAML.")
    add("file", nargs="?", default="agent.yaml", help="the file to write (default: agent.yaml)")
    return parser


def run(line: str, cell: str | None) -> None:
    """Ask the question, or run the command, in `line`. If there is a cell, it is the question."""
    session = current_session()
    first_word, _, rest = line.strip().partition(" ")
    if cell is not None:
        _ask(_question_parser().parse_line(line), cell.strip(), session)
    elif _is_command(first_word, rest, session):
        options = _command_parser().parse_line(line if first_word else "--help")
        if output := options.handler(options, session):
            display.show(output)
    else:
        options, question = _question_parser().parse_question(rest if first_word == "ask" else line)
        _ask(options, question, session)


def _is_command(first_word: str, rest: str, session: Session) -> bool:
    """Return whether a line is a command. `export limits for steel` is a question, despite its first word."""
    if first_word in ("", "-h", "--help"):
        return True
    if first_word not in _command_parser().command_names or rest.rstrip().endswith(("?", "？")):
        return False
    words = rest.split()
    if not words or any(re.match(r"--?[a-z]", word) for word in words):
        return True
    if len(words) > 1 and len(rest) < _MAX_PATH_LENGTH and Path(rest.strip()).exists():
        raise InputError(f'put a path that has spaces in quotation marks: %agent {first_word} "{rest.strip()}"')
    if first_word in ("tools", "stats", "memory"):
        return False  # These take no positional arguments.
    if first_word == "config":
        return "=" in words[0]
    if first_word == "export":
        return rest.strip("\"' ").lower().endswith(SUFFIXES) or bool(re.search(r"[/\\]|\.\w+$", words[0]))
    if len(words) == 1 and (first_word in ("load", "sources") or words[0].isdecimal() or words[0] in session.variables):
        return True
    return rest.startswith(('"', "'")) or all(_looks_like_path(word) for word in words)


def _looks_like_path(word: str) -> bool:
    return bool(re.search(r"[/\\]|\.[a-z]\w*\W?$", word)) or Path(word[:_MAX_PATH_LENGTH]).exists()


def _ask(options: argparse.Namespace, question: str, session: Session) -> None:
    check_variable_name(options.output)
    reject_unfilled(options, "user")
    if options.format:
        question = fill_placeholders(question, session.variables)
        fill_options(options, session.variables, *_SOURCE_FILTERS)
    filters = given_options(options, *_SOURCE_FILTERS)
    with session.turn("agent", options.chat, options.user, question) as chat:
        verdict = session.agent.ask(question, refresh=options.refresh, chat=chat, **filters)
    session.last_verdict = verdict
    display.show(verdict_display.verdict_card(verdict))
    session.assign(options.output, verdict)


def _load(options: argparse.Namespace, session: Session) -> display.Bundle:
    session.agent.load(options.pack, trust_code=options.trust_code)
    intents = ", ".join(intent.name for intent in session.agent.settings.intents) or "none"
    return display.note(
        f"Loaded {options.pack}. Kinds of question (intents) that it has rules for: {intents}. "
        "If you edit its files, the next question uses the changes."
    )


def _sources(options: argparse.Namespace, session: Session) -> display.Bundle:
    metadata = given_options(options, "authority", "date", "timeless", "permission", "role", "title")
    if (metadata or options.remove) and not options.paths:
        raise InputError("name the files or folders that this is for")
    if options.permission is not None:
        metadata["permission"] = re.split(r"\s*[,，]\s*", options.permission)
    if options.remove:
        for path in options.paths:
            session.agent.remove_source(path)
    else:
        session.agent.add_sources(options.paths, **metadata)
    return verdict_display.sources_table(session.agent.contents(now=True))


def _tools(_options: argparse.Namespace, session: Session) -> display.Bundle:
    return verdict_display.tools_table(session.agent.tools, session.agent.settings.intents)


def _find_traced(name: str | None, session: Session) -> object:
    """Return the last verdict, or what a variable, a verdict's number or a saved file refers to."""
    if name is None:
        if session.last_verdict is None:
            raise InputError("nothing has been asked yet: write %agent and a question")
        return session.last_verdict
    if name in session.variables:
        return session.variables[name]
    if name.isdecimal():
        return session.agent.verdict(int(name))
    return saved_traces.load(name)


def _find_verdict(name: str | None, session: Session) -> Verdict:
    value = _find_traced(name, session)
    if not isinstance(value, Verdict):
        raise InputError(f"{name} is a {type(value).__name__}, not a verdict")
    return value


def _trace(options: argparse.Namespace, session: Session) -> display.Bundle | None:
    if options.save:
        path = _find_verdict(options.verdict, session).save(options.save)
        return display.note(f"Wrote {path}.")
    from workbench.notebook.widgets.hop_trace import HopTrace

    traced = _find_traced(options.verdict, session)
    display.show_widget(HopTrace(traced, session.agent if isinstance(traced, Verdict) else None))
    return None


def _recheck(options: argparse.Namespace, session: Session) -> display.Bundle:
    verdict = _find_verdict(options.verdict, session)
    recheck = session.agent.recheck if session.agent.journal.holds(verdict) else saved_traces.recheck
    return verdict_display.verdict_card(recheck(verdict))


def _stats(_options: argparse.Namespace, session: Session) -> display.Bundle:
    return verdict_display.review_table(session.agent.stats(), session.agent.waiting(10))


def _tune(options: argparse.Namespace, session: Session) -> None:
    from workbench.notebook.widgets.agent_tuner import AgentTuner

    check_variable_name(options.output)
    tuner = AgentTuner(session.agent, session.resolve(options.labels))
    session.assign(options.output, tuner)
    display.show_widget(tuner)


def _config(options: argparse.Namespace, session: Session) -> display.Bundle:
    agent = session.agent
    if not options.settings:
        return display.settings(to_yaml(Config(agent=agent.settings), ("agent",), ""), agent.folder)
    agent.configure(**parse_settings(options.settings))
    return display.note(f"Now in use: {', '.join(options.settings)}")


def _export(options: argparse.Namespace, session: Session) -> display.Bundle:
    path = session.agent.export(options.file)
    call = verdict_display.production_call(path, session.agent.configuration.rules())
    return display.note(f"Wrote {path}. In production: {call}")
