import csv
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = ROOT / "data"
PACKS = ROOT / "extensions"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def rows_of(name):
    with (DATA / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def python(code, *arguments, **options):
    """Run code in a fresh process, and return what it printed."""
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def serving(command, url, log, **options):
    """Run a server on loopback until the block ends."""
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as server:
        try:
            for _ in range(1200):
                assert server.poll() is None, log.read_text()
                try:
                    urllib.request.urlopen(url, timeout=5).close()
                    break
                except OSError:
                    time.sleep(0.25)
            yield server
        finally:
            server.terminate()
            try:
                server.wait(20)
            except subprocess.TimeoutExpired:
                server.kill()


def files(folder, **texts):
    """Write files, with `_` for the dot before the suffix, and return the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / ".".join(name.rsplit("_", 1))).write_text(text, encoding="utf-8")
    return folder


def pdf_of(path, *pages, font="Helvetica", turned=False):
    """A PDF whose pages are lists of lines. An empty line leaves a gap."""
    from reportlab.pdfbase import cidfonts, pdfmetrics
    from reportlab.pdfgen.canvas import Canvas

    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("STSong-Light"))
    canvas = Canvas(str(path), pagesize=(700, 700))
    for lines in pages:
        canvas.setPageRotation(90 * turned)
        if turned:  # as a landscape page is made: the text is upright once the page is turned
            canvas.translate(700, 0)
            canvas.rotate(90)
        canvas.setFont(font, 12)
        for at, line in enumerate(lines):
            canvas.drawString(60, 620 - 16 * at, line)
        canvas.showPage()
    canvas.save()
    return path
