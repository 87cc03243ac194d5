"""The meter's arithmetic, on a stand-in for NVML."""

import os
from types import SimpleNamespace

import pynvml
import pytest

from bench.training.gpu_meter import GpuMeter

MB = 2**20


@pytest.fixture
def card(monkeypatch):
    card = SimpleNamespace(used=100 * MB, millijoules=0, processes=[], now=0, uuid="GPU-0")

    def energy(handle):
        if card.millijoules is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return card.millijoules

    def handle(uuid):
        if uuid != card.uuid:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return card

    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", handle)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", lambda handle: card)
    monkeypatch.setattr(
        pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda handle: card.processes
    )
    monkeypatch.setattr(pynvml, "nvmlDeviceGetTotalEnergyConsumption", energy)
    return card


def test_energy_covers_training_alone_and_memory_is_the_runs_own(card):
    meter = GpuMeter("0", lambda: card.now)
    card.used = 9000 * MB
    for own in (700, 300):
        card.processes = [SimpleNamespace(pid=os.getpid(), usedGpuMemory=own * MB)]
        meter.start()
        card.millijoules += 2000
        card.now += 1
        meter.stop()
        card.millijoules += 50_000  # evaluation
    assert (meter.energy_j, meter.peak_mb) == (4, 700)


def test_training_that_is_brief_beside_the_counters_ticks_has_no_energy(card):
    meter = GpuMeter("0", lambda: card.now)
    for _ in range(20):
        meter.start()
        card.millijoules += 2000
        card.now += 0.05
        meter.stop()
    assert meter.energy_j is None


@pytest.mark.parametrize("uuid", ["GPU-0", "MIG-0"])
def test_a_card_without_a_counter_in_a_container_gives_its_growth_and_no_energy(card, uuid):
    card.millijoules, card.uuid = None, uuid
    meter = GpuMeter("0", lambda: card.now)
    meter.start()
    card.used += 50 * MB
    meter.stop()
    assert (meter.energy_j, meter.peak_mb) == (None, 50)
