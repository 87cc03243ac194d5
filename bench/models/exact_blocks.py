"""How a layer gets whole neighbourhoods in evaluation: all at once, or a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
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
from bench.kernels.tensors import as_tensor
from bench.models.aggregate import DeviceBlock
from bench.models.linear import Aggregated
from bench.models.sparse_rows import SparseRows

Layer = Callable[[Any, Any], Tensor]
Aggregate = Callable[[Graph, np.ndarray, np.ndarray], np.ndarray]
Reweigh = Callable[[Tensor, Tensor], Tensor]
_ENTRIES_PER_ROW = 64  # a chunk of hubs has fewer rows


class NotLocal(ContractError):
    """A node's row depends on which other nodes are in its block."""


class Blocks(ABC):
    """With `keeps_sparse`, sparse features reach the layer as they are."""

    def __init__(self, graph: Graph, device: torch.device, keeps_sparse: bool) -> None:
        self.graph, self.device, self._keeps_sparse = graph, device, keeps_sparse

    @abstractmethod
    def through(self, layer: Layer, h: Any, rows: np.ndarray) -> Any:
        """The layer's outputs for the sorted `rows`, in the form that this takes as `h`."""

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

    def through(self, layer: Layer, h: Any, rows: np.ndarray) -> Tensor:
        if isinstance(h, Features):  # on a CPU it is copied, as a layer may write to its input
            h = self._moved(h if self.device.type != "cpu" else h.read(np.arange(h.shape[0])))
        out = layer(h, self.block)
        return out if len(rows) == len(out) else out.index_select(0, self._put(rows))


class Chunks(Blocks):
    """Activations stay on the host, and at most `size` targets visit the device at once."""

    def __init__(self, graph: Graph, device: torch.device, keeps_sparse: bool, size: int) -> None:
        super().__init__(graph, device, keeps_sparse)
        self.size = size

    def through(self, layer: Layer, h: Features, rows: np.ndarray) -> Features:
        inputs = self._inputs(h)
        out = _stacked(((len(c), layer(*inputs(c))) for c in self._split(rows)), len(rows))
        few = slice(0, None, max(2, len(rows) // 32))
        if self._may_mix and not agree(layer(*inputs(rows[few])).cpu().numpy(), out[few]):
            raise NotLocal(
                "in evaluation, a layer gives a node another row in another block; "
                "is it random, or does it count degrees or take statistics inside the block?"
            )
        return Features.of(out)

    _may_mix = True

    def _split(self, rows: np.ndarray) -> list[np.ndarray]:
        costs = np.maximum(self.graph.degree[rows], _ENTRIES_PER_ROW)
        places = (np.cumsum(costs) - costs) // (self.size * _ENTRIES_PER_ROW)
        return np.split(rows, np.flatnonzero(np.diff(places)) + 1)

    def _inputs(self, h: Features) -> Callable[[np.ndarray], tuple[Any, Any]]:
        """The function from a chunk of targets to the layer's two arguments."""

        def inputs(chunk: np.ndarray) -> tuple[Any, DeviceBlock]:
            block, sources = self._block(chunk)
            return self._moved(h.read(sources)), block

        return inputs


class HostSums(Chunks):
    """For a linear layer with that `weight`. It builds no block, and transforms each row once."""

    def __init__(self, chunks: Chunks, weight: Tensor, aggregate: Aggregate, may_mix: bool) -> None:
        super().__init__(chunks.graph, chunks.device, chunks._keeps_sparse, chunks.size)
        self._weight, self._aggregate, self._may_mix = weight, aggregate, may_mix

    def _split(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, range(self.size, len(rows), self.size))

    def _inputs(self, h: Features) -> Callable[[np.ndarray], tuple[Any, Any]]:
        weight, values = self._weight, h.matrix
        if narrows := weight.shape[1] < weight.shape[0] or h.is_sparse:
            parts = ((part.shape[0], self._moved(part) @ weight) for part in h.chunks(self.size))
            values = _stacked(parts, h.shape[0])

        def inputs(chunk: np.ndarray) -> tuple[Any, Aggregated]:
            sums = self._put(self._aggregate(self.graph, values, chunk))
            is_run = len(chunk) and chunk[-1] - chunk[0] == len(chunk) - 1  # a slice needs no copy
            own = h.read(slice(chunk[0], chunk[-1] + 1) if is_run else chunk)
            return self._moved(own), Aggregated(sums if narrows else sums @ weight)

        return inputs


def _stacked(parts: Iterable[tuple[int, Tensor]], count: int) -> np.ndarray:
    """On the host. Each part comes with the number of rows that it should have."""
    out, start = np.empty(0), 0
    for due, part in parts:
        if len(part) != due:
            raise ValueError(f"a layer gave {len(part)} rows for a block of {due} targets")
        if start == 0:
            out = np.empty((count, *part.shape[1:]), np.float32)
        out[start : start + due] = part.cpu().numpy()
        start += due
    return out


def agree(rows: np.ndarray, expected: np.ndarray) -> bool:
    """Equal but for float32's rounding."""
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return rows.shape == expected.shape and np.allclose(
        rows, expected, rtol=1e-3, atol=1e-4 * scale, equal_nan=True
    )
