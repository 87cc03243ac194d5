"""The one evaluation: exact, layer by layer, without sampling."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bench.kernels.products import propagate
from bench.sampling.graph import Graph
from bench.training.device import as_tensor
from bench.training.model import GNN

Aggregate = Callable[[Graph, np.ndarray, np.ndarray], np.ndarray]
_CHUNK_ROWS = 1 << 15


@torch.no_grad()
def exact_outputs(
    model: GNN,
    graph: Graph,
    nodes: np.ndarray,
    aggregate: Aggregate = propagate,
    chunk_rows: int = _CHUNK_ROWS,
) -> Tensor:
    """The model's outputs for `nodes` on the whole graph, as a tensor on the host.

    Activations stay on the host and visit the device a chunk at a time, so that a small GPU can
    evaluate any graph. `aggregate(graph, values, rows)` stands for those rows of P @ values.
    """
    h = graph.features
    for layer in model.layers:
        is_last = layer is model.layers[-1]
        rows = nodes if is_last else np.arange(graph.num_nodes)
        narrows = layer.weight.shape[1] < layer.weight.shape[0]
        messages = _times(h, layer.weight, chunk_rows) if narrows else h
        out = np.empty((len(rows), layer.weight.shape[1]), np.float32)
        for start in range(0, len(rows), chunk_rows):
            chunk = rows[start : start + chunk_rows]
            value = as_tensor(aggregate(graph, messages, chunk)).to(layer.bias.device)
            value = (value if narrows else value @ layer.weight) + layer.bias
            if layer.own_weight is not None:
                value += as_tensor(h[chunk]).to(value.device) @ layer.own_weight
            out[start : start + chunk_rows] = (value if is_last else value.relu_()).cpu().numpy()
        h = out
    return torch.from_numpy(h)


def _times(values: np.ndarray, weight: Tensor, chunk_rows: int) -> np.ndarray:
    out = np.empty((len(values), weight.shape[1]), np.float32)
    for start in range(0, len(values), chunk_rows):
        chunk = as_tensor(values[start : start + chunk_rows]).to(weight.device)
        out[start : start + chunk_rows] = (chunk @ weight).cpu().numpy()
    return out
