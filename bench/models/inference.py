"""The one evaluation: the trained model's own layers, on whole neighbourhoods."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from inspect import signature
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.graph.features import Features
from bench.graph.graph import Graph
from bench.kernels.neighbours import with_neighbours
from bench.kernels.products import propagate
from bench.kernels.tensors import P_ENTRY_BYTES, has_room
from bench.models.attention import GatLayer
from bench.models.embeddings import embeddings_of
from bench.models.exact_blocks import (
    Aggregate,
    Blocks,
    Chunks,
    FirstSums,
    HostSums,
    KeptPx,
    Layer,
    NotLocal,
    Reweigh,
    WholeGraph,
)
from bench.models.gnn import GNN
from bench.models.linear import GinLayer, LinearLayer
from bench.models.model import Model
from bench.models.relational import RgcnLayer

_CHUNK_ROWS = 1 << 15
_BUILT_IN_LAYERS = (LinearLayer, GinLayer, GatLayer, RgcnLayer)


class _NotRows(Exception):
    """A model's `forward` returned something other than a tensor."""


def exact_outputs(
    model: Model,
    graph: Graph,
    nodes: np.ndarray,
    aggregate: Aggregate = propagate,
    chunk_rows: int = _CHUNK_ROWS,
    reweigh: Reweigh | None = None,
) -> Tensor:
    """The model's outputs on the whole graph, without sampling and in evaluation mode.

    A GPU that has room does all of it. Otherwise each layer gives the rows that `nodes` need, which
    stay on the host and visit the device a chunk at a time. A model that overrides `forward`, or
    whose layers mix unrelated nodes, cannot be cut up, and gets one pass over the whole graph.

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
    return evaluate(model, graph, nodes, lambda: graph._features, len(model.layers), chunk_rows)


def evaluate(
    model: Any,
    graph: Graph,
    nodes: np.ndarray,
    inputs: Callable[[], Features],
    hops: int,
    chunk_rows: int = _CHUNK_ROWS,
    px: KeptPx | None = None,
) -> Tensor:
    """As `exact_outputs`, for any module that is trained as `model(inputs(), hops blocks)`.

    A `forward` that takes or returns more than that is a part of some method's own forward pass,
    as a history is, and what it estimates is the output of the layers.
    """
    if is_layered(model) or not _takes_rows_and_blocks(model):
        with suppress(NotLocal):
            return layerwise_outputs(model, graph, nodes, chunk_rows=chunk_rows, px=px)

    def all_layers(h: Tensor, block: Any) -> Tensor:
        if not isinstance(rows := model(h, [block] * hops), Tensor):
            raise _NotRows
        return rows

    with evaluating(model) as device, suppress(_NotRows):
        return _outputs([(all_layers, WholeGraph(graph, device, False))], inputs(), graph, nodes)
    return layerwise_outputs(model, graph, nodes, chunk_rows=chunk_rows)


def _outputs(
    layers: Sequence[tuple[Layer, Blocks]], h: Any, graph: Graph, nodes: np.ndarray
) -> Tensor:
    """The rows of `nodes` after all layers, each of which computes only what the next needs."""
    wanted, order = np.unique(graph._ids(nodes), return_inverse=True)
    needs, everyone = [wanted], np.arange(graph.num_nodes)
    for _, blocks in reversed(layers):
        # Past half of the nodes, keeping track of which costs more than the rest would.
        is_few = blocks.takes_some and 2 * len(needs[0]) <= graph.num_nodes
        found = with_neighbours(graph, needs[0]) if is_few else everyone
        needs.insert(0, found if 2 * len(found) <= graph.num_nodes else everyone)
    for (layer, blocks), (sources, rows) in zip(layers, pairwise(needs), strict=True):
        h = blocks.through(layer, h, rows, sources)
    if isinstance(h, Features):
        is_all = h.is_whole and np.array_equal(nodes, everyone)
        return torch.from_numpy(h.dense() if is_all else h.read(wanted[order]).dense())
    return h.cpu() if np.array_equal(wanted, nodes) else h.cpu()[torch.from_numpy(order)]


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
    """Put the model in evaluation mode, without gradients, and yield its device."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            yield next((weight.device for weight in model.parameters()), torch.device("cpu"))
    finally:
        for module, mode in modes.items():
            module.training = mode


def layerwise_outputs(
    model: Model,
    graph: Graph,
    nodes: np.ndarray,
    aggregate: Aggregate = propagate,
    chunk_rows: int = _CHUNK_ROWS,
    reweigh: Reweigh | None = None,
    px: KeptPx | None = None,
) -> Tensor:
    layers: list[Layer] = [
        partial(model.forward_layer, index) for index in range(len(model.layers))
    ]
    with evaluating(model) as device:
        may_be_whole = chunk_rows == _CHUNK_ROWS and (aggregate is propagate or reweigh)
        may_be_whole = may_be_whole and not graph._features.is_on_disk
        if may_be_whole and has_room(device, _whole_bytes(model, graph)):
            # Nothing stays on the device afterwards, where it would take training's memory.
            with suppress(torch.OutOfMemoryError):  # the size is only an estimate
                return _on_whole_graph(
                    layers, WholeGraph(graph, device, _takes_sparse(model), reweigh), nodes
                )
        chunks = Chunks(graph, device, _takes_sparse(model), chunk_rows)
        blocks = [_blocks_for(model, index, chunks, aggregate, px) for index in range(len(layers))]
        for index, (lower, upper) in enumerate(pairwise(blocks)):
            if isinstance(upper, HostSums) and upper.needs_product_alone and lower.takes_some:
                layers[index], upper.is_transformed = _then_times(layers[index], upper.weight), True
        return _outputs(list(zip(layers, blocks, strict=True)), graph._features, graph, nodes)


def _then_times(layer: Layer, weight: Tensor) -> Layer:
    """The layer followed by a product with `weight`, so its wide outputs are never stored."""
    return lambda h, block: layer(h, block) @ weight


def _on_whole_graph(layers: Sequence[Layer], blocks: WholeGraph, nodes: np.ndarray) -> Tensor:
    return _outputs(
        [(layer, blocks) for layer in layers], blocks.graph._features, blocks.graph, nodes
    )


def _blocks_for(
    model: Model, index: int, chunks: Chunks, aggregate: Aggregate, px: KeptPx | None
) -> Blocks:
    if is_linear(model, index):
        layer = model.layers[index]
        reads_targets = bool(layer.has_self_term or model._residual or layer._forward_hooks)
        if index == 0 and px:
            return FirstSums(chunks, layer.weight, reads_targets, px)
        return HostSums(chunks, layer.weight, aggregate, reads_targets)
    if aggregate is not propagate:
        raise ValueError("`aggregate` serves the built-in gcn, sage and gin layers alone")
    return chunks


def _whole_bytes(model: Model, graph: Graph) -> int:
    """An estimate of the device memory that one pass over the whole graph takes."""
    table, entries = graph._features, len(graph.indices) + graph.num_nodes
    width = max((min(weight.shape) for weight in model.parameters() if weight.ndim == 2), default=1)
    # Another library's layer, or a relational one, may hold a few rows for each edge.
    is_ours = all(isinstance(layer, LinearLayer | GatLayer) for layer in model.layers)
    if any(isinstance(layer, RgcnLayer) for layer in model.layers):
        width = max(layer.bias.numel() for layer in model.layers)
    is_sparse = table.is_sparse and _takes_sparse(model)
    features = 3 * table.arrays()[-1].size if is_sparse else graph.num_nodes * table.shape[1]
    rows = 6 * graph.num_nodes + (0 if is_ours else 3 * entries)
    return P_ENTRY_BYTES * entries + 4 * (2 * features + rows * width)


def is_linear(model: Model, index: int) -> bool:
    """Whether the layer's input is aggregated as it is, so that the host can do that part."""
    layer = model.layers[index]
    return (
        type(model).forward_layer is GNN.forward_layer
        and getattr(layer.forward, "__func__", None) is LinearLayer.forward
        and not layer._forward_pre_hooks
        and (index > 0 or embeddings_of(model) is None)
    )


def _takes_sparse(model: Model) -> bool:
    """Whether the first layer is a built-in one, which can be given sparse rows."""
    first = model.layers[0]
    is_plain = type(model) is GNN and type(first) in _BUILT_IN_LAYERS
    return is_plain and not (first._forward_hooks or first._forward_pre_hooks)
