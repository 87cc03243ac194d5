"""Drawing and finding a user's own edges, among which there may be self loops and repeats.

They are held as `arcs`: a row of source and id for each edge, grouped by target. The kernels are
serial, so that any thread, and a forked process, can make a batch.
"""

import numpy as np

from bench.kernels.jit import (
    inline,
    loads_quickly,
    prefetch,
    random_below,
    random_bits,
    random_unit,
    serial,
)

_AHEAD = 24  # edges between asking for a cache line and reading it


@loads_quickly
@serial
def group_by_target(
    sources: np.ndarray, targets: np.ndarray, order: np.ndarray, arcs: np.ndarray, count: int
) -> np.ndarray:
    """Fill `arcs`, and return where each target's begin. They keep `order`, if it is not empty."""
    starts = np.zeros(count + 2, np.int64)
    for e in range(len(targets)):
        starts[np.uint64(targets[e] + 2)] += 1
    for v in range(count + 1):
        starts[v + 1] += starts[v]
    for i in range(len(targets)):
        edge = np.uint64(order[i] if len(order) else i)
        cursor = np.uint64(targets[edge] + 1)
        slot = np.uint64(starts[cursor])
        starts[cursor] += 1
        arcs[slot, 0], arcs[slot, 1] = sources[edge], edge
    return starts[:-1]


@loads_quickly
@serial
def draw_uniform(
    starts: np.ndarray, sizes: np.ndarray, fanout: int, replace: bool, key: int, out: np.ndarray
) -> None:
    """Write to `out` the places of `fanout` uniform arcs of each run; of all if it is negative."""
    bits, widest, slot = np.uint64(key), 0, 0
    for size in sizes:
        widest = max(widest, size)
    taken = np.zeros(widest, np.uint8)
    for i in range(len(starts)):
        start, size = starts[i], sizes[i]
        if size == 0 or fanout < 0 or (size <= fanout and not replace):
            for j in range(size):
                out[np.uint64(slot + j)] = start + j
            slot += size
            continue
        for j in range(fanout):
            top = size - 1 if replace else size - fanout + j  # Floyd's algorithm
            pick = random_below(bits, slot + j, top + 1)
            pick = top if taken[np.uint64(pick)] else pick
            taken[np.uint64(pick)] = not replace
            out[np.uint64(slot + j)] = start + pick
        for j in range(fanout):
            taken[np.uint64(out[np.uint64(slot + j)] - start)] = 0
        slot += fanout


@serial
def draw_weighted(
    weights: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    fanout: int,
    replace: bool,
    key: int,
    out: np.ndarray,
) -> None:
    """`draw_uniform`, where each draw is in proportion to the weights of the arcs that are left."""
    bits, waits, slot, drawn = np.uint64(key), np.empty(max(fanout, 0)), 0, 0
    for i in range(len(starts)):
        start, size = starts[i], sizes[i]
        if size == 0 or fanout < 0 or (size <= fanout and not replace):
            for j in range(size):
                out[slot + j] = start + j
            slot += size
            continue
        if replace:
            sums = np.cumsum(weights[start : start + size])
            for j in range(fanout):
                share = random_unit(bits, slot + j)
                pick = np.searchsorted(sums, share * sums[-1], "right")
                out[slot + j] = start + (pick if pick < size else int(share * size))
        elif fanout:  # each arc waits for an exponential time, and the first to arrive are taken
            for j in range(size):
                wait = -np.log1p(-random_unit(bits, drawn + j))
                wait = wait / weights[start + j] if weights[start + j] > 0 else np.inf
                place = min(j, fanout)
                while place > 0 and wait < waits[place - 1]:
                    if place < fanout:
                        waits[place], out[slot + place] = waits[place - 1], out[slot + place - 1]
                    place -= 1
                if place < fanout:
                    waits[place], out[slot + place] = wait, start + j
            drawn += size
        slot += fanout


@loads_quickly
@serial
def read_arcs(
    arcs: np.ndarray,
    counts: np.ndarray,
    first: int,
    edges: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
) -> None:
    """Turn the places in `edges` into ids, and fill in their ends. Targets count from `first`."""
    last = len(edges) - 1
    for e in range(len(edges)):
        prefetch(arcs, 2 * edges[min(e + _AHEAD, last)])
        place = np.uint64(edges[e])
        sources[e], edges[e] = arcs[place, 0], arcs[place, 1]
    slot = 0
    for i in range(len(counts)):
        for j in range(counts[i]):
            targets[np.uint64(slot + j)] = first + i
        slot += counts[i]


@inline
def _first_from(values: np.ndarray, low: int, high: int, bound: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if values[np.uint64(middle)] < bound:
            low = middle + 1
        else:
            high = middle
    return low


@serial
def count_below(
    values: np.ndarray, starts: np.ndarray, sizes: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """For each sorted run of `values`, how many are below its bound."""
    counts = np.empty(len(starts), np.int64)
    for i in range(len(starts)):
        counts[i] = _first_from(values, starts[i], starts[i] + sizes[i], bounds[i]) - starts[i]
    return counts


@serial
def number_pairs(known: np.ndarray, owners: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """`number_nodes` for subgraphs that share no node. A node is `owner << 32 | id`."""
    found, count, size = np.empty(len(known) + len(ids), np.int64), 0, 2
    while size < 2 * len(found):
        size *= 2
    table = np.full(size, -1, np.int32)
    for i in range(len(found)):
        e = i - len(known)
        node = known[i] if e < 0 else owners[e] << 32 | ids[e]
        slot = np.int64(random_bits(np.uint64(0), node) >> np.uint64(1)) & (size - 1)
        while table[slot] >= 0 and found[table[slot]] != node:
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot], found[count] = count, node
            count += 1
        if e >= 0:
            ids[e] = table[slot]
    return found[:count]


@serial
def edges_behind(
    starts: np.ndarray,
    arcs: np.ndarray,
    rows: np.ndarray,
    nodes: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
) -> np.ndarray:
    """The edges behind some rows of a block, and those rows' self loops.

    `nodes` are the block's sources, with its targets first, and the arcs are sorted by source.
    The result has four rows: the source's place, the place in `rows`, the id, and the block's
    entry or -1 for a self loop.
    """
    sources, room, count = arcs[:, 0], 0, 0
    for row in rows:
        room += indptr[row + 1] - indptr[row] + 1
    out = np.empty((4, room), np.int64)
    for i, row in enumerate(rows):
        v = nodes[row]
        for entry in range(indptr[row] - 1, indptr[row + 1]):
            is_loop = entry < indptr[row]
            place = row if is_loop else indices[entry]
            u = nodes[place]
            if u == v and not is_loop:  # the model's own term, which is no edge of the user's
                continue
            arc = _first_from(sources, starts[v], starts[v + 1], u)
            while arc < starts[v + 1] and sources[arc] == u:
                if count == out.shape[1]:
                    out = np.concatenate((out, out), axis=1)
                out[0, count], out[1, count], out[2, count] = place, i, arcs[arc, 1]
                out[3, count] = -1 if is_loop else entry
                count, arc = count + 1, arc + 1
    return out[:, :count]
