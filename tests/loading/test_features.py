"""Where features are read from, and in what precision they are multiplied."""

import numpy as np
import pytest
import torch

import bench
from bench.contract.first_layer import sums_while_reading
from bench.loading.features import most_used
from bench.training.gpu_meter import GpuMeter
from support.graphs import communities, graph_of, trainer_for
from support.plugins import BUILT_IN

SAGE = BUILT_IN["graphsage"]


def fit(name, **settings):
    rows = []
    trainer = trainer_for(BUILT_IN[name], communities(), **{"epochs": 3, "dropout": 0} | settings)
    return trainer.fit(GpuMeter(None), rows.append), [row["loss"] for row in rows]


@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
@pytest.mark.parametrize("depth", [1, 2])
def test_summing_rows_as_they_are_read_gives_the_outputs_and_gradients_of_a_gather(model, depth):
    settings = {"model": model, "depth": depth, "dropout": 0}
    trainer = trainer_for(SAGE, communities(width=3), {"fanouts": (3,) * depth}, **settings)
    (batch, _), method, found = next(trainer.loader.sample(1)), trainer.method, []
    self_term = sums_while_reading(method, batch)
    assert self_term == (model != "gcn")
    for loaded in (trainer.loader.load(batch, how) for how in (None, self_term)):
        rows = method.forward(loaded).rows
        found.append([rows, *torch.autograd.grad(rows.square().sum(), method.model.parameters())])
    assert len(loaded.blocks) == depth - 1
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("settings", [{"residual": True}, {"model": "gat"}, {"precompute": "on"}])
def test_a_layer_that_needs_the_rows_themselves_gets_them(settings):
    trainer = trainer_for(SAGE, communities(), **settings)
    assert sums_while_reading(trainer.method, next(trainer.loader.sample(1))[0]) is None


@pytest.mark.parametrize("name", ["graphsage", "cluster-gcn", "vr-gcn"])
def test_a_cache_changes_no_loss_and_moves_less(name):
    host, due = fit(name)
    (small, losses), (whole, _) = (fit(name, features="cache", cache_share=s) for s in (0.2, 1))
    assert losses == pytest.approx(due, rel=1e-4)
    assert host["cache_hit_rate"] is None and whole["cache_hit_rate"] == 1
    assert 0.15 < small["cache_hit_rate"] < 0.6
    assert whole["bytes_moved"] < small["bytes_moved"]


def test_the_hit_rate_is_the_share_of_rows_that_were_kept():
    trainer = trainer_for(SAGE, communities(), features="cache", epochs=1)
    kept = most_used(trainer.task.graph, trainer.task.train_nodes, 2, 0.2)
    read = np.concatenate([batch.blocks[0].sources for batch, _ in trainer.loader.sample(1)])
    row = trainer.fit(GpuMeter(None), lambda row: None)
    assert len(kept) == 48 and row["cache_hit_rate"] == np.isin(read, kept).mean()


@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
def test_the_cache_keeps_what_training_reaches_and_not_a_hub_elsewhere(model):
    graph = graph_of([(0, 2), (1, 2), *((3, leaf) for leaf in range(4, 10))], 10, model)
    assert most_used(graph, np.array([0, 1]), 2, 0.3).tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", [n for n in BUILT_IN if n != "untrained" and "dgl" not in n])
def test_bf16_changes_the_losses_a_little(name):
    due, losses = (fit(name, precision=each, max_steps=2)[1] for each in ("fp32", "bf16"))
    assert losses != due and losses == pytest.approx(due, rel=0.1)


@pytest.mark.parametrize("method", ["graphsage", "ladies", "graphsaint-rw"])
def test_a_users_loader_gives_the_same_batches_with_workers(method):
    def epochs(workers):
        loader = bench.Loader("demo", method, batch_size=200, workers=workers)
        next(iter(loader))  # a loop that is left early
        return [(b.outputs, b.features, b.blocks[0].weights) for _ in range(2) for b in loader]

    torch.testing.assert_close(epochs(3), epochs(0), rtol=0, atol=0)
