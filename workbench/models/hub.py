"""Finding a model's files: on disk if they are there, and from the hub if not."""

import os
import re
from contextlib import suppress
from pathlib import Path

import platformdirs

from workbench._core.inputs import checksum
from workbench._core.progress import announce, bar_class
from workbench.config.models import ModelRef
from workbench.errors import ModelError, first_line

_WEIGHTS = ["*.json", "*.txt", "*.model", "*.jinja", "model*.safetensors", "?_*/*.safetensors"]


def home() -> Path:
    """Where converted models and freshly learned weights are kept. All of it can be made again."""
    return Path(os.environ.get("WORKBENCH_HOME") or platformdirs.user_cache_dir("semcache-workbench"))


def fetch(model: str, revision: str | None = None, files: list[str] | None = None) -> Path:
    """The folder that holds `files`, by default the configuration, tokeniser and weights.

    A hub model's folder is named after its revision. Nothing is requested when the files are on disk.
    """
    if Path(model).is_dir():
        return Path(model)
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
        raise ModelError(f"model {model!r} is neither a folder nor a Hugging Face name such as owner/model")
    import huggingface_hub as hub

    try:
        config = hub.try_to_load_from_cache(model, "config.json", revision=revision)
        if isinstance(config, str) and _complete(Path(config).parent, files):
            return Path(config).parent
        hub.model_info(model, revision=revision)  # fails before any progress bar is drawn
        announce(f"Downloading {model}, once …")
        wanted, bar = files or _WEIGHTS, bar_class(f"Downloading {model}")
        return Path(str(hub.snapshot_download(model, revision=revision, allow_patterns=wanted, tqdm_class=bar)))
    except Exception as error:  # the hub client passes on its HTTP library's errors, which share no base
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = "the hub has no such model, or it is private" if status in (401, 403, 404) else first_line(error)
        raise ModelError(f"cannot get model {model!r}: {cause}") from None


def version_of(ref: ModelRef) -> str:
    """What identifies a model's weights: a folder's checksum, or the hub's commit."""
    if ref.sha256:
        return ref.sha256
    if ref.revision and re.fullmatch(r"[0-9a-f]{40}", ref.revision):
        return ref.revision
    if Path(ref.model).is_dir():
        return checksum(Path(ref.model))
    return fetch(ref.model, ref.revision).name


def version_on_disk(model: str, revision: str | None) -> str | None:
    """A quick stand-in that reads no weights and downloads nothing. None if the model is not here."""
    if Path(model).is_dir():
        files = sorted(Path(model).glob("*.safetensors"))
        return " ".join(f"{file.stat().st_size}:{file.stat().st_mtime_ns}" for file in files) or None
    import huggingface_hub as hub

    with suppress(ValueError):  # no valid name, which loading will say
        config = hub.try_to_load_from_cache(model, "config.json", revision=revision)
        return Path(config).parent.name if isinstance(config, str) else None
    return None


def _complete(folder: Path, files: list[str] | None) -> bool:
    if files:
        return all((folder / file).exists() for file in files)
    shards = sorted(folder.glob("model*.safetensors"))
    count = re.search(r"-of-(\d+)", shards[0].name) if shards else None
    return len(shards) >= (int(count[1]) if count else 1) and (folder / "tokenizer_config.json").exists()
