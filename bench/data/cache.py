"""Datasets as folders of .npy files, written once and memory-mapped by every run."""

import hashlib
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path
from scipy.sparse import csr_array, issparse

from bench.data.dataset import (
    Adjacency,
    Dataset,
    EdgeList,
    EdgeSplit,
    Listed,
    Names,
    NodeSplit,
    NodeType,
    Pairs,
    Role,
)
from bench.graph.features import Matrix, dense, row_chunks

_SPARSE_PARTS = ("data", "indices", "indptr", "shape")
# A sparse table of up to this many cells is hashed as if dense, to match stored fingerprints.
_HASHED_AS_DENSE = 1 << 29
_PLAIN_FIELDS = ("metric", "listed_edges", "split_by_date", "one_way", "symmetric", "direction")


def cache_root() -> Path:
    return Path(os.environ.get("YOSO_BENCH_CACHE") or user_cache_path("yoso-bench")).resolve()


def map_array(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))


def write_features(features: Matrix, folder: Path) -> None:
    if not issparse(features):
        header = np.lib.format.header_data_from_array_1_0(features) | {"fortran_order": False}
        with (folder / "features.npy").open("wb") as stream:
            np.lib.format.write_array_header_1_0(stream, header)
            for part in row_chunks(*features.shape, features):
                stream.write(np.ascontiguousarray(features[part]).data)
        return
    for name, array in _sparse_arrays(features).items():
        np.save(folder / f"{name}.npy", array)


def open_features(folder: Path) -> Matrix | None:
    if (folder / "features.npy").exists():
        return map_array(folder / "features.npy")
    if not (folder / "sparse-shape.npy").exists():
        return None
    *parts, shape = (map_array(folder / f"sparse-{part}.npy") for part in _SPARSE_PARTS)
    return csr_array(tuple(parts), tuple(shape.tolist()))


def _sparse_arrays(features: Matrix) -> dict[str, np.ndarray]:
    types = np.float32, np.int32, np.int32, np.int64
    return {
        f"sparse-{part}": np.ascontiguousarray(getattr(features, part), dtype)
        for part, dtype in zip(_SPARSE_PARTS, types, strict=True)
    }


def _named_arrays(dataset: Dataset) -> dict[str, np.ndarray]:
    """The graph, labels and splits as arrays, by the names of their files."""
    arrays = {"indptr": dataset.indptr, "indices": dataset.indices}
    if dataset.labels is not None:
        arrays["labels"] = dataset.labels
    for name, split in dataset.node_splits.items():
        arrays |= {f"nodes-{name}-{part}": ids for part, ids in split._asdict().items()}
    if dataset.edge_split is not None:
        arrays |= {f"edges-{part}": pairs for part, pairs in dataset.edge_split._asdict().items()}
    if dataset.train_edges is not None:
        arrays |= {f"train-{part}": ids for part, ids in dataset.train_edges._asdict().items()}
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def fingerprint_of(dataset: Dataset) -> str:
    """A hash of the arrays: the same for the same graph, whichever files it came from.

    It leaves out what only some runs read: see `edge_details_hash`.
    """
    arrays, features, edges = _named_arrays(dataset), dataset.features, dataset.edges
    if edges and (edges.weights is not None or edges.types is not None):
        arrays["listed"] = _hash_of_rows(*edges[:4])
    if dataset.node_types:
        arrays["types"] = np.array([(t.size, t.width) for t in dataset.node_types])
    if features is not None and issparse(features) and math.prod(features.shape) > _HASHED_AS_DENSE:
        arrays |= _sparse_arrays(features)
    elif features is not None:
        arrays["features"] = features
    digest = hashlib.sha256(b"by date" if dataset.split_by_date else b"")
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        for part in row_chunks(array.shape[0], math.prod(array.shape[1:]), array):
            digest.update(np.ascontiguousarray(dense(array[part])).data)
    return digest.hexdigest()[:16]


def edge_details_hash(dataset: Dataset) -> str:
    """A hash of the edges' direction and attributes, and of the pairs that the user set apart."""
    hashes = [_hash_of_rows(*part).tobytes() for part in (dataset.edges, dataset.pairs) if part]
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:6]


def _hash_of_rows(*tables: Any) -> np.ndarray:
    """A hash of tables laid side by side, which does not depend on the order of the rows."""
    total, odd, half = np.zeros(1, np.uint64), np.uint64(0xD6E8FEB86659FD93), np.uint64(32)
    for part in row_chunks(len(tables[0]), 4):
        bits = np.zeros(len(tables[0][part]), np.uint64)
        for table in (table[part] for table in tables if table is not None):
            for column in table.reshape(len(bits), -1).T:
                bits = (bits + column.astype(np.float64).view(np.uint64) + odd) * odd
                bits = (bits ^ (bits >> half)) * odd
                bits ^= bits >> half
        total += bits.sum(keepdims=True)
    return total


def save_fields(folder: Path, prefix: str, named: Any) -> None:
    """Save each array of a named tuple as `PREFIX-FIELD.npy`. None saves nothing."""
    for name, array in named._asdict().items() if named else ():
        if isinstance(array, np.ndarray):
            np.save(folder / f"{prefix}-{name}.npy", np.ascontiguousarray(array))


def map_fields(folder: Path, prefix: str) -> dict[str, Any]:
    """Memory-map the arrays that `save_fields` wrote, by field."""
    return {
        path.stem.removeprefix(f"{prefix}-"): map_array(path)
        for path in folder.glob(f"{prefix}-*.npy")
    }


def write_dataset(dataset: Dataset, folder: Path) -> None:
    for name, array in _named_arrays(dataset).items():
        np.save(folder / f"{name}.npy", array)
    save_fields(folder, "listed", dataset.edges)
    save_fields(folder, "rows", dataset.listed)
    save_fields(folder, "pairs", dataset.pairs)
    for name in ("groups", "train_negatives"):
        if getattr(dataset, name) is not None:
            np.save(folder / f"{name}.npy", getattr(dataset, name))
    if dataset.features is not None:
        write_features(dataset.features, folder)
    facts = {
        "fingerprint": fingerprint_of(dataset),
        "details": edge_details_hash(dataset),
        "splits": list(dataset.node_splits),
        **{
            key: getattr(dataset, key)
            for key in (*_PLAIN_FIELDS, "notes", "roles", "relations", "node_types")
        },
    }
    (folder / "dataset.json").write_text(json.dumps(facts))
    (folder / "names.json").write_text(json.dumps(dataset.names._asdict()))


def read_names(folder: Path) -> Names:
    """The user's names for the nodes, classes and features.

    `open_dataset` leaves them out, as there may be millions, and training needs none.
    """
    return Names(**json.loads((folder / "names.json").read_text()))


def read_fingerprint(folder: Path) -> str:
    return json.loads((folder / "dataset.json").read_text())["fingerprint"]


def read_edge_details_hash(folder: Path) -> str:
    return json.loads((folder / "dataset.json").read_text())["details"]


def open_dataset(folder: Path) -> Dataset:
    facts = json.loads((folder / "dataset.json").read_text())
    arrays = {path.stem: map_array(path) for path in folder.glob("*.npy")}
    has_edge_split = "edges-valid" in arrays
    listed, rows, pairs = (map_fields(folder, prefix) for prefix in ("listed", "rows", "pairs"))
    return Dataset(
        indptr=arrays["indptr"],
        indices=arrays["indices"],
        features=open_features(folder),
        labels=arrays.get("labels"),
        node_splits={
            name: NodeSplit(*(arrays[f"nodes-{name}-{part}"] for part in NodeSplit._fields))
            for name in facts["splits"]
        },
        edge_split=EdgeSplit(*(arrays[f"edges-{part}"] for part in EdgeSplit._fields))
        if has_edge_split
        else None,
        **{key: facts[key] for key in _PLAIN_FIELDS},
        notes=tuple(facts["notes"]),
        roles=tuple(Role(*role) for role in facts["roles"]),
        relations=tuple(facts["relations"]),
        node_types=tuple(NodeType(*fields) for fields in facts["node_types"]),
        edges=EdgeList(**listed) if listed else None,
        listed=Listed(**rows) if rows else None,
        pairs=Pairs(**pairs) if pairs else None,
        groups=arrays.get("groups"),
        train_negatives=arrays.get("train_negatives"),
        train_edges=Adjacency(arrays["train-indptr"], arrays["train-indices"])
        if "train-indptr" in arrays
        else None,
    )
