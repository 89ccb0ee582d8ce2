"""Reads a trace that `Verdict.save` wrote, and checks a verdict against its sources again."""

import json
import os
from dataclasses import replace
from pathlib import Path

from workbench._core.inputs import bytes_of
from workbench.agent.serialization import load_verdict
from workbench.agent.trace_writer import FORMAT, with_later_reviews, with_mapped_paths
from workbench.agent.verdict import Verdict
from workbench.agent.verification import EvidenceVerifier
from workbench.config.agent import SourceSettings
from workbench.errors import InputError, first_line
from workbench.retrieval.corpus import Corpus


def load(file: str | os.PathLike[str]) -> Verdict:
    """Read a saved verdict and add its later reviews. The evidence is not checked. Raises `InputError`."""
    path = Path(file).expanduser()
    data = bytes_of(path)
    try:
        record = json.loads(data)
        if record.pop("workbench_trace") > FORMAT:
            raise ValueError("it comes from a newer release; upgrade semcache-workbench")
        verdict = load_verdict(json.dumps(record), Verdict)
        verdict = with_mapped_paths(verdict, lambda source: os.path.normpath(path.parent.absolute() / source))
        verdict = replace(verdict, facts=verdict.arbitrated().facts)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path.name} is not a saved trace: {first_line(error)}") from None
    return with_later_reviews(verdict)


def recheck(saved: Verdict | str | os.PathLike[str]) -> Verdict:
    """Check a verdict's quotes against the sources as they are now, and arbitrate again. No tool or reader runs.

    Freshness is that of the day of the verdict. So only an overturn, or a change in a source or in the trace, can
    change the status.

    Args:
        saved: A verdict, or a file that `Verdict.save` wrote.

    Returns:
        The new verdict. It is verified only if the old one was, and with the same answer.

    Raises:
        InputError: The file cannot be read, or is not a saved trace.
    """
    verdict = with_later_reviews(saved) if isinstance(saved, Verdict) else load(saved)
    cited = {evidence.source for claim in verdict.claims for evidence in claim.finding.evidence}
    sources = [SourceSettings(path=source) for source in sorted(cited) if Path(source).is_file()]
    verifier = EvidenceVerifier(Corpus().contents(sources, {}), principals=None)
    return without_upgrade(verdict, verdict.arbitrated(verifier=verifier))


def without_upgrade(original: Verdict, rechecked: Verdict) -> Verdict:
    """Return `rechecked`, except that checking again never gains the status "verified", nor gives another answer.

    The arbiter's own decisions are compared, so that withdrawing a review cannot undo this.
    """
    old = original.with_review(None)
    new = rechecked.with_review(None)
    if new.status != "verified" or (old.status, old.answer) == (new.status, new.answer):
        return rechecked
    reason = old.reason
    if old.status == "verified":
        reason = f"the evidence no longer gives “{old.answer}”. Ask the question again"
    new = replace(new, status="manual_review", reason=reason, detail=old.detail, answer=None, proposal=new.answer)
    return new.with_review(rechecked.review, disputed=rechecked.disputed)
