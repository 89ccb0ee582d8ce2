"""Verdicts and findings as JSON, as the journal and saved traces store them."""

from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from workbench.agent.evidence import Finding
from workbench.agent.verdict_record import AnyVerdict, VerdictRecord


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def dump_verdict(verdict: VerdictRecord) -> bytes:
    """Return the verdict as JSON, without `facts`, which follow from the claims."""
    return _adapter(VerdictRecord).dump_json(verdict, exclude={"facts"}, exclude_defaults=True, fallback=repr)


def load_verdict(data: str | bytes, verdict_class: type[AnyVerdict]) -> AnyVerdict:
    """Read what `dump_verdict` wrote. Raises `ValueError` for anything else."""
    kind: Any = verdict_class  # mypy does not know that a class is hashable.
    verdict: AnyVerdict = _adapter(kind).validate_json(data)
    return replace(verdict, facts=verdict.arbitrated().facts)


def dump_findings(findings: list[Finding]) -> bytes:
    """Return a tool's findings as JSON."""
    return _adapter(list[Finding]).dump_json(findings)


def load_findings(data: bytes) -> list[Finding]:
    """Read what `dump_findings` wrote."""
    return list(_adapter(list[Finding]).validate_json(data))
