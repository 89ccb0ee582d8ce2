"""Running a frozen model on batches of prompts, with or without a bias: batching, decoding and the prefix cache."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, EncoderDecoderCache

from workbench.attention.backend import BiasTensors, RecordedCalls, attention_bias, find_attention_layers, input_device
from workbench.attention.bias import Bias
from workbench.attention.examples import GraphExample
from workbench.attention.prompts import LinkedPrompt, build_prompt
from workbench.errors import InputError
from workbench.models.devices import free_memory
from workbench.text.normalize import has_chinese

MAX_ANSWER_TOKENS = 48
_MAX_PREFIX_CACHE_BYTES = 6 * 2**30
_CPU_BATCH_TOKENS = 4096
_GPU_BATCH_TOKENS = 32_768
_ACTIVATIONS_PER_TOKEN = 24  # One layer's intermediate results, in multiples of the hidden size.
_BIAS_BYTES_PER_HEAD = 3072  # For each key: a block of 256 queries, in about three float32 copies.
_PADDING = -1
_DECORATION = ' "*“”'  # Models put these around a name.


class GreedyAnswer(NamedTuple):
    """A decoded answer, the probability of its tokens, and their number."""

    text: str
    probability: float
    token_count: int


class Runner:
    """Runs one model, which it freezes.

    Attributes:
        kind: "causal" for a decoder, "cross" for an encoder-decoder, and "encoder" for an encoder.
        shape: The number of attention layers, and the number of heads in each.
        device: Where the inputs go.
        on_cpu: Whether every layer runs on the CPU.
    """

    def __init__(self, tokenizer: Any, model: Any) -> None:
        self.tokenizer = tokenizer
        self.model = model.eval().requires_grad_(False)
        self.attention_layers = find_attention_layers(model)
        self.kind = self.attention_layers[-1].kind
        self.shape = (len(self.attention_layers), self.attention_layers[0].heads)
        self.device = input_device(model)
        self.on_cpu = all(layer.device.type == "cpu" for layer in self.attention_layers)
        self._token_bytes = sum(layer.token_bytes for layer in self.attention_layers)
        # The keys and values of each layer by token ids, least recently used first. Its limit follows the free memory.
        self._prefix_cache: OrderedDict[tuple[int, ...], list[tuple[Tensor, Tensor]]] = OrderedDict()

    # Preparing inputs.

    def prompt(self, example: GraphExample) -> LinkedPrompt:
        """Build the prompt of an example. Raise `InputError` if it does not fit the model's context window."""
        prompt = build_prompt(example, self.tokenizer, self.kind)
        window = getattr(self.model.config.get_text_config(), "max_position_embeddings", 8192)
        reserved = MAX_ANSWER_TOKENS if self.kind == "causal" else 0
        if len(prompt.ids) + reserved > window:
            raise InputError(
                f"the prompt has {len(prompt.ids):,} tokens, and with its answer the model reads {window:,} at most: "
                "give a smaller graph or a shorter text"
            )
        return prompt

    def answer_tokens(self, prompt: LinkedPrompt, answer: str) -> list[int]:
        """Return the ids that the model would write for an answer, with the token that ends it."""
        if self.kind == "causal":
            answer = f"{answer}。" if has_chinese(prompt.example.question) else f" {answer.removesuffix('.')}."
        ids: list[int] = self.tokenizer(answer, add_special_tokens=self.kind == "cross")["input_ids"]
        return ids[:MAX_ANSWER_TOKENS]

    def pad(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """Return rows of token ids as one padded tensor, and its attention mask."""
        side = "left" if self.kind == "causal" else "right"
        tensors = [torch.tensor(row) for row in rows]
        ids = pad_sequence(tensors, batch_first=True, padding_value=_PADDING, padding_side=side).to(self.device)
        return ids.clamp(min=0), (ids != _PADDING).long()

    def batches(self, prompts: Sequence[LinkedPrompt]) -> Iterator[list[int]]:
        """Yield the indices of prompts of similar length, in batches that suit the device's speed and memory."""
        max_tokens = self._max_batch_tokens()
        batch: list[int] = []
        for index in sorted(range(len(prompts)), key=lambda index: len(prompts[index].ids)):
            if batch and (len(batch) + 1) * len(prompts[index].ids) > max_tokens:
                yield batch
                batch = []
            batch.append(index)
        yield batch

    def _max_batch_tokens(self) -> int:
        """Return how many tokens a batch may have, so that it takes about half of the free memory at most."""
        hidden_size = self.model.get_input_embeddings().embedding_dim
        activation_bytes = _ACTIVATIONS_PER_TOKEN * hidden_size * self.model.dtype.itemsize
        bias_bytes = _BIAS_BYTES_PER_HEAD * self.shape[1]
        # The keys and values are held twice: in the prefix cache for each prompt, and joined for the batch.
        affordable = self._free_memory() // 2 // (2 * self._token_bytes + activation_bytes + bias_bytes)
        return int(min(affordable, _CPU_BATCH_TOKENS if self.on_cpu else _GPU_BATCH_TOKENS))

    def _free_memory(self) -> int:
        return min(map(free_memory, {layer.device for layer in self.attention_layers}))

    # Running the model.

    def bias_tensors(
        self, prompts: Sequence[LinkedPrompt], bias: Bias | None, gains: Tensor | None = None
    ) -> BiasTensors | None:
        """Build the tensors of a bias for a batch. `gains` replaces the bias's own strength in each head."""
        if bias is None:
            return None
        if gains is None:
            gains = bias.gains(*self.shape)
        return bias.tensors(prompts, gains.to(self.device), self.kind)

    def applying(self, tensors: BiasTensors | None, calls: RecordedCalls | None = None) -> AbstractContextManager[None]:
        """Return a context in which the model runs with this bias, and appends its attention calls to `calls`."""
        if tensors is None and calls is None:
            return nullcontext()
        return attention_bias(self.model, self.attention_layers, tensors, calls)

    def log_probabilities(
        self,
        prompts: Sequence[LinkedPrompt],
        answers: Sequence[str],
        tensors: BiasTensors | None,
        calls: RecordedCalls | None = None,
    ) -> Tensor:
        """Return the log-probability of each answer after its prompt, by teacher forcing. It uses the prefix cache."""
        rows = [torch.tensor(self.answer_tokens(*pair)) for pair in zip(prompts, answers, strict=True)]
        padded = pad_sequence(rows, batch_first=True, padding_value=_PADDING).to(self.device)
        targets = padded.clamp(min=0)
        run = BatchRun(self, prompts, tensors, use_prefix_cache=True)
        with self.applying(tensors, calls):
            distributions = run.feed(targets[:, :-1]).float().log_softmax(-1)
        # An encoder gives one distribution, which serves all tokens of the answer.
        distributions = distributions.expand(-1, targets.shape[1], -1)
        by_token = distributions.gather(2, targets[..., None])[..., 0]
        return (by_token * (padded != _PADDING)).sum(1)

    @torch.no_grad()
    def answers(
        self, prompts: Sequence[LinkedPrompt], bias: Bias | None, use_prefix_cache: bool = False
    ) -> list[GreedyAnswer]:
        """Return the greedy short answer to each prompt."""
        tensors = self.bias_tensors(prompts, bias)
        run = BatchRun(self, prompts, tensors, use_prefix_cache)
        with self.applying(tensors):
            if self.kind != "encoder":
                return self._decode(run, prompts)
            distributions = run.feed()[:, -1].float().log_softmax(-1)
        return [self._likeliest_entity(prompt, row) for prompt, row in zip(prompts, distributions, strict=True)]

    def _decode(self, run: "BatchRun", prompts: Sequence[LinkedPrompt]) -> list[GreedyAnswer]:
        """Generate one token at a time until every answer is finished."""
        generated: list[list[int]] = [[] for _ in prompts]
        log_probabilities = [0.0] * len(prompts)
        finished: dict[int, GreedyAnswer] = {}
        next_tokens = None
        while len(finished) < len(prompts):
            best = run.feed(next_tokens)[:, -1].float().log_softmax(-1).max(-1)
            next_tokens = best.indices[:, None]
            choices = zip(best.indices.tolist(), best.values.tolist(), strict=True)
            for index, (token, log_probability) in enumerate(choices):
                if index in finished:
                    continue
                generated[index].append(token)
                log_probabilities[index] += log_probability
                text = self._finished_text(prompts[index], generated[index])
                if text is not None:
                    probability = float(torch.tensor(log_probabilities[index]).exp())
                    finished[index] = GreedyAnswer(text, probability, len(generated[index]))
        return [finished[index] for index in range(len(prompts))]

    def _finished_text(self, prompt: LinkedPrompt, tokens: list[int]) -> str | None:
        """Return the answer if these tokens complete it, or else None. An answer ends with its line or sentence."""
        entities = prompt.example.graph.network
        text: str = self.tokenizer.decode(tokens, skip_special_tokens=True).lstrip(" :：\n")
        answer = text.partition("\n")[0].strip(_DECORATION)
        ends_sentence = self.kind == "causal" and answer.endswith((".", "。"))
        if ends_sentence and answer not in entities:
            # The full stop may be part of a name or a number, as in "St. Louis" and "3.5".
            may_continue = any(entity.startswith(answer) for entity in entities) or answer[-2:-1].isdigit()
            ends_sentence = not may_continue or answer[:-1] in entities
        is_finished = (
            ends_sentence
            or "\n" in text
            or tokens[-1] in self.tokenizer.all_special_ids
            or len(tokens) == MAX_ANSWER_TOKENS
        )
        if not is_finished:
            return None
        return answer if answer in entities else answer.rstrip(".。").strip(_DECORATION)

    def _likeliest_entity(self, prompt: LinkedPrompt, distribution: Tensor) -> GreedyAnswer:
        """Return the entity whose tokens best fill the mask. This is how an encoder answers, since it cannot write."""
        entities = list(prompt.example.graph.network)
        scores = [distribution[self.answer_tokens(prompt, entity)].mean() for entity in entities]
        probabilities = torch.stack(scores).softmax(0)
        return GreedyAnswer(entities[int(probabilities.argmax())], float(probabilities.max()), 1)

    # The prefix cache.

    @torch.no_grad()
    def prefix_kv_cache(self, prefixes: list[tuple[int, ...]]) -> Any:
        """Return a KV cache of unbiased prefixes, padded on the left.

        A prefix has the same keys and values under every bias that starts after it, so they are kept. After its first
        epoch, fitting then runs only the few tokens of the answer.
        """
        missing = [prefix for prefix in dict.fromkeys(prefixes) if prefix not in self._prefix_cache]
        if self.on_cpu:  # A CPU gains nothing from a batch, and would waste time on the padding.
            for prefix in missing:
                self._compute_prefixes([prefix])
        elif missing:
            self._compute_prefixes(missing)
        width = max(map(len, prefixes))
        cache = DynamicCache()
        for layer, states in enumerate(zip(*(self._prefix_cache[prefix] for prefix in prefixes), strict=True)):
            keys, values = zip(*states, strict=True)
            cache.update(_left_padded(keys, width), _left_padded(values, width), layer)
        for prefix in prefixes:
            self._prefix_cache.move_to_end(prefix)
        self._evict_prefixes()
        return cache

    def _compute_prefixes(self, prefixes: list[tuple[int, ...]]) -> None:
        """Run the model on the prefixes, and keep the keys and values of each, layer by layer.

        Layers stay apart, because they may differ in head size and in device.
        """
        ids, mask = self.pad(prefixes)
        cache = DynamicCache()
        self.model.base_model(
            input_ids=ids, attention_mask=mask, position_ids=_position_ids(mask), cache=cache, use_cache=True
        )
        states: list[list[tuple[Tensor, Tensor]]] = [[] for _ in prefixes]
        while cache.layers:
            layer = cache.layers.pop(0)  # Each layer is freed as soon as it has been copied.
            for index, prefix in enumerate(prefixes):
                keys = layer.keys[index, :, -len(prefix) :].clone()
                values = layer.values[index, :, -len(prefix) :].clone()
                states[index].append((keys, values))
        self._prefix_cache.update(zip(prefixes, states, strict=True))

    def _evict_prefixes(self) -> None:
        used_bytes = self._token_bytes * sum(map(len, self._prefix_cache))
        limit = min(_MAX_PREFIX_CACHE_BYTES, (used_bytes + self._free_memory()) // 3)
        while used_bytes > limit:
            prefix, _ = self._prefix_cache.popitem(last=False)
            used_bytes -= self._token_bytes * len(prefix)

    def clear_prefix_cache(self) -> None:
        """Free the keys and values of all prefixes."""
        self._prefix_cache.clear()


def _left_padded(tensors: Sequence[Tensor], width: int) -> Tensor:
    """Join tensors of [head, token, size] into one of [example, head, width, size]."""
    heads, _, size = tensors[0].shape
    joined = tensors[0].new_zeros(len(tensors), heads, width, size)
    for index, tensor in enumerate(tensors):
        joined[index, :, width - tensor.shape[1] :] = tensor
    return joined


def _position_ids(mask: Tensor) -> Tensor:
    return (mask.cumsum(1) - 1).clamp(min=0)


class BatchRun:
    """The decoding state of one batch. Create it before `Runner.applying`, and call `feed` inside that block.

    With `use_prefix_cache`, a decoder takes all tokens before the cue from the prefix cache, if none of them is biased.
    """

    def __init__(
        self, runner: Runner, prompts: Sequence[LinkedPrompt], tensors: BiasTensors | None, use_prefix_cache: bool
    ) -> None:
        self._runner = runner
        self._kv_cache: Any = None
        self._encoder_outputs: Any = None
        self._pending_ids, self._mask = runner.pad([prompt.ids for prompt in prompts])
        cue_length = max(prompt.cue_length for prompt in prompts)
        if not use_prefix_cache or runner.kind != "causal":
            return
        if tensors is None or tensors.first_query >= self._mask.shape[1] - cue_length:
            self._kv_cache = runner.prefix_kv_cache([tuple(prompt.ids[:-cue_length]) for prompt in prompts])
            self._pending_ids = self._pending_ids[:, -cue_length:]

    def feed(self, tokens: Tensor | None = None) -> Tensor:
        """Run the model on further tokens, and return the logits after each as [example, token, vocabulary].

        The first call also runs the prompt, and its result starts with the logits after the prompt.
        """
        prompt_ids = self._pending_ids
        self._pending_ids = prompt_ids[:, :0]
        if self._runner.kind == "encoder":
            return self._logits_at_mask(prompt_ids)
        if tokens is None:
            tokens = prompt_ids[:, :0]
        if self._runner.kind == "cross":
            inputs = self._encoder_decoder_inputs(prompt_ids, tokens)
        else:
            inputs = self._decoder_inputs(prompt_ids, tokens)
        logits: Tensor = self._runner.model(
            **inputs, attention_mask=self._mask, cache=self._kv_cache, use_cache=True
        ).logits
        return logits

    def _logits_at_mask(self, prompt_ids: Tensor) -> Tensor:
        mask_positions = (prompt_ids == self._runner.tokenizer.mask_token_id).int().argmax(1)
        logits: Tensor = self._runner.model(input_ids=prompt_ids, attention_mask=self._mask).logits
        return logits[torch.arange(len(mask_positions)), mask_positions][:, None]

    def _encoder_decoder_inputs(self, prompt_ids: Tensor, tokens: Tensor) -> dict[str, Any]:
        model = self._runner.model
        if self._encoder_outputs is None:
            self._encoder_outputs = model.get_encoder()(input_ids=prompt_ids, attention_mask=self._mask)
            self._kv_cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
            tokens = torch.nn.functional.pad(tokens, (1, 0), value=model.config.decoder_start_token_id)
        return {"encoder_outputs": self._encoder_outputs, "decoder_input_ids": tokens}

    def _decoder_inputs(self, prompt_ids: Tensor, tokens: Tensor) -> dict[str, Any]:
        if self._kv_cache is None:
            self._kv_cache = DynamicCache()
        self._mask = torch.nn.functional.pad(self._mask, (0, tokens.shape[1]), value=1)
        ids = torch.cat([prompt_ids, tokens], 1)
        length = ids.shape[1]
        first_wanted = max(0, prompt_ids.shape[1] - 1)
        return {
            "input_ids": ids,
            "position_ids": _position_ids(self._mask)[:, -length:],
            # Given a number in place of positions, Gemma 4 skips queries that an attention map needs.
            "logits_to_keep": torch.arange(first_wanted, length),
        }
