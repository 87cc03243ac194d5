"""Cutting a graph into parts of about equal size, with few edges between them.

The paper uses METIS, which on a large graph takes minutes and several copies of the edges. With
`clusters`, METIS cuts a much smaller graph of clusters, and each node then moves to the part that
holds most of its neighbours. Both steps are size-constrained label propagation (Meyerhenke, Sanders
and Schulz 2014). Where even the clusters are too many for METIS, they are grouped by label
propagation too, which cuts a few points more of the edges.
"""

from typing import Any

import numba
import numpy as np
from scipy.sparse import csr_array

import bench

_CLUSTERS_A_PART = 6
MOST_METIS_CLUSTERS = 100_000  # which take it a few seconds
_KEPT_EDGES = 8  # the heaviest of each cluster
_COUNTED_EDGES = 32  # of each node, evenly spaced
_IMBALANCE = 0.05
_SWEEPS, _VOTERS = 3, 64


def partition(
    graph: bench.Graph, parts: int, partitioner: str, rng: np.random.Generator
) -> np.ndarray:
    """Each node's part. A cut edge counts the same whatever its direction, weight or type."""
    size, edges = graph.num_nodes / parts, (graph.indptr, graph.indices)
    if graph.directed:
        entries = np.ones(len(graph.indices), bool), graph.indices, graph.indptr
        one_way = csr_array(entries, (graph.num_nodes,) * 2)
        both = (one_way + one_way.T).tocsr()
        edges = both.indptr.astype(np.int64), both.indices.astype(np.int32)
    if partitioner == "metis" or size < 2 * _CLUSTERS_A_PART:
        return _metis(parts, *edges, rng)
    alone, most = np.arange(graph.num_nodes), int(size / _CLUSTERS_A_PART)
    labels = bench.propagate_labels(*edges, alone, 0, most, _SWEEPS, _VOTERS)
    _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    members, starts = np.argsort(clusters, kind="stable"), np.append(0, sizes.cumsum())
    heavy = _heaviest_edges(*edges, clusters.astype(np.int32), members, starts, _KEPT_EDGES)
    coarse = csr_array(heavy, (len(sizes), len(sizes)))
    coarse = coarse.maximum(coarse.T)
    if len(sizes) > MOST_METIS_CLUSTERS:
        owners = _pack(parts, coarse, sizes)[clusters]
    else:
        weights = {"vweights": sizes, "eweights": coarse.data.astype(np.int64)}
        owners = _metis(parts, coarse.indptr, coarse.indices, rng, **weights)[clusters]
    least, most = int(size * (1 - _IMBALANCE)), int(size * (1 + _IMBALANCE)) + 1
    return bench.propagate_labels(*edges, owners, least, most, _SWEEPS, 2 * _VOTERS)


def _pack(parts: int, coarse: csr_array, sizes: np.ndarray) -> np.ndarray:
    """Each cluster's part: groups of neighbouring clusters fill the parts one after another."""
    edges, alone = (coarse.indptr.astype(np.int64), coarse.indices), np.arange(len(sizes))
    groups = bench.propagate_labels(*edges, alone, 0, len(sizes) // parts, _SWEEPS, _VOTERS)
    order, owners = np.argsort(groups, kind="stable"), np.empty(len(sizes), np.int64)
    ends = np.cumsum(sizes[order])
    owners[order] = (ends - 1) * parts // ends[-1]
    return owners


def _metis(
    parts: int, indptr: np.ndarray, indices: np.ndarray, rng: np.random.Generator, **weights: Any
) -> np.ndarray:
    import pymetis

    adjacency = pymetis.CSRAdjacency(np.asarray(indptr, np.int64), indices.astype(np.int64))
    options = pymetis.Options(seed=int(rng.integers(1 << 31)))
    # Recursive bisection: k-way takes four times as long at Reddit's size.
    _, owners = pymetis.part_graph(parts, adjacency, recursive=True, options=options, **weights)
    return np.asarray(owners)


@numba.njit(cache=True)
def _heaviest_edges(
    indptr: np.ndarray,
    indices: np.ndarray,
    clusters: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    most: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each cluster, the `most` others to which it has most edges, as CSR's three arrays."""
    count = len(starts) - 1
    totals, met = np.zeros(count, np.int32), np.empty(count, np.int32)
    room = min(count * most, len(indices))
    weights, columns = np.empty(room, np.int32), np.empty(room, np.int32)
    offsets = np.zeros(count + 1, np.int64)
    for cluster in range(count):
        found = 0
        for v in members[starts[cluster] : starts[cluster + 1]]:
            start, stop = indptr[v], indptr[v + 1]
            for u in indices[start : stop : 1 + (stop - start) // _COUNTED_EDGES]:
                other = clusters[u]
                if other != cluster:
                    met[found] = other
                    found += totals[other] == 0
                    totals[other] += 1
        kept = met[:found]
        if found > most:
            counts = totals[kept]
            lightest = np.partition(counts, found - most)[found - most]
            kept = np.concatenate((kept[counts > lightest], kept[counts == lightest]))[:most]
        start = offsets[cluster]
        end = start + len(kept)
        offsets[cluster + 1] = end
        weights[start:end], columns[start:end] = totals[kept], kept
        totals[met[:found]] = 0
    return weights[: offsets[-1]], columns[: offsets[-1]], offsets
