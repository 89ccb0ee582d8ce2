"""Time to load the extension, and from starting Python to a first semantic hit, with the models on disk."""

import subprocess
import sys
import tempfile
from statistics import median
from time import perf_counter

from common import header, parser, row, rows_of
from workbench import SemanticCache

LOAD = """import time, IPython
shell = IPython.InteractiveShell.instance()
started = time.perf_counter()
shell.run_line_magic("load_ext", "workbench")
print(time.perf_counter() - started)"""
HIT = """import sys, workbench
found = workbench.SemanticCache(sys.argv[1]).explain(sys.argv[2])
print(found.tier, found.reviews[-1].steps[-1].stage, "torch" in sys.modules, flush=True)"""
PAIRS = {
    "English": ("How tall is Mount Everest?", "What is the height of Mount Everest?"),
    "Chinese": ("如何重置密码？", "怎么重置我的密码"),
}
RUNS = 7


def first_hit(folder: str, question: str) -> float:
    started = perf_counter()
    with subprocess.Popen([sys.executable, "-c", HIT, folder, question], stdout=subprocess.PIPE, text=True) as process:
        said, took = process.stdout.readline().split(), perf_counter() - started
    if said != ["semantic", "meaning", "False"]:
        raise SystemExit(f"expected a hit through every stage and no torch, but got {said}")
    return took


def main() -> None:
    log = rows_of(parser(__doc__).parse_args().data / "logs" / "banking77_train.jsonl")
    header("step", "median s", "slowest s")
    times = {
        "`%load_ext workbench`": [float(subprocess.check_output([sys.executable, "-c", LOAD])) for _ in range(RUNS)]
    }
    with tempfile.TemporaryDirectory() as folder, SemanticCache(folder) as cache:
        cache.prepare()
        cache.put_many((text, "answer") for text in [*(line["text"] for line in log), *(a for a, _ in PAIRS.values())])
        for language, (_, asked) in PAIRS.items():
            times[f"first semantic hit, {language}"] = [first_hit(folder, asked) for _ in range(RUNS)]
    for step, runs in times.items():
        row(step, f"{median(runs):.3f}", f"{max(runs):.3f}")


if __name__ == "__main__":
    main()
