"""A sampled part of the user's graph, before it takes a library's form."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bench.loaders.user_graph import EdgeType, NodeType, UserGraph, is_among, pair_keys


class Seeds(NamedTuple):
    """The global ids that a batch gives outputs for, and the time of each.

    For links, `ends` are places among them, with the `positives` first and then the negatives.
    `examples` are, for each seed, the place in the batch of the node or link that it serves.
    """

    nodes: np.ndarray
    times: np.ndarray | None = None
    examples: np.ndarray | None = None
    ends: np.ndarray | None = None
    positives: int = 0


class Edges(NamedTuple):
    """Sampled edges, with their `ends` as two rows of places among the sample's nodes.

    `positions` are their places in their relation, and `correction` is the sampler's weight.
    """

    ends: np.ndarray
    positions: np.ndarray
    correction: np.ndarray | None = None

    def where(self, kept: np.ndarray) -> "Edges":
        correction = None if self.correction is None else self.correction[kept]
        return Edges(self.ends[:, kept], self.positions[kept], correction)


NO_EDGES = Edges(np.empty((2, 0), np.int32), np.empty(0, np.int64))


@dataclass
class Sample:
    """Each type's nodes, with the seeds first, and each relation's edges, both hop by hop.

    If each seed has a subgraph of its own, `examples` says for every node which node or link of the
    batch it serves. `loss_weights` are for the seeds.
    """

    nodes: dict[NodeType, np.ndarray]
    node_counts: dict[NodeType, list[int]]
    edges: dict[EdgeType, list[Edges]]
    examples: dict[NodeType, np.ndarray] | None = None
    loss_weights: dict[NodeType, np.ndarray] | None = None


def hidden_pairs(seeds: Seeds) -> np.ndarray:
    """A batch's positive links in both directions, as two rows of global ids."""
    assert seeds.ends is not None
    pairs = seeds.nodes[seeds.ends[:, : seeds.positives]]
    return np.concatenate([pairs, pairs[::-1]], axis=1)


def without_targets(graph: UserGraph, sample: Sample, seeds: Seeds) -> Sample:
    """The sample without any edge between the two ends of a positive link.

    If each link has a subgraph of its own, that link alone is hidden there.
    """
    pairs = hidden_pairs(seeds)
    keys = pair_keys(*pairs)
    known, edges = np.sort(keys), dict(sample.edges)
    for key, hops in sample.edges.items():
        source, target = graph.relations[key][:2]
        edges[key] = []
        for hop in hops:
            edge_keys = pair_keys(
                sample.nodes[source][hop.ends[0]] + graph.first_id[source],
                sample.nodes[target][hop.ends[1]] + graph.first_id[target],
            )
            if sample.examples is None:
                is_hidden = is_among(edge_keys, known)
            else:
                example_keys = keys.reshape(2, -1)[:, sample.examples[target][hop.ends[1]]]
                is_hidden = (edge_keys == example_keys).any(axis=0)
            edges[key].append(hop.where(~is_hidden))
    return replace(sample, edges=edges)
