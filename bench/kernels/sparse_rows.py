"""Rows of a sparse table of features: gathering them, and their products."""

import numpy as np

from bench.graph.graph import Propagation
from bench.kernels.jit import parallel, prange


@parallel
def gather_entries(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    ids: np.ndarray,
    offsets: np.ndarray,
    out_indices: np.ndarray,
    out_values: np.ndarray,
) -> None:
    for i in prange(len(ids)):
        source, target = np.uint64(indptr[ids[i]]), np.uint64(offsets[i])
        for k in range(np.uint64(offsets[i + 1] - offsets[i])):
            out_indices[target + k] = indices[source + k]
            out_values[target + k] = values[source + k]


@parallel
def transposed_product(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
    threads: int,
) -> None:
    """Write Xᵀ @ rows to `out`. A thread owns a range of X's columns, so sums keep their order."""
    for thread in prange(threads):
        low = len(out) * np.int64(thread) // threads
        high = len(out) * (np.int64(thread) + 1) // threads
        out[low:high] = 0
        for i in range(len(indptr) - 1):
            row, start, stop = rows[i], indptr[i], indptr[i + 1]
            for e in range(start + np.searchsorted(indices[start:stop], low), stop):
                if indices[e] >= high:
                    break
                total, value = out[np.uint32(indices[e])], values[e]
                for j in range(len(row)):
                    total[j] += value * row[j]


@parallel
def propagate_entries(
    P: Propagation,
    edge_values: np.ndarray,
    nodes: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    chunks: np.ndarray,
) -> None:
    """Dense rows of P X."""
    starts, neighbours, row, column, loops = P
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            v, total = nodes[i], out[i]
            total[:] = 0
            for k in range(starts[v] - loops, starts[v + 1]):
                u = v if k < starts[v] else np.int64(neighbours[k])
                weight = row[v] * column[u]
                if len(edge_values) and k >= starts[v]:
                    weight *= edge_values[k]
                for e in range(np.uint64(indptr[u]), np.uint64(indptr[u + 1])):
                    total[np.uint32(indices[e])] += weight * values[e]


@parallel
def entry_dots(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, ids: np.ndarray, vector: np.ndarray
) -> np.ndarray:
    dots = np.empty(len(ids), np.float32)
    for i in prange(len(ids)):
        total = np.float32(0)
        for e in range(np.uint64(indptr[ids[i]]), np.uint64(indptr[ids[i] + 1])):
            total += values[e] * vector[np.uint32(indices[e])]
        dots[i] = total
    return dots
