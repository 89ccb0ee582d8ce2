"""`%semcache COMMAND`."""

import argparse
from functools import cache

from IPython.display import display

from workbench.cache.stores.labels import write_labels
from workbench.config.loading import TRUST_CODE_HELP, read_config, to_yaml
from workbench.errors import InputError
from workbench.notebook import display as displays
from workbench.notebook.magics import semcache_conversation, semcache_entries
from workbench.notebook.magics.arguments import Parser, assignments, check_name
from workbench.notebook.session import Session, session


@cache
def _parser() -> Parser:
    parser = Parser("%semcache", description="Look after this notebook's cache. To ask a question, use %%semcache.")
    add = parser.command(_tune, "tune", "Open the tuner on labels, on a log, or on this notebook's history.")
    add("labels", nargs="?", help="a file, or the name of a DataFrame or list; leave out for this notebook's history")
    add("--max-wrong", type=float, default=0.05, metavar="SHARE", help="the bound on wrong hits (default 0.05)")
    add("--columns", metavar="ROLE=NAME,…", help="a=…,b=…,same=… or text=…,group=…")
    add("--no-learn", action="store_true", help="move only the similarity threshold")
    add("--fine-tune", action="store_true", help="train the whole embedder too (minutes)")
    add("-o", "--output", metavar="VAR", help="put the widget in a variable; VAR.tuning is its result")
    add = parser.command(_explain, "explain", "Show each candidate and stage, for the last cell or for a question.")
    add("question", nargs="?", help="the rest of the line, as it is; looked up in the last cell's scope")
    semcache_entries.add_commands(parser)
    semcache_conversation.add_commands(parser)
    add = parser.command(_config, "config", "Show the settings, or change them until the kernel restarts.")
    add(
        "settings",
        nargs="*",
        metavar="NAME=VALUE",
        help="such as threshold=0.9, model=openai:gpt-4o-mini, folder=my/cache",
    )
    add = parser.command(_export, "export", "Write the settings as YAML for production.")
    add("file", nargs="?", help="default semcache.yaml, or labels.jsonl with --labels")
    add("--labels", action="store_true", help="write the labels marked in the tuner instead")
    add("--to", choices=("litellm", "redisvl", "gptcache"), help="write that product's settings, tuned on --on")
    add("--on", metavar="LABELS", help="a file or variable")
    add = parser.command(_copy, "copy", "Copy the entries and labels to another folder, or to Redis.")
    add("place", help="such as redis://localhost:6379")
    add("--tenant", help="file them under this tenant of the gateway")
    add = parser.command(_load, "load", "Use the settings of a YAML file.")
    add("file", nargs="?", default="semcache.yaml")
    add("--trust-code", action="store_true", help=TRUST_CODE_HELP)
    add = parser.command(_clear, "clear", "Delete all entries. Labels stay.")
    add("--history", action="store_true", help="also forget the questions asked, and the counts")
    add("--chat", metavar="NAME", help="only end this conversation")
    return parser


def run(line: str) -> None:
    name, _, rest = line.strip().partition(" ")
    if name == "explain" and rest.strip() not in ("", "-h", "--help"):
        options = argparse.Namespace(handler=_explain, question=rest.strip())
    else:
        options = _parser().read(line if name else "--help")
    if shown := options.handler(options, session()):
        displays.show(shown)


def _tune(options: argparse.Namespace, live: Session) -> None:
    from workbench.notebook.widgets.tuner import Tuner

    namespace, labels = live.shell.user_ns, options.labels
    check_name(options.output)
    tuner = Tuner(
        live.named(labels),
        max_wrong=options.max_wrong,
        columns=options.columns,
        learn=not options.no_learn,
        fine_tune=options.fine_tune,
    )
    if options.output:
        namespace[options.output] = tuner
    display(tuner)


def _explain(options: argparse.Namespace, live: Session) -> displays.Bundle:
    if options.question:
        return displays.explanation(live.cache.explain(options.question, **(live.last or live.cache.chat())[1]))
    if live.last is None:
        raise InputError("nothing has been asked yet: run a %%semcache cell, or write a question after explain")
    return displays.explanation(live.last[0])


def _config(options: argparse.Namespace, live: Session) -> displays.Bundle:
    settings = assignments(options.settings)
    if not settings:
        return displays.settings(to_yaml(live.cache.config), live.cache.place)
    if (folder := settings.pop("folder", None)) is not None:
        live.move(str(folder), settings)
    else:
        live.cache.configure(**settings)
    said = (
        f"folder={live.cache.place}" if "://" in word and word.startswith("folder=") else word
        for word in options.settings
    )
    return displays.note(f"Now in use: {', '.join(said)}")


def _export(options: argparse.Namespace, live: Session) -> displays.Bundle:
    if options.to:
        from workbench.tuning.other_caches.export import export_to

        labels = live.named(options.on) if options.on else live.cache.labels()
        return displays.note(str(export_to(options.to, labels, options.file, config=live.cache.config)))
    if options.labels:
        file = options.file or "labels.jsonl"
        return displays.note(f"Wrote {write_labels(live.cache.labels(), file):,} labels to {file}.")
    path = live.cache.export(options.file or "semcache.yaml")
    state = "" if live.cache.config.tuning else " No tuning has been applied to these settings."
    return displays.note(f"Wrote {path}.{state} In production: SemanticCache.from_yaml({path.name!r}, FOLDER)")


def _copy(options: argparse.Namespace, live: Session) -> displays.Bundle:
    return displays.note(
        f"Copied {live.cache.copy_to(options.place, tenant=options.tenant):,} entries, and the labels."
    )


def _load(options: argparse.Namespace, live: Session) -> displays.Bundle:
    live.cache.config = read_config(options.file, trust_code=options.trust_code)
    return displays.note(f"The cache now decides by {options.file}. Its entries stay.")


def _clear(options: argparse.Namespace, live: Session) -> displays.Bundle:
    if options.chat:
        if not [live.chats.pop(key) for key in list(live.chats) if key[0] == options.chat]:
            raise InputError(f"there is no conversation named {options.chat!r}")
        return displays.note(f"Ended the conversation {options.chat}.")
    removed, also = live.cache.clear(history=options.history), " and the history" if options.history else ""
    return displays.note(f"Deleted {removed:,} {'entry' if removed == 1 else 'entries'}{also}. Labels stay.")
