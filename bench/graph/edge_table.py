"""The types and attributes of a graph's edges, and the types of its nodes."""

from typing import NamedTuple

import numba
import numpy as np


class EdgeTable(NamedTuple):
    """The user's edges behind a graph's entries. Entry e stands for `starts[e]:starts[e + 1]`.

    A sampler sees one entry for a pair of nodes, however many edges join them.
    """

    starts: np.ndarray  # int64
    types: np.ndarray  # int32
    weights: np.ndarray  # float32
    rows: np.ndarray  # each edge's row of `attributes`
    attributes: np.ndarray  # float32, with no columns if there are none
    num_relations: int

    def behind(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges of these entries, and where each entry's begin. A self loop, -1, stays -1."""
        if len(self.types) == len(self.starts) - 1:
            return entries, np.arange(len(entries) + 1)
        firsts = np.where(entries < 0, -1, self.starts[entries])
        counts = np.where(entries < 0, 1, self.starts[entries + 1] - firsts)
        offsets = np.concatenate([[0], np.cumsum(counts)])
        return np.repeat(firsts - offsets[:-1], counts) + np.arange(offsets[-1]), offsets

    def means(self, edges: np.ndarray, indptr: np.ndarray) -> np.ndarray:
        """Each edge's weight as a share of those of its relation in its row of `indptr`."""
        return _means(edges, indptr, self.types, self.weights, self.num_relations)


class NodeTypes(NamedTuple):
    """The ranges of ids that are the node types: type t is `starts[t]:starts[t + 1]`.

    The `featureless` types share the last `embedding_width` columns of the features.
    """

    starts: tuple[int, ...]
    featureless: tuple[int, ...] = ()
    embedding_width: int = 0

    def of(self, nodes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, nodes, side="right") - 1

    @property
    def embedding_starts(self) -> np.ndarray:
        """Where each type's rows begin among the embeddings, and after those their number."""
        is_embedded = np.isin(np.arange(len(self.starts) - 1), self.featureless)
        return np.concatenate([[0], np.cumsum(np.diff(self.starts) * is_embedded)])


def sums_of(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The sum of each run `values[offsets[i]:offsets[i + 1]]`, which may be empty."""
    sums, filled = np.zeros(len(offsets) - 1), np.flatnonzero(np.diff(offsets))
    sums[filled] = np.add.reduceat(values, offsets[filled], dtype=np.float64)
    return sums


@numba.njit(cache=True, nogil=True)
def _means(
    edges: np.ndarray, indptr: np.ndarray, types: np.ndarray, weights: np.ndarray, relations: int
) -> np.ndarray:
    shares, totals = np.ones(len(edges), np.float32), np.zeros(relations)
    for row in range(len(indptr) - 1):
        places = range(indptr[row], indptr[row + 1])
        for k in places:
            if edges[k] >= 0:
                totals[types[edges[k]]] += weights[edges[k]]
        for k in places:
            if edges[k] >= 0:
                shares[k] = weights[edges[k]] / totals[types[edges[k]]]
        for k in places:
            if edges[k] >= 0:
                totals[types[edges[k]]] = 0
    return shares
