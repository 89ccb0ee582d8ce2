"""The work of each parser grows linearly with its input, whatever that input repeats."""

import random
import time
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench._core.expressions import evaluate
from workbench.errors import InputError
from workbench.text import normalize, numbers, values
from workbench.text import sentences as prose
from workbench.text.alignment import align
from workbench.text.checks import differences, highlight_differences
from workbench.text.clauses import sentences_of
from workbench.text.quantities import quantities_in
from workbench.text.tokenize import tokenize

PIECES = [
    *" \n\t.,?!:'\"`-|()^1a",
    *["\u0301\u0316", "\u0f73", "A", "aB", "1,", "111,", "1.", "111.", "one ", "thousand ", "when I ", "paid by "],
    *["三", "万", "点", "的", "怎么", "他们", "第", "年", "。", "May ", "section ", "x", "<br>", "a'", " '", "not "],
]
MIXED = 30
SHORT = 1000
GROWTH = 8
# Linear work grows 8 times, and quadratic work 64 times.
MOST_GROWTH = 28
TOO_SHORT_TO_MEASURE = 0.02


def evaluate_or_refuse(text):
    with suppress(InputError):
        evaluate(text, {})


def compare_with_edit(text):
    tokenize.cache_clear()
    list(differences(align(text, f"Please {text}")))
    highlight_differences(text, f"{text} now")


PARSERS = {
    "normalise": normalize.normalise,
    "compatibility form": lambda text: normalize.unicode_form("NFKD", text),
    "simplified": normalize.simplified,
    "sentences": lambda text: list(prose.sentences(text)),
    "search terms": prose.search_terms,
    "occurrences": lambda text: list(prose.occurrences("a 1", text)),
    "numbers": lambda text: list(numbers.numbers_in(text)),
    "dates": values.dates_in,
    "clause number": values.clause_number,
    "terms": tokenize.__wrapped__,
    "differences": compare_with_edit,
    "clauses": sentences_of,
    "quantities": quantities_in,
    "expressions": evaluate_or_refuse,
}
SLOW_PARSERS = {"terms", "differences", "quantities"}


def cpu_seconds(parser, text):
    started = time.thread_time()
    parser(text)
    return time.thread_time() - started


def grows_too_fast(parser, opening, unit):
    """Each try has another ending, so that no memoised result is measured. One linear try acquits the parser."""
    for ending in ("é", "è", "ê"):
        long = cpu_seconds(parser, opening + unit * (SHORT * GROWTH // len(unit)) + ending)
        if long < TOO_SHORT_TO_MEASURE:
            return False
        if long < MOST_GROWTH * cpu_seconds(parser, opening + unit * (SHORT // len(unit)) + ending):
            return False
    return True


@pytest.mark.parametrize("name", PARSERS)
def test_work_grows_linearly(name):
    chance = random.Random(7)
    units = PIECES + ["".join(chance.sample(PIECES, chance.randint(2, 3))) for _ in range(MIXED)]
    inputs = [(chance.choice(["a", "1", "a.", "May 1", "中"]), unit) for unit in units]
    if name in SLOW_PARSERS:
        inputs = [one for one in inputs if one[1] in ("`", "?", "when I ")] + chance.sample(inputs, 8)
    PARSERS[name]("Load the dictionaries 一次")
    assert [one for one in inputs if grows_too_fast(PARSERS[name], *one)] == []


def test_the_measurement_notices_quadratic_work():
    assert grows_too_fast(lambda text: unicodedata.normalize("NFC", text), "a", "\u0301\u0316")


@given(
    st.text(st.sampled_from("ae\u0301\u0316\u0f73 中，😀─\u1100\u1161"), max_size=30).map(lambda text: f"{text}x" * 3)
)
def test_ordinary_text_keeps_its_standard_normal_form(text):
    assert normalize.unicode_form("NFC", text) == unicodedata.normalize("NFC", text)
