"""Cluster-GCN, GraphSAINT and random nodes."""

from itertools import islice

import numpy as np
import pytest
import torch

import bench
from bench.data.cache import open_dataset
from bench.data.load import load_dataset
from bench.graph.batch import map_arrays
from bench.methods.cluster_gcn import ClusterGcn
from bench.methods.cluster_gcn.partition import partition
from bench.methods.graphsaint import GraphSaintEdge, GraphSaintWalk
from bench.methods.random_node import RandomNode
from support.expectations import assert_mean
from support.graphs import (
    KITE,
    PATH,
    communities,
    dataset_of,
    dense_adjacency,
    dense_block,
    dense_p,
    forward,
    graph_of,
    normalised,
    trainer_for,
)
from support.samplers import both_samplers, trials_for


def cliques(count, size=6):
    """A ring of cliques with shuffled ids, and each node's clique."""
    ids = np.random.default_rng(0).permutation(count * size).reshape(count, size)
    edges = [(a, b) for clique in ids for a in clique for b in clique]
    edges += [(ids[i, 0], ids[i - 1, 1]) for i in range(count)]
    return dataset_of(edges, ids.size), ids


@pytest.mark.parametrize(("partitioner", "size"), [("metis", 6), ("clusters", 40)])
def test_each_partitioner_finds_planted_parts(partitioner, size):
    dataset, ids = cliques(8, size)
    method = trainer_for(ClusterGcn, dataset, {"parts": 8, "partitioner": partitioner}).method
    assert sorted(map(sorted, method.parts)) == sorted(map(sorted, ids))


def test_cutting_clusters_is_within_a_tenth_of_metis_on_a_real_graph(real_data):
    dataset = open_dataset(load_dataset("pubmed", real_data, offline=True).folder)
    graph, cuts = bench.Graph(dataset.indptr, dataset.indices, dataset.features), {}
    for partitioner in ("metis", "clusters"):
        owners = partition(graph, 200, partitioner, np.random.default_rng(0))
        cuts[partitioner] = np.mean(np.repeat(owners, graph.degree) != owners[graph.indices])
        sizes = np.bincount(owners, minlength=200) * 200 / graph.num_nodes
        assert 0.6 < sizes.min() <= sizes.max() < 1.4
    assert cuts["metis"] != cuts["clusters"] < 1.1 * cuts["metis"]


def test_too_many_clusters_for_metis_still_give_even_parts_that_keep_most_edges(
    real_data, monkeypatch
):
    monkeypatch.setitem(partition.__globals__, "MOST_METIS_CLUSTERS", 0)
    dataset = open_dataset(load_dataset("pubmed", real_data, offline=True).folder)
    graph = bench.Graph(dataset.indptr, dataset.indices, dataset.features)
    owners = partition(graph, 200, "clusters", np.random.default_rng(0))
    sizes = np.bincount(owners, minlength=200) * 200 / graph.num_nodes
    assert 0.6 < sizes.min() <= sizes.max() < 1.4
    assert np.mean(np.repeat(owners, graph.degree) == owners[graph.indices]) > 0.5


@pytest.mark.parametrize("most", [0, 100_000], ids=["packed", "metis"])
@pytest.mark.parametrize("edges", [[], [(0, leaf) for leaf in range(1, 200)]], ids=["none", "star"])
def test_cutting_clusters_copes_with_a_graph_that_has_none(edges, most, monkeypatch):
    monkeypatch.setitem(partition.__globals__, "MOST_METIS_CLUSTERS", most)
    owners = partition(graph_of(edges, 200), 4, "clusters", np.random.default_rng(0))
    assert np.bincount(owners, minlength=4).min() > 35


@both_samplers
def test_a_cluster_epoch_holds_each_training_node_once_in_renormalised_induced_subgraphs(sampler):
    trainer = trainer_for(
        ClusterGcn, communities(), {"parts": 7, "parts_per_batch": 2}, sampler=sampler
    )
    graph, trained = trainer.task.graph, []
    for batch, targets in trainer.loader.sample(1):
        expected = normalised(dense_adjacency(graph)[np.ix_(batch.outputs, batch.outputs)])
        np.testing.assert_allclose(
            dense_block(batch.blocks[0], 240)[:, batch.outputs], expected, 1e-6
        )
        trained += batch.outputs[targets.rows].tolist()
    assert sorted(trained) == sorted(trainer.task.train_nodes)


@pytest.mark.parametrize("model", ["gcn", "sage"])
@both_samplers
def test_one_batch_of_all_parts_is_the_whole_graph(model, sampler):
    params = {"parts": 4, "parts_per_batch": 4}
    trainer = trainer_for(
        ClusterGcn, communities(), params, dropout=0, model=model, sampler=sampler
    )
    (batch,) = trainer.method.subgraphs(np.random.default_rng(0))
    torch.testing.assert_close(forward(trainer, batch).rows, trainer.method.predict(np.arange(240)))


def test_a_cut_edge_survives_an_epoch_with_probability_c_minus_1_over_p_minus_1():
    dataset, ids = cliques(6)
    method = trainer_for(ClusterGcn, dataset, {"parts": 6, "parts_per_batch": 3}).method

    def survives(rng):
        blocks = (batch.blocks[0] for batch in method.subgraphs(rng))
        return sum(dense_block(b, 36)[b.targets == ids[1, 0], ids[0, 1]].sum() > 0 for b in blocks)

    assert_mean(survives, 2 / 5, 1500)


@both_samplers
def test_edges_are_drawn_by_inverse_degree(sampler):
    method = trainer_for(GraphSaintEdge, dataset_of(PATH, 4), {"edges": 1}, sampler=sampler).method
    assert_mean(
        lambda rng: np.arange(3) == method.draw_nodes(rng).min(),
        [3 / 8, 1 / 4, 3 / 8],
        trials_for(sampler),
    )


def test_two_edges_of_a_path_give_the_exact_inclusion_probabilities():
    method = trainer_for(GraphSaintEdge, dataset_of(PATH, 4), {"edges": 2, "coverage": 4000}).method
    nodes, edges = np.array([39, 55, 55, 39]) / 64, np.array([39, 46, 39]) / 64
    whole = method.subgraph_on(np.arange(4))
    assert 1 / whole.node_weights == pytest.approx(nodes, abs=0.02)
    # Stored entries run 0-1, 1-0, 1-2, 2-1, 2-3, 3-2, and each is boosted by C_v / C_uv.
    expected = nodes[[0, 1, 1, 2, 2, 3]] / edges[[0, 0, 1, 1, 2, 2]]
    (block,) = whole.blocks
    assert block.correction(method.graph)[block.edge_ids >= 0] == pytest.approx(expected, abs=0.04)


@both_samplers
def test_walks_start_from_training_nodes(sampler):
    method = trainer_for(
        GraphSaintWalk, communities(), {"roots": 2000, "walk_length": 3}, sampler=sampler
    ).method
    walks = method.draw_nodes(np.random.default_rng(0)).reshape(4, 2000)
    assert set(walks[0]) == set(method.setup.train_nodes)


SAINTS = [(GraphSaintEdge, {"edges": 2}), (GraphSaintWalk, {"roots": 2, "walk_length": 1})]


@pytest.mark.parametrize(("kind", "params"), SAINTS)
@both_samplers
def test_both_normalisations_are_exact_over_the_stored_subgraphs(kind, params, sampler):
    trainer = trainer_for(kind, dataset_of(KITE, 5), params, sampler=sampler)
    method, rng = trainer.method, np.random.default_rng(0)
    stored, logits = len(method.pool), torch.randn(5, 3)
    messages, visits, loss = np.zeros((5, 5)), np.zeros(5), 0
    for batch in islice(method.subgraphs(rng), stored):
        messages[batch.outputs] += dense_block(batch.blocks[0], 5)
        visits[batch.outputs] += 1
        targets = trainer.task.targets_inside(batch, rng)
        loss += trainer.task.loss(logits[batch.outputs], map_arrays(targets, torch.tensor))
    np.testing.assert_allclose(messages / visits[:, None], dense_p(method.graph), 1e-5)
    exact = torch.nn.functional.cross_entropy(logits, torch.arange(5) % 3)
    torch.testing.assert_close(loss / stored, exact)


@pytest.mark.parametrize("coverage", [20, 300])
def test_loss_weights_of_fresh_subgraphs_sum_to_about_one(coverage):
    method = trainer_for(GraphSaintWalk, communities(), {"coverage": coverage}).method
    method.pool.clear()
    train = method.setup.train_nodes
    batches = islice(method.subgraphs(np.random.default_rng(1)), 500)
    sums = [b.node_weights[np.isin(b.outputs, train)].sum() / len(train) for b in batches]
    assert np.mean(sums) == pytest.approx(1, abs=0.15 if coverage == 20 else 0.03)


@both_samplers
def test_an_edges_loss_weight_is_its_inverse_frequency(sampler):
    method = trainer_for(
        GraphSaintEdge, communities(), {"edges": 60}, task="link", sampler=sampler
    ).method
    stored, total = len(method.pool), np.zeros(len(method.graph.indices) + 1)
    for batch in islice(method.subgraphs(np.random.default_rng(0)), stored):
        total[batch.blocks[0].edge_ids] += batch.edge_weights
    np.testing.assert_allclose(total[:-1] / stored, 1, 1e-5)


@both_samplers
@pytest.mark.parametrize("coverage", [1, 120])  # one word of bits, and several passes
def test_a_later_subgraph_counts_itself(sampler, coverage):
    params = {"coverage": coverage, "edges": 12}
    method = trainer_for(GraphSaintEdge, communities(), params, sampler=sampler).method
    stored, p = len(method.pool), dense_p(method.graph)
    assert (stored > 1024) == (coverage > 1)
    members = np.array([np.isin(range(240), nodes) for nodes in method.pool], float)
    seen = members.T @ members
    batch = method.subgraph_on(np.arange(240))
    np.testing.assert_allclose(batch.node_weights, (stored + 1) / (seen.diagonal() + 1), 1e-6)
    expected = p * (seen.diagonal()[:, None] + 1) / (seen + 1)
    np.testing.assert_allclose(dense_block(batch.blocks[0], 240), expected, 1e-5)
    unseen = np.mean(seen[dense_adjacency(method.graph) > 0] == 0)
    assert method.details()["unseen_edge_share"] == pytest.approx(unseen)


def test_weights_do_not_jump_when_the_stored_subgraphs_run_out():
    dataset = communities(3000, degree=60)
    method = trainer_for(GraphSaintWalk, dataset, {"roots": 20, "coverage": 5}).method
    stored = len(method.pool)
    batches = islice(method.subgraphs(np.random.default_rng(1)), 2 * stored)
    sums = [batch.blocks[0].row_sums().mean() for batch in batches]
    assert method.details()["unseen_edge_share"] > 0.3
    assert np.mean(sums[stored:]) == pytest.approx(np.mean(sums[:stored]), rel=0.05)


def test_a_messages_factor_is_at_most_ten_thousand():
    method = trainer_for(GraphSaintEdge, dataset_of(PATH, 4)).method
    method.node_counts[:] = 10**7
    assert method.subgraph_on(np.arange(4)).blocks[0].correction(
        method.graph
    ).max() == pytest.approx(1e4)


@both_samplers
def test_random_nodes_cut_an_epoch_into_renormalised_induced_subgraphs(sampler):
    method = trainer_for(RandomNode, communities(), {"nodes": 70}, sampler=sampler).method
    batches = list(method.subgraphs(np.random.default_rng(0)))
    assert [len(batch.outputs) for batch in batches] == [60] * 4
    assert sorted(np.concatenate([batch.outputs for batch in batches])) == list(range(240))
    for batch in batches:
        expected = normalised(dense_adjacency(method.graph)[np.ix_(batch.outputs, batch.outputs)])
        found = dense_block(batch.blocks[0], 240)[:, batch.outputs]
        np.testing.assert_allclose(found, expected, 1e-6)


def test_a_random_batch_is_a_uniform_subset():
    method = trainer_for(RandomNode, dataset_of(KITE, 6), {"nodes": 3}).method
    expected = np.where(np.eye(6), 3 / 6, 3 / 6 * 2 / 5)
    assert_mean(
        lambda rng: np.outer(*[np.isin(range(6), next(method.node_sets(rng)))] * 2), expected
    )


def test_more_random_nodes_than_the_graph_has_are_refused():
    with pytest.raises(bench.BadInput, match="the most is 6"):
        trainer_for(RandomNode, dataset_of(KITE, 6), {"nodes": 7})


@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
def test_the_device_has_the_hosts_subgraphs_and_transposes(model):
    trainers = [
        trainer_for(
            ClusterGcn, communities(), model=model, precompute="off", dropout=0, sampler=sampler
        )
        for sampler in ("host", "device")
    ]
    host, device = ([trainer.train_epoch() for _ in range(3)] for trainer in trainers)
    assert device == pytest.approx(host, rel=1e-4)


@both_samplers
def test_a_walk_takes_a_uniform_neighbour_and_stays_at_an_isolated_node(sampler):
    params = {"roots": 20_000, "walk_length": 2, "coverage": 1}
    method = trainer_for(GraphSaintWalk, dataset_of(KITE, 6), params, sampler=sampler).method
    walks, moves = method.draw_nodes(np.random.default_rng(0)).reshape(3, -1), np.zeros((6, 6))
    np.add.at(moves, (walks[:-1], walks[1:]), 1)
    due = normalised(dense_adjacency(method.graph), "sage") + np.diag(np.arange(6) == 5)
    np.testing.assert_allclose(moves / moves.sum(axis=1, keepdims=True), due, atol=0.025)
