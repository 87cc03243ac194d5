"""Executing a plan as a Slurm job array. Each job stores its run as a local command would."""

import re
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import Any

from pydantic import ConfigDict, Field, field_validator

from bench.config.settings import Params
from bench.errors import BadInput, shorten, unknown
from bench.results.schema import RUN_COLUMNS
from bench.runs.campaign import execute
from bench.runs.files import make_folder, write_atomically
from bench.runs.progress import Reporter
from bench.runs.spec import Placement, Record, Row, RunPolicy, RunSpec
from bench.runs.store import Store

_POLL_S = 5
_MAX_ARRAY = 1000  # what Slurm allows unless it is told otherwise
# After a line break in a `#SBATCH` line, the rest of the text would be a command.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_CONTROL_FAULT = "a job script cannot hold a line break or another control character"


class SlurmOptions(Params):
    """The `slurm:` section of a configuration. What is None is left to the cluster."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    partition: str | None = None
    account: str | None = None
    constraint: str | None = None
    time: str = Field(default="60", pattern=r"^(\d+-)?\d+(:\d+){0,2}$")
    gpus: int | None = Field(default=None, ge=0, le=1)
    cpus: int | None = Field(default=None, ge=1)
    memory_gb: int | None = Field(default=None, ge=1)
    parallel: int = Field(default=64, ge=1)
    exclusive: bool = False

    @field_validator("*")
    @classmethod
    def _refuse_control_characters(cls, value: Any) -> Any:
        if isinstance(value, str) and _CONTROL.search(value):
            raise ValueError(_CONTROL_FAULT)
        return value


@dataclass(frozen=True)
class Cluster:
    options: SlurmOptions
    placement: Placement

    @classmethod
    def configure(cls, options: SlurmOptions, device: str, threads: int | None) -> "Cluster":
        """Asks nothing of this machine's hardware, as a login node need not be like the others."""
        if device not in ("auto", "cpu", "cuda", "cuda:0"):
            raise unknown("device for Slurm", device, ["auto", "cpu", "cuda"])
        options = options.with_defaults(gpus=int(device.startswith("cuda")), cpus=threads or 4)
        if device != "auto" and bool(options.gpus) == (device == "cpu"):
            raise BadInput(f"--device {device} contradicts slurm.gpus={options.gpus}")
        assert options.cpus is not None
        threads = threads or options.cpus
        if threads > options.cpus:
            raise BadInput(f"--threads {threads} is more than slurm.cpus={options.cpus}")
        if find_spec("submitit") is None:
            raise BadInput("--executor slurm needs submitit: pip install 'yoso-bench[slurm]'")
        if which("sbatch") is None:
            raise BadInput("--executor slurm needs sbatch, and it is not on the PATH")
        alone = 1 if options.exclusive else None
        return cls(options, Placement("cuda:0" if options.gpus else "cpu", threads, None, alone))

    def execute(
        self, specs: Sequence[RunSpec], store: Store, policy: RunPolicy, reporter: Reporter
    ) -> list[Row]:
        folder = store.folder.resolve()
        for name in filter(_CONTROL.search, folder.parts):
            raise BadInput(f"the path of --out has '{shorten(name)}', and {_CONTROL_FAULT}")
        make_folder(folder / "slurm" / "receipts")
        site = f"{self.options.partition} {self.options.constraint}"
        orders = [_Order(spec, folder, self.placement, policy, site) for spec in specs]
        rows: dict[int, Row] = {}
        for index, order in enumerate(orders):
            if record := order.result(store):
                rows[index] = record.run
                reporter.finished(record.run, stored=True)

        missing = [index for index in range(len(orders)) if index not in rows]
        jobs: dict[int, Any] = {}
        try:
            for start in range(0, len(missing), _MAX_ARRAY):
                chunk = missing[start : start + _MAX_ARRAY]
                submitted = self._submit([orders[index] for index in chunk], folder, reporter)
                jobs.update(zip(chunk, submitted, strict=True))
            while jobs:
                time.sleep(_POLL_S)
                queued = _queued_jobs()  # before the results, or one could land in between
                for index, job in list(jobs.items()):
                    record = orders[index].result(store)
                    if record or (queued is not None and job.job_id not in queued):
                        rows[index] = record.run if record else _unfinished(specs[index], job)
                        kept = store.records.is_failed_repeat(rows[index])
                        reporter.finished(rows[index], failed_repeat=kept)
                        del jobs[index]
        finally:
            if jobs:
                subprocess.run(["scancel", *(job.job_id for job in jobs.values())], check=False)
        return [rows[index] for index in range(len(specs))]

    def _submit(self, orders: list["_Order"], folder: Path, reporter: Reporter) -> list[Any]:
        import submitit

        options = self.options
        executor = submitit.SlurmExecutor(folder / "slurm", max_num_timeout=0)
        parameters = {
            "job_name": "yoso-bench",
            "partition": options.partition,
            "account": options.account,
            "constraint": options.constraint,
            "time": options.time,
            "gres": "gpu:1" if options.gpus else None,
            "cpus_per_task": options.cpus,
            "mem": f"{options.memory_gb}G" if options.memory_gb else None,
            "exclusive": options.exclusive or None,
            "array_parallelism": options.parallel,
            # Slurm 22.05's srun does not inherit it from sbatch.
            "srun_args": [f"--cpus-per-task={options.cpus}"],
        }
        executor.update_parameters(**{k: v for k, v in parameters.items() if v is not None})
        try:
            jobs = executor.submit_array(orders)
        except submitit.core.utils.FailedJobError as error:
            raise BadInput(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None
        array = jobs[0].job_id.partition("_")[0]
        reporter.say(f"submitted {len(jobs)} runs as Slurm job {array}")
        return jobs


@dataclass(frozen=True)
class _Order:
    """One job. A run's id names the node's hardware, so the job leaves a receipt that gives it."""

    spec: RunSpec
    folder: Path
    placement: Placement
    policy: RunPolicy
    site: str

    @property
    def _receipt(self) -> Path:
        return self.folder / "slurm" / "receipts" / self.spec.run_id(self.placement, self.site)

    def result(self, store: Store) -> Record | None:
        run_id = self._receipt.read_text(errors="replace") if self._receipt.exists() else ""
        return store.records.accepted(run_id, self.spec, self.policy)

    def __call__(self) -> None:
        # submitit would outlive scancel, and give up at its warning well before the time limit.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        store = Store(self.folder)
        (row,) = execute([self.spec], store, [self.placement], self.policy, Reporter(1))
        with store.records.lock(self._receipt.name):
            write_atomically(self._receipt, row["run_id"])


def _queued_jobs() -> set[str] | None:
    """None if the controller does not answer. squeue, as not every cluster keeps accounts."""
    # Without --all, jobs in a hidden partition are left out.
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    answer = subprocess.run(command, capture_output=True, text=True)
    return set(answer.stdout.split()) if answer.returncode == 0 else None


def _unfinished(spec: RunSpec, job: Any) -> Row:
    """Not stored, as it says nothing of the method. The same command submits it again."""
    error = f"Slurm job {job.job_id} ended without a result; see {job.paths.stderr}"
    return dict.fromkeys(RUN_COLUMNS) | spec.columns | {"status": "failed", "error": error}
