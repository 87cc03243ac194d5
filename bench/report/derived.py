"""The rows of the derived CSVs: table1, time_to_target and differences.

differences.csv has these, among others.

Columns:
    measure: `valid_score`, `test_score` or `time_to_target`.
    method, label, warnings: The series that is tested.
    against_method, against_label, against_warnings: The other one. Above 40 series, only the two
        winners are tested against.
    pairs: The seeds that both have.
    kind, estimate: The mean `difference` of scores, or the geometric mean `ratio` of times.
    low, high: Its 95% interval, not corrected. For times it holds wherever between two validations
        each run got there.
    misses: The seeds that missed the target. Each counts as the longest run of the two series.
    p_value: Of Student's two-sided paired test, not corrected.
    p_holm, significant: Corrected over all tests against the same series, and whether that is under
        0.05.
    p_holm_all_pairs: Corrected over all pairs. Use it if you chose the pair after seeing the
        results.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.results.groups import Series
from bench.results.ranking import (
    Difference,
    Leaderboard,
    Ranking,
    score_differences,
    time_differences,
)
from bench.results.schema import MACHINE_COLUMNS, PROBLEM_COLUMNS, SCORE_COLUMNS
from bench.results.statistics import holm, score_interval
from bench.results.warnings import SEPARATOR

Row = dict[str, Any]
_TIME = "time_to_target"
_MOST_IN_ALL_PAIRS = 40  # more series are tested against the winners alone


def table1_rows(rankings: list[Ranking]) -> Iterator[Row]:
    for ranking in rankings:
        for series in ranking.comparison.series:
            low, high = score_interval(series.ok["test_score"]) or (None, None)
            row: Row = {
                "test_mean": series.mean("test_score"),
                "test_std": series.std("test_score"),
            }
            row |= {"test_low": low, "test_high": high} | _leader_cells(series, ranking.by_score)
            row |= {"valid_mean": series.mean("valid_score"), "on_front": series in ranking.front}
            yield _series_cells(series, ranking) | row | _warning_cells(series, ranking)


def target_rows(rankings: list[Ranking]) -> Iterator[Row]:
    for ranking in rankings:
        for series, times in ranking.times.items():
            assert ranking.target is not None
            low, high = times.interval or (None, None)
            row: Row = {"target": ranking.target.score, "seeds_reached": times.reached}
            row |= {"median_s": times.median, "low_s": low, "high_s": high}
            row |= _leader_cells(series, ranking.by_time) | {"target_source": ranking.target.source}
            yield _series_cells(series, ranking) | row | _warning_cells(series, ranking)


def difference_rows(rankings: list[Ranking]) -> list[Row]:
    """A row for the paired test of every finished series against every other, both ways."""
    rows = []
    for ranking in rankings:
        for measure in (*SCORE_COLUMNS, _TIME):
            pairs = list(_pairs(ranking, measure))
            # Each test is here twice, once from either side.
            p_values = {frozenset((s, each.series)): each.test.p_value for s, each in pairs}
            overall = dict(zip(p_values, holm(list(p_values.values())), strict=True))
            for against, each in pairs:
                p_overall = overall[frozenset((against, each.series))]
                rows.append(_difference(ranking, measure, against, each, p_overall))
    return rows


def _pairs(ranking: Ranking, measure: str) -> Iterator[tuple[Series, Difference]]:
    """Each test in `measure`, with the series that it is against."""
    finished = ranking.comparison.finished
    leaders = ranking.by_score.winner, ranking.by_time.winner
    for against in (s for s in finished if len(finished) <= _MOST_IN_ALL_PAIRS or s in leaders):
        if measure != _TIME:
            yield from ((against, each) for each in score_differences(against, finished, measure))
        elif against in ranking.times:
            yield from ((against, each) for each in time_differences(against, ranking.times))


def _difference(
    ranking: Ranking, measure: str, against: Series, difference: Difference, p_overall: float
) -> Row:
    series, test, is_time = difference.series, difference.test, measure == _TIME
    # The cap keeps `exp` finite: a hit at the first validation may have come at almost no time.
    estimate, low, high = np.exp(np.minimum(test[:3], 700)) if is_time else np.clip(test[:3], -1, 1)
    misses = None
    if is_time:
        misses = sum(len(s.runs) - ranking.times[s].reached for s in (series, against))
    return _comparison_cells(series, ranking) | {
        "measure": measure,
        "method": series.method,
        "label": series.label,
        "against_method": against.method,
        "against_label": against.label,
        "pairs": difference.pairs,
        "misses": misses,
        "kind": "ratio" if is_time else "difference",
        "estimate": estimate,
        "low": low,
        "high": high,
        "p_value": test.p_value,
        "p_holm": difference.p_holm,
        "p_holm_all_pairs": p_overall,
        "significant": None if math.isnan(difference.p_holm) else difference.significant,
        **_warning_cells(series, ranking),
        "against_warnings": SEPARATOR.join(ranking.warnings[against]),
    }


def _comparison_cells(series: Series, ranking: Ranking, *more: str) -> Row:
    """The cells that say which comparison a row belongs to, and then the columns `more`."""
    columns = (*PROBLEM_COLUMNS, *MACHINE_COLUMNS, *more)
    if ranking.comparison.shown_libraries:
        columns += ("versions",)
    return {column: series.first[column] for column in columns}


def _series_cells(series: Series, ranking: Ranking) -> Row:
    return _comparison_cells(series, ranking, "method", "role") | {
        "label": series.label,
        "settings_source": series.source,
        "seeds": len(series.runs),
        "seeds_ok": len(series.ok),
        "failures": series.failures,
    }


def _leader_cells(series: Series, leaders: Leaderboard) -> Row:
    return {"best": series is leaders.winner, "close_to_best": series in leaders.close}


def _warning_cells(series: Series, ranking: Ranking) -> Row:
    return {"warnings": SEPARATOR.join(ranking.warnings[series])}
