"""The measurement matrix Φ, which is drawn once."""

import numpy as np
from scipy.sparse import csr_array

import bench


def centre_weights(graph: bench.Graph) -> np.ndarray:
    """The diagonal of L = I − P: each node's share of the spectrum, weighted by eigenvalue."""
    return graph.degree / (graph.degree + 1)


def draw_phi(graph: bench.Graph, measurements: int, rng: np.random.Generator) -> csr_array:
    """Row r holds its centre and each neighbour with probability 1/d, with values N(0, 1/g(j))."""
    centres = bench.draw_distinct(centre_weights(graph), measurements, rng)
    around = bench.full_block(graph, centres)
    rows, columns = around.per_entry(np.arange(measurements)), around.sources[around.indices]
    kept = (columns == centres[rows]) | (rng.random(len(rows)) * graph.degree[centres[rows]] < 1)
    rows, columns = rows[kept], columns[kept]
    values = rng.standard_normal(len(rows)) / np.sqrt(np.bincount(columns)[columns])
    return csr_array((values.astype(np.float32), (rows, columns)), (measurements, graph.num_nodes))


def times_p(graph: bench.Graph, phi: csr_array) -> csr_array:
    """ΦP, from the few rows of P that Φ touches."""
    touched = np.unique(phi.indices)
    block = bench.full_block(graph, touched)
    parts = block.weights, block.sources[block.indices], block.indptr
    return phi[:, touched] @ csr_array(parts, (len(touched), graph.num_nodes))


def as_block(matrix: csr_array, sources: np.ndarray) -> bench.Block:
    """A matrix whose columns stand for `sources`, in the form that the harness moves."""
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    return bench.Block(np.arange(matrix.shape[0]), sources, indptr, indices, matrix.data)
