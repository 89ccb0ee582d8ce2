"""Fitting a history into a budget of tokens."""

from hypothesis import given
from hypothesis import strategies as st

from workbench.conversation.fact_extraction import UserStatement
from workbench.conversation.token_budget import Turn, count_message_tokens, fit_history

TEXT = st.text("ab 1.字", min_size=1, max_size=200)


@given(
    st.lists(st.builds(Turn, TEXT, TEXT), max_size=12),
    st.lists(st.tuples(TEXT, st.booleans()), max_size=8),
    st.integers(0, 900),
)
def test_the_budget_holds_and_constraints_go_last(turns, said, room):
    notes = [UserStatement(f"<{at}>{text}", constraint=binding) for at, (text, binding) in enumerate(said)]
    messages, lost = fit_history("q", turns, notes, room)
    kept = sum(any(note.text in one["content"] for one in messages) for note in notes if note.constraint)
    assert (count_message_tokens(messages) <= room, kept + lost) == (True, sum(note.constraint for note in notes))
    assert (
        not lost
        or count_message_tokens(fit_history("q", [], [note for note in notes if note.constraint], 10**6)[0]) > room - 40
    )
