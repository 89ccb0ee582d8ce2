"""A transformers chat model in this process."""

import os
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from itertools import groupby
from threading import Event, Lock
from time import perf_counter
from typing import Any

from workbench._core.concurrency import time_limit_paused
from workbench._core.progress import announce
from workbench.errors import InputError, ModelError, first_line
from workbench.models.chat import ChatModel, Message, Usage, build_messages
from workbench.models.hub import fetch, version_on_disk

_PARAMS = (
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "repetition_penalty",
    "seed",
    "deterministic",
    "enable_thinking",
)
_MAX_TOKENS, _TOP_K = 512, 50
_one_at_a_time = Lock()
_versions: dict[
    tuple[str, str | None], str | None
] = {}  # of the weights in memory, which the disk may have left behind


@lru_cache(maxsize=2)
def load(name: str, revision: str | None = None) -> tuple[Any, Any]:
    """A language model's tokeniser and weights, on a GPU if there is one."""
    with time_limit_paused():
        return _load(name, revision)


def _load(name: str, revision: str | None) -> tuple[Any, Any]:
    folder = fetch(name, revision)
    _versions[name, revision] = version_on_disk(name, revision)
    announce(f"Loading {name} …")
    import torch
    import transformers

    from workbench.models.devices import best_device, best_dtype

    transformers.logging.disable_progress_bar()
    device = best_device()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # remarks on a checkpoint's layout are for its maker
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if config.is_encoder_decoder:
            kind = transformers.AutoModelForSeq2SeqLM
        elif type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False):
            kind = transformers.AutoModelForMaskedLM
        else:
            kind = transformers.AutoModelForCausalLM
        model = kind.from_pretrained(folder, dtype=best_dtype(device, config.dtype), trust_remote_code=False)
        model.to(device)
    except (OSError, ValueError, torch.OutOfMemoryError) as error:
        raise ModelError(f"cannot load model {name!r}: {first_line(error)}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
    return tokenizer, model.eval()


class LocalModel(ChatModel):
    """Runs on a GPU if there is one. Greedy unless a temperature is given."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name, self._revision = name, revision

    def prepare(self) -> None:
        load(self.name, self._revision)

    def version(self) -> str | None:
        return _versions.get((self.name, self._revision)) or version_on_disk(self.name, self._revision)

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[str | Usage, None, None]:
        tokenizer, prompt = self._prompt([messages], params)
        from transformers import TextIteratorStreamer

        pieces, stop = TextIteratorStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True), Event()

        def generate() -> Usage:
            try:
                return self._generate(prompt, params, stop, streamer=pieces)[0][1]
            finally:
                pieces.end()

        with ThreadPoolExecutor(1) as pool:
            work = pool.submit(generate)
            try:
                yield from filter(None, pieces)
            finally:
                stop.set()
            usage = work.result()
        yield usage

    def batch(self, prompts: Sequence[Sequence[Message]], params: Mapping[str, Any]) -> list[tuple[str, Usage]]:
        """In one padded pass. The deterministic mode answers each alone, since padding changes the arithmetic."""
        groups = [[prompt] for prompt in prompts] if params.get("deterministic") else [prompts]
        return [one for group in groups for one in self._generate(self._prompt(group, params)[1], params, Event())]

    def _prompt(self, prompts: Sequence[Sequence[Message]], params: Mapping[str, Any]) -> tuple[Any, Any]:
        if unknown := [key for key in params if key not in _PARAMS]:
            raise InputError(f"a local model has no parameter {unknown[0]!r}; it takes {', '.join(_PARAMS)}")
        tokenizer, model = load(self.name, self._revision)
        import torch

        if tokenizer.chat_template:
            rows = [self._templated(tokenizer, messages, params) for messages in prompts]
        elif not model.config.is_encoder_decoder:
            raise ModelError(f"model {self.name!r} has no chat template: name an instruction-tuned model")
        else:
            rows = tokenizer(["\n\n".join(one["content"] for one in prompt) for prompt in prompts], verbose=False)[
                "input_ids"
            ]
        length, side = max(map(len, rows)), "right" if model.config.is_encoder_decoder else "left"
        if length >= (window := _window(model)):
            raise InputError(f"the prompt has {length:,} tokens, and model {self.name!r} reads {window:,} at most")
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, -1, side)
        return tokenizer, {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}

    def _templated(self, tokenizer: Any, messages: Sequence[Message], params: Mapping[str, Any]) -> Any:
        """Return the token ids of a conversation. A model that can think aloud, as Qwen3 can, does so only if asked."""
        from jinja2 import TemplateError

        if any(message["role"] == "system" for message in messages) and not _takes_system_messages(tokenizer):
            messages = _without_system_role(messages)
        thinking = bool(params.get("enable_thinking"))
        try:
            encoded = tokenizer.apply_chat_template(
                list(messages), add_generation_prompt=True, enable_thinking=thinking
            )
        except TemplateError as error:
            raise InputError(
                f"the chat template of {self.name!r} refuses these messages: {first_line(error)}"
            ) from None
        return encoded["input_ids"]

    def _generate(self, prompt: Any, params: Mapping[str, Any], stop: Event, **more: Any) -> list[tuple[str, Usage]]:
        import torch

        tokenizer, model = load(self.name, self._revision)
        length, started = prompt["input_ids"].shape[1], perf_counter()
        try:
            with _deterministic() if params.get("deterministic") else nullcontext():
                rows = model.generate(
                    **{name: tensor.to(model.device) for name, tensor in prompt.items()},
                    do_sample=False,
                    logits_processor=_sampling(params),
                    max_new_tokens=min(params.get("max_tokens", _MAX_TOKENS), _window(model) - length),
                    repetition_penalty=params.get("repetition_penalty"),
                    stopping_criteria=[lambda ids, *_, **__: torch.full((len(ids),), stop.is_set(), device=ids.device)],
                    **more,
                )[:, 1 if model.config.is_encoder_decoder else length :].tolist()
        except (ValueError, TypeError, RuntimeError) as error:
            raise ModelError(f"model {self.name!r} failed: {first_line(error)}") from None
        ends, seconds, answers = model.generation_config.eos_token_id, perf_counter() - started, []
        for row, mask in zip(rows, prompt["attention_mask"], strict=True):
            end = next(
                (at + 1 for at, token in enumerate(row) if token in (ends if isinstance(ends, list) else [ends])), 0
            )
            usage = Usage(int(mask.sum()), end or len(row), None if end else "the length limit cut the answer", seconds)
            answers.append((tokenizer.decode(row[: usage.output_tokens], skip_special_tokens=True), usage))
        return answers


def _takes_system_messages(tokenizer: Any) -> bool:
    """Return whether the chat template puts a system message into the prompt. Some refuse it, and some drop it."""
    from jinja2 import TemplateError

    marker = "A test of the system role"
    try:
        return marker in tokenizer.apply_chat_template(build_messages("Hello", marker, None), tokenize=False)
    except TemplateError:
        return False


def _without_system_role(messages: Sequence[Message]) -> list[Message]:
    """Make each system message a part of the user's message beside it."""
    merged: list[Message] = []
    for is_users, run in groupby(messages, lambda message: message["role"] in ("system", "user")):
        if is_users:
            merged.append({"role": "user", "content": "\n\n".join(message["content"] for message in run)})
        else:
            merged.extend(run)
    return merged


def _window(model: Any) -> int:
    return int(getattr(model.config.get_text_config(), "max_position_embeddings", sys.maxsize))


def _sampling(params: Mapping[str, Any]) -> Any:
    """Sampling as a step before the greedy choice, from a generator of its own, which no other thread draws on."""
    import torch
    import transformers

    steps = transformers.LogitsProcessorList()
    if not params.get("temperature"):
        return steps
    steps.append(transformers.TemperatureLogitsWarper(float(params["temperature"])))
    steps += [transformers.TopKLogitsWarper(params.get("top_k", _TOP_K))] if params.get("top_k", _TOP_K) else []
    steps += [transformers.TopPLogitsWarper(params["top_p"])] if "top_p" in params else []
    chance, seed = torch.Generator(), params.get("seed", 0 if params.get("deterministic") else None)
    chance.seed() if seed is None else chance.manual_seed(seed)

    def draw(_ids: Any, scores: Any) -> Any:
        drawn = torch.multinomial(scores.float().softmax(-1).cpu(), 1, generator=chance).to(scores.device)
        return torch.full_like(scores, -torch.inf).scatter(1, drawn, 0)

    steps.append(draw)
    return steps


@contextmanager
def _deterministic() -> Iterator[None]:
    """The switch holds for the whole process, so such calls take turns."""
    import torch

    with _one_at_a_time:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
        torch.use_deterministic_algorithms(True, warn_only=True)
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(before[0], warn_only=before[1])
