"""Powers of P times a table: on the device if the graph fits there, and else on the host."""

import torch
from torch import Tensor

from bench.graph.features import Matrix, dense
from bench.graph.graph import Graph
from bench.kernels.device_graph import DeviceGraph
from bench.kernels.products import propagate
from bench.kernels.tensors import P_ENTRY_BYTES, as_tensor, has_room, on_host
from bench.models.aggregate import DeviceBlock


def smooth(graph: Graph, values: Matrix | Tensor, hops: int, device: torch.device) -> Tensor:
    """P^hops `values`, left where it was computed."""
    entries = len(graph.indices) + graph.num_nodes
    if has_room(device, P_ENTRY_BYTES * entries + 3 * 4 * graph.num_nodes * values.shape[1]):
        return smooth_by_torch(graph, values, hops, device)
    rows = on_host(values)
    for _ in range(hops):
        rows = propagate(graph, rows)
    return as_tensor(dense(rows))


def smooth_by_torch(
    graph: Graph, values: Matrix | Tensor, hops: int, device: torch.device
) -> Tensor:
    p = DeviceBlock(*DeviceGraph(graph, device).whole(), graph.num_nodes)
    rows = (values if isinstance(values, Tensor) else as_tensor(dense(values))).to(device)
    for _ in range(hops):
        rows = p @ rows
    return rows
