"""Running one spec in a process of its own, and turning however it ends into a record."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

import psutil

from bench.cgroups import oom_kills
from bench.data.memory import machine_bytes
from bench.results.schema import EPOCH_COLUMNS, RUN_COLUMNS, clock_of
from bench.results.target import target_cells
from bench.results.warnings import BUSY, SEPARATOR, is_busy
from bench.runs.machine import describe_hardware
from bench.runs.spec import TIME_LIMIT, Limits, Placement, Record, Row, RunSpec, now
from bench.runs.worker import work

_POLL_S = 0.05
_RESERVE_MB = 256  # stop a run before the kernel picks a victim of its own
_SEARCH_EVERY_S = 0.2
_SEARCH_SHARE = 0.02  # of one core, as the search runs beside timed training
_starting = threading.Lock()


@dataclass
class RunSoFar:
    """What a run has reported while it goes on."""

    validations: list[Row] = field(default_factory=list)
    phase: str = "starting"
    started: float = field(default_factory=time.monotonic)
    compiling_since: float | None = None
    _compiled_s: float = 0.0

    @property
    def wall_s(self) -> float:
        return time.monotonic() - self.started

    @property
    def compiling_s(self) -> float:
        """numba's part of `wall_s`."""
        since = self.compiling_since
        return self._compiled_s + (0.0 if since is None else time.monotonic() - since)

    def receive(self, kind: str, content: Any) -> None:
        if kind == "epoch":
            self.validations.append(content)
        elif kind == "phase":
            self.phase = content
        else:
            self._compiled_s = self.compiling_s
            self.compiling_since = time.monotonic() if content else None


def supervise(
    spec: RunSpec, placement: Placement, limits: Limits, watch: Callable[[RunSoFar], str | None]
) -> Record:
    """Do one run, and return its record.

    `watch` is called after each validation and many times a second. If it gives a reason, the run
    ends as a `timeout` with that error, and keeps its validations and its best score.
    """
    hardware = describe_hardware(placement.device)
    spec = spec.with_columns(run_id=spec.run_id(placement, hardware))
    process, pipe, parent_pipe = _start(spec, placement)
    run, memory = RunSoFar(), MemoryWatch(process.pid)

    def reason_to_end() -> str | None:
        if limits.timeout_s is not None and run.wall_s > limits.timeout_s:
            return f"{TIME_LIMIT} of {limits.timeout_s:g} s"
        return watch(run)

    try:
        outcome = _watch(process, pipe, memory, limits, run.receive, reason_to_end)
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

    epochs = run.validations
    row: Row = spec.columns | {
        "device": placement.device,
        "threads": placement.threads,
        "concurrent_runs": placement.concurrent_runs,
        "hardware": hardware,
        "allowed_s": spec.allowed_s,
        "validations": len(epochs),
        "epochs": epochs[-1]["epoch"] if epochs else 0,
        "finished_at": now(),
    }
    if epochs and outcome["status"] in ("timeout", "oom"):
        best = max(epochs, key=lambda epoch: epoch["valid_score"])
        row |= {"valid_score": best["valid_score"], "time_to_best_s": best[clock_of(best)]}
    row |= outcome
    if is_busy(row):
        row["warnings"] = SEPARATOR.join(filter(None, [row["warnings"], BUSY]))
    row |= target_cells(row, epochs)
    return Record(
        {column: row.get(column) for column in RUN_COLUMNS},
        [{column: (row | epoch).get(column) for column in EPOCH_COLUMNS} for epoch in epochs],
        limits,
        run.wall_s,
        compiling_s=run.compiling_s,
    )


def _start(spec: RunSpec, placement: Placement) -> tuple[Any, Connection, Connection]:
    context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    receiver, sender = context.Pipe(duplex=False)
    watched, parent_pipe = context.Pipe(duplex=False)
    process = context.Process(target=work, args=(spec, placement, sender, watched))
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


class MemoryWatch:
    """The peak memory of a run, together with the processes that it starts."""

    def __init__(self, pid: int) -> None:
        self.peak_mb = 0.0
        self.children: set[psutil.Process] = set()  # all that were seen, living or not
        self._pid = pid
        self._next_search = time.monotonic() + _SEARCH_EVERY_S

    def update(self) -> None:
        """The run's own size is cheap to read. Finding and measuring its children is not."""
        with suppress(psutil.Error):
            run = psutil.Process(self._pid)
            self.peak_mb = max(self.peak_mb, run.memory_info().rss / 2**20)
            if time.monotonic() >= self._next_search:
                before = time.thread_time()
                self._add_children(run)
                cost = time.thread_time() - before
                self._next_search = time.monotonic() + max(_SEARCH_EVERY_S, cost / _SEARCH_SHARE)

    def _add_children(self, run: psutil.Process) -> None:
        children = {*run.children(recursive=True), *_session_members(run.pid)}
        self.children |= children
        if children and (total := _total_mb(run, children)) > self.peak_mb:
            # Twice, as a child that is being started looks like a full copy of its parent.
            self.peak_mb = max(self.peak_mb, min(total, _total_mb(run, children)))


def _session_members(leader: int) -> list[psutil.Process]:
    """This finds a child whose own parent has ended, as after `command &` in a shell."""
    members = []
    if sys.platform != "win32":
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if pid != leader and os.getsid(pid) == leader:
                    members.append(psutil.Process(pid))
    return members


def _total_mb(run: psutil.Process, children: set[psutil.Process]) -> float:
    """The larger of two sums, neither of which counts a page twice.

    The run's pages plus each child's private ones miss what only children share. Proportional
    sizes, which only Linux gives, miss part of what the run shares with the fork server.
    """
    own, others = run.memory_full_info(), []
    for child in children:
        with suppress(psutil.Error):
            others.append(child.memory_full_info())
    private = own.rss + sum(other.uss for other in others)
    proportional = sum(getattr(info, "pss", 0) for info in (own, *others))
    return max(private, proportional) / 2**20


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
