"""Control: SIGN, a small network on several powers of P times X (Frasca et al. 2020).

    Y = activate([X Θ₀, PX Θ₁, ..., P^r X Θ_r]) Ω

The powers are made once, and a step reads a batch of their rows, so nothing is sampled. It is `sgc`
with a hidden layer and with X itself, and shows what a model gains by aggregating while it trains.
Each Θ has the shared width, and `activate` the shared dropout. The paper's PageRank and triangle
operators are not built.

Where sparse features would fill too large a table, each step computes P^k (X Θ_k) instead.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

import bench

from .smoothed import Sgc, is_wide_and_sparse

_MOST_VALUES = 1 << 27  # in the table of the default that reaches twice as far


class SignModel(nn.Module):
    def __init__(self, features: int, hops: int, outputs: int, settings: bench.Settings) -> None:
        super().__init__()
        self.maps = nn.ModuleList(nn.Linear(features, settings.hidden) for _ in range(hops + 1))
        one_layer = settings.model_copy(update={"depth": 1})
        self.head = bench.GNN((hops + 1) * settings.hidden, outputs, one_layer)

    def forward(self, rows: Tensor) -> Tensor:
        """From rows of [X, PX, ..., P^r X]."""
        parts = zip(self.maps, rows.tensor_split(len(self.maps), dim=1), strict=True)
        return self.combine([linear(part) for linear, part in parts])

    def combine(self, parts: Sequence[Tensor]) -> Tensor:
        return self.head(self.head.activate(torch.cat([*parts], dim=1)), [])


class Sign(Sgc):
    name = "sign"
    label = "SIGN"
    order = 92
    models = ("gcn",)
    default_settings = MappingProxyType({"lr": 0.003, "batch_size": 1024})
    takes_sparse = takes_batches = takes_disk = True
    samples_ahead = True

    class Params(bench.Params):
        """The method's parameters.

        Attributes:
            hops: The highest power of P. By default twice the depth, as far as YOSO's basis
                reaches, or the depth if that table would pass 512 MiB.
        """

        hops: int | None = Field(default=None, ge=1, le=256)

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        # A hop costs it little, and YOSO's basis reaches twice the depth too.
        values = graph.num_nodes * graph.compact_features.shape[1] * (2 * settings.depth + 1)
        return params.with_defaults(hops=settings.depth * (2 if values <= _MOST_VALUES else 1))

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"hops": [1, 2, 3, 4, 6]}

    @property
    def powers(self) -> Sequence[int]:
        return range(self.params.hops + 1)

    @cached_property
    def smooths_outputs(self) -> bool:
        return is_wide_and_sparse(self.graph)

    def build_model(self) -> nn.Module:
        features, setup = self.graph.compact_features.shape[1], self.setup
        return SignModel(features, self.params.hops, setup.output_width, setup.settings)

    def outputs_of(self, smoothed: Callable[[Tensor, int], Tensor]) -> Tensor:
        maps = enumerate(self.model.maps)
        return self.model.combine([smoothed(each.weight.T, k) + each.bias for k, each in maps])
