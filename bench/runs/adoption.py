"""Rows that a folder's CSVs hold without a record: copied from elsewhere, or checked out."""

import math
import re
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

from bench.errors import BadInput
from bench.results.files import read_table, refuse
from bench.results.schema import EPOCH_COLUMNS, RUN_COLUMNS
from bench.runs.records import Records
from bench.runs.spec import Record, Row, now


def adopt_rows(folder: Path, records: Records) -> int:
    """Give each such row a record, so that rebuilding the CSVs keeps it. Returns how many."""
    runs_path, epochs_path = folder / "runs.csv", folder / "epochs.csv"
    if not runs_path.exists():
        return 0
    try:
        runs = [run for run in _rows(runs_path, RUN_COLUMNS) if not records.get(run["run_id"])]
        epochs = defaultdict(list)
        if runs and epochs_path.exists():
            for epoch in _rows(epochs_path, EPOCH_COLUMNS):
                epochs[epoch["run_id"]].append(epoch)
    except BadInput as error:
        raise BadInput(f"{error}; move it away or choose another --out") from None
    if runs:  # as it was, for any column that somebody added
        stamp = re.sub(r"\D", "", now())[:14]
        shutil.copyfile(runs_path, records.folder / f"adopted-{stamp}.csv")
    for run in runs:
        records.put(Record(run, epochs[run["run_id"]], adopted=True))
    return len(runs)


def _rows(path: Path, columns: tuple[str, ...]) -> list[Row]:
    table = read_table(path, columns, ("run_id", "dataset", "method", "seed"))
    ids = table["run_id"]
    refuse(path, ids, ~ids.str.fullmatch(r"[\w-]+").astype(bool), "is not the id of a run")
    return [{key: _plain(value) for key, value in row.items()} for row in table.to_dict("records")]


def _plain(value: Any) -> Any:
    if value == "" or (isinstance(value, float) and math.isnan(value)):
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value
