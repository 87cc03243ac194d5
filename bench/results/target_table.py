"""Time to target as a table and as records."""

import math
from collections.abc import Callable
from typing import Any

from bench.results import wording
from bench.results.scores import SCORE_MARKS, describe, method_cell, score_cell
from bench.results.statistics import Interval, mean_interval
from bench.results.table import Cell, Table
from bench.results.target import Arrival, Race


def target_table(race: Race) -> Table:
    comparison, rows = race.comparison, []
    for arrival in race.arrivals:
        series = arrival.series
        times = arrival.interval if arrival.reached else None
        scores = mean_interval(series.ok["test_score"])
        rows.append(
            [
                method_cell(series),
                Cell(series.source),
                _median_cell(arrival, race),
                _interval_cell(times, wording.number),
                Cell(f"{arrival.reached} of {len(arrival.times)}", arrival.reached),
                score_cell(series, comparison),
                _interval_cell(scores, "{:.3f}".format),
            ]
        )
    header = ["Method", "Settings", "Median time (s)", "95% interval (s)", "Seeds that reach it"]
    header += [f"Test {comparison.metric}", "95% interval"]
    note = (
        "Training time, preparation included. A seed that misses the target or fails counts as "
        f"infinite. {SCORE_MARKS} For times, † means that the intervals overlap. "
        + wording.machine_note([comparison])
    )
    title = f"{comparison.title}: time to a validation {comparison.metric} of {race.target:.3f}"
    return Table(title, header, rows, note)


def target_records(races: list[Race]) -> list[dict[str, Any]]:
    records = []
    for race in races:
        for arrival in race.arrivals:
            low, high = arrival.interval or (None, None)
            times = {"median_s": arrival.median, "low_s": low, "high_s": high}
            marks = {"best": race.is_fastest(arrival)}
            marks["close_to_best"] = race.close_to_fastest(arrival)
            reached = {"target": race.target, "seeds_reached": arrival.reached}
            records.append(describe(arrival.series, race.comparison) | reached | times | marks)
    return records


def _median_cell(arrival: Arrival, race: Race) -> Cell:
    if math.isinf(arrival.median):
        return Cell("not reached" if arrival.series.finished else arrival.series.failures)
    text = wording.number(arrival.median) + "†" * race.close_to_fastest(arrival)
    return Cell(text, arrival.median, race.is_fastest(arrival))


def _interval_cell(interval: Interval | None, spell: Callable[[float], str]) -> Cell:
    if interval is None:
        return Cell(wording.NOT_MEASURED)
    return Cell(" to ".join(map(spell, interval)), interval[0])
