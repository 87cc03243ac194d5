import numpy as np
import pytest
import scipy.sparse
import torch

import bench
from bench.errors import ContractError
from bench.kernels.device_graph import host_block
from bench.kernels.edge_weights import with_details
from bench.kernels.products import propagate_compact
from bench.loading.device import Device
from support.graphs import dense_block
from support.tangled import DIRECTIONS, NODES, exact_parts, parts_of, tangled_graph

EVERYONE = np.arange(NODES)
SOME = np.array([0, 1, 2, 3, 5, 6, 8, 9, 11, 12, 29, 30, 31, 35])


@pytest.fixture(
    params=[(m, d) for m in ("gcn", "sage", "gin", "rgcn") for d in DIRECTIONS], ids="-".join
)
def form(request):
    return request.param


def by_relation(graph, block):
    return parts_of(
        Device("cpu").move(with_details(graph, host_block(block))), graph._sizes[0]
    ).numpy()


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_every_kernel_has_the_exact_p(form):
    graph, parts = tangled_graph(*form), exact_parts(*form)
    p, device = parts.sum(axis=0), bench.DeviceGraph(graph, torch.device("cpu"))
    assert graph.symmetric == np.allclose(p, p.T)
    close(by_relation(graph, bench.full_block(graph, EVERYONE)), parts)
    close(
        by_relation(
            graph, device.block(device.put(EVERYONE), device.entries(device.put(EVERYONE)))
        ),
        parts,
    )
    close(by_relation(graph, bench.induced_subgraph(graph, SOME)), parts[:, SOME][:, :, SOME])
    boost = np.ones(len(graph.indices))
    close(
        dense_block(bench.make_block(graph, EVERYONE, graph.indptr, graph.indices, boost), NODES), p
    )
    close(bench.full_block(graph, SOME).correction(graph), 1)
    close(
        dense_block(bench.restricted_block(graph, SOME, EVERYONE, EVERYONE + 1), NODES),
        p[SOME] * (EVERYONE + 1),
    )
    columns, mass = bench.column_mass(graph, SOME)
    close(np.bincount(columns, mass, NODES), np.square(p[SOME]).sum(axis=0))
    values = scipy.sparse.random_array(
        (NODES, 2000), density=0.001, format="csr", dtype=np.float32, rng=0
    )
    close(bench.propagate(graph, values, SOME), p[SOME] @ values)
    close(bench.propagate(graph, values.toarray()), p @ values)
    close(propagate_compact(graph, values).toarray(), p @ values)


def test_a_subgraph_is_renormalised_by_its_own_weights(form):
    graph, parts = tangled_graph(*form), exact_parts(*form, SOME)
    device = bench.DeviceGraph(graph, torch.device("cpu"))
    close(by_relation(graph, bench.induced_subgraph(graph, SOME, renormalise=True)), parts)
    close(by_relation(graph, device.induced_subgraph(device.put(SOME), renormalise=True)), parts)


def two_hops(graph, seed, members):
    batch = bench.seed_subgraphs(graph, np.array([seed]), [0, len(members)], members, 2)
    lower, upper = batch.blocks
    return (by_relation(graph, upper).sum(axis=0) @ dense_block(lower, NODES))[0]


@pytest.mark.parametrize("seed", [6, 9, 30])
def test_a_seeds_subgraph_is_renormalised_too(form, seed):
    p = exact_parts(*form, SOME).sum(axis=0)
    close(two_hops(tangled_graph(*form), seed, SOME)[SOME], (p @ p)[SOME.searchsorted(seed)])


def test_a_directed_graph_without_weights_counts_incoming_edges():
    weighted = tangled_graph("gcn", "directed")
    graph = bench.Graph(weighted.indptr, weighted.indices, weighted.features, directed=True)
    adjacency = np.zeros((NODES, NODES))
    adjacency[tuple(graph.edges().T[::-1])] = 1
    inner = adjacency[SOME][:, SOME] + np.eye(len(SOME))
    p = inner / np.sqrt(np.outer(inner.sum(axis=1), inner.sum(axis=1)))
    close(dense_block(bench.induced_subgraph(graph, SOME, renormalise=True), NODES)[:, SOME], p)
    for place, seed in enumerate(SOME):
        close(two_hops(graph, seed, SOME)[SOME], (p @ p)[place])


def test_two_factors_are_not_given_out_where_they_are_not_all_of_p():
    graph = tangled_graph("gcn", "directed")
    for read in (lambda p: p.row, lambda p: p.column, lambda p: p[:3], list):
        with pytest.raises(ContractError, match="factors"):
            read(graph.P)


@pytest.mark.parametrize("weights", [[1, 2], [0, 0], [-1, -1], [np.nan, np.nan], [1]])
def test_an_undirected_graph_needs_one_positive_weight_an_edge(weights):
    with pytest.raises(bench.BadInput, match="weight"):
        bench.Graph([0, 1, 2], [1, 0], np.ones((2, 1)), weights=weights)
