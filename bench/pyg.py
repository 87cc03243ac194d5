"""PyG's `NeighborLoader` and `LinkNeighborLoader`, on our samplers: only the import changes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import loader
from torch_geometric.sampler import NegativeSampling

from bench.errors import BadInput
from bench.loaders.inputs import (
    Candidates,
    Job,
    LinkInputs,
    NodeInputs,
    RandomPairs,
    chosen_ids,
    global_pairs,
)
from bench.loaders.pyg_batches import label_links, label_nodes
from bench.loaders.pyg_loader import PygLoader
from bench.loaders.sample import Seeds
from bench.loaders.user_graph import EdgeType, store_of, to_numpy

__all__ = ["LinkNeighborLoader", "NeighborLoader"]


class NeighborLoader(PygLoader, loader.NeighborLoader):
    """`torch_geometric.loader.NeighborLoader`, with its arguments and its batches.

    Args:
        method: A sampler's name. Its own parameters follow as keywords.
        plugins: As for `bench.run`.
        use_ddp: Whether the ranks of a DDP run divide the work. By default, if it shuffles.
        kwargs: Those of `torch.utils.data.DataLoader`.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        *,
        input_id: Tensor | None = None,
        method: str = "graphsage",
        plugins: Sequence[str | Path] = (),
        use_ddp: bool | None = None,
        **kwargs: Any,
    ) -> None:
        self._read_graph(locals())
        if input_time is not None and time_attr is None:
            raise BadInput(
                "'input_time' and 'time_attr' are conflicting: the first needs the second"
            )
        graph, node_type, given = self._graph, None, input_nodes
        if graph.has_types:
            node_type, given = (
                (given, None) if isinstance(given, str) else _type_and_values(given, "input_nodes")
            )
            node_type = graph.node_type(node_type)
        ids, is_mask = chosen_ids("`input_nodes`", given, graph.sizes[node_type])
        input_ids = _checked_length("input_id", input_id, len(ids))
        if input_ids is not None:
            input_ids = to_numpy(input_ids)
        elif is_mask:
            input_ids = ids
        self._times = times = _checked_length("input_time", input_time, len(ids))
        if time_attr is not None and times is None:
            if node_type not in self._node_times:
                raise BadInput(f"the seeds have no {time_attr!r} of their own; give `input_time`")
            times = self._node_times[node_type][ids]
        self._node_type = node_type
        self._start(
            NodeInputs(ids + graph.first_id[node_type], input_ids, _as_times(times)), kwargs
        )

    @property
    def node_sampler(self) -> Any:
        """A stand-in for PyG's sampler, with the `num_neighbors` that its `inference` reads."""
        if self._draws_subgraphs:
            raise BadInput(f"method={self.method!r} does not give every node in turn")
        return SimpleNamespace(num_neighbors=self.num_neighbors)

    def _metadata(self, job: Job, seeds: Seeds, input_ids: Tensor) -> tuple[Any, ...]:
        return input_ids, None if self._times is None else self._times[torch.tensor(job.examples)]

    def _label(self, batch: Any, seeds: Seeds, metadata: tuple[Any, ...]) -> None:
        label_nodes(batch, self._graph, seeds, metadata[0])
        store_of(batch, self._node_type)["seed_time"] = metadata[1]


class LinkNeighborLoader(PygLoader, loader.LinkNeighborLoader):
    """`torch_geometric.loader.LinkNeighborLoader`, with its arguments and its batches.

    Args:
        hide_targets: Whether a batch's links are kept out of its messages, in both directions.
        method, plugins, use_ddp, kwargs: As for `NeighborLoader`.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Tensor | None = None,
        edge_label_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        *,
        input_id: Tensor | None = None,
        hide_targets: bool = False,
        method: str = "graphsage",
        plugins: Sequence[str | Path] = (),
        use_ddp: bool | None = None,
        **kwargs: Any,
    ) -> None:
        self._read_graph(locals())
        if (edge_label_time is None) != (time_attr is None):
            raise BadInput(
                "Received conflicting 'edge_label_time' and 'time_attr': give both, or neither"
            )
        self._relation, ends = self._links(edge_label_index)
        if neg_sampling_ratio:
            neg_sampling = NegativeSampling("binary", neg_sampling_ratio)
        self.neg_sampling = strategy = NegativeSampling.cast(neg_sampling)
        count, self._triplets = ends.shape[1], strategy is not None and strategy.is_triplet()
        self._labels = labels = _checked_length("edge_label", edge_label, count)
        if self._triplets and labels is not None:
            raise BadInput("'edge_label' needs to be undefined with triplets, which have no labels")
        if strategy is not None and labels is not None and count and labels.min() == 0:
            self._labels = labels + 1  # as in PyG, 0 is kept for the negatives
        self._times = _checked_length("edge_label_time", edge_label_time, count)
        input_ids = _checked_length("input_id", input_id, count)
        inputs = LinkInputs(
            ends,
            None if strategy is None else self._negatives(strategy),
            None if input_ids is None else to_numpy(input_ids),
            _as_times(self._times),
            disjoint or time_attr is not None,
            self._triplets,
        )
        self._start(inputs, kwargs)

    def _links(self, given: Any) -> tuple[EdgeType, np.ndarray]:
        """The relation that `edge_label_index` names, and its links as two rows of global ids."""
        graph, key = self._graph, None
        if graph.has_types:
            is_name = isinstance(given, str) or (
                isinstance(given, tuple | list) and all(isinstance(part, str) for part in given)
            )
            name, given = (given, None) if is_name else _type_and_values(given, "edge_label_index")
            key = graph.edge_type(name)
        if given is None:
            if key not in graph.relations:
                raise BadInput(f"the relation {key} has no edges; give its `edge_label_index`")
            given = graph.relations[key][2:4]
        end_types = key[::2] if key else (None, None)
        return key, global_pairs(graph, "`edge_label_index`", given, end_types)

    def _negatives(self, strategy: Any) -> RandomPairs:
        graph, sides = self._graph, []
        end_types = self._relation[::2] if self._relation else (None, None)
        for node_type, name in zip(end_types, ("src_weight", "dst_weight"), strict=True):
            count, weights = (
                graph.sizes[node_type],
                getattr(strategy, name, getattr(strategy, "weight", None)),
            )
            if (weights := _checked_length(name, weights, count)) is not None:
                if not (weights.isfinite().all() and weights.min() >= 0 and weights.max() > 0):
                    raise BadInput(f"`{name}` should be finite, not negative and not all zeros")
                weights = to_numpy(weights)
            nodes = np.arange(count) + graph.first_id[node_type]
            sides.append(Candidates(nodes, weights, self._node_times.get(node_type)))
        return RandomPairs(strategy.amount, None if self._triplets else sides[0], sides[1])

    def _metadata(self, job: Job, seeds: Seeds, input_ids: Tensor) -> tuple[Any, ...]:
        ends = torch.from_numpy(self._graph.places_by_type(seeds.nodes)[seeds.ends])
        examples, count, total = torch.tensor(job.examples), seeds.positives, ends.shape[1]
        times = None if self._times is None else self._times[examples]
        if self._triplets:
            negatives = ends[1, count:].view(-1, count).t().contiguous().squeeze(-1)
            return input_ids, ends[0, :count], ends[1, :count], negatives, times
        labels = None if self._labels is None else self._labels[examples]
        if total > count:
            labels = torch.ones(count) if labels is None else labels
            labels = torch.cat([labels, labels.new_zeros(total - count, *labels.shape[1:])])
        return (
            input_ids,
            ends,
            labels,
            None if times is None else times[torch.arange(total) % count],
        )

    def _label(self, batch: Any, seeds: Seeds, metadata: tuple[Any, ...]) -> None:
        key = self._relation
        if not self._triplets:
            label_links(batch, key, *metadata)
            return
        label_links(batch, key, metadata[0], None, None, None)
        source, target = (
            store_of(batch, node_type) for node_type in (key[::2] if key else (None, None))
        )
        source["src_index"], target["dst_pos_index"], target["dst_neg_index"] = metadata[1:4]
        source["seed_time"] = target["seed_time"] = metadata[4]


def _type_and_values(given: Any, what: str) -> tuple[Any, Any]:
    if not (
        isinstance(given, tuple | list)
        and len(given) == 2
        and isinstance(given[0], str | tuple | list)
    ):
        raise BadInput(f"for a HeteroData, `{what}` is a type, or a pair of a type and its values")
    return given[0], given[1]


def _checked_length(what: str, values: Any, count: int) -> Any:
    """`values` as a tensor on the host, which must have `count` rows. None stays None."""
    if values is None:
        return None
    values = torch.as_tensor(values).cpu()
    if values.shape[:1] != (count,):
        raise BadInput(f"`{what}` has the shape {tuple(values.shape)}, and {count:,} are needed")
    return values


def _as_times(values: Any) -> np.ndarray | None:
    if values is None:
        return None
    times = to_numpy(values).reshape(len(values))
    if (times != times).any():
        raise BadInput("a seed's time is not a number")
    return times
