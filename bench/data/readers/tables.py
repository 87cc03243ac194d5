"""A user's own graph: a file of edges, and any files that describe the nodes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from bench.data import assemble
from bench.data.dataset import UNLABELLED, Dataset, Names, Role
from bench.data.read_keys import ReadKeys, flag
from bench.data.readers.columns import Column, Table, plain_name, select
from bench.data.readers.edge_files import Edges, read_edges
from bench.data.readers.feature_columns import read_features
from bench.data.readers.label_columns import read_labels
from bench.data.readers.matrix_files import array_roles, is_matrix, open_arrays, read_matrix
from bench.data.readers.node_files import FeatureList, NodeTable, read_node_file, repeated_rows
from bench.data.readers.node_list import NodeList, list_nodes
from bench.data.readers.roles import (
    FEATURE,
    LABEL,
    LABEL_NAMES,
    MASK,
    SPLIT,
    assign_roles,
    describe_roles,
    is_text,
)
from bench.data.readers.split_columns import NO_PART, read_splits
from bench.data.table_layout import is_label_file, is_split_file
from bench.errors import BadInput, quote

_MASKS = ("train_mask", "val_mask", "test_mask")
# With fewer labels, a feature may follow them by chance.
_ENOUGH_LABELS = 30


def read(paths: dict[str, Path], keys: ReadKeys) -> Dataset:
    others = [path for role, path in paths.items() if role not in ("edges", "meta")]
    try:
        return _read(read_edges(paths["edges"], keys), others, keys)
    except BadInput as error:
        # It was found by its name alone, and may be something else.
        for path in others[1:] if keys.nodes is None else ():
            if re.match(rf"(cannot read )?{re.escape(str(path))}[ :]", str(error)):
                rest = flag("nodes", *(other.name for other in others if other != path))
                raise type(error)(f"{error}; to do without that file, add {rest}") from None
        raise


def _read(edges: Edges, paths: list[Path], keys: ReadKeys) -> Dataset:
    tables: list[NodeTable] = []
    lists: list[FeatureList] = []
    split_files, matrices, passed_over = [], {}, []
    for path in paths:
        has_labels = tables and not set(map(plain_name, tables[0].table.header or ())).isdisjoint(
            LABEL_NAMES[:-1]
        )
        if is_label_file(path) and has_labels and keys.nodes is keys.label is None:
            reason = f"ignored, as {tables[0].path.name} has labels"  # it may list their names
            passed_over.append(Role(path.name, reason, "all"))
        elif is_split_file(path):
            split_files.append(path)
        elif is_matrix(path):
            matrices[path] = read_matrix(path)
        elif isinstance(file := read_node_file(path, keys, edges), NodeTable):
            tables.append(file)
        else:
            lists.append(file)

    lengths = {path: matrix.shape[0] for path, matrix in matrices.items() if matrix.ndim}
    lengths |= {file.path: len(file.table) for file in tables}
    nodes = list_nodes(edges, [*tables, *lists], next(iter(lengths.items()), None), keys)
    graph = assemble.from_edges(edges.path, nodes.ends[0], nodes.ends[1], len(nodes))
    graph = replace(graph, names=Names(nodes=nodes.ids.to_pylist()))
    dataset = _Reader(keys, nodes, tables, lists, matrices, split_files).fill(graph)
    return assemble.with_roles(dataset, *passed_over)


class _Reader:
    """Gives each column its role, and puts what each file says in the order of the nodes."""

    def __init__(
        self,
        keys: ReadKeys,
        nodes: NodeList,
        tables: list[NodeTable],
        lists: list[FeatureList],
        matrices: dict[Path, Any],
        split_files: list[Path],
    ) -> None:
        self.keys, self.nodes, self.lists, self.split_files = keys, nodes, lists, split_files
        self.label_arrays = {p: m for p, m in matrices.items() if is_label_file(p)}
        self.matrices = {p: m for p, m in matrices.items() if not is_label_file(p)}
        self.notes = [*nodes.edges.notes, *nodes.notes]
        self.lines: list[Role] = []  # for the files that are no tables

        columns = [column for file in tables for column in file.table.columns]
        ids = [file.id_column for file in tables if file.id_column]
        given = [*self.matrices, *(file.path for file in lists)]
        if self.label_arrays and keys.label is None:
            keys = keys.model_copy(update={"label": ()})
        self.roles = assign_roles(columns, ids, keys, given[0].name if given else None)
        self.places: dict[Table, np.ndarray] = {}
        for file in tables:
            self.places[file.table] = nodes.places(file)
            if file.id_column:
                used = [
                    c for c in self._with_role(LABEL, SPLIT, MASK, FEATURE) if c.table is file.table
                ]
                repeats = repeated_rows(file, used)
                self.notes += file.table.without(repeats, "a node that is listed already").notes
            else:
                self.notes += file.table.notes
                self._note_order(file.path)

    def _with_role(self, *roles: str) -> list[Column]:
        return [column for column, role in self.roles.items() if role in roles]

    def _note_order(self, path: Path) -> None:
        if path != self.nodes.origin:
            order = f"no ids, so its rows follow the order of {self.nodes.origin.name}"
        else:
            order = f"no ids, so its first row is the node {self.nodes.ids[0].as_py()}"
        self.lines.append(Role(path.name, "rows", order))

    def _by_node(self, table: Table, values: np.ndarray, absent: int) -> np.ndarray:
        placed = np.full((len(self.nodes), *values.shape[1:]), absent, values.dtype)
        placed[self.places[table]] = values
        return placed

    def fill(self, graph: Dataset) -> Dataset:
        origin, splits = self._splits()
        dataset, known = self._with_labels(graph, splits)
        dataset = self._with_features(dataset)
        if known is not None and splits is None:
            dataset = assemble.with_random_split(dataset, self.nodes.origin, known)
        elif known is not None and splits is not None:
            dataset = self._with_splits(dataset, origin, splits, known)
        elif splits is not None and self.keys.label is None and (splits != NO_PART).any():
            raise BadInput(
                f"{origin} has a split but no labels; name their column with "
                f"{flag('label', 'NAME')}, or predict links with {flag('label')}"
            )
        roles = [*self.nodes.edges.roles, *describe_roles(self.roles), *self.lines]
        return assemble.with_roles(assemble.with_notes(dataset, *self.notes), *roles)

    def _splits(self) -> tuple[Path, np.ndarray | None]:
        """Their file, and a row of parts for each split."""
        parts, masks = self._with_role(SPLIT), self._with_role(MASK)
        if self.keys.masks:
            masks = select(masks, self.keys.masks, "masks")
        tables = {column.table for column in (*parts, *masks)}
        sources = [table.path for table in tables] + self.split_files[:1]
        if len(sources) > 1:
            first, second = sorted(path.name for path in sources)[:2]
            raise BadInput(
                f"both {first} and {second} give a split; list the files to read, as with "
                f"{flag('nodes', first)}, or a column to pass over with {flag('ignore', 'NAME')}"
            )
        for table in tables:
            return table.path, self._by_node(
                table, read_splits(parts, masks, self.keys).T, NO_PART
            ).T
        if not self.split_files or () in (self.keys.split, self.keys.masks):
            self.lines += [Role(path.name, "ignored", "all") for path in self.split_files]
            return self.nodes.origin, None
        return self.split_files[0], np.stack(list(map(self._read_split_file, self.split_files)))

    def _read_split_file(self, path: Path) -> np.ndarray:
        with open_arrays(path) as arrays:
            masks = np.stack([arrays[name] for name in _MASKS])
            self.lines += array_roles(path, arrays, dict.fromkeys(_MASKS, MASK))
        if masks.shape[1:] != (len(self.nodes),) or not np.isin(masks, (0, 1)).all():
            raise BadInput(
                f"the masks of {path} should have a flag for each of {len(self.nodes):,} nodes"
            )
        for node in np.flatnonzero(masks.sum(axis=0) > 1)[:1]:
            raise BadInput(f"{path} puts node {node} in two parts of the split")
        return np.where(masks.any(axis=0), masks.argmax(axis=0), NO_PART)[self.nodes.numbers(path)]

    def _with_splits(
        self, dataset: Dataset, origin: Path, splits: np.ndarray, known: np.ndarray
    ) -> Dataset:
        for number, split in enumerate(splits):
            name, called = (
                (str(number), f"split {number} of {origin}")
                if len(splits) > 1
                else ("given", origin)
            )
            members = [np.flatnonzero(split == part) for part in range(3)]
            try:
                dataset = assemble.with_split(dataset, called, name, members, known)
            except BadInput as error:
                raise BadInput(
                    f"{error}, or have a seeded split made with {flag('split')}"
                ) from None
        return dataset

    def _with_labels(
        self, dataset: Dataset, splits: np.ndarray | None
    ) -> tuple[Dataset, np.ndarray | None]:
        """With the nodes that have one, or None if the graph has no labels."""
        columns = self._with_role(LABEL)
        for path, array in self.label_arrays.items():
            is_used = self.keys.label is None and dataset.labels is None
            self.lines.append(Role(path.name, LABEL if is_used else "ignored", "all"))
            if is_used:
                self._note_order(path)
                dataset = assemble.with_labels(dataset, path, array)
        if not columns:
            return dataset, None if dataset.labels is None else assemble.labelled(dataset)
        table = columns[0].table
        in_split = None if splits is None else (splits != NO_PART).any(axis=0)[self.places[table]]
        labels = read_labels(columns, self.keys, in_split)
        self.notes += labels.notes
        if not labels.known.any() or not labels.classes:
            self.notes.append(f"{table.path.name} gives no labels")
            return dataset, None
        known = self._by_node(table, labels.known, False)
        if labels.values.ndim == 2:
            dataset = assemble.with_labels(
                dataset, table.path, self._by_node(table, labels.values, 0)
            )
        else:
            dataset = replace(dataset, labels=self._by_node(table, labels.values, UNLABELLED))
        dataset = replace(dataset, names=dataset.names._replace(classes=labels.classes))
        return dataset, known & assemble.labelled(dataset)

    def _with_features(self, dataset: Dataset) -> Dataset:
        blocks = {}
        for table in self.places:
            if columns := self._feature_columns(table, dataset):
                blocks[table.path] = self._table_features(table, columns)
        for file in self.lists:
            self.lines += file.roles
            self.notes += file.notes
            blocks[file.path] = self._all_rows(file.path, file.matrix, self.nodes.places(file))
        for path, matrix in self.matrices.items():
            self.lines.append(Role(path.name, FEATURE, "all"))
            self._note_order(path)
            blocks[path] = matrix
        checked = [
            assemble.as_features(path, block, len(self.nodes)) for path, block in blocks.items()
        ]
        if len(checked) < 2:
            return replace(dataset, features=checked[0]) if checked else dataset
        return assemble.with_features(dataset, self.nodes.origin, _side_by_side(checked))

    def _feature_columns(self, table: Table, dataset: Dataset) -> list[Column]:
        """Less any that is the label in other words, unless the user has named it."""
        columns = [column for column in self._with_role(FEATURE) if column.table is table]
        if dataset.labels is None or dataset.labels.ndim == 2 or self.keys.features is not None:
            return columns
        labels = dataset.labels[self.places[table]]
        rows = np.flatnonzero(labels != UNLABELLED)
        for column in columns if len(rows) >= max(_ENOUGH_LABELS, 3 * dataset.num_classes) else ():
            if _recodes(column, rows[:: len(rows) // _ENOUGH_LABELS], labels) and _recodes(
                column, rows, labels
            ):
                self.roles[column] = "ignored, as it repeats the label"
        return [column for column in columns if self.roles[column] == FEATURE]

    def _table_features(self, table: Table, columns: list[Column]) -> Any:
        as_numbers = set(select(list(self.roles), self.keys.feature_numbers, "feature_numbers"))
        as_words = set(filter(is_text, columns)) if self.keys.features else set()
        matrix = _side_by_side(read_features(columns, as_numbers, as_words))
        return self._all_rows(table.path, matrix, self.places[table])

    def _all_rows(self, path: Path, matrix: Any, places: np.ndarray) -> Any:
        """In the order of the nodes. A sparse file may leave out a node that has no feature."""
        if np.array_equal(places, np.arange(len(self.nodes))):
            return matrix
        rows = np.full(len(self.nodes), len(places))
        rows[places] = np.arange(len(places))
        absent = np.flatnonzero(rows == len(places))
        if not scipy.sparse.issparse(matrix):
            for node in absent[:1]:
                raise BadInput(
                    f"{path} has no features for the node {quote(self.nodes.ids[node].as_py())}"
                )
            return matrix[rows]
        if len(absent) and path != self.nodes.origin:
            self.notes.append(f"{path.name} has no row for {assemble.counted(len(absent), 'node')}")
        return scipy.sparse.vstack([matrix, scipy.sparse.csr_array((1, matrix.shape[1]))], "csr")[
            rows
        ]


def _recodes(column: Column, rows: np.ndarray, labels: np.ndarray) -> bool:
    """Whether these rows have a value for each class, and a class for each value."""
    cells, classes = column.text().take(rows).to_pylist(), labels[rows].tolist()
    return len(set(cells)) == len(set(classes)) == len(set(zip(cells, classes, strict=True)))


def _side_by_side(blocks: Sequence[Any]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    if not any(map(scipy.sparse.issparse, blocks)):
        return np.hstack(blocks)
    return scipy.sparse.hstack(list(map(scipy.sparse.csr_array, blocks)), "csr")
