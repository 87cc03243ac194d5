"""Plug-ins as users wrote them for the first release. Add to this file, and never edit it."""

import numpy as np
import torch

import bench


class Coin(bench.SeedMethod):
    """Its own neighbours through `make_block`, with a parameter."""

    name = "coin"
    unbiased = True

    class Params(bench.Params):
        keep: float = 0.5

    def sample_layer(self, nodes, layer, rng):
        rows = [self.graph.indices[self.graph.indptr[v] : self.graph.indptr[v + 1]] for v in nodes]
        rows = [row[rng.random(len(row)) < self.params.keep] for row in rows]
        indptr = np.cumsum([0, *map(len, rows)])
        boost = np.full(indptr[-1], 1 / self.params.keep)
        return bench.make_block(self.graph, nodes, indptr, np.concatenate(rows), boost)


class Columns(bench.SeedMethod):
    """Layer-wise: its targets are not its first sources, and it relies on that."""

    name = "columns"
    models = ("gcn",)
    precompute = ("on", "off")

    def sample_layer(self, nodes, layer, rng):
        near, mass = bench.column_mass(self.graph, nodes)
        drawn = near[bench.draw_distinct(mass, 1 + 3 * len(near) // 4, rng)]
        block = bench.restricted_block(self.graph, nodes, drawn, np.ones(len(drawn)))
        assert np.isin(block.sources, drawn).all()
        return block


class Walks(bench.SubgraphMethod):
    name = "walks"

    def subgraphs(self, rng):
        while True:
            roots = rng.choice(self.setup.train_nodes, 1 + self.graph.num_nodes // 8)
            nodes = bench.random_walks(self.graph, roots, 2, rng).ravel()
            block = bench.induced_subgraph(self.graph, nodes, renormalise=True)
            block.symmetric = self.graph.model == "gcn"
            yield self.batch_of(block)


class OwnAggregation(bench.SeedMethod):
    """Evaluates through `exact_outputs` with an aggregation of its own."""

    name = "own-aggregation"

    def sample_layer(self, nodes, layer, rng):
        return bench.full_block(self.graph, nodes)

    def predict(self, nodes):
        def aggregate(graph, values, rows):
            return bench.propagate(graph, values)[rows]

        return bench.exact_outputs(self.model, self.graph, nodes, aggregate, 100)


class Linear(bench.WholeGraphMethod):
    """A module, a table on the device and a prediction of its own."""

    name = "linear"
    default_settings = {"lr": 0.1}  # noqa: RUF012

    def build_model(self):
        return torch.nn.Linear(self.graph.features.shape[1], self.setup.output_width)

    def keep_on_device(self):
        return {"x": bench.propagate(self.graph, self.graph.features) + self.graph.features}

    def forward(self, batch):
        return bench.Output(self.model(self.kept["x"][batch.outputs]))

    def predict(self, nodes):
        return self.model(self.kept["x"]).cpu()[torch.tensor(nodes)]

    def details(self):
        return {"width": self.model.in_features}


class _Shifted(bench.GNN):
    def forward(self, h, blocks, shift):
        return super().forward(h + shift, blocks)


class MoreArguments(Coin):
    """Its module takes more than rows and blocks, and is evaluated by its layers."""

    name = "more-arguments"
    module = _Shifted

    def build_model(self):
        setup = self.setup
        return self.module(self.graph.features.shape[1], setup.output_width, setup.settings)

    def forward(self, batch):
        return bench.Output(self.model(batch.features, batch.blocks, 0.0))


class _Penalised(bench.GNN):
    def forward(self, h, blocks):
        rows = super().forward(h, blocks)
        return rows, 1e-4 * rows.square().mean()


class MoreResults(MoreArguments):
    name = "more-results"
    module = _Penalised

    def forward(self, batch):
        return bench.Output(*self.model(batch.features, batch.blocks))
