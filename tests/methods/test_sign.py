import numpy as np
import pytest
import torch

import bench
from bench.methods import smoothed
from bench.methods.sign import Sign
from support.graphs import bags_of_words, communities, dense_p, forward, trainer_for

NODES = np.array([5, 0, 239])


def by_the_formula(model, graph):
    p, rows = torch.tensor(dense_p(graph)).float(), torch.tensor(graph.features)
    parts = []
    for linear in model.maps:
        parts.append(rows @ linear.weight.T + linear.bias)
        rows = p @ rows
    (last,) = model.head.layers
    return (torch.cat(parts, dim=1).relu() @ last.weight + last.bias)[NODES]


@pytest.mark.parametrize("protocol", ["transductive", "inductive"])
@pytest.mark.parametrize("form", ["dense", "disk", "sparse", "too wide to fill"])
def test_each_power_has_a_map_of_its_own(form, protocol, monkeypatch):
    if form == "too wide to fill":
        monkeypatch.setattr(smoothed, "_SMALL_TABLE", 1000)
    dataset = communities() if form in ("dense", "disk") else bags_of_words()
    place = "disk" if form == "disk" else "host"
    trainer = trainer_for(Sign, dataset, {"hops": 3}, dropout=0, features=place, protocol=protocol)
    method, task = trainer.method, trainer.task
    before = [linear.weight.clone() for linear in method.model.maps]
    trainer.train_epoch()
    assert len(before) == 4 and method.smooths_outputs == (form == "too wide to fill")
    assert not any(map(torch.equal, before, (linear.weight for linear in method.model.maps)))
    expected = by_the_formula(method.model, task.whole_graph)
    with torch.no_grad():
        torch.testing.assert_close(task.predictor(method)(NODES), expected)
    if protocol == "transductive":
        torch.testing.assert_close(forward(trainer, bench.Batch(NODES)).rows, expected)
