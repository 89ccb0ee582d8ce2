"""Trains the network of `workbench.cache.question_network`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import wordfreq
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout
from torch.nn.utils.rnn import pad_sequence

from training.examples import Example
from workbench.cache.classifiers import QUESTION_KINDS
from workbench.cache.question_network import (
    BUCKETS,
    SPECIAL_WORDS,
    EncodedQuestion,
    encode_question,
    question_tokens,
    question_words,
)
from workbench.config.models import EmbedderSettings
from workbench.models.embedder import Embedders
from workbench.text.normalize import Language

_COMMON_WORDS = 15_000
_WORD_DIMENSIONS = 64
_FILTERS = 160
_HIDDEN_UNITS = 128
_EMBEDDING_SCALE = 12.0
_EPOCHS = 24
_BATCH_SIZE = 80
_PADDING = -1


class TrainableNetwork(nn.Module):
    """The question network in PyTorch, with dropout. Training adjusts the word vectors that it is given."""

    def __init__(self, word_vectors: Tensor, embedding_dimensions: int) -> None:
        super().__init__()
        self.words = nn.Embedding.from_pretrained(word_vectors, freeze=False, padding_idx=0, sparse=True)
        self.ngrams = nn.EmbeddingBag(BUCKETS, len(QUESTION_KINDS), mode="sum", sparse=True)
        nn.init.zeros_(self.ngrams.weight)
        self.convolution = nn.Linear(3 * _WORD_DIMENSIONS, _FILTERS)
        self.hidden = nn.Linear(_FILTERS, _HIDDEN_UNITS)
        self.embedding = nn.Linear(embedding_dimensions, _HIDDEN_UNITS, bias=False)
        self.output = nn.Linear(_HIDDEN_UNITS, len(QUESTION_KINDS))

    def forward(self, questions: Sequence[EncodedQuestion], embeddings: Tensor) -> Tensor:
        """Return the logits of a batch. A question without an embedding has a row of zeros in `embeddings`."""
        padded = pad_sequence([torch.tensor(one.words) for one in questions], batch_first=True, padding_value=_PADDING)
        positions = padded.clamp(min=0)
        if self.training:
            positions = positions * (torch.rand(positions.shape) > 0.15)  # Some words become unknown.
        words = dropout(self.words(positions), 0.2, self.training)
        windows = torch.cat([words[:, :-2], words[:, 1:-1], words[:, 2:]], dim=2)
        pooled = (self.convolution(windows).relu() * (padded[:, 2:, None] != _PADDING)).amax(dim=1)
        hidden = self.hidden(dropout(pooled, 0.3, self.training))
        hidden = hidden + self.embedding(dropout(_EMBEDDING_SCALE * embeddings, 0.3, self.training))

        buckets = torch.tensor(np.concatenate([one.buckets for one in questions]))
        offsets = torch.tensor(np.cumsum([0, *(len(one.buckets) for one in questions[:-1])]))
        linear = self.ngrams(buckets, offsets, dropout(torch.ones(len(buckets)), 0.4, self.training))
        logits: Tensor = self.output(dropout(hidden.relu(), 0.1, self.training)) + linear
        return logits

    def export(self, vocabulary: Sequence[str]) -> dict[str, NDArray[Any]]:
        """Return the tensors that `QuestionNetwork` reads. The word vectors are rounded to eight bits."""
        step = self.words.weight.abs().max() / 127
        layers = {
            "ngrams": self.ngrams.weight,
            "convolution": step * self.convolution.weight.T,
            "convolution_bias": self.convolution.bias,
            "hidden": self.hidden.weight.T,
            "hidden_bias": self.hidden.bias,
            "embedding": _EMBEDDING_SCALE * self.embedding.weight.T,
            "output": self.output.weight.T,
            "output_bias": self.output.bias,
        }
        tensors = {name: layer.detach().half().contiguous().numpy() for name, layer in layers.items()}
        tensors["word_vectors"] = (self.words.weight / step).round().to(torch.int8).contiguous().numpy()
        tensors["vocabulary"] = np.frombuffer("\n".join(vocabulary).encode(), np.uint8)
        return tensors


def fit_questions(examples: Sequence[Example], language: Language) -> dict[str, NDArray[Any]]:
    """Train the network for one language, and return its tensors."""
    torch.manual_seed(0)
    embedders = Embedders(EmbedderSettings())
    texts = [example.text for example in examples]
    vocabulary = _vocabulary(texts, language)
    positions = {word: position for position, word in enumerate(vocabulary)}
    embeddings = torch.tensor(np.array(embedders.read_as(language, texts), np.float32))
    network = TrainableNetwork(_word_vectors(vocabulary, language, embedders), embeddings.shape[1])
    labels = torch.tensor([QUESTION_KINDS.index(example.kind) for example in examples])
    _train(network, [encode_question(text, positions) for text in texts], embeddings, labels)
    return network.export(vocabulary)


def _vocabulary(texts: Sequence[str], language: Language) -> list[str]:
    """Return the special words, the words of the examples and the common words of the language."""
    common = wordfreq.top_n_list("en" if language == "english" else "zh", _COMMON_WORDS)
    words = {word for text in [*texts, *common] for word in question_words(question_tokens(text))}
    return [*SPECIAL_WORDS, *sorted(words)]


def _word_vectors(vocabulary: Sequence[str], language: Language, embedders: Embedders) -> Tensor:
    """Embed each word alone, and keep the principal components. The start and the end get random vectors."""
    vectors = np.array(embedders.read_as(language, vocabulary[len(SPECIAL_WORDS) :]), np.float32)
    vectors -= vectors.mean(axis=0)
    _, components = np.linalg.eigh(vectors.T @ vectors)
    reduced = vectors @ components[:, -_WORD_DIMENSIONS:]
    special = torch.randn(len(SPECIAL_WORDS), _WORD_DIMENSIONS)
    special[0] = 0
    return torch.cat([special, torch.tensor(reduced / reduced.std())])


def _train(network: TrainableNetwork, questions: Sequence[EncodedQuestion], embeddings: Tensor, labels: Tensor) -> None:
    tables = [{"params": network.ngrams.parameters(), "lr": 0.25}, {"params": network.words.parameters(), "lr": 30.0}]
    layers = nn.ModuleList([network.convolution, network.hidden, network.embedding, network.output])
    optimizers = [torch.optim.SGD(tables), torch.optim.AdamW(layers.parameters(), lr=3e-3, weight_decay=0.1)]
    schedules = [torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.02, _EPOCHS - 1) for optimizer in optimizers]
    lengths = torch.tensor([len(question.words) for question in questions])
    for _ in range(_EPOCHS):
        # Questions of similar length share a batch, which saves padding.
        batches = (lengths + 8 * torch.rand(len(lengths))).argsort().split(_BATCH_SIZE)
        for number in torch.randperm(len(batches)).tolist():
            batch = batches[number]
            # Some questions lose their embedding, so that the network also works without one.
            kept = torch.rand(len(batch), 1) > 0.3
            logits = network([questions[index] for index in batch.tolist()], embeddings[batch] * kept)
            network.zero_grad()
            cross_entropy(logits, labels[batch], label_smoothing=0.02).backward()
            for optimizer in optimizers:
                optimizer.step()
        for schedule in schedules:
            schedule.step()
