"""`workbench tune` and `workbench replay`."""

import json

import pytest

from helpers import DATA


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


@pytest.mark.parametrize(
    "arguments",
    [("tune", "missing.csv"), ("tune",), ("replay", DATA / "support_log.csv", "x"), ("nonsense",), ("tune", DATA)],
)
def test_bad_input_is_one_line(workbench, tmp_path, arguments):
    code, said, complaint = workbench(*arguments)
    assert (code, said, complaint.count("\n")) == (2, "", 1)
    assert list(tmp_path.iterdir()) == []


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
