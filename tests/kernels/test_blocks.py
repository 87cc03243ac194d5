"""Every block-building kernel against the dense P."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.kernels.edges import find_edges, undirected_csr
from support.graphs import (
    PATH,
    communities,
    dense_adjacency,
    dense_block,
    dense_p,
    graph_of,
    normalised,
)
from support.strategies import edge_lists, graphs, subsets


def assert_clean(graph):
    scratch = graph._scratch
    assert (scratch.local == -1).all() and not scratch.member.any() and not scratch.mass.any()


@given(edge_lists())
def test_csr_is_symmetric_sorted_and_free_of_loops_and_repeats(case):
    edges, n = case
    expected = np.zeros((n, n), bool)
    expected[edges[:, 0], edges[:, 1]] = expected[edges[:, 1], edges[:, 0]] = True
    np.fill_diagonal(expected, False)
    graph = graph_of(edges, n)
    rows, columns = np.nonzero(expected)
    np.testing.assert_array_equal(graph.indices, columns)
    np.testing.assert_array_equal(graph.degree, expected.sum(axis=1))
    np.testing.assert_array_equal(graph.edges(), np.argwhere(np.triu(expected)))
    found = find_edges(graph.indptr, graph.indices, *np.indices((n, n)).reshape(2, -1).copy())
    np.testing.assert_array_equal(found.reshape(n, n) >= 0, expected)
    np.testing.assert_array_equal(found.reshape(n, n)[rows, columns], np.arange(len(rows)))


def test_pair_keys_do_not_overflow_with_large_ids():
    n = 3_000_000
    indptr, indices = undirected_csr(np.array([n - 1], np.int32), np.array([n - 2], np.int32), n)
    assert indices.tolist() == [n - 1, n - 2] and indptr[-3:].tolist() == [0, 1, 2]


@given(graphs(), st.data())
def test_full_block_holds_the_rows_of_p_with_the_targets_first(graph, data):
    nodes = data.draw(subsets(graph))
    block = bench.full_block(graph, nodes)
    np.testing.assert_allclose(dense_block(block, graph.num_nodes), dense_p(graph)[nodes], 1e-6)
    np.testing.assert_allclose(block.row_sums(), dense_p(graph)[nodes].sum(axis=1), 1e-6)
    np.testing.assert_array_equal(block.sources[: len(nodes)], nodes)
    assert len(set(block.sources)) == len(block.sources)
    assert_clean(graph)


@given(graphs(), st.data(), st.integers(1, 4))
def test_neighbours_are_distinct_and_weighted_by_degree_over_count(graph, data, fanout):
    nodes = data.draw(subsets(graph))
    block = bench.sample_neighbours(graph, nodes, fanout, np.random.default_rng(0))
    for row, v in zip(dense_block(block, graph.num_nodes), nodes, strict=True):
        exact, degree = dense_p(graph)[v], graph.degree[v]
        drawn = np.setdiff1d(np.flatnonzero(row), [v])
        assert len(drawn) == min(fanout, degree)
        np.testing.assert_allclose(row[drawn], exact[drawn] * degree / max(len(drawn), 1), 1e-6)
        assert row[v] == pytest.approx(exact[v])
    assert_clean(graph)


@given(graphs(), st.data())
def test_make_block_applies_each_boost_and_adds_the_own_term(graph, data):
    nodes = data.draw(subsets(graph))
    rng = np.random.default_rng(0)
    boosts = dense_adjacency(graph)[nodes] * rng.integers(0, 4, (len(nodes), graph.num_nodes))
    indptr = np.concatenate([[0], np.count_nonzero(boosts, axis=1).cumsum()])
    block = bench.make_block(graph, nodes, indptr, boosts.nonzero()[1], boosts[boosts > 0])
    expected = dense_p(graph)[nodes] * (boosts + np.eye(graph.num_nodes)[nodes])
    np.testing.assert_allclose(dense_block(block, graph.num_nodes), expected, 1e-6)


@given(graphs(), st.data(), st.booleans())
def test_induced_subgraph(graph, data, renormalise):
    nodes = data.draw(subsets(graph))
    block = bench.induced_subgraph(graph, np.tile(nodes, 2), renormalise=renormalise, edge_ids=True)
    inside = np.ix_(np.sort(nodes), np.sort(nodes))
    expected = dense_p(graph)[inside]
    if renormalise:
        expected = normalised(dense_adjacency(graph)[inside], graph.model)
    np.testing.assert_array_equal(block.targets, np.sort(nodes))
    np.testing.assert_allclose(
        dense_block(block, graph.num_nodes)[:, block.sources], expected, 1e-6
    )
    ends = block.per_entry(block.targets), block.sources[block.indices]
    np.testing.assert_array_equal(block.edge_ids, find_edges(graph.indptr, graph.indices, *ends))
    assert_clean(graph)


@given(graphs(), st.data())
def test_restricted_block_keeps_only_sources_that_are_heard(graph, data):
    targets, sources = data.draw(subsets(graph)), data.draw(subsets(graph))
    boost = np.zeros(graph.num_nodes)
    boost[sources] = 1 + sources
    block = bench.restricted_block(
        graph, targets, np.tile(sources, 2), np.tile(boost[sources] / 2, 2)
    )
    expected = dense_p(graph)[targets] * boost
    np.testing.assert_allclose(dense_block(block, graph.num_nodes), expected, 1e-6)
    assert sorted(block.sources) == np.flatnonzero(expected.any(axis=0)).tolist()
    assert_clean(graph)


@given(graphs(), st.data(), st.sampled_from([0, 700]))
def test_column_mass(graph, data, padding):
    nodes = data.draw(subsets(graph))
    graph = graph_of(graph.edges(), graph.num_nodes + padding, graph.model)  # too many to sweep
    columns, mass = bench.column_mass(graph, nodes)
    expected = (dense_p(graph)[nodes] ** 2).sum(axis=0)
    assert columns.tolist() == np.flatnonzero(expected).tolist()
    np.testing.assert_allclose(mass, expected[columns], 1e-5)
    assert_clean(graph)


@pytest.mark.parametrize("node", [-1, 4])
def test_a_node_outside_the_graph_is_refused(node):
    with pytest.raises(IndexError, match="outside 0 to 3"):
        bench.full_block(graph_of(PATH, 4), np.array([node]))


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two cores")
def test_batches_do_not_depend_on_the_thread_count():
    data = communities(900, degree=30)
    graph, before, drawn = (
        bench.Graph(data.indptr, data.indices, data.features),
        numba.get_num_threads(),
        [],
    )
    for threads in (1, 2):
        numba.set_num_threads(threads)
        rng = np.random.default_rng(0)
        sampled = bench.sample_neighbours(graph, np.arange(500), 5, rng)
        induced = bench.induced_subgraph(
            graph, bench.random_walks(graph, np.arange(90), 3, rng).ravel()
        )
        drawn.append([(b.sources, b.indptr, b.indices, b.weights) for b in (sampled, induced)])
    numba.set_num_threads(before)
    np.testing.assert_equal(*drawn)


def test_selection_across_the_words_of_its_bit_sets():
    graph = graph_of(np.random.default_rng(0).integers(200, size=(30_000, 2)), 200)
    nodes = np.flatnonzero(np.random.default_rng(1).random(200) < 0.5)
    assert graph.degree.min() > 128
    block = bench.induced_subgraph(graph, nodes, edge_ids=True)
    expected = dense_p(graph)[np.ix_(nodes, nodes)]
    np.testing.assert_allclose(dense_block(block, 200)[:, nodes], expected, 1e-5)
    edges = block.edge_ids >= 0
    np.testing.assert_array_equal(graph.indices[block.edge_ids[edges]], nodes[block.indices[edges]])
    assert_clean(graph)
