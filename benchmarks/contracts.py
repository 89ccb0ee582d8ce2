"""The contracts pack on CUAD: how many answers are verified, how many of those are wrong, and where the boxes lie."""

import re
import statistics
import tempfile
from datetime import datetime
from pathlib import Path

import pdfplumber

from common import header, parser, row, rows_of, share
from workbench import Agent
from workbench.agent import numbers_in

PACK = Path(__file__).parents[1] / "extensions" / "contracts"
QUESTIONS = {
    "Governing Law": "Which law governs this contract?",
    "Agreement Date": "What is the date of this agreement?",
    "Notice Period To Terminate Renewal": "How much notice is needed to stop the renewal?",
}


def is_right(kind: str, answer: str, label: str) -> bool:
    """An answer for a contract with no label, with blanks in it, or that leaves out a part, counts as wrong."""
    if kind == "Agreement Date":
        return (
            bool(re.fullmatch(r"[\d/]+", label)) and datetime.strptime(label, "%m/%d/%y").date().isoformat() == answer
        )
    if kind == "Governing Law":
        places = [part.partition(",")[0].strip().lower() for part in label.split(";")]
        return bool(label) and all(place in answer.lower() or answer.lower() in place for place in places)
    periods = [
        ({one.value for one in numbers_in(text)}, "month" in text.lower()) for text in (answer, *label.split("/"))
    ]
    return periods[0] in periods[1:]


def covered(file: Path, evidence: object) -> bool:
    """Whether another PDF library finds just the quote's letters under the boxes."""
    with pdfplumber.open(file) as pdf:
        found = "".join(
            letter["text"]
            for box in evidence.boxes
            for letter in pdf.pages[box.page - 1].chars
            if box.left <= (letter["x0"] + letter["x1"]) / 2 <= box.right
            and box.top <= (letter["top"] + letter["bottom"]) / 2 <= box.bottom
        )
    return sorted(re.findall(r"\w", found)) == sorted(re.findall(r"\w", evidence.quote))


def main() -> None:
    reader = parser(__doc__)
    reader.add_argument("--part", choices=["held-out", "developed-on", "all"], default="held-out")
    reader.add_argument("--show", action="store_true", help="print each disagreement and each review")
    options = reader.parse_args()
    every = rows_of(options.data / "contracts" / "cuad.jsonl")
    contracts = {"held-out": every[1::2], "developed-on": every[::2], "all": every}[options.part]
    verdicts = {kind: [] for kind in QUESTIONS}
    with tempfile.TemporaryDirectory() as scratch:
        for at, contract in enumerate(contracts):
            (file := Path(scratch, f"{at}.txt")).write_text(contract["text"], encoding="utf-8")
            with Agent(PACK, file, folder=Path(scratch, "agent")) as agent:
                for kind, question in QUESTIONS.items():
                    verdicts[kind].append((contract["answers"][kind], agent.ask(question)))
        header("question", "labelled contracts verified", "verified answers that are wrong", "median time")
        for kind, found in verdicts.items():
            verified = [(label, verdict) for label, verdict in found if verdict.status == "verified"]
            wrong = [(label, verdict) for label, verdict in verified if not is_right(kind, verdict.answer, label)]
            labelled = share(sum(bool(label) for label, _ in verified), sum(bool(label) for label, _ in found))
            seconds = statistics.median(verdict.trace.seconds for _, verdict in found)
            row(kind, labelled, share(len(wrong), len(verified)), f"{seconds * 1000:.0f} ms")
            for label, verdict in (wrong + [pair for pair in found if pair[0] and not pair[1].answer]) * options.show:
                quotes = [" ".join(one.quote.split())[:330] for one in verdict.evidence[:3]]
                print(f"  {label!r}: {verdict} {verdict.notes or ''} {quotes}")
        header("PDF", *list(QUESTIONS)[:2], "quotes that the boxes cover exactly")
        for contract in (contract for contract in every if contract.get("pdf")):
            file = options.data / "contracts" / contract["pdf"]
            with Agent(PACK, file, folder=Path(scratch, "agent")) as agent:
                asked = [agent.ask(question) for question in QUESTIONS.values()]
            boxes = [covered(file, one) for verdict in asked for one in verdict.evidence]
            row(
                file.name[:20],
                *(verdict.answer or verdict.status for verdict in asked[:2]),
                share(sum(boxes), len(boxes)),
            )


if __name__ == "__main__":
    main()
