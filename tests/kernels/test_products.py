import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.kernels import dense, panels
from bench.kernels.dense import relu_dropout
from bench.loading.device import Device
from bench.models.aggregate import beside_targets, build_transpose
from support.graphs import communities, dense_block, dense_p
from support.strategies import graphs, subsets


@given(graphs(), st.data(), st.sampled_from([1, 7, 8, 13, 40, 64, 109]))
def test_propagate_and_row_dots(graph, data, width):
    nodes = data.draw(subsets(graph))
    values = np.random.default_rng(0).standard_normal((graph.num_nodes, width), dtype=np.float32)
    expected = dense_p(graph) @ values
    np.testing.assert_allclose(bench.propagate(graph, values), expected, atol=1e-5)
    np.testing.assert_allclose(bench.propagate(graph, values, nodes), expected[nodes], atol=1e-5)
    vector = graph.features[0]
    np.testing.assert_allclose(
        bench.row_dots(graph, nodes, vector), graph.features[nodes] @ vector, atol=1e-5
    )


# float64 takes the route that a GPU takes.
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("learned", [False, True])
@given(graph=graphs(), data=st.data())
def test_aggregation_and_its_gradients(dtype, learned, graph, data):
    block = bench.sample_neighbours(graph, data.draw(subsets(graph)), 6, np.random.default_rng(0))
    block.learned = learned
    build_transpose(block)
    moved = Device("cpu").keep({"block": block})["block"]
    matrix = torch.tensor(dense_block(block, graph.num_nodes)[:, block.sources], dtype=dtype)
    torch.manual_seed(0)
    values = torch.randn(len(block.sources), 9, dtype=dtype, requires_grad=True)
    upstream = torch.randn(len(block.targets), 9, dtype=dtype)
    if learned:
        weights = (2 * moved.weights.to(dtype)).requires_grad_()
        moved, matrix = moved.with_weights(weights), 2 * matrix

    out = moved @ values
    out.backward(upstream)
    torch.testing.assert_close(out, matrix @ values)
    torch.testing.assert_close(values.grad, matrix.T @ upstream)
    if learned:
        expected = (upstream @ values.T)[moved.entry_rows(), moved.indices]
        torch.testing.assert_close(weights.grad, expected)


@given(graphs())
def test_a_symmetric_block_serves_as_its_own_transpose(graph):
    block = bench.full_block(graph, np.arange(graph.num_nodes))
    block.symmetric = graph.model == "gcn"
    build_transpose(block)
    assert (block._transpose is None) == block.symmetric
    moved = Device("cpu").keep({"block": block})["block"]
    product = moved.transposed_product(torch.tensor(graph.features))
    np.testing.assert_allclose(product, dense_p(graph).T @ graph.features, atol=1e-5)


@pytest.mark.parametrize("cache_bytes", [0, 1 << 24])  # streamed, and plain
@given(width=st.integers(1, 90), rows=st.integers(1, 20), skew=st.integers(0, 15))
def test_gather_fills_its_rows_and_nothing_else(cache_bytes, width, rows, skew):
    rng = np.random.default_rng(0)
    table, ids = rng.random((9, width), np.float32), rng.integers(9, size=rows)
    room = np.zeros(skew + rows * width + 16, np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dense, "_CACHE_BYTES", cache_bytes)
        dense.gather_rows(table, ids, room[skew:-16].reshape(rows, width))
    np.testing.assert_array_equal(room, np.pad(table[ids].ravel(), (skew, 16)))


def test_dropout_is_unbiased_and_independent_across_rows_and_columns():
    kept = relu_dropout(np.ones((4000, 64), np.float32), 0.25, np.uint64(1))
    assert np.unique(kept) == pytest.approx([0, 4 / 3])
    assert kept.mean() == pytest.approx(1, abs=0.005)
    for matrix in (kept.T, kept.reshape(64, -1)):
        assert np.abs(np.corrcoef(matrix) - np.eye(64)).max() < 0.075


def test_dropout_zeroes_negatives_and_lets_nan_through():
    out = relu_dropout(np.array([[-1, np.nan, 2]], np.float32), 0.0, np.uint64(1))
    np.testing.assert_array_equal(out, [[0, np.nan, 2]])


@given(graphs(), st.sampled_from([16, 41, 64, 150]), st.integers(1, 3), st.booleans())
def test_panels_give_the_power_of_p(graph, width, hops, weighted):
    rng = np.random.default_rng(0)
    if weighted:
        weights = 0.5 + rng.random(len(graph.indices))
        arrays = graph.indptr, graph.indices, graph.features, graph.model
        graph = bench.Graph(*arrays, directed=True, weights=weights)
    values = rng.standard_normal((graph.num_nodes, width), dtype=np.float32)
    p = dense_block(bench.full_block(graph, np.arange(graph.num_nodes)), graph.num_nodes)
    expected = np.linalg.matrix_power(p, hops) @ values
    found = panels.power_in_panels(graph, values, hops)
    np.testing.assert_allclose(found, expected, atol=1e-5 * max(1, np.abs(expected).max()))


def test_a_large_table_on_a_dense_graph_takes_panels_whatever_the_threads():
    dataset = communities(9000, degree=24, width=500)
    graph = bench.Graph(dataset.indptr, dataset.indices, dataset.features)
    assert panels.suits_panels(graph, graph.features)
    found, threads = bench.propagate(graph, graph.features), numba.get_num_threads()
    by_rows = bench.propagate(graph, graph.features, np.arange(9000))
    np.testing.assert_allclose(found, by_rows, atol=1e-4)
    clusters = graph.indptr, graph.indices, np.arange(9000), 0, 50, 3, 16
    labels = bench.propagate_labels(*clusters)
    numba.set_num_threads(1)
    try:
        np.testing.assert_array_equal(bench.propagate(graph, graph.features), found)
        np.testing.assert_array_equal(bench.propagate_labels(*clusters), labels)
    finally:
        numba.set_num_threads(threads)
    assert 25 < np.bincount(labels).max() <= 50


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@given(graph=graphs(), data=st.data())
def test_sums_beside_the_targets_have_the_gradient_of_their_two_parts(dtype, graph, data):
    block = bench.full_block(graph, data.draw(subsets(graph)))
    build_transpose(block)
    moved, count = Device("cpu").keep({"block": block})["block"], len(block.targets)
    values = torch.randn(len(block.sources), 9, dtype=dtype, requires_grad=True)
    both = beside_targets(moved, values), torch.cat([moved @ values, values[:count]], dim=1)
    upstream = torch.randn(count, 18, dtype=dtype)
    torch.testing.assert_close(*both)
    torch.testing.assert_close(*(torch.autograd.grad(out, values, upstream) for out in both))
