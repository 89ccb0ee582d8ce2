import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from helpers import DATA, rows_of
from workbench import Agent, Gaps
from workbench.cli import main
from workbench.gaps.report import read_probes

pytestmark = pytest.mark.usefixtures("here")
GOLDEN = [{"question": f"Where is shop {n}?", "answer": f"Town{n}", "sources": f"{n}.md|map.md"} for n in range(12)]


def pipeline(finds=True, reads=True):
    def rag(question):
        n = int(question.split()[-1][:-1])
        passages = [(f"docs/{n}.md", f"Shop {n} is in Town{n}.")] if finds else [("docs/other.md", "Cats purr.")]
        return f"It is in Town{n}." if reads else "It is somewhere in <b>Atlantis</b>, I believe.", passages

    return rag


def changes(found):
    return {metric.name: (metric.old, metric.new) for metric in found.metrics if metric.old != metric.new}


def test_retrieval_and_generation_fail_apart():
    gaps = Gaps(pipeline())
    blind = gaps.compare(GOLDEN, pipeline(finds=False))
    assert [changes(blind).get(name) for name in ("recall", "hit rate", "context relevance", "correctness")] == [
        (0.5, 0),
        (1, 0),
        (1, 0),
        None,
    ]
    muddled = gaps.compare(GOLDEN, pipeline(reads=False))
    assert [changes(muddled).get(name) for name in ("recall", "correctness", "faithfulness")] == [None, (1, 0), (1, 0)]
    assert ("correctness fell" in gaps.report.alerts[0], "<b>Atlantis" in gaps.report._repr_html_()) == (True, False)
    assert (
        gaps.compare(GOLDEN, pipeline()).alerts == Gaps(pipeline(reads=False)).compare(GOLDEN, pipeline()).alerts == []
    )


@pytest.mark.parametrize(
    ("rule", "expected"),
    [(lambda a, b: True, (0, 0, 12, 1, 0.5)), (lambda a, b: len(a) > len(b), (0, 12, 0, 0.5, 1))],
)
def test_a_judges_biases_are_reported(rule, expected):
    def judge(messages, **params):
        a, b = (messages[0]["content"].split(f"Answer {side}: ")[1].split("\n")[0] for side in "AB")
        return "A" if rule(a, b) else "B"

    assert Gaps(pipeline()).compare(GOLDEN, pipeline(reads=False), judge=judge).judged[1:] == expected


def test_two_agents_are_compared_and_the_set_is_held_against_traffic(handbook):
    with Agent(sources=DATA / "handbook" / "returns.md") as narrow:
        found = Gaps(handbook).compare(rows_of("handbook_questions.csv")[:8], narrow, log=DATA / "support_log.csv")
    assert changes(found)["recall"][0] > changes(found)["recall"][1]
    assert found.alerts and found.traffic.distance > 0.5
    same = [{"question": row["text"], "answer": "x"} for row in rows_of("support_log.csv")[::4]]
    assert Gaps(str).compare(same, str, log=DATA / "support_log.csv").traffic.distance < 0.2


def check(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["check", "c.yaml", *arguments])
    return ended.value.code


def test_check_fails_on_an_alert_or_a_regression_and_writes_its_files(here, capsys, monkeypatch):
    monkeypatch.syspath_prepend(here)
    (here / "c.yaml").write_text("gaps: {determinism: 0.5}")
    (here / "golden.csv").write_text("question,answer\nWhy?,Because\n")
    (here / "bots.py").write_text(
        "import itertools\nn = itertools.count()\n"
        "def steady(question): return 'Because I do not know'\n"
        "def shaky(question): return 'a' if next(n) % 5 else 'b'\n"
        "def wild(question): return next(n)\n"
    )
    saves = [word for name in ("r.html", "r.json", "r.prom") for word in ("--save", name)]
    assert check("--call", "bots:steady", *saves) == 0
    assert [check("--determinism", "--call", f"bots:{name}") for name in ("shaky", "wild")] == [0, 1]
    assert check("--determinism", "--call", "bots:shaky", "--baseline", "r.json") == 1
    assert check("--golden", "golden.csv", "--against", "bots:steady", "--call", "bots:shaky") == 1
    assert "correctness fell from 100.0% to 0.0%" in capsys.readouterr().out
    assert [check(*bad) for bad in (("--call", "no:such"), ("--save", "r.txt"), ("--baseline", "c.yaml"))] == [2] * 3
    page = (here / "r.html").read_text(encoding="utf-8")
    assert ("Context bleed" in page, "<script" in page or "http" in page) == (True, False)
    samples = [
        one for family in text_string_to_metric_families((here / "r.prom").read_text()) for one in family.samples
    ]
    assert (samples[0].labels, samples[0].value) == ({"probe": "determinism", "value": "score"}, 1)
    assert json.loads((here / "r.json").read_text())["workbench_gaps"] == 1


def test_a_refusal_is_right_where_there_is_no_answer_and_courtesy_is_no_claim():
    assert (
        Gaps(lambda question: "I don't know.")
        .compare([{"question": "Shoe size?", "answer": ""}], lambda question: "44")
        .alerts
    )
    passages, golden = ["Repairs are done in Porto."], [{"question": "Where?", "answer": "Porto"}]
    wordy = "Sure! Happy to help. Repairs are done in Porto. Let me know if you need anything else!"
    found = Gaps(lambda question: (wordy, passages)).compare(
        golden, lambda question: ("Repairs are not done in Porto.", passages)
    )
    assert changes(found)["faithfulness"] == (1, 0)


FACTS = [
    {"question": "Can I get a refund?", "answer": "No"},
    {"question": "How long is the warranty?", "answer": "24 months"},
    {"question": "Where are repairs done?", "answer": "Leuven"},
    {"question": "Who approves expense claims?", "answer": "Priya Raman"},
    {"question": "纸质发票的邮寄费是多少？", "answer": "8元"},
]


def assistant(question):
    replies = [
        "You cannot get a refund.",
        "It is two years.",
        "Repairs are no longer done in Leuven, they moved to <b>Porto</b>.",
        "I don't know whether it is Priya Raman.",
        "邮寄费是八元。",
    ]
    return dict(zip((row["question"] for row in FACTS), replies, strict=True))[question]


def test_one_subject_alone_has_right_wrong_and_unsure_answers_and_lists_its_failures(here):
    gaps = Gaps(assistant)
    probe = gaps.golden(FACTS)
    assert (probe.score, probe.figures["wrong answers"], probe.figures["unsure answers"]) == (0.6, 0.2, 0.2)
    assert probe.alert is None
    assert [one.asked for one in probe.failed] == ["Where are repairs done?", "Who approves expense claims?"]
    assert "Where are repairs done?" in repr(gaps.report)
    assert "&lt;b&gt;Porto" in gaps.report._repr_html_()
    assert read_probes(gaps.report.save(here / "report.json"))[0].failed == probe.failed


def test_a_constant_answer_raises_an_alert_alone_and_against_itself():
    gaps = Gaps(lambda question: "Bananas.")
    probe = gaps.golden(GOLDEN)
    assert "correctness is 0.0%" in probe.alert
    assert len(probe.failed) == len(GOLDEN)
    comparison = gaps.compare(FACTS, gaps)
    assert "correctness is 0.0%" in comparison.alerts[0]
    assert len(comparison.failed) == len(FACTS)
    mostly_yes = [{"question": f"Is shop {n} open?", "answer": "Yes" if n else "No"} for n in range(5)]
    assert "the same answer" in Gaps(lambda question: "Yes.").golden(mostly_yes).alert


def test_an_exception_fails_one_question_of_a_golden_set():
    def unstable(question):
        if "warranty" in question:
            raise TimeoutError("too slow")
        return assistant(question)

    probe = Gaps(unstable).golden(FACTS)
    assert (probe.score, probe.count) == (0.4, 5)
    assert "error: TimeoutError: too slow" in probe.failed[1].finding
    assert changes(Gaps(assistant).compare(FACTS, unstable))["correctness"] == (0.6, 0.4)


def test_check_runs_a_golden_set_without_a_second_subject(here, capsys, monkeypatch):
    monkeypatch.syspath_prepend(here)
    (here / "c.yaml").write_text("gaps: {correctness: 0.9}")
    (here / "golden.csv").write_text("question,answer\nWhere are repairs done?,Porto\n")
    (here / "fruit.py").write_text("def wrong(question): return 'Bananas.'\ndef right(question): return 'In Porto.'\n")
    assert [check("--golden", "golden.csv", "--call", f"fruit:{name}") for name in ("right", "wrong")] == [0, 1]
    assert "Where are repairs done? → Bananas." in capsys.readouterr().out
    assert check("--against", "fruit:right") == 2
