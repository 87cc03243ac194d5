"""VR-GCN, neighbour sampling with a control variate (Chen, Zhu and Song 2018).

With PX precomputed, two layers have one sampled aggregation. P̂ is GraphSAGE's estimate of P from
k neighbours, and G holds each node's last hidden activation, zero at first:

    Z = P̂ (M − G) + P G + sqrt(min(k, d) / d) · P̂ (H − M)

M is the activation without dropout and H the one with it, so this is the paper's CVD; without
dropout the last term vanishes. The expectation is P M for any G. The batch size counts outputs.

G lies where the features do. Listing all neighbours is sampling, reading and writing G is Mem2GPU,
and P G is computation. The control variate is always on; the authors' code has it off by default.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import PositiveInt

import bench


class VrGcn(bench.SeedMethod):
    name = "vr-gcn"
    label = "VR-GCN"
    order = 11
    unbiased = True
    models = ("gcn",)
    depths = (2,)
    precompute = ("on",)
    takes_sparse = True
    samples_ahead = True

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            fanout: The neighbours that a node draws.
        """

        fanout: PositiveInt = 2

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"fanout": [1, 2, 4, 8]}

    def prepare(self, rng: np.random.Generator) -> None:
        self.history = self.setup.zeros(self.setup.settings.hidden)

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> bench.Batch:
        sampled = bench.sample_neighbours(self.graph, seeds, self.params.fanout, rng)
        everyone = bench.full_block(self.graph, seeds)
        share = np.minimum(1, self.params.fanout / np.maximum(self.graph.degree[seeds], 1))
        # A subclass may read `refreshed`; with workers it would be a later batch's.
        self.refreshed = refreshed = bench.Rows(self.history, sampled.sources)
        extras: dict[str, Any] = {
            "history": refreshed,
            "everyone": everyone,
            "everyones_history": bench.Rows(self.history, everyone.sources),
            "noise_scale": np.sqrt(share, dtype=np.float32)[:, None],
        }
        return bench.Batch(seeds, [sampled], extras)

    def forward(self, batch: bench.DeviceBatch) -> bench.Output:
        (first, second), (sampled,), extras = self.model.layers, batch.blocks, batch.extras
        hidden = first(batch.features, None)
        mean = hidden.relu()
        z = sampled @ (mean - extras["history"]) + extras["everyone"] @ extras["everyones_history"]
        if self.model.dropout:
            z = z + extras["noise_scale"] * (sampled @ (self.model.activate(hidden) - mean))
        refreshed = batch.sampled.extras["history"]
        return bench.Output(second(z, None), write_back=[(refreshed, mean.detach())])
