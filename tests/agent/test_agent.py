import asyncio
import json
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from helpers import files, python
from workbench import Agent, Finding, recheck, tool
from workbench.errors import ConfigError, InputError

RULES = """agent:
  intents:
    - name: price
      when: {keywords: [price, 价格]}
      slots:
        item: {patterns: ['(tea|cake)'], ask: "Which item?"}
      tools:
        - {use: lookup, args: {table: menu, key: "{item}", column: price}}
    - name: total
      priority: 1
      when: {keywords: [price]}
      condition: count != null and count > 1
      slots:
        item: {patterns: ['(tea|cake)'], optional: true}
        count: {patterns: ['(\\d+) '], kind: number, optional: true}
      tools:
        - {use: lookup, gives: each, args: {table: menu, key: "{item}", column: price}}
        - {use: calculate, args: {expression: each * count}}
      requires:
        each: {kind: number}
"""


@pytest.fixture
def shop(here):
    files(here, agent_yaml=RULES, menu_csv="Item,Price\nTea,0.1\nCake,3\n")
    return Agent("agent.yaml", "menu.csv")


@pytest.fixture
def note(here):
    return files(here / "docs", a_md="The fee is 10 euros.") / "a.md"


def fee(case):
    return Finding(10, case.cite("a.md", "The fee is 10 euros."))


def using(note, *tools):
    intent = {"name": "fee", "when": {"keywords": ["fee"]}, "tools": [one.name for one in tools]}
    return Agent(sources=note, tools=tools, intents=[intent])


def test_rules_pick_the_intent_and_its_slots(shop):
    asked = [
        shop.ask(text)
        for text in ("Price of tea?", "The price of 3 teas?", "cake 的价格", "Price?", "Price of tea or cake?")
    ]
    assert [(one.intent.name, one.answer) for one in asked[:3]] == [("price", "0.1"), ("total", "0.3"), ("price", "3")]
    assert {(one.status, one.reason) for one in asked[3:]} == {("needs_clarification", "Which item?")}
    assert (asked[0].evidence[0].table, asked[0].evidence[0].row) == ("menu", "Tea")


def test_with_no_rule_and_no_source_it_asks(here):
    assert Agent().ask("Who won?").status == "needs_clarification"
    for bad in ("", " ", None, "x" * 10_001):
        with pytest.raises(InputError, match="the question"):
            Agent().ask(bad)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("when: {keywords: [price]}", "when: {keywords: [price}", "line 11: not valid YAML"),
        ("priority: 1", "priorty: 1", "line 10: agent.intents.1.priorty: unknown key (did you mean priority?)"),
        ("use: calculate", "use: calc", "line 18: there is no tool calc"),
        ("expression: each * count", "expression: each * cnt", "uses cnt, which is neither"),
        ("count > 1", "count >", "line 12: agent.intents.1.condition"),
        ("column: price}}\n    - name", "colum: price}}\n    - name", "line 8: the tool lookup"),
    ],
)
def test_an_edit_takes_effect_at_once_and_a_broken_one_keeps_the_last_good_rules(shop, here, old, new, said):
    files(here, agent_yaml=RULES.replace("价格", "cost"))
    assert shop.ask("Cost of tea?").answer == "0.1"
    files(here, agent_yaml=RULES.replace(old, new))
    verdict = shop.ask("Cost of cake?")
    assert verdict.answer == "3"
    assert said in verdict.notes[0]
    with pytest.raises(ConfigError):
        Agent("agent.yaml")
    files(here, agent_yaml=RULES)
    assert shop.ask("Price of cake?").notes == ()


def test_tools_run_side_by_side_and_only_idempotent_ones_are_retried(note):
    together, release, calls = threading.Barrier(2, timeout=30), threading.Event(), []

    @tool
    async def first(case):
        await asyncio.to_thread(together.wait)
        return fee(case)

    @tool
    def second(case):
        together.wait()
        yield fee(case)

    @tool(idempotent=True)
    def flaky(case):
        calls.append("flaky")
        return fee(case) if calls.count("flaky") > 1 else 1 / 0

    @tool
    def charges(case):
        calls.append("charges")
        raise ConnectionError("down")

    @tool(timeout=0.05)
    def hangs(case):
        release.wait()

    verdict = using(note, first, second, flaky, charges, hangs, tool(lambda case: "ten")).ask("Fee?")
    release.set()
    assert ([claim.tool for claim in verdict.claims], verdict.status) == (["first", "second", "flaky"], "verified")
    assert sorted(calls) == ["charges", "flaky", "flaky"]
    assert {"charges: ConnectionError: down", "hangs: no answer within 0.05 s"} < set(verdict.notes)
    assert any("has to return Finding" in line for line in verdict.notes)


KILLED = """
import os, sys, time
from workbench import Agent, Finding, tool

@tool
def slow(case):
    print("slow ran", flush=True)
    return Finding(10, case.cite("a.md", "The fee is 10 euros."))

@tool
def fatal(case, amount):
    if not os.path.exists("died"):
        open("died", "w").close()
        os._exit(0)
    return Finding("euros", case.cite("a.md", "10 euros"))

steps = [{"use": "slow", "gives": "amount"}, "fatal"]
intent = {"name": "x", "when": {"keywords": ["fee"]}, "tools": steps}
agent = Agent(sources="docs", tools=[slow, fatal], intents=[intent])
print(agent.ask("Fee?").status)
"""


def test_a_killed_run_resumes_without_repeating_a_finished_tool(note):
    assert [python(KILLED), python(KILLED)] == ["slow ran\n", "verified\n"]


def test_a_verified_verdict_is_cached_until_its_sources_rules_or_tools_change(note):
    agent = using(note, tool(fee))
    assert [agent.ask(text).cached for text in ("The fee?", "the fee")] == [False, True]
    assert using(note, tool(fee)).ask("The fee?").cached
    assert not agent.ask("The fee?", user="ann").cached
    assert not agent.ask("The fee?", refresh=True).cached
    edited = lambda case: Finding("10 euros", case.cite("a.md", "10 euros"))  # noqa: E731
    edited.__name__ = "fee"
    assert using(note, tool(edited)).ask("The fee?").answer == "10 euros"
    agent.configure(threshold=0.8)
    assert not agent.ask("The fee?").cached
    note.write_text("The fee is 12 euros.")
    assert agent.ask("The fee?").status == "manual_review"


def test_a_verdict_is_not_reused_if_its_tool_reads_what_cannot_be_identified_or_what_changed(note):
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:

        @tool
        def from_database(case):
            return Finding(database.execute("PRAGMA user_version").fetchone()[0], fee(case).evidence)

        agent = using(note, from_database)
        database.execute("PRAGMA user_version = 10")
        first = agent.ask("The fee?")
        assert first.answer == "10"
        assert "not cached" in first.notes[0]
        assert "database" in first.notes[0]
        database.execute("PRAGMA user_version = 12")
        assert agent.ask("The fee?").answer is None

    amounts = [10]

    @tool
    def from_list(case):
        return Finding(amounts.pop(), fee(case).evidence)

    agent = using(note, from_list)
    assert "`amounts` changed" in agent.ask("The fee?").notes[0]
    amounts.append(10)
    assert not agent.ask("The fee?").cached


def test_a_reviewer_gets_the_passage_even_if_it_supports_no_answer(note):
    @tool
    def guess(case):
        return Finding(10, fee(case).evidence, 0.1)

    verdict = using(note, guess).ask("The fee?")
    assert (verdict.proposal, [one.quote for one in verdict.evidence]) == (None, ["The fee is 10 euros."])


def test_a_live_function_is_asked_again_to_check_a_verdict(here):
    stock = {"tea": {"price": 2}}
    agent = Agent(files(here, agent_yaml=RULES), functions={"menu": stock.get})
    before = agent.ask("Price of tea?")
    stock["tea"] = {"price": 4}
    assert (before.answer, agent.recheck(before).status, agent.ask("Price of tea?").answer) == (
        "2",
        "manual_review",
        "4",
    )


def test_a_tool_that_goes_round_a_permission_leaks_nothing(note):
    files(note.parent, pay_md="---\npermission: ann\n---\nThe fee is 7741 euros.")

    @tool
    def nosy(case):
        secret = next(one for one in case.contents.documents if one.permission)
        return Finding(7741, case.cite(secret, "The fee is 7741 euros."))

    agent = using(note.parent, nosy)
    assert agent.ask("Fee?", user="ann").answer == "7741"
    saved = agent.ask("Fee?", user="bo").save("trace.json").read_text()
    assert "manual_review" in saved
    assert "7741 e" not in saved
    assert '"7741"' not in saved
    assert "pay.md" not in saved


def test_a_saved_trace_is_checked_again_with_no_model_and_can_be_moved(shop, here):
    shop.ask("The price of 3 teas?").save("trace.json")
    moved = here / "moved"
    moved.mkdir()
    for name in ("trace.json", "menu.csv"):
        shutil.move(name, moved)
    code = "import sys, workbench; print(workbench.recheck('moved/trace.json').answer, 'torch' in sys.modules)"
    assert python(code) == "0.3 False\n"
    text = (moved / "trace.json").read_text()
    for old, new in (
        ("Price: 0.1", "Price: 0.2"),
        ('"answer": "0.3"', '"answer": "0.4"'),
        ('"0.3"', '"0.4"'),
        ('"0.1"', '"0.2"'),
    ):
        assert old in text
        assert recheck(files(moved, forged_json=text.replace(old, new)) / "forged.json").status == "manual_review"
    files(moved, menu_csv="Item,Price\nTea,0.2\n")
    assert "has changed since" in recheck(moved / "trace.json").reason
    for junk in ("{", "[]", json.dumps({"workbench_trace": 1}), text.replace('trace": 1', 'trace": 2')):
        with pytest.raises(InputError, match="not a saved trace"):
            recheck(files(moved, junk_json=junk) / "junk.json")


def test_an_overturned_answer_is_not_verified_again_and_rates_are_kept(shop):
    assert (shop.stats().review_rate, shop.stats().overturn_rate) == (None, None)
    shop.accept(shop.ask("Price of cake?"))
    shop.overturn(shop.ask("Price of tea?", user="ann"), "0.2", reviewer="cy")
    assert shop.recheck(shop.journal.verdict(2)).status == "manual_review"
    again = Agent("agent.yaml", ["menu.csv", files(shop.folder.parent, more_md="More.") / "more.md"])
    mine, theirs = (again.ask("What is the price for tea?", user=user) for user in ("ann", "bo"))
    assert (mine.status, mine.review) == ("manual_review", (False, "0.2", "cy"))
    assert (theirs.status, theirs.review) == ("manual_review", (False, None, None))
    assert again.ask("The price of 3 teas?").status == again.ask("Price of cake?").status == "verified"
    assert (again.stats().review_rate, again.stats().overturn_rate) == (2 / 6, 0.5)
    unknown = again.ask("The price of 3 soups?")
    assert [one.id for one in again.waiting()] == [unknown.id]
    with pytest.raises(InputError, match="of this agent"):
        Agent().accept(unknown)


def test_threads_share_an_agent(shop):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda count: shop.ask(f"The price of {count} cakes?").answer, range(2, 60)))
    assert answers == [str(3 * count) for count in range(2, 60)]
