"""The kinds of file that can be named as a chat model. Higher layers register their loaders here."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.models.chat import ChatModel

ModelLoader = Callable[[str], "ChatModel"]

_loaders: dict[str, ModelLoader] = {}


def register_model_file(suffixes: Iterable[str], loader: ModelLoader) -> None:
    """Make `chat_model` call `loader(name)` for a name that ends with one of these lower-case suffixes."""
    _loaders.update(dict.fromkeys(suffixes, loader))


def loader_for(name: str) -> ModelLoader | None:
    """Return the loader that is registered for the suffix of a name, or None."""
    for suffix, loader in _loaders.items():
        if name.lower().endswith(suffix):
            return loader
    return None
