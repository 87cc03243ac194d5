"""The features in a user's node table: numbers, vectors, lists of feature numbers, or words."""

import re
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from bench.data.memory import require_memory
from bench.data.read_keys import AddToKey
from bench.data.readers.columns import NUMBER, Cells, Column, is_list, matches, to_numpy
from bench.errors import BadInput, quote

# Geom-GCN's header for lists of feature numbers.
_NUMBERS_HEADER = r"feature\(feature_amount:\d+\)"
_VECTOR_WORDS = {"x", "feat", "feats", "feature", "features", "embedding", "vector", "mask"}
_GROUPED = (
    r"[-+]?[1-9]\d{0,2}((,\d{3})+(\.\d+)?|( \d{3})+([.,]\d+)?)|[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+"
)
_ONE_COMMA = r"[-+−]?\d+,\d+([eE][-+]?\d+)?"
_SAMPLE = 20


def read_features(
    columns: Sequence[Column], as_numbers: Collection[Column], as_words: Collection[Column]
) -> list[Any]:
    """Matrices, dense or sparse, that give the columns side by side in their order."""

    def reader(column: Column) -> Any:
        if column in as_numbers or re.fullmatch(_NUMBERS_HEADER, column.name):
            return read_feature_numbers
        return _one_hot if column in as_words else read_vectors if is_vector(column) else None

    blocks: list[Any] = []
    for read, group in groupby(columns, reader):
        run = list(group)
        blocks += map(read, run) if read else [read_scalars(run)]
    return blocks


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


def to_numbers(cells: Cells) -> np.ndarray:
    """float32, with NaN where a cell is not a number."""
    try:
        numbers = cells.cast(pa.float64(), safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        text = pc.utf8_lower(cells.cast(pa.string()))
        for word, number in (("^true$", "1"), ("^false$", "0"), ("−", "-"), (r"^\+", "")):
            text = pc.replace_substring_regex(text, word, number)
        numbers = pc.if_else(pc.match_substring_regex(text, f"^{NUMBER}$"), text, "nan")
    with np.errstate(over="ignore"):
        return to_numpy(numbers.cast(pa.float64())).astype(np.float32)


def _not_a_number(column: Column, row: int, cell: object) -> BadInput:
    fault = column.fault(
        row,
        f"the feature {column} is {quote('' if cell is None else cell)}, not a finite number; "
        "mend the cell, or leave the column out with",
    )
    return AddToKey(fault, "ignore", column.key)


def read_scalars(columns: list[Column]) -> np.ndarray:
    features = np.empty((len(columns), len(columns[0].table)), np.float32)
    commas = []
    for values, column in zip(features, columns, strict=True):
        values[:] = to_numbers(column.cells)
        if np.isnan(values).any() and matches(column.text(), f"{_GROUPED}|{_ONE_COMMA}").any():
            commas.append(column)
            values[:] = to_numbers(pc.replace_substring(column.text(), ",", "."))
    if commas:
        _check_decimal_commas(commas, columns)
    for place in np.flatnonzero(~np.isfinite(features).all(axis=1))[:1]:
        column, row = columns[place], int(np.isfinite(features[place]).argmin())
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
            "or a vector; write 1234.5 or [1, 234], or add",
        )
        raise AddToKey(fault, "ignore", column.key)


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
        fault = column.fault(
            row,
            f"{column} has {lengths[row]:,} numbers here and {lengths[0]:,} on "
            f"{column.table.locate(0)}; if it lists the numbers of the features that a node has, "
            "add",
        )
        raise AddToKey(fault, "feature_numbers", column.key)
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


def _one_hot(column: Column) -> Any:
    """A feature for each word, in sorted order. An empty cell has none."""
    values, codes = column.distinct()
    numbers = {word: number for number, word in enumerate(sorted(set(values) - {""}))}
    places = np.array([numbers.get(value, -1) for value in values])[codes]
    rows = np.flatnonzero(places >= 0)
    return indicators(column.table.path, rows, places[rows], len(codes))


def indicators(origin: object, rows: np.ndarray, features: np.ndarray, num_rows: int) -> Any:
    """A sparse matrix with a 1 at each of these places, however often it is listed."""
    width = int(features.max(initial=0)) + 1
    require_memory(origin, features=width)
    entries = np.ones(len(rows), bool), (rows, features)
    return scipy.sparse.csr_array(entries, (num_rows, width)).astype(np.float32)
