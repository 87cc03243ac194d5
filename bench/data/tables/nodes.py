"""The files that describe a user's nodes, and which node each row of each of them is."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from bench.data.advice import Doubt, option
from bench.data.assemble import counted
from bench.data.dataset import Role
from bench.data.file_kinds import read_text
from bench.data.memory import require_memory
from bench.data.read_keys import ReadKeys
from bench.data.readers.matrix_files import is_matrix, read_json, read_matrix
from bench.data.tables import checks
from bench.data.tables.columns import (
    NO_ID,
    ROUNDED,
    TOTAL,
    Cells,
    Column,
    Table,
    canonical_ids,
    encode,
    find,
    first_true,
    header_names,
    matches,
    numbered,
    plain_name,
    positions,
    to_numbers,
    to_numpy,
)
from bench.data.tables.edges import Edges, nodes_of_edges, without_commented_rows
from bench.data.tables.features import indicators, read_feature_numbers, read_scalars
from bench.data.tables.files import is_label_file, is_split_file
from bench.data.tables.roles import ID_NAMES, LABEL_NAMES, describe_roles, looks_like_id
from bench.data.tables.text import RaggedRows, read_table
from bench.errors import BadInput, quote, reading

_ID_WITHIN = 10  # how many columns are tried as the column of ids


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
    """The node files by kind. Matrices and label arrays have a row for each node, and no ids."""

    tables: list[NodeTable] = field(default_factory=list)
    lists: list[FeatureList] = field(default_factory=list)
    matrices: dict[Path, Any] = field(default_factory=dict)
    label_arrays: dict[Path, Any] = field(default_factory=dict)
    splits: list[Path] = field(default_factory=list)
    ignored: list[Role] = field(default_factory=list)


def read_node_files(paths: list[Path], keys: ReadKeys, edges: Edges) -> NodeFiles:
    files, labelled = NodeFiles(), None
    if edges.nodes:
        files.tables.append(NodeTable(edges.nodes, 0))
    for path in paths:
        if labelled and is_label_file(path) and keys.nodes is None and keys.label is None:
            reason = f"ignored, as {labelled.name} has labels"  # it may only name the classes
            files.ignored.append(Role(path.name, reason, "all"))
        elif is_split_file(path):
            files.splits.append(path)
        elif is_matrix(path):
            arrays = files.label_arrays if is_label_file(path) else files.matrices
            arrays[path] = read_matrix(path)
        elif isinstance(file := _read_text_file(path, keys, edges), FeatureList):
            files.lists.append(file)
        else:
            files.tables.append(file)
            if any(plain_name(name) in LABEL_NAMES for name in file.table.header or ()):
                labelled = path
    files.tables = [_without_header(file, files, edges) for file in files.tables]
    return files


def _without_header(file: NodeTable, files: NodeFiles, edges: Edges) -> NodeTable:
    """The file without a first row of 0, 1, 2, ..., if that is pandas' header.

    Above whole numbers, only the ids and the row counts of other files can tell. If they do not, it
    raises a `Doubt`.
    """
    table = file.table
    if not checks.starts_numbered(table):
        return file
    without = replace(file, table=table.without_header())
    if file.id_column:  # a header's first cell would pass for node 0
        ids = file.id_column.text()
        if len(pc.unique(ids)) == len(pc.unique(ids[1:])) == len(table) - 1:
            return without
        if positions(ids[:1], edges.ids)[0] >= 0:
            return file
    elif counts := _row_counts(files, sure=True).values():
        return without if len(table) - 1 in counts else file
    elif edges.is_matrix:
        return without if len(table) - 1 == len(edges.ids) else file
    elif np.any(to_numbers(edges.ids, np.float64) >= len(table) - 1) or ".txt" in table.path.name:
        return file
    if any(len(t.table.cells) > 4 and checks.starts_numbered(t.table) for t in files.tables):
        return without
    raise checks.doubt_of_header(table)


def _row_counts(files: NodeFiles, sure: bool = False) -> dict[Path, int]:
    """The number of rows of each file that should have one for every node.

    With `sure`, tables whose first row may be pandas' header are left out.
    """
    arrays = files.matrices | files.label_arrays
    tables = [f.table for f in files.tables if not (f.id_column and f.table.is_label_table)]
    return {path: array.shape[0] for path, array in arrays.items() if array.ndim} | {
        table.path: len(table) for table in tables if not (sure and checks.starts_numbered(table))
    }


def _read_text_file(path: Path, keys: ReadKeys, edges: Edges) -> NodeTable | FeatureList:
    if path.suffix.lower() == ".json":
        return _read_json(path)
    names = {*ID_NAMES, "label", "split", *header_names(*keys.id or (), *keys.label or ())}
    try:
        table = read_table(path, lambda header: not names.isdisjoint(map(plain_name, header)), keys)
    except RaggedRows:
        if not (is_label_file(path) and (pairs := _listed_labels(path))):
            raise
        return NodeTable(_grouped(pairs), 0)
    table = replace(checks.without_numbered_header(table), is_label_table=is_label_file(path))
    if len(table) == 0:
        raise BadInput(f"{path} lists no nodes")
    column = _id_column(table, keys, edges)
    if column is None:
        return NodeTable(table, None)
    table = _only_node_rows(column, edges)
    if len(table.cells) <= 3 and "featureid" in map(plain_name, table.header or ()):
        return _read_entries(table, table.columns[column.index])
    column = table.columns[column.index]
    if _may_hold_pairs(table) and column.index == 0:
        repeats = len(table) - len(pc.unique(column.text()))
        # A few repeated ids are a mistake, which repeated_rows deals with. More mean pairs.
        if repeats > (1 if len(table) < 20 else len(table) / 50):
            return NodeTable(_grouped(table), 0)
        if table.header is None and checks.are_classes(*table.columns):
            table = replace(table, is_label_table=True)
    return NodeTable(table, column.index)


def _may_hold_pairs(table: Table) -> bool:
    """Whether the table's rows may be pairs of a node and its class or group."""
    return len(table.cells) == 2 and not re.search("node(?!.group)|feat", table.path.name.lower())


def _listed_labels(path: Path) -> Table | None:
    """A table of (node, label) pairs, from rows of a node's number and those of its labels.

    None if a cell is not a number, or if nearly all rows have one length, as an odd row is then a
    mistake.
    """
    rows = [
        re.split(r"[\s,]+", line.strip()) for line in read_text(path).split("\n") if line.strip()
    ]
    ((_, usual),) = Counter(map(len, rows)).most_common(1)
    if usual > 0.95 * len(rows) - 1 or not all(map(str.isdigit, chain(*rows))):
        return None
    pairs = [(node, label) for node, *labels in rows for label in labels or [""]]
    return Table.of(path, None, zip(*pairs, strict=True))


def _grouped(table: Table) -> Table:
    """A table of (node, label) pairs as a row for each node, with all its labels in one cell."""
    ids, codes = encode(table.columns[0].text())
    nodes = canonical_ids(ids).take(codes)
    pairs = pa.table({"id": nodes, "group": table.columns[1].text(), "line": table.lines})
    rows = pairs.group_by("id", use_threads=False).aggregate([("group", "list"), ("line", "min")])
    cells = [rows["id"], pc.binary_join(rows["group_list"], "|")]
    notes = (*table.notes, f"took the rows of {table.path.name} for pairs of a node and a label")
    return replace(
        table,
        cells=cells,
        lines=rows["line_min"].to_numpy(),
        notes=notes,
        is_label_table=True,
        is_grouped=True,
        may_have_header=False,
    )


def _id_column(table: Table, keys: ReadKeys, edges: Edges) -> Column | None:
    """The column of node ids, or None.

    It is the one that `read.id` names, or else the likeliest that holds the ends of the edges, or
    else one with an id's name.
    """
    columns = table.columns
    for name in keys.id or ():
        if found := find(columns, [name])[name]:
            return found[0]
    names = [plain_name(column.name) for column in columns]
    for name in ID_NAMES:
        if names.count(name) > 1:
            places = (str(place + 1) for place, other in enumerate(names) if other == name)
            options = (option(f"column {place} holds the ids", id=place) for place in places)
            raise Doubt(f"{table.path} has two columns called {name!r}", *options)
    usual = [columns[names.index(name)] for name in ID_NAMES if name in names]
    likely = sorted(filter(looks_like_id, columns), key=lambda column: "id" not in column.words)
    # The only column of a label file holds labels, and not ids.
    others = columns[:_ID_WITHIN] if len(columns) > 1 or not table.is_label_table else []
    for column in dict.fromkeys((*usual, *likely[:_ID_WITHIN], *others)):
        ids = canonical_ids(encode(column.text())[0])
        shared = int(np.sum(positions(edges.ids, ids) >= 0))
        is_distinct = column in usual or len(ids) > 0.9 * len(table)
        if _may_hold_pairs(table) and column.index == 0:
            is_distinct |= len(ids) > len(pc.unique(columns[1].text())) and shared > 0.9 * len(ids)
        if is_distinct and 2 * shared > min(len(ids), len(edges.ids)):
            return column
    return next(iter(usual or [column for column in likely if "id" in column.words]), None)


def _only_node_rows(column: Column, edges: Edges) -> Table:
    """The id column's table without last rows of totals. Any other bad id is refused."""
    table, ids = column.table, column.text()
    marked = matches(ids, r"[#%].*") & bool(table.delimiter)
    faults = {
        "the id is empty": matches(ids, ""),
        "the id {} is a spreadsheet's error": matches(ids, NO_ID),
        "a spreadsheet has rounded the id {}; save the ids as text": matches(ids, ROUNDED),
        "{} may be an id or a comment; start a comment with '# '": marked
        & (not matches(edges.ids, r"[#%].*").any()),
    }
    for cause, wrong in faults.items():
        if (row := first_true(wrong)) is not None:
            raise table.fault(row, cause.format(quote(ids[row].as_py())))
    totals = np.logical_and.accumulate(matches(ids, TOTAL)[::-1])[::-1].copy()
    if totals.any():
        totals[totals] = positions(ids.filter(totals), edges.ids) < 0
    return table.without(totals, "a row of totals")


def _read_entries(table: Table, id_column: Column) -> FeatureList:
    """Read a sparse matrix from a row for each entry: node_id, feature_id and perhaps a value."""
    (feature,) = (column for column in table.columns if plain_name(column.name) == "featureid")
    rest = [column for column in table.columns if column not in (id_column, feature)]
    ids, rows = encode(id_column.text())
    places = read_feature_numbers(feature)
    if (row := first_true(np.diff(places.indptr) != 1)) is not None:
        raise table.fault(row, f"{feature} should be the number of one feature")
    if not rest:
        matrix = indicators(table.path, rows, places.indices, len(ids))
    else:
        values = read_scalars(rest)[:, 0]
        _, first, place = np.unique(rows * np.int64(places.shape[1]) + places.indices, True, True)
        if (row := first_true(values != values[first][place])) is not None:
            earlier = table.locate(first[place[row]])
            raise table.fault(row, f"this feature of the node has another value on {earlier}")
        entries = values[first], (rows[first], places.indices[first])
        matrix = scipy.sparse.csr_array(entries, (len(ids), places.shape[1]))
    roles = dict.fromkeys(table.columns, "its value") | {id_column: "id", feature: "feature number"}
    return FeatureList(table.path, ids, matrix, describe_roles(roles), table.notes)


def _read_json(path: Path) -> FeatureList:
    """Read JSON that maps each id to a vector, or to feature numbers as MUSAE's does."""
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
        # A list of feature numbers repeats none of them, so rows with repeats are vectors.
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
    """A mask of the rows that repeat an earlier id. One that differs in `used` is refused."""
    assert nodes.id_column is not None
    table, spelt = nodes.table, nodes.id_column.text()
    ids, codes = encode(spelt)
    codes = encode(canonical_ids(ids))[1][codes]
    earlier = np.unique(codes, return_index=True)[1][codes]
    repeats = earlier != np.arange(len(table))
    rows = np.flatnonzero(repeats)
    for column in used if len(rows) else ():
        cells = column.text()
        differs = to_numpy(cells.take(rows)) != to_numpy(cells.take(earlier[rows]))
        if differs.any():
            row = rows[differs][0]
            cause = f"the id {quote(spelt[row].as_py())} is already on {table.locate(earlier[row])}"
            raise table.fault(row, f"{cause}, with another value in {column}")
    return repeats


NodeFile = NodeTable | FeatureList


@dataclass(frozen=True)
class NodeList:
    """All nodes in order. The file `origin` gives that order, and files without ids follow it."""

    ids: Cells
    origin: Path
    edges: Edges
    ends: np.ndarray  # the edges' sources and targets, as indices into `ids`
    notes: list[str]

    def __len__(self) -> int:
        return len(self.ids)

    def places(self, file: NodeFile) -> np.ndarray:
        """The node of each row of a file with ids."""
        ids = _ids_of(file)
        places = positions(ids, self.ids)
        if (row := first_true(places < 0)) is not None:
            cause = f"the node {quote(ids[row].as_py())} is not in {self.origin.name}"
            if isinstance(file, FeatureList):
                raise BadInput(f"{file.path}: {cause}")
            raise file.table.fault(row, cause)
        return places

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The ids as integers if they are 0 to N - 1 in any order, and otherwise None."""
        if not matches(self.ids, r"\d{1,10}").all():
            return None
        numbers = self.ids.cast(pa.int64()).to_numpy()
        return numbers if np.array_equal(np.sort(numbers), np.arange(len(self))) else None

    def by_id(self, path: Path) -> np.ndarray:
        """Each node's row in a file whose row i belongs to the node called i."""
        if self.numbers is None:
            raise BadInput(f"{path} needs nodes that are called 0 to {len(self) - 1}")
        return self.numbers


def _ids_of(file: NodeFile) -> Any:
    if isinstance(file, FeatureList):
        return file.ids
    return None if file.id_column is None else file.id_column.text()


def list_nodes(edges: Edges, files: NodeFiles, keys: ReadKeys) -> NodeList:
    """List the graph's nodes: those of the first file with ids, or else those of the edges."""
    keyed: list[NodeFile] = [*(file for file in files.tables if file.id_column), *files.lists]
    if not keyed:
        return _from_edges(without_commented_rows(edges, None), files, keys)
    first, notes = keyed[0], []
    ids = encode(canonical_ids(encode(_ids_of(first))[0]))[0]
    # A table of nodes lists them all. One of labels, or a list of features, may leave some out.
    if isinstance(first, FeatureList) or first.table.is_label_table:
        listed = len(ids)
        for file in keyed[1:]:
            ids = _extended(ids, _ids_of(file))
        edges = without_commented_rows(edges, ids)
        # Add the edges' other nodes only if every listed id has an edge. If each side has ids
        # that the other lacks, the files may count from different numbers.
        all_have_edges = positions(ids, canonical_ids(edges.ids, False)) >= 0
        if all_have_edges.all() and (positions(edges.ids, ids) < 0).any():
            ids = _extended(ids, nodes_of_edges(edges)[0])
        if len(ids) > listed:
            notes.append(f"{first.path.name} has no row for {counted(len(ids) - listed, 'node')}")
    else:
        edges = without_commented_rows(edges, ids)
    places = positions(edges.ids, ids)
    if (unknown := places < 0).any():
        fault = edges.fault(unknown, f"the node {{id}} is not in {first.path.name}")
        table, options = edges.table, []
        # Two unknown ids that occur only in the first row may be a header.
        is_top = unknown.sum() == unknown[edges.ends[:, 0]].sum() == unknown[edges.ends].sum() == 2
        if table and table.may_have_header and is_top:
            when = f"{table.locate(0)} of {table.path.name} is a header"
            raise Doubt(
                fault,
                option(when, source=table.row(0)[0], target=table.row(0)[1]),
                settles=True,
            )
        if isinstance(first, NodeTable) and unknown.mean() > 0.5:
            others = [c for c in first.table.columns[:_ID_WITHIN] if c is not first.id_column]
            whole = [c for c in others if (positions(edges.ids, c.text()) >= 0).all()]
            options = [option(f"{column} holds the ids", id=column.key) for column in whole]
        raise Doubt(fault, *options)
    return NodeList(ids, first.path, edges, places[edges.ends], notes)


def _extended(ids: Cells, others: Cells) -> Cells:
    """The ids, followed by those of `others` that are new."""
    others = encode(others)[0]
    new = canonical_ids(others.filter(positions(others, ids) < 0))
    return pa.concat_arrays([ids, pc.unique(new)])


def _from_edges(edges: Edges, files: NodeFiles, keys: ReadKeys) -> NodeList:
    """List the nodes where no node file has ids, so that row i of each is the node called i."""
    ids, notes = nodes_of_edges(edges)
    lengths = _row_counts(files)
    origin = edges.path
    if lengths and not edges.is_matrix:
        origin, rows = next(iter(lengths.items()))
        require_memory(origin, rows)
        # The ids count from 1 only if they fit in no other way.
        numberings = (numbered(first, first + rows) for first in (0, 1))
        fitting = [each for each in numberings if (positions(ids, each) >= 0).all()]
        if not fitting:
            raise BadInput(
                f"{origin} has {counted(rows, 'row')} and no ids, and {edges.path.name} does not "
                f"number its nodes 0 to {rows - 1}; it needs a nodes.csv with their order"
            )
        named = positions(ids, fitting[0])
        ids, beyond = fitting[0], rows - 1 - int(named.max())
        if 2 * beyond > rows and keys.rows is None:
            raise Doubt(
                f"{origin} has {counted(rows, 'row')} and no ids, and {edges.path.name} names no "
                f"node after {ids[named.max()].as_py()}",
                option("the other rows are nodes without an edge", rows="by-id"),
            )
        if beyond:
            notes.append(f"no edge names the last {counted(beyond, 'row')} of {origin.name}")
        if named.min() > 0 and ids[0].as_py() == "0":
            notes.append(f"no edge names node 0, which is taken for the first row of {origin.name}")
    return NodeList(ids, origin, edges, positions(edges.ids, ids)[edges.ends], notes)
