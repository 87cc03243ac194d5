"""First-use costs that belong to the libraries and the dataset, paid before the clock starts."""

import ctypes
import gc
import mmap
import platform
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from bench.contract.method import Method
from bench.contract.support import fit_method
from bench.data.dataset import Dataset, NodeSplit
from bench.data.holdout import hold_out_edges
from bench.errors import BadInput
from bench.graph.graph import Graph
from bench.kernels.edges import undirected_csr
from bench.loading.device import Device
from bench.tasks.create import create_task
from bench.tasks.task import Task
from bench.training.gpu_meter import GpuMeter
from bench.training.timer import Timer
from bench.training.trainer import Trainer

KEPT_BYTES = 1 << 30
_LARGEST_KEPT = 1 << 28  # bytes of one allocation
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_NODES, _EDGES = 2048, 32_768  # of the small graph
_EPOCHS, _STEPS = 3, 2  # enough for what a method does once a round


def keep_freed_memory() -> None:
    """Have glibc keep a step's activations for the next step, as torch does on a GPU.

    It would return large ones to the system, and fresh pages can take a third of such a step.
    """
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT)
        library.mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)


def touch_pages(graph: Graph) -> None:
    """Map the dataset's pages now, or the first epoch's gathers would pay for loading it."""
    for array in (graph.indices, *graph._features.arrays()):
        array.reshape(-1)[:: mmap.PAGESIZE // array.itemsize].sum()


def warm_up(device: Device) -> None:
    """Start the thread pools, the BLAS and solver handles, autograd and the optimiser."""
    if device.is_cuda:
        torch.cuda.set_device(device.torch)
    weight = torch.eye(256, device=device.torch, requires_grad=True)
    optimiser = torch.optim.Adam([weight], fused=True)
    ids = torch.arange(256, device=device.torch)
    factor = torch.linalg.cholesky((weight @ weight.T).double())
    solved = torch.cholesky_solve(factor, factor).float()
    bags = torch.nn.functional.embedding_bag(ids, solved, ids, mode="sum")
    torch.nn.functional.cross_entropy(torch.nn.functional.dropout(bags.relu()), ids).backward()
    optimiser.step()
    torch.linalg.eigh(torch.eye(64, dtype=torch.float64))
    device.synchronize()
    # A full collection walks every object that torch imported, inside whichever phase is running.
    gc.freeze()


def warm_up_method(method_class: type[Method], params: Any, task: Task, device: str) -> None:
    """Train the method briefly on a small graph, as a GPU loads each kernel at its first use.

    It has the run's model and settings, and leaves nothing behind that the run could use.
    """
    short = {"stopping": "epochs", "epochs": _EPOCHS, "max_steps": _STEPS, "budget": None}
    short["world_size"] = 1
    settings = task.settings.model_copy(update=short | {"metric": None, "batch_size": 256})
    small = create_task(_small_problem(task), settings)
    defaults = method_class.Params()
    # The run's sizes may not suit so small a graph. Its other choices decide what is computed.
    choices = {key: value for key, value in params if getattr(defaults, key) is not None}
    with suppress(BadInput, FloatingPointError):  # the run itself will tell
        settings, params = fit_method(method_class, method_class.Params(**choices), small)
        small, on = replace(small, settings=settings), Device(device)
        trainer = Trainer(method_class, params, small, 0, on, Timer(on.synchronize))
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
