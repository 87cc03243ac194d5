"""The measurement matrix Φ, which is drawn once."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

import bench


def centre_weights(graph: bench.Graph) -> np.ndarray:
    """The diagonal of L = I − P: each node's share of the spectrum, weighted by eigenvalue."""
    return graph.weighted_degree / (graph.weighted_degree + 1)


def draw_phi(graph: bench.Graph, measurements: int, rng: np.random.Generator) -> csr_array:
    """Row r holds its centre and each neighbour with probability 1/d, with values N(0, 1/g(j))."""
    centres = bench.draw_distinct(centre_weights(graph), measurements, rng)
    around = bench.full_block(graph, centres)
    rows, columns = around.per_entry(np.arange(measurements)), around.sources[around.indices]
    kept = (columns == centres[rows]) | (rng.random(len(rows)) * graph.degree[centres[rows]] < 1)
    rows, columns = rows[kept], columns[kept]
    values = rng.standard_normal(len(rows)) / np.sqrt(np.bincount(columns)[columns])
    return csr_array((values.astype(np.float32), (rows, columns)), (measurements, graph.num_nodes))


def draw_blind_phi(
    count: int, measurements: int, is_spread: bool, rng: np.random.Generator
) -> csr_array:
    """A control that knows nothing of the graph, with Gaussian values and `draw_phi`'s energy.

    It has two uniform nodes in each row. If `is_spread`, it has every node in one uniform row,
    which keeps lengths as a dense Gaussian matrix does, without its N × M numbers.
    """
    entries = count if is_spread else min(2 * measurements, count)
    columns, rows = rng.choice(count, entries, replace=False), np.arange(entries) % measurements
    values = rng.standard_normal(entries) * np.sqrt(2 * measurements / entries)
    return csr_array((values.astype(np.float32), (rows, columns)), (measurements, count))


def measured_graph(graph: bench.Graph, phi: bench.Block) -> bench.Block:
    """ΦPΦᵀ, scaled so that its rows have a mean square length of 1. The weights could undo that."""
    among, count = bench.induced_subgraph(graph, phi.sources), len(phi.targets)
    left, p = (
        csr_array((each.weights, each.indices, each.indptr), (len(each.targets), len(phi.sources)))
        for each in (phi, among)
    )
    small = csr_array(left @ p @ left.T)
    weights = small.data * np.float32(np.sqrt(count) / np.linalg.norm(small.data))
    parts = small.indptr.astype(np.int64), small.indices.astype(np.int32), weights
    return bench.Block(phi.targets, phi.targets, *parts)


def phi_block(phi: csr_array) -> bench.Block:
    """Φ on the few columns that it touches, which are the block's sources."""
    touched, places = np.unique(phi.indices, return_inverse=True)
    parts = phi.indptr.astype(np.int64), places.astype(np.int32), phi.data
    return bench.Block(np.arange(phi.shape[0]), touched.astype(np.int64), *parts)


class Sensors(NamedTuple):
    """Φ, and under it ΦP if `p` is given, on the rows `field`, of which Φ's come first.

    ΦP stays factored, as it would hold a hub's row of P once for each measurement of the hub.
    """

    field: Tensor
    phi: bench.DeviceBlock
    p: bench.DeviceBlock | None

    def read(self, table: Tensor) -> Tensor:
        rows = table.index_select(0, self.field)
        measured = self.phi @ rows[: self.phi.num_sources]
        return measured if self.p is None else torch.cat([measured, self.phi @ (self.p @ rows)])

    def add_transposed(self, table: Tensor, values: Tensor) -> None:
        """`table += Sᵀ values`, where `read(table)` is S `table`."""
        count = self.phi.num_targets
        rows = self.phi.transposed_product(values[:count])
        if self.p is not None:
            direct, rows = (
                rows,
                self.p.transposed_product(self.phi.transposed_product(values[count:])),
            )
            rows[: len(direct)] += direct
        table.index_add_(0, self.field, rows)
