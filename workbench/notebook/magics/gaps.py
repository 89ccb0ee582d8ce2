"""The magic `%gaps COMMAND`, which runs the probes that measure where a model fails."""

import argparse
from collections.abc import Callable
from functools import cache
from typing import Any

from workbench.config.loading import TRUST_CODE_HELP
from workbench.errors import InputError
from workbench.gaps.gaps import Gaps
from workbench.gaps.probe import ProbeResult
from workbench.gaps.report import GapReport
from workbench.notebook import display
from workbench.notebook.magics.arguments import MagicParser, check_variable_name, parse_settings
from workbench.notebook.session import Session, current_session, live_lab

_GOLDEN_HELP = "a file or variable with question, answer, and optionally sources"
_TOP_K_HELP = "how many of the best passages count as retrieved (default 5)"


@cache
def _parser() -> MagicParser:
    parser = MagicParser("%gaps", description="Measure where a model fails, with the settings of %semcache config.")

    def add_probe(handler: Callable[..., Any], name: str, summary: str) -> Callable[..., Any]:
        add = parser.add_command(handler, name, summary)
        add(
            "--on",
            metavar="SUBJECT",
            help="what to test: a model's name, a YAML file, a variable or the word agent (default: the chat model)",
        )
        add("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting for this run; may be repeated")
        add("-o", "--output", metavar="VAR", help="put the result in a variable")
        add("--trust-code", action="store_true", help=TRUST_CODE_HELP)
        return add

    add = add_probe(_determinism, "determinism", "Measure whether the same prompt always gets the same answer.")
    add("prompts", nargs="?", help="a file or variable of prompts (default: built-in ones)")
    add("--runs", type=int, default=10, help="how often to ask each prompt (default 10)")
    add("--most", type=int, default=20, help="the maximum number of prompts (default 20)")
    add("--cached", action="store_true", help="ask through a cache that starts empty")

    add = add_probe(_bleed, "bleed", "Measure whether an unrelated earlier turn or passage changes the answers.")
    add("questions", nargs="?", help="a file or variable of questions that need no context (default: built-in ones)")
    add("--most", type=int, default=100, help="the maximum number of questions (default 100)")

    add = add_probe(_drift, "drift", "Measure how many of your terms and facts the model knows, by their date.")
    add("glossary", help="a file or variable with term or question, answer and date")

    add = add_probe(_hops, "hops", "Measure where the model fails on questions that combine several facts.")
    add("examples", help="a file or variable with question, triples and answer")
    add("--graph", help="a file or variable of facts, for examples that have no triples")
    add("--most", type=int, default=50, help="the maximum number of examples (default 50)")
    add("--bias", action="store_true", help="answer with the attention lab's model and its current bias")

    add = add_probe(_golden, "golden", "Count right, wrong and unsure answers on questions with known answers.")
    add("golden", help=_GOLDEN_HELP)
    add("-k", type=int, default=5, help=_TOP_K_HELP)

    add = add_probe(
        _compare,
        "compare",
        "Compare an old and a new setup on questions with known answers. --on is the old, and --set changes the new.",
    )
    add("golden", help=_GOLDEN_HELP)
    add("new", nargs="?", help="the new setup, given as for --on (default: the old one with the --set changes)")
    add("-k", type=int, default=5, help=_TOP_K_HELP)
    add("--judge", metavar="MODEL", help="a chat model that picks the better answer; it sees them in both orders")
    add("--log", help="a log of real questions, to check that the test questions resemble them")

    add = parser.add_command(_trace, "trace", "Show, step by step, one question of the last hops probe.")
    add("chain", nargs="?", type=int, default=1, help="its number; 1 is the worst (default 1)")

    add = parser.add_command(_report, "report", "Show all that has been measured.")
    add("file", nargs="?", help="also save the report, as .html, .json or .prom")
    add("--clear", action="store_true", help="start a new report")
    return parser


def run(line: str) -> None:
    """Run the command in `line`, and show its result."""
    options = _parser().parse_line(line.strip() or "--help")
    session = current_session()
    output = getattr(options, "output", None)
    check_variable_name(output)
    result = options.handler(options, session)
    if isinstance(result, ProbeResult):
        _show(_session_report(session).only(result.name))
    session.assign(output, result)


def _session_report(session: Session) -> GapReport:
    """Return the report that collects this notebook's measurements."""
    if session.report is None:
        session.report = GapReport()
    return session.report


def _show(report: GapReport) -> None:
    display.show({"text/html": report._repr_html_(), "text/plain": repr(report)})


def _build_gaps(subject_name: str | None, changes: list[str], session: Session, trust_code: bool) -> Gaps:
    """Return the probes of a subject, with the notebook's settings and live facts, and these NAME=VALUE changes."""
    subject = session.resolve(subject_name)
    if subject == "agent":
        subject = session.agent
    cache = session.cache
    gaps = Gaps(subject, cache.config, folder=cache.folder / "gaps", trust_code=trust_code, **parse_settings(changes))
    gaps.lookups = dict(cache.lookups)
    gaps.report = _session_report(session)
    return gaps


def _gaps_for(options: argparse.Namespace, session: Session) -> Gaps:
    return _build_gaps(options.on, options.set, session, options.trust_code)


def _determinism(options: argparse.Namespace, session: Session) -> ProbeResult:
    prompts = session.resolve(options.prompts)
    return _gaps_for(options, session).determinism(prompts, runs=options.runs, most=options.most, cached=options.cached)


def _bleed(options: argparse.Namespace, session: Session) -> ProbeResult:
    return _gaps_for(options, session).bleed(session.resolve(options.questions), most=options.most)


def _drift(options: argparse.Namespace, session: Session) -> ProbeResult:
    return _gaps_for(options, session).drift(session.resolve(options.glossary))


def _hops(options: argparse.Namespace, session: Session) -> ProbeResult:
    if options.bias and not (session.lab and session.lab.bias):
        raise InputError("the attention lab has no bias yet: run %attention fit first")
    examples = session.resolve(options.examples)
    graph = session.resolve(options.graph)
    lab = live_lab() if options.bias else None
    return _gaps_for(options, session).hops(examples, graph=graph, most=options.most, lab=lab)


def _golden(options: argparse.Namespace, session: Session) -> ProbeResult:
    return _gaps_for(options, session).golden(session.resolve(options.golden), k=options.k)


def _compare(options: argparse.Namespace, session: Session) -> object:
    if not (options.new or options.set):
        raise InputError("say what is new: a second subject, or --set NAME=VALUE. For one subject, use %gaps golden")
    old = _build_gaps(options.on, [], session, options.trust_code)
    new = _build_gaps(options.new or options.on, options.set, session, options.trust_code)
    if not options.new:
        if old.is_agent:
            raise InputError(
                "--set changes a chat model's settings: compare an agent with another agent, or two exports"
            )
        new.label = new.label or ", ".join(options.set)
    judge = session.resolve(options.judge)
    log = session.resolve(options.log)
    comparison = old.compare(session.resolve(options.golden), new, k=options.k, judge=judge, log=log)
    _show(GapReport([], comparison))
    return comparison


def _trace(options: argparse.Namespace, session: Session) -> None:
    from workbench.notebook.widgets.hop_trace import HopTrace

    probe = _session_report(session).latest.get("hops")
    if not probe:
        raise InputError("there is no chain yet: run %gaps hops first")
    if not 1 <= options.chain <= len(probe.chains):
        raise InputError(f"the chains are numbered 1 to {len(probe.chains)}")
    display.show_widget(HopTrace(probe.chains[options.chain - 1]))


def _report(options: argparse.Namespace, session: Session) -> None:
    if options.file:
        path = _session_report(session).save(options.file)
        display.show(display.note(f"Wrote {path}."))
    if options.clear:
        session.report = None
    _show(_session_report(session))
