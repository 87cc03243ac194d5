"""How a step's batch reaches the trainer: in turn with the steps, or overlapped with them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from bench.contract.first_layer import sums_while_reading
from bench.contract.method import Method
from bench.graph.batch import Batch, Targets, map_arrays
from bench.loading.device import Device
from bench.loading.loader import BatchLoader, DeviceBatch, Draw, Step
from bench.loading.prefetch import Prefetcher, ring_size
from bench.training.timer import Timer


@dataclass
class Loaded:
    batch: Batch
    targets: Targets
    on_device: DeviceBatch
    expected: Targets  # the targets, on the device


class SerialFeed:
    """Samples and loads each batch when the trainer asks for it."""

    def __init__(self, method: Method, loader: BatchLoader, timer: Timer) -> None:
        self._method, self._loader, self._timer = method, loader, timer

    def start(self, epoch: int) -> None:
        self._steps = self._loader.sample(epoch)

    def next(self) -> Loaded | None:
        """The next loaded batch, or None at the end of the epoch."""
        with self._timer("sampling"):
            step = next(self._steps, None)
        if step is None:
            return None
        with self._timer("mem2gpu"):
            batch, targets = step
            loaded = self._loader.load(batch, sums_while_reading(self._method, batch))
            return Loaded(batch, targets, loaded, map_arrays(targets, self._loader.device.copy))

    def settle(self) -> None:
        """Wait for work in the background. It precedes a stop of the clock, so none is free."""

    def close(self) -> None:
        pass


class _Job(NamedTuple):
    draw: Draw | None  # None ends an epoch
    planning_s: float


class _Ready(NamedTuple):
    job: _Job
    loaded: Loaded | None
    slot: Device
    sampling_s: float
    mem2gpu_s: float


class OverlappedFeed(SerialFeed):
    """Workers sample, fetch and copy whole batches, each through a slot of a ring of buffers.

    They run on into the next epoch, or a method with few steps an epoch would gain little.
    """

    def __init__(self, method: Method, loader: BatchLoader, timer: Timer, workers: int) -> None:
        super().__init__(method, loader, timer)
        self._ring = [loader.device.slot() for _ in range(ring_size(workers))]
        self._prefetcher = Prefetcher(
            self._jobs(), self._prepare, workers, on_start=loader.device.adopt_thread
        )
        self._in_use: tuple[object, ...] = ()

    def start(self, epoch: int) -> None:
        pass

    def next(self) -> Loaded | None:
        with self._timer("wait"):
            loaded = self._take()
        if loaded:
            with self._timer("mem2gpu"):
                self._loader.load_histories(loaded.on_device)
        return loaded

    def _take(self) -> Loaded | None:
        while True:
            # Nothing is drawn ahead of the first step, in which a method may set itself up.
            ready = self._prefetcher.take(ahead=bool(self._in_use))
            self._timer.add_overlapped(sampling=ready.sampling_s, mem2gpu=ready.mem2gpu_s)
            self._loader.device.traffic += ready.slot.traffic
            ready.slot.traffic.clear()
            if ready.loaded:
                # Freed before the step has ended, their memory could be the slot's again too soon.
                self._in_use = ready.loaded.on_device, ready.loaded.expected
            if ready.loaded or ready.job.draw is None:
                return ready.loaded

    def settle(self) -> None:
        with self._timer("wait"):
            self._prefetcher.settle()

    def close(self) -> None:
        self._prefetcher.close()

    def _jobs(self) -> Iterator[_Job]:
        now = self._timer.now
        for epoch in count(1):
            draws, more = self._loader.draws(epoch), True
            while more:
                start = now()
                draw = next(draws, None)
                more = draw is not None
                yield _Job(draw, now() - start)

    def _prepare(self, job: _Job, index: int) -> _Ready:
        now, slot, loaded = self._timer.now, self._ring[index], None
        with slot.on_own_stream():
            start = now()
            step: Step | None = self._loader.make(job.draw) if job.draw else None
            slot.synchronize()
            sampled = now()
            if step:
                batch, targets = step
                self_term = sums_while_reading(self._method, batch)
                on_device = self._loader.load_ahead(batch, slot, self_term)
                loaded = Loaded(batch, targets, on_device, map_arrays(targets, slot.copy))
            slot.synchronize()
        return _Ready(job, loaded, slot, job.planning_s + sampled - start, now() - sampled)
