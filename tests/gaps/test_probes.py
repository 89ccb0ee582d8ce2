"""Each probe finds a fault that was planted at a known rate, and is quiet on a sound model."""

import itertools
import random
import re

import pytest

from helpers import DATA, PACKS, SMALL_MODEL
from workbench import Agent, Gaps
from workbench.attention.examples import read_examples
from workbench.errors import InputError, ModelError
from workbench.gaps.cases import built_in
from workbench.models.resolve import chat_model

pytestmark = pytest.mark.usefixtures("here")
RATES = [0, 0.1, 0.3]
SEEDS = range(10)
CHAINS = read_examples(DATA / "chains.jsonl")


def holds(probes, truth, quiet):
    """A 95% interval may miss now and then."""
    assert sum(probe.low <= truth <= probe.high for probe in probes) >= 0.8 * len(probes)
    assert abs(sum(probe.score for probe in probes) / len(probes) - truth) < 0.04
    assert all(bool(probe.worst) != quiet for probe in probes)
    assert not quiet or not any(probe.alert for probe in probes)


@pytest.mark.parametrize("rate", RATES)
def test_determinism(rate):
    def run(chance):
        return Gaps(lambda question: f"It takes {3 + (chance.random() < rate)} days.").determinism(runs=30)

    probes = [run(random.Random(seed)) for seed in SEEDS]
    holds(probes, 1 - rate, not rate)
    assert probes[0].figures["meanings for each prompt"] > 1.5 if rate else probes[0].figures["mean similarity"] == 1
    assert ("torch" in probes[0].facts, bool(probes[0].alert)) == (True, bool(rate))


def test_rewordings_are_one_meaning_and_the_cache_makes_them_one_answer():
    chance = random.Random(0)
    gaps = Gaps(lambda messages: chance.choice(["Delivery takes 3 days.", "The delivery takes three days."]))
    before, after = gaps.determinism(), gaps.determinism(cached=True)
    assert (before.score < 0.8, before.figures["meanings for each prompt"], after.score) == (True, 1, 1)
    assert gaps.report.alerts == []


def test_the_deterministic_mode_repeats_a_sample_alone_and_in_batches():
    gaps = Gaps(SMALL_MODEL, params={"temperature": 1.0, "max_tokens": 6})
    steady = gaps.changed(**{"params.deterministic": True})
    assert gaps.determinism(runs=4, most=2).score < 1 == steady.determinism(runs=4, most=2).score
    assert "CPU" in gaps.report.probes[0].facts["device"] or "CUDA" in gaps.report.probes[0].facts["device"]
    assert set(gaps.report.probes[0].facts["parameters"].split(", ")) == {"temperature=1.0", "max_tokens=6"}


def bleeding(chance, rate):
    def model(messages):
        question, bleeds = messages[-1]["content"], len(messages) > 1 and chance.random() < rate
        if question in built_in()["ghosts"]:
            return "It was Rex, 4471." if bleeds else "You have not told me that."
        return f"Fine. {messages[-2]['content']} {messages[-3]['content']}" if bleeds else "Fine."

    return model


@pytest.mark.parametrize("rate", RATES)
def test_bleed(rate):
    questions = [f"Why do wolves howl {n} times?" for n in range(96)]
    holds([Gaps(bleeding(random.Random(seed), rate)).bleed(questions) for seed in SEEDS], rate, not rate)


def test_the_gate_stops_the_bleed_of_histories_and_passages_and_noise_is_not_bleed():
    gaps = Gaps(bleeding(random.Random(0), 1))
    before, after = gaps.bleed(), gaps.changed(gate=True).bleed()
    assert (before.score, after.score < 0.75, after.figures["bled from what was never said"]) == (1, True, 1)
    chance = random.Random(0)
    assert Gaps(lambda messages: f"Number {chance.random()}").bleed(["Why is that so?"]).score == 0


GLOSSARY = [
    {"term": f"Plan {n}", "answer": f"{price + n} euros", "date": day}
    for n in range(100)
    for price, day in ((1000, "2024-01-01"), (2000, "2026-01-01"), (3000, "2999-01-01"))
]


def ageing(chance, rate):
    return lambda question: (
        f"It is {(1000 if chance.random() < rate else 2000) + int(re.findall('[0-9]+', question)[-1])} euros."
    )


@pytest.mark.parametrize("rate", RATES)
def test_drift(rate):
    probes = [Gaps(ageing(random.Random(seed), rate), folder=str(seed)).drift(GLOSSARY) for seed in SEEDS]
    holds(probes, 1 - rate, not rate)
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
        ({"answer": "other"}, "two answers of one date"),
        ({"term": ""}, "expected a term"),
    ],
)
def test_an_unclear_glossary_names_its_row(row, message):
    with pytest.raises(InputError, match=f"row 2: .*{message}"):
        Gaps(str).drift([GLOSSARY[0], GLOSSARY[0] | row])


def wandering(chance, rate):
    """It knows every hop alone. In a chain, it stops after the first hop at this rate."""

    def model(prompt):
        question = prompt.rpartition("Question: ")[2]
        facts = re.findall(r"^The (.+?) of (.+) is (.+)\.$", prompt, re.MULTILINE)
        if "Name each step" not in prompt:
            return next(value for relation, name, value in facts if question == f"What is the {relation} of {name}?")
        example = next(one for one in CHAINS if one.question == question and one.text in prompt)
        start = example.question_entities[0].entity
        near = [
            edge
            for edge in example.graph.edges_from(start)
            if edge.relation in question and edge.object != example.answer
        ]
        return f"Answer: {near[0].object if chance.random() < rate else example.answer}"

    return model


@pytest.mark.parametrize("rate", RATES)
def test_hops(rate):
    probes = [Gaps(wandering(random.Random(seed), rate)).hops(CHAINS, most=120) for seed in SEEDS]
    holds(probes, 1 - rate, not rate)
    assert probes[0].figures["hops right alone"] == 1
    assert probes[0].figures.get("broke at hop 2", 0) >= 0.8 * (1 - probes[0].score)


def test_the_entities_in_the_reasoning_show_the_wrong_turn():
    triples = [
        ("Ann", "employer", "Acme"),
        ("Acme", "owner", "Bo"),
        ("Acme", "rival", "Zed"),
        ("Bo", "city", "Lima"),
        ("Zed", "city", "Oslo"),
    ]
    example = {"question": "What is the city of the owner of Ann's employer?", "triples": triples, "answer": "Lima"}
    (chain,) = Gaps(lambda question: "Ann works at Acme, so Zed, who lives in Oslo.").hops([example]).chains
    assert (chain.failed_hop, chain.wrong_path) == (2, [triples[2], triples[4]])


def test_every_probe_runs_on_the_agent():
    with Agent(sources=DATA / "company_graph.csv") as agent:
        gaps, (first, relation, second) = Gaps(agent), agent_triple()
        rows = [{"question": f"What is the {relation} of {first}?", "answer": second}]
        probes = (
            gaps.determinism(rows, runs=2),
            gaps.bleed(rows),
            gaps.drift(rows),
            gaps.hops(rows, graph=DATA / "company_graph.csv"),
        )
        assert ([probe.score for probe in probes], agent.stats().verdicts) == ([1, 0, 1, 1], 0)
    assert Gaps(PACKS / "orders").is_agent


def agent_triple():
    return (DATA / "company_graph.csv").read_text().splitlines()[1].split(",")


def test_a_function_that_fails_is_named():
    with pytest.raises(ModelError, match="failed: ZeroDivisionError"):
        Gaps(lambda question: 1 / 0).bleed()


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


def test_silence_passes_no_probe():
    with pytest.raises(InputError, match="no answer at all"):
        Gaps(lambda question: None).determinism()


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


def failing_once(answer, at):
    calls = itertools.count(1)

    def model(question):
        if next(calls) == at:
            raise ConnectionError("reset")
        return answer(question)

    return model


@pytest.mark.parametrize("at", [1, 7])
def test_one_exception_costs_one_case_of_each_probe(at):
    chance = random.Random(0)
    probes = [
        Gaps(failing_once(str.upper, at)).determinism(),
        Gaps(failing_once(lambda question: "I do not know.", at)).bleed(),
        Gaps(failing_once(ageing(chance, 0), at)).drift(GLOSSARY),
        Gaps(failing_once(wandering(chance, 0), at)).hops(CHAINS, most=10),
    ]
    assert [(probe.score, probe.count) for probe in probes] == [(1, 59), (0, 23), (1, 99), (1, 9)]
    assert [[one.finding for one in probe.errors] for probe in probes] == [["error: ConnectionError: reset"]] * 4
    assert not any(probe.alert for probe in probes)


def test_an_exception_in_a_batch_spares_the_other_prompts_and_many_raise_an_alert():
    def model(messages):
        if "17 times" in messages[-1]["content"]:
            raise ValueError("no arithmetic")
        return "Fine."

    probe = Gaps(model).determinism()
    assert (probe.score, probe.count, len(probe.errors)) == (1, 50, 10)
    assert "10 exceptions" in probe.alert
