"""The processes that train one run together, through DistributedDataParallel.

Each rank takes every N-th batch of the epoch that one process would have. A step's gradient is the
mean of the ranks', weighted by their examples. It is exchanged when the backward pass has ended, so
that `comm_s` is a phase of its own.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

_NO_LIMIT = timedelta(days=30)
_AWAKE_S = 0.1
_ONE_BUCKET_MB = 1 << 14


class LostRank(RuntimeError):
    """Another rank did not answer. That rank's own error has the cause."""


def dropout_seed(seed: int, rank: int) -> int:
    """A seed that gives each rank its own masks. torch's CPU generator reads only 32 bits of it."""
    return int(np.random.SeedSequence([seed, rank]).generate_state(1)[0]) if rank else seed


@contextmanager
def _starting_patient_threads() -> Iterator[None]:
    """Make the threads that start inside wake without preempting others.

    gloo's reader would preempt the thread whose lock it needs, and then spin for its whole slice:
    a small exchange took 5 ms for 0.5.
    """
    is_usual = hasattr(os, "SCHED_BATCH") and os.sched_getscheduler(0) == os.SCHED_OTHER
    if is_usual:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    yield
    if is_usual:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


class Team:
    """This process's place among the ranks. A step waits at most `patience_s` for another."""

    def __init__(
        self, store: dist.Store, rank: int, size: int, device: torch.device, patience_s: float
    ) -> None:
        self.rank, self.size, self._patience_s = rank, size, patience_s
        backend, limit = "nccl" if device.type == "cuda" else "gloo", timedelta(seconds=patience_s)
        with self.waiting(), _starting_patient_threads():
            dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=limit)
            dist.all_reduce(torch.zeros(1, device=device))  # connects, off the clock
            self._messages = dist.new_group(backend="gloo", timeout=_NO_LIMIT)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Turn a failed or late collective inside into LostRank."""
        try:
            yield
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            is_late = any(sign in cause.lower() for sign in ("timed out", "timeout"))
            how = f"waited over {self._patience_s:g} s for" if is_late else "lost touch with"
            raise LostRank(f"rank {self.rank} {how} the others ({cause[:160]})") from None

    def meet(self, more_s: float = 0) -> None:
        """Wait for all ranks, for up to `more_s` seconds longer than usual."""
        limit = timedelta(seconds=min(self._patience_s + more_s, _NO_LIMIT.total_seconds()))
        with self.waiting():
            dist.barrier(self._messages, async_op=True).wait(limit)

    def share(self, own: Any) -> list[Any]:
        """Gather a value from every rank, waiting without a limit for rank 0's validation."""
        self.meet(float("inf") if self.rank else 0)
        values: list[Any] = [None] * self.size
        with self.waiting():
            dist.all_gather_object(values, own, self._messages)
        return values


class Progress(NamedTuple):
    """A step's counts: first one rank's, then their sum, from which all ranks decide alike."""

    examples: float
    work: float
    epoch_share: float
    clock_s: float  # rank 0's alone


class _Loss(nn.Module):
    """A module for DDP to wrap, as a method's forward pass need not be its model's.

    It has no buffers, so each rank keeps its own statistics of a batch norm.
    """

    def __init__(self, weights: list[nn.Parameter]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(weights)

    def forward(self, compute: Callable[[], Tensor]) -> Tensor:
        return compute()


class Exchange:
    """Averages the ranks' gradients, after copying rank 0's weights to all.

    A weight that no rank used gets no gradient, as in one process.
    """

    def __init__(
        self,
        team: Team,
        trained: nn.Module,
        uses_all: bool,
        charging: Callable[[], AbstractContextManager[Any]],
    ) -> None:
        self._team, self._uses_all, self._charging = team, uses_all, charging
        self._weights = [weight for weight in trained.parameters() if weight.requires_grad]
        with team.waiting():
            self._model = DistributedDataParallel(
                _Loss(self._weights), bucket_cap_mb=_ONE_BUCKET_MB
            )
        self._model.register_comm_hook(None, self._average)
        self._lost: LostRank | None = None

    def backward(
        self, losses: Callable[[], tuple[Tensor, Tensor]] | None, own: Progress
    ) -> tuple[Progress, float]:
        """Leave the team's gradient in the weights, and give its progress and its task loss.

        `losses` gives this rank's whole loss and the task's. A rank without a batch has none.
        """

        def compute() -> Tensor:
            first = self._weights[0]
            loss, task_loss = losses() if losses else (first.new_zeros(()),) * 2
            used = [] if self._uses_all else _depends_on(loss, self._weights)
            self._own = first.new_tensor([*own, 0, *used])
            self._own[len(own)] = own.examples * task_loss.detach()
            if losses and self._uses_all:
                return loss
            return loss + 0 * sum(weight.flatten()[:1].sum() for weight in self._weights)

        self._model(compute).backward()
        if self._lost:
            raise self._lost
        sums = self._sums.tolist()
        progress, (loss, *uses) = Progress(*sums[: len(own)]), sums[len(own) :]
        for weight, count in zip(self._weights, uses, strict=False):
            if not count:  # or Adam would move it
                weight.grad = None
        return progress, loss / max(progress.examples, 1)

    def _average(self, state: Any, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        """Sum a bucket's gradients over the ranks, and their progress in the same exchange."""
        gradient, done = bucket.buffer(), torch.futures.Future[Tensor]()
        try:
            with self._charging(), self._team.waiting():
                sums = torch.cat([gradient * self._own[0], self._own])
                _add_up(sums)
                gradient, self._sums = sums.split([len(gradient), len(self._own)])
                gradient /= self._sums[0].clamp(min=1)
        except LostRank as error:  # raised here, it would come out as an error of autograd's
            self._lost = error
        done.set_result(gradient)
        return done


def _depends_on(loss: Tensor, weights: list[nn.Parameter]) -> list[bool]:
    """For each weight, whether the loss's graph reaches it."""
    waiting, seen = [loss.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
    reached = {id(getattr(node, "variable", None)) for node in seen}
    return [id(weight) in reached for weight in weights]


def _add_up(values: Tensor) -> None:
    """Sum `values` over the ranks, in place.

    A CPU rank spins through a short wait: after a sleep, its next step was a fifth slower.
    """
    work, end = dist.all_reduce(values, async_op=True), time.monotonic() + _AWAKE_S
    while values.is_cpu and not work.is_completed() and time.monotonic() < end:
        time.sleep(0) if sys.platform == "win32" else os.sched_yield()
    work.wait()
