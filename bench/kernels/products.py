"""Sparse times dense on the host."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from bench.graph.batch import Block
from bench.graph.features import Features, Matrix, compact, dense, is_quicker_sparse
from bench.graph.graph import Graph, Propagation, read_only
from bench.kernels.edges import transpose
from bench.kernels.jit import (
    NO_CAP,
    balanced_chunks,
    inline,
    parallel,
    prange,
    prefetch,
    row_offsets,
    serial,
)
from bench.kernels.neighbours import full_block
from bench.kernels.panels import power_in_panels, suits_panels
from bench.kernels.row_sums import LINE, sum_rows
from bench.kernels.sparse_rows import entry_dots, propagate_entries

_SAMPLE_ROWS = 128


def propagate(graph: Graph, values: Matrix, nodes: np.ndarray | None = None) -> np.ndarray:
    """P @ values as a dense array, without building P.

    Args:
        graph: The graph, usually `self.graph`.
        values: A row for each node: dense, sparse or on disk.
        nodes: The rows to compute. By default all.
    """
    if getattr(values, "ndim", 2) != 2 or values.shape[0] != graph.num_nodes:
        raise ValueError(f"expected a matrix with {graph.num_nodes} rows, not shape {values.shape}")
    if nodes is None and suits_panels(graph, values):
        return power_in_panels(graph, values, 1)
    nodes = graph._ids(np.arange(graph.num_nodes) if nodes is None else nodes)
    out = np.empty((len(nodes), values.shape[1]), np.float32)
    table = Features.of(values)
    if not table.is_whole:
        _propagate_pieces(graph, table, nodes, out)
    elif table.is_sparse:
        indptr, indices, entries = table.arrays()
        chunks = balanced_chunks(row_offsets(graph.indptr, nodes, NO_CAP, 1))
        propagate_entries(graph._P, graph._values, nodes, indptr, indices, entries, out, chunks)
    else:
        propagate_dense(graph._P, graph._values, nodes, values, out)
    return out


def propagate_dense(
    P: Propagation, edge_values: np.ndarray, nodes: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """`out[:] = (P @ values)[nodes]`. Without weights, `edge_values` is empty."""
    chunks = balanced_chunks(row_offsets(P.indptr, nodes, NO_CAP, 1))
    weights = edge_values if len(edge_values) else None
    _propagate(P, weights, nodes, read_only(values, np.float32), out, chunks)


def power_times(graph: Graph, values: Matrix, hops: int) -> np.ndarray:
    """P^hops @ values as a dense array."""
    if hops and suits_panels(graph, values):
        return power_in_panels(graph, values, hops)
    for _ in range(hops):
        values = propagate(graph, values)
    return dense(values)


def _propagate_pieces(graph: Graph, table: Features, nodes: np.ndarray, out: np.ndarray) -> None:
    """`propagate` for a table read in pieces, each source's row once for many targets."""
    distinct, firsts, copies = np.unique(nodes, return_index=True, return_inverse=True)
    offsets = row_offsets(graph.indptr, distinct, NO_CAP, 1)[:-1]
    out[:] = 0
    for part in np.split(np.arange(len(distinct)), np.flatnonzero(np.diff(offsets >> 23)) + 1):
        block = full_block(graph, distinct[part])
        sources, entries = block.sources, (block.indptr, block.indices, block.weights)
        indptr, rows, weights = transpose(*entries, len(sources))
        del block, entries
        rows, every = firsts[part].astype(np.int32)[rows], np.arange(len(sources))
        for positions, values in table.pieces(sources):
            _add_to_targets(indptr, rows, weights, every[positions], values, out)
    repeats = np.flatnonzero(firsts[copies] != np.arange(len(nodes)))
    out[repeats] = out[firsts[copies[repeats]]]


@serial
def _add_to_targets(
    indptr: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    sources: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    for i, source in enumerate(sources):
        row = values[i]
        for e in range(indptr[source], indptr[source + 1]):
            total, weight = out[rows[e]], weights[e]
            for j in range(len(row)):
                total[j] += weight * row[j]


def propagate_compact(graph: Graph, values: Matrix) -> Matrix:
    """P @ values, which stays sparse if they are and a sample of its rows says that is quicker."""
    if not Features.of(values).is_sparse:
        return propagate(graph, values)
    count, width = values.shape
    some = np.random.default_rng(0).integers(count, size=min(count, _SAMPLE_ROWS))
    filled = int(np.count_nonzero(propagate(graph, values, some)))
    if not is_quicker_sparse(filled, (len(some), width)):
        return propagate(graph, values)
    P = graph._P
    weights = P.column[P.indices] * graph._values[:-1] if graph.weighted else P.column[P.indices]
    adjacency = csr_array((weights, P.indices, P.indptr), (count, count))
    adjacency = adjacency + diags_array(P.column) if P.loops else adjacency
    return compact(diags_array(P.row) @ adjacency @ values)


def sparse_product(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> np.ndarray:
    out = np.empty((len(indptr) - 1, values.shape[1]), np.float32)
    _sparse_product(indptr, indices, weights, values, None, out, balanced_chunks(indptr))
    return out


def sum_table_rows(block: Block, table: np.ndarray, out: np.ndarray) -> None:
    """`block @ table[block.sources]` without a gather; in a wider `out`, the targets' rows too."""
    columns = block.sources.astype(np.int32).take(block.indices)
    indptr, targets = read_only(block.indptr, np.int64), read_only(block.targets, np.int64)
    own_rows = targets if out.shape[1] > table.shape[1] else None
    weights = read_only(block.weights, np.float32)
    _sparse_product(indptr, columns, weights, table, own_rows, out, balanced_chunks(indptr))


def row_dots(graph: Graph, nodes: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """`graph.features[nodes] @ vector`, without gathering the rows.

    Args:
        graph: The graph, usually `self.graph`.
        nodes: The rows of the features.
        vector: A number for each feature.
    """
    table = graph._features
    if vector.shape != table.shape[1:]:
        raise ValueError(f"expected {table.shape[1]} values, not shape {vector.shape}")
    ids, vector = graph._ids(nodes), read_only(vector, np.float32)
    if table.is_sparse:
        indptr, indices, entries = table.arrays()
        return entry_dots(indptr, indices, entries, ids, vector)
    if table.is_whole:
        return _row_dots(table.dense(), ids, vector)
    dots = np.empty(len(ids), np.float32)
    for positions, rows in table.pieces(ids):
        every = read_only(np.arange(len(rows)), np.int64)
        dots[positions] = _row_dots(read_only(rows, np.float32), every, vector)
    return dots


@parallel
def _sparse_product(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    own_rows: np.ndarray | None,
    out: np.ndarray,
    chunks: np.ndarray,
) -> None:
    """Write a CSR matrix times `values` to `out`, and any `own_rows` of `values` beside it."""
    width = values.shape[1]
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            at = i * out.shape[1]
            sum_rows(values, indices, weights, None, indptr[i], indptr[i + 1], out, at)
            if own_rows is not None:
                sum_rows(values, own_rows, None, None, i, i + 1, out, at + width)


@parallel
def _propagate(
    P: Propagation,
    edge_values: np.ndarray | None,
    nodes: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    chunks: np.ndarray,
) -> None:
    indptr, indices, row, column, loops = P
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            v, width = np.uint64(nodes[i]), values.shape[1]
            start, stop = indptr[nodes[i]], indptr[nodes[i] + 1]
            sum_rows(values, indices, edge_values, column, start, stop, out, i * width)
            own, scale = column[v] if loops else np.float32(0), row[v]
            for j in range(width):
                out[i, j] = scale * (out[i, j] + own * values[v, j])


@inline
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = np.float32(0)
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@parallel
def _row_dots(table: np.ndarray, ids: np.ndarray, vector: np.ndarray) -> np.ndarray:
    dots = np.empty(len(ids), np.float32)
    for i in prange(len(ids)):
        origin = ids[np.minimum(np.int64(i) + 2, len(ids) - 1)] * table.shape[1]
        for offset in range(0, min(table.shape[1], 8 * LINE), LINE):
            prefetch(table, origin + offset)
        dots[i] = _dot(table[ids[i]], vector)
    return dots


@parallel
def pair_dots(
    left: np.ndarray, right: np.ndarray, left_ids: np.ndarray, right_ids: np.ndarray
) -> np.ndarray:
    dots = np.empty(len(left_ids), np.float32)
    for i in prange(len(left_ids)):
        dots[i] = _dot(left[left_ids[i]], right[right_ids[i]])
    return dots
