"""Datasets as folders of .npy files, written once and memory-mapped by every run."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from bench.data.dataset import Adjacency, Dataset, EdgeSplit, Names, NodeSplit


def cache_root() -> Path:
    return Path(os.environ.get("YOSO_BENCH_CACHE") or user_cache_path("yoso-bench")).resolve()


def build_once(folder: Path, build: Callable[[Path], object]) -> Path:
    """Have `build` fill `folder` unless it exists. It appears whole or not at all."""
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                build(partial)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder


def map_array(path: Path) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))


def _named_arrays(dataset: Dataset) -> dict[str, np.ndarray]:
    arrays = {"indptr": dataset.indptr, "indices": dataset.indices}
    if dataset.features is not None:
        arrays["features"] = dataset.features
    if dataset.labels is not None:
        arrays["labels"] = dataset.labels
    for name, split in dataset.node_splits.items():
        arrays |= {f"nodes-{name}-{part}": ids for part, ids in split._asdict().items()}
    if dataset.edge_split is not None:
        arrays |= {f"edges-{part}": pairs for part, pairs in dataset.edge_split._asdict().items()}
    if dataset.train_edges is not None:
        arrays |= {f"train-{part}": ids for part, ids in dataset.train_edges._asdict().items()}
    return {name: np.ascontiguousarray(arrays[name]) for name in sorted(arrays)}


def fingerprint_of(dataset: Dataset) -> str:
    """A hash of the arrays: the same for the same graph, whichever files it came from."""
    digest = hashlib.sha256()
    for name, array in _named_arrays(dataset).items():
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()[:16]


def write_dataset(dataset: Dataset, folder: Path) -> None:
    for name, array in _named_arrays(dataset).items():
        np.save(folder / f"{name}.npy", array)
    facts = {
        "fingerprint": fingerprint_of(dataset),
        "splits": list(dataset.node_splits),
        "metric": dataset.metric,
        "notes": dataset.notes,
        "listed_edges": dataset.listed_edges,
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
        features=arrays.get("features"),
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
        listed_edges=facts.get("listed_edges"),
        train_edges=Adjacency(arrays["train-indptr"], arrays["train-indices"])
        if "train-indptr" in arrays
        else None,
    )
