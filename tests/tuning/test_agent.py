"""Grading the agent's answers against labels."""

import pytest

from workbench.tuning.agent import is_right


@pytest.mark.parametrize(
    ("answer", "label", "right"),
    [
        ("days", "30 days", False),
        ("not refundable", "refundable", False),
        ("2 Jan 2024", "2024-01-01|2024-01-02", True),
        ("Porto", "in Porto, Portugal", True),
    ],
)
def test_the_agents_answers_are_graded_for_what_they_state(answer, label, right):
    assert is_right(answer, label) is right
