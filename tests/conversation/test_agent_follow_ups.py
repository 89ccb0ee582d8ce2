"""Conversations with the agent."""

import sqlite3

import pytest

from helpers import PACKS
from workbench import Agent, Conversation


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
