import pytest

from workbench.text.normalize import normalise


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ("How do I pay in France?", "  how do i  pay in France", True),
        ("ＡＴＭ在哪里？", "ATM在哪里", True),
        ("What is 2³?", "What is 23?", False),
        ("Is CO a metal?", "Is Co a metal?", False),
        ("run rm -R", "run rm -r", False),
        ("x = 1\n  y", "x = 1\ny", False),
        ("Explain 'Map'", "Explain 'map'", False),
    ],
)
def test_the_normal_form_keeps_what_can_matter(a, b, same):
    assert (normalise(a) == normalise(b)) is same
