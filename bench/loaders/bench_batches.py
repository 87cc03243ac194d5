"""A method's batch as the harness's own models take it, with the user's edges beside the blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from bench.graph.batch import Block
from bench.graph.features import Features
from bench.graph.graph import Graph
from bench.kernels.edge_weights import renormalised
from bench.loaders.methods import DrawnBatch, MethodSampler
from bench.loaders.sample import hidden_pairs
from bench.loaders.tables import FloatTable, RowReader
from bench.loaders.user_graph import UserGraph, is_among, pair_keys
from bench.loading.device import Device
from bench.loading.loader import BatchLoader, DeviceBatch


class LoaderBatch(DeviceBatch):
    """A `DeviceBatch` that also has `edges`."""

    _find_edges: Callable[[], list[dict[Any, Any]]]

    @cached_property
    def edges(self) -> list[dict[Any, Any]]:
        """For each block, the user's `edge_index`, `e_id`, `correction` and tables of edges.

        In a graph with types, there is such a dict for each relation.
        """
        return self._find_edges()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"edges": self.edges, "_find_edges": None}


@dataclass
class _LazyFeatures:
    """A stand-in for `Features` that reads only a batch's rows of the user's table."""

    table: FloatTable
    reader: RowReader

    def load(self, ids: np.ndarray, device: Device) -> torch.Tensor:
        return device.move(self.reader.rows("features", self.table, np.array(ids, np.int64)))


class BenchBatches:
    """Finishes and loads a method's batches as a run does, for the format `"bench"`."""

    def __init__(
        self, user: UserGraph, sampler: MethodSampler, table: FloatTable, reader: RowReader
    ) -> None:
        self._user, self._sampler, self._reader = user, sampler, reader
        setup = sampler.setup
        self._is_px = setup.settings.precompute == "on"
        self._features: Any = (
            Features.of(setup.compact_inputs) if self._is_px else _LazyFeatures(table, reader)
        )

    def make(self, drawn: DrawnBatch, hide_targets: bool) -> LoaderBatch:
        (batch, seeds, rows, weights), graph = drawn, self._sampler.graph
        if hide_targets:
            hidden = np.sort(pair_keys(*hidden_pairs(seeds)))
            distinct = {id(block): block for block in batch.blocks}
            kept = {key: _without_pairs(graph, block, hidden) for key, block in distinct.items()}
            batch = replace(batch, blocks=[kept[id(block)] for block in batch.blocks])
        device = Device(str(self._sampler.setup.device), reuse_buffers=False)
        loader = BatchLoader(graph, self._features, device, self._is_px)
        loader.needs_transpose = lambda batch, index: True
        loader.finish(batch)
        loaded = LoaderBatch(**vars(loader.load(batch)))
        extras = {"rows": rows} if weights is None else {"rows": rows, "loss_weight": weights}
        if seeds.ends is not None:
            labels = (np.arange(seeds.ends.shape[1]) < seeds.positives).astype(np.float32)
            extras |= {"edge_label_index": rows[seeds.ends], "edge_label": labels}
        loaded.extras |= {name: device.copy(array) for name, array in extras.items()}
        loaded._find_edges = lambda: [self._edges_of(block) for block in batch.blocks]
        return loaded

    def _edges_of(self, block: Block) -> dict[Any, Any]:
        """The user's edges behind a block, as an item of `LoaderBatch.edges`."""
        user, sampler, by_relation, first = self._user, self._sampler, {}, 0
        rows = np.arange(len(block.targets))
        edges = sampler.edges_of(block, rows, block.correction(sampler.graph))
        for key, relation in user.relations.items():
            end = first + len(relation.sources)
            selected = edges.where((edges.positions >= first) & (edges.positions < end))
            ids, first = relation.user_ids(selected.positions - first).astype(np.int64), end
            parts = {
                name: self._reader.rows((key, name), table, ids, user.axis_of(name, table))
                for name, table in user.edge_tables(key).items()
            }
            parts = {"e_id": torch.from_numpy(ids)} | parts
            parts["edge_index"] = torch.from_numpy(selected.ends).to(user.id_type)
            parts["correction"] = torch.from_numpy(selected.correction)
            by_relation[key] = {
                name: part.to(sampler.setup.device) if isinstance(part, torch.Tensor) else part
                for name, part in parts.items()
            }
        return by_relation if user.has_types else by_relation[None]


def _without_pairs(graph: Graph, block: Block, hidden: np.ndarray) -> Block:
    """The block without the entries whose pair keys are in the sorted `hidden`.

    Self loops stay. A mean is taken over the entries that are left, or a row's sum would reveal
    that some were hidden.
    """
    sources, targets = block.sources[block.indices], block.per_entry(block.targets)
    kept = ~is_among(pair_keys(sources, targets), hidden) | (sources == targets)
    rest = replace(
        block,
        indptr=np.append(0, np.cumsum(kept))[block.indptr],
        indices=block.indices[kept],
        weights=block.weights[kept],
        edge_ids=None if block.edge_ids is None else block.edge_ids[kept],
        symmetric=False,
    )
    if graph._by_relation:
        return renormalised(graph, rest)
    if graph.model != "gin":
        rest.weights *= rest.per_entry(block.row_sums() / rest.row_sums().clip(min=1e-30))
    return rest
