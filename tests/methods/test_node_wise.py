"""GraphSAGE and VR-GCN."""

import numpy as np
import pytest
import torch

from bench.methods.graphsage import GraphSage
from bench.methods.vr_gcn import VrGcn
from support.expectations import assert_mean
from support.graphs import KITE, communities, dataset_of, dense_block, dense_p, forward, trainer_for
from support.samplers import both_samplers, layer_of, trials_for

NODES = np.arange(6)


@pytest.mark.parametrize("model", ["gcn", "sage"])
@both_samplers
def test_graphsage_includes_k_in_d_neighbours_and_is_unbiased(model, sampler):
    method = trainer_for(
        GraphSage, dataset_of(KITE, 6), {"fanouts": (9, 2)}, model=model, sampler=sampler
    ).method
    p, degree = dense_p(method.graph), np.maximum(method.graph.degree, 1)[:, None]
    included = np.where(np.eye(6), 1, np.minimum(2, degree) / degree) * (p > 0)

    def draw(rng):
        top = dense_block(layer_of(method, NODES, 1, rng), 6)
        return top, top > 0

    assert_mean(draw, [p, included])


@both_samplers
def test_graphsage_draws_every_set_of_neighbours_equally_often(sampler):
    star = dataset_of([(0, leaf) for leaf in range(1, 6)], 6)
    method = trainer_for(GraphSage, star, {"fanouts": (3, 3)}, model="sage", sampler=sampler).method
    sets = np.array([bits for bits in range(0, 64, 2) if bits.bit_count() == 3])

    def draw(rng):
        return sets == (1 << layer_of(method, NODES[:1], 1, rng).sources[1:]).sum()

    assert_mean(draw, np.full(10, 0.1), trials_for(sampler))


def test_graphsage_fanouts_run_from_the_input_layer_up():
    method = trainer_for(GraphSage, communities(degree=30), {"fanouts": (5, 2)}).method
    lower, upper = method.sample(np.arange(20), np.random.default_rng(0)).blocks
    assert np.diff(lower.indptr).max() == 5 + 1 and np.diff(upper.indptr).max() == 2 + 1
    np.testing.assert_array_equal(lower.targets, upper.sources)


@pytest.mark.parametrize("model", ["gcn", "sage"])
@pytest.mark.parametrize("precompute", ["on", "off"])
@pytest.mark.parametrize("depth", [2, 3])
@both_samplers
def test_graphsage_with_every_neighbour_gives_the_full_graph_output(
    model, precompute, depth, sampler
):
    settings = {"model": model, "precompute": precompute, "depth": depth, "dropout": 0}
    trainer = trainer_for(
        GraphSage, communities(), {"fanouts": (240,) * depth}, sampler=sampler, **settings
    )
    seeds = np.array([7, 239, 0, 100])
    rows = forward(trainer, trainer.method.sample(seeds, np.random.default_rng(0))).rows
    torch.testing.assert_close(rows, trainer.method.predict(seeds))


def vr_gcn(dropout):
    return trainer_for(VrGcn, dataset_of(KITE, 6), {"fanout": 1}, dropout=dropout, hidden=4)


@pytest.mark.parametrize("dropout", [0, 0.5])
def test_vr_gcn_is_unbiased_for_any_history(dropout):
    trainer = vr_gcn(dropout)
    method = trainer.method
    method.history[:] = np.random.default_rng(1).standard_normal(method.history.shape)
    with torch.no_grad():
        assert_mean(
            lambda rng: forward(trainer, method.sample(NODES, rng)).rows.numpy(),
            method.predict(NODES).numpy(),
            1500,
        )


def test_vr_gcn_is_exact_once_a_sweep_has_filled_its_history():
    trainer, rng = vr_gcn(dropout=0), np.random.default_rng(0)
    method = trainer.method
    first = forward(trainer, method.sample(NODES, rng))
    assert not torch.allclose(first.rows, method.predict(NODES), atol=1e-3)
    for rows, values in first.write_back:
        trainer.device.write_back(rows, values)
    for seeds in (NODES, NODES[:2], NODES[3:]):
        torch.testing.assert_close(
            forward(trainer, method.sample(seeds, rng)).rows, method.predict(seeds)
        )


def test_vr_gcn_scales_dropout_noise_to_the_full_graphs():
    # In a clique all entries of P are equal, so the variances can be compared exactly.
    clique = dataset_of([(u, v) for u in range(10) for v in range(u)], 10)
    method = trainer_for(VrGcn, clique, {"fanout": 1}).method
    batch = method.sample(np.array([0]), np.random.default_rng(0))
    neighbour = batch.blocks[0].weights[1] * batch.extras["noise_scale"].item()
    assert neighbour**2 == pytest.approx(9 * 0.1**2)


def test_training_stores_activations_without_dropout_as_history():
    trainer = trainer_for(VrGcn, dataset_of(KITE, 6), dropout=0.5)
    method = trainer.method
    expected = method.model.layers[0](torch.tensor(method.setup.inputs), None).relu().detach()
    trainer.train_epoch()
    np.testing.assert_allclose(method.history, expected, atol=1e-6)
