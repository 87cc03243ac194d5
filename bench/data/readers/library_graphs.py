"""DGL's and PyG's graphs, with or without types, as the dicts of arrays that we read.

Neither library is imported; their objects are known by their attributes.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from bench.errors import BadInput

Arrays = dict[str, Any]
Find = Callable[[str], Any]

# What DGL's `ndata` and PyG's `Data` call each array.
OF_NODES = {
    "features": ("x", "feat", "feats", "feature", "features"),
    "labels": ("y", "label", "labels"),
    "train": ("train_mask", "train_idx"),
    "valid": ("val_mask", "valid_mask", "val_idx", "valid_idx"),
    "test": ("test_mask", "test_idx"),
}
OF_PYG_EDGES = {
    "weights": ("edge_weight", "weight"),
    "edge_types": ("edge_type",),
    "edge_features": ("edge_attr",),
    "edge_labels": ("edge_label",),
    "edge_split": ("edge_split",),
}
OF_DGL_EDGES = {
    "weights": ("weight", "w", "edge_weight"),
    "edge_types": ("etype", "type", "edge_type", "_TYPE"),
    "edge_features": ("feat", "feature", "edge_attr"),
    "edge_labels": ("label",),
}


def has_types(source: Any) -> bool:
    """Whether it is a DGL heterograph or a PyG `HeteroData`."""
    if hasattr(source, "ndata"):
        return not source.is_homogeneous
    return hasattr(source, "metadata") and hasattr(source, "node_types")


def as_mapping(source: Any, with_pairs: bool = True) -> Mapping[str, Any]:
    """A graph with one type of node, as a dict with the keys that `read_object` takes.

    Without `with_pairs`, a PyG `Data`'s labelled pairs are left out.
    """
    if scipy.sparse.issparse(source):
        return {"adjacency": source}
    if hasattr(source, "ndata"):
        nodes = _by_key(OF_NODES, source.ndata.get) | {"num_nodes": source.num_nodes()}
        edges = _dgl_edges(source.edges(), source.edata.get, nodes["labels"] is not None)
    elif _attribute(source, "edge_index") is not None:
        nodes = _by_key(OF_NODES, partial(_attribute, source))
        if not scipy.sparse.issparse(nodes["features"]):  # or PyG would guess it from the edges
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


def typed_mappings(source: Any) -> tuple[dict[str, Arrays], dict[tuple[str, str, str], Arrays]]:
    """`as_mapping` for each type of node, and for each relation."""
    if hasattr(source, "ndata"):
        nodes = {
            node_type: _by_key(OF_NODES, source.nodes[node_type].data.get)
            | {"num_nodes": source.num_nodes(node_type)}
            for node_type in source.ntypes
        }
    else:
        aliases = OF_NODES | {"num_nodes": ("num_nodes",)}
        nodes = {
            node_type: _by_key(aliases, source[node_type].get) for node_type in source.node_types
        }
    is_labelled = any(arrays["labels"] is not None for arrays in nodes.values())
    if hasattr(source, "ndata"):
        return nodes, {
            triple: _dgl_edges(
                source.edges(etype=triple), source.edges[triple].data.get, is_labelled
            )
            for triple in source.canonical_etypes
        }
    for triple in (triple for triple in source.edge_types if "edge_index" not in source[triple]):
        raise BadInput(f"the relation {' '.join(triple)} has no edge_index")
    return nodes, {triple: _pyg_edges(source[triple], is_labelled) for triple in source.edge_types}


def _attribute(store: Any, name: str) -> Any:
    return getattr(store, name, None)


def _by_key(aliases: Mapping[str, tuple[str, ...]], find: Find) -> dict[str, Any]:
    """For each key, the first value that `find` gives for one of its aliases, or None."""
    return {
        key: next((v for v in map(find, names) if v is not None), None)
        for key, names in aliases.items()
    }


def _pairs(ends: Any) -> np.ndarray:
    return np.stack([as_array("edges", end) for end in ends], axis=1)


def pair_labels(labels: Any, count: int) -> np.ndarray | None:
    """The labels as a flat array if they are a 0 or a 1 per pair. None for ratings or classes."""
    if labels is None or (array := as_array("edge_labels", labels)).size != count:
        return None
    return array.ravel() if np.isin(array, (0, 1)).all() else None


def _dgl_edges(ends: Any, find: Find, has_node_labels: bool) -> dict[str, Any]:
    """The edges of one DGL relation, with their arrays.

    If the nodes have labels, those of the edges are for another task, and are dropped.
    """
    given = _by_key(OF_DGL_EDGES, find) | {"edges": _pairs(ends)}
    labels = pair_labels(given["edge_labels"], len(given["edges"]))
    given["edge_labels"] = None if has_node_labels else labels
    masks = _by_key(OF_NODES, find)
    for part, key in ((1, "valid"), (2, "test")):
        if masks[key] is not None:
            given["edge_split"] = np.where(
                as_array(key, masks[key]), part, given.get("edge_split", 0)
            )
    return given


def _pyg_edges(store: Any, has_node_labels: bool, with_pairs: bool = True) -> dict[str, Any]:
    """The edges of one PyG store, with their arrays.

    The pairs of `edge_label_index` are appended, except the positive ones that are edges already.
    """
    given, edges = _by_key(OF_PYG_EDGES, partial(_attribute, store)), _pairs(store.edge_index)
    is_for_edges = np.shape(given["weights"])[:1] == (len(edges),)
    if _attribute(store, "edge_weight") is None and not is_for_edges:
        given["weights"] = None  # a `weight` may be the nodes'
    labels = given.pop("edge_labels")
    if (index := _attribute(store, "edge_label_index")) is None or not with_pairs:
        labels = pair_labels(labels, len(edges)) if index is None and not has_node_labels else None
        return given | {"edges": edges, "edge_labels": labels}
    pairs = _pairs(index)
    labels = pair_labels(np.ones(len(pairs)) if labels is None else labels, len(pairs))
    if labels is None:
        return given | {"edges": edges}
    keys, known = (ends.astype(np.int64) @ [1 << 32, 1] for ends in (pairs, edges))
    is_new = (labels == 0) | ~np.isin(keys, known)
    for key, array in as_arrays(given).items():
        added = np.full((is_new.sum(), *array.shape[1:]), 1 if key == "weights" else 0)
        given[key] = np.concatenate([array, added.astype(array.dtype)])
    labels = np.concatenate([np.ones(len(edges)), labels[is_new]])
    return given | {"edges": np.concatenate([edges, pairs[is_new]]), "edge_labels": labels}


def as_arrays(given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: as_array(key, value) for key, value in given.items() if value is not None}


def as_array(key: str, value: Any) -> Any:
    """A tensor or a list as a NumPy array. SciPy matrices and sparse features stay sparse."""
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
