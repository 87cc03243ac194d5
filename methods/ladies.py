"""LADIES, layer-dependent importance sampling (Zou, Hu, Wang, Jiang, Sun and Gu 2019).

Under the nodes V of the layer above, s nodes are drawn without replacement from
q(u) ∝ Σ_{v∈V} P_vu², and the batch's outputs are added to them. Column u weighs 1/q(u), and each
row is then rescaled, so the estimator is biased by design. The batch size counts output nodes.

The paper's P is row-normalised and its rows are rescaled to 1. A GCN's P is not, so a
row is rescaled to its own sum in P, which is what evaluation will see.

The last layer draws `samples` nodes, and each layer under it `lower_samples`: it has those drawn
above for its rows, and one budget for all would leave many of them empty. Giving `samples` alone
sets both.
"""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numba
import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

import bench

ENTRIES_PER_DRAW = 16  # a draw costs about as much as summing this many entries
ATTEMPTS = 3  # for each node wanted
TOP_ENTRIES, LOWER_ENTRIES = 10, 25  # that a row should keep, as under GraphSAGE's fan-outs


class _Drawing(threading.local):
    """What one thread's batch is for."""

    outputs: np.ndarray
    is_top = True  # whether the layer is the last


_drawing = _Drawing()


def _budget(graph: bench.Graph, rows: int, entries: float) -> int:
    """A draw is an entry of the row that it came from, and of the others by chance."""
    row_length = len(graph.indices) / graph.num_nodes + 1
    # 1/q overweighs a node that is sure to be drawn, so half of a row does better than all of it.
    entries = min(entries, row_length / 2)
    return max(1, round(entries / (1 / rows + row_length / graph.num_nodes)))


class Ladies(bench.SeedMethod):
    name = "ladies"
    label = "LADIES"
    order = 14
    samples_ahead = samples_on_device = True

    class Params(bench.Params):
        """The sampler's parameters.

        Attributes:
            samples: The draws for the last layer. By default enough that a row keeps about 10
                entries, or half of a shorter row.
            lower_samples: The draws for each other layer. By default the same for 25 entries, or
                `samples` if you give that.
        """

        samples: PositiveInt | None = None
        lower_samples: PositiveInt | None = None
        _set_by: ClassVar[dict[str, str]] = {"lower_samples": "samples"}

    @classmethod
    def fit_params(cls, params: Params, graph: bench.Graph, settings: bench.Settings) -> Params:
        outputs = (settings.batch_size or 1) * (3 if settings.task == "link" else 1)
        top = _budget(graph, outputs, TOP_ENTRIES)
        if hasattr(params, "lower_samples"):  # a subclass may have parameters of its own
            lower = params.samples or _budget(graph, outputs + top, LOWER_ENTRIES)
            params = params.with_defaults(lower_samples=lower)
        return params.with_defaults(samples=top)

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        keys = [key for key in ("samples", "lower_samples") if getattr(params, key, None)]
        return {key: bench.sizes_around(getattr(params, key)) for key in keys}

    def prepare(self, rng: np.random.Generator) -> None:
        graph = self.graph
        self.row_sums = bench.propagate(graph, np.ones((graph.num_nodes, 1), np.float32))[:, 0]
        if device_graph := self.setup.device_graph:
            self.device_sums = device_graph.put(self.row_sums)
        else:
            self.row_squares, self.shares = _tabulate(
                graph.indptr, graph.indices, *graph.factors(), graph.P.loops
            )

    @property
    def outputs(self) -> np.ndarray:
        return _drawing.outputs

    @outputs.setter
    def outputs(self, nodes: np.ndarray) -> None:
        _drawing.outputs = nodes

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> bench.Batch:
        self.outputs = seeds
        return super().sample(seeds, rng)

    def sample_layer(self, nodes: np.ndarray, layer: int, rng: np.random.Generator) -> bench.Block:
        _drawing.is_top = layer == self.setup.settings.depth - 1
        kept = np.sort(np.concatenate([self.draw(nodes, rng), self.outputs]))
        kept = kept[np.diff(kept, prepend=-1) > 0]
        block = bench.restricted_block(self.graph, nodes, kept, np.ones(len(kept)))
        # The block leaves out the columns without an entry, so every q is positive.
        q = np.bincount(block.indices, block.weights**2).astype(np.float32)
        block.weights /= np.maximum(q, 1e-30).take(block.indices)
        factors = self.row_sums[nodes] / np.maximum(block.row_sums(), 1e-30)
        block.weights *= block.per_entry(factors.astype(np.float32))
        return block

    def sample_layer_on_device(
        self, graph: bench.DeviceGraph, nodes: Tensor, layer: int, generator: torch.Generator
    ) -> Any:
        entries = graph.entries(nodes)
        q, count = graph.column_mass(entries), self._count(layer == self.setup.settings.depth - 1)
        # The largest of these keys are draws without replacement (Efraimidis and Spirakis 2006).
        keys = q / -graph.uniform(graph.num_nodes, generator).log()
        drawn = keys.topk(min(count, graph.num_nodes), sorted=False).indices
        kept = torch.zeros_like(q).index_fill_(0, torch.cat([drawn, graph.put(self.outputs)]), 1)
        block = graph.restricted_block(nodes, entries, torch.where(q > 0, kept / q, 0))
        factors = self.device_sums[nodes] / block.row_sums().clamp(min=1e-30)
        block.weights *= block.per_entry(factors.float())
        return block

    def _count(self, is_top: bool) -> int:
        lower = None if is_top else getattr(self.params, "lower_samples", None)
        return lower or self.params.samples

    def draw(self, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row by its squared norm, then an entry by its square, is a draw from q.

        Skipping repeats makes that sampling without replacement. q itself is summed only where the
        rows are short, or for the draws still missing when repeats have used up the attempts.
        """
        graph, count, drawn = self.graph, self._count(_drawing.is_top), nodes[:0]
        if graph.degree[nodes].sum() > ENTRIES_PER_DRAW * count:
            rows = nodes[bench.WeightedDraws(self.row_squares[nodes]).draw(ATTEMPTS * count, rng)]
            table = graph.indptr, graph.indices, self.shares
            drawn = _first_distinct(*table, rows, rng.random(len(rows)), count)
            if len(drawn) == count:
                return drawn
        candidates, q = bench.column_mass(graph, nodes)
        q[candidates.searchsorted(drawn)] = 0
        rest = bench.draw_distinct(q, count - len(drawn), rng) if q.any() else slice(0)
        return np.concatenate([drawn, candidates[rest]])


@numba.njit(cache=True, parallel=not numba.config.BOUNDSCHECK)
def _tabulate(
    indptr: np.ndarray,
    indices: np.ndarray,
    row: np.ndarray,
    column: np.ndarray,
    values: np.ndarray,
    loops: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's squared norm, and its entries' running shares of it; the rest is the loop's."""
    squares = column.astype(np.float64) ** 2
    norms, shares = np.empty(len(row)), np.empty(len(indices), np.float32)
    for v in numba.prange(len(row)):
        running, entries = 0.0, range(np.uint64(indptr[v]), np.uint64(indptr[v + 1]))
        for e in entries:
            running += squares[np.uint32(indices[e])] * (values[e] ** 2 if len(values) else 1)
            shares[e] = running
        total = running + loops * squares[v]
        norms[v], inverse = np.float64(row[v]) ** 2 * total, np.float32(1 / max(total, 1e-30))
        for e in entries:
            shares[e] *= inverse
        if running and not loops:  # rounding must leave no share for a loop
            shares[indptr[v + 1] - 1] = 1
    return norms, shares


@numba.njit(cache=True, nogil=True)
def _first_distinct(
    indptr: np.ndarray,
    indices: np.ndarray,
    shares: np.ndarray,
    rows: np.ndarray,
    points: np.ndarray,
    count: int,
) -> np.ndarray:
    """Up to `count` distinct columns, where attempt j takes the entry of rows[j] at points[j]."""
    drawn, filled = np.empty(count, np.int64), 0
    taken = np.zeros(len(indptr) // 64 + 1, np.int64)  # a bit for each node
    while filled < count and len(rows):
        now = rows[: count - filled]
        low, end = indptr[now], indptr[now + 1]
        spans = end - low + 1
        # Binary searches in step, so that their cache misses overlap.
        searching, left = np.arange(len(now)).astype(np.uint32), len(now)
        while left:
            ahead, left = searching[:left], 0
            for j in ahead:
                half = spans[j] >> 1
                low[j] += half * (shares[np.uint64(max(low[j] + half - 1, 0))] <= points[j])
                spans[j] -= half
                searching[np.uint64(left)] = j
                left += spans[j] > 1
        for j in range(len(now)):
            low[j] = indices[low[j]] if low[j] < end[j] else now[j]
        for u in low:
            drawn[filled] = u
            filled += 1 - (taken[u >> 6] >> (u & 63) & 1)
            taken[u >> 6] |= 1 << (u & 63)
        rows, points = rows[len(now) :], points[len(now) :]
    return drawn[:filled]
