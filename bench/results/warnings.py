"""The warnings about a run. Some follow from the run alone, and the rest from its comparison."""

from collections.abc import Mapping
from typing import Any

from bench.results.groups import Comparison, Series
from bench.results.schema import clock_of

MAJORITY = "no better than the majority class"
CHANCE = "no better than chance"  # MAJORITY's counterpart for links
IMPROVING = "still improving when stopped"
BUSY = "timed on a busy machine"
MLP = "no better than the mlp control"
FEW_SEEDS = "too few seeds to rank"
AT_CHANCE = (MAJORITY, CHANCE)
_ALL = (*AT_CHANCE, BUSY, MLP, IMPROVING, FEW_SEEDS)

SEPARATOR = "; "
MIN_SEEDS = 3
MARK = "‡"  # after the name of a series that is left out of a ranking
GRAPH_FREE = "mlp"
# A run was on a busy machine if others kept it waiting for this share of its time, and this long.
BUSY_SHARE, _BUSY_S = 0.15, 0.03


def is_busy(run: Mapping[str, Any]) -> bool:
    """Whether other processes kept the run waiting for long enough to spoil its times."""
    share = run.get("cpu_wait_share") or 0
    return share >= BUSY_SHARE and share * run[clock_of(run)] >= _BUSY_S


def is_at_chance(cell: object) -> bool:
    return not set(AT_CHANCE).isdisjoint(run_warnings(cell))


def run_warnings(cell: object) -> list[str]:
    """The warnings in a cell of `warnings` that do not depend on the run's comparison."""
    listed = cell.split(SEPARATOR) if isinstance(cell, str) else []
    return [warning for warning in _ALL if warning in listed and warning not in (MLP, FEW_SEEDS)]


def comparison_warnings(series: Series, comparison: Comparison, control: float | None) -> list[str]:
    """The warnings that a finished series gets from its comparison, for all its seeds alike.

    `control` is the validation score of an `mlp` that ran outside the comparison.
    """
    scores = [other.mean("valid_score") for other in _controls(series, comparison)]
    if not scores and control is not None and series.method != GRAPH_FREE:
        scores = [control]
    holds = {
        MLP: any(series.mean("valid_score") <= score for score in scores),
        FEW_SEEDS: len(series.ok) < MIN_SEEDS,
    }
    return [warning for warning, is_so in holds.items() if is_so]


def all_warnings(series: Series, comparison: Comparison) -> list[str]:
    """Every warning of a series. One seed's warning counts, as that seed is in the mean."""
    if not series.finished:
        return []
    cells = series.ok["warnings"]
    found = {warning for cell in cells for warning in run_warnings(cell)}
    found.update(comparison_warnings(series, comparison, None))
    # A stored warning stands if the control that caused it is missing from these rows.
    if not _controls(series, comparison) and any(MLP in cell for cell in cells):
        found.add(MLP)
    return [warning for warning in _ALL if warning in found]


def _controls(series: Series, comparison: Comparison) -> list[Series]:
    """The comparison's `mlp` controls that ran with the same shared settings as `series`."""
    mlps = [other for other in comparison.controls if other.method == GRAPH_FREE != series.method]
    return [other for other in mlps if other.shared_settings == series.shared_settings]
