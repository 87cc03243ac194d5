"""Three of our methods on DGL's samplers, to show how much of a cost is the implementation's.

Each inherits its estimator, parameters and default sizes. `prepare_s` includes building DGL's
copy of the graph. One seed repeats DGL's blocks exactly only on one thread.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt

import bench

from .cluster_gcn import ClusterGcn
from .graphsage import GraphSage
from .graphsaint import GraphSaintWalk


class _Variant:
    role = "variant"
    order = 30
    by_default = False


class GraphSageDgl(_Variant, bench.DglBlockMethod, GraphSage):
    name = "graphsage-dgl"
    label = "GraphSAGE (DGL)"

    def make_sampler(self, dgl: Any) -> Any:
        return dgl.dataloading.NeighborSampler(self.params.fanouts[-self.setup.hops :])


class ClusterGcnDgl(_Variant, bench.DglSubgraphMethod, ClusterGcn):
    """Cluster-GCN on DGL's METIS, which bisects recursively here as ours does.

    DGL's default, k-way, reads uninitialised memory, so one seed would not give one partition.
    """

    name = "cluster-gcn-dgl"
    label = "Cluster-GCN (DGL)"

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            parts, parts_per_batch: As for `cluster-gcn`.
        """

        parts: PositiveInt | None = None
        parts_per_batch: PositiveInt | None = None

    def make_sampler(self, dgl: Any) -> Any:
        return dgl.dataloading.ClusterGCNSampler(
            self.dgl_graph, self.params.parts, mode="recursive"
        )

    def subgraphs(self, rng: np.random.Generator) -> Iterator[bench.Batch]:
        order = torch.from_numpy(rng.permutation(self.params.parts))
        for parts in order.split(self.params.parts_per_batch):
            sampled = self.sampler.sample(self.dgl_graph, parts)
            block = self.block_of(sampled, renormalise=True)
            block.symmetric = self.graph.symmetric
            yield self.batch_of(block)


class GraphSaintWalkDgl(_Variant, GraphSaintWalk, bench.DglSubgraphMethod):
    """The steps of DGL's SAINTSampler, but from training nodes as ours are: it roots anywhere."""

    name = "graphsaint-rw-dgl"
    label = "GraphSAINT-RW (DGL)"

    def make_sampler(self, dgl: Any) -> Any:
        def walk(roots: torch.Tensor) -> torch.Tensor:
            traces = dgl.sampling.random_walk(self.dgl_graph, roots, length=self.params.walk_length)
            return dgl.sampling.pack_traces(*traces)[0].unique()

        return walk

    def prepare(self, rng: np.random.Generator) -> None:
        bench.DglSubgraphMethod.prepare(self, rng)
        super().prepare(rng)

    def draw_nodes(self, rng: np.random.Generator) -> np.ndarray:
        roots = rng.choice(self.setup.train_nodes, self.params.roots)
        return self.sampler(torch.from_numpy(roots)).numpy()

    def induce(self, nodes: np.ndarray) -> bench.Block:
        sampled = self.dgl_graph.subgraph(torch.from_numpy(nodes).long())
        return self.block_of(sampled, edge_ids=True)
