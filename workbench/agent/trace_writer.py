"""Writes a verdict and its trace to a JSON file. `saved_traces.py` reads and rechecks such files."""

import json
import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from workbench._core.outputs import write_output
from workbench.agent.evidence import CALCULATION, Evidence
from workbench.agent.review_schema import FILE, open_journal, read_reviews
from workbench.agent.reviews import Reviews, stricter_review
from workbench.agent.serialization import dump_verdict
from workbench.agent.verdict_record import AnyVerdict, VerdictRecord

FORMAT = 1
# An existing file is overwritten only if it starts with this text.
_SIGNATURE = '{\n "workbench_trace"'


def write_trace(verdict: VerdictRecord, path: Path) -> Path:
    """Write the verdict. Sources and the journal are named relative to the file, so that all can move together."""
    verdict = with_later_reviews(verdict)
    portable = with_mapped_paths(verdict, lambda source: Path(os.path.relpath(source, path.parent)).as_posix())
    record = {"workbench_trace": FORMAT, **json.loads(dump_verdict(portable)), "trace": verdict.trace.to_dict()}
    write_output(path, json.dumps(record, ensure_ascii=False, indent=1, default=repr) + "\n", (".json",), _SIGNATURE)
    return path


def with_later_reviews(verdict: AnyVerdict) -> AnyVerdict:
    """Add the reviews that the verdict's journal has received since, if that journal is still there.

    An overturn that the verdict already carries is never lifted, because it may have come from an exported file.
    """
    folder = verdict.journal_folder
    if folder is None or not Path(folder, FILE).is_file():
        return verdict
    with closing(open_journal(Path(folder))) as database, database as connection:
        stored_reviews = read_reviews(connection)
    return stricter_review(verdict, Reviews([], stored_reviews).applied_to(verdict))


def with_mapped_paths(verdict: AnyVerdict, map_path: Callable[[str], str]) -> AnyVerdict:
    """Return the verdict with a function applied to the paths of its cited files and of its journal."""

    def map_evidence(evidence: Evidence) -> Evidence:
        # A row from a user's function has the function's name as both its source and its table.
        if evidence.source in (CALCULATION, evidence.table):
            return evidence
        return replace(evidence, source=map_path(evidence.source))

    claims = []
    for claim in verdict.claims:
        finding = replace(claim.finding, evidence=tuple(map(map_evidence, claim.finding.evidence)))
        claims.append(replace(claim, finding=finding))
    folder = map_path(verdict.journal_folder) if verdict.journal_folder else None
    return replace(verdict, claims=tuple(claims), journal_folder=folder)
