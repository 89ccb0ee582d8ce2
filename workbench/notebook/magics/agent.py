"""`%agent QUESTION`, `%%agent`, and `%agent COMMAND`."""

import argparse
import re
from functools import cache
from pathlib import Path

from IPython.display import display

from workbench.agent import saved_traces
from workbench.agent.verdict import Verdict
from workbench.config.loading import SUFFIXES, TRUST_CODE_HELP, to_yaml
from workbench.config.root import Config
from workbench.errors import InputError
from workbench.notebook import display as displays
from workbench.notebook import verdict_display
from workbench.notebook.magics import semcache_conversation
from workbench.notebook.magics.arguments import Parser, assignments, check_name, filled, literal
from workbench.notebook.session import Session, session


@cache
def _asking() -> Parser:
    parser = Parser("%agent", description="Ask the agent. Options come first, and the rest is the question as it is.")
    add = parser.add_argument
    add("--user", help="see only what this user may read")
    add("--chat", metavar="NAME", help="continue the conversation of this name")
    add("--source", metavar="FILE", help="look in this file only")
    add("--title", metavar="TEXT", help="look only in documents whose title has this")
    add("--after", metavar="DAY", help="only in documents dated this day or later")
    add("--before", metavar="DAY", help="only in documents dated this day or earlier")
    add("--refresh", action="store_true", help="pass over a cached verdict")
    add("--format", action="store_true", help="fill {name} from the notebook, in the question and the options")
    add("-o", "--output", metavar="VAR", help="put the verdict in a variable")
    return parser


@cache
def _commands() -> Parser:
    about = (
        "Ask with `%agent QUESTION`. If it reads like a command, write `%agent ask QUESTION`; see `%agent ask --help`."
    )
    parser = Parser("%agent", description=about)
    add = parser.command(_load, "load", "Use a pack of rules and tools.")
    add("pack", help="a folder that has agent.yaml, or a YAML file")
    add("--trust-code", action="store_true", help=TRUST_CODE_HELP)
    add = parser.command(_sources, "sources", "Add files and folders, or list those that the agent has.")
    add("paths", nargs="*", metavar="PATH")
    add("--authority", type=float, help="in a conflict the higher one wins (default 0)")
    add("--date", metavar="DAY", help="the day from which freshness counts")
    add("--timeless", action="store_true", default=None, help="it does not go out of date")
    add("--permission", metavar="NAME,…", help="the users and groups who may read it")
    add("--role", help="what a pack takes it for, such as law")
    add("--title")
    add("--remove", action="store_true", help="stop using these paths")
    semcache_conversation.add_memory_command(parser)
    parser.command(_tools, "tools", "List the tools, and the intents that use them.")
    add = parser.command(_trace, "trace", "Open the hop trace.")
    add("run", nargs="?", help="a verdict's number, a variable or a saved file; by default the last verdict")
    add("--save", metavar="FILE", help="write the trace as JSON instead")
    parser.command(_recheck, "recheck", "Check a verdict against the sources as they are now.")("run", nargs="?")
    parser.command(_stats, "stats", "Show the rates of review and overturning, and what waits for review.")
    add = parser.command(_tune, "tune", "Open the tuner on labelled questions, or on the reviewed ones.")
    add("labels", nargs="?", help="a file, DataFrame or list with question and answer")
    add("-o", "--output", metavar="VAR", help="put the widget in a variable; VAR.tuning is its result")
    add = parser.command(_config, "config", "Show the settings, or change them until the kernel restarts.")
    add("settings", nargs="*", metavar="NAME=VALUE", help="such as threshold=0.8 or chat=openai:gpt-4o-mini")
    parser.command(_export, "export", "Write the rules and settings as YAML.")("file", nargs="?", default="agent.yaml")
    return parser


def run(line: str, cell: str | None) -> None:
    live, (word, _, rest) = session(), line.strip().partition(" ")
    if cell is not None:
        _ask(_asking().read(line), cell.strip(), live)
    elif word in ("", "-h", "--help") or (word in _commands().names and not _is_prose(word, rest, live)):
        options = _commands().read(line if word else "--help")
        if shown := options.handler(options, live):
            displays.show(shown)
    else:
        _ask(*_asking().read_question(rest if word == "ask" else line), live)


def _is_prose(word: str, rest: str, live: Session) -> bool:
    """Whether words that follow a command's name are a question, as in `%agent export limits for steel`."""
    words = rest.split()
    if rest.rstrip().endswith(("?", "？")):
        return True
    if not words or any(re.match(r"--?[a-z]", one) for one in words):
        return False
    if len(words) > 1 and len(rest) < 200 and Path(rest.strip()).exists():
        raise InputError(f'put a path that has spaces in quotation marks: %agent {word} "{rest.strip()}"')
    if word == "config":
        return "=" not in words[0]
    if word == "export":
        return not rest.strip("\"' ").lower().endswith(SUFFIXES) and not re.search(r"[/\\]|\.\w+$", words[0])
    meant = (re.search(r"[/\\]|\.[a-z]\w*\W?$", one) or Path(one[:200]).exists() for one in words)
    named = len(words) == 1 and (words[0].isdecimal() or words[0] in live.shell.user_ns or word in ("load", "sources"))
    return word in ("tools", "stats", "memory") or not (named or (all(meant) if rest[0] not in "\"'" else True))


def _ask(options: argparse.Namespace, question: str, live: Session) -> None:
    namespace = live.shell.user_ns
    check_name(options.output)
    literal(options, "user")
    given = {name: getattr(options, name) for name in ("user", "source", "title", "after", "before")}
    if options.format:
        question = filled(question, namespace)
        given = {name: value and filled(value, namespace) for name, value in given.items()}
    with live.turn("agent", options.chat, given["user"], question) as chat:
        live.verdict = live.agent.ask(question, refresh=options.refresh, chat=chat, **given)
    displays.show(verdict_display.verdict(live.verdict))
    if options.output:
        namespace[options.output] = live.verdict


def _load(options: argparse.Namespace, live: Session) -> displays.Bundle:
    live.agent.load(options.pack, trust_code=options.trust_code)
    intents = ", ".join(intent.name for intent in live.agent.settings.intents) or "none"
    return displays.note(f"Loaded {options.pack}. Intents: {intents}. An edit takes effect at the next question.")


def _sources(options: argparse.Namespace, live: Session) -> displays.Bundle:
    names = ("authority", "date", "timeless", "permission", "role", "title")
    declared = {name: value for name in names if (value := getattr(options, name)) is not None}
    if (declared or options.remove) and not options.paths:
        raise InputError("name the files or folders that this is for")
    if options.permission is not None:
        declared["permission"] = re.split(r"\s*[,，]\s*", options.permission)
    if options.remove:
        for path in options.paths:
            live.agent.remove_source(path)
    else:
        live.agent.add_sources(options.paths, **declared)
    return verdict_display.sources(live.agent.contents(now=True))


def _tools(_: argparse.Namespace, live: Session) -> displays.Bundle:
    return verdict_display.tools(live.agent.tools, live.agent.settings.intents)


def _run_named(name: str | None, live: Session) -> object:
    if name is None and live.verdict is None:
        raise InputError("nothing has been asked yet: write %agent and a question")
    if name is None or name in live.shell.user_ns:
        return live.shell.user_ns[name] if name else live.verdict
    return live.agent.verdict(int(name)) if name.isdecimal() else saved_traces.load(name)


def _verdict_named(name: str | None, live: Session) -> Verdict:
    if not isinstance(found := _run_named(name, live), Verdict):
        raise InputError(f"{name} is a {type(found).__name__}, not a verdict")
    return found


def _trace(options: argparse.Namespace, live: Session) -> displays.Bundle | None:
    if options.save:
        return displays.note(f"Wrote {_verdict_named(options.run, live).save(options.save)}.")
    from workbench.notebook.widgets.hop_trace import HopTrace

    found = _run_named(options.run, live)
    display(HopTrace(found, live.agent if isinstance(found, Verdict) else None))
    return None


def _recheck(options: argparse.Namespace, live: Session) -> displays.Bundle:
    verdict = _verdict_named(options.run, live)
    return verdict_display.verdict(
        live.agent.recheck(verdict) if live.agent.journal.holds(verdict) else saved_traces.recheck(verdict)
    )


def _stats(_: argparse.Namespace, live: Session) -> displays.Bundle:
    return verdict_display.rates(live.agent.stats(), live.agent.waiting(10))


def _tune(options: argparse.Namespace, live: Session) -> None:
    from workbench.notebook.widgets.agent_tuner import AgentTuner

    check_name(options.output)
    tuner = AgentTuner(live.agent, live.named(options.labels))
    if options.output:
        live.shell.user_ns[options.output] = tuner
    display(tuner)


def _config(options: argparse.Namespace, live: Session) -> displays.Bundle:
    if not options.settings:
        return displays.settings(to_yaml(Config(agent=live.agent.settings), ("agent",), ""), live.agent.folder)
    live.agent.configure(**assignments(options.settings))
    return displays.note(f"Now in use: {', '.join(options.settings)}")


def _export(options: argparse.Namespace, live: Session) -> displays.Bundle:
    path = live.agent.export(options.file)
    return displays.note(
        f"Wrote {path}. In production: {verdict_display.production_call(path, live.agent.configuration.rules())}"
    )
