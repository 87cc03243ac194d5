"""GraphBolt's OnDiskDataset: a metadata.yaml and the arrays that it names, with its first task."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.config.yaml_text import read_yaml
from bench.data.assemble import with_roles
from bench.data.dataset import Dataset, NodeSplit, Role
from bench.data.file_kinds import require_room
from bench.data.readers.library_graphs import OF_DGL_EDGES, OF_NODES
from bench.data.readers.matrix_files import read_matrix
from bench.data.readers.objects import read_object, read_typed
from bench.data.readers.pickles import read_torch_file
from bench.errors import BadInput, reading

Stores = dict[Any, dict[str, Any]]  # by type, which is None in a graph without any
_SETS = ("train_set", "validation_set", "test_set")


def read(paths: dict[str, Path]) -> Dataset:
    path, roles = paths["metadata"], list[Role]()

    def array(entry: Any, role: str) -> np.ndarray:
        file = path.parent / entry["path"]
        roles.append(Role(entry["path"], role, entry.get("name", "all")))
        return _read_array(file, entry["format"])

    with reading(f"{path} as GraphBolt's"):
        meta = read_yaml(path)
        if not meta.get("graph"):
            raise BadInput(f"{path} is GraphBolt's preprocessed copy; give the folder above it")
        nodes: Stores = {
            e.get("type"): {"num_nodes": int(e["num"])} for e in meta["graph"]["nodes"]
        }
        edges: Stores = {}
        for entry in meta["graph"]["edges"]:
            ends = array(entry, "edges")
            edges[entry.get("type")] = {"edges": ends if entry["format"] == "csv" else ends.T}
        for entry in meta.get("feature_data") or ():
            is_node = entry["domain"] == "node"
            store = (nodes if is_node else edges).get(entry.get("type"), {})
            aliases = OF_NODES if is_node else OF_DGL_EDGES
            key = next((key for key in aliases if entry["name"] in aliases[key]), "")
            if key in ("", *store) and not (
                is_node and _is_only_table(entry, meta["feature_data"])
            ):
                roles.append(Role(entry["path"], "ignored", entry["name"]))
            else:
                store[key or "features"] = array(entry, key or "features")
        for task in (meta.get("tasks") or [])[:1]:
            for part, name in enumerate(_SETS):
                for entry in task.get(name) or ():
                    role = f"{NodeSplit._fields[part]} set"
                    data = {item["name"]: array(item, role) for item in entry["data"]}
                    seeds = next(
                        data[k] for k in ("seeds", "seed_nodes", "node_pairs") if k in data
                    )
                    if seeds.ndim == 2 and seeds.shape[1] == 2:
                        _add_links(edges[entry.get("type")], part, seeds, data.get("labels"))
                    else:
                        _add_nodes(
                            nodes[entry.get("type")], part, seeds.ravel(), data.get("labels")
                        )
        if None in nodes:
            dataset = read_object(nodes[None] | edges[None])[1]
        else:
            dataset = read_typed(nodes, {tuple(key.split(":")): edges[key] for key in edges})
    return with_roles(replace(dataset, direction="directed"), *roles)


def _is_only_table(entry: Any, entries: list[Any]) -> bool:
    """Whether `entry` is its node type's only array apart from labels, and so its features."""
    of_type = [e for e in entries if (e["domain"], e.get("type")) == ("node", entry.get("type"))]
    return [e for e in of_type if e["name"] not in OF_NODES["labels"]] == [entry]


def _read_array(path: Path, format: str) -> np.ndarray:
    with reading(path):
        if format != "csv":
            return np.asarray(read_torch_file(path) if format == "torch" else read_matrix(path))
        require_room(path)
        return np.loadtxt(path, np.int64, delimiter=",", ndmin=2, encoding="utf-8-sig")


def _add_nodes(store: dict[str, Any], part: int, seeds: np.ndarray, labels: Any) -> None:
    """Record one part of a node task's split in `store`, with its labels."""
    store[NodeSplit._fields[part]] = np.array(seeds)
    if labels is not None:
        shape = store["num_nodes"], *labels.shape[1:]
        is_flags = labels.ndim == 2 and labels.shape[1] > 1
        store["labels"] = np.array(store.get("labels", np.full(shape, 0.0 if is_flags else np.nan)))
        store["labels"][seeds] = labels.reshape(len(seeds), *store["labels"].shape[1:])


def _add_links(store: dict[str, Any], part: int, pairs: np.ndarray, labels: Any) -> None:
    """Append one part of a link task to the edges. The graph already has its training edges."""
    labels = np.ones(len(pairs)) if labels is None else labels.ravel()
    count, kept = len(store["edges"]), (labels == 0) | (part > 0)
    store.setdefault("edge_labels", np.ones(count))
    store.setdefault("edge_split", np.zeros(count, int))
    new = {"edges": pairs[kept], "edge_labels": labels[kept], "edge_split": part, "weights": 1}
    for key, rows in store.items():
        added = np.broadcast_to(new.get(key, 0), (kept.sum(), *rows.shape[1:]))
        store[key] = np.concatenate([rows, added.astype(rows.dtype)])
