"""A transformers chat model that runs in this process. Torch is imported only when a model is loaded."""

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
from workbench.models.chat import CUT_BY_LENGTH, ChatModel, Message, Usage, build_messages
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
_DEFAULT_MAX_TOKENS = 512
_DEFAULT_TOP_K = 50
_PADDING = -1
_deterministic_lock = Lock()
# The versions of the weights in memory, by name and revision. The files on disk may have changed since.
_loaded_versions: dict[tuple[str, str | None], str | None] = {}


@lru_cache(maxsize=2)
def load(name: str, revision: str | None = None) -> tuple[Any, Any]:
    """Return a language model's tokeniser and the model, which is on a GPU if there is one.

    Raises:
        ModelError: The model cannot be fetched or loaded.
    """
    with time_limit_paused():
        return _load(name, revision)


def _load(name: str, revision: str | None) -> tuple[Any, Any]:
    folder = fetch(name, revision)
    _loaded_versions[name, revision] = version_on_disk(name, revision)
    announce(f"Loading {name} …")
    import torch
    import transformers

    from workbench.models.devices import best_device, best_dtype

    transformers.logging.disable_progress_bar()
    device = best_device()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # Warnings about a checkpoint's layout concern only its author.
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if config.is_encoder_decoder:
            model_class = transformers.AutoModelForSeq2SeqLM
        elif type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False):
            model_class = transformers.AutoModelForMaskedLM
        else:
            model_class = transformers.AutoModelForCausalLM
        model = model_class.from_pretrained(folder, dtype=best_dtype(device, config.dtype), trust_remote_code=False)
        model.to(device)
    except (OSError, ValueError, torch.OutOfMemoryError) as error:
        raise ModelError(f"cannot load model {name!r}: {first_line(error)}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
    return tokenizer, model.eval()


class LocalModel(ChatModel):
    """A Hugging Face model or a folder. It runs on a GPU if there is one, and is greedy unless given a temperature."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name = name
        self._revision = revision

    def prepare(self) -> None:
        """Load the weights."""
        load(self.name, self._revision)

    def version(self) -> str | None:
        """Return the version of the weights in memory, or of those on disk if none are loaded."""
        return _loaded_versions.get((self.name, self._revision)) or version_on_disk(self.name, self._revision)

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[str | Usage, None, None]:
        """Yield the answer while another thread generates it, and then its `Usage`."""
        inputs = self._encode([messages], params)
        from transformers import TextIteratorStreamer

        tokenizer, _ = load(self.name, self._revision)
        streamer = TextIteratorStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
        stop = Event()

        def generate() -> Usage:
            try:
                [(_, usage)] = self._generate(inputs, params, stop, streamer)
                return usage
            finally:
                streamer.end()

        with ThreadPoolExecutor(1) as pool:
            generation = pool.submit(generate)
            try:
                yield from filter(None, streamer)
            finally:
                stop.set()
            usage = generation.result()
        yield usage

    def batch(self, prompts: Sequence[Sequence[Message]], params: Mapping[str, Any]) -> list[tuple[str, Usage]]:
        """Answer in one padded batch. In deterministic mode each prompt runs alone, as padding changes the rounding."""
        batches = [[prompt] for prompt in prompts] if params.get("deterministic") else [prompts]
        answers = []
        for batch in batches:
            answers += self._generate(self._encode(batch, params), params, Event())
        return answers

    def _encode(self, prompts: Sequence[Sequence[Message]], params: Mapping[str, Any]) -> dict[str, Any]:
        """Check the parameters, and return the padded ids and the attention mask of the prompts."""
        if unknown := [name for name in params if name not in _PARAMS]:
            raise InputError(f"a local model has no parameter {unknown[0]!r}; it takes {', '.join(_PARAMS)}")
        tokenizer, model = load(self.name, self._revision)
        import torch

        if tokenizer.chat_template:
            rows = [self._apply_chat_template(tokenizer, messages, params) for messages in prompts]
        elif model.config.is_encoder_decoder:
            texts = ["\n\n".join(message["content"] for message in messages) for messages in prompts]
            rows = tokenizer(texts, verbose=False)["input_ids"]
        else:
            raise ModelError(f"model {self.name!r} has no chat template: name an instruction-tuned model")
        length = max(map(len, rows))
        window = _context_window(model)
        if length >= window:
            raise InputError(f"the prompt has {length:,} tokens, and model {self.name!r} reads {window:,} at most")
        ids = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(row) for row in rows],
            batch_first=True,
            padding_value=_PADDING,
            padding_side="right" if model.config.is_encoder_decoder else "left",
        )
        return {"input_ids": ids.clamp(min=0), "attention_mask": (ids != _PADDING).long()}

    def _apply_chat_template(self, tokenizer: Any, messages: Sequence[Message], params: Mapping[str, Any]) -> Any:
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

    def _generate(
        self, inputs: Mapping[str, Any], params: Mapping[str, Any], stop: Event, streamer: Any = None
    ) -> list[tuple[str, Usage]]:
        """Generate an answer for each row of the inputs. Setting `stop` ends the generation after the next token."""
        import torch

        def is_stopped(ids: Any, *_args: Any, **_kwargs: Any) -> Any:
            return torch.full((len(ids),), stop.is_set(), device=ids.device)

        tokenizer, model = load(self.name, self._revision)
        prompt_length = inputs["input_ids"].shape[1]
        # An encoder-decoder's output begins with a start token, and a decoder's begins with the prompt.
        answer_start = 1 if model.config.is_encoder_decoder else prompt_length
        room = _context_window(model) - prompt_length
        started = perf_counter()
        try:
            with _deterministic_algorithms() if params.get("deterministic") else nullcontext():
                output = model.generate(
                    **{name: tensor.to(model.device) for name, tensor in inputs.items()},
                    do_sample=False,
                    logits_processor=_sampling_processors(params),
                    max_new_tokens=min(params.get("max_tokens", _DEFAULT_MAX_TOKENS), room),
                    repetition_penalty=params.get("repetition_penalty"),
                    stopping_criteria=[is_stopped],
                    streamer=streamer,
                )
                rows = output[:, answer_start:].tolist()
        except (ValueError, TypeError, RuntimeError) as error:
            raise ModelError(f"model {self.name!r} failed: {first_line(error)}") from None
        seconds = perf_counter() - started
        answers = []
        for tokens, mask in zip(rows, inputs["attention_mask"], strict=True):
            usage = _usage(tokens, model.generation_config.eos_token_id, int(mask.sum()), seconds)
            answers.append((tokenizer.decode(tokens[: usage.output_tokens], skip_special_tokens=True), usage))
        return answers


def _usage(tokens: list[int], end_tokens: int | list[int] | None, input_tokens: int, seconds: float) -> Usage:
    """Return the usage of generated tokens. They count up to the first end token. Without one, the answer was cut."""
    for count, token in enumerate(tokens, 1):
        if token == end_tokens or (isinstance(end_tokens, list) and token in end_tokens):
            return Usage(input_tokens, count, seconds=seconds)
    return Usage(input_tokens, len(tokens), cut=CUT_BY_LENGTH, seconds=seconds, finish_reason="length")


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


def _context_window(model: Any) -> int:
    return int(getattr(model.config.get_text_config(), "max_position_embeddings", sys.maxsize))


def _sampling_processors(params: Mapping[str, Any]) -> Any:
    """Return logits processors that sample a token, which the greedy search then has to choose.

    Transformers would sample from torch's global generator, which other threads share. This has its own.
    """
    import torch
    import transformers

    processors = transformers.LogitsProcessorList()
    if not params.get("temperature"):
        return processors
    processors.append(transformers.TemperatureLogitsWarper(float(params["temperature"])))
    if top_k := params.get("top_k", _DEFAULT_TOP_K):
        processors.append(transformers.TopKLogitsWarper(top_k))
    if "top_p" in params:
        processors.append(transformers.TopPLogitsWarper(params["top_p"]))
    generator = torch.Generator()
    seed = params.get("seed", 0 if params.get("deterministic") else None)
    if seed is None:
        generator.seed()
    else:
        generator.manual_seed(seed)

    def sample(_ids: Any, scores: Any) -> Any:
        token = torch.multinomial(scores.float().softmax(-1).cpu(), 1, generator=generator).to(scores.device)
        return torch.full_like(scores, -torch.inf).scatter(1, token, 0)

    processors.append(sample)
    return processors


@contextmanager
def _deterministic_algorithms() -> Iterator[None]:
    """Make torch deterministic within the block. The setting is global, so such blocks run one at a time."""
    import torch

    with _deterministic_lock:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        was_enabled = torch.are_deterministic_algorithms_enabled()
        was_warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
        torch.use_deterministic_algorithms(True, warn_only=True)
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(was_enabled, warn_only=was_warn_only)
