"""A user's table as columns of cells, each row traceable to its line."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.errors import BadInput, nearest, quote, reading

Cells = Any  # a pyarrow array

MAX_COLUMNS = 100_000
NUMBER = r"[-+−]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
# What pandas, R and spreadsheets write for an empty cell.
NOTHING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "-"))
SPREADSHEET_ERROR = r"#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!)"


@dataclass(frozen=True, eq=False)
class Table:
    """Without a header, the columns are called 1, 2, ... `delimiter` is empty for Parquet."""

    path: Path
    header: list[str] | None
    cells: list[Cells]
    lines: np.ndarray  # each row's, counted from 1
    delimiter: str = ""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def columns(self) -> list["Column"]:
        names = self.header or [str(number + 1) for number in range(len(self.cells))]
        return [Column(self, index, name) for index, name in enumerate(names)]

    def locate(self, row: int) -> str:
        return f"{'line' if self.delimiter else 'row'} {self.lines[row]}"

    def fault(self, row: int, cause: str) -> BadInput:
        return BadInput(f"{self.path}, {self.locate(row)}: {cause}")

    def without(self, unwanted: np.ndarray, what: str) -> "Table":
        """Less the rows of a mask, with a note that calls them `what`."""
        if not unwanted.any():
            return self
        rows = pa.array(np.flatnonzero(~unwanted))
        return replace(
            self,
            cells=[cells.take(rows) for cells in self.cells],
            lines=self.lines[~unwanted],
            notes=(*self.notes, skipped(self.path, self.lines[unwanted], what)),
        )


@dataclass(frozen=True, eq=False)
class Column:
    table: Table
    index: int
    name: str

    def __str__(self) -> str:
        return quote(self.name) if self.table.header and self.name else f"column {self.index + 1}"

    @property
    def key(self) -> str:
        """What a user would write to name it."""
        return self.name or str(self.index + 1)

    @property
    def cells(self) -> Cells:
        return self.table.cells[self.index]

    @cached_property
    def words(self) -> list[str]:
        """`train_mask0` has train, mask and 0, and `txId` has tx and id."""
        name = self.name if self.table.header else ""
        return [
            word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name)
        ]

    def text(self) -> Cells:
        """Nothing is typed by guessing, so ids such as `007` and `NA` stay what they are."""
        cells = self.cells
        if self.table.delimiter:
            return cells
        with reading(self.table.path):
            if is_list(cells):
                items = pc.binary_join(cells.cast(pa.list_(pa.string())), ",")
                cells = pc.binary_join_element_wise("[", items, "]", "")
            cells = cells.cast(pa.string())
        return pc.fill_null(cells, "") if cells.null_count else cells

    def distinct(self) -> tuple[list[str], np.ndarray]:
        """The distinct texts, and which of them each row holds."""
        values, codes = encode(self.text())
        return values.to_pylist(), codes

    def fault(self, row: int, cause: str) -> BadInput:
        return self.table.fault(row, cause)


def listed(lines: np.ndarray) -> str:
    more = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:5]))}{more}"


def skipped(path: Path, lines: np.ndarray, what: str) -> str:
    return f"skipped {listed(lines)} of {path.name}: {what}"


def check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise BadInput(
            f"{path} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}; "
            "save wider features as a sparse matrix, features.npz"
        )


def is_list(cells: Cells) -> bool:
    return isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def to_numpy(cells: Cells) -> np.ndarray:
    return cells.to_numpy(zero_copy_only=False)


def matches(cells: Cells, pattern: str) -> np.ndarray:
    """Whether each cell, as a whole, is of that pattern."""
    return to_numpy(pc.match_substring_regex(cells, f"^({pattern})$"))


def encode(*parts: Cells) -> tuple[Cells, np.ndarray]:
    """The distinct cells in the order in which they come, and each cell's place among them."""
    chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
    encoded = pc.dictionary_encode(pa.chunked_array(chunks, pa.string())).combine_chunks()
    return encoded.dictionary, to_numpy(encoded.indices)


def plain_name(name: str) -> str:
    """`Node ID`, `node_id` and `#nodeid` are one name."""
    return re.sub(r"[\s_#\"'-]", "", name).lower()


def find(columns: Sequence[Column], names: Iterable[str]) -> dict[str, list[Column]]:
    """For each name, the columns that have it; failing that, that number, spelling or pattern."""
    index: dict[str, list[Column]] = {}
    for column in columns:
        place, width = column.index, len(column.table.cells)
        for key in f"={column.name}", f"@{place + 1}", f"@{place - width}", plain_name(column.name):
            index.setdefault(key, []).append(column)
    return {
        name: index.get(f"={name}")
        or index.get(f"@{name}")
        or index.get(plain_name(name))
        or [column for column in columns if fnmatchcase(column.name, name)]
        for name in names
    }


def select(columns: Sequence[Column], names: Sequence[str] | None, key: str) -> list[Column]:
    """The columns that the key `read.KEY` names, in its order."""
    found = find(columns, names) if names else {}
    for name in (name for name in found if not found[name]):
        files = " or ".join(dict.fromkeys(column.table.path.name for column in columns))
        near = nearest(name, [column.name for column in columns[:1000]] or [""])
        hint = f" of {files}; the nearest is {quote(near)}" if columns else ", as no table is read"
        raise BadInput(f"read.{key} names {quote(name)}, which is no column{hint}")
    return list(dict.fromkeys(column for named in found.values() for column in named))


def header_names(*names: str | None) -> set[str]:
    """Those of a user's names for columns that are no numbers, and so must be in a header."""
    return {plain_name(name) for name in names if name and not re.fullmatch(r"-?\d+", name)}
