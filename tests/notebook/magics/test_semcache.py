import pytest

from helpers import DATA, SMALL_MODEL, free_port
from real_kernel import kernel_in


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with kernel_in(tmp_path_factory.mktemp("kernel")) as kernel:
        yield kernel


@pytest.fixture
def kernel(shared):
    shared.run("%semcache clear --history")
    return shared


def test_the_extension_is_light_and_its_cache_outlives_reloads_and_restarts(tmp_path):
    with kernel_in(tmp_path) as kernel:
        assert kernel.run("import sys; {'torch', 'transformers', 'numpy', 'pydantic'} & set(sys.modules)") == "set()"
        kernel.run("%cd /")
        assert "_directory" in kernel.run("%%semcache --call echo\nHello")
        assert kernel.run("%reload_ext workbench") == kernel.run("%unload_ext workbench") == ""
        assert "not found" in kernel.run("%%semcache --call echo\nHello")
        kernel.run("%load_ext workbench")
        assert "[Hit" in kernel.run("%%semcache --call echo\nHello")
    with kernel_in(tmp_path) as kernel:
        assert "[Hit" in kernel.run("%%semcache --call echo\nHello")
        kernel.run("%semcache config folder=elsewhere")
        assert "[Miss" in kernel.run("%%semcache --call echo\nHello")
        assert str(tmp_path / "elsewhere") in kernel.run("%semcache stats")


def test_each_notebook_has_its_own_cache(tmp_path):
    for name in ("a.ipynb", "b.ipynb"):
        (tmp_path / name).write_text('{"cells": []}')
        with kernel_in(tmp_path, JPY_SESSION_NAME=str(tmp_path / name)) as kernel:
            assert "[Miss" in kernel.run("%%semcache --call echo\nHello")


@pytest.mark.parametrize(
    "prompt", ['{"a": 1} $HOME {echo} it\'s "so"?', "什么是 %s？", ">>> x = 1\n... y\n\n  !ls", "  a\n  b"]
)
def test_a_prompt_arrives_unchanged(kernel, prompt):
    kernel.run(f"%%semcache --call echo --ttl 600 -o answer\n{prompt}\n")
    assert kernel.run("answer") == repr(prompt)
    if "\n" not in prompt:
        assert f"Hit for “{prompt}”" in kernel.run(f"%semcache explain {prompt}")


def test_format_fills_names_in_the_prompt_and_options_only(kernel):
    kernel.run("city, price, who = 'Oslo', 2.5, 'ann'")
    cell = '%%semcache --format --call echo --user {who}\n{city} {price:.2f} {{city}} {"a": {"b": 1}}'
    assert kernel.run(cell).startswith('Oslo 2.50 {city} {"a": {"b": 1}}')
    assert "[Hit" in kernel.run(cell.replace("{who}", "ann"))


@pytest.mark.parametrize(
    "option", ["--user b", "--key k", "--version 2", "--system 'Be terse'", "--refresh", "--threshold 1"]
)
def test_options_narrow_what_hits(kernel, option):
    kernel.run("%%semcache --call echo\nHow do I pay?")
    line = kernel.run("%%semcache --call echo --result r\nHow can I pay?")
    assert all(part in line for part in ("[Hit", "matched “How do I pay?”", "saved", "tokens"))
    assert kernel.run("r.tier") == "'semantic'"
    assert "[Miss" in kernel.run(f"%%semcache --call echo {option}\nHow can I pay?")


def test_scores_are_in_the_detail_view_and_not_in_the_status_line(kernel):
    kernel.run("%%semcache --call echo\nHow do I pay?")
    kernel.run("%%semcache --call echo --result r\nHow can I pay?")
    (html,) = (data["text/html"] for data in kernel.data if "wb-answer" in data["text/html"])
    score = kernel.run("print(f'{r.similarity:.2f}')")
    card, details = html.split("<details")
    assert f"imilarity {score}" in details
    assert "imilarity" not in card


def test_own_functions_keep_their_values_and_edits_start_afresh(kernel):
    cell = "%%semcache --call rag -o value\nHow many?"
    kernel.run("async def rag(question): return {'n': [1, None]}")
    assert ["[Hit" in kernel.run(cell) for _ in range(2)] == [False, True]
    assert kernel.run("value") == "{'n': [1, None]}"
    kernel.run("def rag(question): yield from 'ab'")
    assert "[Miss" in kernel.run(cell)
    assert kernel.run("value") == "'ab'"


def test_a_conversation_is_part_of_the_scope_and_a_rerun_rewinds_it(kernel):
    kernel.run("def bot(messages): return f'{len(messages)} after ' + messages[0]['content']")
    for chat in ("cats", "dogs"):
        kernel.run(f"%%semcache --model bot --chat {chat}\nName two {chat}")
        assert kernel.run(f"%%semcache --model bot --chat {chat}\nAnd the second one?").count(
            f"3 after Name two {chat}"
        )
    assert "[Hit" in kernel.run("%%semcache --model bot --chat cats\nAnd the second one?")


def test_a_real_model_streams_markdown(kernel):
    kernel.run(f"%%semcache --model {SMALL_MODEL} --param max_tokens=40\nWrite a long story.")
    assert sum("answering" in data["text/plain"] for data in kernel.data) > 1
    assert any("not stored: the length limit" in data["text/plain"] for data in kernel.data)
    kernel.run("%%semcache --call echo\n**bold** <script>x</script> [a](javascript:x)")
    (html,) = (data["text/html"] for data in kernel.data if "wb-answer" in data["text/html"])
    assert "<strong>bold</strong> &lt;script&gt;" in html
    assert "href" not in html


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%%semcache", "the cell is empty"),
        ("%%semcache\n  \n", "the cell is empty"),
        ("%%semcache --bogus\nq", "unrecognized arguments: --bogus"),
        ("%%semcache --system it's\nq", "quotation mark"),
        ("%%semcache --call echo --user {who}\nq", "add --format"),
        ("%%semcache --call echo --format --user $who\nq", "taken literally"),
        ("%%semcache --call missing\nq", "missing is not defined"),
        ("%%semcache --call echo --ttl -1\nq", "ttl should be"),
        ("%%semcache --call echo --format\n{nothing}", "nothing is not defined"),
        ("%%semcache --model ./no/such\nq", "neither a folder nor"),
        pytest.param(f"%%semcache --model m --base-url http://127.0.0.1:{free_port()}\nq", "cannot reach", id="port"),
        ("%semcache tune missing.csv", "cannot read missing.csv"),
        ("%semcache load missing.yaml", "cannot read missing.yaml"),
        ("%semcache config threshold=high", "cache.threshold: should be a valid number"),
        ("%semcache export --labels", "no labels yet"),
        ("%semcache invalidate", "say which entries"),
        ("%semcache invalidate --key order:{number}", "add --format"),
        ("%semcache track order missing", "missing is not defined"),
        ("%semcache recheck", "no sources"),
        ("%semcache frobnicate", "invalid choice"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(kernel, cell, message):
    kernel.run("%%semcache --call echo\nWhat is tea?")
    output = kernel.run(cell)
    assert (kernel.status, output.count("\n")) == ("error", 0)
    assert message in output
    assert "Entries: 1\n" in kernel.run("%semcache stats")


@pytest.mark.parametrize(
    "command",
    [
        "",
        "tune",
        "explain",
        "stats",
        "config",
        "export",
        "load",
        "clear",
        "track",
        "invalidate",
        "wrong",
        "warm",
        "recheck",
    ],
)
def test_each_command_has_help(kernel, command):
    assert kernel.run(f"%semcache {command} --help").startswith(f"usage: %semcache {command}")
    assert kernel.run("%%semcache --help").startswith("usage: %%semcache")


def test_settings_go_out_and_come_back_and_a_dataframe_can_be_tuned(kernel):
    kernel.run(
        "%semcache config threshold=0.9 system='Note: be brief'\n%semcache export\n%semcache config threshold=0.55"
    )
    kernel.run("%semcache load semcache.yaml")
    assert all(line in kernel.run("%semcache config") for line in ("threshold: 0.9\n", "system: 'Note: be brief'"))
    kernel.run(f"import pandas\nframe = pandas.read_csv({str(DATA / 'question_pairs.csv')!r})[:50]")
    assert "of 50 requests" in kernel.run("%semcache tune frame -o tuner")
    assert kernel.run("tuner.tuning.threshold") == "0.9"
    kernel.run("%semcache config threshold=0.55 system=null")


def test_state_is_tracked_invalidated_rated_and_warmed_from_the_magics(kernel):
    cell = "%%semcache --call echo --tag orders\nWhere is order 48213?"
    assert "not stored: it is about live state" in kernel.run(cell)
    kernel.run("def version(number): return 1\n%semcache track order version")
    assert ["[Hit" in kernel.run(cell) for _ in range(2)] == [False, True]
    kernel.run("def version(number): return 2")
    assert "the state has changed" in kernel.run(cell)
    assert "Would delete 1 entry" in kernel.run("%semcache invalidate --key order:48213 --dry-run")
    assert "Deleted 1 entry" in kernel.run("%semcache invalidate --tag orders")
    assert "cached for 1 hour" in kernel.run("%%semcache --call echo\nWhat is the latest model?")
    assert kernel.run("%semcache wrong") == "The answer is deleted."
    assert "Stored 1 answers" in kernel.run("log = ['Hi', 'Bye', 'Bye']\n%semcache warm log --call echo --calls 1")
    assert "[Hit" in kernel.run("%%semcache --call echo\nBye")


def test_a_cache_that_cannot_be_opened_does_not_stop_an_answer(tmp_path):
    (tmp_path / ".semcache").write_text("in the way")
    with kernel_in(tmp_path) as kernel:
        assert "temporary folder" in kernel.run("%%semcache --call echo -o answer\nHello")
        assert kernel.run("answer") == "'Hello'"


def test_memory_the_gate_and_live_facts_from_the_magics(kernel):
    kernel.run("def bot(messages): return ' / '.join(message['content'] for message in messages)")
    kernel.run("%%semcache --model bot --chat monday --user ann\nI'm allergic to nuts.")
    cell = "%%semcache --model bot --chat {} --user {}\nSuggest a dessert."
    assert ["nuts" in kernel.run(cell.format(*who)) for who in (("tuesday", "ann"), ("monday", "bob"))] == [True, False]
    number = kernel.run("%semcache memory --user ann").split()[0]
    assert "allergy: eggs" in kernel.run(f'%semcache memory --user ann --correct {number} "I am allergic to eggs."')
    assert kernel.run("%agent memory --user ann --delete all") == "Nothing is remembered."
    kernel.run("%semcache gate on\ndef fee(question): return '12 euros'\n%semcache fact fee shipping")
    kernel.run("def rag(question, history, system=None): return f'{len(history)} before; {system}'")
    kernel.run("%%semcache --call rag --chat rag\nWhy do cats purr?")
    assert "2 before" in kernel.run("%%semcache --call rag --chat rag\nWhy is that?")
    output = kernel.run("%%semcache --call rag --chat rag\nHow much is shipping from China to Brazil by sea?")
    assert all(part in output for part in ("0 before", "12 euros", "history left out"))
    kernel.run("%semcache config gate=false facts=[]")


def test_a_silent_wait_counts_its_seconds_and_leaves_no_line(kernel):
    kernel.run("import time\ndef slow(question): return time.sleep(5) or 'Done.'")
    assert "Done." in kernel.run("%%semcache --call slow\nWhat takes so long?")
    assert kernel.waiting[0].startswith("Working for")
    assert kernel.waiting[-1] == ""


def test_a_function_whose_values_cannot_be_identified_or_change_is_not_cached(kernel):
    kernel.run("import sqlite3\nshop = sqlite3.connect(':memory:')\ndef stock(q): return f'{shop.total_changes} left'")
    for _ in range(2):
        assert "`shop` (sqlite3.Connection) cannot be identified" in kernel.run("%%semcache --call stock\nWhat is tea?")
    kernel.run("asked = []\ndef logged(question): return asked.append(question) or 'A drink.'")
    assert "`asked` changed during the call" in kernel.run("%%semcache --call logged\nWhat is tea?")
    cell = "%%semcache --call logged --ignore asked\nWhat is tea?"
    assert ["[Hit" in kernel.run(cell) for _ in range(2)] == [False, True]
