"""Where a run's ranks are, and how they find each other: on this machine, or under torchrun."""

import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count
from typing import Any

import torch
import torch.distributed as dist

from bench.errors import BadInput
from bench.runs.machine import cores_in_shares, resolve_threads
from bench.runs.spec import Placement, RunSpec
from bench.training.ranks import Team

PATIENCE_S = 300.0
_POLL_S = 0.2
_commands = count()  # a program may call `bench.run` several times


@dataclass(frozen=True)
class Seat:
    """One rank's place in a run, and where it meets the other ranks.

    `meeting` is the path of a file or, with an `address`, a prefix in torchrun's store there.
    `patience_s` is how long a rank waits for the others.
    """

    rank: int
    size: int
    local_rank: int
    local_size: int
    meeting: str
    patience_s: float
    address: tuple[str, int] | None = None

    def place(self, run: Placement) -> Placement:
        """This rank's placement: its own GPU, and its share of the run's cores."""
        threads = min(run.threads, max(1, resolve_threads(None) // self.local_size))
        shares = cores_in_shares(self.local_size)
        cores = shares[self.local_rank] if self.local_size > 1 and shares[-1] else run.cores
        device_type, _, first = run.device.partition(":")
        device = f"{device_type}:{int(first) + self.local_rank}" if first else device_type
        return replace(run, device=device, threads=threads, cores=cores)

    def join(self, device: torch.device) -> Team:
        """Connect to the other ranks. It is called in the rank's own process."""
        store: dist.Store
        if self.address:
            limit = timedelta(seconds=self.patience_s)
            store = dist.PrefixStore(self.meeting, dist.TCPStore(*self.address, timeout=limit))
        else:  # all ranks are on this machine, so they listen on loopback only
            loopback = "lo0" if sys.platform == "darwin" else "lo"
            os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
            store = dist.FileStore(self.meeting, self.size)
        return Team(store, self.rank, self.size, device, self.patience_s)


def local_seats(size: int, meeting: str) -> list[Seat]:
    return [Seat(rank, size, rank, size, meeting, PATIENCE_S) for rank in range(size)]


def launched_size() -> int:
    """The number of commands that torchrun started, or 1 outside torchrun."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1


class Launch:
    """Links the commands that torchrun started, through its store.

    Rank 0's command does the race, and tells the others of each run.
    """

    def __init__(self) -> None:
        self._started, self._run_number = time.monotonic(), 0
        limit = timedelta(seconds=PATIENCE_S)
        store, self.rank, self.size = next(dist.rendezvous("env://", timeout=limit))
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")
        self._prefix = f"yoso-bench/{attempt}/{next(_commands)}"
        self._store: Any = dist.PrefixStore(self._prefix, store)

    def seat(self, size: int) -> Seat:
        """This command's seat in the latest run, which may use fewer ranks than were started."""
        local_rank, here = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
        here = min(here, size - (self.rank - local_rank))
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        meeting = f"{self._prefix}/meeting {self._run_number}"
        return Seat(self.rank, size, local_rank, here, meeting, PATIENCE_S, address)

    def report_ready(self, versions: Any) -> None:
        """Tell rank 0 the graph, code and libraries of this plan, or as text why it failed."""
        self._store.set(f"ready {self.rank}", pickle.dumps(versions))

    def wait_until_ready(self, versions: Any) -> None:
        """On rank 0, wait until the other ranks have planned with the same `versions`.

        They may still be converting their copy of the dataset. Raises BadInput if one fails,
        differs or takes too long.
        """
        end = time.monotonic() + PATIENCE_S + 3 * (time.monotonic() - self._started)
        for rank in range(1, self.size):
            while (theirs := self._read(f"ready {rank}")) is None:
                if time.monotonic() > end:
                    raise BadInput(f"rank {rank} of torchrun did not get ready")
                time.sleep(_POLL_S)
            if isinstance(theirs, str):
                raise BadInput(f"rank {rank}: {theirs}")
            if theirs != versions:
                raise BadInput(f"rank {rank} has another graph, code or libraries than rank 0")

    @contextmanager
    def leading(self, spec: RunSpec) -> Iterator[Seat]:
        """On rank 0, announce a run to the other ranks, and afterwards its end."""
        self._run_number += 1
        self._store.set(f"run {self._run_number}", pickle.dumps(spec))
        try:
            yield self.seat(spec.settings.world_size)
        finally:
            self._store.set(f"ended {self._run_number}", pickle.dumps(True))

    def close(self) -> None:
        """On rank 0, tell the other ranks that no more runs will come."""
        if self.rank == 0:
            with suppress(dist.DistError):
                self._store.set(f"run {self._run_number + 1}", pickle.dumps(False))

    def follow(self, train: Callable[[RunSpec, Seat], dict[str, Any]]) -> None:
        """Do this rank's part of each run, until rank 0 has no more or is gone."""
        with suppress(dist.DistError):
            while (spec := self._read(f"run {self._run_number + 1}")) is not False:
                if spec is None:
                    time.sleep(_POLL_S)
                    continue
                self._run_number += 1
                if self.rank < spec.settings.world_size and not self.has_ended():
                    outcome = train(spec, self.seat(spec.settings.world_size))
                    key = f"outcome {self._run_number} {self.rank}"
                    self._store.set(key, pickle.dumps(outcome))

    def has_ended(self) -> bool:
        return bool(self._read(f"ended {self._run_number}"))

    def outcome_of(self, rank: int) -> dict[str, Any] | None:
        return self._read(f"outcome {self._run_number} {rank}")

    def _read(self, key: str) -> Any:
        return pickle.loads(self._store.get(key)) if self._store.check([key]) else None
