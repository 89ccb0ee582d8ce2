"""The one vector index."""

from pathlib import Path
from typing import BinaryIO, Self

import faiss
import numpy as np
from numpy.typing import NDArray

# Unit vectors, kept in half precision everywhere, so that a stored vector is exactly the one that was embedded.
Vectors = NDArray[np.float16]

SAMPLE_PER_CLUSTER = 40  # the fewest that FAISS trains on without complaint
_PROBED = 24


def unit(vectors: NDArray[np.floating]) -> Vectors:
    """Scale a vector, or each row, to length one."""
    length = np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True))
    return np.asarray(vectors / np.maximum(length, 1e-12), np.float16)


def cosines(vectors: Vectors, query: Vectors) -> list[float]:
    """Each row's similarity to the query. Sums of half-precision products are exact in double precision,
    so the result does not depend on the machine or on how many rows there are."""
    rows, wide = vectors.astype(np.float64), query.astype(np.float64)
    found = (rows @ wide) / np.sqrt(np.einsum("ij,ij->i", rows, rows) * (wide @ wide))
    return list(np.minimum(found, 1.0).tolist())


class VectorIndex:
    """Inner-product search over vectors with integer ids, exhaustive unless clustered. Callers do their own locking."""

    def __init__(self, size: int) -> None:
        flat = faiss.IndexScalarQuantizer(size, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT)
        self._index = faiss.IndexIDMap(flat)

    @classmethod
    def clustered(cls, sample: Vectors) -> Self:
        """An empty index that searches only the clusters nearest a query, at one byte a number: rescore its finds."""
        index, clusters = cls(sample.shape[1]), max(1, len(sample) // SAMPLE_PER_CLUSTER)
        index._index = faiss.index_factory(sample.shape[1], f"IVF{clusters},SQ8", faiss.METRIC_INNER_PRODUCT)
        index._index.nprobe = _PROBED
        index._index.train(sample.astype(np.float32))
        return index

    @classmethod
    def read(cls, file: Path) -> Self:
        """FAISS trusts what it reads, so check the file first."""
        index = cls(1)
        index._index = faiss.read_index(str(file))
        return index

    def write(self, file: BinaryIO) -> None:
        faiss.write_index(self._index, faiss.PyCallbackIOWriter(file.write))

    @property
    def exhaustive(self) -> bool:
        return isinstance(self._index, faiss.IndexIDMap)

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def add(self, ids: list[int], vectors: Vectors) -> None:
        self._index.add_with_ids(vectors.astype(np.float32), np.array(ids, np.int64))

    def remove(self, ids: list[int]) -> None:
        self._index.remove_ids(np.array(ids, np.int64))

    def nearest(self, vector: Vectors, count: int) -> list[int]:
        """Ids, nearest first."""
        return [found for found, _ in self.scored(vector, count)]

    def scored(self, vector: Vectors, count: int, allowed: NDArray[np.bool_] | None = None) -> list[tuple[int, float]]:
        """Ids with their similarity, nearest first. `allowed` says for each id whether it takes part."""
        bits = None if allowed is None else np.packbits(allowed, bitorder="little")
        only = None if bits is None else faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
        scores, ids = self._index.search(vector.astype(np.float32)[None], count, params=only)
        return [found for found in zip(ids[0].tolist(), scores[0].tolist(), strict=True) if found[0] >= 0]
