"""The agent with no pack: how many answers are verified, how many of those are right, and what it does without them."""

import statistics
import tempfile
from pathlib import Path

from common import header, parser, row, share
from corpora import is_right, lay_out
from workbench import Agent

# The questions that were looked at while the factors were set. The rest are held out.
DEVELOPED_ON = {"xquad_en": range(0, 596, 2), "xquad_zh": range(0, 596, 2), "hotpotqa": range(0, 100, 2)}


def main() -> None:
    reader = parser(__doc__)
    reader.add_argument("sets", nargs="*", default=list(DEVELOPED_ON))
    reader.add_argument("--part", choices=["held-out", "developed-on"], default="held-out")
    reader.add_argument("--every", type=int, default=1, help="take every n-th question")
    reader.add_argument("--show", action="store_true", help="print each wrong answer")
    options = reader.parse_args()
    header("set", "verified", "of those right", "verified without its paragraphs", "median time")
    for name in options.sets:
        with tempfile.TemporaryDirectory() as scratch:
            folder, every = lay_out(options.data, name, Path(scratch))
            held_out = options.part == "held-out"
            questions = [one for at, one in enumerate(every) if (at in DEVELOPED_ON[name]) != held_out][
                :: options.every
            ]
            agent = Agent(sources=folder, folder=Path(scratch, "agent"))
            verdicts = [agent.ask(question.text, refresh=True) for question in questions]
            verified = [pair for pair in zip(questions, verdicts, strict=True) if pair[1].status == "verified"]
            wrong = [(question, one) for question, one in verified if not is_right(one.answer, question.answers)]
            unfounded = []
            for files in dict.fromkeys(frozenset(question.files) for question in questions):
                for stem in files:
                    (folder / f"{stem}.md").rename(Path(scratch, stem))
                agent.contents(now=True)
                asked = ((one, agent.ask(one.text, refresh=True)) for one in questions if one.files == files)
                unfounded += [pair for pair in asked if pair[1].status == "verified"]
                for stem in files:
                    Path(scratch, stem).rename(folder / f"{stem}.md")
            seconds = statistics.median(verdict.trace.seconds for verdict in verdicts)
            right = share(len(verified) - len(wrong), len(verified))
            row(
                name,
                share(len(verified), len(questions)),
                right,
                share(len(unfounded), len(questions)),
                f"{seconds:.2f} s",
            )
            for question, verdict in (wrong + unfounded) * options.show:
                factors = verdict.facts["answer"].candidates[0].claims[0].finding.factors
                print(question, verdict, {name: round(value, 2) for name, value in factors.items() if value < 0.99})


if __name__ == "__main__":
    main()
