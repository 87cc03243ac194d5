"""One run, described so that another process or machine can carry it out."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.config.settings import Settings

Row = dict[str, Any]


@dataclass(frozen=True)
class Placement:
    """Where a run happens. `cores` pins it when runs share a machine."""

    device: str
    threads: int
    cores: tuple[int, ...] | None = None
    concurrent_runs: int = 1


@dataclass(frozen=True)
class Limits:
    timeout_s: float | None = None
    memory_gb: float | None = None


@dataclass(frozen=True)
class RunSpec:
    """`columns` holds what is known of the run's row before it starts."""

    dataset_folder: Path
    origin: str
    settings: Settings
    params: dict[str, Any]
    columns: Row

    @property
    def method(self) -> str:
        return self.columns["method"]

    @property
    def seed(self) -> int:
        return self.columns["seed"]

    def with_columns(self, **columns: Any) -> "RunSpec":
        return replace(self, columns=self.columns | columns)

    def run_id(self, placement: Placement, hardware: str) -> str:
        """Covers all that could change the result, so a stored run with this id need not repeat."""
        keys = ("dataset", "fingerprint", "method", "params", "code", "sweep", "seed")
        identity = [self.columns[key] for key in keys]
        identity += [placement.device.partition(":")[0], placement.threads, hardware]
        identity += [placement.concurrent_runs]
        # The prefix keeps a spreadsheet from reading the id as a number.
        return "r" + hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:15]


@dataclass(frozen=True)
class Record:
    """A finished run: its row of runs.csv and its rows of epochs.csv."""

    run: Row
    epochs: list[Row]
