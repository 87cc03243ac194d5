"""Several types of node in one id space, each with columns of the features that are its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from bench.config.settings import Settings
from bench.data.assemble import check_node_ids, with_notes, without_edges
from bench.data.dataset import UNLABELLED, Dataset, Names, NodeSplit, NodeType
from bench.data.edge_lists import EdgeColumns, with_edges
from bench.data.memory import require_memory
from bench.data.scaling import default_scaling, fit_scaling, random_features, scaled
from bench.errors import BadInput
from bench.graph.features import Matrix, compact, dense, is_quicker_sparse

# The values that fill a column for a relation that lacks it.
_ABSENT = EdgeColumns(np.float32(1), np.int32(0), np.float32(0), np.True_, np.int8(0))  # type: ignore[arg-type]


class Relation(NamedTuple):
    """Edges from one type to another. Each type counts its ids from 0.

    `kinds` name the values of `columns.types`, if one list holds several relations.
    """

    source: str
    name: str
    target: str
    sources: np.ndarray
    targets: np.ndarray
    columns: EdgeColumns = EdgeColumns()
    kinds: Sequence[str] = ()


def join_types(
    origin: object, nodes: Mapping[str, Dataset], relations: Sequence[Relation]
) -> Dataset:
    """Join a dataset for each type of node, and the relations between them, into one dataset."""
    sizes = [part.num_nodes for part in nodes.values()]
    starts = dict(zip(nodes, np.cumsum([0, *sizes]).tolist(), strict=False))
    dataset = next(iter(nodes.values())) if len(nodes) == 1 else _join_nodes(origin, nodes, starts)
    ends: tuple[list[np.ndarray], ...] = [], []
    names: list[str] = []
    columns = []
    for relation in relations:
        sides = (relation.source, relation.sources), (relation.target, relation.targets)
        for side, (node_type, ids) in zip(ends, sides, strict=True):
            end = f"the {node_type} end of {relation.name} in {origin}"
            check_node_ids(end, ids, nodes[node_type].num_nodes)
            side.append(ids.astype(np.int32) + starts[node_type])
        types = (
            relation.columns.types if relation.kinds else np.zeros(len(relation.sources), np.int32)
        )
        columns.append(relation.columns._replace(types=np.asarray(types) + len(names)))
        names += [
            f"{relation.source} {name} {relation.target}"
            for name in relation.kinds or [relation.name]
        ]
    if not relations:
        raise BadInput(f"{origin} has no edges")
    joined = EdgeColumns(
        *(
            _join_column(parts, ends[0], absent)
            for *parts, absent in zip(*columns, _ABSENT, strict=True)
        )
    )
    return with_edges(dataset, origin, *map(np.concatenate, ends), joined, names)  # type: ignore[call-arg, arg-type]


def _join_column(
    parts: Sequence[np.ndarray | None], ends: Sequence[np.ndarray], absent: np.ndarray
) -> np.ndarray | None:
    """Concatenate one column over all relations, with `absent` for missing or narrower parts."""
    if not (given := [part for part in parts if part is not None]):
        return None
    shape = sum(map(len, ends)), *max(part.shape[1:] for part in given)
    joined, start = np.full(shape, absent), 0
    for part, ids in zip(parts, ends, strict=True):
        if part is not None:
            joined[start : start + len(ids), *map(slice, part.shape[1:])] = part
        start += len(ids)
    return joined


def _join_nodes(origin: object, nodes: Mapping[str, Dataset], starts: Mapping[str, int]) -> Dataset:
    """One dataset of all types' nodes, without edges. Only one type's labels are kept."""
    widths = [0 if part.features is None else part.features.shape[1] for part in nodes.values()]
    types = tuple(
        NodeType(name, part.num_nodes, width)
        for (name, part), width in zip(nodes.items(), widths, strict=True)
    )
    blocks = [
        (part.features, left)
        for part, left in zip(nodes.values(), np.cumsum([0, *widths]), strict=False)
    ]
    ids = [
        f"{name}:{node}"
        for name, part in nodes.items()
        for node in part.names.nodes or range(part.num_nodes)
    ]
    named = [
        n
        for part, w in zip(nodes.values(), widths, strict=True)
        for n in part.names.features or [""] * w
    ]
    dataset = replace(
        without_edges(origin, len(ids)),
        node_types=types,
        features=_block_table(origin, types, blocks, sum(widths)) if sum(widths) else None,
        names=Names(ids, features=named if any(named) else None),
        notes=tuple(f"{name}: {note}" for name, part in nodes.items() for note in part.notes),
        roles=tuple(role for part in nodes.values() for role in part.roles),
    )
    labelled = [name for name in nodes if nodes[name].labels is not None]
    if not labelled:
        return dataset
    # A type whose split was given is preferred.
    name = min(labelled, key=lambda name: "random" in nodes[name].node_splits)
    part, start = nodes[name], starts[name]
    assert part.labels is not None
    no_label = UNLABELLED if part.labels.ndim == 1 else 0
    labels = np.full((len(ids), *part.labels.shape[1:]), no_label, part.labels.dtype)
    labels[start : start + part.num_nodes] = part.labels
    splits = {
        key: NodeSplit(*(members + start for members in split))
        for key, split in part.node_splits.items()
    }
    dataset = replace(
        dataset,
        labels=labels,
        node_splits=splits,
        metric=part.metric,
        names=dataset.names._replace(classes=part.names.classes),
    )
    others = (
        f"the task is to classify {name}, so the labels of {other} are not used"
        for other in labelled
        if other != name
    )
    return with_notes(dataset, *others)


def _block_table(
    origin: object, types: Sequence[NodeType], blocks: Sequence[tuple[Matrix, int]], width: int
) -> Matrix:
    """Stack the types' features, each block starting at its given column, with zeros elsewhere."""
    shape = sum(node_type.size for node_type in types), width
    filled = sum(b.nnz if issparse(b) else np.count_nonzero(b) for b, _ in blocks if b is not None)
    if is_quicker_sparse(int(filled), shape):
        parts = []
        for node_type, (block, left) in zip(types, blocks, strict=True):
            empty = csr_array((node_type.size, 1), dtype=np.float32)
            rows = empty if block is None else csr_array(block)
            parts.append(
                csr_array((rows.data, rows.indices + left, rows.indptr), (node_type.size, width))
            )
        return compact(vstack(parts, "csr"))
    require_memory(origin, shape[0], features=width)
    table = np.zeros(shape, np.float32)
    for (rows, _), (block, left) in zip(type_ranges(types), blocks, strict=True):
        if block is not None:
            table[rows, left : left + block.shape[1]] = dense(block)
    return table


def type_ranges(types: Sequence[NodeType]) -> Iterator[tuple[slice, slice]]:
    """Each type's rows and columns of the features."""
    top = left = 0
    for node_type in types:
        yield slice(top, top + node_type.size), slice(left, left + node_type.width)
        top, left = top + node_type.size, left + node_type.width


def unreached_types(dataset: Dataset) -> list[str]:
    """The types of node that are the target of no edge."""
    if not dataset.node_types or dataset.edges is None:
        return []
    is_target = np.zeros(dataset.num_nodes, bool)
    is_target[dataset.edges.targets] = True
    ranges = zip(dataset.node_types, type_ranges(dataset.node_types), strict=True)
    return [node_type.name for node_type, (rows, _) in ranges if not is_target[rows].any()]


def typed_features(dataset: Dataset, settings: Settings) -> Matrix | None:
    """Each type's features scaled apart, and seeded random unit rows for the types that have none.

    A scaling is fitted to the type's training nodes, or to all of them if it has none.
    """
    types, blocks = dataset.node_types, list[tuple[Matrix, int]]()
    given_width = sum(node_type.width for node_type in types)
    featureless = 0 if settings.embeddings else sum(t.size for t in types if not t.width)
    require_memory("random_features", featureless, features=settings.random_features)
    random_rows = None
    if featureless:
        random_rows = scaled(random_features(featureless, settings.random_features), "l2", None)
    split = dataset.node_splits.get(str(settings.split)) if settings.task == "node" else None
    for node_type, (rows, columns) in zip(types, type_ranges(types), strict=True):
        if node_type.width:
            assert dataset.features is not None
            train = np.empty(0, int) if split is None else split.train - rows.start
            train = train[(train >= 0) & (train < node_type.size)]
            part = compact(dataset.features[rows, columns])
            blocks.append((_scale_type(part, settings.scaling, train), columns.start))
        elif random_rows is None:
            blocks.append((None, 0))
        else:
            blocks.append((random_rows[: node_type.size], given_width))
            random_rows = random_rows[node_type.size :]
    width = given_width + (settings.random_features if featureless else 0)
    return _block_table("the features", types, blocks, width) if width else None


def _scale_type(part: Matrix, asked: str, train: np.ndarray) -> Matrix:
    scaling = default_scaling(part) if asked == "auto" else asked
    fitted = fit_scaling(part, scaling, train if len(train) else np.arange(part.shape[0]))
    rows = scaled(part, scaling, fitted)
    if (asked, scaling) == ("auto", "standard"):
        # Shrink to about unit length, or this type would drown out the others.
        return rows / np.float32(part.shape[1] ** 0.5)
    return rows
