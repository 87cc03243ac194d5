from dataclasses import replace

import numpy as np
import pytest

from bench.data.scaling import default_scaling, scale_features
from bench.methods.graphsage import GraphSage
from bench.methods.graphsaint import GraphSaintWalk
from bench.methods.yoso import Yoso
from bench.tasks.node import classification_score
from bench.training.gpu_meter import GpuMeter
from support.graphs import communities, trainer_for

LABELS = np.array([[1, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0, 0]])


def test_micro_f1_pools_all_labels():
    assert classification_score(-np.ones((4, 3)), LABELS) == 0
    predicted = np.array([[1, 1, -1], [-1, 1, -1], [-1, -1, -1], [-1, -1, -1]])
    assert classification_score(predicted, LABELS) == pytest.approx(2 * 2 / (3 + 4))


def test_accuracy():
    assert classification_score(np.eye(3)[[0, 1, 1, 2]], np.array([0, 1, 2, 2])) == 0.75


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


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [
        ("l2", [[0.6, 0.8, 0], [0, 0, 0], [1, 0, 0]]),
        ("l1", [[3 / 7, 4 / 7, 0], [0, 0, 0], [1, 0, 0]]),
        ("standard", [[1, 1, 0], [-1, -1, 0], [5, -1, 0]]),  # from the first two rows alone
    ],
)
def test_scaling(scaling, expected):
    features, out = np.array([[3, 4, 0], [0, 0, 0], [9, 0, 0]], np.float32), np.empty((3, 3))
    scale_features(features, scaling, np.arange(2), out)
    np.testing.assert_allclose(out, expected)
    assert (default_scaling(features), default_scaling(features - 1)) == ("l2", "standard")
