"""Training with PyTorch: a small adapter on top of the embedder in seconds, or the whole embedder in minutes."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from workbench._core.inputs import checksum
from workbench._core.progress import progress
from workbench._core.vectors import unit
from workbench.cache.scorer import Adapter
from workbench.config.models import ORIGINAL_MODELS, EmbedderRef
from workbench.models.embedder import SentenceEmbedder, embedding_input
from workbench.models.hub import home
from workbench.tuning.labels import Labels
from workbench.tuning.replay import EmbeddedQuestions

_HIDDEN_UNITS = 512
_MAX_GROUPS = 1024
_TEMPERATURE = 0.1
_NEUTRAL_SIMILARITY = 0.7  # A pair with this similarity is as likely to be the same as not.

Encode = Callable[[list[str]], torch.Tensor]


def train_adapter(labels: Labels, questions: EmbeddedQuestions) -> Adapter:
    """Train a residual network that starts as the identity. For a log, also find the centre of each group."""
    row_of_text = {text: row for row, text in enumerate(dict.fromkeys(labels.texts))}
    vectors = torch.from_numpy(questions.matrix(row_of_text))
    dimensions = vectors.shape[1]
    generator = torch.Generator().manual_seed(0)
    inner = torch.randn(dimensions, _HIDDEN_UNITS, generator=generator).mul(0.1).requires_grad_()
    bias = torch.zeros(_HIDDEN_UNITS, requires_grad=True)
    outer = torch.zeros(_HIDDEN_UNITS, dimensions, requires_grad=True)

    def encode(texts: list[str]) -> torch.Tensor:
        batch = vectors[[row_of_text[text] for text in texts]]
        noisy = batch + torch.randn(batch.shape, generator=generator) * (0.4 / dimensions**0.5)
        return torch.addmm(noisy, torch.relu(noisy @ inner + bias), outer)

    steps = int(np.clip(labels.size / 10, 60, 400))
    _train(labels, encode, (inner, bias, outer), learning_rate=2e-3, batch_size=384, steps=steps)
    no_groups = np.zeros((0, dimensions), np.float32)
    adapter = Adapter(inner.detach().numpy(), bias.detach().numpy(), outer.detach().numpy(), no_groups)

    rows_by_group = defaultdict(list)
    for text, group in labels.log:
        rows_by_group[group].append(row_of_text[text])
    # Group centres help only if the labels know nearly all groups, so most questions must be in a repeated group.
    repeated = [rows for rows in rows_by_group.values() if len(rows) >= 2]
    largest = sorted(repeated, key=len, reverse=True)[:_MAX_GROUPS]
    if len(largest) < 2 or sum(map(len, largest)) < 0.9 * labels.size:
        return adapter
    adapted = adapter.view(vectors.numpy())
    centres = np.array([adapted[rows].mean(axis=0) for rows in largest])
    return replace(adapter, groups=unit(centres).astype(np.float32))


def fine_tune_embedder(ref: EmbedderRef, labels: Labels) -> EmbedderRef:
    """Train all of an embedder's weights for two epochs, save them as a model folder, and return its reference."""
    model = SentenceEmbedder(ref.changed(ORIGINAL_MODELS.get(ref.model, {}))).model
    model.train()

    def encode(texts: list[str]) -> torch.Tensor:
        inputs = model.preprocess([embedding_input(text) for text in texts])
        inputs = {name: value.to(model.device) if torch.is_tensor(value) else value for name, value in inputs.items()}
        vectors: torch.Tensor = model(inputs)["sentence_embedding"].cpu()
        return vectors

    with torch.random.fork_rng():
        torch.manual_seed(0)
        steps = max(10, labels.size // 32)
        _train(labels, encode, model.parameters(), learning_rate=5e-5, batch_size=64, steps=steps)
    with tempfile.TemporaryDirectory() as scratch:
        model.save(scratch, create_model_card=False)
        sha256 = checksum(Path(scratch))
        folder = shutil.copytree(scratch, home() / "learned" / sha256[:16], dirs_exist_ok=True)
    return EmbedderRef(model=str(folder), sha256=sha256, runtime=ref.runtime)


def _train(
    labels: Labels,
    encode: Encode,
    parameters: Iterable[torch.Tensor],
    *,
    learning_rate: float,
    batch_size: int,
    steps: int,
) -> None:
    optimiser = torch.optim.AdamW(parameters, learning_rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, start_factor=1.0, end_factor=0.05, total_iters=steps)
    generator = np.random.default_rng(0)
    indices_by_group: dict[object, list[int]] = defaultdict(list)
    for index in range(labels.size):
        group = labels.log[index].group if labels.log else index  # Each pair is a group of its own.
        indices_by_group[group].append(index)
    groups = list(indices_by_group.values())
    for _ in progress(range(steps), "Learning"):
        batch = labels.subset(_sample_batch(groups, batch_size, generator))
        optimiser.zero_grad()
        _loss(batch, encode).backward()
        optimiser.step()
        schedule.step()


def _sample_batch(groups: list[list[int]], batch_size: int, generator: np.random.Generator) -> list[int]:
    """Draw several rows from each group. With many small groups, a plain sample would hold no two of the same group."""
    rows_per_group = max(4, batch_size // len(groups))
    indices: list[int] = []
    for group_index in generator.choice(len(groups), min(len(groups), batch_size), replace=False):
        group = groups[group_index]
        if len(group) <= rows_per_group:
            indices.extend(group)
        else:
            indices.extend(generator.choice(group, rows_per_group, replace=False))
    return indices[:batch_size]


def _loss(batch: Labels, encode: Encode) -> torch.Tensor:
    """Return the binary cross-entropy for pairs, or the supervised contrastive loss for a log."""
    vectors = functional.normalize(encode(batch.texts), dim=1)
    if batch.pairs:
        similarities = (vectors[0::2] * vectors[1::2]).sum(1)
        logits = (similarities - _NEUTRAL_SIMILARITY) / _TEMPERATURE
        targets = torch.tensor([float(pair.same) for pair in batch.pairs])
        return functional.binary_cross_entropy_with_logits(logits, targets)
    _, group_numbers = np.unique([str(row.group) for row in batch.log], return_inverse=True)
    groups = torch.from_numpy(group_numbers)
    diagonal = torch.eye(len(groups), dtype=torch.bool)
    positives = (groups[:, None] == groups) & ~diagonal
    log_probabilities = (vectors @ vectors.T / _TEMPERATURE).masked_fill(diagonal, -1e4).log_softmax(1)
    return -((log_probabilities * positives).sum(1) / positives.sum(1).clamp(min=1)).mean()
