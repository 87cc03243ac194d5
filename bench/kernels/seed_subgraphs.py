"""A subgraph of its own around each seed, side by side in one batch."""

from typing import NamedTuple

import numpy as np

from bench.graph.batch import Batch, Block
from bench.graph.edge_table import sums_of
from bench.graph.graph import Graph, Propagation, read_only, scales
from bench.kernels.edge_weights import renormalised, with_edge_weights
from bench.kernels.edges import find_edges, number_nodes
from bench.kernels.jit import balanced_chunks, inline, parallel, prange, prefetch, serial

_FILTER = 1 << 15  # bytes that turn away most nodes outside a subgraph, within the fastest cache
_SEARCH_COST = 32  # of finding a node in a sorted row, in entries scanned
_UNREACHED = 1 << 14


class Copies(NamedTuple):
    """The nodes of all subgraphs, with a place for each time that a node is in one.

    A place's row of entries begins at `starts`.
    """

    nodes: np.ndarray
    hops: np.ndarray  # from the seed, inside the subgraph
    degrees: np.ndarray  # inside the subgraph
    starts: np.ndarray


def seed_subgraphs(
    graph: Graph, seeds: np.ndarray, indptr: np.ndarray, members: np.ndarray, layers: int
) -> Batch:
    """The batch in which every layer runs, for each seed, on a subgraph of that seed's own.

    A subgraph is normalised by the degrees inside it, and shares no edge with the others, so a node
    may be in a block many times. Rows that cannot reach a seed's output are left out.

    Args:
        graph: The graph that the subgraphs are induced in.
        seeds: The batch's outputs.
        indptr, members: The subgraph of `seeds[i]` is induced by it and by
            `members[indptr[i]:indptr[i + 1]]`, in which nodes may repeat.
        layers: The number of blocks, usually `setup.hops`.
    """
    seeds, members, indptr = graph._ids(seeds), graph._ids(members), read_only(indptr, np.int64)
    if len(indptr) != len(seeds) + 1 or indptr[0] != 0 or np.any(np.diff(indptr) < 0):
        raise ValueError("indptr should rise from 0 and have one more entry than there are seeds")
    if indptr[-1] != len(members):
        raise ValueError("members should have indptr[-1] entries")
    if not 0 < layers < _UNREACHED:
        raise ValueError(f"layers should be from 1 to {_UNREACHED - 1}, not {layers}")
    # Only on a plain graph can a GCN count the farthest nodes' degrees from the nearer ones' rows.
    reach = layers + (graph._P.loops and (graph.directed or graph.weighted))
    copies, entries = _explore(graph, seeds, indptr, members, reach)

    # Hop by hop, so that every layer's rows are the first of the layer below.
    ends = np.cumsum(np.bincount(copies.hops, minlength=layers + 1)[: layers + 1])
    order = np.argsort(copies.hops, kind="stable")[: ends[-1]]
    inner, outer = order[: ends[-2]], order[ends[-2] :]
    # The farthest nodes give only their features, so the subgraphs can share them.
    shared = copies.nodes[outer]
    farthest = number_nodes(seeds[:0], shared, graph._scratch.local)
    sources = np.concatenate([copies.nodes[inner], farthest])
    positions = np.empty(len(copies.nodes), np.int32)
    positions[inner], positions[outer] = np.arange(len(inner)), shared + len(inner)

    offsets = np.concatenate([[0], np.cumsum(copies.degrees[inner] + graph._P.loops)])
    is_weighted_gcn = graph.weighted and graph._P.loops
    degrees = (
        _weighted_degrees(graph, copies, entries, order) if is_weighted_gcn else copies.degrees
    )
    factors = scales(degrees, graph.model)
    chunks = balanced_chunks(offsets)
    indices, weights = _fill(inner, offsets, copies.starts, entries, positions, *factors, chunks)
    whole = Block(sources[: len(inner)], sources, offsets, indices, weights)
    whole = with_edge_weights(graph, whole) if is_weighted_gcn else renormalised(graph, whole)
    ends[-1] = len(sources)
    blocks: dict[tuple[int, int], Block] = {}  # layers that reach no further share one
    shapes = [(ends[hop], ends[hop + 1]) for hop in reversed(range(layers))]
    for rows, columns in set(shapes):
        kept = slice(offsets[rows])
        ids = None if whole.edge_ids is None else whole.edge_ids[kept]
        parts = offsets[: rows + 1], indices[kept], whole.weights[kept], ids
        blocks[rows, columns] = Block(sources[:rows], sources[:columns], *parts, renormalised=True)
    return Batch(seeds, [blocks[shape] for shape in shapes])


def _weighted_degrees(
    graph: Graph, copies: Copies, entries: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Each of `places`' sum of edge weights inside its subgraph. A row starts with a loop."""
    counts = copies.degrees[places]
    offsets = np.concatenate([[0], np.cumsum(counts)])
    slots = np.repeat(copies.starts[places] + 1 - offsets[:-1], counts) + np.arange(offsets[-1])
    ends = np.repeat(copies.nodes[places], counts), copies.nodes[entries[slots]]
    degrees = np.zeros(len(copies.nodes))
    degrees[places] = sums_of(
        graph._values[find_edges(graph.indptr, graph.indices, *ends)], offsets
    )
    return degrees


def _explore(
    graph: Graph, seeds: np.ndarray, indptr: np.ndarray, members: np.ndarray, layers: int
) -> tuple[Copies, np.ndarray]:
    firsts, scratch = indptr + np.arange(len(indptr)), graph._scratch
    count, chunks = firsts[-1], balanced_chunks(firsts)
    room = max(len(scratch._slots), 4 * count)
    while True:  # the entries cannot be counted in advance, but the scratch keeps its size
        nodes, degrees = np.zeros((2, count), np.int32)
        hops = np.full(count, _UNREACHED, np.int16)
        copies = Copies(nodes, hops, degrees, np.empty(count, np.int64))
        entries = scratch.slots(room)
        if _search(graph._P, seeds, firsts, members, layers, *copies, entries, chunks):
            return copies, entries
        room *= 2


@inline
def _cell(table: np.ndarray, nodes: np.ndarray, node: int) -> np.uint64:
    """The cell of a hash table that holds the place of `node`, or the empty one that would."""
    mask = np.uint64(len(table) - 1)
    cell = (np.uint64(node) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
    while table[cell] >= 0 and nodes[np.uint32(table[cell])] != node:
        cell = (cell + np.uint64(1)) & mask
    return cell


@serial
def _places_in(
    indices: np.ndarray,
    low: int,
    high: int,
    nodes: np.ndarray,
    first: int,
    last: int,
    table: np.ndarray,
    maybe: np.ndarray,
    out: np.ndarray,
) -> int:
    """List in `out` the places, `first` to `last`, whose nodes are in `indices[low:high]`."""
    count = 0
    if high - low > _SEARCH_COST * (last - first):  # a hub
        row = indices[low:high]
        for place in range(first, last):
            out[count] = place
            count += row[min(np.searchsorted(row, nodes[place]), len(row) - 1)] == nodes[place]
        return count
    for e in range(np.uint64(low), np.uint64(high)):
        u = indices[e]
        if maybe[np.uint32(u & (_FILTER - 1))]:
            out[count] = place = table[_cell(table, nodes, u)]
            count += place >= 0
    return count


@parallel
def _search(
    P: Propagation,
    seeds: np.ndarray,
    firsts: np.ndarray,
    members: np.ndarray,
    layers: int,
    nodes: np.ndarray,
    hops: np.ndarray,
    degrees: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    chunks: np.ndarray,
) -> bool:
    """Fill in the copies, by a breadth-first search of each subgraph. False if entries is full."""
    indptr, indices, loops = P.indptr, P.indices, P.loops
    fits, share = np.ones(len(chunks) - 1, np.bool_), len(entries) // max(firsts[-1], 1)
    for chunk in prange(len(chunks) - 1):
        widest = 1
        for i in range(chunks[chunk], chunks[chunk + 1]):
            widest = max(widest, firsts[i + 1] - firsts[i])
        cells, maybe = np.empty(8 * widest, np.int32), np.zeros(_FILTER, np.bool_)
        queue, found = np.empty(widest, np.int32), np.empty(widest + 1, np.int32)
        end, limit = share * firsts[chunks[chunk]], share * firsts[chunks[chunk + 1]]
        for i in range(chunks[chunk], chunks[chunk + 1]):
            first, last, size = firsts[i], firsts[i], 4
            while size < 4 * (firsts[i + 1] - first):
                size *= 2
            table = cells[:size]
            for cell in range(size):
                table[cell] = -1
            for j in range(first, firsts[i + 1]):
                u = seeds[i] if j == first else members[j - i - 1]
                home = _cell(table, nodes, u)
                if table[home] < 0:
                    table[home], nodes[last], maybe[u & (_FILTER - 1)] = last, u, True
                    prefetch(indptr, u)
                    last += 1
            for place in range(first, last):
                prefetch(indices, indptr[nodes[place]])

            queue[0], hops[first], done, queued = first, 0, 0, 1
            while done < queued and hops[queue[done]] < layers:
                place, v = queue[done], nodes[queue[done]]
                low, high = indptr[v], indptr[v + 1]
                count = _places_in(indices, low, high, nodes, first, last, table, maybe, found)
                if end + count + 1 > limit:
                    fits[chunk] = False
                    break
                starts[place], degrees[place], entries[end] = end, count, place
                end, done = end + loops, done + 1
                for j in range(count):
                    other = entries[end + j] = found[j]
                    if hops[other] == _UNREACHED:
                        hops[other], queue[queued] = hops[place] + 1, other
                        queued += 1
                    degrees[other] += hops[other] == layers
                end += count
            if not fits[chunk]:
                break

            # Only a GCN needs the farthest nodes' degrees. An edge is met at its lower end.
            for place in range(first, last if loops and done < queued else first):
                if hops[place] >= layers:
                    v = nodes[place]
                    low = high = indptr[v + 1]
                    while low > indptr[v] and indices[low - 1] > v:
                        low = max(low - 16, indptr[v])
                    count = _places_in(indices, low, high, nodes, first, last, table, maybe, found)
                    for j in range(count):
                        other = found[j]
                        is_new = hops[other] >= layers and nodes[other] > v
                        degrees[place] += is_new
                        degrees[other] += is_new
            for place in range(first, last):
                maybe[nodes[place] & (_FILTER - 1)] = False
    return bool(fits.all())


@parallel
def _fill(
    places: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    positions: np.ndarray,
    row: np.ndarray,
    column: np.ndarray,
    chunks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    indices, weights = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            scale, shift = row[places[i]], starts[places[i]] - offsets[i]
            for e in range(offsets[i], offsets[i + 1]):
                other = np.uint32(entries[np.uint64(e + shift)])
                indices[np.uint64(e)] = positions[other]
                weights[np.uint64(e)] = scale * column[other]
    return indices, weights
