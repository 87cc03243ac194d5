"""Reading a table from text or Parquet. Arrow parses the rows; this finds which lines are rows."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from bench.data.memory import require_memory
from bench.data.readers.columns import NUMBER, Cells, Table, check_width, matches, skipped, to_numpy
from bench.data.readers.damage import reading
from bench.errors import BadInput

IsHeader = Callable[[list[str]], bool]

_DELIMITERS = "\t;,|"
_HEADER_WITHIN = 20  # lines that are neither blank nor comments
_BLANK = r'([\s,;|]|"")*'
# `#word` may be an id, so it is a comment only where it cannot be a row.
_COMMENT = r"(?s)\s*[#%]([\s#%].*)?"
_BLOCK_BYTES = 1 << 24
# What a table needs on its way in, for each byte, line and cell.
_BYTE_COST, _LINE_COST, _CELL_COST = 4, 48, 16

csv.field_size_limit(2**31 - 1)  # a cell may hold a vector, or a document


def read_table(path: Path, is_header: IsHeader) -> Table:
    """`is_header` knows a header by its names. Any line of words above numbers is one too."""
    with reading(path):
        if path.suffix.lower() == ".parquet":
            return _read_parquet(path)
        with open_bytes(path) as stream:  # so that a table that is too wide need not be read
            first = re.split(rb"[\r\n]", stream.read(_BLOCK_BYTES), maxsplit=1)[0].decode("latin1")
        check_width(path, len(_fields(first, _delimiter(first))))
        return _parse(path, _read_lines(path), is_header)


def open_bytes(path: Path) -> Any:
    return pa.input_stream(path.open("rb"), "gzip" if path.suffix.lower() == ".gz" else None)


def require_room(path: Path) -> None:
    """Count what the text holds without keeping it, as a small file may unpack to any size."""
    needed = 0
    with open_bytes(path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            counts = np.frombuffer(block, np.uint8)
            lines = max(int(np.count_nonzero(counts == end)) for end in b"\n\r")
            cells = max(int(np.count_nonzero(counts == gap)) for gap in b"\t;,| ")
            if lines == 0 and len(block) == _BLOCK_BYTES:
                raise BadInput(f"{path} has a line of over {_BLOCK_BYTES >> 20} MB, the limit")
            needed += _BYTE_COST * len(block) + _LINE_COST * lines + _CELL_COST * cells
            require_memory(path, extra=needed, at_least=True)


def _read_parquet(path: Path) -> Table:
    with path.open("rb") as stream:
        source = pyarrow.parquet.ParquetFile(stream)
        facts = source.metadata
        check_width(path, facts.num_columns)
        groups = map(facts.row_group, range(facts.num_row_groups))
        chunks = (group.column(i) for group in groups for i in range(facts.num_columns))
        size = sum(c.total_uncompressed_size + _CELL_COST * c.num_values for c in chunks)
        require_memory(path, extra=size + _LINE_COST * facts.num_rows)
        table = source.read()
    return Table(path, table.column_names, table.columns, np.arange(1, len(table) + 1))


def _read_lines(path: Path) -> Cells:
    """Each with its line break, so that their buffer is the text."""
    require_room(path)
    try:
        with open_bytes(path) as stream:
            text = stream.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8") from None
    # Files that were joined keep their byte-order marks.
    data = (
        (text.replace("\r\n", "\n").replace("\r", "\n") + "\n").replace("\n\ufeff", "\n").encode()
    )
    del text
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    return _cut(pa.py_buffer(data), np.append(0, ends))


def _cut(text: Any, offsets: np.ndarray) -> Cells:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), text)


def _offsets(lines: Cells) -> np.ndarray:
    return np.frombuffer(lines.buffers()[1], np.int64)[: len(lines) + 1]


def _parse(path: Path, lines: Cells, is_header: IsHeader) -> Table:
    blank, comment = matches(lines, _BLANK), matches(lines, _COMMENT)
    if re.match(r"%\s+bip\b", lines[0].as_py()):
        raise BadInput(
            f"{path} is a bipartite graph whose two sides share numbers; give each its own"
        )
    first, delimiter, header = _find_header(path, lines, ~blank & ~comment, is_header)
    width = len(header or _fields(lines[first].as_py(), delimiter))
    check_width(path, width)
    numbers = np.arange(len(lines))
    is_head = (numbers == first) & (header is not None)
    above = (numbers < first) & ~blank & ~comment
    if width > 1:
        comment = comment | matches(lines, rf"\s*[#%][^{_escaped(delimiter)}]*\n")
    repeats = to_numpy(pc.equal(lines, lines[first])) & (numbers > first) & (header is not None)
    is_row = ~(blank | comment | above | repeats | is_head)

    lines = _tidied(lines, delimiter)
    inside = _inside_quotes(path, lines, is_row, delimiter, width)
    records = _cut(lines.buffers()[2], _offsets(lines)[np.append(~inside, True)])
    rows = numbers[is_row & ~inside] + 1
    cells = _split(path, records.filter(is_row[~inside]), rows, delimiter, width)
    kinds = {
        "above the header": above,
        "a comment": comment & ~is_head,
        "the header again": repeats,
    }
    notes = (
        skipped(path, numbers[mask & ~inside] + 1, what)
        for what, mask in kinds.items()
        if (mask & ~inside).any()
    )
    return Table(path, header, cells, rows, delimiter, tuple(notes))


def _escaped(delimiter: str) -> str:
    """For a character class."""
    return r" \t" if delimiter == " " else rf"\x{ord(delimiter):02x}"


def _delimiter(line: str) -> str:
    """A tab outranks commas, which may be inside a cell. Among bare numbers it is any gap."""
    line = re.sub(r'"[^"]*"|\{[^{]*\}', "x", line.strip(" \n"))
    if re.fullmatch(r"[\d.eE+\- \t]+", line) and " " in line:
        return " "
    if "\t" in line.strip():
        return "\t"
    most = (
        ";"
        if ";" in line and re.fullmatch(r"[\d.,; -]*", line)
        else max(_DELIMITERS, key=line.count)
    )
    return most if most in line else " " if " " in line else ","


def _fields(line: str, delimiter: str) -> list[str]:
    tidy = _tidied(pa.array([line], pa.large_string()), delimiter)[0].as_py()
    return [cell.strip() for cell in next(csv.reader([tidy], delimiter=delimiter), [])]


def _find_header(
    path: Path, lines: Cells, plain: np.ndarray, is_header: IsHeader
) -> tuple[int, str, list[str] | None]:
    """The line of the header or else of the first row, the delimiter, and the names if any."""

    def split(number: int, marks: str = "") -> tuple[int, str, list[str]]:
        line = lines[number].as_py().lstrip(marks)
        return int(number), _delimiter(line), _fields(line, _delimiter(line))

    def is_number(cell: str) -> bool:
        return re.fullmatch(NUMBER, cell.lstrip("#%")) is not None

    leading = np.flatnonzero(plain)[:_HEADER_WITHIN]
    if len(leading) == 0:
        raise BadInput(f"{path} is empty")
    widest = 0
    for number, following in zip(leading, [*leading[1:], leading[-1]], strict=True):
        _, delimiter, names = found = split(number)
        check_width(path, len(names))
        # A title may hold a column's name among its words, but is not split like the rows.
        if delimiter == " " and _delimiter(lines[following].as_py()) not in " \t":
            continue
        if is_header(names) and (widest < len(list(filter(None, names))) or delimiter == " "):
            return found
        if is_number(names[0]) and len(names) > 1:
            break
        widest = max(widest, len(list(filter(None, names))))

    first, delimiter, cells = split(
        next((n for n in leading if lines[n].as_py()[0] != "#"), leading[0])
    )
    for number in reversed(range(max(0, first - _HEADER_WITHIN), first)):
        _, _, names = split(number, "#% \t")  # as SNAP and numpy.savetxt write it
        if len(names) == len(cells) and is_header(names):
            return number, delimiter, names
    if first != leading[0] and delimiter in lines[leading[0]].as_py():
        first = int(leading[0])  # a row whose id starts with #
        cells = _fields(lines[first].as_py(), delimiter)
    below = [_fields(lines[n].as_py(), delimiter)[0] for n in leading[leading > first][:3]]
    is_words = cells[0] == "" or (below and all(map(is_number, below)) and not is_number(cells[0]))
    return first, delimiter, cells if is_words and not cells[0].startswith("#") else None


def _tidied(lines: Cells, delimiter: str) -> Cells:
    """Arrow knows neither runs of spaces nor a quote that follows padding."""
    changes = {rf'(^|[{_escaped(delimiter)}]) +"([^"])': r'\1"\2'}
    if delimiter == " ":  # networkx ends a row with a dict
        changes = {r" \{.*\}": " {}", r"[ \t]{2,}|\t": " ", r"^ | (\n)": r"\1"}
    for pattern, replacement in changes.items():
        if pc.any(pc.match_substring_regex(lines, pattern)).as_py():
            lines = pc.replace_substring_regex(lines, pattern, replacement)
    return lines


def _inside_quotes(
    path: Path, lines: Cells, is_row: np.ndarray, delimiter: str, width: int
) -> np.ndarray:
    """The lines that continue a quoted cell. A stray quote would swallow rows, and is refused."""
    gap = f"[{_escaped(delimiter)}]"
    closed = rf'("([^"]|"")*"([^"{gap[1:]}[^{gap[1:]}*)?|[^"{gap[1:]}[^{gap[1:]}*|)'
    opens = matches(lines, rf'({closed}{gap})*"([^"]|"")*')
    inside = np.zeros(len(lines), bool)

    def following(start: int) -> Iterator[str]:
        return (lines[number].as_py() for number in range(start, len(lines)))

    for start in np.flatnonzero(opens & is_row).tolist():
        if inside[start]:
            continue
        reader = csv.reader(following(start), delimiter=delimiter, strict=True)
        try:
            next(reader)
            spanned = islice(following(start), reader.line_num)
            is_stray = all(line.count(delimiter) == width - 1 for line in spanned if line.strip())
        except csv.Error:
            is_stray = True
        if is_stray:
            raise BadInput(
                f"{path}, line {start + 1}: a quote opens here and its cell is not closed, so it "
                'would swallow the rows below; close it, and write a quote inside a cell as ""'
            )
        inside[start + 1 : start + reader.line_num] = True
    return inside


def _split(
    path: Path, records: Cells, lines: np.ndarray, delimiter: str, width: int
) -> list[Cells]:
    if len(records) == 0:
        return [pa.array([], pa.string())] * width
    faults = []

    def refuse(row: Any) -> str:
        faults.append(
            f"{path}, line {lines[row.number - 1]}: expected {width} fields separated by "
            f"{delimiter!r}, and found {row.actual_columns}"
        )
        return "error"

    keys, offsets = [str(index) for index in range(width)], _offsets(records)
    # Each block costs something for every column, so a wide table gets large ones.
    block = min(2**31 - 1, max(_BLOCK_BYTES, 4096 * width, 2 * int(np.diff(offsets).max())))
    try:
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(records.buffers()[2][: offsets[-1]]),
            # The handler is Python, which other threads could call as the program ends.
            pyarrow.csv.ReadOptions(column_names=keys, block_size=block, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=refuse
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid:
        if faults:
            raise BadInput(faults[0]) from None
        raise
    return [pc.utf8_trim_whitespace(column) for column in parsed.columns]
