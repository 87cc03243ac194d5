"""A tuning folder's trials.csv."""

import os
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
    """A file without `label` and `role` has the method's name, and no role."""
    path = folder / "trials.csv"
    cells = read_cells(path)
    if missing := [column for column in _NEEDED if column not in cells]:
        raise BadInput(f"{path} lacks the columns {', '.join(missing)}")
    trials = cells.reindex(columns=[*_NEEDED, "label", "role"], fill_value="")
    decimal_comma = cells["valid_score"].str.contains(",").any()
    for column in ("valid_score", "seconds"):
        trials[column] = parse_numbers(path, cells[column], decimal_comma)
        empty = (cells["status"] == "ok") & trials[column].isna()
        refuse(path, cells["status"], empty, f"needs a value in {column}")
    labels = trials["label"].where(trials["label"] != "", trials["method"])
    return trials.assign(
        method=trials["method"].map(restore), label=labels.map(restore).map(short_line)
    )
