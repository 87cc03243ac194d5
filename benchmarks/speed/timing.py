"""Timing contenders in turn: absolute times drift on a shared machine, and ratios hold."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean, median

# Does the work of round i, and returns its size (nodes, entries) for the check of equal work.
Contender = Callable[[int], tuple[int, int]]
_SIZE_TOLERANCE = 0.05


@dataclass
class Case:
    ours: Contender
    peers: dict[str, Contender]
    rounds: int = 15
    warm_up: int = 2


def race(case: Case) -> tuple[float, str, float]:
    """Our median in ms, the fastest peer, and its median."""
    contenders = {"ours": case.ours, **case.peers}
    times: dict[str, list[float]] = {name: [] for name in contenders}
    sizes: dict[str, list[tuple[int, int]]] = {name: [] for name in contenders}
    for index in range(-case.warm_up, case.rounds):
        for name, contender in contenders.items():
            start = time.perf_counter()
            size = contender(index)
            if index >= 0:
                times[name].append(1000 * (time.perf_counter() - start))
                sizes[name].append(size)

    means = {name: [fmean(part) for part in zip(*sizes[name], strict=True)] for name in sizes}
    for name in case.peers:
        for ours, theirs in zip(means["ours"], means[name], strict=True):
            if abs(ours - theirs) > _SIZE_TOLERANCE * theirs:
                raise RuntimeError(
                    f"unequal work: our sizes are {means['ours']}, {name}'s {means[name]}"
                )
    fastest = min(case.peers, key=lambda name: median(times[name]))
    return median(times["ours"]), fastest, median(times[fastest])
