"""Blocks between two chosen sets of nodes: induced subgraphs and layer-wise samples."""

import numpy as np

from bench.kernels.jit import (
    NO_CAP,
    balanced_chunks,
    parallel,
    prange,
    prefetch,
    row_offsets,
    serial,
)
from bench.kernels.neighbours import number_nodes
from bench.sampling.batch import Block
from bench.sampling.graph import Graph, Propagation, read_only, scales

Selection = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def induced_subgraph(
    graph: Graph, nodes: np.ndarray, *, renormalise: bool = False, edge_ids: bool = False
) -> Block:
    """P among `nodes`, which are sorted and freed of repeats first.

    With `renormalise` the weights come from the degrees inside the subgraph.
    """
    nodes = np.sort(graph._ids(nodes))
    nodes = read_only(nodes[np.diff(nodes, prepend=-1) > 0], np.int64)
    selection = _selection(graph, nodes, nodes)
    if renormalise:
        row, column = scales(np.diff(selection[0]) - graph.P.loops, graph.model)
    else:
        row, column = graph.P.row[nodes], graph.P.column[nodes]
    return _assemble(graph, nodes, nodes, selection, row, column, edge_ids)


def restricted_block(
    graph: Graph, targets: np.ndarray, sources: np.ndarray, boost: np.ndarray
) -> Block:
    """P[targets, sources] for distinct `sources`, with column j multiplied by `boost[j]`.

    Sources that no target hears from are left out, so that their rows are never gathered.
    """
    targets, sources = graph._ids(targets), graph._ids(sources)
    column = (graph.P.column[sources] * boost).astype(np.float32)
    selection = _selection(graph, targets, sources)
    block = _assemble(graph, targets, sources, selection, graph.P.row[targets], column, False)
    block.sources = sources[number_nodes(sources[:0], block.indices, graph._scratch.local)]
    return block


def column_mass(graph: Graph, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns in which P[nodes] has an entry, and the sum of squares in each."""
    nodes = graph._ids(nodes)
    entries = int(graph.degree[nodes].sum()) + len(nodes)
    scratch = graph._scratch
    return _column_mass(graph.P, nodes, scratch.mass, scratch.slots(entries + 1))


def _selection(graph: Graph, targets: np.ndarray, sources: np.ndarray) -> Selection:
    """The block's indptr, and for each row where in `slots` its kept neighbours' ranks are."""
    scratch = graph._scratch
    offsets = row_offsets(graph.indptr, targets, NO_CAP, 0)
    slots = scratch.slots(offsets[-1] + 1)
    scratch.member[sources] = 1
    counts = _select(graph.P, targets, scratch.member, offsets, slots, balanced_chunks(offsets))
    has_loop = scratch.member[targets] * np.uint8(graph.P.loops)
    scratch.member[sources] = 0
    counts[1:] += has_loop
    return np.cumsum(counts), has_loop, offsets, slots


def _assemble(
    graph: Graph,
    targets: np.ndarray,
    sources: np.ndarray,
    selection: Selection,
    row: np.ndarray,
    column: np.ndarray,
    with_ids: bool,
) -> Block:
    indptr, local = selection[0], graph._scratch.local
    ids = np.empty(indptr[-1] if with_ids else 0, np.int64)
    local[sources] = np.arange(len(sources), dtype=np.int32)
    indices, weights = _fill(
        graph.P, targets, local, *selection, row, column, ids, balanced_chunks(indptr)
    )
    local[sources] = -1
    return Block(targets, sources, indptr, indices, weights, ids if with_ids else None)


@parallel
def _select(
    P: Propagation,
    targets: np.ndarray,
    member: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    chunks: np.ndarray,
) -> np.ndarray:
    indptr, indices = P.indptr, P.indices
    counts = np.zeros(len(targets) + 1, np.int64)
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            ahead = indptr[targets[min(i + 2, len(targets) - 1)]]
            for line in range(4):
                prefetch(indices, ahead + 16 * line)
            start = np.uint64(indptr[targets[i]])
            kept = np.uint64(offsets[i])
            for rank in range(np.uint64(offsets[i + 1] - offsets[i])):
                slots[kept] = rank
                kept += member[np.uint32(indices[start + rank])]
            counts[i + 1] = np.int64(kept) - offsets[i]
    return counts


@parallel
def _fill(
    P: Propagation,
    targets: np.ndarray,
    local: np.ndarray,
    indptr: np.ndarray,
    has_loop: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    row: np.ndarray,
    column: np.ndarray,
    edge_ids: np.ndarray,
    chunks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    starts, neighbours = P.indptr, P.indices
    indices = np.empty(indptr[-1], np.int32)
    weights = np.empty(indptr[-1], np.float32)
    with_ids = len(edge_ids) > 0
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            v, first, scale = targets[i], indptr[i], row[i]
            if has_loop[i]:
                indices[first], weights[first] = local[v], scale * column[local[v]]
                if with_ids:
                    edge_ids[first] = -1
                first += 1
            start, slot = starts[v], offsets[i]
            for j in range(indptr[i + 1] - first):
                edge = start + slots[np.uint64(slot + j)]
                source = local[np.uint32(neighbours[np.uint64(edge)])]
                indices[np.uint64(first + j)] = source
                weights[np.uint64(first + j)] = scale * column[np.uint32(source)]
                if with_ids:
                    edge_ids[np.uint64(first + j)] = edge
    return indices, weights


@serial
def _column_mass(
    P: Propagation, nodes: np.ndarray, mass: np.ndarray, found: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    count = 0
    for i, v in enumerate(nodes):
        ahead = P.indptr[nodes[min(i + 2, len(nodes) - 1)]]
        for line in range(4):
            prefetch(P.indices, ahead + 16 * line)
        square = P.row[v] * P.row[v]
        if P.loops:
            found[count] = v
            count += mass[v] == 0
            mass[v] += square
        for e in range(np.uint64(P.indptr[v]), np.uint64(P.indptr[v + 1])):
            u = np.uint32(P.indices[e])
            found[np.uint64(count)] = u
            count += mass[u] == 0
            mass[u] += square
    columns, totals = np.empty(count, np.int64), np.empty(count, np.float64)
    for i in range(count):
        u = np.uint32(found[i])
        columns[i], totals[i] = u, mass[u] * P.column[u] * P.column[u]
        mass[u] = 0
    return columns, totals
