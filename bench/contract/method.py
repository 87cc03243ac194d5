"""The hooks of a method. The harness calls and times them; a method holds no clock and no loop."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from scipy.sparse import hstack
from torch import Tensor

from bench.config.settings import Params, Settings
from bench.contract.capabilities import ANY_MODEL, Capabilities, capabilities
from bench.graph.batch import Batch, Block, Movable, Rows
from bench.graph.features import Features, Matrix, dense
from bench.graph.graph import Graph, read_only
from bench.kernels.device_graph import DeviceGraph, TensorBlock
from bench.kernels.neighbours import with_targets_first
from bench.kernels.products import propagate_compact
from bench.kernels.tensors import has_free_memory, on_host
from bench.loading.device import Device
from bench.loading.disk import DiskFeatures
from bench.loading.loader import BatchLoader, DeviceBatch
from bench.loading.mover import Mover
from bench.models.exact_blocks import KeptPx
from bench.models.gnn import GNN
from bench.models.inference import evaluate, evaluating
from bench.models.spec import ModelSpec

WHOLE_GRAPH_STEPS = 10
_EVALUATED_AT_ONCE = 1024


def sizes_around(size: int) -> list[int]:
    """A search space: from a quarter of a size to four times it, in doublings.

    Args:
        size: The default.
    """
    return [max(1, round(size * factor)) for factor in (0.25, 0.5, 1, 2, 4)]


@dataclass(frozen=True)
class Setup:
    """What a method may know of its run.

    Attributes:
        settings: The shared settings, with this method's `lr`, `batch_size` and `precompute`.
        train_nodes: For links, the nodes that have a training edge. Under protocol=inductive,
            all the nodes of the method's graph.
        output_width: The number of classes, or the width of a link's embeddings.
        device: Where the model trains.
    """

    settings: Settings
    train_nodes: np.ndarray
    output_width: int
    device: torch.device
    _graph: Graph
    _model: ModelSpec = ModelSpec()  # noqa: RUF009
    _takes_sparse: bool = False
    # A run gives its own of these two, which keep its accounts and know its limit of memory.
    _own_mover: Mover | None = None
    _has_room: Callable[[int], bool] = has_free_memory
    _kept_px: dict[Graph, KeptPx] = field(default_factory=dict)

    @cached_property
    def _mover(self) -> Mover:
        return self._own_mover or Mover(Device(str(self.device)))

    def _px_of(self, graph: Graph) -> KeptPx:
        """For evaluation. Training never reads what it computes off the clock."""
        if graph not in self._kept_px:
            is_made = graph is self._graph and self.settings.precompute == "on"
            table = Features.of(self.compact_inputs) if is_made else None
            self._kept_px[graph] = KeptPx(self._has_room, table)
        return self._kept_px[graph]

    @cached_property
    def inputs(self) -> np.ndarray:
        """The table that features are gathered from: X, or PX where it is precomputed.

        It is made on first use, so that it adds nothing to the peak of a partitioner's memory.
        """
        if self.settings.precompute != "on":
            return self._graph.features
        table = self.compact_inputs if self._keeps_form else self._inputs_of(self._graph)
        return read_only(dense(table), np.float32)

    @cached_property
    def compact_inputs(self) -> Matrix:
        """`inputs`, or `DiskFeatures`, or a SciPy CSR array if the method `takes_sparse`."""
        return self._inputs_of(self._graph) if self._keeps_form else self.inputs

    @property
    def _keeps_form(self) -> bool:
        return self._takes_sparse or self._graph._features.is_on_disk

    def _inputs_of(self, graph: Graph) -> Matrix:
        """With PX, X stands beside it where P has no loops, for the layer's own term."""
        features = graph.compact_features
        if self.settings.precompute != "on":
            return features
        if self._takes_sparse and graph._features.is_sparse:
            table = propagate_compact(graph, features)
        else:
            table = self._mover.smooth_to_host(graph, features, 1)
        if isinstance(table, DiskFeatures):
            table = table if graph.P.loops else table.beside(features)
            table.writeable = False
            return table
        if Features.of(table).is_sparse:
            return table if graph.P.loops else hstack([table, features], "csr")
        return read_only(
            table if graph.P.loops else np.hstack([table, dense(features)]), np.float32
        )

    def smooth(self, values: Matrix | Tensor, hops: int, graph: Graph | None = None) -> Any:
        """P^hops `values` as a tensor on the run's device, or as `DiskFeatures` if they are."""
        return self._mover.smooth(graph or self._graph, values, hops)

    def zeros(self, width: int) -> Matrix:
        """A table with a row for each node, for `Rows`. It is on disk if the features are."""
        if isinstance(features := self._graph.compact_features, DiskFeatures):
            return features.like(width)
        return np.full((self._graph.num_nodes, width), 0, np.float32)

    def store(self, rows: Rows, values: Tensor) -> None:
        """Overwrite rows of a table. It counts as Mem2GPU."""
        self._mover.store(rows, values)

    def put(self, item: np.ndarray | Rows) -> Tensor:
        """An array or rows of a table on the run's device, for reading. It counts as Mem2GPU."""
        return self._mover.put(item)

    @cached_property
    def device_graph(self) -> DeviceGraph | None:
        """The graph on the run's device under sampler=device, and else None."""
        if self.settings.sampler != "device":
            return None
        return DeviceGraph(self._graph, self.device, _put=self.put)

    @property
    def hops(self) -> int:
        """Blocks in a batch: one a layer, less the first layer's if it is precomputed."""
        return self.settings.depth - (self.settings.precompute == "on")

    @property
    def whole_graph_steps(self) -> int:
        """Steps in an epoch of a whole-graph method."""
        return min(WHOLE_GRAPH_STEPS, self.settings.max_steps or WHOLE_GRAPH_STEPS)


class Output(NamedTuple):
    """What `forward` returns. The loss is `task_weight * task(rows) + penalty`.

    Args:
        rows: A row for each of the batch's outputs.
        penalty: The method's own term of the loss.
        task_weight: The factor on the task's loss.
        write_back: Pairs of rows of a host table and the tensor that is stored there after the
            step.
    """

    rows: Tensor
    penalty: Tensor | None = None
    task_weight: float = 1.0
    write_back: Sequence[tuple[Rows, Tensor]] = ()


class Method:
    """Subclass one of the three kinds below. A class that sets `name` is a method."""

    name: ClassVar[str]
    label: ClassVar[str] = ""  # in figures; the name if empty
    role: ClassVar[str] = "baseline"  # or "proposed", "control", or "variant" of a baseline
    order: ClassVar[int] = 50  # its place in lists and figures
    by_default: ClassVar[bool] = True  # whether it runs without being named in --methods
    requires: ClassVar[Sequence[str]] = ()  # modules without which it is unavailable
    unbiased: ClassVar[bool] = False  # whether each block's expectation is its rows of P
    follows_edges: ClassVar[bool] = True  # or a block may join nodes that are no neighbours

    tasks: ClassVar[Sequence[str]] = ("node", "link")
    # All four stand for any model. With a `build_model`, `forward` or `predict` of its own, a
    # method has plain `gcn` and `sage` alone unless it sets this.
    models: ClassVar[Sequence[str]] = ANY_MODEL
    graphs: ClassVar[Sequence[str]] = ("directed", "weighted")  # beside plain ones
    depths: ClassVar[Sequence[int] | None] = None  # any
    precompute: ClassVar[Sequence[str]] = ("off", "on")  # `auto`: the first that the model allows
    # Whether its own `build_model` and `forward` only multiply rows of features, with `@` or in a
    # built-in layer. Sparse features then reach it as they are, and else as a dense tensor.
    takes_sparse: ClassVar[bool] = True
    # Whether its own `forward` calls `forward_layer`, and so would pass over a model's `forward`.
    by_layer: ClassVar[bool] = False
    # Whether ranks that hold the same weights can divide its batches: it keeps no other state that
    # training changes. A class that overrides `forward` or `after_step` must set it again.
    takes_ranks: ClassVar[bool] = True
    # Neither of the next two is inherited. The first says that batches depend on nothing that
    # training changes but `Rows` of a history, and that threads may draw several at once.
    samples_ahead: ClassVar[bool] = False
    samples_on_device: ClassVar[bool] = False  # whether it can use `setup.device_graph`
    # Its own defaults for lr, weight_decay or batch_size. Cards and users override them.
    default_settings: ClassVar[Mapping[str, Any]] = {}

    Params: ClassVar[Any] = Params

    model: Any  # from `build_model`, on the device
    kept: dict[str, Any]  # from `keep_on_device`

    def __init__(self, graph: Graph, params: Any, setup: Setup) -> None:
        self.graph, self.params, self.setup = graph, params, setup

    @cached_property
    def _capabilities(self) -> Capabilities:
        return capabilities(type(self))

    @classmethod
    def fit_params(cls, params: Any, graph: Graph, settings: Settings) -> Any:
        """Fill in the sizes that follow the graph; raise BadInput for one that cannot work."""
        return params

    @classmethod
    def search_space(cls, params: Any, graph: Graph) -> Mapping[str, Sequence[Any]]:
        """The values that tuning may try for each own parameter, given the fitted defaults."""
        return {}

    def prepare(self, rng: np.random.Generator) -> None:
        """One-time work, charged to `prepare_s` with the constructor and `build_model`."""

    def build_model(self) -> torch.nn.Module:
        setup = self.setup
        return setup._model.kind(
            self.graph.compact_features.shape[1], setup.output_width, setup.settings
        )

    def keep_on_device(self) -> Mapping[str, Movable]:
        """What to move once, charged to `mem2gpu_s`. It arrives as `self.kept`."""
        return {}

    def start_epoch(self, rng: np.random.Generator) -> None:
        """Charged to `sampling_s`."""

    def forward(self, batch: DeviceBatch) -> Output:
        """A row for each of the batch's outputs, charged to `compute_s`."""
        return Output(self.model(batch.features, batch.blocks))

    def after_step(self) -> None:
        """Follows the optimiser's step, charged to `compute_s`."""

    def evaluation_batch(self, graph: Graph, nodes: np.ndarray) -> Batch:
        """For a method whose model is defined on its batches, and not on whole neighbourhoods.

        `predict` and `predict_unseen` then run `forward` on these. It should draw nothing afresh.
        """
        raise NotImplementedError

    def predict(self, nodes: np.ndarray) -> Tensor:
        """Output rows on the host, charged to `eval_s`. It must leave training as it was."""
        return self._evaluate(self.graph, nodes)

    def predict_unseen(self, graph: Graph, nodes: np.ndarray) -> Tensor:
        """`predict` under protocol=inductive, where `graph` is the whole one, with its own ids."""
        return self._evaluate(graph, nodes)

    def details(self) -> Mapping[str, Any]:
        """JSON values for the `details` column, taken off the clock when training has ended."""
        return {}

    def _evaluate(self, graph: Graph, nodes: np.ndarray) -> Tensor:
        setup = self.setup

        def inputs() -> Features:
            return Features.of(
                setup.compact_inputs if graph is self.graph else setup._inputs_of(graph)
            )

        if not self._capabilities.own_evaluation_batch:
            px = setup._px_of(graph)
            return evaluate(self.model, graph, nodes, inputs, self._num_blocks(), px=px)
        loader = BatchLoader(
            graph,
            inputs(),
            Device(str(setup.device), evaluates=True),
            setup.settings.precompute == "on",
        )
        chunks = np.split(
            graph._ids(nodes), range(_EVALUATED_AT_ONCE, len(nodes), _EVALUATED_AT_ONCE)
        )
        batches = (loader.load(self.evaluation_batch(graph, chunk)) for chunk in chunks)
        with evaluating(self.model):  # copied, as the next batch reuses the buffers
            return torch.cat([self.forward(batch).rows.to("cpu", copy=True) for batch in batches])

    def _num_blocks(self) -> int:
        """`setup.hops`, unless `build_model` chose a depth of its own."""
        setup, model = self.setup, getattr(self, "model", None)
        extra_layers = len(model.layers) - setup.settings.depth if isinstance(model, GNN) else 0
        return setup.hops + extra_layers


class SeedMethod(Method):
    """Is given distinct output nodes. Override `sample_layer`, or `sample` for more control.

    The harness constructs it with:
        graph: What it may train on, read-only.
        params: Its `Params`, after `fit_params`.
        setup: The settings, the training nodes and the device.
    """

    def sample_layer(self, nodes: np.ndarray, layer: int, rng: np.random.Generator) -> Block:
        """The block whose targets are `nodes`. Layer 0 reads the features."""
        raise NotImplementedError(f"{type(self).__name__} needs `sample_layer` or `sample`")

    def sample_layer_on_device(
        self, graph: DeviceGraph, nodes: Tensor, layer: int, generator: torch.Generator
    ) -> TensorBlock:
        """`sample_layer` under sampler=device, with the same distribution."""
        raise NotImplementedError(f"{type(self).__name__} needs `sample_layer_on_device`")

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> Batch:
        if graph := self.setup.device_graph:
            return Batch(seeds, self._blocks_on_device(graph, seeds, graph.generator(rng)))
        blocks: list[Block] = []
        for hop in range(self.setup.hops):
            nodes = blocks[0].sources if blocks else seeds
            block = self.sample_layer(nodes, self.setup.settings.depth - 1 - hop, rng)
            if self.setup._model.reads_targets:  # which a layer-wise sampler need not have drawn
                block = with_targets_first(self.graph, block)
            blocks.insert(0, block)
        return Batch(seeds, blocks)

    def _blocks_on_device(
        self, graph: DeviceGraph, seeds: np.ndarray, generator: torch.Generator
    ) -> list[TensorBlock]:
        blocks: list[TensorBlock] = []
        for hop in range(self.setup.hops):
            nodes = blocks[0].sources if blocks else graph.put(self.graph._ids(seeds))
            layer = self.setup.settings.depth - 1 - hop
            block = self.sample_layer_on_device(graph, nodes, layer, generator)
            reads_targets = self.setup._model.reads_targets
            blocks.insert(0, graph.with_targets_first(block) if reads_targets else block)
        return blocks


class SubgraphMethod(Method):
    """Chooses the nodes itself; the task takes the labels or the edges among them.

    The harness constructs it with:
        graph: What it may train on, read-only.
        params: Its `Params`, after `fit_params`.
        setup: The settings, the training nodes and the device.
    """

    @classmethod
    def for_batch_size(cls, params: Any, graph: Graph, size: int, share: float) -> Any:
        """`params` with the sizes left open set for a loader's `batch_size`.

        That is `size`, which is that `share` of the loader's nodes or links.
        """
        return params

    def subgraphs(self, rng: np.random.Generator) -> Iterator[Batch]:
        """One epoch's batches. It may be endless: the harness stops when it has had enough."""
        return map(self.subgraph_on, self.node_sets(rng))

    def node_sets(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """With `subgraph_on`, in place of `subgraphs`: each batch's outputs, without repeats."""
        raise NotImplementedError(f"{type(self).__name__} needs `subgraphs`")

    def subgraph_on(self, nodes: np.ndarray) -> Batch:
        """The costly part of a batch, which several workers can then do at once."""
        raise NotImplementedError(f"{type(self).__name__} needs `subgraph_on`")

    def batch_of(self, subgraph: Block) -> Batch:
        """The batch that uses one subgraph in every layer."""
        return Batch(on_host(subgraph.targets), [subgraph] * self.setup.hops)


class WholeGraphMethod(Method):
    """Keeps what it needs on the device, and gives the rows `batch.outputs` in `forward`.

    The harness constructs it with:
        graph: What it may train on, read-only.
        params: Its `Params`, after `fit_params`.
        setup: The settings, the training nodes and the device.
    """

    # Whether a step with fewer outputs is cheaper. It is then given `batch_size` labels or edges.
    takes_batches: ClassVar[bool] = False
    # Whether it leaves `DiskFeatures`, and the tables that it makes from them, on disk.
    takes_disk: ClassVar[bool] = False
    takes_ranks: ClassVar[bool] = False

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> Batch:
        return Batch(seeds)
