"""A run before it starts (`RunSpec`), after it ends (`Record`), and what identifies it."""

import hashlib
import json
import math
import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bench.config.settings import PER_METHOD, STOPPING_KEYS, Settings
from bench.results.files import encodable
from bench.results.groups import libraries_of
from bench.results.saved import is_saved
from bench.results.schema import ADDED_SETTINGS, clock_of
from bench.version import VERSION

Row = dict[str, Any]
# The prefix keeps a spreadsheet from reading the id as a number.
RUN_ID = re.compile(r"r[0-9a-f]{15}")
PRUNED = "pruned"  # the start of the error of a trial that its search ended
TIME_LIMIT = "passed the time limit"  # the start of the error of a run that met --timeout
_RULE_KEYS = (*STOPPING_KEYS, "stopping", "patience_scale", "validations", "max_steps")
_PIPELINE_KEYS = (
    *("pipeline", "workers", "sampler", "features", "cache_share", "precision", "world_size"),
)


def series_of(run: Row) -> tuple[Any, ...]:
    """The key that all seeds of one method with the same settings share, on any machine."""
    columns = ("dataset", "fingerprint", "method", "params", "code", "sweep")
    return *(run[key] for key in columns), *sorted(libraries_of(run["versions"]).items())


def panel_of(run: Row) -> tuple[Any, ...]:
    """The key of the runs that are compared: their problem and their shared settings."""
    settings = ADDED_SETTINGS | json.loads(run["params"] or "{}")
    varied = (*PER_METHOD, *(run["sweep"] or "").split(","))
    shared = {k: v for k, v in settings.items() if "." not in k and k not in varied}
    problem = tuple(run[key] for key in ("dataset", "fingerprint", "split", "protocol", "metric"))
    return problem, *sorted(shared.items())


def goal_of(run: Row) -> tuple[Any, ...]:
    """The key of the runs that share a target: a panel's, without stopping rule or pipeline."""
    problem, *shared = panel_of(run)
    return problem, *(item for item in shared if item[0] not in (*_RULE_KEYS, *_PIPELINE_KEYS))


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
    """The device and threads of a run. `cores` pins it when runs share a machine.

    `concurrent_runs` counts the command's runs on the machine at a time. It is None where other
    people's jobs may share the machine.
    """

    device: str
    threads: int
    cores: tuple[int, ...] | None = None
    concurrent_runs: int | None = 1


@dataclass(frozen=True)
class Limits:
    timeout_s: float | None = None
    memory_gb: float | None = None
    minutes: float | None = None  # for the whole command


@dataclass(frozen=True)
class RunSpec:
    """One run, described so that another process or machine can execute it.

    `columns` holds what is known of its row before it starts. `origin` and `model_origin` say where
    its method and a plug-in's model are loaded from. A `blind` run's test score never leaves its
    process. With `save_in`, its best epoch is kept in that folder.

    `seconds` is its share of the command's time, and `work` the cost of one evaluation. Its
    validation score is as noisy as the mean of `valid_size` right-or-wrong answers.
    """

    dataset_folder: Path
    origin: str
    settings: Settings
    params: dict[str, Any]
    columns: Row
    blind: bool = False
    model_origin: str | None = None
    save_in: Path | None = None
    seconds: float | None = None
    work: float = 0.0
    valid_size: int = 1
    model_uses_dgl: bool = False

    @property
    def allowed_s(self) -> float | None:
        """The seconds of training after which it is cut off: its share or its budget, if any."""
        return min(filter(None, [self.seconds, self.settings.budget]), default=None)

    @property
    def method(self) -> str:
        return self.columns["method"]

    @property
    def seed(self) -> int:
        return self.columns["seed"]

    @property
    def shared(self) -> dict[str, Any]:
        """The settings that a comparison holds equal, where they are not the defaults."""
        defaults = Settings().model_dump(mode="json", exclude={*PER_METHOD, "target"})
        defaults["direction"] = ADDED_SETTINGS["direction"]
        params = json.loads(self.columns["params"])
        return {key: params[key] for key in defaults if params[key] != defaults[key]}

    @property
    def name(self) -> str:
        return f"{self.method} seed {self.seed}"

    def with_columns(self, **columns: Any) -> "RunSpec":
        row = self.columns | columns
        return replace(self, columns=row | _storable_cells(row))

    def run_id(self, placement: Placement, hardware: str) -> str:
        """A hash of all that could change the result, so a stored run with this id is reused."""
        identity = [*series_of(self.columns), self.seed]
        identity += [placement.device.partition(":")[0], placement.threads, hardware]
        identity += [placement.concurrent_runs]
        return "r" + hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:15]


@dataclass(frozen=True)
class Record:
    """A run that has ended: its row of runs.csv and its rows of epochs.csv.

    An `adopted` one was made elsewhere, and found in the CSVs. A `replaced` one was superseded by
    the same run with another time limit. `wall_s` includes `compiling_s`, which is numba's time.
    """

    run: Row
    epochs: list[Row]
    limits: Limits = Limits()
    wall_s: float = 0.0
    adopted: bool = False
    replaced: bool = False
    compiling_s: float = 0.0

    def __post_init__(self) -> None:
        for row in (self.run, *self.epochs):
            row.update(_storable_cells(row))

    @property
    def finished(self) -> bool:
        return self.run["status"] == "ok"

    @property
    def is_complete(self) -> bool:
        """Whether its stopping rule ended it, so that more time would change nothing."""
        return self.finished and self.run["stop_reason"] != "budget"

    def stands_for(self, allowed_s: float | None) -> bool:
        """Whether the run would have gone the same way with `allowed_s` as its time limit."""
        is_within = self.is_complete and self.run[clock_of(self.run)] <= (allowed_s or math.inf)
        return is_within or self.run["allowed_s"] == allowed_s


@dataclass(frozen=True)
class RunPolicy:
    """A command's limits, and which stored runs it accepts."""

    limits: Limits = Limits()
    force: bool = False
    started_at: str = field(default_factory=now)

    def accept(self, record: Record, spec: RunSpec) -> bool:
        """Whether a stored record can be used instead of running `spec`.

        A crash is tried again, and so is a timeout or a lack of memory once its limit is raised.
        """
        status, folder = record.run["status"], spec.save_in and spec.save_in / record.run["run_id"]
        if status == "ok" and folder and not is_saved(folder, spec.dataset_folder):
            return False
        if status in ("ok", "timeout") and not record.stands_for(spec.allowed_s):
            return False
        if self.is_recent(record):
            return True
        if self.force:
            return False
        if status == "timeout":
            if (record.run["error"] or "").startswith(TIME_LIMIT):
                return _is_no_higher(self.limits.timeout_s, record.limits.timeout_s)
            return _is_no_higher(self.limits.minutes, record.limits.minutes)
        if status == "oom":
            return _is_no_higher(self.limits.memory_gb, record.limits.memory_gb)
        return status != "failed"

    def is_recent(self, record: Record) -> bool:
        """Whether the run ended after this command began, whichever command did it."""
        return not record.adopted and (record.run["finished_at"] or "") >= self.started_at


def _storable_cells(row: Row) -> Row:
    """Replacements for the cells that a file cannot hold.

    Text is made valid UTF-8, and a number that is not finite becomes None, as if not measured.
    """
    return {
        key: encodable(value) if isinstance(value, str) else None
        for key, value in row.items()
        if (isinstance(value, str) and not value.isascii())
        or (isinstance(value, float) and not math.isfinite(value))
    }


def _is_no_higher(limit: float | None, earlier: float | None) -> bool:
    """Whether both limits are set, and `limit` is no higher than the earlier one."""
    return limit is not None and earlier is not None and limit <= earlier
