"""Random walks."""

import numpy as np

from bench.kernels.jit import draw_key, random_below, serial
from bench.sampling.graph import Graph


def random_walks(
    graph: Graph, roots: np.ndarray, length: int, rng: np.random.Generator
) -> np.ndarray:
    """A (length + 1, roots) array of uniform walks. A walk stays put at an isolated node."""
    return _walk(graph.indptr, graph.indices, graph._ids(roots), length, draw_key(rng))


@serial
def _walk(
    indptr: np.ndarray, indices: np.ndarray, roots: np.ndarray, length: int, key: np.uint64
) -> np.ndarray:
    walks = np.empty((length + 1, len(roots)), np.int64)
    walks[0] = roots
    # All walks take a step together, so that their cache misses overlap.
    for step in range(length):
        for i in range(len(roots)):
            v = walks[step, i]
            degree = indptr[v + 1] - indptr[v]
            if degree:
                v = indices[indptr[v] + random_below(key, step * len(roots) + i, degree)]
            walks[step + 1, i] = v
    return walks
