"""GraphSAINT's folders (Zeng et al. 2020)."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.data.assemble import check_node_ids, with_features, with_labels, with_roles, with_split
from bench.data.dataset import Dataset
from bench.data.inductive import with_train_edges
from bench.data.readers.matrix_files import array_roles, read_adjacency, read_json, read_matrix
from bench.errors import BadInput, reading

_PARTS = dict.fromkeys(("tr", "va", "te"), "split")


def read(paths: dict[str, Path]) -> Dataset:
    features = read_matrix(paths["feats"]) if "feats" in paths else None
    dataset = read_adjacency(paths["adj_full"], 0 if features is None else features.shape[-1])
    if features is not None:
        dataset = with_features(dataset, paths["feats"], features)
    labels = _read_labels(paths["class_map"], dataset.num_nodes)
    dataset = with_labels(dataset, paths["class_map"], labels)
    with reading(paths["role"]):
        roles = read_json(paths["role"])
        parts = [np.array(roles[key]) for key in _PARTS]
    dataset = with_roles(dataset, *array_roles(paths["role"], roles, _PARTS))
    dataset = replace(with_split(dataset, paths["role"], "official", parts), metric="micro-f1")
    if path := paths.get("adj_train"):
        given = read_adjacency(path, 0)
        if given.num_nodes != dataset.num_nodes:
            raise BadInput(
                f"{path} has {given.num_nodes:,} nodes and should have all {dataset.num_nodes:,}; "
                "without that file, the edges between training nodes are used"
            )
        dataset = with_train_edges(dataset, path.name, given)
    return dataset


def _read_labels(path: Path, num_nodes: int) -> np.ndarray:
    """Read class_map.json, which maps node ids, in any order, to a class or a list of 0s and 1s."""
    with reading(path):
        classes = read_json(path)
        nodes = np.array(list(map(int, classes)), np.int64)
        values = np.array(list(classes.values()), np.float32)
    check_node_ids(path, nodes, num_nodes)
    if values.ndim > 1 and len(nodes) != num_nodes:
        raise BadInput(f"{path} has labels for {len(nodes):,} of the {num_nodes:,} nodes")
    labels = np.full((num_nodes, *values.shape[1:]), np.nan, np.float32)
    labels[nodes] = values
    return labels
