"""Holding edges out of a graph for link prediction."""

import numpy as np

from bench.data.dataset import Dataset, EdgeSplit
from bench.errors import BadInput
from bench.graph.graph import edge_list
from bench.kernels.edges import find_edges, undirected_csr

METRIC = "hits@100"
_VALID_SHARE, _TEST_SHARE = 0.05, 0.10
_MIN_NEGATIVES = 500
_SPLIT_SEED = 0  # not the run's seed: every run is scored on the same edges


def hold_out_edges(dataset: Dataset) -> Dataset:
    """The graph without its held-out edges, in both directions, and the split that holds them."""
    split = dataset.edge_split or _random_split(dataset)
    if dataset.split_by_date:
        return Dataset(dataset.indptr, dataset.indices, edge_split=split, metric=dataset.metric)
    held = np.concatenate([split.valid, split.test])
    held = np.concatenate([held, held[:, ::-1]])
    positions = find_edges(dataset.indptr, dataset.indices, held[:, 0], held[:, 1])
    positions = np.unique(positions[positions >= 0])
    return Dataset(
        indptr=dataset.indptr - np.searchsorted(positions, dataset.indptr),
        indices=np.delete(dataset.indices, positions),
        edge_split=split,
        metric=dataset.metric if dataset.edge_split else METRIC,
    )


def hide_targets(dataset: Dataset, share: float) -> Dataset:
    """The edges that carry messages in training, when that share of them are the targets."""
    edges = edge_list(dataset.indptr, dataset.indices)
    count = max(1, round(share * len(edges)))
    kept = edges[np.random.default_rng(_SPLIT_SEED).permutation(len(edges))[count:]]
    sources, targets = kept.T.copy()
    return Dataset(*undirected_csr(sources, targets, dataset.num_nodes))


def _random_split(dataset: Dataset) -> EdgeSplit:
    rng = np.random.default_rng(_SPLIT_SEED)
    num_valid = round(_VALID_SHARE * dataset.num_edges)
    num_test = round(_TEST_SHARE * dataset.num_edges)
    if num_valid == 0:
        raise BadInput(f"task=link needs more than 10 edges; the graph has {dataset.num_edges}")
    chosen = rng.choice(dataset.num_edges, num_valid + num_test, replace=False)
    held = edge_list(dataset.indptr, dataset.indices)[chosen].astype(np.int64)
    valid_negatives = max(num_valid, _MIN_NEGATIVES)
    negatives = _non_edges(dataset, valid_negatives + max(num_test, _MIN_NEGATIVES), rng)
    return EdgeSplit(
        held[:num_valid], held[num_valid:], negatives[:valid_negatives], negatives[valid_negatives:]
    )


def _non_edges(dataset: Dataset, count: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct uniform pairs that are no edge of the whole graph."""
    n = dataset.num_nodes
    available = n * (n - 1) // 2 - dataset.num_edges
    if available < count:
        raise BadInput(f"task=link needs {count} non-edges to score against, and has {available}")
    keys = np.empty(0, np.int64)
    while len(keys) < count:
        low, high = np.sort(rng.integers(n, size=(2, count)), axis=0)
        free = (low != high) & (find_edges(dataset.indptr, dataset.indices, low, high) < 0)
        keys = np.union1d(keys, low[free] * n + high[free])
    return np.stack(np.divmod(rng.permutation(keys)[:count], n), axis=1)
