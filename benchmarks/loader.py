"""Our loader against PyG's with pyg-lib and against GraphBolt: a batch with its features.

    make speed-loader [ARGS="--graphs wordnet --rounds 5"]

Each contender runs in a process of its own, in turn, with 0 and with 2 workers. A batch has 1,024
training nodes, which draw 10 neighbours, and each of those 25. The time to the first batch is from
the start of the process.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median
from typing import Any

PEERS = Path(__file__).parents[1] / ".venv/peers"
CONTENDERS = {
    "bench.pyg": sys.executable,
    "bench.Loader": sys.executable,
    "pyg-lib": PEERS / "pyg/bin/python",
    "graphbolt": PEERS / "graphbolt/bin/python",
}
BATCHES, SIZE = 150, 1024
_SIZE_TOLERANCE = 0.2  # GraphBolt's seeds draw again in the second layer


def write_arrays(name: str, folder: Path) -> None:
    import numpy as np

    from bench.data.cache import open_dataset
    from bench.data.load import load_dataset
    from bench.graph.features import dense

    dataset = open_dataset(load_dataset(name, offline=True).folder)
    sources = np.repeat(np.arange(dataset.num_nodes), np.diff(dataset.indptr))
    arrays = {"edges": np.stack([sources, dataset.indices]), "indptr": dataset.indptr}
    arrays |= {"x": dense(dataset.features), "y": dataset.labels}
    arrays["train"] = next(iter(dataset.node_splits.values())).train
    for key, array in arrays.items():
        np.save(folder / f"{key}.npy", array)


def make_loader(name: str, folder: Path, workers: int) -> tuple[Any, Any]:
    """A contender's loader, and the function that gives a batch's features."""
    import numpy as np
    import torch

    x, y, edges, indptr, train = (
        torch.from_numpy(np.load(folder / f"{key}.npy"))
        for key in ("x", "y", "edges", "indptr", "train")
    )
    options = {"batch_size": SIZE, "shuffle": True, "drop_last": True}
    if name == "graphbolt":
        import dgl.graphbolt as gb

        graph = gb.fused_csc_sampling_graph(indptr.int(), edges[1].int())
        store = gb.BasicFeatureStore({("node", None, "x"): gb.TorchBasedFeature(x)})
        seeds = gb.ItemSet((train.int(), y[train]), names=("seeds", "labels"))
        pipe = gb.ItemSampler(seeds, **options).sample_neighbor(graph, [25, 10])
        pipe = pipe.fetch_feature(store, node_feature_keys=["x"])
        return gb.DataLoader(pipe, num_workers=workers), lambda batch: batch.node_features["x"]

    from torch_geometric.data import Data

    data = Data(x, edges, y=y)
    if name == "bench.Loader":
        import bench

        options |= {"fanouts": (25, 10), "format": "pyg", "workers": workers}
        return bench.Loader(data, nodes=train, **options), lambda batch: batch.x
    if name == "bench.pyg":
        from bench.pyg import NeighborLoader
    else:
        from torch_geometric.loader import NeighborLoader
    options |= {"num_workers": workers, "persistent_workers": workers > 0}
    return NeighborLoader(data, [10, 25], train, **options), lambda batch: batch.x


def measure(name: str, folder: str, workers: str, started: str) -> None:
    loader, features_of = make_loader(name, Path(folder), int(workers))
    first_s = 0.0
    for batch in loader:  # an epoch to warm up
        features_of(batch)
        first_s = first_s or time.time() - float(started)
    rows, start = [], time.perf_counter()
    while len(rows) < BATCHES:
        rows += [len(features_of(batch)) for batch in loader]
    ms = 1000 * (time.perf_counter() - start) / len(rows)
    print(json.dumps({"ms": ms, "first_s": first_s, "rows": fmean(rows)}))


def race(folder: Path, rounds: int) -> None:
    found: dict[tuple[str, int], list[dict[str, float]]] = {}
    for index in range(-1, rounds):  # the first compiles, and fills the file cache
        for name, python in CONTENDERS.items():
            for workers in (0, 2):
                command = [python, "-I", __file__, "measure", name, folder, workers, time.time()]
                done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
                if done.returncode:
                    sys.exit(f"{name} failed:\n{done.stderr}")
                if index >= 0:
                    result = json.loads(done.stdout.splitlines()[-1])
                    found.setdefault((name, workers), []).append(result)

    def middle(name: str, key: str) -> list[float]:
        return [median(result[key] for result in found[name, workers]) for workers in (0, 2)]

    ours = min(middle("bench.pyg", "ms")), middle("bench.pyg", "rows")[0]
    print("loader", "ms, 0 workers", "ms, 2", "best over ours", "first batch, s", "rows", sep="\t")
    for name in CONTENDERS:
        ms, rows = middle(name, "ms"), middle(name, "rows")[0]
        if abs(rows / ours[1] - 1) > _SIZE_TOLERANCE:
            sys.exit(f"unequal work: {name} reads {rows:,.0f} rows a batch, and we {ours[1]:,.0f}")
        figures = *ms, min(ms) / ours[0], min(middle(name, "first_s"))
        print(name, *(f"{figure:.2f}" for figure in figures), f"{rows:,.0f}", sep="\t", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--graphs", nargs="+", default=["wordnet", "arxiv-tape"])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    for graph in arguments.graphs:
        with tempfile.TemporaryDirectory() as folder:
            write_arrays(graph, Path(folder))
            print(graph)
            race(Path(folder), arguments.rounds)


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["measure"] else main()
