"""An overturn holds wherever its answer could come back, and what a reviewer typed stays with one user."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from helpers import ROOT, files
from workbench import Agent, Finding, SemanticCache, recheck, tool, tune_agent
from workbench.agent import review_matching
from workbench.errors import InputError, ModelError

POLICY = "Expense claims are submitted to Priya Raman, who approves travel requests."
QUESTION = "Who approves expense claims?"
REWORDED = "Who approves the expense claims?"


@tool
def first_sentence(case, start, length):
    """A reader that gives the same answer to every question."""
    document = case.documents()[0]
    return Finding(document.text[start : start + length], case.cite(document, document.text.strip()))


def agent_for(here, text=POLICY, answer="Priya Raman", **options):
    """The intent's name is the one that an agent with no rules uses, so questions are compared by their wording."""
    files(here / "docs", policy_md=text)
    step = {"use": "first_sentence", "args": {"start": text.index(answer), "length": len(answer)}}
    intent = {"name": "search", "when": {"patterns": ["."]}, "tools": [step]}
    return Agent(sources="docs", tools=[first_sentence], intents=[intent], **options)


def state(verdict):
    return verdict.status, verdict.review_state


OVERTURNED = ("manual_review", "overturned")
DISPUTED = ("manual_review", "disputed")
VERIFIED = ("verified", "unreviewed")


def test_an_overturn_holds_for_a_rewording_with_the_real_readers(here):
    files(here / "docs", policy_md="Expense claims are approved by Priya Raman. Repairs are done in Leuven.")
    agent = Agent(sources="docs")
    first = agent.ask(QUESTION)
    assert first.answer == "Priya Raman"
    agent.overturn(first, "Tom Weber")
    production = Agent.from_yaml(agent.export("agent.yaml"), folder="production")
    for one in (agent, production):
        verdict = one.ask(REWORDED)
        assert (state(verdict), verdict.answer, verdict.review.answer) == (OVERTURNED, None, "Tom Weber")


@pytest.mark.parametrize(
    ("text", "answer", "overturned", "rewordings", "others"),
    [
        (
            POLICY,
            "Priya Raman",
            QUESTION,
            [
                REWORDED,
                "who signs off on expense claims",
                "By whom are expense claims approved?",
                "Who aproves expense claims?",
                "Who approves submitted expense claims?",
                "谁审批报销？",
            ],
            ["Who approves travel requests?", "To whom are expense claims submitted?"],
        ),
        (
            "A refund takes 5 working days after we receive the item.",
            "5 working days",
            "How long does a refund by cheque take?",
            ["How long do cheque refunds take?", "How many days does a refund by cheque take?"],
            ["How long does a refund take?"],
        ),
        (
            "纸质发票的邮寄费为8元，普通包裹的运费也是8元。",
            "8元",
            "电子发票的邮寄费是多少？",
            ["请问电子发票的邮寄费是多少", "電子發票的郵寄費是多少？", "电子发票邮寄要多少钱？"],
            ["普通包裹的运费是多少？"],
        ),
    ],
)
def test_rewordings_are_held_back_and_other_questions_are_not(here, text, answer, overturned, rewordings, others):
    agent = agent_for(here, text, answer)
    agent.overturn(agent.ask(overturned))
    assert state(agent.ask(rewordings[0])) == OVERTURNED
    assert [question for question in rewordings if agent.ask(question).answer] == []
    assert [agent.ask(question).answer for question in others] == [answer] * len(others)


def test_an_overturn_survives_another_span_an_edit_and_a_renamed_file_but_not_a_new_answer(here):
    agent = agent_for(here)
    agent.overturn(agent.ask(QUESTION))
    assert state(agent_for(here, answer="to Priya Raman").ask(REWORDED)) == OVERTURNED
    assert state(agent_for(here, answer="Priya").ask(REWORDED)) == DISPUTED
    assert state(agent_for(here, POLICY.replace("are submitted", "go")).ask(REWORDED)) == DISPUTED
    assert state(agent_for(here, "Tom Weber approves expense claims.", "Tom Weber").ask(REWORDED)) == VERIFIED
    agent = agent_for(here)
    (here / "docs/policy.md").rename(here / "docs/rules.md")
    assert state(agent.ask(REWORDED)) == DISPUTED


@pytest.mark.parametrize(
    ("overturned", "same_values", "other_values"),
    [
        ("8 euros", ["€8", "8.00 euros", "eight euros", "EUR 8", "8"], ["9 euros", "8.50 euros", "8 dollars"]),
        ("300元", ["三百元", "¥300", "300块"], ["三百五十元", "300万元"]),
        ("Marta Silva", ["M. Silva", "Dr Silva", "Silva, Márta", "Marta S"], ["Tom Silva", "Mia Schmidt"]),
        ("王伟", ["王先生"], ["王芳"]),
        ("two weeks", ["14 days", "a fortnight"], ["two days"]),
        ("30 days", ["one month"], ["31 days"]),
        ("3 May 2024", ["2024-05-03", "May 3"], ["4 May 2024", "3 May 2025"]),
    ],
)
def test_an_overturn_survives_another_spelling_of_its_value(here, overturned, same_values, other_values):
    def agent_that_answers(value):
        return agent_for(here, f"Our records give {value} for this.", value)

    agent = agent_that_answers(overturned)
    agent.overturn(agent.ask(QUESTION))
    for value in same_values:
        assert state(agent_that_answers(value).ask(QUESTION)) == DISPUTED, value
    for value in other_values:
        assert state(agent_that_answers(value).ask(QUESTION)) == VERIFIED, value


def test_without_the_models_a_rewording_is_not_verified(here, monkeypatch):
    def unavailable():
        raise ModelError("the model cannot be downloaded")

    agent = agent_for(here)
    agent.overturn(agent.ask(QUESTION))
    monkeypatch.setattr(review_matching, "_decider", unavailable)
    assert state(agent.ask("Who is the one to approve expense claims?")) == DISPUTED


def test_a_disputed_verdict_waits_for_review_and_accepting_it_clears_that_question_only(here):
    agent = agent_for(here)
    agent.overturn(agent.ask(QUESTION))
    disputed = agent.ask("Who receives expense claims?")
    assert (state(disputed), [one.id for one in agent.waiting()]) == (DISPUTED, [disputed.id])
    assert state(agent.accept(disputed)) == ("verified", "accepted")
    assert agent.waiting() == []
    production = Agent.from_yaml(agent.export("agent.yaml"), tools=[first_sentence], folder="production")
    assert state(production.ask("Who receives expense claims?")) == ("verified", "accepted")
    assert state(production.ask(QUESTION)) == OVERTURNED


def test_accept_keeps_a_typed_answer(here):
    agent = agent_for(here)
    verdict = agent.ask(QUESTION)
    assert agent.accept(verdict, " priya raman. ").review == (True, "priya raman.", None)
    assert agent.accept(verdict, "Tom Weber", reviewer="cy").review == (False, "Tom Weber", "cy")
    for review in (agent.accept, agent.overturn):
        assert review(agent.ask(REWORDED)).review == (False, "Tom Weber", "cy")
    assert agent.accept(verdict, "Ada Obi").review.answer == "Ada Obi"
    assert agent.accept(verdict, "Priya Raman").review.answer == "Ada Obi"
    assert {label.answer for label in tune_agent(agent).labels} == {"Ada Obi"}
    assert state(agent.withdraw_review(verdict)) == state(agent.ask(REWORDED)) == VERIFIED


def test_every_view_shows_one_state_after_any_sequence_of_reviews(here):
    agent = agent_for(here)
    asked = [agent.ask(question, user=user) for question in (QUESTION, REWORDED) for user in ("ann", None)]
    early_trace = asked[0].save("early.json")
    tuning = tune_agent(agent, [{"question": REWORDED, "answer": "Tom Weber"}])
    chance = random.Random(7)
    expected = VERIFIED
    seen = set()
    for _ in range(25):
        action = chance.choice(["accept", "accept", "overturn", "withdraw_review"])
        returned = getattr(agent, action)(chance.choice(asked))
        if action == "accept":
            expected = OVERTURNED if expected == OVERTURNED else ("verified", "accepted")
        else:
            expected = OVERTURNED if action == "overturn" else VERIFIED
        stale = chance.choice(asked)
        views = [returned, agent.ask(REWORDED), agent.verdict(stale.id), agent.recheck(stale), recheck(stale)]
        views += [recheck(early_trace), recheck(stale.save("late.json")), *tuning.at(threshold=0.4).verdicts]
        assert {state(view) for view in views} == {expected}
        seen.add(expected)
    assert len(seen) == 3


def test_a_saved_trace_stays_overturned_without_its_journal(here):
    agent = agent_for(here, folder="journal")
    verdict = agent.ask(QUESTION)
    agent.overturn(verdict, "Tom Weber")
    verdict.save("trace.json")
    agent.close()
    shutil.rmtree("journal")
    assert recheck("trace.json").review_summary == "Overturned by a reviewer, whose answer is: Tom Weber"
    assert state(recheck("trace.json")) == state(agent_for(here).recheck("trace.json")) == OVERTURNED
    assert not (here / "journal").exists()


def test_the_tuner_never_counts_an_overturned_answer_as_verified(here):
    agent = agent_for(here)
    agent.overturn(agent.ask(QUESTION), "Tom Weber")
    tuning = tune_agent(agent, [{"question": REWORDED, "answer": "Tom Weber"}])
    assert {tuning.counts, tuning.at(passages=2).counts, *tuning.curve().values()} == {(0, 0, 1)}


def test_an_overturn_holds_in_production_and_in_its_exports(here):
    agent = agent_for(here)
    tuning = tune_agent(agent, [{"question": QUESTION, "answer": ""}])
    agent.overturn(agent.ask(QUESTION))
    tuning.export("agent.yaml")
    shutil.copytree("docs", "server/docs")
    shutil.copy("agent.yaml", "server")
    for name in ("agent.yaml", "again.yaml"):
        production = Agent.from_yaml(f"server/{name}", tools=[first_sentence], folder=f"{name}.data")
        verdict = production.ask(REWORDED)
        assert state(verdict) == state(production.accept(verdict)) == state(recheck(verdict)) == OVERTURNED
        production.export("server/again.yaml")
    with pytest.raises(InputError, match="YAML file"):
        production.withdraw_review(verdict)


def test_an_overturn_invalidates_a_cache_that_tracks_the_agent(here):
    agent = agent_for(here)
    cache = SemanticCache("cache")
    cache.track("knowledge", agent.version)
    verdict = agent.ask(QUESTION)
    cache.put(QUESTION, verdict.answer)
    agent.accept(verdict)
    assert cache.get(QUESTION).hit
    agent.overturn(verdict)
    assert not cache.get(QUESTION).hit


def test_what_is_restricted_reaches_no_other_user_and_no_export(here):
    agent = agent_for(here, "A supervisor earns 41350 euros.", "41350 euros")
    agent.add_sources("docs", permission=["ann", "bo"])
    question = "How much does a supervisor earn?"
    agent.overturn(agent.ask(question, user="ann"), "52750 euros", reviewer="Cyrus")
    agent.accept(agent.ask("What does a director earn?", user="eve"), "98500 euros")
    exported = agent.export("agent.yaml")
    production = Agent.from_yaml(exported, tools=[first_sentence], folder="production")
    for one in (agent, production):
        allowed = one.ask(question, user="bo")
        assert (state(allowed), allowed.review) == (OVERTURNED, (False, None, None))
        assert "52750 e" not in allowed.save("bo.json").read_text()
        for user in ("mallory", None):
            for asked in (question, "What does a director earn?"):
                assert one.ask(asked, user=user).review_state == "unreviewed"
    assert [word for word in ("41350 e", "52750 e", "98500 e", "Cyrus") if word in exported.read_text()] == []
    assert agent.ask("What does a director earn?", user="eve").review.answer == "98500 euros"


def test_erasing_a_user_leaves_no_trace_of_them_and_no_wrong_answer(here):
    agent = agent_for(here)
    agent.overturn(agent.ask("Who approves expense claims, zebra?", user="annika"), "Quentin")
    agent.accept(agent.ask("Who approves travel requests?", user="bo"), reviewer="annika")
    unfinished = agent.pipeline("Who approves a giraffe?", "annika", {})
    unfinished.verdict(agent.journal)
    assert agent.erase_user("annika") == 1
    stored = b"".join(file.read_bytes() for file in agent.folder.glob("agent.sqlite*"))
    assert [word for word in (b"annika", b"zebra", b"Quentin") if word in stored] == []
    with closing(sqlite3.connect(agent.folder / "agent.sqlite")) as connection:
        assert connection.execute("SELECT count(*) FROM steps").fetchone() == (0,)
    assert [(one.user, one.review) for one in agent.journal.reviewed()] == [("bo", (True, None, None))]
    assert state(agent.ask(QUESTION, user="bo")) == DISPUTED
    for nobody in (None, ""):
        with pytest.raises(InputError, match="give the user"):
            agent.erase_user(nobody)


def test_a_tuning_exports_the_agent_that_it_measured(here):
    agent = agent_for(here)
    tuning = tune_agent(agent, [{"question": QUESTION, "answer": "Priya Raman"}])
    agent.remove_source("docs")
    agent.add_sources(files(here / "other", terms_md="Nothing."))
    agent.configure(intents=[])
    moved = tuning.at(passages=2, threshold=0.9)
    assert (moved.counts, moved.agent_has_changed) == ((1, 0, 0), True)
    production = Agent.from_yaml(moved.export("agent.yaml"), tools=[first_sentence])
    assert (production.ask(QUESTION).answer, production.settings.arbiter.threshold) == ("Priya Raman", 0.9)
    agent.add_sources("docs/policy.md", permission="ann")
    with pytest.raises(InputError, match="permissions"):
        moved.export("agent.yaml")


def test_an_export_loads_without_the_programs_tool_and_says_which_one_is_missing(here):
    verdict = Agent.from_yaml(agent_for(here).export("agent.yaml")).ask(QUESTION)
    assert verdict.status == "manual_review"
    assert "tools=[first_sentence]" in verdict.reason == recheck(verdict).reason


@pytest.mark.parametrize("version", ["1", "3"])
def test_frozen_journals_and_traces_keep_their_reviews(here, version):
    """In each journal, ann's answer was overturned and then accepted, and bo's answer was accepted."""
    frozen = ROOT / "tests" / "formats" / version
    assert recheck(frozen / "overturned_trace.json").review == (False, "Tom Weber", "cy")
    assert state(recheck(frozen / "overturned_trace.json")) == OVERTURNED
    with closing(sqlite3.connect(here / "agent.sqlite")) as connection:
        connection.executescript((frozen / "agent_reviews.sql").read_text(encoding="utf-8"))
    agent = agent_for(here, folder=here)
    assert [state(agent.verdict(number)) for number in (1, 2, 3)] == [OVERTURNED, OVERTURNED, ("verified", "accepted")]
    assert agent.ask(REWORDED, user="ann").review == (False, "Tom Weber", "cy")
    assert agent.ask(REWORDED, user="bo").review == (False, None, None)
    assert agent.erase_user("ann") == 3
    assert b"Tom Weber" not in b"".join(file.read_bytes() for file in here.glob("agent.sqlite*"))


def test_a_frozen_export_keeps_its_overturn(here):
    @tool
    def contact(case):
        return Finding("Priya Raman", case.cite("policy.md", POLICY))

    agent = Agent.from_yaml(ROOT / "tests/formats/3/agent_reviews.yaml", tools=[contact])
    assert state(agent.ask(REWORDED)) == OVERTURNED
    assert agent.ask("Who approves travel requests?").answer == "Priya Raman"
