import random

import pytest

from faulty_subjects import RATES, SEEDS, assert_estimates_rate
from helpers import SMALL_MODEL
from workbench import Gaps

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("rate", RATES)
def test_determinism(rate):
    def run(chance):
        return Gaps(lambda question: f"It takes {3 + (chance.random() < rate)} days.").determinism(runs=30)

    probes = [run(random.Random(seed)) for seed in SEEDS]
    assert_estimates_rate(probes, 1 - rate, not rate)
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
