"""`workbench ask` and `workbench recheck`."""

from pathlib import Path
from typing import TYPE_CHECKING

from workbench.cli.tune import TrustCode

if TYPE_CHECKING:
    from workbench.agent.verdict import Verdict


def _report(verdict: "Verdict") -> int:
    print(f"{verdict.status}: {verdict.answer or verdict.reason}")
    quotes = [f"{one.place}: {' '.join(one.quote.split())}" for one in verdict.evidence]
    for line in filter(None, [verdict.review_summary, *quotes, *verdict.notes]):
        print(f"  {line}")
    return int(verdict.status != "verified")


def ask(
    question: str,
    /,
    *sources: Path,
    pack: Path | None = None,
    user: str | None = None,
    save: Path | None = None,
    folder: Path | None = None,
    trust_code: TrustCode = False,
) -> int:
    """Ask the agent. Exits with 1 unless the answer is verified.

    Parameters
    ----------
    question
        In quotation marks.
    sources
        Files and folders to answer from.
    pack
        A folder that has agent.yaml, or an exported YAML file.
    user
        See only what this user may read.
    save
        Write the trace to this JSON file.
    folder
        Where the index and the verdicts are kept.
    """
    from workbench.agent.agent import Agent

    with Agent(pack, sources, folder=folder, trust_code=trust_code) as agent:
        verdict = agent.ask(question, user=user)
    if save:
        verdict.save(save)
    return _report(verdict)


def recheck(trace: Path, /) -> int:
    """Check a saved trace against its sources and reviews as they are now. Exits with 1 unless it is verified.

    Parameters
    ----------
    trace
        A JSON file from `verdict.save` or `workbench ask --save`.
    """
    from workbench.agent import saved_traces

    return _report(saved_traces.recheck(trace))
