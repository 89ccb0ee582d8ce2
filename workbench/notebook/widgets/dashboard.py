"""The cache's dashboard: the kernel's side."""

from datetime import datetime
from typing import Any

import traitlets

from workbench._core.html import shortened
from workbench.cache.cache import SemanticCache
from workbench.cache.invalidation import StoredEntry
from workbench.cache.report import Rate, Report
from workbench.cache.result import CAUSES
from workbench.charts.style import plain
from workbench.charts.traffic import lookup_chart, savings_chart
from workbench.models.answer_similarity import text_of
from workbench.notebook import display
from workbench.notebook.widgets.base import Widget, source

_PAGE = 25


def _rate(rate: Rate, form: str, of: str, none: str) -> tuple[str, str]:
    return ("unknown", none) if rate.value is None else (format(rate.value, form), f"of {rate.of:,} {of}")


def _tiles(report: Report) -> list[tuple[str, str, str, bool]]:
    """A label, a value, a detail, and whether it raises an alert."""
    hits, saved, alerts = report.hits, report.saved, report.alerts
    share = f"{sum(hits.values()) / report.lookups:.0%}" if report.lookups else "unknown"
    tiers = f"{hits['exact']:,} exact, {hits['semantic']:,} reworded, {hits['joined']:,} joined, of {report.lookups:,}"
    tokens = f"{saved.input_tokens + saved.output_tokens:,} tokens and {display.duration(saved.seconds)}"
    return [
        ("Hits", share, tiers if report.lookups else "no lookups in this time", False),
        ("Saved", f"${report.dollars:,.{2 if report.dollars >= 1 else 4}f}", tokens, False),
        ("Stale answers served", f"{report.stale:,}", "each marked as stale" if report.stale else "", False),
        ("Wrong hits", *_rate(report.wrong_hits, ".1%", "rated", "no hit has been rated"), "wrong_hits" in alerts),
        ("Drifted answers", *_rate(report.drifted, ".1%", "audited", "no hit has been audited"), "drifted" in alerts),
        ("Mean confidence", *_rate(report.confidence, ".2f", "rated", "no entry has one"), "confidence" in alerts),
    ]


def _charts(report: Report) -> list[Any]:
    starts = sorted(report.periods)

    def series(*prefixes: str) -> list[float]:
        return [sum(n for name, n in report.periods[start].items() if name.startswith(prefixes)) for start in starts]

    names = {
        "exact": "hit:exact",
        "reworded": "hit:semantic",
        "joined": "hit:joined",
        "miss": "miss:",
        "stale": "stale",
    }
    charts = (
        lookup_chart(starts, report.step, {name: series(prefix) for name, prefix in names.items()}),
        savings_chart(starts, report.step, series("saved:input_tokens", "saved:output_tokens")),
    )
    return [plain(chart) for chart in charts]


def entry_facts(entry: StoredEntry) -> str:
    def when(moment: float) -> str:
        return f"{datetime.fromtimestamp(min(moment, 2.5e11)):%Y-%m-%d %H:%M}"

    facts = [
        f"stored {when(entry.created)}",
        f"expires {when(entry.expires)}" if entry.expires else "never expires",
        *(f"{name} {value}" for name, value in (("user", entry.user), ("model", entry.model)) if value),
        *(f"key {key}" for key in entry.keys),
        *(f"tag {tag}" for tag in entry.tags),
        *(
            f"{n} {v:.2f}"
            for n, v in (("confidence", entry.confidence), ("similarity", entry.similarity))
            if v is not None
        ),
    ]
    return " · ".join(facts)


class Dashboard(Widget):
    """Figures over time, alerts, and the entries. `report` is what it shows."""

    _esm = source("parts.js", "dashboard.js")
    _css = source("widget.css", "tuner.css", "dashboard.css")

    view = traitlets.Dict().tag(sync=True)
    listing = traitlets.Dict().tag(sync=True)

    def __init__(self, cache: SemanticCache, hours: float = 1) -> None:
        self.cache, self.report = cache, cache.report(hours)
        self._hours = hours
        super().__init__()
        self._publish()

    def _publish(self) -> None:
        report, chat = self.report, self.cache.config.chat
        self.view = {
            "hours": self._hours,
            "place": f"{display.place(self.cache.place)} holds {report.entries:,}",
            "alerts": list(report.alerts.values()),
            "tiles": _tiles(report),
            "charts": _charts(report) if report.lookups else [],
            "misses": [(CAUSES.get(cause, cause), count) for cause, count in report.misses.items()],
            "latency": [
                (stage, f"{timed:,}", display.duration(median), display.duration(p95))
                for stage, (timed, median, p95) in report.latency.items()
            ],
            "prices": f"Money is at ${chat.input_price:g} and ${chat.output_price:g} per million tokens in and out.",
        }

    def _static(self) -> display.Bundle:
        lines = [("Entries:", f"{self.report.entries:,}")]
        lines += [
            (f"{label}:", f"{value} ({detail})" if detail else value) for label, value, detail, _ in _tiles(self.report)
        ]
        lines += [("▲ Alert:", alert) for alert in self.report.alerts.values()]
        notes = [f"The last {self._hours:g} h. {self.view['prices']}", f"Folder: {self.cache.place}"]
        return display.rows(lines, notes, self.marker, gap=" ")

    def _do_look(self, hours: float) -> None:
        self._hours, self.report = hours, self.cache.report(hours)
        self._publish()
        self._redraw_static()

    def _do_search(self, text: str, by: str, pages: int) -> None:
        which: Any = {"like": text, "similarity": 0.4} if by == "like" else {by: text.strip()}
        found = self.cache.entries(pages * _PAGE + 1, **which if text.strip() else {})
        rows = [
            {
                "id": entry.id,
                "question": shortened(entry.question, 400),
                "answer": shortened(text_of(entry.answer), 400),
                "facts": entry_facts(entry),
            }
            for entry in found[: pages * _PAGE]
        ]
        self.listing = {"rows": rows, "more": len(found) > len(rows)}

    def _do_delete(self, entry: int) -> str:
        gone = self.cache.invalidate(entry=entry)
        # The row stays until the next search. If the list closed up, a second click would delete the next entry.
        rows = [{**row, "deleted": True} if row["id"] == entry else row for row in self.listing["rows"]]
        self.listing = {**self.listing, "rows": rows}
        self._do_look(self._hours)
        return f"Deleted “{shortened(gone[0].question, 60)}”." if gone else "That entry was gone already."

    def __repr__(self) -> str:
        return f"<Dashboard of {self.report!r}>"
