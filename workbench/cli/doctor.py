"""The command `workbench doctor`, which checks that models run correctly on this computer."""

import os
import platform
import sqlite3
import time
from importlib.metadata import PackageNotFoundError, version

_PACKAGES = ("semcache-workbench", "torch", "transformers", "sentence-transformers", "onnxruntime", "faiss-cpu")


def doctor() -> int:
    """Report devices and versions, and check parity, fitting and generation on this computer.

    The checks use tiny random models and download nothing. The exit status is 1 if one of them fails.
    """
    started = time.perf_counter()
    print(f"System: {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}")
    print(", ".join(f"{package} {_version(package)}" for package in _PACKAGES), flush=True)

    import torch

    from workbench.attention.diagnostics import run_checks
    from workbench.models.devices import best_device, best_dtype, free_memory

    for index in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(index)
        print(f"GPU {index}: {card.name}, {card.total_memory / 2**30:.0f} GiB, CUDA {torch.version.cuda}")
    device = best_device()
    dtype = best_dtype(device)
    number_format = str(dtype).removeprefix("torch.")
    print(f"Models run on {device.type} in {number_format}, with {free_memory(device) / 2**30:.1f} GiB free.\n")

    outcomes = []
    for check in run_checks(device, dtype):
        print(f"{'ok' if check.passed else 'FAILED':8}{check.name}: {check.detail}", flush=True)
        outcomes.append(check.passed)
    print(f"\n{sum(outcomes)} of {len(outcomes)} checks passed in {time.perf_counter() - started:.0f} seconds.")
    return 0 if all(outcomes) else 1


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "(not installed)"
