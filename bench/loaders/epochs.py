"""Cutting each epoch into jobs. Under DDP the ranks get different jobs, and equally many."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.errors import BadInput
from bench.loaders.inputs import Inputs, Job
from bench.loaders.ranks import Rendezvous, Team, is_distributed

if TYPE_CHECKING:  # GraphSAGE starts without the rest of the harness
    from bench.loaders.methods import MethodSampler


@dataclass
class Epochs:
    """A loader's epochs. Each pass over it yields the jobs of the next one.

    `size` is the batch size, or None for a subgraph method. If `use_ddp` is None, the ranks divide
    a loader that shuffles. One that does not is taken to be for evaluation, in which each rank
    needs all its inputs.
    """

    inputs: Inputs
    method: "MethodSampler | None"
    size: int | None
    shuffle: bool
    drop_last: bool
    seed: int
    use_ddp: bool | None

    def __post_init__(self) -> None:
        self.epoch, self._rendezvous = 0, None
        self.given_team: Team | None = None
        self._planned: list[Job] | None = None
        self._last_length: int | None = None
        if self.shuffle if self.use_ddp is None else self.use_ddp:
            digest = hashlib.sha256(self.inputs.ends.tobytes()).hexdigest()
            name = self.method.name if self.method else ""
            group = f"{type(self.inputs).__name__} {name} {self.drop_last}"
            self._rendezvous = Rendezvous(
                group, digest, len(self.inputs), self.seed, bool(self.use_ddp)
            )

    @property
    def team(self) -> Team | None:
        """The ranks that divide the work, or None. The first use may wait for them."""
        return self.given_team or (self._rendezvous.team() if self._rendezvous else None)

    @property
    def may_be_divided(self) -> bool:
        return self._rendezvous is not None and is_distributed()

    def prepare(self) -> None:
        if self.method:
            self.method.prepare(self._stream(0))

    def __iter__(self) -> Iterator[Job]:
        self.epoch += 1
        if self.size is not None:
            return self._seed_jobs(self.size)
        planned, self._planned = self._planned, None
        jobs = self._subgraph_jobs(self.epoch) if planned is None else planned
        if not isinstance(jobs, list):
            return self._recording_length(jobs)
        self._last_length = len(jobs)
        return iter(jobs)

    def __len__(self) -> int:
        """The number of batches. For a subgraph method, that of the latest or the first epoch."""
        if self.size is not None:
            return self._num_batches(self.size)
        if self._last_length is None:
            assert self.method
            if not (self.method.plans_ahead or self.team):
                raise TypeError("this method's number of batches is known only after an epoch")
            self._planned = list(self._subgraph_jobs(self.epoch + 1))
            self._last_length = len(self._planned)
        return self._last_length

    def _recording_length(self, jobs: Iterator[Job]) -> Iterator[Job]:
        count = 0
        for count, job in enumerate(jobs, 1):  # noqa: B007
            yield job
        self._last_length = count

    def _stream(self, epoch: int) -> tuple[int, ...]:
        """The seed of an epoch's random stream. Epoch 0 is the method's `prepare`.

        Ranks that share their inputs draw the same epoch, of which each takes a part.
        """
        if (team := self.team) is None:
            return self.seed, epoch
        return (team.seed, epoch) if team.shared else (self.seed, epoch, team.rank)

    def _start(self, epoch: int) -> np.random.Generator:
        self.prepare()
        rng = np.random.default_rng(self._stream(epoch))
        if self.method:
            self.method.start_epoch(rng)
        return rng

    def _num_batches(self, size: int) -> int:
        """The number of batches of at most `size` seeds, which is the same in every rank."""
        counts = [len(self.inputs)]
        if team := self.team:
            ranks = len(team.counts)
            counts = [counts[0] // ranks, ceil(counts[0] / ranks)] if team.shared else team.counts
            if min(counts) == 0:
                raise BadInput(f"each of the {ranks} ranks needs a node or link, and one has none")
        return min(counts) // size if self.drop_last else min(ceil(max(counts) / size), *counts)

    def _seed_jobs(self, size: int) -> Iterator[Job]:
        rng, total, team = self._start(self.epoch), len(self.inputs), self.team
        order = rng.choice(total, total, replace=False) if self.shuffle else np.arange(total)
        if team and team.shared:
            order, rng = order[team.rank :: len(team.counts)], rng.spawn(team.rank + 1)[-1]
        return (
            Job(part, rng.spawn(1)[0]) for part in cut_batches(order, self._num_batches(size), size)
        )

    def _subgraph_jobs(self, epoch: int) -> Any:
        """This rank's jobs of a subgraph method: a list, or an iterator that draws as it goes."""
        assert self.method
        rng, team = self._start(epoch), self.team
        jobs = self.method.subgraph_jobs(rng)
        if team is None:  # listed now, so that the workers' progress cannot change later epochs
            return list(jobs) if self.method.plans_ahead else jobs
        listed = list(jobs)
        if team.shared:
            return _divide_subgraphs(listed, team, len(self.inputs), rng)
        assert self._rendezvous
        counts = self._rendezvous.exchange(f"epoch {epoch}", len(listed))
        return _split_jobs(listed, max(counts), rng) if min(counts) else []


def cut_batches(order: np.ndarray, count: int, size: int) -> list[np.ndarray]:
    """Cut `order` into exactly `count` batches of at most `size`, dropping what is left over.

    They are full but for the last, or of even sizes if full ones would be too few.
    """
    steps = np.arange(count + 1)
    bounds = steps * size if len(order) > (count - 1) * size else steps * len(order) // count
    return np.split(order, bounds)[1:-1]


def _divide_subgraphs(
    jobs: list[Job], team: Team, total: int, rng: np.random.Generator
) -> list[Job]:
    """This rank's part of the subgraphs that all ranks drew, padded with repeats to equally many.

    An example in the subgraphs of several ranks is an output of one rank alone. Its loss weight
    there grows to make up for the others, so the epoch's loss is unchanged.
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
    times_drawn = np.bincount(examples[: sum(sizes[:drawn])], minlength=total)
    times_kept = np.bincount(examples[owners[examples] == holders], minlength=total).clip(min=1)
    rank_jobs = []
    for job in jobs[team.rank :: ranks]:
        outputs = job.examples[owners[job.examples] == team.rank]
        outputs = (
            outputs if len(outputs) else job.examples[:1]
        )  # there are fewer examples than ranks
        rank_jobs.append(
            job._replace(examples=outputs, loss_factors=times_drawn[outputs] / times_kept[outputs])
        )
    return rank_jobs


def _split_jobs(jobs: list[Job], count: int, rng: np.random.Generator) -> list[Job]:
    """Make `count` jobs by splitting the largest in two, each with half of the examples."""
    while len(jobs) < count:
        i = max(range(len(jobs)), key=lambda i: len(jobs[i].examples))
        job, half = jobs[i], len(jobs[i].examples) // 2
        jobs[i] = job._replace(examples=job.examples[: max(half, 1)])
        jobs.append(job._replace(examples=job.examples[half:], rng=rng.spawn(1)[0]))
    return jobs
