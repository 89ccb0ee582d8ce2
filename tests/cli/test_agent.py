"""`workbench ask` and `workbench recheck`."""

from helpers import ROOT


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
