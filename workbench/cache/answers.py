"""Answers on their way in: collected from pieces, and checked for whether they can be stored."""

import json
import time
from typing import Any

from workbench import limits
from workbench.cache.history import Cost
from workbench.errors import InputError
from workbench.models.chat import Usage, estimate_tokens
from workbench.tracing import Span


def encode(answer: Any) -> str:
    """An answer as JSON. Raises `InputError` if it is empty or would not come back as it went in."""
    if answer is None or (isinstance(answer, str) and not answer.strip()):
        raise InputError("the answer is empty")
    if not isinstance(answer, str):
        limits.check_shape("the answer", answer)
    try:
        text = json.dumps(answer, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        hint = "return the message's .content" if hasattr(answer, "content") else error
        raise InputError(f"the answer is neither text nor a JSON value ({hint})") from None
    limits.check_size("the answer", len(text), limits.ANSWER, "characters as JSON")
    if not isinstance(answer, str) and json.loads(text) != answer:
        raise InputError("the answer would come back changed: JSON has no tuples, and its keys are text")
    return text


class Draft:
    """An answer while it is produced. Pieces of text are joined; several other values make a list."""

    def __init__(self, question: str, span: Span) -> None:
        self._question, self.span, self.began = question, span, time.time()
        self._pieces: list[Any] = []
        self._usage: Usage | None = None

    def add(self, piece: Any) -> bool:
        """Whether the piece is part of the answer, and so for the caller to see."""
        if isinstance(piece, Usage):
            self._usage = piece
            return False
        self.span.attributes.setdefault("first_piece_seconds", time.perf_counter() - self.span.started)
        self._pieces.append(piece)
        return True

    def finish(self) -> tuple[Any, Cost, Usage]:
        """The answer, its cost, and what the model said of it."""
        self.span.end()
        pieces = self._pieces
        # A stream of an API's deltas often opens or closes with None.
        if len(pieces) != 1 and all(piece is None or isinstance(piece, str) for piece in pieces):
            answer: Any = "".join(filter(None, pieces))
        else:
            answer = pieces[0] if len(pieces) == 1 else pieces
        usage = self._usage or Usage(estimate_tokens(self._question), estimate_tokens(str(answer)))
        self.span.attributes.update(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
        return answer, Cost(usage.seconds or self.span.seconds, usage.input_tokens, usage.output_tokens), usage
