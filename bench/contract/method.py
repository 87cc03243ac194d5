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
        """Evaluation's store of PX, which is filled off the clock and hidden from training."""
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
        """X, or PX under precompute=on. Where P has no loops it is [PX, X], for the self term."""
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
        """Copy an array or `Rows` to the run's device, for reading. It counts as Mem2GPU."""
        return self._mover.put(item)

    @cached_property
    def device_graph(self) -> DeviceGraph | None:
        """The graph on the run's device under sampler=device, and else None."""
        if self.settings.sampler != "device":
            return None
        return DeviceGraph(self._graph, self.device, _put=self.put)

    @property
    def hops(self) -> int:
        """The number of blocks in a batch: one a layer, less one if the first is precomputed."""
        return self.settings.depth - (self.settings.precompute == "on")

    @property
    def whole_graph_steps(self) -> int:
        """The number of steps in an epoch of a whole-graph method."""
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
    """The base of all methods.

    Subclass `SeedMethod`, `SubgraphMethod` or `WholeGraphMethod`, and set `name`. An instance has
    `graph`, `params` and `setup`, and once it has prepared also `model` and `kept`.

    Attributes:
        name: Lower-case letters, digits and hyphens. A class that sets it is a method.
        label: Its name in figures and tables; `name` if empty.
        role: `baseline`, `proposed`, `control`, or `variant` of a baseline.
        order: Its place in lists and figures. The baselines have 10 to 22.
        by_default: Whether it runs without being named in `--methods`.
        requires: Modules without which it is unavailable. Import them inside the hooks.
        unbiased: Whether each block's expectation is its rows of P, which `check` then tests.
        follows_edges: False if a block may join nodes that are no neighbours. The method is then
            left out on weighted graphs, under a model that reads types, and from the loaders. A
            subgraph method then predicts links under link_targets=hidden alone.
        tasks: The tasks that it supports.
        models: The models that it supports. The default four stand for any, with `rgcn`, `norm`,
            `residual` and plug-ins. A class that overrides `build_model`, `forward` or `predict`
            has plain `gcn` and `sage` unless it sets this.
        graphs: What it takes beside plain graphs. `rgcn` on several relations counts as weighted.
        depths: The depths that it supports; None for any.
        precompute: The values that it supports. `auto` takes the first that the model allows.
        takes_sparse: Whether sparse features may reach it as they are, with only `len(rows)`,
            `rows[:count]` and `rows @ weight`, or for a built-in layer. A class that overrides
            `build_model` or `forward` gets dense ones unless it sets this.
        by_layer: Set it if its `forward` calls `forward_layer` itself. It then does not support a
            model with a `forward` of its own.
        takes_ranks: Whether training changes nothing but its weights, so that several processes can
            divide its batches. A class that overrides `forward` or `after_step` must set it again.
        samples_ahead: Set it if several threads may draw batches at once, and ahead of the steps:
            no hook that samples reads the model, keeps a state or reuses an array. `Rows` of a
            writeable table are still read at their step. It is not inherited.
        samples_on_device: Set it if it samples from `setup.device_graph` under sampler=device. It
            is not inherited.
        default_settings: Its own defaults for `lr`, `weight_decay` and `batch_size`, which cards
            and users override.
        Params: Its parameters, as a subclass of `bench.Params`. Each needs a type and a default.
    """

    name: ClassVar[str]
    label: ClassVar[str] = ""
    role: ClassVar[str] = "baseline"
    order: ClassVar[int] = 50
    by_default: ClassVar[bool] = True
    requires: ClassVar[Sequence[str]] = ()
    unbiased: ClassVar[bool] = False
    follows_edges: ClassVar[bool] = True

    tasks: ClassVar[Sequence[str]] = ("node", "link")
    models: ClassVar[Sequence[str]] = ANY_MODEL
    graphs: ClassVar[Sequence[str]] = ("directed", "weighted")
    depths: ClassVar[Sequence[int] | None] = None
    precompute: ClassVar[Sequence[str]] = ("off", "on")
    takes_sparse: ClassVar[bool] = True
    by_layer: ClassVar[bool] = False
    takes_ranks: ClassVar[bool] = True
    samples_ahead: ClassVar[bool] = False
    samples_on_device: ClassVar[bool] = False
    default_settings: ClassVar[Mapping[str, Any]] = {}

    Params: ClassVar[Any] = Params

    model: Any
    kept: dict[str, Any]

    def __init__(self, graph: Graph, params: Any, setup: Setup) -> None:
        self.graph, self.params, self.setup = graph, params, setup

    @cached_property
    def _capabilities(self) -> Capabilities:
        return capabilities(type(self))

    @classmethod
    def fit_params(cls, params: Any, graph: Graph, settings: Settings) -> Any:
        """Return `params` with the sizes that follow the graph filled in.

        Raise BadInput for a size that cannot work.
        """
        return params

    @classmethod
    def search_space(cls, params: Any, graph: Graph) -> Mapping[str, Sequence[Any]]:
        """The values that tuning may try for each own parameter, given the fitted defaults."""
        return {}

    def prepare(self, rng: np.random.Generator) -> None:
        """One-time work, charged to `prepare_s` with the constructor and `build_model`."""

    def build_model(self) -> torch.nn.Module:
        """The module to train, called as `model(features, blocks)`. By default the shared one."""
        setup = self.setup
        return setup._model.kind(
            self.graph.compact_features.shape[1], setup.output_width, setup.settings
        )

    def keep_on_device(self) -> Mapping[str, Movable]:
        """Arrays, `Rows` and blocks by name, to be moved once. They arrive as `self.kept`."""
        return {}

    def start_epoch(self, rng: np.random.Generator) -> None:
        """Called before each epoch's batches, and charged to `sampling_s`."""

    def forward(self, batch: DeviceBatch) -> Output:
        """A row for each of the batch's outputs, charged to `compute_s`."""
        return Output(self.model(batch.features, batch.blocks))

    def after_step(self) -> None:
        """Called after each step of the optimiser, and charged to `compute_s`."""

    def evaluation_batch(self, graph: Graph, nodes: np.ndarray) -> Batch:
        """The batch on which `nodes` are scored, if the model is defined on sampled batches.

        `predict` and `predict_unseen` then run `forward` on it, and not on whole neighbourhoods. It
        should give a node the same neighbours every time.
        """
        raise NotImplementedError

    def predict(self, nodes: np.ndarray) -> Tensor:
        """Output rows on the host, by default `exact_outputs`. It must leave training as it was."""
        return self._evaluate(self.graph, nodes)

    def predict_unseen(self, graph: Graph, nodes: np.ndarray) -> Tensor:
        """`predict` on the whole `graph`, when `self.graph` lacks held-out nodes or target edges.

        A class that overrides `predict` and not this supports neither protocol=inductive nor
        link_targets=hidden.
        """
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
    """A method that samples a neighbourhood for the output nodes that the harness gives it.

    Override `sample_layer`, or `sample` for more control. The nodes are distinct.

    Args:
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
        """The whole batch whose outputs are `seeds`. By default `sample_layer` for each layer."""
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
    """A method that chooses a batch's nodes itself. The task uses the labels or edges among them.

    Args:
        graph: What it may train on, read-only.
        params: Its `Params`, after `fit_params`.
        setup: The settings, the training nodes and the device.
    """

    @classmethod
    def for_batch_size(cls, params: Any, graph: Graph, size: int, share: float) -> Any:
        """Fill in the unset sizes of `params` so that a batch suits a loader's `batch_size`.

        `size` is that batch size, and `share` its share of the loader's nodes or links.
        """
        return params

    def subgraphs(self, rng: np.random.Generator) -> Iterator[Batch]:
        """One epoch's batches. It may be endless: the harness stops when it has had enough."""
        return map(self.subgraph_on, self.node_sets(rng))

    def node_sets(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield each batch's distinct nodes. Define it and `subgraph_on`, or else `subgraphs`."""
        raise NotImplementedError(f"{type(self).__name__} needs `subgraphs`")

    def subgraph_on(self, nodes: np.ndarray) -> Batch:
        """Build the batch on `nodes`. Several workers may call it at once."""
        raise NotImplementedError(f"{type(self).__name__} needs `subgraph_on`")

    def batch_of(self, subgraph: Block) -> Batch:
        """The batch that uses one subgraph in every layer."""
        return Batch(on_host(subgraph.targets), [subgraph] * self.setup.hops)


class WholeGraphMethod(Method):
    """A method that samples no batches, and keeps what it needs on the device.

    Its `forward` gives the rows of `batch.outputs`.

    Args:
        graph: What it may train on, read-only.
        params: Its `Params`, after `fit_params`.
        setup: The settings, the training nodes and the device.

    Attributes:
        takes_batches: Set it if a step with fewer outputs is cheaper. A step then has `batch_size`
            random labels or edges, and otherwise all labels. A class that overrides `forward` must
            set it again.
        takes_disk: Set it if it leaves `DiskFeatures` on disk, and it then runs under
            features=disk. A class that overrides `prepare`, `keep_on_device` or `forward` must set
            it again.
        takes_ranks: False, as it has no batches to divide.
    """

    takes_batches: ClassVar[bool] = False
    takes_disk: ClassVar[bool] = False
    takes_ranks: ClassVar[bool] = False

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> Batch:
        return Batch(seeds)
