"""Time to target as a table."""

from collections.abc import Callable

from bench.results import wording
from bench.results.ranking import Ranking
from bench.results.scores import (
    ALL_MARKS,
    method_cell,
    score_cell,
    target_note,
    time_cell,
    warning_notes,
)
from bench.results.statistics import Interval, mean_interval
from bench.results.table import Cell, Table


def timed(rankings: list[Ranking]) -> list[Ranking]:
    """Those that have a target, and a finished series whose times to it are known."""
    return [each for each in rankings if any(series.finished for series in each.times)]


def target_table(ranking: Ranking) -> Table:
    comparison, rows = ranking.comparison, []
    for series in comparison.series:
        times = ranking.times.get(series)
        reached = Cell(wording.NOT_MEASURED)
        if times:
            reached = Cell(f"{times.reached} of {len(times.total)}", times.reached)
        valid = series.mean("valid_score") if series.finished else None
        rows.append(
            [
                method_cell(series, ranking),
                Cell(series.source),
                time_cell(series, ranking) if series.finished else Cell(series.failures),
                _interval_cell(times.interval if times and times.reached else None, wording.number),
                reached,
                Cell(wording.NOT_MEASURED if valid is None else f"{valid:.3f}", valid),
                score_cell(series, ranking),
                _interval_cell(mean_interval(series.ok["test_score"]), "{:.3f}".format),
            ]
        )
    header = ["Method", "Settings", "Median time (s)", "95% interval (s)", "Seeds that reach it"]
    header += [f"Validation {comparison.metric}", f"Test {comparison.metric}", "95% interval"]
    note = (
        f"{target_note(ranking)} Training time, preparation included. A seed that misses the "
        f"target or fails counts as infinite. {ALL_MARKS} {wording.machine_note([comparison])}"
    )
    assert ranking.target is not None
    goal = f"a validation {comparison.metric} of {ranking.target.score:.3f}"
    title = f"{comparison.title}: time to {goal}"
    return Table(title, header, rows, note, warning_notes([ranking]))


def _interval_cell(interval: Interval | None, formatter: Callable[[float], str]) -> Cell:
    if interval is None:
        return Cell(wording.NOT_MEASURED)
    return Cell(" to ".join(map(formatter, interval)), interval[0])
