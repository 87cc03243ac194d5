"""Planetoid's `ind.NAME.*` files (Yang, Cohen and Salakhutdinov 2016)."""

from itertools import chain
from pathlib import Path

import numpy as np

from bench.data.dataset import UNLABELLED, Dataset, NodeSplit
from bench.data.readers.pickles import read_pickle
from bench.kernels.edges import undirected_csr

_VALIDATION_NODES = 500


def read_planetoid(folder: Path) -> Dataset:
    stem = next(folder.glob("ind.*.graph")).with_suffix("")
    allx, ally, tx, ty, y, neighbours = (
        read_pickle(Path(f"{stem}.{part}")) for part in ("allx", "ally", "tx", "ty", "y", "graph")
    )
    test = np.loadtxt(f"{stem}.test.index", dtype=np.int64, ndmin=1)
    # CiteSeer's test range has gaps: nodes with edges but no features or label.
    num_nodes = max(len(neighbours), int(test.max()) + 1)

    features = np.zeros((num_nodes, allx.shape[1]), np.float32)
    labels = np.full(num_nodes, UNLABELLED)
    for nodes, rows, one_hot in ((np.arange(len(ally)), allx, ally), (test, tx, ty)):
        features[nodes] = rows.toarray()
        labels[nodes] = np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), UNLABELLED)

    sources = np.repeat(list(neighbours), list(map(len, neighbours.values())))
    targets = np.fromiter(chain.from_iterable(neighbours.values()), np.int64)
    valid = np.arange(len(y), len(y) + _VALIDATION_NODES)
    rest = np.setdiff1d(np.flatnonzero(labels != UNLABELLED), np.concatenate([valid, test]))
    splits = {
        "full": NodeSplit(rest, valid, np.sort(test)),
        "public": NodeSplit(np.arange(len(y)), valid, np.sort(test)),
    }
    return Dataset(*undirected_csr(sources, targets, num_nodes), features, labels, splits)
