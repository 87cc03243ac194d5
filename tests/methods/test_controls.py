import numpy as np
import pytest
import torch

import bench
from bench.methods.full_batch import FullBatch
from bench.methods.smoothed import Sgc, Untrained
from bench.training.gpu_meter import GpuMeter
from support.graphs import communities, dense_p, forward, trainer_for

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
