"""From the way a user names a chat model to the model."""

from collections.abc import Callable, Collection
from importlib import import_module
from typing import Any

from workbench.config.base import validated
from workbench.config.models import EndpointSettings
from workbench.models.chat import ChatModel
from workbench.models.function import FunctionModel
from workbench.models.local import LocalModel
from workbench.models.remote import RemoteModel


def chat_model(
    model: str | EndpointSettings | ChatModel | Callable[..., Any], *, ignore: Collection[str] = (), **endpoint: str
) -> ChatModel:
    """A transformers name or folder, `openai:NAME`, a name at `base_url=`, an exported bias, or a function.

    `api_key_env=` names another variable than OPENAI_API_KEY. Nothing is loaded or contacted until the first answer.
    `ignore` names the variables of a function that do not shape its answers, such as a call counter.
    """
    if isinstance(model, ChatModel):
        return model
    if callable(model):
        return FunctionModel(model, ignore)
    if not isinstance(model, EndpointSettings):
        model = validated(EndpointSettings, {"model": model, **endpoint})
    if not model.base_url and model.model.lower().endswith((".yaml", ".yml")):
        # The attention lab lies a floor above, so the package's root hands its loader down.
        biased: ChatModel = import_module("workbench").biased_model(model.model)
        return biased
    return RemoteModel(model) if model.base_url or model.model.startswith("openai:") else LocalModel(model.model)
