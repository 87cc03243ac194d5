"""LADIES, layer-dependent importance sampling (Zou, Hu, Wang, Jiang, Sun and Gu 2019).

Under the nodes V of the layer above, s nodes are drawn without replacement from
q(u) ∝ Σ_{v∈V} P_vu², and the batch's outputs are added to them. Column u weighs 1/q(u), and each
row is then rescaled, so the estimator is biased by design. The batch size counts output nodes.

The paper's P is row-normalised and its rows are rescaled to 1. The shared model's P is not, so a
row is rescaled to its own sum in P, which is what evaluation will see.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import PositiveInt

import bench


class Ladies(bench.SeedMethod):
    name = "ladies"
    label = "LADIES"
    order = 14
    models = ("gcn",)

    class Params(bench.Params):
        samples: PositiveInt | None = None

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        return params.with_defaults(samples=min(graph.num_nodes, 4 * (settings.batch_size or 1)))

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"samples": bench.sizes_around(params.samples)}

    def prepare(self, rng: np.random.Generator) -> None:
        ones = np.ones((self.graph.num_nodes, 1), np.float32)
        self.row_sums = bench.propagate(self.graph, ones)[:, 0]

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> bench.Batch:
        self.outputs = np.sort(seeds)
        return super().sample(seeds, rng)

    def sample_layer(self, nodes: np.ndarray, layer: int, rng: np.random.Generator) -> bench.Block:
        # Every output is among `nodes` and has a self loop, so it is a candidate.
        candidates, q = bench.column_mass(self.graph, nodes)
        kept = np.zeros(len(candidates), bool)
        kept[candidates.searchsorted(self.outputs)] = True
        kept[bench.draw_distinct(q, self.params.samples, rng)] = True
        chosen = np.flatnonzero(kept)
        block = bench.restricted_block(self.graph, nodes, candidates[chosen], 1 / q[chosen])
        factors = self.row_sums[nodes] / np.maximum(block.row_sums(), 1e-30)
        block.weights *= block.per_entry(factors.astype(np.float32))
        return block
