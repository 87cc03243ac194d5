"""Between edge lists and CSR arrays."""

import numpy as np

from bench.kernels.jit import inline, loads_quickly, parallel, prange, serial


def undirected_csr(
    sources: np.ndarray, targets: np.ndarray, num_nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted rows that hold each edge in both directions, without self loops or repeats."""
    for ends in (sources, targets):
        if len(ends) and not 0 <= ends.min() <= ends.max() < num_nodes:
            raise IndexError(f"an edge names a node outside 0 to {num_nodes - 1}")
    keys = _pair_keys(sources, targets)
    keys.sort()
    return _rows_from_keys(keys, num_nodes)


@serial
def _pair_keys(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    keys = np.empty(len(sources), np.int64)
    for e in range(len(sources)):
        u, v = np.int64(sources[e]), np.int64(targets[e])
        keys[e] = (min(u, v) << 32) | max(u, v)
    return keys


@serial
def _rows_from_keys(keys: np.ndarray, num_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    counts = np.zeros(num_nodes + 1, np.int64)
    kept = 0
    for key in keys:
        low, high = key >> 32, key & 0xFFFFFFFF
        if low != high and (kept == 0 or key != keys[kept - 1]):
            keys[kept] = key
            kept += 1
            counts[low + 1] += 1
            counts[high + 1] += 1
    indptr = np.cumsum(counts)
    cursor = indptr[:-1].copy()
    indices = np.empty(2 * kept, np.int32)
    # In key order a row meets its smaller neighbours first, so it comes out sorted.
    for key in keys[:kept]:
        low, high = key >> 32, key & 0xFFFFFFFF
        indices[cursor[low]] = high
        indices[cursor[high]] = low
        cursor[low] += 1
        cursor[high] += 1
    return indptr, indices


@inline
def find_edge(indptr: np.ndarray, indices: np.ndarray, v: int, u: int) -> int:
    """The position of u in v's row, or -1."""
    low, high = indptr[v], indptr[v + 1]
    while low < high:
        middle = (low + high) >> 1
        if indices[middle] < u:
            low = middle + 1
        else:
            high = middle
    return low if low < indptr[v + 1] and indices[low] == u else -1


@parallel
def find_edges(
    indptr: np.ndarray, indices: np.ndarray, sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    positions = np.empty(len(sources), np.int64)
    for i in prange(len(sources)):
        positions[i] = find_edge(indptr, indices, sources[i], targets[i])
    return positions


@serial
def transpose(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, num_columns: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A CSR matrix's transpose by counting sort."""
    starts = np.zeros(num_columns + 2, np.int64)
    for column in indices:
        starts[np.uint32(column + 2)] += 1
    starts = np.cumsum(starts)
    cursor = starts[1:]
    rows = np.empty(len(indices), np.int32)
    moved = np.empty(len(indices), values.dtype)
    for row in range(len(indptr) - 1):
        for e in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = np.uint32(indices[e])
            slot = np.uint64(cursor[column])
            cursor[column] += 1
            rows[slot] = row
            moved[slot] = values[e]
    return starts[:-1], rows, moved


@serial
def two_sides(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Each node's side, 0 or 1, if the graph is bipartite. Otherwise an empty array."""
    sides, queue = np.full(len(indptr) - 1, -1, np.int64), np.empty(len(indptr), np.int64)
    for root in range(len(sides)):
        if sides[root] >= 0:
            continue
        sides[root], queue[0], done, queued = 0, root, 0, 1
        while done < queued:
            v, done = queue[done], done + 1
            for u in indices[indptr[v] : indptr[v + 1]]:
                if sides[u] == sides[v]:
                    return sides[:0]
                if sides[u] < 0:
                    sides[u], queue[queued] = 1 - sides[v], u
                    queued += 1
    return sides


@loads_quickly
@serial
def number_nodes(first: np.ndarray, ids: np.ndarray, local: np.ndarray) -> np.ndarray:
    """List `first` and then the other `ids` as they appear, and turn `ids` into positions there."""
    found = np.empty(min(len(first) + len(ids), len(first) + len(local)) + 1, np.int64)
    for i, v in enumerate(first):
        found[i], local[v] = v, i
    count = len(first)
    for e in range(len(ids)):
        # No branch: whether a node is new cannot be predicted.
        u = np.uint32(ids[e])
        known = local[u]
        is_new = known < 0
        found[np.uint64(count)] = u
        ids[e] = local[u] = known + is_new * (count + 1)
        count += is_new
    for v in found[:count]:
        local[np.uint64(v)] = -1
    return found[:count]
