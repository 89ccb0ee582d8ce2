"""The work of reading a file grows in proportion to its size, whatever is repeated in it."""

import gc
import random
import time
from contextlib import suppress

import docx
import pptx
import pytest
from openpyxl import Workbook

from workbench.errors import InputError
from workbench.retrieval.loading import read_file

GROWTH = 8
# Linear work gives a ratio of 8 and quadratic work one of 64.
ALLOWED_RATIO = 24
SMALL_FILE_TIME = 0.003  # CPU seconds
TOO_SHORT_TO_MEASURE = 0.06  # CPU seconds
PLAIN = [
    "\n",
    " ",
    " \n",
    "|",
    "| ",
    "|\n",
    "\t",
    "-",
    "#",
    "*",
    "1.",
    "a. ",
    "A\n\n",
    "。",
    "\u0301",
    "#\n",
    "a  1  2\n",
]
RUNS = {
    ".txt": ("", PLAIN),
    ".py": ("", ["\n", " ", "x = 1\n\n", "(", "def f(): pass\n"]),
    ".md": (
        "",
        ["\n", " \n", "|", "|\n", "<br>", "~", "~~a", "`", "[^1]", "> ", "- a\n", "a|b\n-|-\n1|2\n\n", "# a\n"],
    ),
    ".html": ("", ["\n", "<br>", "<br> ", "|", "<p>", "<sup>1", "<sup>1</sup>", "<li>a", "<i style='color:red'>a</i>"]),
    ".htm": ("<table><tr><th>a<th>b", ["<tr><td>a<td>1", "<td>1", "<tr>", "<tr><td rowspan=0>a", "<td colspan=9>a"]),
    ".markdown": ("---\na: b\n---\na|b\n-|-\n", ["a|1\n", "|", "|\n", "\n"]),
    ".rst": ("", ["\n", " ", "|", "a\n\n", "- a\n", "=", "*a* "]),
    ".csv": ("a,b\n", ["\n", ",", "|", ",\n", "x,1\n", "x\n", "x,y\n\nz,1\n", '""', " "]),
    ".tsv": ("", ["\n", "\t", "A\tb\tC\n", '"']),
    ".jsonl": ("", ["\n", " ", '{"a": 1}\n']),
}


def cpu_seconds(path):
    gc.disable()
    try:
        started = time.process_time()
        with suppress(InputError):
            read_file(path)
        return time.process_time() - started
    finally:
        gc.enable()


def grows_linearly(write, path, count):
    """Compare the CPU time for `count` parts with that for 8 times as many. Noise only adds time, so it tries again."""
    large_path = path.with_stem("large")
    write(path, count)
    write(large_path, GROWTH * count)
    for _ in range(3):
        large = cpu_seconds(large_path)
        if large < TOO_SHORT_TO_MEASURE or large < ALLOWED_RATIO * min(cpu_seconds(path), cpu_seconds(path)):
            return True
    return False


@pytest.mark.parametrize("suffix", RUNS)
def test_long_runs_and_random_mixtures_of_them_take_linear_time(tmp_path, suffix):
    opening, runs = RUNS[suffix]
    choose = random.Random(suffix)
    mixtures = ["".join(choose.choices(runs, k=3)) for _ in range(3)]
    slow = []
    for run in (*runs, *mixtures):

        def write(path, count, run=run):
            path.write_text(f"{opening or 'Start'}{run * count}End.", encoding="utf-8")

        # Each run gets about the same time, so a cheap one is repeated more often than a costly one.
        path = tmp_path / f"small{suffix}"
        count = 50
        write(path, count)
        while count < 3000 and min(cpu_seconds(path), cpu_seconds(path)) < SMALL_FILE_TIME:
            count *= 2
            write(path, count)
        if not grows_linearly(write, path, count):
            slow.append(run)
    assert slow == []


def write_json(path, count):
    path.write_text("[" + ", ".join(f'{{"key {number}": 1}}' for number in range(4 * count)) + "]")


def write_workbook(path, count):
    book = Workbook()
    for number in range(count):
        book.active.append([f"Row {number}", number] if number % 3 else [])
    book.active["XFD1"] = "Far away"
    book.save(path)


def write_word(path, count):
    file = docx.Document()
    paragraph = file.add_paragraph("Start")
    for row in file.add_table(count, 2).rows:
        paragraph.add_run("|\n").font.superscript = True
        row.cells[0].text = "|"
    file.save(path)


def write_slides(path, count):
    file = pptx.Presentation()
    slide = file.slides.add_slide(file.slide_layouts[6])
    slide.shapes.add_textbox(0, 0, 9, 9).text = "|\n\n" * count
    slide.shapes.add_table(count, 2, 0, 0, 9000, 9000).table.cell(0, 0).text = "Start"
    file.save(path)


@pytest.mark.parametrize(
    ("suffix", "write"),
    [(".json", write_json), (".xlsx", write_workbook), (".docx", write_word), (".pptx", write_slides)],
)
def test_structured_files_take_linear_time(tmp_path, suffix, write):
    assert grows_linearly(write, tmp_path / f"small{suffix}", 100)
