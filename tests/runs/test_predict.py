"""`SavedRun.predict` gives what the model was trained to, or refuses."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import bench
from bench.data.cache import open_dataset
from bench.data.holdout import hold_out_edges
from bench.data.load import load_dataset
from bench.graph.graph import edge_list
from bench.plugins.origins import why_unavailable
from bench.tasks.link_metrics import link_score
from support import models
from support.graphs import communities
from support.plugins import BUILT_IN

GRAPH, RNG = communities(600), np.random.default_rng(0)
IDS = np.array([f"n{node}" for node in range(600)])
EDGES = pd.DataFrame(IDS[edge_list(GRAPH.indptr, GRAPH.indices)], columns=["source", "target"])
DETAILED = EDGES.assign(weight=RNG.integers(1, 9, len(EDGES)), type=RNG.choice([*"ab"], len(EDGES)))
LABELS = pd.DataFrame({"id": IDS, "label": GRAPH.labels})
NODES = LABELS.join(pd.DataFrame(5 + 3 * GRAPH.features).add_prefix("f"))


def write(folder, nodes=NODES, edges=EDGES):
    folder.mkdir(exist_ok=True)
    nodes.to_csv(folder / "nodes.csv", index=False)
    edges.to_csv(folder / "edges.csv", index=False)
    return folder


def train(graph, methods=("graphsage",), plugins=(), **settings):
    """Each run's row, with its folder."""
    out, settings = graph.parent / "out", {"epochs": 2, "hidden": 8, "target": 0.9} | settings
    options = {"plugins": plugins, "seeds": 1, "threads": 1, "device": "cpu", "save": True}
    runs = bench.run(graph, methods=list(methods), settings=settings, out=out, **options)
    assert set(runs["status"]) == {"ok"}
    return runs.assign(folder=[out / "saved" / run_id for run_id in runs["run_id"]])


def trained(graph, **settings):
    return bench.SavedRun(train(graph, **settings)["folder"].item())


def score_of(saved, graph):
    dataset, outputs = open_dataset(load_dataset(graph).folder), saved.predict(graph).numpy()
    if saved.settings.task == "node":
        nodes = dataset.node_splits[saved.settings.split].test
        return np.mean(outputs.argmax(1)[nodes] == dataset.labels[nodes])
    split = hold_out_edges(dataset).edge_split
    decoder = saved.decoder if saved.settings.link_decoder == "mlp" else None
    return link_score("hits@100", outputs, split.test, split.test_negatives, decoder=decoder)


@pytest.mark.parametrize("task", ["node", "link"])
@pytest.mark.slow
def test_every_method_predicts_its_rows_score(tmp_path, task):
    methods = [
        n for n, kind in BUILT_IN.items() if task in kind.tasks and not why_unavailable(kind)
    ]
    graph = write(tmp_path / "graph")
    runs = train(graph, methods, task=task)
    scores = [score_of(bench.SavedRun(folder), graph) for folder in runs["folder"]]
    expected = dict(zip(runs["method"], runs["test_score"], strict=True))
    assert set(expected) == set(methods)
    assert dict(zip(runs["method"], scores, strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"direction": "directed"},
        {"direction": "both", "model": "rgcn"},
        {"protocol": "inductive", "model": "gat"},
        {"task": "link", "direction": "directed", "link_loss": "cosine"},
        {"task": "link", "model": "rgcn", "link_targets": "hidden", "link_decoder": "mlp"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_it_has_the_runs_direction_weights_and_types(tmp_path, settings):
    graph = write(tmp_path / "graph", edges=DETAILED)
    row = train(graph, **settings).iloc[0]
    saved = bench.SavedRun(row["folder"])
    assert score_of(saved, graph) == pytest.approx(row["test_score"])
    backwards = write(tmp_path / "backwards", NODES[::-1], DETAILED[::-1])
    np.testing.assert_allclose(saved.predict(backwards).flip(0), saved.predict(graph), atol=1e-4)
    with pytest.raises(bench.BadInput, match="no weights"):
        saved.predict(write(tmp_path / "plain"))
    if saved.settings.model == "rgcn":
        with pytest.raises(bench.BadInput, match="relations are"):
            saved.predict(write(tmp_path / "other", edges=DETAILED.replace({"type": {"a": "c"}})))


def test_columns_go_by_name(tmp_path):
    nodes = NODES.assign(city=np.array(["Oslo", "Lima", "Baku"])[RNG.integers(3, size=600)])
    graph = write(tmp_path / "graph", nodes)
    saved = trained(graph, **{"read.features": "f*,city"})
    expected = saved.predict(graph)
    np.testing.assert_allclose(expected.softmax(1), saved.predictions.filter(like="p_"), atol=1e-5)
    others = nodes[nodes.columns[::-1]].drop(columns="label").assign(f_new=RNG.random(600))
    np.testing.assert_allclose(saved.predict(write(tmp_path / "b", others)), expected, atol=1e-5)
    with pytest.raises(bench.BadInput, match="lacks the feature 'f3'"):
        saved.predict(write(tmp_path / "c", nodes.rename(columns={"f3": "f33"})))


@pytest.mark.parametrize("words", [0, 40])  # many words make the features sparse
def test_an_empty_cell_stands_for_what_it_did_in_training(tmp_path, words):
    nodes = NODES[["id", "label", "f0", "f1"]].assign(
        tick=np.where(RNG.random(600) < 0.7, 1, np.nan)
    )
    for name in ("u", "v", "w")[:words]:
        nodes[name] = [f"{name}{number % words}" for number in RNG.permutation(600)]
    saved = trained(write(tmp_path / "graph", nodes), **{"read.features": list(nodes.columns[2:])})
    new = nodes[nodes.columns[::-1]].assign(f1=nodes["f1"] + 9, tick=RNG.choice([1.0, 2.0], 600))
    new.loc[:49, ["f1", "tick"]] = np.nan
    filled = new.fillna({"f1": nodes["f1"].median(), "tick": 0})
    np.testing.assert_allclose(
        saved.predict(write(tmp_path / "gaps", new)),
        saved.predict(write(tmp_path / "filled", filled)),
        atol=1e-4,
    )


def test_nodes_without_features_go_by_id(tmp_path):
    saved = trained(graph := write(tmp_path / "graph", LABELS))
    longer = write(tmp_path / "b", pd.concat([LABELS[:1].assign(id="new"), LABELS]))
    np.testing.assert_allclose(saved.predict(longer)[1:], saved.predict(graph), atol=1e-5)
    with pytest.raises(bench.BadInput, match=r"600 of .*600 are new"):
        saved.predict(write(tmp_path / "c", LABELS.assign(id=IDS + "x")[::-1], EDGES + "x"))


def test_a_link_model_never_sees_the_held_out_edges(tmp_path):
    saved = trained(graph := write(tmp_path / "graph"), task="link")
    rows = saved.predictions.filter(like="embedding_")
    np.testing.assert_allclose(saved.predict(graph), rows, atol=1e-5)
    longer = write(tmp_path / "b", pd.concat([NODES[:1].assign(id="new"), NODES]))
    np.testing.assert_allclose(saved.predict(longer)[1:], rows, atol=1e-5)


def test_a_method_with_its_own_model_predicts_on_its_own_graph_alone(tmp_path):
    saved = trained(graph := write(tmp_path / "graph"), methods=["sgc"])
    probabilities = saved.predictions.filter(like="p_")
    np.testing.assert_allclose(saved.predict(graph).softmax(1), probabilities, atol=1e-6)
    renamed = NODES.rename(columns={"f0": "f1", "f1": "f0"})
    for other in (write(tmp_path / "b", renamed), write(tmp_path / "c", edges=DETAILED)):
        with pytest.raises(bench.BadInput, match="its own graph alone"):
            saved.predict(other)


def test_a_model_goes_by_its_code(tmp_path):
    graph, plugin = write(tmp_path / "graph"), tmp_path / "mine.py"
    shutil.copyfile(models.__file__, plugin)
    row = train(graph, plugins=[plugin], model="jumping").iloc[0]
    plugin.write_text(f"# A comment changes nothing.\n{plugin.read_text()}")
    assert score_of(bench.SavedRun(row["folder"], [plugin]), graph) == row["test_score"]
    plugin.write_text(plugin.read_text().replace("relu", "tanh"))
    with pytest.raises(bench.BadInput, match="not the code that was trained") as refusal:
        bench.SavedRun(row["folder"], [plugin]).predict(graph)
    kept = str(refusal.value).rpartition("kept, ")[2]
    assert score_of(bench.SavedRun(row["folder"], [kept]), graph) == row["test_score"]


@pytest.mark.slow
def test_a_damaged_file_is_noticed_and_made_again(tmp_path):
    graph = write(tmp_path / "graph")
    folder = train(graph, task="link")["folder"].item()

    def load():
        saved = bench.SavedRun(folder)
        return saved.predict(write(tmp_path / "b", NODES[::-1]))

    expected = load()
    for name, damage in {
        "weights.pt": lambda data: data[:-200],
        "predictions.parquet": lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:],
        "held_out.pt": lambda data: b"",
        "run.json": lambda data: data.replace(b'"depth": 2', b'"depth": 3'),
    }.items():
        (folder / name).write_bytes(damage((folder / name).read_bytes()))
        with pytest.raises(bench.BadInput, match=f"{name} is damaged"):
            load()
        train(graph, task="link")
        assert torch.equal(load(), expected)
