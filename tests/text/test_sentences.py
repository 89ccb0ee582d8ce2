from hypothesis import given
from hypothesis import strategies as st

from workbench.text.sentences import occurrences, sentences


def test_a_quote_is_found_only_as_whole_words():
    assert list(occurrences("within 30  DAYS", "Pay within 30\ndays.")) == [(4, 18)]
    for quote, text in [("30 days", "130 days"), ("5%", "1.5%"), ("refundable", "non-refundable"), ("十日", "三十日")]:
        assert not list(occurrences(quote, text))
    for quote, text in [("10", "10^6"), ("6", "10^6"), ("3", "10^-3"), ("10", "10⁶"), ("10", "10⁻³")]:
        assert not list(occurrences(quote, text))


@given(st.text(" .\n。aB1-"))
def test_sentences_lose_nothing(text):
    assert "".join("".join(text[a:b] for a, b in sentences(text)).split()) == "".join(text.split())
