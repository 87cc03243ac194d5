"""Powers of P times a table, on the host, on disk or on the device.

P acts on each column alone, so a table too large for memory or for the device passes through in
panels of columns. The side is chosen by the graph and the kind of card, and never by what is free
at the moment, so all the methods of a comparison have the same.
"""

from collections.abc import Callable, Iterator
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from bench.graph.features import Matrix, dense
from bench.graph.graph import Graph
from bench.kernels.products import propagate
from bench.kernels.tensors import total_bytes
from bench.loading.disk import DiskFeatures

_NARROWEST = 16  # columns, which fill a cache line
_LEAST_PANEL = 1 << 24  # values
_GRAPH_SHARE, _PANEL_SHARE = 1 / 4, 1 / 16  # of the device's memory


def smooth_on_host(graph: Graph, values: Matrix, hops: int) -> np.ndarray:
    for _ in range(hops):
        values = propagate(graph, values)
    return dense(values)


def smooth_on_disk(graph: Graph, table: DiskFeatures, hops: int) -> DiskFeatures:
    """Three passes in the file's order, whatever the hops: into panels, through P, and back.

    A panel and its product take the memory of the table's cache, which is not in use yet.
    """
    (count, width), disk = table.shape, table._disk
    parts = list(panels(width, max(disk.cache_share * width / 2, _LEAST_PANEL / count)))
    step, order = parts[0].stop, table._order
    starts, file = count * np.arange(len(parts))[:, None], disk.scratch(count * len(parts), step)
    spans, first = [], 0
    for _, rows in table.pieces():
        tiles = np.zeros((len(parts), len(rows), step), np.float32)
        for tile, columns in zip(tiles, parts, strict=True):
            tile[:, : columns.stop - columns.start] = rows[:, columns]
        spans.append(np.arange(first, first := first + len(rows)))
        disk.transfer(file, (starts + spans[-1]).ravel(), tiles.reshape(-1, step), write=True)
    for start in starts:
        places, panel = start + np.arange(count), np.empty((count, step), np.float32)
        disk.transfer(file, places, panel, False, order)
        for _ in range(hops):
            panel = propagate(graph, panel)
        disk.transfer(file, places, panel, True, order)
    del panel
    out = table.like(width)
    for span in spans:
        rows = np.empty((len(span), len(parts) * step), np.float32)
        slots = np.arange(rows.size // step).reshape(len(span), -1).T.ravel()
        disk.transfer(file, (starts + span).ravel(), rows.reshape(-1, step), False, slots)
        out[order[span]] = rows[:, :width]
    return out


def panels(width: int, most: float) -> Iterator[slice]:
    """Even slices of the columns, of at most `most` unless that is under a cache line."""
    lines = ceil(width / _NARROWEST)
    step = _NARROWEST * ceil(lines / ceil(lines / max(1, most // _NARROWEST)))
    return (slice(start, min(start + step, width)) for start in range(0, width, step))


class FactoredP(NamedTuple):
    """P on a device as its edges and factors: 4 bytes an entry, or 8 with weights."""

    indptr: Tensor
    indices: Tensor
    row: Tensor
    column: Tensor
    weights: Tensor | None
    loops: bool

    @staticmethod
    def fits(graph: Graph, device: torch.device) -> bool:
        entries = len(graph.indices)
        size = 4 * entries * (1 + graph.weighted) + 4 * 3 * _NARROWEST * graph.num_nodes
        return 0 < entries < 2**31 and size <= _GRAPH_SHARE * total_bytes(device)

    @classmethod
    def of(cls, graph: Graph, put: Callable[[np.ndarray], Tensor]) -> "FactoredP":
        row, column, weights = graph.factors()
        arrays = graph.indptr.astype(np.int32), graph.indices, row[:, None], column[:, None]
        return cls(*map(put, arrays), put(weights) if graph.weighted else None, graph._P.loops)  # type: ignore[call-arg, arg-type]

    def panels(self, width: int) -> list[slice]:
        return list(panels(width, _PANEL_SHARE * total_bytes(self.row.device) / self.row.nbytes))

    def power_times(self, hops: int, rows: Tensor) -> Tensor:
        for _ in range(hops):
            scaled = rows * self.column
            rows = embedding_bag(
                self.indices,
                scaled.contiguous(),
                self.indptr,
                mode="sum",
                per_sample_weights=self.weights,
                include_last_offset=True,
            )
            rows = (rows.add_(scaled) if self.loops else rows).mul_(self.row)
        return rows
