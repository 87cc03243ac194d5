"""Node classification, with one label a node or several."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from bench.contract.epoch import Seeds
from bench.data.dataset import NodeSplit
from bench.errors import BadInput
from bench.graph.batch import Batch, NodeTargets, map_arrays
from bench.graph.graph import read_only
from bench.tasks.node_metrics import RANKING_METRICS, node_score, rankable_classes
from bench.tasks.task import Predict, Task, finite

_NEVER = -1e30  # a logit; scikit-learn takes no infinite one


class NodeTask(Task):
    @cached_property
    def _split(self) -> NodeSplit:
        return self.dataset.node_splits[str(self.settings.split)]

    @cached_property
    def _all_labels(self) -> np.ndarray:
        assert self.dataset.labels is not None
        return self.dataset.labels

    @cached_property
    def _is_trained(self) -> np.ndarray:
        """For each class, whether a training node has it.

        The model has no output for another, or held-out labels would shape it.
        """
        labels = self._all_labels[self._split.train]
        if labels.ndim == 2:
            return labels.any(axis=0)
        return np.bincount(labels, minlength=self.dataset.num_classes) > 0

    @cached_property
    def _labels(self) -> np.ndarray:
        """The labels by the node ids that methods see, with the classes numbered as outputs."""
        inductive = self.graph is not self.whole_graph
        labels = self._all_labels[self._split.train] if inductive else self._all_labels
        if labels.ndim == 2:
            return labels if self._is_trained.all() else labels.compress(self._is_trained, axis=1)
        return (np.cumsum(self._is_trained) - 1)[labels]

    @cached_property
    def train_nodes(self) -> np.ndarray:
        inductive = self.graph is not self.whole_graph
        return read_only(
            np.arange(self.graph.num_nodes) if inductive else self._split.train, np.int64
        )

    @property
    def output_width(self) -> int:
        return int(self._is_trained.sum())

    @property
    def output_classes(self) -> list[bool]:
        return self._is_trained.tolist()

    @property
    def num_scored(self) -> int:
        return len(self._split.valid) + len(self._split.test)

    @property
    def valid_size(self) -> int:
        return len(self._split.valid)

    @property
    def effective_size(self) -> int:
        """The number of right-or-wrong answers whose mean is as noisy as the validation score.

        A mean over classes is as noisy as its small classes, and a ranking as its rarer side.
        """
        labels = self._all_labels[self._split.valid]
        if self.metric in ("accuracy", "micro-f1"):
            return len(labels)
        counts = (
            np.bincount(labels, minlength=self.dataset.num_classes)
            if labels.ndim == 1
            else labels.sum(axis=0)
        )
        if self.metric in RANKING_METRICS:
            counts = counts[rankable_classes(labels, self.dataset.num_classes)]
        if self.metric == "roc-auc":
            counts = np.minimum(counts, len(labels) - counts)
        counts = counts[counts > 0]
        return max(1, round(len(counts) ** 2 / max(float((1 / counts).sum()), 1e-9)))

    def check(self) -> None:
        for part, nodes in self._split._asdict().items():
            if len(nodes) == 0:
                raise BadInput(f"the {part} part of the split {self.settings.split!r} is empty")
            if part != "train" and self.metric in RANKING_METRICS:
                self._check_rankable(part, nodes)

    def _check_rankable(self, part: str, nodes: np.ndarray) -> None:
        if len(rankable_classes(self._all_labels[nodes], self.dataset.num_classes)) == 0:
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
        return Seeds(nodes, NodeTargets(self._labels[nodes]))

    @cached_property
    def _all_training_nodes(self) -> Seeds:
        return Seeds(self.train_nodes, NodeTargets(self._labels[self.train_nodes]))

    def whole_graph_seeds(self, rng: np.random.Generator) -> Seeds:
        return self._all_training_nodes

    def targets_inside(self, batch: Batch, rng: np.random.Generator) -> NodeTargets | None:
        rows = np.flatnonzero(self.is_train[batch.outputs])
        if len(rows) == 0:
            return None
        weights = None
        if batch.node_weights is not None:
            weights = (batch.node_weights[rows] / self.num_examples).astype(np.float32)
        return NodeTargets(self._labels[batch.outputs[rows]], rows, weights)

    def loss(self, rows: Tensor, targets: NodeTargets) -> Tensor:
        if targets.rows is not None:
            rows = rows.index_select(0, targets.rows)
        labels = targets.labels
        if labels.ndim == 1:
            losses = cross_entropy(rows, labels, reduction="none")
        else:
            losses = binary_cross_entropy_with_logits(rows, labels.float(), reduction="none")
            losses = losses.mean(dim=1)
        return losses.mean() if targets.weights is None else losses @ targets.weights

    def scorer(self, predict: Predict, trained: bool = True) -> Callable[[str], float]:
        valid, test = self._split.valid, self._split.test
        outputs = finite(predict(np.concatenate([valid, test]))).numpy()
        parts = {"valid": (outputs[: len(valid)], valid), "test": (outputs[len(valid) :], test)}

        def score(part: str) -> float:
            if part == "loss":
                return self._valid_loss(outputs[: len(valid)])
            return self._score(parts[part][0], self._all_labels[parts[part][1]])

        return score

    def _valid_loss(self, outputs: np.ndarray) -> float:
        """The validation loss, over the classes that the model has outputs for."""
        labels = self._all_labels[self._split.valid]
        if labels.ndim == 2:
            targets = NodeTargets(labels[:, self._is_trained])
        else:
            rows = np.flatnonzero(self._is_trained[labels])
            if len(rows) == 0:
                return 0.0
            targets = NodeTargets((np.cumsum(self._is_trained) - 1)[labels[rows]], rows)
        return float(self.loss(torch.from_numpy(outputs), map_arrays(targets, torch.from_numpy)))

    @property
    def scoring_work(self) -> float:
        """Roughly the numbers read, with scikit-learn's checks and a ranking's sorts."""
        numbers = (len(self._split.valid) + len(self._split.test)) * self.output_width
        if self.metric in ("accuracy", "micro-f1"):
            return numbers
        if self.metric in RANKING_METRICS:
            return (1e6 + 10 * numbers) * (self.output_width - 1 or 1)
        return 2e6 + numbers

    def chance(self) -> tuple[float, float]:
        """What one constant answer scores: the most frequent class."""
        labels, count = self._labels[self.train_nodes], len(self._split.valid)
        logits = (
            labels.mean(axis=0) - 0.5 if labels.ndim == 2 else np.bincount(labels) / len(labels)
        )
        outputs = np.tile(logits.astype(np.float32), (count, 1))
        chance = self._score(outputs, self._all_labels[self._split.valid])
        if self.metric == "average-precision":
            count = self.effective_size
        return chance, math.sqrt(chance * (1 - chance) / count)

    def _score(self, outputs: np.ndarray, labels: np.ndarray) -> float:
        """The metric on these outputs. A class that no training node has is never predicted."""
        if self._is_trained.all():
            return node_score(self.metric, outputs, labels)
        present = self._is_trained.copy()
        present[labels if labels.ndim == 1 else labels.any(axis=0)] = True
        padded = np.full((len(outputs), present.sum()), _NEVER, np.float32)
        padded[:, self._is_trained[present]] = outputs
        labels = (np.cumsum(present) - 1)[labels] if labels.ndim == 1 else labels[:, present]
        return node_score(self.metric, padded, labels)

    def predictions(self, outputs: Tensor, trained: bool = True) -> np.ndarray:
        outputs = for_all_classes(outputs, self.output_classes)
        return (outputs.softmax(dim=1) if self._all_labels.ndim == 1 else outputs.sigmoid()).numpy()


def for_all_classes(outputs: Tensor, has_output: list[bool]) -> Tensor:
    """Logits with a column for each class of the dataset."""
    logits = outputs.new_full((len(outputs), len(has_output)), -np.inf)
    logits[:, has_output] = outputs
    return logits
