"""Where a batch's features are read from: the host, the device, or a cache on the device.

`fetch` is the host's part of reading rows, and `copy` the rest.
"""

from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from bench.graph.batch import Block, Rows
from bench.graph.graph import Graph, read_only
from bench.graph.sparse import Table
from bench.kernels.device_graph import host_block
from bench.kernels.products import propagate, sum_table_rows
from bench.kernels.tensors import on_host
from bench.loading.device import Device

_USUAL_FANOUT = 10


class HostFeatures:
    def __init__(self, table: Table) -> None:
        self.table = table

    def fetch(self, ids: Any, device: Device) -> Any:
        return device.gather(Rows(self.table, on_host(ids)))

    def copy(self, fetched: Any, device: Device) -> Any:
        return device.move(fetched)

    def can_sum(self, device: Device) -> bool:
        """Whether the table is where the model is, so that `sums` spares a gathered copy."""
        return device.torch.type == "cpu" and not issparse(self.table)

    def sums(self, block: Block, with_own: bool, device: Device) -> Tensor:
        """`block @` its sources' rows, and beside that, `with_own`, its targets' rows."""
        shape = len(block.targets), (1 + with_own) * self.table.shape[1]
        out = device.buffer(shape, torch.float32)
        sum_table_rows(host_block(block), read_only(self.table, np.float32), out.numpy())
        return device.move(out)


class DeviceFeatures(HostFeatures):
    def __init__(self, table: np.ndarray, device: Device) -> None:
        super().__init__(table)
        self._resident = device.copy(table, resident=True)

    def fetch(self, ids: Any, device: Device) -> Any:
        return ids

    def copy(self, fetched: Any, device: Device) -> Tensor:
        return self._resident.index_select(0, device.copy(fetched))

    def can_sum(self, device: Device) -> bool:
        return True

    def sums(self, block: Block, with_own: bool, device: Device) -> Tensor:
        if self._resident.is_cpu:
            return super().sums(block, with_own, device)
        parts = block.sources, block.indptr, block.indices, block.weights
        sources, indptr, indices, weights = map(device.copy, parts)
        sums = embedding_bag(
            sources[indices],
            self._resident,
            indptr,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )
        return torch.cat([sums, self.copy(block.targets, device)], dim=1) if with_own else sums


class CachedFeatures(HostFeatures):
    """The rows `kept` stay on the device, and a batch moves only the others."""

    def __init__(self, table: np.ndarray, kept: np.ndarray, device: Device) -> None:
        super().__init__(table)
        self._resident = device.keep({"rows": Rows(table, kept)})["rows"]
        self._places = np.full(len(table), -1, np.int32)
        self._places[kept] = np.arange(len(kept))

    def fetch(self, ids: Any, device: Device) -> Any:
        ids = on_host(ids)
        places = self._places[ids]
        misses = np.flatnonzero(places < 0)
        places[misses] = 0
        device.traffic.update(rows=len(ids), hits=len(ids) - len(misses))
        return places, misses, super().fetch(ids[misses], device)

    def copy(self, fetched: Any, device: Device) -> Tensor:
        places, misses, missing = map(device.move, fetched)
        return self._resident.index_select(0, places).index_copy_(0, misses, missing)

    def can_sum(self, device: Device) -> bool:
        return False


def most_used(graph: Graph, seeds: np.ndarray, hops: int, share: float) -> np.ndarray:
    """That share of the nodes which sampling from `seeds` is expected to reach most often.

    It is an estimate for a usual fan-out, as trial batches would disturb a sampler with a state.
    """
    row, column, uses = graph.P.row, graph.P.column, np.zeros(graph.num_nodes, np.float32)
    uses[seeds] = 1
    chance = np.minimum(1, _USUAL_FANOUT / np.maximum(graph.degree, 1))
    for _ in range(hops):
        sent = (uses * chance / column).astype(np.float32)
        received = propagate(graph, sent[:, None])[:, 0] / row - graph.P.loops * column * sent
        uses = (uses + received) / (1 + received.max())
    count = max(1, round(share * graph.num_nodes))
    return np.sort(np.argpartition(-uses, count - 1)[:count])
