"""A GPU loads each kernel at its first use, so a run is first played through on a small graph."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bench.contract.method import Method
from bench.contract.support import fit_method
from bench.data.dataset import Dataset, NodeSplit
from bench.data.holdout import hold_out_edges
from bench.errors import BadInput
from bench.kernels.edges import undirected_csr
from bench.loading.device import Device
from bench.tasks.create import create_task
from bench.tasks.task import Task
from bench.training.gpu_meter import GpuMeter
from bench.training.timer import Timer
from bench.training.trainer import Trainer

_NODES, _EDGES = 2048, 32_768
_EPOCHS, _STEPS = 3, 2  # enough for what a method does once a round


def rehearse(kind: type[Method], params: Any, task: Task, device: str) -> None:
    """With the run's model and settings. It leaves nothing behind that the run could use."""
    short = {"stopping": "epochs", "epochs": _EPOCHS, "max_steps": _STEPS, "budget": None}
    short["world_size"] = 1
    settings = task.settings.model_copy(update=short | {"metric": None, "batch_size": 256})
    small = create_task(_small_problem(task), settings)
    defaults = kind.Params()
    # The run's sizes may not suit so small a graph. Its other choices decide what is computed.
    choices = {key: value for key, value in params if getattr(defaults, key) is not None}
    with suppress(BadInput, FloatingPointError):  # the run itself will tell
        settings, params = fit_method(kind, kind.Params(**choices), small)
        own = Device(device)
        trainer = Trainer(
            kind, params, replace(small, settings=settings), 0, own, Timer(own.synchronize)
        )
        trainer.fit(GpuMeter(None), lambda row: None)


def _small_problem(task: Task) -> Dataset:
    """Random edges, with some of the real rows of features and labels."""
    rng, table = np.random.default_rng(0), task.whole_graph.compact_features
    ends = (_NODES * rng.random((2, _EDGES)) ** 2).astype(np.int64)  # some hubs, and some leaves
    features = table[rng.integers(table.shape[0], size=_NODES)]
    graph = Dataset(*undirected_csr(ends[0], ends[1], _NODES))
    if task.settings.task == "link":
        return replace(hold_out_edges(graph), features=features)
    assert task.dataset.labels is not None
    split = str(task.settings.split)
    labels = task.dataset.labels[rng.choice(task.dataset.node_splits[split].train, _NODES)]
    parts = NodeSplit(*np.split(np.arange(_NODES), [_NODES // 2, 3 * _NODES // 4]))
    metric = "accuracy" if labels.ndim == 1 else "micro-f1"
    return replace(
        graph, features=features, labels=labels, node_splits={split: parts}, metric=metric
    )
