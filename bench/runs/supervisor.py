"""Running one spec in a process of its own, and turning however it ends into a record."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, NamedTuple

import psutil
from numba.core import event

from bench.data.memory import machine_bytes
from bench.results.schema import EPOCH_COLUMNS, RUN_COLUMNS
from bench.runs.cgroups import oom_kills
from bench.runs.machine import describe_hardware
from bench.runs.memory_watch import MemoryWatch
from bench.runs.spec import Limits, Placement, Record, Row, RunSpec, now
from bench.runs.worker import work

_POLL_S = 0.05
_RESERVE_MB = 256  # stop a run before the kernel picks a victim of its own
_starting = threading.Lock()


class RunSoFar(NamedTuple):
    """`wall_s` includes `compiling_s`, which is numba's time to compile or load kernels."""

    validations: Sequence[Row]
    wall_s: float
    compiling_s: float


def supervise(
    spec: RunSpec,
    placement: Placement,
    limits: Limits,
    on_epoch: Callable[[Row], None] = lambda row: None,
    stop: threading.Event | None = None,
    end_early: Callable[[RunSoFar], str | None] | None = None,
) -> Record:
    """Setting `stop` ends the run and raises KeyboardInterrupt, which threads do not receive.

    `end_early` is asked after each validation and many times a second. If it gives a reason, the
    run ends as a `timeout` with that error, and keeps its validations.
    """
    hardware = describe_hardware(placement.device)
    spec = spec.with_columns(run_id=spec.run_id(placement, hardware))
    process, pipe, parent_pipe = _start(_work_and_report if end_early else work, spec, placement)
    started, memory = time.monotonic(), MemoryWatch(process.pid)
    epochs: list[Row] = []
    compiling = _Stopwatch()

    def receive(kind: str, content: Any) -> None:
        if kind == "compiling":
            compiling.set_running(content)
        else:
            epochs.append(content)
            on_epoch(content)

    def reason_to_end() -> str | None:
        if stop is not None and stop.is_set():
            raise KeyboardInterrupt
        wall_s = time.monotonic() - started
        if limits.timeout_s is not None and wall_s > limits.timeout_s:
            return f"passed the time limit of {limits.timeout_s:g} s"
        return end_early(RunSoFar(epochs, wall_s, compiling.seconds)) if end_early else None

    try:
        outcome = _watch(process, pipe, memory, limits, receive, reason_to_end)
    finally:
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        for child in memory.children:  # which may have left the group
            with suppress(psutil.Error):
                child.kill()
        process.kill()
        process.join()
        pipe.close()
        parent_pipe.close()

    row = (
        spec.columns
        | outcome
        | {
            "device": placement.device,
            "threads": placement.threads,
            "concurrent_runs": placement.concurrent_runs,
            "hardware": hardware,
            "details": outcome.get("details"),
            "finished_at": now(),
        }
    )
    row.setdefault("validations", len(epochs))
    row.setdefault("epochs", epochs[-1]["epoch"] if epochs else 0)
    return Record(
        {column: row.get(column) for column in RUN_COLUMNS},
        [{column: (row | epoch).get(column) for column in EPOCH_COLUMNS} for epoch in epochs],
        limits,
        time.monotonic() - started,
    )


class _Stopwatch:
    _before = 0.0
    _since: float | None = None

    @property
    def seconds(self) -> float:
        return self._before + (0.0 if self._since is None else time.monotonic() - self._since)

    def set_running(self, running: bool) -> None:
        self._before, self._since = self.seconds, time.monotonic() if running else None


class _ReportCompiling(event.Listener):
    """A kernel takes the lock again for each kernel that it calls."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._depth = pipe, 0

    def on_start(self, _: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._pipe.send(("compiling", True))

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._pipe.send(("compiling", False))


def _work_and_report(
    spec: RunSpec, placement: Placement, pipe: Connection, parent_pipe: Connection
) -> None:
    with event.install_listener("numba:compiler_lock", _ReportCompiling(pipe)):
        work(spec, placement, pipe, parent_pipe)


def _start(
    target: Callable[..., None], spec: RunSpec, placement: Placement
) -> tuple[Any, Connection, Connection]:
    context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    receiver, sender = context.Pipe(duplex=False)
    watched, parent_pipe = context.Pipe(duplex=False)
    process = context.Process(target=target, args=(spec, placement, sender, watched))
    # multiprocessing runs the caller's script again in the child unless it cannot see it.
    with _starting:
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            start_fork_server()
            process.start()
        finally:
            sys.modules["__main__"] = script
    sender.close()
    watched.close()
    return process, receiver, parent_pipe


def start_fork_server() -> None:
    """Returns at once, so a caller in a hurry can load its graph while the server imports torch.

    It inherits a blocked SIGINT, or Ctrl-C during its imports would print a traceback.
    """
    if sys.platform != "linux":
        return
    forkserver.set_forkserver_preload(["bench.runs.preload"])
    resource_tracker.ensure_running()  # first, as starting it unblocks the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _watch(
    process: Any,
    pipe: Connection,
    memory: MemoryWatch,
    limits: Limits,
    receive: Callable[[str, Any], None],
    reason_to_end: Callable[[], str | None],
) -> Row:
    kills_before = oom_kills()
    limit_mb = (
        1024 * limits.memory_gb if limits.memory_gb else psutil.virtual_memory().total / 2**20
    )

    def ended(status: str, error: str) -> Row:
        return {"status": status, "error": error, "peak_rss_mb": memory.peak_mb or None}

    def died() -> Row:
        process.join()
        if process.exitcode >= 0:
            return unless_oom(ended("failed", f"the process exited with status {process.exitcode}"))
        name = signal.Signals(-process.exitcode).name
        near_limit = memory.peak_mb > 0.7 * min(limit_mb, machine_bytes() / 2**20)
        if name == "SIGKILL" and (near_limit or oom_kills() > kills_before):
            return ended("oom", _killed("it"))
        return unless_oom(ended("failed", f"the process was ended by {name}"))

    def unless_oom(row: Row) -> Row:
        """A run that loses a child to the kernel fails with an error of its own."""
        if row["status"] == "failed" and memory.children and oom_kills() > kills_before:
            return row | {"status": "oom", "error": f"{_killed('a process')}; {row['error']}"}
        return row

    while True:
        if pipe.poll(_POLL_S):
            try:
                kind, row = pipe.recv()
            except EOFError:
                return died()
            if kind == "done":
                return unless_oom(row | {"peak_rss_mb": max(memory.peak_mb, row["peak_rss_mb"])})
            receive(kind, row)
        elif not process.is_alive() and not pipe.poll():  # a child of its own holds the pipe
            return died()
        memory.update()
        peak_mb = memory.peak_mb
        if peak_mb > limit_mb:
            return ended("oom", f"passed the memory limit of {limit_mb / 1024:g} GB")
        if peak_mb > 4 * _RESERVE_MB and psutil.virtual_memory().available < _RESERVE_MB * 2**20:
            return ended("oom", f"the machine ran out of memory with the run at {peak_mb:.0f} MB")
        if reason := reason_to_end():
            return ended("timeout", reason)


def _killed(victim: str) -> str:
    allowed = machine_bytes() / 2**30
    return f"the system killed {victim} for want of memory; this machine allows {allowed:.1f} GB"
