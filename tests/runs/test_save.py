"""`run --save`, and loading what it kept."""

import numpy as np
import pandas as pd
import pytest
import torch

import bench
from bench.graph.graph import edge_list
from support import models
from support.campaigns import assignments, read_rows, yoso_bench
from support.graphs import communities

GRAPH = communities()
IDS = np.array(["007", "=1+1", "NA", "ünï", *(f"n{k}" for k in range(236))], object)[::-1]
CLASSES = np.array(["zebra", "-1x", "ant"], object)
QUICK = {"seeds": 1, "threads": 1}
TARGET = {"target": 0.5}  # which spares a run of the exact model


def write_graph(folder, ids=IDS):
    folder.mkdir(exist_ok=True)
    edges = edge_list(GRAPH.indptr, GRAPH.indices)
    pd.DataFrame(ids[edges], columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)
    nodes = pd.DataFrame({"id": ids, "label": CLASSES[GRAPH.labels]})
    nodes.to_csv(folder / "nodes.csv", index=False)
    np.save(folder / "features.npy", 5 + 3 * GRAPH.features)
    return folder


def saved(out, row, **options):
    return bench.SavedRun(out / "saved" / row["run_id"], **options)


def accuracy(table, part):
    truth = table["id"].map(dict(zip(IDS, CLASSES[GRAPH.labels], strict=True)))
    return (table["prediction"] == truth)[table["split"] == part].mean()


@pytest.mark.parametrize("protocol", ["transductive", "inductive"])
@pytest.mark.slow
def test_the_best_epochs_predictions_are_kept_under_the_users_names(tmp_path, protocol):
    settings = {"protocol": protocol, "lr": 0.3, "hidden": 8, "patience": 2} | TARGET
    methods = ["graphsage", "cluster-gcn", "as-gcn", "yoso", "sgc"]
    graph = write_graph(tmp_path / "graph")
    runs = bench.run(graph, methods=methods, settings=settings, out=tmp_path, save=True, **QUICK)
    assert (runs["best_epoch"] < runs["epochs"]).all()
    for _, row in runs.iterrows():
        run = saved(tmp_path, row)
        table = run.predictions
        assert table["id"].tolist() == IDS.tolist()
        assert (accuracy(table, "valid"), accuracy(table, "test")) == (
            row["valid_score"],
            row["test_score"],
        )
        probabilities = table[[f"p_{name}" for name in sorted(CLASSES)]]
        np.testing.assert_allclose(run.predict(graph).softmax(1), probabilities, atol=1e-5)
        assert run.weights


@pytest.mark.parametrize(
    "settings", [{"model": "gat", "norm": "batch", "residual": True}, {"model": "jumping"}]
)
def test_a_model_is_rebuilt_for_a_graph_in_memory(tmp_path, settings):
    graph = {"edges": edge_list(GRAPH.indptr, GRAPH.indices), "features": GRAPH.features}
    options = {"methods": ["ladies"], "plugins": [models.__file__], "out": tmp_path, "save": True}
    labelled = graph | {"labels": 10 * GRAPH.labels + 5}
    row = bench.run(labelled, settings=settings | TARGET | {"epochs": 3}, **options, **QUICK).iloc[
        0
    ]
    run = saved(tmp_path, row, plugins=[models.__file__])
    assert run.predictions["id"].tolist() == list(range(240))
    assert (
        run.predictions["prediction"].tolist() == (10 * run.predict(graph).argmax(1) + 5).tolist()
    )
    with pytest.raises(bench.BadInput, match=r"3 features.*\b12\b"):
        run.predict(graph | {"features": GRAPH.features[:, :3]})


def test_links_keep_embeddings_and_several_labels_keep_probabilities(tmp_path):
    labels = np.array([[1, 1, 0], [0, 1, 1], [0, 0, 1]])[GRAPH.labels]
    graph = {"edges": edge_list(GRAPH.indptr, GRAPH.indices), "labels": labels}
    options = {"methods": ["graphsage"], "out": tmp_path, "save": True, **QUICK}
    settings = {"epochs": 1, "hidden": 2} | TARGET
    runs = bench.run(graph, settings=settings, sweep={"task": ["node", "link"]}, **options)
    nodes, links = (saved(tmp_path, row) for _, row in runs.iterrows())
    assert list(links.predictions) == ["id", "embedding_0", "embedding_1"]
    assert list(nodes.predictions) == ["id", "split", "p_0", "p_1", "p_2"]
    expected = torch.sigmoid(nodes.predict(graph))
    np.testing.assert_allclose(nodes.predictions.filter(like="p_"), expected, atol=1e-6)


@pytest.mark.slow
def test_a_stored_run_is_repeated_only_if_its_files_are_missing_or_out_of_date(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("bench.cli.races._conclude", lambda *_: None)

    def run(*more):
        words = ["--dataset", tmp_path / "graph", "--methods", "graphsage", "--seeds", 1]
        words += ["--threads", 1, "--out", tmp_path / "out", *assignments({"epochs": 2} | TARGET)]
        assert yoso_bench("run", *words, *more) == 0
        (row,) = read_rows(tmp_path / "out" / "runs.csv")
        return row

    write_graph(tmp_path / "graph")
    plain, kept = run(), run("--save")
    assert kept["finished_at"] > plain["finished_at"] and kept["test_score"] == plain["test_score"]
    assert "--save" in kept["command"].split() and run("--save") == kept
    write_graph(tmp_path / "graph", IDS + "x")
    assert saved(tmp_path / "out", run("--save")).predictions["id"].tolist() == (IDS + "x").tolist()


def test_another_folder_is_not_a_saved_run(tmp_path):
    with pytest.raises(bench.BadInput, match="not a saved run"):
        bench.SavedRun(tmp_path)
