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

_ID = (1 << 32) - 1  # of a node in a subgraph of its own, whose seed's place is the upper half


class _Unnumbered(threading.local):
    """Each thread's table for `number_nodes`."""

    def __init__(self, count: int) -> None:
        self.table = np.full(count, -1, np.int32)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return _Unnumbered, (len(self.table),)


class _Arcs:
    """A relation's edges by target. With times, each target's are in the order of those."""

    def __init__(self, relation: Relation, count: int, times: Any, weights: Any) -> None:
        self.moments = self.weights = None
        if times is None:
            self.index = incoming(relation.sources, relation.targets, count)
        else:  # as ranks, so that times of any type compare exactly
            self.moments, ranks = np.unique(times, return_inverse=True)
            order = np.argsort(ranks, kind="stable")
            self.index = incoming(relation.sources, relation.targets, count, order)
            self.ranks = ranks[self.index.arcs[:, 1]]
        if weights is not None:
            self.weights = weights[self.index.arcs[:, 1]].astype(np.float64)

    def candidates(self, nodes: np.ndarray, times: Any) -> tuple[np.ndarray, np.ndarray]:
        """Where each node's arcs begin, and how many are no later than its time."""
        starts = self.index.starts.take(nodes)
        sizes = self.index.starts[1:].take(nodes) - starts
        if self.moments is not None:
            bounds = np.searchsorted(self.moments, times, "right")
            sizes = count_below(self.ranks, starts, sizes, bounds)
        return starts, sizes


@dataclass
class NeighbourSampler:
    """`fanouts` start at the seeds, and a negative one takes every edge.

    `times` and `weights` have a value for each edge of the relations that have any. With `latest`,
    a node draws among its last `fanout` edges. With `corrects`, edges come with their correction.
    """

    graph: UserGraph
    fanouts: Mapping[EdgeType, Sequence[int]]
    depth: int
    with_replacement: bool = False
    disjoint: bool = False
    times: Mapping[EdgeType, np.ndarray] = field(default_factory=dict)
    latest: bool = False
    weights: Mapping[EdgeType, np.ndarray] = field(default_factory=dict)
    corrects: bool = False

    def __post_init__(self) -> None:
        for weights in self.weights.values():
            if not (np.isfinite(weights) & (weights >= 0)).all():
                raise BadInput("an edge's weight should be a finite number, and not negative")
        sizes = self.graph.sizes
        self._unnumbered = _Unnumbered(max(sizes.values()))
        self._arcs = {
            key: _Arcs(relation, sizes[relation.target], self.times.get(key), self.weights.get(key))
            for key, relation in self.graph.relations.items()
        }
        self.times = self.weights = {}

    def hops(self, seeds: Seeds, rng: np.random.Generator) -> Sample:
        """PyG's form: a node draws once, in the hop after it was first reached."""
        sample = self._start(seeds)
        for hop in range(self.depth):
            self._extend(sample, hop, seeds.times, rng)
        if not self.disjoint:
            return sample
        examples = np.arange(len(seeds.nodes)) if seeds.examples is None else seeds.examples
        return replace(
            sample,
            nodes={kind: nodes & _ID for kind, nodes in sample.nodes.items()},
            examples={kind: examples[nodes >> 32] for kind, nodes in sample.nodes.items()},
        )

    def layers(self, seeds: Seeds, rng: np.random.Generator) -> list[Sample]:
        """DGL's form, input layer first: every node draws afresh in each layer."""
        layers = [self._start(seeds)]
        for hop in range(self.depth):
            layers.append(self._around(layers[-1].nodes))
            self._extend(layers[-1], hop, None, rng)
        return layers[:0:-1]

    def _start(self, seeds: Seeds) -> Sample:
        nodes = seeds.nodes.astype(np.int64)
        if self.disjoint:
            nodes |= np.arange(len(nodes)) << 32
        types = self.graph.by_type(seeds.nodes).items()
        return self._around({kind: nodes[index] - self.graph.first[kind] for kind, index in types})

    def _around(self, nodes: Mapping[NodeType, np.ndarray]) -> Sample:
        counts = {kind: [len(ids)] for kind, ids in nodes.items()}
        return Sample(dict(nodes), counts, {key: [] for key in self._arcs})

    def _extend(self, sample: Sample, hop: int, times: Any, rng: np.random.Generator) -> None:
        """Add the edges that the last hop's nodes draw, and the nodes that those reach."""
        before = dict(sample.nodes)
        firsts = {kind: len(ids) - sample.node_counts[kind][-1] for kind, ids in before.items()}
        for key, (source, target, *_) in self.graph.relations.items():
            edges = self._draw(key, before[target], firsts[target], hop, times, rng)
            sample.edges[key].append(edges)
            if len(edges.positions) == 0:
                continue
            known, ids = sample.nodes[source], edges.ends[0]
            if self.disjoint:
                sample.nodes[source] = number_pairs(known, before[target][edges.ends[1]] >> 32, ids)
            else:
                sample.nodes[source] = number_nodes(known, ids, self._unnumbered.table)
        for kind, counts in sample.node_counts.items():
            counts.append(len(sample.nodes[kind]) - len(before[kind]))

    def _draw(
        self,
        key: EdgeType,
        nodes: np.ndarray,
        first: int,
        hop: int,
        times: Any,
        rng: np.random.Generator,
    ) -> Edges:
        """For `nodes[first:]`. The sources are still ids."""
        arcs, nodes, replaces = self._arcs[key], nodes[first:], self.with_replacement
        if len(nodes) == 0 or (fanout := int(self.fanouts[key][hop])) == 0:
            return NO_EDGES._replace(correction=np.empty(0, np.float32) if self.corrects else None)
        if self.disjoint:
            nodes, times = nodes & _ID, None if times is None else times[nodes >> 32]
        starts, sizes = arcs.candidates(nodes, times)
        counts = sizes if fanout < 0 else np.minimum(sizes, fanout)
        if self.latest and arcs.moments is not None:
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
        if not self.corrects:
            return Edges(ends, positions)
        shares = (sizes / np.maximum(counts, 1)).astype(np.float32)
        return Edges(ends, positions, shares.take(ends[1] - first))
