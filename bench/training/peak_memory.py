"""The peak memory of training, apart from that of evaluation."""

import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch

from bench.kernels.tensors import has_free_memory


class PeakMemory:
    """Measures the peak memory of training and of evaluation. Call `end` after each stretch.

    Only Linux can reset a peak, so elsewhere there is only the whole process's.
    """

    def __init__(self, limit_mb: float = math.inf) -> None:
        self._limit_mb = limit_mb
        self.columns: dict[str, float] = {}
        self.device = torch.device("cpu")
        self._highest_mb = self._start_mb = self._left_mb = 0.0
        self._gpu_bytes = 0  # the stretch's peak before the last `aside`

    @property
    def process_mb(self) -> float:
        """The kernel's high-water mark, which catches peaks between the parent's readings."""
        if sys.platform == "win32":
            return psutil.Process().memory_info().peak_wset / 2**20
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return max(self._highest_mb, peak / (2**20 if sys.platform == "darwin" else 2**10))

    def has_room(self, size: int) -> bool:
        """Whether so many more bytes would leave the run far from its limit."""
        return has_free_memory(size) and self.process_mb + size / 2**20 <= self._limit_mb / 2

    def end(self, stretch: str | None) -> None:
        """Charge the peak since the last call to `train`, to `eval` or to neither."""
        peaks = {}
        with suppress(OSError):
            peak, now = self._reset_rss()
            self._highest_mb = max(self._highest_mb, peak)
            # The allocator keeps some of what an evaluation freed, and that is not training's.
            peaks["rss"] = peak - self._left_mb if stretch == "train" else peak
            if stretch == "eval":
                self._left_mb = max(self._left_mb, now - self._start_mb)
            self._start_mb = now
        if self.device.type == "cuda":
            most = max(self._gpu_bytes, torch.cuda.max_memory_allocated(self.device))
            peaks["gpu"], self._gpu_bytes = most / 2**20, 0
            torch.cuda.reset_peak_memory_stats(self.device)
        for kind, peak in peaks.items() if stretch else ():
            column = f"{stretch}_{kind}_mb"
            self.columns[column] = max(self.columns.get(column, 0), peak)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Leave out of the GPU's peak what is allocated and freed again inside."""
        if self.device.type == "cuda":
            self._gpu_bytes = max(self._gpu_bytes, torch.cuda.max_memory_allocated(self.device))
        yield
        if self.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self.device)

    @staticmethod
    def _reset_rss() -> tuple[float, float]:
        """The peak since the last reset, and the present size."""
        status = Path("/proc/self/status").read_bytes()
        Path("/proc/self/clear_refs").write_text("5")
        peak, now = (int(kb) / 1024 for kb in re.findall(rb"Vm(?:HWM|RSS):\s*(\d+)", status))
        return peak, now
