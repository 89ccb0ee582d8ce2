"""A verdict as JSON, and checking a saved one again."""

import json
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from workbench.agent.checking import Checker
from workbench.agent.evidence import CALCULATION, Claim, Evidence, Finding
from workbench.agent.verdict import Verdict
from workbench.config.agent import Source
from workbench.errors import InputError, first_line
from workbench.inputs import bytes_of
from workbench.outputs import write_output
from workbench.retrieval.library import Library

FORMAT = 1
_SIGNATURE = '{\n "workbench_trace"'


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def dumps(verdict: Verdict) -> bytes:
    """Without `facts`, which follow from the claims."""
    return _adapter(Verdict).dump_json(verdict, exclude={"facts"}, exclude_defaults=True, fallback=repr)


def loads(data: str | bytes) -> Verdict:
    verdict: Verdict = _adapter(Verdict).validate_json(data)
    return replace(verdict, facts=verdict.judged().facts)


def dump_findings(findings: list[Finding]) -> bytes:
    return _adapter(list[Finding]).dump_json(findings)


def load_findings(data: bytes) -> list[Finding]:
    return list(_adapter(list[Finding]).validate_json(data))


def _moved(verdict: Verdict, move: Callable[[str], str]) -> Verdict:
    def cited(one: Evidence) -> Evidence:
        return one if one.source in (CALCULATION, one.table) else replace(one, source=move(one.source))

    def claimed(claim: Claim) -> Claim:
        return replace(claim, finding=replace(claim.finding, evidence=tuple(map(cited, claim.finding.evidence))))

    return replace(verdict, claims=tuple(map(claimed, verdict.claims)))


def save(verdict: Verdict, path: Path) -> Path:
    """Sources are named relative to the file, so that both can be moved together."""
    portable = _moved(verdict, lambda source: Path(os.path.relpath(source, path.parent)).as_posix())
    record = {"workbench_trace": FORMAT, **json.loads(dumps(portable)), "trace": verdict.trace.to_dict()}
    write_output(path, json.dumps(record, ensure_ascii=False, indent=1, default=repr) + "\n", (".json",), _SIGNATURE)
    return path


def load(file: str | os.PathLike[str]) -> Verdict:
    """The verdict as it was saved, unchecked."""
    path = Path(file).expanduser()
    data = bytes_of(path)
    try:
        record = json.loads(data)
        if record.pop("workbench_trace") > FORMAT:
            raise ValueError("it comes from a newer release; upgrade semcache-workbench")
        verdict = _moved(loads(json.dumps(record)), lambda source: os.path.normpath(path.parent.absolute() / source))
        return replace(verdict, facts=verdict.judged().facts)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path.name} is not a saved trace: {first_line(error)}") from None


def recheck(saved: Verdict | str | os.PathLike[str]) -> Verdict:
    """Check a verdict's quotes against the sources as they are now, and arbitrate again. No tool or model runs.

    Freshness is that of the day of the verdict, so only a change in a source or in the trace flips it.
    """
    verdict = saved if isinstance(saved, Verdict) else load(saved)
    files = {one.source for claim in verdict.claims for one in claim.finding.evidence if Path(one.source).is_file()}
    contents = Library().contents([Source(path=file) for file in sorted(files)], {})
    return compared(verdict, verdict.judged(checker=Checker(contents, None)))


def compared(before: Verdict, now: Verdict) -> Verdict:
    """Checking again can take "verified" away, but never gives it, nor another answer."""
    if now.status != "verified" or (before.status, before.answer) == (now.status, now.answer):
        return now
    reason = before.reason if before.status != "verified" else f"the evidence no longer gives “{before.answer}”"
    return replace(now, status="manual_review", reason=reason, answer=None, proposal=now.answer)
