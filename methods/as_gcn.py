"""AS-GCN, adaptive layer-wise sampling (Huang, Zhang, Rong and Huang 2018).

Two vectors a and b are learned over the raw features, and g(t) = max(t, 0) + 1. The message from
u to v has the attention g(a·x_v + b·x_u). Under the nodes V of the layer above, s nodes are drawn
with replacement from

    q(u) ∝ sqrt(Σ_{v∈V} P_vu²) · g(mean_V a·x_v + b·x_u) · g(b·x_u)

and a draw weighs 1 / (s q(u)), so each aggregation is unbiased for the attention-weighted sum.
The loss adds `penalty` times the variance of the top layer's estimate of its mean output.
Evaluation is exact and keeps the attention. The batch size counts output nodes.

We follow the paper where the authors' code does not: degrees are not capped, and the variance
trains the sampler through q. a and b have the same roles in q as in the attention, and V enters q
by its mean, so that q does not change with the batch size.

a and b are learned in units of the features' length, where that is over 1. Adam moves every weight
by about the rate, and so b·x by the rate times that length, which is 25 for 602 standardised
features. At that pace b runs away: the task's gradient sees b in the attention but not in q, so q
narrows, the draws that it neglects weigh more and more, and the training loss rises.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numba
import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

import bench


def g(t: Any) -> Any:
    return t.clip(min=0) + 1


class AsGcn(bench.SeedMethod):
    name = "as-gcn"
    label = "AS-GCN"
    order = 13
    models = ("gcn",)
    precompute = ("off",)
    takes_sparse = takes_ranks = True

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            samples: The draws for a layer. By default 8 times `batch_size`.
            penalty: The weight of the variance in the loss.
        """

        samples: PositiveInt | None = None
        penalty: NonNegativeFloat = 0.5

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        return params.with_defaults(samples=8 * (settings.batch_size or 1))

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"samples": bench.sizes_around(params.samples)}

    def build_model(self) -> torch.nn.Module:
        model, rows = super().build_model(), self.graph.compact_features
        rows, width = rows[:: 1 + rows.shape[0] // 4096], rows.shape[1]
        self.unit = 1 / max(1.0, float((rows * rows).sum() / rows.shape[0]) ** 0.5)
        model.attention = torch.nn.Parameter(0.1 * torch.randn(2, width) / width**0.5)
        return model

    def vectors(self) -> Tensor:
        """a and b."""
        return self.unit * self.model.attention

    def probabilities(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b = self.vectors().detach().cpu().numpy()
        candidates, mass = bench.column_mass(self.graph, nodes)
        own = bench.row_dots(self.graph, candidates, b)
        q = np.sqrt(mass) * g(bench.row_dots(self.graph, nodes, a).mean() + own) * g(own)
        if not np.isfinite(q.sum()):
            raise FloatingPointError("the sampler's weights are not finite")
        return candidates, q / q.sum()

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> bench.Batch:
        s, nodes = self.params.samples, seeds
        blocks: list[bench.Block] = []
        extras: dict[str, Any] = {}
        for depth in reversed(range(self.setup.hops)):
            candidates, q = self.probabilities(nodes)
            picks = bench.WeightedDraws(q).draw(s, rng)
            drawn, first, repeats = np.unique(candidates[picks], True, return_counts=True)
            block = bench.restricted_block(
                self.graph, nodes, drawn, repeats / (s * q[picks[first]])
            )
            block.learned = True
            if not blocks:
                extras["repeats"] = repeats[drawn.searchsorted(block.sources)].astype(np.float32)
            extras[f"targets{depth}"] = bench.Rows(self.setup.compact_inputs, nodes)
            blocks.insert(0, block)
            nodes = block.sources
        return bench.Batch(seeds, blocks, extras)

    def forward(self, batch: bench.DeviceBatch) -> bench.Output:
        a, b = self.vectors()
        h = below = batch.features
        for depth, (layer, block) in enumerate(zip(self.model.layers, batch.blocks, strict=True)):
            above = batch.extras[f"targets{depth}"]
            to, own = above @ a, below @ b
            attention = g(
                to.index_select(0, block.entry_rows()) + own.index_select(0, block.indices)
            )
            block = block.with_weights(block.weights * attention)
            inputs = self.model.activate(h) if depth else h
            h, below = layer(inputs, block, deep=depth > 0), above
        log_q = (g(to.mean() + own) * g(own)).log()
        spread = variance(block, inputs @ layer.weight, batch.extras["repeats"], log_q)
        return bench.Output(h, self.params.penalty * spread)

    def predict(self, nodes: np.ndarray) -> Tensor:
        return self.predict_unseen(self.graph, nodes)

    def predict_unseen(self, graph: bench.Graph, nodes: np.ndarray) -> Tensor:
        everyone = np.arange(graph.num_nodes)
        vectors = self.vectors().detach().cpu().numpy()
        to, own = (bench.row_dots(graph, everyone, vector) for vector in vectors)

        def aggregate(graph: bench.Graph, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
            scale, _, weights = graph.factors()
            return _attend(graph.indptr, graph.indices, scale, weights, to, own, values, rows)

        def reweigh(targets: Tensor, sources: Tensor) -> Tensor:
            a, b = (torch.from_numpy(dots).to(targets.device) for dots in (to, own))
            return g(a[targets] + b[sources])

        return bench.exact_outputs(self.model, graph, nodes, aggregate, reweigh=reweigh)


def variance(block: bench.DeviceBlock, messages: Tensor, repeats: Tensor, log_q: Tensor) -> Tensor:
    """The sample variance of the block's estimate of its mean row, averaged over columns.

    Its gradient includes the effect of q, −E_q[z² ∇log q] / s, for `log_q` known up to a constant.
    """
    s = repeats.sum()
    shares = repeats / s
    columns = torch.zeros_like(repeats).index_add(0, block.indices, block.weights)
    z = (columns / (shares * block.num_targets))[:, None] * messages  # what each draw alone gives
    spread = shares @ (z - shares @ z).square().mean(dim=1)
    through_q = -(shares * z.detach().square().mean(dim=1)) @ (log_q - shares @ log_q)
    return (spread + through_q - through_q.detach()) / s


@numba.njit(cache=True, parallel=not numba.config.BOUNDSCHECK)
def _attend(
    indptr: Any, indices: Any, scale: Any, weights: Any, to: Any, own: Any, values: Any, rows: Any
) -> np.ndarray:
    out = np.zeros((len(rows), values.shape[1]), np.float32)
    for i in numba.prange(len(rows)):
        v = rows[i]
        for e in range(indptr[v], indptr[v + 1] + 1):
            u = indices[e] if e < indptr[v + 1] else v
            weight = np.float32(scale[v] * scale[u] * (max(to[v] + own[u], 0) + 1))
            if len(weights) and u != v:
                weight *= weights[e]
            for j in range(values.shape[1]):
                out[i, j] += weight * values[u, j]
    return out
