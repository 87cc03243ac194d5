import math

import numpy as np
import pytest
from scipy import stats

from bench.results.statistics import holm, mean_interval, median_interval, paired_tests


@pytest.mark.parametrize("seeds", [2, 3, 5, 6, 10])
def test_the_median_interval_covers_95_percent(seeds):
    samples = np.random.default_rng(0).lognormal(0, 0.5, (2000, seeds))
    covered = np.mean([low <= 1 <= high for low, high in map(median_interval, samples)])
    assert 0.935 < covered < 0.99


def test_intervals_have_their_textbook_values():
    assert median_interval([*range(1, 10), math.inf]) == (2, 9)
    assert mean_interval([1, 2, 3]) == pytest.approx((2 - 2.48414, 2 + 2.48414), abs=1e-5)
    assert median_interval([1]) is None
    assert mean_interval([1]) is None


def test_paired_tests_are_students_whatever_their_sizes():
    rng = np.random.default_rng(0)
    pairs = [rng.normal(0, 1, (2, size)) for size in (3, 5, 2, 3, 5)]
    for (a, b), test in zip(pairs, paired_tests([a - b for a, b in pairs]), strict=True):
        expected = stats.ttest_rel(a, b)
        assert test[1:] == pytest.approx((*expected.confidence_interval(), expected.pvalue))


@pytest.mark.filterwarnings("error")
def test_pairs_without_spread_or_too_few_of_them():
    tests = paired_tests([np.zeros(3), np.full(3, 0.1), np.ones(1), np.empty(0)])
    np.testing.assert_equal([test.p_value for test in tests], [1, 0, math.nan, math.nan])


def test_holm_steps_down_and_passes_over_tests_that_were_not_made():
    corrected = holm([0.01, 0.04, math.nan, 0.03, 0.005, 0.6])
    np.testing.assert_allclose(corrected, [0.04, 0.09, math.nan, 0.09, 0.025, 0.6])
    assert holm([0.7, 0.8]).tolist() == [1, 1]
