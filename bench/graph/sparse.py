"""When a table of features is kept sparse, and going between its two forms."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import issparse

# A float32 array, or a SciPy CSR array of float32 with sorted rows.
Table = Any

_CHUNK_VALUES = 1 << 22
# In a training step, a stored value and a sparse row cost about this many dense values.
_VALUE_COST, _ROW_COST = 7, 128


def row_chunks(rows: int, width: int) -> Iterator[slice]:
    step = max(1, _CHUNK_VALUES // max(width, 1))
    return (slice(start, start + step) for start in range(0, rows, step))


def is_quicker_sparse(values: int, shape: tuple[int, ...]) -> bool:
    """`values` counts those that are not zero."""
    cost = _VALUE_COST * int(values) + _ROW_COST * shape[0]
    return cost < shape[0] * shape[1] and values < 2**31  # kernels count entries in 32 bits


def compact(table: Any) -> Table:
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


def dense(table: Table) -> np.ndarray:
    return table.toarray() if issparse(table) else table


def entries_of(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`indptr`, `indices` and the values, each of the one type that kernels are compiled for."""
    types = {"indptr": np.int32, "indices": np.int32, "data": np.float32}
    indptr, indices, values = (
        np.asarray(getattr(table, k), kind).view() for k, kind in types.items()
    )
    for array in (indptr, indices, values):
        array.flags.writeable = False
    return indptr, indices, values
