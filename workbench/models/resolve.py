"""`chat_model`: turning a name, an endpoint or a function into a `ChatModel`."""

from collections.abc import Callable, Collection
from typing import Any

from workbench.config.base import validated
from workbench.config.models import EndpointSettings
from workbench.models.chat import ChatModel
from workbench.models.function import FunctionModel
from workbench.models.local import LocalModel
from workbench.models.registry import loader_for
from workbench.models.remote import RemoteModel


def chat_model(
    model: str | EndpointSettings | ChatModel | Callable[..., Any], *, ignore: Collection[str] = (), **endpoint: str
) -> ChatModel:
    """Return a chat model. No weights are loaded and no endpoint is contacted until the first answer.

    Args:
        model: A Hugging Face name or a folder, `openai:NAME`, a name at `base_url`, the YAML file of an exported bias,
            or a function that takes `(messages, **params)`.
        ignore: For a function, the variables that do not shape its answers, such as a call counter.
        **endpoint: `base_url` is the address of an OpenAI-compatible server. `api_key_env` is the environment variable
            that holds the key, by default OPENAI_API_KEY.

    Raises:
        InputError: A keyword is unknown or has a bad value, or an exported bias cannot be read.
    """
    if isinstance(model, ChatModel):
        return model
    if callable(model):
        return FunctionModel(model, ignore)
    if not isinstance(model, EndpointSettings):
        model = validated(EndpointSettings, {"model": model, **endpoint})
    if not model.base_url and (loader := loader_for(model.model)):
        return loader(model.model)
    if model.base_url or model.model.startswith("openai:"):
        return RemoteModel(model)
    return LocalModel(model.model)
