"""The features in a user's node table: numbers, vectors, lists of feature numbers, or words."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from bench.data.advice import Doubt, Option, option
from bench.data.assemble import counted
from bench.data.memory import require_memory
from bench.data.tables.columns import NOTHING, Cells, Column, is_list, matches, to_numbers, to_numpy
from bench.errors import BadInput, quote

# Geom-GCN's header for lists of feature numbers.
_NUMBERS_HEADER = r"feature\(feature_amount:\d+\)"
_VECTOR_WORDS = {"x", "feat", "feats", "feature", "features", "embedding", "vector", "mask"}
_GROUPED = (
    r"[-+]?[1-9]\d{0,2}((,\d{3})+(\.\d+)?|( \d{3})+([.,]\d+)?)|[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+"
)
_ONE_COMMA = r"[-+−]?\d+,\d+([eE][-+]?\d+)?"
_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?([ T].*)?|\d\d?[-/. ](\d\d?|\w{3,9})[-/. ]\d{2,4}( .*)?"
_SAMPLE = 20
_MOST_WORDS = 1000  # for one column to become as many


class Features(NamedTuple):
    """A matrix, and for each of its columns a name. That is empty where the file gives none."""

    values: Any
    names: list[str]
    columns: Sequence[Column] = ()  # if each is one of a table's

    @classmethod
    def unnamed(cls, values: Any) -> "Features":
        return cls(values, [""] * values.shape[1])


def read_features(
    columns: Sequence[Column], as_numbers: Collection[Column], as_words: Collection[Column]
) -> Iterator[Features]:
    """The columns in their order. An empty cell among single numbers is NaN."""

    def reader(column: Column) -> Any:
        if column in as_numbers or re.fullmatch(_NUMBERS_HEADER, column.name):
            return read_feature_numbers
        return _one_hot if column in as_words else read_vectors if is_vector(column) else None

    has_names = bool(columns) and columns[0].table.header is not None
    for read, group in groupby(columns, reader):
        run = list(group)
        if read is None:
            yield Features(read_scalars(run, gaps=True), [c.name * has_names for c in run], run)
        elif read is _one_hot:
            yield from map(_one_hot, run)
        else:
            for column, values in zip(run, map(read, run), strict=True):
                yield Features(
                    values, [f"{column.name}[{j}]" * has_names for j in range(values.shape[1])]
                )


def fill_gaps(column: Column, values: np.ndarray) -> str:
    """In place, with the median. Returns the note that says so."""
    gaps = np.isnan(values)
    rest = values[~gaps]
    is_tick = np.ptp(rest) == 0  # one value, or else nothing
    if not is_tick and 2 * gaps.sum() > len(values):
        cause = f"the feature {column} is empty here, as in {gaps.mean():.0%} of the rows"
        raise Doubt(column.fault(int(gaps.argmax()), cause), _without(column))
    values[gaps] = value = 0 if is_tick else np.median(rest)
    cells = f"{counted(int(gaps.sum()), 'empty cell')} of {column} in {column.table.path.name}"
    return f"filled {cells} with {'' if is_tick else 'its median, '}{value:g}"


def _without(column: Column) -> Option:
    return option(f"you can do without {column}", ignore=column.key)


def is_vector(column: Column) -> bool:
    """0,5 and 1,234,567 are one number each, unless the column's name says otherwise."""
    if is_list(column.cells):
        return True
    first = column.text()[:_SAMPLE].to_pylist()
    sample = [cell for cell in first if re.search(r"[\[(,;| ]", cell)]
    if 2 * len(sample) < len(first):
        return False
    if _VECTOR_WORDS & set(column.words) and column.table.delimiter == ",":
        return True
    return not all(re.fullmatch(f"{_GROUPED}|{_ONE_COMMA}", cell) for cell in sample)


def _not_a_number(column: Column, row: int, cell: object) -> BadInput:
    cause = f"the feature {column} is {quote('' if cell is None else cell)}, not a finite number"
    return Doubt(column.fault(row, cause), _without(column))


def read_scalars(columns: list[Column], gaps: bool = False) -> np.ndarray:
    features = np.empty((len(columns), len(columns[0].table)), np.float32)
    commas = []
    for values, column in zip(features, columns, strict=True):
        values[:] = to_numbers(column.cells)
        if np.isnan(values).any() and matches(column.text(), f"{_GROUPED}|{_ONE_COMMA}").any():
            commas.append(column)
            values[:] = to_numbers(pc.replace_substring(column.text(), ",", "."))
    if commas:
        _check_decimal_commas(commas, columns)
    for place in np.flatnonzero(~np.isfinite(features).all(axis=1)):
        column, wrong = columns[place], ~np.isfinite(features[place])
        if gaps and not wrong.all():
            wrong &= ~to_numpy(pc.is_in(pc.utf8_lower(column.text()), pa.array(NOTHING)))
        for row in np.flatnonzero(wrong)[:1]:
            raise _not_a_number(column, row, column.cells[row].as_py())
    return features.T


def _check_decimal_commas(commas: list[Column], columns: list[Column]) -> None:
    """Spreadsheets in many countries write 0,5. But 1,234 might be a thousand, or a vector."""

    def found(among: list[Column], pattern: str) -> bool:
        return any(matches(column.text(), pattern).any() for column in among)

    is_decimal = found(commas, r"[-+−]?((0|\d{4,}),\d+|\d+,(\d{1,2}|\d{4,}))([eE].*)?")
    if not is_decimal or found(columns, r".*\..*") or commas[0].table.delimiter in ("", ","):
        column = commas[0]
        row = int(matches(column.text(), f"{_GROUPED}|{_ONE_COMMA}").argmax())
        fault = column.fault(
            row,
            f"the comma or gap in {quote(column.cells[row].as_py())} may mark decimals, thousands "
            "or a vector; write 1234.5 or [1, 234]",
        )
        raise Doubt(fault, _without(column))


def _items(column: Column) -> tuple[Cells, np.ndarray]:
    """The items of all cells in one array, and how many each cell has."""
    lists = column.cells
    if not is_list(lists):
        text = pc.utf8_trim(column.text(), "[]() \n")
        spaced = pc.any(pc.match_substring_regex(text, r"[\s;|]")).as_py()
        text = pc.replace_substring_regex(text, r"\s*[,;|]\s*|\s+", ",") if spaced else text
        lists = pc.split_pattern(pc.if_else(pc.equal(text, ""), None, text), ",")
    return pc.list_flatten(lists), to_numpy(pc.fill_null(pc.list_value_length(lists), 0))


def read_vectors(column: Column) -> np.ndarray:
    items, lengths = _items(column)
    for row in np.flatnonzero(lengths != lengths[0])[:1]:
        cause = f"{column} has {lengths[row]:,} numbers here and {lengths[0]:,} on "
        cause += column.table.locate(0)
        listed = option("it lists the numbers of a node's features", feature_numbers=column.key)
        raise Doubt(column.fault(row, cause), listed, _without(column))
    values = to_numbers(items)
    for place in np.flatnonzero(~np.isfinite(values))[:1]:
        raise _not_a_number(column, place // lengths[0], items[place].as_py())
    return values.reshape(len(lengths), -1)


def read_feature_numbers(column: Column) -> Any:
    items, lengths = _items(column)
    rows, items = np.repeat(np.arange(len(lengths)), lengths), items.cast(pa.string())
    for place in np.flatnonzero(~matches(pc.fill_null(items, ""), r"\d{1,15}"))[:1]:
        cause = f"{quote(items[place].as_py())} in {column} is not the number of a feature"
        raise column.fault(rows[place], cause)
    return indicators(column.table.path, rows, to_numpy(items.cast(pa.int64())), len(lengths))


def _one_hot(column: Column) -> Features:
    """A feature for each word, in sorted order. An empty cell has none."""
    values, codes = column.distinct()
    numbers = {word: number for number, word in enumerate(sorted(set(values) - {""}))}
    if 2 * matches(column.text(), _DATE).sum() > len(codes):
        raise Doubt(
            f"{column} of {column.table.path} holds dates; make numbers of them", _without(column)
        )
    if len(numbers) > min(_MOST_WORDS, max(50, len(codes) // 2)):
        raise Doubt(
            f"{column} of {column.table.path} has {len(numbers):,} different texts, too many "
            "for a feature each; give an embedding in its place",
            _without(column),
        )
    places = np.array([numbers.get(value, -1) for value in values])[codes]
    rows = np.flatnonzero(places >= 0)
    matrix = indicators(column.table.path, rows, places[rows], len(codes))
    return Features(matrix, [f"{column.name}={word}" for word in numbers])


def indicators(origin: object, rows: np.ndarray, features: np.ndarray, num_rows: int) -> Any:
    """A sparse matrix with a 1 at each of these places, however often it is listed."""
    width = int(features.max(initial=0)) + 1
    require_memory(origin, features=width)
    entries = np.ones(len(rows), bool), (rows, features)
    return scipy.sparse.csr_array(entries, (num_rows, width)).astype(np.float32)
