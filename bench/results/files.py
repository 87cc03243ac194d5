"""One result CSV as a typed frame, also after a spreadsheet has saved it again."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bench.errors import BadInput
from bench.results.cells import restore
from bench.results.schema import (
    ADDED_COLUMNS,
    FLAG_COLUMNS,
    FORMAT_VERSION,
    JSON_COLUMNS,
    NUMBER_COLUMNS,
    SCORE_COLUMNS,
    STATUSES,
)

_FLAGS = {"true": True, "false": False, "1": True, "0": False}


def read_table(path: Path, columns: Sequence[str], needed: Sequence[str]) -> pd.DataFrame:
    """Those of `columns` that are not `needed` may be absent. The index is the row's number."""
    table = _read_cells(path)
    if "format_version" in table:
        version = pd.to_numeric(table["format_version"], errors="coerce")
        fault = "is from a newer yoso-bench; upgrade to read it"
        refuse(path, table["format_version"], version > FORMAT_VERSION, fault)
    if missing := [column for column in needed if column not in table]:
        raise BadInput(f"{path} lacks the columns {', '.join(missing)}")
    table = table.reindex(columns=list(columns), fill_value="")
    # Scores are fractions, so a comma in one can only be the decimal mark.
    decimal_comma = table["valid_score"].str.contains(",").any()
    for column in columns:
        cells = table[column]
        if column in NUMBER_COLUMNS:
            table[column] = _numbers(path, cells, decimal_comma)
        elif column in FLAG_COLUMNS:
            flags = cells.str.strip().str.lower().map(_FLAGS)
            refuse(path, cells, flags.isna(), "should be True or False")
            table[column] = flags.astype(bool)
        elif column in JSON_COLUMNS:
            refuse(path, cells, ~cells.map(_is_object).astype(bool), "is not a JSON object")
        elif column == "status":
            refuse(path, cells, ~cells.isin(STATUSES), f"should be one of {', '.join(STATUSES)}")
        else:
            table[column] = cells.map(restore).replace("", ADDED_COLUMNS.get(column, ""))
    return table


def refuse(path: Path, cells: pd.Series, wrong: pd.Series, fault: str) -> None:
    if wrong.any():
        row = wrong.idxmax()
        raise BadInput(f"{path}, row {row}: {cells.name} {str(cells[row])[:40]!r} {fault}")


def _read_cells(path: Path) -> pd.DataFrame:
    try:
        text = path.read_bytes().decode("utf-8-sig")
        delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
        rows = {number: row for number, row in enumerate(lines, 1) if "".join(row).strip()}
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except (OSError, csv.Error) as error:
        raise BadInput(f"cannot read {path}: {error}") from None
    if not rows:
        raise BadInput(f"{path} is empty")
    header = [name.strip().lower() for name in rows.pop(min(rows))]
    if "valid_score" not in header:
        raise BadInput(f"{path} should start with its column names, valid_score among them")
    for number, row in rows.items():
        if len(row) != len(header):
            raise BadInput(f"{path}, row {number}: {len(row)} cells under {len(header)} columns")
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype=str)
    return table.loc[:, ~table.columns.duplicated()]


def _numbers(path: Path, cells: pd.Series, decimal_comma: bool) -> pd.Series:
    text = cells.str.strip()
    if decimal_comma:
        refuse(path, cells, text.str.contains(".", regex=False), "has a point among decimal commas")
        text = text.str.replace(",", ".")
    unreadable = ~np.isfinite(pd.to_numeric(text, errors="coerce").astype(float))
    refuse(path, cells, (text != "") & unreadable, "is not a plain number")
    numbers = text.replace("", "nan").astype(float)  # exact, which to_numeric is not
    if cells.name in SCORE_COLUMNS:
        refuse(path, cells, (numbers < 0) | (numbers > 1), "should be a fraction from 0 to 1")
    return numbers


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text or "{}"), dict)
    except ValueError:
        return False
