"""The sampling kernels in torch operations, for a graph that is on the device.

They use tables of all N nodes freely, which a GPU fills in microseconds. Sizes that depend on the
draw make them wait for the device.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.graph.batch import Block
from bench.graph.graph import Graph
from bench.kernels.edge_weights import renormalised
from bench.kernels.tensors import as_tensor, on_host


@dataclass
class TensorBlock(Block):
    """A Block whose arrays are tensors on the device."""

    targets: Any
    sources: Any
    indptr: Any
    indices: Any
    weights: Any
    edge_ids: Any = None

    def per_entry(self, row_values: Any) -> Any:
        return row_values.repeat_interleave(self.indptr.diff(), output_size=len(self.indices))

    def row_sums(self) -> Any:
        totals = self.weights.cumsum(0, dtype=torch.float64)
        return torch.nn.functional.pad(totals, (1, 0))[self.indptr].diff()

    def _has_targets_first(self) -> bool:
        return torch.equal(self.targets, self.sources[: len(self.targets)])

    def _transposed(self) -> tuple[Any, ...]:
        columns, order = self.indices.sort(stable=True)
        rows = self.per_entry(_count(len(self.targets), columns))
        indptr = torch.searchsorted(columns, _count(len(self.sources) + 1, columns))
        return indptr, rows[order], order if self.learned else self.weights[order]


def host_block(block: Block) -> Block:
    if not isinstance(block, TensorBlock):
        return block
    parts = block.targets, block.sources, block.indptr, block.indices, block.weights
    edge_ids = None if block.edge_ids is None else on_host(block.edge_ids)
    return Block(*map(on_host, parts), edge_ids, block.learned, block.symmetric, block.renormalised)  # type: ignore[call-arg, arg-type]


class Entries(NamedTuple):
    """Entries of some rows of P, row by row."""

    rows: Tensor  # positions among the targets
    columns: Tensor  # node ids
    edge_ids: Tensor  # positions in `graph.indices`, or -1 for a self loop
    weights: Tensor

    def where(self, kept: Tensor) -> "Entries":
        places = kept.nonzero()[:, 0]
        return Entries(*(part[places] for part in self))

    def times(self, boost: Tensor) -> "Entries":
        return self._replace(weights=(self.weights * boost).float())


class DeviceGraph:
    """A graph's edges and P on a device. Node ids are int64 tensors there, from `put`.

    Args:
        graph: The graph to copy. A method finds the copy in `setup.device_graph`.
        device: Where it goes.
    """

    def __init__(self, graph: Graph, device: torch.device, *, _put: Any = None) -> None:
        self._put = _put  # a run's, which counts the copies
        self.device, self.num_nodes, self.model = device, graph.num_nodes, graph.model
        self.loops = int(graph._P.loops)
        self.indptr, self.degree = self.put(graph.indptr), self.put(graph.degree)
        # A self loop reads position -1, so there must be one.
        self.indices = self.put(graph.indices if graph.num_edges else np.zeros(1, np.int32))
        self.row, self.column = self.put(graph._P.row), self.put(graph._P.column)
        self._graph, self._values = graph, self.put(graph._values) if graph.weighted else None
        graph._weights_were_read = True

    def put(self, array: np.ndarray) -> Tensor:
        """Copy an array to the device."""
        return self._put(array) if self._put else as_tensor(array).to(self.device)

    def generator(self, rng: np.random.Generator) -> torch.Generator:
        """A torch generator on the device, seeded from `rng`."""
        return torch.Generator(self.device).manual_seed(int(rng.integers(1 << 63)))

    def uniform(self, shape: int | tuple[int, ...], generator: torch.Generator) -> Tensor:
        """Uniform draws on [0, 1), in float64: float32 has too few values for a hub."""
        size = (shape,) if isinstance(shape, int) else shape
        return torch.rand(size, generator=generator, dtype=torch.float64, device=self.device)

    def entries(self, nodes: Tensor) -> Entries:
        """All of P[nodes]."""
        return self._entries(nodes, *self._ranks(self.degree[nodes]))

    def block(self, nodes: Tensor, entries: Entries, targets_first: bool = True) -> TensorBlock:
        """The block of these entries. Without `targets_first`, a source must have an entry."""
        sources, indices = self._number(nodes if targets_first else nodes[:0], entries.columns)
        edge_ids = entries.edge_ids if self._graph._tracks_edges else None
        indptr = _offsets(entries, len(nodes))
        return TensorBlock(nodes, sources, indptr, indices, entries.weights, edge_ids)

    def with_targets_first(self, block: TensorBlock) -> TensorBlock:
        """The same entries, with the targets added in front of the sources."""
        if block._has_targets_first():
            return block
        sources, places = self._number(block.targets, block.sources)
        return replace(block, sources=sources, indices=places[block.indices], symmetric=False)

    def sample_neighbours(
        self, nodes: Tensor, fanout: int, generator: torch.Generator
    ) -> TensorBlock:
        """As `bench.sample_neighbours`; a negative `fanout` takes all."""
        degree = self.degree[nodes]
        counts = degree if fanout < 0 else degree.clamp(max=fanout)
        rows, ranks = self._ranks(counts)
        is_cut = counts < degree
        if len(cut := degree[is_cut]):
            ranks.masked_scatter_(is_cut[rows] & (ranks >= 0), self._floyd(cut, fanout, generator))
        boost = torch.where(ranks < 0, 1, (degree / counts.clamp(min=1))[rows])
        return self.block(nodes, self._entries(nodes, rows, ranks).times(boost))

    def column_mass(self, entries: Entries) -> Tensor:
        """For each of the N columns, the sum of its squared entries."""
        mass = torch.zeros(self.num_nodes, dtype=torch.float64, device=self.device)
        return mass.index_add_(0, entries.columns, entries.weights.double().square())

    def restricted_block(self, nodes: Tensor, entries: Entries, boost: Tensor) -> TensorBlock:
        """The block with column u multiplied by `boost[u]`, or left out if that is 0."""
        kept = entries.where((boost > 0)[entries.columns])
        return self.block(nodes, kept.times(boost[kept.columns]), targets_first=False)

    def induced_subgraph(self, nodes: Tensor, renormalise: bool = False) -> TensorBlock:
        """As `bench.induced_subgraph`, for sorted and distinct `nodes`, with `edge_ids`."""
        local = torch.full((self.num_nodes,), -1, dtype=torch.int32, device=self.device)
        local[nodes] = _count(len(nodes), local)
        entries = self.entries(nodes)
        entries = entries.where(local[entries.columns] >= 0)
        indptr, indices = _offsets(entries, len(nodes)), local[entries.columns]
        block = TensorBlock(nodes, nodes, indptr, indices, entries.weights, entries.edge_ids)
        block.renormalised = renormalise
        if renormalise and self._graph.weighted:
            block.weights = self.put(renormalised(self._graph, host_block(block)).weights)
        elif renormalise and self.model != "gin":
            inverse = 1 / indptr.diff().clamp(min=1)
            weights = inverse[entries.rows]
            block.weights = (weights * inverse[indices]).sqrt() if self.model == "gcn" else weights
        return block

    def random_walks(self, roots: Tensor, length: int, generator: torch.Generator) -> Tensor:
        """As `bench.random_walks`."""
        steps = [roots]
        for points in self.uniform((length, len(roots)), generator):
            degree = self.degree[steps[-1]]
            slots = torch.where(degree > 0, self.indptr[steps[-1]] + (points * degree).long(), -1)
            steps.append(torch.where(degree > 0, self.indices[slots], steps[-1]))
        return torch.stack(steps)

    def whole(self) -> tuple[Tensor, Tensor, Tensor]:
        """P in CSR form."""
        entries = self.entries(_count(self.num_nodes, self.indptr))
        return _offsets(entries, self.num_nodes), entries.columns, entries.weights

    def _ranks(self, counts: Tensor) -> tuple[Tensor, Tensor]:
        """Each entry's row, and its rank among the row's `counts` neighbours: -1 for the loop."""
        rows = torch.repeat_interleave(counts + self.loops)
        firsts = (counts + self.loops).cumsum(0) - counts
        return rows, _count(len(rows), rows) - firsts[rows]

    def _entries(self, nodes: Tensor, rows: Tensor, ranks: Tensor) -> Entries:
        edge_ids = torch.where(ranks < 0, -1, self.indptr[nodes][rows] + ranks)
        columns = torch.where(ranks < 0, nodes[rows], self.indices[edge_ids])
        weights = self.row[nodes][rows] * self.column[columns]
        if self._values is not None:
            weights *= self._values[edge_ids]
        return Entries(rows, columns, edge_ids, weights)

    def _floyd(self, degree: Tensor, count: int, generator: torch.Generator) -> Tensor:
        """`count` distinct ranks under each degree, by Floyd's algorithm for all rows at once."""
        tops = degree - count + _count(count, degree)[:, None]
        picks = (self.uniform(tuple(tops.shape), generator) * (tops + 1)).long()
        for j in range(1, count):
            picks[j] = torch.where((picks[:j] == picks[j]).any(dim=0), tops[j], picks[j])
        return picks.T.contiguous()

    def _number(self, first: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        """`first` and then the others among `ids`, and the position of each id among those."""
        is_other = torch.zeros(self.num_nodes, dtype=torch.bool, device=self.device)
        is_other.index_fill_(0, ids, True).index_fill_(0, first, False)
        found = torch.cat([first, is_other.nonzero()[:, 0]])
        local = torch.empty(self.num_nodes, dtype=torch.int32, device=self.device)
        local[found] = _count(len(found), local)
        return found, local[ids]


def _count(stop: int, like: Tensor) -> Tensor:
    return torch.arange(stop, dtype=like.dtype, device=like.device)


def _offsets(entries: Entries, rows: int) -> Tensor:
    return torch.searchsorted(entries.rows, _count(rows + 1, entries.rows))
