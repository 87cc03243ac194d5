"""GraphSAGE's sampler as PyG and DGL define it: a fan-out for each relation, counted in edges."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bench.errors import BadInput
from bench.kernels.edges import number_nodes
from bench.kernels.multigraph import (
    count_below,
    draw_uniform,
    draw_weighted,
    number_pairs,
    read_arcs,
)
from bench.loaders.sample import NO_EDGES, Edges, Sample, Seeds
from bench.loaders.user_graph import EdgeType, NodeType, Relation, UserGraph, incoming

# With `disjoint`, a node is held as `seed's place << 32 | id`.
_ID_MASK = (1 << 32) - 1


class _NumberingScratch(threading.local):
    """A scratch table for `number_nodes`, of which each thread has its own."""

    def __init__(self, count: int) -> None:
        self.table = np.full(count, -1, np.int32)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return _NumberingScratch, (len(self.table),)


class _Arcs:
    """A relation's edges, grouped by target. With times, each target's are sorted by time."""

    def __init__(self, relation: Relation, count: int, times: Any, weights: Any) -> None:
        self.distinct_times = self.weights = None
        if times is None:
            self.index = incoming(relation.sources, relation.targets, count)
        else:  # as ranks, so that times of any type compare exactly
            self.distinct_times, time_ranks = np.unique(times, return_inverse=True)
            order = np.argsort(time_ranks, kind="stable")
            self.index = incoming(relation.sources, relation.targets, count, order)
            self.time_ranks = time_ranks[self.index.arcs[:, 1]]
        if weights is not None:
            self.weights = weights[self.index.arcs[:, 1]].astype(np.float64)

    def candidates(self, nodes: np.ndarray, times: Any) -> tuple[np.ndarray, np.ndarray]:
        """Where each node's arcs begin, and how many are no later than its time."""
        starts = self.index.starts.take(nodes)
        sizes = self.index.starts[1:].take(nodes) - starts
        if self.distinct_times is not None:
            bounds = np.searchsorted(self.distinct_times, times, "right")
            sizes = count_below(self.time_ranks, starts, sizes, bounds)
        return starts, sizes


@dataclass
class NeighbourSampler:
    """Samples up to a fan-out of each node's incoming edges, for each relation and hop.

    `fanouts` start at the seeds, and a negative one takes every edge. `times` and `weights` have a
    value for each edge of the relations that have any. With `latest`, a node draws among its last
    `fanout` edges. With `disjoint`, each seed gets a subgraph of its own. `with_corrections` gives
    each edge its target's number of candidates over its number of draws.
    """

    graph: UserGraph
    fanouts: Mapping[EdgeType, Sequence[int]]
    depth: int
    with_replacement: bool = False
    disjoint: bool = False
    times: Mapping[EdgeType, np.ndarray] = field(default_factory=dict)
    latest: bool = False
    weights: Mapping[EdgeType, np.ndarray] = field(default_factory=dict)
    with_corrections: bool = False

    def __post_init__(self) -> None:
        for weights in self.weights.values():
            if not (np.isfinite(weights) & (weights >= 0)).all():
                raise BadInput("an edge's weight should be a finite number, and not negative")
        sizes = self.graph.sizes
        self._scratch = _NumberingScratch(max(sizes.values()))
        self._arcs = {
            key: _Arcs(relation, sizes[relation.target], self.times.get(key), self.weights.get(key))
            for key, relation in self.graph.relations.items()
        }
        self.times = self.weights = {}  # free them, as `_arcs` has sorted copies

    def hops(self, seeds: Seeds, rng: np.random.Generator) -> Sample:
        """Sample in PyG's form: a node draws once, in the hop after it was first reached."""
        sample = self._start(seeds)
        for hop in range(self.depth):
            self._extend(sample, hop, seeds.times, rng)
        if not self.disjoint:
            return sample
        examples = np.arange(len(seeds.nodes)) if seeds.examples is None else seeds.examples
        return replace(
            sample,
            nodes={node_type: nodes & _ID_MASK for node_type, nodes in sample.nodes.items()},
            examples={
                node_type: examples[nodes >> 32] for node_type, nodes in sample.nodes.items()
            },
        )

    def layers(self, seeds: Seeds, rng: np.random.Generator) -> list[Sample]:
        """Sample in DGL's form, input layer first: every node draws afresh in each layer."""
        layers = [self._start(seeds)]
        for hop in range(self.depth):
            layers.append(self._without_edges(layers[-1].nodes))
            self._extend(layers[-1], hop, None, rng)
        return layers[:0:-1]

    def _start(self, seeds: Seeds) -> Sample:
        nodes = seeds.nodes.astype(np.int64)
        if self.disjoint:
            nodes |= np.arange(len(nodes)) << 32
        types = self.graph.by_type(seeds.nodes).items()
        return self._without_edges(
            {node_type: nodes[index] - self.graph.first_id[node_type] for node_type, index in types}
        )

    def _without_edges(self, nodes: Mapping[NodeType, np.ndarray]) -> Sample:
        counts = {node_type: [len(ids)] for node_type, ids in nodes.items()}
        return Sample(dict(nodes), counts, {key: [] for key in self._arcs})

    def _extend(self, sample: Sample, hop: int, times: Any, rng: np.random.Generator) -> None:
        """Add the edges that the last hop's nodes draw, and the nodes that those reach."""
        before = dict(sample.nodes)
        firsts = {
            node_type: len(ids) - sample.node_counts[node_type][-1]
            for node_type, ids in before.items()
        }
        for key, (source, target, *_) in self.graph.relations.items():
            edges = self._draw(key, before[target], firsts[target], hop, times, rng)
            sample.edges[key].append(edges)
            if len(edges.positions) == 0:
                continue
            known, ids = sample.nodes[source], edges.ends[0]
            if self.disjoint:
                sample.nodes[source] = number_pairs(known, before[target][edges.ends[1]] >> 32, ids)
            else:
                sample.nodes[source] = number_nodes(known, ids, self._scratch.table)
        for node_type, counts in sample.node_counts.items():
            counts.append(len(sample.nodes[node_type]) - len(before[node_type]))

    def _draw(
        self,
        key: EdgeType,
        nodes: np.ndarray,
        first: int,
        hop: int,
        times: Any,
        rng: np.random.Generator,
    ) -> Edges:
        """Draw one relation's edges into `nodes[first:]`. Their sources are ids, not places."""
        arcs, nodes, replaces = self._arcs[key], nodes[first:], self.with_replacement
        if len(nodes) == 0 or (fanout := int(self.fanouts[key][hop])) == 0:
            return NO_EDGES._replace(
                correction=np.empty(0, np.float32) if self.with_corrections else None
            )
        if self.disjoint:
            nodes, times = nodes & _ID_MASK, None if times is None else times[nodes >> 32]
        starts, sizes = arcs.candidates(nodes, times)
        counts = sizes if fanout < 0 else np.minimum(sizes, fanout)
        if self.latest and arcs.distinct_times is not None:
            starts, sizes = starts + sizes - counts, counts
        if replaces and fanout > 0:
            counts = fanout * (sizes > 0)
        positions, bits = np.empty(counts.sum(), np.int64), rng.bit_generator.random_raw() >> 1
        if arcs.weights is None:
            draw_uniform(starts, sizes, fanout, replaces, bits, positions)
        else:
            draw_weighted(arcs.weights, starts, sizes, fanout, replaces, bits, positions)
        ends = np.empty((2, len(positions)), np.int32)
        read_arcs(arcs.index.arcs, counts, first, positions, ends[0], ends[1])
        if not self.with_corrections:
            return Edges(ends, positions)
        corrections = (sizes / np.maximum(counts, 1)).astype(np.float32)
        return Edges(ends, positions, corrections.take(ends[1] - first))
