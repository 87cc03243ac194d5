import numpy as np
import pytest
import torch

import bench
from bench.loading.smoothing import FactoredP
from bench.methods.full_batch import FullBatch
from bench.methods.mlp import Mlp
from bench.methods.smoothed import Sgc, Untrained
from bench.methods.yoso import Yoso
from bench.studies.check_run import isolate
from bench.training.gpu_meter import GpuMeter
from support.graphs import bags_of_words, communities, dense_p, forward, trainer_for
from support.models import Jumping

NODES = np.array([5, 0, 239])


@pytest.mark.parametrize("precompute", ["on", "off"])
def test_full_batch_trains_on_the_output_that_it_is_evaluated_on(precompute):
    trainer = trainer_for(FullBatch, communities(), dropout=0, precompute=precompute)
    torch.testing.assert_close(
        forward(trainer, bench.Batch(NODES)).rows, trainer.method.predict(NODES)
    )


def test_sgc_is_linear_in_twice_smoothed_features():
    trainer = trainer_for(Sgc, communities())
    method, p = trainer.method, dense_p(trainer.task.graph)
    expected = method.model(torch.tensor(p @ p @ method.graph.features).float()[NODES])
    torch.testing.assert_close(forward(trainer, bench.Batch(NODES)).rows, expected)
    torch.testing.assert_close(method.predict(NODES), expected)


def test_untrained_scores_smoothed_features_without_a_step():
    trainer = trainer_for(Untrained, communities(), task="link")
    graph, p = trainer.task.graph, dense_p(trainer.task.graph)
    np.testing.assert_allclose(
        trainer.method.predict(NODES), (p @ p @ graph.features)[NODES], atol=1e-5
    )
    row = trainer.fit(GpuMeter(None), lambda row: None)
    assert (row["steps"], row["epochs"], row["stop_reason"]) == (0, 0, "untrained")
    assert row["test_score"] > 0.3  # chance is 100 in 500


@pytest.mark.parametrize(
    "settings",
    [{}, {"model": "gat"}, {"model": "jumping", "plugin": Jumping}, {"task": "link"}],
    ids=["gcn", "gat", "plug-in", "link"],
)
def test_mlp_is_plain_layers_on_a_nodes_own_features_whatever_the_model(settings):
    trainer = trainer_for(Mlp, communities(), dropout=0, depth=3, **settings)
    trainer.train_epoch()
    method = trainer.method
    expected = torch.tensor(method.graph.features[NODES])
    for index, layer in enumerate(method.model.layers):
        expected = (expected.relu() if index else expected) @ layer.weight + layer.bias
    assert len(list(method.model.parameters())) == 2 * 3
    batch = method.sample(NODES, np.random.default_rng(0))
    torch.testing.assert_close(forward(trainer, batch).rows, expected)
    torch.testing.assert_close(method.predict(NODES), expected)


def test_mlp_learns_the_same_without_the_edges():
    outputs = []
    for dataset in (communities(), isolate(communities(), np.arange(240))):
        trainer = trainer_for(Mlp, dataset, norm="batch", residual=True)
        trainer.train_epoch()
        outputs.append(trainer.method.predict(NODES))
    torch.testing.assert_close(*outputs, rtol=0, atol=0)


def test_sgc_takes_several_powers_side_by_side():
    trainer = trainer_for(Sgc, communities(), {"powers": (2, 4)})
    p, x = dense_p(trainer.task.graph), trainer.task.graph.features
    expected = np.hstack([p @ p @ x, p @ p @ p @ p @ x])
    np.testing.assert_allclose(trainer.method.smoothed, expected, atol=1e-5)


@pytest.mark.parametrize("dataset", [communities(), bags_of_words()], ids=["dense", "sparse"])
def test_a_device_smooths_as_the_host_does(dataset):
    graph = trainer_for(Sgc, dataset).task.graph
    rows = FactoredP.of(graph, torch.tensor).power_times(2, torch.tensor(graph.features))
    np.testing.assert_allclose(rows, dense_p(graph) @ dense_p(graph) @ graph.features, atol=1e-5)


class OwnForward(Sgc):
    def forward(self, batch):
        return super().forward(batch)


@pytest.mark.parametrize(
    ("kind", "is_batched"), [(Sgc, True), (Yoso, True), (FullBatch, False), (OwnForward, False)]
)
def test_a_whole_graph_step_takes_a_batch_of_labels_if_the_method_says_so(kind, is_batched):
    trainer = trainer_for(kind, communities(), batch_size=32)
    train, batches = set(trainer.task.train_nodes), trainer.loader.sample(1)
    drawn = [frozenset(batch.outputs) for batch, _ in batches]
    assert len(drawn) == 10 and all(nodes <= train for nodes in drawn)
    assert {len(nodes) for nodes in drawn} == {32 if is_batched else len(train)}
    assert len(set(drawn)) == (10 if is_batched else 1)
