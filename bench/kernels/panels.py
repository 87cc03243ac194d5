"""Powers of P times a wide table, a few columns at a time.

A row is read once for each of its node's edges. A panel of all rows and a few columns stays in the
processor's cache, so only the first of those reads goes to memory.
"""

import numpy as np

from bench.graph.features import Matrix
from bench.graph.graph import Graph, Propagation, read_only
from bench.kernels.clusters import propagate_labels
from bench.kernels.jit import NO_CAP, balanced_chunks, parallel, prange, prefetch, row_offsets
from bench.kernels.row_sums import LINE, sum_rows

_CACHE_BYTES = 1 << 25  # a usual last level; fixed, so that every machine rounds alike
_LEAST_DEGREE = 16  # below it, copying into panels costs more than they save
_REORDERED_COLUMNS = 192  # over all hops, from which numbering the nodes by cluster pays
_CLUSTER_NODES, _SWEEPS, _VOTERS = 4096, 3, 16
_ROWS_AHEAD = 16


def suits_panels(graph: Graph, values: Matrix) -> bool:
    """Whether the table is too large for the cache, and its narrowest panel is not by much."""
    return (
        isinstance(values, np.ndarray)
        and len(graph.indices) >= _LEAST_DEGREE * graph.num_nodes
        and values.shape[1] >= 2 * LINE
        and 4 * values.size > _CACHE_BYTES // 2
        and 4 * LINE * graph.num_nodes <= 2 * _CACHE_BYTES
    )


def power_in_panels(graph: Graph, values: np.ndarray, hops: int) -> np.ndarray:
    """P^hops @ values. A panel takes all the hops before the next is filled."""
    values, (count, columns) = read_only(values, np.float32), values.shape
    P, edge_values, order = graph._P, graph._values, np.arange(count)
    # The copy of the edges is never larger than the table.
    if hops * columns >= _REORDERED_COLUMNS and len(P.indices) <= values.size:
        labels = propagate_labels(P.indptr, P.indices, order, 0, _CLUSTER_NODES, _SWEEPS, _VOTERS)
        order = np.argsort(labels, kind="stable")
        P, edge_values = renumbered(graph, order)
    weights, chunks = edge_values if graph.weighted else None, balanced_chunks(P.indptr)

    width = 2 * LINE if 8 * LINE * count <= _CACHE_BYTES and columns >= 4 * LINE else LINE
    room = np.empty(2 * count * width + LINE, np.float32)
    skip = -room.ctypes.data // room.itemsize % LINE  # so that rows start with a cache line
    panel, spare = room[skip : skip + 2 * count * width].reshape(2, count, width)
    out, everyone = np.empty(values.shape, np.float32), np.arange(count)
    between = read_only(P.row * P.column, np.float32)
    for start in range(0, columns, width):
        first = min(start, columns - width)
        _fill(values, order, first, P.column, panel)
        for _ in range(hops - 1):
            _hop(P, weights, panel, between, spare, everyone, 0, chunks)
            panel, spare = spare, panel
        _hop(P, weights, panel, P.row, out, order, first, chunks)
    return out


@parallel
def _fill(
    values: np.ndarray, order: np.ndarray, first: int, column: np.ndarray, panel: np.ndarray
) -> None:
    """Copy columns from `first` into a panel, times P's column factors, so that a hop only adds."""
    for i in prange(len(panel)):
        later = order[np.minimum(np.int64(i) + _ROWS_AHEAD, len(order) - 1)]
        for offset in range(0, panel.shape[1] + 1, LINE):
            prefetch(values, later * values.shape[1] + first + offset)
        v, factor = np.uint64(order[i]), column[i]
        for j in range(panel.shape[1]):
            panel[i, j] = factor * values[v, np.uint64(first + j)]


@parallel
def _hop(
    P: Propagation,
    edge_values: np.ndarray | None,
    panel: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
    order: np.ndarray,
    first: int,
    chunks: np.ndarray,
) -> None:
    """Multiply a panel by P. Row i's sum times `factors[i]` goes to `out[order[i], first:]`."""
    indptr, indices, _, _, loops = P
    own = np.float32(loops)
    for chunk in prange(len(chunks) - 1):
        total = np.empty(panel.shape[1], np.float32)
        for i in range(chunks[chunk], chunks[chunk + 1]):
            later = order[min(i + 2, len(order) - 1)]
            for offset in range(0, len(total) + 1, LINE):
                prefetch(out, later * out.shape[1] + first + offset)
            sum_rows(panel, indices, edge_values, None, indptr[i], indptr[i + 1], total, 0)
            v, factor, mine = np.uint64(order[i]), factors[i], np.uint64(i)
            for j in range(len(total)):
                out[v, np.uint64(first + j)] = factor * (total[j] + own * panel[mine, j])


def renumbered(graph: Graph, order: np.ndarray) -> tuple[Propagation, np.ndarray]:
    """P and its edges' values, where `order[i]` is node i. A row's sum keeps its order."""
    P, indptr = graph._P, row_offsets(graph.indptr, graph._ids(order), NO_CAP, 0)
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    indices, values = _renumber(P, graph._values, order, places, indptr, balanced_chunks(indptr))
    factors = (read_only(factor[order], np.float32) for factor in (P.row, P.column))
    edges = read_only(indptr, np.int64), read_only(indices, np.int32)
    return Propagation(*edges, next(factors), next(factors), P.loops), read_only(values, np.float32)


@parallel
def _renumber(
    P: Propagation,
    values: np.ndarray,
    order: np.ndarray,
    places: np.ndarray,
    indptr: np.ndarray,
    chunks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    starts, neighbours = P.indptr, P.indices
    indices, moved = np.empty(len(neighbours), np.int32), np.empty(len(values), np.float32)
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            later = order[min(i + 2, len(order) - 1)]
            for e in range(starts[later], min(starts[later + 1], starts[later] + 256), LINE):
                prefetch(neighbours, e)
            shift = starts[order[i]] - indptr[i]
            for e in range(indptr[i], indptr[i + 1]):
                indices[np.uint64(e)] = places[np.uint32(neighbours[np.uint64(e + shift)])]
            for e in range(indptr[i], indptr[i + 1] if len(values) else 0):
                moved[e] = values[e + shift]
    return indices, moved
