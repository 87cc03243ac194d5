"""How a text table begins: its delimiter, and its header if it has one."""

import csv
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.readers.columns import NUMBER, Cells

IsHeader = Callable[[list[str]], bool]

NETWORKX_WEIGHT = "weight="  # starts the cell that stands for a row's dict, if that has a weight
_HEADER_WITHIN = 20  # lines that are neither blank nor comments

csv.field_size_limit(2**31 - 1)  # a cell may hold a vector, or a document


class Line(NamedTuple):
    """`number` counts from 0."""

    number: int
    delimiter: str
    cells: list[str]


def split_line(text: str, number: int = 0) -> Line:
    delimiter = _delimiter(text)
    tidy = without_padding(pa.array([text], pa.large_string()), delimiter)[0].as_py()
    cells = next(csv.reader([tidy], delimiter=delimiter), [])
    return Line(int(number), delimiter, [cell.strip() for cell in cells])


def _delimiter(line: str) -> str:
    """A space stands for any gap. A cell may hold commas if something else separates the cells."""
    line = re.sub(r'"[^"]*"|\{[^{]*\}', "x", line.strip(" \n"))
    if " " in line and re.fullmatch(r"[\d.eE+\- \t]+", line):
        return " "
    if "\t" in line.strip():
        return "\t"
    if ";" in line and re.fullmatch(r"[\d.,; -]*", line):
        return ";"
    most = max("\t;,|", key=line.count)
    return most if most in line else " " if " " in line else ","


def without_padding(lines: Cells, delimiter: str) -> Cells:
    """Arrow knows neither runs of spaces nor a quote that follows padding."""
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


def find_start(lines: Cells, filled: np.ndarray, is_header: IsHeader) -> tuple[Line, bool]:
    """The header, or else the first row, and whether it is a header.

    `filled` marks the lines that are neither blank nor comments.
    """
    numbers = np.flatnonzero(filled)[:_HEADER_WITHIN]
    leading = [split_line(lines[number].as_py(), number) for number in numbers]
    if header := _known_header(leading, is_header):
        return header, True
    # A lone `#word` is a comment.
    rows = [line for line in leading if len(line.cells) > 1 or not line.cells[0].startswith("#")]
    first, *below = (rows or leading)[:4]
    for number in reversed(range(max(0, first.number - _HEADER_WITHIN), first.number)):
        names = split_line(lines[number].as_py().lstrip("#% \t")).cells
        if len(names) == len(first.cells) and is_header(names):  # as SNAP and numpy.savetxt have it
            return Line(number, first.delimiter, names), True
    start = first.cells[0]
    is_word = not is_number(start) and not start.startswith("#")
    above_numbers = bool(below) and all(is_number(line.cells[0]) for line in below)
    return first, start == "" or (is_word and above_numbers)


def _known_header(leading: list[Line], is_header: IsHeader) -> Line | None:
    """A line of known names, with nothing but titles above it."""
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
