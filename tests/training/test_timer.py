"""The timer, with a method of known delays on a fake asynchronous device and a fake clock."""

import numba
import numpy as np
import pytest
import torch

import bench
from bench.contract.validate import Validator
from bench.loading.device import Device
from bench.training.gpu_meter import GpuMeter
from bench.training.timer import Timer
from bench.training.trainer import Trainer
from support.graphs import communities, trainer_for

EPOCHS, STEPS = 3, 2


class LaggingDevice(Device):
    """Work that is queued takes its time only when someone waits for it."""

    def __init__(self, delays):
        super().__init__("cpu")
        self.delays, self.now, self.queued = delays, 0.0, 0.0

    def spend(self, what):
        self.now += self.delays.get(what, 0)

    def enqueue(self, what):
        self.queued += self.delays.get(what, 0)

    def synchronize(self):
        self.now, self.queued = self.now + self.queued, 0.0

    def keep(self, items):
        self.enqueue("resident copy")
        return super().keep(items)

    def gather(self, rows, resident=False):
        self.spend("gather")
        return super().gather(rows, resident)

    def move(self, item, resident=False):
        if isinstance(item, bench.Block):
            self.enqueue("copy")
        return super().move(item, resident)

    def write_back(self, rows, values):
        self.enqueue("write back")


def columns_with(delays):
    device = LaggingDevice(delays)

    class Slow(bench.SubgraphMethod):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            device.spend("constructor")

        def prepare(self, rng):
            device.spend("prepare")

        def build_model(self):
            device.spend("build model")
            return super().build_model()

        def start_epoch(self, rng):
            device.spend("start epoch")

        def subgraphs(self, rng):
            device.spend("make iterator")
            return self.batches()

        def batches(self):
            for step in range(STEPS):
                device.spend("draw")
                yield self.batch_of(bench.induced_subgraph(self.graph, np.arange(step, 240, 9)))
            device.spend("exhaust iterator")

        def forward(self, batch):
            device.enqueue("forward")
            rows = super().forward(batch).rows
            rows.register_hook(lambda gradient: device.enqueue("backward"))
            return bench.Output(rows, write_back=[(None, rows)])

        def after_step(self):
            device.enqueue("after step")

        def predict(self, nodes):
            device.enqueue("predict")
            return torch.zeros(len(nodes), 3)

    timer = Timer(device.synchronize, lambda: device.now)
    trainer = trainer_for(Slow, communities(), device=device, timer=timer, epochs=EPOCHS)
    return trainer.fit(GpuMeter(None), lambda row: device.spend("report"))


CHARGES = {
    "constructor": ("prepare_s", 1),
    "prepare": ("prepare_s", 1),
    "build model": ("prepare_s", 1),
    "start epoch": ("sampling_s", EPOCHS),
    "make iterator": ("sampling_s", EPOCHS),
    "draw": ("sampling_s", EPOCHS * STEPS),
    "exhaust iterator": ("sampling_s", EPOCHS),
    "resident copy": ("mem2gpu_s", 1),
    "gather": ("mem2gpu_s", EPOCHS * STEPS),
    "copy": ("mem2gpu_s", EPOCHS * STEPS),
    "write back": ("mem2gpu_s", EPOCHS * STEPS),
    "forward": ("compute_s", EPOCHS * STEPS),
    "backward": ("compute_s", EPOCHS * STEPS),
    "after step": ("compute_s", EPOCHS * STEPS),
    "predict": ("eval_s", EPOCHS),
    "report": (None, 0),
}
PHASES = ["prepare_s", "sampling_s", "mem2gpu_s", "compute_s"]


@pytest.mark.parametrize("what", CHARGES)
def test_lengthening_one_thing_moves_only_its_column(what):
    usual = dict.fromkeys(CHARGES, 1)
    before, after = columns_with(usual), columns_with(usual | {what: 101})
    column, times = CHARGES[what]
    for name in (*PHASES, "eval_s", "other_s"):
        assert after[name] - before[name] == (100 * times if name == column else 0)
    assert after["total_s"] == sum(after[name] for name in PHASES)


def test_time_to_best_is_the_total_at_the_best_epoch_with_preparation():
    row = columns_with({"prepare": 7, "draw": 1, "predict": 50})
    assert (row["best_epoch"], row["time_to_best_s"], row["total_s"]) == (
        1,
        7 + STEPS,
        7 + EPOCHS * STEPS,
    )


def test_unclaimed_time_is_other_and_phases_do_not_nest():
    device = LaggingDevice({"gap": 5})
    timer = Timer(device.synchronize, lambda: device.now)
    device.spend("gap")
    with timer("compute"), pytest.raises(RuntimeError, match="inside 'compute'"):
        timer("sampling")
    assert (timer.columns()["other_s"], timer.columns()["total_s"]) == (5, 0)


def test_validation_is_off_the_clock():
    device = LaggingDevice({"check": 100, "draw": 1})
    timer = Timer(device.synchronize, lambda: device.now)

    class Slow(Validator):
        def _check_batch(self, batch, seeds, graph):
            device.spend("check")

    class Sampler(bench.SeedMethod):
        def sample_layer(self, nodes, layer, rng):
            device.spend("draw")
            return bench.full_block(self.graph, nodes)

    task = trainer_for(Sampler, communities(), max_steps=STEPS).task
    Trainer(Sampler, None, task, 0, device, timer, Slow(timer.paused)).train_epoch()
    assert device.now == 102 * STEPS
    assert (timer.columns()["total_s"], timer.columns()["other_s"]) == (2 * STEPS, 0)


def test_compilation_is_off_the_clock():
    device = LaggingDevice({"compile": 100, "work": 1})
    timer = Timer(device.synchronize, lambda: device.now)

    def marker():
        raise NotImplementedError

    @numba.extending.overload(marker)
    def typed_marker():
        device.spend("compile")
        return lambda: 1

    with timer.ignoring_compilation(), timer("sampling"):
        device.spend("work")
        numba.njit(lambda: marker())()
        device.spend("work")
    assert device.now > 100 and timer.columns()["sampling_s"] == 2
