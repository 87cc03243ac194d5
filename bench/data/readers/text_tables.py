"""Reading a table from text or Parquet. Arrow parses the rows; this finds which lines are rows."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from bench.data.memory import require_memory
from bench.data.readers import text_files
from bench.data.readers.columns import Cells, Table, check_width, listed, matches, skipped, to_numpy
from bench.data.readers.headers import IsHeader, find_start, is_number, split_line, without_padding
from bench.errors import BadInput, reading

_BLANK = r'([\s,;|]|"")*'
# `#word` may be an id, so it is a comment only where it cannot be a row.
_COMMENT = r"(?s)\s*[#%]([\s#%].*)?"


def read_table(path: Path, is_header: IsHeader) -> Table:
    """`is_header` knows a header by its names. Any line of words above numbers is one too."""
    with reading(path):
        return (
            _read_parquet(path)
            if path.suffix.lower() == ".parquet"
            else _read_text(path, is_header)
        )


def _read_parquet(path: Path) -> Table:
    with path.open("rb") as stream:
        source = pyarrow.parquet.ParquetFile(stream)
        facts = source.metadata
        check_width(path, facts.num_columns)
        groups = map(facts.row_group, range(facts.num_row_groups))
        chunks = (group.column(i) for group in groups for i in range(facts.num_columns))
        size = sum(c.total_uncompressed_size + text_files.CELL_COST * c.num_values for c in chunks)
        require_memory(path, extra=size + text_files.LINE_COST * facts.num_rows)
        table = source.read()
    return Table(path, table.column_names, table.columns, np.arange(1, len(table) + 1))


def _read_text(path: Path, is_header: IsHeader) -> Table:
    top = text_files.first_line(path)
    check_width(path, len(split_line(top).cells))  # before the rest is read
    lines = text_files.read_lines(path)
    blank, comment = matches(lines, _BLANK), matches(lines, _COMMENT)
    if (blank | comment).all():
        raise BadInput(f"{path} is empty")
    (first, delimiter, cells), has_header = find_start(lines, ~blank & ~comment, is_header)
    check_width(path, len(cells))

    numbers = np.arange(len(lines))
    header = (numbers == first) & has_header
    if len(cells) > 1:
        comment = comment | matches(lines, rf"\s*[#%][^{delimiter}\t]*")
    left_out = {
        "above the header": (numbers < first) & ~blank & ~comment,
        "a comment": comment & ~header,
        "the header again": to_numpy(pc.equal(lines, lines[first]))
        & (numbers > first)
        & has_header,
    }
    is_row = ~np.any([blank, header, *left_out.values()], axis=0)

    lines = without_padding(lines, delimiter)
    inside = _inside_quotes(path, lines, is_row, delimiter, len(cells))
    rows = text_files.join_lines(lines, inside).filter(is_row[~inside])
    starts = numbers[is_row & ~inside] + 1
    found = {what: numbers[mask & ~inside] + 1 for what, mask in left_out.items()}
    notes = [skipped(path, places, what) for what, places in found.items() if len(places)]
    if inside.any():
        notes.append(f"a quoted cell of {path.name} goes on in {listed(numbers[inside] + 1)}")
    columns = _parse(path, rows, starts, delimiter, len(cells))
    return Table(path, cells if has_header else None, columns, starts, delimiter, tuple(notes))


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
    # A block must hold the longest row. Each costs something for every column too.
    block = max(text_files.BLOCK_BYTES, 4096 * width, 2 * pc.max(pc.binary_length(rows)).as_py())
    try:
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(text_files.text_of(rows)),
            # The handler is Python, which other threads could call as the program ends.
            pyarrow.csv.ReadOptions(column_names=names, block_size=block, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=refuse
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        if faults:
            raise BadInput(faults[0]) from None
        raise
    return [pc.utf8_trim_whitespace(column) for column in parsed.columns]
