from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import bench
from bench.contract.support import fit_method
from bench.data.cache import write_dataset
from bench.data.checksums import build_once
from bench.data.dataset import EdgeSplit
from bench.data.holdout import hold_out_edges
from bench.data.problem import fit_to_dataset, open_problem
from bench.graph.batch import LinkTargets
from bench.graph.graph import edge_list
from bench.loading.device import Device
from bench.methods.cluster_gcn import ClusterGcn
from bench.methods.full_batch import FullBatch
from bench.methods.graphsage import GraphSage
from bench.plugins.registry import discover
from bench.tasks.create import create_task
from bench.tasks.link import LinkTask
from bench.tasks.link_metrics import link_score
from bench.training.gpu_meter import GpuMeter
from bench.training.timer import Timer
from bench.training.trainer import Trainer
from support.graphs import communities, dataset_of, dense_adjacency, trainer_for

METHODS = {name: found.cls for name, found in discover().methods.items() if found.cls.by_default}


def pairs(edges):
    return {frozenset(edge) for edge in np.asarray(edges).tolist()}


def test_the_split_is_85_5_10_with_distinct_non_edges_as_negatives():
    dataset = communities(3000, degree=6)
    held, everything = hold_out_edges(dataset), pairs(edge_list(dataset.indptr, dataset.indices))
    split, train = held.edge_split, pairs(edge_list(held.indptr, held.indices))
    assert train | pairs(split.valid) | pairs(split.test) == everything
    sizes = [len(train), len(split.valid), len(split.test)]
    assert sum(sizes) == len(everything) and len(held.indices) == 2 * len(train)
    assert np.array(sizes) / len(everything) == pytest.approx([0.85, 0.05, 0.10], abs=1e-3)
    assert (len(split.valid_negatives), len(split.test_negatives)) == (500, len(split.test))
    negatives = pairs(split.valid_negatives) | pairs(split.test_negatives)
    assert len(negatives) == 500 + len(split.test) and not negatives & everything
    assert {len(pair) for pair in negatives} == {2}
    np.testing.assert_equal(hold_out_edges(dataset).edge_split, split)


@pytest.mark.parametrize("name", METHODS)
def test_held_out_edges_reach_nothing_that_a_method_computes(name, tmp_path):
    """A graph that stores them, in both directions, trains exactly like one that never had them."""
    leaky = communities()
    clean = hold_out_edges(leaky)
    outputs = []
    for index, graph in enumerate((leaky, clean)):
        dataset = replace(
            clean, indptr=graph.indptr, indices=graph.indices, features=leaky.features
        )
        folder = build_once(tmp_path / str(index), partial(write_dataset, dataset))
        settings = fit_to_dataset(
            bench.Settings(task="link", hidden=8, epochs=1, max_steps=3), dataset
        )
        problem, kind, device = open_problem(folder, settings), METHODS[name], Device("cpu")
        settings, params = fit_method(kind, kind.Params(), create_task(problem, settings))
        trainer = Trainer(
            kind, params, create_task(problem, settings), 0, device, Timer(device.synchronize)
        )
        assert trainer.fit(GpuMeter(None), lambda row: None)["valid_score"] > 0
        held = np.concatenate([clean.edge_split.valid, clean.edge_split.test])
        adjacency = dense_adjacency(trainer.method.graph)
        assert not (adjacency + adjacency.T)[held[:, 0], held[:, 1]].any()
        outputs.append(trainer.method.predict(np.arange(240)).detach())
    torch.testing.assert_close(*outputs, rtol=0, atol=0)


@pytest.mark.parametrize("kind", [GraphSage, ClusterGcn, FullBatch])
def test_each_kind_trains_on_training_edges_against_non_edges(kind):
    trainer = trainer_for(kind, communities(), task="link", link_edges=100)
    adjacency, seen = dense_adjacency(trainer.task.graph), []
    for batch, targets in trainer.loader.sample(1):
        source, target, other = batch.outputs[targets.ends]
        counted = targets.shares[1] > 0
        assert adjacency[source, target].all() and counted.mean() > 0.9
        assert not (adjacency + np.eye(240))[source, other][counted].any()
        np.testing.assert_allclose(targets.shares.sum(axis=1), 1, 1e-5)
        assert kind is GraphSage or len(source) <= 100
        seen += np.stack([source, target], axis=1).tolist()
    if kind is GraphSage:
        assert len(seen) == len(pairs(seen)) == trainer.task.graph.num_edges


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("cosine", ((1 - 0.6) + (1 - 0)) / 2 + ((0.5 - (1 - 0.8)) + 0) / 2),
        ("bce", np.log1p(np.exp([-6, 0, 8, -2])).sum() / 2),
    ],
)
def test_losses_by_hand(loss, expected):
    task = trainer_for(GraphSage, communities(), task="link", link_loss=loss).task
    rows = torch.tensor([[2.0, 0], [3, 4], [4, 3], [0, 1], [-1, 0]])
    targets = LinkTargets(torch.tensor([[0, 0], [1, 3], [2, 4]]), torch.full((2, 2), 0.5))
    assert task.loss(rows, targets).item() == pytest.approx(expected)


SCORES = np.array([[1.0], [5], [4], [3], [2], [3.5]], np.float32)  # node 0's dot with each node


def to(*targets):
    return np.array([(0, target) for target in targets])


def test_hits_counts_edges_strictly_above_the_kth_negative():
    assert link_score("hits@2", SCORES, to(1, 5, 3, 4), to(2, 3, 4)) == 0.5


@pytest.mark.parametrize("chunk_pairs", [3, 1000])
def test_mrr_in_chunks(chunk_pairs):
    negatives = np.array([[2, 3, 4]] * 3)
    score = link_score("mrr", SCORES, to(1, 5, 3), negatives, chunk_pairs)
    assert score == pytest.approx((1 + 1 / 2 + 1 / 2.5) / 3)


def test_a_constant_model_scores_as_ogb_says():
    constant = np.ones((6, 2), np.float32)
    assert link_score("hits@3", constant, to(1, 2), to(3, 4, 5)) == 0
    assert link_score("mrr", constant, to(1), np.full((1, 1000), 2)) == pytest.approx(1 / 501)


def test_fewer_than_k_negatives_is_an_error_before_training():
    few = replace(
        communities(), edge_split=EdgeSplit(to(1), to(2), to(3, 4), to(5)), metric="hits@20"
    )
    with pytest.raises(bench.BadInput, match="at least 20 negatives, not 2"):
        trainer_for(GraphSage, few, task="link")


def test_a_graph_too_small_to_split_is_refused():
    with pytest.raises(bench.BadInput, match="needs 1000 non-edges"):
        hold_out_edges(dataset_of([(u, u + 1) for u in range(19)], 20))


@pytest.mark.parametrize("metric", ["hits@20", "mrr"])
def test_chance_is_what_random_embeddings_score(metric):
    rng = np.random.default_rng(0)
    shape = (300, 9) if metric == "mrr" else (100, 2)
    edges, negatives = rng.integers(5000, size=(300, 2)), rng.integers(5000, size=shape)
    task = SimpleNamespace(
        metric=metric, _split=SimpleNamespace(valid=edges, valid_negatives=negatives)
    )
    draws = rng.normal(size=(200, 5000, 8)).astype(np.float32)
    scores = [link_score(metric, rows, edges, negatives) for rows in draws]
    assert LinkTask.chance(task) == pytest.approx((np.mean(scores), np.std(scores)), rel=0.15)
