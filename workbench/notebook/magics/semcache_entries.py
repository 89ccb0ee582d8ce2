"""The `%semcache` commands that look after entries."""

import argparse
from typing import Any

from IPython.display import display

from workbench._core.html import shortened
from workbench.cache.invalidation import StoredEntry
from workbench.errors import InputError
from workbench.notebook import display as displays
from workbench.notebook.magics.arguments import Parser, check_name, filled, literal, variable
from workbench.notebook.magics.semcache_cell import answer_source
from workbench.notebook.session import Session

_LISTED = 20
_WHICH = ("key", "tag", "like", "containing", "user", "model")


def add_commands(parser: Parser) -> None:
    add = parser.command(_stats, "stats", "Open the dashboard: figures over time, alerts, and the entries.")
    add("--hours", type=float, help="how far back to look (default: as far as there are lookups, up to 30 days)")
    add("-o", "--output", metavar="VAR", help="put the widget in a variable; VAR.report has its figures")
    add = parser.command(_track, "track", "Name the function that gives the present version of a kind of key.")
    add("kind", help="such as order; or knowledge or model, whose function takes nothing")
    add("function", help="called with the id at each lookup")
    add = parser.command(_invalidate, "invalidate", "Delete the entries that meet all of these, in every scope.")
    add("--key", help="a business key, such as order:48213")
    add("--tag")
    add("--like", metavar="QUESTION", help="similar to this question")
    add("--similarity", type=float, help="how similar (default 0.8)")
    add("--containing", metavar="TEXT", help="with this text in the question or the answer")
    add("--user")
    add("--model")
    add("--entry", type=int, nargs="+", metavar="ID")
    add("--dry-run", action="store_true", help="only list them")
    add("--format", action="store_true", help="fill {name} from the notebook")
    add = parser.command(_erase, "erase", "Delete everything about a user: answers, history, memory and verdicts.")
    add("--user", required=True)
    add("--format", action="store_true", help="fill {name} from the notebook")
    for word in ("right", "wrong"):
        parser.command(_rate, word, f"Mark the last answer as {word}.")(
            "--as", dest="word", default=word, help=argparse.SUPPRESS
        )
    add = parser.command(_recheck, "recheck", "Check the entries against the agent's sources as they are now.")
    add("--renew", action="store_true", help="answer afresh those that no longer hold, instead of dropping them")
    add("--tag", help="only entries with this tag")
    add = parser.command(_warm, "warm", "Fill the cache with the answers that a log asks for most.")
    add("log", help="a file, or the name of a DataFrame or list")
    add("--calls", type=int, default=100, help="the most answers to fetch (default 100)")
    add("--dollars", type=float, help="the most to spend")
    add("--call", metavar="FUNC", help="your own function, as in %%%%semcache --call")
    add("--model", help="as in %%%%semcache --model")
    add("--follow-ups", action="store_true", help="also learn which question follows which, to fetch it ahead")


def _stats(options: argparse.Namespace, live: Session) -> None:
    from workbench.notebook.widgets.dashboard import Dashboard

    check_name(options.output)
    hours = options.hours
    if hours is None:
        month = live.cache.report(720).lookups
        hours = next((span for span in (1, 24, 168) if live.cache.report(span).lookups >= month), 720)
    dashboard = Dashboard(live.cache, hours)
    if options.output:
        live.shell.user_ns[options.output] = dashboard
    display(dashboard)


def _track(options: argparse.Namespace, live: Session) -> displays.Bundle:
    name, namespace = options.function, live.shell.user_ns
    if not callable(variable(name, namespace)):
        raise InputError(f"{name} is no function")
    live.cache.track(options.kind, lambda *which: variable(name, namespace)(*which))  # it may be defined anew
    return displays.note(f"{name} now gives the version of {options.kind}.")


def _listed(entries: list[StoredEntry], heading: str) -> displays.Bundle:
    from workbench.notebook.widgets.dashboard import entry_facts

    lines = [(str(entry.id), shortened(entry.question), entry_facts(entry)) for entry in entries[:_LISTED]]
    return displays.rows(lines, [heading + f" The first {_LISTED} are listed." * (len(entries) > _LISTED)])


def _invalidate(options: argparse.Namespace, live: Session) -> displays.Bundle:
    for name in ("key", "tag", "user"):
        literal(options, name)
    given: Any = {
        name: value for name in (*_WHICH, "similarity", "entry") if (value := getattr(options, name)) is not None
    }
    if options.format:
        given |= {name: filled(given[name], live.shell.user_ns) for name in _WHICH if name in given}
    gone = live.cache.invalidate(dry_run=options.dry_run, **given)
    done = "Would delete" if options.dry_run else "Deleted"
    return _listed(gone, f"{done} {len(gone):,} {'entry' if len(gone) == 1 else 'entries'}.")


def _erase(options: argparse.Namespace, live: Session) -> displays.Bundle:
    literal(options, "user")
    user = filled(options.user, live.shell.user_ns) if options.format else options.user
    if not user.strip():
        raise InputError("--user is empty: give the name of the user to erase")
    counts = ", ".join(f"{name}: {count:,}" for name, count in live.erase_user(user)._asdict().items())
    return displays.note(
        f"Erased the user's data, with their history and memory ({counts}). "
        "Cell outputs, variables and exported files are unchanged."
    )


def _rate(options: argparse.Namespace, live: Session) -> displays.Bundle:
    if live.last is None:
        raise InputError("nothing has been asked yet: run a %%semcache cell first")
    return displays.note(live.cache.feedback(live.last[0], options.word == "right"))


def _recheck(options: argparse.Namespace, live: Session) -> displays.Bundle:
    if not live.agent.settings.sources:
        raise InputError("the agent has no sources to check against: add some with %agent sources")
    which: Any = {"tag": options.tag} if options.tag else {}
    found = live.cache.recheck(live.agent, renew=options.renew, **which)
    return _listed(found.dropped + found.renewed, f"{found}.")


def _warm(options: argparse.Namespace, live: Session) -> displays.Bundle:
    from workbench.tuning.warm import warm

    options.base_url = None
    source, scope = answer_source(options, live, {"params": {}, "history": []})
    budget = {"calls": options.calls, "dollars": options.dollars, "follow_ups": options.follow_ups}
    log = live.named(options.log)
    return displays.note(str(warm(live.cache, log, source, **budget, **scope)))
