"""One run of a check: a small synthetic graph, and the real trainer with every batch inspected."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numba
import numpy as np
import torch

from bench.config.settings import Settings
from bench.contract.capabilities import capabilities
from bench.contract.method import Method, SeedMethod
from bench.contract.support import fit_method
from bench.contract.validate import Validator, expect
from bench.data.cards import Generator
from bench.data.dataset import Dataset, NodeSplit
from bench.data.holdout import hold_out_edges
from bench.data.synthetic import generate
from bench.graph.batch import Batch, Block
from bench.graph.graph import edge_list
from bench.kernels.edges import undirected_csr
from bench.kernels.neighbours import sample_neighbours
from bench.loading.device import Device
from bench.models.gnn import BUILT_IN_MODELS
from bench.models.model import Model
from bench.tasks.create import create_task
from bench.training.gpu_meter import GpuMeter
from bench.training.timer import Timer
from bench.training.trainer import Row, Trainer


@cache
def easy_graph(nodes: int = 600, edges: int = 6000) -> Dataset:
    """A small synthetic graph that is easy to learn, with hubs wider than the usual fan-outs."""
    quarter = nodes // 4
    spec = Generator(
        nodes=nodes,
        edges=edges,
        features=16,
        communities=4,
        train=2 * quarter,
        valid=quarter,
        test=quarter,
        in_community=0.4,
        signal=3,
        label_noise=0,
    )
    dataset = generate(spec)
    assert dataset.features is not None
    unit_rows = dataset.features / np.linalg.norm(dataset.features, axis=1, keepdims=True)
    return replace(dataset, features=unit_rows)


def split_of(dataset: Dataset) -> NodeSplit:
    """The dataset's first split."""
    return next(iter(dataset.node_splits.values()))


def isolate(dataset: Dataset, nodes: np.ndarray) -> Dataset:
    """A copy of the dataset without any edge at `nodes`."""
    edges = edge_list(dataset.indptr, dataset.indices)
    ends = edges[~np.isin(edges, nodes).any(axis=1)].T.copy()
    indptr, indices = undirected_csr(ends[0], ends[1], dataset.num_nodes)
    return replace(dataset, indptr=indptr, indices=indices)


def with_one_label(dataset: Dataset) -> Dataset:
    """A copy of the dataset with a single training node."""
    split = split_of(dataset)
    return replace(dataset, node_splits={"one": split._replace(train=split.train[:1])})


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Limit torch to one thread, so that DGL's samplers are repeatable.

    DGL takes torch's thread count, and with several threads it numbers a block's nodes in whatever
    order they reach them.
    """
    numba.get_num_threads()  # starting numba's pool later would reset the count
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def digest(batch: Batch) -> bytes:
    """A hash of the batch's nodes, entries and weights."""
    arrays = [batch.outputs, batch.node_weights, batch.edge_weights]
    for block in batch.blocks:
        arrays += [block.sources, block.indptr, block.indices, block.weights]
    return hashlib.sha256(b"".join(a.tobytes() for a in arrays if a is not None)).digest()


class _Recorder(Validator):
    """A strict validator that also keeps the digest of each batch."""

    def __init__(self) -> None:
        super().__init__(exact_types=True)
        self.digests: list[bytes] = []

    def accept(self, batch: Any, seeds: np.ndarray | None) -> Batch:
        self.digests.append(digest(super().accept(batch, seeds)))
        return batch


class ModelSampler(SeedMethod):
    """A plain neighbour sampler. A plug-in's model is checked by training it with this method."""

    tested_model: type[Model]

    def sample_layer(self, nodes: np.ndarray, layer: int, rng: np.random.Generator) -> Block:
        return sample_neighbours(self.graph, nodes, 5, rng)


def sampler_for(model: type[Model]) -> type[Method]:
    """A subclass of `ModelSampler` that trains this model alone."""
    members = {
        "name": model.name,
        "tested_model": model,
        "models": (model.name,),
        "precompute": ("off",),
    }
    return type(model.__name__, (ModelSampler,), members)


def models_of(method_class: type[Method]) -> list[str]:
    """The names of the models that a check can try the method with.

    Another plug-in's model is not loaded here, so a method must support a built-in one.
    """
    if issubclass(method_class, ModelSampler):
        return list(method_class.models)
    names = [name for name in capabilities(method_class).models if name in BUILT_IN_MODELS]
    expect(names, f"`models` should name one of {', '.join(BUILT_IN_MODELS)}")
    return names


class CheckRun:
    """A short run in this process, on the CPU, with every batch validated.

    It raises ContractError as soon as a hook returns something that the harness cannot use.
    """

    def __init__(
        self, method_class: type[Method], dataset: Dataset, seed: int = 0, **chosen: Any
    ) -> None:
        """`chosen` holds settings. Task, model and depth default to the method's first ones."""
        models, depths = models_of(method_class), method_class.depths or [2]
        first = {"task": method_class.tasks[0], "model": models[0], "depth": depths[0]}
        small = {"split": next(iter(dataset.node_splits)), "hidden": 32, "epochs": 1}
        settings = Settings.model_validate(
            {**method_class.default_settings, **first, **small, **chosen}
        )
        if settings.task == "link":
            dataset = replace(hold_out_edges(dataset), features=dataset.features)
        model = method_class.tested_model if issubclass(method_class, ModelSampler) else None
        task = create_task(dataset, settings, model)
        settings, params = fit_method(method_class, method_class.Params(), task)
        expect(isinstance(params, method_class.Params), "fit_params should return the parameters")
        # Through JSON, as a worker receives them.
        params = method_class.Params.model_validate(params.model_dump(mode="json"))

        self.task, device, recorder = replace(task, settings=settings), Device("cpu"), _Recorder()
        timer = Timer(device.synchronize)
        self.trainer = Trainer(method_class, params, self.task, seed, device, timer, recorder)
        self.method: Any = self.trainer.method
        self.digests = recorder.digests

    def fit(self) -> tuple[Row, list[float]]:
        """Train, and return the run's row and the loss of each epoch that had one."""
        epochs: list[Row] = []
        row = self.trainer.fit(GpuMeter(None), epochs.append)
        return row, [epoch["loss"] for epoch in epochs if epoch["loss"] is not None]
