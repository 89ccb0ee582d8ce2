"""Unit vectors, cosine similarity, and a nearest-neighbour index over FAISS."""

from pathlib import Path
from typing import BinaryIO, Self

import faiss
import numpy as np
from numpy.typing import NDArray

# Unit vectors are kept in half precision everywhere, so that a stored vector is exactly the one that was embedded.
Vectors = NDArray[np.float16]

SAMPLE_PER_CLUSTER = 40  # FAISS warns if it is trained on fewer.
_PROBED_CLUSTERS = 24


def unit(vectors: NDArray[np.floating]) -> Vectors:
    """Scale a vector, or each row, to length one."""
    length = np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True))
    return np.asarray(vectors / np.maximum(length, 1e-12), np.float16)


def cosines(vectors: Vectors, query: Vectors) -> list[float]:
    """Return the cosine similarity of each row to the query.

    Sums of half-precision products are exact in double precision, so the result depends neither on the machine nor on
    the number of rows.
    """
    rows = vectors.astype(np.float64)
    target = query.astype(np.float64)
    similarities = (rows @ target) / np.sqrt(np.einsum("ij,ij->i", rows, rows) * (target @ target))
    return list(np.minimum(similarities, 1.0).tolist())


class VectorIndex:
    """Inner-product search over vectors of `size` dimensions with integer ids. It is not thread-safe.

    The search is exhaustive, unless the index was made by `clustered`.
    """

    def __init__(self, size: int) -> None:
        flat = faiss.IndexScalarQuantizer(size, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
        self._index = faiss.IndexIDMap(flat)

    @classmethod
    def clustered(cls, sample: Vectors) -> Self:
        """Return an empty IVF index, trained on a sample. Its 8-bit scores are approximate, so rescore its results."""
        dimensions = sample.shape[1]
        clusters = max(1, len(sample) // SAMPLE_PER_CLUSTER)
        index = cls(dimensions)
        index._index = faiss.index_factory(dimensions, f"IVF{clusters},SQ8", faiss.METRIC_INNER_PRODUCT)
        index._index.nprobe = _PROBED_CLUSTERS
        index._index.train(sample.astype(np.float32))
        return index

    @classmethod
    def read(cls, file: Path) -> Self:
        """Load a saved index. FAISS does not validate what it reads, so the caller has to check the file first."""
        index = cls(1)
        index._index = faiss.read_index(str(file))
        return index

    def write(self, file: BinaryIO) -> None:
        """Save the index to an open file."""
        faiss.write_index(self._index, faiss.PyCallbackIOWriter(file.write))

    @property
    def exhaustive(self) -> bool:
        """Whether a search compares the query with every vector."""
        return isinstance(self._index, faiss.IndexIDMap)

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def add(self, ids: list[int], vectors: Vectors) -> None:
        """Add one row of `vectors` for each id."""
        self._index.add_with_ids(vectors.astype(np.float32), np.array(ids, np.int64))

    def remove(self, ids: list[int]) -> None:
        """Remove the vectors with these ids. Unknown ids are ignored."""
        self._index.remove_ids(np.array(ids, np.int64))

    def nearest(self, vector: Vectors, count: int) -> list[int]:
        """Return the ids of up to `count` vectors, nearest first."""
        return [vector_id for vector_id, _ in self.scored(vector, count)]

    def scored(self, vector: Vectors, count: int, allowed: NDArray[np.bool_] | None = None) -> list[tuple[int, float]]:
        """Return up to `count` ids with their similarity, nearest first. `allowed[id]` says whether an id may match."""
        params = None
        if allowed is not None:
            bitmap = np.packbits(allowed, bitorder="little")
            params = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bitmap))
        scores, ids = self._index.search(vector.astype(np.float32)[None], count, params=params)
        results = zip(ids[0].tolist(), scores[0].tolist(), strict=True)
        return [(vector_id, score) for vector_id, score in results if vector_id >= 0]  # FAISS pads with -1.
