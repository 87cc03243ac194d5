import math

import pandas as pd
import pytest

from bench.errors import BadInput
from bench.report.scores import target_table, timed_rankings, warning_notes
from bench.results.ranking import rank, time_differences
from bench.results.read import as_results, read_results
from bench.results.target import Target
from support.results import as_ranked, made_up_run, seeds, write_folder


def times(ranking):
    return [each.total.tolist() for each in ranking.times.values()]


def test_the_first_validation_at_the_target_counts_with_its_preparation():
    run, validations = made_up_run(phases=(10, 1, 1, 2), curve=[0.5, 0.8, 0.85, 0.9])
    within_one_epoch = [row | {"epoch": 1} for row in reversed(validations)]
    assert times(as_ranked([(run, within_one_epoch)], 0.8)) == [[12]]


def test_the_target_is_the_given_one_or_the_latest_rows_and_never_an_entrants():
    entrant, full = seeds("yoso", [0.99]), seeds("full-batch", [0.8, 0.9])
    rows = [
        made_up_run("ladies", target=0.6, target_source="card", finished_at="2026-03"),
        made_up_run("sgc", target=0.7, target_source="user", finished_at="2026-02"),
    ]
    assert as_ranked(entrant + full + rows, 0.5).target == Target(0.5, "user")
    assert as_ranked(entrant + full + rows).target == Target(0.6, "card")
    assert as_ranked(entrant + full).target is None


def test_misses_and_failures_are_infinite_in_the_median():
    records = seeds("graphsage", [0.9, 0.9, 0.1], [1, 3, 2]) + seeds("ladies", [0.9, 0.1], [1, 1])
    records += [made_up_run("ladies", 2, status="oom"), made_up_run("yoso", status="diverged")]
    assert [
        [cell.text for cell in row[2:5]] for row in target_table(as_ranked(records, 0.9)).rows
    ] == [
        ["3.00", "0 to ∞", "2 of 3"],
        ["not reached", "0 to ∞", "1 of 3"],
        ["diverged", "–", "0 of 1"],
    ]


def test_no_interval_or_test_is_finer_than_the_validations():
    def runs(method, ticks):
        curve = [0.1] * (ticks - 1) + [0.9]
        return [
            made_up_run(method, s, 0.9, (0, 0, 0, ticks * (0.3 + s / 1000)), curve=curve)
            for s in range(3)
        ]

    ranking = as_ranked(
        runs("graphsage", 9) + runs("ladies", 10) + runs("labor", 11) + runs("sgc", 1), 0.8
    )
    times = {series.method: each for series, each in ranking.times.items()}
    assert times["sgc"].interval[0] == 0
    assert times["ladies"].interval[0] < 2.71 and times["ladies"].interval[1] > 3.01
    tests = time_differences(ranking.comparison.series[0], ranking.times)
    assert {each.series.method: each.significant for each in tests} == {
        "ladies": False,
        "labor": True,
        "sgc": True,
    }


def test_a_curve_that_was_cut_at_the_end_of_a_line_is_noticed(tmp_path):
    write_folder(tmp_path, [made_up_run(target=0.8, time_to_target_s=7.75, validations=4)])
    lines = (tmp_path / "epochs.csv").read_text().splitlines(keepends=True)
    (tmp_path / "epochs.csv").write_text("".join(lines[:-2]))
    (ranking,) = rank(read_results(tmp_path))
    assert times(ranking) == [[7.75]] and any("epochs.csv" in x for x in warning_notes([ranking]))


def test_without_epochs_nothing_is_called_a_miss(tmp_path):
    (write_folder(tmp_path, [made_up_run()]) / "epochs.csv").unlink()
    assert timed_rankings(rank(read_results(tmp_path), 0.5)) == []


def test_rows_alone_tell_the_time_only_to_their_own_target():
    records = [made_up_run(target=0.7, time_to_target_s=3), made_up_run(seed=1, score=0.4)]
    results = as_results(pd.DataFrame([run for run, _ in records]))
    assert times(rank(results)[0]) == [[3, math.inf]]
    assert times(rank(results, 0.6)[0]) == []


@pytest.mark.parametrize("target", [85, -0.1, math.nan])
def test_a_target_that_is_no_fraction_is_refused(target):
    with pytest.raises(BadInput, match="fractions from 0 to 1"):
        as_ranked([made_up_run()], target)
