import numpy as np
import pytest

import bench
from support.graphs import KITE, communities, dense_adjacency, graph_of, normalised

SEEDS = np.array([0, 239, 17, 100, 3])  # the largest hub, an isolated node and others


def through(batch, values):
    h = values[batch.blocks[0].sources]
    for block in batch.blocks:
        assert np.array_equal(block.targets, block.sources[: len(block.targets)])
        sums = np.zeros((len(block.targets), h.shape[1]))
        rows = block.per_entry(np.arange(len(block.targets)))
        np.add.at(sums, rows, block.weights[:, None] * h[block.indices])
        h = sums + h[: len(sums)]
    return h


@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
@pytest.mark.parametrize("layers", [1, 2, 3, 9])
@pytest.mark.parametrize("size", [0, 2, 60, 900])  # with 2, a hub's row is searched and not scanned
def test_each_seed_gets_the_powers_of_its_own_subgraphs_p(model, layers, size):
    dataset, rng = communities(degree=30 if size == 2 else 8), np.random.default_rng(size)
    graph = bench.Graph(dataset.indptr, dataset.indices, dataset.features, model)
    adjacency, members = dense_adjacency(graph), rng.integers(240, size=(len(SEEDS), size))
    members[:, :1] = graph.indices[0]  # the hub has a neighbour, and so have the hub's neighbours
    members[1:, 1:2] = 0
    batch = bench.seed_subgraphs(graph, SEEDS, size * np.arange(6), members.ravel(), layers)
    assert np.array_equal(batch.blocks[-1].targets, SEEDS) and len(batch.blocks) == layers
    for seed, drawn, row in zip(SEEDS, members, through(batch, np.eye(240)), strict=True):
        nodes, expected = np.union1d(drawn, [seed]), np.zeros(240)
        step = normalised(adjacency[np.ix_(nodes, nodes)], model) + np.eye(len(nodes))
        expected[nodes] = np.linalg.matrix_power(step, layers)[nodes.searchsorted(seed)]
        np.testing.assert_allclose(row, expected, rtol=1e-5)


def test_a_layer_holds_only_the_rows_that_reach_a_seed_and_the_farthest_nodes_once():
    graph, seeds = graph_of(KITE, 6), np.array([4, 4])
    lower, upper = bench.seed_subgraphs(graph, seeds, [0, 6, 12], [*range(6)] * 2, 2).blocks
    assert upper.sources.tolist() == lower.targets.tolist() == [4, 4, 0, 0]
    assert lower.sources.tolist() == [4, 4, 0, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("indptr", "members", "layers", "message"),
    [
        ([0, 1], [1], 2, "one more entry"),
        ([0, 2, 1], [1], 2, "should rise"),
        ([0, 1, 3], [1, 2], 2, "indptr"),
        ([0, 1, 2], [1, 6], 2, "outside 0 to 5"),
        ([0, 1, 2], [1, 2], 0, "layers"),
    ],
)
def test_what_would_read_outside_an_array_is_refused(indptr, members, layers, message):
    with pytest.raises((ValueError, IndexError), match=message):
        bench.seed_subgraphs(graph_of(KITE, 6), np.array([0, 1]), indptr, members, layers)
