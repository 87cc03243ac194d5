"""What every method is compared with: one briefly trained model, on whole neighbourhoods."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bench.config.settings import PER_METHOD, Settings
from bench.contract.method import SeedMethod
from bench.contract.support import fit_method
from bench.graph.batch import Batch, Block
from bench.kernels.neighbours import full_block
from bench.loading.device import Device
from bench.loading.loader import Targets
from bench.tasks.task import Task
from bench.training.gpu_meter import GpuMeter
from bench.training.timer import Timer
from bench.training.trainer import Trainer


class _Exact(SeedMethod):
    name = "exact"
    precompute = ("on", "off")

    def sample_layer(self, nodes: np.ndarray, layer: int, rng: np.random.Generator) -> Block:
        return full_block(self.graph, nodes)


def for_epochs(task: Task, epochs: int, **changes: object) -> Task:
    """Exactly so many, without dropout."""
    changes |= {"stopping": "patience", "epochs": epochs, "patience": epochs, "budget": None}
    changes["dropout"] = 0.0
    return replace(task, settings=task.settings.model_copy(update=changes))


class Reference:
    """`weights` are those before and after each epoch of training; the last are measured at."""

    def __init__(self, task: Task, epochs: int, seed: int, device: str) -> None:
        # No method's own optimiser settings may shape the weights that all of them get.
        neutral = {key: getattr(Settings(), key) for key in PER_METHOD}
        task = for_epochs(task, epochs, **neutral)
        settings, params = fit_method(_Exact, _Exact.Params(), task)
        task, place = replace(task, settings=settings), Device(device)
        self._trainer = Trainer(_Exact, params, task, seed, place, Timer(place.synchronize))
        self.seed, self.device = seed, device

        model = self._trainer.method.model
        self.names = [name for name, _ in model.named_parameters()]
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
        self._trainer.loader.add_transposes(batch)
        return outputs_and_gradient(self._trainer, batch, targets, self.names)

    def _on_all_training_nodes(self, task: Task) -> tuple[np.ndarray, np.ndarray]:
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
    """A step's rows, and its task loss's gradient in the named weights. Nothing is updated."""
    method, device = trainer.method, trainer.device
    method.model.train()
    # With a batch's own statistics, even whole neighbourhoods would not give a node one output.
    for module in method.model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.eval()
    rows = method.forward(trainer.loader.load(batch)).rows
    loss = trainer.task.loss(rows, {key: device.copy(array) for key, array in targets.items()})
    weights: list[Tensor] = [method.model.get_parameter(name) for name in names]
    parts = torch.autograd.grad(loss, weights, materialize_grads=True)
    gradient = torch.cat([part.reshape(-1) for part in parts])
    return rows.detach().cpu().numpy(), gradient.cpu().double().numpy()
