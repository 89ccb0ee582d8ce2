"""The widget of `%semcache stats`: a cache's figures over time, its alerts, and its entries."""

from typing import Any, NamedTuple

import traitlets

from workbench._core.html import shortened
from workbench.cache.cache import SemanticCache
from workbench.cache.report import Rate, Report
from workbench.cache.result import CAUSES
from workbench.charts.style import to_json_values
from workbench.charts.traffic import lookup_chart, savings_chart
from workbench.models.answer_similarity import text_of
from workbench.notebook import display
from workbench.notebook.cache_display import STEP_LABELS, describe_entry
from workbench.notebook.widgets.base import BaseWidget, read_static

_PAGE_SIZE = 25
# For each series of the lookup chart, the prefix of the counters that it adds up.
_LOOKUP_COUNTERS = {
    "exact": "hit:exact",
    "semantic": "hit:semantic",
    "joined": "hit:joined",
    "miss": "miss:",
    "stale": "stale",
}
# What the user can do about an alert, and about the misses of a cause.
_ALERT_ADVICE = {
    "wrong_hits": "Run %semcache tune to choose a safer threshold.",
    "drifted": "Shorten the setting ttl, or use %semcache track.",
    "confidence": "Users rated answers as wrong; check them in the Entries tab.",
}
_MISS_ADVICE = {
    "differs": "%semcache explain QUESTION shows how",
    "live": "cached only with --ttl or %semcache track",
    "personal": "pass --user to cache these",
    "action": "your function runs each time",
}


class _Tile(NamedTuple):
    label: str
    value: str
    detail: str
    has_alert: bool = False


def _hits_tile(report: Report) -> _Tile:
    if not report.lookups:
        return _Tile("Hits", "unknown", "no questions were asked in this period")
    hits = report.hits
    detail = (
        f"of {display.counted(report.lookups, 'question')}: {hits['exact']:,} repeated, {hits['semantic']:,} reworded"
    )
    if hits["joined"]:
        detail += f", {hits['joined']:,} shared a running call"
    return _Tile("Hits", f"{sum(hits.values()) / report.lookups:.0%}", detail)


def _savings_tile(report: Report) -> _Tile:
    saved = report.saved
    dollars = f"${report.dollars:,.2f}" if report.dollars >= 1 else f"${report.dollars:.4f}"
    return _Tile(
        "Saved", dollars, f"{saved.input_tokens + saved.output_tokens:,} tokens and {display.duration(saved.seconds)}"
    )


def _rate_tile(label: str, rate: Rate, has_alert: bool, *, spec: str, counted: str, hint: str) -> _Tile:
    """Return the tile of a measured rate. If nothing was measured, it shows the `hint` on how to begin."""
    if rate.value is None:
        return _Tile(label, "unknown", hint, has_alert)
    return _Tile(label, format(rate.value, spec), f"of {rate.of:,} {counted}", has_alert)


def _tiles(report: Report) -> list[_Tile]:
    alerts = report.alerts
    return [
        _hits_tile(report),
        _savings_tile(report),
        _Tile("Stale answers served", f"{report.stale:,}", "outdated, and served while a new one was fetched"),
        _rate_tile(
            "Wrong hits",
            report.wrong_hits,
            "wrong_hits" in alerts,
            spec=".1%",
            counted="rated by users",
            hint="press Right or Wrong under a hit to measure this",
        ),
        _rate_tile(
            "Drifted answers",
            report.drifted,
            "drifted" in alerts,
            spec=".1%",
            counted="compared with a new answer",
            hint="set audit=0.01 to compare 1% of hits with a new answer",
        ),
        _rate_tile(
            "Mean confidence",
            report.confidence,
            "confidence" in alerts,
            spec=".2f",
            counted="rated by users; 1 is best",
            hint="no entry has been rated yet",
        ),
    ]


def _alert_lines(report: Report) -> list[str]:
    return [display.dotted(text, _ALERT_ADVICE.get(name)) for name, text in report.alerts.items()]


def _charts(report: Report) -> list[Any]:
    starts = sorted(report.periods)

    def series(*prefixes: str) -> list[float]:
        """Return, for each period, the sum of the counters that have one of these prefixes."""
        totals: list[float] = []
        for start in starts:
            totals.append(sum(count for name, count in report.periods[start].items() if name.startswith(prefixes)))
        return totals

    lookups = lookup_chart(starts, report.step, {name: series(prefix) for name, prefix in _LOOKUP_COUNTERS.items()})
    savings = savings_chart(starts, report.step, series("saved:input_tokens", "saved:output_tokens"))
    return [to_json_values(lookups), to_json_values(savings)]


class Dashboard(BaseWidget):
    """Shows a cache's hits, savings and alerts over time, and lets the user search and delete its entries.

    Args:
        cache: The cache to show.
        hours: How far back to look at first.

    Attributes:
        report: The figures that are shown.

    Raises:
        InputError: If `hours` is not positive, or is longer than the statistics are kept.
    """

    _esm = read_static("common.js", "dashboard.js")
    _css = read_static("widget.css", "tuner.css", "dashboard.css")

    view = traitlets.Dict().tag(sync=True)
    listing = traitlets.Dict().tag(sync=True)

    def __init__(self, cache: SemanticCache, hours: float = 1) -> None:
        self.cache = cache
        self.report = cache.report(hours)
        self._hours = hours
        super().__init__()
        self._publish()

    def _publish(self) -> None:
        report = self.report
        chat = self.cache.config.chat
        entries = display.counted(report.entries, "entry", "entries")
        self.view = {
            "hours": self._hours,
            "summary": f"{entries} in {display.relative_path(self.cache.place)}",
            "alerts": _alert_lines(report),
            "tiles": _tiles(report),
            "charts": _charts(report) if report.lookups else [],
            "misses": [
                (CAUSES.get(cause, cause), _MISS_ADVICE.get(cause), count) for cause, count in report.misses.items()
            ],
            "latency": [
                (STEP_LABELS.get(step, step), f"{count:,}", display.duration(median), display.duration(p95))
                for step, (count, median, p95) in report.latency.items()
            ],
            "prices": (
                f"Savings assume ${chat.input_price:g} per million input tokens and ${chat.output_price:g} per million "
                "output tokens. The settings input_price and output_price change that."
            ),
        }

    def _static_view(self) -> display.Bundle:
        lines = [("Entries:", f"{self.report.entries:,}")]
        lines += [(f"{tile.label}:", f"{tile.value} ({tile.detail})") for tile in _tiles(self.report)]
        lines += [("▲ Alert:", alert) for alert in _alert_lines(self.report)]
        notes = [f"The last {self._hours:g} h. {self.view['prices']}", f"Folder: {self.cache.place}"]
        return display.rows(lines, notes, self.marker, gap=" ")

    def _do_refresh(self, hours: float) -> None:
        self.report = self.cache.report(hours)
        self._hours = hours
        self._publish()
        self._redraw_static_view()

    def _do_search(self, text: str, by: str, pages: int) -> None:
        """List the first pages of the entries that match the text. `by` is a keyword of `SemanticCache.entries`."""
        filters: dict[str, Any] = {}
        if text.strip():
            filters = {"like": text, "similarity": 0.4} if by == "like" else {by: text.strip()}
        limit = pages * _PAGE_SIZE
        entries = self.cache.entries(limit + 1, **filters)
        rows = [
            {
                "id": entry.id,
                "question": shortened(entry.question, 400),
                "answer": shortened(text_of(entry.answer), 400),
                "facts": describe_entry(entry),
            }
            for entry in entries[:limit]
        ]
        self.listing = {"rows": rows, "more": len(entries) > limit}

    def _do_delete(self, entry: int) -> str:
        deleted = self.cache.invalidate(entry=entry)
        # The row stays until the next search. If the list closed up, a second click would delete the next entry.
        rows = [{**row, "deleted": True} if row["id"] == entry else row for row in self.listing["rows"]]
        self.listing = {**self.listing, "rows": rows}
        self._do_refresh(self._hours)
        return f"Deleted “{shortened(deleted[0].question, 60)}”." if deleted else "That entry was already deleted."

    def __repr__(self) -> str:
        return f"<Dashboard of {self.report!r}>"
