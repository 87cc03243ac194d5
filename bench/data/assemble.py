"""The checks that every reader's arrays pass on their way into a Dataset.

`origin` is what a message calls the array: its file, or its name in Python.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from bench.data.dataset import UNLABELLED, Dataset, NodeSplit, Role
from bench.data.memory import allocate, require_memory, require_table
from bench.errors import BadInput
from bench.graph.features import Matrix, compact, is_quicker_sparse, row_chunks

_RANDOM_SHARE = 0.2  # each for validation and test
_IMBALANCED_SHARE = 0.9  # of the training nodes, in one class


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_notes(dataset: Dataset, *notes: str) -> Dataset:
    return replace(dataset, notes=tuple(dict.fromkeys((*dataset.notes, *notes))))


def with_roles(dataset: Dataset, *roles: Role) -> Dataset:
    return replace(dataset, roles=(*dataset.roles, *roles))


def check_node_ids(origin: object, ids: np.ndarray, num_nodes: int) -> None:
    if ids.size == 0:
        return
    if ids.dtype.kind not in "iu":
        raise BadInput(f"{origin} should hold integer node ids, not {ids.dtype}")
    for extreme in (ids.min(), ids.max()):
        if not 0 <= extreme < num_nodes:
            raise BadInput(f"{origin} names node {extreme}, and the nodes are 0 to {num_nodes - 1}")


def without_edges(origin: object, num_nodes: int) -> Dataset:
    """A dataset of isolated nodes, to which a reader adds the rest."""
    if num_nodes < 1:
        raise BadInput(f"{origin} has no nodes")
    require_memory(origin, num_nodes)
    return Dataset(np.zeros(num_nodes + 1, np.int64), np.empty(0, np.int32))


def with_features(dataset: Dataset, origin: object, features: Any) -> Dataset:
    return replace(dataset, features=as_features(origin, features, dataset.num_nodes))


def as_features(origin: object, features: Any, num_nodes: int) -> Matrix:
    """Check a dense or sparse matrix with a row per node, and convert it to float32.

    The result is sparse or dense, whichever is quicker.
    """
    if features.ndim == 1:
        features = features.reshape(-1, 1)
    if features.ndim != 2 or features.dtype.kind not in "biuf" or features.shape[1] == 0:
        raise BadInput(
            f"{origin} should be a numeric matrix, not {features.dtype} of shape {features.shape}"
        )
    if features.shape[0] != num_nodes:
        raise BadInput(
            f"{origin} has {counted(features.shape[0], 'row')} of features, "
            f"and the graph has {counted(num_nodes, 'node')}"
        )
    stays_sparse = scipy.sparse.issparse(features) and is_quicker_sparse(
        features.nnz, features.shape
    )
    if scipy.sparse.issparse(features):
        require_memory(origin, 0 if stays_sparse else num_nodes, features=features.shape[1])
    else:
        require_table(origin, num_nodes, features.shape[1], copies=1)
    with np.errstate(over="ignore"):
        features = compact(features, allocate)
    # A sparse table is checked whole, and a dense one a chunk at a time.
    width = 1 if scipy.sparse.issparse(features) else features.shape[1]
    for part in row_chunks(num_nodes, width, features):
        values = features[part]
        if not np.isfinite(values.data if scipy.sparse.issparse(values) else values).all():
            entries = scipy.sparse.coo_array(values)
            first = np.isfinite(entries.data).argmin()
            raise BadInput(
                f"{origin} holds {entries.data[first]} in row {part.start + entries.row[first]}, "
                f"column {entries.col[first]} (counted from 0); "
                "features must be finite float32 numbers"
            )
    return features


def with_labels(dataset: Dataset, origin: object, labels: Any) -> Dataset:
    """Add labels: a class per node (negative or NaN for none), or a row of 0s and 1s per node."""
    if labels.ndim not in (1, 2) or labels.shape[0] != dataset.num_nodes:
        raise BadInput(
            f"{origin} has labels of shape {labels.shape}, "
            f"and the graph has {counted(dataset.num_nodes, 'node')}"
        )
    if scipy.sparse.issparse(labels):
        require_memory(origin, dataset.num_nodes, features=labels.shape[-1])
        labels = labels.toarray()
    if labels.ndim == 2 and labels.shape[1] > 1:
        return _with_multi_hot(dataset, origin, labels)

    labels = labels.ravel()
    numeric = labels.dtype.kind in "biuf"
    if numeric:
        known = labels >= 0
        if labels.dtype.kind == "f" and (labels[known] % 1 != 0).any():
            raise BadInput(f"{origin} holds fractions, and labels should be classes")
    else:
        known = np.array([isinstance(label, str) and label != "" for label in labels.tolist()])
    if not known.any():
        raise BadInput(f"{origin} gives no node a label; labels are integers from 0, or text")
    classes, numbers = np.unique(labels[known], return_inverse=True)
    if numeric and classes[0] == 0 and classes[-1] < 2 * len(classes):
        numbers = labels[known]  # a publisher's numbering stays, even if some class has no node
    else:
        names = (classes.astype(np.int64) if numeric else classes).tolist()
        dataset = replace(dataset, names=dataset.names._replace(classes=names))
    numbered = np.full(len(labels), UNLABELLED, np.int64)
    numbered[known] = numbers
    if numeric and (negative := np.count_nonzero(labels < 0)):
        note = f"took {counted(int(negative), 'negative label')} to mean no label"
        dataset = with_notes(dataset, note)
    return replace(dataset, labels=numbered)


def _with_multi_hot(dataset: Dataset, origin: object, flags: np.ndarray) -> Dataset:
    """Add labels that have a column per class. They stay so only if some node has several."""
    if not np.isin(flags, (0, 1)).all():
        raise BadInput(f"{origin} has several labels a node, so each should be 0 or 1")
    counts = np.count_nonzero(flags, axis=1)
    if counts.max() > 1:
        return replace(dataset, labels=flags.astype(np.uint8), metric="micro-f1")
    if not counts.any():
        raise BadInput(f"{origin} gives no node a label")
    note = "no node has several labels, so each has one class"
    if absent := np.count_nonzero(counts == 0):
        note += f", and {counted(int(absent), 'node')} with all 0s none"
    labels = np.where(counts > 0, flags.argmax(axis=1), UNLABELLED).astype(np.int64)
    return with_notes(replace(dataset, labels=labels), note)


def with_metric_for_imbalance(dataset: Dataset) -> Dataset:
    """Replace accuracy by another metric if nearly all training nodes are of one class.

    Accuracy could not tell any two models apart there.
    """
    if dataset.metric != "accuracy" or dataset.labels is None or not dataset.node_splits:
        return dataset
    parts = [dataset.labels[nodes] for split in dataset.node_splits.values() for nodes in split]
    counts = np.bincount(parts[0])
    if not _IMBALANCED_SHARE <= (share := counts.max() / counts.sum()) < 1:
        return dataset
    # Average precision takes class 1 for the positives.
    is_rare_one = dataset.num_classes == 2 and counts.argmax() == 0
    metric = "average-precision" if is_rare_one and all(map(np.ptp, parts)) else "macro-f1"
    note = f"{share:.0%} of the training nodes are of one class, so the metric is {metric}"
    return with_notes(replace(dataset, metric=metric), note)


def has_label(dataset: Dataset) -> np.ndarray:
    """A mask of the nodes that have a label."""
    assert dataset.labels is not None
    if dataset.labels.ndim == 2:
        return np.ones(dataset.num_nodes, bool)
    return dataset.labels != UNLABELLED


def with_split(
    dataset: Dataset,
    origin: object,
    name: str,
    parts: Sequence[np.ndarray],
    known: np.ndarray | None = None,
) -> Dataset:
    """Add a split from `parts`, the ids of its training, validation and test nodes.

    Nodes outside the mask `known` are left out. By default, those are the unlabelled ones.
    """
    known = has_label(dataset) if known is None else known
    taken = np.zeros(dataset.num_nodes, bool)
    split = []
    for part, listed in zip(NodeSplit._fields, parts, strict=True):
        check_node_ids(f"the {part} part of {origin}", listed, dataset.num_nodes)
        nodes = np.unique(listed).astype(np.int64)
        if taken[nodes].any():
            raise BadInput(f"{origin} puts node {nodes[taken[nodes]][0]} in two parts of the split")
        taken[nodes] = True
        split.append(nodes[known[nodes]])
        if len(split[-1]) == 0:
            raise BadInput(f"{origin}: the {part} split is empty; it needs a labelled node")
    if unlabelled := int(np.count_nonzero(taken & ~known)):
        note = f"left {counted(unlabelled, 'node')} without a label out of the split"
        dataset = with_notes(dataset, note)
    return replace(dataset, node_splits=dataset.node_splits | {name: NodeSplit(*split)})


def with_split_masks(dataset: Dataset, origin: object, masks: Sequence[np.ndarray]) -> Dataset:
    """Add the splits 0, 1, ... from training, validation and test masks with a row per split."""
    shape = (len(masks[0]), dataset.num_nodes)
    for part, mask in zip(NodeSplit._fields, masks, strict=True):
        if mask.shape != shape or len(mask) == 0 or not np.isin(mask, (0, 1)).all():
            raise BadInput(
                f"the {part} masks of {origin} should be true or false for each of "
                f"{counted(shape[1], 'node')} in {counted(shape[0], 'split')}, "
                f"and are {mask.dtype} of shape {mask.shape}"
            )
    for number, rows in enumerate(zip(*masks, strict=True)):
        parts = [np.flatnonzero(row) for row in rows]
        dataset = with_split(dataset, f"split {number} of {origin}", str(number), parts)
    return dataset


def with_random_split(
    dataset: Dataset, origin: object, known: np.ndarray | None = None, train_first: bool = False
) -> Dataset:
    """Add a seeded 60/20/20 split of the nodes in the mask `known`, by default the labelled ones.

    `train_first` takes the training nodes from the start of the shuffled order, not its end.
    """
    known = has_label(dataset) if known is None else known
    nodes = np.random.default_rng(0).permutation(np.flatnonzero(known))
    held = max(1, round(_RANDOM_SHARE * len(nodes)))
    valid, test, train = np.split(nodes, [held, 2 * held])
    if train_first:
        train, valid, test = np.split(nodes, [len(nodes) * 3 // 5, len(nodes) * 4 // 5])
    dataset = with_split(dataset, origin, "random", (train, valid, test))
    return with_notes(dataset, "no split is given, so a seeded 60/20/20 one was made")
