import numpy as np
import pytest
import torch
from scipy.optimize import brentq

import bench
from bench.methods.pladies import Pladies
from support.expectations import assert_mean
from support.graphs import KITE, communities, dataset_of, dense_block, dense_p, forward, trainer_for
from support.samplers import both_samplers, layer_of


def inclusion(rows, nodes, budget):
    mass = (rows**2).sum(axis=0)
    mass[nodes] = 0
    c = brentq(lambda c: np.minimum(1, c * mass).sum() - budget, 0, 1e9)
    pi = np.minimum(1, c * mass)
    pi[nodes] = 1
    return pi


@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
@pytest.mark.parametrize("budget", [1, 20, 45])
def test_probabilities_are_capped_at_one_and_spend_the_budget(model, budget):
    method, nodes = trainer_for(Pladies, communities(), model=model).method, np.arange(239, 0, -9)
    rows = dense_p(method.graph)[nodes]
    candidates, pi = method.probabilities(nodes, budget)
    np.testing.assert_array_equal(candidates, np.flatnonzero(rows.any(axis=0)))
    np.testing.assert_allclose(pi, inclusion(rows, nodes, budget)[candidates], 1e-5)


@pytest.mark.parametrize("model", ["gcn", "sage"])
@both_samplers
def test_nodes_are_kept_independently_with_those_probabilities_and_without_bias(model, sampler):
    method = trainer_for(
        Pladies, dataset_of(KITE, 6), {"samples": 2}, model=model, sampler=sampler
    ).method
    nodes = np.array([4, 1])
    rows = dense_p(method.graph)[nodes]
    pi = inclusion(rows, nodes, 2) * rows.any(axis=0)
    assert 0 < pi[2] < 0.6 < pi[0]
    pairs = np.where(np.eye(6), pi, np.outer(pi, pi))

    def draw(rng):
        block = dense_block(layer_of(method, nodes, 1, rng), 6)
        return np.vstack([block, np.outer(block.any(axis=0), block.any(axis=0))])

    assert_mean(draw, np.vstack([rows, pairs]), 1500)


@pytest.mark.parametrize(
    "settings", [{}, {"model": "sage", "precompute": "on"}, {"model": "gat", "depth": 3}], ids=str
)
@both_samplers
def test_a_budget_that_covers_the_candidates_gives_the_full_graph_output(settings, sampler):
    trainer = trainer_for(
        Pladies, communities(), {"samples": 240}, dropout=0, sampler=sampler, **settings
    )
    seeds = np.array([7, 239, 0, 100])
    rows = forward(trainer, trainer.method.sample(seeds, np.random.default_rng(0))).rows
    torch.testing.assert_close(rows, trainer.method.predict(seeds))


@both_samplers
def test_budgets_run_from_the_input_layer_up(sampler):
    method = trainer_for(
        Pladies, communities(degree=30), {"samples": (80, 10)}, sampler=sampler
    ).method

    def added(rng):
        blocks = method.sample(np.arange(20), rng).blocks
        return [len(block.sources) - len(block.targets) for block in blocks]

    assert_mean(added, [80, 10], 200)
    with pytest.raises(bench.BadInput, match="one for each of the 3 layers"):
        trainer_for(Pladies, communities(), {"samples": (80, 10)}, depth=3)
