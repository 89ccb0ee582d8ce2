import pytest
import torch

from workbench.models.devices import best_dtype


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
