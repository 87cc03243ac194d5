from itertools import combinations

import numpy as np
import pytest
import torch

import bench
from bench.methods.shadow import EVALUATION_KEY, Shadow
from bench.studies.check import check_plugin
from bench.training import schedule
from bench.training.gpu_meter import GpuMeter
from support.expectations import assert_mean
from support.graphs import KITE, communities, dataset_of, dense_adjacency, forward, trainer_for
from support.plugins import needs

SEEDS = np.array([0, 239, 17, 100, 3])


def test_a_subgraphs_nodes_match_the_enumeration_of_its_draws():
    method = trainer_for(Shadow, dataset_of(KITE, 6), {"fanouts": (1, 2)}).method
    adjacency, expected = dense_adjacency(method.graph), np.zeros(6)
    steps = adjacency / np.maximum(adjacency.sum(axis=1, keepdims=True), 1)
    for pair in map(list, combinations([0, 2, 3], 2)):  # node 1's neighbours
        reached = 1 - (1 - steps[pair]).prod(axis=0)
        reached[pair] = 1
        expected += reached / 3

    def draw(rng):
        _, members = method.draw(method.graph, np.array([1]), rng.integers(1 << 64, dtype="u8"))
        return np.isin(np.arange(6), members)

    assert_mean(draw, expected)


def test_seeds_draw_independently_of_each_other():
    twins = dataset_of([(seed, u) for seed in (0, 1) for u in (2, 3, 4)], 5)
    method = trainer_for(Shadow, twins, {"fanouts": (1,)}, depth=1).method
    assert_mean(lambda rng: len(method.sample(np.arange(2), rng).blocks[0].sources), 4 - 1 / 3, 600)


@pytest.mark.parametrize(
    ("fanouts", "settings"),
    [
        ((3, 4), {}),
        ((3, 4), {"model": "sage", "depth": 4, "norm": "layer", "residual": True}),
        ((2, 2, 3), {"model": "gcn", "depth": 1}),
        ((6,), {"model": "gat"}),
        ((3, 4), {"model": "gin", "depth": 3}),
    ],
    ids=str,
)
def test_a_seeds_output_is_the_models_on_its_subgraph_alone(fanouts, settings):
    trainer = trainer_for(Shadow, communities(), {"fanouts": fanouts}, dropout=0, **settings)
    method, graph = trainer.method, trainer.task.graph
    adjacency, expected = dense_adjacency(graph), []
    for seed in SEEDS:
        nodes = np.union1d(method.draw(graph, np.array([seed]), EVALUATION_KEY)[1], [seed])
        assert len(nodes) <= 1 + np.cumprod(fanouts[::-1]).sum()
        inside = adjacency[np.ix_(nodes, nodes)]
        indptr = np.append(0, inside.sum(axis=1).cumsum()).astype(int)
        alone = bench.Graph(indptr, inside.nonzero()[1], graph.features[nodes], graph.model)
        expected.append(bench.exact_outputs(method.model, alone, nodes.searchsorted([seed])))
    expected = torch.cat(expected)
    in_training = forward(trainer, method.batch_around(graph, SEEDS, EVALUATION_KEY)).rows
    torch.testing.assert_close(in_training, expected)
    torch.testing.assert_close(method.predict(SEEDS), expected)
    in_company = method.predict(np.arange(2400) % 240)  # and in several chunks
    torch.testing.assert_close(in_company[SEEDS + 1200], expected)
    assert not torch.allclose(bench.exact_outputs(method.model, graph, SEEDS), expected, atol=1e-3)


def test_subgraphs_that_hold_every_component_give_the_full_graph_output():
    trainer = trainer_for(Shadow, dataset_of(KITE, 6), {"fanouts": (10**12,) * 3})
    method, nodes = trainer.method, np.arange(6)
    exact = bench.exact_outputs(method.model, method.graph, nodes)
    torch.testing.assert_close(method.predict(nodes), exact)


def test_it_trains_on_over_twice_the_subgraphs_that_it_is_evaluated_on(monkeypatch):
    monkeypatch.setattr(schedule, "_EARLY", ())  # a fixed few, whatever the run's length
    trainer = trainer_for(Shadow, communities(), patience_scale=0.2)
    row = trainer.fit(GpuMeter(None), lambda row: None)
    assert row["passes"] * 120 > 2 * row["validations"] * 120  # nodes that train, and are scored


class DrawsAfresh(Shadow):
    def evaluation_batch(self, graph, nodes):
        return self.batch_around(graph, nodes, np.uint64(len(nodes)))


def test_the_check_fails_an_evaluation_that_changes_with_the_batch():
    (verdict,) = check_plugin(DrawsAfresh, ["evaluation"])
    assert verdict.status == "fail" and "same neighbours every time" in verdict.text


def test_pygs_format_keeps_the_subgraphs_apart():
    model, dataset = needs("torch_geometric.nn").GraphSAGE(12, 8, 3), communities()
    edges = np.array(dense_adjacency(trainer_for(Shadow, dataset).task.graph).nonzero())
    arrays = {"edges": edges, "features": dataset.features, "labels": dataset.labels}

    def outputs(size):
        options = {"batch_size": size, "shuffle": False, "depth": 3, "fanouts": (240,)}
        loader = bench.Loader(arrays, "shadow", nodes=np.sort(SEEDS), format="pyg", **options)
        return torch.cat([model(batch.x, batch.edge_index)[: batch.batch_size] for batch in loader])

    torch.testing.assert_close(outputs(5), outputs(1))
