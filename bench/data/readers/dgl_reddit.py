"""DGL's Reddit download, which is also PyG's `Reddit`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.data.assemble import with_features, with_labels, with_split
from bench.data.dataset import Dataset
from bench.data.readers.damage import reading
from bench.data.readers.numpy_files import member_shape, read_adjacency

_TRAIN, _VALID, _TEST = 1, 2, 3


def read(paths: dict[str, Path]) -> Dataset:
    data = paths["data"]
    dataset = read_adjacency(paths["graph"], member_shape(data, "feature")[-1])
    if "self_loop" in paths["graph"].name and dataset.listed_edges:
        # The same graph, so it should match the same card.
        dataset = replace(dataset, listed_edges=dataset.listed_edges - dataset.num_nodes)
    with reading(data), np.load(data) as arrays:
        dataset = with_features(dataset, data, arrays["feature"])
        dataset = with_labels(dataset, data, arrays["label"])
        roles = arrays["node_types"]
    parts = [np.flatnonzero(roles == role) for role in (_TRAIN, _VALID, _TEST)]
    return replace(with_split(dataset, data, "official", parts), metric="micro-f1")
