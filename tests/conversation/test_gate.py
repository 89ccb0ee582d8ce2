"""The context gate and its training."""

import json

import pytest

from helpers import ROOT
from training.conversation import fit_conversation
from workbench import SemanticCache, chat_model, needs_history, train_gate
from workbench.conversation.classifier import read_classifier
from workbench.conversation.gate import WEIGHTS
from workbench.errors import InputError

echo = chat_model(lambda messages: " | ".join(message["content"] for message in messages))
EVEREST = "How tall is Mount Everest?"


def turns(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def test_the_gate_is_opt_in_and_takes_the_history_out_of_prompt_and_scope(cache):
    cats, jazz = turns("Why do cats purr?", "To soothe themselves."), turns("Who invented jazz?", "Many people.")
    assert "purr" in cache.ask(EVEREST, echo, history=cats).answer
    cache.configure(gate=True)
    results = [cache.ask(EVEREST, echo, history=history) for history in (cats, jazz, None)]
    assert [(one.answer, one.hit) for one in results] == [(EVEREST, False), (EVEREST, True), (EVEREST, True)]
    assert [cache.ask("Why is that?", echo, history=history).hit for history in (cats, jazz)] == [False, False]
    assert [cache.ask(EVEREST, str, history=history).hit for history in (cats, jazz)] == [False, False]


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("I'm allergic to nuts", "Suggest a dessert"),
        ("我对花生过敏", "推荐一道四川的家常菜"),
        ("Always answer in French.", EVEREST),
    ],
)
def test_constraints_and_instructions_always_stay(cache, said, asked):
    cache.configure(gate={"doubt": 1.0})
    history = [{"role": "system", "content": "Be kind."}, *turns(said, "OK.", "Why do cats purr?", "To soothe.")]
    answer = cache.ask(asked, echo, history=history).answer
    assert (said in answer, "Be kind." in answer, "soothe" in answer) == (True, True, False)


@pytest.mark.parametrize(
    ("question", "history"),
    [
        ("What is the capital of the country you mentioned?", ["Hi", "Peru"]),
        (EVEREST, [{"role": "tool", "content": "42"}]),
        (EVEREST, [{"role": "user", "content": [{"type": "image_url"}]}]),
        ("Какая высота Эвереста?", ["Hi", "Hello"]),
    ],
)
def test_in_doubt_the_history_stays(question, history):
    assert needs_history(question, history)


def test_the_built_in_weights_are_those_of_the_built_in_examples():
    for path, made in fit_conversation().items():
        for name, weights in read_classifier(path).tensors.items():
            assert weights == pytest.approx(made.tensors[name], abs=0.15)


def test_the_held_out_examples_are_not_trained_on():
    def questions(file):
        return {(row["question"], *row["history"]) for row in map(json.loads, file.read_text("utf-8").splitlines())}

    assert not questions(WEIGHTS.with_suffix(".jsonl")) & questions(ROOT / "benchmarks/data/follow_ups.jsonl")


def test_a_trained_gate_follows_the_labels_and_travels_with_the_export(cache, tmp_path):
    history, cities = (
        ["Hello", "Welcome"],
        ["Oslo", "Lima", "Rome", "Cairo", "Delhi", "Paris", "Quito", "Tokyo", "Seoul", "Accra", "Bern", "Kyiv"],
    )
    asked = [f"What is the population of {city}?" for city in cities]
    assert not needs_history(asked[0], history)
    trained = train_gate([{"question": text, "history": history, "needs": "yes"} for text in asked[1:]])
    cache.configure(gate=trained.gate)
    production = SemanticCache.from_yaml(cache.export(tmp_path / "out" / "c.yaml"), tmp_path / "production")
    assert ("Welcome" in production.ask(asked[0], echo, history=turns(*history)).answer, trained.kept) == (
        True,
        (11, 11),
    )
    with pytest.raises(InputError, match="row 1: expected"):
        train_gate([{"question": "a", "history": "b", "needs": "maybe"}])
