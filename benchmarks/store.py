"""What a result folder's size costs: storing one more run, a command's start and end, the report.

    python benchmarks/store.py [--runs 2000] [--seeds 3]

The folder is filled with copies of one short real run, under other seeds and learning rates.
"""

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import bench
from bench.report.publish import write_report
from bench.runs.spec import Record
from bench.runs.store import Store


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{name:<32}{time.perf_counter() - start:8.3f} s", flush=True)


def copy(record: Record, number: int, seeds: int) -> Record:
    params = json.loads(record.run["params"]) | {"lr": 1 + number // seeds}
    cells = {"run_id": f"r{number:015x}", "seed": number % seeds}
    run = record.run | cells | {"params": json.dumps(params, sort_keys=True)}
    return replace(record, run=run, epochs=[row | cells for row in record.epochs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        out, settings = Path(folder), {"epochs": 20, "target": 0.5}
        bench.run(methods=["graphsage"], seeds=1, settings=settings, out=out, quiet=True)
        (record,) = Store(out).all()
        for number in range(given.runs + 1):
            with (
                timed(f"storing run {number + 2:,}") if number in (0, given.runs) else nullcontext()
            ):
                Store(out).put(copy(record, number, given.seeds))
        Store(out).conclude()
        with timed("a command's start and end"):
            (store := Store(out)).begin([])
            store.conclude()
        with timed("the report"):
            write_report(bench.read_results(out), out / "report.html")


if __name__ == "__main__":
    main()
