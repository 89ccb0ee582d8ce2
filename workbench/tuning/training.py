"""Gradient descent on labels: the adapter in seconds, or the whole embedder in minutes."""

import shutil
import tempfile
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

_HIDDEN = 512
_MOST_GROUPS = 1024
_TEMPERATURE = 0.1

Encode = Callable[[list[str]], torch.Tensor]


def _loss(batch: Labels, encode: Encode) -> torch.Tensor:
    vectors = functional.normalize(encode(batch.texts), dim=1)
    if batch.pairs:
        logits = ((vectors[0::2] * vectors[1::2]).sum(1) - 0.7) / _TEMPERATURE
        return functional.binary_cross_entropy_with_logits(logits, torch.tensor([float(p.same) for p in batch.pairs]))
    # Supervised contrastive loss: each question should be nearest to those of its group.
    groups = torch.from_numpy(np.unique([str(row.group) for row in batch.log], return_inverse=True)[1])
    itself = torch.eye(len(groups), dtype=torch.bool)
    mates = (groups[:, None] == groups) & ~itself
    odds = (vectors @ vectors.T / _TEMPERATURE).masked_fill(itself, -1e4).log_softmax(1)
    return -((odds * mates).sum(1) / mates.sum(1).clamp(min=1)).mean()


def _descend(
    labels: Labels, encode: Encode, weights: Iterable[torch.Tensor], rate: float, size: int, steps: int
) -> None:
    optimiser = torch.optim.AdamW(weights, rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.05, steps)
    random = np.random.default_rng(0)
    # Whole groups are drawn together: with many small groups, a plain sample would hold no two of a kind.
    members: dict[object, list[int]] = {}
    for place in range(labels.size):
        members.setdefault(labels.log[place].group if labels.log else place, []).append(place)
    groups = list(members.values())
    each = max(4, size // len(groups))
    for _ in progress(range(steps), "Learning"):
        drawn = random.choice(len(groups), min(len(groups), size), replace=False)
        places = [
            p for g in drawn for p in (groups[g] if len(groups[g]) <= each else random.choice(groups[g], each, False))
        ]
        optimiser.zero_grad()
        _loss(labels.only(places[:size]), encode).backward()
        optimiser.step()
        schedule.step()


def train_adapter(labels: Labels, questions: EmbeddedQuestions) -> Adapter:
    """Train a network that starts as the identity, and find the centres of a log's groups in its output."""
    rows = {text: row for row, text in enumerate(dict.fromkeys(labels.texts))}
    vectors = torch.from_numpy(np.array([questions[text].vector for text in rows], np.float32))
    size, seeded = vectors.shape[1], torch.Generator().manual_seed(0)
    inner = torch.randn(size, _HIDDEN, generator=seeded).mul(0.1).requires_grad_()
    bias, outer = torch.zeros(_HIDDEN, requires_grad=True), torch.zeros(_HIDDEN, size, requires_grad=True)

    def encode(texts: list[str]) -> torch.Tensor:
        plain = vectors[[rows[text] for text in texts]]
        noisy = plain + torch.randn(plain.shape, generator=seeded) * (0.4 / size**0.5)
        return torch.addmm(noisy, torch.relu(noisy @ inner + bias), outer)

    _descend(labels, encode, (inner, bias, outer), 2e-3, 384, int(np.clip(labels.size / 10, 60, 400)))
    adapter = Adapter(
        inner.detach().numpy(), bias.detach().numpy(), outer.detach().numpy(), np.zeros((0, size), np.float32)
    )
    members: dict[str | None, list[int]] = {}
    for text, group in labels.log:
        members.setdefault(group, []).append(rows[text])
    # Groups help only if the labels know nearly all of them: most questions must be in a group that was seen often.
    common = sorted((places for places in members.values() if len(places) >= 2), key=len, reverse=True)[:_MOST_GROUPS]
    if len(common) < 2 or sum(map(len, common)) < 0.9 * labels.size:
        return adapter
    adapted = adapter.view(vectors.numpy())
    return replace(
        adapter, groups=unit(np.array([adapted[places].mean(axis=0) for places in common])).astype(np.float32)
    )


def fine_tuned(ref: EmbedderRef, labels: Labels) -> EmbedderRef:
    """Train all of an embedder's weights for two passes over the labels, and save it as a model folder."""
    model = SentenceEmbedder(ref.changed(ORIGINAL_MODELS.get(ref.model, {}))).model
    model.train()

    def encode(texts: list[str]) -> torch.Tensor:
        given = model.preprocess([embedding_input(text) for text in texts])
        given = {name: value.to(model.device) if torch.is_tensor(value) else value for name, value in given.items()}
        vectors: torch.Tensor = model(given)["sentence_embedding"].cpu()
        return vectors

    with torch.random.fork_rng():
        torch.manual_seed(0)
        _descend(labels, encode, model.parameters(), 5e-5, 64, max(10, labels.size // 32))
    with tempfile.TemporaryDirectory() as scratch:
        model.save(scratch, create_model_card=False)
        sha256 = checksum(Path(scratch))
        folder = shutil.copytree(scratch, home() / "learned" / sha256[:16], dirs_exist_ok=True)
    return EmbedderRef(model=str(folder), sha256=sha256, runtime=ref.runtime)
