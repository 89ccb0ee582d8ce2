"""`%gaps COMMAND`."""

import argparse
from collections.abc import Callable
from functools import cache
from typing import Any

from IPython.display import display

from workbench.config.loading import TRUST_CODE_HELP
from workbench.errors import InputError
from workbench.gaps.gaps import Gaps
from workbench.gaps.probe import ProbeResult
from workbench.gaps.report import GapReport
from workbench.notebook import display as displays
from workbench.notebook.magics.arguments import Parser, assignments, check_name
from workbench.notebook.session import Session, live_lab, session


@cache
def _parser() -> Parser:
    parser = Parser("%gaps", description="Measure where a model fails, under this notebook's %semcache config.")

    def probe(handler: Callable[..., Any], name: str, summary: str) -> Callable[..., Any]:
        add = parser.command(handler, name, summary)
        add(
            "--on", metavar="SUBJECT", help="a model's name, a YAML file, a variable, or agent; default: the chat model"
        )
        add("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting for this run; may be repeated")
        add("-o", "--output", metavar="VAR", help="put the result in a variable")
        add("--trust-code", action="store_true", help=TRUST_CODE_HELP)
        return add

    add = probe(_determinism, "determinism", "The same prompts many times, alone and in batches.")
    add("prompts", nargs="?", help="a file or variable; default: built-in ones")
    add("--runs", type=int, default=10, help="of each prompt (default 10)")
    add("--most", type=int, default=20, help="prompts (default 20)")
    add("--cached", action="store_true", help="through an empty cache")
    add = probe(_bleed, "bleed", "Questions with and without an unrelated history or passage.")
    add("questions", nargs="?", help="a file or variable of questions that stand alone; default: built-in ones")
    add("--most", type=int, default=100, help="questions (default 100)")
    probe(_drift, "drift", "Coverage of a dated glossary and fact list.")(
        "glossary", help="term or question, answer, date"
    )
    add = probe(_hops, "hops", "Each hop alone, and the chain whole.")
    add("examples", help="a file or variable with question, triples and answer")
    add("--graph", help="a file or variable, for examples that have no triples")
    add("--most", type=int, default=50, help="chains (default 50)")
    add("--bias", action="store_true", help="answer in the attention lab, with its present bias")
    add = probe(_golden, "golden", "One subject on a golden set: right, wrong and unsure answers.")
    add("golden", help="a file or variable with question, answer, and optionally sources")
    add("-k", type=int, default=5, help="passages that count (default 5)")
    add = probe(
        _compare,
        "compare",
        "Two subjects on one golden set, pair by pair. --on is the old one, and --set changes the new.",
    )
    add("golden", help="a file or variable with question, answer, and optionally sources")
    add("new", nargs="?", help="a subject as for --on; default: the old one with the --set changes")
    add("-k", type=int, default=5, help="passages that count (default 5)")
    add("--judge", metavar="MODEL", help="a chat model that is asked in both orders")
    add("--log", help="real traffic to hold the set against")
    add = parser.command(_trace, "trace", "Open a chain of the last hops probe in the hop trace.")
    add("chain", nargs="?", type=int, default=1, help="its number, the worst first")
    add = parser.command(_report, "report", "Show all that has been measured.")
    add("file", nargs="?", help="save it too: .html, .json or .prom")
    add("--clear", action="store_true", help="start a new report")
    return parser


def run(line: str) -> None:
    options, live = _parser().read(line.strip() or "--help"), session()
    check_name(output := getattr(options, "output", None))
    found = options.handler(options, live)
    if isinstance(found, ProbeResult):
        _show(_kept(live).only(found.name))
    if output:
        live.shell.user_ns[output] = found


def _kept(live: Session) -> GapReport:
    live.report = live.report or GapReport()
    return live.report


def _show(report: GapReport) -> None:
    displays.show({"text/html": report._repr_html_(), "text/plain": repr(report)})


def _gaps(subject: str | None, changes: list[str], live: Session, trust_code: bool) -> Gaps:
    cache = live.cache
    gaps = Gaps(
        live.agent if (found := live.named(subject)) == "agent" else found,
        cache.config,
        folder=cache.folder / "gaps",
        trust_code=trust_code,
        **assignments(changes),
    )
    gaps.lookups, gaps.report = dict(cache.lookups), _kept(live)
    return gaps


def _determinism(options: argparse.Namespace, live: Session) -> ProbeResult:
    gaps = _gaps(options.on, options.set, live, options.trust_code)
    return gaps.determinism(live.named(options.prompts), runs=options.runs, most=options.most, cached=options.cached)


def _bleed(options: argparse.Namespace, live: Session) -> ProbeResult:
    return _gaps(options.on, options.set, live, options.trust_code).bleed(
        live.named(options.questions), most=options.most
    )


def _drift(options: argparse.Namespace, live: Session) -> ProbeResult:
    return _gaps(options.on, options.set, live, options.trust_code).drift(live.named(options.glossary))


def _hops(options: argparse.Namespace, live: Session) -> ProbeResult:
    if options.bias and not (live.lab and live.lab.bias):
        raise InputError("the attention lab has no bias yet: run %attention fit first")
    given = {"graph": live.named(options.graph), "most": options.most, "lab": live_lab() if options.bias else None}
    return _gaps(options.on, options.set, live, options.trust_code).hops(live.named(options.examples), **given)


def _golden(options: argparse.Namespace, live: Session) -> ProbeResult:
    return _gaps(options.on, options.set, live, options.trust_code).golden(live.named(options.golden), k=options.k)


def _compare(options: argparse.Namespace, live: Session) -> object:
    if not (options.new or options.set):
        raise InputError("say what is new: a second subject, or --set NAME=VALUE. For one subject, use %gaps golden")
    old = _gaps(options.on, [], live, options.trust_code)
    new = _gaps(options.new or options.on, options.set, live, options.trust_code)
    if options.set and not options.new and old.is_agent:
        raise InputError("--set changes a chat model's settings: compare an agent with another agent, or two exports")
    new.label = new.label or (", ".join(options.set) if not options.new else "")
    given = {"k": options.k, "judge": live.named(options.judge), "log": live.named(options.log)}
    found = old.compare(live.named(options.golden), new, **given)
    _show(GapReport([], found))
    return found


def _trace(options: argparse.Namespace, live: Session) -> None:
    from workbench.notebook.widgets.hop_trace import HopTrace

    if not (probe := _kept(live).latest.get("hops")):
        raise InputError("there is no chain yet: run %gaps hops first")
    if not 1 <= options.chain <= len(probe.chains):
        raise InputError(f"the chains are numbered 1 to {len(probe.chains)}")
    display(HopTrace(probe.chains[options.chain - 1]))


def _report(options: argparse.Namespace, live: Session) -> None:
    if options.file:
        displays.show(displays.note(f"Wrote {_kept(live).save(options.file)}."))
    if options.clear:
        live.report = None
    _show(_kept(live))
