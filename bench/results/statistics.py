"""Intervals and tests over seeds. The level is 95% throughout."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, stdtrit

Interval = tuple[float, float]


def mean_interval(values: ArrayLike) -> Interval | None:
    """Student's interval; None for one value."""
    sample = np.asarray(values, dtype=float)
    if len(sample) < 2:
        return None
    half = stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / math.sqrt(len(sample))
    return float(sample.mean() - half), float(sample.mean() + half)


def median_interval(times: Sequence[float]) -> Interval | None:
    """An interval for the median of positive times, among which a miss is infinite.

    From six values on it is a pair of order statistics, which assumes nothing. Fewer cannot reach
    95% that way, so times are taken as log-normal, and a miss leaves the upper end open.
    """
    ordered, count = sorted(times), len(times)
    if count < 2:
        return None
    if ranks := [rank for rank in range(count // 2) if bdtr(rank, count, 0.5) <= 0.025]:
        return ordered[ranks[-1]], ordered[-1 - ranks[-1]]
    if math.isinf(ordered[-1]) or ordered[0] <= 0:
        return ordered[0], ordered[-1]
    low, high = np.exp(np.array(mean_interval(np.log(ordered))))
    return float(low), float(high)


def cannot_tell_apart(first: ArrayLike, second: ArrayLike) -> bool:
    """Whether Welch's two-sided test finds no difference. False if a side has one value."""
    samples = [np.asarray(values, dtype=float) for values in (first, second)]
    sizes = np.array([len(sample) for sample in samples])
    if sizes.min() < 2:
        return False
    gap = abs(samples[0].mean() - samples[1].mean())
    variances = np.array([sample.var(ddof=1) for sample in samples]) / sizes
    if variances.sum() < 1e-24:
        return bool(gap < 1e-12)
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return bool(gap <= stdtrit(freedom, 0.975) * math.sqrt(variances.sum()))


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The indices of the (time, score) points that none beats in both, fastest first."""
    front = [
        index
        for index, (time, score) in enumerate(points)
        if not any(t <= time and s >= score and (t, s) != (time, score) for t, s in points)
    ]
    return sorted(front, key=lambda index: points[index])
