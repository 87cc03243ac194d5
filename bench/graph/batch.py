"""What a method yields: plain arrays on the host, valid until the next batch is drawn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bench.graph.graph import Graph

T = TypeVar("T", bound=tuple[Any, ...])


class BlockDetails(NamedTuple):
    """What a model may know of a block beside its weights, as arrays or as tensors.

    All that has a size of its own is worked out on the host, so that no step waits for a device.
    """

    node_type: Any = None  # of each source
    edge_type: Any = None  # of each entry; -1 for a self loop
    edge_attr: Any = None
    # The sources that have learned embeddings, and their rows among those.
    embedded: Any = None
    embedding_rows: Any = None
    # For `rgcn`. The targets in the order of their types, of which type t has `type_counts[t]`.
    type_order: Any = None
    type_counts: tuple[int, ...] = ()
    # The entries in the order of their relations, as a row for each relation and target.
    group_order: Any = None
    group_indptr: Any = None
    group_targets: Any = None
    group_counts: tuple[int, ...] = ()


NO_DETAILS = BlockDetails()


@dataclass
class Block:
    """One layer's weighted adjacency in CSR form.

    Args:
        targets: The node of each row, as int64.
        sources: The node of each column. Every model but a plain GCN needs the targets to come
            first.
        indptr, indices: Row i has entries in the columns `indices[indptr[i]:indptr[i + 1]]`. They
            are int64 and int32.
        weights: For each entry, the model's P times the sampler's `correction`, as float32.
        edge_ids: Each entry's position in `graph.indices`, or -1 for a self loop, if a kernel
            was asked for it or the graph is weighted.
        learned: Set it if the forward pass replaces the weights by ones that need a gradient.
        symmetric: Set it if the matrix is its own transpose, so that none is built.
        renormalised: Set it if the weights are from the degrees inside the block.
    """

    targets: np.ndarray  # int64 node ids
    sources: np.ndarray  # int64 node ids
    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32 positions in `sources`
    weights: np.ndarray  # float32
    edge_ids: np.ndarray | None = None
    learned: bool = False
    symmetric: bool = False
    renormalised: bool = False
    _details: BlockDetails = field(default=NO_DETAILS, init=False, repr=False)
    _transpose: tuple[np.ndarray, ...] | None = field(default=None, init=False, repr=False)

    def per_entry(self, row_values: np.ndarray) -> np.ndarray:
        """One value per row, repeated for each of the row's entries."""
        return np.repeat(row_values, np.diff(self.indptr))

    def row_sums(self) -> np.ndarray:
        """The sum of each row's weights."""
        totals = np.concatenate([[0], np.cumsum(self.weights, dtype=np.float64)])
        return np.diff(totals[self.indptr])

    def correction(self, graph: Graph) -> np.ndarray:
        """Each entry's weight apart from P: if it is unbiased, 1 over its inclusion probability."""
        row, column, _ = graph.factors()
        p = self.per_entry(row[self.targets]) * column[self.sources][self.indices]
        return self.weights / (p * graph._values[self.edge_ids] if graph.weighted else p)

    def _has_targets_first(self) -> bool:
        return np.array_equal(self.targets, self.sources[: len(self.targets)])


class Rows(NamedTuple):
    """Rows for the harness to gather, or to write back.

    Args:
        table: A float32 matrix on the host, or `DiskFeatures`.
        ids: Which of its rows. For `put` and `store` they may be a tensor.
    """

    table: Any
    ids: Any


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
        inputs: The nodes whose features are gathered, if not the first block's sources.
    """

    outputs: np.ndarray
    blocks: Sequence[Block] = ()
    extras: Mapping[str, Movable] = field(default_factory=dict)
    node_weights: np.ndarray | None = None
    edge_weights: np.ndarray | None = None
    inputs: np.ndarray | None = None
    # `blocks` as the model takes them, once the loader has finished the batch.
    _layers: list[Block] | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def _inputs(self) -> np.ndarray:
        if self.inputs is not None:
            return self.inputs
        return self.blocks[0].sources if self.blocks else self.outputs[:0]


class NodeTargets(NamedTuple):
    """What the loss compares a batch's outputs with, as arrays or as tensors.

    `rows` are the outputs that count, or None for all; `weights` are their shares of the loss.
    """

    labels: Any = None
    rows: Any = None
    weights: Any = None

    @property
    def examples(self) -> int:
        """The batch's weight in a mean over ranks. A weighted loss is a whole graph's, so 1."""
        return len(self.labels) if self.weights is None else 1


class LinkTargets(NamedTuple):
    """The edges and non-edges that a batch's loss scores, as arrays or as tensors.

    `ends` are positions among the outputs, with a row each for the sources, the targets and the
    negative targets. A fourth holds the negatives' sources, if those differ. `shares` of the loss
    have a row for the edges and one for the negatives.
    """

    ends: Any
    shares: Any

    @property
    def examples(self) -> int:
        return self.ends.shape[1]


Targets = NodeTargets | LinkTargets


def map_arrays(named: T, function: Callable[[Any], Any]) -> T:
    """Targets or details with `function` applied to each array that they have."""
    kind: Any = type(named)
    return kind(*(part if isinstance(part, tuple | None) else function(part) for part in named))
