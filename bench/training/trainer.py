"""The training loop that every method goes through."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from bench.sampling.batch import Batch, Block
from bench.sampling.method import Method, Setup, WholeGraphMethod
from bench.tasks.task import Targets, Task
from bench.training.aggregate import build_transpose
from bench.training.device import Device
from bench.training.gpu_meter import GpuMeter
from bench.training.model import GNN
from bench.training.timer import Timer

Row = dict[str, Any]


class Trainer:
    """Constructing it prepares the method; `fit` then trains until the stopping rule is met."""

    def __init__(
        self, kind: type[Method], params: Any, task: Task, seed: int, device: Device, timer: Timer
    ) -> None:
        self.task, self.seed, self.device, self.timer = task, seed, device, timer
        self.counts = dict.fromkeys(("epochs", "steps", "sampled_nodes", "sampled_edges"), 0)
        self._rows = self._empty_rows = 0
        self._last_outputs: np.ndarray | None = None
        settings, graph = task.settings, task.graph

        with timer("idle"):
            task.load()
            torch.manual_seed(seed)
        with timer("prepare"):
            setup = Setup(settings, task.train_nodes, task.output_width, device.torch, graph)
            self.method = method = kind(graph, params, setup)
            method.prepare(self.rng(0))
            method.model = method.build_model()
            lasting = method.keep_on_device()
            for item in lasting.values():
                if isinstance(item, Block):
                    build_transpose(item)
            self._inputs: Any = setup.inputs
            if settings.features == "device" and not isinstance(method, WholeGraphMethod):
                self._inputs = device.copy(setup.inputs, lasting=True)
        with timer("mem2gpu"):
            method.model.to(device.torch)
            method.kept = device.keep(lasting)
        with timer("compute"):
            weights = list(method.model.parameters())
            self._optimiser = weights and torch.optim.Adam(
                weights, settings.lr, weight_decay=settings.weight_decay, fused=True
            )

    def rng(self, epoch: int) -> np.random.Generator:
        """Each epoch has its own stream, and preparation has epoch 0's."""
        return np.random.default_rng([self.seed, epoch])

    def fit(self, meter: GpuMeter, report: Callable[[Row], None]) -> Row:
        """Train, pass each epoch's running totals to `report`, and return the last of them."""
        settings = self.task.settings
        best: Row = {"valid_score": -math.inf}
        stop_reason = "epochs" if self._optimiser else "untrained"
        for epoch in range(1, settings.epochs + 1 if self._optimiser else 2):
            loss = self.train_epoch() if self._optimiser else None
            with self.timer("eval"), torch.no_grad():
                meter.stop()
                if loss is not None and not math.isfinite(loss):
                    raise FloatingPointError(f"the loss was {loss} in epoch {epoch}")
                self.method.model.eval()
                score = self.task.scorer(self.method.predict, bool(self._optimiser))
                valid = score("valid")
                if valid > best["valid_score"]:
                    best = {"valid_score": valid, "test_score": score("test"), "best_epoch": epoch}
                    best["time_to_best_s"] = self.timer.columns()["total_s"]
                del score
            with self.timer("idle"):
                report(self._totals(meter) | {"epoch": epoch, "loss": loss, "valid_score": valid})
                meter.start()
            if epoch - best["best_epoch"] >= settings.patience:
                stop_reason = "patience"
                break
        with self.timer("eval"), torch.no_grad():
            details = dict(self.method.details())
        return self._totals(meter) | best | {"stop_reason": stop_reason, "details": details}

    def train_epoch(self) -> float | None:
        """The mean task loss, or None if no batch held anything to learn from."""
        timer, device, method = self.timer, self.device, self.method
        with timer("compute"):
            method.model.train()
            total, count = torch.zeros((), device=device.torch), 0
        with timer("sampling"):
            self.counts["epochs"] += 1
            steps = self.task.epoch(method, self.rng(self.counts["epochs"]))
        while True:
            with timer("sampling"):
                step = next(steps, None)
                if step is None:
                    break
                self.finish_batch(step[0])
            total, count = self._train_step(*step, total), count + 1
        self.counts["steps"] += count
        return float(total) / count if count else None

    def finish_batch(self, batch: Batch) -> None:
        """Build the transposes that the backward pass will need, and count the batch."""
        model, blocks = self.method.model, batch.blocks
        reads_features = isinstance(model, GNN) and len(blocks) == len(model.layers)
        for index, block in enumerate(blocks):
            shape = len(block.targets), len(block.sources), len(block.indices)
            if index or not reads_features or model.layers[0].transforms_first(*shape, deep=False):
                build_transpose(block)
            self.counts["sampled_edges"] += len(block.indices)
            self._rows += len(block.targets)
            self._empty_rows += int(np.count_nonzero(block.indptr[1:] == block.indptr[:-1]))
        for extra in batch.extras.values():
            self.counts["sampled_edges"] += len(extra.indices) if isinstance(extra, Block) else 0
        self.counts["sampled_nodes"] += len(blocks[0].sources) if blocks else 0

    def _train_step(self, batch: Batch, targets: Targets, total: torch.Tensor) -> torch.Tensor:
        timer, device, method = self.timer, self.device, self.method
        assert self._optimiser
        with timer("mem2gpu"):
            loaded = device.load(batch, self._inputs)
            loaded.repeated = batch.outputs is self._last_outputs is self.task.train_nodes
            self._last_outputs = batch.outputs
            expected = {name: device.copy(array) for name, array in targets.items()}
        with timer("compute"):
            output = method.forward(loaded)
            task_loss = self.task.loss(output.rows, expected)
            loss = task_loss if output.task_weight == 1 else output.task_weight * task_loss
            (loss if output.penalty is None else loss + output.penalty).backward()
            self._optimiser.step()
            method.after_step()
            self._optimiser.zero_grad()
            total = total + task_loss.detach()
            write_back = output.write_back
            del output, loss, task_loss, loaded, expected  # freeing them is work too
        if write_back:
            with timer("mem2gpu"):
                for rows, values in write_back:
                    device.write_back(rows, values)
        return total

    def _totals(self, meter: GpuMeter) -> Row:
        return {
            **self.timer.columns(),
            **self.counts,
            "empty_row_share": self._empty_rows / self._rows if self._rows else None,
            "bytes_moved": self.device.bytes_moved,
            "peak_gpu_mb": meter.peak_mb,
            "energy_j": meter.energy_j,
        }
