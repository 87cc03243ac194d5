"""What the trainer asks of a task."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from bench.config.settings import Settings
from bench.contract.epoch import Examples
from bench.contract.method import Method
from bench.data.dataset import Dataset
from bench.graph.graph import Graph
from bench.models.spec import ModelSpec

Predict = Callable[[np.ndarray], Tensor]


@dataclass
class Task(Examples):
    """Holds the labels and the held-out edges, which methods never see.

    Scores are taken on `whole_graph`. Under protocol=inductive, `graph` is that of the training
    nodes alone, numbered from 0, and under link_targets=hidden it lacks the target edges.
    Otherwise the two are the same.
    """

    _LUCK: ClassVar[int] = 2  # standard errors

    dataset: Dataset
    graph: Graph
    whole_graph: Graph
    settings: Settings
    model: ModelSpec
    decoder: nn.Module | None = field(default=None, init=False)  # a trainer's, and trained by it
    device: torch.device = field(default=torch.device("cpu"), init=False)  # where it scores

    def build_decoder(self) -> nn.Module | None:
        """The module that scores the model's outputs, if the task has one."""
        return None

    @property
    def metric(self) -> str:
        return self.settings.metric or self.dataset.metric

    @property
    @abstractmethod
    def output_width(self) -> int: ...

    @property
    def output_classes(self) -> list[bool] | None:
        """For each class of the dataset, whether the model has an output for it."""
        return None

    @property
    def num_scored(self) -> int:
        """The number of nodes that an evaluation predicts for."""
        return self.whole_graph.num_nodes

    @abstractmethod
    def check(self) -> None:
        """Raise BadInput now for what would fail when the first epoch is scored."""

    @abstractmethod
    def loss(self, rows: Tensor, targets: Any) -> Tensor: ...

    @abstractmethod
    def scorer(self, predict: Predict, trained: bool = True) -> Callable[[str], float]:
        """Predict once, and return the function that scores `valid` or `test`.

        For `loss` it gives the loss on the validation part.
        """

    @property
    @abstractmethod
    def scoring_work(self) -> float:
        """How many numbers `scorer` reads, roughly."""

    def loss_work(self, targets: Any) -> float:
        """How many numbers `loss` reads, if that is not small beside the model's work."""
        return 0.0

    @abstractmethod
    def chance(self) -> tuple[float, float]:
        """The validation score of a model that has learnt nothing, and its standard error."""

    def is_at_chance(self, valid_score: float) -> bool:
        """Whether luck explains the score, which is the best of many."""
        score, error = self.chance()
        return valid_score <= score + self._LUCK * error

    @property
    @abstractmethod
    def valid_size(self) -> int:
        """The number of nodes or edges that a validation scores."""

    @property
    def effective_size(self) -> int:
        """The number of right-or-wrong answers whose mean is as noisy as the validation score."""
        return self.valid_size

    @abstractmethod
    def predictions(self, outputs: Tensor, trained: bool = True) -> np.ndarray:
        """What a user wants of output rows: the classes' probabilities, or the embeddings."""

    def load(self) -> None:
        """Build what belongs to the dataset and not to a method, before the clock starts."""
        _ = self.is_train

    def predictor(self, method: Method) -> Predict:
        """The function that gives the method's outputs for nodes of the whole graph."""
        if self.graph is self.whole_graph:
            return method.predict
        return partial(method.predict_unseen, self.whole_graph)


def finite(outputs: Tensor) -> Tensor:
    if not all(bound.isfinite() for bound in outputs.aminmax()):
        raise FloatingPointError("the model's outputs are not finite")
    return outputs
