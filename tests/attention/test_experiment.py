import pandas as pd
import pytest

from helpers import DATA
from workbench import AttentionLab, Bias, RelationGraph
from workbench.attention import experiment
from workbench.attention.examples import GraphExample
from workbench.errors import InputError

GRAPH = RelationGraph(DATA / "company_graph.csv")


def test_an_interrupted_experiment_resumes_and_gives_the_same_result(random_model, chains, tmp_path, monkeypatch):
    lab, options = AttentionLab(random_model), {"biases": {"edge": Bias("edge")}, "seed": 3}
    monkeypatch.setattr(lab.runner, "batches", lambda prompts: ([at] for at in range(len(prompts))))
    monkeypatch.setattr("workbench.attention.runner.MAX_ANSWER_TOKENS", 3)
    monkeypatch.setattr("workbench.attention.training._MIN_STEPS", 1)
    whole = lab.compare(pd.DataFrame(chains[:12]), folder=tmp_path / "a", **options)
    assert list(whole.right) == ["learned bias", "edge", *experiment.CONTROLS]
    assert whole.right[experiment.WALK] == [True] * 4
    walked, real = [], experiment._end_of_best_path

    def interrupted(*given):
        walked.append(given)
        if len(walked) == 3:
            raise KeyboardInterrupt
        return real(*given)

    monkeypatch.setattr(experiment, "_end_of_best_path", interrupted)
    with pytest.raises(KeyboardInterrupt):
        lab.compare(chains[:12], folder=tmp_path / "b", **options)
    monkeypatch.setattr(experiment, "fit_bias", None)
    resumed = lab.compare(chains[:12], folder=tmp_path / "b", **options)
    assert (resumed.answers, len(walked)) == (whole.answers, 5)
    assert '"seed": 3' in (resumed.folder / "settings.json").read_text()
    assert len(resumed.table) == len(resumed.scores)
    with pytest.raises(InputError, match="2 test questions are also trained on"):
        lab.compare(chains[:12], chains[10:14], folder=tmp_path)


def test_controls_change_only_what_they_should(small):
    import random

    example = GraphExample.of("Who is the mayor of the home city of Amber Foods?", GRAPH)
    assert (
        experiment.pruned(example, small.runner).text
        == "The home city of Amber Foods is Leeds.\nThe mayor of Leeds is Goran Fairholm."
    )
    prose = GraphExample.of(example.question, GRAPH, "Oslo has Hana Iverson. Amber Foods is in Leeds.")
    assert experiment.pruned(prose, small.runner).text == "Amber Foods is in Leeds."
    mixed = experiment.shuffled(example, random.Random(0))
    assert (mixed.text, mixed.graph.triples != GRAPH.triples) == (example.text, True)
