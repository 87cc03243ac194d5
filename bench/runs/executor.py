"""Where a command's runs happen: on this machine's devices, or as Slurm jobs."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.errors import BadInput, unknown
from bench.runs.campaign import execute
from bench.runs.machine import describe_hardware, place_runs
from bench.runs.progress import Reporter
from bench.runs.slurm import Cluster, SlurmOptions
from bench.runs.spec import Placement, Row, RunPolicy, RunSpec
from bench.runs.store import Store


@dataclass(frozen=True)
class Executor:
    policy: RunPolicy
    placements: Sequence[Placement]
    cluster: Cluster | None = None

    @classmethod
    def configure(
        cls,
        name: str,
        devices: Sequence[str],
        threads: int | None,
        slurm: SlurmOptions,
        policy: RunPolicy,
    ) -> "Executor":
        if name == "local":
            return cls(policy, place_runs(devices, threads))
        if name != "slurm":
            raise unknown("executor", name, ["local", "slurm"])
        if len(devices) > 1:
            raise BadInput(
                "--devices is for this machine; with --executor slurm use --set slurm.gpus=1"
            )
        cluster = Cluster.configure(slurm, devices[0], threads)
        return cls(policy, [cluster.placement], cluster)

    def execute(self, specs: Sequence[RunSpec], store: Store, quiet: bool = False) -> list[Row]:
        reporter = Reporter(len(specs), quiet)
        with reporter.live:
            if self.cluster:
                return self.cluster.execute(specs, store, self.policy, reporter)
            return execute(specs, store, self.placements, self.policy, reporter)

    def is_stored(self, spec: RunSpec, store: Store) -> bool:
        if self.cluster:
            return self.cluster.is_stored(spec, store, self.policy)
        placement = self.placements[0]
        run_id = spec.run_id(placement, describe_hardware(placement.device))
        return store.records.accepted(run_id, spec, self.policy) is not None
