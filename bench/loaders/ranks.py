"""How the processes of a DDP run agree on a loader's seeds and on its number of batches.

They leave notes in the process group's store. A collective call would hang if only some of them
use the loader.
"""

import json
import time
import warnings
from typing import Any, NamedTuple

import torch.distributed as dist

from bench.errors import BadInput

_PATIENCE_S = 30


class Team(NamedTuple):
    """The ranks that divide a loader's work, as one of them sees it.

    `counts` are the ranks' numbers of inputs. If `shared`, all have the same inputs, and each takes
    a part of them. `seed` is that of rank 0.
    """

    rank: int
    counts: list[int]
    shared: bool
    seed: int


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


class Rendezvous:
    """Finds the same loader in the other ranks, and exchanges values with them.

    The n-th loader of a `group` in one process matches the n-th in the others. Unless the team is
    `required`, a loader that the others have not made in time works alone.
    """

    def __init__(self, group: str, digest: str, count: int, seed: int, required: bool) -> None:
        self._arguments = group, digest, count, seed, required
        self._key: str | None = None
        self._teams: list[Team | None] = []
        if is_distributed():
            self._announce()

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Rendezvous, self._arguments

    def team(self) -> Team | None:
        if not self._teams and is_distributed():
            self._teams.append(self._meet())
        return self._teams[0] if self._teams else None

    def exchange(self, topic: str, value: Any) -> list[Any]:
        """Publish this rank's value, and wait for those of all ranks."""
        self._publish(topic, value)
        return self._collect(topic)

    def _announce(self) -> None:
        group, *facts, _ = self._arguments
        number = _store().add(f"yoso-bench/{group}/{dist.get_rank()}", 1)
        self._key = f"yoso-bench/{group}/loader {number}"
        self._publish("inputs", facts)

    def _meet(self) -> Team | None:
        """Wait for every rank to announce the loader. None if one does not in time."""
        if self._key is None:
            self._announce()
        required, keys = self._arguments[-1], self._keys("inputs")
        deadline = time.monotonic() + (
            _store().timeout.total_seconds() if required else _PATIENCE_S
        )
        while not (all_came := _store().check(keys)) and time.monotonic() < deadline:
            time.sleep(0.01)
        # The first rank to decide whether all have come decides for all, a late one included.
        if _store().compare_set(f"{self._key}/is whole", "", str(all_came)) == b"True":
            digests, counts, seeds = zip(*self._collect("inputs"), strict=True)
            return Team(dist.get_rank(), list(counts), len(set(digests)) == 1, seeds[0])
        if required:
            raise BadInput("use_ddp=True needs the same loader in every rank, and one made none")
        warnings.warn(
            f"some rank did not make this loader within {_PATIENCE_S} s, so it gives all its "
            "inputs here; give use_ddp=False if that is meant, or use_ddp=True to wait",
            stacklevel=2,
        )
        return None

    def _keys(self, topic: str) -> list[str]:
        return [f"{self._key}/{topic}/{rank}" for rank in range(dist.get_world_size())]

    def _publish(self, topic: str, value: Any) -> None:
        _store().set(self._keys(topic)[dist.get_rank()], json.dumps(value))

    def _collect(self, topic: str) -> list[Any]:
        return [json.loads(_store().get(key)) for key in self._keys(topic)]


def _store() -> Any:
    return dist.distributed_c10d._get_default_store()
