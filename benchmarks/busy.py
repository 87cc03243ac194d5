"""What brief spinning costs on a quiet machine, and what it saves beside one busy process.

    python benchmarks/busy.py [--dataset first-look] [--method graphsaint-rw] [--rounds 20]

The contenders alternate, and each is set against OpenMP's default on the quiet machine.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from tempfile import TemporaryDirectory

import bench

OPENMP_SPINS = "300000"


def time_run(dataset: str, method: str, spins: str | None) -> tuple[float, float]:
    """The run's seconds, and its share of waiting."""
    if spins:  # read when this process starts its first run
        os.environ["GOMP_SPINCOUNT"] = spins
    settings = {"epochs": 10, "hidden": 32, "target": 0.5}
    with TemporaryDirectory() as out:
        runs = bench.run(
            dataset, methods=[method], seeds=1, settings=settings, out=out, quiet=True
        )
    return runs["total_s"][0], runs["cpu_wait_share"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="first-look")
    parser.add_argument("--method", default="graphsaint-rw")
    parser.add_argument("--rounds", type=int, default=20)
    given = parser.parse_args()
    pools = {spins: ProcessPoolExecutor(1, get_context("spawn")) for spins in (OPENMP_SPINS, None)}

    def run(spins: str | None) -> tuple[float, float]:
        return pools[spins].submit(time_run, given.dataset, given.method, spins).result()

    def report(name: str, runs: list[tuple[float, float]]) -> None:
        seconds, shares = zip(*runs, strict=True)
        waits = f"waiting {min(shares):.3f} to {max(shares):.3f}"
        print(f"{name:<24}{median(seconds):7.3f} s {median(seconds) / usual:6.2f} times, {waits}")

    quiet = [(run(OPENMP_SPINS), run(None)) for _ in range(given.rounds)]
    usual = median(theirs[0] for theirs, _ in quiet)
    report("quiet, OpenMP's default", [theirs for theirs, _ in quiet])
    report("quiet, ours", [ours for _, ours in quiet])
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            report("busy, ours", [run(None) for _ in range(3)])
            report("busy, OpenMP's default", [run(OPENMP_SPINS)])
        finally:
            busy.kill()


if __name__ == "__main__":
    main()
