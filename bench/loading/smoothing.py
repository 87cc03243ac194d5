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

from bench.graph.features import Matrix, row_chunks
from bench.graph.graph import Graph, read_only
from bench.kernels.panels import renumbered
from bench.kernels.products import power_times, propagate_dense
from bench.kernels.tensors import total_bytes
from bench.loading.disk import DiskFeatures

_NARROWEST = 16  # columns, which fill a cache line
_LEAST_PANEL = _PRODUCT = 1 << 24  # values: of a panel on disk, and of its product at once
_IN_PLACE = 1 << 32  # bytes
_GRAPH_SHARE, _PANEL_SHARE = 1 / 4, 1 / 16  # of the device's memory


def smooth_on_host(graph: Graph, values: Matrix, hops: int) -> np.ndarray:
    """P^hops `values`. A very large table is copied once and smoothed in place, in panels."""
    if (
        isinstance(values, np.ndarray)
        and values.nbytes >= _IN_PLACE
        and values.shape[1] > 2 * _NARROWEST
    ):
        out: np.ndarray = np.empty(values.shape, np.float32)
        for rows in row_chunks(len(out), out.shape[1], values):
            out[rows] = values[rows]
        for columns in panels(out.shape[1], out.shape[1] / 8):
            out[:, columns] = power_times(graph, np.ascontiguousarray(out[:, columns]), hops)
        return out
    return power_times(graph, values, hops)


def smooth_on_disk(graph: Graph, table: DiskFeatures, hops: int) -> DiskFeatures:
    """P^hops `table`, as a new table on disk.

    It makes one pass along the file into panels, one through P for each hop, and one back.

    A panel takes the memory of the table's cache, which is not in use yet. P is numbered as the
    file is, so that most of a node's neighbours are in the processor's cache.
    """
    (count, width), disk = table.shape, table._disk
    parts = list(panels(width, max(disk.cache_share * width, _LEAST_PANEL / count)))
    step, order = parts[0].stop, table._order
    starts, file = count * np.arange(len(parts))[:, None], disk.scratch(count * len(parts), step)

    def move_tiles(span: np.ndarray, rows: np.ndarray, write: bool) -> None:
        """Write whole rows to their parts in the panels, or read them from there."""
        slots = np.arange(rows.size // step).reshape(len(span), -1).T.ravel()
        disk.transfer(file, (starts + span).ravel(), rows.reshape(-1, step), write, slots)

    spans, first = [], 0
    for _, rows in table.pieces():
        spans.append(np.arange(first, first := first + len(rows)))
        if spare := len(parts) * step - width:
            rows = np.pad(rows, ((0, 0), (0, spare)))
        move_tiles(spans[-1], rows, write=True)

    p, panel = renumbered(graph, order), np.empty((count, step), np.float32)
    everyone, product = read_only(np.arange(count), np.int64), panel[: _PRODUCT // step].copy()
    for (start,) in np.repeat(starts, hops, axis=0):
        disk.transfer(file, start + everyone, panel, write=False)
        for nodes in np.split(everyone, range(len(product), count, len(product))):
            propagate_dense(*p, nodes, panel, product[: len(nodes)])
            disk.transfer(file, start + nodes, product[: len(nodes)], write=True)
    del p, panel, product

    out, rows = table.like(width), np.empty((len(spans[0]), len(parts) * step), np.float32)
    for span in spans:
        move_tiles(span, rows[: len(span)], write=False)
        out[order[span]] = rows[: len(span), :width]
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
