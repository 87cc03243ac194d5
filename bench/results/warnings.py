"""Why a row should not be ranked. A run knows two of the warnings, and its comparison two."""

from bench.results.groups import Comparison, Series

MAJORITY = "no better than the majority class"
IMPROVING = "still improving when stopped"
MLP = "no better than the mlp control"
FEW_SEEDS = "too few seeds to rank"

SEPARATOR = "; "
MIN_SEEDS = 3
_GRAPH_FREE = "mlp"


def own_warnings(cell: object) -> list[str]:
    """Those in a row's `warnings` that hold whatever it is compared with."""
    listed = cell.split(SEPARATOR) if isinstance(cell, str) else []
    return [warning for warning in (MAJORITY, IMPROVING) if warning in listed]


def shared_warnings(series: Series, comparison: Comparison) -> list[str]:
    """Those that all seeds of a finished series have."""
    controls = [
        other.mean("valid_score")
        for other in comparison.finished
        if other.method == _GRAPH_FREE != series.method
        and other.shared_settings == series.shared_settings
    ]
    holds = {
        MLP: any(series.mean("valid_score") <= score for score in controls),
        FEW_SEEDS: len(series.ok) < MIN_SEEDS,
    }
    return [warning for warning, is_so in holds.items() if is_so]
