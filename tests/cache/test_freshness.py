"""Keys, versions, lifetimes and invalidation."""

import asyncio
import sqlite3
import time

import pytest

from helpers import files
from workbench import Agent, SemanticCache
from workbench.errors import InputError
from workbench.models.chat import ChatModel, Usage

HOUR, DAY = 3600, 86_400
ASKED, REWORDED = "How tall is Mount Everest?", "What is the height of Mount Everest?"
ORDER = "Where is order #48213?"


def says(answer):
    return lambda question: answer


@pytest.mark.parametrize(
    ("question", "keys"),
    [
        (ORDER, ["order:48213"]),
        ("Cancel Order No. A-10592.", ["order:A-10592"]),
        ("my order number is 7", ["order:7"]),
        ("我的訂單號：４８２１３到哪了", ["order:48213"]),
        ("Is invoice INV-2041 for order 555?", ["order:555", "invoice:INV-2041"]),
        ("Where are orders 48213, 48214 and #48215?", ["order:48213", "order:48214", "order:48215"]),
        ("48213号订单和单号A-77到哪了", ["order:A-77", "order:48213"]),
        ("Can I order 100 units, as in order 2024/113?", ["order:2024/113"]),
        ("Can I order 2 pizzas in order to save 1,500.50?", []),
        ("Sort the border 12345 by order", []),
        ("订单48213、48214的收货地址是什么", ["order:48213", "order:48214"]),
        ("订单号123，456寄到哪里", ["order:123", "order:456"]),
        ("Addresses of orders 48213,48214,48215", ["order:48213", "order:48214", "order:48215"]),
        ("48213这个订单的收货地址是什么", ["order:48213"]),
        ("What address is on my 48213 order?", ["order:48213"]),
        ("Do you take orders 100,000 units large?", []),
    ],
)
def test_rules_find_the_keys(cache, question, keys):
    assert list(cache.get(question).keys) == keys


def test_all_three_layers_have_to_match(cache):
    versions = {"48213": 1, "48231": 1}
    cache.track("order", versions.__getitem__)
    assert cache.ask(ORDER, says("Leeds")).stored
    assert cache.get("Where's order 48213").answer == "Leeds"
    assert not cache.get("Cancel order #48213").hit
    assert not cache.get("Where is order #48231?").hit
    versions["48213"] = 2
    assert (cache.get("Where is the order 48213?").cause, cache.get(ORDER).hit) == ("changed", False)
    versions["48213"] = 1
    assert not cache.get(ORDER).hit


@pytest.mark.parametrize("function", [lambda which: 1 / 0, lambda which: None, lambda which: object()])
def test_an_unknown_version_is_a_miss_and_stores_nothing(cache, function):
    cache.put(ORDER, "Leeds")
    cache.track("order", function)
    result = cache.ask(ORDER, says("York"), ttl=60)
    assert (result.cause, result.answer, result.stored, cache.put(ORDER, "x")) == ("version", "York", False, False)


def test_an_export_misses_until_production_tracks_too_or_names_the_function(cache, tmp_path):
    cache.track("order", str)
    cache.put(ORDER, "Leeds")
    production = SemanticCache.from_yaml(cache.export(tmp_path / "out.yaml"), cache.place)
    assert "no function tracks" in production.get(ORDER).reason
    production.configure(**{"versions.order": "builtins:str"})
    assert production.get(ORDER).hit


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda cache, versions: versions.update(order=2),
        lambda cache, versions: versions.update(knowledge=2),
        lambda cache, versions: SemanticCache(cache.place).invalidate(key="order:48213"),
        lambda cache, versions: cache.invalidate(tag="shipping"),
        lambda cache, versions: cache.invalidate(like="Where is order 48213"),
        lambda cache, versions: cache.invalidate(user="ann"),
        lambda cache, versions: cache.clear(),
    ],
)
def test_an_answer_whose_ground_moved_while_it_was_computed_is_not_served(cache, meanwhile):
    versions = {"order": 1, "knowledge": 1}
    cache.track("order", lambda which: versions["order"])
    cache.track("knowledge", lambda: versions["knowledge"])
    result = cache.ask(ORDER, lambda question: [meanwhile(cache, versions)] and "old", tags="shipping", user="ann")
    assert (result.answer, result.stored, len(cache)) == ("old", False, 0)
    assert "while it was computed" in result.reason


def test_other_invalidations_leave_it_alone_and_a_newer_put_wins(cache):
    assert cache.ask(ORDER, lambda question: [cache.invalidate(key="order:1")] and "kept", ttl=9).stored
    assert not cache.ask(ASKED, lambda question: cache.put(ASKED, "newer") and "older").stored
    assert cache.get(ASKED).answer == "newer"


def test_wordings_that_differ_in_their_key_share_a_vector_until_the_last_is_gone(cache):
    def vectors():
        if cache.store.relay:
            return cache.store._read("hlen", f"shared:{cache.decider.embedders.of('english').space}")
        with sqlite3.connect(cache.folder / "cache.sqlite") as connection:
            return connection.execute("SELECT count(*) + (SELECT count(*) FROM vectors) FROM shared").fetchone()[0]

    cache.put_many([(f"{verb} order #{n}", f"{verb} {n}") for verb in ("Cancel", "Repeat") for n in range(100, 600)])
    for n in range(100, 110):
        cache.put(f"Is policy P{n} valid?", n, key=f"policy:P{n}")
    assert vectors() == 3
    assert cache.get("Please cancel the order 345").answer == "Cancel 345"
    cache.invalidate(containing="Repeat")
    assert vectors() == 2


LIVE = """Where is order #48213?|Has invoice INV-2041 been paid?|where's my parcel|What is my account balance?
|How much money do I have?|What is the price of Bitcoin right now?|Is the blue kettle in stock?|订单48213发货了吗
|我的快递到哪了|我的余额还有多少|现在比特币价格是多少|order 99182
|Where is #48213?|Did my payment go through?|Are there any tickets left?|骑手还有多久到？
|Has PO 48213 been delivered?|What's the ETA on SO-2026-0042?|Is the VPN down?|我的货发了没|报销系统恢复了吗"""
FAST = (
    "What is the latest iPhone?|Any events this week?|Who is the current CEO of Intel?|最新的政策是什么|本周有什么活动"
)
LASTING = """How do I check my balance?|How can I track my order?|What does order status mean?|What is a balance sheet?
|How do I cancel order 48213?|What is electric current?|如何查询余额|余额宝是什么|Sort this list in ascending order"""


@pytest.mark.parametrize(
    ("question", "seconds"),
    [(text.strip(), s) for texts, s in ((LIVE, 0), (FAST, HOUR), (LASTING, 30 * DAY)) for text in texts.split("|")],
)
def test_the_default_lifetimes(cache, clock, question, seconds):
    result = cache.ask(question, says("a"))
    assert (result.stored, result.expires) == ((True, clock[0] + seconds) if seconds else (False, None))
    assert ("live state" in result.reason) == (result.lifetime == "live") == (not seconds)


def test_live_state_is_kept_on_the_users_word(cache, clock):
    assert cache.ask(ORDER, says("a"), ttl=30, user="a").expires == clock[0] + 30
    assert cache.ask(ORDER, says("a"), version="v1").expires == clock[0] + 30 * DAY
    assert cache.put(ORDER, "a")
    assert cache.get(ORDER).expires == clock[0] + HOUR


def test_policies_give_classes_and_keys_and_come_before_the_built_in_ones(cache, clock):
    cache.configure(
        policies=[
            {"name": "maths", "lifetime": "static", "when": {"keywords": ["theorem"]}},
            {"name": "prices", "lifetime": "slow", "when": {"keywords": ["price"]}},
            {"name": "products", "key": "sku", "when": {"patterns": [r"sku (\w+)"]}},
        ]
    )
    asked = [cache.ask(text, says("a")) for text in ("The latest theorem?", "Price of SKU ab right now?")]
    assert [(one.expires, one.keys) for one in asked] == [(None, ()), (clock[0] + 7 * DAY, ("sku:ab",))]
    cache.configure(ttl=60)
    assert cache.ask("What is the latest iPhone?", says("a")).expires == clock[0] + 60


def test_a_question_about_now_does_not_inherit_a_long_life(cache, clock):
    cache.configure(policies=[{"name": "now", "lifetime": "fast", "when": {"keywords": ["height"]}}])
    cache.put(ASKED, "a")
    assert cache.get(REWORDED).hit
    clock[0] += 2 * HOUR
    assert (cache.get(REWORDED).cause, cache.get(ASKED).hit) == ("expired", True)


def test_a_stale_answer_is_served_only_on_request_marked_and_while_it_refreshes(cache, clock):
    cache.put(ASKED, "old", ttl=10)
    cache.configure(stale_for=60)
    clock[0] += 20
    assert not cache.get(ASKED).hit
    stale = cache.ask(REWORDED, says("new"))
    cache.wait()
    fresh = cache.ask(ASKED, says("new"))
    assert [(one.answer, one.stale) for one in (stale, fresh)] == [("old", True), ("new", False)]
    assert ("stale" in stale.reason, cache.report().stale) == (True, 1)
    clock[0] += 31 * DAY
    assert not cache.ask(ASKED, says("newest")).hit


def test_invalidation_by_key_tag_likeness_and_hand(cache):
    cache.put(ORDER, "a", user="ann")
    cache.put("Where is it?", "b", key="Order:48213")
    cache.put("How do I get a refund?", "c", tags=["billing", "faq"])
    cache.put("How can I get my money refunded?", "d", user="bob")
    cache.put(ASKED, "e", tags="faq")
    assert [one.answer for one in cache.invalidate(like="How do I get a refund", dry_run=True)] == ["c", "d"]
    assert {one.answer for one in cache.invalidate(key="order:48213")} == {"a", "b"}
    assert [one.tags for one in cache.invalidate(tag="faq", containing="REFUND")] == [("billing", "faq")]
    assert [one.answer for one in cache.invalidate(entry=cache.get(REWORDED).entry)] == ["e"]
    assert ([one.user for one in cache.entries()], cache.get(REWORDED).hit) == (["bob"], False)


@pytest.mark.parametrize("which", [{}, {"key": None}, {"tag": ""}, {"tags": "a"}, {"entry": "x"}, {"key": ["a", "b"]}])
def test_an_unclear_invalidation_deletes_nothing(cache, which):
    cache.put(ASKED, "a")
    with pytest.raises(InputError):
        cache.invalidate(**which)
    assert len(cache) == 1


class Versioned(ChatModel):
    name, served, own = "m", None, None

    def stream(self, messages, params):
        yield from (f"by {self.served or self.own}", Usage(1, 1, version=self.served))

    def version(self):
        return self.own


def test_a_new_version_of_the_model_or_the_knowledge_ends_the_old_answers(cache):
    model = Versioned()
    for model.served, question in (("january", ASKED), ("june", "Hello"), ("january", "Bye")):
        assert cache.ask(question, model).stored
    assert [entry.question for entry in cache.entries()] == ["Bye", "Hello"]
    model.name, model.served = "local", None
    answers = []
    for model.own in "aaba":
        answers.append(cache.ask(ASKED, model).hit)
    assert answers == [False, True, False, False]
    cache.configure(knowledge_version=2)
    assert not cache.ask(ASKED, model).hit


def test_entries_are_checked_against_the_sources_as_they_are_now(cache, tmp_path):
    fees, repairs = "How much does express shipping cost?", "Where are repairs carried out?"
    shop = files(tmp_path / "shop", a_md="Express shipping costs 12 euros.", b_md="Repairs are carried out in Porto.")
    cache.put_many([(fees, "It is €12."), (repairs, "At our Porto workshop."), (ASKED, "8,849 m")], tags="faq")
    with Agent(sources=shop, folder=tmp_path / "agent") as agent:
        assert str(cache.recheck(agent)) == "2 hold, 0 dropped, 0 answered afresh, 1 not in the sources"
        version = agent.version()
        files(shop, a_md="Express shipping costs 15 euros.")
        (shop / "b.md").unlink()
        found = cache.recheck(agent, renew=True)
        assert (agent.version() != version, agent.stats().verdicts) == (True, 0)
    assert ([one.question for one in found.renewed + found.dropped], len(cache)) == ([fees, repairs], 2)
    assert cache.get(f"Please, {fees.lower()}").answer == "15 euros"
    assert cache.entries(1)[0].tags == ("faq",)
    assert cache.entries(1)[0].expires > time.time() + 29 * DAY


@pytest.mark.parametrize(
    ("answer", "holds"),
    [("€19", True), ("19 dollars", False), ("It is not 19 euros.", False), ("It was 19 euros; now it is 25.", False)],
)
def test_an_answer_holds_only_if_it_says_what_the_source_does(tmp_path, answer, holds):
    shop = files(tmp_path / "shop", a_md="Express shipping costs 19 euros.")
    with Agent(sources=shop, folder=tmp_path / "agent") as agent:
        assert agent.supports("How much does express shipping cost?", answer) == ("19 euros", holds)
        shop.rename(tmp_path / "unmounted")
        with pytest.raises(InputError, match="is not there"):
            agent.supports("Anything?", answer)


def test_a_version_of_something_else_does_not_vouch_for_live_state(cache, clock):
    cache.track("customer", str)
    assert not cache.ask(ORDER, says("a"), key="customer:1").stored
    assert not cache.ask(f"I am customer 555. {ORDER}", says("a")).stored
    assert cache.ask("What is my balance?", says("a"), key="customer:1").expires == clock[0] + HOUR


def test_a_follow_up_shares_the_key_and_liveness_of_the_question_before(cache):
    history, versions = [{"role": "user", "content": ORDER}, {"role": "assistant", "content": "Leeds"}], [1]
    assert not cache.ask("And tomorrow?", says("a"), history=history).stored
    cache.track("order", lambda which: versions[0])
    assert [cache.ask("And then?", says("a"), history=history).hit for _ in range(2)] == [False, True]
    versions[0] = 2
    assert cache.get("And then?", history=history).cause == "changed"


def test_tags_outlast_a_refresh_and_those_of_a_joiner_count(cache):
    cache.put(ASKED, "old", tags="first")
    refresh = cache.stream(REWORDED, says("new"), refresh=True)
    cache.invalidate(tag="other")
    assert (refresh.result.stored, cache.entries()[0].tags) == (True, ("first",))
    streams = [cache.stream("Hello", lambda question: time.sleep(0.3) or "Hi", tags=tag) for tag in "ab"]
    assert (streams[0].result.stored, cache.entries()[0].tags) == (True, ("a", "b"))


def test_an_entry_does_not_outlive_a_sign_that_it_is_live(cache):
    cache.put_many([("What is my balance?", "5"), ("How many seats does a bus have?", "9"), (ASKED, "a")])
    cache.ask("What is my balance?", says("6"), refresh=True)
    cache.configure(policies=[{"name": "seats", "lifetime": "live", "when": {"keywords": ["seats"]}}])
    assert [cache.get(text).hit for text in ("What is my balance?", "How many seats does a bus have?", ASKED)] == [
        False,
        False,
        True,
    ]
    assert not cache.ask(ASKED, says("b"), lifetime="live").hit


def test_a_model_is_invalidated_by_the_name_that_the_user_gave_it(cache, endpoint):
    cache.configure(model="openai:main", base_url=endpoint.url)
    cache.ask(ASKED), cache.put(ASKED, "a", model="main-2")
    assert (len(cache.invalidate(model="openai:main")), len(cache)) == (1, 1)


def test_an_async_version_function_runs_on_its_askers_loop(cache):
    async def main():
        loop = asyncio.get_running_loop()

        async def version(which):
            return await loop.run_in_executor(None, str, asyncio.get_running_loop() is loop)

        cache.track("order", version)
        return await cache.aask(ORDER, says("a"))

    assert asyncio.run(main()).stored
    cache.track("order", lambda which: True)
    assert cache.get(ORDER).hit


def test_a_bare_id_invalidates_it_under_any_kind(cache):
    cache.put_many([("Cancel order 48213", "a"), ("Pay invoice 48213", "b"), ("Cancel order 48214", "c")])
    assert (len(cache.invalidate(key=48213)), len(cache)) == (2, 1)
