"""`bench.Loader`: the harness's samplers, for a training loop of your own."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.config.settings import LOADER_SETTINGS, Settings, parse_params
from bench.contract.support import default_batch_size
from bench.data.dataset import NodeSplit
from bench.data.messages import graph_of
from bench.errors import BadInput, unknown
from bench.graph.graph import Graph
from bench.interop.dgl_samplers import why_dgl_stays_on_host
from bench.loaders.bench_batches import BenchBatches
from bench.loaders.epochs import Epochs
from bench.loaders.inputs import Inputs, Job, batch_input_ids
from bench.loaders.methods import MethodChoice, MethodSampler
from bench.loaders.neighbours import NeighbourSampler
from bench.loaders.sample import Sample, Seeds, without_targets
from bench.loaders.sources import GraphSource
from bench.loaders.tables import RowReader
from bench.loaders.threads import start_kernel_threads, survive_fork
from bench.loading.device import Device
from bench.loading.prefetch import Prefetcher, ring_size
from bench.plugins.origins import why_not_importable

_SETTINGS = (*LOADER_SETTINGS, "features", "cache_share")
_FORMATS = {"bench": (), "dgl": ("dgl",), "pyg": ("torch_geometric",)}
# What to use instead, and the arguments of PyG's, DGL's and torch's loaders that it replaces.
_REPLACEMENTS = {
    "`fanouts`, which start at the input layer": "num_neighbors",
    "`graph`": "data dataset",
    "`nodes`": "input_nodes indices",
    "`edges`": "edge_label_index",
    "`negatives`": "neg_sampling_ratio negative_sampler",
    "`hide_targets`": "exclude reverse_eids reverse_etypes",
    "`method`": "graph_sampler neighbor_sampler",
    "`seed`": "generator ddp_seed",
    "`direction`": "edge_dir",
    "`device`, to which batches are copied": "pin_memory pin_memory_device pin_prefetcher use_uva "
    "gpu_cache use_alternate_streams",
    "`workers`, which are threads that start at once": "persistent_workers prefetch_factor "
    "use_prefetch_thread",
    "the graph's own tables, which every batch has rows of": "prefetch_node_feats prefetch_labels "
    "prefetch_edge_feats",
    "bench.pyg.NeighborLoader with `weight_attr`": "prob",
    "bench.pyg.LinkNeighborLoader": "edge_label edge_label_time neg_sampling",
    "bench.pyg.NeighborLoader": "input_time replace subgraph_type directed disjoint time_attr "
    "temporal_strategy weight_attr transform transform_sampler_output is_sorted filter_per_worker "
    "sampler batch_sampler collate_fn worker_init_fn multiprocessing_context timeout in_order",
}


class Loader:
    """A sampler's batches. Each pass over it is one epoch, and what it yields is yours to keep.

    Args:
        graph: Anything that `bench.run` takes.
        method: A sampler's name. One with a forward pass of its own cannot serve another model.
        nodes: The nodes to give outputs for: ids, a mask, `"train"`, `"valid"` or `"test"`, None
            for all, or `(type, ids)`. A graph without a split has all nodes for its `"train"`.
        edges: The links to give outputs for, in place of `nodes`: pairs of shape (2, n), ids or a
            mask of the graph's edges, `"all"`, or `(relation, any of those)`. `"train"`, `"valid"`
            and `"test"` are the parts of a link task, on its training graph.
        negatives: Pairs that are no edge, for each link. 1 by default.
        hide_targets: Whether a batch's links are kept out of its messages, in both directions.
        batch_size: Nodes or links in a batch. It sets a subgraph method's size parameter.
        format: `"dgl"` yields what DGL's `DataLoader` does, `"pyg"` a `Data` as PyG's loaders do,
            and `"bench"` a `DeviceBatch`.
        seed: One seed gives the same epochs, each with batches of its own.
        shuffle: False takes `nodes` in their order.
        drop_last: Whether a last batch of under `batch_size` is left out.
        depth: The model's number of layers. By default that of `fanouts`, or else 2.
        model: Whose aggregation the sampler estimates. By default `gcn` for the format `"bench"`,
            and `sage`, a mean, for the others.
        direction: As the setting. By default the form in which the graph came.
        device: Where the batches go.
        workers, num_workers: Threads that make whole batches ahead of the loop. The batches stay
            the same. A plug-in gets none unless it sets `samples_ahead`.
        use_ddp: Whether the ranks of a DDP run divide the work. By default, if it shuffles.
        plugins, data_root, offline: As for `bench.run`.
        params: The method's own parameters, and a race's settings of the features, the split and
            the model, such as `scaling`. `fanouts` start at the input layer, as DGL's do.

    Attributes:
        dataset: The ids of `nodes`, or a row for each link.
        data: `graph`, as it was given.
        settings: For `bench.GNN`: the model and the depth, with the graph's numbers of types.
        graph: For `bench.exact_outputs`: the `Graph` that is sampled, with the batches' features.
    """

    def __init__(
        self,
        graph: Any,
        method: str = "graphsage",
        *,
        nodes: Any = "train",
        edges: Any = None,
        negatives: int | None = None,
        hide_targets: bool | None = None,
        batch_size: int | None = None,
        format: str = "bench",
        seed: int = 0,
        shuffle: bool = True,
        drop_last: bool | None = None,
        depth: int | None = None,
        model: str | None = None,
        direction: str | None = None,
        device: str | torch.device | None = None,
        workers: int | None = None,
        num_workers: int | None = None,
        use_ddp: bool | None = None,
        plugins: Sequence[str | Path] = (),
        data_root: str | Path | None = None,
        offline: bool = False,
        **params: Any,
    ) -> None:
        self._arguments = {
            k: v for k, v in locals().items() if k not in ("self", "params")
        } | params
        survive_fork()
        start_kernel_threads()
        if format not in _FORMATS:
            raise unknown("format", format, _FORMATS)
        if reason := why_not_importable(_FORMATS[format]):
            raise BadInput(f"format={format!r} is unavailable: {reason}")
        self._choice = choice = MethodChoice(method, plugins)
        names = "edges negatives hide_targets drop_last direction workers num_workers use_ddp"
        given = {name: self._arguments[name] for name in names.split()}
        method_params, options = _split_arguments(choice, given | params)
        fanouts = getattr(choice.parse(method_params), "fanouts", None)
        edges = options.get("edges")
        chosen = {key: options[key] for key in (*_SETTINGS, "direction") if key in options}
        settings = {"scaling": "none", "precompute": "off", **chosen} | {
            "task": "node" if edges is None else "link",
            "model": model or ("gcn" if format == "bench" else "sage"),
            "depth": (len(fanouts) if fanouts else 2) if depth is None else depth,
            "batch_size": batch_size,
            "workers": options.get("workers") or options.get("num_workers") or None,
        }
        self._given_settings: Settings = parse_params(Settings, settings)
        self._hide_targets = bool(options.get("hide_targets"))
        _check_combination(self._given_settings, format, nodes, options)

        self._format, self._device = format, None if device is None else torch.device(device)
        is_on_gpu = self._device is not None and self._device.type == "cuda"
        if format == "dgl" and is_on_gpu and (reason := why_dgl_stays_on_host()):
            raise BadInput(f"{reason}, or leave `device` out")
        holds_out = isinstance(edges, str) and edges in NodeSplit._fields
        root = Path(data_root) if data_root else None
        self._source = source = GraphSource(graph, self._given_settings, holds_out, root, offline)
        self._user, self._relation, self._edge_ids = source.graph, None, None
        self._inputs: Inputs
        if edges is None:
            self._inputs = source.node_inputs(nodes)
            self.dataset = torch.tensor(self._inputs.nodes)
        else:
            if holds_out and self._user.has_types and format != "bench":
                raise BadInput(f"format={format!r} needs `edges` as (relation, its edges or pairs)")
            links = source.link_inputs(edges, options.get("negatives", 1))
            self._inputs, self._relation, self._edge_ids = links
            self.dataset = torch.tensor(self._inputs.ends.T)
        self.data = graph

        self._workers = self._given_settings.workers if choice.samples_ahead else None
        self._reader = RowReader(ring_size(self._workers or 0))
        self._method, self._neighbours = self._make_sampler(method_params)
        size = batch_size or default_batch_size(len(self._inputs))
        self._epochs = Epochs(
            self._inputs,
            self._method,
            None if choice.draws_subgraphs else size,
            shuffle,
            bool(options.get("drop_last")),
            seed,
            options.get("use_ddp"),
        )
        if not self._epochs.may_be_divided:  # ranks must first agree on a seed
            self._epochs.prepare()

    def _make_sampler(self, method_params: Mapping[str, Any]) -> tuple[Any, Any]:
        """A `MethodSampler` and a `NeighbourSampler`, of which one is None.

        The second serves GraphSAGE in PyG's and DGL's formats, where a fan-out counts edges.
        """
        choice, settings, user = self._choice, self._given_settings, self._user
        if self._format != "bench" and choice.name == "graphsage":
            fanouts = choice.method_class.fit_params(
                choice.parse(method_params), None, settings
            ).fanouts[::-1]
            by_relation = dict.fromkeys(user.relations, fanouts)
            return None, NeighbourSampler(user, by_relation, settings.depth, with_corrections=True)
        pairs, classes = None, 0
        if not choice.is_built_in or settings.precompute != "off":  # either may read features
            pairs, classes = self.graph, self._source.dataset.num_classes
        elif self._format == "bench":
            pairs = self._graph_with(np.empty((user.num_nodes, 0), np.float32))
        if pairs:
            settings = settings.model_copy(update={"direction": self._source.direction})
        device = self._device or torch.device("cpu")
        sampler = MethodSampler(
            user, choice, method_params, settings, self._inputs, pairs, device, classes
        )
        if self._format == "bench":
            self._batches = BenchBatches(user, sampler, self._source.feature_table, self._reader)
        return sampler, None

    def _graph_with(self, features: Any) -> Graph:
        dataset = replace(self._source.dataset, features=features)
        return graph_of(dataset, self._given_settings, self._choice.model(self._given_settings))

    @cached_property
    def graph(self) -> Graph:
        return self._graph_with(self._source.features)

    @cached_property
    def settings(self) -> Settings:
        if self._method:
            return self._method.setup.settings
        return self._given_settings.with_defaults(batch_size=self._epochs.size)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the arguments and the epoch, so that a copy opens the graph and goes on."""
        return partial(type(self), **self._arguments), (), {"epoch": self._epochs.epoch}

    def __setstate__(self, state: Mapping[str, int]) -> None:
        self._epochs.epoch = state["epoch"]

    def __iter__(self) -> Iterator[Any]:
        survive_fork()
        jobs = iter(self._epochs)
        if not self._workers:
            return map(self._make, jobs)
        ahead = Prefetcher(
            jobs,
            lambda job, _: self._make(job),
            self._workers,
            is_serial=self._method is None,
            on_start=Device(str(self._device or "cpu")).adopt_thread,
        )
        return iter(ahead)

    def __len__(self) -> int:
        """The number of batches in an epoch. For a subgraph method, that of the latest epoch."""
        survive_fork()
        return len(self._epochs)

    def _make(self, job: Job) -> Any:
        """The batch of a job, in the loader's format and on its device."""
        survive_fork()
        if self._method is None:
            seeds = self._inputs.seeds(job)
            sampler, arguments = self._neighbours, (seeds, job.rng)
        else:
            drawn = self._method.draw(job)
            if self._format == "bench":
                if not self._choice.is_built_in:  # a plug-in may reuse its arrays
                    drawn = deepcopy(drawn)
                return self._batches.make(drawn, self._hide_targets)
            sampler, seeds, arguments = self._method, drawn.seeds, (drawn,)  # type: ignore[assignment]
        samples = (
            sampler.layers(*arguments) if self._format == "dgl" else [sampler.hops(*arguments)]
        )
        if self._hide_targets:
            samples = [without_targets(self._user, sample, seeds) for sample in samples]
        form = self._as_dgl if self._format == "dgl" else self._as_pyg
        return _moved(form(samples, seeds, job), self._device)

    def _as_pyg(self, samples: list[Sample], seeds: Seeds, job: Job) -> Any:
        from bench.loaders.pyg_batches import as_pyg, label_links, label_nodes

        batch, input_ids = (
            as_pyg(self._user, samples[0], self._reader),
            batch_input_ids(self._inputs, job),
        )
        if seeds.ends is None:
            label_nodes(batch, self._user, seeds, input_ids)
        else:
            labels = (torch.arange(seeds.ends.shape[1]) < seeds.positives).float()
            ends = torch.from_numpy(self._user.places_by_type(seeds.nodes)[seeds.ends])
            label_links(batch, self._relation, input_ids, ends, labels, None)
        return batch

    def _as_dgl(self, samples: list[Sample], seeds: Seeds, job: Job) -> tuple[Any, ...]:
        from bench.loaders.dgl_batches import DglBatches

        batches = DglBatches(self._user, self._reader)
        blocks = batches.blocks(samples)
        inputs = blocks[0].srcdata["_ID"]
        if seeds.ends is None:
            return inputs, blocks[-1].dstdata["_ID"], blocks
        ends = self._user.places_by_type(seeds.nodes)[seeds.ends]
        ids = None if self._edge_ids is None else self._edge_ids[job.examples]
        graphs = [batches.pair_graph(samples[-1], self._relation, ends[:, : seeds.positives], ids)]
        if ends.shape[1] > seeds.positives:
            negatives = ends[:, seeds.positives :]
            graphs.append(batches.pair_graph(samples[-1], self._relation, negatives))
        return inputs, *graphs, blocks


def _split_arguments(choice: MethodChoice, given: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
    """Split keywords into the method's parameters and the loader's options.

    A name that both have goes to the method, but for `edges` that are not a number.
    """
    method_params, options = {}, {}
    for name, value in given.items():
        is_option = name in Loader.__init__.__kwdefaults__ or name in _SETTINGS  # type: ignore[operator]
        is_links = name == "edges" and not isinstance(value, Integral)
        if is_option and value is None:
            continue
        if is_option and (is_links or name not in choice.parameters):
            options[name] = value
            continue
        for other, names in _REPLACEMENTS.items():
            if name in names.split() and name not in choice.parameters:
                raise BadInput(f"bench.Loader has no `{name}`; use {other}")
        method_params[name] = value
    return method_params, options


def _check_combination(
    settings: Settings, format: str, nodes: Any, options: Mapping[str, Any]
) -> None:
    if settings.task == "node":
        for name in ("negatives", "hide_targets"):
            if name in options:
                raise BadInput(f"`{name}` is for links; give `edges` too")
    elif not (isinstance(nodes, str) and nodes == "train"):
        raise BadInput("give `nodes` or `edges`, and not both")
    elif isinstance(options["edges"], Integral):
        raise BadInput("`edges` should be pairs, ids, a mask or a name, and not a number")
    if not isinstance(negatives := options.get("negatives", 1), Integral) or negatives < 0:
        raise BadInput(f"negatives={negatives!r} should be a whole number, for each link")
    if settings.precompute != "off" and options.get("hide_targets"):
        raise BadInput("precompute='on' would keep the targets in the first layer; leave it out")
    if format != "bench" and (settings.precompute != "off" or settings.embeddings):
        name = "embeddings" if settings.embeddings else "precompute"
        raise BadInput(f"`{name}` is for bench.GNN; leave it out with format={format!r}")


def _moved(item: Any, device: torch.device | None) -> Any:
    if device is None:
        return item
    if isinstance(item, dict):
        return {key: _moved(part, device) for key, part in item.items()}
    if isinstance(item, tuple | list):
        return type(item)(_moved(part, device) for part in item)
    return item.to(device)
