"""Each feature through each interface, on an input of the usual size and on one ten times that.

A model that answers at once stands behind the cache, so that the times are the product's own.
"""

import contextlib
import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import httpx
from jupyter_client.manager import start_new_kernel

import crowd
import workbench as wb
from common import header, parser, row, rows_of
from gateway import KEY, server
from workbench.notebook import Dashboard, Tuner

Timed = Iterator[tuple[str, str, float]]
SETUP = "%load_ext workbench\n%semcache config folder=cache\ndef echo(question): return question"
model = wb.chat_model(lambda messages: "An answer of a usual length. " * 15)


def once(action: Callable[[], object]) -> float:
    started = perf_counter()
    action()
    return perf_counter() - started


def each(action: Callable[[Any], object], items: Iterable[Any]) -> float:
    return median(once(lambda item=item: action(item)) for item in items)  # type: ignore[misc]


def command(*words: str) -> float:
    run = [sys.executable, "-m", "workbench", *words]
    return once(lambda: subprocess.run(run, capture_output=True, check=words[0] not in ("check", "ask")))


def write(name: str, columns: list[str], rows: Iterable[Iterable[Any]]) -> None:
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *rows])


def cache_times(data: Path, scale: int, cell: Callable[[str], None]) -> Timed:
    texts = crowd.questions(data, 5000 * scale + 400)
    stored, new = texts[400:], texts[:400]
    cache = wb.SemanticCache("cache")
    cache.prepare()
    yield "fill 5,000 entries", "Python", once(lambda: cache.put_many((text, "An answer.") for text in stored))
    yield "a hit", "Python", each(cache.get, stored[:100])
    yield "a miss, stored", "Python", each(lambda text: cache.ask(text, str), new[:100])
    cell(SETUP)
    yield "a miss, stored", "magic", each(lambda text: cell(f"%%semcache --call echo\n{text}"), new[100:130])
    yield "a hit", "magic", each(lambda text: cell(f"%%semcache --call echo\n{text}"), new[100:130])
    yield "invalidate by likeness", "Python", once(lambda: cache.invalidate(like=stored[0]))
    yield "the dashboard", "magic", each(cell, ["%semcache stats"] * 3)
    board = Dashboard(cache)
    yield "search the entries", "widget", once(lambda: board._do_search("no such words", "containing", 1))
    yield "copy the cache", "command", command("copy", "cache", "copied")
    with contextlib.ExitStack() as running:
        port, _ = running.enter_context(server("/", sys.executable, "-m", "uvicorn", "gateway:upstream"))
        given = Path("c.yaml").absolute(), "--upstream", f"http://127.0.0.1:{port}/v1", "--cache", cache.place
        port, _ = running.enter_context(server("/readyz", sys.executable, "-m", "workbench", "serve", *given))
        client = running.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"authorization": f"Bearer {KEY}"})
        )
        turns = [{"role": role, "content": text * 5} for text in stored[: 5 * scale] for role in ("user", "assistant")]
        body = {"model": "m", "messages": [*turns, {"role": "user", "content": new[0]}]}
        yield (
            "a hit after 5 turns",
            "gateway",
            each(lambda _: client.post("/v1/chat/completions", json=body).raise_for_status(), range(50)),
        )


def tuning_times(data: Path, scale: int, cell: Callable[[str], None]) -> Timed:
    log = rows_of(data / "logs/banking77_train.jsonl")[-1000 * scale :]
    write("log.csv", ["text", "group"], (line.values() for line in log))
    yield "tune on 1,000 labels", "command", command("tune", "log.csv", "-o", "tuned.yaml")
    yield (
        "open the tuner on those, not learning",
        "widget",
        once(lambda: Tuner("log.csv", learn=False, cache=wb.SemanticCache("tuner"))),
    )
    yield "warm 100 answers from that log", "Python", once(lambda: wb.warm(wb.SemanticCache("warm"), "log.csv", str))
    yield "its pollution test", "command", command("check", "c.yaml", "log.csv")


def agent_times(data: Path, scale: int, cell: Callable[[str], None]) -> Timed:
    Path("docs").mkdir()
    for number, paper in enumerate(rows_of(data / "retrieval/scifact/corpus.jsonl")[: 100 * scale]):
        Path(f"docs/{number}.md").write_text(f"# {paper['title']}\n\n{paper['text']}", encoding="utf-8")
    asked = [f"What is known of {line['text']}" for line in rows_of(data / "retrieval/scifact/queries.jsonl")[:21]]
    agent = wb.Agent(folder="agent")
    yield "index 100 documents", "Python", once(lambda: (agent.add_sources("docs"), agent.search("cells")))
    yield "ask the agent", "Python", each(agent.ask, asked[:10])
    cell("%agent sources docs")
    yield "ask the agent", "magic", each(lambda text: cell(f"%agent {text}"), asked[10:20])
    yield "ask the agent", "command", command("ask", asked[20], "docs", "--folder", "agent")


def conversation_times(data: Path, scale: int, cell: Callable[[str], None]) -> Timed:
    said = [line["a"] for line in rows_of(data / "pairs/medical.jsonl")[::2]]
    cache, chat = wb.SemanticCache("chat", gate=True), wb.Conversation()
    for text in said[: 50 * scale]:
        chat.add(text, "An answer of a usual length. " * 15)
    chat.wait()
    yield (
        "a turn after 50, with gate and memory",
        "Python",
        each(lambda text: cache.ask(text, model, chat=chat), said[-20:]),
    )
    facts = rows_of(data / "retrieval/xquad_en/queries.jsonl")
    write(
        "facts.csv",
        ["question", "answer"],
        ({line["text"].strip(): line["answers"][0] for line in facts[: 100 * scale]}).items(),
    )
    yield "drift on 100 facts", "magic", once(lambda: cell("%gaps drift facts.csv --on echo"))
    yield (
        "drift on 100 facts",
        "command",
        command("check", "c.yaml", "--glossary", "facts.csv", "--call", "builtins:repr"),
    )
    yield "a golden set of 100", "Python", once(lambda: wb.Gaps(str).compare("facts.csv", str.upper))


def attention_times(data: Path, scale: int, cell: Callable[[str], None]) -> Timed:
    chains, lab = rows_of(data / "multihop/chains_test.jsonl"), wb.AttentionLab()
    triples = [triple for chain in chains for triple in chain["triples"]][: 15 * scale]
    yield (
        "a biased answer from 15 facts",
        "Python",
        each(lambda _: lab.answer(chains[0]["question"], triples, bias=wb.Bias("hop_decay")), range(1)),
    )


def main() -> None:
    parts = {
        "cache": cache_times,
        "tuning": tuning_times,
        "agent": agent_times,
        "conversation": conversation_times,
        "attention": attention_times,
    }
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    given, times = options.parse_args(), dict[tuple[str, str], list[float]]()
    data = given.data.resolve()
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            Path("c.yaml").write_text("format: 1")
            manager, client = start_new_kernel(cwd=scratch, env=os.environ.copy())

            def cell(code: str, client: Any = client) -> None:
                reply = client.execute_interactive(code, output_hook=lambda _: None)["content"]
                if reply["status"] != "ok":
                    raise SystemExit(f"{code} failed: {reply['evalue']}")

            cell(SETUP)
            for feature, interface, seconds in (one for name in given.only for one in parts[name](data, scale, cell)):
                times.setdefault((feature, interface), []).append(seconds)
            manager.shutdown_kernel(now=True)
    header("feature, at the usual size", "through", "usual", "ten times that")
    for names, both in times.items():
        row(*names, *(f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms" for seconds in both))


if __name__ == "__main__":
    main()
