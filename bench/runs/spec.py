"""One run, described so that another process or machine can execute it."""

import hashlib
import json
import math
import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bench.config.settings import Settings
from bench.results.cells import encodable
from bench.results.libraries import libraries_of
from bench.results.saved_files import is_saved
from bench.version import VERSION

Row = dict[str, Any]
# The prefix keeps a spreadsheet from reading the id as a number.
RUN_ID = re.compile(r"r[0-9a-f]{15}")


def series_of(run: Row) -> tuple[Any, ...]:
    """What the seeds of one method and its settings have in common, on any machine."""
    columns = ("dataset", "fingerprint", "method", "params", "code", "sweep")
    return *(run[key] for key in columns), *sorted(libraries_of(run["versions"]).items())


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
        return replace(self, columns=_storable(self.columns | columns))

    def run_id(self, placement: Placement, hardware: str) -> str:
        """Covers all that could change the result, so a stored run with this id need not repeat."""
        identity = [*series_of(self.columns), self.seed]
        identity += [placement.device.partition(":")[0], placement.threads, hardware]
        identity += [placement.concurrent_runs]
        return "r" + hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:15]


@dataclass(frozen=True)
class Record:
    """A run that has ended: its row of runs.csv and its rows of epochs.csv.

    An `adopted` one was found in the CSVs, and made elsewhere.
    """

    run: Row
    epochs: list[Row]
    limits: Limits = Limits()
    wall_s: float = 0.0
    adopted: bool = False

    def __post_init__(self) -> None:
        for row in (self.run, *self.epochs):
            row.update(_storable(row))

    @property
    def finished(self) -> bool:
        return self.run["status"] == "ok"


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
        if self.is_recent(record):
            return True
        if self.force:
            return False
        if status == "timeout":
            return _no_more(self.limits.timeout_s, record.limits.timeout_s)
        if status == "oom":
            return _no_more(self.limits.memory_gb, record.limits.memory_gb)
        return status != "failed"

    def is_recent(self, record: Record) -> bool:
        """Whether a job of this command, or another command, has just done the run."""
        return not record.adopted and (record.run["finished_at"] or "") >= self.started_at


def _storable(row: Row) -> Row:
    """With text that a file and a frame can hold. A number that is not finite was not measured."""
    texts = {k: encodable(v) for k, v in row.items() if isinstance(v, str) and not v.isascii()}
    return (
        row
        | texts
        | {k: None for k, v in row.items() if isinstance(v, float) and not math.isfinite(v)}
    )


def _no_more(limit: float | None, earlier: float | None) -> bool:
    return limit is not None and earlier is not None and limit <= earlier
