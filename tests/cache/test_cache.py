import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import python
from workbench import SemanticCache
from workbench.errors import InputError, ModelError
from workbench.models.chat import Usage
from workbench.models.entailment import load_entailment_model

ASKED, REWORDED = "How tall is Mount Everest?", "What is the height of Mount Everest?"
SCOPES = [
    {"user": "ann"},
    {"model": "m"},
    {"system": "Be brief."},
    {"params": {"temperature": 0.2}},
    {"history": [{"role": "user", "content": "List two peaks."}]},
    {"key": "order:1"},
    {"version": "v2"},
]


def stages(result):
    return [span.name for span in result.trace.children]


def test_a_repeat_embeds_nothing_and_an_accepted_rewording_joins_it(cache):
    cache.put(ASKED, "8,849 m")
    repeat = cache.get("how tall is  Mount Everest")
    assert (repeat.answer, repeat.matched, repeat.similarity, stages(repeat)) == ("8,849 m", ASKED, 1.0, ["exact"])
    first, second = cache.get(REWORDED), cache.get(REWORDED)
    assert (first.tier, second.tier, stages(second)) == ("semantic", "exact", ["exact"])
    assert 0.9 < first.similarity == second.similarity < 1
    assert not cache.get(REWORDED, threshold=0.999).hit


def test_an_accepted_wording_ends_with_its_entry_or_the_settings(cache):
    cache.put(ASKED, "old")
    cache.get(REWORDED)
    cache.put(ASKED, "new")
    again = cache.get(REWORDED)
    assert (again.tier, again.answer, len(cache)) == ("semantic", "new", 1)
    cache.configure(**{"entailment.reworded": 1.0})
    assert not cache.get(REWORDED).hit


@pytest.mark.parametrize("scope", SCOPES)
def test_scopes_share_nothing(cache, scope):
    cache.put(ASKED, "scoped", **scope)
    for other in [{}, *(other for other in SCOPES if other != scope)]:
        assert not cache.get(ASKED, **other).hit
        assert not cache.get(REWORDED, **other).hit
    assert cache.get(REWORDED, **scope).answer == "scoped"


def test_a_nearer_entry_of_another_scope_hides_nothing(cache):
    for number in range(20):
        cache.put(REWORDED, "theirs", model=f"other-{number}")
    cache.put(ASKED, "ours", model="mine", params={"a": 1, "b": 2.0})
    assert cache.get(REWORDED, model="mine", params={"b": 2, "a": 1}).answer == "ours"


def test_long_prompts_match_only_whole(cache):
    for filler in ("The report covers many things. " * 140, "The report covers many things. " * 20):
        cache.put(filler + "say yes", "yes")
        assert not cache.get(filler + "say no").hit
        assert cache.get(filler + "say yes").hit


def test_entries_expire_and_reading_does_not_extend_them(cache, clock):
    cache.put(ASKED, "a", ttl=10)
    clock[0] += 8
    assert cache.get(ASKED).hit and cache.get(REWORDED).hit
    clock[0] += 8
    assert not cache.get(ASKED).hit and not cache.get(REWORDED).hit
    assert len(cache) == 0


def test_expired_neighbours_do_not_crowd_out_a_live_one(cache, clock):
    cache.put_many([(f"{REWORDED} {'!' * n}", "gone") for n in range(1, 40)], ttl=5)
    cache.put(ASKED, "live")
    clock[0] += 6
    assert cache.get(REWORDED).answer == "live"


def test_capacity_drops_the_least_recently_used(new_place):
    cache = SemanticCache(new_place(), capacity=3)
    for word in ("apples", "boats", "clocks"):
        cache.put(word, word)
    cache.get("apples")
    cache.put("drums", "drums")
    assert [cache.get(word).hit for word in ("apples", "boats", "clocks", "drums")] == [True, False, True, True]
    assert len(SemanticCache(cache.place, capacity=1)) == 3


JSON = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text().filter(str.strip),
    lambda inner: st.lists(inner | st.none(), max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


def test_any_json_answer_to_any_question_comes_back_as_it_went_in(cache):
    @given(st.text(max_size=30).filter(str.strip), JSON)
    def check(question, answer):
        cache.put(question, answer)
        assert repr(cache.get(question).answer) == repr(answer)

    check()


def plain(question):
    return "a b"


def generator(question):
    yield from ("a", " ", "b")


async def coroutine(question):
    return "a b"


async def async_generator(question):
    for piece in ("a", " ", "b"):
        yield piece


@pytest.mark.parametrize("function", [plain, generator, coroutine, async_generator])
def test_streamed_unstreamed_and_async_asking_share_one_answer(cache, function):
    assert "".join(cache.stream(ASKED, function, model="a")) == "a b"
    assert cache.ask(ASKED, pytest.fail, model="a").answer == "a b"
    assert cache.ask(ASKED, function, model="b").stored
    assert list(cache.stream(REWORDED, pytest.fail, model="b")) == ["a b"]
    assert asyncio.run(cache.aask(ASKED, function, model="c")).stored
    assert asyncio.run(cache.aask(REWORDED, pytest.fail, model="c")).answer == "a b"


@pytest.mark.parametrize(
    ("pieces", "why"),
    [(["  "], "empty"), ([], "empty"), (["half", Usage(1, 1, "cut")], "cut"), ([(1, 2)], "tuples"), ([{1}], "JSON")],
)
def test_an_unfit_answer_is_returned_but_not_stored(cache, pieces, why):
    result = cache.ask(ASKED, lambda question: iter(pieces))
    assert (result.stored, len(cache), result.answer) == (False, 0, pieces[0] if pieces else "")
    assert why in result.reason


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_an_answer_that_breaks_off_is_not_stored_and_a_failed_refresh_loses_nothing(cache, failure):
    def broken(question):
        yield "half"
        raise failure

    cache.put(ASKED, "kept")
    with pytest.raises(failure):
        cache.ask(REWORDED, broken, refresh=True)
    abandoned = cache.stream("Another question", generator)
    next(abandoned)
    abandoned.close()
    assert (len(cache), cache.get(ASKED).answer) == (1, "kept")


def test_refresh_replaces_the_entry_that_would_have_answered(cache):
    cache.put(ASKED, "old")
    assert not cache.ask(REWORDED, lambda question: "new", refresh=True).hit
    assert cache.get(ASKED).answer == "new"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cache: cache.get("  \n"), "question is empty"),
        (lambda cache: cache.put(None, "a"), "should be text"),
        (lambda cache: cache.put("q", ""), "answer is empty"),
        (lambda cache: cache.put("q", "a", ttl=0), "ttl"),
        (lambda cache: cache.get("q", threshold=2), "threshold"),
        (lambda cache: cache.get("q", usr="ann"), "unknown argument 'usr'"),
        (lambda cache: cache.get("q", user=object()), "user should be text"),
        (lambda cache: cache.put_many([("q", "a"), ("", "b")]), "question is empty"),
        (lambda cache: cache.put_many(["qa"]), "row 1"),
        (lambda cache: cache.configure(treshold=0.9), "did you mean threshold"),
    ],
)
def test_bad_input_names_its_cause_and_stores_nothing(cache, call, message):
    with pytest.raises(InputError, match=message):
        call(cache)
    assert len(cache) == 0


def test_an_unknown_embedder_is_named(tmp_path):
    with pytest.raises(ModelError, match="neither a folder nor"):
        SemanticCache(tmp_path, embedder="no such model")


def test_stats_count_hits_and_savings_across_reopening(new_place):
    with SemanticCache(new_place()) as cache:
        cache.ask(ASKED, lambda question: iter(["a", Usage(7, 5)]))
        cache.get(ASKED), cache.get(REWORDED), cache.explain(ASKED)
    stats = SemanticCache(cache.place).stats()
    assert (*stats[:4], *stats.saved[1:]) == (1, 3, 1, 1, 14, 10)


def test_a_fresh_process_hits_in_both_languages_without_torch(tmp_path):
    SemanticCache(tmp_path).put_many([(ASKED, "a"), ("如何重置密码？", "b")])
    code = f"""import sys, workbench
cache = workbench.SemanticCache(sys.argv[1])
print(cache.get({REWORDED!r}).tier, cache.get("怎么重置我的密码").tier)
print({{"torch", "transformers"}} & set(sys.modules))"""
    assert python(code, tmp_path).split() == ["semantic", "semantic", "set()"]


def test_prepare_loads_the_entailment_model_whatever_the_settings(tmp_path):
    cache = SemanticCache(
        tmp_path, close=1.0, policies=[{"name": "all", "treat": "strict", "when": {"patterns": ["."]}}]
    )
    load_entailment_model.cache_clear()
    cache.prepare()
    assert load_entailment_model.cache_info().currsize == 1


def test_a_trace_has_input_output_cost_and_the_way_to_the_first_token(cache):
    trace = cache.ask("How do I pay?", lambda question: iter(["By ", "card."])).trace
    assert trace.attributes == {"input": "How do I pay?", "output": "By card."}
    assert list(trace.to_first_token()) == ["exact", "embed", "search", "decide", "answer"]
    assert sum(trace.to_first_token().values()) < trace.seconds
    assert (
        trace.total("dollars") == cache.config.chat.price(trace.total("input_tokens"), trace.total("output_tokens")) > 0
    )
