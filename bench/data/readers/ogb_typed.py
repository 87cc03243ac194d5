"""The raw files of OGB's typed node sets, such as ogbn-mag, without the `ogb` package."""

import csv
import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.data import assemble
from bench.data.dataset import Dataset, NodeSplit
from bench.data.memory import require_memory
from bench.data.node_types import Relation, join_types
from bench.data.readers.ogb import read_exactly, read_part
from bench.errors import BadInput, reading


def read(paths: dict[str, Path]) -> Dataset:
    """Read the files. A key of `paths` is a job and then a type or relation: `edge a___to___b`."""
    root = paths["num-node-dict"].parents[1]
    with reading(paths["num-node-dict"]):
        types, counts = _rows(paths["num-node-dict"])[:2]
        sizes = dict(zip(types, map(int, counts), strict=True))
    require_memory(root, sum(sizes.values()))

    def needed(job: str, name: str, folder: str) -> Path:
        if f"{job} {name}" not in paths:
            raise BadInput(f"{root} lacks {folder}/{name}/{job}.csv.gz")
        return paths[f"{job} {name}"]

    nodes = {}
    for node_type, size in sizes.items():
        part = assemble.without_edges(f"the type {node_type} of {root}", size)
        if path := paths.get(f"node-feat {node_type}"):
            part = assemble.with_features(part, path, read_exactly(path, np.float32, size))
        if any(f"{name} {node_type}" in paths for name in NodeSplit._fields):
            path = needed("node-label", node_type, "raw/node-label")
            part = assemble.with_labels(part, path, read_exactly(path, np.float32, size))
            files = [needed(name, node_type, "split/*") for name in NodeSplit._fields]
            part = assemble.with_split(
                part, files[0].parent, "official", list(map(read_part, files))
            )
        nodes[node_type] = part
    if all(part.labels is None for part in nodes.values()):
        raise BadInput(f"{root} has no split of labelled nodes; OGB's typed link sets are not read")

    relations = []
    for triple in _rows(paths["triplet-type-list"]):
        if len(triple) != 3 or not sizes.keys() >= set(triple[::2]):
            raise BadInput(
                f"{paths['triplet-type-list']} names {','.join(triple)}, of unknown types"
            )
        count, path = (
            needed(job, "___".join(triple), "raw/relations") for job in ("num-edge-list", "edge")
        )
        edges = read_exactly(path, np.int32, int(read_exactly(count, np.int64, 1)[0, 0]))
        if edges.shape[1] != 2:
            raise BadInput(f"{path} should have two columns, and has {edges.shape[1]}")
        relations.append(Relation(triple[0], triple[1], triple[2], edges[:, 0], edges[:, 1]))
    # The files leave out the reverse relations, which OGB's examples add.
    return replace(join_types(root, nodes, relations), direction="both")


def _rows(path: Path) -> list[list[str]]:
    with reading(path), gzip.open(path, "rt", encoding="utf-8", newline="") as stream:
        return [row for row in csv.reader(stream) if row]
