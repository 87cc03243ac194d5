"""One run, described so that another process or machine can carry it out."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bench.config.settings import Settings
from bench.results.saved_files import is_saved
from bench.version import VERSION

Row = dict[str, Any]
# What the seeds of one method and its settings have in common, on any machine.
SERIES_COLUMNS = ("dataset", "fingerprint", "method", "params", "code", "sweep")


def join_code(harness: str, method: str, model: str | None) -> str:
    """The `code` column, from the hashes of the harness, the method and a plug-in's model."""
    return f"{VERSION}-{harness}-{method}" + (f"+{model}" if model else "")


def split_code(code: str) -> tuple[str, str, str]:
    """The harness's version and hash, the method's hash, and the model's if it has one."""
    harness, _, sources = code.rpartition("-")
    method, _, model = sources.partition("+")
    return harness, method, model


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class Placement:
    """Where a run happens. `cores` pins it when runs share a machine.

    `concurrent_runs` is None where others' jobs may share it.
    """

    device: str
    threads: int
    cores: tuple[int, ...] | None = None
    concurrent_runs: int | None = 1


@dataclass(frozen=True)
class Limits:
    timeout_s: float | None = None
    memory_gb: float | None = None


@dataclass(frozen=True)
class RunSpec:
    """`columns` holds what is known of the run's row before it starts.

    `origin` and `model_origin` say where its method and a plug-in's model are loaded from. A
    `blind` run's test score never leaves its process. With `save_in` it keeps its best epoch there.
    """

    dataset_folder: Path
    origin: str
    settings: Settings
    params: dict[str, Any]
    columns: Row
    blind: bool = False
    model_origin: str | None = None
    save_in: Path | None = None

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
        identity = [self.columns[key] for key in (*SERIES_COLUMNS, "seed")]
        identity += [placement.device.partition(":")[0], placement.threads, hardware]
        identity += [placement.concurrent_runs]
        # The prefix keeps a spreadsheet from reading the id as a number.
        return "r" + hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:15]


@dataclass(frozen=True)
class Record:
    """A finished run: its row of runs.csv and its rows of epochs.csv.

    An `adopted` one was found in the CSVs, and made elsewhere.
    """

    run: Row
    epochs: list[Row]
    limits: Limits = Limits()
    wall_s: float = 0.0
    adopted: bool = False


@dataclass(frozen=True)
class RunPolicy:
    """A command's limits, and which stored runs it accepts."""

    limits: Limits = Limits()
    force: bool = False
    started_at: str = field(default_factory=now)

    def accept(self, record: Record, spec: RunSpec) -> bool:
        """Whether a stored run stands in for `spec`.

        A crash is tried again, and so is a timeout or a lack of memory once its limit is raised.
        """
        status, folder = record.run["status"], spec.save_in and spec.save_in / record.run["run_id"]
        if status == "ok" and folder and not is_saved(folder, spec.dataset_folder):
            return False
        if not record.adopted and record.run["finished_at"] >= self.started_at:
            return True  # another command has just done it
        if self.force:
            return False
        if status == "timeout":
            return _no_more(self.limits.timeout_s, record.limits.timeout_s)
        if status == "oom":
            return _no_more(self.limits.memory_gb, record.limits.memory_gb)
        return status != "failed"


def _no_more(limit: float | None, earlier: float | None) -> bool:
    return limit is not None and earlier is not None and limit <= earlier
