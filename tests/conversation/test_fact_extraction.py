"""Which statements replace earlier ones."""

import pytest

from workbench import Conversation


@pytest.mark.parametrize(
    ("first", "then", "kept", "gone"),
    [
        ("我叫小王，对花生过敏。", "叫我老王。", "花生", "小王"),
        ("I live in Berlin and I can't eat gluten.", "I moved to Paris.", "gluten", "Berlin"),
        ("Answer in French and never mention prices.", "Answer in English.", "prices", "French"),
        ("我的预算是500元。", "预算改成800元。", "800", "500"),
        ("I live in Berlin.", "If I moved to Paris, would it be dearer?", "Berlin", None),
        ("My name is Ann.", "Call me a taxi.", "Ann", None),
        ("我叫小王。", "明天早上叫我起床。", "小王", None),
    ],
)
def test_a_new_statement_replaces_only_what_it_contradicts(first, then, kept, gone):
    chat = Conversation()
    chat.add(first, "OK"), chat.add(then, "OK")
    remembered = " ".join(fact.text for fact in chat.facts())
    assert kept in remembered and (gone is None or gone not in remembered)
