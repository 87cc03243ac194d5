"""Graphs in memory: a DGL graph, a PyG `Data`, a SciPy matrix, or a mapping of arrays.

Neither DGL nor PyG is imported; their objects are known by their attributes.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse

from bench.data import assemble
from bench.data.dataset import Dataset, NodeSplit
from bench.data.memory import require_memory
from bench.errors import BadInput, unknown

_KEYS = ("name", "edges", "adjacency", "num_nodes", "features", "labels", *NodeSplit._fields)
# What DGL's `ndata` and PyG's `Data` call each array.
_ALIASES = {
    "features": ("x", "feat", "feats", "feature", "features"),
    "labels": ("y", "label", "labels"),
    "train": ("train_mask",),
    "valid": ("val_mask", "valid_mask"),
    "test": ("test_mask",),
}


def read_object(source: Any) -> tuple[str, Dataset]:
    """The name that the results will carry, and the dataset."""
    given = {key: value for key, value in as_mapping(source).items() if value is not None}
    for key in given.keys() - _KEYS:
        raise unknown("dataset key", str(key), _KEYS)
    name = str(given.pop("name", "in-memory"))
    if not re.fullmatch(r"\w[\w. -]*", name):
        raise BadInput(f"the dataset name {name!r} names a folder; use letters, digits, - and _")
    arrays = {key: as_array(key, value) for key, value in given.items()}

    dataset = _graph(arrays)
    if "features" in arrays:
        dataset = assemble.with_features(dataset, "`features`", arrays["features"])
    given_parts = [part for part in NodeSplit._fields if part in arrays]
    if "labels" not in arrays:
        if given_parts:
            raise BadInput("the dataset has a split of its nodes but no `labels`")
        return name, dataset
    dataset = assemble.with_labels(dataset, "`labels`", arrays["labels"])
    if not given_parts:
        return name, assemble.with_random_split(dataset, "the dataset")
    if masks := _several_masks(arrays, dataset.num_nodes):
        return name, assemble.with_split_masks(dataset, "the dataset", masks)
    parts = [node_ids(part, arrays.get(part), dataset.num_nodes) for part in NodeSplit._fields]
    return name, assemble.with_split(dataset, "the dataset", "given", parts)


def as_mapping(source: Any) -> Mapping[str, Any]:
    if scipy.sparse.issparse(source):
        return {"adjacency": source}
    if hasattr(source, "ndata"):
        if not source.is_homogeneous:
            raise BadInput("the DGL graph has several types of nodes or edges; give one of each")
        ends, num_nodes, find = source.edges(), source.num_nodes(), source.ndata.get
    elif getattr(source, "edge_index", None) is not None:
        ends, num_nodes = source.edge_index, getattr(source, "num_nodes", None)

        def find(name: str) -> Any:
            return getattr(source, name, None)

    elif isinstance(source, Mapping):
        return source
    else:
        raise BadInput(
            f"a {type(source).__name__} is not a dataset; give a name, a path, a DGL graph, a PyG "
            "Data with edge_index, a SciPy matrix, or a dict of arrays"
        )
    arrays = {
        key: next((value for value in map(find, names) if value is not None), None)
        for key, names in _ALIASES.items()
    }
    edges = np.stack([as_array("edges", end) for end in ends], axis=1)
    return arrays | {"edges": edges, "num_nodes": num_nodes}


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


def _graph(arrays: dict[str, Any]) -> Dataset:
    if ("edges" in arrays) == ("adjacency" in arrays):
        raise BadInput("the dataset needs either `edges` or `adjacency`")
    if "adjacency" in arrays:
        return assemble.from_adjacency("`adjacency`", arrays["adjacency"])
    edges = arrays["edges"]
    if scipy.sparse.issparse(edges) or edges.ndim != 2 or 2 not in edges.shape:
        raise BadInput("`edges` should have shape (E, 2) or (2, E); a matrix is `adjacency`")
    sources, targets = edges.T if edges.shape[1] == 2 else edges
    rows = (arrays[k].shape[0] for k in ("labels", "features") if k in arrays and arrays[k].ndim)
    highest = int(edges.max(initial=0)) if edges.dtype.kind in "iu" else 0
    num_nodes = int(arrays.get("num_nodes", next(rows, highest + 1)))
    require_memory("the dataset", num_nodes, len(sources))
    return assemble.from_edges("`edges`", sources, targets, num_nodes)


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
