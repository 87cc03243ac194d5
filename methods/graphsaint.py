"""GraphSAINT's edge and random-walk samplers (Zeng, Zhou, Srivastava, Kannan and Prasanna 2020).

A batch is the subgraph induced by the nodes drawn. Preparation draws K subgraphs and counts how
often each node (C_v) and edge (C_uv) appears; a count of 0 is taken as 0.1. The message from u to
v then weighs P_vu · C_v / C_uv, and a node's loss K / C_v (an edge's K / C_uv). As in the paper,
the K subgraphs are the first batches. Only their nodes are kept, so inducing them again is charged
to sampling. The batch size is `edges` or `roots`.

K is set by `coverage`: pre-sampling ends when it has met that many times the training nodes.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

import bench

UNSEEN = 0.1


class GraphSaint(bench.SubgraphMethod):
    def draw_nodes(self, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def induce(self, nodes: np.ndarray) -> bench.Block:
        return bench.induced_subgraph(self.graph, nodes, edge_ids=True)

    def prepare(self, rng: np.random.Generator) -> None:
        graph, coverage = self.graph, self.params.coverage
        is_train = np.zeros(graph.num_nodes, bool)
        is_train[self.setup.train_nodes] = True
        node_counts = np.zeros(graph.num_nodes, np.float32)
        # Self loops have the edge id -1, which lands in the spare last slot.
        edge_counts = np.zeros(len(graph.indices) + 1, np.float32)
        self.pool: list[np.ndarray] = []
        trained = seen = 0
        while trained < coverage * len(self.setup.train_nodes):
            block = self.induce(self.draw_nodes(rng))
            assert block.edge_ids is not None
            node_counts[block.targets] += 1
            np.add.at(edge_counts, block.edge_ids, np.float32(1))
            self.pool.append(block.targets.astype(np.int32))
            trained += int(is_train[block.targets].sum())
            seen += len(block.targets)
            if seen > 2 * coverage * graph.num_nodes:  # the training nodes are out of its reach
                break

        self.unseen_edges = 1 - np.count_nonzero(edge_counts[:-1]) / max(len(graph.indices), 1)
        np.maximum(node_counts, UNSEEN, out=node_counts)
        np.maximum(edge_counts, UNSEEN, out=edge_counts)
        self.node_weights = len(self.pool) / node_counts
        self.edge_boost = edge_counts
        np.divide(np.repeat(node_counts, graph.degree), edge_counts[:-1], out=edge_counts[:-1])
        self.edge_boost[-1] = 1

    def subgraphs(self, rng: np.random.Generator) -> Iterator[bench.Batch]:
        while True:
            block = self.induce(self.pool.pop() if self.pool else self.draw_nodes(rng))
            assert block.edge_ids is not None
            boost = self.edge_boost.take(block.edge_ids)
            block.weights *= boost
            batch = self.batch_of(block)
            batch.node_weights = self.node_weights[block.targets]
            if self.setup.settings.task == "link":
                batch.edge_weights = boost * block.per_entry(batch.node_weights)
            yield batch

    def details(self) -> Mapping[str, Any]:
        return {"unseen_edge_share": self.unseen_edges}


class GraphSaintEdge(GraphSaint):
    """m edges with replacement, with probability ∝ 1/d_u + 1/d_v."""

    name = "graphsaint-edge"
    label = "GraphSAINT-edge"
    order = 16

    class Params(bench.Params):
        edges: PositiveInt | None = None
        coverage: int = Field(default=50, ge=1, le=10_000)

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        if graph.num_edges == 0:
            raise bench.BadInput(f"{cls.name} draws edges, and the graph has none")
        return params.with_defaults(edges=min(6000, max(4, graph.num_nodes // 10)))

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"edges": bench.sizes_around(params.edges)}

    def prepare(self, rng: np.random.Generator) -> None:
        self.linked = np.flatnonzero(self.graph.degree)
        super().prepare(rng)

    def draw_nodes(self, rng: np.random.Generator) -> np.ndarray:
        # A uniform neighbour of a uniform node has exactly that law, and needs no table.
        starts = self.linked[rng.integers(len(self.linked), size=self.params.edges)]
        return bench.random_walks(self.graph, starts, 1, rng).ravel()


class GraphSaintWalk(GraphSaint):
    """Uniform walks from r training nodes, drawn uniformly with replacement."""

    name = "graphsaint-rw"
    label = "GraphSAINT-RW"
    order = 17

    class Params(bench.Params):
        roots: PositiveInt | None = None
        walk_length: PositiveInt = 4
        coverage: int = Field(default=50, ge=1, le=10_000)

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        return params.with_defaults(roots=min(2000, max(2, graph.num_nodes // 20)))

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        return {"roots": bench.sizes_around(params.roots), "walk_length": [2, 4]}

    def draw_nodes(self, rng: np.random.Generator) -> np.ndarray:
        train = self.setup.train_nodes
        roots = train[rng.integers(len(train), size=self.params.roots)]
        return bench.random_walks(self.graph, roots, self.params.walk_length, rng).ravel()
