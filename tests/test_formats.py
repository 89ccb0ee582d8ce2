"""What a released format stored has to open whole. The files in formats/ are never edited."""

import sqlite3
from contextlib import closing

from helpers import ROOT
from workbench import Agent, SemanticCache, recheck
from workbench.attention import weights
from workbench.attention.examples import Example
from workbench.attention.exported import read_export
from workbench.attention.learned import LearnedWeights
from workbench.attention.paths import wording_of
from workbench.cache.labels import LabelBook, Pair

FIRST = ROOT / "tests" / "formats" / "1"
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
    assert (agent.ask("Price?").answer, agent.settings.arbiter.threshold) == ("Tea was 2.5 on 2026-01-05.", 0.8)


def test_a_bias_of_format_1_keeps_its_settings_weights_and_graph():
    export = read_export(FIRST / "bias.yaml")
    learned = weights.from_bytes(export.weights, "")
    paths, odds = learned.scorer(wording_of(Example.of("What is the home city of Annie's employer?", export.graph)))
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
