"""Graphs in memory: DGL's and PyG's, with or without types, a SciPy matrix, or a dict of arrays.

Neither DGL nor PyG is imported; their objects are known by their attributes.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np
import scipy.sparse

from bench.config.settings import Direction
from bench.data import assemble
from bench.data.dataset import Dataset, NodeSplit
from bench.data.edge_lists import EdgeColumns, with_adjacency, with_edges
from bench.data.memory import require_memory
from bench.data.node_types import Relation, join_types
from bench.errors import BadInput, unknown

Find = Callable[[str], Any]

# What DGL's `ndata` and PyG's `Data` call each array.
_OF_NODES = {
    "features": ("x", "feat", "feats", "feature", "features"),
    "labels": ("y", "label", "labels"),
    "train": ("train_mask", "train_idx"),
    "valid": ("val_mask", "valid_mask", "val_idx", "valid_idx"),
    "test": ("test_mask", "test_idx"),
}
_OF_PYG_EDGES = {
    "weights": ("edge_weight", "weight"),
    "edge_types": ("edge_type",),
    "edge_features": ("edge_attr",),
    "edge_labels": ("edge_label",),
    "edge_split": ("edge_split",),
}
_OF_DGL_EDGES = {
    "weights": ("weight", "w", "edge_weight"),
    "edge_types": ("etype", "type", "edge_type", "_TYPE"),
    "edge_features": ("feat", "feature", "edge_attr"),
    "edge_labels": ("label",),
}
_KEYS = ("name", "edges", "adjacency", "num_nodes", "direction", *_OF_NODES, *_OF_PYG_EDGES)
_PARTS = {"train": 0, "val": 1, "valid": 1, "test": 2, "0": 0, "1": 1, "2": 2}


def read_object(source: Any) -> tuple[str, Dataset]:
    """The name that the results will carry, and the dataset."""
    if has_types(source):
        return "in-memory", replace(_read_typed(source), direction="directed")
    given = {key: value for key, value in as_mapping(source).items() if value is not None}
    for key in given.keys() - _KEYS:
        raise unknown("dataset key", str(key), _KEYS)
    name, direction = str(given.pop("name", "in-memory")), given.pop("direction", None)
    if not re.fullmatch(r"\w[\w. -]*", name):
        raise BadInput(f"the dataset name {name!r} names a folder; use letters, digits, - and _")
    if direction not in (None, *get_args(Direction)):
        raise unknown("direction", str(direction), get_args(Direction))
    arrays = _as_arrays(given)
    if ("edges" in arrays) == ("adjacency" in arrays):
        raise BadInput("the dataset needs either `edges` or `adjacency`")
    if "adjacency" in arrays:
        for key in arrays.keys() & _OF_PYG_EDGES:
            raise BadInput(f"`{key}` follows the rows of `edges`, and cannot go with `adjacency`")
        matrix = arrays["adjacency"]
        count = matrix.shape[0] if matrix.ndim else 1
        require_memory("`adjacency`", count)
        graph = with_adjacency(assemble.without_edges("`adjacency`", count), "`adjacency`", matrix)
    else:
        graph = _graph(arrays)
    return name, replace(_with_node_data(graph, arrays), direction=direction)


def has_types(source: Any) -> bool:
    """Whether it is a DGL heterograph or a PyG `HeteroData`."""
    if hasattr(source, "ndata"):
        return not source.is_homogeneous
    return hasattr(source, "metadata") and hasattr(source, "node_types")


def as_mapping(source: Any, with_pairs: bool = True) -> Mapping[str, Any]:
    """Without `with_pairs`, a `Data`'s labelled pairs are left out."""
    if scipy.sparse.issparse(source):
        return {"adjacency": source}
    if hasattr(source, "ndata"):
        nodes = _by_key(_OF_NODES, source.ndata.get) | {"num_nodes": source.num_nodes()}
        edges = _dgl_edges(source.edges(), source.edata.get, nodes["labels"] is not None)
    elif _attribute(source, "edge_index") is not None:
        nodes = _by_key(_OF_NODES, partial(_attribute, source))
        nodes["num_nodes"] = _attribute(source, "num_nodes")
        edges = _pyg_edges(source, nodes["labels"] is not None, with_pairs)
    elif isinstance(source, Mapping):
        return source
    else:
        raise BadInput(
            f"a {type(source).__name__} is not a dataset; give a name, a path, a DGL graph, a PyG "
            "Data with edge_index, a SciPy matrix, or a dict of arrays"
        )
    return nodes | edges | {"direction": "directed"}


def _attribute(store: Any, name: str) -> Any:
    return getattr(store, name, None)


def _by_key(aliases: Mapping[str, tuple[str, ...]], find: Find) -> dict[str, Any]:
    return {
        key: next((v for v in map(find, names) if v is not None), None)
        for key, names in aliases.items()
    }


def _pairs(ends: Any) -> np.ndarray:
    return np.stack([as_array("edges", end) for end in ends], axis=1)


def _pair_labels(labels: Any, count: int) -> np.ndarray | None:
    """None unless they are a 0 or a 1 for each pair, and not ratings or classes."""
    array = None if labels is None else as_array("edge_labels", labels)
    return (
        array.ravel()
        if array is not None and array.size == count and np.isin(array, (0, 1)).all()
        else None
    )


def _dgl_edges(ends: Any, find: Find, has_node_labels: bool) -> dict[str, Any]:
    """Beside labels of the nodes, an edge's label is another task's."""
    given = _by_key(_OF_DGL_EDGES, find) | {"edges": _pairs(ends)}
    labels = _pair_labels(given["edge_labels"], len(given["edges"]))
    given["edge_labels"] = None if has_node_labels else labels
    masks = _by_key(_OF_NODES, find)
    for part, key in ((1, "valid"), (2, "test")):
        if masks[key] is not None:
            given["edge_split"] = np.where(
                as_array(key, masks[key]), part, given.get("edge_split", 0)
            )
    return given


def _pyg_edges(store: Any, has_node_labels: bool, with_pairs: bool = True) -> dict[str, Any]:
    """The pairs of `edge_label_index` follow the edges, unless they are among them."""
    given = _by_key(_OF_PYG_EDGES, partial(_attribute, store)) | {"edges": _pairs(store.edge_index)}
    if _attribute(store, "edge_weight") is None and np.shape(given["weights"])[:1] != (
        len(given["edges"]),
    ):
        given["weights"] = None  # a `weight` may be the nodes'
    labels, edges = given.pop("edge_labels"), given.pop("edges")
    if (index := _attribute(store, "edge_label_index")) is None or not with_pairs:
        labels = _pair_labels(labels, len(edges)) if index is None and not has_node_labels else None
        return given | {"edges": edges, "edge_labels": labels}
    pairs = _pairs(index)
    if (
        labels := _pair_labels(np.ones(len(pairs)) if labels is None else labels, len(pairs))
    ) is None:
        return given | {"edges": edges}
    keys, known = (ends.astype(np.int64) @ [1 << 32, 1] for ends in (pairs, edges))
    is_new = (labels == 0) | ~np.isin(keys, known)
    for key, array in _as_arrays(given).items():
        added = np.full((is_new.sum(), *array.shape[1:]), key == "weights").astype(int)
        given[key] = np.concatenate([array, added.astype(array.dtype)])
    labels = np.concatenate([np.ones(len(edges)), labels[is_new]])
    return given | {"edges": np.concatenate([edges, pairs[is_new]]), "edge_labels": labels}


def _read_typed(source: Any) -> Dataset:
    is_dgl = hasattr(source, "ndata")
    if is_dgl:
        stores = {kind: _by_key(_OF_NODES, source.nodes[kind].data.get) for kind in source.ntypes}
        counts = {kind: source.num_nodes(kind) for kind in stores}
    else:
        stores = {kind: _by_key(_OF_NODES, source[kind].get) for kind in source.node_types}
        counts = {kind: source[kind].get("num_nodes") for kind in stores}
    is_labelled, edges = any(store["labels"] is not None for store in stores.values()), {}
    for triple in source.canonical_etypes if is_dgl else source.edge_types:
        if is_dgl:
            edges[triple] = _dgl_edges(
                source.edges(etype=triple), source.edges[triple].data.get, is_labelled
            )
        elif "edge_index" in source[triple]:
            edges[triple] = _pyg_edges(source[triple], is_labelled)
        else:
            raise BadInput(f"the relation {' '.join(triple)} has no edge_index")
    nodes = {}
    for kind in dict.fromkeys([*stores, *(kind for triple in edges for kind in triple[::2])]):
        arrays = _as_arrays(stores.get(kind, {}))
        ends = [
            given["edges"][:, side]
            for triple, given in edges.items()
            for side in (0, 1)
            if triple[2 * side] == kind
        ]
        count = counts.get(kind) or _count_nodes(arrays, np.concatenate([np.zeros(1, int), *ends]))
        try:
            nodes[kind] = _with_node_data(assemble.without_edges("it", count), arrays)
        except BadInput as error:
            raise type(error)(f"the node type {kind}: {error}") from None
    relations = []
    for (start, name, end), given in edges.items():
        columns, kinds = _edge_columns(_as_arrays(given), len(given["edges"]))
        sources, targets = given["edges"].T
        relations.append(Relation(start, name, end, sources, targets, columns, kinds))
    return join_types("the graph", nodes, relations)


def _as_arrays(given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: as_array(key, value) for key, value in given.items() if value is not None}


def as_array(key: str, value: Any) -> Any:
    if hasattr(value, "detach"):  # a tensor: on any device, maybe sparse or in half precision
        tensor = value.detach().cpu()
        if key == "features" and tensor.ndim == 2 and str(tensor.layout) != "torch.strided":
            entries = tensor.to_sparse_coo().coalesce()
            places = tuple(entries.indices().numpy())
            return scipy.sparse.coo_array((entries.values().float().numpy(), places), tensor.shape)
        tensor = tensor.to_dense()
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    try:
        return value if scipy.sparse.issparse(value) else np.asarray(value)
    except ValueError:
        raise BadInput(f"the rows of `{key}` differ in length") from None


def _count_nodes(arrays: dict[str, Any], ids: np.ndarray) -> int:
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
    """And the names of the relations."""
    given = {key: arrays[key] for key in _OF_PYG_EDGES if key in arrays}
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
        if (labels := _pair_labels(given["edge_labels"], count)) is None:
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
    """A row for each split, where PyG and DGL have a column. A single mask serves every split."""
    masks = [arrays.get(part, np.empty(0)) for part in NodeSplit._fields]
    if any(num_nodes not in mask.shape for mask in masks):
        return []
    masks = [np.atleast_2d(mask.T if len(mask) == num_nodes else mask) for mask in masks]
    count = max(map(len, masks))
    return [m.repeat(count, axis=0) if len(m) == 1 else m for m in masks] if count > 1 else []


def node_ids(part: str, nodes: np.ndarray | None, num_nodes: int) -> np.ndarray:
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
