"""Tests of one series against each of the others, paired by seed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bench.results.groups import Series
from bench.results.statistics import ALPHA, PairedTest, holm, paired_tests
from bench.results.target import TimesToTarget

_SHORTEST_S = 1e-9  # zero has no logarithm


@dataclass(frozen=True)
class Difference:
    """`series` less the one it is tested against; for times, that of the logarithms."""

    series: Series
    pairs: int
    test: PairedTest
    p_holm: float

    @property
    def significant(self) -> bool:
        return self.p_holm < ALPHA


def score_differences(against: Series, members: Sequence[Series], column: str) -> list[Difference]:
    scores = {s: dict(zip(s.ok["seed"], s.ok[column], strict=True)) for s in members}
    return _tested({s: _paired(scores[s], scores[against]) for s in members if s is not against})


def time_differences(against: Series, times: Mapping[Series, TimesToTarget]) -> list[Difference]:
    """A miss counts as the longest run of the two series, so both are cut off alike."""
    samples, base = {}, times[against]
    longest = {series: series.ok[series.clock].max() for series in times}

    def logarithms(seeds: TimesToTarget, cap: float) -> dict[float, float]:
        return {k: math.log(max(min(time, cap), _SHORTEST_S)) for k, time in seeds.total.items()}

    for series, own in times.items():
        if series is not against and series.finished and (own.reached or base.reached):
            cap = max(longest[series], longest[against])
            samples[series] = _paired(logarithms(own, cap), logarithms(base, cap))
    return _tested(samples)


def _paired(first: Mapping[float, float], second: Mapping[float, float]) -> np.ndarray:
    return np.array([first[seed] - second[seed] for seed in first if seed in second])


def _tested(samples: Mapping[Series, np.ndarray]) -> list[Difference]:
    tests = paired_tests(list(samples.values()))
    corrected = holm([test.p_value for test in tests])
    return [
        Difference(series, len(samples[series]), test, float(p_holm))
        for series, test, p_holm in zip(samples, tests, corrected, strict=True)
    ]
