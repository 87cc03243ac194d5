"""Three of PyG's usual training loops, with pyg-lib's loaders and with ours.

    make peers && .venv/bin/python benchmarks/loops.py [--loops nodes links types] [--seeds 5]

They have the settings of PyG's examples for Reddit, for unsupervised GraphSAGE and for `to_hetero`,
and run on `wordnet`, `cora` and `dblp`. Only the import differs. A score is the test accuracy after
the last epoch.
"""

import argparse
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
import torch
import torch_geometric.transforms as transforms
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE, SAGEConv, to_hetero

PYTHONS = {
    "torch_geometric.loader": Path(__file__).parents[1] / ".venv/peers/pyg/bin/python",
    "bench.pyg": sys.executable,
}


def write_graph(name: str, path: Path) -> None:
    from bench.data.cache import open_dataset
    from bench.data.load import load_dataset
    from bench.graph.features import dense

    dataset = open_dataset(load_dataset(name, offline=True).folder)
    split = next(iter(dataset.node_splits.values()))
    sources = np.repeat(np.arange(dataset.num_nodes), np.diff(dataset.indptr))
    arrays = {"edges": np.stack([sources, dataset.indices]), "x": dense(dataset.features)}
    arrays["shapes"] = np.array([kind[1:] for kind in dataset.node_types])
    np.savez(path, y=dataset.labels, train=split.train, test=split.test, **arrays)


def fit(model: torch.nn.Module, loader: Any, epochs: int, loss_of: Any) -> None:
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(epochs):
        for batch in loader:
            optimiser.zero_grad()
            loss_of(batch).backward()
            optimiser.step()
    model.eval()


def accuracy(logits: torch.Tensor, labels: torch.Tensor) -> float:
    return float((logits.argmax(1) == labels).float().mean())


def nodes(loaders: Any, graph: dict[str, torch.Tensor]) -> float:
    data = Data(graph["x"], graph["edges"], y=graph["y"])
    options = {"batch_size": 1024, "num_workers": 2, "persistent_workers": True}
    loader = loaders.NeighborLoader(data, [25, 10], graph["train"], shuffle=True, **options)
    model = GraphSAGE(data.num_features, 256, 2, int(data.y.max()) + 1, dropout=0.5)

    def loss_of(batch: Any) -> torch.Tensor:
        logits = model(batch.x, batch.edge_index)[: batch.batch_size]
        return functional.cross_entropy(logits, batch.y[: batch.batch_size])

    fit(model, loader, 10, loss_of)
    logits = model.inference(loaders.NeighborLoader(data, [-1], **options))
    return accuracy(logits[graph["test"]], data.y[graph["test"]])


def links(loaders: Any, graph: dict[str, torch.Tensor]) -> float:
    data = transforms.NormalizeFeatures()(Data(graph["x"], graph["edges"]))
    options = {"batch_size": 256, "shuffle": True, "neg_sampling_ratio": 1.0}
    model = GraphSAGE(data.num_features, 64, 2)

    def loss_of(batch: Any) -> torch.Tensor:
        first, second = model(batch.x, batch.edge_index)[batch.edge_label_index]
        logits = (first * second).sum(1)
        return functional.binary_cross_entropy_with_logits(logits, batch.edge_label)

    fit(model, loaders.LinkNeighborLoader(data, [10, 10], **options), 10, loss_of)
    rows, labels = model(data.x, data.edge_index).detach(), graph["y"]
    probe, train = torch.nn.Linear(64, int(labels.max()) + 1), graph["train"]

    def probe_loss(_: None) -> torch.Tensor:  # scikit-learn's logistic regression
        loss = functional.cross_entropy(probe(rows[train]), labels[train], reduction="sum")
        return loss + probe.weight.square().sum() / 2

    fit(probe, [None], 1000, probe_loss)
    return accuracy(probe(rows[graph["test"]]), labels[graph["test"]])


class TwoLayers(torch.nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.first, self.second = SAGEConv((-1, -1), 64), SAGEConv((-1, -1), 64)
        self.head = torch.nn.Linear(64, classes)

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        return self.head(self.second(self.first(x, edge_index).relu(), edge_index).relu())


def types(loaders: Any, graph: dict[str, torch.Tensor]) -> float:
    sizes, widths = graph["shapes"].T.tolist()
    kinds = torch.repeat_interleave(torch.tensor(sizes))
    data = Data(edge_index=graph["edges"], y=graph["y"], num_nodes=len(kinds))
    pairs, relations = kinds[data.edge_index].unique(return_inverse=True, dim=1)
    names = [f"type{kind}" for kind in range(len(sizes))]
    keys = [(names[source], "to", names[target]) for source, target in pairs.T]
    typed = data.to_heterogeneous(kinds, relations, names, keys)
    for kind, rows in enumerate(graph["x"].split(sizes)):
        x = rows.split(widths, 1)[kind]
        typed[names[kind]].x = x.contiguous() if x.numel() else torch.eye(len(rows))
    kind = int(kinds[graph["train"][0]])
    name, first = names[kind], sum(sizes[:kind])

    def loader(part: str, **options: Any) -> Any:
        inputs = name, graph[part] - first
        return loaders.NeighborLoader(typed, [10, 10], inputs, batch_size=1024, **options)

    def outputs(batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        count = batch[name].batch_size
        return model(batch.x_dict, batch.edge_index_dict)[name][:count], batch[name].y[:count]

    model = to_hetero(TwoLayers(int(data.y.max()) + 1), typed.metadata())
    outputs(next(iter(loader("train"))))  # makes the lazy layers
    fit(model, loader("train", shuffle=True), 20, lambda b: functional.cross_entropy(*outputs(b)))
    return accuracy(*map(torch.cat, zip(*map(outputs, loader("test")), strict=True)))


LOOPS = {"nodes": (nodes, "wordnet"), "links": (links, "cora"), "types": (types, "dblp")}


def measure(loop: str, module: str, path: str, seeds: str) -> None:
    graph = {key: torch.from_numpy(array) for key, array in np.load(path).items()}
    scores = []
    for seed in range(int(seeds)):
        torch.manual_seed(seed)
        scores.append(LOOPS[loop][0](import_module(module), graph))
    print(f"{loop}\t{module}\t{fmean(scores):.3f} ± {stdev(scores):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--loops", nargs="+", choices=LOOPS, default=LOOPS)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for loop in arguments.loops:
        with tempfile.TemporaryDirectory() as folder:
            write_graph(LOOPS[loop][1], path := Path(folder, "graph.npz"))
            for module, python in PYTHONS.items():
                command = [python, "-I", __file__, "measure", loop, module, path, arguments.seeds]
                subprocess.run(list(map(str, command)), check=True)


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["measure"] else main()
