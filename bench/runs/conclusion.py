"""The cells of a row that depend on other runs: its target, and its comparison's warnings."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bench.results.groups import compare
from bench.results.read import as_results
from bench.results.warnings import SEPARATOR, own_warnings, shared_warnings
from bench.runs.spec import Record, Row
from bench.runs.target import problem_of, timed_to


def concluded_cells(
    records: Sequence[Record], targets: Mapping[tuple[Any, ...], Row]
) -> dict[str, Row]:
    """By `run_id`. A run whose problem is not in `targets` keeps the target that it has."""
    cells: dict[str, Row] = {record.run["run_id"]: {} for record in records}
    for record in records:
        if target := targets.get(problem_of(record.run)):
            cells[record.run["run_id"]] |= timed_to(record, target)
    runs = as_results(pd.DataFrame([record.run for record in records])).runs
    for comparison in compare(runs):
        for series in comparison.finished:
            shared = shared_warnings(series, comparison)
            for run_id, cell in zip(series.ok["run_id"], series.ok["warnings"], strict=True):
                cells[run_id]["warnings"] = SEPARATOR.join(own_warnings(cell) + shared) or None
    return cells
