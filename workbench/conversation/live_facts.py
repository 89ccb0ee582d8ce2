"""Live facts: trigger words call the user's lookup, and its value enters the prompt with its date and source."""

import datetime
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from workbench.config.conversation import LiveFactSettings
from workbench.config.root import Config
from workbench.errors import InputError, first_line
from workbench.models.streaming import awaited

Lookup = Callable[[str], Any]


class Looked(NamedTuple):
    """`line` is for the prompt. It is empty if the lookup has nothing to say."""

    line: str
    problem: str | None = None


def with_fact(config: Config, name: str, lookup: Lookup, triggers: str | Iterable[str], source: str | None) -> Config:
    words = [triggers] if isinstance(triggers, str) else list(triggers)
    others = [fact for fact in config.conversation.facts if fact.name != name]
    if not callable(lookup) or (not words and len(others) == len(config.conversation.facts)):
        raise InputError("a live fact needs a name, a function of the question, and trigger words")
    added = {"name": name, "when": {"keywords": words}, "source": source}
    return config.with_settings({"facts": [*others, added]}) if words else config


def look_up(fact: LiveFactSettings, own: Lookup | None, question: str) -> Looked:
    """A lookup takes the question. It gives a value, None, or a dict of `value` and optionally `date` and `source`."""
    try:
        if own is None and fact.lookup is None:
            raise LookupError("no function was added for it")
        found = awaited((own or pkgutil.resolve_name(fact.lookup or ""))(question))
    except Exception as error:
        unknown = f"{fact.name}: the present value could not be looked up. Say so, and do not guess."
        return Looked(unknown, f"the live fact “{fact.name}” failed: {first_line(error)}")
    parts = found if isinstance(found, Mapping) and "value" in found else {"value": found}
    if parts["value"] is None:
        return Looked("")
    day, source = parts.get("date") or datetime.date.today(), parts.get("source") or fact.source or "a live lookup"
    return Looked(f"{fact.name} (as of {day}, from {source}): {parts['value']}")
