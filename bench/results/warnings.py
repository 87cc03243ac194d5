"""Why a row should not be ranked. A run knows two of the warnings, and its comparison two."""

from collections.abc import Mapping

from bench.results.groups import Comparison, Series

MAJORITY = "no better than the majority class"
IMPROVING = "still improving when stopped"
MLP = "no better than the mlp control"
FEW_SEEDS = "too few seeds to rank"

SEPARATOR = "; "
MIN_SEEDS = 3
MARK = "‡"  # after the name of a series that has a warning
GRAPH_FREE = "mlp"


def own_warnings(cell: object) -> list[str]:
    """Those in a row's `warnings` that hold whatever it is compared with."""
    listed = cell.split(SEPARATOR) if isinstance(cell, str) else []
    return [warning for warning in (MAJORITY, IMPROVING) if warning in listed]


def shared_warnings(series: Series, comparison: Comparison) -> list[str]:
    """Those that all seeds of a finished series have."""
    controls = [other.mean("valid_score") for other in _controls(series, comparison)]
    holds = {
        MLP: any(series.mean("valid_score") <= score for score in controls),
        FEW_SEEDS: len(series.ok) < MIN_SEEDS,
    }
    return [warning for warning, is_so in holds.items() if is_so]


def all_warnings(series: Series, comparison: Comparison) -> list[str]:
    """Why a series is not ranked. One seed with a warning is enough, as it is in the mean."""
    if not series.finished:
        return []
    cells = series.ok["warnings"]
    found = {warning for cell in cells for warning in own_warnings(cell)}
    found.update(shared_warnings(series, comparison))
    # The control may have run beside it, and be missing from these rows.
    if not _controls(series, comparison) and any(MLP in cell for cell in cells):
        found.add(MLP)
    return [warning for warning in (MAJORITY, MLP, IMPROVING, FEW_SEEDS) if warning in found]


def warning_lines(warnings: Mapping[Series, list[str]]) -> list[str]:
    """A sentence for each warning, naming the series that have it."""
    lines = []
    for warning in dict.fromkeys(each for found in warnings.values() for each in found):
        names = [series.label for series, found in warnings.items() if warning in found]
        everyone = 1 < len(names) == sum(series.finished for series in warnings)
        reason = warning + f" (it takes {MIN_SEEDS})" * (warning == FEW_SEEDS)
        lines.append(f"{reason.capitalize()}: {'all methods' if everyone else ', '.join(names)}.")
    return lines


def _controls(series: Series, comparison: Comparison) -> list[Series]:
    return [
        other
        for other in comparison.finished
        if other.method == GRAPH_FREE != series.method
        and other.role == "control"  # a plug-in may have that name
        and other.shared_settings == series.shared_settings
    ]
