"""Writes results/speed.csv. A ratio is the peer's time over ours."""

import argparse
import csv
import os
import warnings
from pathlib import Path

os.environ.setdefault("DGLBACKEND", "pytorch")

from bench.data.load import load_dataset
from bench.runs.worker import use_threads
from bench.training.warm_up import keep_freed_memory
from benchmarks.speed.cases import CASES, Arena, dgl
from benchmarks.speed.timing import race

COLUMNS = ("case", "graph", "threads", "ours_ms", "peer", "peer_ms", "ratio")


def default_graphs() -> list[str]:
    root = Path(os.environ.get("YOSO_BENCH_DATA") or "data")
    real = [name for name in ("wordnet", "arxiv-tape") if (root / name.replace("-", "_")).is_dir()]
    return [*(real or ["synthetic-arxiv"]), "synthetic-reddit"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--graphs", nargs="+", default=default_graphs())
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--threads", nargs="+", type=int, default=[2])
    parser.add_argument("--out", type=Path, default=Path("results/speed.csv"))
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module=r"dgl\.")
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")

    keep_freed_memory()  # as a run does; the peers share the process, and gain too
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    with arguments.out.open("w", newline="") as stream:
        table = csv.writer(stream, lineterminator="\n")
        table.writerow(COLUMNS)
        for graph in arguments.graphs:
            stored = load_dataset(graph, offline=True)
            arena = Arena(stored.folder)
            for name in arguments.cases:
                for threads in arguments.threads:
                    use_threads(threads)
                    dgl.utils.set_num_threads(threads)
                    ours, peer, theirs = race(CASES[name](arena))
                    figures = f"{ours:.3f}", peer, f"{theirs:.3f}", f"{theirs / ours:.2f}"
                    table.writerow((name, stored.name, threads, *figures))
                    stream.flush()
                    print(name, stored.name, threads, *figures, sep="\t", flush=True)


main()
