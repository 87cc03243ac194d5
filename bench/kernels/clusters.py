"""Clusters of bounded size, by label propagation (Meyerhenke, Sanders and Schulz 2014)."""

import numba
import numpy as np

from bench.kernels.jit import inline, parallel, prange, prefetch, serial

_MOST_VOTERS = 255
_TALLY_BITS = 12
_ROUNDS = 64  # of a sweep
_AHEAD = 4  # nodes between a prefetch and its use


def propagate_labels(
    indptr: np.ndarray,
    indices: np.ndarray,
    labels: np.ndarray,
    least: int,
    most: int,
    sweeps: int,
    voters: int = _MOST_VOTERS,
) -> np.ndarray:
    """New labels, after each node has taken its neighbours' commonest, lowest degrees first.

    The result does not depend on the number of threads.

    Args:
        indptr, indices: A graph's CSR rows.
        labels: Each node's cluster, from 0.
        least, most: No node moves if that would take a cluster past these sizes.
        sweeps: Passes over the nodes.
        voters: The most neighbours that a node asks, up to 255. The next sweep asks others.
    """
    if labels.shape != (len(indptr) - 1,) or labels.min(initial=0) < 0:
        raise ValueError(f"expected {len(indptr) - 1} labels from 0")
    voters = min(max(voters, 1), _MOST_VOTERS)
    degrees = np.minimum(np.diff(indptr), 2**16 - 1).astype(np.uint16)  # so it is a radix sort
    order, labels = np.argsort(degrees, kind="stable"), labels.astype(np.int32)
    sizes, threads = np.bincount(labels).astype(np.int32), numba.get_num_threads()
    # The nodes of a round choose at once. Neighbours often have close ids, and would swap labels.
    rounds = [
        np.ascontiguousarray(band[turn::8])
        for band in np.array_split(order, _ROUNDS // 8)
        for turn in range(8)
    ]
    for sweep in range(sweeps):
        for nodes in rounds:
            choices = _choose(indptr, indices, nodes, labels, sizes, most, voters, sweep, threads)
            _move(nodes, choices, labels, sizes, least, most)
    return labels


@inline
def _tally_of(label: int) -> np.uint32:
    """The label's slot in a table of votes. Two seldom share one, and then mislead one vote."""
    return np.uint32(np.uint32(label) * np.uint32(0x9E3779B9)) >> np.uint32(32 - _TALLY_BITS)


@parallel
def _choose(
    indptr: np.ndarray,
    indices: np.ndarray,
    nodes: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    most: int,
    voters: int,
    sweep: int,
    parts: int,
) -> np.ndarray:
    """For each of `nodes`, its voters' commonest label among the clusters that have room."""
    choices, last = np.empty(len(nodes), np.int32), len(nodes) - 1
    for part in prange(parts):
        votes, seen = np.zeros(1 << _TALLY_BITS, np.uint8), np.empty(voters, np.int32)
        for i in range(
            len(nodes) * np.int64(part) // parts, len(nodes) * (np.int64(part) + 1) // parts
        ):
            prefetch(indptr, nodes[min(i + 2 * _AHEAD, last)])
            later = nodes[min(i + _AHEAD, last)]
            for place in range(indptr[later], min(indptr[later + 1], indptr[later] + 128), 16):
                prefetch(indices, place)
            start, own = indptr[nodes[i]], labels[nodes[i]]
            degree = indptr[nodes[i] + 1] - start
            count = min(degree, voters)
            step = (degree << 16) // max(count, 1)  # in fixed point
            place = (start << 16) + step * (sweep * 5 % 8) // 8
            for j in range(count):  # in a loop of its own, so that cache misses overlap
                seen[j] = labels[np.uint32(indices[np.uint64((place + j * step) >> 16)])]
            for j in range(count):
                votes[_tally_of(seen[j])] += 1
            best, highest = own, votes[_tally_of(own)]
            for j in range(count):
                tally = _tally_of(seen[j])
                if votes[tally] > highest and sizes[np.uint32(seen[j])] < most:
                    best, highest = seen[j], votes[tally]
                votes[tally] = 0
            choices[i] = best
    return choices


@serial
def _move(
    nodes: np.ndarray,
    choices: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    least: int,
    most: int,
) -> None:
    for i, v in enumerate(nodes):
        own, chosen = labels[v], choices[i]
        if chosen != own and sizes[own] > least and sizes[chosen] < most:
            labels[v] = chosen
            sizes[own] -= 1
            sizes[chosen] += 1
