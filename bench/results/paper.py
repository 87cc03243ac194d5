"""The paper's own figures, which are never mixed with measured ones."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

from bench.results.groups import Comparison


@cache
def paper() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name("paper.yaml").read_bytes())


def published_scores(comparison: Comparison) -> dict[str, Any] | None:
    """The column of the paper's Table 1 that has this dataset, task, split and metric."""
    row = comparison.first
    if row["synthetic"] or row["random_features"]:
        return None
    keys = ("dataset", "task", "split", "metric")
    return next((c for c in paper()["scores"] if all(c[key] == row[key] for key in keys)), None)
