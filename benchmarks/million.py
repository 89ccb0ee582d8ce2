"""A million entries beside ten thousand: time, recall, memory and opening; and a million orders' vector memory."""

import json
import random
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from statistics import median
from time import perf_counter

import faiss
import numpy as np

import crowd
from common import header, parser, row, rows_of, share
from workbench import SemanticCache
from workbench._core.vectors import Vectors
from workbench.cache.decision import Candidate

ANSWER = "Open Settings, choose Security, and follow the steps on the screen."
EDITS = [("I am a", "I'm a"), ("^As a", "Being a"), (r"\bdo I\b", "can I"), ("^", "Hello, "), ("$", " Thanks!")]
ASKED = 1000
# In a process of its own, so that its memory and its start are the cache's alone.
MEASURE = """import time; started = time.perf_counter()
import json, re, sys, workbench
cache = workbench.SemanticCache(sys.argv[1]); assert cache.get("Who is there?").cause != "degraded"
opened = time.perf_counter() - started
cache.prepare(); found = {}
for kind, questions in json.load(sys.stdin).items():
    found[kind] = []
    for question in questions:
        started = time.perf_counter(); result = cache.get(question, user="small" if kind == "small" else None)
        found[kind].append([time.perf_counter() - started, result.matched])
print(json.dumps([opened, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1e6, found]))"""
PATTERNS = """Where is|Has anyone shipped|Cancel|What did I pay for|Change the address of|Who signed for|Refund
|When was the packing done for|Show the items in|Add gift wrap to|Which carrier has|Send me the receipt for|Split
|Why was there a delay with|Return|How heavy is|Apply my coupon to|Was tax charged on|Speed up|Repeat"""


def filled(folder: Path, texts: list[str], vectors: Vectors) -> SemanticCache:
    cache = SemanticCache(folder, capacity=2 * len(texts))
    cache.clear() if len(cache) != len(texts) + 200 else None
    if not len(cache):
        places, embedders = {text: at for at, text in enumerate(texts)}, cache.decider.embedders
        embed = embedders.many
        embedders.many = lambda some: [vectors[places[t]] if t in places else embed([t])[0] for t in some]  # type: ignore
        for at in range(0, len(texts), 250_000):
            cache.put_many((text, ANSWER) for text in texts[at : at + 250_000])
        cache.put_many([(text, ANSWER) for text in texts[:200]], user="small")
    return cache


def exhaustive_hits(cache: SemanticCache, texts: list[str], vectors: Vectors, asked: list[str]) -> list[bool]:
    decider = cache.decider
    queries = decider.embedders.many(asked)
    best = faiss.ResultHeap(len(asked), 8, keep_max=True)
    for at in range(0, len(texts), 50_000):
        block = vectors[at : min(at + 50_000, len(texts))].astype(np.float32)
        scores, places = faiss.knn(np.array(queries, np.float32), block, 8, faiss.METRIC_INNER_PRODUCT)
        best.add_result(scores, places + at)
    best.finalize()
    return [
        bool(decider.decide(question, query, [Candidate(texts[at], vectors[at]) for at in places]).match)
        for question, query, places in zip(asked, queries, best.I, strict=True)
    ]


def reworded(texts: list[str], count: int, chance: random.Random) -> list[str]:
    edited = ([new for old, by in EDITS if (new := re.sub(old, by, text, count=1)) != text] for text in texts)
    return [chance.choice(next(edited)) for _ in range(count)]


def crowded(data: Path, scratch: Path, seed: int) -> None:
    everything = crowd.questions(data, 1_000_000 + ASKED)
    vectors = crowd.vectors_of(everything[:1_000_000], scratch / "vectors.npy")
    header("entries", "open, s", "peak GB", "ms: repeat, reworded, near, unrelated, all", "hits found", "small scope")
    for size in (10_000, 1_000_000):
        texts, chance = everything[:size], random.Random(seed)
        asked = {
            "repeat": chance.sample(texts, ASKED // 2),
            "reworded": reworded(chance.sample(texts, ASKED), ASKED, chance),
            "near": everything[-ASKED // 2 :],
            "unrelated": [line["a"] for line in chance.sample(rows_of(data / "pairs/medical.jsonl"), ASKED // 2)],
            "small": reworded(texts, 200, chance),
        }
        with filled(scratch / str(size), texts, vectors) as cache:
            wanted = exhaustive_hits(cache, texts, vectors, asked["reworded"] + asked["near"])
            wanted_small = exhaustive_hits(cache, texts[:200], vectors, asked["small"])
        with closing(sqlite3.connect(scratch / str(size) / "cache.sqlite")) as connection, connection:
            connection.execute("DELETE FROM wordings")  # of an earlier run
        command = [sys.executable, "-c", MEASURE, str(scratch / str(size))]
        opened, peak, found = json.loads(subprocess.check_output(command, input=json.dumps(asked), text=True))
        small, times = found.pop("small"), [*found.values(), [one for kind in found.values() for one in kind]]

        def recall(got: list[list[object]], hits: list[bool]) -> str:
            return share(sum(bool(one[1]) and hit for one, hit in zip(got, hits, strict=True)), sum(hits))

        medians = ", ".join(f"{median(seconds for seconds, _ in kind) * 1000:.2f}" for kind in times)
        recalls = recall(found["reworded"] + found["near"], wanted), recall(small, wanted_small)
        row(f"{size:,}", f"{opened:.1f}", f"{peak:.2f}", medians, *recalls)


def orders(scratch: Path) -> None:
    """Each order is asked about once, in one of 20 ways."""
    patterns, chance = [pattern.strip() for pattern in PATTERNS.split("|")], random.Random(0)
    with SemanticCache(scratch / "orders") as cache:
        cache.clear()
        started = perf_counter()
        for at in range(10**6, 2 * 10**6, 100_000):
            cache.put_many((f"{patterns[n % 20]} order #{n}?", f"Order {n}.") for n in range(at, at + 100_000))
        filling = perf_counter() - started
        asked = [
            (n, cache.get(f"{patterns[n % 20]} the order {n}?")) for n in chance.sample(range(10**6, 2 * 10**6), 5000)
        ]
        held = sum(len(partition.index) for partition in cache.store._indexes._loaded.values())  # type: ignore
    with closing(sqlite3.connect(scratch / "orders" / "cache.sqlite")) as connection:
        ((stored,),) = connection.execute("SELECT (SELECT count(*) FROM vectors) + (SELECT count(*) FROM shared)")
    header("orders", "to store, s", "vectors on disk", "in memory", "rewordings that hit", "another order's answer")
    wrong = sum(found.hit and found.answer != f"Order {n}." for n, found in asked)
    row("1,000,000", f"{filling:.0f}", stored, held, share(sum(found.hit for _, found in asked), len(asked)), wrong)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("scratch", type=Path, help="a folder with 4 GB free; what is in it is used again")
    options.add_argument("--seed", type=int, default=1)
    options.add_argument("--only", choices=["crowd", "orders"])
    given = options.parse_args()
    given.scratch.mkdir(exist_ok=True)
    if given.only != "orders":
        crowded(given.data, given.scratch, given.seed)
    if given.only != "crowd":
        orders(given.scratch)
