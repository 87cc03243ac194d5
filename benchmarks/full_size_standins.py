"""Synthetic graphs written in the publishers' file formats, as stand-ins for their downloads."""

import gzip
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pyarrow as pa
from pyarrow import csv

from bench.data.cards import Card, Generator, all_cards
from bench.data.dataset import Dataset
from bench.data.synthetic import generate
from bench.graph.graph import edge_list

_ROWS_AT_ONCE = 1 << 16
_DECIMALS = 2


@dataclass(frozen=True)
class StandIn:
    imitates: str
    generator: str
    split_folder: str = ""

    @property
    def real(self) -> Card:
        return all_cards()[self.imitates]

    def spec(self, scale: float) -> Generator:
        full = all_cards()[self.generator].generator
        sizes = {
            key: int(getattr(full, key) * scale) for key in ("nodes", "train", "valid", "test")
        }
        edges = min(int(full.edges * scale), sizes["nodes"] ** 2 // 50)
        return Generator(**full.model_dump() | sizes | {"edges": edges})

    def card(self, name: str, scale: float, url: str) -> dict:
        """At full size the real card's counts are checked, and its settings are used."""
        card = {
            "name": name,
            "description": f"Synthetic, in the file format of {self.imitates}",
            "format": self.real.format,
            "metric": self.real.metric,
            "synthetic": True,
            "downloads": [{"file": "stand-in.zip", "url": url}],
            "counts": {"nodes": self.spec(scale).nodes},
        }
        if scale == 1:
            card["counts"] = self.real.counts.model_dump(exclude_none=True)
            card["recipes_of"] = self.imitates
        return card

    def write(self, scale: float, archive: Path) -> None:
        dataset = generate(self.spec(scale), self.real.metric)
        with TemporaryDirectory(dir=archive.parent) as scratch:
            root = Path(scratch) / "files"
            root.mkdir()
            if self.real.format == "ogb":
                _write_ogb(dataset, root / "stand-in", self.split_folder)
            else:
                _write_dgl_reddit(dataset, root)
            partial = Path(scratch) / archive.name
            with ZipFile(partial, "w", compresslevel=1) as members:
                for path in sorted(root.rglob("*.*")):
                    packed = path.suffix == ".gz" or path.name == "reddit_graph.npz"
                    method = ZIP_STORED if packed else ZIP_DEFLATED
                    members.write(path, path.relative_to(root), method)
            partial.rename(archive)


STAND_INS = {
    "reddit": StandIn("reddit", "synthetic-reddit-dense"),
    "products": StandIn("ogbn-products", "synthetic-products", "sales_ranking"),
    "citation2": StandIn("ogbl-citation2", "synthetic-citation2", "time"),
}


def _write_dgl_reddit(dataset: Dataset, folder: Path) -> None:
    roles = np.zeros(dataset.num_nodes, np.int32)
    for role, nodes in enumerate(dataset.node_splits["random"], start=1):
        roles[nodes] = role
    nodes = np.arange(dataset.num_nodes, dtype=np.int32)
    np.savez(
        folder / "reddit_data.npz",
        feature=dataset.features.astype(np.float64),
        node_types=roles,
        node_ids=nodes,
        label=dataset.labels,
    )
    # What scipy.sparse.save_npz writes for a COO matrix, at a cheaper level of compression.
    matrix = {
        "row": np.repeat(nodes, np.diff(dataset.indptr)),
        "col": dataset.indices,
        "data": np.ones(len(dataset.indices), np.int64),
        "shape": np.array([dataset.num_nodes] * 2),
        "format": np.array(b"coo"),
    }
    with ZipFile(folder / "reddit_graph.npz", "w", ZIP_DEFLATED, compresslevel=1) as members:
        for name, array in matrix.items():
            with members.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.save(stream, array)


def _write_ogb(dataset: Dataset, folder: Path, split_name: str) -> None:
    raw, split = folder / "raw", folder / "split" / split_name
    raw.mkdir(parents=True)
    split.mkdir(parents=True)
    edges = edge_list(dataset.indptr, dataset.indices)
    _write_csv(raw / "edge.csv.gz", edges)
    _write_csv(raw / "num-node-list.csv.gz", np.array([dataset.num_nodes]))
    _write_csv(raw / "num-edge-list.csv.gz", np.array([len(edges)]))
    _write_csv(raw / "node-feat.csv.gz", dataset.features)
    if dataset.edge_split is None:
        _write_csv(raw / "node-label.csv.gz", dataset.labels)
        for part, nodes in dataset.node_splits["random"]._asdict().items():
            _write_csv(split / f"{part}.csv.gz", nodes)
        return

    import torch

    held = dataset.edge_split._asdict() | {"train": edges.astype(np.int64)}
    for part in ("train", "valid", "test"):
        arrays = dict(zip(("source_node", "target_node"), held[part].T.copy(), strict=True))
        if part != "train":
            arrays["target_node_neg"] = held[f"{part}_negatives"]
        torch.save(arrays, split / f"{part}.pt")


def _write_csv(path: Path, rows: np.ndarray) -> None:
    rows = rows.reshape(len(rows), -1)
    with gzip.open(path, "wb", compresslevel=1) as stream:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            columns = rows[start : start + _ROWS_AT_ONCE].round(_DECIMALS).T.copy()
            table = pa.table({str(index): column for index, column in enumerate(columns)})
            text = pa.BufferOutputStream()
            csv.write_csv(table, text, csv.WriteOptions(include_header=False))
            stream.write(text.getvalue())
