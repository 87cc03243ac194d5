"""FastGCN's layer-wise sampler (Chen, Ma and Xiao 2018).

Each layer draws s nodes with replacement from q(u) ∝ ‖P[:, u]‖², whatever the batch holds. A draw
of u weighs P_vu / (s q(u)), so each aggregation is unbiased, and a row may be empty. PX is
precomputed, as in the paper, where the model allows it. The batch size counts output nodes.

The authors' code leaves the norm unsquared and draws without replacement among the batch's
neighbours, which biases it. We follow the paper.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

import bench


class FastGcn(bench.SeedMethod):
    name = "fastgcn"
    label = "FastGCN"
    order = 12
    unbiased = True
    samples_ahead = samples_on_device = True
    precompute = ("on", "off")

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            samples: The draws for a layer. By default enough that a row keeps about 16 entries, up
                to N. Fewer leave rows empty, which `empty_row_share` shows.
        """

        samples: PositiveInt | None = None

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        # Draws ignore the batch, so a row of d entries keeps about s·d/N: aim for 16.
        row_length = len(graph.indices) / graph.num_nodes + 1
        return params.with_defaults(samples=round(graph.num_nodes * min(1, 16 / row_length)))

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"samples": bench.sizes_around(params.samples)}

    def prepare(self, rng: np.random.Generator) -> None:
        squares = np.zeros(self.graph.num_nodes)
        columns, mass = bench.column_mass(self.graph, np.arange(self.graph.num_nodes))
        squares[columns] = mass
        if not squares.any():  # no edges and no self loops, so no draw matters
            squares += 1
        self.q = squares / squares.sum()
        if graph := self.setup.device_graph:
            self.device_q, self.cumulative = graph.put(self.q), graph.put(self.q.cumsum())
        else:
            self.draws = bench.WeightedDraws(self.q)

    def sample_layer(self, nodes: np.ndarray, layer: int, rng: np.random.Generator) -> bench.Block:
        s = self.params.samples
        entries = self.graph.degree[nodes].sum()
        if s <= entries or entries + self.graph.P.loops * len(nodes) == 0:
            drawn = self.draws.draw(s, rng)
        else:  # most draws would miss the batch's neighbours, so make only those that hit
            near = bench.column_mass(self.graph, nodes)[0]
            q = self.q[near]
            drawn = near[bench.WeightedDraws(q).draw(rng.binomial(s, min(q.sum(), 1)), rng)]
        return bench.restricted_block(self.graph, nodes, drawn, 1 / (s * self.q[drawn]))

    def sample_layer_on_device(
        self, graph: bench.DeviceGraph, nodes: Tensor, layer: int, generator: torch.Generator
    ) -> Any:
        s, q = self.params.samples, self.device_q
        points = graph.uniform(s, generator) * self.cumulative[-1]
        drawn = torch.searchsorted(self.cumulative[:-1], points, right=True)
        boost = torch.zeros_like(q).index_add_(0, drawn, 1 / (s * q[drawn]))
        return graph.restricted_block(nodes, graph.entries(nodes), boost)
