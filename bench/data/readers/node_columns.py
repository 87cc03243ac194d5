"""The label, split and feature columns of a user's node table."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.assemble import counted
from bench.data.dataset import UNLABELLED
from bench.data.readers.table_files import Column, Table, to_numpy

NO_PART = -1
_NOTHING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "-"}
_PARTS = {
    **dict.fromkeys(("train", "training", "tr"), 0),
    **dict.fromkeys(("val", "valid", "validation", "va", "dev"), 1),
    **dict.fromkeys(("test", "testing", "te"), 2),
    **dict.fromkeys((*_NOTHING, "unlabelled", "unlabeled", "unused"), NO_PART),
}


def _distinct(column: Column) -> tuple[list[str], np.ndarray]:
    """The distinct texts, and which of them each row holds."""
    values = pc.unique(column)
    return values.to_pylist(), to_numpy(pc.index_in(column, value_set=values))


def read_parts(table: Table, index: int) -> np.ndarray:
    """0, 1 or 2 for training, validation and test nodes, and NO_PART for the rest."""
    values, codes = _distinct(table.text(index))
    for code, value in enumerate(values):
        if value.lower() not in _PARTS:
            cause = f"the split {value!r} should be train, valid, test or empty"
            raise table.fault(int(np.argmax(codes == code)), cause)
    return np.array([_PARTS[value.lower()] for value in values])[codes]


def read_labels(
    table: Table, index: int, parts: np.ndarray | None
) -> tuple[np.ndarray, list[str], list[str]]:
    """Each row's class, the classes in sorted order, and notes on text with two readings."""
    values, codes = _distinct(table.text(index))
    doubtful = {value for value in values if value.lower() in _NOTHING} - {""}
    classes = set(values) - doubtful - {""}
    if all(re.fullmatch(r"-?\d+([.,]0)?", value) for value in classes):
        # pandas writes an integer column that has gaps as 1.0, 2.0.
        values = [re.sub(r"[.,]0$", "", value) for value in values]
        classes = set(values) - doubtful - {""}
        if "-1" in classes and len(classes) > 2:
            doubtful.add("-1")
            used = np.isin(codes, [code for code, value in enumerate(values) if value == "-1"])
            if parts is None or (parts[used] == NO_PART).all():
                classes.remove("-1")
        ordered = sorted(classes, key=lambda value: (int(value), value))
    else:
        ordered = sorted(classes | doubtful)  # among words, NA may be North America
    numbers = {value: number for number, value in enumerate(ordered)}
    labels = np.array([numbers.get(value, UNLABELLED) for value in values], np.int64)[codes]
    notes = [
        f"read the label {value!r} as a class; leave the cell empty for a node without one"
        if value in numbers
        else f"took the label {value!r} to mean no label"
        for value in sorted(doubtful)
    ]
    if len(ordered) > max(10, len(labels) // 2):
        notes.append(f"{counted(len(ordered), 'distinct label')} is a lot; are they classes?")
    return labels, ordered, notes


def read_features(table: Table, indices: list[int]) -> np.ndarray:
    decimal_comma = _has_decimal_commas(table, indices)
    features = np.empty((len(indices), len(table)), np.float32)
    for values, index in zip(features, indices, strict=True):
        column = table.columns[index]
        if decimal_comma:
            column = pc.replace_substring(column, ",", ".")
        with np.errstate(over="ignore"):
            values[:] = _to_numbers(column)
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            raise table.fault(
                row,
                f"the feature {table.names[index]!r} is {table.columns[index][row].as_py()!r}, not "
                "a finite number; every column but id, label and split is a feature",
            )
    return features.T


def _to_numbers(column: Column) -> np.ndarray:
    """NaN where a cell is not a number."""
    try:
        return to_numpy(column.cast(pa.float64(), safe=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return np.array([_to_number(str(cell)) for cell in column.to_pylist()])


def _to_number(text: str) -> float:
    text = {"true": "1", "false": "0"}.get(text.lower(), text.replace("−", "-"))
    try:
        return np.nan if "_" in text else float(text)
    except ValueError:
        return np.nan


def _has_decimal_commas(table: Table, indices: list[int]) -> bool:
    """Spreadsheets that separate fields with `;` write 0,5. But 1,234 might be a thousand."""
    if table.delimiter in ("", ","):
        return False

    def first(pattern: str) -> tuple[int, int] | None:
        for index in indices:
            found = pc.match_substring_regex(table.columns[index], pattern)
            if (row := pc.index(found, True).as_py()) >= 0:
                return row, index
        return None

    comma = first(r"\d,\d")
    if comma is None:
        return False
    if first(r"\.") or not first(r"^[-+]?(0|\d{4,}),\d|,(\d{1,2}|\d{4,})([eE].*)?$"):
        value = table.columns[comma[1]][comma[0]].as_py()
        cause = f"the comma in {value!r} may mark decimals or thousands; write 1234.5 throughout"
        raise table.fault(comma[0], cause)
    return True
