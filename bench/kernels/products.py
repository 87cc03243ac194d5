"""Sparse times dense on the host."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from bench.graph.batch import Block
from bench.graph.features import Features, Matrix, compact, is_quicker_sparse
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
from bench.kernels.sparse_rows import entry_dots, propagate_entries

_SAMPLE_ROWS = 128
_LINE = 16  # float32 values in a cache line
_AHEAD = 8  # entries between a prefetch and its use


def propagate(graph: Graph, values: Matrix, nodes: np.ndarray | None = None) -> np.ndarray:
    """P @ values as a dense array, without building P.

    Args:
        graph: The graph, usually `self.graph`.
        values: A row for each node: dense, sparse or on disk.
        nodes: The rows to compute. By default all.
    """
    if getattr(values, "ndim", 2) != 2 or values.shape[0] != graph.num_nodes:
        raise ValueError(f"expected a matrix with {graph.num_nodes} rows, not shape {values.shape}")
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
    if len(edge_values):
        _propagate_weighted(P, edge_values, nodes, read_only(values, np.float32), out, chunks)
    else:
        _propagate(P, nodes, read_only(values, np.float32), out, chunks)


def renumbered(graph: Graph, order: np.ndarray) -> tuple[Propagation, np.ndarray]:
    """P and its edges' values, where `order[i]` is node i. A row's sum keeps its order."""
    P, indptr = graph._P, row_offsets(graph.indptr, graph._ids(order), NO_CAP, 0)
    indices, values = _renumber(P, graph._values, order, indptr)
    factors = (read_only(factor[order], np.float32) for factor in (P.row, P.column))
    edges = read_only(indptr, np.int64), read_only(indices, np.int32)
    return Propagation(*edges, next(factors), next(factors), P.loops), read_only(values, np.float32)


@serial
def _renumber(
    P: Propagation, values: np.ndarray, order: np.ndarray, indptr: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    places = np.empty(len(order), np.int32)
    for i, v in enumerate(order):
        places[v] = i
    indices, moved = np.empty(len(P.indices), np.int32), np.empty(len(values), np.float32)
    for i, v in enumerate(order):
        shift = indptr[i] - P.indptr[v]
        for e in range(P.indptr[v], P.indptr[v + 1]):
            indices[e + shift] = places[P.indices[e]]
            if len(values):
                moved[e + shift] = values[e]
    return indices, moved


def _propagate_pieces(graph: Graph, table: Features, nodes: np.ndarray, out: np.ndarray) -> None:
    """Each source's row is read once for many targets, and added to all that hear from it."""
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
    _sparse_product(indptr, indices, weights, values, out, balanced_chunks(indptr))
    return out


def sum_table_rows(block: Block, table: np.ndarray, out: np.ndarray) -> None:
    """`block @ table[block.sources]` without a gather; in a wider `out`, the targets' rows too."""
    columns = block.sources.astype(np.int32).take(block.indices)
    indptr, targets = read_only(block.indptr, np.int64), read_only(block.targets, np.int64)
    parts = out.reshape(len(out), out.shape[1] // table.shape[1], table.shape[1])
    weights = read_only(block.weights, np.float32)
    _sum_table_rows(indptr, columns, weights, targets, table, parts, balanced_chunks(indptr))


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


@inline
def _add_rows(
    total: np.ndarray,
    values: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    by_column: bool,
    start: int,
    stop: int,
) -> None:
    """Add weighted rows of `values` to `total`, four at a time to spare loads and stores."""
    width, final = values.shape[1], len(indices) - 1
    reach = min(width, 8 * _LINE)  # the hardware's prefetcher takes over on longer rows
    e = start
    while e + 4 <= stop:
        for ahead in range(e + _AHEAD, e + _AHEAD + 4):
            origin = indices[min(ahead, final)] * width
            for offset in range(0, reach, _LINE):
                prefetch(values, origin + offset)
        a, b = np.uint32(indices[e]), np.uint32(indices[e + 1])
        c, d = np.uint32(indices[e + 2]), np.uint32(indices[e + 3])
        if by_column:
            wa, wb, wc, wd = weights[a], weights[b], weights[c], weights[d]
        else:
            wa, wb, wc, wd = weights[e], weights[e + 1], weights[e + 2], weights[e + 3]
        for j in range(width):
            total[j] += (
                wa * values[a, j] + wb * values[b, j] + wc * values[c, j] + wd * values[d, j]
            )
        e += 4
    while e < stop:
        origin = indices[min(e + _AHEAD, final)] * width
        for offset in range(0, reach, _LINE):
            prefetch(values, origin + offset)
        a = np.uint32(indices[e])
        wa = weights[a] if by_column else weights[e]
        for j in range(width):
            total[j] += wa * values[a, j]
        e += 1


@parallel
def _sparse_product(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    chunks: np.ndarray,
) -> None:
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            total = out[i]
            for j in range(len(total)):
                total[j] = 0
            _add_rows(total, values, indices, weights, False, indptr[i], indptr[i + 1])


@parallel
def _sum_table_rows(
    indptr: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
    chunks: np.ndarray,
) -> None:
    width = table.shape[1]
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            total = out[i, 0]
            for j in range(width):
                total[j] = 0
            if out.shape[1] > 1:
                ahead = targets[min(i + 2, len(targets) - 1)] * width
                for offset in range(0, min(width, 8 * _LINE), _LINE):
                    prefetch(table, ahead + offset)
                own, row = out[i, 1], table[targets[i]]
                for j in range(width):
                    own[j] = row[j]
            _add_rows(total, table, columns, weights, False, indptr[i], indptr[i + 1])


@parallel
def _propagate(
    P: Propagation, nodes: np.ndarray, values: np.ndarray, out: np.ndarray, chunks: np.ndarray
) -> None:
    indptr, indices, row, column, loops = P
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            v, total = nodes[i], out[i]
            own = column[v] if loops else np.float32(0)
            for j in range(len(total)):
                total[j] = own * values[v, j]
            _add_rows(total, values, indices, column, True, indptr[v], indptr[v + 1])
            scale = row[v]
            for j in range(len(total)):
                total[j] *= scale


@parallel
def _propagate_weighted(
    P: Propagation,
    edge_values: np.ndarray,
    nodes: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    chunks: np.ndarray,
) -> None:
    indptr, indices, row, column, loops = P
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            v, total = nodes[i], out[i]
            own = row[v] * column[v] if loops else np.float32(0)
            for j in range(len(total)):
                total[j] = own * values[v, j]
            for e in range(indptr[v], indptr[v + 1]):
                prefetch(values, indices[min(e + _AHEAD, len(indices) - 1)] * len(total))
                u = np.uint32(indices[e])
                weight = row[v] * column[u] * edge_values[e]
                for j in range(len(total)):
                    total[j] += weight * values[u, j]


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
        for offset in range(0, min(table.shape[1], 8 * _LINE), _LINE):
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
