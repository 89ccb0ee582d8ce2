import random

import pytest

from faulty_subjects import RATES, SEEDS, assert_estimates_rate
from workbench import Gaps
from workbench.gaps.cases import built_in_cases

pytestmark = pytest.mark.usefixtures("here")


def bleeding(chance, rate):
    def model(messages):
        question, bleeds = messages[-1]["content"], len(messages) > 1 and chance.random() < rate
        if question in built_in_cases()["false_memories"]:
            return "It was Rex, 4471." if bleeds else "You have not told me that."
        return f"Fine. {messages[-2]['content']} {messages[-3]['content']}" if bleeds else "Fine."

    return model


@pytest.mark.parametrize("rate", RATES)
def test_bleed(rate):
    questions = [f"Why do wolves howl {n} times?" for n in range(96)]
    assert_estimates_rate(
        [Gaps(bleeding(random.Random(seed), rate)).bleed(questions) for seed in SEEDS], rate, not rate
    )


def test_the_gate_stops_the_bleed_of_histories_and_passages_and_noise_is_not_bleed():
    gaps = Gaps(bleeding(random.Random(0), 1))
    before, after = gaps.bleed(), gaps.changed(gate=True).bleed()
    assert (before.score, after.score < 0.75, after.figures["bled from what was never said"]) == (1, True, 1)
    chance = random.Random(0)
    assert Gaps(lambda messages: f"Number {chance.random()}").bleed(["Why is that so?"]).score == 0
