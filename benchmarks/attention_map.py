"""The attention map in JupyterLab at 1,024 tokens: the time to show it, to switch head, and to move the strength."""

import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from common import header, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from jupyter import expect, jupyterlab

PREPARE = """import time, pandas
from workbench import AttentionLab
from workbench.notebook import AttentionView
lab = AttentionLab()
bias = lab.fit(pandas.read_json("data/chains.jsonl", lines=True)[:8], epochs=1)
triples = [(f"Firm {at // 3}", ["owner", "rival", "auditor"][at % 3], f"Firm {at + 1}") for at in range(74)]
started = time.perf_counter()
looked = lab.look("Who is the rival of the owner of Firm 0?", triples, bias=bias, answer="Firm 5")
print(len(looked.prompt.ids), round(time.perf_counter() - started, 1))"""
SWITCHES = """async widget => {
    const times = [], head = widget.querySelector("[aria-label=Head]");
    for (let move = 0; move < 40; move++) {
        const started = performance.now();
        const drawn = new Promise(done => new MutationObserver(done).observe(widget, {attributes: true}));
        head.value = (Number(head.value) + 1) % 9;
        head.dispatchEvent(new Event("change"));
        await drawn;
        await new Promise(painted => requestAnimationFrame(() => setTimeout(painted)));
        times.push(performance.now() - started);
        await new Promise(rested => setTimeout(rested, 100));
    }
    return times;
}"""


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, jupyterlab(Path(scratch), shutil.which("chromium")) as lab:
        lab.write("map.ipynb", PREPARE, "view = AttentionView(looked)\nview")
        lab.open("map.ipynb")
        tokens, running = lab.run("import time").inner_text().split()[-2:]
        lab.cell("view =").locator(".jp-InputPrompt").click()
        started = perf_counter()
        lab.page.keyboard.press("Control+Enter")
        lab.page.wait_for_function("document.querySelector('.wb-attention canvas')")
        shown = perf_counter() - started
        widget = lab.page.locator(".wb-attention")
        times = widget.evaluate(SWITCHES)
        started = perf_counter()
        widget.get_by_label("Strength").fill("0")
        lab.page.wait_for_function(
            "new Set([...document.querySelectorAll('.wb-pass .wb-reading')].map(one => one.textContent)).size == 1"
        )
        moved = perf_counter() - started
        expect(widget.locator(".wb-status")).to_be_empty()
    header("tokens", "the model's run", "showing the widget", "switching head: median (slowest)", "a new strength")
    row(tokens, f"{running} s", f"{shown:.2f} s", f"{median(times):.0f} ms ({max(times):.0f})", f"{moved:.2f} s")


if __name__ == "__main__":
    main()
