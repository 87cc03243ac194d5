"""A user's table as columns of cells, each row traceable to its line.

Node ids are text. An id that a program has spelt in another way, as 7.0 for 7, is the same node.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.errors import BadInput, nearest, quote, reading

Cells = Any  # a pyarrow array

NUMBER = r"[-+−]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
# What pandas, R, databases and spreadsheets write for an empty cell.
MISSING_WORDS = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "-", "\\n"))
SPREADSHEET_ERROR = r"#(REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!)"
NO_ID = f"#N/A|{SPREADSHEET_ERROR}"  # outside a column of ids, #N/A is an empty cell
INTEGER = r"-?\d+"
# pandas writes 7.0 in a column with gaps, R writes 1e+05, and numpy.savetxt 7.000e+00.
AS_FLOAT = r"-?\d+[.,]0+|-?\d([.,]\d+)?(e\+[01]|E\+0)\d"
# A spreadsheet shows a long number like this, and saves what it shows.
ROUNDED = r"\d([.,]\d+)?E\+[1-9]\d"
TOTAL = r"(?i:(grand |sub)?totals?|sum|mean|average|count):?"
_NEO4J = (
    r"(?i)(.*):(id|start_id|end_id|type|label|ignore|int|long|float|double|boolean|byte|short|char|"
    r"string|(?:local)?(?:date|time|datetime)|duration|point)(\[\])?(\(.*\))?(\{.*\})?"
)
_NEO4J_ROLES = {
    "id": "id",
    "start_id": "source",
    "end_id": "target",
    "type": "type",
    "label": "label",
}


@dataclass(frozen=True, eq=False)
class Table:
    """The cells of one file, by column.

    Without a header, the columns are called 1, 2, ... `delimiter` is empty unless the table was
    parsed from delimited text. `may_have_header` holds while the first row could still turn out to
    be a header. With `is_label_table`, the label is sought among its columns whatever their names.
    """

    path: Path
    header: list[str] | None
    cells: list[Cells]
    lines: np.ndarray  # each row's line in the file, counted from 1
    delimiter: str = ""
    notes: tuple[str, ...] = ()
    may_have_header: bool = False
    is_label_table: bool = False
    is_grouped: bool = False  # made from (node, label) rows, so a cell lists a node's labels

    @classmethod
    def of(cls, path: Path, header: list[str] | None, columns: Iterable[Any]) -> "Table":
        cells = [pa.array(column) for column in columns]
        return cls(path, header, cells, np.arange(1, len(cells[0]) + 1))

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def columns(self) -> list["Column"]:
        names = self.header or [str(number + 1) for number in range(len(self.cells))]
        return [Column(self, index, name) for index, name in enumerate(names)]

    def row(self, number: int) -> list[str]:
        return [str(cells[number].as_py()) for cells in self.cells]

    def locate(self, row: int) -> str:
        """Where the row is in its file, as "line 7" or "row 7"."""
        return f"{'line' if self.delimiter else 'row'} {self.lines[row]}"

    def fault(self, row: int, cause: str) -> BadInput:
        return BadInput(f"{self.path}, {self.locate(row)}: {cause}")

    def without(self, unwanted: np.ndarray, what: str) -> "Table":
        """The table without the rows of the mask, and with a note that calls them `what`."""
        if not unwanted.any():
            return self
        rows = pa.array(np.flatnonzero(~unwanted))
        return replace(
            self,
            cells=[cells.take(rows) for cells in self.cells],
            lines=self.lines[~unwanted],
            notes=(*self.notes, skipped_note(self.path, self.lines[unwanted], what)),
        )

    def without_header(self) -> "Table":
        """The table without its first row, which has turned out to be a header."""
        return replace(self.without(np.arange(len(self)) == 0, "a header"), may_have_header=False)


@dataclass(frozen=True, eq=False)
class Column:
    table: Table
    index: int
    name: str

    def __str__(self) -> str:
        return quote(self.name) if self.table.header and self.name else f"column {self.index + 1}"

    @property
    def key(self) -> str:
        """The name or number by which a `read` key names this column."""
        return self.name or str(self.index + 1)

    @property
    def cells(self) -> Cells:
        return self.table.cells[self.index]

    @cached_property
    def words(self) -> list[str]:
        """The lower-case words of its name: train, mask and 0 for `train_mask0`."""
        name = _plain_neo4j_name(self.name) if self.table.header else ""
        return [
            word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name)
        ]

    def text(self) -> Cells:
        """The cells as strings. No type is guessed, so the ids `007` and `NA` stay as they are."""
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

    @cached_property
    def ids(self) -> Cells:
        """The distinct texts, spelt as `canonical_ids` spells them."""
        return canonical_ids(pc.unique(self.text()))

    def fault(self, row: int, cause: str) -> BadInput:
        return self.table.fault(row, cause)


def describe_lines(lines: np.ndarray) -> str:
    more = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
    noun = "lines" if len(lines) > 1 else "line"
    return f"{noun} {', '.join(map(str, lines[:5]))}{more}"


def skipped_note(path: Path, lines: np.ndarray, what: str) -> str:
    return f"skipped {describe_lines(lines)} of {path.name}: {what}"


def is_list(cells: Cells) -> bool:
    return isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def to_numpy(cells: Cells) -> np.ndarray:
    return cells.to_numpy(zero_copy_only=False)


def first_true(mask: np.ndarray) -> int | None:
    """The index of the mask's first true value, or None if it has none."""
    return int(mask.argmax()) if mask.any() else None


def matches(cells: Cells, pattern: str) -> np.ndarray:
    """Whether each whole cell matches the pattern."""
    return to_numpy(pc.match_substring_regex(cells, f"^({pattern})$"))


def encode(*parts: Cells) -> tuple[Cells, np.ndarray]:
    """The distinct cells in order of first appearance, and each cell's index among them."""
    chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
    encoded = pc.dictionary_encode(pa.chunked_array(chunks, pa.string())).combine_chunks()
    return encoded.dictionary, to_numpy(encoded.indices)


def to_numbers(cells: Cells, dtype: type = np.float32) -> np.ndarray:
    """The cells as numbers, with 1 and 0 for true and false, and NaN for any other text."""
    try:
        numbers = cells.cast(pa.float64(), safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        text = pc.utf8_lower(cells.cast(pa.string()))
        for word, number in (("^true$", "1"), ("^false$", "0"), ("−", "-"), (r"^\+", "")):
            text = pc.replace_substring_regex(text, word, number)
        numbers = pc.if_else(pc.match_substring_regex(text, f"^{NUMBER}$"), text, "nan")
    with np.errstate(over="ignore"):
        return to_numpy(numbers.cast(pa.float64())).astype(dtype)


def _plain_neo4j_name(name: str) -> str:
    """A column's name without Neo4j's markup: age for `age:int`, and source for `:START_ID`."""
    found = re.fullmatch(_NEO4J, name)
    return _NEO4J_ROLES.get(found[2].lower(), found[1]) if found else name


def plain_name(name: str) -> str:
    """A name without case or separators, so that `Node ID`, `node_id` and `#nodeid` are equal."""
    return re.sub(r"[\s_#\"'-]", "", _plain_neo4j_name(name)).lower()


def find(columns: Sequence[Column], names: Iterable[str]) -> dict[str, list[Column]]:
    """The columns that each name stands for.

    A name is tried as it is, then as a column's number, then as a plain name, then as a pattern.
    """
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
    """The columns that `read.KEY` names, in its order. A name that matches none is refused."""
    found = find(columns, names) if names else {}
    if missing := [name for name in found if not found[name]]:
        name = missing[0]
        files = " or ".join(dict.fromkeys(column.table.path.name for column in columns))
        near = nearest(name, [column.name for column in columns[:1000]] or [""])
        hint = f" of {files}; the nearest is {quote(near)}" if columns else ", as no table is read"
        raise BadInput(f"read.{key} names {quote(name)}, which is no column{hint}")
    return list(dict.fromkeys(column for named in found.values() for column in named))


def header_names(*names: str | None) -> set[str]:
    """The plain form of those names that are not column numbers, and so must be in a header."""
    return {plain_name(name) for name in names if name and not re.fullmatch(r"-?\d+", name)}


def canonical_ids(ids: Cells, only_among_numbers: bool = True) -> Cells:
    """The ids in one spelling: with composed accents, and 7 for 7.0.

    With `only_among_numbers`, 7.0 becomes 7 only if all the ids are whole numbers.
    """
    if not pc.all(pc.string_is_ascii(ids), min_count=0).as_py():
        ids = pc.utf8_normalize(ids, "NFC")
    floats = matches(ids, AS_FLOAT)
    if not floats.any():
        return ids
    values = [Decimal(text.replace(",", ".")) for text in ids.filter(floats).to_pylist()]
    is_whole = all(value == int(value) for value in values)
    if only_among_numbers and not (is_whole and (floats | matches(ids, INTEGER)).all()):
        return ids
    spelt = [str(int(value) if value == int(value) else value) for value in values]
    return pc.replace_with_mask(ids, pa.array(floats), pa.array(spelt, ids.type))


def positions(ids: Cells, among: Cells) -> np.ndarray:
    """Each id's index in `among`, as it is or in its canonical spelling, or -1."""
    found = pc.index_in(ids, value_set=among)
    if found.null_count:
        found = pc.coalesce(found, pc.index_in(canonical_ids(ids, False), value_set=among))
    return to_numpy(pc.fill_null(found, -1))


def sorted_ids(ids: Cells) -> Cells:
    """The ids sorted by length and then by text, which puts whole numbers in numeric order."""
    keys = pa.table({"length": pc.utf8_length(ids), "text": ids})
    return ids.take(pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")]))


def numbered(start: int, stop: int) -> Cells:
    """The ids `start` to `stop - 1`, as text."""
    return pa.array(np.arange(start, stop)).cast(pa.string())


def look_alikes(ids: Cells) -> list[str]:
    """Two ids that differ only in case, spacing or the width of their letters, if any do."""
    folded = pc.utf8_lower(pc.utf8_normalize(ids, "NFKC"))
    _, codes = encode(pc.replace_substring_regex(folded, r"\s+", " "))
    counts = np.bincount(codes)
    return ids.filter(codes == counts.argmax())[:2].to_pylist() if counts.max() > 1 else []
