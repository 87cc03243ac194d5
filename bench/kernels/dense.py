"""Passes over dense rows that stock routines make slowly on a CPU."""

import numpy as np

from bench.kernels.jit import parallel, prange, prefetch, random_bits


@parallel
def gather_rows(table: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    width = table.shape[1]
    for i in prange(len(ids)):
        origin = ids[np.minimum(np.int64(i) + 4, len(ids) - 1)] * width
        for offset in range(0, min(width, 128), 16):
            prefetch(table, origin + offset)
        row = np.uint64(ids[i])
        for j in range(width):
            out[i, j] = table[row, j]


@parallel
def relu_dropout(values: np.ndarray, rate: float, key: np.uint64) -> np.ndarray:
    """ReLU and inverted dropout in one pass. torch's CPU dropout alone costs more than a layer."""
    out = np.empty(values.shape, np.float32)
    threshold, scale = np.uint32(rate * 2.0**32), np.float32(1 / (1 - rate))
    for i in prange(len(values)):
        stream = np.uint32(random_bits(key, i))
        for j in range(values.shape[1]):
            # A 32-bit hash, because it vectorises on any CPU.
            bits = np.uint32(stream + np.uint32(j) * np.uint32(0x9E3779B9))
            bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
            bits = np.uint32((bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
            value = values[i, j]
            out[i, j] = np.float32(0) if (bits < threshold) | (value < 0) else value * scale
    return out
