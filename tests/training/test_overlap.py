"""pipeline=overlap: the serial run's batches and losses, its own clock, and a clean end."""

import threading
import time

import numba
import numpy as np
import pytest

import bench
from bench.contract.validate import Validator
from bench.loading.device import Device
from bench.loading.prefetch import Prefetcher, ring_size
from bench.training.gpu_meter import GpuMeter
from bench.training.timer import Timer
from bench.training.trainer import Trainer
from support.graphs import communities, trainer_for
from support.plugins import BUILT_IN

TRAINED = [name for name in BUILT_IN if name != "untrained" and not name.endswith("-dgl")]
SAME = ("epoch", "steps", "loss", "valid_loss", "sampled_nodes", "sampled_edges", "bytes_moved")


def fit(kind, params=None, **settings):
    rows = []
    trainer = trainer_for(kind, communities(), params, **{"epochs": 4} | settings)
    return trainer.fit(GpuMeter(None), rows.append), rows


def helpers():
    return [t for t in threading.enumerate() if t.name.startswith(("worker_", "planner_"))]


@pytest.mark.parametrize("name", TRAINED)
@pytest.mark.slow
def test_every_method_has_its_serial_losses(name):
    variants = [{"depth": 3} if name in ("gas", "ladies") else {}]
    variants += [{"task": "link", "max_steps": 3}] * ("link" in BUILT_IN[name].tasks)
    variants += [{"sampler": "device", "max_steps": 3}] * (name in ("ladies", "graphsaint-rw"))
    for settings in variants:
        serial, overlapped = (
            [[row[key] for key in SAME] for row in fit(BUILT_IN[name], **settings | more)[1]]
            for more in ({}, {"workers": 3})
        )
        assert overlapped == serial
    assert not helpers()


class Sampler(bench.SeedMethod):
    samples_ahead = True

    def prepare(self, rng):
        self.threads, self.drawn = set(), 0

    def sample(self, seeds, rng):
        self.threads.add(threading.current_thread())
        self.drawn += 1
        return super().sample(seeds, rng)

    def sample_layer(self, nodes, layer, rng):
        return bench.sample_neighbours(self.graph, nodes, 2, rng)


def test_only_a_class_that_itself_declares_it_is_sampled_ahead():
    class Inherits(Sampler):
        pass

    for kind, is_ahead in ((Sampler, True), (Inherits, False)):
        trainer = trainer_for(kind, communities(), workers=2, epochs=2)
        trainer.fit(GpuMeter(None), lambda row: None)
        assert (threading.current_thread() not in trainer.method.threads) == is_ahead


def test_batches_are_drawn_at_once_and_beside_a_step():
    # A batch is known by its seeds, since workers may reach `sample` in any order.
    together, in_order = threading.Barrier(3, timeout=60), []

    class Records(Sampler):
        def sample(self, seeds, rng):
            in_order.append(seeds.tolist())
            return super().sample(seeds, rng)

    class Meets(Sampler):
        samples_ahead = True
        steps = 0

        def sample(self, seeds, rng):
            if seeds.tolist() in in_order[3:5]:
                together.wait()
            return super().sample(seeds, rng)

        def after_step(self):
            self.steps += 1
            if self.steps == 2:
                together.wait()

    fit(Records, epochs=1)
    row, _ = fit(Meets, workers=2, epochs=1)
    assert row["steps"] == 8 and not together.broken


def test_nothing_is_drawn_far_ahead_or_during_an_evaluation():
    class Watched(Sampler):
        samples_ahead = True
        steps, most_ahead = 0, 0

        def after_step(self):
            self.steps += 1
            self.most_ahead = max(self.most_ahead, self.drawn - self.steps)

        def predict(self, nodes):
            before = self.drawn
            time.sleep(0.05)
            assert self.drawn == before > self.steps
            return super().predict(nodes)

        def sample(self, seeds, rng):
            time.sleep(0.005)
            return super().sample(seeds, rng)

    trainer = trainer_for(Watched, communities(), workers=1, epochs=3)
    trainer.fit(GpuMeter(None), lambda row: None)
    assert trainer.method.most_ahead < ring_size(1)


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("hook", ["sample", "after_step", "start_epoch"])
def test_an_error_anywhere_ends_the_run_and_its_threads(hook, error):
    calls = iter(range(99))

    def fail(self, *arguments):
        if next(calls) == 2:
            raise error("the cause")
        return getattr(Sampler, hook)(self, *arguments)

    kind = type("Fails", (Sampler,), {"samples_ahead": True, hook: fail})
    with pytest.raises(error, match="the cause"):
        fit(kind, workers=2)
    assert not helpers()


def test_a_plug_ins_batches_are_validated_in_the_workers():
    class Wrong(Sampler):
        samples_ahead = True

        def sample_layer(self, nodes, layer, rng):
            block = super().sample_layer(nodes, layer, rng)
            block.indices[0] += 1000 * (self.drawn > 2)
            return block

    task, device = trainer_for(Wrong, communities(), workers=2).task, Device("cpu")
    timer = Timer(device.synchronize)
    trainer = Trainer(Wrong, None, task, 0, device, timer, Validator(timer.paused))
    with pytest.raises(bench.errors.ContractError, match="positions in `sources`"):
        trainer.fit(GpuMeter(None), lambda row: None)


def test_phases_are_busy_times_and_the_clock_is_the_trainers():
    """Each thread has a clock of its own here, which only its own work moves."""
    own = threading.local()

    def spend(seconds):
        own.now = getattr(own, "now", 0) + seconds
        return own.now

    class Slow(Sampler):
        samples_ahead = True

        def prepare(self, rng):
            super().prepare(rng)
            spend(100)

        def sample(self, seeds, rng):
            spend(7)
            return super().sample(seeds, rng)

        def after_step(self):
            spend(1)

    def columns(**settings):
        row, _ = fit(Slow, timer=Timer(lambda: None, lambda: spend(0)), epochs=1, **settings)
        return [row[f"{key}_s"] for key in ("sampling", "total", "wait", "wall", "time_to_best")]

    assert columns() == [56, 164, 56, 164, 164]
    assert columns(workers=2) == [56, 164, 0, 108, 108]


def test_waiting_counts_and_a_workers_compilation_does_not():
    now = [0]
    timer = Timer(lambda: None, lambda: now[0])

    def marker():
        raise NotImplementedError

    @numba.extending.overload(marker)
    def typed_marker():
        now[0] += 100
        return lambda: 1

    def work(job, slot):
        now[0] += 3
        return numba.njit(lambda: marker())()

    with timer.ignoring_compilation(), timer("wait"):
        assert list(Prefetcher(iter([0]), work, 1)) == [1]
    assert now[0] > 100 and timer.columns()["wait_s"] == timer.columns()["wall_s"] == 3


def test_results_keep_their_order_and_a_slot_is_not_reused_too_soon():
    slots, delays = {}, np.random.default_rng(0).random(60) / 500

    def work(job, slot):
        slots[slot] = job
        time.sleep(delays[job])
        return job, slot

    for place, (job, slot) in enumerate(Prefetcher(iter(range(60)), work, 4)):
        time.sleep(delays[-place])
        assert job == place == slots[slot]


def test_workers_choose_the_pipeline_and_a_serial_one_has_none():
    assert bench.Settings(workers=2).pipeline == "overlap"
    assert bench.Settings(workers=2, pipeline="serial") == bench.Settings()
