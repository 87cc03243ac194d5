"""The memory that a run holds, together with the processes that it starts."""

import os
import sys
import time
from contextlib import suppress

import psutil

_SEARCH_EVERY_S = 0.2
_SEARCH_SHARE = 0.02  # of one core, as the search runs beside timed training


class MemoryWatch:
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
