"""Checks of what was read against the rest of the files, by the cells and not by column names.

Where a file could be read in several ways, a check raises a `Doubt` with each reading.
"""

import re
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import issparse

from bench.data.advice import Doubt, Option, option
from bench.data.dataset import UNLABELLED
from bench.data.tables.columns import (
    INTEGER,
    Column,
    Table,
    matches,
    positions,
    to_numbers,
)
from bench.errors import BadInput, quote
from bench.graph.features import Matrix

_FEW = 20  # in fewer rows, any pattern may hold by chance
_ENOUGH_LABELS = 30
_SAMPLE = 200


def is_counter(values: np.ndarray) -> bool:
    """Whether the values look like row numbers or ids.

    Those are distinct whole numbers that rise, or lie too close together to be distinct by chance.
    Scaled row numbers are known by their even steps.
    """
    count = len(values)
    if count >= _FEW and 0 < (rise := abs(values[-1] - values[0])) < np.inf:
        places = np.linspace(0, count - 1, min(count, _SAMPLE)).astype(int)
        even = values[0] + (values[-1] - values[0]) * places / (count - 1)
        if np.abs(values[places] - even).max() < 1e-3 * rise:
            return True
    for some in (values[:_SAMPLE], values):
        if count < 5 or not np.array_equal(some, some.round()) or len(np.unique(some)) < len(some):
            return False
    span = float(np.ptp(values)) + 1
    rises = count >= _FEW and bool(np.all(np.diff(values) > 0))
    return span == count or count**2 > 20 * span or rises


def counter_columns(values: Matrix) -> list[int]:
    """The columns of a matrix that look like row numbers or ids. A sparse matrix has none."""
    if issparse(values):
        return []
    steps = np.sign(np.diff(values[:: 1 + len(values) // _FEW], axis=0))
    likely = (np.ptp(values[:_SAMPLE], axis=0) >= 4) | (np.abs(steps.sum(axis=0)) == len(steps))
    return [column for column in np.flatnonzero(likely).tolist() if is_counter(values[:, column])]


def counts_rows(column: Column) -> bool:
    """Whether the column looks like row numbers or ids."""
    first = column.text()[:_SAMPLE]
    is_distinct = len(pc.unique(first)) == len(first)
    return is_distinct and is_counter(to_numbers(column.text(), np.float64))


def _has_few_values(column: Column) -> bool:
    return len(column.table) >= max(_FEW, len(pc.unique(column.text())) ** 2)


def may_hold_ids(column: Column) -> bool:
    """Whether the first cells could be ids: none is a fraction, empty or a networkx attribute."""
    cells = column.text()[: 5 * _SAMPLE]
    is_fraction = to_numbers(cells, np.float64) % 1 > 0
    return not (is_fraction | matches(cells, r"|-?\d+,\d+|\{.*|weight=.*")).any()


def share_ids(first: Column, second: Column) -> bool:
    """Whether two columns seem to draw their ids from one set.

    A small overlap is not enough, as a few ratings or types may also be a few of the ids.
    """
    ours, theirs = first.ids, second.ids
    return 3 * int(np.sum(positions(ours, theirs) >= 0)) > max(len(ours), len(theirs))


def are_classes(nodes: Column, values: Column) -> bool:
    """Whether each node is listed once, with one of a few values."""
    count = len(nodes.table)
    few = count >= _FEW and len(pc.unique(values.text())) <= 2 * count**0.5
    return few and len(pc.unique(nodes.text())) == count


def starts_numbered(table: Table) -> bool:
    """Whether the first row is 0, 1, 2, ..., and so may be pandas' header for unnamed columns."""
    if not table.may_have_header or table.delimiter == " " or len(table) < 2:
        return False
    return table.row(0) == list(map(str, range(len(table.cells))))


def without_numbered_header(table: Table) -> Table:
    """The table without a first row of 0, 1, 2, ..., if words or fractions follow below it."""
    if not table.may_have_header or len(table) <= 3:
        return table
    below = (cells[1 : 1 + _FEW] for cells in table.cells)
    if starts_numbered(table):
        is_header = any(not matches(cells, f"{INTEGER}|").any() for cells in below)
    else:  # a spreadsheet may have saved the header as 0.00, 1.00, ...
        first = to_numbers(pa.array(table.row(0)))
        is_numbered = len(first) > 2 and np.array_equal(first, np.arange(len(first)))
        is_header = is_numbered and all(np.mean(to_numbers(c) % 1 > 0) > 0.5 for c in below)
    return table.without_header() if is_header else table


def doubt_of_header(table: Table) -> Doubt:
    """The doubt whether the first row is pandas' header or a row of data."""
    name = f"{table.locate(0)} of {table.path.name}"
    return Doubt(
        table.fault(0, "this may be pandas' header for columns without names, or a row"),
        option(f"{name} is a header", header=table.path.name),
        option(f"{name} is a row", no_header=table.path.name),
        settles=True,
    )


def ends_option(first: Column, second: Column, **more: str | list[str]) -> Option:
    """The reading in which these two columns are the ends of an edge. `more` are further keys."""
    when = f"{first} and {second} of {first.table.path.name} are the ends of an edge"
    if "node_types" in more:
        when += ", each with ids of its own"
    return option(when, source=first.key, target=second.key, **more)


def doubt_of_ends(columns: list[Column], has_nodes: bool) -> Doubt:
    """The doubt which columns are the ends of an edge, for a header that does not name them.

    Without a file of nodes, the two ends may also be nodes of two types.
    """
    pairs = list(combinations(filter(may_hold_ids, columns[:8]), 2))
    pairs = [
        pair for pair in pairs if not are_classes(*pair) and not all(map(_has_few_values, pair))
    ]
    shared = [pair for pair in pairs if share_ids(*pair)]
    options = []
    for first, second in shared or pairs[:3]:
        options.append(ends_option(first, second))
        are_words = not matches(first.text()[:_SAMPLE], INTEGER).all()
        if not has_nodes and not (shared and are_words):
            options.append(ends_option(first, second, node_types=[first.key, second.key]))
    cause = f"{columns[0].table.path} does not say which columns are the ends of an edge"
    return Doubt(cause, *options, settles=has_nodes or (len(options) == 1 and bool(shared)))


def check_first_columns(table: Table) -> None:
    """Raise if the first two columns of a table without a header may not be the ends of an edge.

    They are the ends unless the third column has a better claim.
    """
    first, second, *rest = table.columns
    if not rest or len(table) < 5 or not may_hold_ids(rest[0]):
        return
    third, where = rest[0], f"{table.path} has no header, and"
    if counts_rows(first):
        rows, targets = (to_numbers(column.text(), np.float64) for column in (first, second))
        if np.mean(targets - rows == 1) > 0.7:  # a path or a ring
            return
        is_within = np.isin(targets, rows)
        # Each node of a tree has one edge, to its parent; and so it may in a table of neighbours.
        is_tree = 0.5 < float(is_within.mean()) < 1 and not np.any(rows == targets)
        is_shared = share_ids(second, third)
        if is_shared or np.all(np.diff(rows) == 1):
            cause = f"{where} its first column may count the rows"
            options = [ends_option(second, third)]
            if is_tree:
                options.append(ends_option(first, second))
            if is_shared and are_neighbours(table):
                raise Doubt(f"{cause}; an adjacency list needs the ending .adjlist", *options)
            raise Doubt(cause, *options, settles=is_shared or is_tree or is_within.mean() <= 0.5)
    elif share_ids(first, third) and not share_ids(first, second):
        are_words = not matches(first.text()[:_SAMPLE], INTEGER).any()
        if are_words or len(table) >= _FEW:
            cause = f"{where} its third column holds the same ids as its first"
            options = [ends_option(first, third, edge_type=second.key)]
            if not are_words and len(pc.unique(second.text())) > 1:
                options.append(ends_option(first, second))
            raise Doubt(cause, *options, settles=True)
    elif len(table) >= _FEW and share_ids(second, third) and not share_ids(first, second):
        cause = f"{where} its second and third columns hold the same ids"
        options = [ends_option(second, third)]
        # The first column is no end if it seldom repeats (a time, an edge id) or is constant.
        if may_hold_ids(first) and 1 < len(pc.unique(first.text())) < 0.9 * len(table):
            options.append(ends_option(first, second))
        raise Doubt(cause, *options, settles=True)
    elif len(rest) > 1 and len(table) >= _FEW and all(share_ids(first, c) for c in rest[:3]):
        raise BadInput(
            f"{where} all its columns hold ids; an adjacency list starts each row with its node, "
            "and a matrix is square"
        )


def are_neighbours(table: Table) -> bool:
    """Whether the table is an adjacency list: a row for each node, then its distinct neighbours."""
    heads = table.columns[0].text()
    if len(table) < 5 or len(pc.unique(heads)) < len(table):
        return False
    places = np.stack([positions(column.text(), heads) for column in table.columns], axis=1)
    is_own_nearest = bool(np.all(places[:, 0] == places[:, 1]))  # as in scikit-learn's kNN
    has_repeats = not np.diff(np.sort(places[:, int(is_own_nearest) :])).all()
    return (
        int(places.min()) >= 0
        and not has_repeats
        and 2 * len(np.unique(places[:, 2:])) > len(table)
    )


def check_first_edge(table: Table, ends: np.ndarray, numbers: np.ndarray) -> None:
    """Raise a `Doubt` if the first row may be a header, or the counts of nodes and edges.

    `numbers` holds each id as a number, or NaN.
    """
    first = ends[:, 0]
    (source, target), where = table.row(0)[:2], f"{table.locate(0)} of {table.path.name}"
    is_edge = option(f"{where} is an edge", source="1", target="2")
    if np.isnan(numbers[first]).any():
        if len(table) <= 5 or not np.isin(first, ends[:, 1:]).any():
            is_header = option(f"{where} is a header", source=source, target=target)
            cause = table.fault(0, "this may be a header or an edge")
            raise Doubt(cause, is_edge, is_header, settles=True)
    elif len(table) > _FEW and target == str(len(table) - 1):
        nodes = len(np.unique(ends[:, 1:]))
        if nodes <= numbers[first[0]] <= 2 * nodes:
            are_counts = option(f"{where} holds counts", header=table.path.name)
            cause = table.fault(0, "this may count the nodes and the edges")
            raise Doubt(cause, are_counts, is_edge, settles=True)
    elif starts_numbered(table) and len(table) > _FEW:
        # A first edge 0,1 is expected in a sorted list, and in one that has each edge both ways.
        start = numbers[ends[:, :_FEW]]
        is_sorted = any(np.all(np.diff(key) >= 0) for key in (*start, start.max(0), start.min(0)))
        has_reverse = np.any((ends[0] == first[1]) & (ends[1] == first[0]))
        if not (is_sorted or has_reverse or start[:, 1:4].max() <= 7):
            raise doubt_of_header(table)


def check_shape(table: Table) -> None:
    """Refuse a table that is too wide to be a list of edges."""
    if len(table.cells) > max(8, len(table) / 2):
        raise BadInput(
            f"{table.path} has {len(table):,} rows and {len(table.cells):,} columns, too wide for "
            "a list of edges; a matrix is a square of numbers, and an edge_index two long rows"
        )


def check_several_nodes(table: Table, ids: list[str]) -> None:
    """Refuse a table whose ends hold at most two ids, as the 0s and 1s of a matrix would."""
    if len(ids) <= 2 < min(len(table), len(table.cells)) and len(table) > 4:
        raise BadInput(
            f"the ends in {table.path} are only {' and '.join(map(quote, ids))}, as in a matrix, "
            f"and it has {len(table):,} rows and {len(table.cells):,} columns; a matrix is square"
        )


def check_single_ids(first: Column, second: Column) -> None:
    """Refuse ends whose cells list several nodes, or hold a part of a pair such as `(3, 7)`.

    Cells like these are true ids if both columns share them, as the nodes of a grid do.
    """
    for column, other in (first, second), (second, first):
        cells = pc.unique(column.text()[: 5 * _SAMPLE]).to_pylist()
        parts = {cell: re.findall(r"""[^\s,;|\[\](){}'"]+""", cell) for cell in cells}
        odd = [cell for cell in cells if parts[cell] != [cell]]
        if len(cells) < 5 or 2 * len(odd) <= len(cells):
            continue
        items = pa.array([item for cell in odd for item in parts[cell]], pa.string())
        are_ids = matches(items, INTEGER) | (positions(items, pc.unique(other.text())) >= 0)
        if are_ids.sum() > 0.9 * len(items) and not share_ids(first, second):
            raise BadInput(
                f"{column} of {column.table.path} holds {quote(odd[0])}, which is no single id; "
                "write a row for each edge, without brackets, or an adjacency list as .adjlist"
            )


def label_copies(values: Matrix, labels: np.ndarray | None) -> dict[int, bool]:
    """Map each column that the label alone determines to whether it determines the label in turn.

    An empty cell agrees with any value. A sparse matrix, or one with few labels, is not checked.
    """
    if labels is None or issparse(values):
        return {}
    if labels.ndim == 2:
        rows = np.flatnonzero(labels.any(axis=1))
        flags = {column.tobytes() for column in labels[rows].T if np.ptp(column)}
        likely = np.flatnonzero(np.isin(values[rows[:_SAMPLE]], (0, 1)).all(axis=0)).tolist()
        same = (c for c in likely if (values[rows, c] == 1).astype(np.uint8).tobytes() in flags)
        return dict.fromkeys(same, True) if len(rows) >= _ENOUGH_LABELS else {}
    rows = np.flatnonzero(labels != UNLABELLED)
    _, firsts, classes = np.unique(labels[rows], return_index=True, return_inverse=True)
    if len(rows) < max(_ENOUGH_LABELS, 3 * len(firsts)):
        return {}
    usual = values[rows[firsts]]
    columns = np.flatnonzero((usual != usual[0]).any(axis=0) & ~np.isnan(usual).any(axis=0))
    for some in (slice(None, None, 1 + len(rows) // _SAMPLE), slice(None)):
        found = values[np.ix_(rows[some], columns)]
        agrees = (found == usual[np.ix_(classes[some], columns)]) | np.isnan(found)
        columns = columns[agrees.all(axis=0)]
    return {c: len(np.unique(usual[:, c])) == len(firsts) for c in columns.tolist()}
