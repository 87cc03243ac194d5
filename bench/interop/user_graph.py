"""A graph as a user's own training loop sees it, with its features unscaled."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.data.assemble import check_node_ids
from bench.data.cache import open_dataset
from bench.data.dataset import Dataset, EdgeList, NodeSplit
from bench.data.load import load_dataset
from bench.data.readers.library_graphs import as_array, as_mapping, has_types
from bench.data.readers.objects import node_ids, read_object
from bench.errors import BadInput, unknown
from bench.graph.features import dense
from bench.kernels.tensors import as_tensor

_DGL_NAMES = {"x": "feat", "y": "label"}
_MASKS = ("train_mask", "val_mask", "test_mask")


class UserGraph:
    """The labels of a DGL graph or a PyG `Data` are passed on unread, so they may be anything."""

    def __init__(
        self, source: Any, data_root: Path | None, offline: bool, reads_edges: bool
    ) -> None:
        """Without `reads_edges`, the graph has no weights, types or attributes on its edges."""
        self.source = source
        is_object = hasattr(source, "ndata") or hasattr(source, "edge_index")
        self._is_library_object = is_object and not has_types(source)
        if self._is_library_object:
            given = as_mapping(source, with_pairs=False)
            keys = ["edges", "num_nodes", "features", "direction"]
            keys += ["weights", "edge_types", "edge_features"] * reads_edges
            self.dataset = read_object({key: given[key] for key in keys})[1]
            self._parts = {p: given[p] for p in NodeSplit._fields if given[p] is not None}
            return
        if isinstance(source, str | os.PathLike):
            stored = load_dataset(source, data_root, offline)
            self.dataset = replace(open_dataset(stored.folder), direction=stored.direction)
        else:
            self.dataset = read_object(source)[1]
        if not reads_edges:
            if self.dataset.node_types:
                raise BadInput(
                    "a graph with several types of node is loaded with format='bench' alone"
                )
            edges = self.dataset.edges and EdgeList(*self.dataset.edges[:2])
            self.dataset = replace(self.dataset, edges=edges, relations=())
        split = next(iter(self.dataset.node_splits.values()), None)
        self._parts = split._asdict() if split else {}
        self._columns = {} if reads_edges else _columns_of(self.dataset)

    def node_data(self, format: str) -> Mapping[str, Tensor]:
        """The tensors with a row for each node, looked up anew, as a user may add or delete one."""
        if hasattr(self.source, "ndata"):
            own = {name: table for name, table in self.source.ndata.items() if name != "_ID"}
        elif self._is_library_object:
            items = self.source.to_dict() if hasattr(self.source, "to_dict") else vars(self.source)
            own = {
                name: table
                for name, table in items.items()
                if isinstance(table, Tensor)
                and table.shape[:1] == (self.dataset.num_nodes,)
                and not name.startswith("edge_")
            }
        else:
            own = self._columns
        if (format == "dgl") == hasattr(self.source, "ndata"):
            return own
        names = _DGL_NAMES if format == "dgl" else {new: old for old, new in _DGL_NAMES.items()}
        return {names.get(name, name): table for name, table in own.items()}

    def select(self, nodes: Any) -> np.ndarray:
        """Distinct ids from ids, a mask, the name of a part of the split, or None for all."""
        count = self.dataset.num_nodes
        if isinstance(nodes, str):
            if nodes not in NodeSplit._fields:
                raise unknown("part of the split", nodes, NodeSplit._fields)
            if nodes not in self._parts and (self._parts or nodes != "train"):
                raise BadInput(f"the graph has no {nodes} nodes; give `nodes` as ids or a mask")
            nodes = self._parts.get(nodes)
        if nodes is None:
            return np.arange(count)
        ids = node_ids("nodes", as_array("nodes", nodes), count)
        check_node_ids("`nodes`", ids, count)
        if len(ids) == 0 or len(np.unique(ids)) < len(ids):
            raise BadInput("`nodes` should name at least one node, and none twice")
        return ids.astype(np.int64)


def _columns_of(dataset: Dataset) -> dict[str, Tensor]:
    columns = {}
    if dataset.features is not None:
        columns["x"] = as_tensor(dense(dataset.features))
    if dataset.labels is not None:
        columns["y"] = as_tensor(dataset.labels)
    for name, nodes in zip(_MASKS, next(iter(dataset.node_splits.values()), ()), strict=False):
        columns[name] = torch.zeros(dataset.num_nodes, dtype=torch.bool)
        columns[name][torch.tensor(nodes)] = True
    return columns
