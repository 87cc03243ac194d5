"""Node classification, with one label a node or several."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from bench.contract.epoch import Seeds
from bench.data.dataset import NodeSplit
from bench.errors import BadInput
from bench.graph.batch import Batch
from bench.graph.graph import read_only
from bench.loading.loader import Targets
from bench.tasks.node_metrics import RANKING_METRICS, node_score, rankable_classes
from bench.tasks.task import Predict, Task, finite


class NodeTask(Task):
    @cached_property
    def _split(self) -> NodeSplit:
        return self.dataset.node_splits[str(self.settings.split)]

    @cached_property
    def _all_labels(self) -> np.ndarray:
        assert self.dataset.labels is not None
        return self.dataset.labels

    @cached_property
    def _labels(self) -> np.ndarray:
        """By the ids of the graph that methods see."""
        inductive = self.graph is not self.whole_graph
        return self._all_labels[self._split.train] if inductive else self._all_labels

    @cached_property
    def train_nodes(self) -> np.ndarray:
        inductive = self.graph is not self.whole_graph
        return read_only(
            np.arange(self.graph.num_nodes) if inductive else self._split.train, np.int64
        )

    @property
    def output_width(self) -> int:
        return self.dataset.num_classes

    def check(self) -> None:
        for part, nodes in self._split._asdict().items():
            if len(nodes) == 0:
                raise BadInput(f"the {part} part of the split {self.settings.split!r} is empty")
            if part != "train" and self.metric in RANKING_METRICS:
                self._check_rankable(part, nodes)

    def _check_rankable(self, part: str, nodes: np.ndarray) -> None:
        if len(rankable_classes(self._all_labels[nodes], self.output_width)) == 0:
            raise BadInput(
                f"{self.metric} ranks a class against the rest, and all nodes of the {part} part "
                f"of the split {self.settings.split!r} have the same label"
            )

    def load(self) -> None:
        super().load()
        # Imports the metric's library, which would otherwise count in the first evaluation.
        node_score(self.metric, np.eye(2), np.arange(2))

    def seeds(self, examples: np.ndarray, rng: np.random.Generator) -> Seeds:
        nodes = self.train_nodes[examples]
        return Seeds(nodes, {"labels": self._labels[nodes]})

    @cached_property
    def _all_training_nodes(self) -> Seeds:
        return Seeds(self.train_nodes, {"labels": self._labels[self.train_nodes]})

    def whole_graph_seeds(self, rng: np.random.Generator) -> Seeds:
        return self._all_training_nodes

    def targets_inside(self, batch: Batch, rng: np.random.Generator) -> Targets | None:
        rows = np.flatnonzero(self.is_train[batch.outputs])
        if len(rows) == 0:
            return None
        targets = {"rows": rows, "labels": self._labels[batch.outputs[rows]]}
        if batch.node_weights is not None:
            targets["weights"] = (batch.node_weights[rows] / self.num_examples).astype(np.float32)
        return targets

    def loss(self, rows: Tensor, targets: dict[str, Tensor]) -> Tensor:
        if "rows" in targets:
            rows = rows.index_select(0, targets["rows"])
        labels = targets["labels"]
        if labels.ndim == 1:
            losses = cross_entropy(rows, labels, reduction="none")
        else:
            losses = binary_cross_entropy_with_logits(rows, labels.float(), reduction="none").mean(
                1
            )
        return losses @ targets["weights"] if "weights" in targets else losses.mean()

    def scorer(self, predict: Predict, trained: bool = True) -> Callable[[str], float]:
        valid, test = self._split.valid, self._split.test
        outputs = finite(predict(np.concatenate([valid, test]))).numpy()
        parts = {"valid": (outputs[: len(valid)], valid), "test": (outputs[len(valid) :], test)}
        return lambda part: node_score(
            self.metric, parts[part][0], self._all_labels[parts[part][1]]
        )

    def predictions(self, outputs: Tensor, trained: bool = True) -> np.ndarray:
        return (outputs.softmax(dim=1) if self._all_labels.ndim == 1 else outputs.sigmoid()).numpy()
