"""Random walks."""

import numpy as np

from bench.graph.graph import Graph
from bench.kernels.jit import draw_key, prefetch, random_below, serial


def random_walks(
    graph: Graph, roots: np.ndarray, length: int, rng: np.random.Generator
) -> np.ndarray:
    """Uniform random walks. A walk stays at a node that has no neighbour.

    Args:
        graph: The graph, usually `self.graph`.
        roots: Where each walk starts.
        length: The number of steps.
        rng: The generator that the hook was given.

    Returns:
        Node ids, with a row for the roots and one for each step.
    """
    return _walk(graph.indptr, graph.indices, graph._ids(roots), length, draw_key(rng))


@serial
def _walk(
    indptr: np.ndarray, indices: np.ndarray, roots: np.ndarray, length: int, key: np.uint64
) -> np.ndarray:
    walks = np.empty((length + 1, len(roots)), np.int64)
    walks[0] = roots
    # All walks take a step together, so that their cache misses overlap.
    for step in range(length):
        here, there = walks[step], walks[step + 1]
        for i, v in enumerate(here):
            prefetch(indptr, here[min(i + 16, len(here) - 1)])
            degree = indptr[v + 1] - indptr[v]
            slot = indptr[v] + random_below(key, step * len(roots) + i, degree)
            prefetch(indices, slot)
            there[i] = slot if degree else -1
        for i, slot in enumerate(there):
            there[i] = here[i] if slot < 0 else indices[slot]
    return walks
