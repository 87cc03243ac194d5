"""A result folder's CSVs, kept in step with its records without losing what a user put in them.

Beside each CSV is a hidden file, its seal, with the size and checksum that it was written with. Any
other content is the user's edit.
"""

import csv
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from bench.errors import BadInput
from bench.results.files import parse_epochs, parse_runs, read_cells, refuse_first
from bench.results.schema import EPOCH_COLUMNS, RUN_COLUMNS, SUPERSEDED_FOLDER
from bench.runs.records import as_cells, backup_path, format_csv, format_rows, write_atomically
from bench.runs.spec import RUN_ID, Record, Row

TABLES = ("epochs.csv", "runs.csv")
_ROW_ORDER = ("dataset", "task", "order", "method", "params", "seed", "run_id")
# Matches up to the last newline that is not inside quotes.
_WHOLE_ROWS = re.compile(rb'(?:(?:"[^"]*+"|[^"\n])*+\n)*+')


def added_cells(folder: Path) -> dict[str, Row]:
    """For each run that runs.csv lists, its cells in the columns that a user added."""
    with suppress(BadInput, FileNotFoundError):
        cells = read_whole_rows(folder / "runs.csv")
        if "run_id" in cells:
            added = [name for name in cells if name.strip() and name not in RUN_COLUMNS]
            rows = cells.drop_duplicates("run_id").set_index("run_id")[added]
            return {run_id: row.to_dict() for run_id, row in rows.iterrows()}
    return {}


def write_tables(out: Path, current: Sequence[Record], superseded: Sequence[Record]) -> list[str]:
    """Rewrite the CSVs of `out` and its superseded/. Returns a notice for each file backed up."""
    added, notices = added_cells(out / SUPERSEDED_FOLDER) | added_cells(out), []
    for folder, records in ((out / SUPERSEDED_FOLDER, superseded), (out, current)):
        records = sorted(records, key=lambda r: [_sortable(r.run[key]) for key in _ROW_ORDER])
        epochs = (as_cells(row) for record in records for row in record.epochs)
        texts = format_csv(EPOCH_COLUMNS, epochs), _format_runs(records, added)
        for name, text in zip(TABLES, texts, strict=True):
            is_wanted = folder == out or bool(records)
            notices += write_with_backup(out, folder / name, text if is_wanted else None)
    with suppress(OSError):  # only if it is empty
        (out / SUPERSEDED_FOLDER).rmdir()
    return notices


def write_with_backup(out: Path, path: Path, text: str | None, seal: str = "seal") -> list[str]:
    """Write a file and its seal, or remove both if `text` is None. Returns notices.

    A file that was edited is backed up first. `seal` is the suffix of the seal's name.
    """
    content, notices = (text or "").encode(), []
    if path.exists() and not is_unedited(path, seal) and path.read_bytes() != content:
        write_atomically(backup := backup_path(out, path), path.read_bytes())
        notices.append(f"{path} is written anew; it is kept as it was in {backup}")
    if text is None:
        path.unlink(missing_ok=True)
        _seal_of(path, seal).unlink(missing_ok=True)
    else:
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, content)
        write_atomically(_seal_of(path, seal), f"{len(content)} {zlib.crc32(content)}")
    return notices


def is_unedited(path: Path, seal: str = "seal") -> bool:
    """Whether the file exists and matches its seal."""
    content = path.read_bytes() if path.exists() else b"lost"
    return _read_seal(path, seal) == [len(content), zlib.crc32(content)]


def append_rows(out: Path, record: Record) -> bool:
    """Append a run's rows to the CSVs without reading their other rows.

    Returns False, and writes nothing, if one is missing or its size does not match its seal.
    """
    seals = {out / name: _read_seal(out / name) for name in TABLES}
    if not all(path.exists() and seal[:1] == [path.stat().st_size] for path, seal in seals.items()):
        return False
    for (path, (size, checksum)), rows in zip(
        seals.items(), (record.epochs, [record.run]), strict=True
    ):
        with path.open(encoding="utf-8", errors="replace", newline="") as stream:
            columns = next(csv.reader(stream))  # with those that the user added
        content = format_rows(columns, map(as_cells, rows)).encode()
        try:
            with path.open("ab") as stream:
                stream.write(content)
            grown = f"{size + len(content)} {zlib.crc32(content, checksum)}"
            write_atomically(_seal_of(path), grown)
        except OSError:
            os.truncate(path, size)  # a full disk must not leave part of a row
            raise
    return True


def _seal_of(path: Path, seal: str = "seal") -> Path:
    return path.with_name(f".{path.name}.{seal}")


def _read_seal(path: Path, seal: str = "seal") -> list[int]:
    """The size and checksum in a file's seal, or [] if that is missing or damaged."""
    with suppress(OSError, ValueError):
        size, checksum = map(int, _seal_of(path, seal).read_bytes().split())
        return [size, checksum]
    return []


def _format_runs(records: Sequence[Record], added: dict[str, Row]) -> str:
    """The text of runs.csv, with the cells that the user `added` exactly as they were found."""
    rows = [as_cells(record.run) | added.get(record.run["run_id"], {}) for record in records]
    columns = (name for record in records for name in added.get(record.run["run_id"], ()))
    return format_csv([*RUN_COLUMNS, *dict.fromkeys(columns)], rows)


def _sortable(value: object) -> tuple[bool, object]:
    return value is None, value


def rows_without_records(folder: Path, stored: Sequence[Record], strict: bool) -> list[Record]:
    """Make a record of each row in the folder's runs.csv that has none, as in a copied folder.

    If the file cannot be read, this raises BadInput when `strict`, and otherwise returns none.
    """
    if is_unedited(path := folder / "runs.csv"):
        listed = RUN_ID.findall(path.read_text("utf-8"))
        if listed and {record.run["run_id"] for record in stored}.issuperset(listed):
            return []
    try:
        runs = _unknown_runs(path, stored)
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
            return _drop_cut_row(read_cells(path, content))
    return read_cells(path, whole or content)


def _drop_cut_row(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop the last row of a file that lacks its final newline, as its last cell may be cut.

    The row stays if that cell is plainly whole, is the user's, or can be left empty.
    """
    column = cells.columns[-1]
    if cells.empty or column not in (*RUN_COLUMNS, *EPOCH_COLUMNS):
        return cells
    if column in ("eval_s", "valid_loss"):
        cells.iloc[-1, -1] = ""
        return cells
    return cells if column == "run_id" and RUN_ID.fullmatch(cells.iloc[-1, -1]) else cells.iloc[:-1]


def _unknown_runs(path: Path, stored: Sequence[Record]) -> list[Row]:
    """The rows of a runs.csv that belong to none of the `stored` runs."""
    if not path.exists() or path.stat().st_size == 0:
        return []
    table = parse_runs(path, read_whole_rows(path)).drop_duplicates("run_id")
    ids = table["run_id"]
    refuse_first(
        path, ids, ~ids.str.fullmatch(r"[\w-]{1,64}").astype(bool), "is not the id of a run"
    )
    # A row that matches a stored run in all of these is that run, under a garbled id.
    signature = itemgetter(
        "fingerprint", "method", "params", "code", "versions", "seed", "total_s", "finished_at"
    )
    known = {record.run["run_id"] for record in stored} | {signature(r.run) for r in stored}
    return [run for run in _rows(table) if known.isdisjoint([run["run_id"], signature(run)])]


def _rows(table: pd.DataFrame) -> list[Row]:
    return [{k: _record_value(v) for k, v in row.items()} for row in table.to_dict("records")]


def _record_value(value: Any) -> Any:
    """A table's cell as a record holds it: None if it is empty, and an int if it is whole."""
    if value == "" or pd.isna(value):
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value
