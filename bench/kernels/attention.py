"""Attention over a block's rows, fused so that nothing is stored for an entry but its share.

`values` is (sources, heads, width), and the targets are the first sources. An entry's score is
LeakyReLU(left[target] + right[source]), and its share is in proportion to its weight times the
exponential of that. Each target also attends to itself, with a weight of 1.
"""

import numpy as np

from bench.kernels.jit import inline, parallel, prange, serial

SLOPE = 0.2


@inline
def _leaky(score: np.float32) -> np.float32:
    return max(score, np.float32(SLOPE) * score)


@parallel
def attend(
    chunks: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The targets' rows, and the shares: each row's own, and then its entries'."""
    targets, (_, heads, width) = len(indptr) - 1, values.shape
    out = np.zeros((targets, heads, width), np.float32)
    shares = np.empty((targets + len(indices), heads), np.float32)
    for chunk in prange(len(chunks) - 1):
        for i in range(chunks[chunk], chunks[chunk + 1]):
            start, stop = indptr[i], indptr[i + 1]
            for k in range(heads):
                top = right[i, k]
                for e in range(start, stop):
                    top = max(top, right[indices[e], k])
                top = _leaky(left[i, k] + top)
                total = shares[i + start, k] = np.exp(_leaky(left[i, k] + right[i, k]) - top)
                for e in range(start, stop):
                    share = weights[e] * np.exp(_leaky(left[i, k] + right[indices[e], k]) - top)
                    shares[i + e + 1, k] = share
                    total += share
                for slot in range(i + start, i + stop + 1):
                    shares[slot, k] /= total
            for e in range(start - 1, stop):
                u = np.uint32(i if e < start else indices[e])
                for k in range(heads):
                    share, row, source = shares[i + e + 1, k], out[i, k], values[u, k]
                    for j in range(width):
                        row[j] += share * source[j]
    return out, shares


@serial
def attend_backward(
    indptr: np.ndarray,
    indices: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    shares: np.ndarray,
    gradient: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradients of `left`, `right` and `values`. It scatters, so it needs no transpose."""
    heads, width = values.shape[1:]
    to_left, to_right, to_values = np.zeros_like(left), np.zeros_like(right), np.zeros_like(values)
    for i in range(len(indptr) - 1):
        for e in range(indptr[i] - 1, indptr[i + 1]):
            u = np.uint32(i if e < indptr[i] else indices[e])
            for k in range(heads):
                share, pull = shares[i + e + 1, k], np.float32(0)
                upstream, source, mean = gradient[i, k], values[u, k], out[i, k]
                row = to_values[u, k]
                for j in range(width):
                    pull += upstream[j] * (source[j] - mean[j])
                    row[j] += share * upstream[j]
                pull *= share if left[i, k] + right[u, k] > 0 else share * np.float32(SLOPE)
                to_left[i, k] += pull
                to_right[u, k] += pull
    return to_left, to_right, to_values
