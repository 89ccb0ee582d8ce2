import asyncio
import collections
import dataclasses
import datetime
import enum
import importlib
import io
import ipaddress
import os
import re
import socket
import sqlite3
import sys
import threading
import uuid
import weakref
from array import array
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import MappingProxyType
from zoneinfo import ZoneInfo

import attrs
import httpx
import numpy as np
import openai
import pandas as pd
import pydantic
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import python
from workbench._core.fingerprint import InputsChanged, fingerprint


def identity(function, **arguments):
    taken = fingerprint(function, arguments)
    assert taken.problem is None
    return taken.name


SOURCE = """
import dataclasses, enum, functools, logging, re, threading
import numpy as np
import pandas as pd
PROMPT = "Answer: "
DOCS = {"a": ["one"], "b": {"x", "y", "z"}}
TABLE = pd.DataFrame({"price": [10]})
LOG, LOCK, WORD = logging.getLogger("app"), threading.Lock(), re.compile("x+")

class Tone(enum.Enum):
    DRY = 1

@dataclasses.dataclass(frozen=True)
class Rate:
    code: str
    tone: Tone = Tone.DRY

RATES = {Rate("eur"), Rate("usd"), Rate("cny"), ("a", 1), ("b", 2)}
TAGS = [{"p", "q", "r"}] * 40

@functools.lru_cache
def helper(text, limit=5):
    return re.sub("aa", "", text)[:limit]

class Chain:
    def __init__(self):
        self.depth = 3
    def run(self, text):
        return text.upper() * self.depth

chain = Chain()

def answer(question):
    with LOCK:
        LOG.info("%s %s %s", WORD.sub("", question), len(RATES) + len(TAGS), np.sum(TABLE.price[TABLE["price"] > 1]))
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
        ("depth = 3", "depth = 4"),
        ('"x+"', '"y+"'),
        ('"usd"', '"gbp"'),
        ('("b", 2)', '("b", 3)'),
    ],
)
def test_an_edit_to_anything_that_it_uses_is_a_new_function(old, new):
    assert identity(defined(SOURCE)) != identity(defined(SOURCE.replace(old, new)))


def test_comments_calls_and_restarts_change_nothing():
    function = defined(SOURCE)
    before = identity(function)
    function("hello")
    assert identity(function) == before == identity(defined("# a note\n\n" + SOURCE))
    code = f"{SOURCE}\nfrom workbench._core.fingerprint import fingerprint\nprint(fingerprint(answer).name)"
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
    chain("q")
    assert identity(chain) == before == identity(defined(CHAIN))
    for old, new in (("30 days", "14 days"), ("{c} {q}", "{q} {c}"), ('"b"]', '"c"]')):
        assert identity(defined(CHAIN.replace(old, new))) != before


def test_a_change_during_the_call_is_named_and_never_maps_back():
    function = defined("MESSAGES = ['English']\ndef answer(q):\n    MESSAGES.append(q)\n    return MESSAGES[0]")
    before = fingerprint(function)
    ignoring = fingerprint(function, ignore=["MESSAGES"])
    function("q")
    with pytest.raises(InputsChanged, match="`MESSAGES` changed during the call"):
        before.verify()
    assert identity(function) != before.name
    assert ignoring.verify()


def test_inner_imports_the_environment_and_pandas_queries_count(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_helper.py").write_text("DAYS = 30\ndef days(): return DAYS")
    helper = importlib.import_module("own_helper")
    function = defined(
        "import openai, os\nlimit = 1\ndef answer(q, shop='ACME'):\n    import own_helper\n"
        "    return os.getenv('TONE'), os.environ[f'{shop}_TOKEN'], q.query('x < @limit'), own_helper.days(), openai"
    )
    edits = (
        lambda: monkeypatch.setattr(helper, "DAYS", 14),
        lambda: monkeypatch.setenv("TONE", "dry"),
        lambda: monkeypatch.setenv("ACME_TOKEN", "another account"),
        lambda: monkeypatch.setenv("OPENAI_API_KEY", "another account"),
        lambda: monkeypatch.setattr(openai, "api_key", "another account"),
        lambda: function.__globals__.update(limit=2),
    )
    seen = {identity(function)}
    for edit in edits:
        edit()
        seen.add(identity(function))
    del sys.modules["own_helper"]
    assert len(seen) == len(edits) + 1


@pytest.mark.parametrize("decorator", ["cache", "lru_cache", "lru_cache(maxsize=2)"])
def test_a_modified_result_of_a_memoised_function_counts(decorator):
    function = defined(
        f"import functools\n@functools.{decorator}\ndef settings(shop): return ({{'price': 10}},)\n"
        "def answer(shop): return settings(shop)[0]['price']"
    )
    for shop in "abcb":
        function(shop)
    before = identity(function)
    function("c")
    assert identity(function) == before
    function.__globals__["settings"]("b")[0]["price"] = 12
    assert identity(function) != before


@pytest.fixture
def shop_package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_shop").mkdir()
    (tmp_path / "own_shop" / "__init__.py").write_text("")
    (tmp_path / "own_shop" / "config.py").write_text("PRICE = 10\nCALLS = 0")
    importlib.import_module("own_shop.config")
    yield sys.modules["own_shop"]
    del sys.modules["own_shop"], sys.modules["own_shop.config"]


@pytest.mark.parametrize(
    "source",
    [
        "from own_shop import config\ndef answer(q): return '{c.PRICE}'.format(c=config)",
        "import own_shop\ndef answer(q): return '{c.PRICE}'.format(c=own_shop.config)",
        "import own_shop\ndef answer(q): return '{p.config.PRICE}'.format(p=own_shop)",
        "from own_shop import config\nALL = [config]\ndef answer(q): return '{0.PRICE}'.format(*ALL)",
        "from own_shop import config\ndef answer(q, c=config): return '{0.PRICE}'.format(c)",
        "def answer(q):\n    from own_shop import config as c\n    return '{0.PRICE}'.format(c)",
        "def answer(q):\n    import own_shop.config as c\n    return '{0.PRICE}'.format(c)",
    ],
)
def test_all_of_a_module_counts_if_it_is_passed_on_as_a_value(shop_package, source):
    function = defined(source)
    before = identity(function)
    assert (function("q"), identity(function)) == ("10", before)
    shop_package.config.PRICE = 12
    assert identity(function) != before


def test_only_the_named_variables_of_a_module_count_otherwise(shop_package):
    function = defined("import own_shop\ndef answer(q): return own_shop.config.PRICE")
    before = identity(function)
    shop_package.config.CALLS = 1
    assert identity(function) == before


@pytest.mark.parametrize(
    "source",
    [
        "import threading\ndef answer(q): return threading.current_thread().tenant",
        "import threading as t\ndef answer(q): return getattr(t.current_thread(), 'tenant', None)",
        "from threading import current_thread as me\ndef answer(q): return me().tenant",
        "def answer(q):\n    from threading import current_thread\n    return current_thread().tenant",
        "import asyncio\nasync def answer(q): return asyncio.current_task().tenant",
    ],
)
def test_a_function_that_reads_the_running_thread_or_task_is_not_cached(source):
    assert "current_t" in fingerprint(defined(source)).problem
    assert fingerprint(defined(source), ignore=["current_thread", "current_task"]).problem is None


def test_a_user_s_own_attribute_named_current_task_is_cached():
    assert fingerprint(lambda board: board.current_task).problem is None


class Slotted:
    __slots__ = ("__number",)

    def __init__(self, number):
        self.__number = number


class HidesItsKey:
    def __init__(self, key):
        self._key = key

    def __getstate__(self):
        return {}


class Text(str):
    pass


@attrs.define
class WithAttrs:
    number: int


@dataclasses.dataclass(slots=True)
class WithDataclass:
    number: int = dataclasses.field(repr=False, compare=False)


class WithPydantic(pydantic.BaseModel):
    secret: pydantic.SecretStr


Colour = enum.IntFlag("Colour", ["RED", "BLUE"])
Point = collections.namedtuple("Point", "x")
TARGETS = {1: HidesItsKey(1), 2: HidesItsKey(2)}


def with_attribute(value, number):
    value.account = number
    return value


def session(number):
    made = requests.Session()
    made.auth = ("user", str(number))
    return made


def tensor(number):
    import torch

    return torch.full((2,), number, dtype=torch.bfloat16)


VALUES = {
    "UUID": lambda n: uuid.UUID(int=n),
    "slots": Slotted,
    "a getstate that hides": HidesItsKey,
    "attrs": WithAttrs,
    "dataclass": WithDataclass,
    "pydantic": lambda n: WithPydantic(secret=str(n)),
    "BytesIO": lambda n: io.BytesIO(bytes([n])),
    "StringIO": lambda n: io.StringIO(str(n)),
    "IP address": ipaddress.ip_address,
    "IP network": lambda n: ipaddress.ip_network(f"10.{n}.0.0/16"),
    "Fraction": lambda n: Fraction(n, 3),
    "Decimal": Decimal,
    "ZoneInfo": lambda n: ZoneInfo(["Europe/Oslo", "Asia/Shanghai"][n - 1]),
    "datetime": lambda n: datetime.datetime(2027, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=n))),
    "set of tuples": lambda n: {("a", n), ("b", 0)},
    "bytearray": lambda n: bytearray([n]),
    "memoryview": lambda n: memoryview(bytes([n])),
    "array": lambda n: array("i", [n]),
    "deque": lambda n: collections.deque([n]),
    "defaultdict": lambda n: collections.defaultdict(list, a=[n]),
    "mapping proxy": lambda n: MappingProxyType({"a": n}),
    "dict view": lambda n: {"a": n}.values(),
    "namedtuple": Point,
    "flag": Colour,
    "str subclass": lambda n: with_attribute(Text("same"), n),
    "exception": lambda n: with_attribute(ValueError("same"), n),
    "path": lambda n: Path(str(n)),
    "range": range,
    "iterator": lambda n: iter([n]),
    "regex": lambda n: re.compile("a" * n),
    "bound builtin": lambda n: {"a": n}.get,
    "weak reference": lambda n: weakref.ref(TARGETS[n]),
    "thread-local": lambda n: with_attribute(threading.local(), n),
    "long list": lambda n: [{"a": "x"}] * 40 + [{"a": n}],
    "long list of objects": lambda n: [0] * 40 + [Slotted(n)],
    "long array": lambda n: np.insert(np.zeros(5000), 2500, n),
    "array shape": lambda n: np.zeros(4).reshape(n, -1),
    "frame": lambda n: pd.DataFrame({"a": ["x", "y"], "b": [1, 1 + n * 1e-15]}),
    "frame types": lambda n: pd.DataFrame({"a": [["1", 1][n - 1]]}),
    "tensor": tensor,
    "session": session,
    "httpx": lambda n: httpx.Client(base_url="http://shop.invalid", cookies={"session": str(n)}),
    "OpenAI": lambda n: openai.OpenAI(api_key=str(n)),
    "OpenAI method": lambda n: openai.OpenAI(api_key="k", project=str(n)).chat.completions.create,
}


def plan(question, value=None):
    return value


@pytest.mark.parametrize("kind", VALUES)
def test_values_are_equal_only_if_their_content_is(kind):
    first, again, second = (identity(plan, value=VALUES[kind](number)) for number in (1, 1, 2))
    assert first == again != second


UNIDENTIFIABLE = {
    "file": lambda: Path(__file__).open(),  # noqa: SIM115
    "binary file": lambda: Path(__file__).open("rb"),  # noqa: SIM115
    "connection": lambda: sqlite3.connect(":memory:"),
    "socket": socket.socket,
    "generator": lambda: (number for number in range(3)),
    "event loop": asyncio.new_event_loop,
    "client with a key function": lambda: openai.OpenAI(api_key=lambda: "k"),
}


@pytest.mark.parametrize("kind", UNIDENTIFIABLE)
def test_a_value_without_stable_content_is_named(kind):
    value = UNIDENTIFIABLE[kind]()
    as_argument = fingerprint(plan, {"value": [HidesItsKey(value)]})
    in_closure = fingerprint(lambda question: value)
    assert as_argument.problem.startswith("`value[0]._key")
    assert in_closure.problem.startswith("`value")
    assert in_closure.name != fingerprint(lambda question: value).name
    assert "bypass" in in_closure.ask_options()
    value.close()


def test_objects_that_differ_only_by_identity_are_told_apart():
    ann, bob = HidesItsKey(0), HidesItsKey(0)
    balances = {ann: 1, bob: 2}

    def balance(question, account):
        return balances[account]

    assert identity(balance, account=ann) != identity(balance, account=bob)
    assert "`account`" in fingerprint(balance, {"account": object()}).problem
    assert "globals()" in fingerprint(lambda question: globals()[question]).problem


def test_tls_clients_are_equal_only_to_themselves_since_a_certificate_cannot_be_read_back():
    first, second = (httpx.Client(base_url="https://shop.invalid") for _ in range(2))
    assert identity(plan, value=first) == identity(plan, value=first) != identity(plan, value=second)


NESTED = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | st.sampled_from([0.0, 1.0, "", "1", "\ud800", b"", b"1"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(st.text("a", max_size=1), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(NESTED, NESTED)
def test_nested_values_collide_only_if_they_are_the_same(first, second):
    assert (identity(plan, value=first) == identity(plan, value=second)) == (repr(first) == repr(second))
