"""The features of a user's graph, side by side from all of its files that hold any."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array, issparse

from bench.data import assemble
from bench.data.dataset import UNLABELLED, Dataset, Role
from bench.data.readers.columns import Table, select
from bench.data.readers.feature_columns import read_features
from bench.data.readers.node_data import NodeData
from bench.data.readers.roles import FEATURE, is_text, named_features
from bench.errors import BadInput, quote

# With fewer labels, a feature may follow them by chance.
_ENOUGH_LABELS = 30


def with_features(dataset: Dataset, data: NodeData) -> Dataset:
    blocks = {}
    as_numbers = set(select(list(data.roles), data.keys.feature_numbers, "feature_numbers"))
    for table, places in data.places.items():
        _set_aside_labels(dataset, data, table)
        if columns := data.columns(FEATURE, table=table):
            as_words = set(filter(is_text, columns)) if data.keys.features else set()
            matrix = _side_by_side(read_features(columns, as_numbers, as_words))
            blocks[table.path] = _by_node(data, table.path, matrix, places)
    for file in data.files.lists:
        data.file_roles += file.roles
        data.notes += file.notes
        blocks[file.path] = _by_node(data, file.path, file.matrix, data.nodes.places(file))
    for path, matrix in data.files.matrices.items():
        data.file_roles.append(Role(path.name, FEATURE, "all"))
        blocks[path] = data.in_node_order(path, matrix)
    checked = [assemble.as_features(path, blocks[path], dataset.num_nodes) for path in blocks]
    if len(checked) > 1:
        return assemble.with_features(dataset, data.nodes.origin, _side_by_side(checked))
    return replace(dataset, features=checked[0] if checked else None)


def _set_aside_labels(dataset: Dataset, data: NodeData, table: Table) -> None:
    """A column with a value for each class, and a class for each value, is the label again."""
    if dataset.labels is None or dataset.labels.ndim == 2:
        return
    labels = dataset.labels[data.places[table]]
    rows = np.flatnonzero(labels != UNLABELLED)
    if len(rows) < max(_ENOUGH_LABELS, 3 * dataset.num_classes):
        return

    def repeats_label(cells: Any, among: np.ndarray) -> bool:
        values, classes = cells.take(among).to_pylist(), labels[among].tolist()
        return len(set(values)) == len(set(classes)) == len(set(zip(values, classes, strict=True)))

    few, named = (
        rows[:: len(rows) // _ENOUGH_LABELS],
        set(named_features(list(data.roles), data.keys)),
    )
    for column in set(data.columns(FEATURE, table=table)) - named:
        if repeats_label(cells := column.text(), few) and repeats_label(cells, rows):
            data.roles[column] = "ignored, as it repeats the label"


def _by_node(data: NodeData, path: Path, matrix: Any, places: np.ndarray) -> Any:
    """A sparse file may leave out a node that has no feature."""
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
