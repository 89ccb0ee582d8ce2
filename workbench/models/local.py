"""A transformers chat model in this process."""

import sys
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from threading import Event
from time import perf_counter
from typing import Any

from workbench.errors import InputError, ModelError, first_line
from workbench.models.chat import ChatModel, Message, Usage
from workbench.models.hub import fetch, version_on_disk
from workbench.progress import announce
from workbench.workers import unhurried

_PARAMS = ("max_tokens", "temperature", "top_p", "top_k", "repetition_penalty", "seed")
_MAX_TOKENS = 512
_versions: dict[
    tuple[str, str | None], str | None
] = {}  # of the weights in memory, which the disk may have left behind


@lru_cache(maxsize=2)
def load(name: str, revision: str | None = None) -> tuple[Any, Any]:
    """A language model's tokeniser and weights, on a GPU if there is one."""
    with unhurried():
        return _load(name, revision)


def _load(name: str, revision: str | None) -> tuple[Any, Any]:
    folder = fetch(name, revision)
    _versions[name, revision] = version_on_disk(name, revision)
    announce(f"Loading {name} …")
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    device = torch.accelerator.current_accelerator(check_available=True)
    halved = device is not None and device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # remarks on a checkpoint's layout are for its maker
    try:
        tokenizer, config = (
            kind.from_pretrained(folder) for kind in (transformers.AutoTokenizer, transformers.AutoConfig)
        )
        if config.is_encoder_decoder:
            kind = transformers.AutoModelForSeq2SeqLM
        elif type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False):
            kind = transformers.AutoModelForMaskedLM
        else:
            kind = transformers.AutoModelForCausalLM
        model = kind.from_pretrained(folder, dtype=torch.bfloat16 if halved else "auto" if device else torch.float32)
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot load model {name!r}: {first_line(error)}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
    return tokenizer, model.to(device or "cpu").eval()


class LocalModel(ChatModel):
    """Runs on a GPU if there is one. Greedy unless a temperature is given."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name, self._revision = name, revision

    def prepare(self) -> None:
        load(self.name, self._revision)

    def version(self) -> str | None:
        return _versions.get((self.name, self._revision)) or version_on_disk(self.name, self._revision)

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[str | Usage, None, None]:
        if unknown := [key for key in params if key not in _PARAMS]:
            raise InputError(f"a local model has no parameter {unknown[0]!r}; it takes {', '.join(_PARAMS)}")
        tokenizer, model = load(self.name, self._revision)
        import torch
        from transformers import TextIteratorStreamer

        if tokenizer.chat_template:
            prompt = tokenizer.apply_chat_template(list(messages), add_generation_prompt=True, return_tensors="pt")
        elif not model.config.is_encoder_decoder:
            raise ModelError(f"model {self.name!r} has no chat template: name an instruction-tuned model")
        else:
            prompt = tokenizer(
                "\n\n".join(message["content"] for message in messages), return_tensors="pt", verbose=False
            )
        length, window = prompt["input_ids"].shape[1], getattr(model.config, "max_position_embeddings", sys.maxsize)
        if length >= window:
            raise InputError(f"the prompt has {length:,} tokens, and model {self.name!r} reads {window:,} at most")
        options = {key: params[key] for key in ("temperature", "top_p", "top_k") if key in params}
        pieces, stop = TextIteratorStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True), Event()

        def generate() -> Any:
            try:
                if "seed" in params:
                    torch.manual_seed(params["seed"])
                return model.generate(
                    **prompt.to(model.device),
                    **({"do_sample": True, **options} if params.get("temperature") else {"do_sample": False}),
                    max_new_tokens=min(params.get("max_tokens", _MAX_TOKENS), window - length),
                    repetition_penalty=params.get("repetition_penalty"),
                    streamer=pieces,
                    stopping_criteria=[lambda ids, *_, **__: torch.full((len(ids),), stop.is_set(), device=ids.device)],
                )[0, 1 if model.config.is_encoder_decoder else length :].tolist()
            except (ValueError, TypeError, RuntimeError) as error:
                raise ModelError(f"model {self.name!r} failed: {first_line(error)}") from None
            finally:
                pieces.end()

        started = perf_counter()
        with ThreadPoolExecutor(1) as pool:
            work = pool.submit(generate)
            try:
                yield from filter(None, pieces)
            finally:
                stop.set()
            tokens = work.result()
        ends = model.generation_config.eos_token_id
        finished = tokens[-1] in (ends if isinstance(ends, list) else [ends])
        yield Usage(
            length, len(tokens), None if finished else "the length limit cut the answer", perf_counter() - started
        )
