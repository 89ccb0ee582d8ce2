"""Which answers are reused, and for whom: functions, kinds of question, failures and rejected answers."""

import functools
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import python
from workbench import SemanticCache, chat_model
from workbench.errors import InputError
from workbench.models.chat import ChatModel

HOUR, DAY = 3600, 86_400
ASKED, REWORDED = "How tall is Mount Everest?", "What is the height of Mount Everest?"


def says(answer):
    return lambda question: answer


def german(question):
    return "Achttausend Meter"


def french(question):
    return "Huit mille mètres"


def translate(question, language="en"):
    return f"In {language}"


def logged(function):
    @functools.wraps(function)
    def wrapper(question):
        return function(question)

    return wrapper


class German:
    def __call__(self, question):
        return "Achttausend Meter"


class French:
    def __call__(self, question):
        return "Huit mille mètres"


class Translator:
    def __init__(self, language):
        self.language = language
        self.calls = 0

    def answer(self, question):
        self.calls += 1
        return f"In {self.language}"


class Model(ChatModel):
    name = "model"

    def stream(self, messages, params):
        yield "Some text."


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (german, french),
        (lambda question: german(question), lambda question: french(question)),
        (logged(german), logged(french)),
        (functools.partial(translate, language="de"), functools.partial(translate, language="fr")),
        (functools.lru_cache(german), functools.lru_cache(french)),
        (German(), French()),
        (German().__call__, French().__call__),
        (str.upper, str.lower),
        (says("Ann pays 30 euros."), says("Bob pays 20 euros.")),
        (says(30), says(20)),
        (Translator(1).answer, Translator(2).answer),
        (Translator("de").answer, Translator("fr").answer),
    ],
)
def test_other_code_does_not_get_a_functions_answer(cache, first, second):
    assert cache.ask(ASKED, first).stored
    assert [cache.ask(text, first).hit for text in (ASKED, REWORDED)] == [True, True]
    assert cache.get(ASKED).answer == first(ASKED)
    results = [cache.ask(text, second) for text in (REWORDED, ASKED)]
    assert (results[0].cause, results[1].answer) == ("function", second(REWORDED))


def test_a_model_name_or_a_put_shares_an_answer_between_functions(cache):
    cache.ask(ASKED, german, model="translator")
    assert cache.ask(ASKED, french, model="translator").answer == german(ASKED)
    cache.put(ASKED, "given")
    assert cache.ask(ASKED, french).answer == "given"


def test_a_closure_over_the_question_hits_and_an_edited_helper_does_not(cache, monkeypatch):
    def ask(question):
        prompt = f"Answer briefly: {question}"
        return cache.ask(question, lambda _: german(prompt))

    assert [ask(text).hit for text in (ASKED, REWORDED)] == [False, True]
    monkeypatch.setitem(globals(), "german", french)
    assert ask(ASKED).answer == french(ASKED)


def test_a_function_is_recognised_after_a_restart(tmp_path):
    code = """import sys, workbench
print(workbench.SemanticCache(sys.argv[1]).ask("What is a kettle?", lambda q: str(q in {"a", "b", "c"})).hit)"""
    assert [python(code, tmp_path).strip() for _ in range(2)] == ["False", "True"]


def test_a_running_call_is_not_shared_with_other_code(cache):
    streams = [cache.stream(ASKED, function) for function in (german, french)]
    assert [stream.result.answer for stream in streams] == [german(ASKED), french(ASKED)]


def test_a_function_model_whose_inputs_change_or_are_unknown_is_not_stored(cache):
    prices = {"tea": 9}
    changing = chat_model(lambda messages: prices.update(tea=12) or f"It is {prices['tea']}")
    assert "`prices` changed" in cache.ask(ASKED, changing).not_stored
    connection = sqlite3.connect(":memory:")
    unknown = chat_model(lambda messages: str(connection.execute("SELECT 1").fetchone()))
    assert (cache.ask(ASKED, unknown).cause, len(cache)) == ("bypass", 0)


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("Which plan am I on?", "personal"),
        ("What is my address?", "personal"),
        ("我的会员什么时候到期？", "personal"),
        ("Cancel order 48213", "action"),
        ("Send 20 dollars to Bob", "action"),
        ("Generate a random password", "random"),
        ("Roll a die", "random"),
        ("再讲一个笑话", "random"),
    ],
)
def test_a_function_runs_each_time_for_these_questions_unless_a_ttl_is_given(cache, question, cause):
    results = [cache.ask(question, says("Done")) for _ in range(2)]
    assert [(result.hit, result.stored, result.cause) for result in results] == [(False, False, cause)] * 2
    assert cause in results[0].reason
    assert [cache.ask(question, says("Done"), ttl=60).hit for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    "question", ["Will it rain in London?", "Is the store open?", "How much is bitcoin?", "下一班车几点"]
)
def test_what_changes_with_time_lives_an_hour_at_most(cache, clock, question):
    assert "with time" in cache.ask(question, says("Yes")).reason
    clock[0] += HOUR
    assert not cache.ask(question, says("Yes")).hit


@pytest.mark.parametrize("question", ["How do I cancel my subscription?", "How do I reset my password?"])
def test_how_to_questions_stay_cacheable(cache, clock, question):
    assert cache.ask(question, says("In Settings.")).expires == clock[0] + 30 * DAY


def test_own_data_is_stored_for_its_owner(cache, clock):
    owners = ({"user": "ann"}, {"key": "account:7"}, {"version": "v1"})
    lives = [cache.ask("Which plan am I on?", says("Pro"), **owner).expires - clock[0] for owner in owners]
    assert lives == [HOUR, HOUR, 30 * DAY]
    assert cache.ask("Which plan am I on?", Model()).stored


def test_an_action_is_never_joined_and_never_served_from_another_calls_entry(cache):
    both_running = threading.Barrier(2, timeout=60)

    def cancel(question):
        return f"Cancelled by call {both_running.wait()}"

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: cache.ask("Cancel order 48213", cancel), range(2)))
    assert len({result.answer for result in results}) == 2
    assert cache.ask("Cancel order 48213", says("Cancelled"), ttl=60).stored
    asked = [cache.ask(text, says("Again")) for text in ("Cancel order 48213", "Please cancel order 48213")]
    assert [result.answer for result in asked] == ["Again", "Again"]


def test_a_reply_that_confirms_an_action_is_not_stored(cache):
    history = [{"role": "user", "content": "Send 20 dollars to Bob"}, {"role": "assistant", "content": "Are you sure?"}]
    assert cache.ask("Yes", says("Sent"), history=history).cause == "action"


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [
        ("Error: 429 rate limit exceeded", None),
        ("Sorry, something went wrong", None),
        ({"error": "timeout"}, None),
        ("I don't know.", HOUR),
        ("I'm sorry, but I can't help with that.", HOUR),
        ("Error 429 means that you sent too many requests. Wait a moment, and send them more slowly.", 30 * DAY),
    ],
)
def test_failures_are_not_stored_and_refusals_not_for_long(cache, clock, answer, seconds):
    result = cache.ask(ASKED, says(answer))
    assert (result.answer, result.expires) == (answer, seconds and clock[0] + seconds)
    assert ("failure" in result.reason, "refusal" in result.reason) == (seconds is None, seconds == HOUR)


def test_an_explicit_ttl_that_equals_the_setting_is_kept(cache, clock):
    cache.configure(ttl=DAY, policies=[{"name": "peaks", "lifetime": "live", "when": {"keywords": ["Everest"]}}])
    assert [cache.ask(ASKED, german, ttl=DAY).hit for _ in range(2)] == [False, True]
    assert cache.get(ASKED).hit


def test_a_rejected_answer_does_not_come_back(cache):
    cache.ask(REWORDED, says("3 m"))
    cache.put(ASKED, "3 m")
    cache.feedback(cache.get(ASKED), False)
    cache.clear()
    reopened = SemanticCache(cache.place)
    again = [reopened.ask(text, says("3 m")) for text in (ASKED, REWORDED, ASKED)]
    assert [(result.hit, "marked wrong" in result.reason) for result in again] == [(False, True)] * 3
    assert reopened.ask("How long is a small boat?", says("3 m")).stored
    assert reopened.ask(ASKED, says("3 m"), user="bob").stored
    reopened.feedback(again[0], True)
    assert reopened.ask(ASKED, says("3 m")).stored


def test_a_rejected_answer_is_not_served_from_a_rewording(cache):
    cache.put_many([(ASKED, "3 m"), (REWORDED, "3 m")])
    cache.feedback(cache.get(ASKED), False)
    assert not cache.get(ASKED).hit
    assert cache.ask(ASKED, says("8,849 m")).stored


def test_a_version_function_that_hangs_is_a_miss_and_is_given_a_rest(cache):
    release, calls = threading.Event(), []
    cache.configure(**{"faults.version": 0.05})
    cache.track("order", lambda number: calls.append(number) or release.wait())
    causes = {cache.get("Where is order 48213?").cause for _ in range(10)}
    release.set()
    assert (causes, len(calls) <= 3) == ({"version"}, True)


def test_a_version_function_may_use_its_threads_sqlite_connection(cache):
    connection = sqlite3.connect(":memory:")
    cache.track("order", lambda number: connection.execute("SELECT 7").fetchone()[0])
    assert [cache.ask("Where is order 48213?", german).hit for _ in range(2)] == [False, True]


@pytest.mark.parametrize("name", ["user", "tenant", "key", "version", "model", "tags"])
def test_half_a_character_in_an_id_is_a_clear_error(cache, name):
    for call in (lambda **given: cache.put(ASKED, "a", **given), lambda **given: cache.ask(ASKED, german, **given)):
        with pytest.raises(InputError, match="lone surrogate"):
            call(**{name: "a\ud800"})
    with pytest.raises(InputError, match="lone surrogate"):
        cache.invalidate(tag="a\ud800")
