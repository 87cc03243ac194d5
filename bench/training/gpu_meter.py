"""GPU memory and energy from NVML. What the driver does not offer stays unmeasured."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import pynvml

# The energy counter moves this seldom, and each stretch can be out by that much.
_TICK_S = 0.1
_MOST_ERROR = 0.1


class GpuMeter:
    """Measures a process's peak GPU memory, and the whole card's energy.

    Make it before the process takes GPU memory. `uuid` is torch's, which lacks NVML's prefix.
    """

    def __init__(self, uuid: str | None, clock: Callable[[], float] = time.monotonic) -> None:
        """`uuid` is torch's, which lacks the prefix of a whole card or of a MIG instance."""
        self.peak_mb: float | None = None
        self._handle, self._clock = None, clock
        self._started_mj: int | None = None
        self._total_mj, self._stretches, self._seconds = 0, 0, 0.0
        for prefix in () if uuid is None else ("MIG-", "GPU-"):
            with suppress(pynvml.NVMLError):
                pynvml.nvmlInit()
                handle = pynvml.nvmlDeviceGetHandleByUUID(f"{prefix}{uuid}")
                self._used_before = pynvml.nvmlDeviceGetMemoryInfo(handle).used
                self._handle = handle

    @property
    def energy_j(self) -> float | None:
        """The joules of training, or None if the counter's ticks could put that out by a tenth."""
        error_s = _TICK_S * self._stretches**0.5
        is_known = self._total_mj > 0 and error_s <= _MOST_ERROR * self._seconds
        return self._total_mj / 1000 if is_known else None

    def start(self) -> None:
        self._started_mj, self._started_s = self._energy_mj(), self._clock()

    def stop(self) -> None:
        """End a stretch of training. torch keeps what it has reserved, so this sees the peak."""
        if self._handle is None:
            return
        now = self._energy_mj()
        if now is not None and self._started_mj is not None:
            self._total_mj += now - self._started_mj
            self._seconds += self._clock() - self._started_s
            self._stretches += 1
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
