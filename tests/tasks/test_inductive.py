"""Under protocol=inductive nothing of a held-out node reaches preparation or training."""

import json
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import torch

import bench
from bench.data.cache import open_dataset
from bench.data.load import load_dataset
from bench.data.problem import fit_to_dataset, open_problem
from bench.graph.graph import edge_list
from bench.kernels.edges import undirected_csr
from bench.methods.smoothed import Sgc
from bench.methods.yoso import Yoso
from bench.studies.check_run import one_torch_thread
from bench.training.gpu_meter import GpuMeter
from support.graphs import communities, dense_p, trainer_for
from support.plugins import BUILT_IN, available

NAMES = [
    name for name, kind in BUILT_IN.items() if "node" in kind.tasks and not name.endswith("-smooth")
]


def with_other_held_out_nodes(dataset):
    """They get other features, labels and edges, to each other and to training nodes."""
    rng, split = np.random.default_rng(1), dataset.node_splits["all"]
    held = np.concatenate([split.valid, split.test])
    features, labels = dataset.features.copy(), dataset.labels.copy()
    features[held] = -100 * rng.random(features[held].shape)
    labels[held] = rng.permutation(labels[held])
    edges = edge_list(dataset.indptr, dataset.indices)
    added = np.stack([rng.choice(held, 900), rng.integers(dataset.num_nodes, size=900)], axis=1)
    edges = np.concatenate([edges[~np.isin(edges, held).any(axis=1)], added]).T.copy()
    indptr, indices = undirected_csr(*edges, dataset.num_nodes)
    return replace(dataset, indptr=indptr, indices=indices, features=features, labels=labels)


def trained(kind, dataset, protocol):
    with one_torch_thread():
        trainer, epochs = trainer_for(kind, dataset, protocol=protocol, epochs=3), []
        trainer.fit(GpuMeter(None), epochs.append)
    weights = torch.cat([weight.flatten() for weight in trainer.method.model.parameters()])
    return trainer.method.params, [epoch["loss"] for epoch in epochs], weights.tolist()


@pytest.mark.filterwarnings("ignore:__array_wrap__:DeprecationWarning")  # from DGL
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_held_out_nodes_change_nothing_that_is_learnt(name):
    kind, datasets = available(name), (communities(), with_other_held_out_nodes(communities()))
    one, other = (trained(kind, dataset, "inductive") for dataset in datasets)
    assert one == other
    one, other = (trained(kind, dataset, "transductive") for dataset in datasets)
    assert (one != other) == (name != "mlp")  # which reads no neighbour


@pytest.mark.parametrize("scaling", ["auto", "standard"])
def test_they_change_neither_the_choice_of_scaling_nor_the_training_graph(scaling):
    dataset, found = replace(communities(), features=abs(communities().features)), []
    for each in (dataset, with_other_held_out_nodes(dataset)):
        arrays = {"features": each.features, "labels": each.labels}
        arrays |= {"edges": edge_list(each.indptr, each.indices)}
        folder = load_dataset(arrays | each.node_splits["all"]._asdict()).folder
        settings = bench.Settings(protocol="inductive", scaling=scaling)
        training = open_problem(folder, fit_to_dataset(settings, open_dataset(folder))).training
        found.append([part.tolist() for part in (training.indices, training.features)])
    assert found[0] == found[1] and len(found[0][1]) == 120


@pytest.mark.parametrize("name", [name for name in NAMES if not name.endswith("-dgl")])
def test_every_method_classifies_unseen_nodes(name):
    trainer = trainer_for(BUILT_IN[name], communities(600), protocol="inductive", epochs=15)
    assert trainer.method.graph.num_nodes == 300
    floor = 0.7 if name == "mlp" else 0.85  # the features alone allow about 0.77
    assert trainer.fit(GpuMeter(None), lambda row: None)["test_score"] > floor


@pytest.mark.parametrize("kind", [Sgc, Yoso])
@pytest.mark.parametrize("width", [12, 100])  # fewer features than YOSO's rank, and many more
def test_one_linear_map_of_smoothed_features_serves_seen_and_unseen_nodes(kind, width):
    params = {"basis_lr": 0} if kind is Yoso else {}
    trainer = trainer_for(
        kind,
        communities(600, width=width),
        params | ({"rank": 32} if params else {}),
        protocol="inductive",
    )
    trainer.train_epoch()
    method, whole, seen = trainer.method, trainer.task.whole_graph, np.arange(300)
    method.model.eval()

    def smoothed(graph):
        rows = dense_p(graph) @ dense_p(graph) @ graph.features
        further = dense_p(graph) @ dense_p(graph) @ rows if kind is Yoso else rows[:, :0]
        return np.c_[rows, further, np.ones(len(rows))]

    with torch.no_grad():
        weights = np.linalg.lstsq(smoothed(method.graph), method.predict(seen).numpy())[0]
        unseen = method.predict_unseen(whole, np.arange(600))
    np.testing.assert_allclose(unseen, smoothed(whole) @ weights, atol=2e-3)


def test_a_prediction_of_its_own_cannot_serve_unseen_nodes_unless_it_says_how():
    class Own(Sgc):
        def predict(self, nodes):
            return super().predict(nodes)

    with pytest.raises(bench.BadInput, match="does not support protocol=inductive"):
        trainer_for(Own, communities(), protocol="inductive")


RING = [(node, (node + 1) % 8) for node in range(8)]


def graphsaint_folder(folder, train_edges, size=8):
    def save(name, edges, count):
        matrix = scipy.sparse.coo_array((np.ones(len(edges)), np.array(edges).T), (count, count))
        scipy.sparse.save_npz(folder / name, (matrix + matrix.T).tocsr())

    save("adj_full.npz", RING, 8)
    if train_edges:
        save("adj_train.npz", train_edges, size)
    (folder / "class_map.json").write_text(json.dumps({node: node % 2 for node in range(8)}))
    (folder / "role.json").write_text(json.dumps({"tr": [5, 2, 3, 4], "va": [0, 1], "te": [6, 7]}))
    return load_dataset(folder)


@pytest.mark.parametrize(
    ("given", "expected", "note"),
    [
        (None, [[0, 1], [1, 2], [2, 3]], ""),
        (RING[2:5], [[0, 1], [1, 2], [2, 3]], ""),
        ([(2, 3), (2, 5)], [[0, 1], [0, 3]], "is not the training nodes' subgraph"),
        (RING[1:5], [[0, 1], [1, 2], [2, 3]], "left out 1 edge of adj_train.npz"),
    ],
)
def test_graphsaints_training_graph_is_the_one_trained_on(tmp_path, given, expected, note):
    plain, stored = (graphsaint_folder(tmp_path, edges) for edges in (None, given))
    dataset = open_dataset(stored.folder)
    settings = fit_to_dataset(bench.Settings(protocol="inductive"), dataset)
    training = open_problem(stored.folder, settings).training
    assert edge_list(training.indptr, training.indices).tolist() == expected
    assert note in " ".join(dataset.notes) and len(dataset.notes) == bool(note)
    assert (stored.fingerprint == plain.fingerprint) == (len(expected) == 3)


def test_a_training_graph_of_another_size_is_refused(tmp_path):
    with pytest.raises(bench.BadInput, match=r"adj_train\.npz has 4 nodes"):
        graphsaint_folder(tmp_path, [(0, 1)], size=4)


@pytest.mark.slow
def test_rows_say_which_protocol_ran_and_are_not_averaged_across_them(tmp_path):
    for protocol in ("transductive", "inductive"):
        settings = {"protocol": protocol, "epochs": 1, "metric": "macro-f1"}
        bench.run(methods=["sgc"], seeds=1, settings=settings, threads=1, out=tmp_path)
    results = bench.read_results(tmp_path)
    assert sorted(results.runs["protocol"]) == ["inductive", "transductive"]
    assert [(each.title, each.metric) for each in results.comparisons] == [
        ("demo (synthetic, inductive, random split)", "Macro-F1"),
        ("demo (synthetic, random split)", "Macro-F1"),
    ]
