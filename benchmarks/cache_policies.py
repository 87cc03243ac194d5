"""The hit rates of cache policies on samplers' real batches: python benchmarks/cache_policies.py

Each sampler draws 200 batches, and the second hundred count. No clock is involved.
"""

import argparse
from collections import OrderedDict
from itertools import chain, islice, repeat

import numba
import numpy as np

import bench
from bench.loading.features import most_used
from bench.loading.row_cache import RowCache

SAMPLERS = {
    "graphsage": {"method": "graphsage", "batch_size": 256},
    "labor": {"method": "labor", "batch_size": 256},
    "labor, dependent": {"method": "labor", "batch_size": 256, "batch_dependency": 64},
    "ladies": {"method": "ladies", "batch_size": 256},
    "cluster-gcn": {"method": "cluster-gcn"},
    "graphsaint-rw": {"method": "graphsaint-rw"},
}


def ours(batches, size, loader):
    cache = RowCache(loader.graph.num_nodes, size, 1)
    for ids in batches:
        rows = np.empty((len(ids), 1), np.float32)
        cache.offer(ids, rows, misses := cache.fetch(ids, rows))
        yield len(ids) - len(misses)


def fixed(batches, size, loader):
    """That of features=cache."""
    graph = loader.graph
    kept = most_used(graph, loader.dataset.numpy(), 2, size / graph.num_nodes)
    return (np.isin(ids, kept).sum() for ids in batches)


def lru(batches, size, loader):
    kept = OrderedDict()
    for ids in batches:
        yield sum(node in kept for node in ids.tolist())
        for node in ids.tolist():
            kept[node] = kept.pop(node, None)
        while len(kept) > size:
            kept.popitem(last=False)


def sieve(batches, size, loader):
    count = loader.graph.num_nodes
    marks, newer, older = np.full(count, -1), np.full(count + 1, count), np.full(count + 1, count)
    hand, held = count, 0
    for ids in batches:
        is_hit = marks[ids] >= 0
        marks[ids[is_hit]] = 1
        hand, held = _insert(ids[~is_hit], size, marks, newer, older, hand, held)
        yield is_hit.sum()


@numba.njit
def _insert(ids, size, marks, newer, older, hand, held):
    """SIEVE (Zhang et al. 2024) on a ring, whose last place stands for both its ends."""
    ends = len(marks)
    for node in ids:
        while held == size:
            if hand != ends and marks[hand] == 0:
                newer[older[hand]], older[newer[hand]] = newer[hand], older[hand]
                marks[hand], held = -1, held - 1
            elif hand != ends:
                marks[hand] = 0
            hand = newer[hand]
        newer[node], older[node] = ends, older[ends]
        newer[older[ends]] = node
        older[ends], marks[node], held = node, 0, held + 1
    return hand, held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", default="arxiv-tape,wordnet")
    parser.add_argument("--shares", default="0.1,0.3")
    given, policies = parser.parse_args(), (ours, sieve, lru, fixed)
    print("graph | sampler | share", *(policy.__name__ for policy in policies), sep=" | ")
    table = []
    for dataset in given.datasets.split(","):
        for name, arguments in SAMPLERS.items():
            loader = bench.Loader(dataset, **arguments)
            drawn = islice(chain.from_iterable(repeat(loader)), 200)
            batches = [np.array(batch.sampled.blocks[0].sources) for batch in drawn]
            for share in map(float, given.shares.split(",")):
                size, rows = round(share * loader.graph.num_nodes), sum(map(len, batches[100:]))
                table.append([sum(list(p(batches, size, loader))[100:]) / rows for p in policies])
                print(dataset, name, share, *(f"{rate:.3f}" for rate in table[-1]), sep=" | ")
    print("mean | | ", *(f"{rate:.3f}" for rate in np.mean(table, axis=0)), sep=" | ")


if __name__ == "__main__":
    main()
