"""A dataset as a reader returns it, whatever its format on disk."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bench.config.settings import NODE_METRICS
from bench.errors import BadInput
from bench.graph.features import Matrix

if TYPE_CHECKING:  # opening a converted dataset needs no numba
    from bench.graph.edge_table import EdgeTable

UNLABELLED = -1


class Adjacency(NamedTuple):
    indptr: np.ndarray
    indices: np.ndarray


class EdgeList(NamedTuple):
    """The edges as they were listed, without self loops. `types` index the `relations`."""

    sources: np.ndarray  # int32
    targets: np.ndarray
    weights: np.ndarray | None = None  # float32
    types: np.ndarray | None = None  # int32
    attributes: np.ndarray | None = None  # float32, a row for each

    def where(self, kept: np.ndarray) -> "EdgeList":
        if kept.all():
            return self
        return EdgeList(*[part if part is None else part[kept] for part in self])  # type: ignore[arg-type]


class Listed(NamedTuple):
    """Every row of a user's edges, with self loops. `is_edge` is False for a labelled non-edge."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None
    types: np.ndarray | None = None
    attributes: np.ndarray | None = None
    is_edge: np.ndarray | None = None


class Messages(NamedTuple):
    """CSR rows of the nodes that send messages to each node, under one `direction`."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray | None = None
    table: "EdgeTable | None" = None


class NodeType(NamedTuple):
    """A type of `size` nodes and `width` features. Both are numbered on from the previous type."""

    name: str
    size: int
    width: int


class Pairs(NamedTuple):
    """A user's held-out edges and labelled non-edges. `parts`: 0 train, 1 valid and 2 test."""

    ends: np.ndarray  # int64 (n, 2)
    parts: np.ndarray
    is_edge: np.ndarray


class Names(NamedTuple):
    """The user's names for the nodes, classes, features and attributes. None means numbers.

    `keys` are the `read` keys by which the files were read. `fills` has what an empty cell of each
    feature stands for, and `gaps` the nodes and the features of the cells that were empty.
    """

    nodes: list[str] | None = None
    classes: list[Any] | None = None
    features: list[str] | None = None
    edge_features: list[str] | None = None
    keys: dict[str, Any] | None = None
    fills: list[float | None] | None = None
    gaps: tuple[list[int], list[int]] | None = None


class Role(NamedTuple):
    """What some columns or arrays of a file are used for."""

    file: str
    role: str
    names: str


class NodeSplit(NamedTuple):
    """int64 ids of labelled nodes."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


class EdgeSplit(NamedTuple):
    """Held-out edges as int64 (n, 2) arrays.

    Negatives are (m, 2) pairs shared by all edges for Hits@K, or, for MRR, an (n, m) array of
    other targets for the source of each edge.
    """

    valid: np.ndarray
    test: np.ndarray
    valid_negatives: np.ndarray
    test_negatives: np.ndarray


@dataclass(frozen=True)
class Dataset:
    """A graph's pairs as sorted, undirected CSR rows without self loops, and what it carries.

    `edges` is kept only if it adds to the pairs: a direction, weights, types or attributes.
    `one_way` counts the pairs that are listed in one direction alone, and `symmetric` says that
    reversing all edges changes nothing. `direction` is the one that the source states, if any.
    `listed` keeps the user's rows for a loader, whose batches hold them.

    `labels` is int64 of shape (N,) with UNLABELLED for none, or uint8 (N, classes) if a node may
    have several. The first of `node_splits` is the default, and `metric` is the default score.
    `notes` say what the reader dropped or made up, `roles` what it took each column for, and
    `listed_edges` how many entries it met, repeats and self loops included.

    `train_edges` is a publisher's graph of the training nodes, numbered from 0, where that is not
    the subgraph they induce.

    `open_problem` fills in the rest. `training` is the graph to train on, where that is not the
    whole: the training nodes' graph with its features under protocol=inductive, or the edges that
    carry messages while a link task's targets are hidden. `messages` are the rows to aggregate
    over. For links, `groups` says which nodes can take each other's place in an edge.
    """

    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32
    features: Matrix | None = None  # unscaled
    labels: np.ndarray | None = None
    node_splits: dict[str, NodeSplit] = field(default_factory=dict)
    edge_split: EdgeSplit | None = None
    metric: str = "accuracy"
    notes: tuple[str, ...] = ()
    listed_edges: int | None = None
    names: Names = Names()  # noqa: RUF009
    train_edges: Adjacency | None = None
    training: "Dataset | None" = None
    roles: tuple[Role, ...] = ()
    # The split is by date, so a training edge between a held-out pair is earlier, and no leak.
    split_by_date: bool = False
    edges: EdgeList | None = None
    listed: Listed | None = None
    one_way: int = 0
    symmetric: bool = True
    direction: str | None = None
    relations: tuple[str, ...] = ()
    node_types: tuple[NodeType, ...] = ()
    pairs: Pairs | None = None
    messages: Messages | None = None
    groups: np.ndarray | None = None
    train_negatives: np.ndarray | None = None

    def graph_like(
        self, indptr: np.ndarray, indices: np.ndarray, edges: EdgeList | None
    ) -> "Dataset":
        """A dataset of these edges alone, with this one's direction, relations and node types."""
        shared = {
            key: getattr(self, key) for key in ("symmetric", "direction", "relations", "node_types")
        }
        return Dataset(indptr, indices, edges=edges, **shared)

    def direction_for(self, asked: str | None) -> str:
        """The direction to use: the one asked for, else the source's, else undirected.

        A symmetric graph is always undirected.
        """
        return "undirected" if self.symmetric else asked or self.direction or "undirected"

    @property
    def numbered_splits(self) -> list[str]:
        """The splits named 0, 1, ..., which are drawn alike, so their scores may be averaged."""
        return [name for name in self.node_splits if name.isdigit()]

    @property
    def num_nodes(self) -> int:
        return len(self.indptr) - 1

    @property
    def num_edges(self) -> int:
        """The number of undirected pairs. Each is stored twice."""
        return len(self.indices) // 2

    @property
    def num_classes(self) -> int:
        if self.labels is None:
            return 0
        return self.labels.shape[1] if self.labels.ndim == 2 else int(self.labels.max()) + 1

    def check_labels(self, split: str) -> None:
        """Refuse labels that cannot be classified: one class in training, or nearly all unique."""
        assert self.labels is not None
        train, fault = self.labels[self.node_splits[split].train], None
        if (train == train[0]).all():
            fault = "all training nodes have the same label, and one class makes no task"
        elif train.ndim == 1:
            counts = np.bincount(self.labels[self.labels != UNLABELLED])
            classes, nodes = np.count_nonzero(counts), int(counts.sum())
            if classes == nodes or classes > max(10, nodes // 2):
                fault = f"{nodes:,} nodes have {classes:,} distinct labels, which are no classes"
        if fault:
            raise BadInput(
                f"{fault}; predict links with --set task=link, or let read.label name another "
                "column of a table"
            )


def supports_metric(metric: str, dataset: Dataset) -> bool:
    """Whether the dataset's labels, or its held-out edges and negatives, can give the metric."""
    if metric == dataset.metric:
        return True
    if dataset.metric.startswith("hits@"):
        return metric.startswith("hits@")
    if dataset.labels is None:
        return False
    return metric in NODE_METRICS and (metric != "accuracy" or dataset.labels.ndim == 1)
