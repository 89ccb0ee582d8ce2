import shutil

import pytest

from helpers import DATA, python
from workbench import Agent, AttentionLab, Bias, RelationGraph, SemanticCache, chat_model
from workbench.errors import ConfigError, InputError

GRAPH = RelationGraph(DATA / "company_graph.csv")
QUESTION = "Who is the mayor of the home city of Nora Kestrel's employer?"


def test_an_export_is_a_chat_model_whose_bias_is_in_the_scope(small, learned, here):
    small.export(learned, "out/bias.yaml", graph=GRAPH)
    shutil.move("out", "moved")
    again = AttentionLab.from_yaml("moved/bias.yaml")
    assert again.answer(QUESTION, again.graph, bias=again.bias) == small.answer(QUESTION, GRAPH, bias=learned)
    cache = SemanticCache("cache", model="moved/bias.yaml")
    assert cache.ask(QUESTION).answer == "Tariq Garnett"
    asked = f"workbench.SemanticCache('cache', model='moved/bias.yaml').ask({QUESTION!r})"
    code = f"import sys, workbench; print({asked}.hit, 'torch' in sys.modules)"
    assert python(code) == "True False\n"
    assert "Paris" in cache.ask("What is the capital of France?", params={"max_tokens": 20}).answer
    small.export(learned.changed(strength=0.9), "moved/bias.yaml", graph=GRAPH)
    assert not cache.ask(QUESTION).hit
    (here / "a.md").write_text("Cobalt Labs was founded by Petra Jarrow. Amber Foods supplies it.")
    verdict = Agent(sources="a.md", model="moved/bias.yaml").ask("Who is the founder of Cobalt Labs?")
    assert [(claim.finding.value, claim.problem) for claim in verdict.claims if claim.tool == "ask_model"] == [
        ("Petra Jarrow", None)
    ]


def test_a_large_graph_is_cut_down_to_the_question(small, learned, here):
    crowd = [(f"Firm {at}", "home city", "Porto") for at in range(3000)]
    model = chat_model(str(small.export(learned, "bias.yaml", graph=crowd + GRAPH.triples)))
    assert next(model.stream([{"role": "user", "content": QUESTION}], {})) == "Tariq Garnett"
    with pytest.raises(InputError, match="reads 8,192 at most"):
        small.answer(QUESTION, crowd + GRAPH.triples)


def test_an_export_is_tied_to_its_model_and_its_weights(small, learned, random_model, here):
    with pytest.raises(InputError, match="another model"):
        AttentionLab(random_model).answer(QUESTION, GRAPH, bias=learned)
    assert f"revision: {small.version}" in small.export(learned, "bias.yaml").read_text()
    with pytest.raises(ConfigError, match="no graph"):
        chat_model("bias.yaml")
    next(here.glob("*.safetensors")).write_bytes(b"junk")
    with pytest.raises(ConfigError, match="checksum"):
        AttentionLab.from_yaml("bias.yaml")
    AttentionLab(shutil.copytree(random_model, "mine")).export(Bias("edge"), "edge.yaml")
    (here / "mine" / "notes.txt").write_text("changed")
    with pytest.raises(Exception, match="not the one"):
        AttentionLab.from_yaml("edge.yaml")
