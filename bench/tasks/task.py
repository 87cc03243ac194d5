"""What the trainer asks of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from torch import Tensor

from bench.config.settings import Settings
from bench.data.dataset import Dataset
from bench.sampling.batch import Batch
from bench.sampling.graph import Graph
from bench.sampling.method import Method, SeedMethod, SubgraphMethod, WholeGraphMethod

Targets = dict[str, np.ndarray]
Predict = Callable[[np.ndarray], Tensor]


class Request(NamedTuple):
    """Distinct nodes whose outputs the loss needs, and what it compares them with."""

    nodes: np.ndarray
    targets: Targets


@dataclass
class Task(ABC):
    """Holds the labels and the held-out edges, which methods never see."""

    dataset: Dataset
    graph: Graph
    settings: Settings

    @cached_property
    @abstractmethod
    def train_nodes(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def num_examples(self) -> int:
        """Training nodes or edges."""

    @property
    @abstractmethod
    def output_width(self) -> int: ...

    @abstractmethod
    def check(self) -> None:
        """Raise BadInput now for what would fail when the first epoch is scored."""

    @abstractmethod
    def request(self, examples: np.ndarray, rng: np.random.Generator) -> Request:
        """For a seed-driven step over these of the `num_examples`."""

    @abstractmethod
    def whole_graph_request(self, rng: np.random.Generator) -> Request: ...

    @abstractmethod
    def targets_inside(self, batch: Batch, rng: np.random.Generator) -> Targets | None:
        """For a subgraph; None if it holds nothing to learn from."""

    @abstractmethod
    def loss(self, rows: Tensor, targets: dict[str, Tensor]) -> Tensor: ...

    @abstractmethod
    def scorer(self, predict: Predict, trained: bool = True) -> Callable[[str], float]:
        """Predict once, and return the function that scores `valid` or `test`."""

    def load(self) -> None:
        """Build what belongs to the dataset and not to a method, before the clock starts."""
        _ = self.is_train

    @cached_property
    def is_train(self) -> np.ndarray:
        mask = np.zeros(self.graph.num_nodes, bool)
        mask[self.train_nodes] = True
        return mask

    def epoch(self, method: Method, rng: np.random.Generator) -> Iterator[tuple[Batch, Targets]]:
        """One epoch's steps, as the method's kind defines an epoch."""
        method.start_epoch(rng)
        if isinstance(method, SubgraphMethod):
            steps = self._subgraph_steps(method, rng)
        else:
            assert isinstance(method, SeedMethod | WholeGraphMethod)
            requests = self._requests(method, rng)
            steps = ((method.sample(nodes, rng), targets) for nodes, targets in requests)
        yield from islice(steps, self.settings.max_steps)

    def _requests(self, method: Method, rng: np.random.Generator) -> Iterator[Request]:
        if isinstance(method, WholeGraphMethod):
            return (self.whole_graph_request(rng) for _ in range(method.setup.whole_graph_steps))
        size, count = self.settings.batch_size, self.num_examples
        assert size is not None
        if self.settings.max_steps:
            count = min(count, size * self.settings.max_steps)
        order = rng.choice(self.num_examples, count, replace=False)
        return (self.request(order[start : start + size], rng) for start in range(0, count, size))

    def _subgraph_steps(
        self, method: SubgraphMethod, rng: np.random.Generator
    ) -> Iterator[tuple[Batch, Targets]]:
        trained = seen = 0
        for batch in method.subgraphs(rng):
            targets = self.targets_inside(batch, rng)
            if targets is not None:
                yield batch, targets
            trained += int(self.is_train[batch.outputs].sum())
            seen += max(len(batch.outputs), 1)
            # The second bound ends an epoch whose subgraphs keep missing the training nodes.
            if trained >= len(self.train_nodes) or seen >= 2 * self.graph.num_nodes:
                return


def finite(outputs: Tensor) -> Tensor:
    if not all(bound.isfinite() for bound in outputs.aminmax()):
        raise FloatingPointError("the model's outputs are not finite")
    return outputs
