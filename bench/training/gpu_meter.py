"""GPU memory and energy from NVML. What the driver does not offer stays unmeasured."""

import os
from contextlib import suppress

import pynvml


class GpuMeter:
    """Make it before the process takes GPU memory. Energy is the whole card's."""

    def __init__(self, uuid: str | None) -> None:
        self.peak_mb: float | None = None
        self.energy_j: float | None = None
        self._handle = None
        self._started_mj: int | None = None
        if uuid is not None:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlInit()
                handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
                self._used_before = pynvml.nvmlDeviceGetMemoryInfo(handle).used
                self._handle = handle

    def start(self) -> None:
        self._started_mj = self._energy_mj()

    def stop(self) -> None:
        """End a stretch of training. torch keeps what it has reserved, so this sees the peak."""
        if self._handle is None:
            return
        now = self._energy_mj()
        if now is not None and self._started_mj is not None:
            self.energy_j = (self.energy_j or 0) + (now - self._started_mj) / 1000
        with suppress(pynvml.NVMLError):
            self.peak_mb = max(self.peak_mb or 0, self._used_bytes() / 2**20)

    def _energy_mj(self) -> int | None:
        if self._handle is not None:
            with suppress(pynvml.NVMLError):
                return pynvml.nvmlDeviceGetTotalEnergyConsumption(self._handle)
        return None

    def _used_bytes(self) -> int:
        for process in pynvml.nvmlDeviceGetComputeRunningProcesses(self._handle):
            if process.pid == os.getpid() and process.usedGpuMemory:
                return process.usedGpuMemory
        # In a container NVML lists the host's process ids, so take the card's growth instead.
        return pynvml.nvmlDeviceGetMemoryInfo(self._handle).used - self._used_before
