import numpy as np
import pytest

from workbench.tuning.bound import certified, hits_needed

GRID = np.arange(50, 101) / 100


@pytest.mark.parametrize(("max_wrong", "hits"), [(0.05, 59), (0.02, 149), (0.01, 299)])
def test_the_fewest_clean_hits_that_certify(max_wrong, hits):
    assert hits_needed(0, max_wrong, 0.05) == hits
    assert certified([(hits, 0)], max_wrong, 0.05) == [True]
    assert certified([(hits - 1, 0)], max_wrong, 0.05) == [False]
    assert certified([(hits_needed(3, max_wrong, 0.05), 3)], max_wrong, 0.05) == [True]


WORLDS = {
    "errors fall with the score": lambda score: 0.3 * (1 - score) * 2,
    "just over the bound everywhere": lambda score: np.full_like(score, 0.053),
    "look-alikes score highest": lambda score: np.where(score > 0.9, 0.13, 0.035),
}


@pytest.mark.parametrize("labels", [200, 3000])
@pytest.mark.parametrize("world", WORLDS)
def test_the_bound_is_broken_in_at_most_one_draw_in_twenty(world, labels):
    random, chance, draws = np.random.default_rng(0), WORLDS[world], 1000
    truth = np.array([chance(np.linspace(threshold, 1, 2000)).mean() for threshold in GRID])
    broken = broken_by_eye = chosen = 0
    for _ in range(draws):
        scores = random.uniform(0.5, 1, labels)
        wrong, hit = random.random(labels) < chance(scores), scores >= GRID[:, None]
        counts = np.array([hit.sum(axis=1), (hit & wrong).sum(axis=1)]).T
        passed = np.array(certified(counts.tolist(), 0.05, 0.05))
        chosen += passed.any()
        broken += (truth[passed] > 0.05).any()
        broken_by_eye += (truth[(counts[:, 0] > 0) & (counts[:, 1] <= 0.05 * counts[:, 0])] > 0.05).any()
    print(f"{world}, {labels} labels: broken in {broken / draws:.1%}, by eye {broken_by_eye / draws:.1%}")
    assert broken / draws <= 0.05 < broken_by_eye / draws
    if world == "errors fall with the score" and labels == 3000:
        assert chosen > draws / 3
