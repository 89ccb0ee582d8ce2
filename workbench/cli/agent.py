"""The commands `workbench ask` and `workbench recheck`, which print the agent's verdict."""

from pathlib import Path
from typing import TYPE_CHECKING

from workbench.cli.options import TrustCode

if TYPE_CHECKING:
    from workbench.agent.verdict import Verdict


def _print_verdict(verdict: "Verdict") -> int:
    """Print a verdict, and return the exit status."""
    print(f"{verdict.status}: {verdict.answer or verdict.reason}")
    quotes = [f"{evidence.place}: {' '.join(evidence.quote.split())}" for evidence in verdict.evidence]
    for line in filter(None, [verdict.review_summary, *quotes, *verdict.notes]):
        print(f"  {line}")
    return 0 if verdict.status == "verified" else 1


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
    """Ask the agent a question. Exits with 1 unless the answer is verified.

    Parameters
    ----------
    question
        The question, in quotation marks.
    sources
        The files and folders to answer from.
    pack
        A folder that has agent.yaml, or an exported YAML file.
    user
        Use only the sources that this user may read.
    save
        Write the trace to this JSON file.
    folder
        The folder that stores the index and the verdicts.
    """
    from workbench.agent.agent import Agent

    with Agent(pack, sources, folder=folder, trust_code=trust_code) as agent:
        verdict = agent.ask(question, user=user)
    if save:
        verdict.save(save)
    return _print_verdict(verdict)


def recheck(trace: Path, /) -> int:
    """Check a saved trace against its sources and reviews as they are now. Exits with 1 unless it is verified.

    Parameters
    ----------
    trace
        A JSON file from `verdict.save` or `workbench ask --save`.
    """
    from workbench.agent import saved_traces

    return _print_verdict(saved_traces.recheck(trace))
