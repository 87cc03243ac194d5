"""The score that a run is timed to: the user's, the card's, or else the full-graph model's."""

from collections.abc import Sequence
from typing import Any

from bench.config.resolve import SettingsLayer
from bench.config.settings import STOPPING_KEYS
from bench.results.schema import clock_of
from bench.results.target import MARGIN, ROUNDING
from bench.runs.spec import Record, Row

# The most work a pass for which the full-graph model is trained unasked: twice ogbn-arxiv's.
MOST_WORK = 3e10


def without_method_or_rule(layer: SettingsLayer) -> SettingsLayer:
    """Neither tuning nor a budget may move the target."""
    rule = (*STOPPING_KEYS, "stopping", "patience_scale", "validations")
    values = {key: v for key, v in layer.values.items() if "." not in key and key not in rule}
    return SettingsLayer(layer.source, values)


def problem_of(run: Row) -> tuple[Any, ...]:
    """Runs that agree in these share a target."""
    return tuple(
        run[key] for key in ("dataset", "fingerprint", "task", "split", "protocol", "metric")
    )


def target_from(reference: Row) -> Row:
    score = round(max(0.0, reference["valid_score"] - MARGIN), 4)
    return {"target": score, "target_source": "full-graph"}


def timed_to(record: Record, target: Row) -> Row:
    """The columns of a run's target."""
    score = target["target"]
    reached: Sequence[Row] = []
    if score is not None and record.finished:
        reached = [row for row in record.epochs if row["valid_score"] >= score - ROUNDING]
    return target | {"time_to_target_s": reached[0][clock_of(reached[0])] if reached else None}
