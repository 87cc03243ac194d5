"""The meter's arithmetic, on a stand-in for NVML."""

import os
from types import SimpleNamespace

import pynvml
import pytest

from bench.training.gpu_meter import GpuMeter

MB = 2**20


@pytest.fixture
def card(monkeypatch):
    card = SimpleNamespace(used=100 * MB, millijoules=0, processes=[])

    def energy(handle):
        if card.millijoules is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return card.millijoules

    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", lambda uuid: card)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", lambda handle: card)
    monkeypatch.setattr(
        pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda handle: card.processes
    )
    monkeypatch.setattr(pynvml, "nvmlDeviceGetTotalEnergyConsumption", energy)
    return card


def test_energy_covers_training_alone_and_memory_is_the_runs_own(card):
    meter = GpuMeter("GPU-0")
    card.used = 9000 * MB
    for own in (700, 300):
        card.processes = [SimpleNamespace(pid=os.getpid(), usedGpuMemory=own * MB)]
        meter.start()
        card.millijoules += 2000
        meter.stop()
        card.millijoules += 50_000  # evaluation
    assert (meter.energy_j, meter.peak_mb) == (4, 700)


def test_an_old_card_in_a_container_gives_its_growth_and_no_energy(card):
    card.millijoules = None
    meter = GpuMeter("GPU-0")
    meter.start()
    card.used += 50 * MB
    meter.stop()
    assert (meter.energy_j, meter.peak_mb) == (None, 50)
