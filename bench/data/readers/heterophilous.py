"""One `.npz` of the heterophilous graphs (Platonov et al. 2023), with its numbered splits."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.data.assemble import with_features, with_labels, with_roles, with_split_masks
from bench.data.dataset import Dataset
from bench.data.edge_lists import from_edges
from bench.data.memory import require_memory
from bench.data.readers.matrix_files import array_roles, member_shape, open_arrays
from bench.errors import BadInput

_MASKS = dict.fromkeys(("train_masks", "val_masks", "test_masks"), "mask")
_ROLES = {"edges": "edges", "node_features": "feature", "node_labels": "label", **_MASKS}


def read(paths: dict[str, Path]) -> Dataset:
    path = paths["graph"]
    features, edges = member_shape(path, "node_features"), member_shape(path, "edges")
    if len(features) != 2 or edges[1:] != (2,):
        raise BadInput(
            f"{path} should hold a matrix node_features and edges of shape (E, 2), "
            f"and their shapes are {features} and {edges}"
        )
    require_memory(path, features[0], edges[0], features[1])
    with open_arrays(path) as arrays:
        sources, targets = arrays["edges"].T
        dataset = from_edges(path, sources, targets, features[0])
        dataset = with_features(dataset, path, arrays["node_features"])
        dataset = with_labels(dataset, path, arrays["node_labels"])
        masks = [np.atleast_2d(arrays[name]) for name in _MASKS]
        dataset = with_roles(dataset, *array_roles(path, arrays, _ROLES))
    dataset = with_split_masks(dataset, path, masks)
    return replace(dataset, metric="roc-auc") if dataset.num_classes == 2 else dataset
