import os

import pytest

from helpers import python
from workbench.models.fingerprint import identity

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
