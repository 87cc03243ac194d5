"""The most that a command may ask for."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bench.errors import BadInput, shorten

MAX_COUNTS = {"seeds": 1_000, "trials": 10_000, "repeats": 10_000, "warm_epochs": 10_000}
MAX_SWEEP_POINTS = 2_000
MAX_RUNS = 50_000
MAX_CELLS = 1_000  # of a study


def check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count > MAX_COUNTS[name]:
            raise BadInput(
                f"--{name.replace('_', '-')} {shorten(count)} is out of range; "
                f"the limit is {MAX_COUNTS[name]:,}"
            )


def check_sweep(sweep: Mapping[str, Sequence[Any]]) -> None:
    """Refuse an empty or too large sweep by its lengths, before any point is made."""
    points = 1
    for key, values in sweep.items():
        if len(values) == 0:
            raise BadInput(f"--sweep {shorten(key)} has no values")
        points *= len(values)
    if points > MAX_SWEEP_POINTS:
        sizes = shorten(" x ".join(str(len(values)) for values in sweep.values()))
        raise BadInput(
            f"--sweep has {sizes} points, and the limit is {MAX_SWEEP_POINTS:,}; "
            "sweep fewer values, or search them with `yoso-bench tune`"
        )


def count_runs(methods: Iterable[str], sweep: Mapping[str, Sequence[Any]]) -> int:
    """The runs for one seed. A sweep of one method's parameter multiplies only that method."""
    return sum(
        math.prod(len(sweep[key]) for key in sweep if key.rpartition(".")[0] in ("", method))
        for method in methods
    )


def check_runs(
    methods: Iterable[str], sweep: Mapping[str, Sequence[Any]], seeds: int, trials: int
) -> None:
    if (runs := count_runs(methods, sweep) * seeds * trials) > MAX_RUNS:
        factor = "trials" if trials > 1 else "sweep points"
        raise BadInput(
            f"the methods, seeds and {factor} make {runs:,} runs, and the limit is {MAX_RUNS:,}; "
            "divide them among several commands"
        )
