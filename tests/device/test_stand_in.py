"""What the stand-in sees and a real GPU hides: waits, streams, and operations used first."""

import threading
from contextlib import closing

import pytest
import torch

from bench.loading.device import Device
from bench.loading.prefetch import ring_size
from bench.training.gpu_meter import GpuMeter
from bench.training.warm_up import warm_up, warm_up_method
from support.device_cases import CASES, METHODS, start
from support.stand_in import DEFAULT, log


def waits_in_training(name, device, changes):
    trainer = start(name, device, **changes)
    trainer.train_epoch()  # the first step may set something up
    own = threading.get_ident()
    log.label = lambda: trainer.timer._phase if threading.get_ident() == own else "worker"
    log.waits.clear()
    with closing(trainer._feed):
        for _ in range(3):
            list(trainer._steps())
    return set(log.waits)


@pytest.mark.parametrize(("name", "changes"), [c for c in CASES if c.values[0] != "untrained"])
def test_training_waits_only_where_it_must(gpu, name, changes):
    with gpu as device:
        waits = waits_in_training(name, device, changes)
    if changes.get("sampler") == "device":  # a sample's size is known only on the device
        waits = {each for each in waits if each[0] not in ("sampling", "worker")}
        if changes.get("features") != "device":  # and the host needs its nodes to gather
            waits -= {("mem2gpu", "copy")}
    if name in ("vr-gcn", "gas"):  # histories go back to the host
        waits.remove(("mem2gpu", "copy"))
    if name == "yoso" and changes.get("features") == "disk":  # and so do the rows of U
        waits.remove(("mem2gpu", "copy"))
    if name == "as-gcn":  # the sampler reads its weights
        waits.remove(("sampling", "copy"))
    assert not waits


@pytest.mark.parametrize(
    ("name", "changes"),
    [c for c in CASES if c.values[1] in ({}, {"task": "link"}, {"sampler": "device"})],
)
def test_no_operation_is_first_used_on_the_clock(gpu, name, changes):
    planned = start(name, "cpu", dropout=0.2, **changes)
    with gpu as device:
        log.operations.clear()
        warm_up(Device(device))
        warm_up_method(METHODS[name], planned.method.params, planned.task, device)
        warm, log.operations = log.operations, set()
        trainer = start(name, device, dropout=0.2, **changes)
        for _ in range(3 * bool(trainer._optimisers)):
            trainer.train_epoch()
    assert log.operations and not log.operations - warm


def test_overlapped_copies_go_through_a_bounded_ring_on_streams_of_their_own(gpu):
    with gpu as device:
        log.streams.clear()
        trainer = start("graphsage", device, workers=2, max_steps=None)
        row = trainer.fit(GpuMeter(None), lambda row: None)
    assert row["steps"] > 3 * ring_size(2)
    assert len(log.streams - {DEFAULT}) == ring_size(2)
    assert not trainer.device._buffers


def test_it_catches_planted_faults(gpu, monkeypatch):
    with gpu as name:
        device = Device(name)
        with pytest.raises(RuntimeError, match="mixes devices"):
            torch.ones(2, device=name) + torch.ones(2)
        device.copy(torch.ones(2).numpy())
        device.start_batch()
        device.copy(torch.zeros(2).numpy())
        with pytest.raises(AssertionError, match="rewritten"):
            device.synchronize()

        trainer = start("graphsage", name, workers=1)
        for slot in trainer._feed._ring:
            monkeypatch.setattr(slot, "synchronize", lambda: None)
        with closing(trainer._feed), pytest.raises(AssertionError, match="another stream"):
            trainer.train_epoch()


def test_a_workers_copy_leaves_the_trainers_clock_alone(gpu):
    with gpu as device:
        trainer = start("graphsage", device)
        phases, trainer.timer._switch = [], lambda phase: phases.append(phase)
        trainer.timer._phase = "compute"
        worker = threading.Thread(target=trainer.method.setup.put, args=[torch.ones(2).numpy()])
        worker.start()
        worker.join()
        assert phases == []
        trainer.method.setup.put(torch.ones(2).numpy())
        assert phases[0] == "mem2gpu"
