import pytest
import torch

from helpers import DATA
from workbench import AttentionLab, Bias, RelationGraph
from workbench.attention.examples import GraphExample, read_examples
from workbench.attention.training import _log_probabilities
from workbench.errors import InputError

GRAPH = RelationGraph(DATA / "company_graph.csv")
QUESTION = "Who is the mayor of the home city of Nora Kestrel's employer?"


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
