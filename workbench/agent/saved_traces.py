"""Saved traces: writing a verdict to a file, reading it, and checking it again."""

import json
import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from workbench._core.inputs import bytes_of
from workbench._core.outputs import write_output
from workbench.agent import review_store
from workbench.agent.evidence import CALCULATION, Claim, Evidence
from workbench.agent.reviews import Reviews
from workbench.agent.serialization import dump_verdict, load_verdict
from workbench.agent.verdict import Verdict
from workbench.agent.verification import EvidenceVerifier
from workbench.config.agent import SourceSettings
from workbench.errors import InputError, first_line
from workbench.retrieval.corpus import Corpus

FORMAT = 1
_SIGNATURE = '{\n "workbench_trace"'


def with_later_reviews(verdict: Verdict) -> Verdict:
    """Add the reviews that the verdict's journal has received since, if that journal is still there.

    An overturn that the verdict already carries is never lifted, because it may have come from an exported file.
    """
    folder = verdict.journal_folder
    if folder is None or not Path(folder, review_store.FILE).is_file():
        return verdict
    with closing(review_store.Journal(Path(folder))) as opened:
        return stricter_review(verdict, Reviews([], opened.reviews()).applied_to(verdict))


def stricter_review(before: Verdict, now: Verdict) -> Verdict:
    """Return `now`, but in the review state of `before` where that one is an objection that `now` lacks."""
    if before.review_state in ("overturned", "disputed") and now.review_state != "overturned":
        return now.with_review(before.review, disputed=before.disputed)
    return now


def _moved(verdict: Verdict, move: Callable[[str], str]) -> Verdict:
    def cited(one: Evidence) -> Evidence:
        return one if one.source in (CALCULATION, one.table) else replace(one, source=move(one.source))

    def claimed(claim: Claim) -> Claim:
        return replace(claim, finding=replace(claim.finding, evidence=tuple(map(cited, claim.finding.evidence))))

    folder = verdict.journal_folder and move(verdict.journal_folder)
    return replace(verdict, claims=tuple(map(claimed, verdict.claims)), journal_folder=folder)


def save(verdict: Verdict, path: Path) -> Path:
    """Write the verdict. Sources and the journal are named relative to the file, so that all can move together."""
    verdict = with_later_reviews(verdict)
    portable = _moved(verdict, lambda source: Path(os.path.relpath(source, path.parent)).as_posix())
    record = {"workbench_trace": FORMAT, **json.loads(dump_verdict(portable)), "trace": verdict.trace.to_dict()}
    write_output(path, json.dumps(record, ensure_ascii=False, indent=1, default=repr) + "\n", (".json",), _SIGNATURE)
    return path


def load(file: str | os.PathLike[str]) -> Verdict:
    """Read a saved verdict and add its later reviews. The evidence is not checked. Raises `InputError`."""
    path = Path(file).expanduser()
    data = bytes_of(path)
    try:
        record = json.loads(data)
        if record.pop("workbench_trace") > FORMAT:
            raise ValueError("it comes from a newer release; upgrade semcache-workbench")
        verdict = load_verdict(json.dumps(record))
        verdict = _moved(verdict, lambda source: os.path.normpath(path.parent.absolute() / source))
        verdict = replace(verdict, facts=verdict.arbitrated().facts)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path.name} is not a saved trace: {first_line(error)}") from None
    return with_later_reviews(verdict)


def recheck(saved: Verdict | str | os.PathLike[str]) -> Verdict:
    """Check a verdict's quotes against the sources as they are now, and arbitrate again. No tool or reader runs.

    Freshness is that of the day of the verdict, so only an overturn or a change in a source or in the trace flips it.
    """
    verdict = with_later_reviews(saved) if isinstance(saved, Verdict) else load(saved)
    files = {one.source for claim in verdict.claims for one in claim.finding.evidence if Path(one.source).is_file()}
    contents = Corpus().contents([SourceSettings(path=file) for file in sorted(files)], {})
    return compared(verdict, verdict.arbitrated(checker=EvidenceVerifier(contents, None)))


def compared(before: Verdict, now: Verdict) -> Verdict:
    """Return `now`, except that checking again never gives the status "verified", nor another answer.

    The arbiter's own decisions are compared, so that withdrawing a review cannot undo this.
    """
    old = before.with_review(None)
    new = now.with_review(None)
    if new.status != "verified" or (old.status, old.answer) == (new.status, new.answer):
        return now
    reason = old.reason if old.status != "verified" else f"the evidence no longer gives “{old.answer}”"
    new = replace(new, status="manual_review", reason=reason, answer=None, proposal=new.answer)
    return new.with_review(now.review, disputed=now.disputed)
