"""PinSAGE's importance neighbourhoods (Ying et al. 2018).

A node aggregates from the `neighbours` other nodes that its short random walks visit most, whether
or not it has an edge to them. A visit at step k counts (1 − restart)^(k − 1), which is the chance
that a walk with restarts gets so far, so the counts estimate personalised PageRank. Those nodes
share the weight that P gives the node's neighbours, in proportion to their counts, and its own term
stays. The batch size counts output nodes.

This is a model of its own and no estimate of the whole graph's, so evaluation has the same
neighbourhoods. PinSAGE walks afresh for every batch. Here each node walks once, as preparation,
as PPRGo's do (Bojchevski et al. 2020). PinSAGE's hard negatives and margin loss belong to its task.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from pydantic import Field

import bench

_VISITS_AT_ONCE = 1 << 18


class Neighbourhoods(NamedTuple):
    """Node v hears from the first `counts[v]` of `nodes[v]`, with those factors on P's weights."""

    counts: np.ndarray
    nodes: np.ndarray
    boost: np.ndarray

    def block(self, graph: bench.Graph, targets: np.ndarray) -> bench.Block:
        counts = self.counts[targets]
        kept = np.arange(self.nodes.shape[1]) < counts[:, None]
        entries = (table.take(targets, axis=0)[kept] for table in (self.nodes, self.boost))
        return bench.make_block(graph, targets, np.append(0, counts.cumsum()), *entries)


class Ppr(bench.SeedMethod):
    name = "ppr"
    label = "PPR (PinSAGE)"
    order = 22
    follows_edges = False
    precompute = ("off",)  # PX is over the graph's own edges
    samples_ahead = True

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            neighbours: The most visited nodes that a node keeps.
            walks: The walks from each node.
            walk_length: The steps of a walk.
            restart: The chance of a restart, by which a later visit counts less.
        """

        neighbours: int = Field(default=16, ge=1, le=1_000)
        walks: int = Field(default=32, ge=1, le=100_000)
        walk_length: int = Field(default=2, ge=1, le=100)
        restart: float = Field(default=0.5, ge=0, lt=1)

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"neighbours": [8, 16, 32], "walk_length": [1, 2, 3]}

    def prepare(self, rng: np.random.Generator) -> None:
        self._key = int(rng.integers(1 << 63))
        self.neighbourhoods = {self.graph: self.find_neighbourhoods(self.graph)}

    def find_neighbourhoods(self, graph: bench.Graph) -> Neighbourhoods:
        params, count, rng = self.params, graph.num_nodes, np.random.default_rng(self._key)
        nodes = np.zeros((count, params.neighbours), np.int32)
        shares, tally = np.zeros(nodes.shape, np.float32), np.zeros(count)
        worth = (1 - params.restart) ** np.arange(params.walk_length)
        step = max(1, _VISITS_AT_ONCE // (params.walks * params.walk_length))
        for first in range(0, count, step):
            roots = np.repeat(np.arange(first, min(first + step, count)), params.walks)
            visits = bench.random_walks(graph, roots, params.walk_length, rng)[1:]
            visits = visits.reshape(len(worth), -1, params.walks)
            _most_visited(first, visits, worth, tally, nodes, shares)

        row, column, _ = graph.factors()
        sums = bench.propagate(graph, np.ones((count, 1), np.float32))[:, 0]
        of_neighbours = np.maximum(sums / row - graph.P.loops * column, 0)
        boost = shares * of_neighbours[:, None] / column[nodes]
        return Neighbourhoods(np.count_nonzero(shares, axis=1), nodes, boost)

    def sample_layer(self, nodes: np.ndarray, layer: int, rng: np.random.Generator) -> bench.Block:
        return self.neighbourhoods[self.graph].block(self.graph, nodes)

    def evaluation_batch(self, graph: bench.Graph, nodes: np.ndarray) -> bench.Batch:
        if graph not in self.neighbourhoods:
            self.neighbourhoods[graph] = self.find_neighbourhoods(graph)
        blocks: list[bench.Block] = []
        for _ in range(self.setup.hops):
            targets = blocks[0].sources if blocks else nodes
            blocks.insert(0, self.neighbourhoods[graph].block(graph, targets))
        return bench.Batch(nodes, blocks)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _most_visited(
    first: int,
    visits: np.ndarray,
    worth: np.ndarray,
    tally: np.ndarray,
    nodes: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Fill the rows from `first`. `visits[k, i]` are where node i's walks are after k + 1 steps.

    Of nodes that tie, the one that was met first is kept, so ids favour none.
    """
    most, counts = nodes.shape[1], np.empty(nodes.shape[1])
    for i in range(visits.shape[1]):
        v, found = first + i, 0
        for step, value in enumerate(worth):
            for u in visits[step, i]:
                tally[u] += value
        tally[v] = 0
        for step in range(len(worth)):
            for u in visits[step, i]:
                count, tally[u] = tally[u], 0
                if count > (counts[most - 1] if found == most else 0):  # an insertion sort
                    place, found = min(found, most - 1), min(found + 1, most)
                    while place and counts[place - 1] < count:
                        counts[place], nodes[v, place] = counts[place - 1], nodes[v, place - 1]
                        place -= 1
                    counts[place], nodes[v, place] = count, u
        total = counts[:found].sum()
        for place in range(found):
            shares[v, place] = counts[place] / total
