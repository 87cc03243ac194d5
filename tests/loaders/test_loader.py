"""`bench.Loader`, in loops written as DGL's and PyG's examples write theirs."""

import copy
from itertools import islice

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import bench
from bench.errors import ContractError
from bench.methods.graphsage import GraphSage
from support.graphs import communities, dense_adjacency, trainer_for
from support.plugins import needs, write_method
from support.samplers import LOADABLE

DATASET = communities(600)
GRAPH = bench.Graph(DATASET.indptr, DATASET.indices, DATASET.features)
ADJACENCY = dense_adjacency(GRAPH)
TRAIN, _, TEST = map(torch.tensor, DATASET.node_splits["all"])
EDGES = torch.tensor(np.array(ADJACENCY.nonzero()))
X, Y = torch.tensor(DATASET.features), torch.tensor(DATASET.labels)
ARRAYS = {"edges": EDGES, "features": X, "labels": Y}


def pyg_data():
    mask = torch.zeros(600, dtype=torch.bool).index_fill(0, TRAIN, True)
    return needs("torch_geometric.data").Data(X, EDGES, y=Y, train_mask=mask, year=Y + 2000)


def dgl_graph():
    graph = needs("dgl").graph(tuple(EDGES), num_nodes=600)
    graph.ndata.update(feat=X, label=Y)
    return graph


def fit(parameters, loader, loss_of):
    optimiser = torch.optim.Adam(parameters, 0.02)
    for _ in range(6):
        for batch in loader:
            optimiser.zero_grad()
            loss_of(batch).backward()
            optimiser.step()
        assert len(loader) > 1


@pytest.mark.parametrize("method", LOADABLE)
def test_a_dgl_loop(method):
    graph, conv = dgl_graph(), needs("dgl.nn").SAGEConv
    torch.manual_seed(0)
    first, second = layers = torch.nn.ModuleList([conv(12, 16, "mean"), conv(16, 3, "mean")])

    def loss_of(batch):
        inputs, outputs, (lower, upper) = batch
        assert torch.isin(outputs, TRAIN).all() and torch.equal(lower.srcdata["feat"], X[inputs])
        rows = second(upper, first(lower, lower.srcdata["feat"]).relu())
        return cross_entropy(rows, upper.dstdata["label"])

    fit(layers.parameters(), bench.Loader(graph, method, nodes=TRAIN, format="dgl"), loss_of)
    assert (second(graph, first(graph, X).relu()).argmax(1) == Y)[TEST].float().mean() > 0.9


@pytest.mark.parametrize("method", LOADABLE)
def test_a_pyg_loop(method):
    data = pyg_data()
    torch.manual_seed(0)
    model = needs("torch_geometric.nn").GraphSAGE(12, 16, 2, 3)

    def loss_of(batch):
        count = batch.batch_size
        assert batch.train_mask[:count].all() and torch.equal(batch.year, batch.y + 2000)
        assert ADJACENCY[tuple(batch.n_id[batch.edge_index])].all()
        return cross_entropy(model(batch.x, batch.edge_index)[:count], batch.y[:count])

    fit(
        model.parameters(), bench.Loader(data, method, nodes=data.train_mask, format="pyg"), loss_of
    )
    assert (model(X, EDGES).argmax(1) == Y)[TEST].float().mean() > 0.9


@pytest.mark.parametrize("method", LOADABLE)
def test_a_loop_over_our_own_model(method):
    torch.manual_seed(0)
    model = bench.GNN(12, 3, bench.Settings(hidden=16))

    def loss_of(batch):
        rows = batch.extras["rows"]
        return cross_entropy(model(batch.features, batch.blocks)[rows], Y[batch.outputs[rows]])

    fit(model.parameters(), bench.Loader(ARRAYS, method, nodes=TRAIN), loss_of)
    predicted = bench.exact_outputs(model, GRAPH, TEST.numpy()).argmax(1)
    assert (predicted == Y[TEST]).float().mean() > 0.9


WHOLE = {
    "graphsage": {"fanouts": (-1,) * 3},
    "cluster-gcn": {"parts": 2, "parts_per_batch": 2, "depth": 3},
}


@pytest.mark.parametrize("method", WHOLE)
def test_whole_neighbourhoods_give_the_whole_graphs_outputs(method):
    model, graph = needs("torch_geometric.nn").GraphSAGE(12, 8, 3), dgl_graph()
    expected, options = model(X, EDGES), {"nodes": TRAIN, **WHOLE[method]}
    for batch in bench.Loader(pyg_data(), method, format="pyg", **options):
        count = batch.batch_size
        torch.testing.assert_close(
            model(batch.x, batch.edge_index)[:count], expected[TRAIN[batch.input_id]]
        )
    means = torch.tensor(ADJACENCY / np.maximum(ADJACENCY.sum(1, keepdims=True), 1)).float()
    for inputs, outputs, blocks in bench.Loader(graph, method, format="dgl", **options):
        h = X[inputs]
        for block in blocks:
            h = needs("dgl.ops").copy_u_mean(block, h)
        torch.testing.assert_close(h, (means @ means @ means @ X)[outputs])


def test_pygs_batches_are_numbered_hop_by_hop_and_each_node_draws_once():
    options = {"nodes": TRAIN, "batch_size": 8, "fanouts": (2, 3, 4), "format": "pyg"}
    batch = next(iter(bench.Loader(pyg_data(), **options)))
    assert len(batch.n_id.unique()) == batch.num_nodes == sum(batch.num_sampled_nodes)
    fanouts = np.repeat([4, 3, 2, 0], batch.num_sampled_nodes)
    drawn = batch.edge_index[1].bincount(minlength=batch.num_nodes)
    np.testing.assert_array_equal(drawn, np.minimum(fanouts, GRAPH.degree[batch.n_id]))
    expected = (GRAPH.degree[batch.n_id] / np.maximum(drawn.numpy(), 1))[batch.edge_index[1]]
    np.testing.assert_allclose(batch.correction, expected, 1e-6)
    model, hops = (
        needs("torch_geometric.nn").GraphSAGE(12, 8, 3),
        (batch.num_sampled_nodes, batch.num_sampled_edges),
    )
    trimmed = model(
        batch.x,
        batch.edge_index,
        num_sampled_nodes_per_hop=hops[0],
        num_sampled_edges_per_hop=hops[1],
    )
    torch.testing.assert_close(trimmed[:8], model(batch.x, batch.edge_index)[:8])


def test_a_loader_for_layer_wise_inference():
    options = {"nodes": None, "fanouts": [-1], "shuffle": False, "format": "pyg", "batch_size": 256}
    loader = bench.Loader(copy.copy(pyg_data()), **options)
    del loader.data.x, loader.data.y
    batches = list(loader)
    assert (len(loader), len(loader.dataset), batches[0].x) == (3, 600, None)
    assert torch.cat([batch.n_id[: batch.batch_size] for batch in batches]).tolist() == list(
        range(600)
    )


def test_labels_are_passed_on_as_they_are():
    data = pyg_data()
    data.y = torch.rand(600, 1)
    batch = next(iter(bench.Loader(data, format="pyg")))
    assert torch.equal(batch.y, data.y[batch.n_id]) and batch.train_mask[: batch.batch_size].all()


def test_a_named_dataset_has_its_features_labels_and_training_nodes():
    needs("dgl")
    loader = bench.Loader("demo", format="dgl", batch_size=4000)
    ((_, outputs, blocks),) = loader
    assert len(outputs) == 2400 and blocks[-1].dstdata["train_mask"].all()
    assert blocks[0].srcdata["feat"].shape[1] == 64 and blocks[-1].dstdata["label"].max() == 7


def test_its_batches_are_a_runs_and_stay_as_they_were_yielded():
    trainer = trainer_for(GraphSage, DATASET, seed=3)
    loader = bench.Loader(ARRAYS, nodes=TRAIN, seed=3)
    for epoch in (1, 2):
        for kept, (batch, _) in zip(list(loader), trainer.loader.sample(epoch), strict=True):
            assert kept.outputs.tolist() == batch.outputs.tolist()
            np.testing.assert_array_equal(kept.features, X[batch.blocks[0].sources])
            np.testing.assert_array_equal(kept.blocks[0].weights, batch.blocks[0].weights)


def test_a_plug_in_is_validated_and_may_reuse_its_arrays(tmp_path):
    body = """
    def subgraphs(self, rng):
        block = bench.induced_subgraph(self.graph, np.arange(self.graph.num_nodes // 4))
        for step in range(3):
            block.indices[0] = -1 if step == 2 else block.indices[0]
            yield self.batch_of(block)
    """
    plugin = write_method(tmp_path, body, base="bench.SubgraphMethod")
    batches = iter(bench.Loader(ARRAYS, "mine", nodes=TRAIN, plugins=[plugin]))
    kept = list(islice(batches, 2))
    with pytest.raises(ContractError, match="holds -1"):
        next(batches)
    assert kept[0].blocks[0].indices[0] >= 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "yoso"}, "forward pass"),
        ({"method": "vr-gcn"}, "forward pass"),
        ({"method": "graphsag"}, "the nearest is 'graphsage'"),
        ({"format": "pyG"}, "the nearest is 'pyg'"),
        ({"fanout": 3}, "the nearest is 'graphsage.fanouts'"),
        ({"fanouts": (3, 3), "depth": 3}, "3 layers"),
        ({"batch_size": 0}, "batch_size=0"),
        ({"nodes": [1, 1]}, "`nodes`.*twice"),
        ({"nodes": []}, "`nodes`.*at least one"),
        ({"nodes": [600]}, "node 600"),
        ({"nodes": "val"}, "the nearest is 'valid'"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(bench.BadInput, match=message):
        bench.Loader(ARRAYS, **options)
