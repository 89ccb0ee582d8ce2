"""`workbench check`."""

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
    """Check settings for CI: exit with 1 on an alert or a regression. With no check named: determinism and bleed.

    Parameters
    ----------
    config
        An exported YAML file. The probes measure its agent if it has one, and otherwise its chat model.
    questions
        Run the pollution test on this log or these pairs.
    max_hits
        How many look-alikes may hit.
    columns
        text=NAME, if the column of QUESTIONS is not recognised.
    determinism
        Ask the same prompts many times.
    bleed
        Ask with and without unrelated context.
    prompts
        Your own questions for those two.
    runs
        Of each prompt, for determinism.
    glossary
        Measure drift on these dated terms and facts.
    chains
        Measure multi-hop questions.
    graph
        Triples, for chains that have none.
    golden
        Score the answers to these questions, alone or compared with --against.
    against
        The old YAML file, or module:function.
    judge
        A chat model that compares their answers in both orders.
    log
        Real traffic to hold the golden set against.
    call
        Measure this module:function in place of the model.
    baseline
        A report saved as .json, which no probe may fall behind.
    save
        Write the report: .html, .json or .prom. May be repeated.
    """
    from workbench.gaps.report import check_name

    for file in save or ():
        check_name(file)
    if against and not golden:
        raise InputError("--against needs --golden")
    if (judge or log) and not against:
        raise InputError("--judge and --log belong to a comparison: give --golden and --against too")
    failed = bool(questions) and _pollution(config, questions, max_hits, columns, trust_code)
    if not (determinism or bleed or glossary or chains or golden):
        if questions and not (save or call or prompts or baseline):
            return int(failed)
        determinism = bleed = True
    from workbench.gaps.gaps import Gaps

    subject = _imported(call) if call else config
    gaps = Gaps(subject, config, baseline=baseline, trust_code=trust_code)
    if glossary:
        gaps.drift(glossary)
    if chains:
        gaps.hops(chains, graph=graph)
    if golden and against:
        is_file = ":" not in against or Path(against).exists()
        old = Gaps(Path(against) if is_file else _imported(against), config, trust_code=trust_code)
        gaps.report.comparison = old.compare(golden, gaps, judge=judge, log=log)
    elif golden:
        gaps.golden(golden)
    if determinism:
        gaps.determinism(prompts, runs=runs)
    if bleed:
        gaps.bleed(prompts)
    print(gaps.report)
    for file in save or ():
        kept = gaps.report.alerts and baseline and file.resolve() == baseline.resolve()
        print(
            f"Left {file} as it was: a run that fails is no baseline." if kept else f"Wrote {gaps.report.save(file)}."
        )
    return int(failed or bool(gaps.report.alerts))


def _imported(name: str) -> Any:
    sys.path.insert(0, "")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {name}: {first_line(error)}") from None


def _pollution(config: Path, questions: Any, max_hits: int, columns: str | None, trust_code: bool) -> bool:
    from workbench.config.loading import read_config
    from workbench.tuning.labels import read_labels
    from workbench.tuning.pollution import pollution

    settings = read_config(config, trust_code=trust_code)
    found = pollution(read_labels(questions, columns).texts, settings)
    failed = len(found.hits) > max_hits
    print(f"{'FAIL' if failed else 'ok'}  pollution: {found}")
    for probe in found.hits[:20]:
        print(f"  {probe.kind}: {probe.lookalike!r} gets the answer to {probe.question!r}")
    return failed
