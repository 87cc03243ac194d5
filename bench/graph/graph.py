"""The graph as a method sees it: read-only, with no label and no held-out edge."""

import threading
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from scipy.sparse import csr_array, issparse

from bench.errors import ContractError, unknown
from bench.graph.edge_table import EdgeTable, NodeTypes, sums_of
from bench.graph.features import Features, Matrix
from bench.graph.validate import validate_arrays, validate_weights

Aggregation = Literal["gcn", "sage", "gin", "rgcn"]


class Propagation(NamedTuple):
    """P without a weight per edge: P_vu = row[v] * column[u] on edges, and on v = u if `loops`."""

    indptr: np.ndarray
    indices: np.ndarray
    row: np.ndarray
    column: np.ndarray
    loops: bool


class _WeightedPropagation:
    """A weighted graph's `P`, which raises if it is read as two factors a node."""

    def __init__(self, P: Propagation) -> None:
        self.indptr, self.indices, self.loops = P.indptr, P.indices, P.loops

    def _refuse(self, *_: object) -> Any:
        raise ContractError(
            "it reads P as two factors a node, and this graph's P has a weight for each edge; "
            'use graph.factors(), or declare graphs = ("directed",)'
        )

    row = column = property(_refuse)
    __iter__ = __getitem__ = _refuse


def scales(degree: np.ndarray, model: str) -> tuple[np.ndarray, np.ndarray]:
    """The factors of P: D^-1/2 (A + I) D^-1/2 for `gcn`, A for `gin`, and else D^-1 A."""
    if model == "gcn":
        scale = (1 / np.sqrt(degree + 1.0)).astype(np.float32)
        return scale, scale
    ones = np.ones(len(degree), np.float32)
    return ones if model == "gin" else (1 / (degree + (degree == 0))).astype(np.float32), ones


def edge_list(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Each undirected edge once, as an (E, 2) array with the smaller end first."""
    rows = np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))
    upper = rows < indices
    return np.stack([rows[upper], indices[upper]], axis=1)


def read_only(array: np.ndarray, dtype: type) -> np.ndarray:
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def _read_only_features(features: Matrix) -> Features:
    if isinstance(features, Features):
        return features
    if not issparse(features):
        return Features.of(read_only(features, np.float32))
    table = csr_array(features, dtype=np.float32)
    table.check_format(full_check=True)
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    table.indptr, table.indices, table.data = Features.of(table).arrays()
    return Features.of(table)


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
    """A graph as sorted CSR rows without self loops, and its features.

    Node v hears from `indices[indptr[v]:indptr[v + 1]]`, each of which is there once. Nodes and
    edges of all types share these rows. Several threads may sample at once.

    Args:
        indptr, indices: The CSR rows.
        features: A row for each node, as an array or a SciPy matrix.
        model: Whose aggregation `P` is: `gcn`, `sage` (the mean), `gin` (the sum) or `rgcn` (a
            mean for each relation, added up).
        directed: Without it, each edge is there in both directions, with one weight.
        weights: A positive number for each of `indices`.

    Attributes:
        compact_features: `features`, or a SciPy CSR array where they are kept sparse, or
            `DiskFeatures` under features=disk.
        num_nodes, num_edges: An undirected edge counts once.
        P: The model's normalisation. P_vu is `P.row[v] * P.column[u]` on an edge, and for u = v if
            `P.loops`. On a weighted graph, use `factors()`.
        degree, weighted_degree: The number of a row's entries, and the sum of their weights.
        weighted: Whether P has a factor for each entry, from weights or from `rgcn`'s means.
        symmetric: Whether P is its own transpose.

    Raises:
        BadInput: If the arrays are not all that.
    """

    def __init__(
        self,
        indptr: np.ndarray,
        indices: np.ndarray,
        features: Matrix,
        model: str = "gcn",
        *,
        directed: bool = False,
        weights: np.ndarray | None = None,
        _edges: EdgeTable | None = None,
        _node_types: NodeTypes | None = None,
    ) -> None:
        if model not in get_args(Aggregation):
            raise unknown("aggregation", model, get_args(Aggregation))
        if not (issparse(features) or isinstance(features, Features)):
            features = np.asarray(features)
        validate_arrays(np.asarray(indptr), np.asarray(indices), features, directed)
        self.indptr = read_only(indptr, np.int64)
        self.indices = read_only(indices, np.int32)
        self._features = _read_only_features(features)
        self.degree = self.weighted_degree = read_only(np.diff(indptr), np.int64)
        self.num_nodes = len(indptr) - 1
        self.num_edges = len(indices) if directed else len(indices) // 2
        self.model, self.directed = model, directed
        self.symmetric = not directed and model in ("gcn", "gin")
        if weights is not None:
            weights = np.asarray(weights)
            validate_weights(self.indptr, self.indices, weights, directed)
            self.weighted_degree = read_only(sums_of(weights, self.indptr), np.float64)

        self._edges, self._node_types = _edges, _node_types
        self._by_relation = model == "rgcn" and _edges is not None
        row, column = scales(self.weighted_degree, "gin" if self._by_relation else model)
        if _edges is not None:  # what each of the user's edges adds to its entry
            self._edge_parts = _edges.weights
            if self._by_relation:
                everything = np.arange(len(_edges.types))
                self._edge_parts = _edges.means(everything, _edges.starts[self.indptr])
                weights = sums_of(self._edge_parts, _edges.starts)
        self.weighted, self._weights_were_read = weights is not None, False
        # A self loop has the edge id -1, which lands in the spare last slot.
        self._values = read_only(
            np.empty(0) if weights is None else np.append(weights, 1), np.float32
        )
        row, column = read_only(row, np.float32), read_only(column, np.float32)
        self._P = Propagation(self.indptr, self.indices, row, column, model == "gcn")
        self.P: Any = _WeightedPropagation(self._P) if self.weighted else self._P
        self._tracks_edges = self.weighted or _edges is not None  # every block then has edge ids
        self._has_details = _edges is not None or _node_types is not None
        # A method may still mark its blocks as symmetric, so the harness clears that.
        self._defies_symmetry = directed or model == "rgcn"

    @property
    def compact_features(self) -> Matrix:
        return self._features.matrix

    @cached_property
    def features(self) -> np.ndarray:
        """A dense row for each node. Sparse features, or those on disk, are expanded once."""
        return read_only(self._features.dense(), np.float32)

    def factors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The arrays `row`, `column` and `values` that make up P.

        Its entry e, from u to v, is `row[v] * column[u] * values[e]`.

        `values` is empty unless the graph is `weighted`. A self loop has the first two alone.
        """
        self._weights_were_read = True
        return self._P.row, self._P.column, self._values[:-1]

    def edges(self) -> np.ndarray:
        """Each edge once, as an (E, 2) array: source first, or else the smaller end first."""
        if not self.directed:
            return edge_list(self.indptr, self.indices)
        targets = np.repeat(np.arange(self.num_nodes, dtype=np.int32), self.degree)
        return np.stack([self.indices, targets], axis=1)

    @property
    def _has_featureless_types(self) -> bool:
        return self._node_types is not None and bool(self._node_types.featureless)

    @property
    def _sizes(self) -> tuple[int, int, int]:
        """The number of relations, of node types and of an edge's attributes."""
        types = 1 if self._node_types is None else len(self._node_types.starts) - 1
        if self._edges is None:
            return 1, types, 0
        return self._edges.num_relations, types, self._edges.attributes.shape[1]

    @cached_property
    def _scratch(self) -> Scratch:
        return Scratch(self.num_nodes)

    def _ids(self, nodes: np.ndarray, dtype: type = np.int64) -> np.ndarray:
        """Node ids as a checked, read-only vector. Kernels check no bounds, and -1 would wrap."""
        ids = np.asarray(nodes)  # checked before it is narrowed, which could wrap an id around
        if ids.ndim != 1 or (len(ids) and ids.dtype == bool):
            raise IndexError(f"node ids should be a vector, not {ids.dtype} of shape {ids.shape}")
        if len(ids) and not 0 <= ids.min() <= ids.max() < self.num_nodes:
            raise IndexError(
                f"node ids run from {ids.min()} to {ids.max()}, outside 0 to {self.num_nodes - 1}"
            )
        return read_only(ids, dtype)
