"""The exact outputs and gradient at fixed weights, and a sampler's bias and variance from them."""

from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.config.settings import PER_METHOD, Settings
from bench.contract.method import SeedMethod
from bench.contract.support import fit_method
from bench.graph.batch import Batch, Block, Targets, map_arrays
from bench.kernels.neighbours import full_block
from bench.loading.device import Device
from bench.tasks.task import Task
from bench.training.gpu_meter import GpuMeter
from bench.training.timer import Timer
from bench.training.trainer import Trainer


class _Exact(SeedMethod):
    """A method that keeps every neighbour, so that its outputs are exact."""

    name = "exact"
    precompute = ("on", "off")

    def sample_layer(self, nodes: np.ndarray, layer: int, rng: np.random.Generator) -> Block:
        return full_block(self.graph, nodes)


def for_epochs(task: Task, epochs: int, **changes: object) -> Task:
    """A copy of the task that trains for exactly `epochs`, without dropout and with `changes`."""
    changes |= {"stopping": "patience", "epochs": epochs, "patience": epochs, "budget": None}
    changes["dropout"] = 0.0
    return replace(task, settings=task.settings.model_copy(update=changes))


class Reference:
    """A model trained without sampling, and its exact outputs and gradient on the training nodes.

    `weights` holds its state before training and after each epoch. `outputs` and `gradient` are
    taken at the last of them, and `names` lists the parameters that the gradient covers.
    """

    def __init__(self, task: Task, epochs: int, seed: int, device: str) -> None:
        # Every method is measured at these weights, so they come from the default settings.
        neutral = {key: getattr(Settings(), key) for key in PER_METHOD}
        task = for_epochs(task, epochs, **neutral)
        settings, params = fit_method(_Exact, _Exact.Params(), task)
        task, on_device = replace(task, settings=settings), Device(device)
        self._trainer = Trainer(_Exact, params, task, seed, on_device, Timer(on_device.synchronize))
        self.seed, self.device = seed, device

        model = self._trainer.method.model
        self.names = [name for name, _ in model.named_parameters() if "_embeddings" not in name]
        self.weights = [deepcopy(model.state_dict())]
        self._trainer.fit(
            GpuMeter(None), lambda row: self.weights.append(deepcopy(model.state_dict()))
        )
        self.outputs, self.gradient = self._on_all_training_nodes(task)

    def gradient_for(self, nodes: np.ndarray, targets: Targets) -> np.ndarray:
        """The gradient of a batch's own loss, had its outputs been exact."""
        return self._step(nodes, targets)[1]

    def _step(self, nodes: np.ndarray, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
        method = self._trainer.method
        assert isinstance(method, SeedMethod)
        batch = method.sample(nodes, self._trainer.rng(0))
        self._trainer.loader.finish(batch)
        return outputs_and_gradient(self._trainer, batch, targets, self.names)

    def _on_all_training_nodes(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
        """The exact outputs of all training nodes, and the gradient of their mean loss."""
        count, size = task.num_examples, task.settings.batch_size
        assert size is not None
        outputs, gradient = [], np.zeros(1)
        for start in range(0, count, size):
            examples = np.arange(start, min(start + size, count))
            rows, part = self._step(*task.seeds(examples, self._trainer.rng(0)))
            outputs.append(rows)
            gradient = gradient + part * len(examples) / count
        return np.concatenate(outputs), gradient


def outputs_and_gradient(
    trainer: Trainer, batch: Batch, targets: Targets, names: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """A batch's output rows, and its loss's gradient in the named weights. Nothing is updated."""
    method, device = trainer.method, trainer.device
    method.model.train()
    # Use the running statistics, or a node's exact output would depend on the rest of its batch.
    for module in method.model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.eval()
    rows = method.forward(trainer.loader.load(batch)).rows
    loss = trainer.task.loss(rows, map_arrays(targets, device.copy))
    weights: list[Tensor] = [method.model.get_parameter(name) for name in names]
    parts = torch.autograd.grad(loss, weights, materialize_grads=True)
    gradient = torch.cat([part.reshape(-1) for part in parts])
    return rows.detach().cpu().numpy(), gradient.cpu().double().numpy()


class Decomposition(NamedTuple):
    """A mean squared error, split into squared bias and variance.

    `floor` is the squared bias that noise alone would show after so few draws. It has been
    subtracted from `bias2`, which may therefore be negative.
    """

    bias2: float
    variance: float
    floor: float

    def relative_to(self, square: float) -> "Decomposition":
        return Decomposition(*(value / square for value in self))


class RowErrors:
    """Accumulates the errors of output rows, each of which is drawn some number of times."""

    def __init__(self, rows: int, width: int) -> None:
        self._sums, self._squares = np.zeros((rows, width)), np.zeros(rows)
        self._counts = np.zeros(rows, np.int64)

    def add(self, rows: np.ndarray, errors: np.ndarray) -> None:
        """Add one draw's errors. `rows` must be distinct."""
        self._sums[rows] += errors
        self._squares[rows] += np.square(errors, dtype=np.float64).sum(axis=1)
        self._counts[rows] += 1

    @property
    def measured(self) -> np.ndarray:
        """A mask of the rows drawn twice or more, as one draw cannot tell bias from variance."""
        return self._counts >= 2

    def decompose(self) -> Decomposition:
        """The bias, variance and noise floor, each averaged over the measured rows."""
        rows = self.measured
        n = self._counts[rows]
        square_of_mean = np.square(self._sums[rows]).sum(axis=1) / n**2
        variance = np.maximum(self._squares[rows] - n * square_of_mean, 0) / (n - 1)
        floor = float(np.mean(variance / n))
        return Decomposition(float(square_of_mean.mean()) - floor, float(variance.mean()), floor)


class StepErrors:
    """Accumulates an error vector for each step.

    The steps of an epoch are not independent, so the noise floor is estimated from whole epochs.
    """

    def __init__(self) -> None:
        self._sums: list[np.ndarray] = []
        self._counts: list[int] = []
        self._squares = 0.0

    def start_epoch(self, width: int) -> None:
        self._sums.append(np.zeros(width))
        self._counts.append(0)

    def add(self, error: np.ndarray) -> None:
        self._sums[-1] += error
        self._counts[-1] += 1
        self._squares += float(error @ error)

    def decompose(self) -> Decomposition:
        sums, counts = np.array(self._sums), np.array(self._counts)
        steps, epochs = counts.sum(), len(counts)
        mean = sums.sum(axis=0) / steps
        # The variance of a ratio of sums, as epochs may differ in length.
        floor = np.square(sums - np.outer(counts, mean)).sum() / steps**2 * epochs / (epochs - 1)
        bias2 = float(mean @ mean - floor)
        return Decomposition(bias2, max(self._squares / steps - bias2, 0.0), float(floor))
