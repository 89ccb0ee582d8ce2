"""Running a frozen model on batches of prompts, with or without a bias."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, EncoderDecoderCache

from workbench.attention.backend import BiasTensors, Call, attention_bias, find_attention_layers, input_device
from workbench.attention.bias import Bias
from workbench.attention.examples import GraphExample
from workbench.attention.prompts import Prompt, prompt_of
from workbench.errors import InputError
from workbench.models.devices import free_memory
from workbench.text.normalize import has_chinese

LONGEST_ANSWER = 48  # tokens
_MOST_REMEMBERED = 6 * 2**30
_CPU_BATCH_TOKENS = 4096
_GPU_BATCH_TOKENS = 32_768
_ACTIVATIONS_PER_TOKEN = 24  # One layer's intermediate results, in multiples of the hidden size.
_BIAS_BYTES_PER_HEAD = 3072  # For each key: a block of 256 queries, in about three float32 copies.


class Runner:
    """`kind` is "causal", "cross" for an encoder-decoder, or "encoder"."""

    def __init__(self, tokenizer: Any, model: Any) -> None:
        self.tokenizer, self.model = tokenizer, model.eval().requires_grad_(False)
        self.attention_layers = find_attention_layers(model)
        self.kind, self.shape = (
            self.attention_layers[-1].kind,
            (len(self.attention_layers), self.attention_layers[0].heads),
        )
        self.device = input_device(model)
        self.on_cpu = all(site.device.type == "cpu" for site in self.attention_layers)
        self._token_bytes = sum(site.token_bytes for site in self.attention_layers)
        self._remembered: OrderedDict[tuple[int, ...], list[tuple[Tensor, Tensor]]] = OrderedDict()

    def prompt(self, example: GraphExample) -> Prompt:
        prompt = prompt_of(example, self.tokenizer, self.kind)
        window = getattr(self.model.config.get_text_config(), "max_position_embeddings", 8192)
        if len(prompt.ids) + LONGEST_ANSWER * (self.kind == "causal") > window:
            raise InputError(
                f"the prompt has {len(prompt.ids):,} tokens, and with its answer the model reads {window:,} at most"
            )
        return prompt

    def batches(self, prompts: Sequence[Prompt]) -> Iterator[list[int]]:
        """Places of prompts of like length, as many at a time as the device is quick at and has memory for."""
        most_tokens = self._batch_tokens()
        batch: list[int] = []
        for at in sorted(range(len(prompts)), key=lambda at: len(prompts[at].ids)):
            if batch and (len(batch) + 1) * len(prompts[at].ids) > most_tokens:
                yield batch
                batch = []
            batch.append(at)
        yield batch

    def field(self, prompts: Sequence[Prompt], bias: Bias | None, gains: Tensor | None = None) -> BiasTensors | None:
        if bias is None:
            return None
        return bias.field(prompts, (bias.gains(*self.shape) if gains is None else gains).to(self.device), self.kind)

    def steering(
        self, field: BiasTensors | None, calls: list[tuple[Any, Call]] | None = None
    ) -> AbstractContextManager[None]:
        return (
            nullcontext()
            if field is None and calls is None
            else attention_bias(self.model, self.attention_layers, field, calls)
        )

    def target(self, prompt: Prompt, answer: str) -> list[int]:
        """The answer's tokens, and the one that ends it."""
        chinese = has_chinese(prompt.example.question)
        if self.kind == "causal":
            answer = f"{answer}。" if chinese else f" {answer.removesuffix('.')}."
        ids: list[int] = self.tokenizer(answer, add_special_tokens=self.kind == "cross")["input_ids"]
        return ids[:LONGEST_ANSWER]

    def log_probabilities(self, run: "BatchRun", targets: Sequence[list[int]]) -> Tensor:
        """Of each whole target. To be called while steering."""
        wanted = pad_sequence([torch.tensor(ids) for ids in targets], True, -1).to(self.device)
        logits = run.feed(wanted[:, :-1].clamp(min=0)).float().log_softmax(-1).expand(-1, wanted.shape[1], -1)
        return (logits.gather(2, wanted.clamp(min=0)[..., None])[..., 0] * (wanted >= 0)).sum(1)

    @torch.no_grad()
    def answers(
        self, prompts: Sequence[Prompt], bias: Bias | None, reuse: bool = False
    ) -> list[tuple[str, float, int]]:
        """Greedy short answers, each with its probability and its number of tokens."""
        field = self.field(prompts, bias)
        run = BatchRun(self, prompts, field, reuse)
        with self.steering(field):
            logits = run.feed()[:, -1].float().log_softmax(-1)
            if self.kind == "encoder":
                return [self._likeliest_entity(prompt, row) for prompt, row in zip(prompts, logits, strict=True)]
            written, odds, done = [list[int]() for _ in prompts], [0.0] * len(prompts), dict[int, str]()
            while True:
                best = logits.max(-1)
                for at, (token, odd) in enumerate(zip(best.indices.tolist(), best.values.tolist(), strict=True)):
                    if at not in done:
                        written[at].append(token)
                        odds[at] += odd
                        if (text := self._finished(prompts[at], written[at])) is not None:
                            done[at] = text
                if len(done) == len(prompts):
                    return [
                        (done[at], float(torch.tensor(odds[at]).exp()), len(written[at])) for at in range(len(prompts))
                    ]
                logits = run.feed(best.indices[:, None])[:, -1].float().log_softmax(-1)

    def _finished(self, prompt: Prompt, tokens: list[int]) -> str | None:
        """An answer ends with its line or sentence. A full stop that is part of a name in the graph does not end it."""
        text, names = (
            self.tokenizer.decode(tokens, skip_special_tokens=True).lstrip(" :：\n"),
            prompt.example.graph.network,
        )
        plain = text.partition("\n")[0].strip(' "*“”')
        stopped = self.kind == "causal" and plain.endswith((".", "。"))
        if stopped and plain not in names and (any(name.startswith(plain) for name in names) or plain[-2:-1].isdigit()):
            stopped = plain[:-1] in names
        if stopped or "\n" in text or tokens[-1] in self.tokenizer.all_special_ids or len(tokens) == LONGEST_ANSWER:
            return str(plain if plain in names else plain.rstrip(".。").strip(' "*“”'))
        return None

    def _likeliest_entity(self, prompt: Prompt, logits: Tensor) -> tuple[str, float, int]:
        """An encoder writes nothing, so it picks the entity whose tokens best fill the mask."""
        entities = list(prompt.example.graph.network)
        odds = torch.stack([logits[self.target(prompt, entity)].mean() for entity in entities]).softmax(0)
        return entities[int(odds.argmax())], float(odds.max()), 1

    def padded(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """Ids and their mask."""
        side = "left" if self.kind == "causal" else "right"
        ids = pad_sequence([torch.tensor(row) for row in rows], True, -1, side).to(self.device)
        return ids.clamp(min=0), (ids >= 0).long()

    @torch.no_grad()
    def past(self, rows: list[tuple[int, ...]]) -> Any:
        """The keys and values of unbiased tokens, padded on the left. They are the same under every bias that starts
        later, so they are remembered: fitting then runs only the answer's few tokens, in every epoch but the first."""
        new = [row for row in dict.fromkeys(rows) if row not in self._remembered]
        for batch in [[row] for row in new] if self.on_cpu else [new] * bool(new):  # on a CPU, padding is pure loss
            self._remember(batch)
        width = max(map(len, rows))
        cache = DynamicCache()
        for layer, states in enumerate(zip(*(self._remembered[row] for row in rows), strict=True)):
            keys, values = (_left_padded(tensors, width) for tensors in zip(*states, strict=True))
            cache.update(keys, values, layer)
        for row in rows:
            self._remembered.move_to_end(row)
        self._trim()
        return cache

    def _remember(self, rows: list[tuple[int, ...]]) -> None:
        """Run the model on the rows, and keep the keys and values of each, layer by layer.

        Layers stay apart, because they may differ in head size and in device.
        """
        ids, mask = self.padded(rows)
        cache = DynamicCache()
        self.model.base_model(
            input_ids=ids, attention_mask=mask, position_ids=_positions(mask), cache=cache, use_cache=True
        )
        states: list[list[tuple[Tensor, Tensor]]] = [[] for _ in rows]
        while cache.layers:
            layer = cache.layers.pop(0)  # Each layer is freed as soon as it has been copied.
            for at, row in enumerate(rows):
                states[at].append((layer.keys[at, :, -len(row) :].clone(), layer.values[at, :, -len(row) :].clone()))
        self._remembered.update(zip(rows, states, strict=True))

    def _trim(self) -> None:
        held = self._token_bytes * sum(map(len, self._remembered))
        limit = min(_MOST_REMEMBERED, (held + self._free_memory()) // 3)
        while held > limit:
            row, _ = self._remembered.popitem(last=False)
            held -= self._token_bytes * len(row)

    def _free_memory(self) -> int:
        return min(map(free_memory, {site.device for site in self.attention_layers}))

    def _batch_tokens(self) -> int:
        """Return how many tokens a batch may have, so that it takes about half of the free memory at most."""
        hidden_size = self.model.get_input_embeddings().embedding_dim
        activations = _ACTIVATIONS_PER_TOKEN * hidden_size * self.model.dtype.itemsize
        bias = _BIAS_BYTES_PER_HEAD * self.shape[1]
        # The keys and values are held twice: remembered for each prompt, and joined for the batch.
        fitting = self._free_memory() // 2 // (2 * self._token_bytes + activations + bias)
        return int(min(fitting, _CPU_BATCH_TOKENS if self.on_cpu else _GPU_BATCH_TOKENS))

    def forget(self) -> None:
        self._remembered.clear()


def _left_padded(tensors: Sequence[Tensor], width: int) -> Tensor:
    """Join tensors of [head, token, size] into one of [example, head, width, size]."""
    heads, _, size = tensors[0].shape
    joined = tensors[0].new_zeros(len(tensors), heads, width, size)
    for at, tensor in enumerate(tensors):
        joined[at, :, width - tensor.shape[1] :] = tensor
    return joined


def _positions(mask: Tensor) -> Tensor:
    return (mask.cumsum(1) - 1).clamp(min=0)


class BatchRun:
    """One batch on its way through the model. Make it before steering starts, and feed it while steering."""

    def __init__(self, runner: Runner, prompts: Sequence[Prompt], field: BiasTensors | None, reuse: bool) -> None:
        self._runner, self._cache, self._read = runner, None, None
        self._waiting, self._mask = runner.padded([prompt.ids for prompt in prompts])
        cue = max(prompt.cue for prompt in prompts)
        if reuse and runner.kind == "causal" and (field is None or field.start >= self._mask.shape[1] - cue):
            self._cache = runner.past([tuple(prompt.ids[:-cue]) for prompt in prompts])
            self._waiting = self._waiting[:, -cue:]

    def feed(self, tokens: Tensor | None = None) -> Tensor:
        """The logits after each of the tokens; the first time, also those after the prompt."""
        model, kind, waiting = self._runner.model, self._runner.kind, self._waiting
        tokens, self._waiting = waiting[:, :0] if tokens is None else tokens, waiting[:, :0]
        if kind == "encoder":
            masks = (waiting == self._runner.tokenizer.mask_token_id).int().argmax(1)
            logits: Tensor = model(input_ids=waiting, attention_mask=self._mask).logits
            return logits[torch.arange(len(masks)), masks][:, None]
        if kind == "cross":
            if self._read is None:
                self._read = model.get_encoder()(input_ids=waiting, attention_mask=self._mask)
                self._cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
                tokens = torch.nn.functional.pad(tokens, (1, 0), value=model.config.decoder_start_token_id)
            given = {"encoder_outputs": self._read, "decoder_input_ids": tokens}
        else:
            self._cache = DynamicCache() if self._cache is None else self._cache
            self._mask = torch.nn.functional.pad(self._mask, (0, tokens.shape[1]), value=1)
            ids, kept = torch.cat([waiting, tokens], 1), tokens.shape[1] + bool(waiting.shape[1])
            given = {
                "input_ids": ids,
                "position_ids": _positions(self._mask)[:, -ids.shape[1] :],
                # Given a number in place of positions, Gemma 4 skips queries that an attention map needs.
                "logits_to_keep": torch.arange(ids.shape[1] - kept, ids.shape[1]),
            }
        return cast("Tensor", model(**given, attention_mask=self._mask, cache=self._cache, use_cache=True).logits)
