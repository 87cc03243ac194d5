"""Reading and writing the cells of result CSVs.

Users' text must never act as a formula, and a file that a spreadsheet saved again must still be
read.
"""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bench.errors import BadInput
from bench.results import schema

# Leading apostrophes are part of the pattern, so that text which has them round-trips too.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_QUOTED_OR_ROW_END = re.compile(r'("[^"]*")|\r\n')


def protect(value: Any) -> Any:
    """Put an apostrophe before text that starts like a formula. Numbers pass unchanged."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def restore(text: str) -> str:
    """The inverse of `protect`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def encodable(text: str) -> str:
    r"""Spell out what UTF-8 cannot hold, so that a Latin-1 file name becomes `caf\xe9`."""
    if text.isascii():
        return text
    text = _UNDECODED_BYTE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:x}", text)
    return text.encode(errors="backslashreplace").decode()


def with_unix_rows(text: str) -> str:
    """The CSV text with its rows ending in LF instead of CRLF.

    CSVs are first written with CRLF, because only then is a cell that holds a CR quoted.
    """
    return _QUOTED_OR_ROW_END.sub(lambda match: match[1] or "\n", text)


_FLAGS = {"true": True, "false": False, "1": True, "0": False}
# The header up to `valid_score`. The delimiter is guessed from this part alone, as a column that
# the user added after it may have a comma in its name.
_HEADER = re.compile(r'[\s,;]*+(.*valid_score[ "]*.?)', re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def read_cells(path: Path, content: bytes | None = None) -> pd.DataFrame:
    """The cells of a CSV as text, indexed by their row's number in the file.

    `content`, if given, is read in place of the file.
    """
    csv.field_size_limit(2**31 - 1)  # a method's `details` may be of any length
    try:
        text = (path.read_bytes() if content is None else content).decode("utf-8-sig").lstrip()
        if not text:
            raise BadInput(f"{path} is empty")
        if not (start := _HEADER.match(text)):
            raise BadInput(f"{path} should start with its column names, valid_score among them")
        # Only this engine keeps a NUL, and tells a short row from empty cells.
        table = pd.read_csv(
            io.StringIO(text, newline=""),
            engine="python",
            sep=csv.Sniffer().sniff(start[1], ",;\t").delimiter,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
        )
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except (OSError, csv.Error, pd.errors.ParserError) as error:
        raise BadInput(f"cannot read {path}: {error}") from None
    table.index += 1
    table = table[["".join(filter(None, row)).strip() != "" for row in table.to_numpy()]]
    header = [_column_name(name or "") for name in table.iloc[0]]
    counts = table.count(axis=1)
    if (counts < len(header)).any():
        row = counts.lt(len(header)).idxmax()
        raise BadInput(f"{path}, row {row}: {counts[row]} cells under {len(header)} columns")
    table = table.iloc[1:].set_axis(header, axis=1).astype(str)
    return table.loc[:, ~table.columns.duplicated()]


def parse_runs(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    """The cells of runs.csv as typed columns. A run that ended well needs its measurements."""
    runs = _parse(path, cells, schema.RUN_COLUMNS, schema.NEEDED_IN_RUNS)
    for column in schema.MEASURED_COLUMNS:
        empty = (runs["status"] == "ok") & runs[column].isna()
        refuse_first(path, runs["status"], empty, f"needs a value in {column}")
    _require_wall(path, runs[runs["status"] == "ok"])
    return runs


def parse_epochs(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    epochs = _parse(path, cells, schema.EPOCH_COLUMNS, schema.NEEDED_IN_EPOCHS)
    _require_wall(path, epochs)
    return epochs


def _require_wall(path: Path, rows: pd.DataFrame) -> None:
    empty = (rows["pipeline"] == "overlap") & rows["wall_s"].isna()
    refuse_first(path, rows["pipeline"], empty, "needs a value in wall_s")


def _parse(
    path: Path, table: pd.DataFrame, columns: Sequence[str], needed: Sequence[str]
) -> pd.DataFrame:
    """Convert `columns` from text to their types. One that is not `needed` may be absent."""
    if "format_version" in table:
        version = pd.to_numeric(table["format_version"], errors="coerce")
        fault = "is from a newer yoso-bench; upgrade to read it"
        refuse_first(path, table["format_version"], version > schema.FORMAT_VERSION, fault)
    if missing := [column for column in needed if column not in table]:
        raise BadInput(f"{path} lacks the columns {', '.join(missing)}")
    table = table.reindex(columns=list(columns), fill_value="")
    # Scores are fractions, so a comma in one can only be the decimal mark.
    decimal_comma = table["valid_score"].str.contains(",").any()
    for column in columns:
        cells = table[column]
        if column in schema.NUMBER_COLUMNS:
            table[column] = parse_numbers(path, cells, decimal_comma)
        elif column in schema.FLAG_COLUMNS:
            flags = cells.str.strip().str.lower().map(_FLAGS)
            refuse_first(path, cells, flags.isna(), "should be True or False")
            table[column] = flags.astype(bool)
        elif column in schema.JSON_COLUMNS:
            refuse_first(
                path, cells, ~cells.map(is_json_object).astype(bool), "is not a JSON object"
            )
        elif column == "status":
            refuse_first(
                path,
                cells,
                ~cells.isin(schema.STATUSES),
                f"should be one of {', '.join(schema.STATUSES)}",
            )
        else:
            table[column] = cells.map(restore).replace("", schema.ADDED_COLUMNS.get(column, ""))
    return table


def refuse_first(path: Path, cells: pd.Series, wrong: ArrayLike, fault: str) -> None:
    """Raise `BadInput` for the first of `cells` that is `wrong`, naming its row and column."""
    if np.any(wrong):
        row = cells.index[np.argmax(wrong)]
        raise BadInput(f"{path}, row {row}: {cells.name} {str(cells[row])[:40]!r} {fault}")


def _column_name(name: str) -> str:
    """A known column's name in lower case, or a user's column as it was typed."""
    plain = name.strip().lower()
    return plain if plain in (*schema.RUN_COLUMNS, *schema.EPOCH_COLUMNS) else name


def parse_numbers(path: Path, cells: pd.Series, decimal_comma: bool) -> pd.Series:
    """A column of text as floats, with NaN for an empty cell."""
    texts = [cell.strip() for cell in cells.tolist()]
    if decimal_comma:
        refuse_first(
            path, cells, ["." in text for text in texts], "has a point among decimal commas"
        )
        texts = [text.replace(",", ".") for text in texts]
    numbers = np.array([float(text) if _NUMBER.fullmatch(text) else np.nan for text in texts])
    is_given = np.array([text != "" for text in texts], bool)
    refuse_first(path, cells, is_given & ~np.isfinite(numbers), "is not a plain number")
    if cells.name in schema.SCORE_COLUMNS:
        refuse_first(path, cells, (numbers < 0) | (numbers > 1), "should be a fraction from 0 to 1")
    return pd.Series(numbers, cells.index, name=cells.name)


def is_json_object(text: str | None) -> bool:
    try:
        return isinstance(json.loads(text or "{}"), dict)
    except (ValueError, RecursionError):
        return False
