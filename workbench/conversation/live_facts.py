"""Live facts. Trigger words call the user's lookup, and its value goes into the prompt with its date and source."""

import datetime
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from workbench.config.conversation import LiveFactSettings
from workbench.config.root import Config
from workbench.errors import InputError, first_line
from workbench.models.streaming import awaited

# A lookup takes the question. It returns a value, None, or a dict with `value` and optionally `date` and `source`.
Lookup = Callable[[str], Any]


class LiveFactResult(NamedTuple):
    """The result of one lookup.

    Attributes:
        line: The line for the prompt. It is empty if the lookup returned None.
        problem: Why the lookup failed, if it did.
    """

    line: str
    problem: str | None = None


def with_fact(config: Config, name: str, lookup: Lookup, triggers: str | Iterable[str], source: str | None) -> Config:
    """Return `config` with a live fact added or replaced.

    The triggers may be empty if the settings already name the fact, as they do after loading an export.

    Raises:
        InputError: `lookup` is not a function, or a new fact has no trigger words.
    """
    keywords = [triggers] if isinstance(triggers, str) else list(triggers)
    other_facts = [fact for fact in config.conversation.facts if fact.name != name]
    is_new = len(other_facts) == len(config.conversation.facts)
    if not callable(lookup) or (is_new and not keywords):
        raise InputError("a live fact needs a name, a function of the question, and trigger words")
    if not keywords:
        return config
    added = {"name": name, "when": {"keywords": keywords}, "source": source}
    return config.with_settings({"facts": [*other_facts, added]})


def look_up(fact: LiveFactSettings, lookup: Lookup | None, question: str) -> LiveFactResult:
    """Call `lookup`, or else the function that the settings name. A failure is reported in the result."""
    try:
        if lookup is None:
            if fact.lookup is None:
                raise LookupError("no function was added for it")
            lookup = pkgutil.resolve_name(fact.lookup)
        returned = awaited(lookup(question))
    except Exception as error:  # The model still answers, and is told that the value is unknown.
        line = f"{fact.name}: the present value could not be looked up. Say so, and do not guess."
        return LiveFactResult(line, f"the live fact “{fact.name}” failed: {first_line(error)}")
    fields = returned if isinstance(returned, Mapping) and "value" in returned else {"value": returned}
    if fields["value"] is None:
        return LiveFactResult("")
    date = fields.get("date") or datetime.date.today()
    source = fields.get("source") or fact.source or "a live lookup"
    return LiveFactResult(f"{fact.name} (as of {date}, from {source}): {fields['value']}")
