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
from bench.data.tables.columns import (
    MISSING_WORDS,
    Cells,
    Column,
    first_true,
    is_list,
    matches,
    to_numbers,
    to_numpy,
)
from bench.errors import BadInput, quote

# Geom-GCN's header for lists of feature numbers.
_NUMBERS_HEADER = r"feature\(feature_amount:\d+\)"
_VECTOR_WORDS = {"x", "feat", "feats", "feature", "features", "embedding", "vector", "mask"}
# A number with separators of thousands: 1,234.5 or 1 234,5 or 1.234,5.
_GROUPED = (
    r"[-+]?[1-9]\d{0,2}((,\d{3})+(\.\d+)?|( \d{3})+([.,]\d+)?)|[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+"
)
_ONE_COMMA = r"[-+−]?\d+,\d+([eE][-+]?\d+)?"
_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?([ T].*)?|\d\d?[-/. ](\d\d?|\w{3,9})[-/. ]\d{2,4}( .*)?"
_SAMPLE = 20
_MOST_WORDS = 1000  # distinct texts in a column that is one-hot encoded


class NamedFeatures(NamedTuple):
    """A feature matrix and a name for each of its columns, empty where the file gives none."""

    values: Any
    names: list[str]
    columns: Sequence[Column] = ()  # the table's columns, if each feature is a column of its own

    @classmethod
    def unnamed(cls, values: Any) -> "NamedFeatures":
        return cls(values, [""] * values.shape[1])


def read_features(
    columns: Sequence[Column], as_numbers: Collection[Column], as_words: Collection[Column]
) -> Iterator[NamedFeatures]:
    """Yield the features of the columns, in order. An empty cell among single numbers is NaN.

    The columns `as_numbers` list feature numbers, and those `as_words` are one-hot encoded.
    """

    def reader(column: Column) -> Any:
        if column in as_numbers or re.fullmatch(_NUMBERS_HEADER, column.name):
            return read_feature_numbers
        return _one_hot if column in as_words else read_vectors if is_vector(column) else None

    has_header = bool(columns) and columns[0].table.header is not None
    for read, group in groupby(columns, reader):
        run = list(group)
        if read is None:
            names = [column.name if has_header else "" for column in run]
            yield NamedFeatures(read_scalars(run, gaps=True), names, run)
        elif read is _one_hot:
            yield from map(_one_hot, run)
        else:
            for column, values in zip(run, map(read, run), strict=True):
                names = [f"{column.name}[{j}]" for j in range(values.shape[1])]
                yield NamedFeatures(values, names) if has_header else NamedFeatures.unnamed(values)


def fill_gaps(column: Column, values: np.ndarray, notes: list[str]) -> float:
    """Fill a feature's NaNs in place with its median, add a note if it has any, and return that.

    If the other cells all hold one value, it fills with 0. Otherwise a column that is mostly empty
    is refused.
    """
    gaps = np.isnan(values)
    rest = values[~gaps]
    is_tick = np.ptp(rest) == 0  # a tick box: one value, or an empty cell
    if not is_tick and 2 * gaps.sum() > len(values):
        cause = f"the feature {column} is empty here, as in {gaps.mean():.0%} of the rows"
        raise Doubt(column.fault(int(gaps.argmax()), cause), _ignore_option(column))
    value = 0.0 if is_tick else float(np.median(rest))
    if gaps.any():
        values[gaps] = value
        cells = f"{counted(int(gaps.sum()), 'empty cell')} of {column} in {column.table.path.name}"
        notes.append(f"filled {cells} with {'' if is_tick else 'its median, '}{value:g}")
    return value


def _ignore_option(column: Column) -> Option:
    return option(f"you can do without {column}", ignore=column.key)


def is_vector(column: Column) -> bool:
    """Whether the column's cells hold several numbers each.

    0,5 and 1,234,567 are one number each, unless the column has a vector's name in a file that is
    separated by commas.
    """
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
    return Doubt(column.fault(row, cause), _ignore_option(column))


def read_scalars(columns: list[Column], gaps: bool = False) -> np.ndarray:
    """A matrix of columns with one number in each cell. With `gaps`, an empty cell is NaN."""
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
            wrong &= ~to_numpy(pc.is_in(pc.utf8_lower(column.text()), pa.array(MISSING_WORDS)))
        if (row := first_true(wrong)) is not None:
            raise _not_a_number(column, row, column.cells[row].as_py())
    return features.T


def _check_decimal_commas(commas: list[Column], columns: list[Column]) -> None:
    """Refuse the commas in numbers unless they surely mark decimals.

    Spreadsheets in many countries write 0,5. But 1,234 might be a thousand, or a vector.
    """

    def any_matches(among: list[Column], pattern: str) -> bool:
        return any(matches(column.text(), pattern).any() for column in among)

    is_decimal = any_matches(commas, r"[-+−]?((0|\d{4,}),\d+|\d+,(\d{1,2}|\d{4,}))([eE].*)?")
    if not is_decimal or any_matches(columns, r".*\..*") or commas[0].table.delimiter in ("", ","):
        column = commas[0]
        row = int(matches(column.text(), f"{_GROUPED}|{_ONE_COMMA}").argmax())
        fault = column.fault(
            row,
            f"the comma or gap in {quote(column.cells[row].as_py())} may mark decimals, thousands "
            "or a vector; write 1234.5 or [1, 234]",
        )
        raise Doubt(fault, _ignore_option(column))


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
    """A matrix from a column with a vector in each cell, all of one length."""
    items, lengths = _items(column)
    if (row := first_true(lengths != lengths[0])) is not None:
        cause = f"{column} has {lengths[row]:,} numbers here and {lengths[0]:,} on "
        cause += column.table.locate(0)
        listed = option("it lists the numbers of a node's features", feature_numbers=column.key)
        raise Doubt(column.fault(row, cause), listed, _ignore_option(column))
    values = to_numbers(items)
    if (place := first_true(~np.isfinite(values))) is not None:
        raise _not_a_number(column, place // lengths[0], items[place].as_py())
    return values.reshape(len(lengths), -1)


def read_feature_numbers(column: Column) -> Any:
    """A sparse 0/1 matrix from a column whose cells list the numbers of a node's features."""
    items, lengths = _items(column)
    rows, items = np.repeat(np.arange(len(lengths)), lengths), items.cast(pa.string())
    if (place := first_true(~matches(pc.fill_null(items, ""), r"\d{1,15}"))) is not None:
        cause = f"{quote(items[place].as_py())} in {column} is not the number of a feature"
        raise column.fault(rows[place], cause)
    return indicators(column.table.path, rows, to_numpy(items.cast(pa.int64())), len(lengths))


def _one_hot(column: Column) -> NamedFeatures:
    """A 0/1 feature for each distinct text, in sorted order. An empty cell sets none of them."""
    values, codes = column.distinct()
    numbers = {word: number for number, word in enumerate(sorted(set(values) - {""}))}
    if 2 * matches(column.text(), _DATE).sum() > len(codes):
        cause = f"{column} of {column.table.path} holds dates; make numbers of them"
        raise Doubt(cause, _ignore_option(column))
    if len(numbers) > min(_MOST_WORDS, max(50, len(codes) // 2)):
        raise Doubt(
            f"{column} of {column.table.path} has {len(numbers):,} different texts, too many "
            "for a feature each; give an embedding in its place",
            _ignore_option(column),
        )
    places = np.array([numbers.get(value, -1) for value in values])[codes]
    rows = np.flatnonzero(places >= 0)
    matrix = indicators(column.table.path, rows, places[rows], len(codes))
    return NamedFeatures(matrix, [f"{column.name}={word}" for word in numbers])


def indicators(origin: object, rows: np.ndarray, features: np.ndarray, num_rows: int) -> Any:
    """A sparse matrix with a 1 at each (row, feature), however often that pair is listed."""
    width = int(features.max(initial=0)) + 1
    require_memory(origin, features=width)
    entries = np.ones(len(rows), bool), (rows, features)
    return scipy.sparse.csr_array(entries, (num_rows, width)).astype(np.float32)
