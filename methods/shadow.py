"""ShaDow-GNN with its k-hop sampler (Zeng et al. 2021).

Each seed draws up to k of its neighbours uniformly without replacement, each of those does so in
turn, and so on for as many hops as `fanouts` has values, however deep the model is. All layers run
on the subgraph that these nodes induce, normalised by the degrees inside it, and the seed's own row
is the output. Subgraphs share nothing. The batch size counts seeds.

This is a model of its own and no estimate of the whole graph's, so, as in the paper, evaluation
runs on such subgraphs too. Training draws them afresh. In evaluation a node always has the same
one, whatever the run's seed and whichever nodes are predicted with it.

The authors' code draws with replacement, and adds each node's distance from the seed to its
features; here the model is shared. For a link it takes one subgraph around both ends, where each
end has its own here, so that a node has one embedding. Their PageRank sampler is not built.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numba
import numpy as np
from pydantic import Field, PositiveInt

import bench

EVALUATION_KEY = np.uint64(0)
DENSE = 40  # mean degree


class Shadow(bench.SeedMethod):
    name = "shadow"
    label = "ShaDow-GNN"
    order = 20
    samples_ahead = True
    precompute = ("off",)  # PX would reach outside the subgraph

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            fanouts: The neighbours that a node draws in each hop, the farthest first. By default 10
                and 20, or one hop of 128 if d is over 40 or `depth` is 1.
        """

        fanouts: tuple[PositiveInt, ...] | None = Field(default=None, min_length=1)

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        # Where most of a seed's own neighbours would be left out, they are worth more than a hop.
        is_dense = len(graph.indices) > DENSE * graph.num_nodes
        return params.with_defaults(fanouts=(128,) if is_dense or settings.depth == 1 else (10, 20))

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"fanouts": [(20,), (128,), (5, 10), (10, 20), (20, 20)]}

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> bench.Batch:
        return self.batch_around(self.graph, seeds, rng.integers(1 << 64, dtype=np.uint64))

    def evaluation_batch(self, graph: bench.Graph, nodes: np.ndarray) -> bench.Batch:
        return self.batch_around(graph, nodes, EVALUATION_KEY)

    def batch_around(self, graph: bench.Graph, seeds: np.ndarray, key: np.uint64) -> bench.Batch:
        return bench.seed_subgraphs(graph, seeds, *self.draw(graph, seeds, key), self.setup.hops)

    def draw(
        self, graph: bench.Graph, seeds: np.ndarray, key: np.uint64
    ) -> tuple[np.ndarray, np.ndarray]:
        """The nodes of each seed's subgraph as CSR rows, with repeats."""
        fanouts = np.array([min(k, graph.num_nodes) for k in reversed(self.params.fanouts)])
        return _draw(graph.indptr, graph.indices, np.array(seeds, np.int64), fanouts, key)


@numba.njit(cache=True, inline="always")
def _mix(bits: np.uint64) -> np.uint64:
    half, odd = np.uint64(32), np.uint64(0xD6E8FEB86659FD93)
    bits = (bits ^ (bits >> half)) * odd
    bits = (bits ^ (bits >> half)) * odd
    return bits ^ (bits >> half)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _draw(
    indptr: np.ndarray, indices: np.ndarray, seeds: np.ndarray, fanouts: np.ndarray, key: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    """A seed's random numbers are a hash of the key and its id, so its batch changes nothing."""
    offsets, end = np.zeros(len(seeds) + 1, np.int64), 0
    found, taken = np.empty(64 * len(seeds), np.int64), np.zeros(0, np.bool_)
    for i, seed in enumerate(seeds):
        state, frontier = _mix(key + np.uint64(seed)), seeds[i : i + 1]
        for hop, fanout in enumerate(fanouts):
            begin, room, widest = end, end, 0
            for v in frontier:
                degree = indptr[v + 1] - indptr[v]
                room, widest = room + min(degree, fanout), max(widest, degree)
            if room > len(found):
                found = np.concatenate((found, np.empty(room, np.int64)))
            if widest > len(taken):
                taken = np.zeros(2 * widest, np.bool_)
            for v in frontier:
                start, degree = indptr[v], indptr[v + 1] - indptr[v]
                count = min(degree, fanout)
                for j in range(count):  # Floyd's algorithm
                    top = pick = degree - count + j
                    if count < degree:
                        state += np.uint64(0x9E3779B97F4A7C15)
                        bits = (_mix(state) >> np.uint64(32)) * np.uint64(top + 1)
                        pick = np.int64(bits >> np.uint64(32))
                    pick = top if taken[pick] else pick
                    taken[pick], found[end + j] = True, start + pick
                for slot in range(end, end + count):
                    taken[found[slot] - start] = False
                end += count
            for slot in range(begin, end):  # in a loop of its own, so that cache misses overlap
                found[slot] = indices[found[slot]]
            frontier = found[begin:end]
            if 0 < hop < len(fanouts) - 1:
                frontier = np.unique(frontier)
        offsets[i + 1] = end
    return offsets, found[:end]
