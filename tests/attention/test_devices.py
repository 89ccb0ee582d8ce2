"""What a GPU needs, checked on any device."""

import pytest
import torch
import transformers

from workbench import AttentionLab, Bias
from workbench.attention import backend, diagnostics, runner
from workbench.attention.diagnostics import byte_tokenizer, tiny_model
from workbench.attention.examples import read_examples
from workbench.cli import main
from workbench.errors import InputError
from workbench.models import local
from workbench.models.chat import build_messages, generate_answer
from workbench.models.devices import best_dtype


@pytest.fixture
def lab():
    return AttentionLab(tiny_model("llama"), byte_tokenizer())


def test_the_query_requires_a_gradient_whenever_the_mask_does(lab, chains, monkeypatch):
    flags = []
    attention = backend._SDPA

    def recording(module, query, key, value, mask, **options):
        if mask is not None and mask.requires_grad:
            flags.append(query.requires_grad)
        return attention(module, query, key, value, mask, **options)

    monkeypatch.setattr(backend, "_SDPA", recording)
    lab.fit(chains[:1], blind=True, epochs=1)
    assert flags == [True, True]


def test_the_bias_moves_to_the_device_of_its_layer():
    query = torch.zeros(1, 2, 3, 4, device="meta")
    call = backend.AttentionCall(query, query, None, None, 1.0, False, range(3), range(3))
    assert call.additive_mask(slice(0, 3), 3, torch.ones(1, 2, 3, 3)).device.type == "meta"


@pytest.mark.parametrize("kind", ["span", "hop_decay"])
def test_gemma_4_has_a_whole_map_in_layers_with_other_head_sizes_and_shared_keys(kind):
    lab = AttentionLab(tiny_model("gemma4_text"), byte_tokenizer())
    looked = lab.look("Who is Ann's boss?", [("Ann", "boss", "Bo")], bias=Bias(kind), answer="Bo")
    for layer in range(4):
        torch.testing.assert_close(looked.weights(layer, 0).sum(1), torch.ones(len(looked.prompt.ids)))


def test_batches_shrink_with_the_free_memory(lab, chains, monkeypatch):
    prompts = [lab.runner.prompt(example) for example in read_examples(chains[:6])]
    sizes = []
    for free in (2**34, 2**20):
        monkeypatch.setattr(runner, "free_memory", lambda device, free=free: free)
        sizes.append([len(batch) for batch in lab.runner.batches(prompts)])
    assert (len(sizes[0]) < 3, sizes[1]) == (True, [1] * 6)
    assert lab.runner.prefix_kv_cache([tuple(prompts[0].ids)] * 2).get_seq_length() == len(prompts[0].ids)


@pytest.mark.parametrize(
    ("device", "has_bfloat16", "saved", "expected"),
    [
        ("cuda", True, torch.float32, torch.bfloat16),
        ("cuda", False, torch.bfloat16, torch.float32),
        ("cuda", False, torch.float16, torch.float16),
        ("mps", False, torch.bfloat16, torch.float32),
        ("cpu", False, torch.float16, torch.float32),
    ],
)
def test_only_a_card_with_bfloat16_gets_it(monkeypatch, device, has_bfloat16, saved, expected):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bfloat16)
    assert best_dtype(torch.device(device), saved) == expected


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


def run_doctor(capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["doctor"])
    return stopped.value.code, capsys.readouterr().out


def test_the_doctor_passes_here(capsys):
    status, report = run_doctor(capsys)
    assert (status, "17 of 17 checks passed" in report, f"torch {torch.__version__[:4]}" in report) == (0, True, True)


def test_the_doctor_notices_a_kernel_that_drops_the_bias(capsys, monkeypatch):
    attention = backend._SDPA

    def faulty(module, query, key, value, mask, **options):
        if torch.backends.cuda.flash_sdp_enabled() and mask is not None and mask.is_floating_point():
            mask = mask.clamp(max=0)
        return attention(module, query, key, value, mask, **options)

    monkeypatch.setattr(diagnostics, "FAMILIES", {"llama": diagnostics.FAMILIES["llama"]})
    monkeypatch.setattr(backend, "_SDPA", faulty)
    status, report = run_doctor(capsys)
    assert (status, "FAILED  parity, llama" in report) == (1, True)


def test_a_model_with_offloaded_weights_fits_the_same_bias(lab, chains, tmp_path):
    tiny_model("llama").save_pretrained(tmp_path / "model")
    places = {"model.embed_tokens": "disk", "model.layers.0": "disk"}
    places |= dict.fromkeys(["model.layers.1", "model.norm", "model.rotary_emb", "lm_head"], "cpu")
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "model", device_map=places, offload_folder=tmp_path / "offload"
    )
    labs = (lab, AttentionLab(model, byte_tokenizer()))
    torch.testing.assert_close(*(one.fit(chains[:1], blind=True, epochs=1).weights.projection for one in labs))
