import numpy as np
import pytest
import torch

from bench.methods.ppr import Ppr
from support.graphs import (
    KITE,
    PATH,
    communities,
    dataset_of,
    dense_adjacency,
    dense_block,
    dense_p,
    forward,
    normalised,
    trainer_for,
)


def matrix_of(method):
    count = method.graph.num_nodes
    return dense_block(method.sample_layer(np.arange(count), 0, None), count)


def visits(graph, length, restart):
    """The expected discounted visits of a walk to each other node."""
    step = normalised(dense_adjacency(graph), "sage")
    total = sum((1 - restart) ** k * np.linalg.matrix_power(step, k + 1) for k in range(length))
    return total * (1 - np.eye(graph.num_nodes))


@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
@pytest.mark.parametrize(("length", "restart"), [(1, 0.5), (3, 0.3)])
def test_the_neighbours_weight_is_shared_by_personalised_pagerank(model, length, restart):
    params = {"walks": 50_000, "walk_length": length, "restart": restart}
    method = trainer_for(Ppr, dataset_of(KITE, 6), params, model=model).method
    p, scores = dense_p(method.graph), visits(method.graph, length, restart)
    own = np.diag(p.diagonal())
    shares = scores / np.maximum(scores.sum(axis=1, keepdims=True), 1e-30)
    expected = own + shares * (p - own).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(matrix_of(method), expected, rtol=0.05, atol=1e-6)
    np.testing.assert_allclose(matrix_of(method).sum(axis=1), p.sum(axis=1), 1e-5)


def test_only_the_most_visited_are_kept_neighbours_or_not():
    params = {"walks": 50_000, "walk_length": 3, "restart": 0, "neighbours": 2}
    method = trainer_for(Ppr, dataset_of(PATH, 4), params, model="sage").method
    # From 0 the visits are 1.75, 0.5 and 0.25; from 1 they are 0.875, 1.125 and 0.25.
    expected = [[0, 7 / 9, 2 / 9, 0], [7 / 16, 0, 9 / 16, 0]]
    np.testing.assert_allclose(matrix_of(method)[:2], expected, atol=0.01)


def test_ties_favour_no_id():
    star = dataset_of([(0, leaf) for leaf in range(1, 41)], 41)
    params = {"walks": 3, "walk_length": 1, "neighbours": 1}
    methods = (trainer_for(Ppr, star, params, seed=seed, model="sage").method for seed in range(60))
    assert np.mean([matrix_of(method)[0].argmax() for method in methods]) == pytest.approx(
        20.5, abs=5
    )


def test_it_is_evaluated_on_the_neighbourhoods_that_it_trains_on():
    trainer = trainer_for(Ppr, communities(), dropout=0)
    trainer.train_epoch()
    method, nodes = trainer.method, np.array([5, 239, 0])
    p, (first, second) = torch.tensor(matrix_of(method)).float(), method.model.layers
    hidden = (p @ torch.tensor(method.graph.features) @ first.weight + first.bias).relu()
    expected = (p @ hidden @ second.weight + second.bias)[nodes]
    torch.testing.assert_close(method.predict(nodes), expected)
    batch = method.sample(nodes, np.random.default_rng(0))
    torch.testing.assert_close(forward(trainer, batch).rows, expected)
