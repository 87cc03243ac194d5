"""Blocks between two chosen sets of nodes: induced subgraphs and layer-wise samples."""

from typing import NamedTuple

import numpy as np

from bench.graph.batch import Block
from bench.graph.graph import Graph, Propagation, read_only, scales
from bench.kernels.edge_weights import renormalised, with_edge_weights
from bench.kernels.edges import number_nodes
from bench.kernels.jit import (
    NO_CAP,
    balanced_chunks,
    inline,
    lowest_bit,
    parallel,
    prange,
    prefetch,
    row_offsets,
    serial,
)

_TINY = np.float32(1e-30)


class Selection(NamedTuple):
    """The entries of P that lie between two sets of nodes.

    Row i has `indptr[i + 1] - indptr[i]` of them, listed from `starts[i]` in the scratch. Each has
    a position among the sources, and a rank in its row of the graph (-1 for a loop).
    """

    indptr: np.ndarray
    starts: np.ndarray
    positions: np.ndarray
    ranks: np.ndarray


def induced_subgraph(
    graph: Graph, nodes: np.ndarray, *, renormalise: bool = False, edge_ids: bool = False
) -> Block:
    """P among some nodes, as a block whose targets are its sources.

    Args:
        graph: The graph, usually `self.graph`.
        nodes: They are sorted, and repeats are dropped.
        renormalise: Take the weights from the degrees inside the subgraph.
        edge_ids: Fill in the block's `edge_ids`.
    """
    nodes = np.sort(graph._ids(nodes))
    nodes = read_only(nodes[np.diff(nodes, prepend=-1) > 0], np.int64)
    selection, column = _selection(graph, nodes, nodes, np.ones(len(nodes)))
    if renormalise:
        row, column = scales(np.diff(selection.indptr) - graph._P.loops, graph.model)
    else:
        row = graph._P.row[nodes]
    chunks, edge_ids = balanced_chunks(selection.indptr), edge_ids or graph._tracks_edges
    indices, weights, ids = _fill(graph.indptr, nodes, *selection, row, column, edge_ids, chunks)
    block = Block(nodes, nodes, selection.indptr, indices, weights, ids if edge_ids else None)
    return renormalised(graph, block) if renormalise else with_edge_weights(graph, block)


def restricted_block(
    graph: Graph, targets: np.ndarray, sources: np.ndarray, boost: np.ndarray
) -> Block:
    """P[targets, sources] with scaled columns, for a layer-wise sampler.

    A source without an entry is left out, so that its features are never gathered.

    Args:
        graph: The graph, usually `self.graph`.
        targets: The rows.
        sources: The columns. The boosts of a repeated one add up.
        boost: A factor for each of `sources`.
    """
    targets, sources = graph._ids(targets), graph._ids(sources)
    if np.shape(boost) != sources.shape:
        raise ValueError(f"boost should have a value for each of the {len(sources)} sources")
    selection, column = _selection(graph, targets, sources, boost)
    row, chunks = graph._P.row[targets], balanced_chunks(selection.indptr)
    with_ids = graph._tracks_edges
    indices, weights, ids = _fill(graph.indptr, targets, *selection, row, column, with_ids, chunks)
    used = number_nodes(sources[:0], indices, np.full(len(sources), -1, np.int32))
    parts = selection.indptr, indices, weights, ids if with_ids else None
    return with_edge_weights(graph, Block(targets, sources[used], *parts))


def column_mass(graph: Graph, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squared column norms of some rows of P.

    Args:
        graph: The graph, usually `self.graph`.
        nodes: The rows.

    Returns:
        The sorted columns that have an entry, and the sum of squares in each.
    """
    nodes, scratch = graph._ids(nodes), graph._scratch
    entries = int(graph.degree[nodes].sum()) + len(nodes)
    found = scratch.slots(min(entries, graph.num_nodes) + 1)
    # Once the rows hold this many entries, one sweep is cheaper than noting each new column.
    sweeping = 4 * entries > graph.num_nodes
    found = found[: _add_squares(graph._P, graph._values, nodes, scratch.mass, found, sweeping)]
    if not sweeping:
        found.sort()
    return _collect_mass(found, scratch.mass, graph._P.column)


def _selection(
    graph: Graph, targets: np.ndarray, sources: np.ndarray, boost: np.ndarray
) -> tuple[Selection, np.ndarray]:
    """The entries that stay, and each source's boosted factor of P."""
    member, local = graph._scratch.member, graph._scratch.local
    offsets = row_offsets(graph.indptr, targets, NO_CAP, 1)
    positions, ranks = graph._scratch.slots(2 * offsets[-1]).reshape(2, offsets[-1])
    column = _mark(sources, read_only(boost, np.float64), graph._P.column, member, local)
    try:
        chunks = balanced_chunks(offsets)
        counts, starts = _select(
            graph._P, targets, member, local, offsets, positions, ranks, chunks
        )
    finally:
        _unmark(sources, member, local)
    return Selection(np.cumsum(counts), starts, positions, ranks), column


@serial
def _mark(
    sources: np.ndarray, boost: np.ndarray, scale: np.ndarray, member: np.ndarray, local: np.ndarray
) -> np.ndarray:
    column = np.zeros(len(sources), np.float32)
    for j, u in enumerate(sources):
        ahead = sources[min(j + 16, len(sources) - 1)]
        prefetch(local, ahead)
        prefetch(scale, ahead)
        member[u >> 6] |= np.uint64(1) << np.uint64(u & 63)
        local[u] = j
    for j, u in enumerate(sources):
        column[local[u]] += boost[j] * scale[u]
    return column


@serial
def _unmark(sources: np.ndarray, member: np.ndarray, local: np.ndarray) -> None:
    for u in sources:
        member[u >> 6], local[u] = 0, -1


@inline
def _has(member: np.ndarray, node: int) -> np.uint64:
    place = np.uint64(np.uint32(node))
    return (member[place >> np.uint64(6)] >> (place & np.uint64(63))) & np.uint64(1)


@inline
def _prefetch_rows(indptr: np.ndarray, indices: np.ndarray, nodes: np.ndarray, i: int) -> None:
    """Start loading the rows after `nodes[i]`, which are too scattered for the hardware."""
    prefetch(indptr, nodes[min(i + 8, len(nodes) - 1)])
    v = nodes[min(i + 2, len(nodes) - 1)]
    for offset in range(indptr[v], min(indptr[v + 1], indptr[v] + 256), 16):
        prefetch(indices, offset)


@parallel
def _select(
    P: Propagation,
    targets: np.ndarray,
    member: np.ndarray,
    local: np.ndarray,
    offsets: np.ndarray,
    positions: np.ndarray,
    ranks: np.ndarray,
    chunks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    indptr, indices, loops = P.indptr, P.indices, P.loops
    counts, starts = np.zeros(len(targets) + 1, np.int64), np.empty(len(targets), np.int64)
    for chunk in prange(len(chunks) - 1):
        kept = np.uint64(offsets[chunks[chunk]])
        for i in range(chunks[chunk], chunks[chunk + 1]):
            _prefetch_rows(indptr, indices, targets, i)
            v, starts[i] = targets[i], kept
            if loops and _has(member, v):
                positions[kept], ranks[kept] = local[v], -1
                kept += np.uint64(1)
            start, degree = np.uint64(indptr[v]), np.uint64(indptr[v + 1] - indptr[v])
            # Few neighbours are members. Noting them as bits needs no branch and no store.
            for base in range(np.uint64(0), degree, np.uint64(64)):
                hits, origin = np.uint64(0), start + base
                for bit in range(min(np.uint64(64), degree - base)):
                    hits |= _has(member, indices[origin + bit]) << bit
                while hits:
                    bit = lowest_bit(hits)
                    positions[kept] = local[np.uint32(indices[origin + bit])]
                    ranks[kept] = base + bit
                    kept += np.uint64(1)
                    hits &= hits - np.uint64(1)
            counts[i + 1] = np.int64(kept) - starts[i]
    return counts, starts


@parallel
def _fill(
    graph_indptr: np.ndarray,
    targets: np.ndarray,
    indptr: np.ndarray,
    starts: np.ndarray,
    positions: np.ndarray,
    ranks: np.ndarray,
    row: np.ndarray,
    column: np.ndarray,
    with_ids: bool,
    chunks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    indices, weights = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    edge_ids = np.empty(indptr[-1] if with_ids else 0, np.int64)
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            origin, scale, shift = graph_indptr[targets[i]], row[i], starts[i] - indptr[i]
            for e in range(indptr[i], indptr[i + 1]):
                entry, slot = np.uint64(e), np.uint64(e + shift)
                indices[entry] = positions[slot]
                weights[entry] = scale * column[np.uint32(positions[slot])]
                if with_ids:
                    edge_ids[entry] = -1 if ranks[slot] < 0 else origin + ranks[slot]
    return indices, weights, edge_ids


@serial
def _add_squares(
    P: Propagation,
    values: np.ndarray,
    nodes: np.ndarray,
    mass: np.ndarray,
    found: np.ndarray,
    sweeping: bool,
) -> int:
    """Add each row's squared factor to its columns' `mass`, and list those columns in `found`."""
    indptr, indices, row, _, loops = P
    count = 0
    for i, v in enumerate(nodes):
        _prefetch_rows(indptr, indices, nodes, i)
        square = row[v] * row[v]
        if loops:
            found[count] = v
            count += not sweeping and mass[v] == 0
            mass[v] += square
        for e in range(np.uint64(indptr[v]), np.uint64(indptr[v + 1])):
            u = np.uint32(indices[e])
            if not sweeping:
                found[np.uint64(count)] = u
                count += mass[u] == 0
            # A square that rounds to 0 would list its column again and again.
            mass[u] += max(square * values[e] * values[e], _TINY) if len(values) else square
    if sweeping:
        for node in range(len(mass)):
            found[np.uint64(count)] = node
            count += mass[node] != 0
    return count


@serial
def _collect_mass(
    found: np.ndarray, mass: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    columns, totals = np.empty(len(found), np.int64), np.empty(len(found), np.float64)
    for i in range(len(found)):
        u = np.uint32(found[i])
        columns[i], totals[i] = u, mass[u] * scale[u] * scale[u]
        mass[u] = 0
    return columns, totals
