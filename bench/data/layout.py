"""The copy of a problem's features that features=disk reads, with neighbours close together."""

import sys
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from bench.data.cache import cache_root, map_array
from bench.data.checksums import build_once
from bench.data.dataset import Dataset
from bench.errors import BadInput
from bench.kernels.clusters import propagate_labels
from bench.kernels.row_file import RowFile
from bench.loading.disk import Disk, DiskFeatures, write_in_order

_CLUSTER_SIZES = (16, 256, 4096)
_SWEEPS = 3
_ROWS = "features.rows"


def places_by_cluster(dataset: Dataset) -> np.ndarray:
    """Each node's row in the file: small clusters lie together, inside larger ones."""
    levels = [np.arange(dataset.num_nodes, dtype=np.int32)]
    for size in _CLUSTER_SIZES:
        levels.append(
            propagate_labels(dataset.indptr, dataset.indices, levels[-1], 0, size, _SWEEPS)
        )
    places = np.empty(dataset.num_nodes, np.int32)
    places[np.lexsort(levels[1:])] = levels[0]
    return places


def open_on_disk(
    folder: Path, dataset: Dataset, chunks: Callable[[], Iterator[np.ndarray]], cache_share: float
) -> DiskFeatures:
    """Open the features in `folder` for direct reads, writing them from `chunks` the first time.

    `folder` lies inside the dataset's own, beside the order of rows that all such tables share.
    """
    if sys.platform != "linux":
        raise BadInput("features=disk needs Linux, whose direct reads pass by the page cache")

    def write_places(to: Path) -> None:
        np.save(to / "places.npy", places_by_cluster(dataset))

    def write_rows(to: Path) -> None:
        first = next(rest := chunks())
        np.save(to / "width.npy", first.shape[1])
        file = RowFile((to / _ROWS).open("w+b", 0), first.shape[1], folder.parent)
        write_in_order(file, places, chain([first], rest))

    places = map_array(build_once(folder.with_name("layout"), write_places) / "places.npy")
    width = int(np.load(build_once(folder, write_rows) / "width.npy"))
    file = RowFile((folder / _ROWS).open("rb", 0), width, folder)
    return DiskFeatures(file, places, Disk(cache_root(), cache_share), False)
