"""Finding a model's files on disk, or downloading them from the Hugging Face hub."""

import os
import re
from pathlib import Path

import platformdirs

from workbench._core.inputs import checksum
from workbench._core.progress import announce, bar_class
from workbench.config.models import ModelRef
from workbench.errors import ModelError, first_line

_MODEL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "model*.safetensors", "?_*/*.safetensors"]


def home() -> Path:
    """Return the folder for converted models and freshly trained weights. All that is in it can be rebuilt."""
    return Path(os.environ.get("WORKBENCH_HOME") or platformdirs.user_cache_dir("semcache-workbench"))


def fetch(model: str, revision: str | None = None, files: list[str] | None = None) -> Path:
    """Return the folder of a model's files. The network is used only if they are not on disk.

    Args:
        model: A Hugging Face name, or a local folder, which is returned as it is.
        revision: A branch, tag or commit. The returned folder is named after the commit.
        files: The files that are needed. By default they are the configuration, the tokeniser and the weights.

    Raises:
        ModelError: The model does not exist, or cannot be downloaded.
    """
    if Path(model).is_dir():
        return Path(model)
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
        raise ModelError(f"model {model!r} is neither a folder nor a Hugging Face name such as owner/model")
    import huggingface_hub as hub

    try:
        folder = _downloaded_folder(model, revision)
        if folder and _has_all_files(folder, files):
            return folder
        hub.model_info(model, revision=revision)  # For an unknown model, this fails before a progress bar is drawn.
        announce(f"Downloading {model}, once …")
        bar = bar_class(f"Downloading {model}")
        snapshot = hub.snapshot_download(model, revision=revision, allow_patterns=files or _MODEL_FILES, tqdm_class=bar)
        return Path(str(snapshot))
    except Exception as error:  # The hub client passes on its HTTP library's errors, which have no common base.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = "the hub has no such model, or it is private" if status in (401, 403, 404) else first_line(error)
        raise ModelError(f"cannot get model {model!r}: {cause}") from None


def version_of(ref: ModelRef) -> str:
    """Return what identifies a model's weights: a folder's checksum, or the hub's commit. It may download the model."""
    if ref.sha256:
        return ref.sha256
    if ref.revision and re.fullmatch(r"[0-9a-f]{40}", ref.revision):
        return ref.revision
    if Path(ref.model).is_dir():
        return checksum(Path(ref.model))
    return fetch(ref.model, ref.revision).name


def version_on_disk(model: str, revision: str | None) -> str | None:
    """Return a cheap version, for which no weights are read or downloaded. It is None if the model is not on disk."""
    if Path(model).is_dir():
        stats = [file.stat() for file in sorted(Path(model).glob("*.safetensors"))]
        return " ".join(f"{stat.st_size}:{stat.st_mtime_ns}" for stat in stats) or None
    try:
        folder = _downloaded_folder(model, revision)
    except ValueError:  # The name is not valid. Loading the model will report that.
        return None
    return folder.name if folder else None


def _downloaded_folder(model: str, revision: str | None) -> Path | None:
    import huggingface_hub as hub

    config = hub.try_to_load_from_cache(model, "config.json", revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def _has_all_files(folder: Path, files: list[str] | None) -> bool:
    """Return whether a download is complete. An interrupted one leaves the folder with only some of its files."""
    if files:
        return all((folder / file).exists() for file in files)
    shards = sorted(folder.glob("model*.safetensors"))
    if not shards or not (folder / "tokenizer_config.json").exists():
        return False
    shard_count = re.search(r"-of-(\d+)", shards[0].name)
    return shard_count is None or len(shards) >= int(shard_count[1])
