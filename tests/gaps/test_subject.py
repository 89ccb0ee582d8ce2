import itertools
import random

import pytest

from faulty_subjects import CHAINS, GLOSSARY, ageing, wandering
from helpers import DATA, PACKS
from workbench import Agent, Gaps
from workbench.errors import InputError, ModelError

pytestmark = pytest.mark.usefixtures("here")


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


def test_silence_passes_no_probe():
    with pytest.raises(InputError, match="no answer at all"):
        Gaps(lambda question: None).determinism()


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
