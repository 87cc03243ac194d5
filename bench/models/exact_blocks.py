"""How a layer gets whole neighbourhoods in evaluation: all at once, or a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.errors import ContractError
from bench.graph.batch import map_arrays
from bench.graph.features import Features, SomeFeatures
from bench.graph.graph import Graph
from bench.kernels.device_graph import DeviceGraph
from bench.kernels.edge_weights import with_details
from bench.kernels.neighbours import full_block
from bench.kernels.products import propagate
from bench.kernels.tensors import as_tensor
from bench.models.aggregate import DeviceBlock
from bench.models.linear import Aggregated
from bench.models.sparse_rows import SparseRows

Layer = Callable[[Any, Any], Tensor]
Aggregate = Callable[[Graph, np.ndarray, np.ndarray], np.ndarray]
Reweigh = Callable[[Tensor, Tensor], Tensor]
# From targets to their chunks, each with the layer's two arguments.
_Chunker = Callable[[np.ndarray], Iterator[tuple[np.ndarray, tuple[Any, Any]]]]
_ENTRIES_PER_ROW = 64  # a chunk of hubs has fewer rows
_HELD_VALUES = 1 << 25  # of a table on disk
_CACHED_ROWS = 1 << 12  # whose activations stay in a CPU's cache
_VALUE_COST, _EDGE_COST = 8, 32  # of a sparse feature and an edge, in dense features


class NotLocal(ContractError):
    """A node's row depends on which other nodes are in its block."""


class Blocks(ABC):
    """A way to run a layer on whole neighbourhoods.

    With `keeps_sparse`, sparse features reach the layer as they are.
    """

    takes_some = False  # whether a layer's input may lack the rows that no target needs

    def __init__(self, graph: Graph, device: torch.device, keeps_sparse: bool) -> None:
        self.graph, self.device, self._keeps_sparse = graph, device, keeps_sparse

    @abstractmethod
    def through(self, layer: Layer, h: Any, rows: np.ndarray, sources: np.ndarray) -> Any:
        """Run the layer for `rows`, and return its outputs in a form that can be the next `h`.

        `sources` hold the rows and their neighbours. Both are sorted.
        """

    def _moved(self, rows: Features) -> Any:
        if rows.is_sparse and self._keeps_sparse:
            return SparseRows.of(rows, self._put)
        return self._put(rows.dense())

    def _put(self, array: np.ndarray) -> Tensor:
        return as_tensor(array).to(self.device)

    def _block(self, nodes: np.ndarray) -> tuple[DeviceBlock, np.ndarray]:
        """The rows of P for `nodes`, without a transpose, and the ids of their sources."""
        block = with_details(self.graph, full_block(self.graph, nodes))
        indptr, indices, weights = map(self._put, (block.indptr, block.indices, block.weights))
        details = map_arrays(block._details, self._put)
        moved = DeviceBlock(indptr, indices, weights, len(block.sources), None, True, details)
        return moved, block.sources


class WholeGraph(Blocks):
    """Runs a layer on one block of all nodes, and keeps the activations on the device."""

    def __init__(
        self, graph: Graph, device: torch.device, keeps_sparse: bool, reweigh: Reweigh | None = None
    ) -> None:
        super().__init__(graph, device, keeps_sparse)
        if device.type != "cpu" and not graph._has_details:
            self.block = DeviceBlock(
                *DeviceGraph(graph, device).whole(), graph.num_nodes, _learned=True
            )
        else:
            self.block, _ = self._block(np.arange(graph.num_nodes))
        if reweigh:
            self.block.weights *= reweigh(self.block.entry_rows(), self.block.indices)

    def through(self, layer: Layer, h: Any, rows: np.ndarray, sources: np.ndarray) -> Tensor:
        if isinstance(h, Features):  # on a CPU it is copied, as a layer may write to its input
            h = self._moved(h if self.device.type != "cpu" else h.read(np.arange(h.shape[0])))
        out = layer(h, self.block)
        return out if len(rows) == len(out) else out.index_select(0, self._put(rows))


class Chunks(Blocks):
    """Runs a layer on `size` targets at a time, and keeps the activations on the host or disk."""

    takes_some = _checks_locality = True

    def __init__(self, graph: Graph, device: torch.device, keeps_sparse: bool, size: int) -> None:
        super().__init__(graph, device, keeps_sparse)
        self.size = size

    def through(self, layer: Layer, h: Features, rows: np.ndarray, sources: np.ndarray) -> Features:
        chunks = self._chunks(h, sources)
        out = self._table(((ids, layer(*inputs)) for ids, inputs in chunks(rows)), h, rows)
        few = rows[:: max(2, len(rows) // 32)]
        for ids, inputs in chunks(few) if self._checks_locality else ():
            if not agree(layer(*inputs).cpu().numpy(), out.read(ids).dense()):
                raise NotLocal(
                    "in evaluation, a layer gives a node another row in another block; "
                    "is it random, or does it count degrees or take statistics inside the block?"
                )
        return out

    def _chunks(self, h: Features, sources: np.ndarray) -> _Chunker:
        size = _rows_at_once(h, self.size * _ENTRIES_PER_ROW)

        def chunks(rows: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[Any, Any]]]:
            rows = h.in_order(rows)
            costs = np.maximum(self.graph.degree[rows], _ENTRIES_PER_ROW)
            places = (np.cumsum(costs) - costs) // size
            for chunk in np.split(rows, np.flatnonzero(np.diff(places)) + 1):
                block, columns = self._block(chunk)
                yield chunk, (self._moved(h.read(columns)), block)

        return chunks

    def _table(
        self, parts: Iterable[tuple[np.ndarray, Tensor]], h: Features, rows: np.ndarray
    ) -> Features:
        """Collect `parts`, which are pairs of ids and outputs, into a table for `rows`."""
        out = None
        for ids, part in parts:
            if len(part) != len(ids):
                raise ValueError(f"a layer gave {len(part)} rows for a block of {len(ids)} targets")
            if out is None:
                kind = h if self.takes_some else Features.of(np.empty((h.shape[0], 0)))
                out = kind.empty(tuple(part.shape[1:]), rows)
            out.update(ids, part.float().cpu().numpy())
        assert out is not None
        return out


class HostSums(Chunks):
    """Runs a linear layer by summing on the host, so it builds no block and transforms a row once.

    An `aggregate` other than `propagate` is given an array with all rows. If `is_transformed`, the
    layer before has already multiplied its outputs by `weight`.
    """

    is_transformed = False

    def __init__(
        self, chunks: Chunks, weight: Tensor, aggregate: Aggregate, reads_targets: bool
    ) -> None:
        super().__init__(chunks.graph, chunks.device, chunks._keeps_sparse, chunks.size)
        self.weight, self._aggregate, self._reads_targets = weight, aggregate, reads_targets
        self.takes_some = self._checks_locality = aggregate is propagate

    @property
    def needs_product_alone(self) -> bool:
        """Whether it needs only `h @ weight` of its input h, and that is narrower than h."""
        narrows = self.weight.shape[1] < self.weight.shape[0]
        return narrows and self.takes_some and not self._reads_targets

    def _chunks(self, h: Features, sources: np.ndarray) -> _Chunker:
        weight, values = self.weight, h
        narrows = weight.shape[1] < weight.shape[0] or h.is_sparse
        transforms = len(sources) > 0 and (narrows or not (h.is_whole or self.takes_some))
        if transforms and not self.is_transformed:
            parts = (
                (sources[places], self._moved(Features.of(rows)) @ weight)
                for places, rows in h.pieces(sources)
            )
            values = self._table(parts, h, sources)
        size = _rows_at_once(h, self.size) if self._reads_targets else self.size
        # Many targets at once, as their neighbours may lie anywhere in a file.
        span = _rows_at_once(values, len(sources) + 1) if values.is_on_disk else self.size

        def chunks(rows: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[Any, Any]]]:
            for ids in _split(h.in_order(rows), span):
                table: Any = values.matrix if values.is_whole else values
                sums = self._aggregate(self.graph, table, ids)
                for chunk, part in zip(_split(ids, size), _split(sums, size), strict=True):
                    is_done = transforms or self.is_transformed
                    messages = self._put(part) if is_done else self._put(part) @ weight
                    yield chunk, (self._own(h, chunk), Aggregated(messages))

        return chunks

    def _own(self, h: Features, chunk: np.ndarray) -> Any:
        return self._read(h, chunk) if self._reads_targets else None

    def _read(self, table: Features, chunk: np.ndarray) -> Any:
        is_run = table.is_whole and len(chunk) and (np.diff(chunk) == 1).all()
        return self._moved(table.read(slice(chunk[0], chunk[-1] + 1) if is_run else chunk))


class KeptPx:
    """Keeps rows of PX from one evaluation for the next, as training does not change them.

    `table` is the method's own, if it has one, and starts with PX's columns. Otherwise one is made
    if `has_room(bytes)`.
    """

    def __init__(self, has_room: Callable[[int], bool], table: Features | None = None) -> None:
        self._has_room, self._table = has_room, None if table and table.is_sparse else table
        self._rows: np.ndarray | None = None  # all

    def with_rows(self, graph: Graph, rows: np.ndarray) -> Features | None:
        """A table with those rows of PX, or None if making it would be slower or would not fit."""
        if self._table and (self._rows is None or np.array_equal(rows, self._rows)):
            return self._table
        features, self._table = graph._features, None
        (count, width), is_all = features.shape, len(rows) == graph.num_nodes
        if features.is_sparse:  # PX is filled in
            work = _VALUE_COST * features.arrays()[-1].size + _EDGE_COST * len(graph.indices)
            if count * width > work:
                return None
        if not self._has_room(4 * len(rows) * width):
            return None
        sums = propagate(graph, features.matrix, None if is_all else rows)
        self._table = Features.of(sums) if is_all else SomeFeatures(sums, rows, count)
        self._rows = None if is_all else rows
        return self._table


class FirstSums(HostSums):
    """Runs a linear first layer from the kept PX, or without that as `HostSums` does."""

    def __init__(self, chunks: Chunks, weight: Tensor, reads_targets: bool, px: KeptPx) -> None:
        super().__init__(chunks, weight, propagate, reads_targets)
        self._px = px

    def through(self, layer: Layer, h: Features, rows: np.ndarray, sources: np.ndarray) -> Features:
        self._sums = self._px.with_rows(self.graph, rows)
        return super().through(layer, h, rows, sources)

    def _chunks(self, h: Features, sources: np.ndarray) -> _Chunker:
        if (table := self._sums) is None:
            return super()._chunks(h, sources)
        is_cached = self.device.type == "cpu" and not h.is_on_disk
        size = min(self.size, _CACHED_ROWS) if is_cached else _rows_at_once(h, self.size)

        def chunks(rows: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[Any, Any]]]:
            for chunk in _split(h.in_order(rows), size):
                messages = self._read(table, chunk)[:, : h.shape[1]] @ self.weight
                yield chunk, (self._own(h, chunk), Aggregated(messages))

        return chunks


def _rows_at_once(table: Features, most: int) -> int:
    return min(most, max(1, _HELD_VALUES // table.shape[1])) if table.is_on_disk else most


def _split(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


def agree(rows: np.ndarray, expected: np.ndarray) -> bool:
    """Whether the arrays are equal but for float32's rounding."""
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return rows.shape == expected.shape and np.allclose(
        rows, expected, rtol=1e-3, atol=1e-4 * scale, equal_nan=True
    )
