"""Running one spec in a process for each rank, and turning however it ends into a record."""

import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import psutil

from bench.cgroups import oom_kills
from bench.data.memory import machine_bytes
from bench.results.schema import EPOCH_COLUMNS, RUN_COLUMNS, clock_of
from bench.results.target import target_cells
from bench.results.warnings import BUSY, SEPARATOR, is_busy
from bench.runs.machine import describe_hardware
from bench.runs.seats import Launch, Seat, local_seats
from bench.runs.spec import TIME_LIMIT, Limits, Placement, Record, Row, RunSpec, now
from bench.runs.worker import work

_POLL_S = 0.05
_GRACE_S = 2.0  # for the other ranks to report, once one has failed
_RESERVE_MB = 256  # stop a run before the kernel picks a victim of its own
_SEARCH_EVERY_S = 0.2  # the shortest time between searches for a run's children
_SEARCH_SHARE = 0.02  # the most of one core that they take, as they run beside timed training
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
        """Take in a worker's message of the kind `epoch`, `phase` or `compiling`."""
        if kind == "epoch":
            self.validations.append(content)
        elif kind == "phase":
            self.phase = content
        else:
            self._compiled_s = self.compiling_s
            self.compiling_since = time.monotonic() if content else None


def supervise(
    spec: RunSpec,
    placement: Placement,
    limits: Limits,
    watch: Callable[[RunSoFar], str | None],
    launch: Launch | None = None,
) -> Record:
    """Do one run, and return its record.

    `watch` is called after each validation and many times a second. If it gives a reason, the run
    ends as a `timeout` with that error, and keeps its validations and its best score.
    """
    hardware = describe_hardware(placement.device)
    spec = spec.with_columns(run_id=spec.run_id(placement, hardware))
    run, size = RunSoFar(), spec.settings.world_size

    def reason_to_end() -> str | None:
        if limits.timeout_s is not None and run.wall_s > limits.timeout_s:
            return f"{TIME_LIMIT} of {limits.timeout_s:g} s"
        return watch(run)

    with ExitStack() as stack:
        seats: Sequence[Seat | None] = [None]
        if size > 1 and launch:
            seats = [stack.enter_context(launch.leading(spec))]
        elif size > 1:
            seats = local_seats(size, f"{stack.enter_context(TemporaryDirectory())}/meeting")
        first, *rest = (
            stack.enter_context(closing(_Worker(spec, placement, s, limits))) for s in seats
        )
        memory = stack.enter_context(closing(MemoryWatch(first.pid, [each.pid for each in rest])))

        def outcome_of(rank: int) -> Row | None:
            return launch.outcome_of(rank) if launch else rest[rank - 1].outcome(memory, limits)

        others = _OtherRanks(size, outcome_of)
        outcome = _watch(first, memory, limits, run.receive, reason_to_end, others.fault)
        outcome = others.explain(outcome, memory)

    epochs = run.validations
    row: Row = spec.columns | {
        "device": placement.device,
        "threads": (seats[0].place(placement) if seats[0] else placement).threads,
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


def follow(spec: RunSpec, seat: Seat, placement: Placement, limits: Limits, launch: Launch) -> Row:
    """Train a rank other than 0 under torchrun, and return its outcome."""

    def reason_to_end() -> str | None:
        return "the run has ended" if launch.has_ended() else None

    with (
        closing(_Worker(spec, placement, seat, limits)) as worker,
        closing(MemoryWatch(worker.pid)) as memory,
    ):
        return _watch(worker, memory, limits, _ignore, reason_to_end)


def _ignore(kind: str, content: Any) -> None:
    pass


class _OtherRanks:
    """Watches the ranks after the first. `outcome_of(rank)` is None while that rank runs."""

    def __init__(self, size: int, outcome_of: Callable[[int], Row | None]) -> None:
        self._ranks, self._outcome_of = range(1, size), outcome_of

    def fault(self) -> Row | None:
        """The outcome of a rank that has failed, or None.

        A rank with an error of its own is preferred to one that only lost contact with another.
        """
        ended = {rank: row for rank in self._ranks if (row := self._outcome_of(rank))}
        failed = [(rank, row) for rank, row in ended.items() if row["status"] != "ok"]
        if not failed:
            return None
        rank, row = min(failed, key=lambda each: bool(each[1].get("lost_contact")))
        lost = row.get("lost_contact")
        error = row["error"] if lost else f"rank {rank}: {row['error']}"
        return {"status": row["status"], "error": error, "lost_contact": lost, "rank": rank}

    def explain(self, outcome: Row, memory: "MemoryWatch") -> Row:
        """The run's outcome, with the real cause if a rank only lost contact with another.

        The other ranks get a moment to report it. If none does, the error names those that are
        silent.
        """
        end = time.monotonic() + _GRACE_S
        while outcome.get("lost_contact") and time.monotonic() < end:
            if (fault := self.fault()) and not fault["lost_contact"]:
                outcome = fault
            time.sleep(_POLL_S)
        if outcome.get("lost_contact"):
            silent = [rank for rank in self._ranks if self._outcome_of(rank) is None]
            if not silent and "rank" in outcome:  # another rank reported, and rank 0 did not
                silent = [0]
            if silent:
                names = " or ".join(map(str, silent))
                outcome["error"] = f"rank {names} hangs or is lost: {outcome['error']}"
        return {"peak_rss_mb": memory.peak_mb or None} | outcome


class _Worker:
    """A process that trains. `close` ends it, and all that it started."""

    def __init__(
        self, spec: RunSpec, placement: Placement, seat: Seat | None, limits: Limits
    ) -> None:
        self._kills_before = oom_kills()
        self._outcome: Row | None = None
        place = seat.place(placement) if seat else placement
        self._process, self._pipe, self._parent_pipe = _start(spec, place, seat, _limit_mb(limits))
        self.pid, self._is_first = self._process.pid, seat is not None and seat.rank == 0

    def close(self) -> None:
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join()
        self._pipe.close()
        self._parent_pipe.close()

    def outcome(
        self,
        memory: "MemoryWatch",
        limits: Limits,
        receive: Callable[[str, Any], None] | None = None,
    ) -> Row | None:
        """The process's outcome, or None while it runs.

        With `receive`, this waits a moment for one message and passes it on. Without, messages of
        progress are dropped.
        """
        while self._outcome is None and self._pipe.poll(_POLL_S if receive else 0):
            try:
                kind, row = self._pipe.recv()
            except EOFError:
                kind, row = "done", self._exit_outcome(memory, limits)
            if kind == "done":
                self._outcome = self._name_rank(self._check_oom(row, memory))
            elif receive:
                receive(kind, row)
                return None
        # A dead worker's pipe stays open if one of its children holds it.
        if self._outcome is None and not self._process.is_alive() and not self._pipe.poll():
            row = self._exit_outcome(memory, limits)
            self._outcome = self._name_rank(self._check_oom(row, memory))
        return self._outcome

    def _name_rank(self, row: Row) -> Row:
        """Put "rank 0" before its own error, as `_OtherRanks.fault` does for the rest."""
        needs_prefix = self._is_first and row["status"] != "ok" and not row.get("lost_contact")
        return row | {"error": f"rank 0: {row['error']}"} if needs_prefix else row

    def _exit_outcome(self, memory: "MemoryWatch", limits: Limits) -> Row:
        """The outcome of a process that ended without reporting one."""
        self._process.join()
        if (code := self._process.exitcode) >= 0:
            return {"status": "failed", "error": f"the process exited with status {code}"}
        name = signal.Signals(-code).name
        near_limit = memory.peak_mb > 0.7 * min(_limit_mb(limits), machine_bytes() / 2**20)
        if name == "SIGKILL" and (near_limit or oom_kills() > self._kills_before):
            return {"status": "oom", "error": _oom_message("it")}
        return {"status": "failed", "error": f"the process was ended by {name}"}

    def _check_oom(self, row: Row, memory: "MemoryWatch") -> Row:
        """Add the peak memory, and turn `failed` into `oom` if the kernel killed a child.

        A run that loses a child in that way fails with some other error.
        """
        row["peak_rss_mb"] = max(memory.peak_mb, row.get("peak_rss_mb", 0)) or None
        if row["status"] == "failed" and memory.children and oom_kills() > self._kills_before:
            return row | {"status": "oom", "error": f"{_oom_message('a process')}; {row['error']}"}
        return row


def _start(
    spec: RunSpec, placement: Placement, seat: Seat | None, limit_mb: float
) -> tuple[Any, Connection, Connection]:
    """Start a worker. Returns its process, its messages' pipe, and a pipe to keep open.

    The worker ends when that last pipe closes.
    """
    context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    receiver, sender = context.Pipe(duplex=False)
    watched, parent_pipe = context.Pipe(duplex=False)
    process = context.Process(target=work, args=(spec, placement, seat, limit_mb, sender, watched))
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
    """Start the server that runs are forked from, on Linux, without waiting for it.

    The caller can load its graph while the server imports torch. The server inherits a blocked
    SIGINT, or Ctrl-C during its imports would print a traceback.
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
    """The peak memory of a run, together with the processes that it starts and its other ranks."""

    def __init__(self, pid: int, ranks: Sequence[int] = ()) -> None:
        self._ranks = ranks
        self.peak_mb = 0.0
        self.children: set[psutil.Process] = set()  # all that were seen, living or not
        self._pid = pid
        self._next_search = time.monotonic() + _SEARCH_EVERY_S

    def close(self) -> None:
        """End the children, which may have left the run's group."""
        for child in self.children:
            with suppress(psutil.Error):
                child.kill()

    def update(self) -> None:
        """Measure the memory, and raise `peak_mb` if it is higher.

        The run's own size is cheap to read. Finding and measuring its children is not, so that is
        done less often.
        """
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
        for pid in self._ranks:
            with suppress(psutil.Error):
                children |= {psutil.Process(pid), *_session_members(pid)}
        self.children |= children
        if children and (total := _total_mb(run, children)) > self.peak_mb:
            # Twice, as a child that is being started looks like a full copy of its parent.
            self.peak_mb = max(self.peak_mb, min(total, _total_mb(run, children)))


def _session_members(leader: int) -> list[psutil.Process]:
    """The other processes in the leader's session.

    They include a child whose own parent has ended, as after `command &` in a shell.
    """
    members = []
    if sys.platform != "win32":
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if pid != leader and os.getsid(pid) == leader:
                    members.append(psutil.Process(pid))
    return members


def _total_mb(run: psutil.Process, children: set[psutil.Process]) -> float:
    """The memory of a run and its children: the larger of two sums that count no page twice.

    The run's pages plus each child's private ones miss what only children share. Proportional
    sizes, which only Linux gives, miss part of what the run shares with the fork server.
    """
    parent, others = run.memory_full_info(), []
    for child in children:
        with suppress(psutil.Error):
            others.append(child.memory_full_info())
    private = parent.rss + sum(other.uss for other in others)
    proportional = sum(getattr(info, "pss", 0) for info in (parent, *others))
    return max(private, proportional) / 2**20


def _limit_mb(limits: Limits) -> float:
    return 1024 * limits.memory_gb if limits.memory_gb else psutil.virtual_memory().total / 2**20


def _watch(
    worker: _Worker,
    memory: MemoryWatch,
    limits: Limits,
    receive: Callable[[str, Any], None],
    reason_to_end: Callable[[], str | None],
    fault_of_others: Callable[[], Row | None] = lambda: None,
) -> Row:
    """Wait for the worker's outcome, or return one as soon as the run has to be ended.

    The caller ends the process.
    """

    def ended(status: str, error: str) -> Row:
        return {"status": status, "error": error, "peak_rss_mb": memory.peak_mb or None}

    limit_mb, fault_since = _limit_mb(limits), math.inf
    while not (outcome := worker.outcome(memory, limits, receive)):
        memory.update()
        peak_mb = memory.peak_mb
        if peak_mb > limit_mb:
            return ended("oom", f"passed the memory limit of {limit_mb / 1024:g} GB")
        if peak_mb > 4 * _RESERVE_MB and psutil.virtual_memory().available < _RESERVE_MB * 2**20:
            return ended("oom", f"the machine ran out of memory with the run at {peak_mb:.0f} MB")
        if reason := reason_to_end():
            return ended("timeout", reason)
        if fault := fault_of_others():  # rank 0 may be about to report the same, or its cause
            fault_since = min(fault_since, time.monotonic())
            if time.monotonic() > fault_since + _GRACE_S:
                return fault
    return outcome


def _oom_message(victim: str) -> str:
    allowed = machine_bytes() / 2**30
    return f"the system killed {victim} for want of memory; this machine allows {allowed:.1f} GB"
