"""The target, a validation score that is fixed beforehand, and each seed's time to reach it."""

import math
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from bench.errors import BadInput
from bench.results.groups import Comparison, Series, short_line
from bench.results.read import Results
from bench.results.statistics import Interval, median_interval
from bench.results.warnings import own_warnings

MARGIN = 0.01  # a target from the full-graph model lies this far under its validation score
NO_TARGET = (
    "There is no target. Give a validation score: --set target=SCORE to run, "
    "or --target SCORE to plot, report or claims."
)
FULL_GRAPH = "full-batch"
_SOURCES = {
    "user": "given by the user",
    "card": "from the dataset's card",
    "full-graph": f"{MARGIN} under the full-graph model's",
    FULL_GRAPH: f"{MARGIN} under the mean of the {FULL_GRAPH} rows",
}
ROUNDING = 1e-9  # a score that equals the target on paper reaches it


@dataclass(frozen=True)
class Target:
    score: float
    source: str

    @property
    def origin(self) -> str:
        return _SOURCES.get(self.source, short_line(self.source) or "from the rows")


@dataclass(frozen=True, eq=False)
class TimesToTarget:
    """Seconds, indexed by seed. A seed that missed the target, or failed, took infinitely long."""

    total: pd.Series
    sampling: pd.Series  # preparation and sampling until then; NaN without the curves

    @cached_property
    def median(self) -> float:
        return float(self.total.median())

    @cached_property
    def reached(self) -> int:
        return int((self.total < math.inf).sum())

    @property
    def interval(self) -> Interval | None:
        return median_interval(self.total.tolist())


def find_target(comparison: Comparison, given: float | None = None) -> Target | None:
    """The given one, else that of the latest row with one, else the full-batch rows'."""
    if given is not None:
        if not 0 <= given <= 1:
            raise BadInput(
                f"the target {given:g} is out of range; scores are fractions from 0 to 1"
            )
        return Target(given, "user")
    rows = pd.concat([series.runs for series in comparison.series]).dropna(subset="target")
    if len(rows):
        latest = rows.sort_values("finished_at", kind="stable").iloc[-1]
        return Target(float(latest["target"]), latest["target_source"])
    scores = [
        series.mean("valid_score")
        for series in comparison.finished
        if series.method == FULL_GRAPH and not any(map(own_warnings, series.ok["warnings"]))
    ]
    return Target(max(0.0, max(scores) - MARGIN), FULL_GRAPH) if scores else None


def times_to_target(series: Series, results: Results, target: float) -> TimesToTarget | None:
    """From the curves, or else from rows that were timed to this target. None if neither tells."""
    histories = {history.index[0]: history for history in results.histories(series.ok)}
    times = []
    for index, run in series.runs.iterrows():
        if run["status"] != "ok":
            times.append((math.inf, math.inf))
        elif index in histories:
            times.append(_first_hit(histories[index], target))
        elif run["valid_score"] < target - ROUNDING:
            times.append((math.inf, math.inf))
        elif abs(run["target"] - target) <= ROUNDING and pd.notna(run["time_to_target_s"]):
            times.append((run["time_to_target_s"], math.nan))
        else:
            return None
    table = pd.DataFrame(times, series.runs["seed"], ["total", "sampling"], dtype=float)
    return TimesToTarget(table["total"], table["sampling"])


def _first_hit(history: pd.DataFrame, target: float) -> tuple[float, float]:
    hits = history[history["valid_score"] >= target - ROUNDING]
    if hits.empty:
        return math.inf, math.inf
    first = hits.iloc[0]
    return first["clock_s"], first["prepare_s"] + first["sampling_s"]
