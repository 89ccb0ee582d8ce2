"""Under the defaults, which labelled look-alikes and rewordings hit."""

import tempfile
from pathlib import Path

from common import header, parser, row, rows_of, share
from workbench import SemanticCache
from workbench.text.normalize import has_chinese, normalise


def measure(label: str, pairs: list[dict], held_out: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch, SemanticCache(scratch) as cache:
        alone = []
        for number, pair in enumerate(pairs):
            cache.put(pair["a"], "answer", key=number)
            alone.append(cache.get(pair["b"], key=number).hit)
        # All first questions in one cache. Only a match with a question that is labelled different is known wrong.
        cache.put_many((pair["a"], "answer") for pair in pairs)
        different = {frozenset(map(normalise, (pair["a"], pair["b"]))) for pair in pairs if not pair["same"]}
        found = [(pair, cache.get(pair["b"])) for pair in pairs if not pair["same"]]
    hits = [
        frozenset(map(normalise, (pair["b"], result.matched))) for pair, result in found if result.tier == "semantic"
    ]
    wrong = sum(hit in different for hit in hits)

    def shares(step: int) -> list[str]:
        chosen = list(zip(pairs, alone, strict=True))[step - 1 :: step]
        kinds = ([hit for pair, hit in chosen if pair["same"] == same] for same in (False, True))
        return [share(sum(kind), len(kind)) for kind in kinds]

    row(
        label,
        *shares(1),
        *(shares(2) if held_out else ["", ""]),
        f"{share(wrong, len(found))}; {len(hits) - wrong} other",
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("more", type=Path, nargs="*", help="further files of pairs, reported by language")
    given = options.parse_args()
    names = "look-alikes that hit", "rewordings that hit"
    header("pairs", *names, *(f"held-out half: {name}" for name in names), "whole file in one cache: wrong")
    for path in given.more:
        for language in ("English", "Chinese"):
            pairs = [pair for pair in rows_of(path) if has_chinese(pair["a"]) == (language == "Chinese")]
            measure(f"{path.stem}, {language}", pairs, False)
    for path in sorted((given.data / "pairs").glob("*.jsonl")):
        measure(path.stem, rows_of(path), True)


if __name__ == "__main__":
    main()
