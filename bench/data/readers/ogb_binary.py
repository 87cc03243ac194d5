"""OGB's node sets in NumPy's archives, as ogbn-papers100M is. No array is held twice."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from bench.data.assemble import check_node_ids, with_features, with_labels, with_roles, with_split
from bench.data.dataset import Dataset, NodeSplit
from bench.data.edge_lists import from_edges
from bench.data.file_kinds import array_names
from bench.data.memory import allocate, require_memory, require_table
from bench.data.readers.matrix_files import array_header, array_roles, member_shape, open_arrays
from bench.data.readers.ogb import read_part
from bench.errors import BadInput, reading
from bench.graph.features import row_chunks

_ROLES = dict.fromkeys(("edge_index", "num_nodes_list", "num_edges_list"), "edges")


def read(paths: dict[str, Path]) -> Dataset:
    path, folder = paths["data"], paths["test"].parent
    num_nodes, num_edges = (_count(path, f"num_{what}_list") for what in ("nodes", "edges"))
    if (shape := member_shape(path, "edge_index")) != (2, num_edges):
        raise BadInput(f"edge_index in {path} should have the shape (2, {num_edges}), not {shape}")
    require_memory(path, num_nodes, num_edges)
    if has_features := "node_feat" in array_names(path):
        rows, width, *_ = *member_shape(path, "node_feat"), 1, 1
        require_table(path, rows, width)

    sources, targets = _member(path, "edge_index", np.int32, num_nodes)
    dataset = from_edges(path, sources, targets, num_nodes)
    with open_arrays(paths["node-label"]) as arrays:
        dataset = with_labels(dataset, paths["node-label"], arrays["node_label"])
    parts = [read_part(paths[part]) for part in NodeSplit._fields]
    dataset = with_split(dataset, folder, "official", parts)
    if has_features:
        dataset = with_features(dataset, path, _member(path, "node_feat", np.float32))
    roles = array_roles(path, sorted(array_names(path)), _ROLES | {"node_feat": "features"})
    metric = "roc-auc" if dataset.metric == "micro-f1" else dataset.metric
    return with_roles(replace(dataset, metric=metric), *roles)


def _count(path: Path, name: str) -> int:
    if (shape := member_shape(path, name)) != (1,):
        raise BadInput(f"{name} in {path} should have one graph's count, and has the shape {shape}")
    return int(_member(path, name, np.int64)[0])


def _member(path: Path, name: str, dtype: Any, num_nodes: int | None = None) -> np.ndarray:
    """Unpack one array as `dtype`, in chunks. With `num_nodes`, check that it holds node ids."""
    with reading(path), ZipFile(path) as archive, archive.open(f"{name}.npy") as stream:
        shape, is_by_column, stored = array_header(stream)
        if stored.kind not in "biuf":
            raise BadInput(f"{name} in {path} should hold numbers, not {stored}")
        out = allocate(shape[::-1] if is_by_column else shape, dtype)
        flat = out.reshape(-1)
        for part in row_chunks(len(flat), 1, out):
            count = len(flat[part])
            values = np.frombuffer(stream.read(count * stored.itemsize), stored, count)
            if num_nodes is not None:  # before they are narrowed
                check_node_ids(f"{name} in {path}", values, num_nodes)
            with np.errstate(over="ignore"):
                flat[part] = values
        stream.read(1)  # at its end, the archive's checksum is compared
    return out.T if is_by_column else out
