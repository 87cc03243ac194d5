"""Cluster-GCN's preparation with each partitioner: its time, peak memory and cut.

python benchmarks/partition.py synthetic-products wordnet
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import bench
from bench.contract.support import fit_method
from bench.data.cache import open_dataset
from bench.data.load import load_dataset
from bench.data.problem import fit_to_dataset, open_problem
from bench.loading.device import Device
from bench.methods.cluster_gcn import ClusterGcn
from bench.tasks.create import create_task
from bench.training.peak_memory import PeakMemory
from bench.training.timer import Timer
from bench.training.trainer import Trainer
from bench.training.warm_up import touch_pages


def measure(name: str, partitioner: str) -> str:
    folder = load_dataset(name, offline=True).folder
    settings = fit_to_dataset(bench.Settings(precompute="on"), open_dataset(folder))
    task = create_task(open_problem(folder, settings), settings)
    _, params = fit_method(ClusterGcn, ClusterGcn.Params(partitioner=partitioner), task)
    graph, timer, memory = task.graph, Timer(lambda: None), PeakMemory()
    touch_pages(graph)
    memory.end(None)
    with timer.ignoring_compilation():
        parts = Trainer(ClusterGcn, params, task, 0, Device("cpu"), timer).method.parts
    memory.end("train")
    sizes, owners = list(map(len, parts)), np.empty(graph.num_nodes, np.int32)
    owners[np.concatenate(parts)] = np.repeat(np.arange(len(parts)), sizes)
    cut = np.mean(np.repeat(owners, graph.degree) != owners[graph.indices])
    seconds, gb = timer.columns()["prepare_s"], memory.columns["train_rss_mb"] * 2**20 / 1e9
    return f"{seconds:.1f} s\t{gb:.1f} GB\tcut {cut:.1%}\tparts of {min(sizes)} to {max(sizes)}"


if __name__ == "__main__":
    for name in sys.argv[1:]:
        for partitioner in ("clusters", "metis"):
            with ProcessPoolExecutor(1) as own:  # for a peak of its own
                print(name, partitioner, own.submit(measure, name, partitioner).result(), sep="\t")
