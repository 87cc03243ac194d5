"""Controls on the smoothed features P^depth X, which need no sampling and no hidden layer.

`sgc` is a linear model on them (Wu et al. 2019). YOSO's predictions lie in a span of the same
features, so it shows how much YOSO adds. `untrained` scores a link by the dot product of two
rows, whatever the others' loss, and shows how much training adds.

Smoothing fills sparse features in. Where that would cost more, `sgc` computes the same outputs as
P^depth (X W) at every step.
"""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse
from torch import Tensor

import bench

_CHUNK_ROWS = 1 << 15
_SPARSE_COST = 8  # of a multiply-add, in dense ones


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
    takes_sparse = True
    unseen: np.ndarray | None = None  # the whole graph's smoothed features, in an inductive run

    @cached_property
    def smooths_outputs(self) -> bool:
        graph, table = self.graph, self.graph.compact_features
        if not issparse(table) or type(self) is not Sgc:  # a subclass may read `smoothed`
            return False
        entries = table.nnz + self.setup.settings.depth * (len(graph.indices) + graph.num_nodes)
        return _SPARSE_COST * entries < len(self.setup.train_nodes) * table.shape[1]

    def prepare(self, rng: np.random.Generator) -> None:
        if not self.smooths_outputs:
            super().prepare(rng)

    def build_model(self) -> torch.nn.Module:
        table = self.graph.compact_features if self.smooths_outputs else self.smoothed
        return torch.nn.Linear(table.shape[1], self.setup.output_width)

    def keep_on_device(self) -> Mapping[str, Any]:
        if not self.smooths_outputs:
            return {"smoothed": self.smoothed}
        block = bench.full_block(self.graph, np.arange(self.graph.num_nodes))
        block.symmetric = True
        return {"features": self.graph.compact_features, "P": block}

    def forward(self, batch: bench.DeviceBatch) -> bench.Output:
        if self.smooths_outputs:
            return bench.Output(self._smoothed_outputs(batch.outputs))
        if not batch.repeated:
            self.rows = self.kept["smoothed"].index_select(0, batch.outputs)
        return bench.Output(self.model(self.rows))

    def _smoothed_outputs(self, nodes: Tensor) -> Tensor:
        outputs = self.kept["features"] @ self.model.weight.T
        for _ in range(self.setup.settings.depth):
            outputs = self.kept["P"] @ outputs
        return outputs.index_select(0, nodes) + self.model.bias

    def predict(self, nodes: np.ndarray) -> Tensor:
        ids = torch.tensor(nodes, device=self.setup.device)
        if self.smooths_outputs:
            return self._smoothed_outputs(ids).cpu()
        chunks = ids.split(_CHUNK_ROWS)
        return torch.cat([self.model(self.kept["smoothed"][chunk]).cpu() for chunk in chunks])

    def predict_unseen(self, graph: bench.Graph, nodes: np.ndarray) -> Tensor:
        if self.smooths_outputs:
            weight, bias = (part.detach().cpu() for part in (self.model.weight, self.model.bias))
            outputs = graph.compact_features @ weight.T.numpy()
            for _ in range(self.setup.settings.depth):
                outputs = bench.propagate(graph, outputs)
            return torch.from_numpy(outputs[nodes]) + bias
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

    def predict_unseen(self, graph: bench.Graph, nodes: np.ndarray) -> Tensor:
        rows = graph.compact_features
        for _ in range(self.setup.settings.depth):
            rows = bench.propagate(graph, rows)
        return torch.from_numpy(rows[nodes])
