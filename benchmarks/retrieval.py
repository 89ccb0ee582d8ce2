"""Recall@5 of the agent's search, beside each of its rankings alone."""

import statistics
import tempfile
from pathlib import Path

from common import header, parser, row
from corpora import lay_out
from workbench import Agent

ALONE = {"graph": 0, "rerank": 0}
WAYS = {"BM25": {"vectors": 0, **ALONE}, "vectors": {"bm25": 0, **ALONE}, "fused": ALONE, "default": {}}
DEVELOPED_ON = {"hotpotqa": range(0, 100, 2), "scifact": range(0, 300, 2), "xquad_zh": range(0, 600, 2)}


def main() -> None:
    reader = parser(__doc__)
    reader.add_argument("sets", nargs="*", default=list(DEVELOPED_ON))
    options = reader.parse_args()
    header("set", "questions", *WAYS)
    for name in options.sets:
        with tempfile.TemporaryDirectory() as scratch:
            folder, questions = lay_out(options.data, name, Path(scratch))
            recalls = []
            for settings in WAYS.values():
                agent = Agent(sources=folder, folder=Path(scratch, "agent"), **settings)
                found = ({Path(passage.source).stem for passage in agent.search(one.text)} for one in questions)
                recalls.append(
                    [len(got & one.files) / len(one.files) for got, one in zip(found, questions, strict=True)]
                )
            held_out = [at for at in range(len(questions)) if at not in DEVELOPED_ON[name]]
            for part, places in (("all", range(len(questions))), ("held out", held_out)):
                row(
                    name,
                    f"{len(places):,}, {part}",
                    *(f"{statistics.mean(way[at] for at in places):.3f}" for way in recalls),
                )


if __name__ == "__main__":
    main()
