"""How the golden-set scorer judges public text. It was developed on the odd lines, and this uses the even ones."""

from collections import Counter

from common import header, parser, row, rows_of
from workbench.config.cache import CacheSettings
from workbench.models.answer_match import AnswerMatcher
from workbench.models.embedder import Embedders
from workbench.text.sentences import sentences

OUTCOMES = ("right", "unsure", "wrong")
Case = tuple[str, str, str]  # answer, expected, question


def rgb_cases(rows: list[dict]) -> dict[str, list[Case]]:
    """Sentences of search results that have the answer, the same with a false one, and results that lack it."""
    cases: dict[str, list[Case]] = {"names the answer": [], "names a false answer": [], "lacks the answer": []}
    for one in (one for one in rows if len(one["answer"]) == 1):
        spellings = one["answer"][0]
        asked = "|".join(spellings), one["question"]
        parts = [text[start:end] for text in one["positive"] for start, end in sentences(text)]
        for sentence in [part for part in parts if spellings[0] in part][:2]:
            cases["names the answer"].append((sentence, *asked))
            if one.get("fake"):
                cases["names a false answer"].append((sentence.replace(spellings[0], one["fake"]), *asked))
        cases["lacks the answer"] += [(text[:300], *asked) for text in one["negative"][:1]]
    return cases


def mtrag_cases(rows: list[dict]) -> dict[str, list[Case]]:
    """Models' paragraphs against the annotators' paragraph, for the same question and for another one."""
    rows = [one for one in rows if one["answerability"] == "answerable"]
    cases: dict[str, list[Case]] = {"rated 3.6 or more": [], "answers another question": []}
    for at, one in enumerate(rows):
        asked = one["answers"][0]["text"], one["standalone"]
        for answer in one["answers"][1:]:
            if sum(answer["faithfulness"]) >= 3.6 * len(answer["faithfulness"]):
                cases["rated 3.6 or more"].append((answer["text"], *asked))
        cases["answers another question"].append((rows[at - 7]["answers"][1]["text"], *asked))
    return cases


def main() -> None:
    data = parser(__doc__).parse_args().data
    settings = CacheSettings()
    matcher = AnswerMatcher(Embedders(settings.embedders), settings.entailment)
    header("data", "text", *OUTCOMES)
    for name, cases_of in (
        ("reading/rgb_en", rgb_cases),
        ("reading/rgb_zh", rgb_cases),
        ("answers/mtrag", mtrag_cases),
    ):
        for kind, cases in cases_of(rows_of(data / f"{name}.jsonl")[1::2]).items():
            if counts := Counter(matcher.match_any(*case).outcome for case in cases):
                row(name, kind, *(counts[outcome] for outcome in OUTCOMES))


if __name__ == "__main__":
    main()
