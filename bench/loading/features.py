"""Features that stay on the device, whole or as a cache, and summing rows where they lie."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from bench.graph.batch import Block, Rows
from bench.graph.features import DenseFeatures
from bench.graph.graph import Graph, read_only
from bench.kernels.device_graph import host_block
from bench.kernels.products import sum_table_rows
from bench.kernels.tensors import on_host
from bench.loading.device import Device

_USUAL_FANOUT = 10


class DeviceFeatures(DenseFeatures):
    def __init__(self, matrix: np.ndarray, device: Device) -> None:
        super().__init__(matrix)
        self._resident = device.copy(matrix, resident=True)

    def update(self, ids: np.ndarray, rows: np.ndarray) -> None:
        raise TypeError("features on the device are read-only")

    def load(self, ids: Any, device: Device) -> Tensor:
        return self._resident.index_select(0, device.copy(ids))

    def whole_on(self, device: Device) -> Any:
        return self.matrix if self._resident.is_cpu else self._resident


class CachedFeatures(DenseFeatures):
    """Features whose rows `kept` stay on the device, so a batch moves only the others."""

    def __init__(self, matrix: np.ndarray, kept: np.ndarray, device: Device) -> None:
        super().__init__(matrix)
        self._resident = device.keep({"rows": Rows(matrix, kept)})["rows"]
        self._places = np.full(len(matrix), -1, np.int32)
        self._places[kept] = np.arange(len(kept))

    def update(self, ids: np.ndarray, rows: np.ndarray) -> None:
        raise TypeError("cached features are read-only")

    def load(self, ids: Any, device: Device) -> Tensor:
        ids = on_host(ids)
        places = self._places[ids]
        misses = np.flatnonzero(places < 0)
        places[misses] = 0
        device.traffic.update(rows=len(ids), hits=len(ids) - len(misses))
        missing = super().load(ids[misses], device)
        rows = self._resident.index_select(0, device.copy(places))
        return rows.index_copy_(0, device.copy(misses), missing)

    def whole_on(self, device: Device) -> None:
        return None


def summed_rows(
    table: np.ndarray | Tensor, block: Block, self_term: bool, device: Device
) -> Tensor:
    """`block @ table[block.sources]`, and with `self_term` the targets' rows beside it."""
    if isinstance(table, np.ndarray):
        out = device.buffer((len(block.targets), (1 + self_term) * table.shape[1]), torch.float32)
        sum_table_rows(host_block(block), read_only(table, np.float32), out.numpy())
        return device.move(out)
    parts = block.sources, block.indptr, block.indices, block.weights
    sources, indptr, indices, weights = map(device.copy, parts)
    sums = embedding_bag(
        sources[indices],
        table,
        indptr,
        mode="sum",
        per_sample_weights=weights,
        include_last_offset=True,
    )
    if not self_term:
        return sums
    return torch.cat([sums, table.index_select(0, device.copy(block.targets))], dim=1)


def most_used(graph: Graph, seeds: np.ndarray, hops: int, share: float) -> np.ndarray:
    """The `share` of the nodes that sampling from `seeds` is expected to reach most often.

    It is an estimate for a usual fan-out, as trial batches would disturb a sampler with a state.
    """
    entries = np.ones(len(graph.indices), np.float32), graph.indices, graph.indptr
    adjacency = csr_array(entries, (graph.num_nodes,) * 2)
    uses = np.zeros(graph.num_nodes, np.float32)
    uses[seeds] = 1
    chance = np.minimum(1, _USUAL_FANOUT / np.maximum(graph.degree, 1)).astype(np.float32)
    for _ in range(hops):
        received = (uses * chance) @ adjacency
        uses = (uses + received) / (1 + received.max())
    count = max(1, round(share * graph.num_nodes))
    return np.sort(np.argpartition(-uses, count - 1)[:count])
