"""A user's own graph, put together from a file of edges and any files that describe the nodes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array, issparse

from bench.data import assemble
from bench.data.advice import Doubt, flag, option
from bench.data.assemble import counted
from bench.data.dataset import UNLABELLED, Dataset, Names, Role
from bench.data.edge_lists import with_edges
from bench.data.memory import TooLarge
from bench.data.read_keys import ReadKeys
from bench.data.readers.matrix_files import array_roles, open_arrays
from bench.data.tables import checks
from bench.data.tables.columns import Column, Table, first_true, select
from bench.data.tables.edge_values import read_edge_columns
from bench.data.tables.edges import read_edges
from bench.data.tables.features import NamedFeatures, fill_gaps, read_features
from bench.data.tables.files import relation_file
from bench.data.tables.labels import NO_PART, parts_of, read_labels, read_splits
from bench.data.tables.nodes import NodeFiles, NodeList, list_nodes, read_node_files, repeated_rows
from bench.data.tables.roles import (
    COPY,
    COUNTER,
    FEATURE,
    LABEL,
    MASK,
    SPLIT,
    assign_roles,
    describe_roles,
    is_text,
    named_features,
)
from bench.errors import BadInput, quote

_MASKS = ("train_mask", "val_mask", "test_mask")


def read(paths: dict[str, Path], keys: ReadKeys) -> Dataset:
    """Read a graph with one node type from the files whose roles are `edges` and `nodes N`."""
    others = [path for role, path in paths.items() if role.startswith("nodes")]
    try:
        return _read(paths["edges"], others, keys)
    except BadInput as fault:
        if keys.nodes is not None or isinstance(fault, TooLarge):
            raise
        # A further node file was found by its name alone, and may be no part of the graph.
        for path in others[1:]:
            is_about = re.match(rf"(cannot read )?{re.escape(str(path))}[ :]", str(fault))
            if is_about and not getattr(fault, "options", ()):
                rest = [other.name for other in others if other != path]
                raise Doubt(fault, option(f"you can do without {path.name}", nodes=rest)) from None
        raise


def _read(edge_path: Path, node_paths: list[Path], keys: ReadKeys) -> Dataset:
    edges = read_edges(edge_path, keys, bool(node_paths))
    relation = relation_file(edge_path, keys)
    if relation and relation.is_declared and keys.node_types is None:
        first, second = relation.types
        raise Doubt(
            f"{edge_path} is bipartite, so the files of its nodes are {first}.csv and {second}.csv",
            option("its sides share their ids", node_types=[]),
        )
    files = read_node_files(node_paths, keys, edges)
    nodes = list_nodes(edges, files, keys)
    dataset = read_nodes(nodes, files, keys)
    edge_values = read_edge_columns(nodes.edges, keys, dataset.labels is not None)
    dataset = with_edges(
        dataset, edge_path, nodes.ends[0], nodes.ends[1], edge_values.columns, edge_values.relations
    )
    names = dataset.names._replace(edge_features=edge_values.attributes)
    roles = *edge_values.roles, *dataset.roles
    return replace(dataset, direction=edge_values.direction, roles=roles, names=names)


def read_nodes(nodes: NodeList, files: NodeFiles, keys: ReadKeys) -> Dataset:
    """The nodes with their labels, splits and features, and no edges yet."""
    data = NodeData(nodes, files, keys)
    dataset = assemble.without_edges(nodes.edges.path, len(nodes))
    dataset = replace(dataset, names=Names(nodes=nodes.ids.to_pylist()))
    dataset = _with_features(_with_targets(dataset, data), data)
    return assemble.with_roles(assemble.with_notes(dataset, *data.notes), *data.all_roles())


class NodeData:
    """The node files, with a role for each column and a node for each row.

    It also gathers what `inspect` shows: `notes`, and `file_roles` for files that are not tables.
    """

    def __init__(self, nodes: NodeList, files: NodeFiles, keys: ReadKeys) -> None:
        # A matrix that read.features names keeps all its columns.
        named = keys.features or ()
        self.named_matrices = {path for path in files.matrices if path.name in named}
        if self.named_matrices:
            rest = tuple(n for n in named if all(n != p.name for p in self.named_matrices))
            keys = keys.model_copy(update={"features": rest or None})
        self.nodes, self.files, self.keys = nodes, files, keys
        self.notes = [*nodes.edges.notes, *nodes.notes]
        self.file_roles = list(files.ignored)

        columns = [column for file in files.tables for column in file.table.columns]
        ids = [file.id_column for file in files.tables if file.id_column]
        features = [*files.matrices, *(file.path for file in files.lists)]
        if files.label_arrays and keys.label is None:
            keys = keys.model_copy(update={"label": ()})
        self.roles = assign_roles(columns, ids, keys, features[0].name if features else None)

        self.places: dict[Table, np.ndarray] = {}  # the node of each row
        for file in files.tables:
            table = file.table
            if file.id_column:
                self.places[table] = nodes.places(file)
                used = self.columns(LABEL, SPLIT, MASK, FEATURE, table=table)
                table = table.without(repeated_rows(file, used), "a node that is listed already")
            else:
                self.places[table] = np.argsort(self.rows_of(file.path, len(table)))
            self.notes += table.notes

    def columns(self, *roles: str, table: Table | None = None) -> list[Column]:
        """The columns with any of these roles, in one table or in all."""
        chosen = (column for column, role in self.roles.items() if role in roles)
        return [column for column in chosen if table in (None, column.table)]

    def by_node(self, table: Table, values: np.ndarray, absent: int) -> np.ndarray:
        """The values of a table's rows in node order, with `absent` for a node without a row."""
        placed = np.full((len(self.nodes), *values.shape[1:]), absent, values.dtype)
        placed[self.places[table]] = values
        return placed

    def in_node_order(self, path: Path, matrix: Any) -> Any:
        """The rows of a matrix without ids, in node order."""
        rows = self.rows_of(path, matrix.shape[0] if matrix.ndim else 0)
        if (np.diff(rows) > 0).all():
            return matrix
        return (csr_array(matrix) if issparse(matrix) else matrix)[rows]

    def rows_of(self, path: Path, count: int) -> np.ndarray:
        """Each node's row in a file without ids."""
        nodes, rows, origin = self.nodes, self.keys.rows, self.nodes.origin.name
        if count != len(nodes):
            raise BadInput(
                f"{path} has {counted(count, 'row')} and no ids, so it needs one for each of the "
                f"{counted(len(nodes), 'node')} of {origin}"
            )
        if rows is None and nodes.numbers is not None and (np.diff(nodes.numbers) < 0).any():
            if not origin.lower().startswith("nodes."):
                raise Doubt(
                    f"{path} has no ids",
                    option("its row i is the node i", rows="by-id"),
                    option(f"it follows {origin}", rows="as-listed"),
                )
            by_id = f"if its row i is the node i, add {flag('rows', 'by-id')}"
            self.notes.append(f"{path.name} is taken in the order of {origin}; {by_id}")
        order = f"its rows follow the order of {origin}"
        if rows == "by-id" or path == nodes.origin:
            order = f"its first row is the node {0 if rows == 'by-id' else nodes.ids[0].as_py()}"
        self.file_roles.append(Role(path.name, "no ids", order))
        return nodes.by_id(path) if rows == "by-id" else np.arange(count)

    def all_roles(self) -> list[Role]:
        """The roles of all columns and files, grouped by file."""
        roles = [*describe_roles(self.roles), *self.file_roles]
        files = list(dict.fromkeys(role.file for role in roles))
        return sorted(roles, key=lambda role: files.index(role.file))


def _with_targets(dataset: Dataset, data: NodeData) -> Dataset:
    """The dataset with its labels and splits. Labels without a split get a random one."""
    origin, splits = _splits(data)
    in_split = None if splits is None else (splits != NO_PART).any(axis=0)
    dataset, known = _with_labels(dataset, data, in_split)
    if not known.any():
        if in_split is not None and in_split.any() and data.keys.label is None:
            raise Doubt(
                f"{origin} has a split but no labels; read.label names their column",
                option("you want to predict links", label=[]),
            )
        return dataset
    if splits is None:
        return assemble.with_random_split(dataset, origin, known)
    for number, split in enumerate(splits):
        name = str(number) if len(splits) > 1 else "given"
        called = f"split {name} of {origin}" if len(splits) > 1 else origin
        parts = [np.flatnonzero(split == part) for part in range(3)]
        try:
            dataset = assemble.with_split(dataset, called, name, parts, known)
        except BadInput as error:
            raise Doubt(error, option("a seeded split will do", split=[])) from None
    return dataset


def _splits(data: NodeData) -> tuple[Path, np.ndarray | None]:
    """The file that gives the splits, and a row for each with every node's part, or None."""
    keys, files = data.keys, data.files.splits
    if files and (keys.split is not None or keys.masks is not None):
        data.file_roles += [Role(path.name, "ignored", "all") for path in files]
        files = []
    parts, masks = data.columns(SPLIT), data.columns(MASK)
    masks = select(masks, keys.masks, "masks") or masks  # in the order of the key
    tables = list(dict.fromkeys(column.table for column in (*parts, *masks)))
    sources = [table.path for table in tables] + files[:1]
    if len(sources) > 1:
        options = (
            option(
                f"it is that of {table.path.name}",
                **{
                    key: [column.key for column in columns if column.table is table]
                    for key, columns in (("split", parts), ("masks", masks))
                },
            )
            for table in tables
        )
        raise Doubt(f"both {sources[0]} and {sources[1].name} give a split", *options)
    if tables:
        return sources[0], data.by_node(tables[0], read_splits(parts, masks, keys).T, NO_PART).T
    if files:
        return sources[0], np.stack([_read_split_file(path, data) for path in files])
    return data.nodes.origin, None


def _read_split_file(path: Path, data: NodeData) -> np.ndarray:
    """Each node's part, from an .npz of three masks."""
    with open_arrays(path) as arrays:
        masks = np.stack([arrays[name] for name in _MASKS])
        data.file_roles += array_roles(path, arrays, dict.fromkeys(_MASKS, MASK))
    count = len(data.nodes)
    if masks.shape[1:] != (count,) or not np.isin(masks, (0, 1)).all():
        raise BadInput(f"the masks of {path} should have a flag for each of {count:,} nodes")
    if (node := first_true(masks.sum(axis=0) > 1)) is not None:
        raise BadInput(f"{path} puts node {node} in two parts of the split")
    return parts_of(masks)[data.nodes.by_id(path)]


def _with_labels(
    dataset: Dataset, data: NodeData, in_split: np.ndarray | None
) -> tuple[Dataset, np.ndarray]:
    """The dataset with its labels, and a mask of the nodes that have one."""
    known = np.zeros(dataset.num_nodes, bool)
    for path, array in data.files.label_arrays.items():
        is_used = data.keys.label is None and dataset.labels is None
        data.file_roles.append(Role(path.name, LABEL if is_used else "ignored", "all"))
        if is_used:
            dataset = assemble.with_labels(dataset, path, data.in_node_order(path, array))
            known = assemble.has_label(dataset)
    if not (columns := data.columns(LABEL)):
        return dataset, known

    table = columns[0].table
    labels = read_labels(
        columns, data.keys, None if in_split is None else in_split[data.places[table]]
    )
    data.notes += labels.notes
    if not labels.known.any() or not labels.classes:
        data.notes.append(f"{table.path.name} gives no labels")
        return dataset, known
    if labels.values.ndim == 2:
        dataset = assemble.with_labels(dataset, table.path, data.by_node(table, labels.values, 0))
    else:
        dataset = replace(dataset, labels=data.by_node(table, labels.values, UNLABELLED))
    dataset = replace(dataset, names=dataset.names._replace(classes=labels.classes))
    return dataset, data.by_node(table, labels.known, False) & assemble.has_label(dataset)


def _with_features(dataset: Dataset, data: NodeData) -> Dataset:
    """The dataset with the features of all files, side by side."""
    parts: list[tuple[Path, NamedFeatures]] = []
    columns, count = list(data.roles), dataset.num_nodes
    as_numbers = set(select(columns, data.keys.feature_numbers, "feature_numbers"))
    for table, places in data.places.items():
        chosen = data.columns(FEATURE, table=table)
        as_words = set(filter(is_text, chosen)) if data.keys.features else set()
        for part in read_features(chosen, as_numbers, as_words):
            values = _features_by_node(data, table.path, part.values, places)
            parts.append((table.path, part._replace(values=values)))
    for file in data.files.lists:
        data.file_roles += file.roles
        data.notes += file.notes
        values = _features_by_node(data, file.path, file.matrix, data.nodes.places(file))
        parts.append((file.path, NamedFeatures.unnamed(values)))
    for path, matrix in data.files.matrices.items():
        data.file_roles.append(Role(path.name, FEATURE, "all"))
        values = assemble.as_features(path, data.in_node_order(path, matrix), count)
        parts.append((path, NamedFeatures.unnamed(values)))
    kept = [part for part in _without_leaks(parts, dataset.labels, data) if part.names]
    if not kept:
        return dataset
    names = [name for part in kept for name in part.names]
    dataset = replace(dataset, names=dataset.names._replace(features=names if any(names) else None))
    dataset = replace(dataset, names=_fill_all_gaps(kept, dataset.names, data.notes))
    return assemble.with_features(
        dataset, parts[0][0], _side_by_side([part.values for part in kept])
    )


def _fill_all_gaps(parts: Sequence[NamedFeatures], names: Names, notes: list[str]) -> Names:
    """Fill the features' empty cells in place, and return `names` with its `fills` and `gaps`."""
    fills: list[float | None] = []
    nodes, features = list[int](), list[int]()
    for part in parts:
        if not part.columns:  # vectors, words and matrices have no empty cells
            fills += [None] * len(part.names)
            continue
        for column, cells in zip(part.columns, part.values.T, strict=True):
            empty = np.flatnonzero(np.isnan(cells)).tolist()
            nodes += empty
            features += [len(fills)] * len(empty)
            fills.append(fill_gaps(column, cells, notes))
    return names._replace(fills=fills, gaps=(nodes, features) if nodes else None)


def _without_leaks(
    parts: list[tuple[Path, NamedFeatures]], labels: np.ndarray | None, data: NodeData
) -> Iterator[NamedFeatures]:
    """Yield each part without columns that repeat the label or count the rows.

    Columns and files that a key names are kept.
    """
    named = named_features(list(data.roles), data.keys)
    copies = [checks.label_copies(part.values, labels) for _, part in parts]
    # One column that marks some of the classes may be a true feature. Several are a one-hot label.
    has_dummies = sum(not tells_label for found in copies for tells_label in found.values()) > 1
    for (path, (values, names, columns)), found in zip(parts, copies, strict=True):
        roles = {place: COPY for place, tells_label in found.items() if tells_label or has_dummies}
        if columns:
            roles = {place: role for place, role in roles.items() if columns[place] not in named}
            data.roles |= {columns[place]: role for place, role in roles.items()}
        elif path in data.named_matrices or any(column.table.path == path for column in named):
            roles = {}
        else:
            roles |= dict.fromkeys(checks.counter_columns(values), COUNTER)
            data.file_roles += [
                Role(path.name, role, names[place] or f"column {place + 1}")
                for place, role in roles.items()
            ]
        rest = [place for place in range(len(names)) if place not in roles]
        yield NamedFeatures(
            values[:, rest] if roles else values,
            [names[place] for place in rest],
            columns and [columns[place] for place in rest],
        )


def _features_by_node(data: NodeData, path: Path, matrix: Any, places: np.ndarray) -> Any:
    """The matrix in node order, where `places` holds the node of each row.

    Only a sparse matrix may leave out a node, which then gets a row of zeros.
    """
    if np.array_equal(places, np.arange(len(data.nodes))):
        return matrix
    rows = np.full(len(data.nodes), len(places))
    rows[places] = np.arange(len(places))
    absent = np.flatnonzero(rows == len(places))
    if len(absent) == 0:
        return matrix[rows]
    if not issparse(matrix):
        node = data.nodes.ids[absent[0]].as_py()
        raise BadInput(f"{path} has no features for the node {quote(node)}")
    data.notes.append(f"{path.name} has no row for {assemble.counted(len(absent), 'node')}")
    return scipy.sparse.vstack([matrix, csr_array((1, matrix.shape[1]))], "csr")[rows]


def _side_by_side(blocks: Sequence[Any]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    if any(map(issparse, blocks)):
        return scipy.sparse.hstack(list(map(csr_array, blocks)), "csr")
    return np.hstack(blocks)
