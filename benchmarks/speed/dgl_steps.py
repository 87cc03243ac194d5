"""GraphSAGE steps with DGL's own loader and layers, in the manner of its examples."""

from itertools import islice

import dgl
import torch
from torch.nn.functional import cross_entropy


class DglSage(torch.nn.Module):
    def __init__(
        self, graph: dgl.DGLGraph, train: torch.Tensor, classes: int, workers: int
    ) -> None:
        super().__init__()
        self.first = dgl.nn.SAGEConv(graph.ndata["feat"].shape[1], 128, "mean")
        self.second = dgl.nn.SAGEConv(128, classes, "mean")
        self.dropout = torch.nn.Dropout(0.2)
        self.optimiser = torch.optim.Adam(self.parameters(), 0.01)
        sampler = dgl.dataloading.NeighborSampler([25, 10])
        self.loader = dgl.dataloading.DataLoader(
            graph,
            train,
            sampler,
            batch_size=1024,
            shuffle=True,
            num_workers=workers,
            persistent_workers=workers > 0,
        )

    def steps(self, count: int) -> tuple[int, int]:
        nodes = entries = 0
        for inputs, _, (lower, upper) in islice(self.loader, count):
            hidden = self.dropout(self.first(lower, lower.srcdata["feat"]).relu())
            loss = cross_entropy(self.second(upper, hidden), upper.dstdata["label"])
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            nodes, entries = nodes + len(inputs), entries + lower.num_edges() + upper.num_edges()
        return nodes, entries
