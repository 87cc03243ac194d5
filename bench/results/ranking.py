"""Who leads a comparison. A series with a warning is measured and shown, but never leads."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from bench.results.differences import Difference, score_differences, time_differences
from bench.results.front import curve_front
from bench.results.groups import Comparison, Series
from bench.results.read import Results
from bench.results.target import Target, TimesToTarget, find_target, times_to_target
from bench.results.warnings import MARK, all_warnings, warning_lines


@dataclass(frozen=True)
class Leaderboard:
    """The series that have a figure, best first."""

    measured: list[Series]
    ranked: list[Series]  # those without a warning
    close: list[Series]  # ranked ones that the paired test cannot tell from the winner

    @property
    def winner(self) -> Series | None:
        return self.ranked[0] if self.ranked else None


@dataclass(frozen=True, eq=False)
class Ranking:
    comparison: Comparison
    results: Results
    target: Target | None

    @cached_property
    def warnings(self) -> dict[Series, list[str]]:
        return {series: all_warnings(series, self.comparison) for series in self.comparison.series}

    @property
    def warning_lines(self) -> list[str]:
        return warning_lines(self.warnings)

    def mark(self, series: Series) -> str:
        return MARK if self.warnings[series] else ""

    def unwarned(self, members: Iterable[Series]) -> list[Series]:
        return [series for series in members if not self.warnings[series]]

    @cached_property
    def times(self) -> dict[Series, TimesToTarget]:
        """Empty without a target. A series whose times are unknown is missing."""
        if self.target is None:
            return {}
        score = self.target.score
        found = {s: times_to_target(s, self.results, score) for s in self.comparison.series}
        return {series: times for series, times in found.items() if times is not None}

    @cached_property
    def by_score(self) -> Leaderboard:
        """Chosen on validation scores. What is tested is the test score, which is reported."""
        finished = self.comparison.finished
        measured = sorted(finished, key=lambda series: -series.mean("valid_score"))
        ranked = self.unwarned(measured)
        tests = score_differences(ranked[0], finished, "test_score") if ranked else []
        return Leaderboard(measured, ranked, _close(ranked, tests))

    @cached_property
    def by_time(self) -> Leaderboard:
        medians = {s: times.median for s, times in self.times.items() if times.median < math.inf}
        measured = sorted(medians, key=medians.__getitem__)
        ranked = self.unwarned(measured)
        tests = time_differences(ranked[0], self.times) if ranked else []
        return Leaderboard(measured, ranked, _close(ranked, tests))

    @cached_property
    def by_memory(self) -> Leaderboard:
        column = self.comparison.memory.column
        known = [series for series in self.comparison.finished if series.ok[column].notna().all()]
        measured = sorted(known, key=lambda series: series.mean(column))
        return Leaderboard(measured, self.unwarned(measured), [])

    @cached_property
    def front(self) -> list[Series]:
        """Empty unless every ranked series has all its curves, as a missing one might lead."""
        histories = {
            s: self.results.histories(s.ok) for s in self.unwarned(self.comparison.finished)
        }
        whole = all(len(seeds) == len(series.ok) for series, seeds in histories.items())
        return curve_front(histories) if whole else []


def rank(results: Results, target: float | None = None) -> list[Ranking]:
    return [Ranking(each, results, find_target(each, target)) for each in results.comparisons]


def _close(ranked: list[Series], tests: list[Difference]) -> list[Series]:
    apart = {difference.series for difference in tests if difference.significant}
    return [series for series in ranked[1:] if series not in apart]
