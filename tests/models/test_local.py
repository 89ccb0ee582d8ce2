import pytest

from workbench.attention.diagnostics import byte_tokenizer, tiny_model
from workbench.errors import InputError
from workbench.models import local
from workbench.models.chat import build_messages, generate_answer


def prompt_under(template, messages, monkeypatch, **params):
    """Return the text that a local model is given under a chat template."""
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = template
    model = tiny_model("llama")
    given = []
    model.register_forward_pre_hook(lambda _, __, named: given.append(named["input_ids"]), with_kwargs=True)
    monkeypatch.setattr(local, "load", lambda *_: (tokenizer, model))
    generate_answer(local.LocalModel("tiny"), messages, {"max_tokens": 1, **params})
    return tokenizer.decode(given[0][0])


@pytest.mark.parametrize(
    ("for_system", "expected"),
    [
        ("system: {{ m.content }};", "system: Be brief.;user: Hello;"),
        ("{{ raise_exception('System role not supported') }}", "user: Be brief.\n\nHello;"),
        ("", "user: Be brief.\n\nHello;"),
    ],
)
def test_a_system_message_reaches_the_model_under_any_template(monkeypatch, for_system, expected):
    template = "{% for m in messages %}{% if m.role == 'system' %}SYSTEM{% else %}user: {{ m.content }};{% endif %}"
    template = template.replace("SYSTEM", for_system) + "{% endfor %}"
    assert prompt_under(template, build_messages("Hello", "Be brief.", None), monkeypatch) == expected


def test_thinking_is_off_unless_asked_for_and_a_refusal_is_one_line(monkeypatch):
    messages = build_messages("Hello", None, None)
    template = "Hello{% if enable_thinking is defined and enable_thinking is false %}<think></think>{% endif %}"
    assert prompt_under(template, messages, monkeypatch) == "Hello<think></think>"
    assert prompt_under(template, messages, monkeypatch, enable_thinking=True) == "Hello"
    with pytest.raises(InputError, match="refuses these messages: Roles must alternate"):
        prompt_under("{{ raise_exception('Roles must alternate') }}", messages, monkeypatch)
