"""Weighted draws, in float64 and with no limit on the number of categories."""

import numpy as np

from bench.kernels.jit import draw_key, prefetch, random_unit, serial


def _checked(weights: np.ndarray) -> np.ndarray:
    weights = np.ascontiguousarray(weights, np.float64)
    total = weights.sum()
    if not np.isfinite(total):
        raise FloatingPointError("sampling weights are not finite")
    if total <= 0 or weights.min() < 0:
        raise ValueError("sampling weights should be non-negative, and not all zero")
    return weights


class WeightedDraws:
    """Draws with replacement in constant time each, from an alias table that is built once.

    Args:
        weights: One for each category. None is negative, and they need not add up to 1.
    """

    def __init__(self, weights: np.ndarray) -> None:
        weights = _checked(weights)
        self._keep = weights * (len(weights) / weights.sum())
        self._alias = _build_alias(self._keep)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` positions among the weights, from the generator `rng`."""
        return _draw_from_alias(self._keep, self._alias, count, draw_key(rng))


def draw_distinct(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Weighted draws without replacement.

    Args:
        weights: One for each category. None is negative, and they need not add up to 1.
        count: How many to draw. If fewer weights are positive, all of those are taken.
        rng: The generator that the hook was given.

    Returns:
        The sorted positions.
    """
    return np.sort(_draw_distinct(_checked(weights), count, draw_key(rng)))


@serial
def _draw_distinct(weights: np.ndarray, count: int, key: np.uint64) -> np.ndarray:
    """Draw with replacement and skip repeats, taking the drawn out when repeats become common."""
    if count >= np.count_nonzero(weights):
        return np.flatnonzero(weights)
    taken, cumulative = np.zeros(len(weights), np.bool_), np.empty(len(weights))
    drawn, filled, counter, stale = np.empty(count, np.int64), 0, 0, True
    while filled < count:
        if stale:
            total = 0.0
            for i in range(len(weights)):
                total += 0.0 if taken[i] else weights[i]
                cumulative[i] = total
        missing = count - filled
        points = np.empty(missing)
        for j in range(missing):
            points[j] = random_unit(key, counter + j) * cumulative[-1]
        counter += missing
        for pick in _first_above(cumulative, points):
            if not taken[pick] and weights[pick] > 0:
                taken[pick], drawn[filled] = True, pick
                filled += 1
        stale = 2 * (count - filled) > missing
    return drawn


@serial
def _first_above(cumulative: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each point, the first position whose sum exceeds it.

    The binary searches run in step, so that their cache misses overlap.
    """
    low, span = np.zeros(len(points), np.int64), len(cumulative)
    while span > 1:
        half = span >> 1
        for j in range(len(points)):
            low[j] += half * (cumulative[np.uint64(low[j] + half - 1)] <= points[j])
        span -= half
    return low


@serial
def _draw_from_alias(keep: np.ndarray, alias: np.ndarray, count: int, key: np.uint64) -> np.ndarray:
    drawn = np.empty(count, np.int64)
    for j in range(count):
        drawn[j] = random_unit(key, 2 * j) * len(keep)
    for j in range(count):
        cell, ahead = drawn[j], drawn[min(j + 24, count - 1)]
        prefetch(keep, ahead)
        prefetch(alias, ahead)
        moved = random_unit(key, 2 * j + 1) >= keep[np.uint64(cell)]
        drawn[j] = cell + moved * (alias[np.uint64(cell)] - cell)
    return drawn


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
