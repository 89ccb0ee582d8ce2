"""Reading an answer in OpenAI's format: its text, its finish reason and its token usage.

A chunk may be a parsed JSON object or an object of the `openai` library. A whole completion is read as one chunk.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from workbench.errors import ModelUnavailable
from workbench.models.chat import CUT_BY_LENGTH, Message, Usage, estimate_usage

_COMPLETE_FINISH_REASONS = ("stop", "end_turn", "stop_sequence", "eos", "eos_token")
_INCOMPLETE_FINISH_REASONS = {
    "length": CUT_BY_LENGTH,
    "content_filter": "the endpoint's content filter cut the answer",
    "tool_calls": "the answer is a tool call",
    "function_call": "the answer is a tool call",
}


def why_incomplete(finish_reason: str) -> str | None:
    """Return why an answer with this finish reason is incomplete, or None. An unknown reason counts as incomplete."""
    if finish_reason.lower() in _COMPLETE_FINISH_REASONS:
        return None
    return _INCOMPLETE_FINISH_REASONS.get(finish_reason, f"the endpoint ended the answer early: {finish_reason}")


def reported_usage(chunk: Any) -> Usage | None:
    """Return the token counts in a chunk or a response, or None if it has no valid ones."""
    usage = _field(chunk, "usage")
    if not usage:
        return None
    try:
        return Usage(int(_field(usage, "prompt_tokens")), int(_field(usage, "completion_tokens") or 0))
    except (TypeError, ValueError):
        return None


class ChunkReader:
    """Reads the chunks of one answer, in order.

    Attributes:
        saw_finish_reason: Whether any choice has ended. Some servers send no [DONE], so this shows a proper end.
    """

    def __init__(self) -> None:
        self.saw_finish_reason = False
        self._text = ""
        self._finish_reason: str | None = None
        self._usage: Usage | None = None
        self._model_version: str | None = None

    def read_metadata(self, chunk: Any) -> Usage | None:
        """Read everything in a chunk except its text. Return the token counts, if this chunk reports them."""
        usage = reported_usage(chunk)
        self._usage = usage or self._usage
        self._model_version = _field(chunk, "model") or self._model_version
        for choice in _field(chunk, "choices") or ():
            if _field(choice, "finish_reason"):
                self.saw_finish_reason = True
        return usage

    def read(self, chunk: Any) -> str:
        """Read a chunk, and return the text that it adds to the first choice. A refusal counts as text."""
        self.read_metadata(chunk)
        text = ""
        for choice in _field(chunk, "choices") or ():
            if _field(choice, "index"):
                continue
            delta = _field(choice, "delta") or _field(choice, "message")
            refusal = _field(delta, "refusal")
            if refusal:
                self._finish_reason = "content_filter"
            elif _field(delta, "tool_calls"):
                self._finish_reason = "tool_calls"
            elif not self._finish_reason:
                self._finish_reason = _field(choice, "finish_reason")
            text += _field(delta, "content") or refusal or ""
        self._text += text
        return text

    def finish(self, messages: Sequence[Message], source: str) -> Usage:
        """Return the usage of the answer that was `read`, with the reason if it is incomplete.

        Args:
            messages: The prompt. The tokens are estimated from it if the server reported none.
            source: What an error message calls the server.

        Raises:
            ModelUnavailable: The stream ended without a finish reason.
        """
        if self._finish_reason is None:
            raise ModelUnavailable(f"{source} stopped before the answer was finished")
        usage = self._usage or estimate_usage(messages, self._text)
        cut = why_incomplete(self._finish_reason)
        return replace(usage, cut=cut, finish_reason=self._finish_reason if cut else None, version=self._model_version)


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)
