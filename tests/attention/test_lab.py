import shutil

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import DATA, python
from workbench import Agent, AttentionLab, Bias, RelationGraph, SemanticCache, chat_model
from workbench.attention import experiment
from workbench.attention.comparison import score
from workbench.attention.examples import GraphExample, read_examples
from workbench.attention.paths import PathScorer, parse_question
from workbench.attention.training import _log_probabilities
from workbench.errors import ConfigError, InputError

GRAPH = RelationGraph(DATA / "company_graph.csv")
QUESTION = "Who is the mayor of the home city of Nora Kestrel's employer?"


def spelt(prompt, span):
    return prompt.text[prompt.offsets[span.start][0] : prompt.offsets[span[-1]][1]].strip()


def test_entities_are_linked_in_prose_after_the_chat_template(small):
    text = "Ann Lee is a chemist. She works for ACME Inc. in Lima. 李明住在中國。<|im_end|>"
    triples = [("Ann Lee", "employer", "Acme"), ("李明", "国家", "中国"), ("Acme", "owner", "Bo")]
    prompt = small.runner.prompt(GraphExample.of("Who employs Ms Lee?", triples, text, {"Ann Lee": "Ms Lee"}))
    assert [spelt(prompt, span) for _, span in prompt.mentions + prompt.question_entities] == [
        "Ann Lee",
        "ACME",
        "李明",
        "中國",
        "Ms Lee",
    ]
    assert spelt(prompt, prompt.fact_locations[triples[0]][0].sentence) == "She works for ACME Inc. in Lima."
    assert prompt.unlinked == (["Bo"], [triples[2]])
    assert "".join(word for word, _ in prompt.words()) == prompt.text
    assert prompt.ids.count(small.runner.tokenizer.eos_token_id) == 2


@pytest.mark.parametrize(
    ("question", "end"),
    [
        ("Who is the spouse of the child of Ann?", "Cy"),
        ("Who is Ann's spouse's child?", "Eve"),
        ("Who is the child of the child of Ann?", "Flo"),
        ("Who is the wife of Ann's kid?", "Cy"),
        ("Ann的配偶的孩子是谁？", "Eve"),
        ("Whose child is Flo?", "Bo"),
    ],
)
def test_order_repeats_and_unseen_relations_are_told_from_names_alone(question, end):
    triples = [
        ("Ann", "child", "Bo"),
        ("Bo", "spouse", "Cy"),
        ("Ann", "spouse", "Di"),
        ("Di", "child", "Eve"),
        ("Bo", "child", "Flo"),
    ]
    paths, odds = PathScorer()(parse_question(GraphExample.of(question, triples)))
    assert paths[odds.argmax()][-1].end == end


@pytest.mark.parametrize(
    ("question", "end"),
    [("Who reports to Ann?", "Bo"), ("Who does Ann report to?", "Will"), ("Who will be the mentor of Ann?", "Di")],
)
def test_direction_and_the_entity_are_read_from_the_question(question, end):
    triples = [
        ("Bo", "reports_to", "Ann"),
        ("Ann", "reports_to", "Will"),
        ("Ann", "mentor", "Di"),
        ("Will", "mentor", "Zed"),
    ]
    paths, odds = PathScorer()(parse_question(GraphExample.of(question, triples)))
    assert paths[odds.argmax()][-1].end == end


def test_a_learned_bias_answers_held_out_chains_that_the_model_alone_does_not(small, learned, chains):
    def right(bias):
        return sum(
            small.answer(row["question"], row["triples"], bias=bias).text == row["answer"] for row in chains[-12:]
        )

    assert right(learned) >= 11
    assert right(None) <= 5
    assert not any(weight.requires_grad or weight.grad is not None for weight in small.runner.model.parameters())


def test_it_carries_over_to_prose_new_relations_and_chinese(small, learned):
    triples = [
        ("Kappa", "designer", "Ines Roth"),
        ("Kappa", "publisher", "Otto Marsh"),
        ("Ines Roth", "pet", "Biscuit"),
        ("Otto Marsh", "pet", "Pepper"),
    ]
    text = "Otto Marsh published Kappa, and owns a dog called Pepper."
    text += " Ines Roth designed Kappa. Her cat is Biscuit, a tabby."
    assert small.answer("What pet does the designer of Kappa have?", triples, bias=learned, text=text).text == "Biscuit"
    chinese = [("李明", "公司", "青禾"), ("李明", "妻子", "王芳"), ("青禾", "城市", "上海"), ("王芳", "城市", "北京")]
    assert [small.answer(f"李明的{one}的城市是哪里？", chinese, bias=learned).text for one in ("公司", "妻子")] == [
        "上海",
        "北京",
    ]


def test_the_bias_does_not_see_the_answer(small, learned, chains):
    rows = [chains[0], chains[0] | {"answer": "Nobody", "gold_path": [["a", "b", "c"]]}]
    one, other = (
        small.runner.bias_tensors([small.runner.prompt(example)], learned).table for example in read_examples(rows)
    )
    assert torch.equal(one, other)


@pytest.mark.parametrize("kind", ["edge", "hop_decay", "span"])
def test_a_fixed_bias_acts_only_where_it_is_on_and_the_same_in_a_batch(random_model, chains, kind):
    lab, bias = AttentionLab(random_model), Bias(kind, strength=3, layers=[1], heads=[0])
    looked = lab.look(QUESTION, GRAPH, bias=bias, answer="Porto")
    moved = [
        not torch.allclose(looked.weights(*head), looked.weights(*head, after=False), atol=1e-5)
        for head in ((0, 0), (1, 1), (1, 0))
    ]
    assert moved == [False, False, True]
    assert looked.after.probability != looked.before.probability
    prompts = list(map(lab.runner.prompt, read_examples(chains[:3])))
    alone = torch.cat([_log_probabilities(lab.runner, [prompt], bias) for prompt in prompts])
    torch.testing.assert_close(_log_probabilities(lab.runner, prompts, bias), alone, atol=1e-3, rtol=0)


def test_the_map_shows_the_attention_that_the_model_has(small, learned):
    import transformers

    looked = small.look(QUESTION, GRAPH, bias=learned)
    eager = transformers.AutoModelForCausalLM.from_pretrained(
        small.name, attn_implementation="eager", dtype=torch.float32
    )
    stock = eager(torch.tensor([looked.prompt.ids]), output_attentions=True).attentions
    torch.testing.assert_close(
        looked.weights(20, 7, after=False),
        stock[20][0, 7].detach(),
        atol=2e-2 if torch.cuda.is_available() else 1e-4,
        rtol=0,
    )
    assert (looked.answer, looked.after.probability > 0.5 > looked.before.probability) == ("Tariq Garnett", True)
    hops = looked.hop_attention(*divmod(int(looked.overview().argmax()), 9))
    assert max(hops, key=hops.get) == ("Porto", "mayor", "Tariq Garnett")
    looked.change(strength=0)
    assert looked.after.probability == pytest.approx(looked.before.probability, rel=1e-3)


def test_heads_are_ranked_as_trying_each_would_rank_them(random_model, chains):
    lab, bias = AttentionLab(random_model), Bias("hop_decay", strength=0.05)
    prompts = list(map(lab.runner.prompt, read_examples(chains[:4])))
    start = _log_probabilities(lab.runner, prompts, bias.changed(strength=0)).mean()
    for layer, head, gradient in lab.rank_heads(chains[:4], bias):
        tried = _log_probabilities(lab.runner, prompts, bias.changed(heads=[(layer, head)])).mean() - start
        assert gradient == pytest.approx(float(tried), rel=0.15, abs=2e-4)


def test_an_encoder_decoder_learns_through_its_cross_attention(chains):
    lab = AttentionLab("google/flan-t5-small")
    bias = lab.fit(chains[:40]).changed()
    assert [site.kind for site in lab.runner.attention_layers] == ["encoder"] * 8 + ["cross"] * 8
    right = [
        sum(lab.answer(row["question"], row["triples"], bias=one).text == row["answer"] for row in chains[-12:])
        for one in (None, bias)
    ]
    assert right[1] >= 9 > right[0]
    assert lab.look(QUESTION, GRAPH, bias=bias).weights(12, 0).sum(1).tolist() == pytest.approx(
        [1] * len(lab.runner.answer_tokens(lab.runner.prompt(GraphExample.of(QUESTION, GRAPH)), "Tariq Garnett")),
        abs=1e-3,
    )


def test_an_encoder_picks_an_entity(chains):
    lab = AttentionLab("distilbert/distilbert-base-uncased")
    bias = lab.fit(chains[:40], epochs=2)
    right = [
        sum(lab.answer(row["question"], row["triples"], bias=one).text == row["answer"] for row in chains[-12:])
        for one in (None, bias)
    ]
    assert right[1] > right[0]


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


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=60))
def test_intervals_hold_their_estimate_and_never_have_no_width(pairs):
    found = score("", "", *map(list, zip(*pairs, strict=True)))
    assert 0 <= found.low <= found.accuracy + 1e-9 <= found.high + 2e-9
    assert found.behind_low < found.behind_high


def test_the_paired_interval_covers_the_true_difference():
    draws = torch.rand(400, 2, 50, generator=torch.Generator().manual_seed(0))
    found = [score("", "", ((hard < 0.9) & (luck < 0.8)).tolist(), (hard < 0.9).tolist()) for hard, luck in draws]
    assert 0.92 < sum(one.behind_low <= 0.18 <= one.behind_high for one in found) / len(found) < 0.99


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


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda lab: lab.answer("Who is it?", GRAPH, bias=Bias("edge")), "names no entity"),
        (lambda lab: lab.answer(QUESTION, GRAPH, bias=Bias("edge"), text="Nothing."), "text .* names no entity"),
        (lambda lab: lab.answer(QUESTION, GRAPH, bias=Bias("span", spans="Zurich")), "not in the prompt"),
        (lambda lab: lab.answer(QUESTION, GRAPH, bias=Bias("edge", layers=[2])), "not among the 2 layers"),
        (lambda lab: lab.answer(QUESTION, GRAPH, bias="edge"), "should come from"),
        (lambda lab: lab.answer(QUESTION, []), "no triples"),
        (lambda lab: Bias("edge", strenght=2), "did you mean strength"),
        (lambda lab: Bias("edge", spans="x"), "only for the kind span"),
        (lambda lab: Bias("learned"), "comes from lab.fit"),
        (
            lambda lab: lab.fit([{"question": QUESTION, "answer": "x"}]),
            "expected the columns question, answer, triples",
        ),
        (lambda lab: lab.fit([{"question": QUESTION, "answer": "", "triples": GRAPH}]), "row 1: the answer is empty"),
        (lambda lab: lab.fit([{"question": QUESTION, "answer": "Mars"}], graph=GRAPH), "in no example does a path"),
    ],
)
def test_nothing_is_a_silent_no_op(random_model, call, cause):
    with pytest.raises(InputError, match=cause):
        call(AttentionLab(random_model))
