"""Letting a run's idle threads spin while it has its cores to itself, and no longer.

An idle OpenMP thread spins for milliseconds before it sleeps. That saves a tenth of a run on a
quiet machine. Beside other work it holds the core that its own team is waiting for, and the run
takes many times as long. GNU OpenMP fixes that count when it loads, but it hardly spins while it
has more threads than the machine has cores. So a team of sleeping threads serves as the switch.
"""

import ctypes
import os
import threading
import time

from bench.training.cpu_meter import thread_waits

_EVERY_S = 0.05
# The share of an interval spent waiting for a core, above which spinning stops and under which it
# starts again.
_CROWDED, _FREE = 0.25, 0.05


def spin_only_when_alone() -> None:
    """Start the watcher, for the rest of this process. It needs Linux and GNU OpenMP."""
    if thread_waits() and hasattr(ctypes.CDLL(None), "GOMP_parallel"):
        threading.Thread(target=_watch, daemon=True).start()


def _watch() -> None:
    release: threading.Event | None = None
    waits = thread_waits()
    while True:
        time.sleep(_EVERY_S)
        before, waits = waits, thread_waits()
        share = sum(wait - before.get(id_, wait) for id_, wait in waits.items()) / _EVERY_S
        if release is None and share > _CROWDED:
            release = threading.Event()
            threading.Thread(target=_hold_a_team, args=[release], daemon=True).start()
        elif release is not None and share < _FREE:
            release.set()
            release = None


def _hold_a_team(release: threading.Event) -> None:
    """Keep a team of idle OpenMP threads alive until `release` is set.

    A team lasts as long as the thread that started it. Its one task is `getpid`.
    """
    library = ctypes.CDLL(None)
    library.GOMP_parallel(library.getpid, None, (os.cpu_count() or 1) + 1, 0)
    release.wait()
