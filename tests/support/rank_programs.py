"""Programs that use a loader in several processes: `python rank_programs.py NAME FOLDER`."""

import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch_geometric.data import Data

import bench
from bench.loaders import ranks
from bench.pyg import LinkNeighborLoader, NeighborLoader

RNG = np.random.default_rng(0)
DATA = Data(torch.ones(2000, 64), torch.from_numpy(RNG.integers(2000, size=(2, 16_000))))
SEEDS = torch.arange(1001)


def _epochs(loader):
    """Each step waits for the other ranks, as a backward pass does."""
    epochs = [[], []]
    for epoch in epochs:
        for batch in loader:
            dist.barrier()
            weights = batch.get("loss_weight", torch.zeros(1))
            ids = batch.input_id if "edge_label_index" in batch else batch.n_id[: batch.batch_size]
            epoch.append([ids.tolist(), float(weights.sum())])
        assert len(loader) == len(epoch)
    return epochs


def _rank(rank, folder, methods):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.manual_seed(rank)
    own, found = SEEDS.split(601)[rank], {}
    options = {"batch_size": 100, "shuffle": True}
    for method in methods:
        loaders = {
            "shared": bench.Loader(DATA, method, nodes=SEEDS, format="pyg", seed=rank, **options),
            "pyg": NeighborLoader(DATA, [3, 3], SEEDS, method=method, **options),
            "by hand": NeighborLoader(DATA, [3, 3], own, method=method, **options),
        }
        found |= {f"{method} {name}": _epochs(loader) for name, loader in loaders.items()}
    links = LinkNeighborLoader(DATA, [3], DATA.edge_index[:, SEEDS], **options)
    found["links"] = _epochs(links)
    found["dropped"] = _epochs(NeighborLoader(DATA, [3], own, drop_last=True, **options))
    found["in order"] = _epochs(NeighborLoader(DATA, [3], SEEDS, batch_size=500))
    if rank == 0:
        ranks._PATIENCE_S = 0.05
        with warnings.catch_warnings(record=True) as caught:
            alone = list(NeighborLoader(DATA, [3], SEEDS, **options))
        found["alone"] = [sum(batch.batch_size for batch in alone), str(caught[0].message)]
    dist.barrier()
    Path(folder, f"{rank}.json").write_text(json.dumps(found))
    dist.destroy_process_group()


def ddp(folder, *methods):
    torch.multiprocessing.spawn(_rank, (folder, methods), 2)


def fork(folder):
    """The parent has used every pool of threads before it forks."""
    torch.set_num_threads(2)
    loaders = [NeighborLoader(DATA, [9, 9], batch_size=500, num_workers=n) for n in (0, 2)]
    loaders += [bench.Loader(DATA, m, batch_size=500) for m in ("graphsage", "labor", "shadow")]
    assert all(len(list(loader)) == 4 for loader in loaders)
    (torch.rand(500, 500) @ torch.rand(500, 500)).exp().sum()
    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    loaders.append(bench.Loader(DATA, "ladies", batch_size=500, workers=2))
    Path(folder, "child.json").write_text(json.dumps([len(list(each)) for each in loaders]))


def lightning(folder):
    import pytorch_lightning as pl

    class Module(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen = torch.nn.Linear(64, 1), {}

        def training_step(self, batches):
            batches = {name: batch for name, batch in batches.items() if batch is not None}
            for name, batch in batches.items():
                seen = self.seen.setdefault(f"{name} {self.current_epoch}", [])
                seen.append(batch.n_id[: batch.batch_size].tolist())
            return sum(self.layer(batch.x).sum() for batch in batches.values())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0)

    loaders = {
        "pyg": NeighborLoader(DATA, [3], SEEDS, batch_size=100, shuffle=True, num_workers=1),
        "bench": bench.Loader(DATA, "labor", nodes=SEEDS, batch_size=100, format="pyg"),
        "walks": NeighborLoader(DATA, [3], SEEDS, method="graphsaint-rw", shuffle=True, roots=7),
    }
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = pl.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, **options)
    trainer.fit(module := Module(), pl.utilities.CombinedLoader(loaders, "max_size"))
    Path(folder, f"{trainer.global_rank}.json").write_text(json.dumps(module.seen))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
