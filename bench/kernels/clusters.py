"""Clusters of bounded size, by label propagation (Meyerhenke, Sanders and Schulz 2014)."""

import numpy as np

from bench.kernels.jit import serial


def propagate_labels(
    indptr: np.ndarray, indices: np.ndarray, labels: np.ndarray, least: int, most: int, sweeps: int
) -> np.ndarray:
    """New labels, after each node has taken its neighbours' commonest, lowest degrees first.

    Args:
        indptr, indices: A graph's CSR rows.
        labels: Each node's cluster, from 0.
        least, most: No node moves if that would take a cluster past these sizes.
        sweeps: Passes over the nodes.
    """
    if labels.shape != (len(indptr) - 1,) or labels.min(initial=0) < 0:
        raise ValueError(f"expected {len(indptr) - 1} labels from 0")
    order, labels = np.argsort(np.diff(indptr), kind="stable"), labels.astype(np.int32)
    _sweep(indptr, indices, order, labels, least, most, sweeps)
    return labels


@serial
def _sweep(
    indptr: np.ndarray,
    indices: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    least: int,
    most: int,
    sweeps: int,
) -> None:
    sizes = np.bincount(labels).astype(np.int32)
    votes, seen = np.zeros(len(sizes), np.int32), np.empty(np.diff(indptr).max(), np.int32)
    for _ in range(sweeps):
        for v in order:
            own, degree = labels[v], indptr[v + 1] - indptr[v]
            if sizes[own] <= least:
                continue
            for j in range(degree):  # in a loop of its own, so that cache misses overlap
                seen[j] = labels[indices[indptr[v] + j]]
            for label in seen[:degree]:
                votes[label] += 1
            best, highest = own, votes[own]
            for label in seen[:degree]:
                if votes[label] > highest and sizes[label] < most:
                    best, highest = label, votes[label]
                votes[label] = 0
            labels[v] = best
            sizes[own] -= 1
            sizes[best] += 1
