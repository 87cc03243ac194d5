import numpy as np
import pytest
import torch

import bench
from bench.errors import ContractError
from bench.methods.fastgcn import FastGcn
from bench.methods.full_batch import FullBatch
from bench.methods.graphsage import GraphSage
from bench.methods.vr_gcn import VrGcn
from bench.training.gpu_meter import GpuMeter
from bench.training.ranks import dropout_seed
from support.graphs import communities, dense_p, trainer_for


def fit(trainer):
    epochs = []
    return trainer.fit(GpuMeter(None), epochs.append), epochs


def test_each_rank_and_seed_has_its_own_dropout_masks():
    seeds = [dropout_seed(seed, rank) for seed in range(3) for rank in range(3)]
    draws = [torch.rand(4, generator=torch.Generator().manual_seed(seed)) for seed in seeds]
    assert len({tuple(each.tolist()) for each in draws}) == 9


def test_the_test_score_is_that_of_the_best_validation_epoch():
    trainer = trainer_for(GraphSage, communities(), patience=2)
    scores = iter([(0.5, 0.1), (0.7, 0.2), (0.7, 0.9), (0.6, 0.8), (1.0, 1.0)])
    parts = ("valid", "test", "loss")
    trainer.task.scorer = lambda *_: dict(zip(parts, (*next(scores), 1.0), strict=True)).get
    row, epochs = fit(trainer)
    assert (row["valid_score"], row["test_score"], row["stop_reason"]) == (0.7, 0.2, "patience")
    assert len(epochs) == row["epochs"] == 4 and row["time_to_best_s"] == epochs[1]["total_s"]


def test_a_seed_driven_epoch_is_one_pass_over_the_training_nodes():
    trainer = trainer_for(GraphSage, communities(), batch_size=50)
    seeds = [batch.outputs for batch, _ in trainer.loader.sample(1)]
    assert list(map(len, seeds)) == [50, 50, 20]
    assert sorted(np.concatenate(seeds)) == sorted(trainer.task.train_nodes)


@pytest.mark.parametrize(
    ("kind", "cap", "steps"), [(FullBatch, None, 10), (FullBatch, 4, 4), (GraphSage, 3, 3)]
)
def test_steps_in_an_epoch(kind, cap, steps):
    row, _ = fit(trainer_for(kind, communities(), epochs=2, max_steps=cap))
    assert (row["steps"], row["stop_reason"]) == (2 * steps, "epochs")


def test_an_epoch_of_subgraphs_without_a_labelled_node_ends_and_a_run_of_them_fails():
    class Unlucky(bench.SubgraphMethod):
        def subgraphs(self, rng):
            others = np.setdiff1d(np.arange(240), self.setup.train_nodes)
            while True:
                yield self.batch_of(bench.induced_subgraph(self.graph, others[:5]))

    assert trainer_for(Unlucky, communities()).train_epoch() is None
    with pytest.raises(ContractError, match="took no step"):
        fit(trainer_for(Unlucky, communities(), epochs=1))


def test_a_loss_that_is_not_finite_is_divergence():
    with pytest.raises(FloatingPointError, match="in epoch 1"):
        fit(trainer_for(GraphSage, communities(), lr=1e30, epochs=1))


@pytest.mark.parametrize("kind", [FastGcn, VrGcn])
def test_features_on_the_device_change_the_traffic_and_not_the_result(kind):
    (host, losses), (device, same) = (
        fit(trainer_for(kind, communities(width=60), epochs=4, features=where))
        for where in ("host", "device")
    )
    assert [row["loss"] for row in losses] == [row["loss"] for row in same]
    assert device["bytes_moved"] < host["bytes_moved"]


def test_a_method_cannot_write_to_the_graph():
    method = trainer_for(FastGcn, communities()).method
    graph, setup = method.graph, method.setup
    arrays = [*graph.P[:4], graph.features, graph.degree, setup.inputs, setup.train_nodes]
    assert not any(array.flags.writeable for array in arrays)


def test_gathers_reuse_their_buffer_and_count_their_bytes():
    trainer = trainer_for(GraphSage, communities())
    graph, device = trainer.task.graph, trainer.device
    addresses = set()
    for nodes in (np.arange(40), np.arange(100, 110)):
        block, before = bench.induced_subgraph(graph, nodes), device.traffic["bytes"]
        loaded = trainer.loader.load(bench.Batch(nodes, [block, block]))
        np.testing.assert_array_equal(loaded.features, graph.features[nodes])
        parts = graph.features[nodes], nodes, block.indptr, block.indices, block.weights
        assert device.traffic["bytes"] - before == sum(part.nbytes for part in parts)
        addresses.add(loaded.features.data_ptr())
    assert len(addresses) == 1


@pytest.mark.parametrize("model", ["gcn", "sage"])
@pytest.mark.parametrize("width", [4, 40])  # aggregating first, and transforming first
def test_evaluation_in_tiny_chunks_equals_the_dense_model(model, width):
    method = trainer_for(GraphSage, communities(width=width), model=model, depth=3).method
    p, h = torch.tensor(dense_p(method.graph)).float(), torch.tensor(method.graph.features)
    for depth, layer in enumerate(method.model.layers):
        torch.nn.init.normal_(layer.bias)
        h = h.relu() if depth else h
        h = p @ h @ layer.weight + layer.bias + (h @ layer.own_weight if model == "sage" else 0)
    nodes = np.array([239, 3, 17, 4])
    torch.testing.assert_close(
        bench.exact_outputs(method.model, method.graph, nodes, chunk_rows=3), h[nodes]
    )


def test_dropouts_gradient_follows_its_mask():
    model = trainer_for(GraphSage, communities(), dropout=0.5).method.model
    h = torch.randn(50, 16, requires_grad=True)
    out = model.activate(h)
    out.sum().backward()
    torch.testing.assert_close(h.grad, 2.0 * (out > 0))
    assert 0.15 < (out > 0).float().mean() < 0.35
