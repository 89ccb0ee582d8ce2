"""The line magic `%semcache COMMAND`, and its commands for tuning, settings and export."""

import argparse
from functools import cache

from workbench.cache.stores.labels import write_labels
from workbench.config.loading import TRUST_CODE_HELP, read_config, to_yaml
from workbench.errors import InputError
from workbench.notebook import cache_display, display
from workbench.notebook.magics import semcache_conversation, semcache_entries
from workbench.notebook.magics.arguments import MagicParser, check_variable_name, parse_settings
from workbench.notebook.session import Session, current_session


@cache
def _parser() -> MagicParser:
    parser = MagicParser("%semcache", description="Manage this notebook's cache. To ask a question, use %%semcache.")
    add = parser.add_command(_tune, "tune", "Open the tuner, to choose how similar a question must be for a hit.")
    add("labels", nargs="?", help="labels or a log, as a file or variable (default: this notebook's questions)")
    add(
        "--max-wrong",
        type=float,
        default=0.05,
        metavar="SHARE",
        help="the largest share of hits that may be wrong (default 0.05)",
    )
    add("--columns", metavar="ROLE=NAME,…", help="your column names, as a=…,b=…,same=… or text=…,group=…")
    add("--no-learn", action="store_true", help="choose only the similarity threshold, and train nothing")
    add("--fine-tune", action="store_true", help="also train the embedding model, which takes minutes")
    add("-o", "--output", metavar="VAR", help="put the widget in a variable; VAR.tuning is its result")

    add = parser.add_command(_explain, "explain", "Show why the last question, or another one, is a hit or a miss.")
    add("question", nargs="?", help="the rest of the line; it uses the last cell's model, system prompt and user")

    semcache_entries.add_commands(parser)
    semcache_conversation.add_commands(parser)

    add = parser.add_command(_config, "config", "Show the settings, or change them until the kernel restarts.")
    add(
        "settings",
        nargs="*",
        metavar="NAME=VALUE",
        help="such as threshold=0.9, model=openai:gpt-4o-mini or folder=my/cache",
    )

    add = parser.add_command(_export, "export", "Write the settings as YAML for production.")
    add("file", nargs="?", help="the file to write (default: semcache.yaml, or labels.jsonl with --labels)")
    add("--labels", action="store_true", help="write the labels that you gave in the tuner instead")
    add("--to", choices=("litellm", "redisvl", "gptcache"), help="write settings for that product instead")
    add("--on", metavar="LABELS", help="the file or variable to tune on for --to (default: this cache's labels)")

    add = parser.add_command(_copy, "copy", "Copy the entries and labels to another folder, or to Redis.")
    add("destination", help="a folder, or a URL such as redis://localhost:6379")
    add("--tenant", help="store them for this tenant of the gateway")

    add = parser.add_command(_load, "load", "Use the settings of a YAML file.")
    add("file", nargs="?", default="semcache.yaml", help="the file to read (default: semcache.yaml)")
    add("--trust-code", action="store_true", help=TRUST_CODE_HELP)

    add = parser.add_command(_clear, "clear", "Delete all cached answers. Labels are kept.")
    add("--history", action="store_true", help="also delete the list of asked questions and the statistics")
    add("--chat", metavar="NAME", help="end this conversation, and delete no answers")
    return parser


def run(line: str) -> None:
    """Run the command in `line`, and show its output."""
    command, _, rest = line.strip().partition(" ")
    if command == "explain" and rest.strip() not in ("", "-h", "--help"):
        # A question is not parsed, because it may hold quotation marks and dashes.
        options = argparse.Namespace(handler=_explain, question=rest.strip())
    else:
        options = _parser().parse_line(line if command else "--help")
    if output := options.handler(options, current_session()):
        display.show(output)


def _tune(options: argparse.Namespace, session: Session) -> None:
    from workbench.notebook.widgets.tuner import Tuner

    check_variable_name(options.output)
    tuner = Tuner(
        session.resolve(options.labels),
        max_wrong=options.max_wrong,
        columns=options.columns,
        learn=not options.no_learn,
        fine_tune=options.fine_tune,
    )
    session.assign(options.output, tuner)
    display.show_widget(tuner)


def _explain(options: argparse.Namespace, session: Session) -> display.Bundle:
    if options.question:
        _, scope = session.last_ask or session.cache.chat()
        return cache_display.explanation(session.cache.explain(options.question, **scope))
    if session.last_ask is None:
        raise InputError("nothing has been asked yet: run a %%semcache cell, or write a question after explain")
    return cache_display.explanation(session.last_ask.result)


def _config(options: argparse.Namespace, session: Session) -> display.Bundle:
    settings = parse_settings(options.settings)
    if not settings:
        return display.settings(to_yaml(session.cache.config), session.cache.place)
    folder = settings.pop("folder", None)
    if folder is None:
        session.cache.configure(**settings)
    else:
        session.switch_cache(str(folder), settings)
    changes = []
    for word in options.settings:
        # A URL may hold a password, which must not be repeated in the output.
        is_url = word.startswith("folder=") and "://" in word
        changes.append(f"folder={session.cache.place}" if is_url else word)
    return display.note(f"Now in use: {', '.join(changes)}")


def _export(options: argparse.Namespace, session: Session) -> display.Bundle:
    if options.to:
        from workbench.tuning.other_caches.export import export_to

        labels = session.resolve(options.on) if options.on else session.cache.labels()
        return display.note(str(export_to(options.to, labels, options.file, config=session.cache.config)))
    if options.labels:
        file = options.file or "labels.jsonl"
        count = write_labels(session.cache.labels(), file)
        return display.note(f"Wrote {display.counted(count, 'label')} to {file}.")
    path = session.cache.export(options.file or "semcache.yaml")
    warning = "" if session.cache.config.tuning else " No tuning has been applied to these settings."
    return display.note(f"Wrote {path}.{warning} In production: SemanticCache.from_yaml({path.name!r}, FOLDER)")


def _copy(options: argparse.Namespace, session: Session) -> display.Bundle:
    count = session.cache.copy_to(options.destination, tenant=options.tenant)
    return display.note(f"Copied {display.counted(count, 'entry', 'entries')}, and the labels.")


def _load(options: argparse.Namespace, session: Session) -> display.Bundle:
    session.cache.config = read_config(options.file, trust_code=options.trust_code)
    return display.note(f"Loaded the settings of {options.file}. The cached answers are kept.")


def _clear(options: argparse.Namespace, session: Session) -> display.Bundle:
    if options.chat:
        keys = [key for key in session.chats if key.name == options.chat]
        if not keys:
            raise InputError(f"there is no conversation named {options.chat!r}")
        for key in keys:
            del session.chats[key]
        return display.note(f"Ended the conversation {options.chat}.")
    deleted = display.counted(session.cache.clear(history=options.history), "entry", "entries")
    if options.history:
        deleted += " and the history"
    return display.note(f"Deleted {deleted}. Labels are kept.")
