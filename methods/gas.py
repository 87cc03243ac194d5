"""GNNAutoScale (Fey, Lenssen, Weichert and Leskovec 2021).

A batch is a few METIS parts, as in Cluster-GCN, but its nodes hear from all their neighbours. The
first layer reads the neighbours' features. Later layers read, for a neighbour outside the batch,
its history: the row that it had when it was last inside one, zero at first. No edge is dropped, so
with fresh histories the outputs are the whole graph's. The gradient stops at a history, and is
biased even then. Evaluation is exact. PX is precomputed where the model allows it, which
changes no output. Its batch size is `parts_per_batch`.

The histories lie with the features, and moving their rows is Mem2GPU. The authors' code overlaps
that with computation, and also refreshes the histories whenever it evaluates; here a step waits for
them, and evaluation leaves training as it was. A layer ends with its dropout, so a history keeps
the mask that it was written with, where the authors' code draws one when it is read. Their code
also fills the histories before the first step, with a pass of the untrained model that we leave
out. Their GCN recipes put half the graph in a batch, and our default far less.
"""

import math
from typing import Any

import numpy as np
import torch

import bench

from .cluster_gcn import ClusterGcn


class Gas(ClusterGcn):
    name = "gas"
    label = "GNNAutoScale"
    order = 21
    models = ("gcn", "sage", "gat", "gin")  # any: its forward pass only calls the model's layers
    precompute = ("on", "off")
    by_layer = True
    takes_sparse = True
    samples_ahead = True

    @classmethod
    def fit_params(cls, params: Any, graph: bench.Graph, settings: bench.Settings) -> Any:
        # A cut edge loses nothing, so the parts are small, and a batch mixes many classes.
        usual = min(8192, max(2, graph.num_nodes // 16), graph.num_nodes)
        parts = params.parts or max(usual, params.parts_per_batch or 1)
        steps = min(128, max(2, graph.num_nodes**0.5 / 4))  # in an epoch, and so a history's age
        sizes = params.with_defaults(parts=parts, parts_per_batch=math.ceil(parts / steps))
        return super().fit_params(sizes, graph, settings)

    def prepare(self, rng: np.random.Generator) -> None:
        super().prepare(rng)
        # One for each hidden layer. The first step makes them, as only the model knows its widths.
        self.histories: dict[str, Any] = {}

    def subgraph_on(self, nodes: np.ndarray) -> bench.Batch:
        block = bench.full_block(self.graph, nodes)
        blocks, outside = [block] * self.setup.hops, block.sources[len(nodes) :]
        if self.setup.settings.task == "link":  # it takes its edges from the last block
            blocks.append(bench.induced_subgraph(self.graph, nodes))
        extras = {name: bench.Rows(table, outside) for name, table in self.histories.items()}
        is_px = self.setup.settings.precompute == "on"  # the first layer then needs no neighbour
        return bench.Batch(nodes, blocks, extras, inputs=nodes if is_px else None)

    def forward(self, batch: bench.DeviceBatch) -> bench.Output:
        h, blocks, write_back = batch.features, batch.blocks[: self.setup.hops], []
        padded: list[Any] = blocks
        if batch.first_layer_applied:
            h, padded = h[: blocks[0].num_targets], [None, *blocks]
        for index, block in enumerate(padded):
            if index:
                name, width = f"history{index}", h.shape[1]
                if name not in self.histories:
                    self.histories[name] = self.setup.zeros(width)
                inside = bench.Rows(self.histories[name], batch.sampled.outputs)
                write_back.append((inside, h.detach()))
                outside = batch.extras.get(name)
                if outside is None:
                    outside = h.new_zeros(block.num_sources - len(h), width)
                h = torch.cat([h, outside])
            h = self.model.forward_layer(index, h, block)
        return bench.Output(h, write_back=write_back)
