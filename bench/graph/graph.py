"""The graph as a method sees it: read-only, with no label and no held-out edge."""

import threading
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy.sparse import csr_array, issparse

from bench.errors import unknown
from bench.graph.sparse import Table, dense, entries_of
from bench.graph.validate import validate_arrays

Aggregation = Literal["gcn", "sage", "gin"]


class Propagation(NamedTuple):
    """P without a weight per edge: P_vu = row[v] * column[u] on edges, and on v = u if `loops`."""

    indptr: np.ndarray
    indices: np.ndarray
    row: np.ndarray
    column: np.ndarray
    loops: bool


def scales(degree: np.ndarray, model: str) -> tuple[np.ndarray, np.ndarray]:
    """The factors of P: D^-1/2 (A + I) D^-1/2 for `gcn`, D^-1 A for `sage`, and A for `gin`."""
    if model == "gcn":
        scale = (1 / np.sqrt(degree + 1.0)).astype(np.float32)
        return scale, scale
    ones = np.ones(len(degree), np.float32)
    return (1 / np.maximum(degree, 1)).astype(np.float32) if model == "sage" else ones, ones


def edge_list(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Each undirected edge once, as an (E, 2) array with the smaller end first."""
    rows = np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))
    upper = rows < indices
    return np.stack([rows[upper], indices[upper]], axis=1)


def read_only(array: np.ndarray, dtype: type) -> np.ndarray:
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def _read_only_table(features: Table) -> Table:
    if not issparse(features):
        return read_only(features, np.float32)
    table = csr_array(features, dtype=np.float32)
    table.check_format(full_check=True)
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    table.indptr, table.indices, table.data = entries_of(table)
    return table


class Scratch(threading.local):
    """A thread's per-node tables. Kernels leave them clean, so that no batch pays for all N."""

    def __init__(self, num_nodes: int) -> None:
        self.local = np.full(num_nodes, -1, np.int32)
        self.member = np.zeros(num_nodes // 64 + 1, np.uint64)  # bits, to fit the fastest cache
        self.mass = np.zeros(num_nodes, np.float32)
        self._slots = np.empty(0, np.int32)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Scratch, (len(self.local),)

    def slots(self, count: int) -> np.ndarray:
        if len(self._slots) < count:
            self._slots = np.empty(count + count // 2, np.int32)
        return self._slots[:count]


class Graph:
    """An undirected graph as sorted CSR rows without self loops, and its features.

    The neighbours of v are `indices[indptr[v]:indptr[v + 1]]`. Several threads may sample at once.

    Args:
        indptr, indices: The CSR rows, with each edge in both directions.
        features: A row for each node, as an array or a SciPy matrix.
        model: Whose aggregation `P` is: `gcn`, `sage` (the mean) or `gin` (the sum).

    Attributes:
        compact_features: `features`, or a SciPy CSR array where they are kept sparse.

    Raises:
        BadInput: If the arrays are not all that.
    """

    def __init__(
        self, indptr: np.ndarray, indices: np.ndarray, features: Table, model: str = "gcn"
    ) -> None:
        if model not in get_args(Aggregation):
            raise unknown("aggregation", model, get_args(Aggregation))
        features = features if issparse(features) else np.asarray(features)
        validate_arrays(np.asarray(indptr), np.asarray(indices), features)
        self.indptr = read_only(indptr, np.int64)
        self.indices = read_only(indices, np.int32)
        self.compact_features = _read_only_table(features)
        self.degree = read_only(np.diff(indptr), np.int64)
        self.num_nodes = len(indptr) - 1
        self.num_edges = len(indices) // 2
        self.model = model
        row, column = (read_only(scale, np.float32) for scale in scales(self.degree, model))
        self.P = Propagation(self.indptr, self.indices, row, column, model == "gcn")

    @cached_property
    def features(self) -> np.ndarray:
        """A dense row for each node. Sparse features are made dense when this is first read."""
        return read_only(dense(self.compact_features), np.float32)

    def edges(self) -> np.ndarray:
        """Each undirected edge once, as an (E, 2) array with the smaller end first."""
        return edge_list(self.indptr, self.indices)

    @cached_property
    def _scratch(self) -> Scratch:
        return Scratch(self.num_nodes)

    def _ids(self, nodes: np.ndarray, dtype: type = np.int64) -> np.ndarray:
        """Kernels check no bounds, and -1 would silently mean the last node."""
        ids = np.asarray(nodes)  # checked before it is narrowed, which could wrap an id around
        if ids.ndim != 1 or (len(ids) and ids.dtype == bool):
            raise IndexError(f"node ids should be a vector, not {ids.dtype} of shape {ids.shape}")
        if len(ids) and not 0 <= ids.min() <= ids.max() < self.num_nodes:
            raise IndexError(
                f"node ids run from {ids.min()} to {ids.max()}, outside 0 to {self.num_nodes - 1}"
            )
        return read_only(ids, dtype)
