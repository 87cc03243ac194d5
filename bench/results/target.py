"""The training time at which each method first reaches a validation score."""

import math
import statistics
from dataclasses import dataclass

from bench.errors import BadInput
from bench.results.groups import Comparison, Series
from bench.results.read import Results
from bench.results.statistics import Interval, median_interval

MARGIN = 0.01  # the default target lies this far under the best mean validation score
_ROUNDING = 1e-9  # a score that equals the target on paper reaches it


@dataclass(frozen=True)
class Arrival:
    """One time per seed. A seed that missed the target, or failed, took infinitely long."""

    series: Series
    times: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.times)

    @property
    def reached(self) -> int:
        return sum(map(math.isfinite, self.times))

    @property
    def interval(self) -> Interval | None:
        return median_interval(self.times)


@dataclass(frozen=True)
class Race:
    comparison: Comparison
    target: float
    arrivals: list[Arrival]

    @property
    def ranking(self) -> list[Arrival]:
        """Those with a finite median, fastest first."""
        arrived = [arrival for arrival in self.arrivals if math.isfinite(arrival.median)]
        return sorted(arrived, key=lambda arrival: arrival.median)

    def is_fastest(self, arrival: Arrival) -> bool:
        return bool(self.ranking) and arrival.median == self.ranking[0].median

    def close_to_fastest(self, arrival: Arrival) -> bool:
        """Whether it is slower than the fastest, yet their intervals overlap."""
        if math.isinf(arrival.median) or self.is_fastest(arrival):
            return False
        own, fastest = arrival.interval, self.ranking[0].interval
        return own is not None and fastest is not None and own[0] <= fastest[1]


def time_to_target(results: Results, target: float | None = None) -> list[Race]:
    """A race for each comparison, among the series whose epochs are all known."""
    if target is not None and not 0 <= target <= 1:
        raise BadInput(f"the target {target:g} is out of range; scores are fractions from 0 to 1")
    races = []
    for comparison in results.comparisons:
        if not comparison.finished:
            continue
        best = max(series.mean("valid_score") for series in comparison.finished)
        goal = max(0.0, best - MARGIN) if target is None else target
        arrivals = []
        for series in comparison.series:
            histories = results.histories(series.ok)
            if len(histories) == len(series.ok):
                hits = (h["total_s"][h["valid_score"] >= goal - _ROUNDING] for h in histories)
                times = [float(hit.iloc[0]) if len(hit) else math.inf for hit in hits]
                failed = [math.inf] * (len(series.runs) - len(series.ok))
                arrivals.append(Arrival(series, times + failed))
        if any(arrival.series.finished for arrival in arrivals):
            races.append(Race(comparison, goal, arrivals))
    return races
