"""Banking77's test log from an empty cache: untuned, tuned on its training log, and through stock GPTCache."""

import tempfile
from pathlib import Path
from time import perf_counter
from typing import Any

from common import forget, header, parser, row, rows_of, share
from peer import GptCache
from workbench import SemanticCache, tune
from workbench.config.root import Config


def replay(label: str, cache: Any, log: list[dict], tuning: str = "") -> None:
    """A miss is answered with its group. Each cache stores what its defaults let it."""
    right = hits = 0
    cache.get("Warm up.")
    started = perf_counter()
    for request in log:
        text, group = request["text"], request["group"]
        if isinstance(cache, SemanticCache):
            found = cache.ask(text, lambda _, group=group: group, model="intents")
            answer = found.answer if found.hit else None
        elif (answer := cache.get(text)) is None:
            cache.put(text, group)
        hits += answer is not None
        right += answer == request["group"]
    mean = (perf_counter() - started) / len(log) * 1000
    cache.close()
    row(label, tuning, share(right, len(log)), share(hits - right, hits), f"{mean:.2f}")


def ours(folder: Path, config: Config | None = None) -> SemanticCache:
    forget()
    cache = SemanticCache(folder, config)
    cache.prepare()
    return cache


def main() -> None:
    logs = parser(__doc__).parse_args().data / "logs"
    train, test = (rows_of(logs / f"banking77_{part}.jsonl") for part in ("train", "test"))
    header("cache", "tuning", "right hits, of requests", "wrong, of hits", "mean ms a request")
    with tempfile.TemporaryDirectory() as scratch:
        replay("defaults", ours(Path(scratch, "defaults")), test)
        replay("GPTCache stock", GptCache(Path(scratch, "stock"), tuned=False), test)
        replay("GPTCache hand-tuned", GptCache(Path(scratch, "tuned"), tuned=True), test)
        for size in (len(train), 3000, 1000, 200):
            started = perf_counter()
            tuning = tune(train[:size], max_wrong=0.05)
            verdict = "certified" if tuning.certified else f"not certified, asks for {tuning.more_labels:,} more"
            took = f"{perf_counter() - started:.0f} s, {verdict}"
            replay(f"tuned on {size:,} labels", ours(Path(scratch, str(size)), tuning.config), test, took)


if __name__ == "__main__":
    main()
