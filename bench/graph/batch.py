"""What a method yields: plain arrays on the host, valid until the next batch is drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bench.graph.graph import Graph


@dataclass
class Block:
    """One layer's weighted adjacency in CSR form.

    Args:
        targets: The node of each row.
        sources: The node of each column. Every model but a plain GCN needs the targets to come
            first.
        indptr, indices: Row i has entries in the columns `indices[indptr[i]:indptr[i + 1]]`.
        weights: For each entry, the model's normalisation P times the sampler's `correction`.
        edge_ids: Each entry's position in `graph.indices`, or -1 for a self loop, if a kernel
            was asked for it.
        learned: Set it if the forward pass replaces the weights by ones that need a gradient.
        symmetric: Set it if the matrix is its own transpose, so that none is built.
    """

    targets: np.ndarray  # int64 node ids
    sources: np.ndarray  # int64 node ids
    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32 positions in `sources`
    weights: np.ndarray  # float32
    edge_ids: np.ndarray | None = None
    learned: bool = False
    symmetric: bool = False
    _transpose: tuple[np.ndarray, ...] | None = field(default=None, init=False, repr=False)

    def per_entry(self, row_values: np.ndarray) -> np.ndarray:
        """One value per row, repeated for each of the row's entries."""
        return np.repeat(row_values, np.diff(self.indptr))

    def row_sums(self) -> np.ndarray:
        totals = np.concatenate([[0], np.cumsum(self.weights, dtype=np.float64)])
        return np.diff(totals[self.indptr])

    def correction(self, graph: Graph) -> np.ndarray:
        """Each entry's weight apart from P: if it is unbiased, 1 over its inclusion probability."""
        p = self.per_entry(graph.P.row[self.targets]) * graph.P.column[self.sources][self.indices]
        return self.weights / p

    def _has_targets_first(self) -> bool:
        return np.array_equal(self.targets, self.sources[: len(self.targets)])


class Rows(NamedTuple):
    """Rows for the harness to gather, or to write back.

    Args:
        table: A float32 matrix on the host.
        ids: Which of its rows.
    """

    table: np.ndarray
    ids: np.ndarray


Movable = np.ndarray | Rows | Block


@dataclass
class Batch:
    """What a method yields for one step.

    Args:
        outputs: The nodes that the forward pass gives rows for.
        blocks: From the input layer up. The features of the first one's sources are gathered.
        extras: Arrays, `Rows` or blocks that are moved to the device with the rest.
        node_weights: For a subgraph method that corrects its loss: 1 over each output's
            inclusion probability.
        edge_weights: The same for each entry of the last block, for links.
    """

    outputs: np.ndarray
    blocks: Sequence[Block] = ()
    extras: Mapping[str, Movable] = field(default_factory=dict)
    node_weights: np.ndarray | None = None
    edge_weights: np.ndarray | None = None
