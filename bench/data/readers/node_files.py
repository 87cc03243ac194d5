"""The files that describe a user's nodes: tables, lists of features, and matrices."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from bench.data.dataset import Role
from bench.data.read_keys import ReadKeys, flag
from bench.data.readers import ids as node_ids
from bench.data.readers.columns import (
    SPREADSHEET_ERROR,
    Cells,
    Column,
    Table,
    encode,
    find,
    header_names,
    matches,
    plain_name,
    to_numpy,
)
from bench.data.readers.edge_files import Edges
from bench.data.readers.feature_columns import indicators, read_feature_numbers, read_scalars
from bench.data.readers.matrix_files import is_matrix, read_json, read_matrix
from bench.data.readers.roles import ID_NAMES, LABEL_NAMES, describe_roles, looks_like_id
from bench.data.readers.text_tables import read_table
from bench.data.table_layout import is_label_file, is_split_file
from bench.errors import BadInput, quote, reading

_ID_WITHIN = 10  # columns


@dataclass(frozen=True)
class NodeTable:
    """A table and its column of ids. Without one, its rows follow the nodes' order."""

    table: Table
    id_index: int | None

    @property
    def path(self) -> Path:
        return self.table.path

    @property
    def id_column(self) -> Column | None:
        return None if self.id_index is None else self.table.columns[self.id_index]


@dataclass(frozen=True)
class FeatureList:
    """Features by id, as a matrix with a row for each of `ids`."""

    path: Path
    ids: Cells
    matrix: Any
    roles: list[Role]
    notes: tuple[str, ...] = ()


@dataclass
class NodeFiles:
    """By their kind. Matrices and arrays of labels have a row for each node, and no ids."""

    tables: list[NodeTable] = field(default_factory=list)
    lists: list[FeatureList] = field(default_factory=list)
    matrices: dict[Path, Any] = field(default_factory=dict)
    label_arrays: dict[Path, Any] = field(default_factory=dict)
    splits: list[Path] = field(default_factory=list)
    passed_over: list[Role] = field(default_factory=list)


def read_node_files(paths: list[Path], keys: ReadKeys, edges: Edges) -> NodeFiles:
    files, labelled = NodeFiles(), None
    for path in paths:
        if labelled and is_label_file(path) and keys.nodes is None and keys.label is None:
            reason = f"ignored, as {labelled.name} has labels"  # it may list their names
            files.passed_over.append(Role(path.name, reason, "all"))
        elif is_split_file(path):
            files.splits.append(path)
        elif is_matrix(path):
            (files.label_arrays if is_label_file(path) else files.matrices)[path] = read_matrix(
                path
            )
        elif isinstance(file := _read_text_file(path, keys, edges), FeatureList):
            files.lists.append(file)
        else:
            files.tables.append(file)
            if any(plain_name(name) in LABEL_NAMES for name in file.table.header or ()):
                labelled = path
    return files


def _read_text_file(path: Path, keys: ReadKeys, edges: Edges) -> NodeTable | FeatureList:
    if path.suffix.lower() == ".json":
        return _read_json(path)
    names = {*ID_NAMES, "label", "split", *header_names(*keys.id or (), *keys.label or ())}
    table = read_table(path, lambda header: not names.isdisjoint(map(plain_name, header)))
    if len(table) == 0:
        raise BadInput(f"{path} lists no nodes")
    column = _id_column(table, keys, edges)
    if column is None:
        return NodeTable(table, None)
    table = _without_other_rows(column, edges)
    if len(table.cells) <= 3 and "featureid" in map(plain_name, table.header or ()):
        return _read_entries(table, table.columns[column.index])
    return NodeTable(table, column.index)


def _id_column(table: Table, keys: ReadKeys, edges: Edges) -> Column | None:
    """The one that the keys name. Else the likeliest whose values are the ends of the edges."""
    columns = table.columns
    for name in keys.id or ():
        if found := find(columns, [name])[name]:
            return found[0]
    names = [plain_name(column.name) for column in columns]
    for name in ID_NAMES:
        if names.count(name) > 1:
            raise BadInput(f"{table.path} has two columns called {name!r}; add {flag('id', '1')}")
    usual = [columns[names.index(name)] for name in ID_NAMES if name in names]
    likely = sorted(filter(looks_like_id, columns), key=lambda column: "id" not in column.words)
    # The one column of a file of labels holds those.
    others = columns[:_ID_WITHIN] if len(columns) > 1 or not is_label_file(table.path) else []
    for column in dict.fromkeys((*usual, *likely[:_ID_WITHIN], *others)):
        ids = node_ids.usual_spelling(encode(column.text())[0])
        shared = np.count_nonzero(node_ids.positions(edges.ids, ids) >= 0)
        is_distinct = column in usual or len(ids) > 0.9 * len(table)
        if is_distinct and 2 * shared > min(len(ids), len(edges.ids)):
            return column
    return next(iter(usual or [column for column in likely if "id" in column.words]), None)


def _without_other_rows(column: Column, edges: Edges) -> Table:
    """Less a spreadsheet's last row of totals. Any other row that is no node is refused."""
    table, ids = column.table, column.text()
    marked = matches(ids, r"[#%].*") & bool(table.delimiter)
    faults = {
        "the id is empty": matches(ids, ""),
        "the id {} is a spreadsheet's error": matches(ids, f"#N/A|{SPREADSHEET_ERROR}"),
        "a spreadsheet has rounded the id {}; save the ids as text": matches(ids, node_ids.ROUNDED),
        "{} may be an id or a comment; start a comment with '# '": marked
        & (not matches(edges.ids, r"[#%].*").any()),
    }
    for cause, wrong in faults.items():
        for row in np.flatnonzero(wrong)[:1]:
            raise table.fault(row, cause.format(quote(ids[row].as_py())))
    totals = np.logical_and.accumulate(matches(ids, node_ids.TOTAL)[::-1])[::-1].copy()
    if totals.any():
        totals[totals] = node_ids.positions(ids.filter(totals), edges.ids) < 0
    return table.without(totals, "a row of totals")


def _read_entries(table: Table, id_column: Column) -> FeatureList:
    """A row for each entry of a sparse matrix: node_id, feature_id and perhaps value."""
    (feature,) = (column for column in table.columns if plain_name(column.name) == "featureid")
    rest = [column for column in table.columns if column not in (id_column, feature)]
    ids, rows = encode(id_column.text())
    places = read_feature_numbers(feature)
    for row in np.flatnonzero(np.diff(places.indptr) != 1)[:1]:
        raise table.fault(row, f"{feature} should be the number of one feature")
    if not rest:
        matrix = indicators(table.path, rows, places.indices, len(ids))
    else:
        values = read_scalars(rest)[:, 0]
        _, first, place = np.unique(rows * np.int64(places.shape[1]) + places.indices, True, True)
        for row in np.flatnonzero(values != values[first][place])[:1]:
            earlier = table.locate(first[place[row]])
            raise table.fault(row, f"this feature of the node has another value on {earlier}")
        entries = values[first], (rows[first], places.indices[first])
        matrix = scipy.sparse.csr_array(entries, (len(ids), places.shape[1]))
    roles = dict.fromkeys(table.columns, "its value") | {id_column: "id", feature: "feature number"}
    return FeatureList(table.path, ids, matrix, describe_roles(roles), table.notes)


def _read_json(path: Path) -> FeatureList:
    """MUSAE's maps an id to the numbers of the features that the node has. Others hold vectors."""
    pairs = read_json(path, object_pairs_hook=tuple)
    if not isinstance(pairs, tuple) or not all(isinstance(row, list) for _, row in pairs):
        raise BadInput(f'{path} should map each id to a list of numbers, as in {{"0": [3, 17]}}')
    for node, count in Counter(node for node, _ in pairs).most_common(1):
        if count > 1:
            raise BadInput(f"{path} lists the id {quote(node)} twice")
    with reading(path):
        ids = pa.array([node for node, _ in pairs], pa.string())
        lengths = np.array([len(row) for _, row in pairs], np.int64)
        items = np.fromiter(chain.from_iterable(row for _, row in pairs), np.float64)
    if len(items) == 0:
        raise BadInput(f"{path} lists no features")
    rows = np.repeat(np.arange(len(ids)), lengths)
    are_numbers = bool(np.all((items >= 0) & (items < 2**53) & (items == np.floor(items))))
    if (lengths == lengths[0]).all():
        vectors = items.reshape(len(ids), -1)
        # A list of feature numbers has none twice.
        if not are_numbers or np.mean((np.diff(np.sort(vectors)) == 0).any(axis=1)) > 0.5:
            return FeatureList(
                path, ids, vectors, [Role(path.name, "feature", "a vector for each id")]
            )
    if not are_numbers:
        raise BadInput(f"{path} should hold vectors of one length, or whole numbers of features")
    matrix = indicators(path, rows, items.astype(np.int64), len(ids))
    role = Role(path.name, "feature", "for each id, the numbers of the features that it has")
    return FeatureList(path, ids, matrix, [role])


def repeated_rows(nodes: NodeTable, used: list[Column]) -> np.ndarray:
    """The rows that repeat an earlier one in every used column. Other repeated ids are refused."""
    assert nodes.id_column is not None
    table, spelt = nodes.table, nodes.id_column.text()
    ids, codes = encode(spelt)
    codes = encode(node_ids.usual_spelling(ids))[1][codes]
    earlier = np.unique(codes, return_index=True)[1][codes]
    repeats = earlier != np.arange(len(table))
    rows = np.flatnonzero(repeats)
    for column in used if len(rows) else ():
        cells = column.text()
        for row in rows[to_numpy(cells.take(rows)) != to_numpy(cells.take(earlier[rows]))][:1]:
            cause = f"the id {quote(spelt[row].as_py())} is already on {table.locate(earlier[row])}"
            raise table.fault(row, f"{cause}, with another value in {column}")
    return repeats
