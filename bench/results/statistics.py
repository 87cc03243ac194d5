"""Intervals and tests over seeds. The level is 95% throughout."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, stdtrit

Interval = tuple[float, float]
ALPHA = 0.05
_ROUNDING = 1e-12


class PairedTest(NamedTuple):
    mean: float
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan


def standard_error(score: float, size: int) -> float:
    """The standard error of an accuracy on `size` examples: a rough guide for other metrics."""
    score = min(max(score, 1 / (size + 1)), size / (size + 1))
    return math.sqrt(score * (1 - score) / size)


def mean_interval(values: ArrayLike) -> Interval | None:
    """Student's interval for the mean, or None for fewer than two values."""
    sample = np.asarray(values, dtype=float)
    if len(sample) < 2:
        return None
    half = stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / math.sqrt(len(sample))
    return float(sample.mean() - half), float(sample.mean() + half)


def score_interval(scores: ArrayLike) -> Interval | None:
    """Student's interval for the mean score, clipped to the range 0 to 1 of every metric."""
    interval = mean_interval(scores)
    return interval and (max(interval[0], 0.0), min(interval[1], 1.0))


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


def paired_tests(samples: Sequence[np.ndarray]) -> list[PairedTest]:
    """Student's two-sided test of each sample of paired differences. One pair has no test."""
    tests = [PairedTest(float(each.mean()) if len(each) else math.nan) for each in samples]
    by_size: dict[int, list[int]] = {}
    for index, sample in enumerate(samples):
        if len(sample) < 2:
            continue
        if np.ptp(sample) > _ROUNDING:
            by_size.setdefault(len(sample), []).append(index)
        else:  # the test is undefined without any spread
            mean = tests[index].mean
            tests[index] = PairedTest(mean, mean, mean, float(abs(mean) <= _ROUNDING))
    for indices in by_size.values():
        from scipy.stats import ttest_1samp  # slow to import, and one seed needs no test

        result = ttest_1samp([samples[index] for index in indices], 0, axis=1)
        for index, *outcome in zip(
            indices, *result.confidence_interval(), result.pvalue, strict=True
        ):
            tests[index] = PairedTest(tests[index].mean, *map(float, outcome))
    return tests


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's step-down correction. NaN is a test that was not made, and stays NaN."""
    adjusted = np.array(p_values, dtype=float)
    order = np.argsort(adjusted)[: np.isfinite(adjusted).sum()]
    scaled = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return adjusted
