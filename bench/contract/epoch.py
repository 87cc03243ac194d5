"""An epoch of each kind of method, and the loader that draws it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice
from math import ceil, inf
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from bench.config.settings import Settings
from bench.contract.first_layer import needs_transpose
from bench.contract.method import Method, SeedMethod, Setup, SubgraphMethod, WholeGraphMethod
from bench.graph.batch import Batch, Targets
from bench.graph.features import Features
from bench.graph.graph import Graph
from bench.loading.device import Device
from bench.loading.features import CachedFeatures, DeviceFeatures, most_used
from bench.loading.loader import BatchLoader, Draw, Step
from bench.models.spec import ModelSpec

T = TypeVar("T")


class Seeds(NamedTuple):
    """Distinct nodes whose outputs the loss needs, and what it compares them with."""

    nodes: np.ndarray
    targets: Targets


class Workload(ABC):
    """What a method is fitted to: a task's labels or edges, or a user's nodes or links."""

    graph: Graph  # the one that methods see
    settings: Settings
    model: ModelSpec

    @cached_property
    @abstractmethod
    def train_nodes(self) -> np.ndarray: ...

    @property
    def num_examples(self) -> int:
        """The number of training nodes or edges."""
        return len(self.train_nodes)

    @cached_property
    def is_train(self) -> np.ndarray:
        mask = np.zeros(self.graph.num_nodes, bool)
        mask[self.train_nodes] = True
        return mask

    def setup(self, output_width: int, device: torch.device, sparse: bool = False) -> Setup:
        """The `Setup` that a method gets. With `sparse`, sparse features stay sparse."""
        settings = self.settings._with_sizes(self.graph._sizes)
        return Setup(
            settings, self.train_nodes, output_width, device, self.graph, self.model, sparse
        )


class Examples(Workload):
    """A workload that says what each batch learns from."""

    @abstractmethod
    def seeds(self, examples: np.ndarray, rng: np.random.Generator) -> Seeds:
        """The output nodes and targets of a step that trains on these examples, given by index."""

    def whole_graph_seeds(self, rng: np.random.Generator) -> Seeds:
        return self.seeds(np.arange(self.num_examples), rng)

    @abstractmethod
    def targets_inside(self, batch: Batch, rng: np.random.Generator) -> Targets | None:
        """The targets that a subgraph holds, or None if it has nothing to learn from."""

    def order(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The indices of an epoch's `count` examples, in random order."""
        return rng.choice(self.num_examples, count, replace=False)


def make_loader(
    method: Method, examples: Examples, device: Device, seed: int, rank: int = 0
) -> BatchLoader:
    """Build the loader of a prepared method.

    This computes PX, and copies what stays on the device.
    """
    if not isinstance(method, WholeGraphMethod):
        _ = method.setup.device_graph
    plan, features = partial(plan_epoch, method, examples, rank=rank), _features(method, examples)
    is_px, transposes = examples.settings.precompute == "on", partial(needs_transpose, method)
    return BatchLoader(examples.graph, features, device, is_px, plan, transposes, seed)


def _features(method: Method, examples: Examples) -> Features:
    """The table that batches read their features from, placed as `settings.features` asks."""
    setup, settings = method.setup, examples.settings
    if isinstance(method, WholeGraphMethod) and not method._capabilities.own_sample:
        return method.graph._features  # no row is read, so PX is not made
    if settings.features in ("host", "disk") or isinstance(method, WholeGraphMethod):
        return Features.of(setup.compact_inputs)
    table, kept = setup.inputs, None
    if settings.features == "cache":
        kept = most_used(method.graph, setup.train_nodes, setup.hops, settings.cache_share)
    with setup._mover.moving() as device:
        if kept is None:
            return DeviceFeatures(table, device)
        return CachedFeatures(table, kept, device)


def plan_epoch(
    method: Method, examples: Examples, rng: np.random.Generator, rank: int = 0
) -> Iterator[Draw]:
    """One rank's draws for an epoch.

    Each has its own random stream, so they may be made in any order.
    """
    method.start_epoch(rng)
    if not isinstance(method, SubgraphMethod):
        assert isinstance(method, SeedMethod | WholeGraphMethod)
        draws = _seeded_draws(method, examples, rng)
    elif method._capabilities.builds_in_parallel:
        draws = _node_set_draws(method, examples, rng)
    else:
        draws = _subgraph_draws(method, examples, rng)
    yield from islice(draws, rank, examples.settings.max_steps, examples.settings.world_size)


def _seeded_draws(
    method: SeedMethod | WholeGraphMethod, examples: Examples, rng: np.random.Generator
) -> Iterator[Draw]:
    size, count = examples.settings.batch_size, examples.num_examples

    def draw(chosen: np.ndarray | None, stream: np.random.Generator) -> Step:
        if size is None:
            nodes, targets = examples.whole_graph_seeds(stream)
        else:
            chosen = examples.order(min(size, count), stream) if chosen is None else chosen
            nodes, targets = examples.seeds(chosen, stream)
        return method.sample(nodes, stream), targets

    if isinstance(method, WholeGraphMethod):
        return (partial(draw, None, stream) for stream in rng.spawn(method.setup.whole_graph_steps))
    assert size is not None
    if examples.settings.max_steps:
        count = min(count, size * examples.settings.max_steps)
    order = examples.order(count, rng)
    return (partial(draw, order[i : i + size], *rng.spawn(1)) for i in range(0, count, size))


def _node_set_draws(
    method: SubgraphMethod, examples: Examples, rng: np.random.Generator
) -> Iterator[Draw]:
    def draw(nodes: np.ndarray, stream: np.random.Generator) -> Step | None:
        batch = method.subgraph_on(nodes)
        targets = examples.targets_inside(batch, stream)
        return None if targets is None else (batch, targets)

    for nodes in an_epoch_of(method.node_sets(rng), lambda nodes: nodes, examples):
        if examples.is_train[nodes].any():
            yield partial(draw, nodes, *rng.spawn(1))


def _subgraph_draws(
    method: SubgraphMethod, examples: Examples, rng: np.random.Generator
) -> Iterator[Draw]:
    for batch in an_epoch_of(method.subgraphs(rng), lambda batch: batch.outputs, examples):
        if (targets := examples.targets_inside(batch, *rng.spawn(1))) is not None:
            yield partial(lambda step: step, (batch, targets))


def an_epoch_of(
    subgraphs: Iterator[T], nodes_of: Callable[[T], np.ndarray], examples: Workload
) -> Iterator[T]:
    """Yield subgraphs until they have held as many training nodes as the graph has."""
    trained = seen = 0
    for subgraph in subgraphs:
        yield subgraph
        trained += int(examples.is_train[nodes_of(subgraph)].sum())
        seen += max(len(nodes_of(subgraph)), 1)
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
        """Count a batch, and return the share of the epoch that is then done."""
        self._steps += 1
        if self._is_subgraphs:
            self._trained += int(np.count_nonzero(self._examples.is_train[batch.outputs]))
        share = self._trained / len(self._examples.train_nodes)
        return min(1, max(share, self._steps / self._length))
