from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.config.cache import CacheSettings
from workbench.models.answer_match import AnswerMatcher
from workbench.models.embedder import Embedders

LINES = Path(__file__).with_name("answer_pairs.txt").read_text(encoding="utf-8").splitlines()
PAIRS = [[part.strip() for part in line.split(";", 3)] for line in LINES if not line.startswith("#")]


@pytest.fixture(scope="module")
def matcher():
    settings = CacheSettings()
    return AnswerMatcher(Embedders(settings.embedders), settings.entailment)


@pytest.mark.parametrize(("outcome", "question", "expected", "answer"), PAIRS)
def test_an_answer_is_scored_by_its_meaning(matcher, outcome, question, expected, answer):
    allowed = ("wrong", "unsure") if outcome == "not right" else (outcome,)
    assert matcher.match(answer, expected, question).outcome in allowed


def test_the_best_of_several_expected_answers_counts(matcher):
    assert matcher.match_any("It is in Beijing.", "北京|Beijing").outcome == "right"
    assert matcher.match_any("It is in Oslo.", "Bergen|Beijing").outcome == "wrong"


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(["It lasts {} years.", "保修期是{}年。"]))
def test_a_duration_is_right_exactly_when_it_is_equal(matcher, expected, stated, form):
    outcome = matcher.match(form.format(stated), f"{12 * expected} months").outcome
    assert outcome == ("right" if stated == expected else "wrong")


WORDS = st.sampled_from(
    ["no", "yes", "not", "0", "2", "a", "year", "Porto", "or", ",", ".", "?", "*", "不", "半", "\n"]
)
TEXTS = st.lists(WORDS, max_size=6).map(" ".join)


@given(TEXTS, TEXTS, TEXTS)
def test_any_texts_get_an_outcome_and_a_reason(matcher, answer, expected, question):
    match = matcher.match(answer, expected, question)
    assert match.outcome in ("right", "wrong", "unsure")
    assert match.reason
