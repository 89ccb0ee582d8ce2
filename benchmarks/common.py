"""What the benchmarks share: the public data, and Markdown tables."""

import argparse
import json
from pathlib import Path
from typing import Any

from workbench.cache.decision import compare
from workbench.models.entailment import load_entailment_model
from workbench.text.tokenize import tokenize


def parser(about: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=about)
    made.add_argument("data", type=Path, help="the folder of public data sets; see docs/figures.md")
    return made


def forget() -> None:
    """Drop what the process remembers of earlier questions, which would flatter a timing."""
    for remembered in (compare, tokenize, load_entailment_model):
        remembered.cache_clear()


def rows_of(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}", flush=True)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def share(part: int, whole: int) -> str:
    return f"{part / whole:.1%} ({part:,} of {whole:,})" if whole else "none"
