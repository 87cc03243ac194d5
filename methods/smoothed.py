"""Controls on the smoothed features P^depth X, which need no sampling and no hidden layer.

`sgc` is a linear model on them (Wu et al. 2019). YOSO's predictions lie in a span of the same
features, so it shows how much YOSO adds. `untrained` scores a link by the dot product of two
rows, whatever the others' loss, and shows how much training adds.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import Tensor

import bench

_CHUNK_ROWS = 1 << 15


class Smoothed(bench.WholeGraphMethod):
    role = "control"
    models = ("gcn",)
    precompute = ("on",)

    def prepare(self, rng: np.random.Generator) -> None:
        self.smoothed = self.setup.inputs
        for _ in range(self.setup.hops):
            self.smoothed = bench.propagate(self.graph, self.smoothed)


class Sgc(Smoothed):
    name = "sgc"
    label = "SGC"
    order = 91
    default_settings = MappingProxyType({"lr": 0.2})  # the paper's
    unseen: np.ndarray | None = None  # the whole graph's smoothed features, in an inductive run

    def build_model(self) -> torch.nn.Module:
        return torch.nn.Linear(self.smoothed.shape[1], self.setup.output_width)

    def keep_on_device(self) -> Mapping[str, Any]:
        return {"smoothed": self.smoothed}

    def forward(self, batch: bench.DeviceBatch) -> bench.Output:
        if not batch.repeated:
            self.rows = self.kept["smoothed"].index_select(0, batch.outputs)
        return bench.Output(self.model(self.rows))

    def predict(self, nodes: np.ndarray) -> Tensor:
        chunks = torch.tensor(nodes, device=self.setup.device).split(_CHUNK_ROWS)
        return torch.cat([self.model(self.kept["smoothed"][ids]).cpu() for ids in chunks])

    def predict_unseen(self, graph: bench.Graph, nodes: np.ndarray) -> Tensor:
        if self.unseen is None:
            self.unseen = graph.compact_features
            for _ in range(self.setup.settings.depth):
                self.unseen = bench.propagate(graph, self.unseen)
        chunks = np.split(nodes, range(_CHUNK_ROWS, len(nodes), _CHUNK_ROWS))
        rows = (torch.from_numpy(self.unseen[ids]).to(self.setup.device) for ids in chunks)
        return torch.cat([self.model(chunk).cpu() for chunk in rows])


class Untrained(Smoothed):
    name = "untrained"
    label = "Untrained"
    order = 92
    tasks = ("link",)

    def build_model(self) -> torch.nn.Module:
        return torch.nn.Identity()

    def predict(self, nodes: np.ndarray) -> Tensor:
        return torch.from_numpy(self.smoothed[nodes])
