import sqlite3
from contextlib import closing

import numpy as np
import pytest

from workbench import SemanticCache, chat_model, warm
from workbench.cache.stores.labels import Pair
from workbench.errors import InputError
from workbench.models.answer_similarity import agree
from workbench.models.chat import Usage

ASKED, REWORDED = "How tall is Mount Everest?", "What is the height of Mount Everest?"
NEIGHBOUR = "What's the height of Mount Everest"


def test_wrong_stops_the_match_and_its_neighbours_and_becomes_a_label(cache):
    cache.put(ASKED, "a")
    assert cache.get(NEIGHBOUR).hit
    assert "stopped" in cache.feedback(cache.get(REWORDED), False)
    other = SemanticCache(cache.place)
    other.put(ASKED, "stored again")
    assert [other.get(text).cause for text in (REWORDED, NEIGHBOUR, ASKED)] == ["refused", "refused", None]
    assert other.get("Please, how tall is Mount Everest?").hit
    (label,) = cache.labels()
    assert (label, label.may_certify) == (Pair(ASKED, REWORDED, False, "user", "feedback"), False)


def test_wrong_on_the_very_question_deletes_the_answer(cache):
    cache.feedback(cache.ask(ASKED, lambda question: "a"), False)
    assert len(cache) == 0
    with pytest.raises(InputError, match="nothing to rate"):
        cache.feedback(cache.get(ASKED), True)


def test_the_trusted_and_the_recent_are_chosen_among_close_candidates(cache, clock):
    cache.put("How can I pay?", "nearest")
    clock[0] += 1
    cache.put("How do I pay?", "second")
    assert cache.explain("How can I pay, please?").answer == "nearest"
    cache.put("How can I pay?", "nearest", confidence=0.1)
    cache.feedback(cache.get("How do I pay?"), True)
    assert cache.explain("How can I pay, please?").answer == "second"
    clock[0] += 29 * 86_400
    cache.put("How can I pay?", "nearest", confidence=0.5)
    assert cache.explain("How can I pay, please?").answer == "nearest"


def test_eviction_weighs_confidence_against_recency(new_place, clock):
    cache = SemanticCache(new_place(), capacity=3)
    for word, confidence in (("apples", 1.0), ("boats", None), ("clocks", 0.3), ("drums", 0.1), ("eggs", None)):
        clock[0] += 60
        cache.put(word, word, confidence=confidence)
        assert cache.get(word).hit
    assert {entry.question for entry in cache.entries()} == {"apples", "boats", "eggs"}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Shipping costs 12 euros.", "The cost of shipping is twelve euros.", True),
        ("You can return it within 30 days.", "Returns are accepted for 30 days, so you can send it back.", True),
        ("Shipping costs 12 euros.", "Shipping costs 15 euros.", False),
        ("Thanks for asking. The parcel has shipped.", "Thanks for asking. The parcel has not shipped.", False),
        ("The office is in Oslo.", "The office is in Bergen.", False),
        ("退款需要三天。", "退款需要3天", True),
        ("订单已经发货。", "订单还没有发货。", False),
        ({"a": 1}, {"a": 2}, False),
    ],
)
def test_answers_agree_unless_a_fact_differs(cache, one, other, same):
    assert agree(one, other, cache.decider.embedders) is same


def test_an_audit_drops_what_has_drifted_and_extends_nothing(cache):
    cache.configure(audit=1.0)
    stored = cache.ask(ASKED, lambda question: "It is 8,849 m high.", model="m")
    for fresh, left in (("It is 8,849 m tall.", [stored.expires]), ("It is 9,000 m high.", [])):
        assert cache.ask(ASKED, lambda question, fresh=fresh: fresh, model="m").answer == stored.answer
        cache.wait()
        assert [entry.expires for entry in cache.entries()] == left
    assert (cache.report().drifted, cache.report().lookups, list(cache.report().alerts)) == ((0.5, 2), 3, ["drifted"])


def test_the_report_counts_over_time_and_knows_what_it_does_not_know(cache, clock):
    cache.ask(ASKED, lambda question: iter(["a", Usage(7, 5)]), ttl=7200)
    hit = cache.get(REWORDED)
    clock[0] += 7300
    cache.get(ASKED), cache.get("Hello")
    report = cache.report(3)
    assert (report.hits["semantic"], report.misses, report.saved[1:]) == (1, {"new": 2, "expired": 1}, (7, 5))
    assert sum(bool(counts) for counts in report.periods.values()) == 2
    assert (report.wrong_hits, report.drifted, report.confidence, report.alerts) == ((None, 0),) * 3 + ({},)
    assert (report.latency["embed"].timed, cache.report(1).lookups) == (4, 2)
    cache.feedback(hit, False)
    cache.put("Hello", "Hi", confidence=0.5)
    assert list(cache.report().alerts) == ["wrong_hits", "confidence"]


LOG = [ASKED] * 3 + [REWORDED] * 2 + ["How do I pay?"] * 4 + ["Where is order 48213?"] * 9 + ["Hello", "Bye"]


def test_warming_fetches_the_commonest_patterns_within_its_budget(cache):
    asked = []

    def answer(question):
        asked.append(question)
        yield from ("a", Usage(0, 1000))

    done = warm(cache, LOG, answer, calls=1)
    assert (asked, done.covered, done.patterns) == ([ASKED], 5, 5)
    done = warm(cache, LOG, answer, dollars=0.025)
    assert (asked[1:], done.dollars, done.covered, cache.stats().lookups) == (["How do I pay?", "Hello"], 0.02, 10, 0)


def test_warming_gives_up_on_a_model_that_keeps_failing(cache):
    def broken(question):
        raise ConnectionError("down")

    done = warm(cache, LOG, broken)
    assert (done.calls, done.stored, done.problem) == (3, 0, "down")


def test_the_question_that_tends_to_follow_is_fetched_ahead_within_a_budget(cache):
    log = [(text, session) for text in (ASKED, "How do I pay?", "Cancel order 123") for session in "abc"]
    assert warm(cache, [*log, ("Hello", "d"), ("Bye", "d")], str, calls=0, follow_ups=True).follow_ups == 1
    cache.configure(**{"prefetch.calls_per_hour": 2})
    model = chat_model(lambda messages: messages[-1]["content"].upper())
    for user in "aabc":
        cache.ask(ASKED, model, user=user)
        cache.wait()
    assert [cache.get("How can I pay?", user=user, model=model.name).answer for user in "abc"] == [
        "HOW DO I PAY?"
    ] * 2 + [None]
    cache.configure(**{"prefetch.calls_per_hour": 9})
    cache.ask(ASKED, lambda question: "only for this question"), cache.wait()
    assert not cache.get("How do I pay?").hit


def test_wrong_that_comes_while_the_match_is_accepted_still_stops_it(cache, monkeypatch):
    cache.put(ASKED, "a")
    seen, accept = cache.explain(REWORDED), cache.store.accept
    monkeypatch.setattr(cache.store, "accept", lambda *given: (cache.feedback(seen, False), accept(*given)))
    assert [cache.get(REWORDED).cause for _ in range(2)] == [None, "refused"]


def test_a_copy_keeps_the_refusal_of_a_pair_that_the_tuner_drew(tmp_path, new_place):
    local, place = SemanticCache(tmp_path), new_place()
    local.put(ASKED, "a")
    local.store.label(Pair(ASKED, REWORDED, True))
    local.feedback(local.get(REWORDED), False)
    local.copy_to(place)
    assert SemanticCache(place).get(REWORDED).cause == "refused"


def test_numbers_of_numpy_are_numbers(cache):
    cache.put(ASKED, "a", confidence=np.float32(0.5), ttl=np.float64(60))
    assert (cache.get(REWORDED).hit, cache.entries()[0].confidence) == (True, 0.5)


@pytest.mark.parametrize("text", ["électron", "ÉLECTRON", '"stable": true', "电子"])
def test_entries_are_found_by_their_text_in_any_letter_case(cache, text):
    cache.put_many([("Un Électron ?", {"stable": True, "name": "电子"}), (ASKED, "a")])
    assert [one.question for one in cache.entries(containing=text)] == ["Un Électron ?"]


def test_a_hit_does_not_wait_for_the_history_to_be_written(tmp_path):
    cache = SemanticCache(tmp_path)
    cache.put(ASKED, "a")
    with closing(sqlite3.connect(tmp_path / "cache.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert all(cache.get(ASKED).hit for _ in range(1200))
    assert cache.stats().exact_hits == 1200
