"""Planetoid's `ind.NAME.*` files (Yang, Cohen and Salakhutdinov 2016)."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from bench.data.assemble import check_node_ids, with_features, with_labels, with_split
from bench.data.dataset import Dataset
from bench.data.edge_lists import from_undirected_edges
from bench.data.memory import require_memory
from bench.data.readers.matrix_files import checked
from bench.data.readers.pickles import read_pickle
from bench.errors import BadInput, reading

_VALIDATION_NODES = 500


def read(paths: dict[str, Path]) -> Dataset:
    with reading(paths["test.index"]):
        test = np.array(paths["test.index"].read_text(encoding="utf-8-sig").split(), np.int64)
    with reading(paths["graph"]):
        neighbours = read_pickle(paths["graph"])
        sources = np.repeat(list(neighbours), list(map(len, neighbours.values())))
        targets = np.fromiter(chain.from_iterable(neighbours.values()), np.int64)
    with reading(paths["y"]):
        public = len(read_pickle(paths["y"]))
    # CiteSeer's test range has gaps: nodes with edges but no features or label.
    num_nodes = max(len(neighbours), int(test.max(initial=0)) + 1)
    check_node_ids(paths["test.index"], test, num_nodes)
    features, labels = _place_rows(paths, test, num_nodes)

    graph = from_undirected_edges(paths["graph"], sources, targets, num_nodes)
    dataset = with_labels(with_features(graph, paths["allx"], features), paths["ally"], labels)
    valid = np.arange(public, public + _VALIDATION_NODES)
    rest = np.setdiff1d(np.flatnonzero(labels >= 0), np.concatenate([valid, test]))
    for name, train in (("full", rest), ("public", np.arange(public))):
        dataset = with_split(dataset, paths["y"].parent, name, (train, valid, test))
    return dataset


def _place_rows(paths: dict[str, Path], test: np.ndarray, num_nodes: int) -> tuple[Any, np.ndarray]:
    """The features and labels of all nodes, in the order of their ids.

    `allx` and `ally` describe the first nodes; row i of `tx` and `ty` is node `test[i]`.
    """
    allx, ally, tx, ty = (read_pickle(paths[part]) for part in ("allx", "ally", "tx", "ty"))
    with reading(paths["allx"]):
        first, width = np.arange(allx.shape[0]), allx.shape[1]
    require_memory(paths["allx"].parent, num_nodes)
    features = scipy.sparse.csr_array((num_nodes, width), dtype=np.float32)
    labels = np.full(num_nodes, np.nan)
    for nodes, x, y, rows, one_hot in (
        (first, "allx", "ally", allx, ally),
        (test, "tx", "ty", tx, ty),
    ):
        with reading(paths[x]):
            if rows.shape[0] != len(nodes):
                raise BadInput(
                    f"{paths[x]} has {rows.shape[0]:,} rows, "
                    f"and {paths['test.index'].name} lists {len(nodes):,} nodes"
                )
            entries = checked(rows).tocoo()
            places = nodes[entries.row], entries.col
            features += scipy.sparse.csr_array((entries.data, places), features.shape)
        with reading(paths[y]):
            labels[nodes] = np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), np.nan)
    return features, labels
