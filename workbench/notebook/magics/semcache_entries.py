"""The `%semcache` commands that inspect, rate, delete and add cache entries."""

import argparse
from functools import partial
from typing import Any

from workbench._core.html import shortened
from workbench.cache.cache import SemanticCache
from workbench.cache.invalidation import StoredEntry
from workbench.errors import InputError
from workbench.notebook import display
from workbench.notebook.cache_display import describe_entry
from workbench.notebook.magics.arguments import (
    MagicParser,
    check_variable_name,
    fill_options,
    given_options,
    late_bound_function,
    reject_unfilled,
)
from workbench.notebook.magics.semcache_cell import resolve_upstream
from workbench.notebook.session import Session

_MAX_LISTED = 20
_TEXT_FILTERS = ("key", "tag", "like", "containing", "user", "model")
_MONTH_HOURS = 720
_FORMAT_HELP = "replace {name} in the options by that variable's value"


def add_commands(parser: MagicParser) -> None:
    """Add this module's commands to `%semcache`."""
    add = parser.add_command(_stats, "stats", "Open the dashboard: hits, savings, alerts and the cached entries.")
    add("--hours", type=float, help="how far back to look (default: as far as there are lookups, up to 30 days)")
    add("-o", "--output", metavar="VAR", help="put the widget in a variable; VAR.report has its figures")

    add = parser.add_command(_track, "track", "Stop using a cached answer as soon as the data behind it changes.")
    add("kind", help="a kind of record, such as order; or knowledge or model, whose function takes no argument")
    add("function", help="the name of a function that takes a record's id and returns its current version")

    add = parser.add_command(_invalidate, "invalidate", "Delete the cached answers that match all the given options.")
    add("--key", help="about this record, such as order:48213")
    add("--tag", help="with this tag")
    add("--like", metavar="QUESTION", help="similar to this question")
    add("--similarity", type=float, help="the lowest similarity for --like, from 0 to 1 (default 0.8)")
    add("--containing", metavar="TEXT", help="with this text in the question or the answer")
    add("--user", help="of this user")
    add("--model", help="from this model")
    add("--entry", type=int, nargs="+", metavar="ID", help="with one of these ids")
    add("--dry-run", action="store_true", help="list the entries, and delete nothing")
    add("--format", action="store_true", help=_FORMAT_HELP)

    add = parser.add_command(_erase, "erase", "Delete everything about a user: answers, history, memory and verdicts.")
    add("--user", required=True, help="the user to erase")
    add("--format", action="store_true", help=_FORMAT_HELP)

    parser.add_command(partial(_rate, right=True), "right", "Mark the last answer as right.")
    parser.add_command(partial(_rate, right=False), "wrong", "Mark the last answer as wrong, so it is not used again.")

    add = parser.add_command(_recheck, "recheck", "Delete cached answers that the agent's sources no longer support.")
    add("--renew", action="store_true", help="replace those answers by the agent's, instead of deleting them")
    add("--tag", help="check only entries with this tag")

    add = parser.add_command(_warm, "warm", "Fill the cache with answers to the most frequent questions of a log.")
    add("log", help="a file, or the name of a DataFrame or list")
    add("--calls", type=int, default=100, help="the maximum number of answers to fetch (default 100)")
    add("--dollars", type=float, help="the maximum amount to spend")
    add("--call", metavar="FUNC", help="your own function, as in %%%%semcache --call")
    add("--model", help="the model, as in %%%%semcache --model")
    add("--follow-ups", action="store_true", help="also learn which question follows which, to fetch it in advance")


def _stats(options: argparse.Namespace, session: Session) -> None:
    from workbench.notebook.widgets.dashboard import Dashboard

    check_variable_name(options.output)
    hours = _hours_with_traffic(session.cache) if options.hours is None else options.hours
    dashboard = Dashboard(session.cache, hours)
    session.assign(options.output, dashboard)
    display.show_widget(dashboard)


def _hours_with_traffic(cache: SemanticCache) -> int:
    """Return the shortest of an hour, a day, a week and a month that holds all lookups of the last month."""
    monthly_lookups = cache.report(_MONTH_HOURS).lookups
    for hours in (1, 24, 168):
        if cache.report(hours).lookups >= monthly_lookups:
            return hours
    return _MONTH_HOURS


def _track(options: argparse.Namespace, session: Session) -> display.Bundle:
    session.cache.track(options.kind, late_bound_function(options.function, session.variables))
    return display.note(
        f"Tracking {options.kind}: a cached answer is used only while {options.function} returns the same version."
    )


def _entry_table(entries: list[StoredEntry], summary: str) -> display.Bundle:
    lines = [(str(entry.id), shortened(entry.question), describe_entry(entry)) for entry in entries[:_MAX_LISTED]]
    if len(entries) > _MAX_LISTED:
        summary += f" The first {_MAX_LISTED} are listed."
    return display.rows(lines, [summary])


def _invalidate(options: argparse.Namespace, session: Session) -> display.Bundle:
    reject_unfilled(options, "key", "tag", "user")
    fill_options(options, session.variables, *_TEXT_FILTERS)
    filters = given_options(options, *_TEXT_FILTERS, "similarity", "entry")
    entries = session.cache.invalidate(dry_run=options.dry_run, **filters)
    verb = "Would delete" if options.dry_run else "Deleted"
    return _entry_table(entries, f"{verb} {display.counted(len(entries), 'entry', 'entries')}.")


def _erase(options: argparse.Namespace, session: Session) -> display.Bundle:
    reject_unfilled(options, "user")
    fill_options(options, session.variables, "user")
    if not options.user.strip():
        raise InputError("--user is empty: give the name of the user to erase")
    erased = session.erase_user(options.user)
    counts = ", ".join(f"{name}: {count:,}" for name, count in erased._asdict().items())
    return display.note(
        f"Erased the user's data, with their history and memory ({counts}). "
        "Cell outputs, variables and exported files are unchanged."
    )


def _rate(_options: argparse.Namespace, session: Session, *, right: bool) -> display.Bundle:
    if session.last_ask is None:
        raise InputError("nothing has been asked yet: run a %%semcache cell first")
    return display.note(session.cache.feedback(session.last_ask.result, right))


def _recheck(options: argparse.Namespace, session: Session) -> display.Bundle:
    if not session.agent.settings.sources:
        raise InputError("the agent has no sources to check against: add some with %agent sources")
    filters: dict[str, Any] = {"tag": options.tag} if options.tag else {}
    outcome = session.cache.recheck(session.agent, renew=options.renew, **filters)
    return _entry_table(outcome.dropped + outcome.renewed, f"{outcome}.")


def _warm(options: argparse.Namespace, session: Session) -> display.Bundle:
    from workbench.tuning.warm import warm

    options.base_url = None
    options.ignore = []
    upstream, scope = resolve_upstream(options, session, {"params": {}, "history": []})
    limits = {"calls": options.calls, "dollars": options.dollars, "follow_ups": options.follow_ups}
    return display.note(str(warm(session.cache, session.resolve(options.log), upstream, **limits, **scope)))
