"""Live facts, as `ask` applies them."""

import pytest

from workbench import SemanticCache, chat_model

echo = chat_model(lambda messages: " | ".join(message["content"] for message in messages))
EVEREST = "How tall is Mount Everest?"


def turns(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def test_a_live_fact_enters_the_prompt_and_is_the_version(cache, tmp_path):
    price = {"value": "12 euros", "date": "2026-02-01"}
    cache.live_fact("express shipping", lambda question: price, ["shipping", "运费"], source="the price list")
    question = "What is the shipping price right now?"
    results = [cache.ask(question, echo) for _ in range(2)]
    assert (
        "express shipping (as of 2026-02-01, from the price list): 12 euros" in results[0].answer,
        results[1].hit,
    ) == (True, True)
    price["value"] = "15 euros"
    assert ("15 euros" in cache.ask(question, echo).answer, cache.ask(EVEREST, echo).answer) == (True, EVEREST)
    assert "15 euros" in cache.ask("And for two?", echo, history=turns(question, "Twelve.")).answer
    production = SemanticCache.from_yaml(cache.export(tmp_path / "c.yaml"), cache.folder)
    unknown = production.ask(question, echo)
    assert (unknown.hit, unknown.stored, "could not be looked up" in unknown.answer) == (False, False, True)
    production.live_fact("express shipping", lambda question: price)
    assert production.ask(question, echo).hit


@pytest.mark.parametrize(
    "question",
    [
        "Where is order #48213, the one with express shipping?",
        "What is my balance? I paid for shipping.",
        "我的余额是多少？我付了运费。",
    ],
)
def test_a_live_fact_does_not_vouch_for_other_live_state(cache, question):
    cache.live_fact("express shipping", lambda question: "12 euros", ["shipping", "运费"])
    assert (cache.ask(question, str).cause, len(cache)) == ("live", 0)
    assert cache.ask(question, str, version=7).stored


def test_a_failed_live_fact_leaves_a_private_question_private(tmp_path):
    cache = SemanticCache(tmp_path, policies=[{"name": "cards", "when": {"keywords": ["card"]}, "treat": "never"}])
    cache.live_fact("fees", lambda question: 1 / 0, ["fee"])
    assert (cache.ask("What is the fee on card 4111?", echo).cause, cache.store.questions()) == ("policy", [])
