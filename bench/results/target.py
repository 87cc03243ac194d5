"""The target, a validation score that is fixed beforehand, and each seed's time to reach it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bench.errors import BadInput
from bench.results.groups import Comparison, Series, short_line
from bench.results.read import Results
from bench.results.schema import ALL_PHASE_COLUMNS, clock_of
from bench.results.statistics import Interval, median_interval, standard_error

MARGIN = 0.01  # a target from the exact model lies at least this far under its validation score
_MANY_VALIDATIONS = 5  # with fewer, the second-best score may be that of a model just begun
NO_TARGET = (
    "There is no target. Give a validation score: --set target=SCORE to run, "
    "or --target SCORE to plot, report or claims."
)
_SOURCES = {
    "user": "given by the user",
    "card": "from the dataset's card",
    "full-graph": "just under the exact model's",
}
ROUNDING = 1e-9  # so that float error cannot turn a score equal to the target into a miss
_COLUMNS = ("total", "low", *ALL_PHASE_COLUMNS)
_CURVE = ("valid_score", "clock_s", *ALL_PHASE_COLUMNS)


@dataclass(frozen=True)
class Target:
    score: float
    source: str

    @property
    def origin(self) -> str:
        """Where the target came from, as a phrase."""
        return _SOURCES.get(self.source, short_line(self.source) or "from the rows")


@dataclass(frozen=True, eq=False)
class TimesToTarget:
    """A series' seconds to the target, in a row for each seed. A miss or a failure is infinite.

    A run reached the target between the times `low` and `total`. The other columns are the phases
    until then, which are NaN without the curves.
    """

    seeds: pd.DataFrame

    @property
    def total(self) -> pd.Series:
        return self.seeds["total"]

    @cached_property
    def median(self) -> float:
        return float(self.total.median())

    @cached_property
    def at_median(self) -> pd.Series:
        """The row of the median seed, or the mean of the middle two."""
        ordered, count = self.seeds.sort_values("total"), len(self.seeds)
        return ordered.iloc[(count - 1) // 2 : count // 2 + 1].mean(skipna=False)

    @cached_property
    def reached(self) -> int:
        return int((self.total < math.inf).sum())

    @property
    def span(self) -> Interval | None:
        """The shortest and longest time of the seeds that reached the target, if two did."""
        finite = self.total[self.total < math.inf]
        return (finite.min(), finite.max()) if len(finite) > 1 else None

    @property
    def interval(self) -> Interval | None:
        """An interval for the median that holds wherever between `low` and `total` a run hit."""
        low, high = (median_interval(self.seeds[column].tolist()) for column in ("low", "total"))
        return low and high and (low[0], high[1])


def target_under(scores: Sequence[float], valid_size: int) -> float:
    """The target that follows from the exact model's validation scores.

    It lies a standard error, and at least `MARGIN`, under the highest score that was reached twice.
    Neither a small validation set nor one lucky step then puts it out of reach.
    """
    score = sorted(scores)[-2] if len(scores) >= _MANY_VALIDATIONS else max(scores)
    return round(max(0.0, score - max(MARGIN, standard_error(score, valid_size))), 4)


def find_target(comparison: Comparison, given: float | None = None) -> Target | None:
    """The `given` target, or else that of the latest run that has one, or else None."""
    if given is not None:
        if not 0 <= given <= 1:
            raise BadInput(
                f"the target {given:g} is out of range; scores are fractions from 0 to 1"
            )
        return Target(given, "user")
    rows = [row for series in comparison.series for row in series.rows if pd.notna(row["target"])]
    if rows:
        latest = max(rows, key=lambda row: row["finished_at"])
        return Target(float(latest["target"]), latest["target_source"])
    return None


def times_to_target(series: Series, results: Results, target: float) -> TimesToTarget | None:
    """Each seed's time to `target`, or None if that of any seed is unknown.

    It is read from the seed's curve, or else from its row if that was timed to the same target.
    """
    histories = {history.index[0]: history for history in results.histories(series.ok)}
    times = []
    for index, run in zip(series.runs.index, series.rows, strict=True):
        seconds = dict.fromkeys(_COLUMNS, math.inf)
        if index in histories:
            curve = {name: histories[index][name].to_numpy() for name in _CURVE}
            if len(hits := np.flatnonzero(curve["valid_score"] >= target - ROUNDING)):
                at = hits[0]
                low = curve["clock_s"][at - 1] if at else np.nan_to_num(curve["prepare_s"][0])
                seconds = {"total": curve["clock_s"][at], "low": low}
                seconds |= {phase: curve[phase][at] for phase in ALL_PHASE_COLUMNS}
        elif run["status"] == "ok" and run["valid_score"] >= target - ROUNDING:
            if not (abs(run["target"] - target) <= ROUNDING and pd.notna(run["time_to_target_s"])):
                return None
            low = np.nan_to_num(run["time_to_target_low_s"])
            seconds = {"total": run["time_to_target_s"], "low": low}
        times.append(seconds)
    return TimesToTarget(pd.DataFrame(times, series.runs["seed"], _COLUMNS, dtype=float))


def target_cells(
    run: Mapping[str, Any], validations: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """The cells of runs.csv that hold a run's target and its time to reach it.

    The lower time is that of the validation before, or of the preparation if there was none.
    """
    cells = {key: run[key] for key in ("target", "target_source")}
    cells |= {"time_to_target_s": None, "time_to_target_low_s": None}
    if run["status"] == "ok" and run["target"] is not None and validations:
        low = validations[0]["prepare_s"]
        for row in validations:
            if row["valid_score"] >= run["target"] - ROUNDING:
                return cells | {"time_to_target_s": row[clock_of(row)], "time_to_target_low_s": low}
            low = row[clock_of(row)]
    return cells
