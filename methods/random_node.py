"""Random node sampling: the subgraphs that uniform nodes induce (Wang et al. 2026).

Each epoch shuffles the nodes and cuts them into batches of about `nodes`. A batch is normalised by
the degrees inside it, and nothing corrects for the edges left out, so it is biased by design: of p
batches, an edge is in one with probability about 1/p. It is Cluster-GCN without the partition, and
shows what that is worth. PX is precomputed where the model allows it, as for Cluster-GCN and
GraphSAINT, which is our addition. The batches of an epoch share no node, as those of PyG's
`RandomNodeLoader`. Its batch size is `nodes`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import PositiveInt

import bench

from .cluster_gcn.method import renormalised_batch

NEIGHBOURS = 2  # that a node should find in its batch
LEAST_NODES, MOST_NODES = 6_000, 120_000


class RandomNode(bench.SubgraphMethod):
    name = "random-node"
    label = "Random nodes"
    order = 18
    precompute = ("on", "off")
    samples_ahead = samples_on_device = True

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            nodes: The nodes in a batch. By default 2N/d up to N/16, held between 6,000 and 120,000,
                and at most N/2.
        """

        nodes: PositiveInt | None = None

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        count = graph.num_nodes
        if (params.nodes or 0) > count:
            raise bench.BadInput(
                f"{cls.name}.nodes={params.nodes} is out of range; the most is {count}"
            )
        wanted = min(NEIGHBOURS * count**2 // max(len(graph.indices), 1), count // 16)
        return params.with_defaults(nodes=min(max(LEAST_NODES, wanted), MOST_NODES, -(-count // 2)))

    @classmethod
    def for_batch_size(cls, params: Any, graph: bench.Graph, size: int, share: float) -> Any:
        return params.with_defaults(nodes=max(1, round(min(share, 1) * graph.num_nodes)))

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"nodes": bench.sizes_around(params.nodes)}

    def node_sets(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        count = self.graph.num_nodes
        batches = np.array_split(rng.permutation(count), math.ceil(count / self.params.nodes))
        return map(np.sort, batches)

    def subgraph_on(self, nodes: np.ndarray) -> bench.Batch:
        return renormalised_batch(self, nodes)
