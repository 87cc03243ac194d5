"""Control: a multilayer perceptron on each node's own features, without the graph.

It has the shared depth, width, dropout, norm and residual, and plain linear layers whatever the
`model` is. A method that scores no better has gained nothing from the edges. For links the edges
are still what it learns to predict. The batch size counts output nodes.
"""

from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor

import bench

_CHUNK_ROWS = 1 << 15


class Mlp(bench.SeedMethod):
    name = "mlp"
    label = "MLP"
    role = "control"
    order = 93
    models = ("gcn", "sage", "gat", "gin")  # any
    precompute = ("off",)
    takes_sparse = takes_ranks = True
    samples_ahead = samples_on_device = True  # it has nothing to sample
    default_settings = MappingProxyType({"lr": 0.003})  # it validates better than at 0.01

    def build_model(self) -> torch.nn.Module:
        """Where P is the identity, a GCN is an MLP."""
        settings = self.setup.settings.model_copy(update={"model": "gcn"})
        return bench.GNN(self.graph.compact_features.shape[1], self.setup.output_width, settings)

    def sample(self, seeds: np.ndarray, rng: np.random.Generator) -> bench.Batch:
        """One identity block, so that the seeds' features are gathered as any method's are."""
        indptr, ones = np.arange(len(seeds) + 1), np.ones(len(seeds), np.float32)
        own = bench.Block(seeds, seeds, indptr, indptr[:-1].astype(np.int32), ones, symmetric=True)
        return bench.Batch(seeds, [own])

    def forward(self, batch: bench.DeviceBatch) -> bench.Output:
        h = batch.features[: len(batch.outputs)]
        for index in range(len(self.model.layers)):
            h = self.model.forward_layer(index, h, None)
        return bench.Output(h)

    def predict(self, nodes: np.ndarray) -> Tensor:
        return self.predict_unseen(self.graph, nodes)

    def predict_unseen(self, graph: bench.Graph, nodes: np.ndarray) -> Tensor:
        def outputs(ids: np.ndarray) -> Tensor:
            no_edges = np.zeros(len(ids) + 1, np.int64), np.empty(0, np.int32)
            alone = bench.Graph(*no_edges, graph.compact_features[ids])
            return bench.exact_outputs(self.model, alone, np.arange(len(ids)))

        chunks = np.split(nodes, range(_CHUNK_ROWS, len(nodes), _CHUNK_ROWS))
        return torch.cat([outputs(ids) for ids in chunks])
