"""Median time of each kind of request, beside GPTCache with the same embedding model in the same run."""

import random
import tempfile
from collections import defaultdict
from collections.abc import Callable
from itertools import count, islice
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from common import forget, header, parser, row, rows_of
from peer import GptCache
from workbench import Result, SemanticCache
from workbench.models.embedder import Embedders

ANSWER = "Open Settings, choose Security, and follow the steps on the screen. " * 6
ROUNDS = 5
KINDS = ("repeat", "reworded hit", "plain miss", "near miss", "put")


def timed(action: Callable[..., Any], *given: Any) -> tuple[float, Any]:
    started = perf_counter()
    result = action(*given)
    return (perf_counter() - started) * 1000, result


def kind_of(result: Result, related: bool) -> str | None:
    if result.hit:
        return "repeat" if result.tier == "exact" else "reworded hit"
    if related:  # a near miss is one that similarity let through, and a later stage stopped
        return "near miss" if any(len(review.steps) > 1 for review in result.reviews) else None
    return "plain miss"


def measure(label: str, entries: list[str], related: list[str], unrelated: list[str], chinese: bool) -> None:
    """No question is asked twice of one cache, so nothing remembered from an earlier call is timed."""
    forget()
    with tempfile.TemporaryDirectory() as scratch:
        ours = SemanticCache(Path(scratch, "ours"))
        ours.prepare()
        ours.put_many((question, ANSWER) for question in entries)
        vectors = Embedders(ours.config.cache.embedders).many(entries)
        peers = {name: GptCache(Path(scratch, name), name == "tuned", chinese) for name in ("stock", "tuned")}
        for peer in peers.values():
            peer.fill(entries, ANSWER, vectors)
        for cache in (ours, *peers.values()):
            cache.get(unrelated[-1])
        times: dict[tuple[str, str], list[float]] = defaultdict(list)
        repeats = random.Random(0).sample(entries, 300)
        # In rounds, so that a slow spell of the machine falls on all three.
        for turn in range(ROUNDS):
            asked = []
            for questions, is_related in ((repeats, False), (related, True), (unrelated[:300], False)):
                for question in questions[turn::ROUNDS]:
                    took, result = timed(ours.get, question)
                    if kind := kind_of(result, is_related):
                        times[kind, "ours"].append(took)
                        asked.append((kind, question))
            for name, peer in peers.items():
                for kind, question in asked:
                    times[kind, name].append(timed(peer.get, question)[0])
            for name, cache in {"ours": ours, **peers}.items():
                times["put", name] += [timed(cache.put, text, ANSWER)[0] for text in unrelated[300:600][turn::ROUNDS]]
        for cache in (ours, *peers.values()):
            cache.close()
    for kind in KINDS:
        mine, stock, tuned = (median(times[kind, name]) for name in ("ours", "stock", "tuned"))
        theirs = (f"{took:.2f} ({took / mine:.1f}×)" for took in (stock, tuned))
        row(label, kind, len(times[kind, "ours"]), f"{mine:.3f}", *theirs)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sizes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    given = options.parse_args()

    def texts(name: str, field: str = "text") -> list[str]:
        return list(dict.fromkeys(line[field] for line in rows_of(given.data / name)))

    def unrelated(language: str) -> list[str]:
        return random.Random(0).sample(texts(f"retrieval/xquad_{language}/queries.jsonl"), 601)

    header("entries", "request", "timed", "ours, ms", "GPTCache stock, ms", "GPTCache hand-tuned, ms")
    real, related = texts("logs/banking77_train.jsonl"), texts("logs/banking77_test.jsonl")[:600]
    for size in given.sizes:
        grown = (f"{text} Ticket {turn}." if turn else text for turn in count() for text in real)
        measure(f"{size:,} English", list(islice(grown, size)), related, unrelated("en"), False)
    stored = texts("pairs/lcqmc.jsonl", "a")
    measure(f"{len(stored):,} Chinese", stored, texts("pairs/lcqmc.jsonl", "b")[:600], unrelated("zh"), True)


if __name__ == "__main__":
    main()
