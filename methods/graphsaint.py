"""GraphSAINT's edge and random-walk samplers (Zeng, Zhou, Srivastava, Kannan and Prasanna 2020).

A batch is the subgraph induced by the nodes drawn. Preparation draws K subgraphs and counts how
often each node (C_v) and edge (C_uv) appears; a count of 0 is taken as 0.1. The message from u to
v then weighs P_vu · C_v / C_uv, and a node's loss K / C_v (an edge's K / C_uv). As in the paper,
the K subgraphs are the first batches. Only their nodes are kept, so inducing them again is charged
to sampling. The batch size is `edges` or `roots`.

K is set by `coverage`: pre-sampling ends when it has met that many times the training nodes.

PX is precomputed where the model allows it, which the paper does not do. C_v / C_uv is large for
just the neighbours that are seldom drawn, and an exact first layer removes much of that noise.
`messages=rescaled` is no estimator of the paper's: a message weighs P_vu and each row is rescaled
to its sum in P, which is biased but quiet, and helps where nothing can be precomputed.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt

import bench

UNSEEN = 0.1
NEIGHBOURS = 16  # that a node should find in its batch
LEAST_NODES, MOST_NODES = 12_000, 120_000  # in a large graph's batch; the most bounds its memory

Messages = Literal["counts", "rescaled"]


def _batch_nodes(graph: bench.Graph) -> int:
    """The most nodes to draw. A node keeps about their share of its neighbours."""
    wanted = NEIGHBOURS * graph.num_nodes**2 // max(len(graph.indices), 1)
    return min(max(LEAST_NODES, wanted), MOST_NODES)


def _distinct(nodes: np.ndarray) -> np.ndarray:
    nodes = np.sort(nodes)
    return nodes[np.diff(nodes, prepend=-1) > 0]


class GraphSaint(bench.SubgraphMethod):
    precompute = ("on", "off")
    subgraphs = bench.SubgraphMethod.subgraphs  # and not that of a later base class, such as DGL's

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"messages": ["counts", "rescaled"]} if hasattr(params, "messages") else {}

    @property
    def rescales(self) -> bool:
        return getattr(self.params, "messages", None) == "rescaled"

    def draw_nodes(self, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def _walk(self, roots: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
        """The nodes that walks from `roots` visit."""
        if graph := self.setup.device_graph:
            walks = graph.random_walks(graph.put(roots), length, graph.generator(rng))
            return walks.ravel().cpu().numpy()
        return bench.random_walks(self.graph, roots, length, rng).ravel()

    def induce(self, nodes: np.ndarray) -> bench.Block:
        if graph := self.setup.device_graph:
            return graph.induced_subgraph(graph.put(_distinct(nodes).astype(np.int64)))
        return bench.induced_subgraph(self.graph, nodes, edge_ids=True)

    def _beside_blocks(self, table: np.ndarray) -> Any:
        graph = self.setup.device_graph
        return graph.put(table) if graph else table

    def prepare(self, rng: np.random.Generator) -> None:
        graph, coverage, on_device = self.graph, self.params.coverage, self.setup.device_graph
        # Without the edges' counts nothing need be induced, which is most of the cost.
        self.counts_edges = not self.rescales or self.setup.settings.task == "link"
        is_train = np.zeros(graph.num_nodes, bool)
        is_train[self.setup.train_nodes] = True
        node_counts = np.zeros(graph.num_nodes, np.float32)
        # Self loops have the edge id -1, which lands in the spare last slot.
        size = len(graph.indices) + 1 if self.counts_edges else 0
        edge_counts = torch.zeros(size, device=self.setup.device if on_device else "cpu")
        self.pool: list[np.ndarray] = []
        trained = seen = 0
        while trained < coverage * len(self.setup.train_nodes):
            nodes = self.draw_nodes(rng)
            if self.counts_edges:
                block: Any = self.induce(nodes)
                if on_device:
                    edge_counts[block.edge_ids] += 1
                else:
                    np.add.at(edge_counts.numpy(), block.edge_ids, np.float32(1))
                    nodes = block.targets
            nodes = _distinct(nodes)
            node_counts[nodes] += 1
            self.pool.append(nodes.astype(np.int32))
            trained += int(is_train[nodes].sum())
            seen += len(nodes)
            if seen > 2 * coverage * graph.num_nodes:  # the training nodes are out of its reach
                break

        np.maximum(node_counts, UNSEEN, out=node_counts)
        self.node_weights = len(self.pool) / node_counts
        if self.rescales:
            sums = bench.propagate(graph, np.ones((graph.num_nodes, 1), np.float32))[:, 0]
            self.row_sums = self._beside_blocks(sums)
        if self.counts_edges:
            counts = edge_counts[:-1]
            self.unseen_edges = 1 - int(counts.count_nonzero()) / max(len(counts), 1)
            of_targets = torch.as_tensor(self._beside_blocks(np.repeat(node_counts, graph.degree)))
            torch.div(of_targets, counts.clamp_(min=UNSEEN), out=counts)
            edge_counts[-1] = 1
            self.edge_boost: Any = edge_counts if on_device else edge_counts.numpy()

    def node_sets(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        while True:
            yield self.pool.pop() if self.pool else _distinct(self.draw_nodes(rng))

    def subgraph_on(self, nodes: np.ndarray) -> bench.Batch:
        block: Any = self.induce(nodes)
        if self.rescales:
            factors = self.row_sums[block.targets] / block.row_sums().clip(min=1e-30)
            block.weights *= block.per_entry(factors)
        else:
            block.weights *= self.edge_boost.take(block.edge_ids)
        batch = self.batch_of(block)
        batch.node_weights = weights = self.node_weights[batch.outputs]
        if self.setup.settings.task == "link":
            boost = self.edge_boost.take(block.edge_ids)
            boost = boost * block.per_entry(self._beside_blocks(weights))
            batch.edge_weights = boost.cpu().numpy() if self.setup.device_graph else boost
        return batch

    def details(self) -> Mapping[str, Any]:
        return {"unseen_edge_share": self.unseen_edges} if self.counts_edges else {}


class GraphSaintEdge(GraphSaint):
    """m edges with replacement, with probability ∝ 1/d_u + 1/d_v, or 1/d_v for u → v alone."""

    name = "graphsaint-edge"
    label = "GraphSAINT-edge"
    order = 16
    samples_ahead = samples_on_device = True

    class Params(bench.Params):
        edges: PositiveInt | None = None
        coverage: int = Field(default=50, ge=1, le=10_000)
        messages: Messages = "counts"

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        if graph.num_edges == 0:
            raise bench.BadInput(f"{cls.name} draws edges, and the graph has none")
        edges = max(4, min(graph.num_nodes // 10, _batch_nodes(graph) // 2))
        return params.with_defaults(edges=edges)

    @classmethod
    def for_batch_size(cls, params: Any, graph: bench.Graph, size: int, share: float) -> Any:
        return params.with_defaults(edges=size)

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"edges": bench.sizes_around(params.edges), **super().search_space(params, graph)}

    def prepare(self, rng: np.random.Generator) -> None:
        self.linked = np.flatnonzero(self.graph.degree)
        super().prepare(rng)

    def draw_nodes(self, rng: np.random.Generator) -> np.ndarray:
        # A uniform neighbour of a uniform node has exactly that law, and needs no table.
        starts = self.linked[rng.integers(len(self.linked), size=self.params.edges)]
        return self._walk(starts, 1, rng)


class GraphSaintWalk(GraphSaint):
    """Uniform walks from r training nodes, drawn uniformly with replacement."""

    name = "graphsaint-rw"
    label = "GraphSAINT-RW"
    order = 17
    samples_ahead = samples_on_device = True

    class Params(bench.Params):
        roots: PositiveInt | None = None
        walk_length: PositiveInt = 4
        coverage: int = Field(default=50, ge=1, le=10_000)
        messages: Messages = "counts"

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        roots = max(2, min(graph.num_nodes // 20, _batch_nodes(graph) // 5))  # 5 nodes a walk
        return params.with_defaults(roots=roots)

    @classmethod
    def for_batch_size(cls, params: Any, graph: bench.Graph, size: int, share: float) -> Any:
        return params.with_defaults(roots=size)

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        sizes = {"roots": bench.sizes_around(params.roots), "walk_length": [2, 4]}
        return {**sizes, **super().search_space(params, graph)}

    def draw_nodes(self, rng: np.random.Generator) -> np.ndarray:
        train = self.setup.train_nodes
        roots = train[rng.integers(len(train), size=self.params.roots)]
        return self._walk(roots, self.params.walk_length, rng)
