"""Chat models behind one streaming interface."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from workbench._core.fingerprint import Fingerprint
from workbench.errors import InputError
from workbench.text.normalize import has_chinese

Message = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Usage:
    """What an answer cost. `cut` says why it is incomplete, if it is. `seconds` leaves out loading the model.

    `version` is what the endpoint called the model that answered, such as gpt-4o-mini-2024-07-18.
    """

    input_tokens: int
    output_tokens: int
    cut: str | None = None
    seconds: float | None = None
    version: str | None = None
    finish_reason: str | None = None  # It is the endpoint's own word for why the answer was cut.


class ChatModel(ABC):
    name: str  # what the model is called in a cache's scope
    remote = False  # an endpoint, whose calls are cancelled at once and have time limits by default

    @abstractmethod
    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[Any, None, None]:
        """Pieces of the answer, then a `Usage` if it is known. Closing the generator stops the work."""

    def pieces(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Any:
        """One attempt, as a stream that may be async."""
        return self.stream(messages, params)

    def batch(self, prompts: Sequence[Sequence[Message]], params: Mapping[str, Any]) -> list[tuple[str, Usage]]:
        """Several answers at once. A server that is asked side by side batches them itself."""
        if len(prompts) == 1:
            return [generate_answer(self, prompts[0], params)]
        with ThreadPoolExecutor(len(prompts)) as pool:
            return list(pool.map(lambda prompt: generate_answer(self, prompt, params), prompts))

    def prepare(self) -> None:  # noqa: B027 - most models have nothing to load
        """Do now what should not count against a time limit."""

    def fingerprint(self) -> Fingerprint | None:
        """Return the present state of a model whose answers depend on values in this process, or else None."""
        return None

    def version(self) -> str | None:
        """What changes when the weights behind the name do, if that can be told without asking."""
        return None


def to_messages(turns: Sequence[Any]) -> list[Message]:
    """Messages as they are, and texts as the user's and the assistant's in turn."""
    if not all(isinstance(turn, str) or (isinstance(turn, Mapping) and "content" in turn) for turn in turns):
        raise InputError("a history is a list of texts, or of messages with a role and a content")
    roles = ("user", "assistant")
    return [{"role": roles[at % 2], "content": one} if isinstance(one, str) else one for at, one in enumerate(turns)]


def build_messages(question: str, system: str | None, history: Sequence[Message] | None) -> list[Message]:
    return [
        *([{"role": "system", "content": system}] if system else []),
        *(history or []),
        {"role": "user", "content": question},
    ]


def complete(model: ChatModel, prompt: str, most: int) -> tuple[str, Usage]:
    """The greedy answer to one message, in at most `most` tokens."""
    return generate_answer(model, build_messages(prompt, None, None), {"max_tokens": most, "temperature": 0})


def generate_answer(model: ChatModel, messages: Sequence[Message], params: Mapping[str, Any]) -> tuple[str, Usage]:
    pieces = list(model.stream(messages, params))
    text = "".join(str(piece) for piece in pieces if piece is not None and not isinstance(piece, Usage))
    counted = (piece for piece in pieces if isinstance(piece, Usage))
    return text, next(counted, None) or estimate_usage(messages, text)


def estimate_usage(messages: Sequence[Message], answer: str) -> Usage:
    return Usage(sum(estimate_tokens(str(message.get("content"))) for message in messages), estimate_tokens(answer))


def yes_or_no(model: ChatModel, prompt: str) -> bool | None:
    """Ask for one token. None if it is neither answer."""
    word = complete(model, prompt, 1)[0].strip().lower()
    return True if word.startswith(("yes", "是")) else False if word.startswith(("no", "否", "不")) else None


def estimate_tokens(text: str) -> int:
    """For answers that come without a count: four characters a token, or one in Chinese."""
    return len(text) if has_chinese(text) else -(-len(text) // 4)
