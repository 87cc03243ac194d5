"""The built-in models against PyG's, and every sampler with each of them."""

import numpy as np
import pytest
import torch

import bench
from bench.methods.graphsage import GraphSage
from bench.training.gpu_meter import GpuMeter
from support.graphs import communities, forward, trainer_for
from support.plugins import BUILT_IN, needs

MODELS = ["gcn", "sage", "gat", "gin"]
SAMPLERS = [
    *("graphsage", "labor", "fastgcn", "ladies"),
    *("cluster-gcn", "graphsaint-edge", "graphsaint-rw", "random-node", "ppr", "full-batch"),
]
DEEP = {"depth": 3, "norm": "layer", "residual": True}
EVERYONE = np.arange(240)


def peer_of(layer, model, last):
    nn = needs("torch_geometric.nn")
    width_in, width_out = layer.weight.shape
    if model == "gcn":
        peer, state = nn.GCNConv(width_in, width_out), {"lin.weight": layer.weight.T}
        state["bias"] = layer.bias
    elif model == "sage":
        peer, state = nn.SAGEConv(width_in, width_out), {"lin_l.weight": layer.weight.T}
        state |= {"lin_l.bias": layer.bias, "lin_r.weight": layer.own_weight.T}
    elif model == "gat":
        peer = nn.GATConv(width_in, width_out // 4, heads=4, concat=not last)
        state = {"lin.weight": layer.weight.T, "bias": layer.bias}
        state |= {"att_dst": layer.left[None], "att_src": layer.right[None]}
    else:
        second = torch.nn.Linear(*layer.second.weight.T.shape)
        mlp = torch.nn.Sequential(torch.nn.Linear(width_in, width_out), torch.nn.ReLU(), second)
        peer, state = nn.GINConv(mlp), {"eps": layer.epsilon[None], "nn.0.bias": layer.bias}
        state |= {"nn.0.weight": layer.weight.T}
        state |= {f"nn.2.{name}": value for name, value in layer.second.state_dict().items()}
    peer.load_state_dict(state)
    return peer


@pytest.mark.parametrize("model", MODELS)
def test_a_model_equals_pygs_layers_with_the_same_weights(model):
    method = trainer_for(GraphSage, communities(), model=model).method
    for weight in method.model.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    edges = torch.tensor(method.graph.edges().T).long()
    edges, (first, second) = torch.cat([edges, edges.flip(0)], dim=1), method.model.layers
    hidden = peer_of(first, model, False)(torch.tensor(method.graph.features), edges).relu()
    expected = peer_of(second, model, True)(hidden, edges)
    torch.testing.assert_close(method.predict(EVERYONE), expected, atol=1e-3, rtol=1e-3)


def test_a_residual_layer_adds_its_input_before_it_is_normalised():
    method = trainer_for(GraphSage, communities(), **DEEP).method
    model, graph = method.model, method.graph
    h = torch.tensor(graph.features)
    for index, layer in enumerate(model.layers):
        out = torch.tensor(bench.propagate(graph, h.detach().numpy())) @ layer.weight + layer.bias
        h = torch.nn.functional.layer_norm(out + (h if index else model._shortcut(h)), [16]).relu()
    torch.testing.assert_close(method.predict(EVERYONE), model._head(h), atol=1e-4, rtol=1e-4)


def test_precomputing_changes_no_output_of_gin():
    settings = {"model": "gin", "precompute": "on", "dropout": 0}
    trainer = trainer_for(GraphSage, communities(), {"fanouts": (-1, -1)}, **settings)
    trainer.train_epoch()
    rows = forward(trainer, trainer.method.sample(EVERYONE, trainer.rng(0))).rows
    torch.testing.assert_close(rows, trainer.method.predict(EVERYONE), atol=1e-3, rtol=1e-4)


def test_batch_norm_takes_a_batch_of_one_node():
    settings = {"norm": "batch", "residual": True, "batch_size": 119}
    assert np.isfinite(trainer_for(GraphSage, communities(), **settings).train_epoch())


@pytest.mark.parametrize("shape", [{"depth": 1}, {"norm": "batch"}, DEEP], ids=str)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.slow
def test_every_sampler_trains_every_model(name, model, shape):
    trainer = trainer_for(
        BUILT_IN[name], communities(), model=model, epochs=80, patience=15, **shape
    )
    assert trainer.fit(GpuMeter(None), lambda row: None)["valid_score"] > 0.8


@pytest.mark.parametrize("settings", [{"model": "gat"}, {"model": "sage", **DEEP}], ids=str)
@pytest.mark.slow
def test_accuracy_on_cora(real_data, tmp_path, settings):
    options = {"seeds": 1, "threads": 1, "data_root": real_data, "out": tmp_path, "offline": True}
    runs = bench.run("cora", methods=SAMPLERS, settings=settings | {"patience": 5}, **options)
    floors = np.where(runs["method"] == "fastgcn", 0.80, 0.82)
    assert runs[~(runs["test_score"] >= floors)][["method", "test_score"]].values.tolist() == []


@pytest.mark.slow
def test_sign_random_nodes_and_ppr_on_cora(real_data, tmp_path):
    options = {"seeds": 1, "threads": 1, "data_root": real_data, "out": tmp_path, "offline": True}
    runs = bench.run("cora", methods=["random-node", "ppr", "sign"], **options)
    assert len(runs) == 3 and (runs["test_score"] >= 0.83).all()
