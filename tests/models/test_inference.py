"""Evaluation equals a forward pass over the whole graph, whatever the model."""

import numpy as np
import pytest
import torch

import bench
from bench.methods.graphsage import GraphSage
from bench.models import exact_blocks
from bench.training.peak_memory import PeakMemory
from support.graphs import communities, dataset_of, forward, trainer_for
from support.models import Jumping, WithDgl, WithNorm, WithPyg
from support.plugins import BUILT_IN, needs

NODES = np.array([239, 3, 17, 4, 3, 100])


def assert_evaluation_is_exact(trainer, chunk_rows=7):
    method = trainer.method
    for _ in range(2):
        trainer.train_epoch()
    predicted = method.predict(NODES)
    assert method.model.training
    method.model.eval()
    everyone = np.arange(method.graph.num_nodes)
    whole = bench.Batch(everyone, [bench.full_block(method.graph, everyone)] * method.setup.hops)
    expected = forward(trainer, whole).rows[NODES]
    tolerance = {"atol": 1e-5 * float(expected.abs().max().detach()), "rtol": 1e-4}
    torch.testing.assert_close(predicted, expected, **tolerance)
    if chunk_rows:
        chunked = bench.exact_outputs(method.model, method.graph, NODES, chunk_rows=chunk_rows)
        torch.testing.assert_close(chunked, expected, **tolerance)


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize("norm", ["none", "batch", "layer"])
@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("model", ["gcn", "sage", "gat", "gin"])
def test_the_built_in_models(model, depth, norm, residual):
    settings = {"model": model, "depth": depth, "norm": norm, "residual": residual}
    assert_evaluation_is_exact(trainer_for(GraphSage, communities(width=40), **settings))


@pytest.mark.parametrize("plugin", [WithPyg, WithDgl, Jumping])
def test_a_users_model(plugin):
    for module in plugin.requires:
        needs(module)
    trainer = trainer_for(GraphSage, communities(), plugin=plugin, model=plugin.name, depth=3)
    assert_evaluation_is_exact(trainer, chunk_rows=0 if plugin is Jumping else 7)


@pytest.mark.parametrize("precompute", ["on", "off"])
def test_a_module_from_build_model(precompute):
    assert_evaluation_is_exact(trainer_for(WithNorm, communities(), precompute=precompute))


class Scaled(bench.GNN):
    def forward(self, h, blocks):
        return super().forward(2 * h, blocks).tanh()


class Centred(bench.GNN):
    def activate(self, h):
        return super().activate(h - h.mean(dim=0))


def hooked(*arguments):
    model = bench.GNN(*arguments)
    model.register_forward_hook(lambda module, inputs, out: out.tanh())
    return model


def with_a_hooked_layer(*arguments):
    model = bench.GNN(*arguments)
    model.layers[1].register_forward_pre_hook(lambda module, inputs: (inputs[0] ** 2, inputs[1]))
    return model


@pytest.mark.parametrize("precompute", ["on", "off"])
@pytest.mark.parametrize("build", [Scaled, Centred, hooked, with_a_hooked_layer])
def test_a_module_that_is_more_than_its_layers(build, precompute):
    class Own(GraphSage):
        def build_model(self):
            return build(12, 3, self.setup.settings)

    assert_evaluation_is_exact(trainer_for(Own, communities(), precompute=precompute))


@pytest.mark.parametrize("model", ["sage", "gat"])
def test_a_layer_is_given_one_chunk_at_a_time(model):
    method, targets = trainer_for(GraphSage, communities(), model=model).method, []
    for layer in method.model.layers:
        layer.register_forward_hook(lambda module, inputs, out: targets.append(len(out)))
    bench.exact_outputs(method.model, method.graph, np.arange(240), chunk_rows=50)
    assert max(targets) <= 50 and sum(targets) >= 2 * 240


@pytest.mark.parametrize("model", ["gcn", "sage", "gat"])
def test_a_layer_computes_only_the_rows_that_the_nodes_need(monkeypatch, model):
    path = dataset_of([(v, v + 1) for v in range(199)], 200)
    graph = bench.Graph(
        path.indptr, path.indices, communities(200).features, model.replace("gat", "gin")
    )
    gnn = bench.GNN(12, 3, bench.Settings(model=model, depth=3, hidden=8))
    due, sizes, activate = bench.exact_outputs(gnn, graph, np.arange(200)), [], gnn.activate
    monkeypatch.setattr(gnn, "activate", lambda h: sizes.append(len(h)) or activate(h))
    torch.testing.assert_close(bench.exact_outputs(gnn, graph, np.array([100, 0])), due[[100, 0]])
    assert max(sizes) == 5 + 3


def test_attention_in_spans_has_the_outputs_and_gradients_of_the_kernel(monkeypatch):
    def losses():
        trainer = trainer_for(BUILT_IN["full-batch"], communities(), model="gat", dropout=0)
        return [trainer.train_epoch() for _ in range(2)]

    due = losses()
    monkeypatch.setattr("bench.models.attention.runs_numba", lambda values: False)
    for span in (300, 10**6):
        monkeypatch.setattr("bench.models.attention._SPAN", span)
        assert losses() == pytest.approx(due, rel=1e-4)


@pytest.mark.parametrize("features", ["host", "disk"])
@pytest.mark.parametrize("precompute", ["on", "off"])
@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
def test_px_is_summed_once_and_serves_any_later_nodes(model, precompute, features, monkeypatch):
    settings = {"model": model, "precompute": precompute, "features": features}
    trainer = trainer_for(GraphSage, communities(width=40), **settings)
    method, asked = trainer.method, []
    kept = method.setup._px_of(method.graph)
    monkeypatch.setattr(kept, "_has_room", lambda size: asked.append(size) or True)
    sums = []
    for nodes in (np.array([200]), np.array([200]), np.array([201]), np.arange(240), NODES):
        trainer.train_epoch()
        expected = bench.exact_outputs(method.model, method.graph, nodes)
        torch.testing.assert_close(method.predict(nodes), expected, atol=1e-3, rtol=1e-4)
        sums.append(len(asked))
    assert sums == ([1, 1, 2, 3, 3] if precompute == "off" else [0] * 5)


def test_px_is_not_kept_near_the_limit_of_memory():
    graph, rows = trainer_for(GraphSage, communities()).method.graph, np.arange(240)
    tight = PeakMemory(limit_mb=1.5 * PeakMemory().process_mb)
    assert exact_blocks.KeptPx(tight.has_room).with_rows(graph, rows) is None
    assert exact_blocks.KeptPx(PeakMemory().has_room).with_rows(graph, rows).shape == (240, 12)
