import json

import pytest

from helpers import DATA, SMALL_MODEL
from workbench import AttentionLab


@pytest.fixture(scope="session")
def chains():
    return [json.loads(line) for line in (DATA / "chains.jsonl").read_text().splitlines()]


@pytest.fixture(scope="session")
def small():
    return AttentionLab(SMALL_MODEL)


@pytest.fixture(scope="session")
def learned(small, chains):
    return small.fit(chains[:36])


@pytest.fixture(scope="session")
def random_model(tmp_path_factory, small):
    """A folder with a tiny model and a real tokeniser, for logic that needs no right answers."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    folder = tmp_path_factory.mktemp("model")
    transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=49152, initializer_range=0.3, **sizes)
    ).save_pretrained(folder)
    small.runner.tokenizer.save_pretrained(folder)
    return folder
