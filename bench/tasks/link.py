"""Link prediction. Under link_targets=hidden, a training edge is a target or carries messages."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from bench.contract.epoch import Seeds
from bench.data.dataset import EdgeSplit
from bench.data.holdout import Groups
from bench.errors import BadInput
from bench.graph.batch import Batch, LinkTargets, map_arrays
from bench.graph.graph import Graph, edge_list, read_only
from bench.kernels.device_graph import host_block
from bench.kernels.edges import find_edges, undirected_csr
from bench.kernels.subgraphs import induced_subgraph
from bench.kernels.tensors import has_room
from bench.models.decoder import MlpDecoder
from bench.tasks.link_metrics import SCORING_BYTES, link_score, make_evaluator
from bench.tasks.task import Predict, Task, finite

COSINE_MARGIN = 0.5
_REDRAWS = 4


class LinkTask(Task):
    """Link prediction. A target is a pair of nodes, whatever its edges' direction or relation."""

    _LUCK = 3  # a model that has learnt nothing still ranks anew at each validation

    @cached_property
    def _split(self) -> EdgeSplit:
        assert self.dataset.edge_split is not None
        return self.dataset.edge_split

    @cached_property
    def _edges(self) -> np.ndarray:
        """The training edges that the loss predicts."""
        edges, graph = edge_list(self.dataset.indptr, self.dataset.indices), self.dataset.training
        if graph is None:
            return edges
        ends = edges.T.astype(np.int64, order="C")
        return edges[find_edges(graph.indptr, graph.indices, *ends) < 0]

    @cached_property
    def _target_graph(self) -> Graph:
        count, (sources, targets) = self.graph.num_nodes, self._edges.T.copy()
        return Graph(*undirected_csr(sources, targets, count), np.ones((count, 1), np.float32))

    @cached_property
    def _groups(self) -> Groups | None:
        return None if self.dataset.groups is None else Groups(self.dataset.groups)

    @cached_property
    def train_nodes(self) -> np.ndarray:
        return read_only(np.flatnonzero(np.diff(self.dataset.indptr)), np.int64)

    @property
    def num_examples(self) -> int:
        messages = self.dataset.training
        return self.dataset.num_edges - (messages.num_edges if messages else 0)

    @property
    def output_width(self) -> int:
        return self.settings.hidden

    @property
    def valid_size(self) -> int:
        return len(self._split.valid)

    def check(self) -> None:
        if self.num_examples == 0:
            raise BadInput("task=link needs training edges, and the graph has none")
        for negatives in (self._split.valid_negatives, self._split.test_negatives):
            make_evaluator(self.metric, negatives)

    def load(self) -> None:
        super().load()
        _ = self._edges if self.graph is self.whole_graph else self._target_graph
        _ = self._groups

    def build_decoder(self) -> MlpDecoder | None:
        return MlpDecoder(self.output_width) if self.settings.link_decoder == "mlp" else None

    def seeds(self, examples: np.ndarray, rng: np.random.Generator) -> Seeds:
        return self._seeds_of(self._edges[examples], rng)

    def _seeds_of(self, edges: np.ndarray, rng: np.random.Generator) -> Seeds:
        targets = self._with_negatives(edges.T, None, None, rng)
        nodes, ends = np.unique(targets.ends, return_inverse=True)
        return Seeds(nodes, targets._replace(ends=ends.reshape(targets.ends.shape)))

    def whole_graph_seeds(self, rng: np.random.Generator) -> Seeds:
        return self.seeds(self._capped(self.num_examples, rng), rng)

    def targets_inside(self, batch: Batch, rng: np.random.Generator) -> LinkTargets | None:
        is_hidden = self.graph is not self.whole_graph
        if is_hidden:
            block = induced_subgraph(self._target_graph, batch.outputs)
        else:
            block = host_block(batch.blocks[-1])
        rows = block.per_entry(np.arange(len(block.targets), dtype=np.int32))
        is_first = rows < block.indices
        # A pair that has one entry counts in either order.
        if self.graph.directed and not is_hidden:
            ends = block.sources[block.indices], block.targets[rows]
            is_first |= (rows > block.indices) & (
                find_edges(self.graph.indptr, self.graph.indices, *ends) < 0
            )
        entries = np.flatnonzero(is_first)
        if len(entries) == 0:
            return None
        entries = entries[self._capped(len(entries), rng)]
        pairs, weights = np.stack([rows[entries], block.indices[entries]]), None
        if is_hidden:
            pairs = np.argsort(batch.outputs)[pairs]  # the block's nodes are sorted
            # The sampler never sees such an edge, so its ends are taken to be drawn independently.
            if batch.node_weights is not None:
                weights = batch.node_weights[pairs].prod(axis=0)
        elif batch.edge_weights is not None:
            weights = batch.edge_weights[entries]
        return self._with_negatives(pairs, weights, batch.outputs, rng)

    def _capped(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(count, min(count, self.settings.link_edges), replace=False, shuffle=False)

    def _with_negatives(
        self,
        pairs: np.ndarray,
        weights: np.ndarray | None,
        nodes: np.ndarray | None,
        rng: np.random.Generator,
    ) -> LinkTargets:
        """Targets that pair each edge with a drawn non-edge, among `nodes` if given.

        A non-edge starts at one of the edge's ends, or under link_negatives=uniform at any node.

        A drawn node is of the same group as the end whose place it takes.
        """
        count, graph, groups = pairs.shape[1], self.dataset, self._groups
        if nodes is not None and graph.groups is not None:
            groups = Groups(graph.groups[nodes])
        is_uniform = self.settings.link_negatives == "uniform"
        ends = np.empty((3 + is_uniform, count), np.int64)
        ends[:2] = np.where(rng.random(count) < 0.5, pairs, pairs[::-1])
        pending = np.arange(count)
        for _ in range(_REDRAWS):
            if groups:
                ends[2:, pending] = groups.draw_alike(ends[1::-1, pending][: len(ends) - 2], rng)
            else:
                pool = graph.num_nodes if nodes is None else len(nodes)
                ends[2:, pending] = rng.integers(pool, size=(len(ends) - 2, len(pending)))
            u, w = ends[3 if is_uniform else 0, pending], ends[2, pending]
            if nodes is not None:
                u, w = nodes[u], nodes[w]
            pending = pending[(u == w) | (find_edges(graph.indptr, graph.indices, u, w) >= 0)]
            if len(pending) == 0:
                break
        shares = np.ones((2, count), np.float32)
        if weights is not None:
            shares[:] = weights
        shares[1, pending] = 0  # in a near-clique some sources have no non-neighbour
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-30)
        return LinkTargets(self._with_given_negatives(ends, nodes, rng), shares)

    def _with_given_negatives(
        self, ends: np.ndarray, nodes: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        """Replace up to half of the drawn non-edges by the user's own."""
        given = self.dataset.train_negatives
        if given is None:
            return ends
        share = min(0.5, len(given) / self.num_examples)
        if nodes is not None:
            places = np.full(self.dataset.num_nodes, -1)
            places[nodes] = np.arange(len(nodes))
            given = places[given]
            given = given[(given >= 0).all(axis=1)]
        ends = np.concatenate([ends, ends[:1]])[:4]
        replaced = np.flatnonzero(rng.random(ends.shape[1]) < (share if len(given) else 0))
        ends[2:, replaced] = given[rng.integers(max(len(given), 1), size=len(replaced))].T
        return ends

    def _embed(self, rows: Tensor) -> Tensor:
        return normalize(rows, dim=1) if self.settings.link_loss == "cosine" else rows

    def loss(self, rows: Tensor, targets: LinkTargets) -> Tensor:
        ends, shares = targets
        chosen = self._embed(rows).index_select(0, ends.view(-1))
        source, target, other, *own_source = chosen.chunk(len(ends))
        decode = self.decoder or (lambda first, second: (first * second).sum(dim=1))
        positive = decode(source, target)
        negative = decode(own_source[0] if own_source else source, other)
        if self.settings.link_loss == "cosine":
            return (1 - positive) @ shares[0] + (COSINE_MARGIN - (1 - negative)).relu() @ shares[1]
        return softplus(-positive) @ shares[0] + softplus(negative) @ shares[1]

    def scorer(self, predict: Predict, trained: bool = True) -> Callable[[str], float]:
        outputs = finite(predict(np.arange(self.graph.num_nodes)))
        embeddings, split = self.predictions(outputs, trained), self._split._asdict()

        if has_room(self.device, 2 * embeddings.nbytes + SCORING_BYTES):
            embeddings = torch.from_numpy(embeddings).to(self.device)  # type: ignore[assignment]

        def score(part: str) -> float:
            if part == "loss":
                return self._valid_loss(outputs)
            edges, negatives = split[part], split[f"{part}_negatives"]
            return link_score(self.metric, embeddings, edges, negatives, decoder=self.decoder)

        return score

    def chance(self) -> tuple[float, float]:
        """What ranking the edges and their negatives at random scores."""
        count, negatives = len(self._split.valid), self._split.valid_negatives
        if self.metric == "mrr":
            reciprocals = 1 / np.arange(1, negatives.shape[1] + 2)
            return float(reciprocals.mean()), float(reciprocals.std() / count**0.5)
        share = int(self.metric.removeprefix("hits@")) / (len(negatives) + 1)
        # The K-th negative, which an edge has to beat, is drawn at random too.
        return share, (share * (1 - share) * (1 / count + 1 / len(negatives))) ** 0.5

    def _valid_loss(self, outputs: Tensor) -> float:
        rng, edges = np.random.default_rng(0), self._split.valid
        nodes, targets = self._seeds_of(edges[self._capped(len(edges), rng)], rng)
        device = next(self.decoder.parameters()).device if self.decoder else outputs.device
        tensors: Any = map_arrays(targets, lambda array: torch.tensor(array, device=device))
        return float(self.loss(outputs[torch.from_numpy(nodes)].to(device), tensors))

    @property
    def scoring_work(self) -> float:
        split, width = self._split, self.output_width
        negatives = (
            split.valid_negatives.size if self.metric == "mrr" else len(split.valid_negatives)
        )
        for_loss = 2 * min(len(split.valid), self.settings.link_edges)
        scored = (len(split.valid) + negatives) * (self._pair_work if self.decoder else width / 8)
        return 2 * scored + for_loss * self._pair_work  # the test part is often scored too

    def loss_work(self, targets: LinkTargets) -> float:
        return 2 * targets.shares.size * self._pair_work

    @property
    def _pair_work(self) -> float:
        width = self.output_width
        return 2 * width + (width * width / 64 if self.decoder else 0)

    def predictions(self, outputs: Tensor, trained: bool = True) -> np.ndarray:
        # Without a loss there is no reason to leave the plain dot product.
        return (self._embed(outputs) if trained else outputs).contiguous().numpy()
