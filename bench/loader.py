"""`bench.Loader`: the harness's samplers and loader, for a training loop of your own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.config.settings import Settings, parse_params
from bench.contract.capabilities import capabilities
from bench.contract.epoch import Examples, Seeds, make_loader
from bench.contract.method import SeedMethod, SubgraphMethod, WholeGraphMethod
from bench.contract.support import fit_method
from bench.contract.validate import Validator
from bench.data.messages import graph_of
from bench.data.problem import raw_features
from bench.errors import BadInput, unknown
from bench.graph.batch import Batch, NodeTargets
from bench.graph.graph import Graph, read_only
from bench.interop.batches import as_dgl, as_pyg
from bench.interop.user_graph import UserGraph
from bench.loading.device import Device
from bench.loading.loader import Draw, epoch_rng
from bench.loading.prefetch import Prefetcher
from bench.models.spec import ModelSpec, model_spec
from bench.plugins.origins import why_not_importable
from bench.plugins.registry import discover

_FORMATS = {"bench": (), "dgl": ("dgl",), "pyg": ("torch_geometric",)}


@dataclass
class _Nodes(Examples):
    """Targets are `rows`, the places of the user's nodes among a batch's outputs."""

    graph: Graph
    settings: Settings
    model: ModelSpec
    nodes: np.ndarray
    shuffle: bool

    @cached_property
    def train_nodes(self) -> np.ndarray:
        return read_only(self.nodes, np.int64)

    def order(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return super().order(count, rng) if self.shuffle else np.arange(count)

    def seeds(self, examples: np.ndarray, rng: np.random.Generator) -> Seeds:
        return Seeds(self.train_nodes[examples], NodeTargets(rows=np.arange(len(examples))))

    def targets_inside(self, batch: Batch, rng: np.random.Generator) -> NodeTargets | None:
        rows = np.flatnonzero(self.is_train[batch.outputs])
        return NodeTargets(rows=rows) if len(rows) else None


class Loader:
    """A sampler's batches. Each pass over it is one epoch, and what it yields is yours to keep.

    Args:
        graph: Anything that `bench.run` takes. It is sampled without self loops.
        method: A sampler's name. One with a forward pass of its own cannot serve another model.
        nodes: The nodes to give outputs for: ids, a mask, `"train"`, `"valid"` or `"test"`, or None
            for all. A graph without a split has all nodes for its `"train"`.
        batch_size: Output nodes in a batch. A subgraph method has its own parameter for its size.
        format: `"dgl"` yields `(input_nodes, output_nodes, blocks)` as DGL's `DataLoader` does,
            `"pyg"` a `Data` as PyG's `NeighborLoader` does, and `"bench"` a `DeviceBatch`.
        seed: One seed gives the same epochs, each with batches of its own.
        shuffle: False takes `nodes` in their order.
        depth: The model's number of layers. By default that of `fanouts`, or else 2.
        model: Whose aggregation the sampler estimates. By default `gcn` for the format `"bench"`,
            and `sage`, a mean without self loops, for the others.
        direction: As the setting. By default the form in which the graph came.
        device: Where the batches go.
        workers: Threads that make whole batches ahead of the loop. The batches stay the same. A
            plug-in gets none unless it sets `samples_ahead`.
        plugins, data_root, offline: As for `bench.run`.
        params: The method's own parameters. `fanouts` start at the input layer, as DGL's do.

    Attributes:
        dataset: The ids of `nodes`.
        data: `graph`, as it was given.
        settings: For `bench.GNN`: the model and the depth, with the graph's numbers of types.
    """

    def __init__(
        self,
        graph: Any,
        method: str = "graphsage",
        *,
        nodes: Any = "train",
        batch_size: int | None = None,
        format: str = "bench",
        seed: int = 0,
        shuffle: bool = True,
        depth: int | None = None,
        model: str | None = None,
        device: str | torch.device | None = None,
        plugins: Sequence[str | Path] = (),
        data_root: str | Path | None = None,
        offline: bool = False,
        workers: int | None = None,
        direction: str | None = None,
        **params: Any,
    ) -> None:
        if format not in _FORMATS:
            raise unknown("format", format, _FORMATS)
        if reason := why_not_importable(_FORMATS[format]):
            raise BadInput(f"format={format!r} is unavailable: {reason}")
        registry = discover(plugins)
        (entry,), _ = registry.select([method], "node")
        kind = entry.kind
        if issubclass(kind, WholeGraphMethod) or capabilities(kind).own_forward:
            raise BadInput(
                f"{method} has a forward pass of its own, so only bench.run can train it"
            )
        if "workers" in kind.Params.model_fields and workers is not None:  # a plug-in's own
            params, workers = params | {"workers": workers}, None
        if "direction" in kind.Params.model_fields and direction is not None:
            params, direction = params | {"direction": direction}, None
        own = parse_params(kind.Params, params, f"{method}.")
        fanouts = getattr(own, "fanouts", None)
        chosen = {
            "model": model or ("gcn" if format == "bench" else "sage"),
            "depth": (len(fanouts) if fanouts else 2) if depth is None else depth,
            "batch_size": batch_size,
            "precompute": "off",
            "direction": direction,
            "workers": workers or None,
        }
        settings = parse_params(Settings, chosen)
        plugin = registry.model(settings.model)
        spec = model_spec(settings, plugin.kind if plugin else None)._replace(reads_targets=True)

        self._graph = user = UserGraph(
            graph, Path(data_root) if data_root else None, offline, format == "bench"
        )
        settings = settings.model_copy(
            update={"direction": user.dataset.direction_for(settings.direction)}
        )
        sampled = graph_of(
            replace(user.dataset, features=raw_features(user.dataset, settings)), settings, spec
        )
        examples = _Nodes(sampled, settings, spec, user.select(nodes), shuffle)
        settings, own = fit_method(kind, own, examples)
        self._examples = examples = replace(examples, settings=settings)

        self._device = None if device is None else torch.device(device)
        target = Device(str(device or "cpu"), reuse_buffers=False)
        self._method = kind(sampled, own, examples.setup(user.dataset.num_classes, target.torch))
        if not entry.is_tested:
            Validator().watch(self._method)
        self._method.prepare(epoch_rng(seed, 0))
        self._loader = make_loader(self._method, examples, target, seed)
        if format != "bench":  # their layers make what transposes they need
            self._loader.needs_transpose = lambda batch, index: False
        self._format, self._epoch = format, 0
        self._samples_ahead, self._workers = capabilities(kind).samples_ahead, settings.workers
        self._last_length: int | None = None
        self.settings = self._method.setup.settings
        self.data, self.dataset = graph, torch.tensor(examples.train_nodes)

    def __iter__(self) -> Iterator[Any]:
        self._epoch += 1
        draws, count = self._loader.draws(self._epoch), 0
        if self._samples_ahead and isinstance(self._method, SubgraphMethod):
            # Or how far workers had got when a loop was left would change the later epochs.
            draws = iter(list(draws))
        made: Iterable[Any] = map(self._make, draws)
        if self._samples_ahead and self._workers:
            made = Prefetcher(draws, lambda draw, slot: self._make(draw), self._workers)
        for item in made:
            if item is not None:
                yield item
                count += 1
        self._last_length = count

    def __len__(self) -> int:
        """Batches in an epoch. A subgraph method's number varies, so it is the last epoch's."""
        if size := self._examples.settings.batch_size:
            return -(-self._examples.num_examples // size)
        if self._last_length is None:
            raise TypeError("a subgraph method's number of batches is known only after an epoch")
        return self._last_length

    def _make(self, draw: Draw) -> Any:
        step = self._loader.make(draw)
        if step is None:
            return None
        batch, targets = step
        assert isinstance(targets, NodeTargets)
        return self._convert(batch, targets.rows)

    def _convert(self, batch: Batch, rows: np.ndarray) -> Any:
        if self._format == "bench":
            extras = {"rows": rows}
            if batch.node_weights is not None:
                extras["loss_weight"] = batch.node_weights[rows].astype(np.float32)
            own = Device(str(self._loader.device.torch), reuse_buffers=False)
            loaded = replace(self._loader, device=own).load(batch)
            loaded.extras |= {name: own.copy(array) for name, array in extras.items()}
            return loaded
        graph, node_data = self._examples.graph, self._graph.node_data(self._format)
        if self._format == "dgl":
            inputs, outputs, blocks = as_dgl(batch, rows, graph, node_data)
            return self._move(inputs), self._move(outputs), [*map(self._move, blocks)]
        is_seeded = isinstance(self._method, SeedMethod)
        data = as_pyg(batch, rows, graph, node_data, whole=not is_seeded)
        data.input_id = self._places[data.n_id[: len(rows)]]
        return self._move(data)

    def _move(self, item: Any) -> Any:
        return item if self._device is None else item.to(self._device)

    @cached_property
    def _places(self) -> torch.Tensor:
        """Each node's position in `nodes`."""
        places = torch.full((self._examples.graph.num_nodes,), -1)
        places[self.dataset] = torch.arange(len(self.dataset))
        return places
