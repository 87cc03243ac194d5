"""GraphSAINT's edge and random-walk samplers (Zeng, Zhou, Srivastava, Kannan and Prasanna 2020).

A batch is the subgraph induced by the nodes drawn. Preparation draws K subgraphs and counts how
often each node (C_v) and edge (C_uv) appears. The message from u to v then weighs
P_vu · C_v / C_uv, with the authors' cap of 10,000 on that ratio, and a node's loss K / C_v (an
edge's K / C_uv). As in the paper, the K subgraphs are the first batches. Only their nodes are kept,
so inducing them is charged to sampling. The batch size is `edges` or `roots`.

K is set by `coverage`: pre-sampling ends when it has met that many times the training nodes.

A later batch counts as one more subgraph: K and all its counts are 1 higher. Its weights then have
the law of a stored one's, and no count is 0. The authors' code gives an edge that was never seen
the cap, or 0.1 if its target was not seen either. On a dense graph many are unseen, and weights
that large undo the training.

PX is precomputed where the model allows it, which the paper does not do. C_v / C_uv is large for
just the neighbours that are seldom drawn, and an exact first layer removes much of that noise.
`messages=rescaled` is no estimator of the paper's: a message weighs P_vu and each row is rescaled
to its sum in P, which is biased but quiet, and helps where nothing can be precomputed.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

import bench

from .counts import count_edges, count_nodes

MOST_BOOST = 10_000.0
NEIGHBOURS = 4  # that a node should find in its batch, beside those that it was drawn with
LEAST_NODES, MOST_NODES = 6_000, 120_000  # in a large graph's batch; the most bounds its memory
SPARSE_DEGREE, SPARSE_ROOTS = 16, 500  # under that mean degree, so few walks may make a batch
NODES_A_SECOND = 5_000  # in a batch, for each second of a budget, which leaves about 200 steps
LEAST_COVERAGE, MOST_COVERAGE = 10, 50  # the most is the authors'
MOST_DRAWS, DRAWS_A_SECOND = 2_000_000, 200_000  # nodes that pre-sampling draws

Messages = Literal["counts", "rescaled"]


class _Counted(np.ndarray):
    """The nodes of a subgraph that is among the K."""


def _batch_nodes(graph: bench.Graph, settings: bench.Settings) -> int:
    """The most nodes to draw. A node keeps about their share of its neighbours."""
    share = min(NEIGHBOURS * graph.num_nodes / max(len(graph.indices), 1), 1 / 16)
    most = min(MOST_NODES, NODES_A_SECOND * (settings.budget or math.inf))
    return round(max(LEAST_NODES, min(share * graph.num_nodes, most)))


def _coverage(graph: bench.Graph, settings: bench.Settings) -> int:
    draws = min(MOST_DRAWS, DRAWS_A_SECOND * (settings.budget or math.inf))
    return min(max(LEAST_COVERAGE, round(draws / graph.num_nodes)), MOST_COVERAGE)


def _distinct(nodes: np.ndarray) -> np.ndarray:
    nodes = np.sort(nodes.astype(np.int32))
    return nodes[np.diff(nodes, prepend=np.int32(-1)) > 0]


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
        graph = self.graph
        coverage = self.params.coverage or _coverage(graph, self.setup.settings)
        is_train = np.zeros(graph.num_nodes, bool)
        is_train[self.setup.train_nodes] = True
        node_counts = np.zeros(graph.num_nodes, np.float32)
        self.pool: list[np.ndarray] = []
        trained = seen = 0
        while trained < coverage * len(self.setup.train_nodes):
            nodes = _distinct(self.draw_nodes(rng))
            self.pool.append(nodes.view(_Counted))
            trained += count_nodes(nodes, node_counts, is_train)
            seen += len(nodes)
            if seen > 2 * coverage * graph.num_nodes:  # the training nodes are out of its reach
                break

        self.node_counts, self.stored = node_counts, len(self.pool)
        if self.rescales:
            sums = bench.propagate(graph, np.ones((graph.num_nodes, 1), np.float32))[:, 0]
            self.row_sums = self._beside_blocks(sums)
        self.counts_edges = not self.rescales or self.setup.settings.task == "link"
        if self.counts_edges:
            counts = count_edges(graph, self.pool)
            counts[-1] = np.inf  # a self loop's ratio is then clipped up to 1
            self.edge_counts = self._beside_blocks(counts)

    def node_sets(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        while True:
            yield self.pool.pop() if self.pool else _distinct(self.draw_nodes(rng))

    def subgraph_on(self, nodes: np.ndarray) -> bench.Batch:
        itself = np.float32(not isinstance(nodes, _Counted))
        block: Any = self.induce(np.asarray(nodes))
        batch = self.batch_of(block)
        counts = self.node_counts[batch.outputs] + itself
        batch.node_weights = weights = (self.stored + itself) / counts
        if self.counts_edges:
            of_edges = self.edge_counts.take(block.edge_ids) + float(itself)
            boost = (block.per_entry(self._beside_blocks(counts)) / of_edges).clip(1, MOST_BOOST)
        if self.rescales:
            factors = self.row_sums[block.targets] / block.row_sums().clip(min=1e-30)
            block.weights *= block.per_entry(factors)
        else:
            block.weights *= boost
        if self.setup.settings.task == "link":
            boost = boost * block.per_entry(self._beside_blocks(weights))
            batch.edge_weights = boost.cpu().numpy() if self.setup.device_graph else boost
        return batch

    def details(self) -> Mapping[str, Any]:
        if not self.counts_edges:
            return {}
        unseen = int((self.edge_counts == 0).sum())
        return {"unseen_edge_share": unseen / max(len(self.graph.indices), 1)}


class GraphSaintEdge(GraphSaint):
    """m edges with replacement, with probability ∝ 1/d_u + 1/d_v, or 1/d_v for u → v alone."""

    name = "graphsaint-edge"
    label = "GraphSAINT-edge"
    order = 16
    samples_ahead = samples_on_device = True

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            edges: The edges drawn. By default N/10, up to n/2, where n is 4N/d up to N/16, held
                between 6,000 and 120,000. A `budget` holds n to 5,000 for each second, or 6,000.
            coverage: Pre-sampling ends when it has met so many times the training nodes. By default
                2 million / N, held between 10 and the authors' 50. A `budget` under 10 s lowers the
                2 million in proportion.
            messages: `counts` is the paper's estimator. `rescaled` is biased, and far less noisy.
        """

        edges: PositiveInt | None = None
        coverage: int | None = Field(default=None, ge=1, le=10_000)
        messages: Messages = "counts"

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        if graph.num_edges == 0:
            raise bench.BadInput(f"{cls.name} draws edges, and the graph has none")
        edges = max(4, min(graph.num_nodes // 10, _batch_nodes(graph, settings) // 2))
        return params.with_defaults(edges=edges, coverage=_coverage(graph, settings))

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
        """The sampler's parameters.

        Attributes:
            roots: The walks. By default N/20, up to a fifth of the n of `graphsaint-edge`. For
                nodes where d is under 16, at most N/200 or 500, whichever is more.
            walk_length: The steps of a walk.
            coverage, messages: As for `graphsaint-edge`.
        """

        roots: PositiveInt | None = None
        walk_length: PositiveInt = 4
        coverage: int | None = Field(default=None, ge=1, le=10_000)
        messages: Messages = "counts"

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        walks = _batch_nodes(graph, settings) // 5  # a walk visits 5 nodes
        if len(graph.indices) < SPARSE_DEGREE * graph.num_nodes and settings.task == "node":
            # A walk brings its few neighbours along. Many small subgraphs are slow to count.
            walks = min(walks, max(SPARSE_ROOTS, graph.num_nodes // 200))
        roots = max(2, min(graph.num_nodes // 20, walks))
        return params.with_defaults(roots=roots, coverage=_coverage(graph, settings))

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
