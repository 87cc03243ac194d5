"""The raw files of OGB's node and link sets (Hu et al. 2020), without the `ogb` package."""

import gzip
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from bench.data.assemble import (
    check_node_ids,
    counted,
    with_features,
    with_labels,
    with_notes,
    with_roles,
    with_split,
)
from bench.data.dataset import Dataset, EdgeSplit, NodeSplit
from bench.data.edge_lists import from_edges
from bench.data.file_kinds import check_width, open_bytes, require_room
from bench.data.memory import allocate, require_memory, require_table
from bench.data.readers.matrix_files import array_roles
from bench.data.readers.pickles import read_torch_file
from bench.errors import BadInput, reading
from bench.kernels.edges import find_edges

_BLOCK_BYTES = 1 << 22
# The files do not name their metric, but the split's folder tells ddi, collab and ppa apart.
_HITS_BY_SPLIT = {"target": "hits@20", "time": "hits@50"}
_RANKED_KEYS = ("source_node", "target_node", "target_node_neg")
_OTHER_HITS = "hits@100"


def read(paths: dict[str, Path]) -> Dataset:
    num_nodes, num_edges = (
        int(read_exactly(paths[f"num-{what}-list"], np.int64, 1)[0, 0]) for what in ("node", "edge")
    )
    width = _width(paths["node-feat"]) if "node-feat" in paths else 0
    # A pickled array passes through text and bytes on its way in.
    pickled = 3 * sum(path.stat().st_size for path in paths.values() if path.suffix == ".pt")
    require_memory(paths["edge"].parents[1], num_nodes, num_edges, extra=pickled)
    require_table(paths["edge"].parents[1], num_nodes, width)

    edges = read_exactly(paths["edge"], np.int32, num_edges)
    if edges.shape[1] != 2:
        raise BadInput(f"{paths['edge']} should have two columns, and has {edges.shape[1]}")
    dataset = from_edges(paths["edge"], edges[:, 0], edges[:, 1], num_nodes)
    del edges
    dataset = _with_official_split(dataset, paths)
    if width:
        features = read_exactly(paths["node-feat"], np.float32, num_nodes)
        dataset = with_features(dataset, paths["node-feat"], features)
    return dataset


def _with_official_split(dataset: Dataset, paths: dict[str, Path]) -> Dataset:
    if "split_dict" in paths:
        folder, parts = paths["split_dict"].parent, read_torch_file(paths["split_dict"])
    else:
        folder = paths["test"].parent
        parts = {part: read_part(paths[part]) for part in NodeSplit._fields if part in paths}
    with reading(folder):
        if isinstance(parts["test"], Mapping):
            return _with_edge_split(dataset, paths.get("split_dict") or paths["test"], parts)
        nodes = [np.asarray(parts[part]) for part in NodeSplit._fields]
    if "node-label" not in paths:
        raise BadInput(f"{folder.parents[1]} has a split of nodes but no raw/node-label.csv.gz")
    labels = read_exactly(paths["node-label"], np.float32, dataset.num_nodes)
    dataset = with_labels(dataset, paths["node-label"], labels)
    # OGB scores its one set with several labels a node, ogbn-proteins, by ROC-AUC.
    metric = "roc-auc" if dataset.metric == "micro-f1" else dataset.metric
    return replace(with_split(dataset, folder, "official", nodes), metric=metric)


def read_part(path: Path) -> Any:
    """One part of a split: the content of a `.pt` file, or the node ids in a table."""
    if path.suffix == ".pt":
        return read_torch_file(path)
    with reading(path):
        require_room(path)
    return np.concatenate([np.empty((0, 1), np.int64), *_blocks(path, np.int64)])


def _with_edge_split(dataset: Dataset, path: Path, parts: Mapping[str, Any]) -> Dataset:
    folder, ranked = path.parent, "target_node_neg" in parts["test"]
    arrays = {}
    for part in ("valid", "test"):
        held, origin = parts[part], f"the {part} part of {folder}"
        if ranked:
            edges = np.stack([held["source_node"], held["target_node"]], axis=1)
            negatives = held["target_node_neg"]
            fits = negatives.ndim == 2 and len(negatives) == len(edges)
        else:
            edges, negatives = held["edge"], held["edge_neg"]
            fits = negatives.shape[1:] == (2,)
        if not fits or edges.shape[1:] != (2,) or edges.size == 0 or negatives.size == 0:
            raise BadInput(
                f"{origin} has edges of shape {edges.shape} and negatives of {negatives.shape}"
            )
        for name, ids in ((part, edges), (f"{part}_negatives", negatives)):
            check_node_ids(origin, ids, dataset.num_nodes)
            arrays[name] = np.ascontiguousarray(ids, np.int64)
    metric = "mrr" if ranked else _HITS_BY_SPLIT.get(folder.name, _OTHER_HITS)
    dated = "year" in parts["test"] or (folder.name == "time" and not ranked)  # as ogbl-collab is
    dataset = replace(dataset, edge_split=EdgeSplit(**arrays), metric=metric, split_by_date=dated)
    used = dict.fromkeys(_RANKED_KEYS if ranked else ("edge", "edge_neg"), "held out")
    dataset = with_roles(dataset, *array_roles(path, parts["test"], used))
    held = np.concatenate([arrays["valid"], arrays["test"]])
    if count := np.count_nonzero(find_edges(dataset.indptr, dataset.indices, *held.T) >= 0):
        fate = "stay, being from earlier years" if dated else "are taken out for training"
        note = f"the graph's edges between {counted(int(count), 'held-out pair')} {fate}"
        dataset = with_notes(dataset, note)
    return dataset


def _width(path: Path) -> int:
    with reading(path), gzip.open(path) as stream:
        line = stream.readline(_BLOCK_BYTES)
    width = line.count(b",") + 1 if line else 0
    check_width(path, width)
    return width


def _blocks(path: Path, dtype: type[np.generic]) -> Iterator[np.ndarray]:
    """Yield a headerless table some rows at a time, so that its text is never held whole."""
    names = [str(column) for column in range(_width(path))]
    if not names:
        return
    types = dict.fromkeys(names, pa.from_numpy_dtype(dtype))
    missing = ["", "nan", "NaN"] if dtype is np.float32 else []
    with reading(path), open_bytes(path) as stream:
        for batch in csv.open_csv(
            stream,
            csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
            convert_options=csv.ConvertOptions(column_types=types, null_values=missing),
        ):
            yield np.stack([column.to_numpy(zero_copy_only=False) for column in batch.columns]).T


def read_exactly(path: Path, dtype: type[np.generic], rows: int) -> np.ndarray:
    """Read a headerless table, and refuse it unless it has exactly `rows` rows."""
    width = _width(path)
    with reading(path):
        table, filled = allocate((rows, width), dtype), 0
    for block in _blocks(path, dtype):
        if filled + len(block) > rows:
            raise BadInput(
                f"{path} has {filled + len(block):,} rows or more, and should have {rows:,}"
            )
        table[filled : filled + len(block)] = block
        filled += len(block)
    if filled != rows:
        raise BadInput(f"{path} has {filled:,} rows, and should have {rows:,}")
    return table
