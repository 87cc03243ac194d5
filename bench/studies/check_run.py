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
def planted(nodes: int = 600, edges: int = 6000) -> Dataset:
    """Easy to learn, and with hubs wider than the usual fan-outs."""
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
    return next(iter(dataset.node_splits.values()))


def isolate(dataset: Dataset, nodes: np.ndarray) -> Dataset:
    edges = edge_list(dataset.indptr, dataset.indices)
    ends = edges[~np.isin(edges, nodes).any(axis=1)].T.copy()
    indptr, indices = undirected_csr(ends[0], ends[1], dataset.num_nodes)
    return replace(dataset, indptr=indptr, indices=indices)


def with_one_label(dataset: Dataset) -> Dataset:
    split = split_of(dataset)
    return replace(dataset, node_splits={"one": split._replace(train=split.train[:1])})


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """DGL takes torch's thread count, and with several it numbers a block's nodes as they race."""
    numba.get_num_threads()  # starting numba's pool later would reset the count
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def digest(batch: Batch) -> bytes:
    arrays = [batch.outputs, batch.node_weights, batch.edge_weights]
    for block in batch.blocks:
        arrays += [block.sources, block.indptr, block.indices, block.weights]
    return hashlib.sha256(b"".join(a.tobytes() for a in arrays if a is not None)).digest()


class _Recorder(Validator):
    def __init__(self) -> None:
        super().__init__(exact_types=True)
        self.digests: list[bytes] = []

    def accept(self, batch: Any, seeds: np.ndarray | None) -> Batch:
        self.digests.append(digest(super().accept(batch, seeds)))
        return batch


class ModelSampler(SeedMethod):
    """A plain sampler, through which a plug-in's model meets the rules."""

    tested_model: type[Model]

    def sample_layer(self, nodes: np.ndarray, layer: int, rng: np.random.Generator) -> Block:
        return sample_neighbours(self.graph, nodes, 5, rng)


def sampler_for(model: type[Model]) -> type[Method]:
    members = {
        "name": model.name,
        "tested_model": model,
        "models": (model.name,),
        "precompute": ("off",),
    }
    return type(model.__name__, (ModelSampler,), members)


def models_of(kind: type[Method]) -> list[str]:
    """Those that it can be tried with. Another plug-in's model is not at hand."""
    if issubclass(kind, ModelSampler):
        return list(kind.models)
    names = [name for name in capabilities(kind).models if name in BUILT_IN_MODELS]
    expect(names, f"`models` should name one of {', '.join(BUILT_IN_MODELS)}")
    return names


class CheckRun:
    """Raises ContractError as soon as a hook returns what the harness could not use."""

    def __init__(self, kind: type[Method], dataset: Dataset, seed: int = 0, **chosen: Any) -> None:
        """Settings that are not `chosen` are the first that the method supports."""
        depths = kind.depths or [2]
        first = {"task": kind.tasks[0], "model": models_of(kind)[0], "depth": depths[0]}
        small = {"split": next(iter(dataset.node_splits)), "hidden": 32, "epochs": 1}
        settings = Settings.model_validate({**kind.default_settings, **first, **small, **chosen})
        if settings.task == "link":
            dataset = replace(hold_out_edges(dataset), features=dataset.features)
        task = create_task(
            dataset, settings, kind.tested_model if issubclass(kind, ModelSampler) else None
        )
        settings, params = fit_method(kind, kind.Params(), task)
        expect(isinstance(params, kind.Params), "fit_params should return the parameters")
        params = kind.Params.model_validate(params.model_dump(mode="json"))  # as a worker gets them

        self.task, device, recorder = replace(task, settings=settings), Device("cpu"), _Recorder()
        timer = Timer(device.synchronize)
        self.trainer = Trainer(kind, params, self.task, seed, device, timer, recorder)
        self.method: Any = self.trainer.method
        self.digests = recorder.digests

    def fit(self) -> tuple[Row, list[float]]:
        """The run's row, and the loss of each epoch that had one."""
        epochs: list[Row] = []
        row = self.trainer.fit(GpuMeter(None), epochs.append)
        return row, [epoch["loss"] for epoch in epochs if epoch["loss"] is not None]
