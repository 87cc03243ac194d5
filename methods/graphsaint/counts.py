"""How often each node and edge appears in GraphSAINT's pre-sampled subgraphs.

An edge is in an induced subgraph if both its ends are. So each node gets a bit for each subgraph,
an edge's count is the number of bits that its ends share, and no subgraph need be induced.
"""

from collections.abc import Sequence

import numba
import numpy as np

import bench

_MOST_WORDS = 8  # of a node at once, which fill a cache line
_PARTS = 256  # of the nodes, among the threads


@numba.njit(cache=True, nogil=True)
def count_nodes(nodes: np.ndarray, counts: np.ndarray, is_train: np.ndarray) -> int:
    """Add one to the counts of distinct nodes, and return how many are training nodes."""
    trained = 0
    for v in nodes:
        counts[v] += 1
        trained += is_train[v]
    return trained


def count_edges(graph: bench.Graph, pool: Sequence[np.ndarray]) -> np.ndarray:
    """For each entry, the subgraphs that hold it. A spare last slot is for self loops' id, -1."""
    counts = np.zeros(len(graph.indices) + 1, np.float32)
    bounds = np.searchsorted(graph.indptr, np.linspace(0, len(graph.indices), _PARTS + 1))
    for start in range(0, len(pool), 64 * _MOST_WORDS):
        group = pool[start : start + 64 * _MOST_WORDS]
        words = np.zeros((-(-len(group) // 64), graph.num_nodes), np.uint64)
        for index, nodes in enumerate(group):
            _set_bit(words[index // 64], np.asarray(nodes), np.uint64(1 << index % 64))
        _add_shared_bits(graph.indptr, graph.indices, np.ascontiguousarray(words.T), bounds, counts)
    return counts


@numba.njit(cache=True, nogil=True)
def _set_bit(words: np.ndarray, nodes: np.ndarray, bit: np.uint64) -> None:
    for v in nodes:
        words[v] |= bit


@numba.njit(cache=True)
def _count_bits(word: np.uint64) -> np.uint64:
    """In the form that the compiler turns into one instruction."""
    pairs = np.uint64(0x3333333333333333)
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@numba.njit(cache=True, nogil=True, parallel=True)
def _add_shared_bits(
    indptr: np.ndarray,
    indices: np.ndarray,
    bits: np.ndarray,
    bounds: np.ndarray,
    counts: np.ndarray,
) -> None:
    for part in numba.prange(len(bounds) - 1):
        for v in range(bounds[part], bounds[part + 1]):
            # A short loop for each word, so that many cache misses overlap.
            for word in range(bits.shape[1]):
                own = bits[v, word]
                if own:
                    for e in range(np.uint64(indptr[v]), np.uint64(indptr[v + 1])):
                        shared = own & bits[np.uint32(indices[e]), word]
                        counts[e] += np.float32(np.int32(_count_bits(shared)))
