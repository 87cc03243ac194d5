"""The one timer."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

TRAINING_PHASES = ("prepare", "sampling", "mem2gpu", "compute", "comm")


class Timer:
    """Charges wall time to phases that never nest, and synchronises the device between them.

        with timer("sampling"):
            ...

    `eval` and `idle` are off the clock. So is compilation, wherever it happens, inside
    `ignoring_compilation`. Wall time that no phase claims is `other_s`. Workers time themselves
    by `now`, and the trainer waits for them in the phase `wait`.
    """

    def __init__(
        self, synchronize: Callable[[], None], clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self._synchronize, self._clock = synchronize, _StoppingClock(clock)
        self._seconds = dict.fromkeys((*TRAINING_PHASES, "wait", "eval", "idle", "other"), 0.0)
        self._overlapped = dict.fromkeys(TRAINING_PHASES, 0.0)
        self._trainer, self._worker = threading.get_ident(), threading.local()
        self._phase = "other"
        synchronize()
        self._since = self.now()

    def now(self) -> float:
        return self._clock.read() - getattr(self._worker, "paused_s", 0.0)

    def add_overlapped(self, **seconds: float) -> None:
        for phase, busy in seconds.items():
            self._overlapped[phase] += busy

    def __call__(self, phase: str) -> "Timer":
        if self._phase != "other":
            raise RuntimeError(f"phase {phase!r} cannot start inside {self._phase!r}")
        self._switch(phase)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._synchronize()
        self._switch("other")

    def _switch(self, phase: str) -> str:
        now, previous = self.now(), self._phase
        self._seconds[previous] += now - self._since
        self._phase, self._since = phase, now
        return previous

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock inside any phase. Work that the device has queued still counts in it."""
        if threading.get_ident() != self._trainer:  # the trainer's clock has to run on
            start = self.now()
            yield
            self._worker.paused_s = self._clock.read() - start
            return
        self._synchronize()
        interrupted = self._switch("idle")
        try:
            yield
        finally:
            self._switch(interrupted)

    @contextmanager
    def charging(self, phase: str) -> Iterator[bool]:
        """Charge the time inside to `phase`, and yield whether the clock is then on that phase.

        It interrupts only preparation and computation. Any other phase keeps its time.
        """
        if self._phase not in ("prepare", "compute"):
            yield self._phase == phase
            return
        self._synchronize()
        interrupted = self._switch(phase)
        try:
            yield True
            self._synchronize()
        finally:
            self._switch(interrupted)

    @contextmanager
    def ignoring_compilation(self) -> Iterator[None]:
        """Stop the clock whenever numba compiles or loads a kernel, a user's included."""
        with event.install_listener("numba:compiler_lock", self._clock):
            yield

    def columns(self) -> dict[str, float]:
        """The time columns of a row. A phase that is still open is not counted."""
        spent = self._seconds
        busy = {f"{phase}_s": spent[phase] + self._overlapped[phase] for phase in TRAINING_PHASES}
        wait = spent["sampling"] + spent["mem2gpu"] + spent["wait"]
        return busy | {
            "total_s": sum(busy.values()),
            "wall_s": spent["prepare"] + wait + spent["compute"] + spent["comm"] + spent["other"],
            "wait_s": wait,
            "other_s": spent["other"],
            "eval_s": spent["eval"],
        }


class _StoppingClock(event.Listener):
    """A clock that stands still while any thread holds numba's compiler lock."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._compiling, self._stopped_at, self._lost = 0, 0.0, 0.0

    def read(self) -> float:
        with self._lock:
            return (self._stopped_at if self._compiling else self._clock()) - self._lost

    def on_start(self, _: Any) -> None:
        with self._lock:
            self._stopped_at = self._stopped_at if self._compiling else self._clock()
            self._compiling += 1

    def on_end(self, _: Any) -> None:
        with self._lock:
            self._compiling -= 1
            self._lost += 0 if self._compiling else self._clock() - self._stopped_at
