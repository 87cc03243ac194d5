import math

import numpy as np
import pytest
from scipy import stats

from bench.errors import BadInput
from bench.results.read import read_results
from bench.results.statistics import cannot_tell_apart, mean_interval, median_interval, pareto_front
from bench.results.target import time_to_target
from bench.results.target_table import target_table
from support.results import as_read, made_up_run, write_folder


def test_the_first_epoch_at_the_target_counts_with_its_preparation():
    records = [made_up_run(phases=(10, 1, 1, 2), curve=[0.5, 0.8, 0.7, 0.9])]
    assert time_to_target(as_read(records), 0.8)[0].arrivals[0].times == [12]


def test_the_default_target_is_a_point_under_the_best_mean_validation_score():
    records = [made_up_run(seed=s, score=0.1, curve=[top]) for s, top in enumerate((0.8, 0.9))]
    [race] = time_to_target(as_read([*records, made_up_run("yoso", curve=[0.84])]))
    assert race.target == pytest.approx(0.84)
    assert [arrival.times for arrival in race.arrivals] == [[math.inf, 10], [10]]


def test_misses_and_failures_are_infinite_in_the_median():
    def seed(method, number, time, score=0.9, **columns):
        return made_up_run(method, number, phases=(0, 0, 0, time), curve=[score], **columns)

    records = [seed("graphsage", 0, 1), seed("graphsage", 1, 3), seed("graphsage", 2, 2, 0.1)]
    records += [seed("ladies", 0, 1), seed("ladies", 1, 1, 0.1), seed("ladies", 2, 1, status="oom")]
    records += [seed("yoso", 0, 1, status="diverged")]
    table = target_table(time_to_target(as_read(records), 0.9)[0])
    assert [[cell.text for cell in row[2:5]] for row in table.rows] == [
        ["3.00", "1.00 to ∞", "2 of 3"],
        ["not reached", "1.00 to ∞", "1 of 3"],
        ["diverged", "–", "0 of 1"],
    ]


def test_only_methods_whose_intervals_overlap_the_fastest_are_marked():
    times = {"graphsage": (1.0, 1.1, 1.2), "ladies": (1.1, 1.2, 1.3), "yoso": (9.0, 9.1, 9.2)}
    records = [
        made_up_run(method, seed, phases=(0, 0, 0, time), curve=[0.9])
        for method, each in times.items()
        for seed, time in enumerate(each)
    ]
    cells = [row[2] for row in target_table(time_to_target(as_read(records))[0]).rows]
    assert [(c.text, c.bold) for c in cells] == [("1.10", True), ("1.20†", False), ("9.10", False)]


def test_without_epochs_nothing_is_called_a_miss(tmp_path):
    (write_folder(tmp_path, [made_up_run()]) / "epochs.csv").unlink()
    assert time_to_target(read_results(tmp_path)) == []


@pytest.mark.parametrize("target", [85, -0.1, math.nan])
def test_a_target_that_is_no_fraction_is_refused(target):
    with pytest.raises(BadInput, match="fractions from 0 to 1"):
        time_to_target(as_read([made_up_run()]), target)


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


def test_the_test_for_a_difference_is_welchs():
    rng = np.random.default_rng(0)
    pairs = [(rng.normal(0, 1, 3), rng.normal(3, 2, 6)) for _ in range(100)]
    expected = [stats.ttest_ind(*pair, equal_var=False).pvalue >= 0.05 for pair in pairs]
    assert [cannot_tell_apart(*pair) for pair in pairs] == expected
    assert 20 < sum(expected) < 80
    assert not cannot_tell_apart([0.5, 0.5], [0.6, 0.6])


def test_the_pareto_front_drops_what_is_slower_and_no_better():
    assert pareto_front([(3, 0.9), (1, 0.5), (2, 0.5), (4, 0.8), (3, 0.85), (2, 0.7)]) == [1, 5, 0]
