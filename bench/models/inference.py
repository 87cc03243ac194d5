"""The one evaluation: the trained model's own layers, on whole neighbourhoods."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from inspect import signature
from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse
from torch import Tensor, nn

from bench.errors import ContractError
from bench.graph.graph import Graph
from bench.graph.sparse import Table, dense
from bench.kernels.device_graph import DeviceGraph
from bench.kernels.neighbours import full_block
from bench.kernels.products import propagate
from bench.kernels.tensors import P_ENTRY_BYTES, as_tensor, has_room
from bench.models.aggregate import DeviceBlock
from bench.models.attention import GatLayer
from bench.models.gnn import GNN
from bench.models.linear import Aggregated, GinLayer, LinearLayer
from bench.models.model import Model
from bench.models.sparse_rows import SparseRows

Aggregate = Callable[[Graph, np.ndarray, np.ndarray], np.ndarray]
Reweigh = Callable[[Tensor, Tensor], Tensor]
_CHUNK_ROWS = 1 << 15
_ENTRIES_PER_ROW = 64  # a chunk of hubs has fewer rows


class NotLocal(ContractError):
    """A node's row depends on which other nodes are in its block."""


def exact_outputs(
    model: Model,
    graph: Graph,
    nodes: np.ndarray,
    aggregate: Aggregate = propagate,
    chunk_rows: int = _CHUNK_ROWS,
    reweigh: Reweigh | None = None,
) -> Tensor:
    """The model's outputs on the whole graph, without sampling and in evaluation mode.

    A GPU that has room does all of it. Otherwise activations stay on the host and visit the device
    a chunk at a time, layer by layer. A model that overrides `forward`, or whose layers mix
    unrelated nodes, cannot be cut up like that, and gets one pass over the whole graph.

    Args:
        model: On any device.
        graph: Its `model` should be the aggregation that the model was trained with.
        nodes: The ids whose rows are wanted.
        aggregate: `aggregate(graph, values, rows)` stands for those rows of P @ values, in a `GNN`
            without attention.
        chunk_rows: If given, the most targets that are on the device at once.
        reweigh: `aggregate` for a GPU. `reweigh(targets, sources)` gives a factor for each entry.

    Returns:
        A row for each of `nodes`, on the host.
    """
    if aggregate is not propagate:
        return layerwise_outputs(model, graph, nodes, aggregate, chunk_rows, reweigh)
    return evaluate(model, graph, nodes, lambda: graph.features, len(model.layers), chunk_rows)


def evaluate(
    model: Any,
    graph: Graph,
    nodes: np.ndarray,
    inputs: Callable[[], Table],
    hops: int,
    chunk_rows: int = _CHUNK_ROWS,
) -> Tensor:
    """As `exact_outputs`, for any module that is trained as `model(inputs(), hops blocks)`.

    A `forward` that takes or returns more than that is a part of some method's own forward pass,
    as a history is, and what it estimates is the output of the layers.
    """
    if is_layered(model) or not _takes_rows_and_blocks(model):
        with suppress(NotLocal):
            return layerwise_outputs(model, graph, nodes, chunk_rows=chunk_rows)
    with evaluating(model) as device:
        block, _ = _exact_block(graph, np.arange(graph.num_nodes), device)
        rows = model(torch.tensor(dense(inputs()), device=device), [block] * hops)
    if isinstance(rows, Tensor):
        return rows.cpu()[torch.tensor(graph._ids(nodes))]
    return layerwise_outputs(model, graph, nodes, chunk_rows=chunk_rows)


def _takes_rows_and_blocks(model: nn.Module) -> bool:
    try:
        signature(model.forward).bind("rows", "blocks")
    except TypeError:
        return False
    return True


def is_layered(model: nn.Module) -> bool:
    """Whether calling it does no more than call `forward_layer` for each layer."""
    plain = getattr(model.forward, "__func__", None) in (Model.forward, GNN.forward)
    return plain and not model._forward_hooks and not model._forward_pre_hooks


@contextmanager
def evaluating(model: nn.Module) -> Iterator[torch.device]:
    """Without dropout, gradients or updates of statistics. Gives the model's device."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            yield next((weight.device for weight in model.parameters()), torch.device("cpu"))
    finally:
        for module, mode in modes.items():
            module.training = mode


def _exact_block(
    graph: Graph, nodes: np.ndarray, device: torch.device
) -> tuple[DeviceBlock, np.ndarray]:
    """The rows of P for `nodes`, without a transpose, and the ids of their sources."""
    block = full_block(graph, nodes)
    indptr, indices, weights = (
        as_tensor(part).to(device) for part in (block.indptr, block.indices, block.weights)
    )
    return DeviceBlock(indptr, indices, weights, len(block.sources), _learned=True), block.sources


def layerwise_outputs(
    model: Model,
    graph: Graph,
    nodes: np.ndarray,
    aggregate: Aggregate = propagate,
    chunk_rows: int = _CHUNK_ROWS,
    reweigh: Reweigh | None = None,
) -> Tensor:
    h = graph.compact_features
    with evaluating(model) as device:
        may_be_whole = chunk_rows == _CHUNK_ROWS and (aggregate is propagate or reweigh)
        if may_be_whole and has_room(device, _whole_bytes(model, graph)):
            with suppress(torch.OutOfMemoryError):  # the size is only an estimate
                return _whole_outputs(model, graph, nodes, device, reweigh)
        wanted, order = np.unique(graph._ids(nodes), return_inverse=True)
        for index in range(len(model.layers)):
            rows = wanted if index == len(model.layers) - 1 else np.arange(graph.num_nodes)
            if is_linear(model, index):
                layer = _on_host_aggregates(model, index, graph, h, aggregate, chunk_rows)
                chunks = np.split(rows, range(chunk_rows, len(rows), chunk_rows))
            elif aggregate is propagate:
                layer = _on_blocks(model, index, graph, h, device)
                chunks = _split_by_entries(graph, rows, chunk_rows)
            else:
                raise ValueError("`aggregate` serves the built-in gcn, sage and gin layers alone")
            h = _stacked(layer, chunks)
            if aggregate is propagate and not _is_local(layer, rows, h):
                raise NotLocal(
                    f"in evaluation, layer {index} gives a node another row in another block; "
                    "is it random, or does it count degrees or take statistics inside the block?"
                )
    return torch.from_numpy(h if np.array_equal(wanted, nodes) else h[order])


def _whole_bytes(model: Model, graph: Graph) -> int:
    table, entries = graph.compact_features, len(graph.indices) + graph.num_nodes
    width = max((min(weight.shape) for weight in model.parameters() if weight.ndim > 1), default=1)
    # Another library's layer may hold a few rows for each edge.
    is_ours = all(isinstance(layer, LinearLayer | GatLayer) for layer in model.layers)
    features = 3 * table.size if issparse(table) and is_ours else graph.num_nodes * table.shape[1]
    rows = 6 * graph.num_nodes + (0 if is_ours else 3 * entries)
    return P_ENTRY_BYTES * entries + 4 * (2 * features + rows * width)


def _whole_outputs(
    model: Model, graph: Graph, nodes: np.ndarray, device: torch.device, reweigh: Reweigh | None
) -> Tensor:
    """Nothing stays on the device afterwards, where it would take training's memory."""
    block = DeviceBlock(*DeviceGraph(graph, device).whole(), graph.num_nodes, _learned=True)
    if reweigh:
        block.weights *= reweigh(block.entry_rows(), block.indices)
    h = _on_device(model, graph.compact_features, device)
    for index in range(len(model.layers)):
        h = model.forward_layer(index, h, block)
    return h.index_select(0, as_tensor(graph._ids(nodes)).to(device)).cpu()


def is_linear(model: Model, index: int) -> bool:
    """Whether the layer's input is aggregated as it is, so that the host can do that part."""
    layer = model.layers[index]
    return (
        type(model).forward_layer is GNN.forward_layer
        and getattr(layer.forward, "__func__", None) is LinearLayer.forward
        and not layer._forward_pre_hooks
    )


def _on_device(model: Model, rows: Table, device: torch.device) -> Any:
    """Sparse rows stay so for the built-in layers, and any other is given a tensor."""
    first = model.layers[0]
    is_plain = type(model) is GNN and type(first) in (LinearLayer, GinLayer, GatLayer)
    if issparse(rows) and is_plain and not (first._forward_hooks or first._forward_pre_hooks):
        return SparseRows.of(rows, lambda array: as_tensor(array).to(device))
    return as_tensor(dense(rows)).to(device)


def _on_blocks(
    model: Model, index: int, graph: Graph, h: Table, device: torch.device
) -> Callable[[np.ndarray], Tensor]:
    def layer(chunk: np.ndarray) -> Tensor:
        block, sources = _exact_block(graph, chunk, device)
        return model.forward_layer(index, _on_device(model, h[sources], device), block)

    return layer


def _on_host_aggregates(
    model: Model, index: int, graph: Graph, h: Table, aggregate: Aggregate, chunk_rows: int
) -> Callable[[np.ndarray], Tensor]:
    """Builds no block, and transforms a row once, however many chunks it is a source of."""
    weight = model.layers[index].weight
    narrows = weight.shape[1] < weight.shape[0] or issparse(h)

    def transform(rows: Table) -> Tensor:
        return _on_device(model, rows, weight.device) @ weight

    starts = range(0, h.shape[0], chunk_rows)
    values = (
        _stacked(transform, [h[start : start + chunk_rows] for start in starts]) if narrows else h
    )

    def layer(chunk: np.ndarray) -> Tensor:
        sums = aggregate(graph, values, chunk)
        messages = as_tensor(sums).to(weight.device) if narrows else transform(sums)
        is_run = len(chunk) and chunk[-1] - chunk[0] == len(chunk) - 1  # a slice needs no copy
        own = _on_device(model, h[chunk[0] : chunk[-1] + 1] if is_run else h[chunk], weight.device)
        return model.forward_layer(index, own, Aggregated(messages))  # type: ignore[arg-type]

    return layer


def _split_by_entries(graph: Graph, rows: np.ndarray, chunk_rows: int) -> list[np.ndarray]:
    costs = np.maximum(graph.degree[rows], _ENTRIES_PER_ROW)
    places = (np.cumsum(costs) - costs) // (chunk_rows * _ENTRIES_PER_ROW)
    return np.split(rows, np.flatnonzero(np.diff(places)) + 1)


def _stacked(function: Callable[[np.ndarray], Tensor], chunks: list[np.ndarray]) -> np.ndarray:
    out, start = np.empty(0), 0
    for chunk in chunks:
        rows = function(chunk).cpu().numpy()
        if start == 0:
            out = np.empty((sum(chunk.shape[0] for chunk in chunks), *rows.shape[1:]), np.float32)
        if len(rows) != chunk.shape[0]:
            raise ValueError(
                f"a layer gave {len(rows)} rows for a block of {chunk.shape[0]} targets"
            )
        out[start : start + len(rows)] = rows
        start += len(rows)
    return out


def _is_local(layer: Callable[[np.ndarray], Tensor], rows: np.ndarray, out: np.ndarray) -> bool:
    """Whether a few rows come out the same in a block with other nodes."""
    few = slice(0, None, max(2, len(rows) // 32))
    return agree(layer(rows[few]).cpu().numpy(), out[few])


def agree(rows: np.ndarray, expected: np.ndarray) -> bool:
    """Equal but for float32's rounding."""
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return rows.shape == expected.shape and np.allclose(
        rows, expected, rtol=1e-3, atol=1e-4 * scale, equal_nan=True
    )
