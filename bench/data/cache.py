"""Datasets as folders of .npy files, written once and memory-mapped by every run."""

import hashlib
import json
import math
import os
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from scipy.sparse import csr_array, issparse

from bench.data.dataset import Adjacency, Dataset, EdgeSplit, Names, NodeSplit, Role
from bench.graph.sparse import Table, dense, row_chunks

_SPARSE_PARTS = ("data", "indices", "indptr", "shape")
# Up to so many cells a sparse table is hashed with its zeros, as stored fingerprints were.
_HASHED_AS_DENSE = 1 << 29


def cache_root() -> Path:
    return Path(os.environ.get("YOSO_BENCH_CACHE") or user_cache_path("yoso-bench")).resolve()


def map_array(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))


def write_features(features: Table, folder: Path) -> None:
    if not issparse(features):
        np.save(folder / "features.npy", features)
        return
    for name, array in _sparse_arrays(features).items():
        np.save(folder / f"{name}.npy", array)


def open_features(folder: Path) -> Table | None:
    if (folder / "features.npy").exists():
        return map_array(folder / "features.npy")
    if not (folder / "sparse-shape.npy").exists():
        return None
    *parts, shape = (map_array(folder / f"sparse-{part}.npy") for part in _SPARSE_PARTS)
    return csr_array(tuple(parts), tuple(shape.tolist()))


def _sparse_arrays(features: Table) -> dict[str, np.ndarray]:
    types = np.float32, np.int32, np.int32, np.int64
    return {
        f"sparse-{part}": np.ascontiguousarray(getattr(features, part), dtype)
        for part, dtype in zip(_SPARSE_PARTS, types, strict=True)
    }


def _named_arrays(dataset: Dataset) -> dict[str, np.ndarray]:
    """All but the features."""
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
    """A hash of the arrays: the same for the same graph, whichever files it came from."""
    arrays, features = _named_arrays(dataset), dataset.features
    if features is not None and issparse(features) and math.prod(features.shape) > _HASHED_AS_DENSE:
        arrays |= _sparse_arrays(features)
    elif features is not None:
        arrays["features"] = features
    digest = hashlib.sha256(b"by date" * dataset.split_by_date)
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        for part in row_chunks(array.shape[0], math.prod(array.shape[1:])):
            digest.update(np.ascontiguousarray(dense(array[part])).data)
    return digest.hexdigest()[:16]


def write_dataset(dataset: Dataset, folder: Path) -> None:
    for name, array in _named_arrays(dataset).items():
        np.save(folder / f"{name}.npy", array)
    if dataset.features is not None:
        write_features(dataset.features, folder)
    facts = {
        "fingerprint": fingerprint_of(dataset),
        "splits": list(dataset.node_splits),
        "metric": dataset.metric,
        "notes": dataset.notes,
        "listed_edges": dataset.listed_edges,
        "roles": dataset.roles,
        "split_by_date": dataset.split_by_date,
    }
    (folder / "dataset.json").write_text(json.dumps(facts))
    (folder / "names.json").write_text(json.dumps(dataset.names._asdict()))


def read_names(folder: Path) -> Names:
    """`open_dataset` leaves them out, as there may be millions, and training needs none."""
    return Names(**json.loads((folder / "names.json").read_text()))


def read_fingerprint(folder: Path) -> str:
    return json.loads((folder / "dataset.json").read_text())["fingerprint"]


def open_dataset(folder: Path) -> Dataset:
    facts = json.loads((folder / "dataset.json").read_text())
    arrays = {path.stem: map_array(path) for path in folder.glob("*.npy")}
    has_edge_split = "edges-valid" in arrays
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
        metric=facts["metric"],
        notes=tuple(facts["notes"]),
        listed_edges=facts["listed_edges"],
        roles=tuple(Role(*role) for role in facts["roles"]),
        split_by_date=facts["split_by_date"],
        train_edges=Adjacency(arrays["train-indptr"], arrays["train-indices"])
        if "train-indptr" in arrays
        else None,
    )
