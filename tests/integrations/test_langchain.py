"""`LangChainCache`."""

import asyncio

import pytest
from langchain_core.language_models import FakeListChatModel, FakeListLLM
from langchain_core.outputs import Generation

from gateways import ASKED, REWORDED
from workbench import LangChainCache
from workbench.errors import InputError


def test_langchain_hits_rewordings_within_one_model_and_history(cache):
    store = LangChainCache(cache)
    chat = FakeListChatModel(responses=list("abcdefgh"), cache=store)
    asked = [
        ASKED,
        REWORDED,
        [("system", "Be brief."), ("human", ASKED)],
        "Where is order 48213?",
        "Where is order 48213?",
    ]
    assert [chat.invoke(prompt).content for prompt in asked] == list("aabcd")
    assert [chat.invoke(ASKED, tools=[{"name": "f"}]).content for _ in range(2)] == list("ef")
    assert asyncio.run(chat.ainvoke(REWORDED)).content == "a"
    plain = FakeListLLM(responses=["x", "y"], cache=store)
    assert [plain.invoke(text) for text in (ASKED, REWORDED)] == ["x", "x"]
    cache.put("Mine", "kept")
    store.clear()
    assert len(cache) == 1


def test_langchain_stores_no_answer_from_before_an_invalidation(cache):
    store = LangChainCache(cache)
    store.lookup(ASKED, "m")
    store.clear()
    store.lookup(ASKED, "m")
    store.update(ASKED, "m", [Generation(text="new")])
    store.lookup(ASKED, "m")
    store.update(ASKED, "m", [Generation(text="old")])
    store.update(ASKED, "m", [Generation(text="new")])
    assert store.lookup(ASKED, "m") is None
    store.update(ASKED, "m", [Generation(text="newest")])
    assert store.lookup(ASKED, "m")[0].text == "newest"


def test_an_invalid_option_is_reported_at_once(cache):
    with pytest.raises(InputError, match="ttl"):
        LangChainCache(cache, ttl=-1)
    LangChainCache(cache, ttl=60, user="ann", tenant="shop", model="support", tags="faq")
    assert len(cache) == 0
