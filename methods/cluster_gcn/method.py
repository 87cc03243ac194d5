"""Cluster-GCN (Chiang, Liu, Si, Li, Bengio and Hsieh 2019).

The graph is cut into parts once. Each epoch shuffles them and takes a few at a time; a batch
is the subgraph that they induce, edges between its parts included, normalised by the degrees
inside it. Nothing corrects for the edges left out, so it is biased by design. PX is precomputed,
as in the paper, where the model allows it. Its batch size is `parts_per_batch`.

The paper's diagonal enhancement belongs to its deep models, and the model here is shared.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

import bench

from .partition import partition

PARTS_A_BATCH = 32  # a part holds few classes, and a batch of few parts pulls the model to those
LEAST_PARTS_A_BATCH = 4  # with one, a batch norm would subtract the class itself
MOST_NODES = 120_000  # in a default batch, which bounds its memory
MOST_METIS_EDGES = 100_000  # by default; above, `clusters` cuts about as few, and much sooner


def _usual_parts(graph: bench.Graph) -> int:
    """Parts of 80 nodes, or down to 25 so that an epoch of a small graph has a dozen batches."""
    count = graph.num_nodes
    return min(15_000, max(2, count // 80, min(count // 25, 12 * PARTS_A_BATCH)), count)


def renormalised_batch(method: bench.SubgraphMethod, nodes: np.ndarray) -> bench.Batch:
    """The subgraph that sorted `nodes` induce, normalised by the degrees inside it."""
    block: bench.Block
    if graph := method.setup.device_graph:
        block = graph.induced_subgraph(graph.put(nodes), renormalise=True)
    else:
        block = bench.induced_subgraph(method.graph, nodes, renormalise=True)
    block.symmetric = method.graph.symmetric
    return method.batch_of(block)


class ClusterGcn(bench.SubgraphMethod):
    name = "cluster-gcn"
    label = "Cluster-GCN"
    order = 15
    requires: ClassVar[Sequence[str]] = ("pymetis",)
    precompute = ("on", "off")
    samples_ahead = samples_on_device = True

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            parts: By default N/80, up to 15,000, and on a small graph N/25, up to 384. `gas` takes
                N/16, up to 8,192.
            parts_per_batch: By default an eighth of the parts, from 4 to 32, and at most half
                of them or 120,000 nodes. `gas` takes so many that an epoch has about √N / 4 steps,
                up to 128.
            partitioner: By default `metis`, or above 100,000 edges the quicker `clusters`.
        """

        parts: PositiveInt | None = None
        parts_per_batch: PositiveInt | None = None
        partitioner: Literal["metis", "clusters"] | None = None

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        parts = params.parts or max(_usual_parts(graph), params.parts_per_batch or 1)
        wanted = min(PARTS_A_BATCH, max(parts // 8, LEAST_PARTS_A_BATCH), parts // 2)
        most = parts * MOST_NODES // graph.num_nodes
        per_batch = params.parts_per_batch or max(1, min(wanted, most))
        if parts > graph.num_nodes:
            raise bench.BadInput(
                f"{cls.name} cannot cut {parts} parts; the most is {graph.num_nodes}, one a node"
            )
        if per_batch > parts:
            raise bench.BadInput(
                f"{cls.name}.parts_per_batch={per_batch} is out of range; the most is {parts}"
            )
        if hasattr(params, "partitioner"):  # a subclass may have parameters of its own
            is_large = graph.num_edges > MOST_METIS_EDGES
            params = params.with_defaults(partitioner="clusters" if is_large else "metis")
        return params.with_defaults(parts=parts, parts_per_batch=per_batch)

    @classmethod
    def for_batch_size(cls, params: Any, graph: bench.Graph, size: int, share: float) -> Any:
        if params.parts_per_batch:
            return params
        parts = params.parts or min(max(_usual_parts(graph), round(1 / share)), graph.num_nodes)
        per_batch = min(max(1, round(parts * share)), parts)
        return params.with_defaults(parts=parts, parts_per_batch=per_batch)

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {
            key: bench.sizes_around(getattr(params, key)) for key in ("parts", "parts_per_batch")
        }

    def prepare(self, rng: np.random.Generator) -> None:
        partitioner = getattr(self.params, "partitioner", None) or "metis"
        owners = partition(self.graph, self.params.parts, partitioner, rng)
        sizes = np.bincount(owners, minlength=self.params.parts)
        self.parts = np.split(np.argsort(owners, kind="stable"), np.cumsum(sizes)[:-1])

    def node_sets(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        order, size = rng.permutation(len(self.parts)), self.params.parts_per_batch
        for start in range(0, len(order), size):
            yield np.sort(np.concatenate([self.parts[i] for i in order[start : start + size]]))

    def subgraph_on(self, nodes: np.ndarray) -> bench.Batch:
        return renormalised_batch(self, nodes)
