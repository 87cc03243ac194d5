"""One run, described so that another process or machine can execute it."""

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
PRUNED = "pruned"  # starts the error of a trial that its search ended
TIME_LIMIT = "passed the time limit"  # and this, that of a run that met --timeout
RULE_KEYS = (*STOPPING_KEYS, "stopping", "patience_scale", "validations", "max_steps")
_PIPELINE_KEYS = (
    *("pipeline", "workers", "sampler", "features", "cache_share", "precision", "world_size"),
)


def series_of(run: Row) -> tuple[Any, ...]:
    """What the seeds of one method and its settings have in common, on any machine."""
    columns = ("dataset", "fingerprint", "method", "params", "code", "sweep")
    return *(run[key] for key in columns), *sorted(libraries_of(run["versions"]).items())


def panel_of(run: Row) -> tuple[Any, ...]:
    """What the runs that are compared have in common: the problem and the shared settings."""
    settings = ADDED_SETTINGS | json.loads(run["params"] or "{}")
    own = (*PER_METHOD, *(run["sweep"] or "").split(","))
    shared = {key: value for key, value in settings.items() if "." not in key and key not in own}
    problem = tuple(run[key] for key in ("dataset", "fingerprint", "split", "protocol", "metric"))
    return problem, *sorted(shared.items())


def goal_of(run: Row) -> tuple[Any, ...]:
    """What the runs that share a target have in common: a panel, whatever its rule and pipeline."""
    problem, *shared = panel_of(run)
    return problem, *(item for item in shared if item[0] not in (*RULE_KEYS, *_PIPELINE_KEYS))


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
    minutes: float | None = None  # for the whole command


@dataclass(frozen=True)
class RunSpec:
    """`columns` holds what is known of the run's row before it starts.

    `origin` and `model_origin` say where its method and a plug-in's model are loaded from. A
    `blind` run's test score never leaves its process. With `save_in` it keeps its best epoch there.
    `seconds` is its share of the command's time, `work` that of one evaluation, and
    `valid_size` the number of answers that its score is as sure as.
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
        """The time on its clock at which it is cut off."""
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
        return replace(self, columns=(row := self.columns | columns) | _mended(row))

    def run_id(self, placement: Placement, hardware: str) -> str:
        """Covers all that could change the result, so a stored run with this id need not repeat."""
        identity = [*series_of(self.columns), self.seed]
        identity += [placement.device.partition(":")[0], placement.threads, hardware]
        identity += [placement.concurrent_runs]
        return "r" + hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:15]


@dataclass(frozen=True)
class Record:
    """A run that has ended: its row of runs.csv and its rows of epochs.csv.

    An `adopted` one was found in the CSVs, and made elsewhere. A `replaced` one gave way to the
    same run with other seconds. `wall_s` includes `compiling_s`, which is numba's time.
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
            row.update(_mended(row))

    @property
    def finished(self) -> bool:
        return self.run["status"] == "ok"

    @property
    def is_complete(self) -> bool:
        """Whether its stopping rule ended it, so that more time would change nothing."""
        return self.finished and self.run["stop_reason"] != "budget"

    def stands_for(self, allowed_s: float | None) -> bool:
        """Whether the run would have gone the same way with those seconds."""
        is_within = self.is_complete and self.run[clock_of(self.run)] <= (allowed_s or math.inf)
        return is_within or self.run["allowed_s"] == allowed_s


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
        if status in ("ok", "timeout") and not record.stands_for(spec.allowed_s):
            return False
        if self.is_recent(record):
            return True
        if self.force:
            return False
        if status == "timeout":
            if (record.run["error"] or "").startswith(TIME_LIMIT):
                return _no_more(self.limits.timeout_s, record.limits.timeout_s)
            return _no_more(self.limits.minutes, record.limits.minutes)
        if status == "oom":
            return _no_more(self.limits.memory_gb, record.limits.memory_gb)
        return status != "failed"

    def is_recent(self, record: Record) -> bool:
        """Whether a job of this command, or another command, has just done the run."""
        return not record.adopted and (record.run["finished_at"] or "") >= self.started_at


def _mended(row: Row) -> Row:
    """New cells for those that a file cannot hold. A number that is not finite was not measured."""
    return {
        key: encodable(value) if isinstance(value, str) else None
        for key, value in row.items()
        if (isinstance(value, str) and not value.isascii())
        or (isinstance(value, float) and not math.isfinite(value))
    }


def _no_more(limit: float | None, earlier: float | None) -> bool:
    return limit is not None and earlier is not None and limit <= earlier
