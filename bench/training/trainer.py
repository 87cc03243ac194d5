"""The training loop that every method goes through."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from bench.config.settings import Settings
from bench.contract.epoch import EpochProgress, make_loader
from bench.contract.method import Method
from bench.contract.support import learns_embeddings, takes_sparse
from bench.contract.validate import Validator
from bench.errors import ContractError
from bench.graph.batch import Batch, Block, Rows
from bench.loading.device import Device
from bench.loading.loader import epoch_rng, for_model
from bench.loading.mover import Mover
from bench.models.aggregate import build_transpose, in_float32
from bench.models.embeddings import Embeddings, add_embeddings, embeddings_of
from bench.models.gnn import GNN
from bench.tasks.task import Task
from bench.training.cpu_meter import CpuMeter
from bench.training.feeds import Loaded, OverlappedFeed, SerialFeed
from bench.training.gpu_meter import GpuMeter
from bench.training.peak_memory import PeakMemory
from bench.training.ranks import Exchange, Progress, Team, dropout_seed
from bench.training.schedule import Schedule
from bench.training.stopping import SCORE_GAIN, Validation, is_improving, stopping_rules
from bench.training.timer import Timer
from bench.training.work import WorkMeter

Row = dict[str, Any]
_USUAL_WORKERS = 4


class NoStep(ContractError):
    """The run ended without a training step, and so has no score."""


class Snapshot(NamedTuple):
    """The model's state at a validation, and its predictions for every node.

    It has the `outputs` behind those if the shared model cannot give them again.
    """

    weights: dict[str, torch.Tensor]
    decoder: dict[str, torch.Tensor] | None
    predictions: np.ndarray
    outputs: torch.Tensor | None


def _on_host(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: part.to("cpu", copy=True) for name, part in module.state_dict().items()}


def _optimisers(
    trained: torch.nn.Module, embeddings: Embeddings | None, settings: Settings
) -> list[torch.optim.Optimizer]:
    """Adam for the weights, and sparse Adam without weight decay for learned embeddings."""
    weights = [w for w in trained.parameters() if embeddings is None or w is not embeddings.weight]
    optimisers: list[torch.optim.Optimizer] = []
    if weights:
        optimisers.append(
            torch.optim.Adam(weights, settings.lr, weight_decay=settings.weight_decay, fused=True)
        )
    if embeddings:
        optimisers.append(torch.optim.SparseAdam([embeddings.weight], settings.lr))
    return optimisers


class Trainer:
    """Constructing it prepares the method; `fit` then trains until the stopping rule is met."""

    def __init__(
        self,
        method_class: type[Method],
        params: Any,
        task: Task,
        seed: int,
        device: Device,
        timer: Timer,
        validator: Validator | None = None,
        memory: PeakMemory | None = None,
        team: Team | None = None,
    ) -> None:
        self.task, self.seed, self.device, self.timer = task, seed, device, timer
        self.counts = dict.fromkeys(("epochs", "steps", "sampled_nodes", "sampled_edges"), 0)
        self._team, self._exchange = team, None
        self._others: list[Row] = []  # the other ranks' `_tallies` at the last validation
        self._rows = self._empty_rows = self._loss_steps = 0
        self._disk_off_clock = task.graph._features.disk_bytes or 0
        self._passes, self._progress = 0.0, Progress(0, 0, 0, 0)
        self._last_outputs: np.ndarray | None = None
        self.best: Snapshot | None = None
        settings, aside = task.settings, memory.aside if memory else nullcontext
        self._mover = Mover(device, partial(timer.charging, "mem2gpu"), aside)

        with timer("idle"):
            task.load()
            task.device = device.torch
            torch.manual_seed(seed)
        with timer("prepare"):
            setup = task.setup(task.output_width, device.torch, takes_sparse(method_class, task))
            has_room = memory.has_room if memory else setup._has_room
            setup = replace(setup, _own_mover=self._mover, _has_room=has_room)
            self.method = method = method_class(task.graph, params, setup)
            if validator:
                validator.watch(method)
            method.prepare(self.rng(0))
            method.model = method.build_model()
            if (
                (types := task.graph._node_types)
                and types.featureless
                and learns_embeddings(method_class)
            ):
                add_embeddings(method.model, types)
            is_trained = next(method.model.parameters(), None) is not None
            task.decoder = task.build_decoder() if is_trained else None
            self._trained = torch.nn.ModuleList([method.model, task.decoder or torch.nn.Identity()])
            resident = dict(method.keep_on_device())
            for name, item in resident.items():
                if isinstance(item, Block):
                    # A block that no kernel made may be any matrix, as YOSO's Φ is.
                    is_of_p = item.edge_ids is not None or not task.graph._tracks_edges
                    item.symmetric &= not task.graph._defies_symmetry
                    resident[name] = item = for_model(task.graph, item) if is_of_p else item
                    build_transpose(item)
            self.loader = make_loader(method, task, device, seed, team.rank if team else 0)
            self._mover.end_preparation()
            self._feed = SerialFeed(method, self.loader, timer)
            if settings.pipeline == "overlap" and method._capabilities.samples_ahead:
                workers = settings.workers or min(_USUAL_WORKERS, torch.get_num_threads())
                self._feed = OverlappedFeed(method, self.loader, timer, workers)
        with timer("mem2gpu"):
            self._trained.to(device.torch)
            method.kept = device.keep(resident)
        with timer("compute"):
            self._optimisers = _optimisers(self._trained, embeddings_of(method.model), settings)
            self._loss_total = torch.zeros((), device=device.torch)
        self._work = WorkMeter(task, method)
        if team and self._optimisers:
            with timer("comm"):
                team.meet(3 * self.clock_s)  # all have prepared the same
                is_plain = type(method.model) is GNN and settings.model != "rgcn"
                uses_all = is_plain and not method._capabilities.own_forward
                charging = partial(timer.charging, "comm")
                self._exchange = Exchange(team, self._trained, uses_all, charging)
                torch.manual_seed(dropout_seed(seed, team.rank))

    def rng(self, epoch: int) -> np.random.Generator:
        return epoch_rng(self.seed, epoch)

    @property
    def clock_s(self) -> float:
        """The seconds that budgets and targets count: `total_s`, or `wall_s` with overlap."""
        is_serial = self.task.settings.pipeline == "serial"
        return self.timer.columns()["total_s" if is_serial else "wall_s"]

    def fit(
        self,
        meter: GpuMeter,
        report: Callable[[Row], None],
        keep_best: bool = False,
        gauges: Sequence[PeakMemory | CpuMeter] = (),
        seconds: float | None = None,
    ) -> Row:
        """Train, pass each validation's running totals to `report`, and return the run's row.

        With `keep_best`, `self.best` is the snapshot at the best validation. `gauges` are told
        where training and evaluation end. After `seconds` on its clock the run is cut off.
        """
        schedule = Schedule(self.task.settings, seconds)
        with closing(self._feed):
            return self._fit(meter, report, keep_best, gauges, schedule)

    def _fit(
        self,
        meter: GpuMeter,
        report: Callable[[Row], None],
        keep_best: bool,
        gauges: Sequence[PeakMemory | CpuMeter],
        schedule: Schedule,
    ) -> Row:
        settings, timer = self.task.settings, self.timer
        rules = stopping_rules(settings)
        history: list[Validation] = []
        best: Row = {"valid_score": -math.inf}
        reason = None if self._optimisers else "untrained"
        for ends_epoch in self._train_to_validations(schedule):
            self._feed.settle()
            with self._evaluating():
                meter.stop()
                for gauge in gauges:
                    gauge.end("train")
                epoch, loss = max(self.counts["epochs"], 1), self._take_loss()
                if loss is not None and not math.isfinite(loss):
                    raise FloatingPointError(f"the loss was {loss} in epoch {epoch}")
                valid, valid_loss, test = self._validate(best["valid_score"], keep_best, meter)
                schedule.is_rising = valid >= best["valid_score"] + SCORE_GAIN
                if test is not None:
                    best = {"valid_score": valid, "test_score": test, "best_epoch": epoch}
                    best["time_to_best_s"] = self.clock_s
                for gauge in gauges:
                    gauge.end("eval")
            with timer("idle"):
                history.append(
                    Validation(epoch, ends_epoch, self.counts["steps"], valid, valid_loss)
                )
                scores = {"loss": loss, "valid_score": valid, "valid_loss": valid_loss}
                report(self._totals(meter) | {"epoch": epoch} | scores)
                meter.start()
            reasons = [] if schedule.is_extra else [rule.update(history[-1]) for rule in rules]
            if schedule.is_spent:
                reasons.append("budget")
            if reason := reason or next(filter(None, reasons), None):
                break
        if self._optimisers and self.counts["steps"] == 0:
            raise NoStep(
                "the run took no step: an epoch should have a batch that holds a training "
                + ("node" if settings.task == "node" else "edge")
            )
        with self._evaluating():
            details = dict(self.method.details()) if self.leads else {}
        return {
            **self._totals(meter),
            **best,
            "validations": len(history),
            "stop_reason": reason or "epochs",
            "details": details,
            "smoothed_on": self._mover.smoothed_on,
            "at_chance": self.task.is_at_chance(best["valid_score"]),
            "improving": reason not in ("converged", "untrained") and is_improving(history),
        }

    def _train_to_validations(self, schedule: Schedule) -> Iterator[bool]:
        """Train, and whenever a validation is due, yield whether an epoch has just ended."""
        empty_epochs = 0
        while self._optimisers and empty_epochs < self.task.settings.epochs:
            empty_epochs += 1
            for _ in self._steps():
                empty_epochs = 0
                if schedule.is_due(self._progress.work, self._progress.clock_s, ends_epoch=False):
                    yield False
            if schedule.is_due(self._progress.work, self._progress.clock_s, ends_epoch=True):
                yield True
        yield True  # there is nothing to train, or the method has no more batches

    @property
    def leads(self) -> bool:
        """Whether this process is rank 0, or the only one."""
        return self._team is None or self._team.rank == 0

    def _validate(self, to_beat: float, keep_best: bool, meter: GpuMeter) -> Any:
        """Evaluate on rank 0, and give every rank the scores."""
        scores = self._evaluate(to_beat, keep_best) if self.leads else None
        if self._team:
            (scores, _), *others = self._team.share((scores, self._tallies(meter)))
            self._others = [tallies for _, tallies in others]
        return scores

    def _evaluate(self, to_beat: float, keep_best: bool) -> tuple[float, float, float | None]:
        """The validation score and loss, and the test score if that beats the best so far."""
        task, model, trained = self.task, self.method.model, bool(self._optimisers)
        self._trained.eval()
        predict = task.predictor(self.method)
        if keep_best:  # what is kept is then what was scored
            outputs = predict(np.arange(task.whole_graph.num_nodes))
            score = task.scorer(lambda nodes: outputs[torch.from_numpy(nodes)], trained)
        else:
            score = task.scorer(predict, trained)
        valid, loss = score("valid"), score("loss")
        if valid <= to_beat:
            return valid, loss, None
        if keep_best:
            decoder = _on_host(task.decoder) if task.decoder else None
            kept = None if self.method._capabilities.trains_shared_model else outputs.clone()
            predictions = task.predictions(outputs, trained).copy()
            self.best = Snapshot(_on_host(model), decoder, predictions, kept)
        return valid, loss, score("test")

    def train_epoch(self) -> float | None:
        """Train an epoch. Returns the mean task loss, or None if it had nothing to learn from."""
        for _ in self._steps():
            pass
        return self._take_loss()

    def _take_loss(self) -> float | None:
        """The mean task loss since the last call. Reading it waits for the device."""
        total, count = self._loss_total, self.counts["steps"] - self._loss_steps
        self._loss_total, self._loss_steps = torch.zeros_like(total), self.counts["steps"]
        return float(total) / count if count else None

    def _steps(self) -> Iterator[None]:
        """Train an epoch, and yield after each step."""
        timer, method = self.timer, self.method
        with timer("compute"):
            self._trained.train()
        self.counts["epochs"] += 1
        self._feed.start(self.counts["epochs"])
        epoch, share, has_more = EpochProgress(method, self.task), 0.0, True
        while True:
            step = self._feed.next() if has_more else None
            if has_more := step is not None:
                with timer("sampling"):
                    self.count(step.batch)
                self._work.add(step.batch, step.targets)
                share = epoch.after(step.batch)
            examples = step.targets.examples if step else 0
            clock_s = self.clock_s if self.leads else 0
            self._progress = Progress(examples, self._work.total, share, clock_s)
            if step or self._exchange:  # a rank that has run out goes on until all have
                self._train_step(step)
            if not self._progress.examples:
                break
            if not self._exchange:
                self._progress = self._progress._replace(clock_s=self.clock_s)
            self._passes = self.counts["epochs"] - 1 + min(1, self._progress.epoch_share)
            self.counts["steps"] += 1
            yield
            if not self._trained.training:  # a validation came in between
                self._trained.train()
        self._passes = self.counts["epochs"]

    def count(self, batch: Batch) -> None:
        blocks = batch.blocks
        for block in blocks:
            self.counts["sampled_edges"] += len(block.indices)
            self._rows += len(block.targets)
            self._empty_rows += int((block.indptr[1:] == block.indptr[:-1]).sum())
        for extra in batch.extras.values():
            self.counts["sampled_edges"] += len(extra.indices) if isinstance(extra, Block) else 0
        self.counts["sampled_nodes"] += len(batch._inputs)

    def _train_step(self, step: Loaded | None) -> None:
        timer, device, method = self.timer, self.device, self.method
        write_back: list[tuple[Rows, torch.Tensor]] = []
        with timer("compute"):
            losses = partial(self._losses, step, write_back) if step else None
            task_loss: Any
            if self._exchange:
                self._progress, task_loss = self._exchange.backward(losses, self._progress)
            elif losses:
                loss, task_loss = losses()
                loss.backward()
                task_loss = task_loss.detach()
                del loss  # freeing is work too
            if step or self._progress.examples:
                for optimiser in self._optimisers:
                    optimiser.step()
                method.after_step()
                self._loss_total = self._loss_total + task_loss
            for optimiser in self._optimisers:
                optimiser.zero_grad()
            if step:
                del step.on_device, step.expected
        if write_back:
            with timer("mem2gpu"):
                for rows, values in write_back:
                    device.write_back(rows, values)

    def _losses(self, step: Loaded, write_back: list[Any]) -> tuple[torch.Tensor, torch.Tensor]:
        """The whole loss and the task's. What the method wants stored is added to `write_back`."""
        outputs, is_fp32 = step.batch.outputs, self.task.settings.precision == "fp32"
        step.on_device.repeated = outputs is self._last_outputs is self.task.train_nodes
        self._last_outputs = outputs
        with nullcontext() if is_fp32 else torch.autocast(self.device.torch.type, torch.bfloat16):
            output = self.method.forward(step.on_device)
        write_back += output.write_back
        task_loss = self.task.loss(in_float32(output.rows), step.expected)
        loss = task_loss if output.task_weight == 1 else output.task_weight * task_loss
        return loss if output.penalty is None else loss + output.penalty, task_loss

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        features = self.task.graph._features
        with self.timer("eval"), torch.no_grad():
            before = features.disk_bytes or 0
            yield
            self._disk_off_clock += (features.disk_bytes or 0) - before

    def _tallies(self, meter: GpuMeter) -> Row:
        """This rank's counts, which `_totals` adds up over the ranks."""
        traffic, disk_bytes = self.device.traffic, self.task.graph._features.disk_bytes
        return {
            **{key: self.counts[key] for key in ("sampled_nodes", "sampled_edges")},
            **{"targets": self._rows, "empty": self._empty_rows},
            **{"rows": traffic["rows"], "hits": traffic["hits"], "bytes_moved": traffic["bytes"]},
            "disk_bytes": disk_bytes and disk_bytes - self._disk_off_clock,
            "energy_j": meter.energy_j,
        }

    def _totals(self, meter: GpuMeter) -> Row:
        ranks = [self._tallies(meter), *self._others]
        parts = {key: [rank[key] for rank in ranks] for key in ranks[0]}
        sums: Row = {key: None if None in each else sum(each) for key, each in parts.items()}
        targets, empty, rows, hits = map(sums.pop, ("targets", "empty", "rows", "hits"))
        return {
            **self.timer.columns(),
            **({} if self._team else {"comm_s": None}),
            **self.counts,
            **sums,
            "pipeline": self.task.settings.pipeline,
            "passes": self._passes,
            "empty_row_share": empty / targets if targets else None,
            "cache_hit_rate": hits / rows if rows else None,
            "peak_gpu_mb": meter.peak_mb,
        }
