"""Who leads a comparison, and how surely: paired tests, leaderboards and the Pareto front."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from bench.results import warnings
from bench.results.groups import Comparison, Series
from bench.results.read import Results
from bench.results.statistics import ALPHA, Interval, PairedTest, holm, paired_tests
from bench.results.target import Target, TimesToTarget, find_target, times_to_target
from bench.results.warnings import AT_CHANCE, BUSY, FEW_SEEDS, IMPROVING, MARK, MIN_SEEDS

_SHORTEST_S = 1e-9  # zero has no logarithm
_DECIMALS = 12  # mean scores are rounded, so that float error breaks no tie


@dataclass(frozen=True)
class Difference:
    """A paired test of `series` minus another series. Times are compared by their logarithms."""

    series: Series
    pairs: int
    test: PairedTest
    p_holm: float
    is_always_worse: bool  # on every seed

    @property
    def significant(self) -> bool:
        return self.p_holm < ALPHA


@dataclass(frozen=True)
class Leaderboard:
    """The series that were measured in time, score or memory, best first."""

    measured: list[Series]
    ranked: list[Series]  # those without a warning that bears on this measure
    close: list[Series]  # ranked ones that the paired test cannot tell from the winner
    ties: list[Series]  # close ones that were not behind on every seed

    @property
    def winner(self) -> Series | None:
        return self.ranked[0] if self.ranked else None


@dataclass(frozen=True, eq=False)
class Ranking:
    """A comparison's leaderboards by time, score and memory, and its Pareto front.

    A warning takes a series out of the leaderboards that it bears on, and of no other.
    """

    comparison: Comparison
    results: Results
    target: Target | None

    @cached_property
    def warnings(self) -> dict[Series, list[str]]:
        return {s: warnings.all_warnings(s, self.comparison) for s in self.comparison.series}

    def exclusions(self, series: Series, measure: str) -> list[str]:
        """The warnings that keep a series out of the ranking by `time`, `score` or `memory`."""
        barring = set(AT_CHANCE)
        # Being one seed short is excused, as a command that was stopped leaves some methods so.
        is_short = series.failures or len(series.ok) + 1 < self._most_seeds
        if measure != "memory" and is_short and self._most_seeds >= MIN_SEEDS:
            barring.add(FEW_SEEDS)
        if measure == "time":
            barring.add(BUSY)
        elif measure == "score" and not {BUSY, IMPROVING}.isdisjoint(self.warnings[series]):
            for cell, reason in zip(series.ok["warnings"], series.ok["stop_reason"], strict=True):
                if BUSY in cell and reason == "budget":
                    barring.add(BUSY)
                if IMPROVING in cell and not (reason == "budget" and self.time_budget):
                    barring.add(IMPROVING)
        return [warning for warning in self.warnings[series] if warning in barring]

    def mark(self, series: Series) -> str:
        """`MARK` if the series is left out of the ranking by time or by score, or else ""."""
        return MARK if self.exclusions(series, "time") or self.exclusions(series, "score") else ""

    @cached_property
    def _most_seeds(self) -> int:
        return max(len(series.ok) for series in self.comparison.series)

    @cached_property
    def time_budget(self) -> Interval | None:
        """The smallest and largest time budget over the seeds, if all methods had the same.

        None if no budget ended a run, if two runs of one seed were cut at different budgets, or if
        one was cut sooner than another ended by its own rule.
        """
        cuts: dict[float, set[float]] = {}  # by seed, the budgets that ended runs
        ended: dict[float, float] = {}  # by seed, the longest run that ended by its own rule
        for series in self.comparison.finished:
            runs, budget = series.ok, json.loads(series.first["params"] or "{}").get("budget")
            allowed = runs["allowed_s"].fillna(budget or math.inf)
            columns = runs["seed"], runs["stop_reason"], allowed, runs[series.clock]
            for seed, reason, limit, clock in zip(*columns, strict=True):
                if reason == "budget":
                    cuts.setdefault(seed, set()).add(limit)
                else:
                    ended[seed] = max(ended.get(seed, 0), min(clock, limit))
        if any(len(each) > 1 or min(each) < ended.get(seed, 0) for seed, each in cuts.items()):
            return None
        limits = [min(each) for each in cuts.values()]
        return (min(limits), max(limits)) if limits else None

    @cached_property
    def times(self) -> dict[Series, TimesToTarget]:
        """Each series' times to the target, where they are known. Empty without a target."""
        if self.target is None:
            return {}
        score = self.target.score
        found = {s: times_to_target(s, self.results, score) for s in self.comparison.series}
        return {series: times for series, times in found.items() if times is not None}

    @cached_property
    def why_not_timed(self) -> str:
        """Why figures cannot show the times to the target, if they cannot."""
        if self.target is None:
            return "there is no target"
        if any(series not in self.times for series in self.comparison.finished):
            return "times to the target need epochs.csv"
        if all(times.median == math.inf for times in self.times.values()):
            return f"no method reached the target, {self.target.score:.3f}"
        return ""

    @cached_property
    def by_score(self) -> Leaderboard:
        """The leaderboard by validation score. Ties are judged on the reported test scores."""
        finished = self.comparison.finished
        measured = sorted(finished, key=lambda series: -series.mean("valid_score"))
        return self._leaderboard(measured, "score", lambda s: score_differences(s, finished))

    @cached_property
    def by_time(self) -> Leaderboard:
        medians = {s: times.median for s, times in self.times.items() if times.median < math.inf}
        measured = sorted(medians, key=medians.__getitem__)
        return self._leaderboard(measured, "time", lambda s: time_differences(s, self.times))

    @cached_property
    def by_memory(self) -> Leaderboard:
        column = self.comparison.memory.column
        known = [series for series in self.comparison.finished if series.ok[column].notna().all()]
        return self._leaderboard(
            sorted(known, key=lambda s: s.mean(column)), "memory", lambda s: []
        )

    @cached_property
    def front(self) -> list[Series]:
        """The series on the Pareto front of validation score against time.

        It is empty unless every ranked series has all its curves, as a missing one might lead.
        """
        ranked = (s for s in self.comparison.finished if not self.exclusions(s, "time"))
        histories = {series: self.results.histories(series.ok) for series in ranked}
        is_complete = all(len(seeds) == len(series.ok) for series, seeds in histories.items())
        return curve_front(histories) if is_complete else []

    def _leaderboard(
        self, measured: list[Series], measure: str, test: Callable[[Series], list[Difference]]
    ) -> Leaderboard:
        ranked = [series for series in measured if not self.exclusions(series, measure)]
        tests = {each.series: each for each in (test(ranked[0]) if ranked else [])}
        close = [s for s in ranked[1:] if s in tests and not tests[s].significant]
        ties = [series for series in close if not tests[series].is_always_worse]
        return Leaderboard(measured, ranked, close, ties)


@lru_cache(maxsize=2)  # the terminal, each figure and each table ask for the same
def rank(results: Results, target: float | None = None) -> list[Ranking]:
    """A ranking for each comparison. `target` replaces the targets of the rows."""
    return [Ranking(each, results, find_target(each, target)) for each in results.comparisons]


def score_differences(
    against: Series, members: Sequence[Series], column: str = "test_score"
) -> list[Difference]:
    """Paired tests of each other member's score against that of `against`, Holm-corrected."""
    scores = {s: dict(zip(s.ok["seed"], s.ok[column], strict=True)) for s in members}
    samples = {
        s: _paired_differences(scores[s], scores[against]) for s in members if s is not against
    }
    worse = [bool((sample < 0).all()) for sample in samples.values()]
    return _holm_corrected(samples, paired_tests(list(samples.values())), worse)


def time_differences(against: Series, times: Mapping[Series, TimesToTarget]) -> list[Difference]:
    """Paired tests of each other series' time to the target against `against`, Holm-corrected.

    The tests hold wherever between two validations each run reached the target. A miss counts as
    the longest run of the two series, so both are cut off alike.
    """
    base, samples, least, most = times[against], {}, [], []

    def logarithms(each: TimesToTarget, column: str, cap: float) -> dict[float, float]:
        seconds = each.seeds[column].items()
        return {seed: math.log(max(min(time, cap), _SHORTEST_S)) for seed, time in seconds}

    for series, other in times.items():
        if series is not against and series.finished and (other.reached or base.reached):
            cap = max(each.ok[each.clock].max() for each in (series, against))
            high, low, base_high, base_low = (
                logarithms(each, column, cap)
                for each in (other, base)
                for column in ("total", "low")
            )
            samples[series] = _paired_differences(high, base_high)
            least.append(_paired_differences(low, base_high))
            most.append(_paired_differences(high, base_low))
    tests = []
    bounds = paired_tests(least), paired_tests(most)
    for sample, lower, upper in zip(samples.values(), *bounds, strict=True):
        if lower.mean > 0 or len(sample) < 2:  # slower even at its earliest, or untested
            p_value = lower.p_value
        elif upper.mean < 0:  # faster even at its latest
            p_value = upper.p_value
        else:
            p_value = 1.0
        mean = float(sample.mean()) if len(sample) else math.nan
        tests.append(PairedTest(mean, lower.low, upper.high, p_value))
    return _holm_corrected(samples, tests, [bool((sample > 0).all()) for sample in least])


def _paired_differences(first: Mapping[float, float], second: Mapping[float, float]) -> np.ndarray:
    return np.array([first[seed] - second[seed] for seed in first if seed in second])


def _holm_corrected(
    samples: Mapping[Series, np.ndarray], tests: Sequence[PairedTest], worse: Sequence[bool]
) -> list[Difference]:
    columns = samples.items(), tests, holm([test.p_value for test in tests]), worse
    return [
        Difference(series, len(sample), test, float(p_holm), is_worse)
        for (series, sample), test, p_holm, is_worse in zip(*columns, strict=True)
    ]


def best_so_far(history: pd.DataFrame, moments: np.ndarray) -> np.ndarray:
    """A run's best validation score by each moment on its training clock.

    Before its first validation it is taken to rise evenly from 0, once preparation is over.
    Otherwise whichever method happens to be validated first would lead, however poor its score.
    """
    times = history["clock_s"].to_numpy(float)
    scores = np.maximum.accumulate(np.nan_to_num(history["valid_score"].to_numpy(float)))
    prepared = min(np.nan_to_num(history["prepare_s"].iloc[0]), times[0])
    early = np.interp(moments, [prepared, times[0]], [0, scores[0]])
    latest = np.searchsorted(times, moments, side="right") - 1
    return np.where(latest < 0, early, scores[latest])


def validation_moments(histories: Sequence[pd.DataFrame]) -> np.ndarray:
    """The times at which any seed was validated, from when every seed has a score."""
    moments = np.unique(np.concatenate([history["clock_s"] for history in histories]))
    return moments[moments >= max(history["clock_s"].iloc[0] for history in histories)]


def curve_front(histories: Mapping[Series, Sequence[pd.DataFrame]]) -> list[Series]:
    """The series whose mean best-so-far score is the highest at one of their own validations."""
    if not histories:
        return []
    validations = [validation_moments(seeds) for seeds in histories.values()]
    moments = np.unique(np.concatenate(validations))
    curves = np.array(
        [np.mean([best_so_far(h, moments) for h in seeds], axis=0) for seeds in histories.values()]
    ).round(_DECIMALS)
    # A tie goes to the curve that is higher overall, so drawing level with a leader is no lead.
    heights = np.where(curves == curves.max(axis=0), curves.sum(axis=1, keepdims=True), -1)
    leads = heights == heights.max(axis=0)
    return [
        series
        for series, leading, validated in zip(histories, leads, validations, strict=True)
        if leading[np.isin(moments, validated)].any()
    ]


def point_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The indices of the (time, score) points that none beats in both, fastest first."""
    front = [
        index
        for index, (time, score) in enumerate(points)
        if not any(t <= time and s >= score and (t, s) != (time, score) for t, s in points)
    ]
    return sorted(front, key=lambda index: points[index])
