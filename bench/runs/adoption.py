"""Rows that a folder's CSVs hold without a record: copied from elsewhere, or checked out."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from bench.errors import BadInput
from bench.results.files import parse_epochs, parse_runs, read_cells, refuse
from bench.results.schema import EPOCH_COLUMNS, RUN_COLUMNS
from bench.runs.spec import RUN_ID, Record, Row

_WHOLE_ROWS = re.compile(rb'(?:(?:"[^"]*+"|[^"\n])*+\n)*+')


def rows_without_records(folder: Path, stored: Sequence[Record], strict: bool) -> list[Record]:
    """A record for each. Unless it is `strict`, a file that cannot be read has no such rows."""
    try:
        runs = _unknown_runs(folder / "runs.csv", stored)
    except BadInput as error:
        if strict:
            raise BadInput(f"{error}; move it away or choose another --out") from None
        return []
    epochs, path = defaultdict(list), folder / "epochs.csv"
    with suppress(BadInput):  # a run is worth keeping without its curve
        if runs and path.exists():
            for epoch in _rows(parse_epochs(path, read_whole_rows(path))):
                epochs[epoch["run_id"]].append(epoch)
    records = []
    for run in runs:
        history = epochs[run["run_id"]]
        # Part of a curve would give a wrong time to target.
        is_whole = (run["validations"] or run["epochs"]) in (None, len(history))
        records.append(Record(run, history if is_whole else [], adopted=True))
    return records


def read_whole_rows(path: Path) -> pd.DataFrame:
    """The file's cells, without a last row that was cut short."""
    content = path.read_bytes()
    whole = _WHOLE_ROWS.match(content)[0]  # type: ignore[index]
    if whole != content:
        with suppress(BadInput):  # some programs just end the last row without a newline
            return _without_last_cell(read_cells(path, content))
    return read_cells(path, whole or content)


def _without_last_cell(cells: pd.DataFrame) -> pd.DataFrame:
    """It may be cut. Its row goes with it, unless the cell is plainly whole or not needed."""
    column = cells.columns[-1]
    if cells.empty or column not in (*RUN_COLUMNS, *EPOCH_COLUMNS):
        return cells
    if column in ("eval_s", "valid_loss"):
        cells.iloc[-1, -1] = ""
        return cells
    return cells if column == "run_id" and RUN_ID.fullmatch(cells.iloc[-1, -1]) else cells.iloc[:-1]


def _unknown_runs(path: Path, stored: Sequence[Record]) -> list[Row]:
    if not path.exists() or path.stat().st_size == 0:
        return []
    table = parse_runs(path, read_whole_rows(path)).drop_duplicates("run_id")
    ids = table["run_id"]
    refuse(path, ids, ~ids.str.fullmatch(r"[\w-]{1,64}").astype(bool), "is not the id of a run")
    # A row that ended as and when a stored run did is that run's, under a garbled id.
    ending = itemgetter(
        "fingerprint", "method", "params", "code", "versions", "seed", "total_s", "finished_at"
    )
    known = {record.run["run_id"] for record in stored} | {ending(r.run) for r in stored}
    return [run for run in _rows(table) if known.isdisjoint([run["run_id"], ending(run)])]


def _rows(table: pd.DataFrame) -> list[Row]:
    return [{key: _plain(value) for key, value in row.items()} for row in table.to_dict("records")]


def _plain(value: Any) -> Any:
    if value == "" or pd.isna(value):
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value
