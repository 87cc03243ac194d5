"""Synthetic graphs: a degree-corrected block model with two levels.

Nodes lie on a line, cut into communities (the classes) and these into small circles. An edge stays
in its circle, stays in its community, or goes anywhere; its ends are drawn in proportion to
log-normal weights. Features are noise around a community's mean plus a circle's. Some labels are
drawn again, so that no model is perfect, and the ids are shuffled, so that neighbours do not lie
together in memory.

With `in_district`, the k-th circles of all communities form a district, and that share of the edges
stays in it. The graph's clusters are then districts, which hold every class.
"""

import numpy as np

from bench.data.cards import Generator
from bench.data.dataset import Dataset, EdgeSplit, NodeSplit
from bench.data.memory import allocate
from bench.graph.features import row_chunks
from bench.kernels.edges import undirected_csr
from bench.kernels.jit import draw_key, parallel, prange, random_below

_MEAN_WEIGHT = 8
_CIRCLE_NODES_PER_DEGREE = 4
_PER_MILLION = 1_000_000


def generate(spec: Generator, metric: str | None = None) -> Dataset:
    rng = np.random.default_rng(0)
    held = spec.held_out_edges
    community, circle = _plant(spec, rng)
    ids = rng.permutation(spec.nodes).astype(np.int32)
    edges = _distinct_edges(spec, spec.edges + held, community, circle, ids, rng)
    position = np.argsort(ids)
    community, circle = community[position], circle[position]

    edge_split = None
    if held:
        chosen = rng.choice(len(edges), held, replace=False)
        edge_split = _edge_split(spec, edges[chosen].astype(np.int64), metric, rng)
        edges = np.delete(edges, chosen, axis=0)
    indptr, indices = undirected_csr(edges[:, 0], edges[:, 1], spec.nodes)
    del edges
    features = _features(spec, community, circle, rng)
    if held:
        return Dataset(
            indptr, indices, features, edge_split=edge_split, metric=metric or "hits@100"
        )

    redrawn = rng.random(spec.nodes) < spec.label_noise
    labels = np.where(redrawn, rng.permutation(community), community).astype(np.int64)
    parts = np.split(rng.permutation(spec.nodes), np.cumsum([spec.train, spec.valid, spec.test]))
    splits = {"random": NodeSplit(*map(np.sort, parts[:3]))}
    return Dataset(indptr, indices, features, labels, splits, metric=metric or "accuracy")


def _plant(spec: Generator, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The community and the circle of each position on the line. Both are in ascending order."""
    shares = np.cumsum(rng.uniform(1, 3, spec.communities))
    line = np.arange(spec.nodes)
    community = np.searchsorted(shares / shares[-1] * spec.nodes, line, side="right")
    size = max(2, _CIRCLE_NODES_PER_DEGREE * 2 * spec.edges // spec.nodes)
    if not spec.in_district:
        return community, np.unique(community + line // size, return_inverse=True)[1]
    _, first, rank, sizes = np.unique(community, True, True, True)
    districts = np.clip(spec.nodes // size, 1, sizes.min())  # so that no circle is empty
    return community, rank * districts + (line - first[rank]) * districts // sizes[rank]


def _distinct_edges(
    spec: Generator,
    count: int,
    community: np.ndarray,
    circle: np.ndarray,
    ids: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw exactly `count` distinct edges, as int32 pairs of shuffled ids."""
    weights = np.ceil(_MEAN_WEIGHT * rng.lognormal(-0.5, 1, spec.nodes)).astype(np.int64)
    # A position holds as many slots as its weight, so a uniform slot is a weighted node.
    slots = np.repeat(np.arange(spec.nodes, dtype=np.int32), weights)
    first_slot = np.concatenate([[0], np.cumsum(weights)])
    levels = np.stack([circle, community + circle[-1] + 1], axis=1)
    bounds = np.concatenate([_slot_ranges(group, first_slot) for group in (circle, community)])
    shares = [spec.in_circle, spec.in_community, spec.in_district]
    limits = (np.cumsum(shares) * _PER_MILLION).astype(np.int64)
    districts = int(circle[community == community[0]][-1]) + 1

    keys, draws_per_edge = np.empty(0, np.int64), 1.0
    while (had := len(keys)) < count:
        draws = int((count - had) * draws_per_edge) + 16
        keys = np.concatenate(
            [keys, _draw_pairs(draw_key(rng), draws, slots, levels, bounds, limits, districts, ids)]
        )
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1).astype(bool)]  # a loop's key is -1
        draws_per_edge = min(4.0, 1.4 * draws / max(1, len(keys) - had))
    keys = np.delete(keys, rng.choice(len(keys), len(keys) - count, replace=False))
    return keys.view(np.int32).reshape(-1, 2)


def _slot_ranges(group: np.ndarray, first_slot: np.ndarray) -> np.ndarray:
    """The start and stop of each group's slots."""
    starts = first_slot[np.searchsorted(group, np.arange(group[-1] + 2))]
    return np.stack([starts[:-1], starts[1:]], axis=1)


@parallel
def _draw_pairs(
    key: np.uint64,
    count: int,
    slots: np.ndarray,
    levels: np.ndarray,
    bounds: np.ndarray,
    limits: np.ndarray,
    districts: int,
    ids: np.ndarray,
) -> np.ndarray:
    """Draw `count` edges, each as the key `low << 32 | high`, or -1 for a self loop."""
    keys = np.empty(count, np.int64)
    for e in prange(count):
        # Sources sweep the line in order, which keeps most reads in cache.
        source = slots[(np.int64(e) * len(slots) + random_below(key, 3 * e, len(slots))) // count]
        reach = random_below(key, 3 * e + 1, _PER_MILLION)
        start, stop = 0, len(slots)
        if reach < limits[1]:
            group = levels[source, 0 if reach < limits[0] else 1]
            start, stop = bounds[group, 0], bounds[group, 1]
        elif reach < limits[2]:  # the source's district, in the community of a random node
            other = levels[slots[random_below(key, 3 * count + e, len(slots))], 0]
            group = other - other % districts + levels[source, 0] % districts
            start, stop = bounds[group, 0], bounds[group, 1]
        target = slots[start + random_below(key, 3 * e + 2, stop - start)]
        u, v = np.int64(ids[source]), np.int64(ids[target])
        keys[e] = -1 if u == v else (min(u, v) << 32) | max(u, v)
    return keys


def _features(
    spec: Generator, community: np.ndarray, circle: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    def means(groups: int, length: float) -> np.ndarray:
        return rng.standard_normal((groups, spec.features), np.float32) * np.float32(
            length / np.sqrt(spec.features)
        )

    of_community = means(spec.communities, spec.signal)
    of_circle = means(int(circle.max()) + 1, spec.signal / 2)
    features = allocate((spec.nodes, spec.features), np.float32)
    for rows in row_chunks(spec.nodes, spec.features, features):
        rng.standard_normal(dtype=np.float32, out=features[rows])
        features[rows] += of_community[community[rows]] + of_circle[circle[rows]]
    return features


def _edge_split(
    spec: Generator, held: np.ndarray, metric: str | None, rng: np.random.Generator
) -> EdgeSplit:
    """Split the held-out edges, and draw uniform negatives: in a sparse graph, few are edges."""
    valid, test = np.split(rng.permuted(held, axis=1), [spec.valid])
    negatives = (
        rng.integers(
            spec.nodes, size=(len(part), spec.negatives) if metric == "mrr" else (spec.negatives, 2)
        )
        for part in (valid, test)
    )
    return EdgeSplit(valid, test, *negatives)
