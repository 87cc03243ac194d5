"""Live progress on the terminal, and a plain line per finished run in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from bench.results.cells import encodable
from bench.results.schema import clock_of
from bench.results.warnings import own_warnings
from bench.runs.spec import Row, RunSpec


def say(text: str) -> None:
    print(_shown(text), file=sys.stderr, flush=True)


def _shown(text: str) -> str:
    """An error or a name may hold characters that a terminal would obey."""
    return "".join(c if c.isprintable() else " " for c in encodable(text))


class Reporter:
    def __init__(self, total: int, quiet: bool = False) -> None:
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False
        )
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        # Redrawing takes a core from the run that is being timed, so it is rare.
        self.live = Progress(
            *columns,
            TimeElapsedColumn(),
            console=self._console,
            refresh_per_second=2,
            transient=True,
        )
        self._total, self._finished = total, 0
        self._overall = self.live.add_task("runs", total=total)

    def say(self, text: str) -> None:
        self._console.print(_shown(text), soft_wrap=True)

    @contextmanager
    def running(self, spec: RunSpec) -> Iterator[Callable[[Row], None]]:
        name = f"{spec.method} seed {spec.seed}"
        length = spec.settings.epochs if spec.settings.stopping in ("epochs", "patience") else None
        bar = self.live.add_task(f"{name}: starting", total=length)

        def on_epoch(row: Row) -> None:
            text = f"{name}: valid {row['valid_score']:.3f}"
            self.live.update(bar, completed=row["epoch"], description=text)

        try:
            yield on_epoch
        finally:
            self.live.remove_task(bar)

    def finished(self, run: Row, stored: bool = False, failed_repeat: bool = False) -> None:
        self._finished += 1
        self.live.advance(self._overall)
        outcome = f"{run['status']}: {run['error']}"
        if run["status"] == "ok":
            seconds = run[clock_of(run)]
            outcome = f"valid {run['valid_score']:.3f}, {run['epochs']} epochs, {seconds:.2f} s"
            outcome += "".join(f"; {warning}" for warning in own_warnings(run["warnings"]))
        place = f"[{self._finished}/{self._total}] {run['method']} seed {run['seed']}"
        remark = " (the finished run is kept)" if failed_repeat else " (stored)" * stored
        self.say(f"{place}: {outcome}{remark}")
