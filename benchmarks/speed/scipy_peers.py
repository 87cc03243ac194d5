"""FastGCN and LADIES as a careful person writes them with SciPy: row slices and NumPy draws.

They give the same estimators as ours, as CSR blocks without unused columns, and the transposes
that a backward pass needs.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array

import bench


def normalised_adjacency(graph: bench.Graph) -> csr_array:
    n = graph.num_nodes
    ones = np.ones(len(graph.indices), np.float32)
    adjacency = csr_array((ones, graph.indices, graph.indptr.astype(np.int32)), (n, n))
    scale = diags_array(graph.P.row)
    return csr_array(scale @ (adjacency + eye_array(n, dtype=np.float32)) @ scale)


class FastGcn:
    def __init__(self, p: csr_array, samples: int) -> None:
        self.p, self.samples = p, samples
        squares = np.bincount(p.indices, p.data.astype(np.float64) ** 2)
        self.q = squares / squares.sum()
        self.cumulative = np.cumsum(self.q)

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> list[csr_array]:
        draws = np.searchsorted(self.cumulative[:-1], rng.random(self.samples))
        drawn, repeats = np.unique(draws, return_counts=True)
        block = self.p[seeds][:, drawn]
        block.data *= (repeats / (self.samples * self.q[drawn])).astype(np.float32)[block.indices]
        block = block[:, np.flatnonzero(np.bincount(block.indices))]
        self.transpose = block.T.tocsr()
        return [block]


class Ladies:
    def __init__(self, p: csr_array, samples: int) -> None:
        self.p, self.samples, self.row_sums = p, samples, p.sum(axis=1)

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> list[csr_array]:
        nodes, blocks = seeds, []
        for _ in range(2):
            rows = self.p[nodes]
            mass = np.bincount(rows.indices, rows.data**2)
            candidates = np.flatnonzero(mass > 0)
            count = min(self.samples, len(candidates))
            drawn = rng.choice(candidates, count, replace=False, p=mass[candidates] / mass.sum())
            kept = np.union1d(drawn, seeds)
            block = rows[:, kept]
            block.data /= mass[kept].astype(np.float32)[block.indices]
            factors = self.row_sums[nodes] / np.maximum(block.sum(axis=1), 1e-30)
            block.data *= np.repeat(factors, np.diff(block.indptr))
            nodes, blocks = kept, [block, *blocks]
        self.transpose = blocks[-1].T.tocsr()
        return blocks
