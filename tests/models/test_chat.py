import threading

import pytest

from helpers import SMALL_MODEL, free_port
from workbench import chat_model
from workbench.cache.stores.labels import LabelBook
from workbench.errors import InputError, ModelError
from workbench.tuning.sampling import PairToLabel, prelabel

QUESTION = "What is the capital of France? Answer in one sentence."


@pytest.fixture(params=["local", "endpoint"])
def model(request):
    return chat_model(
        SMALL_MODEL, **{} if request.param == "local" else {"base_url": request.getfixturevalue("real_server")}
    )


def test_a_real_model_streams_and_is_cached(cache, model):
    stream = cache.stream(QUESTION, model, params={"temperature": 0})
    pieces = list(stream)
    assert len(pieces) > 2
    assert "Paris" in "".join(pieces)
    assert stream.result.stored
    again = cache.ask(QUESTION, model, params={"temperature": 0})
    assert (again.hit, again.answer) == (True, "".join(pieces))
    assert again.cost.input_tokens > again.cost.output_tokens > 2


def test_an_answer_cut_by_the_length_limit_is_not_stored(cache, model):
    result = cache.ask(QUESTION, model, params={"max_tokens": 2})
    assert (bool(result.answer), len(cache)) == (True, 0)
    assert "length limit" in result.reason
    assert result.finish_reason == "length"


def test_leaving_a_local_stream_stops_the_model(cache):
    before = threading.active_count()
    stream = cache.stream("Tell a very long story.", chat_model(SMALL_MODEL))
    next(stream)
    stream.close()
    assert (threading.active_count() <= before, len(cache)) == (True, 0)


def test_a_real_model_s_labels_stay_marked_as_its_own(tmp_path):
    pair = prelabel(PairToLabel("How do I pay?", "How can I pay?", 0.9, "random"), chat_model(SMALL_MODEL))
    assert (pair.labelled_by, pair.may_certify) == (f"model:{SMALL_MODEL}", False)
    book = LabelBook(tmp_path)
    mine = pair._replace(same=not pair.same, labelled_by="user")
    for label in (pair, mine, pair):
        book.add(label)
    assert book.pairs() == [mine]


def test_broken_streams_and_tool_calls_are_never_stored(cache, endpoint):
    model = chat_model("m", base_url=endpoint.url)
    endpoint.script = [({"content": "half"}, None)]
    with pytest.raises(ModelError, match="before the answer was finished"):
        cache.ask("q", model)
    endpoint.script = [({"content": "Checking.", "tool_calls": [{"index": 0, "id": "1"}]}, None), ({}, "stop")]
    assert "tool call" in cache.ask("q", model).reason
    assert len(cache) == 0


def test_the_key_is_sent_but_never_shown_or_stored(cache, endpoint, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    endpoint.script = []
    cache.configure(model="m", base_url=endpoint.url)
    with pytest.raises(ModelError, match=r"bad key Bearer \*\*\*"):
        cache.ask("q")
    endpoint.script = [({"content": "a"}, "stop")]
    assert cache.ask("q").stored
    cache.export(tmp_path / "out.yaml")
    assert not any(b"sk-private" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize(("word", "hit"), [("Yes", True), ("No", False), ("Perhaps", False), (None, False)])
def test_the_judge_has_the_last_word_in_one_token(cache, endpoint, word, hit):
    endpoint.script = [({"content": word}, "length")] if word else []
    cache.configure(judge={"model": "m", "base_url": endpoint.url})
    cache.put("How do I pay?", "By card.")
    assert cache.get("How can I pay?").hit is hit
    assert endpoint.asked[0]["max_tokens"] == 1
    assert "By card." in endpoint.asked[0]["messages"][0]["content"]
    cache.get("How do I pay?"), cache.get("How do I pay 5 dollars?")
    assert len(endpoint.asked) == (1 if word else 3)  # a failure is tried twice more


def test_a_function_of_the_messages_is_a_model(cache):
    model = chat_model(lambda messages, **params: f"{[m['role'] for m in messages]} {params}")
    result = cache.ask("q", model, system="s", history=[{"role": "assistant", "content": "x"}], params={"n": 1})
    assert result.answer == "['system', 'assistant', 'user'] {'n': 1}"


def test_models_that_cannot_answer_say_why(cache, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    for model, params, message in [
        (chat_model("openai:gpt-4o-mini"), {}, "set the environment variable OPENAI_API_KEY"),
        (chat_model("m", base_url=f"http://127.0.0.1:{free_port()}"), {}, "cannot reach"),
        (chat_model("sentence-transformers/all-MiniLM-L6-v2"), {}, "no chat template"),
        (chat_model(SMALL_MODEL), {"temprature": 1}, "no parameter 'temprature'"),
    ]:
        with pytest.raises((ModelError, InputError), match=message):
            cache.ask("q", model, params=params)
