"""Powers of P times a table, on the host or on a device."""

import numpy as np
import torch
from torch import Tensor

from bench.graph.graph import Graph
from bench.graph.sparse import Table, dense
from bench.kernels.neighbours import full_block
from bench.kernels.products import propagate
from bench.models.aggregate import DeviceBlock, as_tensor


def smooth(graph: Graph, values: Table | Tensor, hops: int, device: torch.device) -> Tensor:
    """P^hops `values`, on the device."""
    if device.type != "cpu":
        return smooth_by_torch(graph, values, hops, device)
    rows = values.numpy() if isinstance(values, Tensor) else values
    for _ in range(hops):  # the host's kernel needs no weight for each edge
        rows = propagate(graph, rows)
    return as_tensor(dense(rows))


def smooth_by_torch(
    graph: Graph, values: Table | Tensor, hops: int, device: torch.device
) -> Tensor:
    block = full_block(graph, np.arange(graph.num_nodes))
    indptr, indices, weights = (
        as_tensor(part).to(device) for part in (block.indptr, block.indices, block.weights)
    )
    p = DeviceBlock(indptr, indices, weights, graph.num_nodes)
    rows = (values if isinstance(values, Tensor) else as_tensor(dense(values))).to(device)
    for _ in range(hops):
        rows = p @ rows
    return rows
