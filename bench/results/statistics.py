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
    a, b = (np.asarray(values, dtype=float) for values in (first, second))
    if min(len(a), len(b)) < 2:
        return False
    if max(a.std(), b.std()) < 1e-12:  # the test is undefined without any spread
        return bool(abs(a.mean() - b.mean()) < 1e-12)
    from scipy.stats import ttest_ind_from_stats  # slow to import, and one seed needs no test

    # Unlike ttest_ind, it does not warn of a side whose seeds all agree.
    test = ttest_ind_from_stats(
        a.mean(), a.std(ddof=1), len(a), b.mean(), b.std(ddof=1), len(b), equal_var=False
    )
    return bool(test.pvalue >= 0.05)


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The indices of the (time, score) points that none beats in both, fastest first."""
    front = [
        index
        for index, (time, score) in enumerate(points)
        if not any(t <= time and s >= score and (t, s) != (time, score) for t, s in points)
    ]
    return sorted(front, key=lambda index: points[index])
