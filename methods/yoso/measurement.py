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
