"""One process against two, each of one thread, and two torchrun nodes on loopback.

python benchmarks/ranks.py --work DIR
"""

import argparse
import os
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd

import bench

COLUMNS = ["total_s", "sampling_s", "mem2gpu_s", "compute_s", "comm_s", "valid_score", "test_score"]


def speed_up(dataset, seeds, epochs, out):
    """A race goes seed by seed, so the two sizes take turns."""
    settings, sweep = {"epochs": epochs, "target": 0.7}, {"world_size": [1, 2]}
    options = {"methods": ["graphsage"], "seeds": seeds, "threads": 1, "device": "cpu"}
    runs = bench.run(dataset, settings=settings, sweep=sweep, out=out, force=True, **options)
    print(runs.groupby("world_size")[[*COLUMNS, "peak_rss_mb"]].mean().astype(float).round(4).T)
    times = runs.pivot(index="seed", columns="world_size", values="total_s")
    ratios = times[1] / times[2]
    print(f"speed-up: median {ratios.median():.2f}, from {ratios.min():.2f} to {ratios.max():.2f}")


def two_nodes(dataset, out):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes", "2"]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", str(port)]
    run = ["-m", "bench", "run", "--dataset", dataset, "--methods", "graphsage", "--seeds", "1"]
    run += ["--threads", "1", "--device", "cpu", "--force", "--out", str(out)]
    run += ["--set", "world_size=2", "--set", "epochs=2", "--set", "target=0.7"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    nodes = [
        subprocess.Popen([*torchrun, "--node-rank", rank, *run], env=environment) for rank in "01"
    ]
    print("exit statuses:", [node.wait() for node in nodes])
    print(pd.read_csv(out / "runs.csv")[["status", "world_size", *COLUMNS]].to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--dataset", default="arxiv-tape")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=6)
    given = parser.parse_args()
    speed_up(given.dataset, given.seeds, given.epochs, given.work / "ranks")
    two_nodes(given.dataset, given.work / "nodes")


if __name__ == "__main__":
    main()
