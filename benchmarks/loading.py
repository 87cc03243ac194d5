"""Time and memory of reading synthetic tables of growing size, and of refusing those past a limit.

    python benchmarks/loading.py --work DIR

Each line is one `yoso-bench inspect` with an empty cache, start-up included.
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv


def edges(folder: Path, count: int, nodes: int = 0) -> None:
    ends = np.random.default_rng(0).integers(nodes or count // 10, size=(2, count))
    csv.write_csv(pa.table({"source": ends[0], "target": ends[1]}), folder / "edges.csv")


def columns(folder: Path, width: int, rows: int = 1000) -> None:
    edges(folder, 10 * rows, rows)
    rng = np.random.default_rng(0)
    with (folder / "nodes.csv").open("w") as stream:
        print("id,label", *(f"f{j}" for j in range(width)), sep=",", file=stream)
        for node in range(rows):
            cells = np.where(rng.random(width) < 0.01, "1", "0")
            print(node, node % 5, ",".join(cells), sep=",", file=stream)


def feature_lists(folder: Path, nodes: int) -> None:
    edges(folder, 10 * nodes, nodes)
    lists = np.random.default_rng(0).integers(100_000, size=(nodes, 20)).tolist()
    (folder / "features.json").write_text(json.dumps(dict(enumerate(lists))))


def gzip_bomb(folder: Path, gigabytes: int) -> None:
    (folder / "edges.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 25_000_000) * 10 * gigabytes)


CASES = [
    *((edges, count) for count in (1_000_000, 10_000_000, 50_000_000)),
    *((columns, width) for width in (1_000, 10_000, 99_000, 200_000)),
    *((feature_lists, nodes) for nodes in (100_000, 1_000_000)),
    (gzip_bomb, 100),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, required=True)
    folder = parser.parse_args().work / "loading"
    for write, size in CASES:
        shutil.rmtree(folder, ignore_errors=True)
        (graph := folder / "graph").mkdir(parents=True)
        with ProcessPoolExecutor(1) as pool:  # or a child's peak would start from this process's
            pool.submit(write, graph, size).result()
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "bench", "inspect", graph],
            env=os.environ | {"YOSO_BENCH_CACHE": str(folder / "cache")},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, megabytes = time.perf_counter() - started, usage.ru_maxrss / 1024
        on_disk = sum(path.stat().st_size for path in graph.iterdir()) / 1e6
        outcome = "refused" if status else "read"
        print(
            f"{write.__name__} {size:,}: {on_disk:,.0f} MB {outcome} "
            f"in {seconds:.1f} s, {megabytes:,.0f} MB",
            flush=True,
        )
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
