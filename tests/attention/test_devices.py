"""What a GPU needs, checked on any device."""

import pytest
import torch
import transformers

from workbench import AttentionLab, Bias
from workbench.attention import backend, runner
from workbench.attention.diagnostics import byte_tokenizer, tiny_model
from workbench.attention.examples import read_examples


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


def test_a_model_with_offloaded_weights_fits_the_same_bias(lab, chains, tmp_path):
    tiny_model("llama").save_pretrained(tmp_path / "model")
    places = {"model.embed_tokens": "disk", "model.layers.0": "disk"}
    places |= dict.fromkeys(["model.layers.1", "model.norm", "model.rotary_emb", "lm_head"], "cpu")
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "model", device_map=places, offload_folder=tmp_path / "offload"
    )
    labs = (lab, AttentionLab(model, byte_tokenizer()))
    torch.testing.assert_close(*(one.fit(chains[:1], blind=True, epochs=1).weights.projection for one in labs))
