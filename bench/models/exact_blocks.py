"""How a layer gets whole neighbourhoods in evaluation: all at once, or a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.errors import ContractError
from bench.graph.batch import map_arrays
from bench.graph.features import Features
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


class NotLocal(ContractError):
    """A node's row depends on which other nodes are in its block."""


class Blocks(ABC):
    """With `keeps_sparse`, sparse features reach the layer as they are."""

    takes_some = False  # whether a layer's input may lack the rows that no target needs

    def __init__(self, graph: Graph, device: torch.device, keeps_sparse: bool) -> None:
        self.graph, self.device, self._keeps_sparse = graph, device, keeps_sparse

    @abstractmethod
    def through(self, layer: Layer, h: Any, rows: np.ndarray, sources: np.ndarray) -> Any:
        """The layer's outputs for `rows`, in the form that this takes as `h`.

        `sources` hold them and their neighbours. Both are sorted.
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
        return DeviceBlock(
            indptr, indices, weights, len(block.sources), None, True, details
        ), block.sources


class WholeGraph(Blocks):
    """One block, and activations that stay on the device between the layers."""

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
    """Activations stay on the host or on disk, and at most `size` targets visit the device."""

    takes_some = _may_mix = True

    def __init__(self, graph: Graph, device: torch.device, keeps_sparse: bool, size: int) -> None:
        super().__init__(graph, device, keeps_sparse)
        self.size = size

    def through(self, layer: Layer, h: Features, rows: np.ndarray, sources: np.ndarray) -> Features:
        chunks = self._chunks(h, sources)
        out = self._table(((ids, layer(*inputs)) for ids, inputs in chunks(rows)), h, rows)
        few = rows[:: max(2, len(rows) // 32)]
        for ids, inputs in chunks(few) if self._may_mix else ():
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
        """The `parts`, each after its ids, in a table for `rows`."""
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
    """For a linear layer with that `weight`. It builds no block, and transforms each row once.

    An `aggregate` other than `propagate` is given an array with all rows.
    """

    def __init__(
        self, chunks: Chunks, weight: Tensor, aggregate: Aggregate, reads_own: bool
    ) -> None:
        super().__init__(chunks.graph, chunks.device, chunks._keeps_sparse, chunks.size)
        self._weight, self._aggregate, self._reads_own = weight, aggregate, reads_own
        self.takes_some = self._may_mix = aggregate is propagate

    def _chunks(self, h: Features, sources: np.ndarray) -> _Chunker:
        weight, values = self._weight, h
        narrows = weight.shape[1] < weight.shape[0] or h.is_sparse
        if transforms := len(sources) > 0 and (narrows or not (h.is_whole or self.takes_some)):
            parts = (
                (sources[places], self._moved(Features.of(rows)) @ weight)
                for places, rows in h.pieces(sources)
            )
            values = self._table(parts, h, sources)
        size = _rows_at_once(h, self.size) if self._reads_own else self.size
        # Many targets at once, as their neighbours may lie anywhere in a file.
        span = _rows_at_once(values, len(sources) + 1) if values.is_on_disk else self.size

        def chunks(rows: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[Any, Any]]]:
            for ids in _split(h.in_order(rows), span):
                table: Any = values.matrix if values.is_whole else values
                sums = self._aggregate(self.graph, table, ids)
                for chunk, part in zip(_split(ids, size), _split(sums, size), strict=True):
                    messages = self._put(part) if transforms else self._put(part) @ weight
                    yield chunk, (self._own(h, chunk), Aggregated(messages))

        return chunks

    def _own(self, h: Features, chunk: np.ndarray) -> Any:
        if not self._reads_own:
            return None
        is_run = h.is_whole and len(chunk) and chunk[-1] - chunk[0] == len(chunk) - 1
        return self._moved(h.read(slice(chunk[0], chunk[-1] + 1) if is_run else chunk))  # no copy


def _rows_at_once(table: Features, most: int) -> int:
    return min(most, max(1, _HELD_VALUES // table.shape[1])) if table.is_on_disk else most


def _split(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


def agree(rows: np.ndarray, expected: np.ndarray) -> bool:
    """Equal but for float32's rounding."""
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return rows.shape == expected.shape and np.allclose(
        rows, expected, rtol=1e-3, atol=1e-4 * scale, equal_nan=True
    )
