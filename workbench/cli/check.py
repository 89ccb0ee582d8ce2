"""The command `workbench check`, which runs the pollution test and the gap probes for CI."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from workbench.cli.options import Switch, TrustCode
from workbench.errors import InputError, first_line


def check(
    config: Path,
    questions: Path | None = None,
    /,
    *,
    max_hits: int = 0,
    columns: str | None = None,
    determinism: Switch = False,
    bleed: Switch = False,
    prompts: Path | None = None,
    runs: int = 10,
    glossary: Path | None = None,
    chains: Path | None = None,
    graph: Path | None = None,
    golden: Path | None = None,
    against: str | None = None,
    judge: str | None = None,
    log: Path | None = None,
    call: str | None = None,
    baseline: Path | None = None,
    save: list[Path] | None = None,
    trust_code: TrustCode = False,
) -> int:
    """Check settings in CI, and exit with 1 on an alert or a regression. The default is --determinism --bleed.

    Parameters
    ----------
    config
        An exported YAML file. The probes measure its agent if it has one, and otherwise its chat model.
    questions
        Run the pollution test on this log or these pairs.
    max_hits
        The number of look-alikes that may get a wrong answer before the check fails.
    columns
        The column of QUESTIONS as text=NAME, if it is not recognised.
    determinism
        Check that a repeated prompt gets the same answer.
    bleed
        Check that unrelated context does not change an answer.
    prompts
        Your own questions for --determinism and --bleed.
    runs
        How often --determinism repeats each prompt.
    glossary
        Measure drift on these dated terms and facts.
    chains
        Measure the answers to these multi-hop questions.
    graph
        A file of triples, for chains that have none.
    golden
        Score the answers to these questions, alone or compared with --against.
    against
        The old version to compare with: a YAML file, or module:function.
    judge
        A chat model that compares the old and new answers, in both orders.
    log
        A log of real traffic, to see how well the golden set covers it.
    call
        Measure this module:function in place of the model.
    baseline
        An earlier report, saved as .json. A probe that gets worse than it fails the check.
    save
        Write the report as .html, .json or .prom. This option may be repeated.
    """
    from workbench.gaps.report import check_name

    for file in save or ():
        check_name(file)
    if against and not golden:
        raise InputError("--against needs --golden")
    if (judge or log) and not against:
        raise InputError("--judge and --log belong to a comparison: give --golden and --against too")

    pollution_failed = False
    if questions:
        pollution_failed = _run_pollution_test(config, questions, max_hits, columns, trust_code)
    if not (determinism or bleed or glossary or chains or golden):
        if questions and not (save or call or prompts or baseline):
            return int(pollution_failed)
        determinism = True
        bleed = True

    from workbench.gaps.gaps import Gaps

    subject = _import_function(call) if call else config
    gaps = Gaps(subject, config, baseline=baseline, trust_code=trust_code)
    if glossary:
        gaps.drift(glossary)
    if chains:
        gaps.hops(chains, graph=graph)
    if golden and against:
        is_file = ":" not in against or Path(against).exists()
        old = Gaps(Path(against) if is_file else _import_function(against), config, trust_code=trust_code)
        gaps.report.comparison = old.compare(golden, gaps, judge=judge, log=log)
    elif golden:
        gaps.golden(golden)
    if determinism:
        gaps.determinism(prompts, runs=runs)
    if bleed:
        gaps.bleed(prompts)
    print(gaps.report)
    for file in save or ():
        is_baseline = baseline is not None and file.resolve() == baseline.resolve()
        if is_baseline and gaps.report.alerts:
            print(f"Left {file} as it was, because a failed run must not become the baseline.")
        else:
            print(f"Wrote {gaps.report.save(file)}.")
    return int(pollution_failed or bool(gaps.report.alerts))


def _import_function(name: str) -> Any:
    sys.path.insert(0, "")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {name}: {first_line(error)}") from None


def _run_pollution_test(config: Path, questions: Path, max_hits: int, columns: str | None, trust_code: bool) -> bool:
    """Print the result, and return whether the test failed."""
    from workbench.config.loading import read_config
    from workbench.tuning.labels import read_labels
    from workbench.tuning.pollution import pollution

    settings = read_config(config, trust_code=trust_code)
    result = pollution(read_labels(questions, columns).texts, settings)
    failed = len(result.hits) > max_hits
    print(f"{'FAIL' if failed else 'ok'}  pollution: {result}")
    for probe in result.hits[:20]:
        print(f"  {probe.kind}: {probe.lookalike!r} gets the answer to {probe.question!r}")
    return failed
