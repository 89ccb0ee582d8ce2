import pytest
import torch

from workbench.attention import backend, diagnostics
from workbench.cli import main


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
