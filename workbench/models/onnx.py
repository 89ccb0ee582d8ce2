"""A quantised ONNX encoder on the CPU."""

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

# Part of a converted model's identity. Raise it whenever convert.py would give other numbers.
RECIPE = 1


def create_session(weights: Path, threads: int) -> Any:
    """For short texts a second thread costs more than it gives. Zero threads means one for each core."""
    onnxruntime.disable_telemetry_events()  # in case the program imported it before we could set the variable
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the next model
    return onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])


class Encoder:
    """Runs one text at a time: dynamic quantisation scales by the whole batch, so batch-mates would change a result."""

    def __init__(self, weights: Path, tokenizer: Path, window: int, overlap: int = 0, threads: int = 1) -> None:
        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(create_session, weights, threads)
            self.tokenizer = Tokenizer.from_file(str(tokenizer))
            self._session = loading.result()
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(window, stride=overlap, strategy="only_second" if overlap else "longest_first")
        self._inputs = [given.name for given in self._session.get_inputs()]

    def __call__(self, text: str, second: str | None = None) -> NDArray[np.float32]:
        return self._run(self.tokenizer.encode(text, second))

    def windows(self, text: str, second: str) -> list[tuple[Any, NDArray[np.float32]]]:
        """Tokens and output for each overlapping window of a `second` text that may be too long for one."""
        tokens = self.tokenizer.encode(text, second)
        return [(window, self._run(window)) for window in (tokens, *tokens.overflowing)]

    def _run(self, tokens: Any) -> NDArray[np.float32]:
        ids, types, mask = np.array([[tokens.ids], [tokens.type_ids], [tokens.attention_mask]], np.int64)
        given = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask}
        output: NDArray[np.float32] = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        return output


def convert_once(ref: ModelRef, task: str) -> Path:
    """The folder of a model's ONNX form, which is made the first time that it is needed."""
    target = home() / "onnx" / f"{version_of(ref)[:16]}-{task}-{RECIPE}"
    if target.exists():
        return target
    from filelock import FileLock

    source = fetch(ref.model, ref.revision)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        announce(f"Preparing {ref.model}, once …")
        with FileLock(f"{target}.lock"), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            if not target.exists():
                _convert(ref.model, source, task, Path(scratch, "model"))
                Path(scratch, "model").rename(target)
    except OSError as error:
        raise ModelError(f"cannot write to {target.parent}: {error.strerror}; set WORKBENCH_HOME to move it") from None
    return target


def _convert(name: str, source: Path, task: str, target: Path) -> None:
    target.mkdir()
    log = target.with_name("log")
    command = [sys.executable, "-P", "-m", "workbench.models.convert", str(source), task, str(target)]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            for _ in progress(_seconds_of(process), f"Preparing {name} for the CPU, once (about a minute)"):
                pass
        finally:
            process.kill()
    if process.returncode:
        lines = log.read_text(errors="replace").strip().splitlines() or ["the converter was stopped"]
        raise ModelError(f"cannot convert model {name!r} to ONNX: {lines[-1][:200]}")


def _seconds_of(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    while process.poll() is None:
        try:
            process.wait(1)
        except subprocess.TimeoutExpired:
            yield
