"""Nobody gets an answer that was computed for another account, model or state."""

import asyncio
import json
import logging
import re
import sqlite3
import threading
import uuid
from contextvars import ContextVar
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import openai
import pandas as pd
import pytest
from langchain_core.caches import BaseCache
from langchain_core.language_models import SimpleChatModel
from langchain_ollama import ChatOllama, OllamaLLM
from langchain_openai import ChatOpenAI

from workbench import LangChainCache, cached, wrap_openai
from workbench.errors import warn_once

ASKED = "How tall is Mount Everest?"
REQUEST = {"model": "m", "messages": [{"role": "user", "content": ASKED}]}
CURRENT = ContextVar("user")


class NumberingHandler(BaseHTTPRequestHandler):
    """Answers as OpenAI and Ollama do, with the number of the request. So a repeated number shows a cache hit."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.headers.append(self.headers)
        message = {"role": "assistant", "content": f"Number {len(self.server.headers)}"}
        ollama = {"message": message, "response": message["content"], "done": True, "done_reason": "stop"}
        body = json.dumps({"model": "m", "choices": [{"message": message, "finish_reason": "stop"}], **ollama})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if "/api/" not in self.path:
            self.send_header("Set-Cookie", f"balancer={len(self.server.headers)}")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    warn_once.cache_clear()
    with ThreadingHTTPServer(("127.0.0.1", 0), NumberingHandler) as server:
        server.headers = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def text_of(completion):
    return completion.choices[0].message.content


def test_no_way_of_telling_users_apart_is_lost(cache, upstream):
    class User:
        def __init__(self, number):
            self.number = number

        def __str__(self):
            return "Alex"

    @cached(cache)
    def whose(question, user=None, client=None):
        return [user and user.number, CURRENT.get("nobody"), client and client.api_key]

    assert [whose(ASKED, User(number))[0] for number in (1, 2)] == [1, 2]
    assert [CURRENT.set(name) and whose(ASKED)[1] for name in "ab"] == ["a", "b"]
    clients = [openai.OpenAI(base_url=upstream.url, api_key=key) for key in "xy"]
    assert [whose(ASKED, client=client)[2] for client in clients] == ["x", "y"]
    for client, more in [(clients[0], {}), (clients[1], {}), *((clients[0], {"x-user": name}) for name in "aab")]:
        request = {
            "model": "m",
            "messages": [{"role": "user", "content": ASKED}],
            "stream": True,
            "extra_headers": more,
        }
        list(wrap_openai(client, cache).chat.completions.create(**request))
    assert len(upstream.asked) == 4


def test_a_function_with_a_client_a_logger_a_lock_a_regex_and_a_frame_is_cached_per_account(cache, server):
    log = logging.getLogger("shop")
    lock = threading.RLock()
    spaces = re.compile(r"\s+")
    prices = pd.DataFrame({"item": ["tea"], "price": [9]})

    def define(key):
        client = openai.OpenAI(base_url=server.url, api_key=key)

        @cached(cache)
        def answer(question, account_id):
            with lock:
                log.info("%s %s", spaces.sub(" ", question), prices.query("price > 1")["item"].tolist())
                return text_of(client.chat.completions.create(**REQUEST))

        return answer

    calls = [("a", 1), ("a", 1), ("a", 2), ("b", 1), ("b", 1)]
    answers = [define(key)(ASKED, uuid.UUID(int=number)) for key, number in calls]
    assert answers == [f"Number {number}" for number in (1, 1, 2, 3, 3)]


def test_a_connection_makes_the_call_uncached_and_the_warning_names_it(cache, caplog):
    @cached(cache)
    def stock(question, database):
        return database.execute("pragma user_version").fetchone()[0]

    first, second = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
    second.execute("pragma user_version = 2")
    assert [stock(ASKED, first), stock(ASKED, second), len(cache)] == [0, 2, 0]
    assert "`database` (sqlite3.Connection) cannot be identified" in caplog.text
    first.close()
    second.close()


def test_a_second_user_does_not_get_the_history_of_the_first(cache, caplog):
    @cached(cache)
    def chat(question, messages):
        messages.append(question)
        return " / ".join(messages)

    history = ["I am Ann."]
    chat(ASKED, history)
    assert chat(ASKED, history) == f"I am Ann. / {ASKED} / {ASKED}"
    assert chat(ASKED, fresh := []) == ASKED
    assert (fresh, len(cache)) == ([ASKED], 0)
    assert "`messages` changed during the call" in caplog.text


@pytest.mark.parametrize("kind", ["plain", "async", "generator"])
def test_a_price_that_another_thread_changes_is_never_answered_from_the_other_state(cache, kind):
    price = {"tea": 9}

    def plain(question):
        before = price["tea"]
        other = threading.Thread(target=price.update, kwargs={"tea": 12})
        other.start()
        other.join()
        return f"From {before} to {price['tea']}"

    async def awaiting(question):
        return plain(question)

    def generator(question):
        yield plain(question)

    ask = {
        "plain": lambda: cached(cache)(plain)(ASKED),
        "async": lambda: asyncio.run(cached(cache)(awaiting)(ASKED)),
        "generator": lambda: "".join(cached(cache)(generator)(ASKED)),
    }[kind]
    assert (ask(), len(cache)) == ("From 9 to 12", 0)
    assert (ask(), len(cache)) == ("From 12 to 12", 1)


def test_a_cached_function_that_calls_another_follows_its_data(cache):
    price = [9]

    @cached(cache)
    def inner(question):
        return f"It costs {price[0]}"

    @cached(cache)
    def outer(question):
        return inner(question) + "."

    assert [outer(ASKED), outer(ASKED), cache.stats().exact_hits] == ["It costs 9.", "It costs 9.", 1]
    price[0] = 12
    assert outer(ASKED) == "It costs 12."


def azure(url, **options):
    return openai.AzureOpenAI(azure_endpoint=url, **{"api_version": "2024-10-21", **options})


CLIENTS = {
    "key": lambda url, who: openai.OpenAI(base_url=url, api_key=who),
    "key function": lambda url, who: openai.OpenAI(base_url=url, api_key=lambda: who),
    "organisation": lambda url, who: openai.OpenAI(base_url=url, api_key="none", organization=who),
    "project": lambda url, who: openai.OpenAI(base_url=url, api_key="none", project=who),
    "header": lambda url, who: openai.OpenAI(base_url=url, api_key="none", default_headers={"Authorization": who}),
    "query": lambda url, who: openai.OpenAI(base_url=url, api_key="none", default_query={"key": who}),
    "password in the URL": lambda url, who: openai.OpenAI(base_url=url.replace("//", f"//u:{who}@"), api_key="none"),
    "Azure key": lambda url, who: azure(url, api_key=who),
    "Azure token": lambda url, who: azure(url, azure_ad_token=who),
    "Azure provider": lambda url, who: azure(url, azure_ad_token_provider=lambda: who),
    "Azure deployment": lambda url, who: azure(url, api_key="k", azure_deployment=who),
    "Azure version": lambda url, who: azure(url, api_key="k", api_version=who),
}


@pytest.mark.parametrize("kind", CLIENTS)
def test_wrapped_clients_share_answers_only_with_the_same_credentials(cache, server, kind):
    clients = [wrap_openai(CLIENTS[kind](server.url, who), cache) for who in ("ann", "bob", "ann")]
    assert [text_of(client.chat.completions.create(**REQUEST)) for client in clients] == [
        "Number 1",
        "Number 2",
        "Number 1",
    ]


@pytest.mark.parametrize("option", ["auth", "headers", "cookies"])
def test_credentials_in_the_http_client_count(cache, server, option):
    answers = set()
    for who in ("ann", "bob"):
        http_client = httpx2.Client(**{option: ("user", who) if option == "auth" else {"session": who}})
        client = wrap_openai(openai.OpenAI(base_url=server.url, api_key="none", http_client=http_client), cache)
        answers.add(text_of(client.chat.completions.create(**REQUEST)))
    assert len(answers) == 2


def test_keys_from_the_environment_count(cache, server, monkeypatch):
    for who in ("ann", "bob", "ann"):
        monkeypatch.setenv("OPENAI_API_KEY", who)
        wrap_openai(openai.OpenAI(base_url=server.url), cache).chat.completions.create(**REQUEST)
    assert [headers["Authorization"] for headers in server.headers] == ["Bearer ann", "Bearer bob"]


def test_a_key_function_is_called_once_for_a_request_and_its_value_decides(cache, server):
    keys = iter(["ann", "bob", "ann"])

    async def next_key():
        return next(keys)

    async def main():
        async with wrap_openai(openai.AsyncOpenAI(base_url=server.url, api_key=next_key), cache) as client:
            return [text_of(await client.chat.completions.create(**REQUEST)) for _ in range(3)]

    assert asyncio.run(main()) == ["Number 1", "Number 2", "Number 1"]
    assert [headers["Authorization"] for headers in server.headers] == ["Bearer ann", "Bearer bob"]


def test_a_client_that_signs_each_request_is_not_cached(cache, server, caplog):
    http_client = httpx2.Client(auth=lambda request: request)
    client = wrap_openai(openai.OpenAI(base_url=server.url, api_key="none", http_client=http_client), cache)
    assert [text_of(client.chat.completions.create(**REQUEST)) for _ in range(2)] == ["Number 1", "Number 2"]
    assert "computes its credential" in caplog.text


MODELS = {
    "Ollama model": lambda url, who: ChatOllama(base_url=url, model=who),
    "Ollama temperature": lambda url, who: ChatOllama(base_url=url, model="m", temperature=float(who == "ann")),
    "Ollama host": lambda url, who: ChatOllama(base_url=f"{url}/{who}", model="m"),
    "Ollama header": lambda url, who: ChatOllama(base_url=url, model="m", client_kwargs={"headers": {"X-Key": who}}),
    "Ollama completion": lambda url, who: OllamaLLM(base_url=url, model=who),
    "OpenAI key": lambda url, who: ChatOpenAI(base_url=url, model="m", api_key=who),
}


@pytest.mark.parametrize("kind", MODELS)
def test_langchain_models_share_answers_only_with_an_equal_model(cache, server, kind):
    ann, bob, ann_again = (MODELS[kind](server.url, who) for who in ("ann", "bob", "ann"))
    ann.cache = bob.cache = ann_again.cache = LangChainCache(cache)

    async def main():
        return [await model.ainvoke(ASKED) for model in (bob, ann, bob)]

    answers = [ann.invoke(ASKED), *asyncio.run(main()), ann_again.invoke(ASKED), bob.invoke(ASKED)]
    assert [getattr(answer, "content", answer)[-1] for answer in answers] == list("121212")


def test_a_langchain_model_that_is_changed_or_has_no_parameters_is_told_apart(cache, server):
    class Echo(SimpleChatModel):
        word: str
        _llm_type = "echo"

        def _call(self, *_, **__):
            return self.word

    store = LangChainCache(cache)
    assert [Echo(word=word, cache=store).invoke(ASKED).content for word in ("Yes", "No", "Yes")] == ["Yes", "No", "Yes"]
    assert cache.stats().exact_hits == 1
    model = ChatOllama(base_url=server.url, model="a", cache=store)
    first = model.invoke(ASKED).content
    model.model = "b"
    assert model.invoke(ASKED).content != first


def test_langchain_caches_nothing_if_the_model_or_its_account_is_unknown(cache, server, caplog):
    store = LangChainCache(cache)

    class InAnotherThread(BaseCache):
        lookup = staticmethod(store.lookup)
        update = staticmethod(store.update)
        clear = staticmethod(store.clear)

    hidden = ChatOllama(base_url=server.url, model="m", cache=InAnotherThread())
    asyncio.run(hidden.ainvoke(ASKED))
    ChatOpenAI(base_url=server.url, model="m", api_key=lambda: "ann", cache=store).invoke(ASKED)
    assert (len(server.headers), len(cache)) == (2, 0)
    assert "cannot tell models apart" in caplog.text
    assert "fetches its credential" in caplog.text
