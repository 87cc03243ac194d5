"""Blocks whose sources are the targets followed by some of their neighbours."""

from dataclasses import replace

import numpy as np

from bench.graph.batch import Block
from bench.graph.graph import Graph, Propagation, read_only
from bench.kernels.edge_weights import with_edge_weights
from bench.kernels.edges import number_nodes
from bench.kernels.jit import (
    NO_CAP,
    balanced_chunks,
    draw_key,
    parallel,
    prange,
    prefetch,
    random_below,
    row_offsets,
    serial,
)


def make_block(
    graph: Graph, nodes: np.ndarray, indptr: np.ndarray, neighbours: np.ndarray, boost: np.ndarray
) -> Block:
    """A block from the neighbours that you chose.

    A node's own term is added where the model has one, and the sources are numbered, targets first.

    Args:
        graph: The graph, usually `self.graph`.
        nodes: The targets, which are distinct.
        indptr, neighbours: `nodes[i]` aggregates `neighbours[indptr[i]:indptr[i + 1]]`.
        boost: For each of `neighbours`, the factor on P_vu: usually 1 over its inclusion
            probability.
    """
    nodes, neighbours = graph._ids(nodes), graph._ids(neighbours, np.int32)
    indptr, boost = read_only(indptr, np.int64), read_only(boost, np.float32)
    if len(indptr) != len(nodes) + 1 or indptr[0] != 0 or np.any(np.diff(indptr) < 0):
        raise ValueError("indptr should rise from 0 and have one more entry than there are nodes")
    if not indptr[-1] == len(neighbours) == len(boost):
        raise ValueError("neighbours and boost should each have indptr[-1] entries")
    block = _relabel(graph, nodes, *_weigh(graph._P, nodes, indptr, neighbours, boost))
    return with_edge_weights(graph, block)


def sample_neighbours(
    graph: Graph, nodes: np.ndarray, fanout: int, rng: np.random.Generator
) -> Block:
    """Uniform neighbours of each node, without replacement and weighted without bias.

    Args:
        graph: The graph, usually `self.graph`.
        nodes: The targets, which are distinct.
        fanout: The most neighbours that a node draws.
        rng: The generator that the hook was given.
    """
    if fanout < 0:
        raise ValueError(f"the fanout is {fanout}; use full_block for all neighbours")
    return _neighbour_block(graph, nodes, fanout, draw_key(rng))


def full_block(graph: Graph, nodes: np.ndarray) -> Block:
    """Rows of P exactly, with every neighbour.

    Args:
        graph: The graph, usually `self.graph`.
        nodes: The targets, which are distinct.
    """
    return _neighbour_block(graph, nodes, NO_CAP, np.uint64(0))


def with_targets_first(graph: Graph, block: Block) -> Block:
    """The same entries, with the targets added in front of the sources if they are not there."""
    if block._has_targets_first():
        return block
    places = graph._ids(block.sources, np.int32).copy()
    sources = number_nodes(graph._ids(block.targets), places, graph._scratch.local)
    return replace(block, sources=sources, indices=places[block.indices], symmetric=False)


def _neighbour_block(graph: Graph, nodes: np.ndarray, fanout: int, key: np.uint64) -> Block:
    nodes = graph._ids(nodes)
    indptr = row_offsets(graph.indptr, nodes, fanout, int(graph._P.loops))
    edge_ids = np.full(indptr[-1], -1) if graph._tracks_edges else None
    columns, weights = _draw(graph._P, nodes, indptr, key, edge_ids, balanced_chunks(indptr))
    block = _relabel(graph, nodes, indptr, columns, weights)
    block.edge_ids = edge_ids
    return with_edge_weights(graph, block)


def _relabel(
    graph: Graph, nodes: np.ndarray, indptr: np.ndarray, columns: np.ndarray, weights: np.ndarray
) -> Block:
    return Block(
        nodes, number_nodes(nodes, columns, graph._scratch.local), indptr, columns, weights
    )


@parallel
def _draw(
    P: Propagation,
    nodes: np.ndarray,
    offsets: np.ndarray,
    key: np.uint64,
    edge_ids: np.ndarray | None,
    chunks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    indptr, indices, row, column, loops = P
    columns = np.empty(offsets[-1], np.int32)
    weights = np.empty(offsets[-1], np.float32)
    for chunk in prange(len(chunks) - 1):
        first, last = chunks[chunk], chunks[chunk + 1]
        widest = 0
        for i in range(first, last):
            widest = max(widest, indptr[nodes[i] + 1] - indptr[nodes[i]])
        taken = np.zeros(widest, np.uint8)
        # A row's neighbours are read a few rows after they are chosen, once they are in cache.
        for i in range(first, last + 4):
            if i < last:
                start = indptr[nodes[i]]
                degree = indptr[nodes[i] + 1] - start
                base = offsets[i] + loops
                count = offsets[i + 1] - base
                if count == degree:
                    for j in range(count):
                        columns[np.uint64(base + j)] = j
                    prefetch(indices, start)
                else:  # Floyd's algorithm
                    for j in range(count):
                        top = degree - count + j
                        pick = random_below(key, base + j, top + 1)
                        pick = top if taken[np.uint64(pick)] else pick
                        taken[np.uint64(pick)] = 1
                        columns[np.uint64(base + j)] = pick
                        prefetch(indices, start + pick)
                    for j in range(count):
                        taken[np.uint32(columns[np.uint64(base + j)])] = 0
            if i - 4 >= first:
                v = nodes[i - 4]
                begin, end = offsets[i - 4] + loops, offsets[i - 3]
                if loops:
                    columns[begin - 1], weights[begin - 1] = v, row[v] * column[v]
                factor = np.float32(row[v] * (indptr[v + 1] - indptr[v]) / max(end - begin, 1))
                origin = indptr[v]
                if edge_ids is not None:  # numba compiles a version without this
                    for slot in range(begin, end):
                        edge_ids[slot] = origin + columns[slot]
                for e in range(np.uint64(begin), np.uint64(end)):
                    u = indices[np.uint64(origin + columns[e])]
                    columns[e] = u
                    weights[e] = factor * column[np.uint32(u)]
    return columns, weights


@serial
def _weigh(
    P: Propagation, nodes: np.ndarray, indptr: np.ndarray, neighbours: np.ndarray, boost: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    offsets = indptr + np.arange(len(indptr)) * P.loops
    columns = np.empty(offsets[-1], np.int32)
    weights = np.empty(offsets[-1], np.float32)
    for i, v in enumerate(nodes):
        slot = offsets[i]
        if P.loops:
            columns[slot], weights[slot] = v, P.row[v] * P.column[v]
            slot += 1
        for e in range(indptr[i], indptr[i + 1]):
            columns[slot] = neighbours[e]
            weights[slot] = P.row[v] * P.column[neighbours[e]] * boost[e]
            slot += 1
    return offsets, columns, weights


def with_neighbours(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """The nodes and all that they hear from, sorted."""
    return np.flatnonzero(_mark_neighbours(graph.indptr, graph.indices, graph._ids(nodes)))


@serial
def _mark_neighbours(indptr: np.ndarray, indices: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    marks = np.zeros(len(indptr) - 1, np.bool_)
    for v in nodes:
        marks[v] = True
        for u in indices[indptr[v] : indptr[v + 1]]:
            marks[u] = True
    return marks
