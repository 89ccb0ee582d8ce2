import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.text.alignment import align
from workbench.text.checks import differences, highlight_differences

LOOKALIKES = [
    ("id", "Track parcel 77120", "Track parcel 77102"),
    ("id", "Close ticket OPS-118", "Close ticket OPS-181"),
    ("number", "Book a table for four", "Book a table for fourteen"),
    ("number", "What is new in Python 3.10?", "What is new in Python 3.1?"),
    ("number", "Show the second result", "Show the third result"),
    ("number", "二〇二一年的最低工资", "二〇二四年的最低工资"),
    ("number", "Is 2,000 thousand dollars enough?", "Is 2,000 dollars enough?"),
    ("number", "Is 1.5 million enough?", "Is 1.5 billion enough?"),
    ("noun", "How does tax affect profit?", "How does tax affect revenue?"),
    ("date", "Is the shop open on Monday?", "is the shop open on sunday"),
    ("date", "Sales for this month", "Sales for last month"),
    ("date", "明天会下雨吗", "后天会下雨吗"),
    ("unit", "Is 5mg too much?", "Is 5mcg too much?"),
    ("unit", "Can I wait 3 days?", "Can I wait 3 weeks?"),
    ("unit", "Send $20", "Send €20"),
    ("code", "What is 9-2?", "What is 9 + 2?"),
    ("code", "What does ls -r do?", "What does ls -R do?"),
    ("code", "Is 10 Mb enough?", "Is 10 MB enough?"),
    ("code", "正则里的\\w匹配什么", "正则里的\\W匹配什么"),
    ("code", "What does MM mean in a date?", "What does mm mean in a date?"),
    ("tense", "他们买了什么", "他们要买什么"),
    ("tense", "My parcel has not arrived", "My parcel did not arrive"),
    ("question_word", "Why do I need a permit?", "What do I need for a permit?"),
    ("code", "What is 5!", "What is 5"),
    ("code", "Is -4 even?", "Is 4 even?"),
    ("code", "What does git add . do?", "What does git add do?"),
    ("code", "Fix the grammar: she have a dog", "Fix the grammar: she have the dog"),
    ("code", "Explain\nif a:\n  b()\n  c()", "Explain\nif a:\n  b()\nc()"),
    ("code", "What does 😀 mean?", "What does 😢 mean?"),
    ("negation", "Why can I log in?", "Why can't I log in?"),
    ("negation", "哪些商品支持退货", "哪些商品不支持退货"),
    ("opposite", "How do I encrypt a disk?", "How do I decrypt a disk?"),
    ("opposite", "How do I import contacts?", "How do I export contacts?"),
    ("opposite", "Turn the alarm on", "Turn the alarm off"),
    ("opposite", "怎么转入余额", "怎么转出余额"),
    ("name", "What is the weather in Oslo?", "What is the weather in Bergen?"),
    ("name", "Is it legal in the US?", "Is it legal for us?"),
    ("rare_term", "side effects of clonidine", "side effects of clonazepam"),
    ("roles", "Trains from Leeds to York", "Trains to Leeds from York"),
    ("roles", "Does the tenant pay the landlord?", "Does the landlord pay the tenant?"),
    ("roles", "Can I call my doctor?", "Can my doctor call me?"),
    ("roles", "How does my team share a calendar with me?", "How do I share my calendar with my team?"),
    ("roles", "Did Ada hire Bo?", "Was Ada hired by Bo?"),
    ("roles", "Move money to savings", "Move money from savings"),
    ("roles", "a recipe for chocolate milk", "a recipe for milk chocolate"),
    ("roles", "i++返回什么", "++i返回什么"),
    ("roles", "美元换人民币", "人民币换美元"),
    ("question_word", "Where was it made?", "When was it made?"),
    ("question_word", "Can I cancel?", "How can I cancel?"),
    ("question_word", "什么是基金", "有什么基金"),
    ("tense", "Who is the mayor?", "Who was the mayor?"),
    ("tense", "Who won the cup?", "Who will win the cup?"),
    ("tense", "发货了吗", "发货吗"),
    ("person", "What is my name?", "What is your name?"),
    ("modal", "Can I sign it?", "Must I sign it?"),
    ("condition", "List the invoices", "List the overdue invoices"),
    ("condition", "Delete the files", "Delete all the files"),
    ("condition", "手机多少钱", "二手的手机多少钱"),
    ("language", "What is Python?", "什么是Python"),
    ("unseen", "say it again " * 30 + "yes", "say it again " * 30 + "no"),
]


@pytest.mark.parametrize(("check", "a", "b"), LOOKALIKES)
def test_each_check_finds_its_kind_both_ways(check, a, b):
    for first, second in ((a, b), (b, a)):
        assert check in [found.check for found in differences(align(first, second))]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Can I bring twenty five guests?", "can i bring 25 guests"),
        ("What's the fee for 1,000 kg?", "What is the fee for 1000 kilograms, please?"),
        ("Is 2,000 thousand dollars enough?", "Is two million dollars enough?"),
        ("Is one hundred and five too many?", "Is 105 too many?"),
        ("能借2万吗", "能借两万吗"),
        ("Why don't you ship?", "Why do not you ship"),
        ("Is the Wi-Fi free?", "is the wifi free"),
        ("請問怎麼退貨", "如何退货？"),
        ("可以借五本吗", "能借5本吗"),
    ],
)
def test_spellings_are_the_same_words(a, b):
    pair = align(a, b)
    assert pair.same_words
    assert list(differences(pair)) == []


PIECES = st.sampled_from(
    [
        *[
            "of",
            "to",
            "and",
            "not",
            "by",
            "was",
            "paid",
            "one",
            "hundred",
            "3",
            "mg",
            "a",
            "I",
            "US",
            "n't",
            "'s",
            "从",
            "到",
            "三",
            "不",
            "的",
            "吗",
            "-d",
            ".",
            "?",
            "'",
            '"',
            ":",
            "〇",
            "²",
            "İ",
        ],
        " ",
        "\n",
    ]
)
TEXTS = st.one_of(
    st.text(max_size=40), st.lists(PIECES, max_size=12).map(" ".join), st.lists(PIECES, max_size=12).map("".join)
)


@given(TEXTS, TEXTS)
def test_any_text_equals_itself_and_is_marked_without_loss(a, b):
    assert list(differences(align(a, a))) == []
    assert ["".join(text for text, _ in side) for side in highlight_differences(a, b)] == [a, b]


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        ("Book a table for 4", "Book a table for 14", "a number differs (“4” vs. “14”)"),
        ("List the invoices", "List the overdue invoices", "one question adds a condition (only one has “overdue”)"),
        ("What is Python?", "什么是Python", "the questions are in different languages"),
    ],
)
def test_a_reason_quotes_the_words_that_differ(a, b, reason):
    assert str(next(differences(align(a, b)))) == reason
