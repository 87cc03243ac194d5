"""How long a run takes beside one busy process, and what watching for one costs a quiet machine.

    python benchmarks/busy.py [--dataset first-look] [--method graphsaint-rw] [--rounds 20]

The contenders alternate. Each run has a fresh process, with the watch or without.
"""

import argparse
import math
import multiprocessing
import subprocess
import sys
from statistics import median
from typing import Any

from bench.runs import worker
from bench.runs.machine import place_runs
from bench.runs.plan import plan_runs
from bench.runs.request import Request


def work(watches: bool, *arguments: Any) -> None:
    if not watches:
        worker.spin_only_when_alone = lambda: None
    worker.work(*arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="first-look")
    parser.add_argument("--method", default="graphsaint-rw")
    parser.add_argument("--rounds", type=int, default=20)
    given = parser.parse_args()
    request = Request.read(given.dataset, [given.method], settings={"epochs": 10, "hidden": 32})
    (spec,) = plan_runs(request).specs
    (placement,) = place_runs(["cpu"], None)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["bench.runs.preload", "__main__"])

    def run(watches: bool) -> tuple[float, float]:
        """The run's seconds, and its share of waiting."""
        (receiver, sender), (watched, _parent) = context.Pipe(False), context.Pipe(False)
        arguments = spec, placement, None, math.inf, sender, watched
        process = context.Process(target=work, args=(watches, *arguments))
        process.start()
        while (message := receiver.recv())[0] != "done":
            pass
        process.join()
        return message[1]["total_s"], message[1]["cpu_wait_share"]

    def report(name: str, runs: list[tuple[float, float]]) -> None:
        seconds, shares = zip(*runs, strict=True)
        ratio, waits = median(seconds) / usual, f"{min(shares):.2f} to {max(shares):.2f}"
        print(f"{name:<24}{median(seconds):7.3f} s {ratio:6.2f} times, waiting {waits}", flush=True)

    quiet = [(run(False), run(True)) for _ in range(given.rounds)]
    usual = median(plain[0] for plain, _ in quiet)
    report("quiet, always spinning", [plain for plain, _ in quiet])
    report("quiet, with the watch", [watched for _, watched in quiet])
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            report("busy, with the watch", [run(True) for _ in range(5)])
            report("busy, always spinning", [run(False)])
        finally:
            busy.kill()


if __name__ == "__main__":
    main()
