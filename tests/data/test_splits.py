"""Graphs with several splits."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import bench
from bench.data.cache import open_dataset
from bench.data.load import load_dataset
from bench.graph.graph import edge_list
from support.graphs import communities

GRAPH = communities()
EDGES = edge_list(GRAPH.indptr, GRAPH.indices).astype(np.int64)
# The splits differ in size, as some publishers' do.
PARTS = np.array(
    [
        np.random.default_rng(k).choice(3, 240, p=p)
        for k, p in enumerate([(0.6, 0.2, 0.2), (0.3, 0.3, 0.4), (0.5, 0.3, 0.2)])
    ]
)
ARRAYS = {
    "node_features": GRAPH.features,
    "node_labels": np.minimum(GRAPH.labels, 1),
    "edges": EDGES,
    **{f"{part}_masks": number == PARTS for number, part in enumerate(("train", "val", "test"))},
}


def write(folder, **changes):
    np.savez(
        folder / "My graph [1].npz",
        **{k: v for k, v in (ARRAYS | changes).items() if v is not None},
    )
    return folder


def assert_has_the_splits(source):
    dataset = open_dataset(load_dataset(source).folder)
    assert list(dataset.node_splits) == ["0", "1", "2"]
    for split, parts in zip(dataset.node_splits.values(), PARTS, strict=True):
        assert [nodes.tolist() for nodes in split] == [
            np.flatnonzero(parts == k).tolist() for k in range(3)
        ]
    np.testing.assert_array_equal(edge_list(dataset.indptr, dataset.indices), EDGES)
    return dataset


def test_the_heterophilous_npz(tmp_path):
    assert assert_has_the_splits(write(tmp_path)).metric == "roc-auc"
    assert assert_has_the_splits(write(tmp_path, node_labels=GRAPH.labels)).metric == "accuracy"


def test_masks_with_a_column_for_each_split():
    masks = {f"{p}_mask": torch.tensor(ARRAYS[f"{p}_masks"].T) for p in ("train", "val", "test")}
    assert_has_the_splits(
        SimpleNamespace(edge_index=torch.tensor(EDGES.T), y=GRAPH.labels, **masks)
    )


def test_tables_beside_the_npz_come_first(tmp_path):
    (write(tmp_path) / "edges.csv").write_text("source,target\na,b\n")
    assert load_dataset(tmp_path).files.format == "tables"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"val_masks": ARRAYS["val_masks"][:2]}, "valid masks .* in 3 splits"),
        ({"test_masks": ARRAYS["train_masks"]}, "split 0 of .* in two parts"),
        ({"train_masks": np.arange(240)}, "should be true or false"),
        ({"edges": EDGES.T}, r"shape \(E, 2\)"),
        ({"edges": EDGES + 9}, "names node"),
        ({"node_labels": None}, "node_labels"),
        ({"node_labels": np.full(240, print)}, "cannot read"),
    ],
)
def test_a_bad_npz(tmp_path, change, message):
    with pytest.raises(bench.BadInput, match=message):
        load_dataset(write(tmp_path, **change))


@pytest.mark.slow
def test_under_all_each_seed_takes_its_split_and_the_rows_are_averaged(tmp_path, capfd):
    def run(split, seeds):
        settings = {"split": split, "epochs": 1, "dropout": 0.9, "batch_size": 32}
        options = {"methods": ["graphsage"], "threads": 1, "out": tmp_path / f"out-{split}"}
        return bench.run(write(tmp_path), seeds=seeds, settings=settings, **options)

    runs = run("all", 4)
    assert "it takes 3 seeds, not 4" in capfd.readouterr().err
    assert runs["steps"].tolist() == [-(-np.sum(PARTS[k] == 0) // 32) for k in (0, 1, 2, 0)]
    assert runs["test_score"][1] == run(1, 2)["test_score"][1]
    (comparison,) = bench.read_results(tmp_path / "out-all").comparisons
    assert [len(series.ok) for series in comparison.series] == [4]
    assert {json.loads(params)["split"] for params in runs["params"]} == {"all"}


@pytest.mark.slow
def test_sizes_that_follow_the_split_are_the_same_for_all_of_them(tmp_path):
    settings = {"split": "all", "protocol": "inductive", "epochs": 1}
    options = {"methods": ["fastgcn", "yoso"], "threads": 1, "out": tmp_path / "out"}
    runs = bench.run(write(tmp_path), settings=settings, **options)
    assert set(runs["status"]) == {"ok"} and runs["params"].nunique() == 2
