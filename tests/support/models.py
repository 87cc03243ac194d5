"""A plug-in of models, as users write them."""

import torch
from torch import nn

import bench


def widths(width_in, width_out, settings):
    sizes = [width_in, *[settings.hidden] * (settings.depth - 1), width_out]
    return zip(sizes, sizes[1:], strict=False)  # noqa: RUF007


class WithPyg(bench.Model):
    name = "with-pyg"
    requires = ("torch_geometric",)

    def __init__(self, width_in, width_out, settings):
        from torch_geometric.nn import GATv2Conv

        super().__init__()
        sizes = widths(width_in, width_out, settings)
        self.layers = nn.ModuleList(GATv2Conv(a, b) for a, b in sizes)

    def forward_layer(self, index, h, block):
        h = self.layers[index]((h, h[: block.num_targets]), block.edge_index)
        return h if index == len(self.layers) - 1 else h.relu()


class WithDgl(bench.Model):
    name = "with-dgl"
    requires = ("dgl",)

    def __init__(self, width_in, width_out, settings):
        from dgl.nn import GINConv

        super().__init__()
        sizes = widths(width_in, width_out, settings)
        self.layers = nn.ModuleList(GINConv(nn.Linear(a, b)) for a, b in sizes)

    def forward_layer(self, index, h, block):
        h = self.layers[index](block.dgl_block, h, edge_weight=block.weights)
        return h if index == len(self.layers) - 1 else h.relu()


class Jumping(bench.Model):
    """It reads every layer's output, so it has a `forward` of its own and no `layers`."""

    name = "jumping"

    def __init__(self, width_in, width_out, settings):
        super().__init__()
        self.inner = nn.Linear(width_in, settings.hidden)
        self.head = nn.Linear(settings.hidden * (settings.depth + 1), width_out)

    def forward(self, h, blocks):
        hops = [self.inner(h).relu()]
        for block in blocks:
            hops.append(block @ hops[-1])
        return self.head(torch.cat([h[: blocks[-1].num_targets] for h in hops], dim=1))


class Normalised(bench.GNN):
    def __init__(self, width_in, width_out, settings):
        super().__init__(width_in, width_out, settings)
        self.norm = nn.BatchNorm1d(settings.hidden)

    def activate(self, h):
        return super().activate(self.norm(h))


class WithNorm(bench.SeedMethod):
    name = "with-norm"
    by_default = False

    def sample_layer(self, nodes, layer, rng):
        return bench.sample_neighbours(self.graph, nodes, 10, rng)

    def build_model(self):
        setup = self.setup
        return Normalised(self.graph.features.shape[1], setup.output_width, setup.settings)
