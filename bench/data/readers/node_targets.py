"""The labels and the splits of a user's graph, from whichever of its files hold them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.data import assemble
from bench.data.dataset import UNLABELLED, Dataset, Role
from bench.data.read_keys import flag
from bench.data.readers.columns import select
from bench.data.readers.label_columns import read_labels
from bench.data.readers.matrix_files import array_roles, open_arrays
from bench.data.readers.node_data import NodeData
from bench.data.readers.roles import LABEL, MASK, SPLIT
from bench.data.readers.split_columns import NO_PART, parts_of, read_splits
from bench.errors import BadInput

_MASKS = ("train_mask", "val_mask", "test_mask")


def with_targets(dataset: Dataset, data: NodeData) -> Dataset:
    origin, splits = _splits(data)
    in_split = None if splits is None else (splits != NO_PART).any(axis=0)
    dataset, known = _with_labels(dataset, data, in_split)
    if not known.any():
        if in_split is not None and in_split.any() and data.keys.label is None:
            raise BadInput(
                f"{origin} has a split but no labels; name their column with "
                f"{flag('label', 'NAME')}, or predict links with {flag('label')}"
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
            raise BadInput(f"{error}, or have a seeded split made with {flag('split')}") from None
    return dataset


def _splits(data: NodeData) -> tuple[Path, np.ndarray | None]:
    """Their file, and for each split a row with each node's part."""
    keys, files = data.keys, data.files.splits
    if files and (keys.split is not None or keys.masks is not None):
        data.file_roles += [Role(path.name, "ignored", "all") for path in files]
        files = []
    parts, masks = data.columns(SPLIT), data.columns(MASK)
    masks = select(masks, keys.masks, "masks") or masks  # in the order of the key
    tables = list(dict.fromkeys(column.table for column in (*parts, *masks)))
    sources = [table.path for table in tables] + files[:1]
    if len(sources) > 1:
        raise BadInput(
            f"both {sources[0]} and {sources[1].name} give a split; list the files to read with "
            f"{flag('nodes', 'A', 'B')}, or pass over a column with {flag('ignore', 'NAME')}"
        )
    if tables:
        return sources[0], data.by_node(tables[0], read_splits(parts, masks, keys).T, NO_PART).T
    if files:
        return sources[0], np.stack([_read_split_file(path, data) for path in files])
    return data.nodes.origin, None


def _read_split_file(path: Path, data: NodeData) -> np.ndarray:
    with open_arrays(path) as arrays:
        masks = np.stack([arrays[name] for name in _MASKS])
        data.file_roles += array_roles(path, arrays, dict.fromkeys(_MASKS, MASK))
    count = len(data.nodes)
    if masks.shape[1:] != (count,) or not np.isin(masks, (0, 1)).all():
        raise BadInput(f"the masks of {path} should have a flag for each of {count:,} nodes")
    for node in np.flatnonzero(masks.sum(axis=0) > 1)[:1]:
        raise BadInput(f"{path} puts node {node} in two parts of the split")
    return parts_of(masks)[data.nodes.by_id(path)]


def _with_labels(
    dataset: Dataset, data: NodeData, in_split: np.ndarray | None
) -> tuple[Dataset, np.ndarray]:
    """And which nodes have one."""
    known = np.zeros(dataset.num_nodes, bool)
    for path, array in data.files.label_arrays.items():
        is_used = data.keys.label is None and dataset.labels is None
        data.file_roles.append(Role(path.name, LABEL if is_used else "ignored", "all"))
        if is_used:
            dataset = assemble.with_labels(dataset, path, data.in_node_order(path, array))
            known = assemble.labelled(dataset)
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
    return dataset, data.by_node(table, labels.known, False) & assemble.labelled(dataset)
