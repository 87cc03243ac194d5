"""DGL's Reddit download, which is also PyG's `Reddit`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.data.assemble import with_features, with_labels, with_roles, with_split
from bench.data.dataset import Dataset
from bench.data.readers.matrix_files import array_roles, member_shape, open_arrays, read_adjacency

_TRAIN, _VALID, _TEST = 1, 2, 3
_ROLES = {"feature": "feature", "label": "label", "node_types": "split"}


def read(paths: dict[str, Path]) -> Dataset:
    data = paths["data"]
    dataset = read_adjacency(paths["graph"], member_shape(data, "feature")[-1])
    if "self_loop" in paths["graph"].name and dataset.listed_edges:
        # The same graph, so it should match the same card.
        dataset = replace(dataset, listed_edges=dataset.listed_edges - dataset.num_nodes)
    with open_arrays(data) as arrays:
        dataset = with_roles(dataset, *array_roles(data, arrays, _ROLES))
        dataset = with_features(dataset, data, arrays["feature"])
        dataset = with_labels(dataset, data, arrays["label"])
        roles = arrays["node_types"]
    parts = [np.flatnonzero(roles == role) for role in (_TRAIN, _VALID, _TEST)]
    return replace(with_split(dataset, data, "official", parts), metric="micro-f1")
