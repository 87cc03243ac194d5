"""A tuning folder's trials.csv."""

import json
import os
from contextlib import suppress
from pathlib import Path

import pandas as pd

from bench.errors import BadInput
from bench.results.cells import restore
from bench.results.files import parse_numbers, read_cells, refuse
from bench.results.groups import short_line
from bench.results.read import Results, Source

_NEEDED = ("method", "status", "valid_score", "seconds")


def tuning_folders(source: Source) -> tuple[list[Path], list[Path]]:
    """The named folders that hold trials and no runs, and the others."""
    if isinstance(source, Results | pd.DataFrame):
        return [], []
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))
    tunings = [p for p in paths if (p / "trials.csv").is_file() and not (p / "runs.csv").exists()]
    return tunings, [path for path in paths if path not in tunings]


def read_trials(folder: Path) -> pd.DataFrame:
    """With each method's `label` and `role`. A trials.csv alone has only its name.

    Format version 1 has no `time_to_best_s`.
    """
    path = folder / "trials.csv"
    cells = read_cells(path)
    if missing := [column for column in _NEEDED if column not in cells]:
        raise BadInput(f"{path} lacks the columns {', '.join(missing)}")
    trials = cells[list(_NEEDED)].assign(method=cells["method"].map(restore))
    decimal_comma = cells["valid_score"].str.contains(",").any()
    for column in ("valid_score", "seconds", *cells.columns.intersection(["time_to_best_s"])):
        trials[column] = parse_numbers(path, cells[column], decimal_comma)
    for column in ("valid_score", "seconds"):
        empty = (cells["status"] == "ok") & trials[column].isna()
        refuse(path, cells["status"], empty, f"needs a value in {column}")
    known = _labels_and_roles(folder / "trials")
    described = [known.get(method, (method, "")) for method in trials["method"]]
    return trials.assign(
        label=[short_line(label) for label, _ in described], role=[role for _, role in described]
    )


def _labels_and_roles(stored_runs: Path) -> dict[str, tuple[str, str]]:
    known = {}
    for path in stored_runs.glob("*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):  # the name will do
            run = json.loads(path.read_bytes())["run"]
            known[run["method"]] = str(run["label"]), str(run["role"])
    return known
