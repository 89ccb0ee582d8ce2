"""The features that the small linear classifiers share: hashed n-grams of a text, next to a dense vector."""

import re
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.text.normalize import HAN, narrow, simplified

_TOKEN = re.compile(rf"[{HAN}]|[^\W_{HAN}]+|[?!,:]")
_NUMBER = re.compile(r"\d+")


def tokenize(text: str) -> list[str]:
    """Split a text into lower-case words, single Chinese characters and the marks `?!,:`. Every number becomes 0."""
    valid = text.encode(errors="ignore").decode()  # OpenCC rejects a lone surrogate.
    return _TOKEN.findall(_NUMBER.sub("0", simplified(narrow(valid)).lower()))


def ngrams(tokens: Sequence[str]) -> list[str]:
    """Return each run of one, two and three tokens. The tokens `^` and `$` mark the start and the end."""
    marked = ["^", *tokens, "$"]
    pairs = zip(marked, marked[1:], strict=False)  # noqa: RUF007
    triples = zip(marked, marked[1:], marked[2:], strict=False)
    return [*marked, *map(" ".join, pairs), *map(" ".join, triples)]


def hash_features(names: Iterable[str], buckets: int) -> list[int]:
    """Return the distinct buckets of the named features, in order. They are the same in every process."""
    return sorted({zlib.crc32(name.encode(errors="replace")) % buckets for name in names})


def feature_matrix(
    hashed: Sequence[Sequence[int]], buckets: int, value: float, dense: Sequence[NDArray[np.float32]]
) -> Any:
    """Build the sparse matrix that a classifier is fitted to, with one row for each example.

    Args:
        hashed: The buckets of each example, from `hash_features`.
        buckets: The number of buckets. They are the first columns.
        value: The value of a bucket that an example has.
        dense: The dense vector of each example. It fills the remaining columns.
    """
    from scipy import sparse

    columns = np.concatenate(hashed)
    starts = np.cumsum([0, *map(len, hashed)])
    values = np.full(len(columns), value, np.float32)
    left = sparse.csr_matrix((values, columns, starts), shape=(len(hashed), buckets))
    return sparse.hstack([left, np.array(dense, np.float32)], format="csr")
