"""The small neural network that gives a question a score for each kind.

It adds two parts. One is linear in the question's hashed n-grams. The other is a convolution over word vectors,
which lets it handle words that no training example has, joined with the question's embedding if there is one.
`training/network.py` holds the same computation in PyTorch.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench._core.vectors import Vectors
from workbench.models.linear import hash_features, ngrams, tokenize
from workbench.text.normalize import has_chinese

BUCKETS = 2**15
# The first words of every vocabulary. The first one stands for any unknown word, and its vector is zero.
SPECIAL_WORDS = ("", "^", "$")
_MARKS = frozenset("?!,:")


class EncodedQuestion(NamedTuple):
    """The buckets of a question's n-grams, and the position of each of its words in the vocabulary."""

    buckets: list[int]
    words: list[int]


def question_tokens(text: str) -> list[str]:
    """Return the tokens of a question. Punctuation is left out, because many people type none."""
    return [token for token in tokenize(text) if token not in _MARKS]


def question_words(tokens: list[str]) -> list[str]:
    """Join the Chinese characters among the tokens into words."""
    if not has_chinese("".join(tokens)):
        return tokens
    import rjieba

    text = "".join(f" {token} " if token.isascii() else token for token in tokens)
    return [word for word in rjieba.cut(text, False) if word != " "]


def encode_question(text: str, vocabulary: Mapping[str, int]) -> EncodedQuestion:
    """Turn a question into the network's input. An unknown Chinese word is read one character at a time."""
    tokens = question_tokens(text)
    positions = []
    for word in ["^", *(question_words(tokens) or [""]), "$"]:
        if word in vocabulary or not has_chinese(word):
            positions.append(vocabulary.get(word, 0))
        else:
            positions.extend(vocabulary.get(character, 0) for character in word)
    return EncodedQuestion(hash_features(ngrams(tokens), BUCKETS), positions)


class QuestionNetwork:
    """The trained network of one language.

    Args:
        tensors: The weights, as `training/network.py` exports them.
    """

    def __init__(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        words = tensors["vocabulary"].tobytes().decode().split("\n")
        self._vocabulary = {word: position for position, word in enumerate(words)}
        self._word_vectors = tensors["word_vectors"]
        self._layers = {name: one.astype(np.float32) for name, one in tensors.items() if one.dtype == np.float16}

    def scores(self, text: str, embedding: Vectors | None) -> NDArray[np.float32]:
        """Return the logit of each kind. `embedding` is the text's vector from the default embedder, if known."""
        layers = self._layers
        question = encode_question(text, self._vocabulary)
        words = self._word_vectors.take(question.words, axis=0)
        windows = np.concatenate([words[:-2], words[1:-1], words[2:]], axis=1, dtype=np.float32)
        pooled = (windows @ layers["convolution"]).max(axis=0) + layers["convolution_bias"]
        hidden = np.maximum(pooled, 0) @ layers["hidden"] + layers["hidden_bias"]
        if embedding is not None:
            hidden += embedding.astype(np.float32) @ layers["embedding"]
        scores: NDArray[np.float32] = np.maximum(hidden, 0) @ layers["output"] + layers["output_bias"]
        scores += layers["ngrams"].take(question.buckets, axis=0).sum(axis=0)
        return scores
