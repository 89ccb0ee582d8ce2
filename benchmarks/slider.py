"""Time from a slider move to the next painted frame, in JupyterLab, with 100,000 labelled pairs."""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from common import header, parser, row, rows_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from jupyter import expect, jupyterlab

MOVES = """async slider => {
    const times = [];
    for (let move = 0; move < 200; move++) {
        const started = performance.now();
        slider.value = (move * 7) % slider.max;
        for (const kind of ["input", "change"]) slider.dispatchEvent(new Event(kind));
        await new Promise(painted => requestAnimationFrame(() => setTimeout(painted)));
        times.push(performance.now() - started);
    }
    return times;
}"""


def main() -> None:
    log, chance = rows_of(parser(__doc__).parse_args().data / "logs" / "banking77_train.jsonl"), random.Random(0)
    groups: dict[str, list[dict]] = {}
    for request in log:
        groups.setdefault(request["group"], []).append(request)
    drawn = (
        (a, chance.choice(groups[a["group"]] if chance.random() < 0.5 else log)) for a in chance.choices(log, k=10**5)
    )
    lines = (json.dumps({"a": a["text"], "b": b["text"], "same": a["group"] == b["group"]}) for a, b in drawn)
    with tempfile.TemporaryDirectory() as scratch, jupyterlab(Path(scratch), shutil.which("chromium")) as lab:
        (lab.folder / "pairs.jsonl").write_text("\n".join(lines))
        lab.write("slider.ipynb", "%load_ext workbench\n%semcache tune pairs.jsonl --no-learn")
        lab.open("slider.ipynb")
        started = perf_counter()
        tuner = lab.run("%semcache tune")
        expect(tuner.locator(".wb-drawn")).to_have_count(2)
        opened = perf_counter() - started
        expect(tuner).to_contain_text("of 100,000 requests")
        times = tuner.get_by_role("slider").evaluate(MOVES)
    header("pairs", "to open, s", "median move, ms", "slowest of 200 moves, ms")
    row("100,000", f"{opened:.0f}", f"{median(times):.1f}", f"{max(times):.1f}")


if __name__ == "__main__":
    main()
