"""Table 1, and the table of each comparison's scores and costs."""

import math
from typing import Any

from bench.results import wording
from bench.results.groups import Comparison, Series, in_order
from bench.results.schema import MACHINE_COLUMNS, PHASE_COLUMNS, PROBLEM_COLUMNS
from bench.results.statistics import cannot_tell_apart, mean_interval
from bench.results.table import Cell, Table

SCORE_MARKS = "Best in bold; † cannot be told from the best (Welch's test at 95%)."


def most_accurate(candidates: list[Series]) -> Series:
    return max(candidates, key=lambda series: series.mean("test_score"))


def standing(series: Series, comparison: Comparison) -> tuple[bool, bool]:
    """Whether it is the best to three decimals, and else whether it cannot be told from that."""
    if not series.finished:
        return False, False
    best = most_accurate(comparison.finished)
    if f"{series.mean('test_score'):.3f}" == f"{best.mean('test_score'):.3f}":
        return True, False
    return False, cannot_tell_apart(series.ok["test_score"], best.ok["test_score"])


def plain_score_cell(series: Series, mark: str = "") -> Cell:
    text = wording.with_failures(wording.score(series) + mark, series)
    return Cell(text, series.mean("test_score") if series.finished else None)


def score_cell(series: Series, comparison: Comparison, suffix: str = "") -> Cell:
    best, close = standing(series, comparison)
    cell = plain_score_cell(series, "†" * close)
    return Cell(cell.text + suffix, cell.value, best)


def mean_cell(series: Series, column: str) -> Cell:
    value = series.mean(column)
    return Cell(wording.number(value), None if math.isnan(value) else value)


def method_cell(series: Series) -> Cell:
    return Cell(wording.with_role(series))


def table1(comparisons: list[Comparison]) -> Table:
    by_label: dict[str, dict[Comparison, Series]] = {}
    pairs = [(series, comparison) for comparison in comparisons for series in comparison.series]
    for series, comparison in sorted(pairs, key=lambda pair: in_order(pair[0])):
        by_label.setdefault(series.label, {})[comparison] = series
    rows = []
    for found in by_label.values():
        sources = sorted({series.source for series in found.values()})
        cells = {
            comparison: score_cell(series, comparison, f" ({series.source})" * (len(sources) > 1))
            for comparison, series in found.items()
        }
        scores = [cells.get(comparison, Cell(wording.NOT_MEASURED)) for comparison in comparisons]
        rows.append([method_cell(next(iter(found.values()))), Cell(", ".join(sources)), *scores])
    header = ["Method", "Settings", *(f"{each.title}, {each.metric}" for each in comparisons)]
    note = f"{wording.seeds_note(comparisons)} {SCORE_MARKS} {wording.machine_note(comparisons)}"
    return Table("Test score at the best validation epoch", header, rows, note)


def describe(series: Series, comparison: Comparison) -> dict[str, Any]:
    """What a row of a derived CSV is about."""
    columns: tuple[str, ...] = (*PROBLEM_COLUMNS, *MACHINE_COLUMNS, "method", "role")
    columns += ("versions",) * bool(comparison.shown_libraries)
    return {column: series.first[column] for column in columns} | {
        "label": series.label,
        "settings_source": series.source,
        "seeds": len(series.runs),
        "seeds_ok": len(series.ok),
        "failures": series.failures,
    }


def table1_records(comparisons: list[Comparison]) -> list[dict[str, Any]]:
    records = []
    for comparison in comparisons:
        for series in comparison.series:
            low, high = mean_interval(series.ok["test_score"]) or (None, None)
            best, close = standing(series, comparison)
            spread = {"test_std": series.std("test_score"), "test_low": low, "test_high": high}
            marks = {"best": best, "close_to_best": close}
            mean = {"test_mean": series.mean("test_score")}
            records.append(describe(series, comparison) | mean | spread | marks)
    return records


def cost_table(comparison: Comparison, by_phase: bool = False) -> Table:
    """Without the phases, it is narrow enough for a terminal of 80 columns."""
    memory, kind = comparison.memory
    costs = {"time_to_best_s": "To best\n(s)", "total_s": "Total\n(s)"}
    if by_phase:
        names = ("Preparation (s)", "Sampling (s)", "Mem2GPU (s)", "Computation (s)")
        costs |= dict(zip(PHASE_COLUMNS, names, strict=True))
    rows = []
    for series in comparison.series:
        share = series.sampling_share
        rows.append(
            [
                method_cell(series) if by_phase else Cell(series.label),
                Cell(series.source),
                score_cell(series, comparison),
                *(mean_cell(series, column) for column in costs),
                Cell(wording.percent(share), None if math.isnan(share) else share),
                mean_cell(series, memory),
            ]
        )
    header = ["Method", "Settings", f"Test {comparison.metric}", *costs.values()]
    header += ["Sampling\nshare", f"{kind}\n(MB)"]
    machine = (wording.timing_note if by_phase else wording.machine_note)([comparison])
    note = f"{wording.seeds_note([comparison])} {SCORE_MARKS} {machine}"
    return Table(comparison.title, header, rows, note)
