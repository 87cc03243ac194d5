"""Progress messages: a live line on a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn

from bench.results.files import encodable
from bench.results.schema import clock_of
from bench.results.warnings import run_warnings
from bench.runs.spec import Row, RunSpec
from bench.runs.supervisor import RunSoFar

_LOG_EVERY_S = 15


def say(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    """The text with spaces in place of control characters and other unprintable ones."""
    return "".join(c if c.isprintable() else " " for c in encodable(text))


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 0):.{0 if seconds >= 10 else 1}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def outcome_of(run: Row) -> str:
    """One line on how a run ended, with its best score even if it was cut off."""
    if run["status"] == "ok":
        seconds = f"{run[clock_of(run)]:.2f} s"
        if run["time_to_target_s"] is not None:
            seconds += f", at the target after {run['time_to_target_s']:.2f} s"
        text = f"valid {run['valid_score']:.3f}, {run['epochs']} epochs, {seconds}"
        return "; ".join([text, *run_warnings(run["warnings"])])
    text = f"{run['status']}: {run['error']}"
    if run["valid_score"] is not None:
        text += f"; it had valid {run['valid_score']:.3f} after {run['time_to_best_s']:.2f} s"
    return text


class Reporter:
    """Prints messages and the state of the runs in progress to stderr.

    `end` is the time of `time.monotonic` by which the command will be over, if that is known.
    """

    def __init__(self, quiet: bool = False) -> None:
        self.end: float | None = None
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False
        )
        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False)
        # Redrawing takes a core from the run that is being timed, so it is rare.
        self.live = Progress(*columns, console=self._console, refresh_per_second=2, transient=True)
        self.live.disable = not self._console.is_terminal

    def say(self, text: str, with_time: bool = False) -> None:
        if with_time:
            text = self._with_time_left(text)
        self._console.print(_printable(text), soft_wrap=True)

    def _with_time_left(self, text: str) -> str:
        return f"{text} [up to {duration(self.end - time.monotonic())} left]" if self.end else text

    @contextmanager
    def running(self, spec: RunSpec) -> Iterator[Callable[[RunSoFar], None]]:
        """Show a line for the run while it lasts. Yields the function that updates the line."""
        bar, logged = self.live.add_task(""), time.monotonic()

        def show(run: RunSoFar) -> None:
            nonlocal logged
            phase = "compiling" if run.compiling_since else run.phase
            text = f"{spec.name}: {phase}, {duration(run.wall_s)}"
            if run.validations:
                text += f", best valid {max(row['valid_score'] for row in run.validations):.3f}"
            self.live.update(bar, description=self._with_time_left(text))
            if not self._console.is_terminal and time.monotonic() > logged + _LOG_EVERY_S:
                logged = time.monotonic()
                self.say(f"  {text}", with_time=True)

        try:
            yield show
        finally:
            self.live.remove_task(bar)
