"""Tests of one series against each of the others, paired by seed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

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
    def by_seed(series: Series) -> pd.Series:
        return series.ok.set_index("seed")[column]

    return _tested({s: _paired(by_seed(s), by_seed(against)) for s in members if s is not against})


def time_differences(against: Series, times: Mapping[Series, TimesToTarget]) -> list[Difference]:
    """A miss counts as the longest run of the two series, so both are cut off alike."""
    samples = {}
    for series, own in times.items():
        if series is not against and series.finished and (own.reached or times[against].reached):
            longest = max(each.ok["total_s"].max() for each in (series, against))
            pair = (np.log(t.total.clip(_SHORTEST_S, longest)) for t in (own, times[against]))
            samples[series] = _paired(*pair)
    return _tested(samples)


def _paired(first: pd.Series, second: pd.Series) -> np.ndarray:
    return (first - second).dropna().to_numpy()


def _tested(samples: Mapping[Series, np.ndarray]) -> list[Difference]:
    tests = paired_tests(list(samples.values()))
    corrected = holm([test.p_value for test in tests])
    return [
        Difference(series, len(samples[series]), test, float(p_holm))
        for series, test, p_holm in zip(samples, tests, corrected, strict=True)
    ]
