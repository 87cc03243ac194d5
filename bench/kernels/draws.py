"""Weighted draws, in float64 and with no limit on the number of categories."""

import numpy as np

from bench.kernels.jit import serial


def _checked(weights: np.ndarray) -> np.ndarray:
    weights = np.ascontiguousarray(weights, np.float64)
    total = weights.sum()
    if not np.isfinite(total):
        raise FloatingPointError("sampling weights are not finite")
    if total <= 0 or weights.min() < 0:
        raise ValueError("sampling weights should be non-negative, and not all zero")
    return weights


class WeightedDraws:
    """Draws with replacement in constant time each, from an alias table that is built once."""

    def __init__(self, weights: np.ndarray) -> None:
        weights = _checked(weights)
        self._keep = weights * (len(weights) / weights.sum())
        self._alias = _build_alias(self._keep)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        cells = rng.integers(len(self._keep), size=count)
        return np.where(rng.random(count) < self._keep[cells], cells, self._alias[cells])


def draw_distinct(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted positions of `count` draws without replacement, or of all the positive weights."""
    weights = _checked(weights)
    if count >= np.count_nonzero(weights):
        return np.flatnonzero(weights)
    # The first arrivals of exponential clocks with these rates.
    arrivals = rng.standard_exponential(len(weights))
    with np.errstate(divide="ignore"):
        arrivals /= weights
    return np.sort(np.argpartition(arrivals, count)[:count])


@serial
def _build_alias(keep: np.ndarray) -> np.ndarray:
    """Vose's method in place, with two cursors for its two stacks. `keep` has mean 1."""
    n = len(keep)
    alias = np.arange(n)
    large = 0
    for cursor in range(n):
        small = cursor
        while keep[small] < 1 and alias[small] == small:
            while large < n and keep[large] < 1:
                large += 1
            if large == n:  # only rounding error is left
                return alias
            alias[small] = large
            keep[large] -= 1 - keep[small]
            if large > cursor:
                break
            small = large
    return alias
