"""A method on trial: small synthetic graphs, and the real trainer with every batch inspected."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from bench.adapters.validity import check_batch, check_block, check_movables, expect, expect_type
from bench.config.settings import Settings
from bench.data.cards import Generator
from bench.data.dataset import Dataset, NodeSplit
from bench.data.holdout import hold_out_edges
from bench.data.synthetic import generate
from bench.kernels.edges import edge_list, undirected_csr
from bench.runs.plan import fit_method
from bench.sampling.batch import Batch
from bench.sampling.method import Method, Output
from bench.tasks.create import create_task
from bench.training.device import Device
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


class Trial:
    """Raises Breach as soon as a hook returns what the harness could not use."""

    def __init__(self, kind: type[Method], dataset: Dataset, seed: int = 0, **chosen: Any) -> None:
        """Settings that are not `chosen` are the first that the method supports."""
        depths = kind.depths or [2]
        first = {"task": kind.tasks[0], "model": kind.models[0], "depth": depths[0]}
        small = {"split": next(iter(dataset.node_splits)), "hidden": 32, "epochs": 1}
        settings = Settings.model_validate({**kind.default_settings, **first, **small, **chosen})
        if settings.task == "link":
            dataset = replace(hold_out_edges(dataset), features=dataset.features)
        settings, params = fit_method(kind, kind.Params(), create_task(dataset, settings))
        expect(isinstance(params, kind.Params), "fit_params should return the parameters")
        params = kind.Params.model_validate(params.model_dump(mode="json"))  # as a worker gets them
        self.digests: list[bytes] = []

        def construct(*arguments: Any) -> Method:
            self.method: Any = kind(*arguments)
            self._inspect_hooks()
            return self.method

        self.task, device = create_task(dataset, settings), Device("cpu")
        timer = Timer(device.synchronize)
        self.trainer = Trainer(construct, params, self.task, seed, device, timer)  # type: ignore[arg-type]

    def fit(self) -> tuple[Row, list[float]]:
        """The run's row, and the loss of each epoch that had one."""
        epochs: list[Row] = []
        row = self.trainer.fit(GpuMeter(None), epochs.append)
        return row, [epoch["loss"] for epoch in epochs if epoch["loss"] is not None]

    def _inspect_hooks(self) -> None:
        wrappers: dict[str, Callable[..., Any]] = {
            "sample_layer": self._sample_layer,
            "sample": self._sample,
            "subgraphs": self._subgraphs,
            "keep_on_device": self._keep_on_device,
            "forward": self._forward,
            "predict": self._predict,
        }
        for name, wrapper in wrappers.items():
            if hasattr(self.method, name):
                setattr(self.method, name, partial(wrapper, getattr(self.method, name)))

    def _sample_layer(self, hook: Any, *arguments: Any, **keywords: Any) -> Any:
        block = hook(*arguments, **keywords)
        check_block(block, self.method, "the block")
        return block

    def _sample(self, hook: Any, seeds: np.ndarray, rng: np.random.Generator) -> Batch:
        asked = seeds.copy()
        return self._accept(hook(seeds, rng), asked)

    def _subgraphs(self, hook: Any, rng: np.random.Generator) -> Iterator[Batch]:
        batches = hook(rng)
        expect(isinstance(batches, Iterable), "subgraphs should `yield` its batches")
        return (self._accept(batch, None) for batch in batches)

    def _accept(self, batch: Any, seeds: np.ndarray | None) -> Batch:
        check_batch(batch, self.method, seeds)
        self.digests.append(digest(batch))
        return batch

    def _keep_on_device(self, hook: Any) -> Any:
        items = hook()
        check_movables(items, "keep_on_device()")
        return items

    def _forward(self, hook: Any, batch: Any) -> Output:
        output = hook(batch)
        expect_type(output, Output, "the result of forward")
        self._check_rows(output.rows, len(batch.outputs), "forward")
        return output

    def _predict(self, hook: Any, nodes: np.ndarray) -> Tensor:
        rows = hook(nodes)
        self._check_rows(rows, len(nodes), "predict")
        return rows

    def _check_rows(self, rows: Any, count: int, hook: str) -> None:
        expect_type(rows, Tensor, f"the rows from {hook}")
        # A link is scored by a dot product, which embeddings of any width have.
        width = self.task.output_width if self.task.settings.task == "node" else rows.shape[-1]
        expect(
            rows.shape == (count, width),
            f"{hook} gave the shape {tuple(rows.shape)} for {count} nodes, not {(count, width)}",
        )
