"""Any of the harness's samplers, on a user's own edges.

A method sees one entry for each pair of nodes, and no self loop. Where it takes a pair, the batch
gets all the edges between the two, and a node that it draws neighbours for gets its self loops.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from bench.config.settings import Settings, parse_params
from bench.contract.capabilities import capabilities
from bench.contract.epoch import Workload, an_epoch_of
from bench.contract.method import Method, SubgraphMethod, WholeGraphMethod
from bench.contract.support import fit_method
from bench.contract.validate import Validator
from bench.errors import BadInput
from bench.graph.batch import Batch, Block
from bench.graph.graph import Graph, read_only
from bench.kernels.edges import number_nodes, transpose
from bench.kernels.multigraph import edges_behind
from bench.loaders.inputs import Inputs, Job, NodeInputs
from bench.loaders.sample import Edges, Sample, Seeds
from bench.loaders.threads import start_kernel_threads
from bench.loaders.user_graph import UserGraph, incoming
from bench.models.spec import ModelSpec, model_spec
from bench.plugins.origins import PluginEntry
from bench.plugins.registry import Registry, discover


class MethodChoice:
    """A method's class and capabilities, found by name. It refuses what no loader can serve."""

    def __init__(self, name: str, plugins: Sequence[str | Path]) -> None:
        self._arguments = name, plugins
        self._registry: Registry = discover(plugins)
        self._entry: PluginEntry = self._registry.select([name], "node")[0][0]
        self.name, self.method_class = name, self._entry.cls
        self.is_built_in = self._entry.is_built_in
        self.parameters = self.method_class.Params.model_fields
        self.draws_subgraphs = issubclass(self.method_class, SubgraphMethod)
        self.samples_ahead = capabilities(self.method_class).samples_ahead
        definers = [base for base in self.method_class.__mro__ if "for_batch_size" in vars(base)]
        self.takes_batch_size = definers != [SubgraphMethod]
        if (
            issubclass(self.method_class, WholeGraphMethod)
            or capabilities(self.method_class).own_forward
        ):
            raise BadInput(f"{name} has a forward pass of its own, so only bench.run can train it")
        if not self.method_class.follows_edges:
            raise BadInput(
                f"{name} joins nodes that have no edge, and a loader gives your own edges"
            )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return MethodChoice, self._arguments  # another process has yet to load a plug-in's file

    def parse(self, params: Mapping[str, Any]) -> Any:
        return parse_params(self.method_class.Params, params, f"{self.name}.")

    def model(self, settings: Settings) -> ModelSpec:
        plugin = self._registry.model(settings.model)
        return model_spec(settings, plugin.cls if plugin else None)._replace(reads_targets=True)


class DrawnBatch(NamedTuple):
    """A method's batch and its seeds, with their `rows` among its outputs and any loss weights."""

    batch: Batch
    seeds: Seeds
    rows: np.ndarray
    loss_weights: np.ndarray | None


@dataclass
class _LoaderWorkload(Workload):
    """The loader's inputs, which a method sees as its training nodes."""

    graph: Graph
    settings: Settings
    model: ModelSpec
    inputs: Inputs

    @cached_property
    def train_nodes(self) -> np.ndarray:
        nodes = self.inputs.nodes
        return read_only(nodes[np.sort(np.unique(nodes, return_index=True)[1])], np.int64)

    @property
    def num_examples(self) -> int:
        return len(self.inputs)


class MethodSampler:
    """Runs a method on a loader's inputs, and maps its batches back to the user's edges.

    `pairs` is the graph that the method sees; by default `pair_graph`, which has no features.
    """

    def __init__(
        self,
        user: UserGraph,
        choice: MethodChoice,
        params: Mapping[str, Any],
        settings: Settings,
        inputs: Inputs,
        pairs: Graph | None = None,
        device: torch.device = torch.device("cpu"),  # noqa: B008
        classes: int = 0,
    ) -> None:
        start_kernel_threads()
        self.name, self._user, self._choice, self._inputs = choice.name, user, choice, inputs
        self._given_params, self._given_settings, self._device, self._classes = (
            params,
            settings,
            device,
            classes,
        )
        self.graph = pairs or pair_graph(user, choice.model(settings).aggregation)
        self.plans_ahead = capabilities(choice.method_class).builds_in_parallel
        self._fit()
        self._stream: tuple[int, ...] | None = None

    def _fit(self) -> None:
        """Resolve the method's parameters and its `setup` for these inputs."""
        method_class, settings = self._choice.method_class, self._given_settings
        workload = _LoaderWorkload(self.graph, settings, self._choice.model(settings), self._inputs)
        params = self._choice.parse(self._given_params)
        if self._choice.draws_subgraphs and settings.batch_size:
            share = settings.batch_size / len(self._inputs)
            params = method_class.for_batch_size(params, self.graph, settings.batch_size, share)
        settings, self.params = fit_method(method_class, params, workload)
        self._workload = replace(workload, settings=settings)
        self.setup = self._workload.setup(self._classes, self._device)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what may be of a plug-in's classes. The same seed prepares it again."""
        dropped = ("method", "params", "setup", "_workload")
        return {key: value for key, value in vars(self).items() if key not in dropped}

    def __setstate__(self, state: dict[str, Any]) -> None:
        start_kernel_threads()
        vars(self).update(state, _stream=None)
        self._fit()
        if state["_stream"]:
            self.prepare(state["_stream"])

    def prepare(self, stream: tuple[int, ...]) -> None:
        """Construct and prepare the method, unless that was last done with the same `stream`."""
        if stream == self._stream:
            return
        self.method: Method = self._choice.method_class(self.graph, self.params, self.setup)
        if not self._choice.is_built_in:
            Validator().watch(self.method)
        self.method.prepare(np.random.default_rng(stream))
        self._stream = stream

    def start_epoch(self, rng: np.random.Generator) -> None:
        self.method.start_epoch(rng)

    def subgraph_jobs(self, rng: np.random.Generator) -> Iterator[Job]:
        """A job for each subgraph of an epoch that holds an input: a node, or a link's two ends."""
        method: Any = self.method
        drawn = method.node_sets(rng) if self.plans_ahead else method.subgraphs(rng)
        for subgraph in an_epoch_of(drawn, _nodes_of, self._workload):
            nodes = _nodes_of(subgraph)
            arcs = self._by_target.of(nodes)[0]
            if not isinstance(self._inputs, NodeInputs):
                arcs = arcs[np.isin(arcs[:, 0], nodes, kind="table")]
            if len(arcs):  # a copy, as a method may reuse its arrays
                yield Job(arcs[:, 1].astype(np.int64), rng.spawn(1)[0], deepcopy(subgraph))

    @cached_property
    def _by_target(self) -> Any:
        """The inputs grouped by target node, to find those inside a subgraph."""
        return incoming(self._inputs.ends[0], self._inputs.ends[1], self.graph.num_nodes)

    def draw(self, job: Job) -> DrawnBatch:
        method: Any = self.method
        if job.subgraph is None:
            seeds = self._inputs.seeds(job)
            nodes = seeds.nodes.astype(np.int32)
            distinct = number_nodes(seeds.nodes[:0], nodes, self.graph._scratch.local)
            batch, rows = method.sample(distinct, job.rng), nodes.astype(np.int64)
        else:
            batch = method.subgraph_on(job.subgraph) if self.plans_ahead else job.subgraph
            seeds, order = self._inputs.seeds(job, batch.outputs), np.argsort(batch.outputs)
            rows = order[np.searchsorted(batch.outputs[order], seeds.nodes)]
        if batch.node_weights is None or seeds.ends is not None:
            return DrawnBatch(batch, seeds, rows, None)
        weights = batch.node_weights[rows] * (1 if job.loss_factors is None else job.loss_factors)
        return DrawnBatch(batch, seeds, rows, weights.astype(np.float32))

    def hops(self, drawn: DrawnBatch) -> Sample:
        """The batch in PyG's form: one graph for all layers, numbered hop by hop.

        A node has the neighbours that it drew where it was first reached. In a subgraph, what the
        seeds do not reach follows as a last hop.
        """
        blocks, places, done = drawn.batch.blocks, drawn.rows, 0
        local, counts, hops = _numbering_scratch(drawn.batch), [len(places)], []
        corrections = self._corrections(blocks)
        by_hop = [*reversed(blocks)]
        if self._choice.draws_subgraphs:
            by_hop.append(blocks[0])
        for hop, block in enumerate(by_hop):
            known = len(places)
            if hop == len(blocks):
                rest = np.setdiff1d(np.arange(len(block.targets)), places)
                places = np.concatenate([places, rest])
            hops.append(self.edges_of(block, places[done:], corrections[id(block)]))
            hops[-1].ends[1] += done
            done, places = len(places), number_nodes(places, hops[-1].ends[0], local)
            counts.append(len(places) - known)
        return self._by_type(blocks[0].sources[places], counts, hops, drawn.loss_weights)

    def layers(self, drawn: DrawnBatch) -> list[Sample]:
        """The batch in DGL's form, input layer first, with only what the seeds depend on."""
        layers: list[Sample] = []
        wanted, local, weights = drawn.rows, _numbering_scratch(drawn.batch), drawn.loss_weights
        corrections = self._corrections(drawn.batch.blocks)
        for block in reversed(drawn.batch.blocks):
            edges = self.edges_of(block, wanted, corrections[id(block)])
            places = number_nodes(wanted, edges.ends[0], local)
            counts = [len(wanted), len(places) - len(wanted)]
            layers.insert(0, self._by_type(block.sources[places], counts, [edges], weights))
            wanted, weights = places, None
        return layers

    def _corrections(self, blocks: Sequence[Block]) -> dict[int, np.ndarray]:
        distinct = {id(block): block for block in blocks}
        return {key: block.correction(self.graph) for key, block in distinct.items()}

    def edges_of(self, block: Block, rows: np.ndarray, corrections: np.ndarray) -> Edges:
        """The user's edges behind some rows of a block. Positions run through all relations."""
        parts = (rows, np.int64), (block.sources, np.int64), (block.indptr, np.int64)
        arrays = [read_only(*part) for part in (*parts, (block.indices, np.int32))]
        found = edges_behind(*self._user.all_incoming, *arrays)
        correction = np.append(corrections, 1).astype(np.float32)[found[3]]
        return Edges(found[:2].astype(np.int32), found[2], correction)

    def _by_type(
        self, nodes: np.ndarray, counts: list[int], hops: list[Edges], weights: np.ndarray | None
    ) -> Sample:
        """A `Sample` from global ids and positions, split by type of node and by relation."""
        user = self._user
        types, places = user.by_type(nodes), user.places_by_type(nodes).astype(np.int32)
        hop_of = np.repeat(np.arange(len(counts)), counts)
        sample = Sample(
            {
                node_type: nodes[index] - user.first_id[node_type]
                for node_type, index in types.items()
            },
            {k: np.bincount(hop_of[i], minlength=len(counts)).tolist() for k, i in types.items()},
            {},
        )
        first = 0
        for key, relation in user.relations.items():
            sample.edges[key], end = hops, first + len(relation.sources)
            if user.has_types:
                parts = (
                    hop.where((hop.positions >= first) & (hop.positions < end)) for hop in hops
                )
                sample.edges[key] = [
                    Edges(places[part.ends], part.positions - first, part.correction)
                    for part in parts
                ]
            first = end
        if weights is not None:
            seeds = user.by_type(nodes[: counts[0]])
            sample.loss_weights = {node_type: weights[index] for node_type, index in seeds.items()}
        return sample


def _nodes_of(subgraph: Any) -> np.ndarray:
    return subgraph.outputs if isinstance(subgraph, Batch) else subgraph


def _numbering_scratch(batch: Batch) -> np.ndarray:
    return np.full(len(batch.blocks[0].sources), -1, np.int32)


def pair_graph(user: UserGraph, aggregation: str) -> Graph:
    """A `Graph` with one entry for each ordered pair of nodes that the user's edges join.

    It has no self loops and no features.
    """
    (starts, arcs), count = user.all_incoming, user.num_nodes
    sources, targets = arcs[:, 0], np.repeat(np.arange(count, dtype=np.int32), np.diff(starts))
    kept = sources != targets
    kept[1:] &= (sources[1:] != sources[:-1]) | (targets[1:] != targets[:-1])
    indices = sources[kept].astype(np.int32)
    indptr = np.searchsorted(targets[kept], np.arange(count + 1, dtype=np.int32))
    transposed = transpose(indptr, indices, indices, count)
    is_symmetric = np.array_equal(transposed[0], indptr) and np.array_equal(transposed[1], indices)
    no_features = np.empty((count, 0), np.float32)
    return Graph(indptr, indices, no_features, aggregation, directed=not is_symmetric)
