"""Conversations, and the facts that they remember."""

import json
import threading

import pytest

from helpers import ROOT
from workbench import Conversation, Memory, chat_model
from workbench.conversation.fact_extraction import UserStatement
from workbench.conversation.token_budget import count_message_tokens
from workbench.errors import InputError
from workbench.models.chat import Usage

prompts = []
model = chat_model(
    lambda messages: prompts.append(messages) or "Here is a helpful answer of some length. " * 12, ignore=["prompts"]
)


def told(cache, chat, question="Suggest a dessert."):
    cache.ask(question, model, chat=chat, refresh=True)
    return "\n".join(message["content"] for message in prompts[-1])


def test_a_long_conversation_keeps_its_budget_and_its_constraints(cache):
    rows = map(json.loads, (ROOT / "benchmarks/data/conversations.jsonl").read_text("utf-8").splitlines())
    chat, rows = Conversation(), [row for row in rows if row["conversation"] == 1]
    for row in rows:
        cache.ask(row["text"], model, chat=chat)
        assert count_message_tokens(prompts[-1]) <= cache.config.conversation.budget
    prompt, stated = told(cache, chat), [row["constraint"] for row in rows if row["constraint"]]
    assert sum(text in prompt for text in stated) >= 0.9 * len(stated)
    assert ("Earlier we talked about" in prompt, rows[-1]["text"] in prompt) == (True, True)


def test_facts_reach_their_users_later_conversations_and_nobody_elses(cache):
    for user in ("ann", None):
        first = Conversation(cache.folder, user=user)
        told(cache, first, "I'm allergic to nuts.")
        (fact,) = first.facts()
        assert (fact.slot, fact.value, fact.conversation, fact.turn) == ("allergy", "nuts", "chat", 1)
    knows = ["nuts" in told(cache, Conversation(cache.folder, user=user)) for user in ("ann", "bob", "", None)]
    assert knows == [True, False, False, False]
    with pytest.raises(InputError, match="belongs to ann"):
        cache.ask("Hi", model, chat=Conversation(cache.folder, user="ann"), user="bob")
    with pytest.raises(InputError, match="no fact 1"):
        Memory(cache.folder).delete("bob", 1)


def test_memory_is_in_the_scope(cache):
    def hits():
        return cache.ask("Suggest a dessert.", model, chat=Conversation(cache.folder, user="ann")).hit

    assert [hits(), hits()] == [False, True]
    Memory(cache.folder).add("ann", [UserStatement("No sugar.")])
    assert not hits()


def test_the_newest_instruction_wins_and_facts_can_be_corrected_and_deleted(cache):
    def new():
        return Conversation(cache.folder, user="ann")

    chat = new()
    for text in (
        "Always answer in French.",
        "I am vegetarian.",
        "I live in Oslo.",
        "我对花生过敏",
        "From now on reply in German.",
    ):
        chat.add(text, "OK")
    chat.add("I am no longer vegetarian.", "OK")
    facts = {fact.slot: fact for fact in chat.facts()}
    assert {slot: fact.value for slot, fact in facts.items() if fact.value} == {
        "home": "Oslo",
        "allergy": "花生",
        "language": "German",
    }
    asking = new()
    assert "German" not in told(cache, asking, "Please answer in Spanish: what is tofu?")
    asking.rewind(0)
    chat.correct(facts["home"].id, "I live in Bergen.")
    chat.forget(facts["language"].id)
    assert [word in told(cache, new()) for word in ("Bergen", "Oslo", "German", "French")] == [
        True,
        False,
        False,
        False,
    ]
    assert (chat.forget() > 0, new().facts()) == (True, [])


def test_a_stopped_or_cut_answer_never_enters_the_context(cache):
    chat = Conversation()
    stream = cache.stream("One", chat_model(lambda messages: iter(["half", "rest"])), chat=chat)
    next(stream), stream.close()
    cache.ask("Two", chat_model(lambda messages: iter(["half", Usage(1, 1, "cut")])), chat=chat)
    assert chat.turns == []


def test_extraction_is_off_the_answering_path(cache):
    go = threading.Event()
    chat = Conversation(extractor=lambda text: go.wait(60) and [UserStatement(text)])
    assert cache.ask("Hello", model, chat=chat).answer
    assert chat.memory.facts("") == []
    go.set()
    assert [fact.text for fact in chat.facts()] == ["Hello"]


def test_without_its_memory_a_question_is_answered_and_the_trace_says_so(cache):
    (cache.folder / "memory.sqlite").write_text("damaged " * 100)
    result = cache.ask("Hello", model, chat=Conversation(cache.folder, user="ann"))
    assert result.answer and "memory was not loaded" in result.trace.children[0].attributes["error"]


def test_one_name_in_two_tenants_is_two_users(cache):
    first = Conversation(cache.folder, user="42", tenant="acme")
    told(cache, first, "My name is Zed."), first.wait()
    knows = [
        "Zed" in told(cache, Conversation(cache.folder, user="42", tenant=name)) for name in ("acme", "globex", None)
    ]
    assert knows == [True, False, False]
    with pytest.raises(InputError, match="tenant"):
        cache.ask("Hi", model, chat=Conversation(cache.folder, user="42"), tenant="acme")


def test_a_never_cached_question_leaves_no_fact_on_disk(cache):
    cache.configure(policies=[{"name": "health", "treat": "never", "when": {"keywords": ["allergic"]}}])
    chat = Conversation(cache.folder, user="ann")
    told(cache, chat, "I'm allergic to nuts.")
    assert (chat.facts(), "nuts" in told(cache, chat)) == ([], True)
