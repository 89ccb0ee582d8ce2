"""`workbench check`."""

from helpers import DATA


def test_check_fails_when_lookalikes_would_hit(workbench, tuned, tmp_path):
    from workbench.config.exporting import write_config

    write_config(tuned.config.changed({"cache.learned.relaxed.number": "skip"}), tmp_path / "lax.yaml")
    code, said, _ = workbench("check", "lax.yaml", DATA / "support_log.csv")
    assert (code, said[:4]) == (1, "FAIL")
    assert "gets the answer to" in said
