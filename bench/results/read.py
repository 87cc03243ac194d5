"""Finding result folders and tuning folders, and reading them."""

import json
import os
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from bench.errors import BadInput
from bench.results import schema
from bench.results.files import (
    parse_epochs,
    parse_numbers,
    parse_runs,
    read_cells,
    refuse_first,
    restore,
)
from bench.results.groups import Comparison, compare, identity, short_line
from bench.results.schema import EPOCH_COLUMNS, NUMBER_COLUMNS, RUN_COLUMNS


@dataclass(frozen=True, eq=False)
class Results:
    """Result files as frames.

    Attributes:
        runs: The rows of runs.csv.
        epochs: The rows of epochs.csv, each with the index of its run.
    """

    runs: pd.DataFrame
    epochs: pd.DataFrame

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The runs, grouped into comparisons.

        A sweep's runs are left out if their dataset also has ordinary runs.
        """
        ordinary = self.runs["sweep"] == ""
        has_ordinary = ordinary.groupby(self.runs["dataset"]).transform("any")
        return compare(self.runs[ordinary | ~has_ordinary], among=self.runs)

    def only(self, run_ids: Iterable[str]) -> "Results":
        runs = self.runs[self.runs["run_id"].isin(list(run_ids))]
        return Results(runs, self.epochs[self.epochs.index.isin(runs.index)])

    def histories(self, runs: pd.DataFrame) -> list[pd.DataFrame]:
        """A frame of validations, in order, for each of `runs` whose curve is complete.

        Each gains the column `clock_s`, which is `total_s`, or `wall_s` for an overlapped run.
        """
        return [self._curves[index] for index in runs.index if index in self._curves]

    @cached_property
    def _curves(self) -> dict[int, pd.DataFrame]:
        """Each run's validations, by the run's index.

        A curve that a truncated file left short is dropped, as it could turn a hit into a miss.
        """
        epochs = self.epochs.sort_values(["epoch", "total_s"], kind="stable")
        clock = np.where(epochs["pipeline"] == "overlap", epochs["wall_s"], epochs["total_s"])
        numbers = epochs[[column for column in epochs if column in NUMBER_COLUMNS]].astype(float)
        counts = self.runs["validations"].fillna(self.runs["epochs"]).fillna(0)
        groups = numbers.assign(clock_s=clock.astype(float)).copy().groupby(level=0)
        return {index: rows for index, rows in groups if len(rows) >= counts[index]}


Folder = str | os.PathLike[str]
Source: TypeAlias = Results | pd.DataFrame | Folder | Sequence[Folder]


def read_results(*folders: Folder) -> Results:
    """Read and merge result folders.

    A run found twice counts once: the one that ended well, or else the later one.

    Args:
        folders: Result folders, or folders that hold them. A `superseded` folder is read only
            if it is named.
    """
    all_runs: list[pd.DataFrame] = []
    all_epochs = [_no_epochs()]
    for path in dict.fromkeys(path for folder in folders for path in _find(Path(folder))):
        runs, start = parse_runs(path, read_cells(path)), sum(map(len, all_runs))
        runs.index = pd.RangeIndex(start, start + len(runs))
        all_runs.append(runs)
        all_epochs.append(_epochs_of(runs, path.parent))
    if not any(map(len, all_runs)):
        raise BadInput(f"there are no runs in {', '.join(map(str, folders))}")
    runs = pd.concat([table for table in all_runs if len(table)])
    ranked = runs.assign(ok=runs["status"] == "ok").sort_values(["ok", "finished_at"])
    repeated = identity(ranked).assign(seed=ranked["seed"]).duplicated(keep="last")
    runs = runs[~repeated.sort_index()]
    epochs = pd.concat([table for table in all_epochs if len(table)] or all_epochs)
    return Results(runs, epochs[epochs.index.isin(runs.index)])


def as_results(source: Source) -> Results:
    """`Results` from folders or from a frame of runs. `Results` pass through unchanged."""
    if isinstance(source, Results):
        return source
    if isinstance(source, pd.DataFrame):
        if missing := [column for column in schema.NEEDED_IN_RUNS if column not in source]:
            raise BadInput(f"the frame lacks the columns {', '.join(missing)}")
        runs, folder = _typed(source), source.attrs.get("folder")  # set by `bench.run`
        return Results(runs, _epochs_of(runs, Path(folder)) if folder else _no_epochs())
    return read_results(source) if isinstance(source, str | os.PathLike) else read_results(*source)


def _epochs_of(runs: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """The rows of the folder's epochs.csv that belong to `runs`, each with its run's index."""
    if not (path := folder / "epochs.csv").exists():
        return _no_epochs()
    owners = runs["run_id"].rename_axis("run").reset_index()
    return parse_epochs(path, read_cells(path)).merge(owners, on="run_id").set_index("run")


def _find(path: Path) -> list[Path]:
    """The runs.csv files that a path stands for: itself, the folder's, or all those below it."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise BadInput(f"there is no folder {path}")
    if (runs := path / "runs.csv").exists():
        return [runs]
    if found := sorted(file for file in path.rglob("runs.csv") if not _is_superseded(file.parent)):
        return found
    command = shlex.join(["yoso-bench", "run", "--out", str(path)])
    raise BadInput(f"{path} holds no runs.csv; `{command}` writes one")


def _is_superseded(folder: Path) -> bool:
    """Whether this is the `superseded` or `target` folder inside a result folder.

    The name alone does not tell, as a dataset may have it too.
    """
    owner = folder.parent
    return folder.name in (schema.SUPERSEDED_FOLDER, schema.TARGET_FOLDER) and any(
        (owner / n).exists() for n in ("runs.csv", "runs")
    )


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame of runs with the columns and types that reading runs.csv would give.

    A frame made in memory has None where a file has an empty cell.
    """
    frame = frame.reindex(columns=list(RUN_COLUMNS)).reset_index(drop=True)
    for column in frame:
        if column in NUMBER_COLUMNS:
            frame[column] = frame[column].astype(float)
        elif column not in schema.FLAG_COLUMNS:
            frame[column] = (
                frame[column]
                .astype(object)
                .fillna(schema.ADDED_COLUMNS.get(column, ""))
                .astype(str)
            )
    return frame


def _no_epochs() -> pd.DataFrame:
    return pd.DataFrame(columns=list(EPOCH_COLUMNS))


_NEEDED_IN_TRIALS = ("method", "status", "valid_score", "seconds")


def tuning_folders(source: Source) -> tuple[list[Path], list[Path]]:
    """Split the given folders into tuning folders (trials.csv but no runs.csv) and the rest."""
    if isinstance(source, Results | pd.DataFrame):
        return [], []
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))
    tunings = [p for p in paths if (p / "trials.csv").is_file() and not (p / "runs.csv").exists()]
    return tunings, [path for path in paths if path not in tunings]


def read_trials(folder: Path) -> pd.DataFrame:
    """A tuning folder's trials, each with its method's `label` and `role`.

    These come from the stored runs; without them the label is the method's name. Format version 1
    has no `time_to_best_s`.
    """
    path = folder / "trials.csv"
    cells = read_cells(path)
    if missing := [column for column in _NEEDED_IN_TRIALS if column not in cells]:
        raise BadInput(f"{path} lacks the columns {', '.join(missing)}")
    trials = cells[list(_NEEDED_IN_TRIALS)].assign(method=cells["method"].map(restore))
    decimal_comma = cells["valid_score"].str.contains(",").any()
    for column in ("valid_score", "seconds", *cells.columns.intersection(["time_to_best_s"])):
        trials[column] = parse_numbers(path, cells[column], decimal_comma)
    for column in ("valid_score", "seconds"):
        empty = (cells["status"] == "ok") & trials[column].isna()
        refuse_first(path, cells["status"], empty, f"needs a value in {column}")
    known = _labels_and_roles(folder / "trials")
    described = [known.get(method, (method, "")) for method in trials["method"]]
    return trials.assign(
        label=[short_line(label) for label, _ in described], role=[role for _, role in described]
    )


def _labels_and_roles(stored_runs: Path) -> dict[str, tuple[str, str]]:
    known = {}
    for path in stored_runs.glob("*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):  # the label is then the name
            run = json.loads(path.read_bytes())["run"]
            known[run["method"]] = str(run["label"]), str(run["role"])
    return known
