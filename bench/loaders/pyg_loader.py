"""What the loaders of `bench.pyg` share: PyG's options of sampling, and torch's `DataLoader`."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NumNeighbors

from bench.errors import BadInput, unknown
from bench.loaders.epochs import Epochs, cut_batches
from bench.loaders.inputs import Inputs, Job, batch_input_ids
from bench.loaders.neighbours import NeighbourSampler
from bench.loaders.pyg_batches import as_output, as_pyg, from_output
from bench.loaders.ranks import Team
from bench.loaders.sample import Edges, Sample, Seeds, without_targets
from bench.loaders.tables import RowReader
from bench.loaders.threads import survive_fork
from bench.loaders.user_graph import from_library, incoming, store_of, to_numpy
from bench.loading.prefetch import Prefetcher, ring_size

_TORCH_OPTIONS = set(inspect.signature(DataLoader.__init__).parameters) - {"self"}
_SUBGRAPH_TYPES = ("directional", "bidirectional", "induced")
# Options that need worker processes. Without any of them, workers are threads, which are faster.
_PROCESS_OPTIONS = (
    *("transform", "transform_sampler_output"),
    *("worker_init_fn", "multiprocessing_context", "timeout"),
)


@dataclass
class _InputPlaces(Sequence[int]):
    """The loader's `dataset`: the inputs' places. It passes a whole job on to `collate_fn`.

    It holds the method's `params`, as Lightning rebuilds a loader from its named arguments and its
    dataset alone.
    """

    size: int
    params: dict[str, Any]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, place: Any) -> Any:
        return range(self.size)[place]

    def __getitems__(self, job: Any) -> Any:
        return job


@dataclass
class _JobSampler:
    """Yields jobs in place of torch's batch sampler. It is lazy, as torch starts it twice."""

    loader: "PygLoader"

    def __iter__(self) -> Iterator[Job]:
        yield from self.loader._jobs()


class PygLoader(DataLoader):
    """The base of both loaders. A subclass's constructor calls `_read_graph` and then `_start`.

    Each argument becomes an attribute. A subclass also derives from its namesake in PyG, as PyG's
    models check for that.
    """

    _get_iterator = DataLoader._get_iterator  # PyG's would filter each batch again
    hide_targets = False
    data: Any
    num_neighbors: Any
    time_attr: str | None
    weight_attr: str | None
    transform: Any
    transform_sampler_output: Any
    filter_per_worker: bool | None
    method: str

    def _metadata(self, job: Job, seeds: Seeds, input_ids: Tensor) -> tuple[Any, ...]:
        """A batch's `metadata`, as PyG's `SamplerOutput` holds it."""
        raise NotImplementedError

    def _label(self, batch: Any, seeds: Seeds, metadata: tuple[Any, ...]) -> None:
        """Write `metadata` into the batch, under PyG's names."""
        raise NotImplementedError

    def _read_graph(self, arguments: Mapping[str, Any]) -> None:
        """Keep and check the constructor's arguments, and read the graph and its times."""
        survive_fork()
        self._given = given = {k: v for k, v in arguments.items() if k not in ("self", "kwargs")}
        self.__dict__.update(given)
        if not isinstance(self.data, Data | HeteroData):
            raise BadInput(
                f"`data` should be a Data or a HeteroData, not a {type(self.data).__name__}; "
                "a FeatureStore is not supported, and bench.Loader takes other graphs"
            )
        if given["neighbor_sampler"] is not None:
            raise BadInput("`neighbor_sampler` is not supported; choose a sampler with `method`")
        subgraph_type = getattr(given["subgraph_type"], "value", given["subgraph_type"])
        self._subgraph_type = subgraph_type = subgraph_type if given["directed"] else "induced"
        if subgraph_type not in _SUBGRAPH_TYPES:
            raise unknown("subgraph_type", str(subgraph_type), _SUBGRAPH_TYPES)
        if given["temporal_strategy"] not in ("uniform", "last"):
            raise unknown("temporal_strategy", str(given["temporal_strategy"]), ("uniform", "last"))
        if subgraph_type == "induced" and (given["disjoint"] or self.time_attr is not None):
            name = "disjoint" if given["disjoint"] else "time_attr"
            raise BadInput(f"'{name}' sampling not supported with subgraph_type='induced'")
        self._graph = graph = from_library(self.data)
        self._node_times = self._attribute("time_attr", graph.sizes, graph.node_tables)
        self._edge_times = self._attribute("time_attr", graph.relations, graph.edge_tables)
        if self.time_attr is not None and bool(self._node_times) == bool(self._edge_times):
            fault = "holds both node-level and" if self._node_times else "is neither node-level nor"
            raise BadInput(f"time_attr={self.time_attr!r} {fault} edge-level")

    def _attribute(self, option: str, keys: Any, tables_of: Any) -> dict[Any, np.ndarray]:
        """The values that an option names, for each type or relation that has them."""
        name, by_key = self._given[option], {}
        if name is None:
            return {}
        for key in keys:
            if name in tables_of(key):
                values = to_numpy(store_of(self.data, key)[name])
                if values.size != len(values) or (values != values).any():
                    raise BadInput(f"{option}={name!r} should be one number for each node or edge")
                by_key[key] = values.reshape(len(values))
            elif key is not None and name in store_of(self.data, key):
                raise BadInput(f"{option}={name!r} has the wrong length in {key}")
        return by_key

    def _start(self, inputs: Inputs, kwargs: Mapping[str, Any]) -> None:
        """Set up torch's `DataLoader` and the sampler. `kwargs` are torch's or the method's."""
        options = {name: value for name, value in kwargs.items() if name in _TORCH_OPTIONS}
        params = {name: value for name, value in kwargs.items() if name not in _TORCH_OPTIONS}
        params = getattr(options.pop("dataset", None), "params", {}) | params
        collate_fn = options.pop("collate_fn", None)
        if collate_fn is not None and not isinstance(
            getattr(collate_fn, "__self__", None), PygLoader
        ):
            raise BadInput("`collate_fn` is not supported; change a batch with `transform`")
        if options.get("batch_size", 1) is None:
            raise BadInput("batch_size=None is not supported; give a number, or a `batch_sampler`")
        dataset: Any = _InputPlaces(len(inputs), params)
        DataLoader.__init__(self, dataset, collate_fn=self.collate_fn, **options)
        self._inputs, self._method, self._draws_subgraphs = inputs, None, False
        fanouts, depth = self._fanouts()
        if self.method == "graphsage":
            if params:
                name, known = next(iter(params)), {*self._given, *_TORCH_OPTIONS}
                raise BadInput(f"{unknown('argument', name, known)}; `{name}` is not supported")
            self._neighbours = self._neighbour_sampler(fanouts, depth)
        else:
            self._method = self._method_sampler(fanouts, depth, params, options)
        pins = self.pin_memory and torch.cuda.is_available()
        self._reader = RowReader(ring_size(self.num_workers, self.prefetch_factor or 1), pins)
        self._epochs = self._make_epochs(options)

    def _fanouts(self) -> tuple[dict[Any, list[int]], int]:
        """`num_neighbors` as a list for each relation, and the number of hops."""
        given = self.num_neighbors
        values = given.values if isinstance(given, NumNeighbors) else given
        if isinstance(values, Mapping) and not self._graph.has_types:
            raise BadInput("`num_neighbors` should be a list, as the graph has no types")
        if not isinstance(values, Mapping):
            fanouts = [int(count) for count in values]
            return dict.fromkeys(self._graph.relations, fanouts), len(fanouts)
        counts = (
            NumNeighbors(given.values, given.default)
            if given is not values
            else NumNeighbors(given)
        )
        return counts.get_values(self.data.edge_types), counts.num_hops

    def _neighbour_sampler(self, fanouts: Mapping[Any, list[int]], depth: int) -> NeighbourSampler:
        graph, given = self._graph, self._given
        weights = self._attribute("weight_attr", graph.relations, graph.edge_tables)
        if self.weight_attr is not None and not graph.has_types and not weights:
            # With as many edges as nodes, the weights may have been taken for a table of nodes.
            values = self.data.stores[0].get(self.weight_attr, ())
            weights = (
                {None: to_numpy(values).ravel()} if len(values) == graph.num_edges[None] else {}
            )
        if self.weight_attr is not None and not weights:
            raise BadInput(f"weight_attr={self.weight_attr!r} names no attribute of the edges")
        times = self._edge_times or {
            key: self._node_times[relation.source][relation.sources]
            for key, relation in graph.relations.items()
            if relation.source in self._node_times
        }
        disjoint = given["disjoint"] or self.time_attr is not None
        latest = given["temporal_strategy"] == "last"
        return NeighbourSampler(
            graph, fanouts, depth, bool(given["replace"]), disjoint, times, latest, weights
        )

    def _method_sampler(
        self,
        fanouts: Mapping[Any, list[int]],
        depth: int,
        params: Mapping[str, Any],
        options: Mapping[str, Any],
    ) -> Any:
        # Imported late, so that GraphSAGE starts without the rest of the harness.
        from bench.config.settings import Settings, parse_params
        from bench.loaders.methods import MethodChoice, MethodSampler

        choice = MethodChoice(self.method, self._given["plugins"])
        self._draws_subgraphs = choice.draws_subgraphs
        refused = [k for k in ("replace", "disjoint", "time_attr", "weight_attr") if self._given[k]]
        if len({tuple(counts) for counts in fanouts.values()}) > 1:
            refused.append("num_neighbors for each relation")
        allows_workers = choice.is_built_in or (choice.samples_ahead and not self._needs_processes)
        if self.num_workers and not allows_workers:
            refused.append("num_workers")
        if choice.draws_subgraphs:
            if "batch_size" in options and not choice.takes_batch_size:
                refused.append("batch_size")
            if options.get("batch_sampler") is not None:
                refused.append("batch_sampler")
            if not isinstance(options.get("sampler"), DistributedSampler | None):
                refused.append("sampler")
        if refused:
            raise BadInput(
                f"`{refused[0]}` is not supported with method={self.method!r}; 'graphsage' has it"
            )
        if "fanouts" in choice.parameters:
            if "fanouts" in params:
                raise BadInput("`fanouts` are given as `num_neighbors`, which start at the seeds")
            counts = next(iter(fanouts.values()), [-1] * depth)
            params = {
                **params,
                "fanouts": [self._graph.num_nodes if k < 0 else k for k in counts[::-1]],
            }
        if len(self._inputs) == 0:
            raise BadInput(f"method={self.method!r} needs at least one node or link")
        chosen = {"model": "sage", "depth": depth, "precompute": "off"}
        chosen["task"] = "node" if "input_nodes" in self._given else "link"
        chosen["batch_size"] = options.get("batch_size", None if choice.draws_subgraphs else 1)
        settings = parse_params(Settings, chosen)
        return MethodSampler(self._graph, choice, params, settings, self._inputs)

    def _make_epochs(self, options: Mapping[str, Any]) -> Epochs:
        use_ddp, sampler = self._given["use_ddp"], options.get("sampler")
        if sampler is not None or options.get("batch_sampler") is not None:
            if use_ddp:
                raise BadInput("`use_ddp` cannot go with a `sampler`, which then divides the work")
            use_ddp = False
        # Hash the state: a draw would give a model other initial weights than with PyG's loader.
        state = (self.generator or torch.default_generator).get_state().numpy()
        seed = int.from_bytes(hashlib.sha256(state.tobytes()).digest()[:8])
        size = None if self._draws_subgraphs else self.batch_size or 1
        shuffle = bool(options.get("shuffle"))
        epochs = Epochs(self._inputs, self._method, size, shuffle, self.drop_last, seed, use_ddp)
        if self._draws_subgraphs and sampler is not None:
            counts = [len(self._inputs)] * sampler.num_replicas
            epochs.given_team = Team(sampler.rank, counts, True, sampler.seed)
        return epochs

    @property
    def _needs_processes(self) -> bool:
        return any(getattr(self, name) not in (None, 0) for name in _PROCESS_OPTIONS)

    @property
    def _uses_epochs(self) -> bool:
        """Whether the jobs come from `Epochs`, and not from torch's batch sampler."""
        return self._draws_subgraphs or self._epochs.team is not None

    @property
    def _index_sampler(self) -> Any:
        return _JobSampler(self)

    def _jobs(self) -> Iterator[Job]:
        if self._uses_epochs:
            yield from self._epochs
            return
        batches: Any = self.batch_sampler
        if type(self.sampler) is DistributedSampler and self.batch_size and not self.drop_last:
            # It repeats inputs to even out the ranks. Drop the repeats, and cut shorter batches.
            num_distinct = len(
                range(self.sampler.rank, len(self._inputs), self.sampler.num_replicas)
            )
            if num_distinct >= len(batches):
                batches = cut_batches(
                    np.array(list(self.sampler)[:num_distinct]), len(batches), self.batch_size
                )
        rng = None
        for places in batches:
            if rng is None:  # after the sampler's own draw, so that its order is PyG's
                rng = self._new_stream()
                if self._method:
                    self._method.start_epoch(rng)
            yield Job(np.asarray(places, np.int64), rng.spawn(1)[0])

    def _new_stream(self) -> np.random.Generator:
        return np.random.default_rng(int(torch.randint(1 << 62, (), generator=self.generator)))

    def __len__(self) -> int:
        survive_fork()
        return len(self._epochs if self._uses_epochs else self.batch_sampler)  # type: ignore[arg-type]

    def __iter__(self) -> Any:
        survive_fork()
        self._epochs.prepare()
        if self.num_workers == 0:
            return super().__iter__()
        if self._needs_processes:
            if self._method is None and len(self._inputs):  # load the kernels before the fork
                self._draw(Job(np.zeros(1, np.int64), np.random.default_rng(0)))
            batches = super().__iter__()
        else:
            torch.empty((), dtype=torch.int64).random_(generator=self.generator)  # as torch does
            is_serial, ahead = self._method is None, self.prefetch_factor or 1
            batches = iter(  # type: ignore[assignment]
                Prefetcher(self._jobs(), self._work, self.num_workers, is_serial, ahead)
            )
        return map(self.filter_fn, batches) if self._filters_in_main else batches

    def __call__(self, index: Any) -> Any:
        """The batch of those places among the inputs."""
        out = self.collate_fn(index)
        return self.filter_fn(out) if self._filters_in_main else out

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    @cached_property
    def _filters_in_main(self) -> bool:
        """Whether `filter_fn` reads the rows in the loop's own thread, and not in a worker.

        By default it does so only for data on a GPU, which a worker process cannot use.
        """
        if self.num_workers == 0 or self.filter_per_worker is not None:
            return self.num_workers > 0 and not self.filter_per_worker
        return self._needs_processes and self.data.is_cuda

    def _work(self, job: Job, slot: int) -> Any:
        return self.collate_fn(job)

    def collate_fn(self, index: Any) -> Any:
        survive_fork()
        if not isinstance(index, Job):
            if self._draws_subgraphs:
                raise BadInput(f"method={self.method!r} chooses a batch's nodes itself")
            self._epochs.prepare()
            index = Job(to_numpy(index).astype(np.int64).reshape(-1), self._new_stream())
        drawn = self._draw(index)
        return drawn if self._filters_in_main else self.filter_fn(drawn)

    def _draw(self, job: Job) -> tuple[Sample, Seeds, tuple[Any, ...]]:
        if self._method is None:
            seeds = self._inputs.seeds(job)
            sample = self._neighbours.hops(seeds, job.rng)
        else:
            drawn = self._method.draw(job)
            seeds, sample = drawn.seeds, self._method.hops(drawn)
        if self._subgraph_type == "induced":
            sample = self._induced(sample)
        if self.hide_targets:
            sample = without_targets(self._graph, sample, seeds)
        return sample, seeds, self._metadata(job, seeds, batch_input_ids(self._inputs, job))

    def filter_fn(self, drawn: Any) -> Any:
        """Turn what `_draw` returned into a batch: read its rows, and apply the transforms."""
        sample, seeds, metadata = drawn
        graph, by_hop = self._graph, self._subgraph_type == "directional"
        if self._subgraph_type == "bidirectional" or self.transform_sampler_output:
            out = as_output(graph, sample, metadata, by_hop)
            out = out.to_bidirectional() if self._subgraph_type == "bidirectional" else out
            out = self.transform_sampler_output(out) if self.transform_sampler_output else out
            sample, by_hop = from_output(graph, out, sample)
            metadata = out.metadata
        batch = as_pyg(graph, sample, self._reader, by_hop)
        self._label(batch, seeds, metadata)
        batch = batch if self.transform is None else self.transform(batch)
        return self._reader.pin(batch)

    @cached_property
    def _incoming(self) -> dict[Any, Any]:
        return {
            key: incoming(relation.sources, relation.targets, self._graph.sizes[relation.target])
            for key, relation in self._graph.relations.items()
        }

    def _induced(self, sample: Sample) -> Sample:
        """The sample with every edge among its nodes."""
        places = {
            node_type: np.full(size, -1, np.int32) for node_type, size in self._graph.sizes.items()
        }
        for node_type, nodes in sample.nodes.items():
            places[node_type][nodes[::-1]] = np.arange(len(nodes))[::-1]  # of repeats, the first
        edges = {}
        for key, relation in self._graph.relations.items():
            arcs, targets = self._incoming[key].of(sample.nodes[relation.target])
            sources = places[relation.source][arcs[:, 0]]
            edges[key] = [Edges(np.stack([sources, targets]), arcs[:, 1]).where(sources >= 0)]
        return replace(sample, edges=edges)
