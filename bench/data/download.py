"""Fetching one file, with a progress bar."""

from pathlib import Path

import pooch
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn

from bench.data.cards import Download
from bench.errors import BadInput, describe

_CHUNK_BYTES = 1 << 20
_TIMEOUT_S = 60


class _Bar:
    """What pooch asks of a progress bar. A log gets a line for each tenth of a large file."""

    def __init__(self, progress: Progress, name: str) -> None:
        self.total = 0
        self._progress, self._name, self._done = progress, name, 0
        self._task = progress.add_task(name, total=None)

    def update(self, size: int) -> None:
        before, self._done = self._done, self._done + size
        self._progress.update(self._task, completed=self._done, total=self.total or None)
        if self._progress.console.is_terminal or not 10 * _CHUNK_BYTES < self.total > before:
            return
        tenths = min(10, 10 * self._done // self.total)
        if tenths > 10 * before // self.total:
            self._progress.console.print(f"{self._name}: {tenths}0% of {self.total / 1e6:,.0f} MB")

    def reset(self) -> None:
        """pooch resets and refills the bar at the end, when there is nothing more to show."""

    close = reset


def download(source: Download, target: Path) -> None:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    console.print(f"downloading {source.url}")
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn(), TransferSpeedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        bar = _Bar(progress, source.file)
        fetch = pooch.HTTPDownloader(bar, chunk_size=_CHUNK_BYTES, timeout=_TIMEOUT_S)
        try:
            fetch(source.url, str(target), None)
        except OSError as error:  # which requests' errors are
            raise BadInput(f"the download of {source.file} failed ({describe(error)})") from None
    if source.sha256 and source.sha256 != pooch.file_hash(str(target)):
        raise BadInput(f"the download of {source.file} is corrupt: its SHA-256 is not the card's")
