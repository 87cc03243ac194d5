"""Executing a plan as a Slurm job array. Each job stores its run as a local command would."""

import re
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import Any, Protocol

from pydantic import ConfigDict, Field, field_validator

from bench.config.settings import Params
from bench.errors import BadInput, install_command, shorten, unknown
from bench.results.schema import RUN_COLUMNS
from bench.runs.campaign import execute
from bench.runs.files import make_folder, write_atomically
from bench.runs.progress import Reporter
from bench.runs.spec import Placement, Record, Row, RunPolicy, RunSpec
from bench.runs.store import Store

_POLL_S = 5
_MAX_ARRAY = 1000  # what Slurm allows unless it is told otherwise
_TIME = r"^(\d+-)?\d+(:\d+){0,2}$"
# After a line break in a `#SBATCH` line, the rest of the text would be a command.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_CONTROL_FAULT = "a job script cannot hold a line break or another control character"


class SlurmOptions(Params):
    """The `slurm:` section of a configuration. What is None is left to the cluster."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    partition: str | None = None
    account: str | None = None
    constraint: str | None = None
    time: str = Field(default="60", pattern=_TIME)
    tune_time: str | None = Field(default=None, pattern=_TIME)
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


class Search(Protocol):
    """Work that a job can do, and that leaves a trace on the shared file system when it ends."""

    @property
    def has_ended(self) -> bool: ...

    def __call__(self) -> None: ...


@dataclass(frozen=True)
class Cluster:
    options: SlurmOptions
    placement: Placement
    _jobs: dict[Path, Any] = field(default_factory=dict)  # those not yet collected, by id_file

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
            raise BadInput(f"--executor slurm needs submitit: {install_command('submitit')}")
        if which("sbatch") is None:
            raise BadInput("--executor slurm needs sbatch, and it is not on the PATH")
        alone = 1 if options.exclusive else None
        return cls(options, Placement("cuda:0" if options.gpus else "cpu", threads, None, alone))

    def execute(
        self, specs: Sequence[RunSpec], store: Store, policy: RunPolicy, reporter: Reporter
    ) -> list[Row]:
        slurm_runs = [self._slurm_run(spec, store, policy) for spec in specs]
        rows: dict[int, Row] = {}

        def collect(index: int) -> bool:
            if record := slurm_runs[index].result(store):
                rows[index] = record.run
            return record is not None

        with self.submitted([(spec, store) for spec in specs], store.folder, policy, reporter):
            jobs = {
                i: job for i, run in enumerate(slurm_runs) if (job := self._jobs.get(run.id_file))
            }
            for index in range(len(slurm_runs)):
                if index not in jobs and collect(index):
                    reporter.finished(rows[index], stored=True)
            for index, has_result in _as_ended(jobs, collect):
                if not has_result:
                    rows[index] = _unfinished(specs[index], jobs[index])
                self._jobs.pop(slurm_runs[index].id_file, None)
                kept = store.records.is_failed_repeat(rows[index])
                reporter.finished(rows[index], failed_repeat=kept)
        return [rows[index] for index in range(len(specs))]

    def is_stored(self, spec: RunSpec, store: Store, policy: RunPolicy) -> bool:
        return self._slurm_run(spec, store, policy).result(store) is not None

    @contextmanager
    def submitted(
        self,
        runs: Sequence[tuple[RunSpec, Store]],
        out: Path,
        policy: RunPolicy,
        reporter: Reporter,
    ) -> Iterator[None]:
        """Queue the missing runs of several folders at once, for `execute` to collect.

        Those that it has not collected by the end are cancelled.
        """
        slurm_runs = {}
        for folder in {store.folder for _, store in runs}:
            make_folder(_logs(folder) / "receipts")
        for spec, store in runs:
            run = self._slurm_run(spec, store, policy)
            if run.id_file not in self._jobs and not run.result(store):
                slurm_runs[run.id_file] = run
        try:
            self._submit_all(slurm_runs, self._jobs, out, reporter, "runs", self.options.time)
            yield
        finally:
            _cancel([self._jobs.pop(id_file) for id_file in slurm_runs if id_file in self._jobs])

    def search(self, searches: Sequence[Search], out: Path, reporter: Reporter) -> dict[int, str]:
        """A job for each search of a tuning. Returns the error of each that did not end."""
        jobs: dict[int, Any] = {}
        limit, errors = self.options.tune_time or self.options.time, {}
        try:
            self._submit_all(dict(enumerate(searches)), jobs, out, reporter, "searches", limit)
            for index, has_ended in _as_ended(jobs, lambda index: searches[index].has_ended):
                job = jobs.pop(index)
                if not has_ended:
                    errors[index] = _without_result(job)
        finally:
            _cancel(jobs.values())
        return errors

    def _slurm_run(self, spec: RunSpec, store: Store, policy: RunPolicy) -> "_SlurmRun":
        site = f"{self.options.partition} {self.options.constraint}"
        return _SlurmRun(spec, store.folder.resolve(), self.placement, policy, site)

    def _submit_all(
        self,
        calls: Mapping[Any, Callable[[], None]],
        jobs: dict[Any, Any],
        out: Path,
        reporter: Reporter,
        what: str,
        limit: str,
    ) -> None:
        """Fills `jobs` array by array, so that the caller can cancel them if a later one fails."""
        keys = list(calls)
        for start in range(0, len(keys), _MAX_ARRAY):
            chunk = keys[start : start + _MAX_ARRAY]
            array = self._submit([_Job(calls[key]) for key in chunk], _logs(out), limit)
            jobs.update(zip(chunk, array, strict=True))
            name = array[0].job_id.partition("_")[0]
            reporter.say(f"submitted {len(array)} {what} as Slurm job {name}")

    def _submit(self, calls: list["_Job"], logs: Path, limit: str) -> list[Any]:
        import submitit

        options = self.options
        executor = submitit.SlurmExecutor(logs, max_num_timeout=0)
        parameters = {
            "job_name": "yoso-bench",
            "partition": options.partition,
            "account": options.account,
            "constraint": options.constraint,
            "time": limit,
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
            return executor.submit_array(calls)
        except submitit.core.utils.FailedJobError as error:
            raise BadInput(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None


@dataclass(frozen=True)
class _Job:
    call: Callable[[], None]

    def __call__(self) -> None:
        # submitit would outlive scancel, and give up at its warning well before the time limit.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        self.call()


@dataclass(frozen=True)
class _SlurmRun:
    """One run. Its id names the node's hardware, so the job writes it to `id_file`."""

    spec: RunSpec
    folder: Path
    placement: Placement
    policy: RunPolicy
    site: str

    @property
    def id_file(self) -> Path:
        return self.folder / "slurm" / "receipts" / self.spec.run_id(self.placement, self.site)

    def result(self, store: Store) -> Record | None:
        run_id = self.id_file.read_text(errors="replace") if self.id_file.exists() else ""
        return store.records.accepted(run_id, self.spec, self.policy)

    def __call__(self) -> None:
        store = Store(self.folder)
        (row,) = execute([self.spec], store, [self.placement], self.policy, Reporter(1))
        with store.records.lock(self.id_file.name):
            write_atomically(self.id_file, row["run_id"])


def _logs(out: Path) -> Path:
    folder = out.resolve()
    for name in filter(_CONTROL.search, folder.parts):
        raise BadInput(f"the path of --out has '{shorten(name)}', and {_CONTROL_FAULT}")
    return folder / "slurm"


def _as_ended(
    jobs: Mapping[int, Any], is_done: Callable[[int], bool]
) -> Iterator[tuple[int, bool]]:
    """Each job's key once it is done or has left the queue, and whether it is done."""
    waiting = dict(jobs)
    while waiting:
        queued = _queued_jobs()  # before the results, or one could land in between
        for key, job in list(waiting.items()):
            if (done := is_done(key)) or (queued is not None and job.job_id not in queued):
                del waiting[key]
                yield key, done
        if waiting:
            time.sleep(_POLL_S)


def _cancel(jobs: Collection[Any]) -> None:
    if jobs:
        subprocess.run(["scancel", *(job.job_id for job in jobs)], check=False)


def _queued_jobs() -> set[str] | None:
    """None if the controller does not answer. squeue, as not every cluster keeps accounts."""
    # Without --all, jobs in a hidden partition are left out.
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    answer = subprocess.run(command, capture_output=True, text=True)
    return set(answer.stdout.split()) if answer.returncode == 0 else None


def _unfinished(spec: RunSpec, job: Any) -> Row:
    """Not stored, as it says nothing of the method. The same command submits it again."""
    error = _without_result(job)
    return dict.fromkeys(RUN_COLUMNS) | spec.columns | {"status": "failed", "error": error}


def _without_result(job: Any) -> str:
    return (
        f"Slurm job {job.job_id} ended without a result; see {shlex.quote(str(job.paths.stderr))}"
    )
