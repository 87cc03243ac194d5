"""Controls on the smoothed features P^depth X, which need no sampling and no hidden layer.

`sgc` is a linear model on them (Wu et al. 2019). YOSO's predictions lie in a span of the same
features, so it shows how much YOSO adds. `untrained` scores a link by the dot product of two
rows, whatever the others' loss, and shows how much training adds.

Smoothing fills sparse features in. Where that would cost more, `sgc` computes the same outputs as
P^depth (X W) at every step.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveInt
from scipy.sparse import issparse
from torch import Tensor

import bench

_CHUNK_ROWS = 1 << 12
_SMALL_TABLE = 1 << 27  # numbers
_SPARSE_COST = 8  # of a multiply-add, in dense ones


def is_wide_and_sparse(graph: bench.Graph) -> bool:
    """Whether its features are sparse, and too many to fill in."""
    table = graph.compact_features
    return issparse(table) and graph.num_nodes * table.shape[1] > _SMALL_TABLE


class Smoothed(bench.WholeGraphMethod):
    role = "control"
    models = ("gcn",)
    precompute = ("on",)

    def prepare(self, rng: np.random.Generator) -> None:
        self.table = self.smooth(self.graph)

    @cached_property
    def smoothed(self) -> np.ndarray:
        """`table` on the host."""
        return self.table.cpu().numpy()

    @property
    def powers(self) -> Sequence[int]:
        return sorted(set(getattr(self.params, "powers", None) or [self.setup.settings.depth]))

    def smooth(self, graph: bench.Graph) -> Any:
        """The `powers` of P times X, side by side."""
        tables = [graph.compact_features]
        for hops in np.diff([0, *self.powers]):
            tables.append(self.setup.smooth(tables[-1], int(hops), graph))
        del tables[0]
        if len(tables) == 1:
            return tables[0]
        if isinstance(tables[0], bench.DiskFeatures):
            return tables[0].beside(*tables[1:])
        return torch.cat(tables, dim=1)


class Sgc(Smoothed):
    name = "sgc"
    label = "SGC"
    order = 91
    default_settings = MappingProxyType({"lr": 0.05})  # the paper's 0.2 is too high for batches
    takes_sparse = True
    takes_batches = takes_disk = True
    samples_ahead = True
    unseen: Any = None  # the whole graph's smoothed features, in an inductive run

    class Params(bench.Params):
        """The method's parameters.

        Attributes:
            powers: The powers of P whose products with X stand side by side. By default the depth
                alone; `2,4` gives the span of YOSO's first predictions.
        """

        powers: tuple[PositiveInt, ...] | None = Field(default=None, min_length=1)

    @classmethod
    def search_space(cls, params: Any, graph: bench.Graph) -> Mapping[str, Sequence[Any]]:
        has_choice = hasattr(params, "powers") and not is_wide_and_sparse(graph)
        return {"powers": [(2, 4)]} if has_choice else {}

    @cached_property
    def smooths_outputs(self) -> bool:
        graph, table, settings = self.graph, self.graph.compact_features, self.setup.settings
        is_ours = type(self).__module__.startswith("bench.methods.")  # others may read `smoothed`
        if not issparse(table) or not is_ours or self.params.powers:
            return False
        entries = table.nnz + settings.depth * (len(graph.indices) + graph.num_nodes)
        rows = len(self.setup.train_nodes)
        if graph.num_nodes * table.shape[1] <= _SMALL_TABLE:  # or memory decides, and not a step
            rows = settings.batch_size or rows
        return _SPARSE_COST * entries < rows * table.shape[1]

    def prepare(self, rng: np.random.Generator) -> None:
        if not self.smooths_outputs:
            super().prepare(rng)

    @property
    def _own_table(self) -> Any:
        """A subclass may have set `smoothed` itself."""
        return self.smoothed if "smoothed" in vars(self) else self.table

    def build_model(self) -> torch.nn.Module:
        table = self.graph.compact_features if self.smooths_outputs else self._own_table
        return torch.nn.Linear(table.shape[1], self.setup.output_width)

    def keep_on_device(self) -> Mapping[str, Any]:
        if self.setup.settings.features == "disk":
            return {}
        if not self.smooths_outputs:
            return {"smoothed": self._own_table}
        block = bench.full_block(self.graph, np.arange(self.graph.num_nodes))
        block.symmetric = self.graph.symmetric
        return {"features": self.graph.compact_features, "P": block}

    def forward(self, batch: bench.DeviceBatch) -> bench.Output:
        if self.smooths_outputs:
            return bench.Output(self._smoothed_outputs(batch.outputs))
        if not batch.repeated:
            self.rows = self._rows(self._kept_table, batch.outputs)
        return bench.Output(self.model(self.rows))

    @property
    def _kept_table(self) -> Any:
        return self.kept.get("smoothed", getattr(self, "table", None))

    def _rows(self, table: Any, ids: Tensor) -> Tensor:
        if isinstance(table, Tensor):
            return table.index_select(0, ids)
        return self.setup.put(bench.Rows(table, ids))

    def outputs_of(self, smoothed: Callable[[Tensor, int], Tensor]) -> Tensor:
        """The model's outputs, where `smoothed(W, k)` gives the wanted rows of P^k X W."""
        return smoothed(self.model.weight.T, self.setup.settings.depth) + self.model.bias

    def _smoothed_outputs(self, nodes: Tensor) -> Tensor:
        def smoothed(weight: Tensor, hops: int) -> Tensor:
            rows = self.kept["features"] @ weight
            for _ in range(hops):
                rows = self.kept["P"] @ rows
            return rows.index_select(0, nodes)

        return self.outputs_of(smoothed)

    def predict(self, nodes: np.ndarray) -> Tensor:
        ids = torch.tensor(nodes, device=self.setup.device)
        if self.smooths_outputs:
            return self._smoothed_outputs(ids).cpu()
        return self._outputs(self._kept_table, ids)

    def _outputs(self, table: Any, ids: Tensor) -> Tensor:
        chunks = (self._rows(table, chunk) for chunk in ids.split(_CHUNK_ROWS))
        return torch.cat([self.model(rows).cpu() for rows in chunks])

    def predict_unseen(self, graph: bench.Graph, nodes: np.ndarray) -> Tensor:
        def smoothed(weight: Tensor, hops: int) -> Tensor:
            rows = graph.compact_features @ weight.detach().cpu().numpy()
            for _ in range(hops):
                rows = bench.propagate(graph, rows)
            return self.setup.put(rows[nodes])

        if self.smooths_outputs:
            return self.outputs_of(smoothed).cpu()
        if self.unseen is None:
            self.unseen = self.smooth(graph)
        return self._outputs(self.unseen, torch.tensor(nodes, device=self.setup.device))


class Untrained(Smoothed):
    name = "untrained"
    label = "Untrained"
    order = 93
    tasks = ("link",)
    samples_ahead = True

    def build_model(self) -> torch.nn.Module:
        return torch.nn.Identity()

    def predict(self, nodes: np.ndarray) -> Tensor:
        return torch.from_numpy(self.smoothed[nodes])

    def predict_unseen(self, graph: bench.Graph, nodes: np.ndarray) -> Tensor:
        return self.smooth(graph).cpu()[torch.tensor(nodes)]
