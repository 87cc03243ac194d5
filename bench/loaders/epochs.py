"""The jobs of each epoch, of which every rank of a DDP run gets its own, and equally many."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.errors import BadInput
from bench.loaders.inputs import Inputs, Job
from bench.loaders.ranks import Ranks, Team, is_distributed

if TYPE_CHECKING:  # GraphSAGE starts without the harness
    from bench.loaders.methods import MethodSampler


@dataclass
class Epochs:
    """`size` is None for a subgraph method. With `use_ddp` None, a loader that shuffles is divided.

    One that does not is taken to evaluate, for which each rank needs all that it was given.
    """

    inputs: Inputs
    method: "MethodSampler | None"
    size: int | None
    shuffle: bool
    drop_last: bool
    seed: int
    use_ddp: bool | None

    def __post_init__(self) -> None:
        self.epoch, self._ranks = 0, None
        self.given_team: Team | None = None
        self._planned: list[Job] | None = None
        self._last_length: int | None = None
        if self.shuffle if self.use_ddp is None else self.use_ddp:
            digest = hashlib.sha256(self.inputs.ends.tobytes()).hexdigest()
            name = self.method.name if self.method else ""
            kind = f"{type(self.inputs).__name__} {name} {self.drop_last}"
            self._ranks = Ranks(kind, digest, len(self.inputs), self.seed, bool(self.use_ddp))

    @property
    def team(self) -> Team | None:
        return self.given_team or (self._ranks.team() if self._ranks else None)

    @property
    def may_be_divided(self) -> bool:
        return self._ranks is not None and is_distributed()

    def prepare(self) -> None:
        if self.method:
            self.method.prepare(self._stream(0))

    def __iter__(self) -> Iterator[Job]:
        self.epoch += 1
        if self.size is not None:
            return self._seeded_jobs(self.size)
        planned, self._planned = self._planned, None
        jobs = self._subgraph_jobs(self.epoch) if planned is None else planned
        if not isinstance(jobs, list):
            return self._counting(jobs)
        self._last_length = len(jobs)
        return iter(jobs)

    def __len__(self) -> int:
        """A subgraph method's number varies. It is that of the latest epoch, or of the first."""
        if self.size is not None:
            return self._count(self.size)
        if self._last_length is None:
            assert self.method
            if not (self.method.plans_ahead or self.team):
                raise TypeError("this method's number of batches is known only after an epoch")
            self._planned = list(self._subgraph_jobs(self.epoch + 1))
            self._last_length = len(self._planned)
        return self._last_length

    def _counting(self, jobs: Iterator[Job]) -> Iterator[Job]:
        count = 0
        for count, job in enumerate(jobs, 1):  # noqa: B007
            yield job
        self._last_length = count

    def _stream(self, epoch: int) -> tuple[int, ...]:
        """Ranks that share their inputs draw the same epoch, of which each takes a part."""
        if (team := self.team) is None:
            return self.seed, epoch
        return (team.seed, epoch) if team.shared else (self.seed, epoch, team.rank)

    def _start(self, epoch: int) -> np.random.Generator:
        self.prepare()
        rng = np.random.default_rng(self._stream(epoch))
        if self.method:
            self.method.start_epoch(rng)
        return rng

    def _count(self, size: int) -> int:
        counts = [len(self.inputs)]
        if team := self.team:
            ranks = len(team.counts)
            counts = [counts[0] // ranks, ceil(counts[0] / ranks)] if team.shared else team.counts
            if min(counts) == 0:
                raise BadInput(f"each of the {ranks} ranks needs a node or link, and one has none")
        return min(counts) // size if self.drop_last else min(ceil(max(counts) / size), *counts)

    def _seeded_jobs(self, size: int) -> Iterator[Job]:
        rng, total, team = self._start(self.epoch), len(self.inputs), self.team
        order = rng.choice(total, total, replace=False) if self.shuffle else np.arange(total)
        if team and team.shared:
            order, rng = order[team.rank :: len(team.counts)], rng.spawn(team.rank + 1)[-1]
        return (Job(part, rng.spawn(1)[0]) for part in cut(order, self._count(size), size))

    def _subgraph_jobs(self, epoch: int) -> Any:
        assert self.method
        rng, team = self._start(epoch), self.team
        jobs = self.method.subgraph_jobs(rng)
        if team is None:  # a list, or how far workers had got would change the later epochs
            return list(jobs) if self.method.plans_ahead else jobs
        listed = list(jobs)
        if team.shared:
            return _deal(listed, team, len(self.inputs), rng)
        assert self._ranks
        counts = self._ranks.exchange(f"epoch {epoch}", len(listed))
        return _stretch(listed, max(counts), rng) if min(counts) else []


def cut(order: np.ndarray, count: int, size: int) -> list[np.ndarray]:
    """Just so many batches of at most `size`: full ones, or even ones if those would be too few."""
    steps = np.arange(count + 1)
    bounds = steps * size if len(order) > (count - 1) * size else steps * len(order) // count
    return np.split(order, bounds)[1:-1]


def _deal(jobs: list[Job], team: Team, total: int, rng: np.random.Generator) -> list[Job]:
    """This rank's subgraphs. An example that several ranks meet is the output of one alone.

    Its loss weight there grows by the meetings that it gave up, so the epoch's loss is unchanged.
    """
    if not jobs:
        return []
    ranks, drawn = len(team.counts), len(jobs)
    jobs = jobs + [jobs[i % drawn]._replace(rng=rng.spawn(1)[0]) for i in range(-drawn % ranks)]
    sizes = [len(job.examples) for job in jobs]
    examples = np.concatenate([job.examples for job in jobs])
    holders = np.repeat(np.arange(len(jobs)) % ranks, sizes)
    owners, order = np.full(total, -1), rng.permutation(len(examples))
    for i in np.argsort(sizes, kind="stable"):  # so that no batch is left without an output
        free = jobs[i].examples[np.isin(owners[jobs[i].examples], (-1, i % ranks))]
        owners[free[:1]] = i % ranks
    order = order[owners[examples[order]] < 0]
    owners[examples[order]] = holders[order]
    met = np.bincount(examples[: sum(sizes[:drawn])], minlength=total)
    kept = np.bincount(examples[owners[examples] == holders], minlength=total).clip(min=1)
    own = []
    for job in jobs[team.rank :: ranks]:
        mine = job.examples[owners[job.examples] == team.rank]
        mine = mine if len(mine) else job.examples[:1]  # there are fewer examples than ranks
        own.append(job._replace(examples=mine, shares=met[mine] / kept[mine]))
    return own


def _stretch(jobs: list[Job], count: int, rng: np.random.Generator) -> list[Job]:
    """So many jobs, by giving the largest ones' examples in two halves."""
    while len(jobs) < count:
        i = max(range(len(jobs)), key=lambda i: len(jobs[i].examples))
        job, half = jobs[i], len(jobs[i].examples) // 2
        jobs[i] = job._replace(examples=job.examples[: max(half, 1)])
        jobs.append(job._replace(examples=job.examples[half:], rng=rng.spawn(1)[0]))
    return jobs
