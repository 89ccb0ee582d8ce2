import json
import os
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import version

import pytest

from helpers import DATA, ROOT
from workbench.cli import main


@pytest.fixture
def workbench(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code or 0, *capsys.readouterr()

    return run


def test_tune_then_replay_then_check(workbench, tmp_path):
    log = DATA / "support_log.csv"
    code, tuned, _ = workbench("tune", log, "-o", "out.yaml", "--no-learn")
    assert code == 0
    code, replayed, _ = workbench("replay", "out.yaml", log, "-o", "decisions.jsonl")
    assert replayed.partition(": ")[2].strip() in tuned
    decisions = [json.loads(line) for line in (tmp_path / "decisions.jsonl").read_text(encoding="utf-8").splitlines()]
    assert len(decisions) == 720
    assert f"of {sum(row['hit'] for row in decisions)} hits" in replayed
    assert workbench("check", "out.yaml", log)[0] == 0


def test_check_fails_when_lookalikes_would_hit(workbench, tuned, tmp_path):
    from workbench.config.exporting import write_config

    write_config(tuned.config.changed({"cache.learned.relaxed.number": "skip"}), tmp_path / "lax.yaml")
    code, said, _ = workbench("check", "lax.yaml", DATA / "support_log.csv")
    assert (code, said[:4]) == (1, "FAIL")
    assert "gets the answer to" in said


@pytest.mark.parametrize(
    "arguments",
    [("tune", "missing.csv"), ("tune",), ("replay", DATA / "support_log.csv", "x"), ("nonsense",), ("tune", DATA)],
)
def test_bad_input_is_one_line(workbench, tmp_path, arguments):
    code, said, complaint = workbench(*arguments)
    assert (code, said, complaint.count("\n")) == (2, "", 1)
    assert list(tmp_path.iterdir()) == []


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
    assert shown.count("[Hit") == 2
    assert "Certified" in shown
    assert "It is in York." in shown
    assert (tmp_path / "playground/extensions/policies/semcache.yaml").exists()


def test_an_output_never_destroys_the_user_s_file(workbench, tmp_path):
    labels = "a,b,same\nHow do I pay?,How can I pay?,1\n"
    (tmp_path / "labels.csv").write_text(labels)
    (tmp_path / "semcache.yaml").write_text("# mine")
    assert workbench("tune", "labels.csv", "-o", "labels.csv")[0] == 2
    assert "Kept the earlier semcache.yaml" in workbench("tune", "labels.csv")[2]
    assert workbench("tune", "labels.csv", "--max-wrong", "0.1")[0] == 0
    assert workbench("replay", "semcache.yaml", "labels.csv", "-o", "labels.csv")[0] == 2
    assert (tmp_path / "labels.csv").read_text() == labels
    assert [file.read_text() for file in tmp_path.glob("*.bak*")] == ["# mine"]


def test_ask_saves_a_trace_that_recheck_holds_to_its_source(workbench, tmp_path):
    (tmp_path / "a.txt").write_text("This Agreement is governed by the laws of Ohio.")
    code, said, _ = workbench(
        "ask", "Which law governs?", "a.txt", "--pack", str(ROOT / "extensions/contracts"), "--save", "t.json"
    )
    assert (code, said.splitlines()[0]) == (0, "verified: Ohio")
    assert workbench("recheck", "t.json")[0] == 0
    (tmp_path / "a.txt").write_text("This Agreement is governed by the laws of Iowa.")
    assert workbench("recheck", "t.json")[0] == 1
    assert workbench("recheck", "a.txt")[0] == 2


def test_the_version_and_jupyters_options_need_nothing_before_them(workbench, tmp_path):
    assert workbench("--version")[1].strip() == version("semcache-workbench")
    assert workbench("lab", "--ip", "127.0.0.1", "--no-start")[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["playground"]
