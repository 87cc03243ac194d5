"""GraphSAGE's node-wise sampler (Hamilton, Ying and Leskovec 2017).

Each node draws up to k of its d neighbours uniformly without replacement, afresh in every layer
and batch. A drawn neighbour weighs P_vu · d / min(k, d) and the node's own term is always kept,
so each aggregation is unbiased. The batch size counts output nodes.

The authors' code draws from a fixed table of 128 slots a node; as in the paper, we draw from the
true neighbourhood.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

import bench


class GraphSage(bench.SeedMethod):
    name = "graphsage"
    label = "GraphSAGE"
    order = 10
    unbiased = True
    samples_ahead = samples_on_device = True

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            fanouts: The neighbours that a node draws, input layer first; -1 takes all. By default
                25, and 10 for each further layer.
        """

        fanouts: tuple[PositiveInt | Annotated[int, Field(ge=-1, le=-1)], ...] | None = None

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        params = params.with_defaults(fanouts=(25, *[10] * (settings.depth - 1)))
        if params.fanouts is None or len(params.fanouts) != settings.depth:
            raise bench.BadInput(
                f"{cls.name}.fanouts should have a value for each of the {settings.depth} layers"
            )
        return params

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        deeper = len(params.fanouts) - 1
        return {"fanouts": [(a, *[b] * deeper) for a, b in ((5, 5), (10, 10), (25, 10), (25, 25))]}

    def sample_layer(self, nodes: np.ndarray, layer: int, rng: np.random.Generator) -> bench.Block:
        if self.params.fanouts[layer] < 0:
            return bench.full_block(self.graph, nodes)
        return bench.sample_neighbours(self.graph, nodes, self.params.fanouts[layer], rng)

    def sample_layer_on_device(
        self, graph: bench.DeviceGraph, nodes: Tensor, layer: int, generator: torch.Generator
    ) -> Any:
        return graph.sample_neighbours(nodes, self.params.fanouts[layer], generator)
