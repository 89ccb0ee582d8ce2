import json
import sqlite3
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import PACKS, ROOT
from workbench import Agent, Conversation, Memory, chat_model
from workbench.conversation.fact_extraction import UserStatement
from workbench.conversation.token_budget import Turn, count_message_tokens, fit_history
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


TEXT = st.text("ab 1.字", min_size=1, max_size=200)


@given(
    st.lists(st.builds(Turn, TEXT, TEXT), max_size=12),
    st.lists(st.tuples(TEXT, st.booleans()), max_size=8),
    st.integers(0, 900),
)
def test_the_budget_holds_and_constraints_go_last(turns, said, room):
    notes = [UserStatement(f"<{at}>{text}", constraint=binding) for at, (text, binding) in enumerate(said)]
    messages, lost = fit_history("q", turns, notes, room)
    kept = sum(any(note.text in one["content"] for one in messages) for note in notes if note.constraint)
    assert (count_message_tokens(messages) <= room, kept + lost) == (True, sum(note.constraint for note in notes))
    assert (
        not lost
        or count_message_tokens(fit_history("q", [], [note for note in notes if note.constraint], 10**6)[0]) > room - 40
    )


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


def test_the_agent_completes_follow_ups_and_says_how(here):
    with Agent(PACKS / "orders") as agent:
        chat, (first, second) = Conversation(), order_numbers()
        asked = [
            agent.ask(text, chat=chat)
            for text in ("Where is my order?", first, f"And {second}?", "Can I still return it?")
        ]
        direct = [agent.ask(f"Where is order {number}?").status for number in (first, second)]
        assert "needs_clarification" not in direct
        assert [(one.status, one.key) for one in asked[:3]] == [
            ("needs_clarification", asked[0].key),
            (direct[0], f"order:{first}"),
            (direct[1], f"order:{second}"),
        ]
        assert (asked[3].key, asked[3].notes[0]) == (
            f"order:{second}",
            f"From the conversation: “Can I still return my order {second}?”",
        )
        assert agent.ask("Where is my order?", chat=Conversation()).status == "needs_clarification"


def order_numbers():
    with sqlite3.connect(f"file:{PACKS}/orders/samples/orders.sqlite?mode=ro", uri=True) as connection:
        return [str(row[0]) for row in connection.execute("SELECT * FROM orders LIMIT 2")]


def test_the_agent_resolves_a_plain_pronoun_and_takes_no_evidence_from_memory(handbook):
    chat = Conversation()
    handbook.ask("How long does express shipping take?", chat=chat)
    verdict = handbook.ask("How much does it cost?", chat=chat)
    assert (verdict.question, verdict.answer) == ("How much does express shipping cost?", "12 euros")
    chat.add("Our mascot is called Pip.", "OK")
    assert handbook.ask("What is our mascot called?", chat=chat).answer is None


@pytest.mark.parametrize(
    ("pack", "turns"),
    [
        ("pensions", ["I am not M-1001.", "Can I retire?"]),
        ("pensions", ["My colleague is M-1001.", "Can I retire?"]),
        ("pensions", ["Can M-1001 retire?", "我能退休吗？"]),
        ("orders", ["Where is order 48213?", "Cancel 48214"]),
        ("orders", ["Where is order 48213?", "取消48214"]),
        ("orders", ["Where is order 48213?", "Can I return 48190?", "What is the status of the order?"]),
    ],
)
def test_the_agent_does_not_guess_whom_a_follow_up_is_about(here, pack, turns):
    with Agent(PACKS / pack, sources=PACKS / pack / "samples" if pack == "pensions" else None) as agent:
        chat = Conversation()
        assert [agent.ask(text, chat=chat) for text in turns][-1].answer is None


def test_the_agent_remembers_what_a_user_called_their_own(here):
    with Agent(PACKS / "pensions", sources=PACKS / "pensions/samples") as agent:
        first = Conversation(here, user="ann")
        first.add("My member number is M-1001.", "OK"), first.wait()
        assert "M-1001" in agent.ask("Can I retire?", chat=Conversation(here, user="ann")).answer


@pytest.mark.parametrize(
    ("first", "then", "kept", "gone"),
    [
        ("我叫小王，对花生过敏。", "叫我老王。", "花生", "小王"),
        ("I live in Berlin and I can't eat gluten.", "I moved to Paris.", "gluten", "Berlin"),
        ("Answer in French and never mention prices.", "Answer in English.", "prices", "French"),
        ("我的预算是500元。", "预算改成800元。", "800", "500"),
        ("I live in Berlin.", "If I moved to Paris, would it be dearer?", "Berlin", None),
        ("My name is Ann.", "Call me a taxi.", "Ann", None),
        ("我叫小王。", "明天早上叫我起床。", "小王", None),
    ],
)
def test_a_new_statement_replaces_only_what_it_contradicts(first, then, kept, gone):
    chat = Conversation()
    chat.add(first, "OK"), chat.add(then, "OK")
    remembered = " ".join(fact.text for fact in chat.facts())
    assert kept in remembered and (gone is None or gone not in remembered)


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
