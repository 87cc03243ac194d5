"""A user's table as columns of text, each row traceable to its line.

Nothing is typed by guessing, so ids such as `007` and `NA` stay what they are.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from bench.data.memory import require_memory
from bench.data.readers.damage import reading
from bench.errors import BadInput

_DELIMITERS = "\t;,| "
_HEADER_WITHIN = 20  # lines that are neither blank nor comments
# `#word` may be an id, so it is left for the reader that knows the ids.
_COMMENT = re.compile(r"^[ \t]*#(?:[ \t#].*)?$", re.MULTILINE)
_MEMORY_PER_BYTE = {".gz": 12, ".parquet": 4}
_MEMORY_PER_TEXT_BYTE = 4

Column = Any  # a pyarrow array


@dataclass(frozen=True)
class Table:
    """`names` is empty if the file has no header."""

    path: Path
    names: list[str]
    columns: list[Column]
    locate: Callable[[int], str]
    delimiter: str = ""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.columns[0])

    def text(self, index: int) -> Column:
        with reading(self.path):
            return pc.fill_null(self.columns[index].cast(pa.large_string()), "")

    def fault(self, row: int, cause: str) -> BadInput:
        return BadInput(f"{self.path}, {self.locate(int(row))}: {cause}")

    def without(self, unwanted: Column) -> "Table":
        if not pc.any(unwanted).as_py():
            return self
        rows, locate = np.flatnonzero(~to_numpy(unwanted)), self.locate
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, locate=lambda row: locate(rows[row]))


def to_numpy(column: Column) -> np.ndarray:
    return column.to_numpy(zero_copy_only=False)


def plain_name(name: str) -> str:
    """`Node ID`, `node_id` and `#nodeid` are one name."""
    return re.sub(r"[\s_#\"'-]", "", name).lower()


def read_table(path: Path, key_names: Collection[str]) -> Table:
    """The header is the first line that holds one of `key_names`."""
    factor = _MEMORY_PER_BYTE.get(path.suffix.lower(), _MEMORY_PER_TEXT_BYTE)
    require_memory(path, 0, 0, 0, factor * path.stat().st_size)
    with reading(path):
        if path.suffix.lower() == ".parquet":
            table = pyarrow.parquet.read_table(path)
            return Table(path, table.column_names, table.columns, lambda row: f"row {row + 1}")
        return _parse(path, _read_text(path), key_names)


def _read_text(path: Path) -> str:
    compression = "gzip" if path.suffix.lower() == ".gz" else None
    try:
        with io.TextIOWrapper(pa.input_stream(str(path), compression), "utf-8-sig") as stream:
            return stream.read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8") from None


def _fields(line: str, delimiter: str) -> list[str]:
    line = line.strip(" ") if delimiter == " " else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _leading_lines(text: str) -> Iterator[tuple[int, str]]:
    """The first lines that hold anything, each with the offset at which it starts."""
    seen = 0
    for line in re.finditer(r"^.*[^\s,;|].*$", text, re.MULTILINE):
        yield line.start(), line[0]
        seen += not line[0].lstrip().startswith("#")
        if seen == _HEADER_WITHIN:
            return


def _find_header(text: str, key_names: Collection[str]) -> tuple[int, str, list[str]] | None:
    """Where the rows start, their delimiter, and their names if the file gives any."""
    lines = list(_leading_lines(text))
    plain = [(start, line) for start, line in lines if not line.lstrip().startswith("#")]
    for start, line in plain:
        delimiter = _delimiter(line)
        names = _fields(line, delimiter)
        following = next((other for offset, other in plain if offset > start), line)
        # A title may hold a key's name among its words, but is not split like the rows below.
        is_title = delimiter == " " and _delimiter(following) != " "
        if not is_title and any(plain_name(name) in key_names for name in names):
            return start + len(line) + 1, delimiter, names
    if not plain:
        return None
    first, delimiter = plain[0][0], _delimiter(plain[0][1])
    width = len(_fields(plain[0][1], delimiter))
    for start, line in reversed([entry for entry in lines if entry[0] < first]):
        names = _fields(line.lstrip("# "), delimiter)  # as SNAP and numpy.savetxt write it
        if len(names) == width and any(plain_name(name) in key_names for name in names):
            return start + len(line) + 1, delimiter, names
    return first, delimiter, []


def _delimiter(line: str) -> str:
    unquoted = re.sub(r'"[^"]*"', "x", line.strip(" "))
    most = max(_DELIMITERS[:-1], key=unquoted.count)
    return most if most in unquoted else " " if " " in unquoted else ","


def _parse(path: Path, text: str, key_names: Collection[str]) -> Table:
    header = _find_header(text, key_names)
    if header is None:
        raise BadInput(f"{path} is empty")
    start, delimiter, names = header
    above = [line for offset, line in _leading_lines(text[:start]) if line.lstrip()[0] != "#"]
    notes = [f"skipped {line!r} above the header of {path.name}" for line in above[:-1][:1]]
    lines_above, text = text.count("\n", 0, start), text[start:]
    if "#" in text:
        text = _COMMENT.sub("", text)
    if delimiter == " " and any(gap in text for gap in ("  ", " \n", "\n ")):
        text = re.sub(r"(?m)^ +| +$| +(?= )", "", text)
    width = len(names or _fields(text[: text.find("\n") + 1 or None].rstrip("\n"), delimiter))
    data = (text + "\n").encode()
    del text

    def records() -> Iterator[tuple[int, list[str]]]:
        """The slow way through the file, taken only to name a line."""
        reader = csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8"), delimiter=delimiter)
        line = lines_above + 1
        for cells in reader:
            yield line, cells
            line = lines_above + reader.line_num + 1

    def is_filler(line: str) -> bool:
        return (line.lstrip().startswith("#") and delimiter not in line) or not line.strip(" \t,;|")

    def locate(row: int) -> str:
        lines = (line for line, cells in records() if len(cells) == width)
        return f"line {next(islice(lines, row, None))}"

    keys = [str(index) for index in range(width)]
    try:
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            # The handler below is Python, which other threads could call as the program ends.
            pyarrow.csv.ReadOptions(column_names=keys, block_size=1 << 24, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "skip" if is_filler(row.text) else "error",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        )
    except pa.ArrowInvalid:
        for line, cells in records():
            if len(cells) != width and not is_filler(delimiter.join(cells)):
                raise BadInput(
                    f"{path}, line {line}: expected {width} fields separated by {delimiter!r}, "
                    f"and found {len(cells)}"
                ) from None
        raise
    columns = [pc.utf8_trim_whitespace(column) for column in parsed.columns]
    if f'{delimiter} "'.encode() in data:  # Arrow does not see a quote that follows padding
        columns = [pc.replace_substring_regex(column, '^"(.*)"$', r"\1") for column in columns]
    blank = pc.equal(columns[0], "")
    for column in columns[1:] if pc.any(blank).as_py() else ():
        blank = pc.and_(blank, pc.equal(column, ""))
    return Table(path, names, columns, locate, delimiter, tuple(notes)).without(blank)
