"""A negative is a pair that could be an edge."""

import numpy as np
import pytest

from bench.data.holdout import hold_out_edges, node_groups
from bench.data.readers.objects import read_object
from bench.training.gpu_meter import GpuMeter
from support.device_cases import METHODS
from support.graphs import communities, trainer_for

USERS, ITEMS = 400, 60


def purchases(both_ways=False, **more):
    """Who buys what is random. Users come first."""
    rng = np.random.default_rng(0)
    edges = np.stack([rng.integers(USERS, size=4000), USERS + rng.integers(ITEMS, size=4000)], 1)
    edges = np.concatenate([edges, edges[:, ::-1]]) if both_ways else edges
    features = (
        rng.standard_normal((USERS + ITEMS, 8)) + 2 * (np.arange(USERS + ITEMS) < USERS)[:, None]
    )
    return read_object({"edges": edges, "features": features, **more})[1]


def joins_user_and_item(first, second):
    return ((first < USERS) != (second < USERS)).all()


@pytest.mark.parametrize("both_ways", [False, True])
def test_scored_negatives_join_a_user_and_an_item(both_ways):
    split = hold_out_edges(purchases(both_ways)).edge_split
    assert joins_user_and_item(*split.valid_negatives.T)
    assert joins_user_and_item(*split.test_negatives.T)


def test_a_graph_of_one_kind_has_no_groups():
    assert node_groups(communities()) is None


def test_edge_types_tell_the_kinds_of_node_apart():
    follows, buys = [(0, 1), (1, 2), (2, 0)], [(0, 3), (1, 4), (2, 3)]
    dataset = read_object({"edges": follows + buys, "edge_types": [0, 0, 0, 1, 1, 1]})[1]
    assert (node_groups(dataset) == node_groups(dataset)[0]).tolist() == [True] * 3 + [False] * 2


@pytest.mark.parametrize("negatives", ["corrupted", "uniform"])
@pytest.mark.parametrize("name", ["graphsage", "cluster-gcn", "full-batch"])
@pytest.mark.parametrize("targets", ["kept", "hidden"])
def test_trained_negatives_do_too(name, negatives, targets):
    settings = {"link_negatives": negatives, "link_targets": targets, "direction": "directed"}
    params = {"parts": 8, "parts_per_batch": 3} if name == "cluster-gcn" else {}
    trainer = trainer_for(METHODS[name], purchases(), params, task="link", **settings)
    batch, found = next(trainer.loader.sample(1))
    ends = batch.outputs[found.ends]
    assert ends.shape[1] > 20
    assert joins_user_and_item(ends[0], ends[1])
    assert joins_user_and_item(ends[3 if negatives == "uniform" else 0], ends[2])


def test_every_one_way_edge_is_a_target_of_a_whole_subgraph():
    whole = {"parts": 2, "parts_per_batch": 2}
    trainer = trainer_for(
        METHODS["cluster-gcn"], purchases(), whole, task="link", direction="directed"
    )
    assert next(trainer.loader.sample(1))[1].ends.shape[1] == trainer.task.num_examples


def test_random_purchases_score_at_chance():
    trainer = trainer_for(
        METHODS["graphsage"], purchases(), task="link", link_decoder="mlp", epochs=3
    )
    assert trainer.fit(GpuMeter(None), lambda row: None)["at_chance"]


@pytest.mark.parametrize("name", ["graphsage", "cluster-gcn"])
def test_the_users_non_edges_are_trained_on(name):
    dataset = purchases(edge_labels=np.arange(4000) % 2)
    trainer = trainer_for(METHODS[name], dataset, task="link")
    batch, found = next(trainer.loader.sample(1))
    given = {frozenset(pair) for pair in trainer.task.dataset.train_negatives.tolist()}
    drawn = [frozenset(pair) in given for pair in batch.outputs[found.ends[2:]].T.tolist()]
    assert np.mean(drawn) > 0.2
