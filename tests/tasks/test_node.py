from dataclasses import replace

import numpy as np
import pytest

import bench
from bench.methods.graphsage import GraphSage
from bench.methods.graphsaint import GraphSaintWalk
from bench.methods.yoso import Yoso
from bench.tasks.node_metrics import node_score
from bench.training.gpu_meter import GpuMeter
from support.graphs import communities, trainer_for

LABELS = np.array([[1, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0, 0]])


def test_micro_f1_pools_all_labels():
    assert node_score("micro-f1", -np.ones((4, 3)), LABELS) == 0
    predicted = np.array([[1, 1, -1], [-1, 1, -1], [-1, -1, -1], [-1, -1, -1]])
    assert node_score("micro-f1", predicted, LABELS) == pytest.approx(2 * 2 / (3 + 4))


def test_accuracy():
    assert node_score("accuracy", np.eye(3)[[0, 1, 1, 2]], np.array([0, 1, 2, 2])) == 0.75


@pytest.mark.parametrize("kind", [GraphSage, GraphSaintWalk, Yoso])
def test_several_labels_a_node_are_learnt(kind):
    dataset = communities()
    labels = np.array([[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]], np.uint8)[dataset.labels]
    trainer = trainer_for(kind, replace(dataset, labels=labels, metric="micro-f1"), epochs=15)
    assert trainer.fit(GpuMeter(None), lambda row: None)["test_score"] > 0.85


def test_held_out_labels_do_not_change_training():
    dataset = communities()
    shuffled, split = dataset.labels.copy(), dataset.node_splits["all"]
    shuffled[split.valid] = shuffled[split.test] = 0
    losses = [
        trainer_for(GraphSaintWalk, replace(dataset, labels=y)).train_epoch()
        for y in (dataset.labels, shuffled)
    ]
    assert losses[0] == losses[1]


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("metric", ["micro-f1", "macro-f1", "average-precision"])
def test_a_class_of_test_nodes_alone_changes_nothing_but_their_score(metric, several):
    dataset = communities()
    usual = 2 * np.minimum(dataset.labels, 1)
    with_new = usual.copy()
    with_new[dataset.node_splits["all"].test[:20]] = 1  # between the other two
    runs = []
    for labels in (usual // 2, with_new):
        if several:
            labels = np.c_[np.eye(labels.max() + 1)[labels], np.ones(240)].astype(np.uint8)
        trainer = trainer_for(GraphSage, replace(dataset, labels=labels), metric=metric, epochs=3)
        epochs = []
        outcome = trainer.fit(GpuMeter(None), epochs.append, keep_best=True)
        runs.append(([(e["loss"], e["valid_score"]) for e in epochs], outcome["test_score"]))
    assert runs[0][0] == runs[1][0] and runs[0][1] > runs[1][1] + 0.1
    assert trainer.best.predictions.shape[1] == 3 + several
    assert not trainer.best.predictions[:, 1].any()


CLASSES = np.array([0, 0, 0, 1, 1, 2])


def test_macro_f1_weighs_each_class_alike():
    predicted = np.eye(3)[[0, 0, 1, 1, 1, 0]]
    assert node_score("macro-f1", predicted, CLASSES) == pytest.approx((2 / 3 + 4 / 5 + 0) / 3)
    several = np.array([[1, 1, -1], [-1, 1, -1], [-1, -1, -1], [-1, -1, -1]])
    assert node_score("macro-f1", several, LABELS) == pytest.approx((2 / 3 + 2 / 3 + 0) / 3)


@pytest.mark.parametrize("confidence", [1, 1000])  # probabilities would round to a tie
def test_two_classes_are_ranked_by_the_odds_of_the_second(confidence):
    labels, odds = np.array([0, 1, 0, 1]), confidence * np.array([1.0, 2, 3, 4])
    shift = np.array([50.0, -7, 0, -900])[:, None]  # no part of a softmax
    outputs = (np.stack([0 * odds, odds], axis=1) + shift).astype(np.float32)
    assert node_score("roc-auc", outputs, labels) == 3 / 4
    assert node_score("average-precision", outputs, labels) == pytest.approx((1 + 2 / 3) / 2)


def test_ranking_metrics_average_the_classes_that_occur():
    probabilities = np.array([[5, 3, 1, 1], [2, 6, 1, 1], [3, 5, 1, 1], [4, 1, 4, 1]]) / 10
    score = node_score("roc-auc", np.log(probabilities), np.array([0, 0, 1, 2]))
    assert score == pytest.approx((1 / 2 + 2 / 3 + 1) / 3)
    labels = np.array([[1, 0, 1], [0, 0, 1], [1, 0, 0], [0, 0, 0]], np.uint8)
    outputs = np.array([[4, 0, 4], [3, 0, 3], [2, 0, 2], [1, 0, 1.0]])
    assert node_score("roc-auc", outputs, labels) == pytest.approx((3 / 4 + 1) / 2)


def test_a_ranking_metric_on_one_class_is_refused_before_training():
    dataset = communities()
    dataset.labels[dataset.node_splits["all"].test] = 1
    with pytest.raises(bench.BadInput, match="all nodes of the test part"):
        trainer_for(GraphSage, dataset, metric="roc-auc")
