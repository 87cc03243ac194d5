"""Work that threads do ahead of its use: in order, and never far ahead."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Generic, TypeVar

import numba

from bench.errors import BadInput, install_command

Job = TypeVar("Job")
Result = TypeVar("Result")
_END: Any = object()


def ring_size(workers: int, each: int = 1) -> int:
    """The number of slots: `each` for a worker, one for a waiting result and one in use."""
    return workers * each + 2


class Prefetcher(Generic[Job, Result]):
    """Gives `work(job, slot)` for each of `jobs`, and raises its error in that job's turn.

    One thread advances `jobs`, and `workers` threads do the work. A slot is given out again only
    when the result after its own has been asked for. If the work `is_serial`, it uses none of
    numba's threads. Each thread calls `on_start` first.
    """

    def __init__(
        self,
        jobs: Iterator[Job],
        work: Callable[[Job, int], Result],
        workers: int,
        is_serial: bool = False,
        each: int = 1,
        on_start: Callable[[], None] = lambda: None,
    ) -> None:
        if not is_serial:
            numba.get_num_threads()  # starts its pool
            if numba.threading_layer() == "workqueue":  # which would abort the process
                advice = install_command("tbb")
                raise BadInput(f"workers need numba's OpenMP or TBB threads: {advice}")
        self._jobs, self._work, self._slots = jobs, work, ring_size(workers, each)

        def first() -> None:
            if not is_serial:
                numba.set_num_threads(1)  # for this thread alone
            on_start()

        self._planner = ThreadPoolExecutor(1, "planner", first)
        self._workers = ThreadPoolExecutor(workers, "worker", first)
        self._queue: deque[Future[Result]] = deque()
        self._started = 0

    def __iter__(self) -> Iterator[Result]:
        try:
            while (result := self.take()) is not _END:
                yield result
        finally:
            self.close()

    def take(self, ahead: bool = True) -> Result:
        while len(self._queue) < (self._slots if ahead else 1):
            job = self._planner.submit(next, self._jobs, _END)
            self._queue.append(self._workers.submit(self._do, job, self._started % self._slots))
            self._started += 1
        return self._queue.popleft().result()

    def settle(self) -> None:
        """Wait until the threads are idle."""
        wait(self._queue)

    def close(self) -> None:
        for pool in (self._workers, self._planner):
            pool.shutdown(cancel_futures=True)

    def _do(self, planned: Future[Job], slot: int) -> Result:
        job: Any = planned.result()
        return _END if job is _END else self._work(job, slot)
