"""Measuring every planned method's bias and variance, and writing diagnosis.csv.

Columns:
    output_bias2, output_variance: Of a training node's output, as squared norms over that of the
        exact value. They are means over the nodes that were drawn at least twice.
    measured_node_share: The share of those nodes.
    gradient_bias2, gradient_variance: The same for a step's gradient, against the full gradient.
    sampler_variance: What sampling neighbours adds to the gradient's variance.
    batch_variance: What the choice of nodes adds. For a subgraph method the two need not add up.
    output_floor, gradient_floor: The squared bias that an unbiased sampler would seem to have after
        so few draws. It has been subtracted, so a bias may be negative.
    model_gap2: The error of the method's own prediction without sampling.
    empty_row_share: The share of its blocks' rows that have no entry.
    batch_s, batch_nodes, batch_edges: A training step's time, input nodes and entries.
"""

from typing import Any

import numpy as np
import torch

from bench.config.limits import check_counts
from bench.config.settings import PER_METHOD
from bench.contract.method import Method, SubgraphMethod
from bench.contract.validate import Validator
from bench.errors import BadInput, describe
from bench.graph.batch import NodeTargets
from bench.loading.device import Device
from bench.runs.machine import describe_hardware, place_runs
from bench.runs.plan import plan_runs
from bench.runs.progress import say
from bench.runs.records import make_folder, write_csv
from bench.runs.request import Request, require_positive
from bench.runs.spec import Row
from bench.runs.worker import load_classes, open_task, use_threads
from bench.studies.estimates import (
    Reference,
    RowErrors,
    StepErrors,
    for_epochs,
    outputs_and_gradient,
)
from bench.tasks.task import Task
from bench.training.gpu_meter import GpuMeter
from bench.training.timer import Timer
from bench.training.trainer import Trainer
from bench.training.warm_up import warm_up

# The columns that are copied from the run's plan.
_PLANNED = (
    *("format_version", "dataset", "fingerprint", "split", "protocol", "synthetic"),
    *("method", "label", "role", "order", "params", "sweep", "seed", "code"),
)
COLUMNS = (
    *_PLANNED,
    *("status", "error", "warm_epochs", "repeats"),
    *("output_bias2", "output_floor", "output_variance", "model_gap2", "measured_node_share"),
    *("gradient_bias2", "gradient_floor", "gradient_variance", "sampler_variance"),
    *("batch_variance", "empty_row_share", "batch_s", "batch_nodes", "batch_edges"),
    *("device", "threads", "hardware"),
)


def diagnose(request: Request, warm_epochs: int, repeats: int) -> list[Row]:
    """Measure each planned run, write diagnosis.csv and return its rows.

    A method that fails gets a row with its error, and the others go on.
    """
    require_positive(warm_epochs=warm_epochs)
    check_counts(repeats=repeats, warm_epochs=warm_epochs)
    if repeats < 2:
        raise BadInput(f"--repeats {repeats} cannot tell bias from variance; the least is 2")
    (placement,) = place_runs([request.options.device], request.options.threads)
    plan, path = plan_runs(request), request.folder() / "diagnosis.csv"
    if any(spec.settings.task != "node" for spec in plan.specs):
        raise BadInput("diagnose needs labels to take a gradient of; the nearest is task=node")
    make_folder(path.parent)
    for notice in plan.notices:
        say(f"note: {notice}")
    use_threads(placement.threads)
    warm_up(Device(placement.device))
    common = {
        "warm_epochs": warm_epochs,
        "repeats": repeats,
        "device": placement.device,
        "threads": placement.threads,
        "hardware": describe_hardware(placement.device),
    }

    rows: list[Row] = []
    reference_key = None
    for spec in plan.specs:
        method, model = load_classes(spec)
        method_class, task = method.cls, open_task(spec, model)
        # Methods with the same seed and shared settings are measured against one reference.
        shared = spec.seed, spec.settings.model_dump(exclude=set(PER_METHOD))
        if shared != reference_key:
            reference = Reference(task, warm_epochs, spec.seed, placement.device)
            reference_key = shared
        outcome: Row = {"status": "skipped", "error": "its model lacks the shared weights"}
        try:
            params = method_class.Params.model_validate(spec.params)
            validate = not method.is_built_in
            if measured := measure(method_class, params, task, reference, repeats, validate):
                outcome = measured | {"status": "ok"}
        except Exception as error:
            outcome = {"status": "failed", "error": describe(error)}
        rows.append({key: spec.columns[key] for key in _PLANNED} | common | outcome)
        write_csv(path, COLUMNS, rows)
        say(f"[{len(rows)}/{len(plan.specs)}] {spec.method} seed {spec.seed}: {_describe(outcome)}")
    return rows


def _describe(row: Row) -> str:
    if row["status"] != "ok":
        return f"{row['status']}: {row['error']}"
    return "; ".join(
        f"{part} bias² {row[f'{part}_bias2']:.2g} (floor {row[f'{part}_floor']:.2g}), "
        f"variance {row[f'{part}_variance']:.2g}"
        for part in ("output", "gradient")
    )


def measure(
    method_class: type[Method],
    params: Any,
    task: Task,
    reference: Reference,
    repeats: int,
    validate: bool = False,
) -> Row | None:
    """Measure a method's bias, variance and cost per batch at the reference's weights.

    Returns those cells of diagnosis.csv, or None if the method's model cannot take the weights.
    """
    epochs = len(reference.weights) - 1
    task = for_epochs(task, epochs, lr=0.0)
    device = Device(reference.device)
    timer = Timer(device.synchronize)
    with timer.ignoring_compilation():
        validator = Validator(timer.paused) if validate else None
        trainer = Trainer(method_class, params, task, reference.seed, device, timer, validator)
        shapes = {name: value.shape for name, value in trainer.method.model.state_dict().items()}
        if any(shapes.get(name) != value.shape for name, value in reference.weights[0].items()):
            return None
        cost = _replay_training(trainer, reference)
    return cost | _model_gap(trainer, reference) | _bias_and_variance(trainer, reference, repeats)


def _replay_training(trainer: Trainer, reference: Reference) -> Row:
    """Train at a learning rate of 0 on each of the reference's weights; return a step's cost.

    This leaves the method's state between steps, such as a history, as real training would: filled,
    and one epoch behind the weights.
    """

    def load(epoch: int) -> None:
        trainer.method.model.load_state_dict(reference.weights[epoch], strict=False)

    load(0)
    before = trainer.timer.columns()["total_s"]
    totals = trainer.fit(GpuMeter(None), lambda row: load(row["epoch"]))
    steps = totals["steps"]
    return {
        "batch_s": (totals["total_s"] - before) / steps,
        "batch_nodes": totals["sampled_nodes"] / steps,
        "batch_edges": totals["sampled_edges"] / steps,
        "empty_row_share": totals["empty_row_share"],
    }


def _model_gap(trainer: Trainer, reference: Reference) -> Row:
    """The relative squared error of the method's unsampled prediction, due to its model alone."""
    trainer.method.model.eval()
    with torch.no_grad():
        predicted = trainer.method.predict(trainer.task.train_nodes).numpy()
    gap = predicted - reference.outputs
    return {"model_gap2": _squared_norm(gap) / _squared_norm(reference.outputs)}


def _bias_and_variance(trainer: Trainer, reference: Reference, repeats: int) -> Row:
    """The bias and variance of the outputs and the gradient, over `repeats` epochs of batches."""
    task, method = trainer.task, trainer.method
    position = np.full(task.graph.num_nodes, -1)
    position[task.train_nodes] = np.arange(len(task.train_nodes))
    outputs = RowErrors(*reference.outputs.shape)
    of_sampler, of_batch, of_both = StepErrors(), StepErrors(), StepErrors()
    for repeat in range(repeats):
        for errors in (of_sampler, of_batch, of_both):
            errors.start_epoch(len(reference.gradient))
        for batch, targets in trainer.loader.sample(len(reference.weights) + repeat):
            rows, gradient = outputs_and_gradient(trainer, batch, targets, reference.names)
            if not np.isfinite(gradient).all():
                raise FloatingPointError("a gradient is not finite")
            assert isinstance(targets, NodeTargets)
            labelled = slice(None) if targets.rows is None else targets.rows
            nodes = batch.outputs[labelled]
            outputs.add(position[nodes], rows[labelled] - reference.outputs[position[nodes]])
            exact = reference.gradient_for(nodes, targets._replace(rows=None))
            of_sampler.add(gradient - exact)
            of_batch.add(exact - reference.gradient)
            of_both.add(gradient - reference.gradient)

    if not outputs.measured.any():
        raise ValueError("no training node was drawn twice; raise --repeats")
    mean_square = _squared_norm(reference.outputs[outputs.measured]) / outputs.measured.sum()
    output = outputs.decompose().relative_to(float(mean_square))
    sampler, batch_choice, both = (
        errors.decompose().relative_to(_squared_norm(reference.gradient))
        for errors in (of_sampler, of_batch, of_both)
    )
    # A subgraph method chooses its own nodes, which may bias the gradient. The task draws a
    # seed-driven method's nodes uniformly, so their noise can be left out of its bias.
    biased = both if isinstance(method, SubgraphMethod) else sampler
    return {
        "measured_node_share": float(outputs.measured.mean()),
        "output_bias2": output.bias2,
        "output_floor": output.floor,
        "output_variance": output.variance,
        "gradient_bias2": biased.bias2,
        "gradient_floor": biased.floor,
        "gradient_variance": both.variance,
        "sampler_variance": sampler.variance,
        "batch_variance": batch_choice.variance,
    }


def _squared_norm(values: np.ndarray) -> float:
    return float(np.square(values, dtype=np.float64).sum())
