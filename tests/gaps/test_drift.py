import random

import pytest

from faulty_subjects import GLOSSARY, RATES, SEEDS, ageing, assert_estimates_rate
from workbench import Gaps
from workbench.errors import InputError
from workbench.models.resolve import chat_model

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("rate", RATES)
def test_drift(rate):
    probes = [Gaps(ageing(random.Random(seed), rate), folder=str(seed)).drift(GLOSSARY) for seed in SEEDS]
    assert_estimates_rate(probes, 1 - rate, not rate)
    assert probes[0].figures["outdated answers"] == pytest.approx(1 - probes[0].score)


def test_drift_is_held_against_the_last_good_run_and_live_facts_mend_it():
    runs = [Gaps(ageing(random.Random(0), rate)).drift(GLOSSARY) for rate in (0, 0.2, 0.2)]
    assert [bool(run.alert) for run in runs] == [False, True, True]
    assert "100% on" in runs[2].facts["earlier runs"]
    gaps = Gaps(lambda messages: messages[0]["content"])
    gaps.live_fact("price", lambda question: f"{2000 + int(question.split()[3])} euros", "plan")
    assert gaps.drift(GLOSSARY).score == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"date": "5/8/2024"}, "not one clear date"),
        ({"answer": "other"}, "two answers with the same date"),
        ({"term": ""}, "expected a term"),
    ],
)
def test_an_unclear_glossary_names_its_row(row, message):
    with pytest.raises(InputError, match=f"row 2: .*{message}"):
        Gaps(str).drift([GLOSSARY[0], GLOSSARY[0] | row])


@pytest.mark.parametrize(
    ("now", "before", "answer", "current"),
    [
        ("12 euros", "9 euros", "It costs 9 euros and arrives within 12 hours.", False),
        ("12 euros", "9 euros", "It was 12 euros but is now 9 euros.", False),
        ("12 euros", "9 euros", "It was 9 euros, and is now €12.", True),
        ("45天", "30天", "退货期是30天，运费45元。", False),
        ("财务总监", "", "不再是财务总监，现在是部门经理", False),
        ("the loyalty programme", "", "Bluefin is our loyalty program.", True),
    ],
)
def test_wordy_answers_are_read_for_what_they_say(now, before, answer, current):
    assert Gaps(lambda question: answer).drift([{"term": "It", "answer": now, "outdated": before}]).score == current


def test_a_first_drift_run_without_coverage_raises_an_alert_and_lists_every_term():
    probe = Gaps(lambda question: "Bananas.").drift(GLOSSARY)
    assert "term coverage is 0.0%" in probe.alert
    assert len(probe.failed) == 100


def test_drift_compares_only_runs_of_one_model_on_the_same_terms(here):
    def hosted(name, rate):
        answer = ageing(random.Random(0), rate)
        return lambda question: f"{answer(question)} Ask {name} again."

    first = Gaps(hosted("large", 0))
    first.drift(GLOSSARY)
    baseline = first.report.save(here / "baseline.json")
    other = Gaps(hosted("small", 0.2)).drift(GLOSSARY)
    assert (other.alert, other.facts) == (None, {})
    against_baseline = Gaps(hosted("small", 0.2), baseline=baseline).drift(GLOSSARY)
    assert against_baseline.alert is None
    assert "another model" in against_baseline.facts["baseline"]
    new_terms = [{"term": f"Offer {n}", "answer": "1 euro"} for n in range(20)]
    assert Gaps(hosted("large", 0)).drift(GLOSSARY + new_terms).alert is None
    assert "fell" in Gaps(hosted("large", 0.2)).drift(GLOSSARY).alert


def test_two_models_at_one_endpoint_have_separate_drift_histories(endpoint):
    def earlier_runs(name):
        return Gaps(chat_model(name, base_url=endpoint.url)).drift(GLOSSARY[:3]).facts.get("earlier runs")

    assert [bool(earlier_runs(name)) for name in ("one", "two", "one")] == [False, False, True]
