"""A row of numbers for each node, dense or sparse, and when it is kept sparse."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import issparse

# What readers and methods hand over: a float32 array, a SciPy CSR array with sorted rows, or
# `Features` that are not whole in memory.
Matrix = Any

_CHUNK_VALUES = 1 << 22
LARGE_TABLE = 1 << 30  # bytes, from which conversion holds no table in memory
# In a training step, a stored value and a sparse row cost about this many dense values.
_VALUE_COST, _ROW_COST = 7, 128


class Features(ABC):
    """A table that is read by rows: features, PX, a history or a layer's outputs.

    `matrix` is the whole of it, in the form that methods see.
    """

    is_sparse = is_on_disk = False
    is_whole = True  # whether `matrix` is an array, or a SciPy one
    matrix: Matrix

    @staticmethod
    def of(matrix: Matrix) -> "Features":
        """Wrap an array or a SciPy matrix, without a copy."""
        if isinstance(matrix, Features):
            return matrix
        return SparseFeatures(matrix) if issparse(matrix) else DenseFeatures(matrix)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def disk_bytes(self) -> int | None:
        """The bytes read and written by this table and those made from it. None in memory."""
        return None

    def read(self, ids: np.ndarray | slice) -> "Features":
        """Those rows, in memory. A slice of a dense table is not copied."""
        return Features.of(self.matrix[ids])

    def pieces(self, ids: np.ndarray) -> Iterator[tuple[Any, Matrix]]:
        """Yield the rows `ids` a few megabytes at a time, in the order that reads quickest.

        A piece is a pair: positions among `ids`, which are distinct, and their rows.
        """
        is_all = len(ids) == self.shape[0] and self.is_whole and (ids[1:] > ids[:-1]).all()
        width = self.shape[1] // 16 if self.is_sparse else self.shape[1]
        for part in row_chunks(len(ids), width):
            yield part, self.read(part if is_all else ids[part]).matrix

    def in_order(self, ids: np.ndarray) -> np.ndarray:
        """Sorted `ids`, rearranged into the order in which their rows are stored."""
        return ids

    def empty(self, shape: tuple[int, ...], ids: np.ndarray) -> "Features":
        """A new table for the rows `ids`, each of that shape, on disk if this one is."""
        rows = np.empty((len(ids), *shape), np.float32)
        if len(ids) == self.shape[0]:
            return DenseFeatures(rows)
        return SomeFeatures(rows, ids, self.shape[0])

    @abstractmethod
    def update(self, ids: np.ndarray, rows: np.ndarray) -> None:
        """Overwrite those rows."""

    @abstractmethod
    def dense(self) -> np.ndarray: ...

    def arrays(self) -> tuple[np.ndarray, ...]:
        """The arrays that hold it, if it is whole. The last has the values."""
        return ()

    def load(self, ids: Any, device: Any) -> Any:
        """Those rows on a `Device`, through the buffers of its batch."""
        return device.move(device.gather(self, ids))

    def whole_on(self, device: Any) -> Any:
        """All rows as one dense array or tensor, if they lie where `device` computes."""
        return None


class DenseFeatures(Features):
    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix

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


class SomeFeatures(Features):
    """A table of `count` rows that stores only the rows `ids`, as of a layer's outputs."""

    is_whole = False

    def __init__(self, rows: np.ndarray, ids: np.ndarray, count: int) -> None:
        self._rows, self._places = DenseFeatures(rows), np.full(count, len(ids), np.int32)
        self._places[ids] = np.arange(len(ids))  # any other is out of range

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._places), self._rows.shape[1]

    def read(self, ids: np.ndarray | slice) -> Features:
        return self._rows.read(self._places[ids])

    def update(self, ids: np.ndarray, rows: np.ndarray) -> None:
        self._rows.update(self._places[ids], rows)

    def dense(self) -> np.ndarray:
        raise TypeError("the table has some rows alone")


class SparseFeatures(Features):
    is_sparse = True

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix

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


def row_chunks(rows: int, width: int, *tables: Matrix) -> Iterator[slice]:
    """Slices that cover the rows, a few million values at a time.

    After each, any of `tables` that is a large mapped file releases its pages.
    """
    step, maps = max(1, _CHUNK_VALUES // max(width, 1)), [*filter(None, map(_large_map, tables))]
    for start in range(0, rows, step):
        yield slice(start, start + step)
        for each in maps:
            each.madvise(mmap.MADV_DONTNEED)


def _large_map(table: Any) -> mmap.mmap | None:
    while isinstance(table, np.ndarray) and not isinstance(table.base, mmap.mmap):
        table = table.base
    # Under copy-on-write, the pages may hold what the file does not.
    if not isinstance(table, np.memmap) or table.mode == "c" or not hasattr(mmap, "MADV_DONTNEED"):
        return None
    return table.base if table.nbytes >= LARGE_TABLE else None  # type: ignore[return-value]


def is_quicker_sparse(values: int, shape: tuple[int, ...]) -> bool:
    """Whether a table with so many non-zero `values` trains quicker in CSR form."""
    cost = _VALUE_COST * int(values) + _ROW_COST * shape[0]
    return cost < shape[0] * shape[1] and values < 2**31  # kernels count entries in 32 bits


def compact(table: Any, room: Callable[..., np.ndarray] = np.empty) -> Matrix:
    """The table as float32, dense or CSR, whichever trains quicker.

    The choice depends on the values alone. `room(shape, dtype)` allocates a dense copy.
    """
    if issparse(table):
        table = scipy.sparse.csr_array(table, dtype=np.float32, copy=True)
        table.sum_duplicates()
        table.eliminate_zeros()
        return table if is_quicker_sparse(table.nnz, table.shape) else table.toarray()
    count = 0
    for part in row_chunks(*table.shape, table):
        count += int(np.count_nonzero(table[part]))
        if not is_quicker_sparse(count, table.shape):
            return _in_float32(table, room)
    parts = (np.asarray(table[part], np.float32) for part in row_chunks(*table.shape, table))
    return scipy.sparse.vstack([*map(scipy.sparse.csr_array, parts)], "csr")


def _in_float32(table: np.ndarray, room: Callable[..., np.ndarray]) -> np.ndarray:
    if table.dtype == np.float32 and table.flags.c_contiguous:
        return np.asarray(table)
    out = room(table.shape, np.float32)
    for part in row_chunks(*table.shape, table, out):
        out[part] = table[part]
    return out


def dense(table: Matrix) -> np.ndarray:
    return Features.of(table).dense()
