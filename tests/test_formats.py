"""What a released format stored has to open whole. The files in formats/ are never edited."""

import json
import sqlite3
from contextlib import closing

import pytest

from helpers import ROOT
from workbench import Agent, Memory, SemanticCache, needs_history, recheck
from workbench.attention import weights
from workbench.attention.examples import GraphExample
from workbench.attention.export import read_export
from workbench.attention.learned_bias import LearnedWeights
from workbench.attention.paths import parse_question
from workbench.cache.stores.labels import LabelBook, Pair
from workbench.gaps.report import read_probes

FIRST, SECOND, THIRD = (ROOT / "tests" / "formats" / name for name in "123")
SCOPE = {
    "model": "m",
    "system": "Be brief.",
    "params": {"temperature": 0.5},
    "history": [{"role": "user", "content": "Hi"}],
    "user": "ann",
    "key": "account:7",
    "version": "v1",
}


def test_a_store_of_format_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "cache.sqlite")) as connection:
        connection.executescript((FIRST / "cache.sql").read_text(encoding="utf-8"))
    cache = SemanticCache(tmp_path)
    assert (cache.stats()[:4], cache.store.questions()) == ((2, 1, 0, 1), ["怎么申请退款"])
    asked = [cache.get(f"How {verb} I reset my password?", **SCOPE) for verb in ("do", "can")]
    assert [(found.tier, found.answer) for found in asked] == [
        (t, "Settings > Security.") for t in ("exact", "semantic")
    ]
    assert cache.get("如何申请退款？").answer == {"步骤": [1, 2]}
    assert LabelBook(tmp_path).pairs() == [Pair("How do I pay?", "How can I pay?", True)]


def test_an_export_of_format_1_decides_by_its_weights_and_policies(tmp_path):
    cache = SemanticCache.from_yaml(FIRST / "semcache.yaml", tmp_path)
    cache.put("How do I pay?", "By card.")
    found = cache.get("What is the way to pay?")
    assert found.hit
    assert found.reviews[-1].score > 0.8
    assert not cache.put("Is this api key valid?", "No.")


def test_an_agents_export_trace_and_journal_of_format_1_open_whole(tmp_path):
    assert recheck(FIRST / "trace.json").answer == "Tea was 2.5 on 2026-01-05."
    with closing(sqlite3.connect(tmp_path / "agent.sqlite")) as connection:
        connection.executescript((FIRST / "agent.sql").read_text(encoding="utf-8"))
    agent = Agent.from_yaml(FIRST / "agent.yaml", folder=tmp_path)
    (reviewed,) = agent.journal.reviewed()
    assert (reviewed.evidence[0].quote, reviewed.review) == ("price: 2.5", (False, "3", "cy"))
    verdict = agent.ask("Price?")
    assert (verdict.proposal, agent.settings.arbiter.threshold) == ("Tea was 2.5 on 2026-01-05.", 0.8)
    assert (verdict.status, verdict.review) == ("manual_review", (False, "3", "cy"))
    assert agent.withdraw_review(verdict).answer == "Tea was 2.5 on 2026-01-05."


def test_a_bias_of_format_1_keeps_its_settings_weights_and_graph():
    export = read_export(FIRST / "bias.yaml")
    learned = weights.from_bytes(export.weights, "")
    paths, odds = learned.scorer(
        parse_question(GraphExample.of("What is the home city of Annie's employer?", export.graph))
    )
    assert paths[odds.argmax()][-1].end == "Lima"
    assert (export.settings.bias.off, learned.projection.shape) == (
        [(0, 1)],
        LearnedWeights(2, 2, learned.scorer).projection.shape,
    )


def test_entries_of_format_1_gain_the_keys_in_their_questions(tmp_path):
    with closing(sqlite3.connect(tmp_path / "cache.sqlite")) as connection:
        connection.executescript((FIRST / "cache.sql").read_text(encoding="utf-8"))
        connection.executescript("UPDATE entries SET question = '取消订单48213' WHERE key IS NULL")
    cache = SemanticCache(tmp_path)
    assert cache.get("请取消订单48213").hit
    assert [len(cache.invalidate(key=key)) for key in ("order:48213", "account:7")] == [1, 1]


def restored(folder, name, samples=SECOND):
    with closing(sqlite3.connect(folder / f"{name}.sqlite")) as connection:
        connection.executescript((samples / f"{name}.sql").read_text(encoding="utf-8"))
    return folder


def restored_redis(request, samples):
    server = request.getfixturevalue("redis_server")
    for line in (samples / "redis.jsonl").read_text(encoding="utf-8").splitlines():
        server.client.execute_command(*(word.encode("latin-1") for word in json.loads(line)))
    return server


@pytest.mark.parametrize("kind", ["folder", "redis"])
def test_a_folder_of_format_3_and_a_redis_of_format_2_open_whole(kind, tmp_path, request):
    place = restored(tmp_path, "cache", THIRD)
    if kind == "redis":
        server = restored_redis(request, THIRD)
        # The sample stands for data that this server process has held all along.
        server.client.hset("semcache:{frozen3}:meta", "server", server.client.info("server")["run_id"])
        place = f"{server.url}?name=frozen3"
    cache = SemanticCache(place, ttl=None)
    assert (len(cache), len(cache.store.questions()), len(cache.labels())) == (2, 3, 1)
    assert cache.get("How tall is Mount Everest?", user="ann").answer == "Achttausend Meter"
    assert cache.ask("How tall is Mount Everest?", str, user="ann").cause == "function"
    assert cache.get("Which is the capital of Peru?").cause == "refused"
    assert "marked wrong" in cache.ask("Who wrote Emma?", lambda question: "Dickens", user="bob", model="m").reason


def test_what_an_earlier_release_should_not_have_stored_is_not_served_by_ask(tmp_path):
    cache = SemanticCache(tmp_path)
    stored = {
        "Cancel order 48213": "Cancelled.",
        "Who wrote Emma?": "Error: 429 rate limit exceeded",
        "What is tea?": "A drink.",
    }
    cache.put_many(stored.items())
    with closing(sqlite3.connect(tmp_path / "cache.sqlite")) as connection, connection:
        connection.execute("UPDATE entries SET lifetime = NULL")  # This is how the migration leaves them.
    assert [cache.get(question).answer for question in stored] == list(stored.values())
    assert [cache.ask(question, lambda question: "New").answer for question in stored] == ["New", "New", "A drink."]


@pytest.mark.parametrize("kind", ["folder", "redis"])
def test_a_folder_of_format_2_and_a_redis_of_format_1_open_whole(kind, tmp_path, request):
    place = restored(tmp_path, "cache")
    if kind == "redis":
        place = f"{restored_redis(request, SECOND).url}?name=frozen"
    cache = SemanticCache(place, ttl=None)
    cache.track("order", lambda order: 3)
    assert (cache.stats()[:4], len(cache.labels())) == ((5, 1, 0, 1), 1)
    assert cache.get("How can I reset my password?", tenant="shop", **SCOPE).answer == "Settings > Security."
    assert cache.get("订单48213到哪了").answer == {"城市": "利兹"}
    assert cache.get("Which is the capital of Peru?").answer == "Peru"
    assert cache.get("What is the height of Mount Everest?").cause == "refused"
    assert [one.confidence for one in cache.entries(tag="help", key="account:7", tenant="shop")] == [0.9]


def test_memory_gate_weights_and_a_report_of_format_1_open_whole(tmp_path):
    (fact,) = Memory(restored(tmp_path, "memory")).facts("ann")
    assert (fact.text, fact.slot, fact.value, fact.turn) == ("I'm allergic to nuts.", "allergy", "nuts", 1)
    gate = SemanticCache.from_yaml(SECOND / "gate.yaml", tmp_path).config.conversation.gate
    asked, history = ("Who wrote Pride and Prejudice?", "And the big ones?"), ["Why do cats purr?", "To calm down."]
    assert [needs_history(text, history, gate).needed for text in asked] == [False, True]
    (probe,) = read_probes(SECOND / "report.json")
    assert (probe.name, probe.score, len(probe.good)) == ("determinism", 1, 6)
