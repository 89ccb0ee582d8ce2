"""Which device and number format a local model runs on, and how much memory is free there."""

import psutil
import torch


def best_device() -> torch.device:
    """Return the accelerator that PyTorch can use, such as CUDA or Apple's MPS, or else the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def best_dtype(device: torch.device, saved: torch.dtype | None = None) -> torch.dtype:
    """Return the number format for a model whose checkpoint is in the format `saved`.

    It is bfloat16 only on a card that has it in hardware. Other accelerators get float16 only for a checkpoint that
    was saved so, because a model that was trained in bfloat16 can overflow in float16.
    """
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    if device.type != "cpu" and saved == torch.float16:
        return torch.float16
    return torch.float32


def free_memory(device: torch.device) -> int:
    """Return the bytes that can still be allocated on a device, with those that PyTorch holds for reuse."""
    if device.type not in ("cuda", "xpu"):  # MPS shares the computer's memory.
        return int(psutil.virtual_memory().available)
    backend = torch.get_device_module(device)
    reusable = backend.memory_reserved(device) - backend.memory_allocated(device)
    return int(backend.mem_get_info(device)[0] + reusable)
