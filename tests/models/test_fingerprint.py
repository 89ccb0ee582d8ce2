import os

import pytest

from helpers import python
from workbench.models.fingerprint import identity, running

SOURCE = """
import functools, re
import pandas as pd
PROMPT = "Answer: "
DOCS = {"a": ["one"], "b": {"x", "y", "z"}}
TABLE = pd.DataFrame({"price": [10]})
calls, counts, total = [], {"n": 0}, 0

@functools.lru_cache
def helper(text, limit=5):
    return re.sub("aa", "", text)[:limit]

class Chain:
    def __init__(self):
        self.depth, self.runs, self.log = 3, 0, []
    def run(self, text):
        self.runs += 1
        self.log.append(text)
        return text.upper() * self.depth

chain = Chain()

def answer(question):
    global total
    total += 1
    counts["n"] += 1
    calls.append(question)
    return PROMPT + helper(chain.run(question)) + str([DOCS[key] for key in "a"]) + str(len(TABLE))
"""


def defined(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["answer"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("PROMPT + helper", "PROMPT * 2 + helper"),
        ('"Answer: "', '"Reply: "'),
        ('["one"]', '["two"]'),
        ("[10]", "[11]"),
        ('"aa"', '"bb"'),
        ("limit=5", "limit=6"),
        ("upper", "lower"),
        ("= 3, 0", "= 4, 0"),
    ],
)
def test_an_edit_to_anything_that_it_uses_is_a_new_function(old, new):
    assert identity(defined(SOURCE)) != identity(defined(SOURCE.replace(old, new)))


def test_comments_calls_and_restarts_change_nothing():
    function = defined(SOURCE)
    before = identity(function)
    function("hello")
    assert identity(function) == before == identity(defined("# a note\n\n" + SOURCE))
    code = f"{SOURCE}\nfrom workbench.models.fingerprint import identity\nprint(identity(answer))"
    assert {python(code, env=os.environ | {"PYTHONHASHSEED": seed}).strip() for seed in "12"} == {before}


def test_closures_differ_by_what_they_hold():
    def make(prefix):
        return lambda question: prefix + question

    assert identity(make("a")) == identity(make("a")) != identity(make("b"))


CHAIN = """
from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
def context(question): return "30 days"
prompt = ChatPromptTemplate.from_template("{c} {q}")
model = FakeListChatModel(responses=["a", "b"])
chain = {"c": context, "q": RunnablePassthrough()} | prompt | model | StrOutputParser()
answer = chain.invoke
"""


def test_a_real_chain_changes_with_its_parts_but_not_by_running():
    chain = defined(CHAIN)
    before = identity(chain)
    with running(chain):
        chain("q")
    assert identity(chain) == before == identity(defined(CHAIN))
    for old, new in (("30 days", "14 days"), ("{c} {q}", "{q} {c}"), ('"b"]', '"c"]')):
        assert identity(defined(CHAIN.replace(old, new))) != before


def test_data_that_it_appends_to_and_reads_counts_when_the_user_edits_it():
    function = defined("MESSAGES = ['English']\ndef answer(q):\n    MESSAGES.append(q)\n    return MESSAGES[0]")
    before = identity(function)
    with running(function):
        function("q")
    assert identity(function) == before
    function.__globals__["MESSAGES"][0] = "French"
    assert identity(function) != before


def test_inner_imports_the_environment_and_pandas_queries_count(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_helper.py").write_text("DAYS = 30")
    function = defined(
        "import os\ndays = 1\ndef answer(q):\n    import own_helper\n    return os.getenv('TONE'), q.query('x < @days')"
    )
    seen = {identity(function)}
    for edit in (
        lambda: (tmp_path / "own_helper.py").write_text("DAYS = 14"),
        lambda: monkeypatch.setenv("TONE", "dry"),
        lambda: function.__globals__.update(days=2),
    ):
        edit()
        seen.add(identity(function))
    assert len(seen) == 4
