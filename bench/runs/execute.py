"""The one executor: it does the runs that a store lacks, within a deadline, here or on Slurm."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Event

from bench.errors import BadInput
from bench.results.schema import RUN_COLUMNS
from bench.runs.machine import check_suits, describe_hardware, gpus_from, place_runs
from bench.runs.progress import Reporter
from bench.runs.records import Records, write_atomically
from bench.runs.request import Options, split_names
from bench.runs.save import commit_saved
from bench.runs.seats import Launch
from bench.runs.slurm import Cluster
from bench.runs.spec import PRUNED, Limits, Placement, Record, Row, RunPolicy, RunSpec
from bench.runs.store import Store
from bench.runs.supervisor import RunSoFar, follow, supervise
from bench.runs.versions import require_versions

TIME_WAS_UP = "the command's time was up"
_RETRY_S = 0.2


@dataclass(frozen=True)
class Job:
    """A run, where its record goes, and what may end it early.

    `limit_s` bounds its wall time, not counting compilation. `prune` sees the validations so far,
    and may give a reason to stop. With `force`, a local run is done even if it is stored.
    """

    spec: RunSpec
    store: Records
    limit_s: float = math.inf
    prune: Callable[[Sequence[Row]], str | None] = lambda validations: None
    force: bool = False


# Called as each job ends, with its record and whether it was found in the store.
Done = Callable[[Job, Record, bool], None]


@dataclass
class Executor:
    """Does the jobs that their stores lack: one at a time on each placement, or on Slurm.

    No run starts after `deadline`, a time of `time.monotonic`, or goes on past it.
    """

    placements: Sequence[Placement]
    policy: RunPolicy
    quiet: bool = False
    cluster: Cluster | None = None
    deadline: float = math.inf
    launch: Launch | None = None

    @cached_property
    def reporter(self) -> Reporter:
        return Reporter(self.quiet)

    @classmethod
    def configure(cls, options: Options, quiet: bool = False) -> "Executor":
        limits = Limits(options.timeout, options.memory_gb, options.minutes)
        policy = RunPolicy(limits, options.force)
        devices = split_names(options.device, "--devices") or []
        if options.executor == "local":
            return cls(place_runs(devices, options.threads), policy, quiet)
        if len(devices) > 1:
            raise BadInput(
                "--devices is for this machine; with --executor slurm use --set slurm.gpus=1"
            )
        if options.minutes:
            raise BadInput("--minutes cannot bound a wait in Slurm's queue; --set budget=SECONDS")
        cluster = Cluster.configure(options.slurm, devices[0], options.threads)
        return cls([cluster.placement], policy, quiet, cluster)

    @property
    def left(self) -> float:
        """The seconds until the deadline."""
        return self.deadline - time.monotonic()

    def check(self, spec: RunSpec) -> None:
        """Raise BadInput if the run does not suit these devices, or they cannot hold its ranks."""
        size, device = spec.settings.world_size, self.placements[0].device
        if self.cluster:
            if self.launch or 0 < (self.cluster.options.gpus or 0) < size:
                advice = "leave --executor out" if self.launch else f"set slurm.gpus={size}"
                raise BadInput(
                    f"world_size={size} needs a GPU or a process for each rank; {advice}"
                )
            return
        check_suits(spec, device)
        if size > 1 and len(self.placements) > 1:
            raise BadInput(
                f"world_size={size} takes its GPUs from --device on; leave --devices out"
            )
        if self.launch and size > self.launch.size:
            raise BadInput(f"world_size={size}, and torchrun started {self.launch.size} processes")
        needed = self.launch.seat(size).local_size if self.launch else size
        if device != "cpu" and needed > (available := gpus_from(device)):
            raise BadInput(
                f"world_size={size} needs {needed} GPUs from {device} on; there are {available}"
            )

    def follow(self, dataset_folder: Path) -> None:
        """Under torchrun, train this rank of each run that rank 0 starts."""
        assert self.launch is not None
        place = self.placements[0], self.policy.limits, self.launch
        self.launch.follow(
            lambda spec, seat: follow(replace(spec, dataset_folder=dataset_folder), seat, *place)
        )

    def run_id(self, spec: RunSpec) -> str:
        """The run's id on this machine."""
        return spec.run_id(self.placements[0], describe_hardware(self.placements[0].device))

    def stored(self, job: Job) -> Record | None:
        """The stored record that can be used instead of doing the job, or None.

        A pruned trial counts only if this job would prune it too.
        """
        if self.cluster:
            return self._slurm_task(job).result(job.store)
        record = job.store.get(run_id := self.run_id(job.spec))
        if record and (record.run["error"] or "").startswith(PRUNED):
            return record if job.prune(record.epochs) else None
        return job.store.accepted(run_id, job.spec, self.policy)

    def execute(self, jobs: Sequence[Job], done: Done = lambda *_: None) -> list[Record | None]:
        """Do the jobs and return their records, with None for each that missed the deadline."""
        records: dict[int, Record] = {}

        def end(index: int, record: Record, was_stored: bool) -> None:
            records[index] = record
            done(jobs[index], record, was_stored)

        with self.reporter.live:
            (self._execute_on_slurm if self.cluster else self._execute_here)(jobs, end)
        return [records.get(index) for index in range(len(jobs))]

    def _execute_here(self, jobs: Sequence[Job], end: Callable[[int, Record, bool], None]) -> None:
        """Do the jobs on this machine, with a thread for each device.

        A job that another command is doing goes to the back of the queue.
        """
        waiting, stop = deque(enumerate(jobs)), Event()

        def serve(placement: Placement) -> None:
            skipped = 0
            while not stop.is_set():
                try:
                    index, job = waiting.popleft()
                except IndexError:
                    return
                with job.store.claim(self.run_id(job.spec)) as claimed:
                    if claimed and not job.force and (record := self.stored(job)):
                        end(index, record, True)
                    elif claimed and self.left > 0:
                        end(index, self._train(job, placement, stop), False)
                if claimed or self.left <= 0:
                    skipped = 0
                    continue
                waiting.append((index, job))
                skipped += 1
                if skipped == len(waiting):
                    self.reporter.say("waiting for runs that another command is doing")
                if skipped >= len(waiting):
                    stop.wait(_RETRY_S)

        with ThreadPoolExecutor(len(self.placements)) as pool:
            try:
                for server in as_completed([pool.submit(serve, p) for p in self.placements]):
                    server.result()
            finally:
                stop.set()

    def _train(self, job: Job, placement: Placement, stop: Event) -> Record:
        """Do one run, and store its record and any weights that it saved."""
        spec = job.spec
        require_versions(spec.columns["versions"])
        self.check(spec)

        def watch(run: RunSoFar) -> str | None:
            if stop.is_set():  # Ctrl-C, which threads do not receive
                raise KeyboardInterrupt
            show(run)
            if self.left <= 0:
                return TIME_WAS_UP
            if run.wall_s - run.compiling_s > job.limit_s:
                return f"passed the {job.limit_s:.3g} s that the command could give it"
            reason = job.prune(run.validations)
            return reason and f"{PRUNED}: {reason}"

        with self.reporter.running(spec) as show:
            record = supervise(spec, placement, self.policy.limits, watch, self.launch)
        if record.run["error"] == TIME_WAS_UP:
            # Not the run's fault. A timeout that is stored without limits is tried again.
            record = replace(record, limits=Limits())
        for notice in job.store.put(record):
            self.reporter.say(f"note: {notice}")
        if spec.save_in is not None:
            commit_saved(spec.save_in / record.run["run_id"], record.finished)
        return record

    def _execute_on_slurm(
        self, jobs: Sequence[Job], end: Callable[[int, Record, bool], None]
    ) -> None:
        """Submit the jobs that are not stored, and wait for them.

        Each Slurm job stores its run as a local command would.
        """
        assert self.cluster is not None
        missing = []
        for index, job in enumerate(jobs):
            if record := self.stored(job):
                end(index, record, True)
            else:
                missing.append(index)
        tasks = [self._slurm_task(jobs[index]) for index in missing]
        if not tasks:
            return
        limit = self.cluster.options.time
        for at, error in self.cluster.run(tasks, tasks[0].out, limit, self.reporter.say):
            job = jobs[missing[at]]
            # A lost job says nothing of the method, so its row is not stored.
            lost = dict.fromkeys(RUN_COLUMNS) | job.spec.columns | {"status": "failed"}
            end(missing[at], self.stored(job) or Record(lost | {"error": error}, []), False)

    def _slurm_task(self, job: Job) -> "_SlurmRun":
        assert self.cluster is not None
        options = self.cluster.options
        site = f"{options.partition} {options.constraint} {options.gpu_type}"
        out = job.store.folder.parent.resolve()
        return _SlurmRun(job.spec, out, self.placements[0], self.policy, site)


@dataclass(frozen=True)
class _SlurmRun:
    """One run as a task for Slurm.

    A run's id depends on the hardware of the node that gets it, so the job writes the id to
    `id_file` for the command that waits.
    """

    spec: RunSpec
    out: Path
    placement: Placement
    policy: RunPolicy
    site: str

    @property
    def id_file(self) -> Path:
        return self.out / "slurm" / "receipts" / self.spec.run_id(self.placement, self.site)

    @property
    def has_ended(self) -> bool:
        return self.result(Store(self.out)) is not None

    def result(self, store: Records) -> Record | None:
        run_id = self.id_file.read_text(errors="replace") if self.id_file.exists() else ""
        return store.accepted(run_id, self.spec, self.policy)

    def __call__(self) -> None:
        store, executor = Store(self.out), Executor([self.placement], self.policy)
        executor.execute([Job(self.spec, store)])
        self.id_file.parent.mkdir(parents=True, exist_ok=True)
        with store.lock(self.id_file.name):
            write_atomically(self.id_file, executor.run_id(self.spec))
