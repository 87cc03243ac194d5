"""From the edges as a reader found them to a Dataset's graph.

`origin` is what a message calls the edges: their file, or their name in Python.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bench.data.assemble import check_node_ids, counted, with_notes, without_edges
from bench.data.dataset import Dataset, EdgeList, Listed, Pairs
from bench.data.memory import require_memory
from bench.errors import BadInput
from bench.graph.batch import map_arrays
from bench.graph.features import row_chunks
from bench.kernels.edges import find_edges, undirected_csr

WEIGHT_RULE = "a weight should be a finite number, and not negative"


class EdgeColumns(NamedTuple):
    """What is known of each listed edge beside its ends. `types` index the relations.

    A row that is not `is_edge` is a labelled non-edge. `parts` are 0, 1 or 2 for training,
    validation and test.
    """

    weights: np.ndarray | None = None
    types: np.ndarray | None = None
    attributes: np.ndarray | None = None
    is_edge: np.ndarray | None = None
    parts: np.ndarray | None = None


def is_weight(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & (values >= 0)


def from_edges(origin: object, sources: np.ndarray, targets: np.ndarray, num_nodes: int) -> Dataset:
    return with_edges(without_edges(origin, num_nodes), origin, sources, targets)


def from_undirected_edges(
    origin: object, sources: np.ndarray, targets: np.ndarray, num_nodes: int
) -> Dataset:
    """A dataset for a format whose edges have no direction, whichever way they are listed."""
    return _with_pairs(without_edges(origin, num_nodes), origin, sources, targets)


def with_edges(
    dataset: Dataset,
    origin: object,
    sources: np.ndarray,
    targets: np.ndarray,
    columns: EdgeColumns = EdgeColumns(),  # noqa: B008
    relations: Sequence[str] = (),
) -> Dataset:
    """Add the edges to a dataset, with notes on what was dropped or merged.

    The list is kept as `edges` only if it has a direction, weights, types or attributes.
    """
    _check_ends(origin, sources, targets, dataset.num_nodes)
    listed, is_edge = len(sources), np.ones(len(sources), bool)
    if columns.is_edge is not None and not columns.is_edge.all():
        is_edge &= columns.is_edge
        dataset = with_notes(
            dataset, f"took {counted(listed - int(is_edge.sum()), 'row')} labelled 0 for no edge"
        )
    if (weights := columns.weights) is not None:
        for row in np.flatnonzero(~is_weight(weights))[:1]:
            raise BadInput(f"edge {row} of {origin} has the weight {weights[row]:g}; {WEIGHT_RULE}")
        if zeros := int(np.count_nonzero(is_edge & (weights == 0))):
            dataset = with_notes(dataset, f"took {counted(zeros, 'row')} of weight 0 for no edge")
            is_edge &= weights > 0
    dataset = replace(dataset, pairs=_given_pairs(sources, targets, columns, is_edge))

    types = columns.types if len(relations) > 1 else None
    edges = EdgeList(sources, targets, weights, types, columns.attributes)
    dataset = replace(dataset, listed=Listed(*_as_32_bit(edges), columns.is_edge))
    edges = edges.where(is_edge)
    dataset = _with_pairs(dataset, origin, edges.sources, edges.targets)
    edges = edges.where(edges.sources != edges.targets)
    if edges.weights is not None and (edges.weights == 1).all():
        edges = edges._replace(weights=None)
    one_way = _count_one_way(dataset, edges)
    if (repeats := len(edges.sources) - len(dataset.indices) + one_way) and types is None:
        note = f"merged {counted(repeats, 'repeated edge')}"
        if edges.weights is not None:
            note += ", adding the weights"
        dataset = with_notes(dataset, note)
    is_symmetric = one_way == 0 and _is_symmetric(edges, dataset.num_nodes)
    dataset = replace(
        dataset,
        listed_edges=listed,
        relations=tuple(relations),
        one_way=one_way,
        symmetric=is_symmetric,
    )
    if is_symmetric and all(part is None for part in edges[2:]):
        return dataset
    return replace(dataset, edges=_as_32_bit(edges))


def _as_32_bit(edges: EdgeList) -> EdgeList:
    dtypes = np.int32, np.int32, np.float32, np.int32, np.float32
    parts = (
        None if part is None else np.asarray(part, dtype)
        for part, dtype in zip(edges, dtypes, strict=True)
    )
    return EdgeList(*parts)  # type: ignore[arg-type]


def _check_ends(origin: object, sources: np.ndarray, targets: np.ndarray, num_nodes: int) -> None:
    if len(sources) != len(targets):
        raise BadInput(f"{origin} has {len(sources):,} sources but {len(targets):,} targets")
    for ends in (sources, targets):
        check_node_ids(origin, ends, num_nodes)


def _with_pairs(
    dataset: Dataset, origin: object, sources: np.ndarray, targets: np.ndarray
) -> Dataset:
    """Set the dataset's undirected CSR rows from these edges, without self loops."""
    _check_ends(origin, sources, targets, dataset.num_nodes)
    if len(sources) == 0:
        sources = targets = np.empty(0, np.int32)
    indptr, indices = undirected_csr(sources, targets, dataset.num_nodes)
    graph = replace(dataset, indptr=indptr, indices=indices, listed_edges=len(sources))
    if loops := int(np.count_nonzero(sources == targets)):
        return with_notes(graph, f"dropped {counted(loops, 'self loop')}")
    return graph


def _given_pairs(
    sources: np.ndarray, targets: np.ndarray, columns: EdgeColumns, is_edge: np.ndarray
) -> Pairs | None:
    """The labelled non-edges, and the edges that the user holds out."""
    if columns.is_edge is None and columns.parts is None:
        return None
    parts = np.zeros(len(sources), np.int8) if columns.parts is None else columns.parts
    kept = is_edge & (parts > 0)
    if columns.is_edge is not None:
        kept |= ~columns.is_edge
    pairs = Pairs(
        np.stack([sources, targets], axis=1).astype(np.int64),
        parts.clip(0).astype(np.int8),
        is_edge,
    )
    kept &= sources != targets
    return map_arrays(pairs, lambda array: array[kept]) if kept.any() else None


def _count_one_way(dataset: Dataset, edges: EdgeList) -> int:
    """Count the pairs that are listed in one direction alone."""
    if len(edges.sources) == dataset.num_edges:
        return dataset.num_edges
    is_listed = np.zeros(len(dataset.indices), bool)
    for part in row_chunks(len(edges.sources), 1):
        ends = (np.array(nodes[part], np.int64) for nodes in (edges.targets, edges.sources))
        is_listed[find_edges(dataset.indptr, dataset.indices, *ends)] = True
    return len(is_listed) - int(np.count_nonzero(is_listed))


def _is_symmetric(edges: EdgeList, num_nodes: int) -> bool:
    """Whether weights and types are the same both ways. It tests x'Ay = y'Ax for random x and y."""
    if edges.weights is None and edges.types is None:
        return True
    rng = np.random.default_rng(0)
    left, right = rng.standard_normal((2, num_nodes))
    values = (
        np.ones(len(edges.sources)) if edges.weights is None else edges.weights.astype(np.float64)
    )
    if edges.types is not None:
        values *= rng.uniform(1, 2, edges.types.max(initial=0) + 1)[edges.types]
    terms = values * (
        left[edges.sources] * right[edges.targets] - left[edges.targets] * right[edges.sources]
    )
    return bool(abs(terms.sum()) <= 1e-7 * np.linalg.norm(terms))


def edges_of_matrix(
    origin: object, matrix: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The rows, columns and values of the nonzero entries. The values are None if all are 1."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise BadInput(f"{origin} should be a square matrix, not of shape {matrix.shape}")
    require_memory(origin, matrix.shape[0], matrix.size if scipy.sparse.issparse(matrix) else 0)
    entries = scipy.sparse.coo_array(matrix)
    kept = entries.data != 0
    values = entries.data[kept].real.astype(np.float32)
    return entries.row[kept], entries.col[kept], None if (values == 1).all() else values


def with_adjacency(dataset: Dataset, origin: object, matrix: Any) -> Dataset:
    sources, targets, weights = edges_of_matrix(origin, matrix)
    return with_edges(dataset, origin, sources, targets, EdgeColumns(weights))


def describe_direction(dataset: Dataset, direction: str) -> str:
    """A line that says which way messages go, and how many edges have a reverse."""
    arcs = len(dataset.indices) - dataset.one_way
    reversed_ = f"{arcs - dataset.one_way:,} of {counted(arcs, 'edge')} have a reverse"
    if dataset.symmetric:
        return "undirected, as every edge has its reverse"
    meaning = {
        "undirected": "messages go both ways, unless you set direction=directed or both",
        "directed": "messages go from an edge's source to its target",
        "both": "messages go both ways, and each way is a relation of its own",
    }
    return f"direction={direction}: {meaning[direction]}; {reversed_}"
