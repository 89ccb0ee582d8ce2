import random

import pytest

from faulty_subjects import CHAINS, RATES, SEEDS, assert_estimates_rate, wandering
from workbench import Gaps

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("rate", RATES)
def test_hops(rate):
    probes = [Gaps(wandering(random.Random(seed), rate)).hops(CHAINS, most=120) for seed in SEEDS]
    assert_estimates_rate(probes, 1 - rate, not rate)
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
