"""Tables on disk give what tables in memory do."""

import ctypes
import mmap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bench
from bench.data.layout import places_by_cluster
from bench.kernels import row_file
from bench.loading import disk, smoothing
from bench.loading.row_cache import RowCache
from support.device_cases import METHODS, start, train
from support.graphs import communities, dataset_of, on_disk


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that small tables take every path that large ones do."""
    monkeypatch.setattr(disk, "_PIECE_VALUES", 700)
    monkeypatch.setattr(disk, "_SORTED_VALUES", 1000)
    monkeypatch.setattr(disk, "_SMALL_VALUES", 0)
    monkeypatch.setattr(smoothing, "_LEAST_PANEL", 0)
    monkeypatch.setattr(smoothing, "_PRODUCT", 1500)
    monkeypatch.setattr("bench.models.exact_blocks._HELD_VALUES", 2000)


def random_rows(count, width, seed=0):
    return np.random.default_rng(seed).standard_normal((count, width), np.float32)


@pytest.mark.parametrize(("count", "width"), [(1, 1), (300_000, 1), (9000, 37), (300, 1024)])
def test_reads_and_writes_are_an_arrays(monkeypatch, count, width):
    monkeypatch.setattr(disk, "_SORTED_VALUES", 100_000)
    rng, due = np.random.default_rng(0), random_rows(count, width)
    table = on_disk(due)
    assert np.array_equal(table[:], due) and np.array_equal(table[-1], due[-1])
    own, due = table.like(width), np.zeros_like(due)
    for size in (0, 1, 20, count // 3, 2 * count):
        ids, out = rng.integers(count, size=size), np.empty((size, width), np.float32)
        own[ids] = due[ids] = random_rows(size, width, size)
        own.fetch(ids := rng.permutation(ids), out, Counter())
        assert np.array_equal(out, due[ids]) and np.array_equal(own[:], due)
    with pytest.raises(TypeError):
        table[np.arange(1)] = due[:1]
    with pytest.raises(IndexError):
        table[np.array([count])]


def test_near_rows_are_one_read_and_far_ones_two():
    assert row_file._join(np.array([0, 1, 5, 500, 501]), 4096).tolist() == [0, 3, 5]
    table = on_disk(random_rows(600, 1024))
    table[np.argsort(table._places)[[501, 0, 5, 500, 1]]]
    assert table.disk_bytes == (6 + 2) * 4096


def test_a_read_leaves_nothing_in_the_page_cache_for_the_next_method():
    table = on_disk(random_rows(2000, 1024))
    table[:]
    pages = np.frombuffer(mmap.mmap(table._file._file.fileno(), 0), np.uint8)
    is_cached = np.ones(len(pages) // mmap.PAGESIZE + 1, np.uint8)
    address, size = ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(len(pages))
    assert ctypes.CDLL(None).mincore(address, size, ctypes.c_void_p(is_cached.ctypes.data)) == 0
    assert not (is_cached[:2000] & 1).any()


def test_threads_share_a_cache():
    due = random_rows(500, 8)
    table = on_disk(due, share=0.1)

    def is_right(seed):
        ids = (500 * np.random.default_rng(seed).random(200) ** 3).astype(np.int64)
        table.fetch(ids, out := np.empty((200, 8), np.float32), Counter())
        return np.array_equal(out, due[ids])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(200)))


def hit_rate(batches):
    cache, hits = RowCache(1000, 100, 1), []
    for ids in batches:
        rows = ids[:, None].astype(np.float32)
        cache.offer(ids, rows, misses := cache.fetch(ids, rows))
        hits.append(1 - len(misses) / len(ids))
    return np.mean(hits[len(hits) // 2 :])


def test_the_cache_follows_a_change_and_withstands_a_sweep():
    assert hit_rate([np.arange(100)] * 20 + [np.arange(500, 600)] * 200) > 0.99
    assert hit_rate(np.split(np.arange(1000), 10) * 20) == pytest.approx(0.1)


def test_the_layout_puts_a_clique_together():
    cliques = np.random.default_rng(0).permutation(800).reshape(100, 8)
    edges = [(u, v) for clique in cliques for u in clique for v in clique if u < v]
    places = places_by_cluster(dataset_of(edges, 800))
    assert sorted(places) == list(range(800)) and (np.ptp(places[cliques], axis=1) == 7).all()


@pytest.mark.parametrize("model", ["gcn", "sage"])
@pytest.mark.parametrize("width", [5, 50])
def test_products_with_a_table_on_disk_or_in_panels(monkeypatch, model, width):
    dataset = communities()
    weights = np.random.default_rng(0).uniform(1, 2, len(dataset.indices)) if width > 5 else None
    arrays = dataset.indptr, dataset.indices, dataset.features
    graph = bench.Graph(*arrays, model, directed=True, weights=weights)
    rows, nodes = random_rows(graph.num_nodes, width), np.array([7, 239, 3, 7])
    p, table = bench.propagate(graph, np.eye(240, dtype=np.float32)), on_disk(rows)
    np.testing.assert_allclose(bench.propagate(graph, table, nodes), (p @ rows)[nodes], atol=1e-5)
    np.testing.assert_allclose(smoothing.smooth_on_disk(graph, table, 2), p @ p @ rows, atol=1e-5)
    monkeypatch.setattr(smoothing, "_IN_PLACE", 0)
    np.testing.assert_allclose(smoothing.smooth_on_host(graph, rows, 2), p @ p @ rows, atol=1e-5)


ON_DISK = sorted(METHODS.keys() - {"full-batch", "untrained", "yoso-smooth", "sgc-smooth"})
CASES = [(name, {}) for name in ON_DISK if "dgl" not in name]
CASES += [("graphsage", {"model": model, "depth": 3}) for model in ("sage", "gat", "gin")]
CASES += [(name, {"task": "link"}) for name in ("graphsage", "sgc", "yoso")]
CASES += [(name, {"workers": 2}) for name in ("labor", "gas", "vr-gcn")]
CASES += [("graphsage", {"model": "sage", "precompute": "on"}), ("graphsage", {"residual": True})]
CASES += [("graphsage", {"model": "rgcn", "direction": "both"})]
CASES += [("sgc", {"params": {"powers": (1, 2)}}), ("yoso", {"params": {"forward": "exact"}})]
CASES += [("yoso", {"params": {"rank": 8, "basis_lr": 0.1}, "max_steps": 1})]


@pytest.mark.parametrize(("name", "changes"), CASES, ids=str)
def test_losses_and_outputs_are_those_from_memory(monkeypatch, name, changes):
    due_losses, due = train(start(name, "cpu", **changes))
    monkeypatch.setattr(disk.DiskFeatures, "dense", None)  # nothing may read all rows at once
    trainer = start(name, "cpu", features="disk", **changes)
    losses, outputs = train(trainer)
    assert losses == pytest.approx(due_losses, rel=1e-4 if name in ("yoso", "as-gcn") else 1e-6)
    np.testing.assert_allclose(outputs, due, atol=1e-3 * float(due.abs().max()))
    assert trainer.device.traffic["rows"] > 0 and trainer.task.graph._features.disk_bytes > 0
