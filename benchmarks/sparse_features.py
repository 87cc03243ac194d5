"""How much quicker training is with sparse features than with their dense copy, on real graphs.

YOSO_BENCH_DATA=DIR python benchmarks/sparse_features.py
"""

import time
from dataclasses import replace
from statistics import median

from scipy.sparse import csr_array

import bench
from bench.contract.support import fit_method
from bench.data.cache import open_dataset
from bench.data.load import load_dataset
from bench.data.problem import fit_to_dataset, open_problem
from bench.loading.device import Device
from bench.plugins.registry import discover
from bench.runs.worker import use_threads
from bench.tasks.create import create_task
from bench.training.timer import Timer
from bench.training.trainer import Trainer

GRAPHS = ("cora", "citeseer", "arxiv-tape", "pubmed", "amazon-computers")
METHODS = ("graphsage", "ladies", "graphsaint-rw", "cluster-gcn", "full-batch")
STEPS, ROUNDS = 4, 7


def gain(problem, settings: bench.Settings, kind) -> float:
    device, sparse, trainers = Device("cpu"), csr_array(problem.features), []
    for features in (sparse.toarray(), sparse):
        task = create_task(replace(problem, features=features), settings)
        fitted, params = fit_method(kind, kind.Params(), task)
        timer = Timer(device.synchronize)
        trainers.append(Trainer(kind, params, replace(task, settings=fitted), 0, device, timer))
        trainers[-1].train_epoch()  # compiles
    seconds: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for times, trainer in zip(seconds, trainers, strict=True):
            started = time.perf_counter()
            trainer.train_epoch()
            times.append(time.perf_counter() - started)
    return median(seconds[0]) / median(seconds[1])


def main() -> None:
    use_threads(2)
    methods = discover().methods
    print("| Graph | Features | Not zero |", " | ".join(f"`{name}`" for name in METHODS), "|")
    print("|---" * (3 + len(METHODS)) + "|")
    for name in GRAPHS:
        folder = load_dataset(name, offline=True).folder
        settings = fit_to_dataset(bench.Settings(max_steps=STEPS), open_dataset(folder))
        problem = open_problem(folder, settings)
        table = csr_array(problem.features)
        gains = " | ".join(f"{gain(problem, settings, methods[m].cls):.1f}" for m in METHODS)
        print(f"| `{name}` | {table.shape[1]:,} | {table.nnz / table.shape[0]:.0f} | {gains} |")


if __name__ == "__main__":
    main()
