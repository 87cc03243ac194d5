"""Samplers whose bias and variance are known, on a one-layer model: Z = P X W + b."""

import numpy as np
import pytest
import torch

import bench
from bench.contract.support import fit_method
from bench.plugins.registry import discover
from bench.studies.diagnose import measure
from bench.studies.estimates import Reference
from bench.tasks.create import create_task
from support.graphs import communities, dense_p

BATCH, TRAIN = 30, 120


def task_with(**settings):
    usual = {"split": "all", "hidden": 8, "batch_size": BATCH}
    return create_task(communities(), bench.Settings(**usual | settings))


def measured(kind, reference, repeats, depth=1, **params):
    settings, params = fit_method(kind, kind.Params(**params), task_with(depth=depth))
    return measure(kind, params, task_with(**settings.model_dump()), reference, repeats)


class Scaled(bench.SeedMethod):
    """Each row of P times `mean` ± `spread`."""

    name = "scaled"

    class Params(bench.Params):
        mean: float = 1
        spread: float = 0

    def sample_layer(self, nodes, layer, rng):
        block = bench.full_block(self.graph, nodes)
        factors = self.params.mean + self.params.spread * rng.choice([-1, 1], len(nodes))
        block.weights *= block.per_entry(factors)
        return block


@pytest.fixture(scope="module")
def reference():
    return Reference(task_with(depth=1), epochs=2, seed=0, device="cpu")


@pytest.fixture(scope="module")
def dense(reference):
    """`dense(c)`: the outputs and each training node's gradient, with c·P in place of P."""
    task = task_with(depth=1)
    nodes = task.train_nodes
    px = (dense_p(task.graph) @ task.graph.features)[nodes]
    w, b = (value.double().numpy() for value in reference.weights[-1].values())

    def at(c):
        z = c * px @ w + b
        delta = torch.tensor(z).softmax(1).numpy() - np.eye(3)[task.dataset.labels[nodes]]
        return z, np.hstack([np.einsum("ni,nj->nij", c * px, delta).reshape(TRAIN, -1), delta])

    return at


def square(values):
    return np.square(values).sum()


def test_the_reference_is_the_full_graph(reference, dense):
    z, gradients = dense(1)
    np.testing.assert_allclose(reference.outputs, z, atol=1e-5)
    np.testing.assert_allclose(reference.gradient, gradients.mean(0), atol=1e-6)


def test_an_exact_sampler_has_only_the_noise_of_choosing_seeds(reference, dense):
    row, gradients = measured(Scaled, reference, 100), dense(1)[1]
    for key in ("output_bias2", "output_variance", "gradient_bias2", "sampler_variance"):
        assert abs(row[key]) < 1e-10
    without_replacement = gradients.var(0).sum() / BATCH * (TRAIN - BATCH) / (TRAIN - 1)
    expected = without_replacement / square(gradients.mean(0))
    assert row["batch_variance"] == pytest.approx(expected, rel=0.1)
    assert row["gradient_variance"] == pytest.approx(row["batch_variance"], rel=1e-4)


def test_known_bias_and_variance_are_recovered(reference, dense):
    row = measured(Scaled, reference, 100, mean=0.7, spread=0.5)
    (z, g), (z_low, g_low), (z_high, g_high) = dense(1), dense(0.2), dense(1.2)
    assert row["output_bias2"] == pytest.approx(square(dense(0.7)[0] - z) / square(z), rel=0.1)
    assert row["output_variance"] == pytest.approx(square(z_high - z_low) / 4 / square(z), rel=0.03)

    shifts, full = (g_low + g_high) / 2 - g, square(g.mean(0))
    assert row["gradient_bias2"] == pytest.approx(square(shifts.mean(0)) / full, rel=0.1)
    within = square(g_high - g_low) / 4 / TRAIN
    between = shifts.var(0).sum() * (TRAIN - BATCH) / (TRAIN - 1)
    assert row["sampler_variance"] == pytest.approx((within + between) / BATCH / full, rel=0.15)


def test_noise_is_not_mistaken_for_bias(reference):
    row = measured(Scaled, reference, 4, spread=0.5)
    assert row["output_floor"] == pytest.approx(row["output_variance"] / 4)
    assert abs(row["output_bias2"]) < row["output_floor"] / 2


def test_a_subgraph_method_that_favours_nodes_has_a_biased_gradient_alone(reference, dense):
    class OneClass(bench.SubgraphMethod):
        name = "one-class"

        def subgraphs(self, rng):
            yield self.batch_of(bench.full_block(self.graph, np.arange(0, 240, 3)))

    row, g = measured(OneClass, reference, 2), dense(1)[1]
    inside = task_with().train_nodes % 3 == 0
    assert row["measured_node_share"] == inside.mean()
    assert abs(row["output_bias2"]) < 1e-10
    expected = square(g[inside].mean(0) - g.mean(0)) / square(g.mean(0))
    assert row["gradient_bias2"] == pytest.approx(expected, rel=1e-4)


def test_empty_rows_are_counted(reference):
    class Silent(bench.SeedMethod):
        name = "silent"

        def sample_layer(self, nodes, layer, rng):
            block = bench.full_block(self.graph, nodes)
            block.indptr[len(nodes) // 3 :] = kept = block.indptr[len(nodes) // 3]
            block.indices, block.weights = block.indices[:kept], block.weights[:kept]
            return block

    assert measured(Silent, reference, 2)["empty_row_share"] == pytest.approx(2 / 3)


def test_methods_with_a_model_of_their_own():
    reference = Reference(task_with(), epochs=3, seed=0, device="cpu")
    found = discover().methods

    def row(name, **params):
        return measured(found[name].cls, reference, 3, depth=2, **params)

    assert row("sgc") is None
    # An empty history would give the plain sampler's variance, and a fresh one none at all.
    plain = row("graphsage", fanouts=(999, 2))["output_variance"]
    assert 1e-3 * plain < row("vr-gcn", fanout=2)["output_variance"] < plain / 4
    yoso = row("yoso")
    assert yoso["output_variance"] < 1e-10
    assert yoso["output_bias2"] == pytest.approx(yoso["model_gap2"], rel=1e-3)
    assert yoso["output_bias2"] > 1e-3
