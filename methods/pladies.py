"""PLADIES, LADIES with Poisson sampling (Balın and Çatalyürek 2023).

Under the nodes V of the layer above, each of their other neighbours is kept independently with

    π(u) = min(1, c · Σ_{v∈V} P_vu²)

where c makes these add up to the layer's budget. V itself is always kept, beside the budget, as in
the `skip` option of DGL's example. Column u weighs 1/π(u), so each aggregation is unbiased, and is
the whole graph's once the budget covers the candidates. The batch size counts output nodes.

DGL's example then rescales each row, which trades a bias for less variance; we do not.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numba
import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

import bench

ENTRIES = 16  # that a row keeps on average under the default budgets


class Pladies(bench.SeedMethod):
    name = "pladies"
    label = "PLADIES"
    order = 19
    unbiased = True
    samples_ahead = samples_on_device = True

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            samples: One budget, or one a layer, input layer first. By default enough that a row
                keeps about 16 entries, or all of a shorter row.
        """

        samples: PositiveInt | tuple[PositiveInt, ...] | None = None

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        given = _default_budgets(graph, settings) if params.samples is None else params.samples
        budgets = (given,) if isinstance(given, int) else given
        if len(budgets) not in (1, settings.depth):
            raise bench.BadInput(
                f"{cls.name}.samples should have one value, "
                f"or one for each of the {settings.depth} layers"
            )
        return cls.Params(samples=budgets * (settings.depth // len(budgets)))

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"samples": list(zip(*map(bench.sizes_around, params.samples), strict=True))}

    def probabilities(self, nodes: np.ndarray, budget: int) -> tuple[np.ndarray, np.ndarray]:
        candidates, mass = bench.column_mass(self.graph, nodes)
        return candidates, _inclusion(candidates, mass, np.sort(nodes), budget)

    def sample_layer(self, nodes: np.ndarray, layer: int, rng: np.random.Generator) -> bench.Block:
        candidates, pi = self.probabilities(nodes, self.params.samples[layer])
        kept = np.flatnonzero(rng.random(len(pi)) < pi)
        return bench.restricted_block(self.graph, nodes, candidates[kept], 1 / pi[kept])

    def sample_layer_on_device(
        self, graph: bench.DeviceGraph, nodes: Tensor, layer: int, generator: torch.Generator
    ) -> Any:
        entries, budget = graph.entries(nodes), self.params.samples[layer]
        mass = graph.column_mass(entries).index_fill_(0, nodes, 0)
        rising = mass[mass > 0].sort().values
        pi = (mass > 0).double()
        if len(rising) > budget:
            # Capping the j heaviest gives a c that is too small, unless j is the right number.
            capped = torch.arange(len(rising) - 1, -1, -1, device=graph.device)
            pi = (((budget - capped) / rising.cumsum(0)).max() * mass).clamp(max=1)
        pi.index_fill_(0, nodes, 1)
        kept = graph.uniform(graph.num_nodes, generator) < pi
        return graph.restricted_block(nodes, entries, torch.where(kept, 1 / pi, 0))


def _default_budgets(graph: bench.Graph, settings: bench.Settings) -> tuple[int, ...]:
    """A row keeps the share of its entries that the layer does of its candidates."""
    count, degree = graph.num_nodes, max(1, len(graph.indices) / graph.num_nodes)
    targets = (settings.batch_size or 1) * (3 if settings.task == "link" else 1)
    budgets: list[int] = []
    for _ in range(settings.depth):
        candidates = -count * math.expm1(-targets * degree / count)  # if the edges were random
        budgets.insert(0, math.ceil(candidates * min(1, ENTRIES / degree)))
        targets = min(count, targets + budgets[0])
    return tuple(budgets)


@numba.njit(cache=True, nogil=True)
def _inclusion(
    candidates: np.ndarray, mass: np.ndarray, targets: np.ndarray, budget: int
) -> np.ndarray:
    """π for the sorted candidates. The sorted `targets` are certain, and cost nothing."""
    pi, is_target, place = np.ones(len(mass)), np.zeros(len(mass), np.bool_), 0
    for i, u in enumerate(candidates):
        while place < len(targets) - 1 and targets[place] < u:
            place += 1
        is_target[i] = targets[place] == u
    room = budget + is_target.sum()
    if room >= len(mass):
        return pi
    # Each round shares what the certain ones leave among the rest. It ends when no more are capped.
    c, before = 0.0, -1
    while True:
        certain, rest = 0, 0.0
        for i in range(len(mass)):
            is_certain = is_target[i] | (c * mass[i] >= 1)
            certain += is_certain
            rest += 0.0 if is_certain else mass[i]
        if certain <= before or certain >= room:
            break
        c, before = (room - certain) / rest, certain
    for i in range(len(mass)):
        pi[i] = 1.0 if is_target[i] else min(1.0, c * mass[i])
    return pi
