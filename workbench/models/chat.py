"""`ChatModel`, the streaming interface of all chat models, and helpers for building prompts and collecting answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from workbench._core.fingerprint import Fingerprint
from workbench.errors import InputError
from workbench.text.normalize import has_chinese

Message = Mapping[str, Any]

CUT_BY_LENGTH = "the length limit cut the answer"


@dataclass(frozen=True, slots=True)
class Usage:
    """What an answer cost, and how it ended.

    Attributes:
        input_tokens: The length of the prompt.
        output_tokens: The length of the answer.
        cut: Why the answer is incomplete, as a sentence for the user. It is None for a complete answer.
        seconds: The time that the answer took, without the loading of the model.
        version: What the endpoint called the model that answered, such as gpt-4o-mini-2024-07-18.
        finish_reason: For an incomplete answer, the finish reason in OpenAI's terms, such as "length".
    """

    input_tokens: int
    output_tokens: int
    cut: str | None = None
    seconds: float | None = None
    version: str | None = None
    finish_reason: str | None = None


class ChatModel(ABC):
    """A model that answers a list of messages. A subclass needs only a `name` and `stream`.

    Attributes:
        name: What the model is called in a cache's scope.
        remote: Whether it is an endpoint. Calls to one can be cancelled at once, and have time limits by default.
    """

    name: str
    remote = False

    @abstractmethod
    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[Any, None, None]:
        """Yield the pieces of the answer, and then a `Usage` if it is known. Closing the generator stops the work."""

    def pieces(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Any:
        """Start one attempt, without retries. The result is like that of `stream`, but it may be an async generator."""
        return self.stream(messages, params)

    def batch(self, prompts: Sequence[Sequence[Message]], params: Mapping[str, Any]) -> list[tuple[str, Usage]]:
        """Return the answer and usage for each prompt. By default they are asked in parallel, for a server to batch."""
        if len(prompts) == 1:
            return [generate_answer(self, prompts[0], params)]
        with ThreadPoolExecutor(len(prompts)) as pool:
            return list(pool.map(lambda prompt: generate_answer(self, prompt, params), prompts))

    def prepare(self) -> None:  # noqa: B027 - most models have nothing to load
        """Do the work that should not count against a time limit, such as loading weights."""

    def fingerprint(self) -> Fingerprint | None:
        """Return the present state of a model whose answers depend on values in this process, or else None."""
        return None

    def version(self) -> str | None:
        """Return a text that changes with the model's weights, or None if that is unknown before a call."""
        return None


def to_messages(turns: Sequence[Any]) -> list[Message]:
    """Return a history as messages. Plain texts are taken to be the user's and the assistant's in turn.

    Raises:
        InputError: A turn is neither a text nor a message.
    """
    messages: list[Message] = []
    for index, turn in enumerate(turns):
        if isinstance(turn, str):
            messages.append({"role": "assistant" if index % 2 else "user", "content": turn})
        elif isinstance(turn, Mapping) and "content" in turn:
            messages.append(turn)
        else:
            raise InputError("a history is a list of texts, or of messages with a role and a content")
    return messages


def build_messages(question: str, system: str | None, history: Sequence[Message] | None) -> list[Message]:
    """Return the system prompt, the history and the question as one list of messages."""
    messages: list[Message] = [{"role": "system", "content": system}] if system else []
    messages.extend(history or ())
    messages.append({"role": "user", "content": question})
    return messages


def generate_answer(model: ChatModel, messages: Sequence[Message], params: Mapping[str, Any]) -> tuple[str, Usage]:
    """Return a model's whole answer and its usage, which is estimated if the model reports none."""
    texts = []
    usage = None
    for piece in model.stream(messages, params):
        if isinstance(piece, Usage):
            usage = usage or piece
        elif piece is not None:
            texts.append(str(piece))
    answer = "".join(texts)
    return answer, usage or estimate_usage(messages, answer)


def complete(model: ChatModel, prompt: str, max_tokens: int) -> tuple[str, Usage]:
    """Return the greedy answer to one message, and its usage."""
    return generate_answer(model, build_messages(prompt, None, None), {"max_tokens": max_tokens, "temperature": 0})


def yes_or_no(model: ChatModel, prompt: str) -> bool | None:
    """Ask for one token. Return True for yes, False for no, and None for any other answer."""
    answer, _ = complete(model, prompt, max_tokens=1)
    word = answer.strip().lower()
    if word.startswith(("yes", "是")):
        return True
    if word.startswith(("no", "否", "不")):
        return False
    return None


def estimate_usage(messages: Sequence[Message], answer: str) -> Usage:
    """Estimate the usage of an answer that came without token counts."""
    input_tokens = sum(estimate_tokens(str(message.get("content"))) for message in messages)
    return Usage(input_tokens, estimate_tokens(answer))


def estimate_tokens(text: str) -> int:
    """Estimate the length of a text in tokens. A token is about four characters, or one in Chinese."""
    return len(text) if has_chinese(text) else math.ceil(len(text) / 4)
