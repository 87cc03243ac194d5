"""A table from text or Parquet. Arrow parses the cells; this finds delimiter, header and rows."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from bench.data import file_kinds
from bench.data.file_kinds import check_width, first_lines, kind_of, not_a_table, read_text
from bench.data.memory import require_memory
from bench.data.read_keys import ReadKeys
from bench.data.tables.columns import (
    MISSING_WORDS,
    NUMBER,
    Cells,
    Table,
    describe_lines,
    matches,
    skipped_note,
    to_numpy,
)
from bench.data.tables.files import header_file
from bench.errors import BadInput, reading

IsHeader = Callable[[list[str]], bool]

# networkx ends a row with a dict. If that has a weight, it becomes a cell such as `weight=2.5`.
NETWORKX_WEIGHT = "weight="
_HEADER_WITHIN = 20  # lines to search for the header, not counting blank ones and comments
_BLANK = r'([\s,;|]|"")*'
# `#word` may be an id, so it is a comment only where it cannot be a row.
_COMMENT = r"(?s)\s*[#%]([\s#%].*)?"

csv.field_size_limit(2**31 - 1)  # a cell may hold a vector, or a document


class RaggedRows(BadInput):
    """The rows of a table differ in length."""


def read_table(path: Path, is_header: IsHeader, keys: ReadKeys) -> Table:
    """Read a text or Parquet file as a table.

    `is_header` recognises a header by its names. Any line of words above numbers is one too.
    """
    if kind := kind_of(path):
        raise not_a_table(path, kind)
    with reading(path):
        if path.suffix.lower() == ".parquet":
            return _read_parquet(path)
        return apply_header_keys(_read_text(path, is_header), keys)


def apply_header_keys(table: Table, keys: ReadKeys) -> Table:
    """Apply `read.header` and `read.no_header` to a table in which no header was found.

    If neither names its file, the table is marked `may_have_header`.
    """
    if table.header is not None or any(map(table.path.match, keys.no_header or ())):
        return table
    if any(map(table.path.match, keys.header or ())):
        return table.without_header()
    return replace(table, may_have_header=True)


def _read_parquet(path: Path) -> Table:
    with path.open("rb") as stream:
        source = pyarrow.parquet.ParquetFile(stream)
        facts = source.metadata
        check_width(path, facts.num_columns)
        groups = map(facts.row_group, range(facts.num_row_groups))
        chunks = (group.column(i) for group in groups for i in range(facts.num_columns))
        size = sum(c.total_uncompressed_size + file_kinds.CELL_COST * c.num_values for c in chunks)
        require_memory(path, extra=size + file_kinds.LINE_COST * facts.num_rows)
        table = source.read()
    return Table(path, table.column_names, table.columns, np.arange(1, len(table) + 1))


def _read_text(path: Path, is_header: IsHeader) -> Table:
    for top in first_lines(path, 1):
        check_width(path, len(split_line(top).cells))  # before the rest is read
    lines = _read_lines(path)
    blank, comment = matches(lines, _BLANK), matches(lines, _COMMENT)
    if (blank | comment).all():
        raise BadInput(f"{path} is empty")
    filled = np.flatnonzero(~blank & ~comment)
    (first, delimiter, cells), has_header = _find_start(lines, filled, is_header)
    check_width(path, len(cells))

    numbers = np.arange(len(lines))
    header = (numbers == first) & has_header
    names = cells if has_header else None
    if (separate := header_file(path)) and not (has_header and is_header(cells)):
        names = cells = split_line(read_text(separate).partition("\n")[0]).cells
        header, has_header = numbers < 0, False
    if len(cells) > 1:
        comment = comment | matches(lines, rf"\s*[#%][^{delimiter}\t]*")
    left_out = {
        f"above the {'header' if has_header else 'rows'}": (numbers < first) & ~blank & ~comment,
        "a comment": comment & ~header,
        "the header again": to_numpy(pc.equal(lines, lines[first]))
        & (numbers > first)
        & has_header,
    }
    is_row = ~np.any([blank, header, *left_out.values()], axis=0)

    lines = _without_padding(lines, delimiter)
    inside = _inside_quotes(path, lines, is_row, delimiter, len(cells))
    rows = _cut(lines.buffers()[2], _offsets(lines)[np.append(~inside, True)]).filter(
        is_row[~inside]
    )
    starts = numbers[is_row & ~inside] + 1
    found = {what: numbers[mask & ~inside] + 1 for what, mask in left_out.items()}
    notes = [skipped_note(path, places, what) for what, places in found.items() if len(places)]
    if inside.any():
        continued = describe_lines(numbers[inside] + 1)
        notes.append(f"a quoted cell of {path.name} goes on in {continued}")
    columns = _parse(path, rows, starts, delimiter, len(cells))
    while len(columns) > 1 and not (names and names[-1]) and matches(columns[-1], "").all():
        names, columns = names and names[:-1], columns[:-1]  # each line ends with a delimiter
    return Table(path, names, columns, starts, delimiter, tuple(notes))


def _inside_quotes(
    path: Path, lines: Cells, is_row: np.ndarray, delimiter: str, width: int
) -> np.ndarray:
    """The lines that continue a quoted cell. A stray quote would swallow rows, and is refused."""
    quoted, bare = '"([^"]|"")*', f'([^"{delimiter}][^{delimiter}]*)?'
    opens = matches(lines, f'(({quoted}")?{bare}[{delimiter}])*{quoted}')
    inside = np.zeros(len(lines), bool)

    def from_line(start: int) -> Iterator[str]:
        return (lines[number].as_py() for number in range(start, len(lines)))

    for start in np.flatnonzero(opens & is_row).tolist():
        if inside[start]:
            continue
        reader = csv.reader(from_line(start), delimiter=delimiter, strict=True)
        try:
            next(reader)
            row, *rest = (
                text.split(delimiter) for text in islice(from_line(start), reader.line_num)
            )
            like_rows = [len(c) == width and is_number(c[0]) == is_number(row[0]) for c in rest]
            is_stray = 2 * sum(like_rows) > len(rest)
        except csv.Error:
            is_stray = True
        if is_stray:
            raise BadInput(
                f"{path}, line {start + 1}: a quote opens here and its cell is not closed, so it "
                'would swallow the rows below; close it, and write a quote inside a cell as ""'
            )
        inside[start + 1 : start + reader.line_num] = True
    return inside


def _parse(path: Path, rows: Cells, lines: np.ndarray, delimiter: str, width: int) -> list[Cells]:
    """The columns of the rows, as trimmed strings. `lines` has each row's line, for errors."""
    if len(rows) == 0:
        return [pa.array([], pa.string())] * width
    faults = []

    def refuse(row: Any) -> str:
        faults.append(
            f"{path}, line {lines[row.number - 1]}: expected {width} fields separated by "
            f"{delimiter!r}, and found {row.actual_columns}"
        )
        return "error"

    names = [str(index) for index in range(width)]
    # A block must hold the longest row. It grows with the width, as it has a cost per column.
    block = max(file_kinds.BLOCK_BYTES, 4096 * width, 2 * pc.max(pc.binary_length(rows)).as_py())
    try:
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(rows.buffers()[2][: _offsets(rows)[-1]]),
            # No threads: they could call the handler, which is Python, while the program exits.
            pyarrow.csv.ReadOptions(column_names=names, block_size=block, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=refuse
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        if faults:
            raise RaggedRows(faults[0]) from None
        raise
    return [pc.utf8_trim_whitespace(column) for column in parsed.columns]


def _read_lines(path: Path) -> Cells:
    """The file's lines, each with its line feed, so that the array's buffer is the whole text."""
    data = read_text(path).replace("\n\ufeff", "\n").encode()  # joined files keep their BOMs
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    return _cut(pa.py_buffer(data), np.append(0, ends))


def _cut(text: pa.Buffer, offsets: np.ndarray) -> pa.LargeStringArray:
    """The pieces of the text between the offsets, without a copy."""
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), text)


def _offsets(lines: pa.LargeStringArray) -> np.ndarray:
    return np.frombuffer(lines.buffers()[1], np.int64)[: len(lines) + 1]


class Line(NamedTuple):
    """A line split into cells. `number` counts from 0."""

    number: int
    delimiter: str
    cells: list[str]


def split_line(text: str, number: int = 0) -> Line:
    delimiter = _delimiter(text)
    tidy = _without_padding(pa.array([text], pa.large_string()), delimiter)[0].as_py()
    cells = next(csv.reader([tidy], delimiter=delimiter), [])
    return Line(int(number), delimiter, [cell.strip() for cell in cells])


def _delimiter(line: str) -> str:
    """The line's delimiter, where a space stands for any run of spaces and tabs.

    A cell may hold commas if something else separates the cells.
    """
    line = re.sub(r'"[^"]*"|\{[^{]*\}', "x", line.strip(" \n"))
    if " " in line and re.fullmatch(r"[\d.eE+\- \t]+", line):
        return " "
    if "\t" in line.strip():
        return "\t"
    if ";" in line and re.fullmatch(r"[\d.,; -]*", line):
        return ";"
    most = max("\t;,|", key=line.count)
    return most if most in line else " " if " " in line else ","


def _without_padding(lines: Cells, delimiter: str) -> Cells:
    """The lines without runs of spaces, spaces before a quote or networkx's dicts.

    Arrow can parse none of these.
    """
    changes = {rf'(^|[{delimiter}]) +"([^"])': r'\1"\2'}
    if delimiter == " ":  # networkx ends a row with a dict
        weight = r""" \{.*['"]weight['"]: (?:np\.\w+\()?([^,})]+).*\}"""
        changes = {
            weight: rf" {NETWORKX_WEIGHT}\1",
            r" \{.*\}": " {}",
            r"[ \t]{2,}|\t": " ",
            r"^ | (\n)": r"\1",
        }
    for pattern, replacement in changes.items():
        if pc.any(pc.match_substring_regex(lines, pattern)).as_py():
            lines = pc.replace_substring_regex(lines, pattern, replacement)
    return lines


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell.strip().lstrip("#%")) is not None


def _find_start(lines: Cells, filled: np.ndarray, is_header: IsHeader) -> tuple[Line, bool]:
    """The header, or else the first row, and whether it is a header.

    `filled` are the lines that are neither blank nor comments.
    """
    leading = [split_line(lines[number].as_py(), number) for number in filled[:_HEADER_WITHIN]]
    top, count, width = leading[0], str(len(filled) - 1), len(leading[-1].cells)
    if len(filled) > _HEADER_WITHIN and len(top.cells) < width:
        # node2vec's vectors and some edge lists start with a line of counts.
        if top.cells == [count, str(width - 1)] or top.cells[-1] == count:
            return leading[1], False
        # R's write.table has no name above the rows' numbers.
        if len(top.cells) == width - 1 and lines[filled[1]].as_py().startswith('"1"'):
            return top._replace(cells=["", *top.cells]), True
    if header := _known_header(leading, is_header):
        return header, True
    # A lone `#word` is a comment.
    rows = [line for line in leading if len(line.cells) > 1 or not line.cells[0].startswith("#")]
    rows = list(dropwhile(lambda line: _is_title(line, leading[-1]), rows))
    first, *below = (rows or leading)[:4]
    for number in reversed(range(max(0, first.number - _HEADER_WITHIN), first.number)):
        names = split_line(lines[number].as_py().lstrip("#% \t")).cells
        if len(names) == len(first.cells) and is_header(names):  # SNAP and savetxt comment it out
            return Line(number, first.delimiter, names), True
    start, *rest = first.cells
    if start == "":  # above pandas' index, unless it is a gap in a row of numbers
        return first, not any(is_number(cell) and "." in cell for cell in rest)
    is_word = not (is_number(start) or start.startswith("#") or start.lower() in MISSING_WORDS)
    return first, is_word and bool(below) and all(is_number(line.cells[0]) for line in below)


def _is_title(line: Line, row: Line) -> bool:
    """Whether the line is one cell of words, above a `row` of several that starts with a number."""
    is_one_cell = not any(line.cells[1:]) or (line.delimiter == " " and row.delimiter not in " \t")
    is_wide = sum(map(bool, row.cells)) > 1 and is_number(row.cells[0])
    return is_one_cell and is_wide and not is_number(line.cells[0])


def _known_header(leading: list[Line], is_header: IsHeader) -> Line | None:
    """The first line of known names that has nothing but titles above it, or None."""
    widest = 0
    for line, following in zip(leading, [*leading[1:], leading[-1]], strict=True):
        if line.delimiter == " " and following.delimiter not in " \t":
            continue  # a title, which may hold a column's name among its words
        width = sum(map(bool, line.cells))
        if is_header(line.cells) and (width > widest or line.delimiter == " "):
            return line
        if width > 1 and is_number(line.cells[0]):
            break
        widest = max(widest, width)
    return None
