"""A row of numbers for each node, dense or sparse, and when it is kept sparse."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import issparse

# What readers and methods hand over: a float32 array, or a SciPy CSR array with sorted rows.
Matrix = Any

_CHUNK_VALUES = 1 << 22
# In a training step, a stored value and a sparse row cost about this many dense values.
_VALUE_COST, _ROW_COST = 7, 128


class Features(ABC):
    """A table that is read by rows: features, PX, a history or a layer's outputs.

    `matrix` is the whole of it, in the form that methods see.
    """

    is_sparse = False

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix

    @staticmethod
    def of(matrix: Matrix) -> "Features":
        """The matrix as it is, without a copy."""
        return SparseFeatures(matrix) if issparse(matrix) else DenseFeatures(matrix)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def read(self, ids: np.ndarray | slice) -> "Features":
        """Those rows, in memory. A slice of a dense table is not copied."""
        return Features.of(self.matrix[ids])

    def chunks(self, rows: int | None = None) -> Iterator["Features"]:
        """All rows in order, so many at a time; by default as many as make a few megabytes."""
        count, step = self.shape[0], rows or _chunk_rows(self.shape[1])
        return (self.read(slice(start, start + step)) for start in range(0, count, step))

    @abstractmethod
    def update(self, ids: np.ndarray, rows: np.ndarray) -> None:
        """Overwrite those rows."""

    @abstractmethod
    def dense(self) -> np.ndarray: ...

    @abstractmethod
    def arrays(self) -> tuple[np.ndarray, ...]:
        """The arrays that hold it. The last has the values."""

    def load(self, ids: Any, device: Any) -> Any:
        """Those rows on a `Device`, through the buffers of its batch."""
        return device.move(device.gather(self, ids))

    def whole_on(self, device: Any) -> Any:
        """All rows as one dense array or tensor, if they lie where `device` computes."""
        return None


class DenseFeatures(Features):
    def update(self, ids: np.ndarray, rows: np.ndarray) -> None:
        import torch  # it copies on all threads; late, as reading a dataset needs no torch

        places = torch.tensor(ids, dtype=torch.int64)
        torch.from_numpy(self.matrix).index_copy_(0, places, torch.from_numpy(rows))

    def dense(self) -> np.ndarray:
        return self.matrix

    def arrays(self) -> tuple[np.ndarray, ...]:
        return (self.matrix,)

    def whole_on(self, device: Any) -> Any:
        return self.matrix if device.torch.type == "cpu" else None


class SparseFeatures(Features):
    is_sparse = True

    def update(self, ids: np.ndarray, rows: np.ndarray) -> None:
        raise TypeError("rows can be written back to a dense table alone")

    def dense(self) -> np.ndarray:
        return self.matrix.toarray()

    def arrays(self) -> tuple[np.ndarray, ...]:
        """`indptr`, `indices` and the values, each of the type that kernels are compiled for."""
        table, types = self.matrix.tocsr(), (np.int32, np.int32, np.float32)
        parts = zip((table.indptr, table.indices, table.data), types, strict=True)
        arrays = tuple(np.asarray(part, kind).view() for part, kind in parts)
        for array in arrays:
            array.flags.writeable = False
        return arrays


def _chunk_rows(width: int) -> int:
    return max(1, _CHUNK_VALUES // max(width, 1))


def row_chunks(rows: int, width: int) -> Iterator[slice]:
    step = _chunk_rows(width)
    return (slice(start, start + step) for start in range(0, rows, step))


def is_quicker_sparse(values: int, shape: tuple[int, ...]) -> bool:
    """`values` counts those that are not zero."""
    cost = _VALUE_COST * int(values) + _ROW_COST * shape[0]
    return cost < shape[0] * shape[1] and values < 2**31  # kernels count entries in 32 bits


def compact(table: Any) -> Matrix:
    """In whichever form trains quicker. That depends on the values alone, not on their source."""
    if issparse(table):
        table = scipy.sparse.csr_array(table, dtype=np.float32, copy=True)
        table.sum_duplicates()
        table.eliminate_zeros()
        return table if is_quicker_sparse(table.nnz, table.shape) else table.toarray()
    count = 0
    for part in row_chunks(*table.shape):
        count += int(np.count_nonzero(table[part]))
        if not is_quicker_sparse(count, table.shape):
            return np.ascontiguousarray(table, np.float32)
    parts = [
        scipy.sparse.csr_array(np.asarray(table[p], np.float32)) for p in row_chunks(*table.shape)
    ]
    return scipy.sparse.vstack(parts, "csr")


def dense(table: Matrix) -> np.ndarray:
    return Features.of(table).dense()
