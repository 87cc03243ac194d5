"""What a run really had of the CPU: its threads, and how long other processes kept them waiting."""

import os
import time
from contextlib import suppress
from pathlib import Path

import numba
import psutil
import torch

_THREADS = Path("/proc/self/task")


class CpuMeter:
    """Measures a run's threads and their waits for a core, which only Linux reports.

    Call `end` after each stretch of training or evaluation.
    """

    def __init__(self, threads: int) -> None:
        self._given = self._threads = threads
        self._waits, self._waited_s, self._trained_s = thread_waits(), 0.0, 0.0
        self._started = self._since = time.monotonic()
        self._others_s = _others_seconds() if self._waits else 0.0

    def end(self, stretch: str | None) -> None:
        """Charge the waiting since the last call to `train`, or to nothing."""
        waits, now = thread_waits(), time.monotonic()
        if stretch == "train":
            self._waited_s += sum(wait - self._waits.get(id_, 0) for id_, wait in waits.items())
            self._trained_s += now - self._since
            changed = {torch.get_num_threads(), numba.get_num_threads()} - {self._given}
            self._threads = max(changed, default=self._threads)
        self._waits, self._since = waits, now

    @property
    def columns(self) -> dict[str, float | None]:
        """`threads`, and `cpu_wait_share`: the waiting over the wall time of training.

        A run's own threads also wait for each other, as under pipeline=overlap. So no more
        counts than what other processes took of its cores.
        """
        share = None
        if self._waits and self._trained_s:
            taken = (_others_seconds() - self._others_s) / (time.monotonic() - self._started)
            share = max(0.0, min(self._waited_s / self._trained_s, taken, 1.0))
        return {"threads": self._threads, "cpu_wait_share": share}


def thread_waits() -> dict[str, float]:
    """The seconds for which each thread was ready to run and had no core."""
    waits = {}
    for path in _THREADS.glob("*/schedstat"):
        with suppress(OSError):  # the thread has ended
            waits[path.parent.name] = int(path.read_text().split()[1]) / 1e9
    return waits


def _others_seconds() -> float:
    """The CPU seconds that other processes than this one and its children took of its cores."""
    cores, run = os.sched_getaffinity(0), psutil.Process()
    times = (each for core, each in enumerate(psutil.cpu_times(percpu=True)) if core in cores)
    seconds = sum(each.user + each.nice + each.system for each in times)
    for process in (run, *run.children(recursive=True)):
        with suppress(psutil.Error):
            seconds -= sum(process.cpu_times()[:4])
    return seconds
