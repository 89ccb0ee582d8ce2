"""`workbench ask` and `workbench recheck`."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.agent.verdict import Verdict


def _report(verdict: "Verdict") -> int:
    print(f"{verdict.status}: {verdict.answer or verdict.reason}")
    for line in (*(f"{one.place}: {' '.join(one.quote.split())}" for one in verdict.evidence), *verdict.notes):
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

    with Agent(pack, sources, folder=folder) as agent:
        verdict = agent.ask(question, user=user)
    if save:
        verdict.save(save)
    return _report(verdict)


def recheck(trace: Path, /) -> int:
    """Check a saved trace against its sources as they are now, with no model. Exits with 1 unless it is verified.

    Parameters
    ----------
    trace
        A JSON file from `verdict.save` or `workbench ask --save`.
    """
    from workbench.agent import saved

    return _report(saved.recheck(trace))
