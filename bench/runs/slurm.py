"""Slurm's options, and doing tasks as a job array."""

import re
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import Any, Protocol

from pydantic import ConfigDict, Field, field_validator

from bench.config.settings import Params
from bench.errors import BadInput, install_command, shorten, unknown
from bench.runs.spec import Placement

_POLL_S = 5
_MAX_ARRAY = 1000  # what Slurm allows unless it is told otherwise
_TIME = r"^(\d+-)?\d+(:\d+){0,2}$"
# After a line break in a `#SBATCH` line, the rest of the text would be a command.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_CONTROL_FAULT = "a job script cannot hold a line break or another control character"


class SlurmOptions(Params):
    """The `slurm:` section of a configuration, or `--set slurm.KEY=VALUE`.

    What is left out is the cluster's to choose.

    Attributes:
        partition, account, constraint, qos, wckey: As for `sbatch`.
        gpu_type: Such as `a100`.
        time: The limit for each run, as `sbatch` reads it.
        tune_time: The limit for each method's whole search in a study. By default `time`.
        gpus: For each job, on one node. By default 0, or 1 with `--device cuda`.
        cpus: For each job, and so its threads. By default `--threads`, or 4.
        memory_gb: The memory to ask for.
        parallel: The most jobs that run at once.
        exclusive: Take the whole node, so that no other job disturbs the times.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    partition: str | None = None
    account: str | None = None
    constraint: str | None = None
    qos: str | None = None
    wckey: str | None = None
    gpu_type: str | None = Field(default=None, pattern=r"^[\w.+-]+$")
    time: str = Field(default="60", pattern=_TIME)
    tune_time: str | None = Field(default=None, pattern=_TIME)
    gpus: int | None = Field(default=None, ge=0, le=64)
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


class Task(Protocol):
    """Work for one job. `has_ended` looks for its result on the shared file system."""

    @property
    def has_ended(self) -> bool: ...

    def __call__(self) -> None: ...


@dataclass(frozen=True)
class Cluster:
    """Submits tasks to Slurm. `placement` is what each job gets on its node."""

    options: SlurmOptions
    placement: Placement

    @classmethod
    def configure(cls, options: SlurmOptions, device: str, threads: int | None) -> "Cluster":
        """Check the options, and fill in their defaults.

        It ignores this machine's hardware, as a login node need not be like the compute nodes.
        """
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

    def run(
        self, tasks: Sequence[Task], out: Path, limit: str, say: Callable[[str], None]
    ) -> Iterator[tuple[int, str | None]]:
        """Submit a job for each task, and yield (index, error) as each job ends.

        The error is None unless the job left no result. `limit` is Slurm's time limit. Jobs that
        are still queued or running when the caller stops are cancelled.
        """
        jobs: dict[int, Any] = {}
        try:
            for start in range(0, len(tasks), _MAX_ARRAY):
                calls = [_Job(task) for task in tasks[start : start + _MAX_ARRAY]]
                array = self._submit(calls, _log_folder(out), limit)
                jobs.update(enumerate(array, start))
                say(f"submitted {len(array)} as Slurm job {array[0].job_id.partition('_')[0]}")
            while jobs:
                queued = _queued_jobs()  # before the results, or one could land in between
                for index, job in list(jobs.items()):
                    has_ended = tasks[index].has_ended
                    if has_ended or (queued is not None and job.job_id not in queued):
                        del jobs[index]
                        yield index, None if has_ended else _no_result_error(job)
                if jobs:
                    time.sleep(_POLL_S)
        finally:
            if jobs:
                subprocess.run(["scancel", *(job.job_id for job in jobs.values())], check=False)

    def _submit(self, calls: list["_Job"], logs: Path, limit: str) -> list[Any]:
        import submitit

        options = self.options
        executor = submitit.SlurmExecutor(logs, max_num_timeout=0)
        gres = ":".join(filter(None, ["gpu", options.gpu_type, str(options.gpus)]))
        parameters = {
            "job_name": "yoso-bench",
            "partition": options.partition,
            "account": options.account,
            "constraint": options.constraint,
            "time": limit,
            "qos": options.qos,
            "gres": gres if options.gpus else None,
            "cpus_per_task": options.cpus,
            "mem": f"{options.memory_gb}G" if options.memory_gb else None,
            "exclusive": options.exclusive or None,
            "array_parallelism": options.parallel,
            # Slurm 22.05's srun does not inherit it from sbatch.
            "srun_args": [f"--cpus-per-task={options.cpus}"],
        }
        given = {key: value for key, value in parameters.items() if value is not None}
        executor.update_parameters(**given, wckey=options.wckey)  # None, or it would be `submitit`
        try:
            return executor.submit_array(calls)
        except submitit.core.utils.FailedJobError as error:
            raise BadInput(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None


@dataclass(frozen=True)
class _Job:
    """Calls a task inside its Slurm job, with submitit's signal handlers undone."""

    call: Callable[[], None]

    def __call__(self) -> None:
        # submitit would outlive scancel, and give up at its warning well before the time limit.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        self.call()


def _log_folder(out: Path) -> Path:
    """The folder for Slurm's logs. Raises BadInput if a job script could not hold its path."""
    folder = out.resolve()
    for name in filter(_CONTROL.search, folder.parts):
        raise BadInput(f"the path of --out has '{shorten(name)}', and {_CONTROL_FAULT}")
    return folder / "slurm"


def _queued_jobs() -> set[str] | None:
    """The ids of this user's waiting and running jobs, or None if Slurm does not answer.

    It asks squeue and not sacct, as not every cluster keeps accounts.
    """
    # Without --all, jobs in a hidden partition are left out.
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    answer = subprocess.run(command, capture_output=True, text=True)
    return set(answer.stdout.split()) if answer.returncode == 0 else None


def _no_result_error(job: Any) -> str:
    return (
        f"Slurm job {job.job_id} ended without a result; see {shlex.quote(str(job.paths.stderr))}"
    )
