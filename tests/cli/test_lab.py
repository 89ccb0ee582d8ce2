"""`workbench lab`."""

import os
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import version

from helpers import ROOT


def test_lab_never_overwrites(workbench, tmp_path):
    workbench("lab", "here", "--no-start")
    (tmp_path / "here/notebooks/tour.ipynb").write_text("mine")
    (tmp_path / "here/data/support_log.csv").unlink()
    assert "Added 1 " in workbench("lab", "here", "--no-start")[1]
    assert (tmp_path / "here/notebooks/tour.ipynb").read_text() == "mine"


def test_the_tour_runs_from_a_wheel_outside_the_checkout(tmp_path):
    def run(*command, **options):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    venv.create(tmp_path / "env", symlinks=os.name != "nt")
    python = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", *tmp_path.glob("*.whl"))
    # The dependencies are borrowed from this environment, which saves gigabytes. Its link to the checkout is not.
    (next((tmp_path / "env").rglob("site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(tmp_path) in run(python, "-c", "import workbench; print(workbench.__file__)")
    run(python, "-m", "workbench", "lab", "--no-start")
    execute = """import nbclient, nbformat
book = nbformat.read("playground/notebooks/tour.ipynb", 4)
nbclient.execute(book, cwd="playground/notebooks", timeout=900)
print(nbformat.writes(book))"""
    shown = run(python, "-c", execute)
    assert shown.count("[Hit") == 3
    assert "Certified" in shown
    assert "It is in York." in shown
    assert (tmp_path / "playground/extensions/policies/semcache.yaml").exists()


def test_the_version_and_jupyters_options_need_nothing_before_them(workbench, tmp_path):
    assert workbench("--version")[1].strip() == version("semcache-workbench")
    assert workbench("lab", "--ip", "127.0.0.1", "--no-start")[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["playground"]
