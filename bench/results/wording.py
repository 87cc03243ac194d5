"""How numbers and caveats are spelled, the same in the terminal, tables and figures."""

import math
from collections.abc import Sequence

from bench.results.groups import Comparison, Series

NOT_MEASURED = "–"


def number(value: float) -> str:
    """Three significant digits, without an exponent."""
    if not math.isfinite(value):
        return "∞" if value > 0 else NOT_MEASURED
    rounded = float(f"{value:.3g}")
    decimals = max(0, 2 - math.floor(math.log10(abs(rounded)))) if rounded else 0
    return f"{value:,.{min(decimals, 6)}f}"


def percent(share: float) -> str:
    return NOT_MEASURED if math.isnan(share) else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def score(series: Series, column: str = "test_score") -> str:
    """Mean ± standard deviation, or the status if no seed ended well."""
    if not series.finished:
        return failures_with_score(series)
    spread = f" ± {series.std(column):.3f}" if len(series.ok) > 1 else ""
    return f"{series.mean(column):.3f}{spread}"


def failures_with_score(series: Series) -> str:
    """How a series' seeds failed, with the best validation score that a failed one had."""
    best = series.runs.loc[series.runs["status"] != "ok", "valid_score"].max()
    return series.failures + ("" if math.isnan(best) else f" (valid {best:.3f})")


def within(seconds: tuple[float, float] | None) -> str:
    """Such as " within 20 s", to follow a score if a time budget ended the runs; else empty."""
    return f" within {' to '.join(dict.fromkeys(f'{s:g}' for s in seconds))} s" if seconds else ""


def with_failures(text: str, series: Series) -> str:
    """`text`, followed by how seeds failed if only some of them did."""
    return f"{text} ({series.failures})" if series.finished and series.failures else text


def with_role(series: Series) -> str:
    return f"{series.label} (control)" if series.role == "control" else series.label


def seeds_note(comparisons: Sequence[Comparison], spread: str = "± standard deviation") -> str:
    counts = {len(series.ok) for each in comparisons for series in each.finished} or {0}
    if max(counts) <= 1:
        return "One seed, so no spread is known." if max(counts) else "No run ended well."
    span = " to ".join(map(str, sorted({min(counts), max(counts)})))
    return f"Mean {spread} over {span} seeds."


def machine_note(comparisons: Sequence[Comparison]) -> str:
    machines = "; ".join(dict.fromkeys(comparison.machine for comparison in comparisons))
    overlaps = {series.is_overlapped for each in comparisons for series in each.series}
    overlapped = "overlapped: times are wall times, and phases are busy times"
    if overlaps == {True, False}:
        return f"{machines}; serial, or where marked {overlapped}."
    return f"{machines}; {overlapped if True in overlaps else 'serial, no prefetch'}."


def timing_note(comparisons: Sequence[Comparison]) -> str:
    """The machine note, and what Mem2GPU means if any comparison ran on a CPU."""
    note = machine_note(comparisons)
    if any(comparison.on_cpu for comparison in comparisons):
        note += " On a CPU, Mem2GPU is reading the features."
    return note
