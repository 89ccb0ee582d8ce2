"""Running quantised ONNX encoders on the CPU, and converting a model to ONNX on its first use."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from workbench._core.progress import announce, progress
from workbench.config.models import ModelRef
from workbench.errors import ModelError
from workbench.models.hub import fetch, home, version_of

# This is part of a converted model's identity. Raise it whenever convert.py would give other numbers.
CONVERTER_VERSION = 1
_LOG_ERRORS_ONLY = 3


def create_session(weights: Path, threads: int) -> Any:
    """Load an ONNX model. Zero threads means one for each core. For short texts, one thread is fastest."""
    onnxruntime.disable_telemetry_events()  # The program may have imported it before we could set the variable.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _LOG_ERRORS_ONLY
    options.add_session_config_entry("session.force_spinning_stop", "1")  # This leaves the cores to the next model.
    return onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])


class Encoder:
    """A tokeniser and an ONNX model.

    It runs one text at a time. Dynamic quantisation scales by the whole batch, so other texts would change a result.

    Args:
        weights: The ONNX file.
        tokenizer: The tokenizer.json file.
        window: The most tokens that the model reads at once.
        overlap: How many tokens the `windows` of a long text share.
        threads: As for `create_session`.
    """

    def __init__(self, weights: Path, tokenizer: Path, window: int, overlap: int = 0, threads: int = 1) -> None:
        with ThreadPoolExecutor(1) as pool:  # The two load in parallel, to shorten the first call.
            loading = pool.submit(create_session, weights, threads)
            self.tokenizer = Tokenizer.from_file(str(tokenizer))
            self._session = loading.result()
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(window, stride=overlap, strategy="only_second" if overlap else "longest_first")
        self._input_names = [model_input.name for model_input in self._session.get_inputs()]

    def __call__(self, text: str, second: str | None = None) -> NDArray[np.float32]:
        """Return the model's output for a text or a pair of texts, which is truncated to the window."""
        return self._run(self.tokenizer.encode(text, second))

    def windows(self, text: str, second: str) -> list[tuple[Any, NDArray[np.float32]]]:
        """Return the tokens and the output for each overlapping window of `second`, each paired with `text`."""
        encoding = self.tokenizer.encode(text, second)
        return [(window, self._run(window)) for window in (encoding, *encoding.overflowing)]

    def _run(self, encoding: Any) -> NDArray[np.float32]:
        ids, types, mask = np.array([[encoding.ids], [encoding.type_ids], [encoding.attention_mask]], np.int64)
        available = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask}
        outputs = self._session.run(None, {name: available[name] for name in self._input_names})
        output: NDArray[np.float32] = outputs[0][0]
        return output


def convert_once(ref: ModelRef, task: str) -> Path:
    """Return the folder of a model's ONNX form, converting the model if that has not been done yet.

    Args:
        ref: The model.
        task: A task of `workbench.models.convert`.

    Raises:
        ModelError: The model cannot be fetched, converted or saved.
    """
    target = home() / "onnx" / f"{version_of(ref)[:16]}-{task}-{CONVERTER_VERSION}"
    if target.exists():
        return target
    from filelock import FileLock

    source = fetch(ref.model, ref.revision)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        announce(f"Preparing {ref.model}, once …")
        with FileLock(f"{target}.lock"), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            if not target.exists():  # Another process may have converted it while this one waited for the lock.
                draft = Path(scratch, "model")
                _run_converter(ref.model, source, task, draft)
                draft.rename(target)
    except OSError as error:
        raise ModelError(f"cannot write to {target.parent}: {error.strerror}; set WORKBENCH_HOME to move it") from None
    return target


def _run_converter(name: str, source: Path, task: str, target: Path) -> None:
    target.mkdir()
    log = target.with_name("log")
    command = [sys.executable, "-P", "-m", "workbench.models.convert", str(source), task, str(target)]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            for _ in progress(_ticks_until_exit(process), f"Preparing {name} for the CPU, once (about a minute)"):
                pass
        finally:
            process.kill()
    if process.returncode:
        lines = log.read_text(errors="replace").strip().splitlines() or ["the converter was stopped"]
        raise ModelError(f"cannot convert model {name!r} to ONNX: {lines[-1][:200]}")


def _ticks_until_exit(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Yield once a second while the process runs."""
    while process.poll() is None:
        try:
            process.wait(1)
        except subprocess.TimeoutExpired:
            yield
