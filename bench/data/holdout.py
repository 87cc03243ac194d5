"""Holding edges out of a graph for link prediction, and the non-edges to rank them against."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bench.data.dataset import Dataset, EdgeSplit, Pairs
from bench.errors import BadInput
from bench.graph.graph import edge_list
from bench.kernels.edges import find_edges, two_sides

_HITS = (100, 50, 20, 10, 5, 1)
_VALID_SHARE, _TEST_SHARE = 0.05, 0.10
_MIN_NEGATIVES = 500  # five for each of the K in Hits@100
_SPLIT_SEED = 0  # not the run's seed: every run is scored on the same edges
_ENOUGH_CYCLES = 16  # a graph with fewer may be bipartite by chance, as every tree is
_ATTEMPTS = 200


class Groups:
    """Nodes by group, for drawing negatives that have the same kinds of end as a true edge."""

    def __init__(self, groups: np.ndarray) -> None:
        self._groups, self._members = groups, np.argsort(groups, kind="stable")
        self._sizes = np.bincount(groups)
        self._starts = np.cumsum(self._sizes) - self._sizes

    def draw_alike(self, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each of `nodes`, a uniformly drawn node of its group."""
        groups = self._groups[nodes]
        return self._members[self._starts[groups] + rng.integers(self._sizes[groups])]


def node_groups(dataset: Dataset) -> np.ndarray | None:
    """Each node's type, or else the group that its edges imply. None if all nodes are alike.

    Nodes at the same end of some relation form one group, and so do those on one side of a
    bipartite graph.
    """
    if types := dataset.node_types:
        return np.repeat(np.arange(len(types)), [node_type.size for node_type in types])
    count, edges, is_linked = dataset.num_nodes, dataset.edges, np.diff(dataset.indptr) > 0
    if edges is not None and len(edges.sources):
        places = 2 * max(1, len(dataset.relations))
        first = np.int32(0) if edges.types is None else 2 * edges.types.astype(np.int64)
        ends = (edges.sources, first), (edges.targets, first + 1)
        keys = np.concatenate([nodes.astype(np.int64) * places + place for nodes, place in ends])
        keys.sort()  # many times as fast as np.unique, which hashes
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        entries = np.ones(len(keys), bool), (keys // places, count + keys % places)
        groups = connected_components(coo_array(entries, (count + places,) * 2), False)[1][:count]
        if np.ptp(groups[is_linked]):
            return groups.astype(np.int64)
    sides = two_sides(dataset.indptr, dataset.indices)
    if len(sides) and dataset.num_edges >= is_linked.sum() + _ENOUGH_CYCLES:
        return np.where(is_linked, sides, 2)
    return None


def link_split_name(dataset: Dataset) -> str:
    if dataset.edge_split:
        return "official"
    return "given" if dataset.pairs and dataset.pairs.parts.any() else "random"


def link_metric(dataset: Dataset) -> str:
    """The metric of the official split, or else Hits@100, with a smaller K for few negatives."""
    if dataset.edge_split:
        return dataset.metric
    negatives = _given_negatives(dataset, np.random.default_rng(_SPLIT_SEED))[1:]
    fewest = min(len(pairs) or _MIN_NEGATIVES for pairs in negatives)
    return f"hits@{next((k for k in _HITS if 5 * k <= fewest), 1)}"


def hold_out_edges(dataset: Dataset) -> Dataset:
    """The graph without its held-out pairs, in any direction or relation, and their split."""
    groups, rng = node_groups(dataset), np.random.default_rng(_SPLIT_SEED)
    negatives = _given_negatives(dataset, np.random.default_rng(_SPLIT_SEED))
    split = dataset.edge_split or _split(dataset, negatives[1:], groups, rng)
    held = np.concatenate([split.valid, split.test])
    return replace(
        without_pairs(dataset, held[:0] if dataset.split_by_date else held),
        edge_split=split,
        metric=link_metric(dataset),
        groups=groups,
        train_negatives=negatives[0] if len(negatives[0]) else None,
    )


def given_held_out(dataset: Dataset) -> np.ndarray:
    """The validation and test pairs that the dataset's files hold out of training."""
    if (split := dataset.edge_split) and not dataset.split_by_date:
        return np.concatenate([split.valid, split.test])
    return np.concatenate(_parts_of(dataset.pairs, is_edge=True)[1:])


def hide_targets(dataset: Dataset, share: float) -> Dataset:
    """The graph that carries messages in training, once `share` of its edges are made targets."""
    edges = edge_list(dataset.indptr, dataset.indices)
    count = max(1, round(share * len(edges)))
    return without_pairs(
        dataset, edges[np.random.default_rng(_SPLIT_SEED).permutation(len(edges))[:count]]
    )


def without_pairs(dataset: Dataset, pairs: np.ndarray) -> Dataset:
    """The graph without any edge between these pairs, and without its features and labels."""
    both = np.concatenate([pairs, pairs[:, ::-1]]).astype(np.int64)
    positions = find_edges(dataset.indptr, dataset.indices, both[:, 0], both[:, 1])
    positions = np.unique(positions[positions >= 0])
    indptr = dataset.indptr - np.searchsorted(positions, dataset.indptr)
    indices, edges = np.delete(dataset.indices, positions), dataset.edges
    if edges is not None:
        edges = edges.where(find_edges(indptr, indices, edges.targets, edges.sources) >= 0)
    return dataset.graph_like(indptr, indices, edges)


def _distinct(pairs: np.ndarray, *without: np.ndarray) -> np.ndarray:
    """The distinct pairs, each with its smaller end first, less those in `without`."""

    def keys_of(ends: np.ndarray) -> np.ndarray:
        return ends.min(axis=1).astype(np.int64) << 32 | ends.max(axis=1)

    keys = np.setdiff1d(keys_of(pairs), keys_of(np.concatenate([pairs[:0], *without])))
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1)


def _parts_of(pairs: Pairs | None, is_edge: bool) -> list[np.ndarray]:
    """The given edges or non-edges for training, validation and test.

    A pair that is listed in several parts belongs to the last of them.
    """
    parts: list[np.ndarray] = []
    for part in (2, 1, 0):
        ends = (
            pairs.ends[(pairs.is_edge == is_edge) & (pairs.parts == part)]
            if pairs
            else np.empty((0, 2), np.int64)
        )
        parts.insert(0, _distinct(ends, *parts))
    return parts


def _given_negatives(dataset: Dataset, rng: np.random.Generator) -> list[np.ndarray]:
    """The user's non-edges for training, validation and test.

    If validation or test has none, it takes some of training's.
    """
    parts = _parts_of(dataset.pairs, is_edge=False)
    if dataset.pairs is None:
        return parts
    parts = [p[find_edges(dataset.indptr, dataset.indices, p[:, 0], p[:, 1]) < 0] for p in parts]
    parts[0] = rng.permutation(parts[0])
    given = len(parts[0])
    for part, share in ((1, _VALID_SHARE), (2, _TEST_SHARE)):
        if len(parts[part]) == 0:
            count = min(given // 2, max(round(share * given), _MIN_NEGATIVES))
            parts[part], parts[0] = np.split(parts[0], [count])
    return parts


def _split(
    dataset: Dataset, given: list[np.ndarray], groups: np.ndarray | None, rng: np.random.Generator
) -> EdgeSplit:
    """The held-out edges and their negatives: the user's where given, and else drawn at random."""
    held = _parts_of(dataset.pairs, is_edge=True)[1:]
    counts = [
        0 if len(part) else round(share * dataset.num_edges)
        for share, part in zip((_VALID_SHARE, _TEST_SHARE), held, strict=True)
    ]
    edges = edge_list(dataset.indptr, dataset.indices)
    edges = _distinct(edges, *held) if any(map(len, held)) else edges
    chosen = edges[rng.choice(len(edges), min(len(edges), sum(counts)), replace=False)].astype(
        np.int64
    )
    held = [np.concatenate(both) for both in zip(held, np.split(chosen, counts[:1]), strict=True)]
    if not all(map(len, held)):
        raise BadInput(f"task=link needs more than 10 edges; the graph has {dataset.num_edges}")
    counts = [
        0 if len(negatives) else max(len(part), _MIN_NEGATIVES)
        for part, negatives in zip(held, given, strict=True)
    ]
    drawn = _non_edges(dataset, sum(counts), np.concatenate(held), groups, rng)
    return EdgeSplit(
        *held, *map(np.concatenate, zip(given, np.split(drawn, counts[:1]), strict=True))
    )


def _non_edges(
    dataset: Dataset,
    count: int,
    like: np.ndarray,
    groups: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw `count` distinct pairs that are no edge of the whole graph.

    With `groups`, each pair's ends are of the same groups as those of an edge in `like`.
    """
    n, keys = dataset.num_nodes, np.empty(0, np.int64)
    draws = None if groups is None else Groups(groups)
    for _ in range(_ATTEMPTS):
        if len(keys) >= count:
            return np.stack(np.divmod(rng.permutation(keys)[:count], n), axis=1)
        ends = (
            draws.draw_alike(like[rng.integers(len(like), size=count)].T, rng)
            if draws
            else rng.integers(n, size=(2, count))
        )
        low, high = np.sort(ends, axis=0)
        free = (low != high) & (find_edges(dataset.indptr, dataset.indices, low, high) < 0)
        keys = np.union1d(keys, low[free] * n + high[free])
    raise BadInput(f"task=link needs {count} non-edges to score against, and has {len(keys)}")
