"""Graphs in memory: a dict of arrays, or what `library_graphs` makes one of."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import scipy.sparse

from bench.config.settings import Direction
from bench.data import assemble
from bench.data.dataset import Dataset, NodeSplit
from bench.data.edge_lists import EdgeColumns, with_adjacency, with_edges
from bench.data.memory import require_memory
from bench.data.node_types import Relation, join_types
from bench.data.readers.library_graphs import (
    OF_NODES,
    OF_PYG_EDGES,
    as_arrays,
    as_mapping,
    has_types,
    pair_labels,
    typed_mappings,
)
from bench.errors import BadInput, unknown

_KEYS = ("name", "edges", "adjacency", "num_nodes", "direction", *OF_NODES, *OF_PYG_EDGES)
_PARTS = {"train": 0, "val": 1, "valid": 1, "test": 2, "0": 0, "1": 1, "2": 2}


def read_object(source: Any) -> tuple[str, Dataset]:
    """Read a graph in memory. Returns the name that its results will carry, and the dataset."""
    if has_types(source):
        return "in-memory", replace(read_typed(*typed_mappings(source)), direction="directed")
    given = {key: value for key, value in as_mapping(source).items() if value is not None}
    for key in given.keys() - _KEYS:
        raise unknown("dataset key", str(key), _KEYS)
    name, direction = str(given.pop("name", "in-memory")), given.pop("direction", None)
    if not re.fullmatch(r"\w[\w. -]*", name):
        raise BadInput(f"the dataset name {name!r} names a folder; use letters, digits, - and _")
    if direction not in (None, *get_args(Direction)):
        raise unknown("direction", str(direction), get_args(Direction))
    arrays = as_arrays(given)
    if ("edges" in arrays) == ("adjacency" in arrays):
        raise BadInput("the dataset needs either `edges` or `adjacency`")
    if "adjacency" in arrays:
        for key in arrays.keys() & OF_PYG_EDGES:
            raise BadInput(f"`{key}` follows the rows of `edges`, and cannot go with `adjacency`")
        matrix = arrays["adjacency"]
        count = matrix.shape[0] if matrix.ndim else 1
        require_memory("`adjacency`", count)
        graph = with_adjacency(assemble.without_edges("`adjacency`", count), "`adjacency`", matrix)
    else:
        graph = _graph(arrays)
    return name, replace(_with_node_data(graph, arrays), direction=direction)


def read_typed(stores: Mapping[str, Any], edges: Mapping[Any, Any]) -> Dataset:
    """Read a typed graph from a dict of arrays for each type of node, and one for each relation."""
    nodes, relations = {}, []
    for (start, name, end), given in edges.items():
        columns, kinds = _edge_columns(as_arrays(given), len(given["edges"]))
        sources, targets = given["edges"].T
        relations.append(Relation(start, name, end, sources, targets, columns, kinds))
    ends = [(r.source, r.sources) for r in relations] + [(r.target, r.targets) for r in relations]
    for node_type in dict.fromkeys([*stores, *(node_type for node_type, _ in ends)]):
        arrays = as_arrays(stores.get(node_type, {}))
        ids = np.concatenate(
            [np.zeros(1, int), *(ids for owner, ids in ends if owner == node_type)]
        )
        try:
            nodes[node_type] = _with_node_data(
                assemble.without_edges("it", _count_nodes(arrays, ids)), arrays
            )
        except BadInput as error:
            raise type(error)(f"the node type {node_type}: {error}") from None
    return join_types("the graph", nodes, relations)


def _count_nodes(arrays: dict[str, Any], ids: np.ndarray) -> int:
    """`num_nodes` if given, else the rows of the labels or features, else the highest id + 1."""
    rows = (arrays[k].shape[0] for k in ("labels", "features") if k in arrays and arrays[k].ndim)
    highest = int(ids.max(initial=0)) if ids.dtype.kind in "iu" else 0
    return int(arrays.get("num_nodes", next(rows, highest + 1)))


def _graph(arrays: dict[str, Any]) -> Dataset:
    edges = arrays["edges"]
    if scipy.sparse.issparse(edges) or edges.ndim != 2 or 2 not in edges.shape:
        raise BadInput("`edges` should have shape (E, 2) or (2, E); a matrix is `adjacency`")
    sources, targets = edges.T if edges.shape[1] == 2 else edges
    num_nodes = _count_nodes(arrays, edges)
    require_memory("the dataset", num_nodes, len(sources))
    columns = _edge_columns(arrays, len(sources))
    return with_edges(
        assemble.without_edges("`edges`", num_nodes), "`edges`", sources, targets, *columns
    )


def _edge_columns(arrays: dict[str, Any], count: int) -> tuple[EdgeColumns, list[str]]:
    """Check the arrays that have a row per edge. Returns them, and the relations' names."""
    given = {key: arrays[key] for key in OF_PYG_EDGES if key in arrays}
    for key, array in given.items():
        if array.shape[:1] != (count,) or (key != "edge_features" and array.size != count):
            raise BadInput(
                f"`{key}` has shape {array.shape}, and there are {assemble.counted(count, 'edge')}"
            )
        if key in ("weights", "edge_features") and array.dtype.kind not in "biuf":
            raise BadInput(f"`{key}` should hold numbers, not {array.dtype}")
    columns, names = EdgeColumns(), np.empty(0)
    if count == 0:
        return columns, []
    if "weights" in given:
        columns = columns._replace(weights=given["weights"].ravel().astype(np.float32))
    if "edge_types" in given:
        names, types = np.unique(given["edge_types"].ravel(), return_inverse=True)
        columns = columns._replace(types=types)
    if "edge_features" in given:
        columns = columns._replace(
            attributes=given["edge_features"].reshape(count, -1).astype(np.float32)
        )
    if "edge_labels" in given:
        if (labels := pair_labels(given["edge_labels"], count)) is None:
            raise BadInput("`edge_labels` should be 1 for an edge and 0 for a pair that is none")
        columns = columns._replace(is_edge=labels > 0)
    if "edge_split" in given:
        words, codes = np.unique(given["edge_split"].ravel().astype(str), return_inverse=True)
        for word in set(words) - _PARTS.keys():
            raise BadInput(
                f"`edge_split` holds {str(word)!r}; use train, valid and test, or 0, 1 and 2"
            )
        columns = columns._replace(parts=np.array([_PARTS[word] for word in words], np.int8)[codes])
    return columns, list(map(str, names))


def _with_node_data(dataset: Dataset, arrays: dict[str, Any]) -> Dataset:
    if "features" in arrays:
        dataset = assemble.with_features(dataset, "`features`", arrays["features"])
    given_parts = [part for part in NodeSplit._fields if part in arrays]
    if "labels" not in arrays:
        if given_parts:
            raise BadInput("the dataset has a split of its nodes but no `labels`")
        return dataset
    dataset = assemble.with_labels(dataset, "`labels`", arrays["labels"])
    if not given_parts:
        return assemble.with_random_split(dataset, "the dataset")
    if masks := _several_masks(arrays, dataset.num_nodes):
        return assemble.with_split_masks(dataset, "the dataset", masks)
    parts = [node_ids(part, arrays.get(part), dataset.num_nodes) for part in NodeSplit._fields]
    return assemble.with_split(dataset, "the dataset", "given", parts)


def _several_masks(arrays: dict[str, Any], num_nodes: int) -> list[np.ndarray]:
    """The three parts' masks with a row per split, or [] unless there are several splits.

    PyG and DGL have a column per split. A part with a single mask uses it for every split.
    """
    masks = [arrays.get(part, np.empty(0)) for part in NodeSplit._fields]
    if any(num_nodes not in mask.shape for mask in masks):
        return []
    masks = [np.atleast_2d(mask.T if len(mask) == num_nodes else mask) for mask in masks]
    count = max(map(len, masks))
    return [m.repeat(count, axis=0) if len(m) == 1 else m for m in masks] if count > 1 else []


def node_ids(part: str, nodes: np.ndarray | None, num_nodes: int) -> np.ndarray:
    """The ids of one part of a split, which is given as ids or as a mask."""
    if nodes is None:
        raise BadInput(f"the split lacks its `{part}` nodes; give all three parts, or none")
    if nodes.ndim == 2 and nodes.shape[1] == 1:
        nodes = nodes[:, 0]
    if nodes.ndim != 1:
        raise BadInput(f"`{part}` has shape {nodes.shape}; give one mask, or one list of ids")
    # DGL keeps some masks as integers. So many ids, all 0 or 1, would make no sense.
    if nodes.dtype == bool or (len(nodes) == num_nodes > 2 and np.isin(nodes, (0, 1)).all()):
        if len(nodes) != num_nodes:
            raise BadInput(f"the mask `{part}` has {len(nodes):,} entries for {num_nodes:,} nodes")
        return np.flatnonzero(nodes)
    return nodes
