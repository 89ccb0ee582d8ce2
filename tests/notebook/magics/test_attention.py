import json

from helpers import DATA, SMALL_MODEL
from real_kernel import kernel_in


def test_commands_and_their_errors(tmp_path):
    rows = [json.loads(line) for line in (DATA / "chains.jsonl").read_text().splitlines()[:2]]
    with kernel_in(tmp_path) as kernel:
        for cell, cause in [
            ("%attention ask Who?", "no graph yet"),
            ("%attention export", "no bias yet"),
            ("%attention graph gone.csv", "cannot read gone.csv"),
            ("%attention bias edgy", "should be 'edge'"),
            ("%%attention fit rows\nText.", "takes `ask QUESTION`"),
        ]:
            output = kernel.run(cell)
            assert cause in output
            assert len(output.splitlines()) == 1
        kernel.run(f"rows = {rows}\ntriples = [('Ann', 'pet', 'Rex')]\n%attention graph triples")
        assert "in 18 heads" in kernel.run("%attention bias hop_decay strength=3 layers=[20, 21]")
        assert "best 5" in kernel.run("%attention heads rows --keep 5")
        assert "hop_decay at strength 3" in kernel.run("%attention ask -o answer What is Ann's pet?")
        kernel.run("%attention export\n%attention bias edge")
        assert SMALL_MODEL in kernel.run("%attention load")
        assert "in 5 heads" in kernel.run("%attention bias")
