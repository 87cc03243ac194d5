"""Link prediction. Training edges carry messages, also while they are targets."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from bench.contract.epoch import Seeds
from bench.data.dataset import EdgeSplit
from bench.errors import BadInput
from bench.graph.batch import Batch
from bench.graph.graph import read_only
from bench.kernels.edges import find_edges
from bench.loading.loader import Targets
from bench.tasks.link_metrics import link_score, make_evaluator
from bench.tasks.task import Predict, Task, finite

COSINE_MARGIN = 0.5
_REDRAWS = 4


class LinkTask(Task):
    """Targets are `ends` (sources, targets, negative targets) and `shares` of the loss."""

    @cached_property
    def _split(self) -> EdgeSplit:
        assert self.dataset.edge_split is not None
        return self.dataset.edge_split

    @cached_property
    def _edges(self) -> np.ndarray:
        return self.graph.edges()

    @cached_property
    def train_nodes(self) -> np.ndarray:
        return read_only(np.flatnonzero(self.graph.degree), np.int64)

    @property
    def num_examples(self) -> int:
        return self.graph.num_edges

    @property
    def output_width(self) -> int:
        return self.settings.hidden

    def check(self) -> None:
        if self.num_examples == 0:
            raise BadInput("task=link needs training edges, and the graph has none")
        for negatives in (self._split.valid_negatives, self._split.test_negatives):
            make_evaluator(self.metric, negatives)

    def load(self) -> None:
        super().load()
        _ = self._edges

    def seeds(self, examples: np.ndarray, rng: np.random.Generator) -> Seeds:
        targets = self._with_negatives(self._edges[examples].T, None, None, rng)
        nodes, ends = np.unique(targets["ends"], return_inverse=True)
        return Seeds(nodes, targets | {"ends": ends.reshape(3, -1)})

    def whole_graph_seeds(self, rng: np.random.Generator) -> Seeds:
        return self.seeds(self._capped(self.num_examples, rng), rng)

    def targets_inside(self, batch: Batch, rng: np.random.Generator) -> Targets | None:
        block = batch.blocks[-1]
        rows = block.per_entry(np.arange(len(block.targets), dtype=np.int32))
        entries = np.flatnonzero(rows < block.indices)
        if len(entries) == 0:
            return None
        entries = entries[self._capped(len(entries), rng)]
        weights = None if batch.edge_weights is None else batch.edge_weights[entries]
        pairs = np.stack([rows[entries], block.indices[entries]])
        return self._with_negatives(pairs, weights, batch.outputs, rng)

    def _capped(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(count, min(count, self.settings.link_edges), replace=False, shuffle=False)

    def _with_negatives(
        self,
        pairs: np.ndarray,
        weights: np.ndarray | None,
        nodes: np.ndarray | None,
        rng: np.random.Generator,
    ) -> Targets:
        """Pair a random end of each edge with a uniform non-neighbour, among `nodes` if given."""
        count = pairs.shape[1]
        ends = np.empty((3, count), np.int64)
        ends[:2] = np.where(rng.random(count) < 0.5, pairs, pairs[::-1])
        pending = np.arange(count)
        for _ in range(_REDRAWS):
            pool = self.graph.num_nodes if nodes is None else len(nodes)
            ends[2, pending] = rng.integers(pool, size=len(pending))
            u, w = ends[0, pending], ends[2, pending]
            if nodes is not None:
                u, w = nodes[u], nodes[w]
            pending = pending[
                (u == w) | (find_edges(self.graph.indptr, self.graph.indices, u, w) >= 0)
            ]
            if len(pending) == 0:
                break
        shares = np.ones((2, count), np.float32)
        if weights is not None:
            shares[:] = weights
        shares[1, pending] = 0  # in a near-clique some sources have no non-neighbour
        return {
            "ends": ends,
            "shares": shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-30),
        }

    def _embed(self, rows: Tensor) -> Tensor:
        return normalize(rows, dim=1) if self.settings.link_loss == "cosine" else rows

    def loss(self, rows: Tensor, targets: dict[str, Tensor]) -> Tensor:
        ends, shares = targets["ends"], targets["shares"]
        source, target, other = self._embed(rows).index_select(0, ends.view(-1)).chunk(3)
        positive, negative = (source * target).sum(dim=1), (source * other).sum(dim=1)
        if self.settings.link_loss == "cosine":
            return (1 - positive) @ shares[0] + (COSINE_MARGIN - (1 - negative)).relu() @ shares[1]
        return softplus(-positive) @ shares[0] + softplus(negative) @ shares[1]

    def scorer(self, predict: Predict, trained: bool = True) -> Callable[[str], float]:
        outputs = finite(predict(np.arange(self.graph.num_nodes)))
        embeddings, split = self.predictions(outputs, trained), self._split._asdict()

        def score(part: str) -> float:
            if part == "loss":
                return self._valid_loss(outputs)
            return link_score(self.metric, embeddings, split[part], split[f"{part}_negatives"])

        return score

    def _valid_loss(self, outputs: Tensor) -> float:
        rng, edges = np.random.default_rng(0), self._split.valid
        targets = self._with_negatives(edges[self._capped(len(edges), rng)].T, None, None, rng)
        return float(self.loss(outputs, {k: torch.from_numpy(v) for k, v in targets.items()}))

    @property
    def scoring_work(self) -> float:
        split = self._split
        return (len(split.valid) + split.valid_negatives.size) * self.output_width / 4

    def predictions(self, outputs: Tensor, trained: bool = True) -> np.ndarray:
        # Without a loss there is no reason to leave the plain dot product.
        return (self._embed(outputs) if trained else outputs).contiguous().numpy()
