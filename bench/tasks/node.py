"""Node classification, with one label a node or several."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from bench.data.dataset import NodeSplit
from bench.errors import BadInput
from bench.sampling.batch import Batch
from bench.sampling.graph import read_only
from bench.tasks.task import Predict, Request, Targets, Task, finite


def classification_score(outputs: np.ndarray, labels: np.ndarray) -> float:
    """Micro-F1 pooled over all labels. With one label a node that is the accuracy."""
    if labels.ndim == 1:
        return float(np.mean(outputs.argmax(axis=1) == labels))
    predicted, true = outputs > 0, labels > 0
    return float(2 * np.sum(predicted & true) / max(predicted.sum() + true.sum(), 1))


class NodeTask(Task):
    @cached_property
    def _split(self) -> NodeSplit:
        return self.dataset.node_splits[str(self.settings.split)]

    @cached_property
    def _labels(self) -> np.ndarray:
        assert self.dataset.labels is not None
        return self.dataset.labels

    @cached_property
    def train_nodes(self) -> np.ndarray:
        return read_only(self._split.train, np.int64)

    @property
    def num_examples(self) -> int:
        return len(self.train_nodes)

    @property
    def output_width(self) -> int:
        return self.dataset.num_classes

    def check(self) -> None:
        for part, nodes in self._split._asdict().items():
            if len(nodes) == 0:
                raise BadInput(f"the {part} part of the split {self.settings.split!r} is empty")

    def request(self, examples: np.ndarray, rng: np.random.Generator) -> Request:
        nodes = self.train_nodes[examples]
        return Request(nodes, {"labels": self._labels[nodes]})

    @cached_property
    def _all_training_nodes(self) -> Request:
        return Request(self.train_nodes, {"labels": self._labels[self.train_nodes]})

    def whole_graph_request(self, rng: np.random.Generator) -> Request:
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
        return lambda part: classification_score(parts[part][0], self._labels[parts[part][1]])
