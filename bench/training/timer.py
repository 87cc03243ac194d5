"""The one timer."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

TRAINING_PHASES = ("prepare", "sampling", "mem2gpu", "compute")


class Timer:
    """Phases that never nest, with the device synchronised at each boundary.

        with timer("sampling"):
            ...

    `eval` and `idle` are off the clock. So is compilation, wherever it happens, inside
    `ignoring_compilation`. Wall time that no phase claims is `other_s`.
    """

    def __init__(
        self, synchronize: Callable[[], None], clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self._synchronize, self._clock = synchronize, clock
        self._seconds = dict.fromkeys((*TRAINING_PHASES, "eval", "idle", "other"), 0.0)
        self._phase = "other"
        synchronize()
        self._since = clock()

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
        now, previous = self._clock(), self._phase
        self._seconds[previous] += now - self._since
        self._phase, self._since = phase, now
        return previous

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Off the clock, inside any phase. What the device was given still counts in that phase."""
        self._synchronize()
        interrupted = self._switch("idle")
        try:
            yield
        finally:
            self._switch(interrupted)

    @contextmanager
    def ignoring_compilation(self) -> Iterator[None]:
        """numba holds one lock to compile or load any kernel, a user's included."""
        with event.install_listener("numba:compiler_lock", _Pause(self._switch)):
            yield

    @property
    def total_s(self) -> float:
        """The training clock, without a phase that is still open."""
        return sum(self._seconds[phase] for phase in TRAINING_PHASES)

    def columns(self) -> dict[str, float]:
        seconds = {f"{phase}_s": value for phase, value in self._seconds.items() if phase != "idle"}
        return seconds | {"total_s": self.total_s}


class _Pause(event.Listener):
    def __init__(self, switch: Callable[[str], str]) -> None:
        self._switch = switch
        self._interrupted: list[str] = []

    def on_start(self, _: Any) -> None:
        self._interrupted.append(self._switch("idle"))

    def on_end(self, _: Any) -> None:
        self._switch(self._interrupted.pop())
