"""An epoch of each kind of method, and the loader that draws it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from math import ceil, inf
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import issparse

from bench.config.settings import Settings
from bench.contract.method import (
    Method,
    SeedMethod,
    Setup,
    SubgraphMethod,
    WholeGraphMethod,
    overrides,
)
from bench.graph.batch import Batch
from bench.graph.graph import Graph
from bench.loading.device import Device
from bench.loading.loader import BatchLoader, Step, Targets
from bench.models.attention import GatLayer
from bench.models.gnn import GNN
from bench.models.inference import is_linear
from bench.models.spec import ModelSpec


class Seeds(NamedTuple):
    """Distinct nodes whose outputs the loss needs, and what it compares them with."""

    nodes: np.ndarray
    targets: Targets


class Examples(ABC):
    """What a method's batches are drawn for: a task's labels or edges, or a user's nodes."""

    graph: Graph  # the one that methods see
    settings: Settings
    model: ModelSpec

    @cached_property
    @abstractmethod
    def train_nodes(self) -> np.ndarray: ...

    @property
    def num_examples(self) -> int:
        """Training nodes or edges."""
        return len(self.train_nodes)

    @abstractmethod
    def seeds(self, examples: np.ndarray, rng: np.random.Generator) -> Seeds:
        """For a seed-driven step over these of the `num_examples`."""

    def whole_graph_seeds(self, rng: np.random.Generator) -> Seeds:
        return self.seeds(np.arange(self.num_examples), rng)

    @abstractmethod
    def targets_inside(self, batch: Batch, rng: np.random.Generator) -> Targets | None:
        """For a subgraph; None if it holds nothing to learn from."""

    def order(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The `count` examples of an epoch."""
        return rng.choice(self.num_examples, count, replace=False)

    @cached_property
    def is_train(self) -> np.ndarray:
        mask = np.zeros(self.graph.num_nodes, bool)
        mask[self.train_nodes] = True
        return mask

    def setup(self, output_width: int, device: torch.device, sparse: bool = False) -> Setup:
        """With `sparse`, sparse features reach the model as they are."""
        return Setup(
            self.settings, self.train_nodes, output_width, device, self.graph, self.model, sparse
        )


def make_loader(method: Method, examples: Examples, device: Device, seed: int) -> BatchLoader:
    """For a method that has prepared. PX is computed here, and features=device copied."""
    inputs = method.graph.compact_features
    # Batches without blocks gather no row, so PX is not computed for them.
    if getattr(type(method), "sample", None) is not WholeGraphMethod.sample:
        inputs = method.setup.compact_inputs
    if examples.settings.features == "device" and not isinstance(method, WholeGraphMethod):
        inputs = device.copy(method.setup.inputs, resident=True)
    draw = partial(epoch_steps, method, examples)
    return BatchLoader(draw, partial(_needs_transpose, method), inputs, device, seed)


def epoch_steps(method: Method, examples: Examples, rng: np.random.Generator) -> Iterator[Step]:
    method.start_epoch(rng)
    if isinstance(method, SubgraphMethod):
        steps = _subgraph_steps(method, examples, rng)
    else:
        assert isinstance(method, SeedMethod | WholeGraphMethod)
        asked = _epoch_seeds(method, examples, rng)
        steps = ((method.sample(nodes, rng), targets) for nodes, targets in asked)
    yield from islice(steps, examples.settings.max_steps)


def _epoch_seeds(method: Method, examples: Examples, rng: np.random.Generator) -> Iterator[Seeds]:
    size, count = examples.settings.batch_size, examples.num_examples
    if isinstance(method, WholeGraphMethod):
        steps = range(method.setup.whole_graph_steps)
        if size is None:
            return (examples.whole_graph_seeds(rng) for _ in steps)
        return (examples.seeds(examples.order(min(size, count), rng), rng) for _ in steps)
    assert size is not None
    if examples.settings.max_steps:
        count = min(count, size * examples.settings.max_steps)
    order = examples.order(count, rng)
    return (examples.seeds(order[start : start + size], rng) for start in range(0, count, size))


def _subgraph_steps(
    method: SubgraphMethod, examples: Examples, rng: np.random.Generator
) -> Iterator[Step]:
    trained = seen = 0
    for batch in method.subgraphs(rng):
        targets = examples.targets_inside(batch, rng)
        if targets is not None:
            yield batch, targets
        trained += int(examples.is_train[batch.outputs].sum())
        seen += max(len(batch.outputs), 1)
        # The second bound ends an epoch whose subgraphs keep missing the training nodes.
        if trained >= len(examples.train_nodes) or seen >= 2 * examples.graph.num_nodes:
            return


class EpochProgress:
    """The share of an epoch that is done, by the bounds that end it."""

    def __init__(self, method: Method, examples: Examples) -> None:
        self._examples, self._steps, self._trained = examples, 0, 0
        self._is_subgraphs = isinstance(method, SubgraphMethod)
        size = None if isinstance(method, WholeGraphMethod) else examples.settings.batch_size
        steps = ceil(examples.num_examples / size) if size else method.setup.whole_graph_steps
        self._length = min(inf if self._is_subgraphs else steps, examples.settings.max_steps or inf)

    def after(self, batch: Batch) -> float:
        self._steps += 1
        if self._is_subgraphs:
            self._trained += int(np.count_nonzero(self._examples.is_train[batch.outputs]))
        share = self._trained / len(self._examples.train_nodes)
        return min(1, max(share, self._steps / self._length))


def _needs_transpose(method: Method, batch: Batch, index: int) -> bool:
    """Always, but for two cases in the built-in models."""
    model, block = getattr(method, "model", None), batch.blocks[index]
    if type(model) is not GNN or len(batch.blocks) != len(model.layers):
        return True
    if method.setup.settings.precompute == "on":  # no block then reads the features
        return True
    layer = model.layers[index]
    if isinstance(layer, GatLayer):  # its backward pass scatters
        return overrides(type(method), "forward")
    if index or not is_linear(model, 0):
        return True
    if issparse(method.setup.compact_inputs):  # which are always transformed first
        return True
    # Features need no gradient, but their product with the weights does.
    shape = len(block.targets), len(block.sources), len(block.indices)
    return layer.transforms_first(*shape, deep=False)
